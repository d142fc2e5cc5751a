"""The normal mixture's survival function or density at many points, for every draw."""

import math

import numpy as np

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.backends.aft_pgm.kernel_table import (
    POLYNOMIAL_TERMS,
    KernelTable,
    evaluate_table,
    fill_table,
    locate_residual,
)
from bayessurv.numerics.jit import entry

_TILE_DRAWS = 16  # draws per tile, few enough that their tables fit in the CPU cache
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@entry
def evaluate_mixture(
    kernels: KernelTable,
    weights: FloatArray,
    origin: FloatArray,
    scale_factor: FloatArray,
    stratum: IntArray,
    error: FloatArray,
    is_density: BoolArray,
    out: FloatArray,
) -> None:
    """Evaluate the mixture at (error - origin) * scale_factor, to an absolute accuracy of 1e-13.

    `error` and `out` are (rows, times, draws) and may be the same array; `origin` and
    `scale_factor` are (strata, draws). `is_density` selects the density or the survival function
    for each row.
    """
    row_count, time_count, draw_count = error.shape
    table_size = 2 * len(kernels.cell_starts) * POLYNOMIAL_TERMS
    is_normal = weights.shape[1] == 1  # one table serves all draws
    tile_size, stride = (
        (draw_count, np.uint64(0)) if is_normal else (_TILE_DRAWS, np.uint64(table_size))
    )
    tables = np.empty(_TILE_DRAWS * table_size)
    offsets = np.empty(tile_size, np.uint64)
    u = np.empty(tile_size)
    for first_draw in range(0, draw_count, tile_size):
        draws_in_tile = min(tile_size, draw_count - first_draw)
        for k in range(1 if is_normal else draws_in_tile):
            fill_table(
                kernels, weights[first_draw + k], tables[k * table_size : (k + 1) * table_size]
            )
        for i in range(row_count):
            shift = origin[stratum[i], first_draw:]
            scale = scale_factor[stratum[i], first_draw:]
            row_is_density, max_value = is_density[i], math.inf if is_density[i] else 1.0
            for t in range(time_count):
                errors, values = error[i, t, first_draw:], out[i, t, first_draw:]
                for k in range(draws_in_tile):
                    offsets[k], u[k], _ = locate_residual(
                        kernels, (errors[k] - shift[k]) * scale[k], row_is_density
                    )
                for k in range(draws_in_tile):
                    value = evaluate_table(tables, offsets[k] + np.uint64(k) * stride, u[k])[0]
                    is_first_point = offsets[k] == 0 and u[k] == -1.0
                    values[k] = 1.0 if is_first_point else min(max(value, 1e-300), max_value)


@entry
def compute_logs_in_place(values: FloatArray, threshold: float, has_small_value: BoolArray) -> None:
    """Replace the positive `values` by their logarithms, with a relative error below 1e-15.

    `has_small_value` is set for the rows with a value below `threshold`. This replaces NumPy's log,
    which is vectorised only with AVX-512.
    """
    for i in range(len(values)):
        row, small_count = values[i], 0
        for d in range(len(row)):
            small_count += row[d] < threshold
            bits = np.float64(row[d]).view(np.int64)
            exponent = (bits - _SQRT_HALF_BITS) >> 52
            mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
            s = (mantissa - 1.0) / (mantissa + 1.0)
            z = s * s
            z2 = z * z
            series_tail = 2 / 13 + z * (2 / 15) + z2 * (2 / 17 + z * (2 / 19))
            series = 2 / 5 + z * (2 / 7) + z2 * (2 / 9 + z * (2 / 11) + z2 * series_tail)
            row[d] = exponent * math.log(2.0) + s * (2.0 + z * (2 / 3) + z2 * series)
        has_small_value[i] = small_count > 0
