"""The likelihood of a tile of rows under one gamma kernel, with censored times integrated out."""

import math
from typing import NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.backends.aft_gg.kernels.gamma import compute_log_tails
from bayessurv.numerics.jit import kernel
from bayessurv.numerics.vector_math import compute_exp, fill_zeros

MAX_TILE_ROWS = np.int64(256)
# Indices into `RowTile.stops`.
EXACT_STOP, INTERVAL_STOP, ROW_STOP = (np.int64(index) for index in range(3))

_MIN_LOG_DENSITY = -300.0  # avoids subnormal products, which are slow
_MAX_SERIES_SHAPE = 1e4


class RowTile(NamedTuple):
    """Exact rows, then interval-censored rows, then rows that are censored on one side.

    `log_v` holds each row's log error or bound, followed by the upper bounds of the intervals.
    `sign` is 1 if the error exceeds the row's bound, and -1 otherwise. The rest is scratch.
    """

    stops: IntArray
    log_v: FloatArray
    sign: FloatArray
    weight: FloatArray
    v: FloatArray
    x: FloatArray
    density: FloatArray
    survival: FloatArray


def create_row_tile() -> RowTile:
    arrays = (np.zeros(2 * MAX_TILE_ROWS) for _ in RowTile._fields[1:])
    return RowTile(np.zeros(3, np.int64), *arrays)


@kernel
def finalise_tile(
    tile: RowTile, exact_stop: int | np.int64, interval_stop: int | np.int64, row_stop: int
) -> None:
    """Prepare a tile in which the upper bound of interval r is at `log_v[MAX_TILE_ROWS + r]`."""
    tile.stops[EXACT_STOP], tile.stops[INTERVAL_STOP] = exact_stop, interval_stop
    tile.stops[ROW_STOP] = row_stop
    for r in range(exact_stop, interval_stop):
        tile.log_v[row_stop + r - exact_stop] = tile.log_v[MAX_TILE_ROWS + r]
    compute_exp(tile.log_v, tile.v[: row_stop + interval_stop - exact_stop])


@kernel
def fill_probabilities(tile: RowTile, shape: float, log_rate: float, out: FloatArray) -> None:
    """Write the density of each exact row's log error, and the probability of each other row.

    A probability has an absolute error of about 1e-12, or 1e-14 times a larger `shape`.
    """
    exact_stop, row_stop = tile.stops[EXACT_STOP], tile.stops[ROW_STOP]
    point_count = row_stop + tile.stops[INTERVAL_STOP] - exact_stop
    rate, log_normaliser = math.exp(log_rate), shape * log_rate - math.lgamma(shape)
    x, density, log_density = tile.x[:point_count], tile.density[:point_count], tile.survival
    for p in range(len(x)):
        scaled = rate * tile.v[p]
        x[p] = scaled if scaled < 1e100 else 1e100
        value = log_normaliser + shape * tile.log_v[p] - x[p]
        log_density[p] = _MIN_LOG_DENSITY if value < _MIN_LOG_DENSITY else value
    compute_exp(log_density, density)
    for r in range(exact_stop):
        out[r] = density[r]
    survival = tile.survival[exact_stop:point_count]
    if shape < _MAX_SERIES_SHAPE:
        _sum_survival_series(shape, x[exact_stop:], density[exact_stop:], survival)
    else:
        for p in range(len(survival)):
            y = min(tile.log_v[exact_stop + p] + log_rate, 700.0)
            survival[p] = math.exp(compute_log_tails(shape, y, survival[p])[1])
    censored, sign = out[exact_stop:row_stop], tile.sign[exact_stop:]
    for r in range(len(censored)):
        censored[r] = survival[r] if sign[r] > 0.0 else 1.0 - survival[r]
    upper_survival = survival[len(censored) :]
    for r in range(len(upper_survival)):
        censored[r] = abs(censored[r] - upper_survival[r])


@kernel
def _sum_survival_series(shape: float, x: FloatArray, density: FloatArray, out: FloatArray) -> None:
    """Write 1 - density / shape * sum_k x^k / ((shape + 1) ... (shape + k)) to `out`.

    Horner's rule advances all points by eight terms at a time, so that it vectorises. `x` is
    clipped in place to the value at which the survival function is negligible.
    """
    max_x, max_bits = shape + 7.0 * math.sqrt(shape) + 26.0, np.int64(0)
    for p in range(len(x)):
        x[p] = x[p] if x[p] < max_x else max_x
        # Positive doubles are ordered like their bits, and an integer maximum vectorises.
        max_bits = max(max_bits, np.float64(x[p] if x[p] < max_x else 0.0).view(np.int64))
    largest_x = np.int64(max_bits).view(np.float64)
    term_count = max(largest_x + 7.0 * math.sqrt(largest_x) + 8.0 - shape, 0.0)
    fill_zeros(out)
    for block in range(int(term_count / 8.0), -1, -1):
        a = shape + 8.0 * block
        c7 = a + 8.0
        c6 = c7 * (a + 7.0)
        c5 = c6 * (a + 6.0)
        c4 = c5 * (a + 5.0)
        c3 = c4 * (a + 4.0)
        c2 = c3 * (a + 3.0)
        c1 = c2 * (a + 2.0)
        inverse = 1.0 / (c1 * (a + 1.0))
        for p in range(len(x)):
            u = x[p]
            high = c4 + u * (c5 + u * (c6 + u * (c7 + u * out[p])))
            out[p] = 1.0 + inverse * u * (c1 + u * (c2 + u * (c3 + u * high)))
    for p in range(len(x)):
        out[p] = abs(1.0 - density[p] * out[p] / shape) if x[p] < max_x else 0.0


@kernel
def add_slopes(tile: RowTile, shape: float, factor: float, out: FloatArray) -> None:
    """Add `factor` times the derivative by eta of the last result of `fill_probabilities`."""
    exact_stop, row_stop = tile.stops[EXACT_STOP], tile.stops[ROW_STOP]
    for r in range(exact_stop):
        out[r] += factor * tile.density[r] * (tile.x[r] - shape)
    censored, sign = out[exact_stop:row_stop], tile.sign[exact_stop:]
    density, upper_density = tile.density[exact_stop:], tile.density[row_stop:]
    for r in range(len(censored)):
        censored[r] += factor * sign[r] * density[r]
    for r in range(tile.stops[INTERVAL_STOP] - exact_stop):
        censored[r] -= factor * upper_density[r]
