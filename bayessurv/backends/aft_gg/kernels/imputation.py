"""The imputation of censored times, and their parameterisation given the labels.

Fixing the imputed time would constrain the coefficients as much as an event does, and fixing the
log error e would truncate them at the censoring bound. A row that is censored on one side, with an
excess g over its bound, therefore fixes the latent coordinate e - s^2 / g. Far from the bound the
error is then nearly constant, and near the bound it moves with the bound. s is approximately the sd
of the cluster's log errors. The change of variable has the Jacobian g^2 / (g^2 + s^2). Left
censoring is symmetric, and an interval-censored row fixes its log time, as an event does.
"""

import math

from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.kernels.gamma import draw_truncated_log_gamma
from bayessurv.backends.aft_gg.kernels.state import GammaMixtureLikelihood
from bayessurv.numerics.jit import kernel, ordered_kernel
from bayessurv.numerics.vector_math import accumulate_log


@kernel
def impute_errors(likelihood: GammaMixtureLikelihood, eta: FloatArray, rng: Generator) -> None:
    """Set each row's log error, drawing that of a censored row from its cluster's kernel."""
    log_v, label = likelihood.work.log_v, likelihood.work.label
    for i in range(len(log_v)):
        row_eta = eta[likelihood.predictor_index[i]]
        lower, upper = likelihood.lower[i] - row_eta, likelihood.upper[i] - row_eta
        log_v[i] = lower
        if lower < upper:
            shape, log_rate = likelihood.work.shape[label[i]], likelihood.work.log_rate[label[i]]
            y = draw_truncated_log_gamma(rng, shape, lower + log_rate, upper + log_rate)
            log_v[i] = y - log_rate


@kernel
def set_latent_coordinates(likelihood: GammaMixtureLikelihood, eta: FloatArray) -> None:
    """Set `work.latent_coordinate` and `work.error_variance` from the errors and their clusters."""
    work = likelihood.work
    one_sided_start = len(likelihood.predictor_index) - len(likelihood.censoring_sign)
    for i in range(one_sided_start):
        if likelihood.lower[i] < likelihood.upper[i]:
            work.latent_coordinate[i] = work.log_v[i] + eta[likelihood.predictor_index[i]]
    for k in range(len(likelihood.censoring_sign)):
        i = one_sided_start + k
        error = likelihood.censoring_sign[k] * work.log_v[i]
        variance = 1.0 / (work.shape[work.label[i]] + 0.01)
        excess = max(
            error
            - likelihood.censoring_sign[k]
            * (likelihood.censoring_bound[k] - eta[likelihood.predictor_index[i]]),
            1e-30,
        )
        work.error_variance[k], work.latent_coordinate[i] = variance, error - variance / excess


@ordered_kernel
def set_errors(likelihood: GammaMixtureLikelihood, eta: FloatArray) -> None:
    """Set each row's log error at `eta`.

    For rows censored on one side, also set `work.error_slope` (minus the derivative of the log
    error with respect to eta), `work.jacobian`, and `work.log_jacobian_gradient`.
    """
    work = likelihood.work
    one_sided_start = len(likelihood.predictor_index) - len(likelihood.censoring_sign)
    for i in range(one_sided_start):
        work.log_v[i] = work.latent_coordinate[i] - eta[likelihood.predictor_index[i]]
    predictor_index = likelihood.predictor_index[one_sided_start:]
    coordinate = work.latent_coordinate[one_sided_start:]
    log_v = work.log_v[one_sided_start:]
    slope = work.error_slope[one_sided_start:]
    jacobian_gradient = work.log_jacobian_gradient[one_sided_start:]
    row_eta = work.v[one_sided_start:]
    for k in range(len(likelihood.censoring_sign)):
        row_eta[k] = eta[predictor_index[k]]
    for k in range(len(likelihood.censoring_sign)):
        bound = likelihood.censoring_sign[k] * (likelihood.censoring_bound[k] - row_eta[k])
        variance = work.error_variance[k]
        distance = abs(coordinate[k] - bound)
        smaller_root = 2.0 * variance / (distance + math.sqrt(distance * distance + 4.0 * variance))
        log_v[k] = likelihood.censoring_sign[k] * (
            smaller_root + (coordinate[k] if coordinate[k] > bound else bound)
        )
        # The array holds the excess until the next loop.
        work.jacobian[k] = smaller_root + (distance if coordinate[k] > bound else 0.0)
    for k in range(len(likelihood.censoring_sign)):
        excess = work.jacobian[k]
        inverse = 1.0 / (excess * excess + work.error_variance[k])
        slope[k] = work.error_variance[k] * inverse
        jacobian_gradient[k] = 2.0 * likelihood.censoring_sign[k] * slope[k] * excess * inverse
        work.jacobian[k] = 1.0 if slope[k] == 0.0 else excess * excess * inverse


@kernel
def compute_log_jacobian(jacobian: FloatArray) -> float:
    """Return sum(log(jacobian)), with one logarithm for a product of many factors.

    Every factor is between about 1e-62 and 1.
    """
    total, product = 0.0, 1.0
    for factor in jacobian:
        total, product = accumulate_log(total, product, factor, minimum=1e-200)
    return total + math.log(product)
