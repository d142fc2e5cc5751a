"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al. 2024).

ArviZ applies PSIS to one subject at a time. This module is vectorised over a block of subjects.
"""

import numpy as np

from bayessurv.arrays import FloatArray

_MIN_TAIL_LENGTH = 5


def compute_psis_loo(log_likelihood: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the PSIS-LOO log predictive density, its unsmoothed estimate, and Pareto k.

    `log_likelihood` is (subjects, draws), and each result is (subjects,).
    """
    draw_count = log_likelihood.shape[1]
    tail_length = int(np.ceil(min(draw_count / 5, 3 * np.sqrt(draw_count))))
    row_minimum = log_likelihood.min(axis=1)
    ratios = np.exp(row_minimum[:, None] - log_likelihood)
    raw_log_density = row_minimum - np.log(ratios.mean(axis=1))
    if tail_length < _MIN_TAIL_LENGTH:
        return raw_log_density, raw_log_density, np.full(len(raw_log_density), np.inf)
    ratios.partition(draw_count - tail_length - 1, axis=1)
    tail, cutoff = np.sort(ratios[:, -tail_length:], axis=1), ratios[:, -tail_length - 1, None]
    with np.errstate(all="ignore"):
        shape, scale = _fit_generalised_pareto(tail - cutoff)
        exponential_quantiles = -np.log1p(-(np.arange(tail_length) + 0.5) / tail_length)
        smoothed_tail = np.minimum(
            cutoff + scale * np.expm1(shape * exponential_quantiles) / shape, 1.0
        )
        # Outside the tail, weight times likelihood is the same for every draw.
        weight_sum = ratios[:, :-tail_length].sum(axis=1) + smoothed_tail.sum(axis=1)
        log_density = row_minimum + np.log(
            (draw_count - tail_length + (smoothed_tail / tail).sum(axis=1)) / weight_sum
        )
    is_finite, has_flat_tail = np.isfinite(log_density), cutoff[:, 0] > 0.5
    pareto_k = np.where(is_finite, shape[:, 0], np.where(has_flat_tail, 0.0, np.inf))
    return np.where(is_finite, log_density, raw_log_density), raw_log_density, pareto_k


def compute_pareto_k_threshold(draw_count: int) -> float:
    """Return the largest Pareto k at which PSIS with `draw_count` draws is reliable."""
    return float(min(1 - 1 / np.log10(max(draw_count, 11)), 0.7))


def _fit_generalised_pareto(excess: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Estimate shape and scale for each sorted row of `excess`, as (rows, 1) arrays.

    The method is that of Zhang and Stephens (2009).
    """
    tail_length = excess.shape[1]
    grid_size = 30 + int(np.sqrt(tail_length))
    grid_offsets = 1 - np.sqrt(grid_size / (np.arange(grid_size) + 0.5))
    grid = 1 / excess[:, -1:] + grid_offsets / (3 * excess[:, int(tail_length / 4 + 0.5) - 1, None])
    shapes = np.column_stack([np.log(1 - b[:, None] * excess).mean(axis=1) for b in grid.T])
    profile_log_likelihood = tail_length * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile_log_likelihood - profile_log_likelihood.max(axis=1, keepdims=True))
    posterior_mean = (weights * grid).sum(axis=1, keepdims=True) / weights.sum(
        axis=1, keepdims=True
    )
    shape = np.log1p(-posterior_mean * excess).mean(axis=1, keepdims=True)
    # A weakly informative prior shrinks the shape towards 0.5.
    return (tail_length * shape + 5) / (tail_length + 10), -shape / posterior_mean
