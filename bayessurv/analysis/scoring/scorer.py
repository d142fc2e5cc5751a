"""All accuracy metrics of a set of predictions, with bootstrap intervals."""

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayessurv.analysis.scoring import metrics
from bayessurv.analysis.tables import validate_fraction
from bayessurv.arrays import FloatArray, IntArray
from bayessurv.inference.options import SamplerOptions
from bayessurv.survival.nonparametric import Outcome, compute_aalen_johansen
from bayessurv.survival.risk_sets import RiskSets
from bayessurv.validation import validate_integer

_OVERALL_METRICS = ("concordance", "ibs", "r2", "calibration_slope", "observed_expected")
_METRICS_BY_TIME = ("brier", "auc", "brier_km")
_DEFAULT_RESAMPLES = 200
_MAX_RESAMPLES = 100_000


class RiskRanking(NamedTuple):
    """The subjects' episodes, with a `risk_score` that orders the episodes of a stratum by risk."""

    outcome: Outcome
    subject_index: IntArray
    risk_score: FloatArray
    stratum: IntArray


class RiskPredictions(NamedTuple):
    """Each subject's outcome, and its predicted risk since entry, with shape (subjects, times).

    The subjects of one `cluster` are resampled together. `is_proportional` is true if the
    `risk_score` of `ranking` is a log relative hazard.
    """

    outcome: Outcome
    cluster: IntArray
    times: FloatArray
    risk: FloatArray
    ranking: RiskRanking
    is_proportional: bool

    def resample_subjects(self, counts: IntArray) -> RiskPredictions:
        """Multiply the weight of subject i by `counts[i]`, and drop those with count 0."""

        def reweight_outcome(outcome: Outcome, multiplicity: IntArray) -> Outcome:
            return outcome._replace(weight=outcome.weight * multiplicity).select_rows(
                multiplicity > 0
            )

        episodes, subject_index, risk_score, stratum = self.ranking
        episode_mask, new_indices = counts[subject_index] > 0, np.cumsum(counts > 0) - 1
        return self._replace(
            outcome=reweight_outcome(self.outcome, counts),
            cluster=self.cluster[counts > 0],
            risk=self.risk[counts > 0],
            ranking=RiskRanking(
                reweight_outcome(episodes, counts[subject_index]),
                new_indices[subject_index[episode_mask]],
                risk_score[episode_mask],
                stratum[episode_mask],
            ),
        )


@dataclass(frozen=True, repr=False, eq=False)
class Scores:
    """The result of `score`.

    Attributes
    ----------
    concordance : float
        Harrell's concordance index within strata or, with `tau`, Uno's.
    ibs : float
        The integrated Brier score: its mean over the range of `times`, by the trapezoidal rule.
    r2 : float
        1 - `ibs` / the integrated Brier score of the Kaplan-Meier curve.
    calibration_slope : float
        For a Cox fit, the Cox coefficient of the linear predictor. Otherwise, the slope of the
        observed on the predicted risk, on the complementary log-log scale. The ideal is 1.
    observed_expected : float
        The Kaplan-Meier risk divided by the mean predicted risk, at the last time with a score.
    by_time : pandas.DataFrame
        `brier`, `auc`, the Kaplan-Meier curve's `brier_km`, and any bootstrap limits, by `time`.
    intervals : pandas.DataFrame or None
        With `bootstrap`, the `estimate`, `sd`, `lower` and `upper` of the five overall metrics.
    subjects : int
        The number of scored subjects.
    """

    concordance: float
    ibs: float
    r2: float
    calibration_slope: float
    observed_expected: float
    by_time: pd.DataFrame
    intervals: pd.DataFrame | None
    subjects: int

    @property
    def brier(self) -> pd.Series[float]:
        """The Brier score by time: the IPCW mean squared error of the predicted risk."""
        return self.by_time["brier"]

    @property
    def auc(self) -> pd.Series[float]:
        """The time-dependent area under the ROC curve, by time."""
        return self.by_time["auc"]

    def __repr__(self) -> str:
        overall = pd.Series({name: getattr(self, name) for name in _OVERALL_METRICS})
        tables = overall if self.intervals is None else self.intervals, self.by_time
        table_texts = [
            table.to_string(float_format="{:.4g}".format, max_rows=10) for table in tables
        ]
        return "\n\n".join([f"Scores of {self.subjects:,} subjects", *table_texts])


