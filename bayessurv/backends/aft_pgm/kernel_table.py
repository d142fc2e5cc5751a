"""The survival function and density of a mixture of normal kernels, as piecewise polynomials.

A cell of the table is a whole number of equal bins, and is as wide as its narrowest kernel allows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayessurv.arrays import FloatArray, IndexArray, IntArray
from bayessurv.numerics.jit import kernel
from bayessurv.numerics.vector_math import add_scaled, dot, fill_zeros

# Coefficients per cell (three cubics). With this cell width, the absolute error is below 1e-13.
POLYNOMIAL_TERMS = 12
_CELL_WIDTH_IN_SDS = 0.75
_RADIUS_IN_SDS = 8.5  # at this distance from its mean, a kernel's survival rounds to 0 or 1


class KernelTable(NamedTuple):
    """Kernel k's survival function is 1 before cell first_cell[k], then its polynomials, then 0.

    Those are `polynomials[polynomial_bounds[k] : polynomial_bounds[k + 1]]`: POLYNOMIAL_TERMS per
    cell, in powers of the local coordinate -1 <= u < 1.
    """

    means: FloatArray
    sds: FloatArray
    origin: float
    bin_width: float
    cell_by_bin: IndexArray
    cell_starts: FloatArray  # in bins
    cell_scales: FloatArray  # the change of u per bin
    first_cell: IntArray
    polynomial_bounds: IntArray
    polynomials: FloatArray


def tabulate_kernels(means: FloatArray, sds: FloatArray) -> KernelTable:
    """Interpolate each kernel's survival function at the Chebyshev points of its cells."""
    bin_width = _CELL_WIDTH_IN_SDS * float(sds.min())
    origin = float((means - _RADIUS_IN_SDS * sds).min()) - 1.5 * bin_width
    first_bins = np.floor((means - _RADIUS_IN_SDS * sds - origin) / bin_width).astype(np.int64)
    stop_bins = np.ceil((means + _RADIUS_IN_SDS * sds - origin) / bin_width).astype(np.int64)
    max_widths, edge_list = (sds / sds.min()).astype(np.int64), [0, 1]
    while (is_pending := stop_bins > edge_list[-1]).any():
        widths = np.maximum(max_widths, first_bins - edge_list[-1])
        edge_list.append(edge_list[-1] + int(widths[is_pending].min()))
    edges = np.array(edge_list)
    widths = np.diff(edges)
    first_cell = np.searchsorted(edges, first_bins, "right") - 1
    cell_counts = np.searchsorted(edges, stop_bins) - first_cell
    bounds = np.append(0, np.cumsum(cell_counts))
    owner = np.repeat(np.arange(len(means)), cell_counts)
    cell = np.arange(len(owner)) + (first_cell - bounds[:-1])[owner]
    u = np.polynomial.chebyshev.chebpts1(POLYNOMIAL_TERMS)[:, None]
    points = origin + bin_width * (edges[cell] + widths[cell] * (u + 1) / 2)
    survival = ndtr((means[owner] - points) / sds[owner])
    return KernelTable(
        means,
        sds,
        origin,
        bin_width,
        np.repeat(np.arange(len(widths), dtype=np.uint32), widths),
        edges[:-1].astype(float),
        2.0 / widths,
        first_cell,
        POLYNOMIAL_TERMS * bounds,
        np.linalg.solve(np.vander(u[:, 0], increasing=True), survival).T.ravel(),
    )


@kernel
def fill_table(kernels: KernelTable, weights: FloatArray, table: FloatArray) -> None:
    """Write the mixture's survival function, then its density, to `table`.

    `table` has 2 * POLYNOMIAL_TERMS entries per cell.
    """
    cell_count, bounds = len(kernels.cell_starts), kernels.polynomial_bounds
    density_offset = cell_count * POLYNOMIAL_TERMS
    fill_zeros(table)
    for k in range(len(weights)):
        table[(kernels.first_cell[k] - 1) * POLYNOMIAL_TERMS] += weights[k]
    for cell in range(cell_count - 1, 0, -1):
        table[(cell - 1) * POLYNOMIAL_TERMS] += table[cell * POLYNOMIAL_TERMS]
    for k in range(len(weights)):
        add_scaled(
            weights[k],
            kernels.polynomials[bounds[k] : bounds[k + 1]],
            table[kernels.first_cell[k] * POLYNOMIAL_TERMS :],
        )
    for cell in range(cell_count):
        offset = np.uint64(cell * POLYNOMIAL_TERMS)
        slope = -kernels.cell_scales[cell] / kernels.bin_width
        for d in range(1, POLYNOMIAL_TERMS):
            table[offset + np.uint64(density_offset + d - 1)] = (
                slope * d * table[offset + np.uint64(d)]
            )


