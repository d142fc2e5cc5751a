"""Array type aliases, and helpers for indexing and allocation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
IndexArray = NDArray[np.uint32]  # unsigned, so that kernels need no check for a negative index


def split_into_blocks(item_count: int, block_size: int) -> list[slice]:
    """Return slices that cover `item_count` items, in blocks of max(`block_size`, 1)."""
    block_size = max(block_size, 1)
    return [slice(start, start + block_size) for start in range(0, item_count, block_size)]


def build_indicator_matrix(group_index: IntArray, group_count: int) -> csr_array:
    """Return the sparse (group_count, rows) indicator matrix, which sums rows by group."""
    return csr_array(
        (np.ones(len(group_index)), (group_index, np.arange(len(group_index)))),
        (group_count, len(group_index)),
    )


def expand_ranges(start: IntArray, stop: IntArray) -> tuple[IntArray, IntArray]:
    """Concatenate the ranges start[i] <= j < stop[i], and return i and j of each element."""
    range_index = np.repeat(np.arange(len(start)), stop - start)
    return range_index, np.arange(len(range_index)) + (stop - np.cumsum(stop - start))[range_index]


def allocate_aligned_zeros(size: int, dtype: type = float) -> NDArray[Any]:
    """Return zeros aligned to a 64-byte cache line, so that no SIMD load spans two lines."""
    buffer: NDArray[Any] = np.zeros(size + 64, dtype)
    return buffer[-buffer.ctypes.data % 64 // buffer.itemsize :][:size]