@dataclass(frozen=True)
class Scorer:
    """The options of `score`, validated before any prediction. Calling it computes the `Scores`."""

    tau: float | None = None
    bootstrap: int | None = None
    level: float = 0.95
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.tau is not None and not (isinstance(self.tau, Real) and self.tau > 0):
            raise ValueError(f"tau={self.tau!r} must be a time above 0.")
        hint = "It is the number of resamples, such as 200."
        validate_integer("bootstrap", self.bootstrap or 0, 0, _MAX_RESAMPLES, hint=hint)
        validate_fraction(self.level, "level", 0.95)
        SamplerOptions(seed=self.seed)

    def __call__(self, predictions: RiskPredictions) -> Scores:
        overall, curves = _compute_metrics(predictions, self.tau)
        by_time = pd.DataFrame(
            curves.T, pd.Index(predictions.times, name="time"), list(_METRICS_BY_TIME)
        )
        intervals, subject_count = None, len(predictions.risk)
        if self.bootstrap:
            rng = np.random.default_rng(self.seed)
            cluster_index = np.unique(predictions.cluster, return_inverse=True)[1]
            cluster_count, replicates = int(cluster_index.max()) + 1, []
            for _ in range(_DEFAULT_RESAMPLES if self.bootstrap == 1 else self.bootstrap):
                counts = np.bincount(
                    rng.integers(cluster_count, size=cluster_count), minlength=cluster_count
                )[cluster_index]
                values, curves = _compute_metrics(predictions.resample_subjects(counts), self.tau)
                replicates.append(np.append(values, curves[:2]))
            replicate_table, tail_probability = pd.DataFrame(replicates), (1 - self.level) / 2
            statistics = np.array(
                [
                    replicate_table.std(),
                    replicate_table.quantile(tail_probability),
                    replicate_table.quantile(1 - tail_probability),
                ]
            )
            overall_statistics, *time_statistics = np.split(
                statistics, [len(overall), len(overall) + len(by_time)], axis=1
            )
            intervals = pd.DataFrame(
                np.column_stack([overall, overall_statistics.T]),
                pd.Index(_OVERALL_METRICS, name="measure"),
                ["estimate", "sd", "lower", "upper"],
            )
            for name, (_, lower, upper) in zip(_METRICS_BY_TIME, time_statistics, strict=False):
                by_time[f"{name}_lower"], by_time[f"{name}_upper"] = lower, upper
        overall_by_name = dict(zip(_OVERALL_METRICS, overall.tolist(), strict=True))
        return Scores(
            **overall_by_name, by_time=by_time, intervals=intervals, subjects=subject_count
        )


def _compute_metrics(
    predictions: RiskPredictions, tau: float | None
) -> tuple[FloatArray, FloatArray]:
    """Compute the `_OVERALL_METRICS`, and the `_METRICS_BY_TIME` with shape (metrics, times)."""
    outcome, _, times, risk, (episodes, _, risk_score, stratum), is_proportional = predictions
    weights, is_case = metrics.compute_censoring_weights(outcome, times)
    entry_times, entry_index = np.unique(outcome.entry, return_inverse=True)
    observed_risk = compute_aalen_johansen(outcome, times, entry_times)[entry_index]
    # A time is not scored if any subject with a known status lacks a prediction.
    is_missing = np.isnan(risk)
    weights[:, (is_missing & (weights > 0)).any(axis=0)] = 0.0
    risk = np.where(is_missing, 0.0, risk)
    brier, null_brier = (
        metrics.compute_brier_score(estimate, weights, is_case)
        for estimate in (risk, observed_risk)
    )
    ibs, null_ibs = (_average_over_time(curve, times) for curve in (brier, null_brier))
    if is_proportional:
        slope = RiskSets(episodes, stratum).fit_slope(risk_score)
    else:
        slope = metrics.compute_calibration_slope(risk, weights, is_case)
    scored_time_indices = np.flatnonzero(
        np.isfinite(brier) & ~is_missing.any(axis=0) & risk.any(axis=0)
    )
    observed_expected = np.nan
    if len(scored_time_indices):
        observed_events, expected_events = (
            outcome.weight @ estimate[:, scored_time_indices[-1]]
            for estimate in (observed_risk, risk)
        )
        observed_expected = float(observed_events / expected_events)
    concordance_index = np.nan
    if not np.isnan(risk_score).any():
        concordance_index = metrics.compute_concordance(episodes, risk_score, stratum, tau, outcome)
    overall = (
        concordance_index,
        ibs,
        1 - ibs / null_ibs if null_ibs > 0 else np.nan,
        slope,
        observed_expected,
    )
    return np.array(overall), np.array(
        [brier, metrics.compute_auc(risk, weights, is_case), null_brier]
    )


def _average_over_time(curve: FloatArray, times: FloatArray) -> float:
    """Average `curve` over the range of `times` by the trapezoidal rule."""
    if len(times) < 2:
        return float(curve[0]) if len(times) else np.nan
    return float(np.trapezoid(curve, times) / (times[-1] - times[0]))
