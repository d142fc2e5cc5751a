"""A surrogate of the mixture likelihood, whose cost does not grow with the number of rows.

Rows with the same kind of censoring and nearly the same residual form a bin. The bin is one
weighted row of a tile, at the mean of their residuals.
"""

import math

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.kernels.row_tile import MAX_TILE_ROWS, ROW_STOP, finalise_tile
from bayessurv.backends.aft_gg.kernels.state import (
    BIN_CELLS,
    BIN_KINDS,
    JUMP,
    MIN_JUMP,
    PROPOSAL_STOP,
    GammaMixtureLikelihood,
    JumpMeasure,
)
from bayessurv.numerics.jit import inlined, kernel
from bayessurv.numerics.vector_math import add_scaled

_RIGHT_CENSORED, _LEFT_CENSORED = BIN_KINDS - 2, BIN_KINDS - 1  # other kinds are interval widths
_BITS_OF_SQRT_HALF = np.sqrt(0.5).view(np.int64)


@inlined
def load_bins(likelihood: GammaMixtureLikelihood, eta: FloatArray, bin_width: float) -> None:
    """Fill the tile with bins of `bin_width`, doubled until the bins fit."""
    for _ in range(64):
        if _fill_bins(likelihood, eta, bin_width):
            return
        bin_width *= 2.0


@kernel
def _fill_bins(likelihood: GammaMixtureLikelihood, eta: FloatArray, bin_width: float) -> bool:
    """Return whether the bins fit in the tile. An interval narrower than a bin counts as exact.

    The rows are sorted by the width of their intervals, so the bins are in the order of a tile.
    """
    work, measure, tile = likelihood.work, likelihood.work.measure, likelihood.work.measure.tile
    exact_stop = interval_stop = bin_count = 0
    is_complete = True
    for i in range(len(work.label)):
        row_eta = eta[likelihood.predictor_index[i]]
        lower, upper = likelihood.lower[i] - row_eta, likelihood.upper[i] - row_eta
        if work.jump[work.label[i]] < MIN_JUMP or (lower == -math.inf and upper == math.inf):
            continue
        if upper == math.inf:
            kind, position = _RIGHT_CENSORED, lower
        elif lower == -math.inf:
            kind, position = _LEFT_CENSORED, upper
        else:
            kind = int(
                min((likelihood.upper[i] - likelihood.lower[i]) / bin_width, _RIGHT_CENSORED - 1)
            )
            position = lower if kind else 0.5 * (lower + upper)
        key = kind * BIN_CELLS + math.floor(position / bin_width) % BIN_CELLS
        r = measure.bin_of_key[key]
        if r >= bin_count or measure.key_of_bin[r] != key:  # the entry is from an earlier call
            if bin_count == MAX_TILE_ROWS:
                is_complete = False
                break
            r, bin_count = bin_count, bin_count + 1
            measure.bin_of_key[key], measure.key_of_bin[r] = r, key
            exact_stop, interval_stop = (
                exact_stop + (kind == 0),
                interval_stop + (kind < _RIGHT_CENSORED),
            )
            tile.log_v[r] = tile.log_v[MAX_TILE_ROWS + r] = tile.weight[r] = 0.0
            tile.sign[r] = -1.0 if kind == _LEFT_CENSORED else 1.0
        tile.log_v[r] += position
        tile.log_v[MAX_TILE_ROWS + r] += upper
        tile.weight[r] += 1.0
    for r in range(bin_count):
        tile.log_v[r] /= tile.weight[r]
        tile.log_v[MAX_TILE_ROWS + r] /= tile.weight[r]
    finalise_tile(tile, exact_stop, interval_stop, bin_count)
    return is_complete


@kernel
def compute_binned_log_likelihood(measure: JumpMeasure) -> float:
    """Return the log-likelihood of the bins under the proposal, from `measure.probabilities`."""
    total = measure.total[: measure.tile.stops[ROW_STOP]]
    for r in range(len(total)):
        total[r] = 1e-200
    for j in range(measure.counts[PROPOSAL_STOP]):
        if not measure.is_removed[j]:
            add_scaled(measure.atoms[j, JUMP], measure.probabilities[j, : len(total)], total)
    return _sum_approximate_logs(total, measure.tile.weight)


@kernel
def _sum_approximate_logs(x: FloatArray, weight: FloatArray) -> float:
    """Return sum(weight * log(x)) with an error of 1e-7 per log; math.log does not vectorise."""
    total = 0.0
    for r in range(len(x)):
        bits = np.float64(x[r]).view(np.int64)
        exponent = (bits - _BITS_OF_SQRT_HALF) >> 52
        mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
        s = (mantissa - 1.0) / (mantissa + 1.0)
        square = s * s
        series = s * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
        total += weight[r] * (series + np.int32(exponent) * math.log(2.0))
    return total
