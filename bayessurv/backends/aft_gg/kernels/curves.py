"""The survival function, CDF and density of e = log V, for draws of the mixture.

A draw is a weighted sum of gamma kernels and of F0, the marginal distribution under G0.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.backends.aft_gg.kernels.gamma import compute_log_tails
from bayessurv.numerics.jit import entry, kernel
from bayessurv.numerics.vector_math import compute_exp

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

SURVIVAL, CDF, DENSITY = (np.int64(curve) for curve in range(3))
NO_ATOM = np.int64(-1)

_DRAWS_PER_BATCH = 8  # consecutive draws occupy one cache line
_NODE_SPACING = 0.25  # in sds of the narrowest kernel
_MAX_NODES = 8192
_MAX_NODES_PER_POINT = 20
_LOG_DENSITY_CUTOFF = 36.0  # decrease of a kernel's log density beyond which it is omitted
_MIN_INTERPOLATED_VALUE = 1e-6


class MixtureDraws(NamedTuple):
    """The atoms, of shape (draws, atoms), and the weight and location of F0 in each draw.

    `log_odds_coefficients[base_index]` and `log_density_coefficients[base_index]` define cubic
    splines for F0, highest power first, on the `knots[base_index]` of e - log_gamma2.
    """

    weight: FloatArray
    shape: FloatArray
    log_rate: FloatArray
    base_weight: FloatArray
    log_gamma2: FloatArray
    base_index: IntArray
    knots: FloatArray
    log_odds_coefficients: FloatArray
    log_density_coefficients: FloatArray


def build_mixture_draws(
    draws: Sequence[FloatArray], base_index: IntArray, splines: Sequence[tuple[PPoly, PPoly]]
) -> MixtureDraws:
    """Build the mixtures from their first five fields, `draws`, and base_measure.py's `splines`."""
    tables = zip(
        *((log_odds.x, log_odds.c.T, log_density.c.T) for log_odds, log_density in splines),
        strict=True,
    )
    draw_fields, spline_fields = (
        [np.array(x, float, order="C") for x in arrays] for arrays in (draws, tables)
    )
    return MixtureDraws._make([*draw_fields, np.array(base_index, np.int64), *spline_fields])


@kernel
def _find_cell(knots: FloatArray, u: float) -> int:
    low, high = 0, len(knots) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if knots[middle] <= u else (low, middle)
    return low


@kernel
def _evaluate_cubic(c: FloatArray, u: float) -> tuple[float, float, float]:
    """Return the value and the first two derivatives at `u` of the cubic with coefficients `c`."""
    value = ((c[0] * u + c[1]) * u + c[2]) * u + c[3]
    return value, (3.0 * c[0] * u + 2.0 * c[1]) * u + c[2], 6.0 * c[0] * u + 2.0 * c[1]


@kernel
def _compute_tail_probability(log_odds: float, curve: np.int64) -> float:
    return 1.0 / (1.0 + math.exp(log_odds if curve == SURVIVAL else -log_odds))


@kernel
def _sum_atoms(
    mixtures: MixtureDraws, draw: int, error: float, curve: np.int64, excluded_atom: np.int64
) -> float:
    """Return the weighted sum of `curve` at `error` over the atoms other than `excluded_atom`."""
    total = 0.0
    for j in range(mixtures.weight.shape[1]):
        if mixtures.weight[draw, j] > 0.0 and j != excluded_atom:
            shape, y = mixtures.shape[draw, j], min(error + mixtures.log_rate[draw, j], 700.0)
            log_value = shape * y - math.exp(y) - math.lgamma(shape)
            if curve != DENSITY:
                log_cdf, log_survival = compute_log_tails(shape, y, log_value)
                log_value = log_survival if curve == SURVIVAL else log_cdf
            total += mixtures.weight[draw, j] * math.exp(log_value)
    return total


