"""Packs the blocks of a compiled model into the flat arrays of `sampler.linear_map`."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, diags_array

from bayessurv.arrays import FloatArray, IntArray, allocate_aligned_zeros
from bayessurv.model.coefficients import Block
from bayessurv.model.compiler import CompiledModel
from bayessurv.sampler.linear_map import (
    PANEL_DTYPE,
    PANEL_HEIGHT,
    STRIDE_MULTIPLE,
    TAIL_PADDING,
    Layout,
)

_DENSE_SPEEDUP = 8  # the cost of a sparse entry relative to a dense one
_MAX_DENSE_ENTRIES = 2_000_000  # bounds the memory of a sparse basis that is stored as dense
_MAX_QUANTISED_VALUE = 2.0**31 - 2.0**17


class _DenseBlock(NamedTuple):
    block: Block
    coefficient_start: int
    height: int


def pack_layout(compiled: CompiledModel, episode_order: IntArray) -> Layout:
    """Build the linear map of all blocks, with the episodes permuted by `episode_order`."""
    theta_start, dense_blocks, sparse_triplets = len(compiled.offset), [], []
    untransformed_blocks: list[tuple[Block, int]] = []
    for block, span in zip(
        compiled.coefficients.blocks, compiled.coefficients.block_slices, strict=True
    ):
        height = block.basis.shape[0] if block.row_indices is None else len(episode_order)
        if _is_dense(block, height):
            dense_blocks.append(_DenseBlock(block, span.start, height))
        elif block.transform is None:
            untransformed_blocks.append((block, span.start))
        else:
            basis, transform = block.basis, block.transform
            if block.basis_factors is not None:
                basis = block.basis_factors[0]
                transform = np.asarray(block.basis_factors[1] @ transform)
            dense_blocks.append(
                _DenseBlock(Block("", transform, theta_start), span.start, transform.shape[0])
            )
            sparse_triplets.append(
                _build_triplets(block._replace(basis=basis), episode_order, theta_start)
            )
            theta_start += transform.shape[0]
    sparse_triplets += [
        _build_triplets(block, episode_order, theta_start + start)
        for block, start in untransformed_blocks
    ]
    targets, sources, entries = (
        np.concatenate(
            [np.zeros(0, dtype)] + [triplets[k].astype(dtype) for triplets in sparse_triplets]
        )
        for k, dtype in enumerate((np.uint32, np.uint32, np.float64))
    )
    offset = np.zeros(theta_start)
    offset[: len(compiled.offset)] = compiled.offset
    offset[: len(episode_order)] = compiled.offset[episode_order]
    panels, values = _pack_panels(dense_blocks, episode_order)
    quantised_values, quantisation_steps = _quantise_panels(
        panels, values, compiled.coefficients.size
    )
    return Layout(
        panels, values, quantised_values, quantisation_steps, targets, sources, entries, offset
    )


def _is_dense(block: Block, height: int) -> bool:
    if isinstance(block.basis, np.ndarray):
        return True
    nonzeros_per_row = block.basis.nnz / block.basis.shape[0]
    return (
        block.coefficient_count <= _DENSE_SPEEDUP * nonzeros_per_row
        and height * block.coefficient_count <= _MAX_DENSE_ENTRIES
    )


def _build_triplets(
    block: Block, episode_order: IntArray, source_start: int
) -> tuple[NDArray[Any], ...]:
    """Return the target indices, source indices and values of the sparse basis of `block`."""
    assert block.row_indices is not None
    matrix = coo_array(block.basis[block.row_indices[episode_order]])
    return block.input_start + matrix.row.astype(np.int64), source_start + matrix.col, matrix.data


def _group_adjacent_blocks(dense_blocks: list[_DenseBlock]) -> Iterator[list[_DenseBlock]]:
    """Yield the blocks that share panels: adjacent coefficients that write to the same entries."""
    skipped_counts = (
        np.array([item.coefficient_start for item in dense_blocks])
        - np.cumsum([0] + [item.block.coefficient_count for item in dense_blocks])[:-1]
    )
    keys = [
        (item.block.input_start, item.height, skipped_count)
        for item, skipped_count in zip(dense_blocks, skipped_counts, strict=True)
    ]
    for _, indices in groupby(range(len(dense_blocks)), keys.__getitem__):
        yield [dense_blocks[k] for k in indices]


def _pack_panels(
    dense_blocks: list[_DenseBlock], episode_order: IntArray
) -> tuple[NDArray[np.void], FloatArray]:
    """Return `Layout.panels` and `Layout.values`."""
    panel_records, panel_sources, value_count = [], [], 0
    for group in _group_adjacent_blocks(dense_blocks):
        width = sum(item.block.coefficient_count for item in group)
        for row_start in range(0, group[0].height, PANEL_HEIGHT):
            height = min(PANEL_HEIGHT, group[0].height - row_start)
            stride = -(-height // STRIDE_MULTIPLE) * STRIDE_MULTIPLE
            panel_records.append(
                (
                    group[0].coefficient_start,
                    width,
                    group[0].block.input_start + row_start,
                    height,
                    stride,
                    value_count,
                )
            )
            panel_sources.append((group, slice(row_start, row_start + height)))
            value_count += (width + width % 2) * stride
    panels = np.array(panel_records, PANEL_DTYPE)
    values = allocate_aligned_zeros(value_count + TAIL_PADDING)
    for panel, (group, rows) in zip(panels, panel_sources, strict=True):
        columns = _get_panel_columns(panel, values)
        for block, coefficient_start, _ in group:
            matrix: Any = block.basis[
                rows if block.row_indices is None else block.row_indices[episode_order[rows]]
            ]
            matrix = matrix if block.centre is None else matrix - block.centre
            matrix = matrix if block.transform is None else matrix @ block.transform
            matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
            columns[coefficient_start - panel["coefficient_start"] :][: block.coefficient_count] = (
                matrix.T
            )
    return panels, values


def _get_panel_columns(panel: np.void, values: FloatArray) -> FloatArray:
    """Return the (width, height) view of `values` that holds `panel`."""
    padded_values = values[panel["value_offset"] :][: panel["width"] * panel["stride"]]
    return padded_values.reshape(panel["width"], panel["stride"])[:, : panel["height"]]


def _quantise_panels(
    panels: NDArray[np.void], values: FloatArray, coefficient_count: int
) -> tuple[NDArray[np.int32], FloatArray]:
    """Return `Layout.quantised_values` and `Layout.quantisation_steps`."""
    magnitudes = np.zeros(coefficient_count)
    quantised_values = allocate_aligned_zeros(len(values) // 2, np.int32)
    for panel in panels:
        columns = _get_panel_columns(panel, values)
        panel_magnitudes = magnitudes[panel["coefficient_start"] :][: panel["width"]]
        np.maximum(
            panel_magnitudes,
            np.maximum(columns.max(axis=1), -columns.min(axis=1)),
            out=panel_magnitudes,
        )
    quantisation_steps = magnitudes / _MAX_QUANTISED_VALUE
    for panel in panels:
        columns = _get_panel_columns(panel, values)
        panel_steps = quantisation_steps[panel["coefficient_start"] :][: panel["width"], None]
        packed = quantised_values[panel["value_offset"] // 2 :][
            : (len(columns) + 1) // 2 * panel["stride"]
        ]
        packed = packed.reshape(-1, panel["stride"])[:, : panel["height"]]
        for j in range(0, len(columns), 256):
            scaled = columns[j : j + 256] / np.maximum(2**16 * panel_steps[j : j + 256], 1e-300)
            high, low = scaled[::2], np.zeros(scaled[::2].shape)
            low[: len(scaled) // 2] = np.rint(scaled[1::2])
            # The first column is read as all 32 bits, so its rounding compensates for the second.
            packed[j // 2 :][:128] = 2**16 * np.rint(high - low / 2**16) + low
    return quantised_values, quantisation_steps


def compute_column_magnitudes(layout: Layout) -> FloatArray:
    """Return the approximate maximum change of the predictor per unit of each coefficient."""
    magnitudes = layout.quantisation_steps * _MAX_QUANTISED_VALUE
    is_coefficient = layout.sparse_sources >= len(layout.offset)
    np.maximum.at(
        magnitudes,
        layout.sparse_sources[is_coefficient] - len(layout.offset),
        abs(layout.sparse_values[is_coefficient]),
    )
    return np.where(magnitudes > 0, magnitudes, 1.0)


def compute_weighted_squares(
    layout: Layout, weights: FloatArray, coefficient_count: int
) -> FloatArray:
    """Return sum(weights * column^2) over the predictor, for the column of each coefficient."""
    theta_start = len(layout.offset)
    squares = weights[layout.sparse_targets] * layout.sparse_values**2
    sums = np.bincount(layout.sparse_sources, squares, theta_start + coefficient_count)[
        theta_start:
    ].astype(float)
    for panel in layout.panels:
        columns, target_start = _get_panel_columns(panel, layout.values), panel["target_start"]
        panel_sums = sums[panel["coefficient_start"] :][: panel["width"]]
        if target_start < len(weights):
            panel_sums += np.einsum(
                "ji,ji,i->j", columns, columns, weights[target_start:][: panel["height"]]
            )
            continue
        panel_mask = (layout.sparse_sources >= target_start) & (
            layout.sparse_sources < target_start + panel["height"]
        )
        coordinates = (
            layout.sparse_targets[panel_mask],
            layout.sparse_sources[panel_mask] - target_start,
        )
        basis = csr_array(
            (layout.sparse_values[panel_mask], coordinates), shape=(len(weights), panel["height"])
        )
        panel_sums += ((columns @ (basis.T @ (diags_array(weights) @ basis))) * columns).sum(axis=1)
    return sums
