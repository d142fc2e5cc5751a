"""The kernels of the mixture of Konrath (2013), chosen from the residuals of a pilot fit.

The random walk prior does not penalise linear and quadratic trends in the log weights, which only
shift and scale the kernels under the same density. These trends are fixed at their values in the
pilot density. If they were fixed at the normal's values, a skewed error would extend beyond one end
of the grid.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_pgm.options import ThesisPGM
from bayessurv.errors import warn
from bayessurv.model.pilot_fit import ResidualIntervals
from bayessurv.terms.splines import decompose_random_walk, diagonalise_information

_EM_STEPS, _PSEUDO_COUNT = 20, 10.0
_TAIL_PROBABILITY = 0.05
_MAX_SPACING_RATIO = 3.0  # the ratio of the kernels' actual spacing to the requested spacing


class ErrorGrid(NamedTuple):
    """`reference_weights` are the pilot weights; `origin` has the log weights at tau^2 = 0."""

    means: FloatArray
    sd: float
    reference_weights: FloatArray
    information: FloatArray  # Fisher information in the log weights, at the pilot weights
    origin: FloatArray


def build_random_walk_basis(
    reference_weights: FloatArray, order: int, information: FloatArray | None = None
) -> FloatArray:
    """Return a basis for log weights minus `origin` whose coefficients are iid a priori."""
    gram = np.diag(reference_weights)
    null_space, penalised_basis = decompose_random_walk(gram, order)
    return diagonalise_information(
        penalised_basis, gram if information is None else information, null_space
    )


def build_error_grid(error: ThesisPGM, residuals: ResidualIntervals) -> ErrorGrid:
    """Choose the kernels. For normal `residuals` they span about -error.limit to error.limit."""
    lowest = residuals.upper.min()
    highest = residuals.lower.max()
    pilot_means = np.linspace(min(-4.5, lowest - 0.5), max(4.5, highest + 0.5), 101)
    weights = _estimate_weights(pilot_means, pilot_means[1] - pilot_means[0], residuals)[0]
    extreme_probability = 0.5 / max(len(residuals.lower), 100)
    probabilities = [
        extreme_probability,
        _TAIL_PROBABILITY,
        1 - _TAIL_PROBABILITY,
        1 - extreme_probability,
    ]
    far_left, left, right, far_right = np.interp(
        probabilities, np.cumsum(weights) - weights / 2, pilot_means
    )
    # Beyond the last residual, a tail gets the margin of a normal tail, or less if it is steeper.
    margin = max(error.limit + ndtri(extreme_probability), 0.5)
    normal_tail_width = ndtri(_TAIL_PROBABILITY) - ndtri(extreme_probability)
    first_mean = min(far_left, lowest) - margin * np.clip(
        (left - far_left) / normal_tail_width, 0.1, 1.0
    )
    last_mean = max(far_right, highest) + margin * np.clip(
        (far_right - right) / normal_tail_width, 0.1, 1.0
    )
    robust_sd = (right - left) / (-2 * ndtri(_TAIL_PROBABILITY))
    grid_scale = (last_mean - first_mean) / (2 * error.limit)
    if grid_scale > _MAX_SPACING_RATIO * robust_sd:
        warn(
            f"Some log times lie {max(-lowest, highest) / robust_sd:.0f} sd from the bulk. "
            "Kernels that span them are too coarse for the rest, so the fit may not converge. "
            "Check those times, or use the default error, whose kernels adapt."
        )
    means = np.linspace(first_mean, last_mean, error.knots)
    sd = float(error.sd * grid_scale)
    reference_weights, information = _estimate_weights(means, sd, residuals)
    normal_logits = -(means**2) / 2
    null_space = decompose_random_walk(np.diag(reference_weights), error.order)[0]
    origin = normal_logits + null_space @ (
        null_space.T @ (reference_weights * (np.log(reference_weights) - normal_logits))
    )
    return ErrorGrid(means, sd, reference_weights, information, origin)


def _estimate_weights(
    means: FloatArray, sd: float, residuals: ResidualIntervals
) -> tuple[FloatArray, FloatArray]:
    """Estimate the mixture weights, and return them with the information in their logs."""
    kernel_likelihood = compute_kernel_likelihood(means, np.full(len(means), sd), residuals)
    normal_weights = 0.999 * softmax(-(means**2) / 2) + 0.001 / len(means)
    weights = fit_weights(kernel_likelihood, residuals.weight, normal_weights)
    scores = weights * (kernel_likelihood / (kernel_likelihood @ weights)[:, None] - 1)
    return weights, scores.T @ (residuals.weight[:, None] * scores)


def compute_kernel_likelihood(
    means: FloatArray, sds: FloatArray, residuals: ResidualIntervals
) -> FloatArray:
    """Return the likelihood of each residual under each kernel, up to a factor for each row."""
    lower, upper, _ = residuals
    is_exact = (lower == upper)[:, None]
    a, b = (lower[:, None] - means) / sds, (upper[:, None] - means) / sds
    density = np.exp(-(a**2) / 2) * (sds.min() / sds)
    probability = ndtr(np.minimum(-a, b)) - ndtr(np.minimum(-b, a))
    return np.asarray(np.where(is_exact, density, probability) + 1e-100)


def fit_weights(
    kernel_likelihood: FloatArray, row_weights: FloatArray, initial_weights: FloatArray
) -> FloatArray:
    """Take a few EM steps. `initial_weights` persist where censoring leaves no information."""
    weights = initial_weights
    for _ in range(_EM_STEPS):
        counts = (
            weights * ((row_weights / (kernel_likelihood @ weights)) @ kernel_likelihood)
            + _PSEUDO_COUNT * initial_weights
        )
        weights = counts / counts.sum()
    return weights
