"""Observed and fitted survival by group of subjects, for calibration and goodness-of-fit plots."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayessurv.analysis.prediction.averaging import compute_average_curve
from bayessurv.analysis.prediction.cohort import Cohort, read_subject_table
from bayessurv.analysis.prediction.curves import CurveEvaluator, build_time_grid
from bayessurv.analysis.scoring.metrics import compute_censoring_weights
from bayessurv.analysis.scoring.score import ScoringData
from bayessurv.analysis.tables import STATISTIC_COLUMNS, build_tidy_table, summarise_draws
from bayessurv.arrays import FloatArray, IntArray, split_into_blocks
from bayessurv.blas import limit_blas_threads
from bayessurv.data.column_types import convert_to_factor
from bayessurv.errors import DataError
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.survival.distribution import BLOCK_SIZE
from bayessurv.survival.nonparametric import Outcome, ProductLimit, fit_kaplan_meier, fit_turnbull
from bayessurv.validation import validate_integer

# More draws or rows than these make no visible difference in a plot.
_MAX_DRAWS = 400
_MAX_ROWS = 5000
_MAX_NUMERIC_LEVELS = 7  # a numeric column with more distinct values is split into tertiles
_MAX_GROUPS = 28
_SUBJECTS_PER_GROUP = 30


class ObservedAndFittedCurves(NamedTuple):
    """A group's outcome, its nonparametric survival curve, and a table of its fitted curve."""

    outcome: Outcome
    observed: ProductLimit
    fitted: pd.DataFrame


