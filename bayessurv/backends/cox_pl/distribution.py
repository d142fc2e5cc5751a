"""The baseline hazard of a partial likelihood fit, drawn conditionally on each posterior draw.

An event of weight w adds Gamma(w, 1) / (its risk-set sum) to the cumulative hazard. This is the
posterior under a vague gamma process prior, with the mean and variance that R's `survfit` uses.
Tied events have Efron's or Breslow's risk-set sums, as in the fit. In a stratum with many events,
each short run of consecutive events shares one gamma variate, divided in proportion to the
Nelson-Aalen increments, so that the baseline needs only a few hundred values per draw.
A robust fit has the noise of `cluster_noise` instead.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from bayessurv.arrays import FloatArray, IntArray, split_into_blocks
from bayessurv.backends.cox_pl.cluster_noise import apply_noise_factors
from bayessurv.backends.cox_pl.steps import (
    MAX_UNGROUPED_EVENTS,
    RiskEpisodes,
    StratumSteps,
    build_stratum_steps,
)
from bayessurv.numerics.random_streams import RandomStreams, StreamKey
from bayessurv.survival.distribution import BLOCK_SIZE, compute_saturating_exp, locate_crossing
from bayessurv.survival.proportional_hazards import TabulatedHazardDistribution, interpolate_rows


class StepHazardDistribution(TabulatedHazardDistribution):
    """A Cox model whose cumulative baseline hazard is a step function.

    `compute_eta(episode_indices)` returns the centred linear predictor, as (episodes, draws). In
    a robust fit, `read_noise(stratum)` returns the (draws, knots) factors of `cluster_noise`.
    """

    is_step_function = True

    def __init__(
        self,
        episodes: RiskEpisodes,
        compute_eta: Callable[[IntArray], FloatArray],
        uses_efron_ties: bool,
        streams: RandomStreams,
        read_noise: Callable[[int], NDArray[np.float32]] | None = None,
    ) -> None:
        super().__init__()
        self._episodes = episodes
        self._compute_eta = compute_eta
        self._uses_efron_ties = uses_efron_ties
        self._streams = streams
        self._read_noise = read_noise
        self._order = np.lexsort((episodes.stop, episodes.stratum))
        self._sorted_strata = episodes.stratum[self._order]
        self._steps_by_stratum: dict[int, StratumSteps] = {}

    def get_episode_indices(self, stratum: int) -> IntArray:
        return self._order[slice(*np.searchsorted(self._sorted_strata, [stratum, stratum + 1]))]

    def get_steps(self, stratum: int) -> StratumSteps:
        if stratum not in self._steps_by_stratum:
            episode_indices = self.get_episode_indices(stratum)
            episodes = RiskEpisodes._make(column[episode_indices] for column in self._episodes)
            self._steps_by_stratum[stratum] = build_stratum_steps(
                episodes, self._uses_efron_ties, self._read_noise is not None
            )
        return self._steps_by_stratum[stratum]

    def _get_table(self, stratum: int) -> FloatArray:
        return self.get_or_compute(stratum, lambda: self._draw_table(stratum))

    def _draw_table(self, stratum: int) -> FloatArray:
        """Draw the (runs + 1, draws) cumulative hazard at time 0 and at the end of each run."""
        steps = self.get_steps(stratum)
        episode_indices = self.get_episode_indices(stratum)
        draw_count = len(self._streams.draw)
        if not (run_count := len(steps.gamma_shape)):
            return np.zeros((2, draw_count))
        sums = np.zeros((2 * run_count, draw_count))
        for block in split_into_blocks(len(episode_indices), BLOCK_SIZE // draw_count):
            block_exposure = steps.exposure[:, block]
            used_rows, compact_row = np.unique(block_exposure.indices, return_inverse=True)
            eta = self._compute_eta(episode_indices[block])
            compact_exposure = csc_array(
                (block_exposure.data, compact_row, block_exposure.indptr),
                (len(used_rows), len(eta)),
            )
            sums[used_rows] += compact_exposure @ compute_saturating_exp(eta)
        risk_set_sums = steps.convert_to_risk_sums(sums)
        jumps = self._draw_jumps(stratum, np.maximum(risk_set_sums, 1e-200, out=risk_set_sums))
        table = np.zeros((run_count + 1, draw_count))
        np.cumsum(jumps, axis=0, out=table[1:])
        return table

    def _draw_jumps(self, stratum: int, risk_set_sums: FloatArray) -> FloatArray:
        """Draw the (runs, draws) increments of the cumulative hazard."""
        steps, stream = self.get_steps(stratum), (StreamKey.BASELINE_JUMPS, stratum)
        if self._read_noise is None:
            jumps = self._streams.draw_gamma(stream, steps.gamma_shape)
            jumps /= risk_set_sums
            return jumps
        jumps = steps.gamma_shape[:, None] / risk_set_sums
        if (factors := self._read_noise(stratum)).size:
            apply_noise_factors(jumps, factors)
        else:  # the stratum is within one cluster, whose events are taken as independent
            event_counts = np.bincount(steps.event_runs).astype(float)
            jumps *= self._streams.draw_gamma(stream, event_counts) / event_counts[:, None]
        return jumps

    def compute_baseline_cumulative_hazard(self, stratum: int, times: FloatArray) -> FloatArray:
        steps = self.get_steps(stratum)
        position = steps.position[np.searchsorted(steps.times, times, "right")]
        return interpolate_rows(self._get_table(stratum), position)

    def invert_baseline_cumulative_hazard(
        self, stratum: int, cumulative_hazard: FloatArray
    ) -> FloatArray:
        steps = self.get_steps(stratum)
        previous_row, fraction = locate_crossing(self._get_table(stratum), cumulative_hazard)
        times = np.append(steps.times, np.inf)
        return np.asarray(times[np.searchsorted(steps.position[1:], previous_row + fraction)])

    def get_smoothing_window(self, stratum: int) -> tuple[float, float, float]:
        episode_indices = self.get_episode_indices(stratum)
        first_time = max(self._episodes.start[episode_indices].min(), 0.0)
        last_time = self._episodes.stop[episode_indices].max()
        event_count = max(len(self.get_steps(stratum).times), 1)
        return first_time, last_time, (last_time - first_time) / 2 * event_count**-0.2

    def build_knots(self, stratum: int, min_time: float, max_time: float) -> FloatArray:
        steps = self.get_steps(stratum)
        if len(distinct_times := np.unique(steps.times)) <= MAX_UNGROUPED_EVENTS:
            return distinct_times
        return np.unique(steps.times[steps.position[1:] % 1 == 0])
