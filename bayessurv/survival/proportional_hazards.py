"""Cox models: a baseline hazard for each stratum, times exp(eta)."""

import threading
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from bayessurv.arrays import FloatArray, IntArray, split_into_blocks
from bayessurv.survival.curve_kernels import fill_survival
from bayessurv.survival.distribution import (
    BLOCK_SIZE,
    SurvivalDistribution,
    compute_saturating_exp,
    locate_crossing,
)

_MAX_CACHE_BYTES = 2**27


class ProportionalHazardsDistribution(SurvivalDistribution):
    """Base class whose subclasses evaluate one stratum's baseline, as (times, draws)."""

    can_extrapolate = False

    def __init__(self) -> None:
        self._array_cache: dict[object, FloatArray] = {}
        self._lock = threading.RLock()  # blocks of rows are processed in parallel threads

    @abstractmethod
    def compute_baseline_cumulative_hazard(self, stratum: int, times: FloatArray) -> FloatArray:
        """Return the cumulative hazard at eta = 0, for a vector of `times`."""

    @abstractmethod
    def compute_baseline_log_hazard(self, stratum: int, times: FloatArray) -> FloatArray: ...

    @abstractmethod
    def invert_baseline_cumulative_hazard(
        self, stratum: int, cumulative_hazard: FloatArray
    ) -> FloatArray:
        """Return the times at which the baseline reaches the (..., draws) `cumulative_hazard`."""

    def compute_cumulative_hazard(
        self, eta: FloatArray, stratum: IntArray, times: FloatArray
    ) -> FloatArray:
        return (
            self._evaluate_by_stratum(self.compute_baseline_cumulative_hazard, stratum, times)
            * compute_saturating_exp(eta)[:, None]
        )

    def compute_survival(self, eta: FloatArray, stratum: IntArray, times: FloatArray) -> FloatArray:
        baseline = np.ascontiguousarray(
            self._evaluate_by_stratum(self.compute_baseline_cumulative_hazard, stratum, times)
        )
        values = np.empty((len(eta), *baseline.shape[1:]))
        fill_survival(baseline, compute_saturating_exp(eta), values)
        return values

    def compute_log_hazard(
        self, eta: FloatArray, stratum: IntArray, times: FloatArray
    ) -> FloatArray:
        return (
            self._evaluate_by_stratum(self.compute_baseline_log_hazard, stratum, times)
            + eta[:, None]
        )

    def invert_cumulative_hazard(
        self, eta: FloatArray, stratum: IntArray, cumulative_hazard: FloatArray
    ) -> FloatArray:
        values = cumulative_hazard * np.exp(-eta)[:, None]
        for s in np.unique(stratum):
            values[stratum == s] = self.invert_baseline_cumulative_hazard(
                int(s), values[stratum == s]
            )
        return values

    def compute_row_baselines(
        self, stratum: IntArray, time: FloatArray, log_hazard: bool = False
    ) -> FloatArray:
        """Return the (rows, draws) baseline cumulative hazard, or log hazard, at each row's `time`.

        Each distinct pair of stratum and time is evaluated once.
        """
        compute_baseline = (
            self.compute_baseline_log_hazard
            if log_hazard
            else self.compute_baseline_cumulative_hazard
        )
        unique_strata, stratum_index = np.unique(stratum, return_inverse=True)
        tables = []
        table_index = np.empty(len(time), np.int64)
        offset = 0
        for k in range(len(unique_strata)):
            unique_times, time_index = np.unique(time[stratum_index == k], return_inverse=True)
            tables.append(
                self._evaluate_by_stratum(
                    compute_baseline, unique_strata[k : k + 1], unique_times[None]
                )[0]
            )
            table_index[stratum_index == k] = offset + time_index
            offset = offset + len(unique_times)
        return np.asarray((tables[0] if len(tables) == 1 else np.concatenate(tables))[table_index])

    def get_or_compute(self, key: object, compute: Callable[[], FloatArray]) -> FloatArray:
        """Get the array for `key` from an LRU cache shared by blocks of rows, or `compute` it."""
        with self._lock:
            if (values := self._array_cache.pop(key, None)) is None:
                values = compute()
                while self._array_cache and (
                    len(self._array_cache) > 64
                    or sum(array.nbytes for array in self._array_cache.values()) > _MAX_CACHE_BYTES
                ):
                    del self._array_cache[next(iter(self._array_cache))]
            self._array_cache[key] = values
        return values

    def _evaluate_by_stratum(
        self,
        compute_baseline: Callable[[int, FloatArray], FloatArray],
        stratum: IntArray,
        times: FloatArray,
    ) -> FloatArray:
        def evaluate_stratum(s: int, stratum_times: FloatArray) -> FloatArray:
            if len(times) > 1 or times.size == 1:
                return compute_baseline(s, stratum_times.ravel()).reshape(*stratum_times.shape, -1)
            return self.get_or_compute(
                (compute_baseline.__name__, s, stratum_times.tobytes()),
                lambda: compute_baseline(s, stratum_times[0]),
            )[None]

        if len(unique_strata := np.unique(stratum).tolist()) == 1:
            return evaluate_stratum(unique_strata[0], times)
        values = np.empty(0)
        for s in unique_strata:
            stratum_values = evaluate_stratum(s, times[stratum == s] if len(times) > 1 else times)
            values = values if values.size else np.empty((len(stratum), *stratum_values.shape[1:]))
            values[stratum == s] = stratum_values
        return values


class TabulatedHazardDistribution(ProportionalHazardsDistribution):
    """A baseline defined by its cumulative hazard, whose hazard is a kernel-smoothed estimate."""

    @abstractmethod
    def get_smoothing_window(self, stratum: int) -> tuple[float, float, float]:
        """Return the first and last time at risk, and the bandwidth (half width) of the kernel."""

    def compute_baseline_log_hazard(self, stratum: int, times: FloatArray) -> FloatArray:
        first_time, last_time, bandwidth = self.get_smoothing_window(stratum)
        times = np.clip(times, first_time, last_time)
        total_increment, total_width = np.zeros((1, 1)), np.zeros(len(times))
        # The sum of these uniform kernels approximates the Epanechnikov kernel.
        for half_width in bandwidth * np.sqrt(np.arange(0.5, 8) / 8):
            lower = np.maximum(times - half_width, first_time)
            upper = np.minimum(times + half_width, last_time)
            total_increment = total_increment + (
                self.compute_baseline_cumulative_hazard(stratum, upper)
                - self.compute_baseline_cumulative_hazard(stratum, lower)
            )
            total_width += upper - lower
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(np.log(total_increment / total_width[:, None]))


def interpolate_rows(table: FloatArray, position: FloatArray) -> FloatArray:
    """Interpolate the rows of `table` linearly at the fractional row indices `position`."""
    row = position.astype(np.int64)
    values, fractional_indices = table[row], np.flatnonzero(position > row)
    for block in split_into_blocks(len(fractional_indices), BLOCK_SIZE // table.shape[1]):
        indices = fractional_indices[block]
        values[indices] += (position[indices] - row[indices])[:, None] * (
            table[row[indices] + 1] - values[indices]
        )
    return np.asarray(values)


def interpolate_time(
    times: FloatArray, table: FloatArray, cumulative_hazard: FloatArray
) -> FloatArray:
    """Invert the (times, draws) `table` by linear interpolation; infinity beyond its range."""
    index, fraction = locate_crossing(table, cumulative_hazard)
    with np.errstate(invalid="ignore"):
        return np.where(fraction > 1, np.inf, times[index] + fraction * np.diff(times)[index])
