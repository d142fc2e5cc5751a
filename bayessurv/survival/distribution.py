"""The interface that each backend implements, from which every prediction is derived."""

from abc import ABC, abstractmethod

import numpy as np

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.survival.curve_kernels import fill_exp

BLOCK_SIZE = 2**20  # array elements that are processed at a time
# glibc keeps freed memory up to twice the largest array freed so far. Freeing this untouched one
# lets the temporaries of successive blocks reuse their pages, which avoids page faults.
np.empty(7 * BLOCK_SIZE // 2)

_LOG_TIME_MARGIN = 7.0
_MAX_INTERVALS = 200


class SurvivalDistribution(ABC):
    """The event-time distribution given the centred predictor (see `PredictorSpec`), by draw.

    In every method `eta` is (rows, draws) and `stratum` is (rows,). `times` is (1, T) if the rows
    share them, else (rows, T); -inf denotes the origin, which precedes even an event at time 0.
    Results are new arrays of shape (rows, T, draws). Callers limit them to about `block_size`
    elements.
    """

    block_size = BLOCK_SIZE // 8  # fits in the CPU cache
    can_extrapolate = True  # beyond the last observed time
    is_step_function = False  # constant between knots

    @abstractmethod
    def compute_cumulative_hazard(
        self, eta: FloatArray, stratum: IntArray, times: FloatArray
    ) -> FloatArray: ...

    @abstractmethod
    def compute_log_hazard(
        self, eta: FloatArray, stratum: IntArray, times: FloatArray
    ) -> FloatArray: ...

    @abstractmethod
    def invert_cumulative_hazard(
        self, eta: FloatArray, stratum: IntArray, cumulative_hazard: FloatArray
    ) -> FloatArray:
        """Return the first time at which `cumulative_hazard` is reached, or infinity if never.

        `cumulative_hazard` broadcasts to (rows, T, draws).
        """

    @abstractmethod
    def build_knots(self, stratum: int, min_time: float, max_time: float) -> FloatArray:
        """Return knots between which a cubic approximates any curve on [`min_time`, `max_time`]."""

    def compute_survival(self, eta: FloatArray, stratum: IntArray, times: FloatArray) -> FloatArray:
        return convert_to_survival(self.compute_cumulative_hazard(eta, stratum, times))

    def compute_eta_resolution(self) -> float:
        """Return a change in `eta` over which every curve is approximately linear."""
        return 0.1

    def compute_pointwise_log_likelihood(
        self, eta: FloatArray, stratum: IntArray, time: FloatArray, exact: BoolArray
    ) -> FloatArray:
        """Return the (rows, draws) log density at `time` where `exact`, else the log survival.

        `eta` may be overwritten.
        """
        values = self.compute_cumulative_hazard(eta, stratum, time[:, None])[:, 0]
        np.negative(values, out=values)
        if exact.any():
            values[exact] += self.compute_log_hazard(eta[exact], stratum[exact], time[exact, None])[
                :, 0
            ]
        return values

    def compute_leave_one_out_survival(
        self, eta: FloatArray, stratum: IntArray, times: FloatArray, rows: IntArray
    ) -> FloatArray:
        """Return the survival of training `rows`, each without its own latent variables."""
        return self.compute_survival(eta, stratum, times)

    def compute_training_log_likelihood(
        self, eta: FloatArray, stratum: IntArray, rows: IntArray
    ) -> FloatArray | None:
        """Return the unweighted (rows, draws) log-likelihood of training `rows`, on the time scale.

        The result is None unless the backend's likelihood cannot be derived from its hazard.
        """
        return None


def convert_to_survival(cumulative_hazard: FloatArray) -> FloatArray:
    """Return exp(-`cumulative_hazard`). The argument is overwritten."""
    return compute_saturating_exp(np.negative(cumulative_hazard, out=cumulative_hazard))


def compute_saturating_exp(values: FloatArray) -> FloatArray:
    """Return a vectorised exp that saturates at exp(-708) and exp(709), so is never 0 or inf."""
    result = np.empty(values.shape)
    fill_exp(np.require(values, float, ["C", "W"]).reshape(-1), result.reshape(-1))
    return result


def compute_log_times(times: FloatArray) -> FloatArray:
    """Return log(`times`), with -inf for times of at most 0."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(times, 0.0))


def build_geometric_knots(
    centre: float, scale: float, min_time: float, max_time: float
) -> FloatArray:
    """Return log-spaced knots for log times with location `centre` and sd about `scale`."""
    log_lower, log_upper = np.log(np.maximum([min_time, max_time], 1e-300))
    log_lower = min(log_lower, centre) - _LOG_TIME_MARGIN
    step = max(min(scale / 2, 0.7), (log_upper - log_lower) / _MAX_INTERVALS)
    return np.asarray(np.exp(np.arange(log_lower, log_upper + step, step)))


def locate_crossing(table: FloatArray, target: FloatArray) -> tuple[IntArray, FloatArray]:
    """Find by binary search where each non-decreasing column of `table` reaches `target`.

    `table` is (points, draws) and `target` is (..., draws). Return the index of the preceding
    point, and the fraction of the distance to the next, which exceeds 1 if `target` is never
    reached.
    """
    draw = np.arange(table.shape[1])
    flat_table = table.ravel()
    max_index = len(table) - 2
    index = np.zeros(target.shape, np.int64)
    for power in range(max_index.bit_length() - 1, -1, -1):
        candidate = np.minimum(index + 2**power, max_index)
        np.copyto(index, candidate, where=flat_table.take(candidate * len(draw) + draw) < target)
    lower, upper = table[index, draw], table[index + 1, draw]
    with np.errstate(divide="ignore", invalid="ignore"):
        return index, np.where(target > lower, (target - lower) / (upper - lower), 0.0)
