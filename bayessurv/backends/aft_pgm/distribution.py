"""The AFT model whose error is normal, or a mixture of normal kernels."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import log_ndtr

from bayessurv.arrays import BoolArray, FloatArray, IntArray, split_into_blocks
from bayessurv.backends.aft_pgm.curve_kernels import compute_logs_in_place, evaluate_mixture
from bayessurv.backends.aft_pgm.kernel_table import tabulate_kernels
from bayessurv.survival.accelerated_time import AcceleratedTimeDistribution, compute_errors
from bayessurv.survival.distribution import BLOCK_SIZE, compute_log_times, compute_saturating_exp

if TYPE_CHECKING:
    from bayessurv.backends.aft_pgm.backend import NormalMixtureBackend

_MIN_TABLE_VALUE = 1e-6  # the table's absolute error is 1e-13; smaller values use log-sum-exp


class NormalMixtureDistribution(AcceleratedTimeDistribution):
    """An AFT model with the normal mixture error e.

    `mean` and `sd` are the moments of e, as (draws, strata). `weights` is (draws, kernels).
    """

    block_size = 4 * BLOCK_SIZE  # large, because each block rebuilds the table of every draw

    def __init__(
        self, backend: NormalMixtureBackend, mean: FloatArray, sd: FloatArray, weights: FloatArray
    ) -> None:
        self._kernels = tabulate_kernels(np.array(backend.means, float), backend.sds)
        self._mean, self._sd = mean.T, sd.T
        self._weights = np.array(weights, float, order="C")
        # The kernels' coordinate is (e - origin) * scale_factor.
        mixture_mean, mixture_sd = backend.compute_moments(weights)
        self._scale_factor = np.ascontiguousarray(mixture_sd / self._sd)
        self._origin = np.ascontiguousarray(self._mean - mixture_mean / self._scale_factor)

    def compute_location_scale(self, stratum: int) -> tuple[FloatArray, FloatArray]:
        return self._mean[stratum], self._sd[stratum]

    def compute_survival(self, eta: FloatArray, stratum: IntArray, times: FloatArray) -> FloatArray:
        error = compute_errors(eta, times)
        return self._evaluate_table(error, stratum, False, error)

    def compute_pointwise_log_likelihood(
        self, eta: FloatArray, stratum: IntArray, time: FloatArray, exact: BoolArray
    ) -> FloatArray:
        log_time = compute_log_times(time)
        error = np.subtract(log_time[:, None], eta, out=eta)[:, None]
        values = self._evaluate_table(error, stratum, exact, np.empty(error.shape))
        self._apply_log(values, error, stratum, exact)
        log_scale_factor = np.log(self._scale_factor)
        for row in np.flatnonzero(exact).tolist():
            values[row] += log_scale_factor[stratum[row]] - log_time[row]
        return values[:, 0]

    def compute_log_error_survival(self, error: FloatArray, stratum: IntArray) -> FloatArray:
        values = self._evaluate_table(error, stratum, False, np.empty(error.shape))
        is_left_tail = (values > 1 - _MIN_TABLE_VALUE) & (error > -np.inf)
        self._apply_log(values, error, stratum, np.zeros(len(error), bool))
        if is_left_tail.any():
            values[is_left_tail] = np.log1p(
                -np.exp(self._compute_log_mixture(error, stratum, is_left_tail, log_ndtr))
            )
        return values

    def compute_log_error_density(self, error: FloatArray, stratum: IntArray) -> FloatArray:
        values = self._evaluate_table(error, stratum, True, np.empty(error.shape))
        self._apply_log(values, error, stratum, np.ones(len(error), bool))
        values += np.log(self._scale_factor)[stratum, None]
        return values

    def _apply_log(
        self, values: FloatArray, error: FloatArray, stratum: IntArray, is_density: BoolArray
    ) -> None:
        """Take logarithms of `values` in place, recomputing those below the table's accuracy."""
        has_small_value = np.empty(len(values), bool)
        compute_logs_in_place(values.reshape(len(values), -1), _MIN_TABLE_VALUE, has_small_value)
        log_peak = -np.log(np.sqrt(2 * np.pi) * self._kernels.sds)
        for rows, log_kernel in (
            (has_small_value & is_density, lambda z: log_peak - z * z / 2),
            (has_small_value & ~is_density, lambda z: log_ndtr(-z)),
        ):
            if rows.any():
                is_tail = (row_values := values[rows]) < np.log(_MIN_TABLE_VALUE)
                row_values[is_tail] = self._compute_log_mixture(
                    error[rows], stratum[rows], is_tail, log_kernel
                )
                values[rows] = row_values

    def _evaluate_table(
        self, error: FloatArray, stratum: IntArray, is_density: BoolArray | bool, out: FloatArray
    ) -> FloatArray:
        transform = self._origin, self._scale_factor, np.array(stratum, np.int64)
        error, is_density = np.ascontiguousarray(error), np.full(len(error), is_density)
        evaluate_mixture(self._kernels, self._weights, *transform, error, is_density, out)
        return out

    def _compute_log_mixture(
        self,
        error: FloatArray,
        stratum: IntArray,
        mask: BoolArray,
        log_kernel: Callable[[FloatArray], FloatArray],
    ) -> FloatArray:
        """Return the log of the weighted sum of exp(log_kernel) at error[mask], by log-sum-exp."""
        cell, draw = np.divmod(np.flatnonzero(mask), error.shape[2])
        index = stratum[cell // error.shape[1]], draw
        values = (error[mask] - self._origin[index]) * self._scale_factor[index]
        means = self._kernels.means
        for block in split_into_blocks(len(values), BLOCK_SIZE // len(means)):
            log_values = log_kernel((values[block, None] - means) / self._kernels.sds)
            max_log = log_values.max(axis=1)
            sums = np.einsum(
                "ik,ik->i",
                compute_saturating_exp(log_values - max_log[:, None]),
                self._weights[draw[block]],
            )
            values[block] = max_log + np.log(np.maximum(sums, 1e-320))
        return np.asarray(values)
