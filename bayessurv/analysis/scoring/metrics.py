"""Accuracy metrics of predicted risks: Brier score, AUC, concordance and calibration slope."""

import numpy as np

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.survival.nonparametric import (
    CENSORED,
    COMPETING,
    EVENT,
    Outcome,
    fit_censoring_curve,
)

_MAX_NEWTON_STEPS = 50


def compute_censoring_weights(outcome: Outcome, times: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Compute inverse probability of censoring weights (IPCW) and case indicators.

    Both have shape (rows, times). A case is a row that has had the `EVENT` by that time. A row with
    a known status gets its case weight divided by its probability of remaining uncensored from its
    entry until just before its event, or otherwise through the time. Other rows get weight 0, as do
    rows that entered before a time at which the whole risk set was censored.
    """
    censoring_survival = fit_censoring_curve(outcome)
    entry_steps = censoring_survival.count_steps(outcome.entry)
    has_failed = outcome.status != CENSORED
    p_uncensored_at_event = censoring_survival.compute_survival_between(
        entry_steps, censoring_survival.count_steps(outcome.time, before=True)
    )
    weights = np.zeros((len(times), len(entry_steps)))
    for time_weights, time in zip(weights, times, strict=True):
        # If follow-up ends exactly at `time`, the rows censored then represent the survivors.
        is_end_of_follow_up = bool(
            censoring_survival.compute_survival_between(
                censoring_survival.count_steps(time, before=True),
                censoring_survival.count_steps(time),
            )
            == 0
        )
        p_uncensored_at_time = censoring_survival.compute_survival_between(
            entry_steps, censoring_survival.count_steps(time, before=is_end_of_follow_up)
        )
        has_failed_by_time = has_failed & (outcome.time <= time)
        is_status_known = has_failed_by_time | (
            outcome.time >= time if is_end_of_follow_up else outcome.time > time
        )
        is_status_known &= (outcome.entry < time) & (p_uncensored_at_time > 0)
        time_weights[is_status_known] = (
            outcome.weight[is_status_known]
            / np.where(has_failed_by_time, p_uncensored_at_event, p_uncensored_at_time)[
                is_status_known
            ]
        )
    return weights.T, (outcome.status == EVENT)[:, None] & (outcome.time[:, None] <= times)


def compute_brier_score(risk: FloatArray, weights: FloatArray, is_case: BoolArray) -> FloatArray:
    """Compute the weighted mean squared error of `risk` by time; NaN where all `weights` are 0."""
    with np.errstate(invalid="ignore"):
        return np.asarray((weights * (is_case - risk) ** 2).sum(axis=0) / weights.sum(axis=0))


def compute_auc(risk: FloatArray, weights: FloatArray, is_case: BoolArray) -> FloatArray:
    """Compute the time-dependent area under the ROC curve (AUC).

    It is the probability that a case has a higher `risk` than a row without the `EVENT` so far.
    """
    auc = np.full(risk.shape[1], np.nan)
    for j, (time_risk, time_weights, case_mask) in enumerate(
        zip(risk.T, weights.T, is_case.T, strict=True)
    ):
        rank = np.unique(time_risk, return_inverse=True)[1]
        case_weights = np.bincount(rank, time_weights * case_mask)
        control_weights = np.bincount(rank, time_weights * ~case_mask)
        if pair_weight := case_weights.sum() * control_weights.sum():
            auc[j] = case_weights @ (np.cumsum(control_weights) - control_weights / 2) / pair_weight
    return auc


def compute_concordance(
    outcome: Outcome,
    risk: FloatArray,
    stratum: IntArray,
    tau: float | None = None,
    subjects: Outcome | None = None,
) -> float:
    """Compute Harrell's concordance index within strata or, with `tau`, Uno's.

    The index is the proportion of comparable pairs in which the row that has the `EVENT` first has
    the higher `risk`. Tied risks count one half. Tied events are not comparable; an event and a
    censoring at the same time are. A row with a `COMPETING` event never has the `EVENT`.

    Harrell's index counts each pair once. Uno's uses the events up to `tau`, and weights a pair by
    the inverse probability that it is uncensored (IPCW). If the rows are episodes of `subjects`,
    the censoring distribution is estimated from `subjects`.
    """
    is_event, is_competing = outcome.status == EVENT, outcome.status == COMPETING
    unique_times, time_indices = np.unique(
        np.stack([outcome.entry, outcome.time]), return_inverse=True
    )
    entry_keys, exit_keys = 2 * (time_indices.reshape(2, -1) + stratum * len(unique_times))
    rank, weight = np.unique(risk, return_inverse=True)[1], outcome.weight
    p_uncensored = np.ones(len(risk))
    if tau is not None:
        censoring_survival = fit_censoring_curve(subjects or outcome)
        p_uncensored = censoring_survival.compute_survival_between(
            censoring_survival.count_steps(-np.inf),
            censoring_survival.count_steps(outcome.time, before=True),
        )
        is_event = is_event & (outcome.time <= tau)
    event_keys, event_ranks = exit_keys[is_event], rank[is_event]

    def sum_later_weights(keys: IntArray, weights: FloatArray) -> FloatArray:
        return _sum_weights_above_key(keys, rank, weights, event_keys, event_ranks)

    counts = sum_later_weights(exit_keys + ~(outcome.status == EVENT), weight)
    if stratum.any() or np.isfinite(outcome.entry).any():
        counts -= sum_later_weights(
            entry_keys + 1, weight
        )  # not yet entered, or in a later stratum
    counts /= p_uncensored[is_event]
    if is_competing.any():
        competing_weights = is_competing * weight / p_uncensored
        counts += sum_later_weights(
            2 * (stratum + 1) * len(unique_times) - 1, competing_weights
        ) - sum_later_weights(exit_keys + 1, competing_weights)
    concordant_weight, comparable_weight = counts @ (weight / p_uncensored)[is_event]
    return (
        float(concordant_weight / comparable_weight)
        if comparable_weight > 1e-9 * weight.min() ** 2
        else np.nan
    )


def _sum_weights_above_key(
    keys: IntArray, rank: IntArray, weight: FloatArray, query_keys: IntArray, query_ranks: IntArray
) -> FloatArray:
    """Sum the `weight` of the rows whose key exceeds each of `query_keys`.

    The result has shape (2, queries): the sum over the rows with a `rank` below `query_ranks`, ties
    counting one half, and the sum over all ranks. A wavelet matrix answers all queries together, in
    one pass per bit of the ranks.
    """
    order = np.argsort(keys, kind="stable")
    rank, weight = rank[order], weight[order]
    query_ranges = np.stack(
        [np.searchsorted(keys[order], query_keys, "right"), np.full(len(query_keys), len(keys))]
    )

    def sum_over_ranges(values: FloatArray) -> FloatArray:
        prefix_sums = np.concatenate([[0.0], np.cumsum(values)])
        return np.asarray(prefix_sums[query_ranges[1]] - prefix_sums[query_ranges[0]])

    total_weight, lower_rank_weight = sum_over_ranges(weight), np.zeros(len(query_keys))
    for bit in reversed(range(int(rank.max()).bit_length())):
        is_bit_clear, is_query_bit_set = (rank >> bit) & 1 == 0, (query_ranks >> bit) & 1 == 1
        lower_rank_weight += is_query_bit_set * sum_over_ranges(weight * is_bit_clear)
        zero_counts = np.concatenate([[0], np.cumsum(is_bit_clear)])
        query_ranges = np.where(
            is_query_bit_set,
            zero_counts[-1] + query_ranges - zero_counts[query_ranges],
            zero_counts[query_ranges],
        )
        order = np.argsort(~is_bit_clear, kind="stable")
        rank, weight = rank[order], weight[order]
    return np.stack([lower_rank_weight + sum_over_ranges(weight) / 2, total_weight])


def compute_calibration_slope(risk: FloatArray, weights: FloatArray, is_case: BoolArray) -> float:
    """Regress `is_case` on `risk` on the complementary log-log scale, and return the slope.

    The scale is log(-log(1 - risk)), and each time has its own intercept. The result is NaN if the
    predictions are constant or separate the cases from the controls.
    """
    is_informative = (weights * is_case).any(axis=0) & (weights * ~is_case).any(axis=0)
    weights, is_case = weights[:, is_informative], is_case[:, is_informative]
    x = np.log(-np.log1p(-np.clip(risk[:, is_informative], 1e-12, 1 - 1e-12)))
    x -= (weights * x).sum(axis=0) / weights.sum(axis=0)
    if not (weights * x**2).sum() > 1e-16 * weights.sum():
        return np.nan
    intercept = np.log(-np.log1p(-(weights * is_case).sum(axis=0) / weights.sum(axis=0)))
    slope = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        hazard = np.exp(np.clip(intercept + slope * x, -30, 5))
        ratio = hazard / np.expm1(hazard)
        score = weights * np.where(is_case, ratio, -hazard)
        curvature = weights * np.where(is_case, ratio * (hazard + ratio - 1), hazard)
        total_curvature = curvature.sum(axis=0)
        weighted_mean_x = (curvature * x).sum(axis=0) / total_curvature
        slope_step = float(
            (score * (x - weighted_mean_x)).sum() / (curvature * (x - weighted_mean_x) ** 2).sum()
        )
        intercept_step = score.sum(axis=0) / total_curvature - slope_step * weighted_mean_x
        step_size = max(abs(slope_step), np.abs(intercept_step).max())
        intercept = intercept + intercept_step / max(step_size, 1.0)
        slope = slope + slope_step / max(step_size, 1.0)
        if step_size < 1e-9:
            return float(slope)
    return np.nan
