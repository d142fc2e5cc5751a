"""Coordinates in which the posterior is approximately standard normal for any variances.

The likelihood's curvature is fixed after warm-up; the prior precision follows the variances.
Given the scales, a coefficient outside the dense block has the local Gaussian posterior

    theta = natural_parameter / q + z / sqrt(q),   q = information + precision,

so a change of its scale at fixed z also moves the coefficient. The dense block is whitened by a
Cholesky factor, given all other coefficients. Its variances are fixed during an HMC transition.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.numerics.jit import kernel
from bayessurv.numerics.vector_math import add_scaled, dot, sum_weighted_logs
from bayessurv.sampler.variance_updates import (
    DENSE,
    PackedPriors,
    compute_log_scale_prior,
    fill_precision,
)

# The columns of `MassMatrix.scale_transforms`.
CENTRE, SPREAD, COSH_SKEW, SINH_SKEW = range(4)


class MassMatrix(NamedTuple):
    """The whitening transform, which acts as the mass matrix of HMC.

    A term's log scale is centre + spread * sinh(asinh(z) + skew). Spread 0 fixes it during HMC.
    """

    dense_indices: IntArray
    dense_curvature: FloatArray  # the dense block's rows of the negative Hessian
    information: FloatArray  # of the other coefficients, with the dense block marginalised
    conditional_information: FloatArray  # of each coefficient given all others
    natural_parameter: FloatArray  # the precision times the mean of the local Gaussian
    moves_with_scale: (
        FloatArray  # 1 where a coefficient's precision changes during a transition, else 0
    )
    scale_transforms: FloatArray  # (term_count, 4)
    coordinate_sd: FloatArray  # the sd of each coordinate of the position, estimated in warm-up
    marginalised: NDArray[np.void]  # their prior's mean curvature is added to the likelihood's
    trajectory_length: float
    needs_refactorisation: bool  # whether the dense block's precision changes between iterations


class WhitenedState(NamedTuple):
    """A whitened position (coefficients, then scales) and the quantities derived from it."""

    position: FloatArray
    log_scale: FloatArray
    precision: FloatArray
    conditional_sd: FloatArray  # 1 / sqrt(q)
    cholesky_factor: FloatArray  # lower triangular, with the reciprocal of the diagonal
    dense_buffer: FloatArray
    scratch: FloatArray


@kernel
def factorise_dense_block(mass_matrix: MassMatrix, whitened: WhitenedState) -> None:
    """Compute the Cholesky factor of the dense block's curvature plus prior precision."""
    factor = whitened.cholesky_factor
    for i in range(len(mass_matrix.dense_indices)):
        for j in range(i + 1):
            residual = mass_matrix.dense_curvature[i, mass_matrix.dense_indices[j]]
            for k in range(j):
                residual -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = residual * factor[j, j]
            else:
                # With collinear columns, rounding error can make the pivot negative.
                min_pivot = 1e-13 * mass_matrix.dense_curvature[i, mass_matrix.dense_indices[i]]
                factor[i, i] = 1.0 / math.sqrt(
                    max(residual + whitened.precision[mass_matrix.dense_indices[i]], min_pivot)
                )


@kernel
def solve_lower(factor: FloatArray, x: FloatArray) -> None:
    """Overwrite `x` with L^-1 x. `factor` is L with the reciprocal of its diagonal."""
    for i in range(len(x)):
        residual = x[i]
        for k in range(i):
            residual -= factor[i, k] * x[k]
        x[i] = residual * factor[i, i]


@kernel
def solve_upper(factor: FloatArray, x: FloatArray) -> None:
    """Overwrite `x` with L^-T x. `factor` is L with the reciprocal of its diagonal."""
    for i in range(len(x) - 1, -1, -1):
        solution = x[i] * factor[i, i]
        x[i] = solution
        for k in range(i):
            x[k] -= factor[i, k] * solution


@kernel
def set_precision(
    priors: PackedPriors, mass_matrix: MassMatrix, weight: FloatArray, whitened: WhitenedState
) -> None:
    """Set `precision` and `conditional_sd` of `whitened` from its `log_scale`."""
    fill_precision(priors, weight, whitened.log_scale, whitened.precision)
    for j in range(len(whitened.conditional_sd)):
        whitened.conditional_sd[j] = 1.0 / math.sqrt(
            mass_matrix.information[j] + whitened.precision[j]
        )


