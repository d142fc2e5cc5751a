"""The events of one stratum, grouped into the runs at which its baseline hazard is drawn."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array, vstack

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.survival.risk_sets import find_at_risk_ranges, group_tied_events

MAX_UNGROUPED_EVENTS = 500  # up to this event count, each event has a separate gamma variate
_UNIFORM_RUN_COUNT, _RUN_GROWTH_FACTOR, _MAX_RUNS_PER_TIE = 200, 1.1, 8


class RiskEpisodes(NamedTuple):
    """Counting-process episodes, at risk on (start, stop]. `start` is -inf if at risk at time 0."""

    start: FloatArray
    stop: FloatArray
    event: BoolArray
    weight: FloatArray
    stratum: IntArray


class StratumSteps(NamedTuple):
    """The sorted event `times` of one stratum, grouped into runs.

    After k events, the cumulative hazard is at the fractional row position[k] of the stratum's
    table. `gamma_shape` is the total event weight of each run. `exposure @ exp(eta)` stacks two
    blocks with one row per run: the differences of successive risk-set sums, then the amounts that
    Efron's correction subtracts. `event_runs` and `event_ties` hold each event's run and group of
    tied events, and `tie_weights` is the (groups, episodes) matrix of the events' weights.
    """

    times: FloatArray
    position: FloatArray
    gamma_shape: FloatArray
    exposure: csc_array
    event_runs: IntArray
    event_ties: IntArray
    tie_weights: csr_array

    def convert_to_risk_sums(self, sums: FloatArray) -> FloatArray:
        """Return the risk-set sum of each run, by overwriting `sums`, a product of `exposure`."""
        run_count = len(self.gamma_shape)
        risk_set_sums = sums[:run_count]
        np.cumsum(risk_set_sums[::-1], axis=0, out=risk_set_sums[::-1])
        risk_set_sums -= sums[run_count:]
        return risk_set_sums

    def build_event_weights(self, loadings: csr_array) -> csr_array:
        """Sum the weighted rows of `loadings` over each run's events. Tied events share equally."""
        shares = csr_array(
            (1 / np.bincount(self.event_ties)[self.event_ties], (self.event_runs, self.event_ties))
        )
        return csr_array(shares @ (self.tie_weights @ loadings))


def build_stratum_steps(
    episodes: RiskEpisodes, uses_efron_ties: bool, is_robust: bool
) -> StratumSteps:
    """Group the events of one stratum into runs. The episodes must be sorted by `stop`.

    With `is_robust`, the runs do not depend on the weights, whose scale is arbitrary.
    """
    start, stop, event, weight, _ = episodes
    event_rows = np.flatnonzero(event & (weight > 0))
    times, event_count = stop[event_rows], len(event_rows)
    if not event_count:
        empty = csr_array((0, len(stop)))
        return StratumSteps(
            times, np.zeros(1), np.zeros(0), csc_array(empty), event_rows, event_rows, empty
        )
    ties = group_tied_events(times, weight[event_rows], uses_efron_ties)
    tie_index, tie_size, event_weight = ties.group, ties.size, ties.mean_weight
    entry_index, exit_index = find_at_risk_ranges(times, start, stop)
    exit_weight = np.bincount(exit_index, weight, event_count + 1)
    weight_change = exit_weight - np.bincount(entry_index, weight, event_count + 1)
    weight_at_risk = (
        np.cumsum(weight_change[:0:-1])[::-1] - ties.efron_fraction * ties.total_weight[tie_index]
    )
    jump = event_weight / np.maximum(weight_at_risk, event_weight)

    variance = np.ones(event_count) if is_robust else jump**2 / event_weight
    is_run_start = _find_run_starts(variance, ties.rank, tie_size[tie_index])
    run_index, run_starts = np.cumsum(is_run_start) - 1, np.flatnonzero(is_run_start)
    run_fraction = jump / np.bincount(run_index, jump)[run_index]
    cumulative_jump = np.cumsum(jump)
    cumulative_fraction = (
        (cumulative_jump - (cumulative_jump - jump)[run_starts][run_index]) * run_fraction / jump
    )
    position = np.append(
        0.0, run_index + np.where(np.append(is_run_start[1:], True), 1.0, cumulative_fraction)
    )

    shape = len(run_starts), len(stop)
    until_exit = _build_exposure_differences(position[exit_index], weight, shape)
    until_entry = _build_exposure_differences(position[entry_index], weight, shape)
    risk_differences = until_exit - until_entry
    efron_fractions = csr_array(
        (run_fraction * ties.efron_fraction, (run_index, tie_index)),
        (len(run_starts), len(tie_size)),
    )
    tie_weights = csr_array(
        (weight[event_rows], (tie_index, event_rows)), (len(tie_size), len(stop))
    )
    exposure = csc_array(vstack([risk_differences, efron_fractions @ tie_weights]))
    gamma_shape = np.bincount(run_index, event_weight).astype(float)
    return StratumSteps(times, position, gamma_shape, exposure, run_index, tie_index, tie_weights)


def _find_run_starts(variance: FloatArray, rank: IntArray, tie_size: IntArray) -> BoolArray:
    """Return a mask of the events that start a run.

    Each run contains a small fraction of all events, of the remaining events, and of the cumulative
    `variance`. `rank` is an event's index among the `tie_size` events at its time.
    """
    event_count = len(variance)
    if event_count <= MAX_UNGROUPED_EVENTS:
        return np.ones(event_count, bool)
    scales = (
        np.arange(event_count) * _UNIFORM_RUN_COUNT / event_count,
        np.log(np.arange(event_count, 0, -1)) / np.log(_RUN_GROWTH_FACTOR),
        np.log(np.cumsum(variance)) / np.log(_RUN_GROWTH_FACTOR),
    )
    candidates = np.flatnonzero(np.diff(np.floor(scales), prepend=-np.inf).any(axis=0))
    is_run_start = np.zeros(event_count, bool)
    tie_offset = rank[candidates] % -(-tie_size[candidates] // _MAX_RUNS_PER_TIE)
    is_run_start[candidates - tie_offset] = True
    return is_run_start


def _build_exposure_differences(
    position: FloatArray, weight: FloatArray, shape: tuple[int, int]
) -> csr_array:
    """Build a (runs, episodes) matrix of differences between successive runs.

    The reverse cumulative sum of column j is weight[j] times the fraction of each run that precedes
    position[j].
    """
    run_index, column = position.astype(np.int64), np.arange(len(position))
    fraction = position - run_index
    values = np.append(weight * fraction, weight * (1 - fraction))
    run_indices = np.append(run_index, run_index - 1)
    is_stored = (values != 0) & (run_indices >= 0)
    return csr_array(
        (values[is_stored], (run_indices[is_stored], np.tile(column, 2)[is_stored])), shape
    )
