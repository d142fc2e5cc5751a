"""Risk sets of a Cox model: tied events, rows at risk, and sums for residuals and score tests."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bayessurv.arrays import FloatArray, IntArray, build_indicator_matrix, split_into_blocks
from bayessurv.survival.distribution import BLOCK_SIZE
from bayessurv.survival.nonparametric import EVENT, Outcome

_MAX_NEWTON_STEPS = 50


class TiedEvents(NamedTuple):
    """Events grouped by stratum and time. An event without ties is a group of size 1.

    In Efron's (1977) approximation, the event of rank k in a group of size d has the risk sum
    (sum over the risk set) - k / d * (sum over the group), and the mean weight of the group.
    """

    first_event: IntArray  # by group: the index of its first event
    size: IntArray  # by group
    total_weight: FloatArray  # by group
    group: IntArray  # by event: the index of its group
    rank: IntArray  # by event: k, from 0
    efron_fraction: FloatArray  # by event: k / d, or 0 for Breslow's approximation
    mean_weight: FloatArray  # by event


def group_tied_events(
    times: FloatArray | IntArray,
    weight: FloatArray,
    efron: bool,
    *,
    stratum: IntArray | None = None,
    pairwise_sum: bool = False,
) -> TiedEvents:
    """Group events with equal `times` and `stratum`, which must be adjacent in the arrays.

    `pairwise_sum` adds a group's weights pairwise, not sequentially. It changes only the rounding,
    but seeded draws depend on that.
    """
    starts_group = np.ones(len(times), bool)
    starts_group[1:] = times[1:] != times[:-1]
    if stratum is not None:
        starts_group[1:] |= stratum[1:] != stratum[:-1]
    first_event, group = np.flatnonzero(starts_group), np.cumsum(starts_group) - 1
    size, rank = np.bincount(group), np.arange(len(times)) - first_event[group]
    sums = np.add.reduceat(weight, first_event) if pairwise_sum else np.bincount(group, weight)
    total_weight = np.asarray(sums, float)
    efron_fraction, mean_weight = efron * rank / size[group], (total_weight / size)[group]
    return TiedEvents(first_event, size, total_weight, group, rank, efron_fraction, mean_weight)


def find_at_risk_ranges(
    event_times: FloatArray | IntArray, start: FloatArray | IntArray, stop: FloatArray | IntArray
) -> tuple[IntArray, IntArray]:
    """Return (first, end) such that row i is at risk at `event_times[first[i] : end[i]]`.

    `event_times` is ascending, and row i is at risk on the interval (start[i], stop[i]].
    """
    return np.searchsorted(event_times, start, "right"), np.searchsorted(event_times, stop, "right")


class RiskSets:
    """One risk set for each event, ordered by stratum and time. Arrays have rows first.

    `event_rows` holds the row index of each event. In Efron's approximation, the risk set of the
    k-th of d tied events includes the fraction 1 - k / d of each of them, and `event_weight` is
    their mean weight.
    """

    def __init__(self, outcome: Outcome, stratum: IntArray, efron: bool = True) -> None:
        unique_times, time_index = np.unique(
            np.stack([outcome.entry, outcome.time]), return_inverse=True
        )
        entry_keys, exit_keys = time_index.reshape(2, -1) + stratum * len(unique_times)
        event_rows = np.flatnonzero(outcome.status == EVENT)
        self.event_rows = event_rows[np.argsort(exit_keys[event_rows], kind="stable")]
        event_keys = exit_keys[self.event_rows]
        ties = group_tied_events(event_keys, outcome.weight[self.event_rows], efron)
        group_keys, self._tie_group = event_keys[ties.first_event], ties.group
        self._tie_indicator = build_indicator_matrix(self._tie_group, len(group_keys))
        self._first_group, self._end_group = find_at_risk_ranges(group_keys, entry_keys, exit_keys)
        exits, entries = (
            build_indicator_matrix(end, len(group_keys) + 1)
            for end in (self._end_group, self._first_group)
        )
        self._membership_changes = csr_array((exits - entries)[:0:-1])  # in reverse order
        self._efron_fraction = ties.efron_fraction
        self.weight = outcome.weight
        self.event_weight = ties.mean_weight

    def sum_over_risk_sets(self, values: FloatArray) -> FloatArray:
        """Return the (events, columns) risk-set sums of the (rows, columns) `values`."""
        changes = self._membership_changes @ values
        risk_set_sums = np.cumsum(changes, axis=0, out=changes)[::-1][self._tie_group]
        if len(adjusted_events := np.flatnonzero(self._efron_fraction)):
            tie_sums = self._tie_indicator @ values[self.event_rows]
            risk_set_sums[adjusted_events] -= (
                self._efron_fraction[adjusted_events, None]
                * tie_sums[self._tie_group[adjusted_events]]
            )
        return np.asarray(risk_set_sums)

    def accumulate_by_row(self, values: FloatArray) -> FloatArray:
        """Sum `values` over the risk sets of each row: the transpose of `sum_over_risk_sets`."""
        totals = np.zeros((self._tie_indicator.shape[0] + 1, values.shape[1]))
        np.cumsum(self._tie_indicator @ values, axis=0, out=totals[1:])
        result = totals[self._end_group]
        if self._first_group.any():
            result -= totals[self._first_group]
        if self._efron_fraction.any():
            result[self.event_rows] -= (
                self._tie_indicator @ (self._efron_fraction[:, None] * values)
            )[self._tie_group]
        return np.asarray(result)

    def average_over_ties(self, values: FloatArray) -> FloatArray:
        """Return each event's mean of the (events, columns) `values` over its tied events."""
        if self._tie_indicator.shape[0] == len(values):
            return values
        return np.asarray(
            (self._tie_indicator @ values / self._tie_indicator.sum(axis=1)[:, None])[
                self._tie_group
            ]
        )

    def compute_relative_risks(self, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return weighted relative risks for the (rows, columns) `eta`, and their risk-set sums."""
        risk = eta - eta.mean(axis=0)
        np.exp(risk, out=risk)
        risk *= self.weight[:, None]
        return risk, self.sum_over_risk_sets(risk)

    def compute_risk_set_means(self, eta: FloatArray, x: FloatArray) -> FloatArray:
        """Return the risk-weighted mean of each column of `x` in each risk set."""
        risk, risk_sum = self.compute_relative_risks(eta[:, None])
        return self.sum_over_risk_sets(risk * x) / risk_sum

    def compute_expected_events(self, eta: FloatArray) -> FloatArray:
        """Return each row's expected number of events, for the (rows, columns) `eta`."""
        risk, risk_sum = self.compute_relative_risks(eta)
        risk /= self.weight[:, None]
        risk *= self.accumulate_by_row(np.divide(self.event_weight[:, None], risk_sum, risk_sum))
        return risk

    def compute_score_residuals(
        self, eta: FloatArray, x: FloatArray, factor: FloatArray | float = 1.0
    ) -> FloatArray:
        """Return each row's weighted contribution to the score of each column of `x`.

        `factor`, as (events, 1), is a function of time that multiplies the columns.
        """
        risk, risk_sum = self.compute_relative_risks(eta[:, None])
        means = self.sum_over_risk_sets(risk * x) / risk_sum
        jumps = factor * self.event_weight[:, None] / risk_sum
        residuals = self.accumulate_by_row(jumps * means) - x * self.accumulate_by_row(jumps)
        residuals *= risk
        residuals[self.event_rows] += (factor * self.weight[self.event_rows, None]) * (
            x[self.event_rows] - self.average_over_ties(means)
        )
        return np.asarray(residuals)

    def compute_log_likelihood(self, eta: FloatArray) -> FloatArray:
        """Return the log partial likelihood of each column of the (rows, columns) `eta`."""
        values = np.empty(eta.shape[1])
        for columns in split_into_blocks(len(values), max(BLOCK_SIZE // len(eta), 8)):
            block_eta = np.ascontiguousarray(eta[:, columns])
            event_term = self.weight[self.event_rows] @ (
                block_eta[self.event_rows] - block_eta.mean(axis=0)
            )
            values[columns] = event_term - self.event_weight @ np.log(
                self.compute_relative_risks(block_eta)[1]
            )
        return values

    def fit_slope(self, x: FloatArray) -> float:
        """Return the maximum partial likelihood coefficient of `x` alone, or NaN if none exists."""
        if not np.ptp(x) > 1e-12 * np.abs(x).max():
            return np.nan
        z, slope = (x - x.mean()) / x.std(), 0.0
        for _ in range(_MAX_NEWTON_STEPS):
            mean, second_moment = self.compute_risk_set_means(
                slope * z, np.column_stack([z, z**2])
            ).T
            information = self.event_weight @ (second_moment - mean**2)
            if not information > 1e-9 * self.event_weight.sum():
                break
            step = (
                self.weight[self.event_rows] @ z[self.event_rows] - self.event_weight @ mean
            ) / information
            slope += np.clip(step, -0.5, 0.5)
            if abs(step) < 1e-9:
                return float(slope / x.std())
        return np.nan