def build_calibration_table(
    scoring_data: ScoringData, time: float, groups: Any, level: float
) -> pd.DataFrame:
    """Tabulate the mean predicted and the observed risk at `time`, by quantile of predicted risk.

    `groups` is the number of quantile groups. The observed risk uses inverse probability of
    censoring weights (IPCW), and has a Wilson interval with confidence `level`.
    """
    if groups is not None:
        validate_integer("groups", groups, 1, 1000)
    times = np.array([time])
    risk = scoring_data.predict_risk(times)[:, 0]
    rows = np.flatnonzero((scoring_data.outcome.entry < time) & ~np.isnan(risk))
    group_count = int(groups or np.clip(len(rows) // _SUBJECTS_PER_GROUP, 2, 10))
    cut_points = (
        np.quantile(risk[rows], np.arange(1, group_count) / group_count)
        if len(rows)
        else np.zeros(0)
    )
    group_index = np.searchsorted(cut_points, risk[rows])
    z = ndtri((1 + level) / 2)
    table_rows = []
    for k in np.unique(group_index):
        outcome = scoring_data.outcome.select_rows(rows[group_index == k])
        weights, is_case = compute_censoring_weights(outcome, times)
        weights, is_case = weights[:, 0], is_case[:, 0]
        # If all survivors were censored earlier, the cases alone do not identify the risk.
        if weights[~is_case].any() or (weights.any() and is_case.all()):
            observed_risk = weights @ is_case / weights.sum()
            effective_size = weights.sum() ** 2 / (weights**2 / outcome.weight).sum()
            half_width = z * np.sqrt(
                effective_size * observed_risk * (1 - observed_risk) + z**2 / 4
            )
            limits = (
                effective_size * observed_risk + z**2 / 2 + np.array([-half_width, half_width])
            ) / (effective_size + z**2)
            table_rows.append(
                [
                    np.average(risk[rows[group_index == k]], weights=outcome.weight),
                    observed_risk,
                    *limits,
                ]
            )
    if not table_rows:
        raise DataError(f"Too few subjects are followed through time {time:g}. Use another time.")
    return pd.DataFrame(table_rows, columns=["predicted", "observed", "lower", "upper"])


def read_groups(scoring_data: ScoringData, by: Any) -> pd.Categorical[Any]:
    """Return each row's group under `by`. Risk and continuous columns are split into tertiles."""
    table = scoring_data.table
    if by is None:
        return pd.Categorical.from_codes(
            np.zeros(len(scoring_data.row_indices), int), pd.Index([""])
        )
    if isinstance(by, str) and by == "risk" and by not in table:
        ranking = scoring_data.rank_by_predictor()
        risk_score = ranking.risk_score[np.flatnonzero(np.diff(ranking.subject_index, prepend=-1))]
        codes = np.searchsorted(np.quantile(risk_score, [1 / 3, 2 / 3]), risk_score)
        return pd.Categorical.from_codes(codes, pd.Index(["low", "middle", "high"]))
    if not isinstance(by, str):
        table.add_column("by", by)
    elif by not in table:
        raise DataError(
            f"{table.describe_unknown_column(by)} A fit stores only the columns that it uses. Pass "
            "newdata."
        )
    values = table.get_column(by if isinstance(by, str) else "by")[scoring_data.row_indices]
    if isinstance(values, np.ndarray) and pd.Series(values).nunique() > _MAX_NUMERIC_LEVELS:
        cut_points = np.unique(np.nanquantile(values, [1 / 3, 2 / 3], method="lower"))
        group_labels = [
            f"up to {cut_points[0]:.4g}",
            f"{cut_points[0]:.4g} to {cut_points[-1]:.4g}",
        ][: len(cut_points)]
        codes = np.where(np.isnan(values), -1, np.searchsorted(cut_points, values))
        return pd.Categorical.from_codes(
            codes, pd.Index([*group_labels, f"over {cut_points[-1]:.4g}"])
        )
    groups = convert_to_factor(values).remove_unused_categories()
    if not 0 < len(groups.categories) <= _MAX_GROUPS:
        raise DataError(f"by= gives {len(groups.categories):,} groups; use 1 to {_MAX_GROUPS}.")
    return groups


def compute_group_curves(
    scoring_data: ScoringData,
    groups: pd.Categorical[Any],
    conditioning_time: float,
    random: str,
    level: float,
) -> list[ObservedAndFittedCurves]:
    """Compute each group's observed and fitted curves, given survival until `conditioning_time`."""
    # The groups share one model, so that its baseline is drawn only once.
    model = scoring_data.cohorts[0].model.thin_draws(_MAX_DRAWS)
    rows_by_group = (np.flatnonzero(groups.codes == k) for k in range(len(groups.categories)))
    with limit_blas_threads():
        return [
            _compute_observed_and_fitted(
                scoring_data, model, rows, conditioning_time, random, level
            )
            for rows in rows_by_group
        ]


def _compute_observed_and_fitted(
    scoring_data: ScoringData,
    model: PosteriorModel,
    rows: IntArray,
    conditioning_time: float,
    random: str,
    level: float,
) -> ObservedAndFittedCurves:
    """Compute the Kaplan-Meier or Turnbull curve of `rows`, and the comparable fitted curve."""
    response = scoring_data.training.response.select_rows(rows)
    outcome, full_cohort = scoring_data.outcome.select_rows(rows), scoring_data.cohorts[0]
    has_interval_censoring = bool(scoring_data.training.response.is_left_or_interval_censored.any())
    observed = (
        fit_turnbull(response, outcome.weight)
        if has_interval_censoring
        else fit_kaplan_meier(outcome)
    )
    end_time = min(response.last_time.max(), full_cohort.follow_up_end[rows].min())
    times = build_time_grid(
        min(max(conditioning_time, response.entry.min()), end_time), end_time, "survival"
    )

    is_left_truncated = bool(np.isfinite(outcome.entry).any()) or conditioning_time > 0
    sampled_indices = np.arange(len(rows))
    if len(rows) > _MAX_ROWS and (
        is_left_truncated or full_cohort.is_time_varying or random == "marginal"
    ):
        sampled_indices = np.random.default_rng(0).choice(len(rows), _MAX_ROWS, replace=False)
    sampled_outcome = outcome.select_rows(sampled_indices)
    subject_table = read_subject_table(
        full_cohort.view,
        scoring_data.table.data.iloc[scoring_data.row_indices[rows[sampled_indices]]],
    )
    cohort = Cohort(
        full_cohort.view,
        model,
        subject_table._replace(given=sampled_outcome.entry),
        random,
        scoring_data.functions,
    )
    evaluator = CurveEvaluator([cohort], "survival", times)
    values = (
        _compute_risk_set_survival(evaluator, sampled_outcome, has_interval_censoring)
        if is_left_truncated
        else compute_average_curve(evaluator, sampled_outcome.weight)
    )
    return ObservedAndFittedCurves(
        outcome,
        observed,
        build_tidy_table({"time": times}, summarise_draws(values, level), STATISTIC_COLUMNS),
    )


def _compute_risk_set_survival(
    evaluator: CurveEvaluator, outcome: Outcome, has_interval_censoring: bool
) -> FloatArray:
    """Compute the survival curve of the mean hazard of the risk set, which Kaplan-Meier estimates.

    Under left or interval censoring the risk set is unknown, so each row is weighted by its
    probability of being at risk.
    """
    times, draw_count = evaluator.points, evaluator.cohorts[0].model.draw_count
    exit_times = np.full(len(outcome.time), np.inf) if has_interval_censoring else outcome.time
    expected_events, exposure = np.zeros((2, len(times) - 1, draw_count))
    for batch in evaluator.split_into_batches():
        (subjects,) = evaluator.build_subjects(batch)
        for block in split_into_blocks(len(batch), BLOCK_SIZE // (len(times) * draw_count)):
            rows = batch[block]
            clipped_times = np.clip(times, outcome.entry[rows, None], exit_times[rows, None])
            cumulative_hazard = subjects[block].compute_cumulative_hazard(clipped_times)
            weight = outcome.weight[rows, None, None]
            if has_interval_censoring:
                weight = weight * np.exp(
                    cumulative_hazard[:, :1]
                    - (cumulative_hazard[:, 1:] + cumulative_hazard[:, :-1]) / 2
                )
            expected_events += (weight * np.diff(cumulative_hazard, axis=1)).sum(axis=0)
            exposure += (weight * np.diff(clipped_times)[..., None]).sum(axis=0)
    mean_hazard = np.divide(
        expected_events, exposure, np.zeros(expected_events.shape), where=exposure > 0
    )
    cumulative_mean_hazard = np.cumsum(mean_hazard * np.diff(times)[:, None], axis=0)
    return np.asarray(np.exp(-np.concatenate([np.zeros((1, draw_count)), cumulative_mean_hazard])))
