"""Accelerated failure time (AFT) models: log T = eta + e, for any error distribution."""

from abc import abstractmethod

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.numerics.root_finding import find_root
from bayessurv.survival.distribution import (
    SurvivalDistribution,
    build_geometric_knots,
    compute_log_times,
)

_TOLERANCE = 1e-10
_MAX_ABS_ERROR = 750.0


class AcceleratedTimeDistribution(SurvivalDistribution):
    """Base class whose subclasses define the error e = log T - eta, for the centred predictor.

    The argument `error` is (rows, T, draws), is -inf for time 0, and may be overwritten.
    """

    @abstractmethod
    def compute_log_error_survival(self, error: FloatArray, stratum: IntArray) -> FloatArray:
        """Return log P(e > `error`), with relative accuracy in both tails."""

    @abstractmethod
    def compute_log_error_density(self, error: FloatArray, stratum: IntArray) -> FloatArray: ...

    @abstractmethod
    def compute_location_scale(self, stratum: int) -> tuple[FloatArray, FloatArray]:
        """Return the location and scale of e by draw: its mean and sd, if they exist."""

    def compute_cumulative_hazard(
        self, eta: FloatArray, stratum: IntArray, times: FloatArray
    ) -> FloatArray:
        values = self.compute_log_error_survival(compute_errors(eta, times), stratum)
        return np.subtract(0.0, values, out=values)

    def compute_log_hazard(
        self, eta: FloatArray, stratum: IntArray, times: FloatArray
    ) -> FloatArray:
        positive_times = np.where(times > 0, times, 1.0)
        values = self.compute_log_error_density(compute_errors(eta, positive_times), stratum)
        values -= self.compute_log_error_survival(compute_errors(eta, positive_times), stratum)
        values -= np.where(times > 0, np.log(positive_times), np.inf)[..., None]
        return values

    def invert_cumulative_hazard(
        self, eta: FloatArray, stratum: IntArray, cumulative_hazard: FloatArray
    ) -> FloatArray:
        if len(cumulative_hazard) == 1:
            unique_strata, inverse = np.unique(stratum, return_inverse=True)
            error = self._solve_for_error(unique_strata, cumulative_hazard)[inverse]
        else:
            error = self._solve_for_error(stratum, cumulative_hazard)
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(error + eta[:, None]))

    def _solve_for_error(self, stratum: IntArray, cumulative_hazard: FloatArray) -> FloatArray:
        """Solve for the error by Newton's method on the log cumulative hazard, with bracketing."""
        location, scale = np.stack([self.compute_location_scale(s) for s in stratum], axis=1)[
            :, :, None
        ]
        log_target = np.log(cumulative_hazard)

        def compute_newton_step(error: FloatArray) -> tuple[FloatArray, FloatArray]:
            log_survival = self.compute_log_error_survival(error.copy(), stratum)
            with np.errstate(all="ignore"):
                residual = np.log(-log_survival)
                # In place, because allocating these arrays takes a measurable part of the time.
                step = log_survival - self.compute_log_error_density(error.copy(), stratum)
                step += residual
                np.exp(step, out=step)  # cumulative hazard / hazard, the reciprocal of the slope
                residual -= log_target
                step *= residual
                return residual, np.negative(step, out=step)

        start = location + scale * np.clip(log_target, -3.0, 3.0)
        return find_root(compute_newton_step, start, -_MAX_ABS_ERROR, _MAX_ABS_ERROR, _TOLERANCE)

    def compute_eta_resolution(self) -> float:
        return 0.05 * float(np.median(self.compute_location_scale(0)[1]))

    def build_knots(self, stratum: int, min_time: float, max_time: float) -> FloatArray:
        location, scale = np.median(self.compute_location_scale(stratum), axis=1)
        return build_geometric_knots(location, scale, min_time, max_time)


def compute_errors(eta: FloatArray, times: FloatArray) -> FloatArray:
    """Return the (rows, T, draws) errors log(`times`) - `eta`."""
    return compute_log_times(times)[..., None] - eta[:, None]
