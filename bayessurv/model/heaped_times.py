"""Interval censoring of heaped event times, for AFT models with a flexible error density.

Rounding puts many events at one time. If these were exact, the density could put a narrow peak
there, and the likelihood would be highest with all coefficients at 0, where their residuals tie.
"""

from typing import NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.response import Response
from bayessurv.data.training_data import TrainingData, get_row_weights
from bayessurv.errors import warn

# With so few distinct event times, the direction of rounding decides the fit, so it is refused.
MAX_REFUSED_TIME_COUNT = 12
_MIN_HEAP_SIZE = 5
# Relative to a heap: the size of the adjacent visit's heap, the events in between, and its time.
_MIN_VISIT_SIZE, _MAX_VISIT_EVENTS, _MAX_VISIT_RATIO = 0.2, 3.0, 2.5
# A heap is reported if it has this fraction of the events, and its interval limits in this ratio.
_REPORTED_FRACTION, _REPORTED_RATIO = 0.1, 1.2
_REPORTED_TIME_COUNT = 3


class SpreadResponse(NamedTuple):
    """`log_width` is the weighted sum of the log widths of the intervals that replace heaps.

    Subtracting it from the log-likelihood gives each such event the mean density of its interval.
    """

    response: Response
    log_width: float


class _Heaps(NamedTuple):
    """The interval and the fraction of the exact events at each heaped time."""

    time: FloatArray
    lower: FloatArray
    upper: FloatArray
    fraction: FloatArray


def count_tied_events(training: TrainingData) -> tuple[FloatArray, FloatArray]:
    """Return the distinct exact event times, and the number of events at each."""
    response = training.response
    times, tie_indices = np.unique(response.lower[response.is_exact], return_inverse=True)
    counts = np.bincount(tie_indices, get_frequencies(training)[response.is_exact])
    return times, counts.astype(float)


def get_frequencies(training: TrainingData) -> FloatArray:
    """Return the number of subjects in each row. Only integer weights can be frequencies."""
    weights = get_row_weights(training)
    return np.ones(len(weights)) if (weights % 1).any() else weights


def _find_heaps(training: TrainingData) -> _Heaps:
    """Give each heap the interval that extends halfway to its neighbours.

    A neighbour is the nearest heap of comparable size, if few events are in between, so that the
    intervals of visits leave no gaps. Otherwise it is the time by which the events on that side add
    up to half of the heap. A side with too few events mirrors the other. A first heap about one
    spacing from 0 extends to 0, since earlier times cannot be rounded down.
    """
    times, counts = count_tied_events(training)
    is_heap = (counts >= _MIN_HEAP_SIZE) & (len(times) > 1)
    time, size = times[is_heap], counts[is_heap]

    def find_neighbours(side_counts: FloatArray, multiple: float) -> tuple[IntArray, IntArray]:
        """Return where `side_counts` add up to `multiple` heaps, or else -1 and len(times)."""
        cumulative = np.append(0.0, np.cumsum(side_counts))
        left = np.searchsorted(cumulative, cumulative[:-1][is_heap] - multiple * size, "right")
        return left - 1, np.searchsorted(cumulative, cumulative[1:][is_heap] + multiple * size) - 1

    left, right = find_neighbours(counts, 0.5)
    min_left, max_right = find_neighbours(counts, _MAX_VISIT_EVENTS)
    left_heap, right_heap = find_neighbours(counts * is_heap, _MIN_VISIT_SIZE)
    has_left_visit = left_heap >= np.maximum(min_left, 0)
    has_right_visit = right_heap <= np.minimum(
        max_right, np.searchsorted(times, _MAX_VISIT_RATIO * time, "right") - 1
    )
    is_first = ~has_left_visit & ((left < 0) | (has_right_visit & (min_left < 0)))
    left = np.where(has_left_visit, left_heap, np.maximum(left, 0))
    right = np.where(has_right_visit, right_heap, right)
    left_spacing, right_spacing = (
        time - times[left],
        times[np.minimum(right, len(times) - 1)] - time,
    )
    max_spacing = np.maximum(left_spacing, right_spacing)
    lower = time - np.where(is_first, max_spacing, left_spacing) / 2
    lower[is_first & (time < 1.5 * max_spacing)] = 0.0
    upper = time + np.where(right == len(times), max_spacing, right_spacing) / 2
    return _Heaps(time, lower, upper, size / max(counts.sum(), 1))


def spread_heaped_times(training: TrainingData) -> SpreadResponse:
    """Return the response with the events of each heap censored in its interval.

    A row that is right-censored at a heap outlives that interval, as events precede tied censoring.
    Otherwise the density would put the heap's events in a narrow peak just after its time.
    """
    heaps, response = _find_heaps(training), training.response
    rows = np.flatnonzero(response.is_exact & np.isin(response.lower, heaps.time))
    heap_indices = np.searchsorted(heaps.time, response.lower[rows])
    lower, upper = response.lower.copy(), response.upper.copy()
    lower[rows] = np.maximum(heaps.lower[heap_indices], response.entry[rows])
    upper[rows] = heaps.upper[heap_indices]
    is_tied = response.is_right_censored & np.isin(response.lower, heaps.time)
    lower[is_tied] = heaps.upper[np.searchsorted(heaps.time, response.lower[is_tied])]
    log_width = get_row_weights(training)[rows] @ np.log(upper[rows] - lower[rows])
    return SpreadResponse(Response(response.entry, lower, upper), float(log_width))


def warn_if_times_are_heaped(training: TrainingData) -> None:
    """Report large heaps with wide intervals, for which the direction of rounding matters."""
    heaps = _find_heaps(training)
    is_wide = heaps.upper > _REPORTED_RATIO * heaps.lower
    if not (heaps.fraction[is_wide] >= _REPORTED_FRACTION).any():
        return
    largest = np.argsort(-heaps.fraction * is_wide)[: min(_REPORTED_TIME_COUNT, is_wide.sum())]
    examples = ", ".join(
        f"{heaps.fraction[k]:.0%} at {heaps.time[k]:g} (taken as {heaps.lower[k]:.3g} to "
        f"{heaps.upper[k]:.3g})"
        for k in largest
    )
    warn(
        f"The event times are heaped: {examples}. They are treated as rounded to the nearest "
        "value. If they were rounded up to a visit, give the intervals with Surv(lo, hi, "
        "type='interval2')."
    )
