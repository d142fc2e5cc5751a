"""Kernels that overwrite the (rows, draws) predictor with the pointwise log-likelihood.

A row's value is its log density or log survival probability. Every default fit with a full
likelihood runs one of these kernels, so each makes a single pass over the array.
"""

from typing import NamedTuple

import numpy as np

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.numerics.jit import entry, kernel
from bayessurv.numerics.vector_math import add_scaled, compute_exp, copy_into, fill_zeros

_TILE_DRAWS = 160  # draws per tile, few enough that their hazard table fits in the CPU cache


class BandedMatrix(NamedTuple):
    """A matrix whose row i is `entries[i]`, starting at column first_column[i]."""

    first_column: IntArray
    entries: FloatArray


@kernel
def _add_row_product(
    matrix: BandedMatrix, row: int, table: FloatArray, start: int | np.int64, out: FloatArray
) -> None:
    """Add matrix[row] @ table[:, start : start + len(out)] to `out`."""
    for k in range(matrix.entries.shape[1]):
        add_scaled(
            matrix.entries[row, k],
            table[matrix.first_column[row] + k, start : start + len(out)],
            out,
        )


@entry
def fill_basis_log_likelihood(
    weights: FloatArray,
    node_basis: BandedMatrix,
    cell_weights: FloatArray,
    rows: IntArray,
    integral: BandedMatrix,
    time_basis: BandedMatrix,
    exact: BoolArray,
    eta: FloatArray,
) -> None:
    """Overwrite eta[rows] for one stratum, whose baseline has the (basis, draws) `weights`.

    `node_basis` is the basis at the quadrature nodes, `cell_weights` their weights by cell, and
    `time_basis` the basis at the rows' times. `integral` multiplies a table that contains, for each
    cell, the hazard at its nodes and the cumulative hazard at its start.
    """
    cell_count, node_count = cell_weights.shape
    table = np.zeros((cell_count * (node_count + 1) + node_count + 1, _TILE_DRAWS))
    work = np.empty((2, _TILE_DRAWS))
    for start in range(0, eta.shape[1], _TILE_DRAWS):
        tile_size = min(_TILE_DRAWS, eta.shape[1] - start)
        total, risk = work[0, :tile_size], work[1, :tile_size]
        for cell in range(cell_count):
            offset = cell * (node_count + 1)
            next_integral = table[offset + 2 * node_count + 1, :tile_size]
            copy_into(table[offset + node_count, :tile_size], next_integral)
            for k in range(node_count):
                fill_zeros(total)
                _add_row_product(node_basis, cell * node_count + k, weights, start, total)
                compute_exp(total, table[offset + k, :tile_size])
                add_scaled(cell_weights[cell, k], table[offset + k, :tile_size], next_integral)
        for i in range(len(rows)):
            values = eta[rows[i], start : start + tile_size]
            event = 1.0 if exact[i] else 0.0
            compute_exp(values, risk)
            fill_zeros(total)
            _add_row_product(integral, i, table, np.int64(0), total)
            for d in range(tile_size):
                values[d] = event * values[d] - total[d] * risk[d]
            if exact[i]:
                _add_row_product(time_basis, i, weights, start, values)


@entry
def fill_weibull_log_likelihood(
    level: FloatArray,
    shape: FloatArray,
    log_factor: FloatArray,
    stratum: IntArray,
    log_time: FloatArray,
    exact: BoolArray,
    eta: FloatArray,
) -> None:
    """Overwrite `eta` for a Weibull baseline.

    log H = level + shape * log_time + eta, and log h = log H + log_factor - log_time.
    """
    cumulative_hazard = np.empty(eta.shape[1])
    for i in range(len(eta)):
        values, s, row_log_time = eta[i], stratum[i], log_time[i]
        for d in range(len(values)):
            values[d] += level[s, d] + shape[s, d] * row_log_time
        compute_exp(values, cumulative_hazard)
        for d in range(len(values)):
            values[d] = (
                values[d] + log_factor[s, d] - row_log_time if exact[i] else 0.0
            ) - cumulative_hazard[d]
