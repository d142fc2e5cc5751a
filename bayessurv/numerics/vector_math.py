"""Loops over vectors, written so that LLVM vectorises them with SIMD instructions."""

import math

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.numerics.jit import inlined, kernel, ordered_kernel

_ROUNDING_OFFSET = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOG2_E = 1.0 / math.log(2.0)
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_BATCH_SIZE = np.uint64(1000)  # a product of this many mantissas in [1, 2) cannot overflow
_MANTISSA_MASK, _BITS_OF_ONE = 2**52 - 1, 1023 << 52
_TAYLOR = tuple(1.0 / math.factorial(k) for k in range(12))


@ordered_kernel
def compute_exp(x: FloatArray, out: FloatArray) -> None:
    """Set out = exp(x) over the length of `out`; math.exp does not vectorise.

    The relative error is below 1e-14. Results saturate at exp(-708) and exp(709); NaN propagates.
    """
    for i in range(len(out)):
        y = x[i]
        y = -708.0 if y < -708.0 else y
        y = 709.0 if y > 709.0 else y
        rounded = y * _LOG2_E + _ROUNDING_OFFSET
        exponent = rounded - _ROUNDING_OFFSET
        r = y - exponent * _LOG_2_HIGH - exponent * _LOG_2_LOW
        # The Taylor series by Estrin's scheme, whose independent steps can run in parallel.
        r2 = r * r
        r4 = r2 * r2
        low = _TAYLOR[0] + _TAYLOR[1] * r + r2 * (_TAYLOR[2] + _TAYLOR[3] * r)
        middle = _TAYLOR[4] + _TAYLOR[5] * r + r2 * (_TAYLOR[6] + _TAYLOR[7] * r)
        high = _TAYLOR[8] + _TAYLOR[9] * r + r2 * (_TAYLOR[10] + _TAYLOR[11] * r)
        series = low + r4 * (middle + r4 * high)
        bits = (np.float64(rounded).view(np.int64) + 1023) << 52
        out[i] = series * np.int64(bits).view(np.float64)


@kernel
def dot(x: FloatArray, y: FloatArray) -> float:
    """Return the inner product over the length of `x`."""
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@kernel
def add_scaled(factor: float, x: FloatArray, out: FloatArray) -> None:
    """Set out += factor * x over the length of `x`."""
    for i in range(len(x)):
        out[i] += factor * x[i]


@kernel
def copy_into(x: FloatArray, out: FloatArray) -> None:
    """Set out = x over the length of `x`. Slice assignment would need to allocate."""
    for i in range(len(x)):
        out[i] = x[i]


@kernel
def fill_zeros(out: FloatArray) -> None:
    for i in range(len(out)):
        out[i] = 0.0


# As a separate kernel, it changes how LLVM rounds the arithmetic of its callers, and so the draws.
@inlined
def accumulate_log(
    log_sum: float, product: float, factor: float, weight: float = 1.0, minimum: float = 1e-100
) -> tuple[float, float]:
    """Add weight * log(factor) to a sum that is stored as log_sum + weight * log(product).

    Return the new (log_sum, product). A log is computed only when `product` leaves the range
    (minimum, 1 / minimum). For factors in an array, `sum_weighted_logs` is the vectorised form.
    """
    product *= factor
    if minimum < product < 1.0 / minimum:
        return log_sum, product
    return log_sum + weight * math.log(product), 1.0


@kernel
def sum_weighted_logs(x: FloatArray, weight: FloatArray) -> float:
    """Return sum(weight * log(x)), skipping elements of weight 0.

    The elements of weight 1 in a batch are multiplied, so that they need only one logarithm.
    """
    total, size = 0.0, np.uint64(len(x))
    for start in range(np.uint64(0), size, _BATCH_SIZE):
        stop = min(start + _BATCH_SIZE, size)
        product, exponent_sum, excluded_count = 1.0, np.int64(0), 0
        for i in range(start, stop):
            is_in_product = (weight[i] == 1.0) & (x[i] > 1e-300) & (x[i] < 1e300)
            bits = np.float64(x[i] if is_in_product else 1.0).view(np.int64)
            exponent_sum += (bits >> 52) - 1023
            product *= np.int64(bits & _MANTISSA_MASK | _BITS_OF_ONE).view(np.float64)
            excluded_count += (not is_in_product) & (weight[i] != 0.0)
        total += math.log(product) + exponent_sum * math.log(2.0)
        for i in range(start, stop if excluded_count else start):
            if weight[i] != 0.0 and not (weight[i] == 1.0 and 1e-300 < x[i] < 1e300):
                total += weight[i] * math.log(x[i])
    return total


@kernel
def compute_softmax(logits: FloatArray, weights: FloatArray) -> float:
    """Write the softmax of `logits` to `weights`, and return the log of its denominator."""
    max_logit, total = -math.inf, 0.0
    for k in range(len(weights)):
        max_logit = max(max_logit, logits[k])
    for k in range(len(weights)):
        weights[k] = math.exp(logits[k] - max_logit)
        total += weights[k]
    for k in range(len(weights)):
        weights[k] /= total
    return max_logit + math.log(total)