@kernel
def _tabulate_curve(
    mixtures: MixtureDraws,
    draw: int,
    low: float,
    step: float,
    node_count: int,
    curve: np.int64,
    table: FloatArray,
) -> None:
    """Write `curve` and its first two derivatives, in units of `step`, to rows 0 to 2 of `table`.

    Only densities are evaluated at the nodes. The Euler-Maclaurin formula integrates them to a tail
    probability.
    """
    f, first, second, third, x, value = table[0], table[1], table[2], table[3], table[4], table[5]
    for k in range(node_count):
        f[k] = first[k] = second[k] = third[k] = 0.0
    for j in range(mixtures.weight.shape[1]):
        if mixtures.weight[draw, j] == 0.0:
            continue
        shape, origin = mixtures.shape[draw, j], low + mixtures.log_rate[draw, j]
        radius = math.sqrt(2.0 * _LOG_DENSITY_CUTOFF / shape) + _LOG_DENSITY_CUTOFF / shape
        left = (math.log(shape) - radius - origin) / step
        right = (math.log(shape) + math.log1p(radius) - origin) / step + 2.0
        start = np.uint64(min(max(left, 0.0), node_count))
        stop = np.uint64(min(max(right, 0.0), node_count))
        log_normaliser = math.log(mixtures.weight[draw, j]) - math.lgamma(shape)
        for i in range(start, stop):
            table[6, i] = origin + step * i
        compute_exp(table[6, start:stop], x[start:stop])
        for i in range(start, stop):
            table[6, i] = log_normaliser + shape * table[6, i] - x[i]
        compute_exp(table[6, start:stop], value[start:stop])
        for i in range(start, stop):
            slope, curvature = step * (shape - x[i]), step * step * x[i]
            f[i] += value[i]
            first[i] += value[i] * slope
            second[i] += value[i] * (slope * slope - curvature)
            third[i] += value[i] * (slope * (slope * slope - 3.0 * curvature) - step * curvature)
    sign = -step if curve == SURVIVAL else step
    end = node_count - 1 if curve == SURVIVAL else 0
    tail = 0.0 if curve == DENSITY else _sum_atoms(mixtures, draw, low + step * end, curve, NO_ATOM)
    base_index, weight = mixtures.base_index[draw], mixtures.base_weight[draw]
    knots, shift = mixtures.knots[base_index], low - mixtures.log_gamma2[draw]
    cell = _find_cell(knots, shift + step * end)
    for step_count in range(node_count):
        k = abs(end - step_count)
        u = min(max(shift + step * k, knots[0]), knots[-1])
        while u > knots[cell + 1]:
            cell += 1
        while u < knots[cell]:
            cell -= 1
        log_density, slope, curvature = _evaluate_cubic(
            mixtures.log_density_coefficients[base_index, cell], u - knots[cell]
        )
        density = weight * math.exp(log_density)
        total_density, total_slope = f[k] + density, first[k] + step * slope * density
        if curve == DENSITY:
            f[k], first[k] = total_density, total_slope
            second[k] += step * step * (slope * slope + curvature) * density
        else:
            correction = sign * (third[k] / 720.0 - first[k] / 12.0)
            tail += 0.5 * step * f[k] if step_count else -correction
            base_tail = weight * _compute_tail_probability(
                _evaluate_cubic(mixtures.log_odds_coefficients[base_index, cell], u - knots[cell])[
                    0
                ],
                curve,
            )
            f[k], tail = tail + correction + base_tail, tail + 0.5 * step * f[k]
            first[k], second[k] = sign * total_density, sign * total_slope


@kernel
def _fit_quintics(table: FloatArray, node_count: int, out: FloatArray) -> None:
    """Write the quintic Hermite interpolant of each cell to `out`, lowest power first."""
    for k in range(node_count - 1):
        value, first, half_second = table[0, k], table[1, k], 0.5 * table[2, k]
        a = table[0, k + 1] - value - first - half_second
        b, c = table[1, k + 1] - first - 2.0 * half_second, 0.5 * table[2, k + 1] - half_second
        out[k, 0], out[k, 1], out[k, 2] = value, first, half_second
        out[k, 3], out[k, 4] = 10.0 * a - 4.0 * b + c, 7.0 * b - 15.0 * a - 2.0 * c
        out[k, 5] = 6.0 * a - 3.0 * b + c


