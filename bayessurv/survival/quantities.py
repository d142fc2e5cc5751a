"""Predicted quantities, derived for all backends from the cumulative hazard and the hazard.

`times` is a sorted vector. `given` is the conditioning time that each subject is known to have
survived, or one time for all; -inf means no conditioning. Results are (subjects, times, draws).
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.survival.distribution import BLOCK_SIZE, compute_saturating_exp, convert_to_survival
from bayessurv.survival.subjects import Subjects

_GAUSS_LEGENDRE_RULE = np.polynomial.legendre.leggauss(3)
_MIDPOINT_RULE = np.zeros(1), np.full(1, 2.0)
# Subintervals between two knots. Within each, cause-specific hazards are assumed proportional.
_SUBINTERVAL_COUNT = 6


def compute_cumulative_hazard(
    subjects: Subjects, times: FloatArray, given: FloatArray
) -> FloatArray:
    return _compute_conditional_cumulative_hazard(subjects, times[None], given)


def compute_survival(subjects: Subjects, times: FloatArray, given: FloatArray) -> FloatArray:
    return _compute_conditional_survival(subjects, times[None], given)


def compute_hazard(subjects: Subjects, times: FloatArray, given: FloatArray) -> FloatArray:
    return _exponentiate_after_given(subjects.compute_log_hazard(times[None]), times, given)


def compute_density(subjects: Subjects, times: FloatArray, given: FloatArray) -> FloatArray:
    log_values = subjects.compute_log_hazard(times[None]) - _compute_conditional_cumulative_hazard(
        subjects, times[None], given
    )
    return _exponentiate_after_given(log_values, times, given)


def compute_predictor(subjects: Subjects, times: FloatArray, given: FloatArray) -> FloatArray:
    return subjects.compute_predictor(times[None])


def compute_quantile(
    subjects: Subjects, probabilities: FloatArray, given: FloatArray
) -> FloatArray:
    cumulative_hazard = -np.log1p(-probabilities)[None, :, None]
    if np.isfinite(given).any():
        cumulative_hazard = cumulative_hazard + subjects.compute_cumulative_hazard(given[:, None])
    return np.maximum(subjects.invert_cumulative_hazard(cumulative_hazard), given[:, None, None])


def compute_restricted_mean(subjects: Subjects, times: FloatArray, given: FloatArray) -> FloatArray:
    """Return E[min(T, t) | T > given], the area under the survival curve from time 0 to t."""
    edges, end_index = _build_integration_grid([subjects], times, given)
    nodes, weights = (
        _MIDPOINT_RULE if subjects.distribution.is_step_function else _GAUSS_LEGENDRE_RULE
    )

    half_width = np.diff(edges)[:, None] / 2
    points = edges[:-1, None] + half_width * (nodes + 1)
    edge_blocks = _split_edges(subjects, len(half_width), len(nodes))
    survival_blocks = (
        _compute_conditional_survival(
            subjects, points[block.start : block.stop - 1].reshape(1, -1), given
        )
        for block in edge_blocks
    )
    return _accumulate_blocks(
        survival_blocks, (end_index + 1) * len(nodes) - 1, (half_width * weights).ravel()
    )


def compute_cumulative_incidences(
    causes: Sequence[Subjects], times: FloatArray, given: FloatArray, cause_indices: Sequence[int]
) -> FloatArray:
    """Return the cumulative incidence of `cause_indices`, as (causes, subjects, times, draws)."""
    edges, end_index = _build_integration_grid(causes, times, given, _SUBINTERVAL_COUNT)
    increment_blocks = (
        np.concatenate(increments)
        for _, increments in _iterate_incidence_increments(causes, edges, given, cause_indices)
    )
    totals = _accumulate_blocks(increment_blocks, end_index, np.ones(len(edges)))
    return totals.reshape(len(cause_indices), -1, *totals.shape[1:])


def compute_time_lost(
    causes: Sequence[Subjects], times: FloatArray, given: FloatArray, cause: int
) -> FloatArray:
    """Return the restricted mean time lost to `cause`: the area under its cumulative incidence.

    An event at time u contributes t - u at time t.
    """
    edges, end_index = _build_integration_grid(causes, times, given, _SUBINTERVAL_COUNT)
    event_times = (
        edges[1:] if causes[cause].distribution.is_step_function else (edges[:-1] + edges[1:]) / 2
    )
    increment_blocks = (
        np.concatenate([increments, increments * event_times[intervals, None]])
        for intervals, (increments,) in _iterate_incidence_increments(causes, edges, given, [cause])
    )
    incidence, partial_mean = np.split(
        _accumulate_blocks(increment_blocks, end_index, np.ones(len(edges))), 2
    )
    return np.asarray(incidence * times[:, None] - partial_mean)


def _iterate_incidence_increments(
    causes: Sequence[Subjects], edges: FloatArray, given: FloatArray, cause_indices: Sequence[int]
) -> Iterator[tuple[slice, list[FloatArray]]]:
    """Yield a slice of intervals, and the event probabilities of each of `cause_indices` in them.

    Each array is (subjects, intervals, draws). The event probability of a short interval is divided
    among the causes in proportion to their cumulative hazard increments.
    """
    edges = np.append(-np.inf, edges[1:])  # the first interval contains the events at time 0
    for block in _split_edges(causes[0], len(edges) - 1, len(causes)):
        cumulative_hazards = [
            _compute_conditional_cumulative_hazard(cause, edges[None, block], given)
            for cause in causes
        ]
        increments = [np.diff(cumulative_hazards[k], axis=1) for k in cause_indices]
        total = cumulative_hazards[0]
        for cause_hazard in cumulative_hazards[1:]:
            total += cause_hazard
        total_increment = np.diff(total, axis=1)
        total_increment += 1e-300
        overall_survival = convert_to_survival(total)
        probability_per_hazard = overall_survival[:, :-1] - overall_survival[:, 1:]
        probability_per_hazard /= total_increment
        for increment in increments:
            increment *= probability_per_hazard
        yield slice(block.start, block.stop - 1), increments


Quantity = Callable[[Subjects, FloatArray, FloatArray], FloatArray]

QUANTITY_BY_KIND: dict[str, Quantity] = {
    "survival": compute_survival,
    "hazard": compute_hazard,
    "cumhaz": compute_cumulative_hazard,
    "density": compute_density,
    "rmst": compute_restricted_mean,
    "quantile": compute_quantile,
    "lp": compute_predictor,
}


def _exponentiate_after_given(
    log_values: FloatArray, times: FloatArray, given: FloatArray
) -> FloatArray:
    """Return exp(`log_values`), set to 0 before `given`.

    Infinities are preserved, such as a Weibull hazard at time 0.
    """
    values = compute_saturating_exp(log_values)
    if len(extreme_indices := np.flatnonzero(np.abs(log_values) > 700)):
        values.flat[extreme_indices] = np.exp(log_values.flat[extreme_indices])
    values[np.broadcast_to(times < given[:, None], values.shape[:2])] = 0.0
    return values


def _compute_conditional_cumulative_hazard(
    subjects: Subjects, times: FloatArray, given: FloatArray
) -> FloatArray:
    values = subjects.compute_cumulative_hazard(times)
    if np.isfinite(given).any():
        values -= subjects.compute_cumulative_hazard(given[:, None])
        np.maximum(values, 0.0, out=values)
        values[np.broadcast_to(times <= given[:, None], values.shape[:2])] = 0.0
    return values


def _compute_conditional_survival(
    subjects: Subjects, times: FloatArray, given: FloatArray
) -> FloatArray:
    if np.isfinite(given).any():
        return convert_to_survival(_compute_conditional_cumulative_hazard(subjects, times, given))
    return subjects.compute_survival(times)


def _build_integration_grid(
    causes: Sequence[Subjects], times: FloatArray, given: FloatArray, subinterval_count: int = 1
) -> tuple[FloatArray, IntArray]:
    """Return the edges of intervals on which all curves are smooth, and an index for each time.

    The index is that of the interval that ends at the time. The first interval is empty, [0, 0].
    """
    points, max_time = [np.zeros(1), times, given], float(times[-1])
    min_time = float(times[times > 0].min(initial=max_time))
    for cause in causes:
        points.append(cause.find_change_times())
        for stratum in np.unique(cause.stratum).tolist():
            knots = cause.distribution.build_knots(stratum, min_time, max_time)
            if not cause.distribution.is_step_function:
                positions = np.arange(subinterval_count * (len(knots) - 1) + 1) / subinterval_count
                knots = np.interp(positions, np.arange(len(knots)), knots)
            elif subinterval_count > 1 and not all(
                other.distribution.is_step_function for other in causes
            ):
                knots = np.append(knots, np.nextafter(knots, -np.inf))  # an interval per jump
            points.append(knots)
    unique_points = np.unique(np.clip(np.concatenate(points), 0.0, max_time))
    return np.append(0.0, unique_points), np.searchsorted(unique_points, times)


def _split_edges(
    subjects: Subjects, interval_count: int, values_per_interval: int
) -> Iterator[slice]:
    """Return overlapping slices of the edges, each with as many intervals as fit in a block."""
    capacity = max(subjects.distribution.block_size, BLOCK_SIZE // 2) // (
        len(subjects) * subjects.eta.shape[1] * values_per_interval
    )
    step = max(capacity, 4)
    return (slice(start, start + step + 1) for start in range(0, interval_count, step))


def _accumulate_blocks(
    value_blocks: Iterator[FloatArray], end_index: IntArray, weights: FloatArray
) -> FloatArray:
    """Return weighted cumulative sums over the intervals, up to and including each `end_index`.

    `value_blocks` yields consecutive (rows, intervals, draws) arrays.
    """
    values, total, offset = np.empty(0), np.zeros(()), 0
    for block in value_blocks:
        if not offset:
            values = np.empty((len(block), len(end_index), block.shape[2]))
        start, block_weights = 0, weights[offset : offset + block.shape[1]]
        for k in np.flatnonzero(
            (end_index >= offset) & (end_index < offset + len(block_weights))
        ).tolist():
            stop = end_index[k] - offset + 1
            values[:, k] = total = total + block_weights[start:stop] @ block[:, start:stop]
            start = stop
        total = total + block_weights[start:] @ block[:, start:]
        offset = offset + len(block_weights)
    return values
