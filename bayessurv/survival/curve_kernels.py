"""The inner loops of prediction. Draws are in the last axis of every array."""

import math

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.numerics.jit import entry, kernel
from bayessurv.numerics.vector_math import compute_exp

STENCIL_SIZE = 6  # grid points over which each value's weight is distributed


@entry
def fill_exp(x: FloatArray, out: FloatArray) -> None:
    """Set out = exp(x). NumPy's exp is vectorised only on processors with AVX-512."""
    compute_exp(x, out)


@entry
def fill_survival(baseline: FloatArray, risk: FloatArray, out: FloatArray) -> None:
    """Set out[i, t] = exp(-baseline[i, t] * risk[i]). A single row of `baseline` is broadcast."""
    exponent = np.empty(out.shape[2])
    for i in range(out.shape[0]):
        for t in range(out.shape[1]):
            row_baseline, row_risk = baseline[min(i, len(baseline) - 1), t], risk[i]
            for d in range(len(exponent)):
                exponent[d] = -row_baseline[d] * row_risk[d]
            compute_exp(exponent, out[i, t])


@entry
def interpolate_weights_to_grid(position: FloatArray, weight: FloatArray, out: FloatArray) -> None:
    """Add each row's `weight` to the integer grid points around its `position`.

    This is the transpose of Lagrange interpolation, so sum(out[k] * f(k)) approximates sum(weight *
    f(position)) for any smooth f. `position` must lie between 2 and len(out) - 4.
    """
    for start in range(0, position.shape[1], 64):  # these columns of `out` stay in the cache
        for i in range(len(position)):
            for d in range(start, min(start + 64, position.shape[1])):
                k = int(position[i, d])
                u = position[i, d] - k
                outer, middle, inner = (u + 2) * (u - 3), (u + 1) * (u - 2), u * (u - 1)
                a, b = weight[i] * middle * inner / 120, weight[i] * outer * inner / 24
                c = weight[i] * outer * middle / 12
                out[k - 2, d] -= a * (u - 3)
                out[k - 1, d] += b * (u - 2)
                out[k, d] -= c * (u - 1)
                out[k + 1, d] += c * u
                out[k + 2, d] -= b * (u + 1)
                out[k + 3, d] += a * (u + 2)


@kernel
def _partition_values(x: FloatArray, pivot: float, inclusive: np.bool_) -> int:
    """Move the values below `pivot` (or equal, if `inclusive`) to the front; return their count.

    This is Lomuto's partition, written without branches to avoid misprediction.
    """
    count = np.uint64(0)
    for i in range(len(x)):
        value = x[i]
        x[i] = x[count]
        x[count] = value
        count += np.uint64(value <= pivot if inclusive else value < pivot)
    return int(np.int64(count))


@kernel
def _select_order_statistic(x: FloatArray, rank: int) -> float:
    """Return the order statistic of `rank` by quickselect, which partitions `x` around x[rank]."""
    low, high = 0, len(x)
    while high - low > 1:
        a, b, c = x[low], x[(low + high) // 2], x[high - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        split = low + _partition_values(x[low:high], pivot, np.bool_(False))
        if split == low:
            split += _partition_values(x[low:high], pivot, np.bool_(True))
            if rank < split:
                break
        low, high = (low, split) if rank < split else (split, high)
    return float(x[rank])


@kernel
def _compute_tail_quantile(
    x: FloatArray, sign: float, position: float, scratch: FloatArray
) -> float:
    """Return `sign` times the order statistic of sign * x, interpolated at `position`.

    The order statistic of the same rank among the minima of groups is an upper bound with few
    values below it, so only those values are searched.
    """
    rank = min(int(position) + 1, len(x) - 1)
    group_count = min(2 * rank + 2, len(x))
    for g in range(group_count):
        scratch[g] = math.inf
    for start in range(0, len(x), group_count):
        chunk = x[start : start + group_count]
        for g in range(len(chunk)):
            value = sign * chunk[g]
            scratch[g] = value if value < scratch[g] else scratch[g]
    bound, count = _select_order_statistic(scratch[:group_count], rank), np.uint64(0)
    for i in range(len(x)):
        scratch[count] = sign * x[i]
        count += np.uint64(sign * x[i] < bound)
    candidate_count = np.int64(count)
    if candidate_count < rank:
        return sign * bound
    upper = (
        bound
        if candidate_count == rank
        else _select_order_statistic(scratch[:candidate_count], rank)
    )
    lower = upper if rank == 0 else -math.inf
    for i in range(rank):
        lower = max(lower, scratch[i])
    fraction = position - int(position)
    if fraction == 0.0 or lower == upper or math.isinf(lower):
        return sign * lower
    return sign * (lower + fraction * (upper - lower))


@entry
def fill_summaries(values: FloatArray, tail_probability: float, out: FloatArray) -> None:
    """Write each row's mean, sd and two quantiles to `out`, as NumPy defines them.

    The quantiles are at `tail_probability` and 1 - `tail_probability`.
    """
    draw_count = values.shape[1]
    scratch = np.empty(draw_count)
    for i in range(len(values)):
        x = values[i]
        total, sum_of_squares, nan_count = 0.0, 0.0, 0
        for d in range(draw_count):
            total += x[d]
            nan_count += x[d] != x[d]
        mean = total / draw_count
        for d in range(draw_count):
            sum_of_squares += (x[d] - mean) * (x[d] - mean)
        out[i, 0] = mean
        out[i, 1] = (
            math.inf if math.isinf(mean) else math.sqrt(sum_of_squares / max(draw_count - 1, 1))
        )
        for side in range(2):
            out[i, 2 + side] = (
                math.nan
                if nan_count
                else _compute_tail_quantile(
                    x, 1.0 - 2.0 * side, tail_probability * (draw_count - 1), scratch
                )
            )
