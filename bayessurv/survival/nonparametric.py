"""Nonparametric estimators: Kaplan-Meier, Aalen-Johansen and Turnbull."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.data.response import Response

CENSORED, EVENT, COMPETING = 0, 1, 2
_MAX_ITERATIONS = 2000
_TOLERANCE = 1e-10


class Outcome(NamedTuple):
    """Counting-process rows at risk on (entry, time], with status CENSORED, EVENT or COMPETING.

    A row that is at risk at time 0 itself has entry -inf. Weights are positive.
    """

    entry: FloatArray
    time: FloatArray
    status: IntArray
    weight: FloatArray

    @staticmethod
    def from_response(response: Response, weight: FloatArray) -> Outcome:
        """Convert a `response` that has no left or interval censoring."""
        entry = np.where(response.entry > 0, response.entry, -np.inf)
        return Outcome(entry, response.lower, response.is_exact.astype(np.int64), weight)

    def select_rows(self, rows: NDArray[Any]) -> Outcome:
        return Outcome._make(column[rows] for column in self)

    def compute_weight_at_risk(self, times: FloatArray) -> FloatArray:
        """Return the total weight at risk at each of the sorted `times`."""
        start = np.searchsorted(times, self.entry, "right")
        return _sum_covering_weights(
            start, np.searchsorted(times, self.time, "right"), self.weight, len(times)
        )


def _sum_covering_weights(
    start: IntArray, stop: IntArray, weight: FloatArray, size: int
) -> FloatArray:
    """Return, for each j < `size`, the total `weight` of the ranges with start <= j < stop."""
    increments = np.bincount(stop, weight, size + 1) - np.bincount(start, weight, size + 1)
    return np.cumsum(increments[::-1])[::-1][1:]  # from the end, where the sums are smallest


class ProductLimit:
    """A product-limit survival curve with the discrete hazard `hazard[j]` at `times[j]`."""

    def __init__(self, times: FloatArray, hazard: FloatArray) -> None:
        self.times, self.hazard = times, hazard
        # Under left truncation the curve can reach 0, yet later conditional survival is defined.
        is_one = hazard > 1 - 1e-12
        self._zero_counts = np.concatenate([[0], np.cumsum(is_one)])
        self._log_survival = np.concatenate(
            [[0.0], np.cumsum(np.log1p(-np.where(is_one, 0, hazard)))]
        )

    def count_steps(self, times: FloatArray | float, before: BoolArray | bool = False) -> IntArray:
        """Return the number of steps at or before `times`, or strictly before where `before`."""
        return np.searchsorted(
            self.times, np.where(before, np.nextafter(times, -np.inf), times), "right"
        )

    def compute_survival_between(self, start: IntArray, stop: IntArray) -> FloatArray:
        """Return the probability of surviving the steps start <= j < stop."""
        stop = np.maximum(start, stop)
        is_positive = self._zero_counts[stop] == self._zero_counts[start]
        return np.asarray(
            is_positive * np.exp(self._log_survival[stop] - self._log_survival[start])
        )

    def compute_survival(
        self, times: FloatArray, given: FloatArray | float = -np.inf
    ) -> FloatArray:
        """Return P(T > `times` | T > `given`), with broadcasting."""
        return self.compute_survival_between(self.count_steps(given), self.count_steps(times))


def _sum_exit_weights(outcome: Outcome, row_mask: BoolArray, times: FloatArray) -> FloatArray:
    """Return the total weight of the rows in `row_mask` that end at each of the sorted `times`."""
    row_mask = row_mask & np.isin(outcome.time, times)
    time_index = np.searchsorted(times, outcome.time[row_mask])
    return np.bincount(time_index, outcome.weight[row_mask], len(times)).astype(float)


def fit_kaplan_meier(outcome: Outcome) -> ProductLimit:
    """Return the Kaplan-Meier estimate of survival free of any event."""
    has_event = outcome.status != CENSORED
    times = np.unique(outcome.time[has_event])
    return ProductLimit(
        times, _sum_exit_weights(outcome, has_event, times) / outcome.compute_weight_at_risk(times)
    )


def fit_censoring_curve(outcome: Outcome) -> ProductLimit:
    """Return the reverse Kaplan-Meier estimate of the probability of remaining uncensored.

    Events leave the risk set before tied censorings.
    """
    is_censored = outcome.status == CENSORED
    times = np.unique(outcome.time[is_censored])
    weight_at_risk = outcome.compute_weight_at_risk(times) - _sum_exit_weights(
        outcome, ~is_censored, times
    )
    return ProductLimit(times, _sum_exit_weights(outcome, is_censored, times) / weight_at_risk)


def compute_aalen_johansen(outcome: Outcome, times: FloatArray, given: FloatArray) -> FloatArray:
    """Return the cumulative incidence P(EVENT by t | no event by `given`), as (given, times).

    Without competing events, it equals one minus the Kaplan-Meier estimate.
    """
    curve = fit_kaplan_meier(outcome)
    cause_hazards = _sum_exit_weights(
        outcome, outcome.status == EVENT, curve.times
    ) / outcome.compute_weight_at_risk(curve.times)
    reversed_incidence = [
        0.0
    ]  # P(EVENT at step j or later | at risk at step j), from the last j back
    for cause_hazard, total_hazard in zip(
        cause_hazards[::-1].tolist(), curve.hazard[::-1].tolist(), strict=True
    ):
        reversed_incidence.append(cause_hazard + (1 - total_hazard) * reversed_incidence[-1])
    remaining_incidence = np.array(reversed_incidence[::-1])
    start = curve.count_steps(given)[:, None]
    stop = np.maximum(curve.count_steps(times), start)
    return np.asarray(
        remaining_incidence[start]
        - curve.compute_survival_between(start, stop) * remaining_incidence[stop]
    )


def fit_turnbull(response: Response, weight: FloatArray) -> ProductLimit:
    """Return the nonparametric maximum-likelihood curve under any censoring and left truncation.

    The data identify each step only up to an interval; it is assigned to the right endpoint.
    """
    has_event = ~response.is_right_censored
    lower = np.where(response.is_exact, np.nextafter(response.lower, -np.inf), response.lower)
    times = np.unique(
        np.concatenate([response.upper[has_event], response.entry[response.entry > 0]])
    )
    # Moving a step later increases the likelihood only if it passes some row's lower bound.
    times = times[np.diff(np.searchsorted(np.sort(lower[has_event]), times), prepend=0) > 0]
    entry_index = np.where(response.entry > 0, np.searchsorted(times, response.entry, "right"), 0)
    start, stop = (np.searchsorted(times, end, "right") for end in (lower, response.upper))
    survivor_weight = _sum_covering_weights(entry_index, start, weight, len(times))
    has_survivors = _sum_covering_weights(entry_index, start, np.ones(len(start)), len(times)) > 0

    # A step that no row is known to survive has hazard 1, and the rows whose intervals contain
    # it have likelihood 1.
    rank = np.concatenate([[0], np.cumsum(has_survivors)])
    row_mask = has_event & (rank[stop] - rank[start] == stop - start)
    hazard = np.ones(len(times))
    jumps = _maximise_likelihood(
        rank[start[row_mask]],
        rank[stop[row_mask]],
        weight[row_mask],
        survivor_weight[has_survivors],
    )
    hazard[has_survivors] = -np.expm1(-jumps)
    return ProductLimit(times, hazard)


def _maximise_likelihood(
    start: IntArray, stop: IntArray, weight: FloatArray, survivor_weight: FloatArray
) -> FloatArray:
    """Maximise sum(weight * log(1 - exp(-sum(x[start:stop])))) - survivor_weight @ x, x >= 0.

    EM steps alternate with Newton steps on cumsum(x) (the iterative convex minorant algorithm).
    """
    from scipy.optimize import isotonic_regression

    size = len(survivor_weight)

    def compute_probabilities(x: FloatArray) -> FloatArray:
        cumulative = np.concatenate([[0.0], np.cumsum(x)])
        return np.asarray(np.maximum(-np.expm1(cumulative[start] - cumulative[stop]), 1e-300))

    def compute_objective(x: FloatArray) -> float:
        return float(weight @ np.log(compute_probabilities(x)) - survivor_weight @ x)

    x = np.full(size, 1 / max(size, 1))
    weight_at_risk = survivor_weight + _sum_covering_weights(start, stop, weight, size)
    for _ in range(_MAX_ITERATIONS if size else 0):
        previous_x = x
        em_weight = _sum_covering_weights(start, stop, weight / compute_probabilities(x), size)
        x = x * em_weight / weight_at_risk
        probability = compute_probabilities(x)
        odds = weight * (1 - probability) / probability
        gradient = _sum_covering_weights(start, stop, odds, size) - survivor_weight
        curvature = sum(np.bincount(end, odds / probability, size + 1) for end in (start, stop))
        curvature = np.asarray(curvature)[1:] + 1e-9 * weight.sum() + 1e-300
        newton_target = np.cumsum(x) - np.diff(gradient, append=0.0) / curvature
        projection = np.maximum(isotonic_regression(newton_target, weights=curvature).x, 0)
        step = np.diff(projection, prepend=0.0) - x
        objective = compute_objective(x)
        x = next(
            (x + step / 2**k for k in range(8) if compute_objective(x + step / 2**k) > objective), x
        )
        if np.abs(np.exp(-np.cumsum(x)) - np.exp(-np.cumsum(previous_x))).max() < _TOLERANCE:
            break
    return x