@kernel
def backpropagate_table(kernels: KernelTable, table_gradient: FloatArray, out: FloatArray) -> None:
    """Add the gradient in the mixture weights to `out`. This modifies `table_gradient`."""
    cell_count, bounds = len(kernels.cell_starts), kernels.polynomial_bounds
    density_offset = cell_count * POLYNOMIAL_TERMS
    for cell in range(cell_count):
        offset = np.uint64(cell * POLYNOMIAL_TERMS)
        slope = -kernels.cell_scales[cell] / kernels.bin_width
        for d in range(1, POLYNOMIAL_TERMS):
            table_gradient[offset + np.uint64(d)] += (
                slope * d * table_gradient[offset + np.uint64(density_offset + d - 1)]
            )
    for k in range(len(out)):
        out[k] += dot(
            kernels.polynomials[bounds[k] : bounds[k + 1]],
            table_gradient[kernels.first_cell[k] * POLYNOMIAL_TERMS :],
        )
    for cell in range(1, cell_count):
        table_gradient[cell * POLYNOMIAL_TERMS] += table_gradient[(cell - 1) * POLYNOMIAL_TERMS]
    for k in range(len(out)):
        out[k] += table_gradient[(kernels.first_cell[k] - 1) * POLYNOMIAL_TERMS]


@kernel
def locate_residual(
    kernels: KernelTable, residual: float, is_density: bool
) -> tuple[np.uint64, float, float]:
    """Return the table offset of the polynomial for `residual`, u, and du / d(residual).

    Residuals outside the table are clamped to its limits.
    """
    x = (residual - kernels.origin) / kernels.bin_width
    x = min(x, len(kernels.cell_by_bin) - 1e-6) if x > 0.0 else 0.0
    cell = kernels.cell_by_bin[np.uint64(int(x))]
    scale = kernels.cell_scales[cell]
    offset = np.uint64((cell + len(kernels.cell_starts) * is_density) * POLYNOMIAL_TERMS)
    return offset, (x - kernels.cell_starts[cell]) * scale - 1.0, scale / kernels.bin_width


@kernel
def _evaluate_cubic(c: FloatArray, offset: np.uint64, u: float) -> tuple[float, float]:
    """Return the value and derivative at `u` of the cubic c[offset : offset + 4]."""
    c0 = c[offset]
    c1 = c[offset + np.uint64(1)]
    c2 = c[offset + np.uint64(2)]
    c3 = c[offset + np.uint64(3)]
    return c0 + c1 * u + u * u * (c2 + c3 * u), c1 + 2.0 * u * c2 + 3.0 * u * u * c3


@kernel
def evaluate_table(table: FloatArray, offset: np.uint64, u: float) -> tuple[float, float]:
    """Return the value and derivative at `u` of the polynomial that starts at `offset`.

    Splitting it into three independent cubics allows instruction-level parallelism.
    """
    low, low_slope = _evaluate_cubic(table, offset, u)
    middle, middle_slope = _evaluate_cubic(table, offset + np.uint64(4), u)
    high, high_slope = _evaluate_cubic(table, offset + np.uint64(8), u)
    u4 = (u * u) * (u * u)
    slope = low_slope + u4 * (middle_slope + u4 * high_slope)
    return low + u4 * (middle + u4 * high), slope + 4.0 * u * u * u * (middle + 2.0 * u4 * high)


@kernel
def add_table_gradient(
    table_gradient: FloatArray, offset: np.uint64, u: float, multiplier: float
) -> None:
    """Add `multiplier` times each power of `u` to the entries that start at `offset`."""
    u4 = (u * u) * (u * u)
    for d in range(4):
        table_gradient[offset + np.uint64(d)] += multiplier
        table_gradient[offset + np.uint64(d + 4)] += multiplier * u4
        table_gradient[offset + np.uint64(d + 8)] += multiplier * (u4 * u4)
        multiplier *= u
