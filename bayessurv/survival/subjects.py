"""Event-time distributions of subjects with a constant, time-varying or marginalised predictor."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.numerics.root_finding import build_secant_step, find_root
from bayessurv.survival.accelerated_time import AcceleratedTimeDistribution
from bayessurv.survival.distribution import (
    SurvivalDistribution,
    compute_saturating_exp,
    convert_to_survival,
)
from bayessurv.survival.proportional_hazards import ProportionalHazardsDistribution

_QUADRATURE_RADIUS = 6.0  # in standard deviations
_MAX_NODES_PER_SIDE = 60
_TOLERANCE = 1e-10


class Subjects(ABC):
    """The event-time distributions of a block of subjects.

    `times`, `cumulative_hazard` and the results are shaped as in `SurvivalDistribution`.
    The last axis of `eta` is the draw.
    """

    distribution: SurvivalDistribution
    eta: FloatArray
    stratum: IntArray

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: slice) -> Subjects: ...

    @abstractmethod
    def shift_predictor(self, shift: FloatArray) -> Subjects:
        """Return the same subjects with the (rows, draws) `shift` added to their predictor."""

    @abstractmethod
    def compute_cumulative_hazard(self, times: FloatArray) -> FloatArray: ...

    @abstractmethod
    def compute_log_hazard(self, times: FloatArray) -> FloatArray: ...

    @abstractmethod
    def invert_cumulative_hazard(self, cumulative_hazard: FloatArray) -> FloatArray: ...

    def compute_survival(self, times: FloatArray) -> FloatArray:
        return convert_to_survival(self.compute_cumulative_hazard(times))

    def compute_predictor(self, times: FloatArray) -> FloatArray:
        return np.repeat(self.eta[:, None], times.shape[1], axis=1)

    def find_change_times(self) -> FloatArray:
        """Return the times at which the predictor of any subject changes."""
        return np.zeros(0)


class TimeConstantSubjects(Subjects):
    def __init__(
        self, distribution: SurvivalDistribution, eta: FloatArray, stratum: IntArray
    ) -> None:
        self.distribution, self.eta, self.stratum = distribution, eta, stratum

    def __len__(self) -> int:
        return len(self.eta)

    def __getitem__(self, rows: slice) -> TimeConstantSubjects:
        return TimeConstantSubjects(self.distribution, self.eta[rows], self.stratum[rows])

    def shift_predictor(self, shift: FloatArray) -> TimeConstantSubjects:
        return TimeConstantSubjects(self.distribution, self.eta + shift, self.stratum)

    def compute_cumulative_hazard(self, times: FloatArray) -> FloatArray:
        return self.distribution.compute_cumulative_hazard(self.eta, self.stratum, times)

    def compute_log_hazard(self, times: FloatArray) -> FloatArray:
        return self.distribution.compute_log_hazard(self.eta, self.stratum, times)

    def invert_cumulative_hazard(self, cumulative_hazard: FloatArray) -> FloatArray:
        return self.distribution.invert_cumulative_hazard(self.eta, self.stratum, cumulative_hazard)

    def compute_survival(self, times: FloatArray) -> FloatArray:
        return self.distribution.compute_survival(self.eta, self.stratum, times)


class TimeVaryingSubjects(Subjects):
    """Cox subjects whose predictor is constant on each counting-process episode, (start, stop].

    Episodes are sorted by `subject_index`, which starts at 0, and then by time. A subject is not at
    risk between episodes.
    """

    distribution: ProportionalHazardsDistribution

    def __init__(
        self,
        distribution: ProportionalHazardsDistribution,
        eta: FloatArray,
        stratum: IntArray,
        subject_index: IntArray,
        start: FloatArray,
        stop: FloatArray,
    ) -> None:
        self.distribution, self.eta, self.stratum = distribution, eta, stratum
        self._subject_index, self._start, self._stop = subject_index, start, stop
        self._episode_offsets = np.searchsorted(subject_index, np.arange(subject_index[-1] + 2))

    def __len__(self) -> int:
        return len(self._episode_offsets) - 1

    def __getitem__(self, rows: slice) -> TimeVaryingSubjects:
        first, end, _ = rows.indices(len(self))
        episode_slice = slice(self._episode_offsets[first], self._episode_offsets[end])
        episodes = (
            self._subject_index[episode_slice] - first,
            self._start[episode_slice],
            self._stop[episode_slice],
        )
        return TimeVaryingSubjects(
            self.distribution, self.eta[episode_slice], self.stratum[episode_slice], *episodes
        )

    def shift_predictor(self, shift: FloatArray) -> TimeVaryingSubjects:
        eta = self.eta + shift[self._subject_index]
        return TimeVaryingSubjects(
            self.distribution, eta, self.stratum, self._subject_index, self._start, self._stop
        )

    def find_change_times(self) -> FloatArray:
        endpoints = np.union1d(self._start, self._stop)
        return endpoints[np.isfinite(endpoints)]

    @cached_property
    def _episode_start_values(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The relative risk, baseline and subject's cumulative hazard at each episode's start."""
        risk = compute_saturating_exp(self.eta)
        start_baseline = self.distribution.compute_row_baselines(self.stratum, self._start)
        start_hazard = np.zeros(risk.shape)
        nonfinal_episodes = np.flatnonzero(np.diff(self._subject_index) == 0)
        if len(nonfinal_episodes):
            stop_baseline = self.distribution.compute_row_baselines(
                self.stratum[nonfinal_episodes], self._stop[nonfinal_episodes]
            )
            for k, episode in enumerate(nonfinal_episodes.tolist()):
                increment = risk[episode] * (stop_baseline[k] - start_baseline[episode])
                start_hazard[episode + 1] = start_hazard[episode] + increment
        return risk, start_baseline, start_hazard

    def _locate_episodes(self, times: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return the episode index and the time for each subject and time, both flattened.

        The episode is the last one that has started, or else the subject's first.
        """
        times = np.broadcast_to(times, (len(self), times.shape[1]))
        subject_ranges = zip(
            self._episode_offsets[:-1], self._episode_offsets[1:], times, strict=True
        )
        episode_index = [
            first + np.searchsorted(self._start[first + 1 : end], subject_times)
            for first, end, subject_times in subject_ranges
        ]
        return np.concatenate(episode_index), times.ravel()

    def compute_predictor(self, times: FloatArray) -> FloatArray:
        return self.eta[self._locate_episodes(times)[0]].reshape(len(self), times.shape[1], -1)

    def compute_cumulative_hazard(self, times: FloatArray) -> FloatArray:
        episode_index, time = self._locate_episodes(times)
        risk, start_baseline, start_hazard = self._episode_start_values
        time = np.clip(time, self._start[episode_index], self._stop[episode_index])
        values = self.distribution.compute_row_baselines(self.stratum[episode_index], time)
        for row, episode in zip(values, episode_index.tolist(), strict=True):
            row -= start_baseline[episode]
            row *= risk[episode]
            row += start_hazard[episode]
        return values.reshape(len(self), times.shape[1], -1)

    def compute_log_hazard(self, times: FloatArray) -> FloatArray:
        episode_index, time = self._locate_episodes(times)
        values = (
            self.distribution.compute_row_baselines(
                self.stratum[episode_index], time, log_hazard=True
            )
            + self.eta[episode_index]
        )
        values[(time < self._start[episode_index]) | (time > self._stop[episode_index])] = -np.inf
        return np.asarray(values.reshape(len(self), times.shape[1], -1))

    def invert_cumulative_hazard(self, cumulative_hazard: FloatArray) -> FloatArray:
        risk, start_baseline, start_hazard = self._episode_start_values
        cumulative_hazard = np.broadcast_to(
            cumulative_hazard, (len(self), cumulative_hazard.shape[1], risk.shape[1])
        )
        values, draw = np.empty(cumulative_hazard.shape), np.arange(risk.shape[1])
        for i, (first, end) in enumerate(
            zip(self._episode_offsets[:-1], self._episode_offsets[1:], strict=True)
        ):
            is_exceeded = start_hazard[first + 1 : end, None] < cumulative_hazard[i]
            episode_index = first + is_exceeded.sum(axis=0)
            target_baseline = (
                start_baseline[episode_index, draw]
                + (cumulative_hazard[i] - start_hazard[episode_index, draw])
                / risk[episode_index, draw]
            )
            for s in np.unique(self.stratum[first:end]).tolist():
                time = np.clip(
                    self.distribution.invert_baseline_cumulative_hazard(s, target_baseline),
                    self._start[episode_index],
                    self._stop[episode_index],
                )
                np.copyto(values[i], time, where=self.stratum[episode_index] == s)
        return values


class MarginalSubjects(Subjects):
    """Subjects marginalised over a normal shift of the predictor, with (rows, draws) `sd`."""

    def __init__(self, conditional: Subjects, sd: FloatArray) -> None:
        self._conditional, self._sd = conditional, sd
        self.distribution = conditional.distribution
        self.eta, self.stratum = conditional.eta, conditional.stratum
        # On smooth integrands the trapezoidal rule converges geometrically.
        sd_bound = float(np.quantile(sd.max(axis=0), 0.99)) + 1e-300
        step = np.clip(
            8 * conditional.distribution.compute_eta_resolution() / sd_bound,
            _QUADRATURE_RADIUS / _MAX_NODES_PER_SIDE,
            0.9,
        )
        nodes_per_side = int(_QUADRATURE_RADIUS / step)
        self._nodes = step * np.arange(-nodes_per_side, nodes_per_side + 1)
        self._weights = np.exp(-(self._nodes**2) / 2) / np.exp(-(self._nodes**2) / 2).sum()

    def __len__(self) -> int:
        return len(self._conditional)

    def __getitem__(self, rows: slice) -> MarginalSubjects:
        return MarginalSubjects(self._conditional[rows], self._sd[rows])

    def shift_predictor(self, shift: FloatArray) -> MarginalSubjects:
        return MarginalSubjects(self._conditional.shift_predictor(shift), self._sd)

    def find_change_times(self) -> FloatArray:
        return self._conditional.find_change_times()

    def compute_predictor(self, times: FloatArray) -> FloatArray:
        return self._conditional.compute_predictor(times)

    def _condition_on_node(self, node: float) -> Subjects:
        return self._conditional.shift_predictor(node * self._sd)

    def _integrate_over_shift(self, integrand: Callable[[float], FloatArray]) -> FloatArray:
        total = np.zeros(())
        for node, weight in zip(self._nodes, self._weights, strict=True):
            total = total + weight * integrand(node)
        return total

    def compute_survival(self, times: FloatArray) -> FloatArray:
        return np.minimum(
            self._integrate_over_shift(
                lambda node: self._condition_on_node(node).compute_survival(times)
            ),
            1.0,
        )

    def compute_cumulative_hazard(self, times: FloatArray) -> FloatArray:
        return -np.log(np.maximum(self.compute_survival(times), 1e-300)) + 0.0

    def compute_log_hazard(self, times: FloatArray) -> FloatArray:
        def compute_density(node: float) -> FloatArray:
            subjects = self._condition_on_node(node)
            return np.exp(
                subjects.compute_log_hazard(times) - subjects.compute_cumulative_hazard(times)
            )

        with np.errstate(divide="ignore"):
            return np.asarray(
                np.log(self._integrate_over_shift(compute_density))
                + self.compute_cumulative_hazard(times)
            )

    def invert_cumulative_hazard(self, cumulative_hazard: FloatArray) -> FloatArray:
        """Find the root on the error scale, where the shift is additive in Cox and AFT models."""
        distribution, sd = self.distribution, self._sd[:, None]
        cumulative_hazard = np.broadcast_to(
            cumulative_hazard, (len(self), cumulative_hazard.shape[1], sd.shape[2])
        )

        def compute_error_survival(error: FloatArray) -> FloatArray:
            if isinstance(distribution, AcceleratedTimeDistribution):
                return compute_saturating_exp(
                    distribution.compute_log_error_survival(error, self.stratum)
                )
            return convert_to_survival(compute_saturating_exp(error))

        def compute_residual(error: FloatArray) -> FloatArray:
            marginal_survival = self._integrate_over_shift(
                lambda node: compute_error_survival(error + node * sd)
            )
            return np.asarray(
                np.log(-np.log(np.clip(marginal_survival, 1e-300, 1 - 1e-16)) / cumulative_hazard)
            )

        is_aft = isinstance(distribution, AcceleratedTimeDistribution)
        centre = np.log(
            distribution.invert_cumulative_hazard(
                np.zeros(sd[:, 0].shape), self.stratum, cumulative_hazard
            )
            if is_aft
            else cumulative_hazard
        )
        lower, upper = centre - _QUADRATURE_RADIUS * sd, centre + _QUADRATURE_RADIUS * sd
        root = np.exp(
            find_root(build_secant_step(compute_residual), centre, lower, upper, _TOLERANCE)
        )
        return (
            root * np.exp(self.eta[:, None])
            if is_aft
            else self._conditional.invert_cumulative_hazard(root)
        )
