"""The AFT likelihood whose error is a mixture of normal kernels on a fixed grid.

Component labels and censored times are marginalised. For fixed weights, the mixture's survival
function is tabulated as a piecewise polynomial on short cells, so the cost of a row does not depend
on the kernel count. In the far tails, where the table's absolute error matters, the mixture is
evaluated by log-sum-exp.

The predictor contains the rows' locations, then (if `scaled`) a shift of their standardised
residuals, then each stratum's log scale, then the logits. These are log weights, or with
`has_hazard_logits`, the log odds of each kernel but the last against all later ones.
"""

import math
from typing import NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray, IndexArray
from bayessurv.backends.aft_pgm.kernel_table import (
    KernelTable,
    add_table_gradient,
    backpropagate_table,
    evaluate_table,
    fill_table,
    locate_residual,
)
from bayessurv.numerics.jit import kernel
from bayessurv.numerics.vector_math import (
    compute_softmax,
    dot,
    fill_zeros,
    sum_weighted_logs,
)
from bayessurv.sampler.likelihood import GRADIENT, LOG_LIKELIHOOD, VALUE

# Tabulated values below these thresholds are recomputed by log-sum-exp.
_MIN_TABLE_VALUE, _MIN_TABLE_VALUE_FOR_GRADIENT = 1e-5, 1e-10
_LOG_SQRT_2PI = 0.5 * math.log(2.0 * math.pi)


class MixtureWorkspace(NamedTuple):
    weights: FloatArray  # one per kernel
    weight_gradient: FloatArray
    kernel_values: FloatArray
    table: FloatArray  # POLYNOMIAL_TERMS per cell: the survival function, then the density
    table_gradient: FloatArray  # the gradient in `table`
    precision: FloatArray  # 1 / scale, one per stratum
    term_values: FloatArray  # one per likelihood term


class MixtureLikelihood(NamedTuple):
    """Term i is a density if lower == upper, and otherwise the probability of a log time interval.

    Left truncation is a right-censored term with a negative weight.
    """

    row: IndexArray
    stratum: IndexArray
    lower: FloatArray
    upper: FloatArray
    weight: FloatArray
    row_count: int
    scaled: bool
    has_hazard_logits: bool
    kernels: KernelTable
    constant: float
    work: MixtureWorkspace


@kernel
def _compute_normal_log_survival(x: float) -> float:
    if x < 35.0:
        return math.log(0.5 * math.erfc(x / math.sqrt(2.0)))
    return -0.5 * x * x - math.log(x + 1.0 / x - 2.0 / (x * x * x)) - _LOG_SQRT_2PI


@kernel
def _evaluate_tail_term(
    kernels: KernelTable, work: MixtureWorkspace, lower: float, upper: float, weight: float
) -> tuple[float, float, float]:
    """Return a term's log value by log-sum-exp, and its derivatives in `lower` and `upper`.

    The derivatives in the mixture weights, times `weight`, are added to `work.weight_gradient`.
    """
    max_log = -math.inf
    for k in range(len(work.kernel_values)):
        a = (lower - kernels.means[k]) / kernels.sds[k]
        b = (upper - kernels.means[k]) / kernels.sds[k]
        if lower == upper:
            work.kernel_values[k] = -0.5 * a * a - _LOG_SQRT_2PI - math.log(kernels.sds[k])
        else:
            log_near_tail = _compute_normal_log_survival(max(a, -b))
            log_far_tail = _compute_normal_log_survival(max(b, -a))
            work.kernel_values[k] = log_near_tail + math.log(
                -math.expm1(log_far_tail - log_near_tail)
            )
        max_log = max(max_log, work.kernel_values[k])
    total = 0.0
    for k in range(len(work.kernel_values)):
        work.kernel_values[k] = math.exp(work.kernel_values[k] - max_log)
        total += work.weights[k] * work.kernel_values[k]
    value, lower_slope, upper_slope = max_log + math.log(total), 0.0, 0.0
    for k in range(len(work.kernel_values)):
        a = (lower - kernels.means[k]) / kernels.sds[k]
        b = (upper - kernels.means[k]) / kernels.sds[k]
        work.weight_gradient[k] += weight * work.kernel_values[k] / total
        slope = a / kernels.sds[k] if lower == upper else 1.0
        factor, log_factor = work.weights[k] / kernels.sds[k], -_LOG_SQRT_2PI - value
        lower_slope -= factor * slope * math.exp(log_factor - 0.5 * a * a)
        if lower != upper:
            upper_slope += factor * math.exp(log_factor - 0.5 * b * b)
    return value, lower_slope, upper_slope


