"""The linear map from coefficients to a likelihood's predictor, and its transpose.

A point is one vector: the predictor, then the weights of sparse bases, then the coefficients.
Dense panels map contiguous ranges of coefficients into the first two segments. Sparse entries then
add multiples of the last two segments to the predictor.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayessurv.arrays import FloatArray, IndexArray
from bayessurv.numerics.jit import kernel

# A panel is a column-major matrix at `value_offset` in `Layout.values`. It maps the coefficients
# from `coefficient_start` to the entries of the point from `target_start`. Its columns are `stride`
# apart, zero padded so that vectorised loops have no remainder.
PANEL_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "coefficient_start",
            "width",
            "target_start",
            "height",
            "stride",
            "value_offset",
        )
    ]
)
PANEL_HEIGHT = 2048  # a column of the output fits in the L1 cache
STRIDE_MULTIPLE = 32
TAIL_PADDING = 6 * PANEL_HEIGHT  # columns are read eight at a time, also past the last


class Layout(NamedTuple):
    """The dense panels and sparse entries of the linear map.

    `quantised_values` is `values` in 16 bits: leapfrog gradients may be approximate, because the
    acceptance test is exact. Each of its 32-bit words holds two adjacent columns, in multiples of
    their coefficients' `quantisation_steps`.
    """

    panels: NDArray[np.void]
    values: FloatArray
    quantised_values: NDArray[np.int32]
    quantisation_steps: FloatArray
    sparse_targets: IndexArray
    sparse_sources: IndexArray
    sparse_values: FloatArray
    offset: FloatArray  # has the length of a point without its coefficients


@kernel
def _add_sparse_product(
    targets: IndexArray, sources: IndexArray, entries: FloatArray, x: FloatArray
) -> None:
    for k in range(len(entries)):
        x[targets[k]] += entries[k] * x[sources[k]]


@kernel
def _load_four_columns(
    values: NDArray[Any], k: np.uint64, step: np.uint64
) -> tuple[Any, Any, Any, Any]:
    """Return one row of four adjacent columns from index `k`, unpacking quantised `values`."""
    if isinstance(values[k], np.int32):
        a, b, float32 = values[k], values[k + step], np.float32
        return float32(a), float32(np.int32(a << 16)), float32(b), float32(np.int32(b << 16))
    return values[k], values[k + step], values[k + step + step], values[k + step + step + step]


@kernel
def compute_predictor(
    layout: Layout, values: NDArray[Any], buffer: NDArray[Any], point: FloatArray
) -> None:
    """Compute the rest of `point` from its coefficients, in the dtypes of `values` and `buffer`."""
    for i in range(len(layout.offset)):
        point[i] = layout.offset[i]
    factors, is_quantised = buffer[PANEL_HEIGHT:], values.itemsize == 4
    for panel in layout.panels:
        width, stride = panel.width, panel.stride
        coefficients = point[len(layout.offset) + panel.coefficient_start :]
        quantisation_steps = layout.quantisation_steps[panel.coefficient_start :]
        for j in range(width):
            factors[j] = coefficients[j] * (quantisation_steps[j] if is_quantised else 1.0)
        factors[width] = factors[width + 1] = factors[width + 2] = 0.0
        for i in range(stride):
            buffer[i] = 0.0
        for j in range(0, width, 4):
            # Columns past the last belong to the next panel, or to padding, and get factor 0.
            column_start = np.uint64((panel.value_offset + j * stride) >> is_quantised)
            step = np.uint64(stride)
            f0, f1, f2, f3 = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
            for row in range(step):
                v0, v1, v2, v3 = _load_four_columns(values, column_start + row, step)
                buffer[row] += f0 * v0 + f1 * v1 + f2 * v2 + f3 * v3
        out = point[panel.target_start :]
        for i in range(panel.height):
            out[i] += buffer[i]
    _add_sparse_product(layout.sparse_targets, layout.sparse_sources, layout.sparse_values, point)


@kernel
def backpropagate_gradient(
    layout: Layout, values: NDArray[Any], buffer: NDArray[Any], gradient: FloatArray
) -> None:
    """Apply the transposed map, from the predictor segment of `gradient` to its coefficients.

    All entries of `gradient` after the predictor must be zero on entry.
    """
    _add_sparse_product(
        layout.sparse_sources, layout.sparse_targets, layout.sparse_values, gradient
    )
    sums, is_quantised = buffer[PANEL_HEIGHT:], values.itemsize == 4
    for panel in layout.panels:
        source = gradient[panel.target_start :]
        for i in range(panel.stride):
            buffer[i] = 0.0
        for i in range(panel.height):
            buffer[i] = source[i]
        for j in range(0, panel.width, 8):  # four accumulators would be latency bound
            column_start = np.uint64((panel.value_offset + j * panel.stride) >> is_quantised)
            step = np.uint64(panel.stride)
            four_column_step = np.uint64((4 * panel.stride) >> is_quantised)
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = buffer.dtype.type(0.0)
            for row in range(step):
                (v0, v1, v2, v3) = _load_four_columns(values, column_start + row, step)
                x = buffer[row]
                s0, s1, s2, s3 = s0 + x * v0, s1 + x * v1, s2 + x * v2, s3 + x * v3
                v4, v5, v6, v7 = _load_four_columns(
                    values, column_start + four_column_step + row, step
                )
                s4, s5, s6, s7 = s4 + x * v4, s5 + x * v5, s6 + x * v6, s7 + x * v7
            sums[j], sums[j + 1], sums[j + 2], sums[j + 3] = s0, s1, s2, s3
            sums[j + 4], sums[j + 5], sums[j + 6], sums[j + 7] = s4, s5, s6, s7
        out = gradient[len(layout.offset) + panel.coefficient_start :]
        quantisation_steps = layout.quantisation_steps[panel.coefficient_start :]
        for j in range(panel.width):
            out[j] += sums[j] * (quantisation_steps[j] if is_quantised else 1.0)


@kernel
def apply_column(layout: Layout, j: int, factor: float, x: FloatArray) -> float:
    """Add `factor` times column `j` to `x`, or if `factor` is 0 return their dot product.

    Only valid for coefficients whose panels write directly to the predictor.
    """
    total = 0.0
    for panel in layout.panels:
        if panel.coefficient_start <= j < panel.coefficient_start + panel.width:
            column = layout.values[
                panel.value_offset + (j - panel.coefficient_start) * panel.stride :
            ]
            segment = x[panel.target_start :]
            if factor == 0.0:
                for i in range(panel.height):
                    total += column[i] * segment[i]
            else:
                for i in range(panel.height):
                    segment[i] += factor * column[i]
    return total