@entry
def evaluate_mixture_curve(
    mixtures: MixtureDraws,
    error: FloatArray,
    low: FloatArray,
    high: FloatArray,
    curve: int,
    out: FloatArray,
) -> None:
    """Write `curve` at the (points, draws) array `error` to `out`.

    Errors between a draw's `low` and `high` are interpolated in a table, with an accuracy of about
    1e-7. Small values, and draws with too few points to justify a table, are evaluated directly.
    """
    point_count, draw_count = error.shape
    node_capacity = min(_MAX_NODES, _MAX_NODES_PER_POINT * point_count)
    table, quintics = np.empty((7, node_capacity)), np.empty((_DRAWS_PER_BATCH, node_capacity, 6))
    scales, curve_code = np.empty(_DRAWS_PER_BATCH), np.int64(curve)
    for batch_start in range(0, draw_count, _DRAWS_PER_BATCH):
        batch_size = min(_DRAWS_PER_BATCH, draw_count - batch_start)
        for k in range(batch_size):
            draw, max_shape = batch_start + k, 0.0
            for j in range(mixtures.weight.shape[1]):
                max_shape = max(
                    max_shape, mixtures.shape[draw, j] if mixtures.weight[draw, j] > 0.0 else 0.0
                )
            scale = math.sqrt(max_shape + 6.0) / _NODE_SPACING
            node_count = (high[draw] - low[draw]) * scale + 2.5
            scales[k] = scale if 0.0 < node_count <= node_capacity else 0.0
            if scales[k]:
                _tabulate_curve(
                    mixtures, draw, low[draw], 1.0 / scale, int(node_count), curve_code, table
                )
                _fit_quintics(table, int(node_count), quintics[k])
        for i in range(point_count):
            for k in range(batch_size):
                draw, value = batch_start + k, 0.0
                e = error[i, draw]
                if scales[k] and low[draw] <= e <= high[draw]:
                    u = (e - low[draw]) * scales[k]
                    cell = np.uint64(u)
                    u -= cell
                    value = (quintics[k, cell, 5] * u + quintics[k, cell, 4]) * u + quintics[
                        k, cell, 3
                    ]
                    value = ((value * u + quintics[k, cell, 2]) * u + quintics[k, cell, 1]) * u
                    value += quintics[k, cell, 0]
                if value < _MIN_INTERPOLATED_VALUE:
                    value = _evaluate_directly(mixtures, draw, e, curve_code, NO_ATOM)
                out[i, draw] = value


@kernel
def _evaluate_directly(
    mixtures: MixtureDraws, draw: int, error: float, curve: np.int64, excluded_atom: np.int64
) -> float:
    if math.isnan(error):
        return error
    if math.isinf(error):
        return 1.0 if curve == (SURVIVAL if error < 0.0 else CDF) else 0.0
    base_index, knots = mixtures.base_index[draw], mixtures.knots[mixtures.base_index[draw]]
    u = min(max(error - mixtures.log_gamma2[draw], knots[0]), knots[-1])
    cell = _find_cell(knots, u)
    value = _evaluate_cubic(
        (mixtures.log_density_coefficients if curve == DENSITY else mixtures.log_odds_coefficients)[
            base_index, cell
        ],
        u - knots[cell],
    )[0]
    value = math.exp(value) if curve == DENSITY else _compute_tail_probability(value, curve)
    return (
        _sum_atoms(mixtures, draw, error, curve, excluded_atom)
        + float(mixtures.base_weight[draw]) * value
    )


@entry
def evaluate_mixture_points(
    mixtures: MixtureDraws,
    error: FloatArray,
    draw_index: IntArray,
    excluded_atom: IntArray,
    curve: int,
    out: FloatArray,
) -> None:
    """Evaluate each `error` under its `draw_index`, without its `excluded_atom` (or NO_ATOM)."""
    for i in range(len(error)):
        out[i] = _evaluate_directly(
            mixtures, draw_index[i], error[i], np.int64(curve), excluded_atom[i]
        )
