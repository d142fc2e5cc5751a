"""The likelihood given the atoms of jumps.py, with labels and censored times integrated out."""

import math

import numpy as np
from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.kernels.gamma import compute_log_probability
from bayessurv.backends.aft_gg.kernels.row_tile import (
    MAX_TILE_ROWS,
    add_slopes,
    fill_probabilities,
    finalise_tile,
)
from bayessurv.backends.aft_gg.kernels.state import (
    ATOM_COUNT,
    JUMP,
    LOG_RATE,
    MIN_JUMP,
    SHAPE,
    GammaMixtureLikelihood,
    JumpMeasure,
)
from bayessurv.numerics.jit import inlined, kernel
from bayessurv.numerics.vector_math import add_scaled, fill_zeros, sum_weighted_logs
from bayessurv.sampler.likelihood import GRADIENT, VALUE

_MIN_TILE_PROBABILITY = 1e-7  # below this, a row needs relative accuracy and is evaluated alone


@inlined
def _load_tile(
    likelihood: GammaMixtureLikelihood,
    eta: FloatArray,
    shift: float,
    start: int,
    size: int,
    exact_count: int,
) -> None:
    """Load `size` rows from `start`, taking those below `exact_count` as exact at their midpoints.

    The rows of small clusters get the weight 0.
    """
    work, tile = likelihood.work, likelihood.work.measure.tile
    for r in range(size):
        i = start + r
        origin = eta[likelihood.predictor_index[i]] - shift
        lower, upper = likelihood.lower[i] - origin, likelihood.upper[i] - origin
        lower = 0.5 * (lower + upper) if i < exact_count else lower
        is_left_censored = lower == -math.inf and upper < math.inf
        tile.log_v[r] = upper if is_left_censored else max(lower, -1e300)
        tile.log_v[MAX_TILE_ROWS + r], tile.sign[r] = upper, -1.0 if is_left_censored else 1.0
        tile.weight[r] = work.jump[work.label[i]] >= MIN_JUMP
    one_sided_start = len(work.label) - len(likelihood.censoring_sign)
    exact_stop = min(max(exact_count - start, 0), size)
    finalise_tile(tile, exact_stop, min(max(one_sided_start - start, 0), size), size)


@kernel
def _evaluate_row(measure: JumpMeasure, r: int, lower: float, upper: float) -> float:
    """Rewrite the results of row `r` accurately, and return the log of their common factor."""
    atoms, max_value = measure.atoms[: measure.counts[ATOM_COUNT]], -1e308
    measure.total[r] = measure.slope[r] = 0.0
    for is_scaled in (False, True):
        for j in range(len(atoms)):
            value, score = compute_log_probability(
                atoms[j, SHAPE], lower + atoms[j, LOG_RATE], upper + atoms[j, LOG_RATE]
            )
            if is_scaled:
                measure.probabilities[j, r] = math.exp(value - max_value)
                measure.total[r] += atoms[j, JUMP] * measure.probabilities[j, r]
                measure.slope[r] += atoms[j, JUMP] * measure.probabilities[j, r] * score
            max_value = max(max_value, value)
    return max_value


@kernel
def _evaluate_tile(
    likelihood: GammaMixtureLikelihood,
    eta: FloatArray,
    shift: float,
    start: int,
    requested: np.int64,
) -> float:
    """Return the log-likelihood of the tile at row `start`, with `shift` added to the log rates.

    Each row's likelihood and its derivative by eta are left in `total` and `slope` of the measure,
    up to a common factor.
    """
    work, measure = likelihood.work, likelihood.work.measure
    size, tile, atoms = (
        min(int(MAX_TILE_ROWS), len(work.label) - start),
        measure.tile,
        measure.atoms,
    )
    # The leapfrog steps need only an approximate gradient, and a density is cheaper.
    exact_count = likelihood.exact_count if requested & VALUE else likelihood.narrow_count
    _load_tile(likelihood, eta, shift, start, size, exact_count)
    total, slope, value = measure.total[:size], measure.slope[:size], 0.0
    fill_zeros(total)
    fill_zeros(slope)
    for j in range(measure.counts[ATOM_COUNT]):
        fill_probabilities(tile, atoms[j, SHAPE], atoms[j, LOG_RATE], measure.probabilities[j])
        add_scaled(atoms[j, JUMP], measure.probabilities[j, :size], total)
        if requested & GRADIENT:
            add_slopes(tile, atoms[j, SHAPE], atoms[j, JUMP], slope)
    for r in range(size):
        if tile.weight[r] > 0.0 and total[r] > _MIN_TILE_PROBABILITY * len(work.label):
            continue
        i = start + r
        origin = eta[likelihood.predictor_index[i]] - shift
        lower, upper = likelihood.lower[i] - origin, likelihood.upper[i] - origin
        if i < exact_count:
            lower = upper = tile.log_v[r]
        if tile.weight[r] > 0.0:
            value += _evaluate_row(measure, r, lower, upper)
        else:
            shape, log_rate = work.shape[work.label[i]], work.log_rate[work.label[i]]
            row_value, slope[r] = compute_log_probability(shape, lower + log_rate, upper + log_rate)
            value, total[r] = value + row_value, 1.0
    return value + sum_weighted_logs(total, tile.weight)


@kernel
def compute_mixture_log_likelihood(
    likelihood: GammaMixtureLikelihood,
    eta: FloatArray,
    shift: float,
    gradient: FloatArray,
    requested: np.int64,
) -> tuple[float, float]:
    """Return the log-likelihood with `shift` added to the log rates, and its derivative by `shift`.

    If `requested & GRADIENT`, the derivative by eta is added to `gradient`.
    """
    measure, row_count = likelihood.work.measure, len(likelihood.predictor_index)
    value = shift_gradient = 0.0
    for start in range(0, row_count, MAX_TILE_ROWS):
        value += _evaluate_tile(likelihood, eta, shift, start, requested)
        if requested & GRADIENT:
            predictor_index = likelihood.predictor_index[start : start + MAX_TILE_ROWS]
            for r in range(len(predictor_index)):
                score = measure.slope[r] / measure.total[r]
                gradient[predictor_index[r]] += score
                shift_gradient -= score
    return value, shift_gradient


@kernel
def draw_atom_labels(likelihood: GammaMixtureLikelihood, eta: FloatArray, rng: Generator) -> float:
    """Draw each row's atom, or -1 for a row of a small cluster. Return the log-likelihood."""
    measure, value = likelihood.work.measure, 0.0
    for start in range(0, len(likelihood.predictor_index), MAX_TILE_ROWS):
        value += _evaluate_tile(likelihood, eta, np.float64(0.0), start, VALUE)
        label, remaining = likelihood.work.atom_label[start : start + MAX_TILE_ROWS], measure.total
        for r in range(len(label)):
            label[r], remaining[r] = 0, remaining[r] * rng.random()
        for j in range(measure.counts[ATOM_COUNT] - 1):
            jump, probability = measure.atoms[j, JUMP], measure.probabilities[j]
            for r in range(len(label)):
                remaining[r] -= jump * probability[r]
                label[r] += remaining[r] >= 0.0
        for r in range(len(label)):
            label[r] = label[r] if measure.tile.weight[r] > 0.0 else -1
    return value