@kernel
def whiten_coefficients(
    mass_matrix: MassMatrix, whitened: WhitenedState, theta: FloatArray
) -> None:
    """Set `whitened.position` from `theta`, given the scales, precision and Cholesky factor."""
    coefficient_count, position, dense_buffer = len(theta), whitened.position, whitened.dense_buffer
    for j in range(coefficient_count):
        position[j] = (
            theta[j] / whitened.conditional_sd[j]
            - mass_matrix.natural_parameter[j] * whitened.conditional_sd[j]
        )
    for i in range(len(dense_buffer)):
        j = mass_matrix.dense_indices[i]
        dense_buffer[i] = (
            dot(theta, mass_matrix.dense_curvature[i])
            + whitened.precision[j] * theta[j]
            - mass_matrix.natural_parameter[j]
        )
    solve_lower(whitened.cholesky_factor, dense_buffer)
    for i in range(len(dense_buffer)):
        position[mass_matrix.dense_indices[i]] = dense_buffer[i]
    for t in range(len(whitened.log_scale)):
        y = 0.0
        if mass_matrix.scale_transforms[t, SPREAD] > 0.0:
            y = (
                whitened.log_scale[t] - mass_matrix.scale_transforms[t, CENTRE]
            ) / mass_matrix.scale_transforms[t, SPREAD]
            y = (
                y * mass_matrix.scale_transforms[t, COSH_SKEW]
                - math.sqrt(1.0 + y * y) * mass_matrix.scale_transforms[t, SINH_SKEW]
            )
        position[coefficient_count + t] = y


@kernel
def unwhiten_position(
    priors: PackedPriors,
    mass_matrix: MassMatrix,
    weight: FloatArray,
    whitened: WhitenedState,
    theta: FloatArray,
) -> None:
    """Invert `whiten_coefficients`: set the scales, precision and `theta` from the position."""
    coefficient_count, position, dense_buffer = len(theta), whitened.position, whitened.dense_buffer
    has_diagonal_block = len(dense_buffer) < coefficient_count
    if has_diagonal_block:
        for t in range(len(whitened.log_scale)):
            if mass_matrix.scale_transforms[t, SPREAD] > 0.0:
                z = position[coefficient_count + t]
                y = (
                    z * mass_matrix.scale_transforms[t, COSH_SKEW]
                    + math.sqrt(1.0 + z * z) * mass_matrix.scale_transforms[t, SINH_SKEW]
                )
                whitened.log_scale[t] = (
                    mass_matrix.scale_transforms[t, CENTRE]
                    + mass_matrix.scale_transforms[t, SPREAD] * y
                )
        set_precision(priors, mass_matrix, weight, whitened)
        for j in range(coefficient_count):
            theta[j] = (
                mass_matrix.natural_parameter[j] * whitened.conditional_sd[j] + position[j]
            ) * whitened.conditional_sd[j]
        for i in range(len(dense_buffer)):
            theta[mass_matrix.dense_indices[i]] = 0.0
    for i in range(len(dense_buffer)):
        cross_term = dot(theta, mass_matrix.dense_curvature[i]) if has_diagonal_block else 0.0
        dense_buffer[i] = mass_matrix.natural_parameter[mass_matrix.dense_indices[i]] - cross_term
    solve_lower(whitened.cholesky_factor, dense_buffer)
    for i in range(len(dense_buffer)):
        dense_buffer[i] += position[mass_matrix.dense_indices[i]]
    solve_upper(whitened.cholesky_factor, dense_buffer)
    for i in range(len(dense_buffer)):
        theta[mass_matrix.dense_indices[i]] = dense_buffer[i]


