"""The survival distribution of the gamma mixture AFT model, for each draw of the measure G."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.backends.aft_gg.kernels.curves import CDF, DENSITY, NO_ATOM, SURVIVAL
from bayessurv.backends.aft_gg.mixing_measure import (
    LeaveOneOutMixture,
    MixtureCurves,
    build_allocated_measure,
    draw_mixing_measure,
)
from bayessurv.data.response import Response
from bayessurv.model.predictor import DrawReader
from bayessurv.numerics.random_streams import RandomStreams
from bayessurv.survival.accelerated_time import AcceleratedTimeDistribution, compute_errors
from bayessurv.survival.distribution import (
    BLOCK_SIZE,
    build_geometric_knots,
    compute_log_times,
    locate_crossing,
)

if TYPE_CHECKING:
    from bayessurv.backends.aft_gg.backend import GammaMixtureBackend

NORMAL_IQR = 1.3489795  # interquartile range of the standard normal distribution
_MIN_VALUE = 1e-300
_COMPLEMENT_THRESHOLD = 1 - 1e-3  # survival above which 1 - CDF is more accurate
_QUARTILE_SEARCH_RADIUS = 50.0  # in log time


class GammaMixtureDistribution(AcceleratedTimeDistribution):
    """An AFT distribution whose error V = exp(e) is a mixture of gamma kernels.

    `read_latent(name)` returns the draws of a variable that target.py describes. `get_response()`
    returns the training response, and is called only for the pointwise log-likelihood.
    """

    block_size = 4 * BLOCK_SIZE  # each block rebuilds the interpolation table of every draw

    def __init__(
        self,
        backend: GammaMixtureBackend,
        read_latent: DrawReader,
        streams: RandomStreams,
        get_response: Callable[[], Response],
    ) -> None:
        self._backend = backend
        self._read_latent = read_latent
        self._streams = streams
        self._get_response = get_response
        self._occupied = build_allocated_measure(backend, read_latent)

    @cached_property
    def _curves(self) -> MixtureCurves:
        return MixtureCurves(
            draw_mixing_measure(self._backend, self._occupied, self._read_latent, self._streams)
        )

    def compute_survival(self, eta: FloatArray, stratum: IntArray, times: FloatArray) -> FloatArray:
        values = self._curves.evaluate_curve(compute_errors(eta, times), SURVIVAL)
        return np.minimum(values, 1.0, out=values)

    def compute_log_error_survival(self, error: FloatArray, stratum: IntArray) -> FloatArray:
        values = self._curves.evaluate_curve(error, SURVIVAL)
        left_tail_indices = np.nonzero(values > _COMPLEMENT_THRESHOLD)
        np.log(np.maximum(values, _MIN_VALUE, out=values), out=values)
        if len(left_tail_indices[0]) > 50 * error.shape[-1]:
            cdf = self._curves.evaluate_curve(
                np.where(values > 2 * np.log(_COMPLEMENT_THRESHOLD), error, np.nan), CDF
            )
            values[left_tail_indices] = np.log1p(-cdf[left_tail_indices])
        else:
            excluded_atom = np.full(len(left_tail_indices[0]), NO_ATOM)
            values[left_tail_indices] = np.log1p(
                -self._curves.evaluate_points(
                    error[left_tail_indices], left_tail_indices[-1], CDF, excluded_atom
                )
            )
        return values

    def compute_log_error_density(self, error: FloatArray, stratum: IntArray) -> FloatArray:
        values = self._curves.evaluate_curve(error, DENSITY)
        return np.log(np.maximum(values, _MIN_VALUE, out=values), out=values)

    def compute_location_scale(self, stratum: int) -> tuple[FloatArray, FloatArray]:
        """Return the median of e and the sd of a normal with the same interquartile range.

        Quantiles replace the moments because e has no mean under G0.
        """
        lower_quartile, median, upper_quartile = self._quartiles
        return median, (upper_quartile - lower_quartile) / NORMAL_IQR

    @cached_property
    def _quartiles(self) -> FloatArray:
        """The (3, draws) quartiles of e, by linear interpolation of the CDF."""
        grid_scale = self._min_kernel_sd / 2
        grid = grid_scale * np.sinh(
            np.linspace(-1.0, 1.0, 200) * np.arcsinh(_QUARTILE_SEARCH_RADIUS / grid_scale)
        )
        cdf = self._curves.evaluate_curve(grid[:, None] + self._curves.centre, CDF)
        cell_index, fraction = locate_crossing(
            cdf, np.outer([0.25, 0.5, 0.75], np.ones(cdf.shape[1]))
        )
        offsets = grid[cell_index] + np.clip(fraction, 0.0, 1.0) * np.diff(grid)[cell_index]
        return np.asarray(
            self._curves.centre + offsets + 1e-6 * grid_scale * np.array([[-1], [0], [1]])
        )

    @cached_property
    def _min_kernel_sd(self) -> float:
        """The approximate sd of the narrowest kernel with weight above 0.01 in a typical draw."""
        weight, shape = self._curves.mixtures[:2]
        return float((1 + np.median(np.max(shape * (weight > 0.01), axis=1))) ** -0.5)

    def compute_eta_resolution(self) -> float:
        return 0.1 * self._min_kernel_sd

    def build_knots(self, stratum: int, min_time: float, max_time: float) -> FloatArray:
        centre = float(np.median(self._curves.centre))
        return build_geometric_knots(centre, self._min_kernel_sd, min_time, max_time)

    @cached_property
    def _leave_one_out_mixture(self) -> LeaveOneOutMixture:
        return LeaveOneOutMixture(self._occupied, self._read_latent("atom_row").astype(np.int64))

    def compute_leave_one_out_survival(
        self, eta: FloatArray, stratum: IntArray, times: FloatArray, rows: IntArray
    ) -> FloatArray:
        return self._leave_one_out_mixture.compute_survival(compute_errors(eta, times), rows)

    def compute_training_log_likelihood(
        self, eta: FloatArray, stratum: IntArray, rows: IntArray
    ) -> FloatArray:
        response, evaluate_curve = self._get_response(), self._leave_one_out_mixture.evaluate_curve
        lower = compute_log_times(response.lower[rows])
        upper = compute_log_times(response.upper[rows])
        values = np.empty(eta.shape)

        def evaluate_subset(
            row_mask: BoolArray, log_bounds: FloatArray, curve: np.int64
        ) -> FloatArray:
            return evaluate_curve(log_bounds[row_mask, None] - eta[row_mask], rows[row_mask], curve)

        is_exact, is_right_censored = lower == upper, upper == np.inf
        has_interval = ~is_exact & ~is_right_censored
        values[is_exact] = (
            evaluate_subset(is_exact, lower, DENSITY) / response.lower[rows][is_exact, None]
        )
        values[is_right_censored] = np.minimum(
            evaluate_subset(is_right_censored, lower, SURVIVAL), 1.0
        )
        upper_cdf = evaluate_subset(has_interval, upper, CDF)
        lower_survival = evaluate_subset(has_interval, lower, SURVIVAL)
        lower_survival[lower[has_interval] == -np.inf] = 1.0
        values[has_interval] = np.where(
            upper_cdf < lower_survival,
            upper_cdf - evaluate_subset(has_interval, lower, CDF),
            lower_survival - evaluate_subset(has_interval, upper, SURVIVAL),
        )
        return np.log(np.maximum(values, _MIN_VALUE, out=values), out=values)
