"""Summary statistics of the training rows, which an exported fit stores instead of them."""

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.data.training_data import TrainingData
from bayessurv.records import record


@record("Counts")
class RowCounts:
    """The size of the training data, as in `summary(fit).counts`.

    Attributes
    ----------
    rows, subjects : int
        The numbers of rows and of subjects.
    events, right_censored, left_censored, interval_censored : int
        The number of rows with each type of outcome. `events` counts exact event times.
    left_truncated : int
        The number of rows that start after time 0.
    total_weight : float or None
        The sum of the weights, or None for an unweighted fit.
    """

    rows: int
    subjects: int
    events: int
    right: int
    left: int
    interval: int
    late: int
    weight: float | None


@record("Digest", effective_df="edf", bandwidths="reach")
class TrainingSummary:
    """The statistics of the training rows that an export retains.

    `follow_up` holds each stratum's first and last time, and `effective_df` each smooth term's
    effective degrees of freedom. For a partial likelihood, `bandwidths` holds the half-width of the
    window over which each hazard is averaged.
    """

    counts: RowCounts
    follow_up: tuple[tuple[float, ...], ...]
    effective_df: tuple[float, ...]
    bandwidths: tuple[float, ...]


def count_rows(training: TrainingData) -> RowCounts:
    response, subject, weights = training.response, training.subject, training.weights
    is_left_censored = response.is_left_or_interval_censored & (response.lower == response.entry)
    outcome_masks = (
        response.is_exact,
        response.is_right_censored,
        is_left_censored,
        response.is_left_or_interval_censored & ~is_left_censored,
    )
    event_count, right_count, left_count, interval_count, truncated_count = (
        int(mask.sum()) for mask in (*outcome_masks, response.entry > 0)
    )
    subject_count = len(is_left_censored) if subject is None else int(subject.max()) + 1
    total_weight = None if weights is None else float(weights.sum())
    return RowCounts(
        len(is_left_censored),
        subject_count,
        event_count,
        right_count,
        left_count,
        interval_count,
        truncated_count,
        total_weight,
    )


def compute_follow_up(training: TrainingData) -> FloatArray:
    """Return each stratum's first entry time and last observed time, as (strata, 2)."""
    time_ranges = np.tile([np.inf, 0.0], (int(training.stratum.max()) + 1, 1))
    np.minimum.at(time_ranges[:, 0], training.stratum, training.response.entry)
    np.maximum.at(time_ranges[:, 1], training.stratum, training.response.last_time)
    return time_ranges