@kernel
def compute_log_prior(
    priors: PackedPriors, mass_matrix: MassMatrix, whitened: WhitenedState, theta: FloatArray
) -> float:
    """Return the log prior density of the position, up to terms that HMC holds constant."""
    coefficient_count, log_density = len(theta), 0.0
    for j in range(coefficient_count):
        log_density -= 0.5 * whitened.precision[j] * theta[j] * theta[j]
        whitened.scratch[j] = (
            whitened.precision[j] * whitened.conditional_sd[j] * whitened.conditional_sd[j]
        )
    for t in range(len(whitened.log_scale)):
        if mass_matrix.scale_transforms[t, SPREAD] > 0.0:
            z = whitened.position[coefficient_count + t]
            jacobian = (
                mass_matrix.scale_transforms[t, COSH_SKEW]
                + z / math.sqrt(1.0 + z * z) * mass_matrix.scale_transforms[t, SINH_SKEW]
            )
            log_density += compute_log_scale_prior(priors.terms[t], whitened.log_scale[t])[
                0
            ] + math.log(jacobian)
    return log_density + 0.5 * sum_weighted_logs(whitened.scratch, mass_matrix.moves_with_scale)


@kernel
def whiten_gradient(
    priors: PackedPriors,
    mass_matrix: MassMatrix,
    weight: FloatArray,
    whitened: WhitenedState,
    theta: FloatArray,
    gradient: FloatArray,
) -> None:
    """Convert `gradient` from d(log-likelihood)/d(theta) to d(log posterior)/d(position)."""
    coefficient_count, position, dense_buffer = len(theta), whitened.position, whitened.dense_buffer
    for j in range(coefficient_count):
        gradient[j] -= whitened.precision[j] * theta[j]
    for i in range(len(dense_buffer)):
        dense_buffer[i] = gradient[mass_matrix.dense_indices[i]]
    solve_lower(whitened.cholesky_factor, dense_buffer)
    if len(dense_buffer) < coefficient_count:
        dense_solution = whitened.scratch[: len(dense_buffer)]
        for i in range(len(dense_buffer)):
            dense_solution[i] = dense_buffer[i]
        solve_upper(whitened.cholesky_factor, dense_solution)
        for i in range(len(dense_buffer)):
            add_scaled(-dense_solution[i], mass_matrix.dense_curvature[i], gradient)
        for j in range(coefficient_count):  # `scratch` gets the derivative in each precision
            sd = whitened.conditional_sd[j]
            theta_sensitivity = (
                sd * sd * sd * (mass_matrix.natural_parameter[j] * sd + 0.5 * position[j])
            )
            log_determinant_slope = 1.0 / whitened.precision[j] - sd * sd
            whitened.scratch[j] = (
                0.5 * (log_determinant_slope - theta[j] * theta[j])
                - gradient[j] * theta_sensitivity
            )
            gradient[j] *= sd
    for i in range(len(dense_buffer)):
        gradient[mass_matrix.dense_indices[i]] = dense_buffer[i]
    # In reverse, since a DENSE term transforms the precision that the preceding term gives.
    for t in range(len(whitened.log_scale) - 1, -1, -1):
        derivative = 0.0
        if mass_matrix.scale_transforms[t, SPREAD] > 0.0:
            term, h, z = priors.terms[t], whitened.log_scale[t], position[coefficient_count + t]
            slopes = whitened.scratch[term.start : term.stop]
            term_weights = weight[term.start + term.weight_offset :]
            if term.mixing == DENSE:
                precision, variance, weighted_sum = (
                    whitened.precision[term.start :],
                    math.exp(h),
                    0.0,
                )
                for j in range(len(slopes)):
                    dense_fraction = precision[j] * variance / term_weights[j]
                    weighted_sum += slopes[j] * term_weights[j] * dense_fraction**2
                    slopes[j] *= (1.0 - dense_fraction) ** 2
            else:
                weighted_sum = dot(slopes, term_weights)
            skew_term = mass_matrix.scale_transforms[t, SINH_SKEW] / math.sqrt(1.0 + z * z)
            jacobian = mass_matrix.scale_transforms[t, COSH_SKEW] + z * skew_term
            derivative = (
                gradient[coefficient_count + t]
                + compute_log_scale_prior(term, h)[1]
                - math.exp(-h) * weighted_sum
            )
            derivative *= mass_matrix.scale_transforms[t, SPREAD] * jacobian
            derivative += skew_term / ((1.0 + z * z) * jacobian)
        gradient[coefficient_count + t] = derivative