@kernel
def _break_stick(logits: FloatArray, weights: FloatArray) -> None:
    """Give each kernel the fraction expit(logit) of the remaining weight, and the last the rest."""
    remainder = 1.0
    for k in range(len(weights) - 1):
        odds = math.exp(min(logits[k], 700.0))
        remainder *= 1.0 / (1.0 + odds)
        weights[k] = odds * remainder
    weights[len(weights) - 1] = remainder


@kernel
def _backpropagate_stick(weights: FloatArray, weight_gradient: FloatArray, out: FloatArray) -> None:
    """Write the gradient in the logits of `_break_stick` to `out`."""
    last = len(weights) - 1
    later_weight, later_sum = weights[last], weights[last] * weight_gradient[last]
    for k in range(last - 1, -1, -1):
        hazard = weights[k] / max(weights[k] + later_weight, 1e-300)
        out[k] = hazard * (later_weight * weight_gradient[k] - later_sum)
        later_weight += weights[k]
        later_sum += weights[k] * weight_gradient[k]


@LOG_LIKELIHOOD.register(MixtureLikelihood)
def _compute_log_likelihood(
    likelihood: MixtureLikelihood, eta: FloatArray, gradient: FloatArray, requested: np.int64
) -> float:
    work = likelihood.work
    kernels = likelihood.kernels
    first_scale = np.uint64(likelihood.row_count * (1 + likelihood.scaled))
    first_logit = likelihood.row_count * (1 + likelihood.scaled) + len(work.precision)
    if likelihood.has_hazard_logits:
        _break_stick(eta[first_logit:], work.weights)
    else:
        compute_softmax(eta[first_logit:], work.weights)
    fill_table(kernels, work.weights, work.table)
    for s in range(len(work.precision)):
        work.precision[s] = math.exp(-eta[first_scale + np.uint64(s)])
    fill_zeros(gradient[:first_logit])
    fill_zeros(work.table_gradient)
    fill_zeros(work.weight_gradient)

    value = likelihood.constant
    threshold = _MIN_TABLE_VALUE if requested & VALUE else _MIN_TABLE_VALUE_FOR_GRADIENT
    for i in range(len(likelihood.row)):
        row = likelihood.row[i]
        weight = likelihood.weight[i]
        precision = work.precision[likelihood.stratum[i]]
        is_exact = likelihood.lower[i] == likelihood.upper[i]
        is_bounded = likelihood.upper[i] < math.inf
        shift = eta[row + np.uint64(likelihood.row_count)] if likelihood.scaled else 0.0
        lower = (likelihood.lower[i] - eta[row]) * precision
        upper = (likelihood.upper[i] - eta[row]) * precision
        offset, u, u_scale = locate_residual(kernels, lower - shift, is_exact)
        term_value, lower_slope = evaluate_table(work.table, offset, u)
        upper_offset, upper_u, upper_u_scale, upper_slope = offset, u, u_scale, 0.0
        if is_bounded and not is_exact:
            upper_offset, upper_u, upper_u_scale = locate_residual(kernels, upper - shift, is_exact)
            upper_survival, upper_slope = evaluate_table(work.table, upper_offset, upper_u)
            term_value -= upper_survival
        if term_value > threshold:
            work.term_values[i] = term_value * precision if is_exact else term_value
            if not requested & GRADIENT:
                continue
            multiplier = weight / term_value
            lower_slope = lower_slope * u_scale * multiplier
            upper_slope = -upper_slope * upper_u_scale * multiplier
            add_table_gradient(work.table_gradient, offset, u, multiplier)
            if is_bounded and not is_exact:
                add_table_gradient(work.table_gradient, upper_offset, upper_u, -multiplier)
        else:
            limits = lower - shift, upper - shift
            log_value, lower_slope, upper_slope = _evaluate_tail_term(
                kernels, work, *limits, weight
            )
            lower_slope, upper_slope = lower_slope * weight, upper_slope * weight
            work.term_values[i] = precision if is_exact else 1.0
            value += weight * log_value
        gradient[row] -= (lower_slope + upper_slope) * precision
        if likelihood.scaled:
            gradient[row + np.uint64(likelihood.row_count)] -= lower_slope + upper_slope
        scale_slope = lower_slope * lower if lower > -math.inf else 0.0
        scale_slope += weight if is_exact else upper_slope * upper if is_bounded else 0.0
        gradient[first_scale + likelihood.stratum[i]] -= scale_slope

    if requested & GRADIENT:
        backpropagate_table(kernels, work.table_gradient, work.weight_gradient)
        if likelihood.has_hazard_logits:
            _backpropagate_stick(work.weights, work.weight_gradient, gradient[first_logit:])
        else:
            mean = dot(work.weights, work.weight_gradient)
            for k in range(len(work.weights)):
                gradient[first_logit + k] = work.weights[k] * (work.weight_gradient[k] - mean)
    return (
        value + sum_weighted_logs(work.term_values, likelihood.weight) if requested & VALUE else 0.0
    )
