"""The default prior of the mixture: fixed kernels, and a random walk on their logit hazards.

The hazard of a kernel is its weight divided by that of it and all later kernels. Under censoring,
the likelihood nearly factorises over hazards, and those beyond the follow-up keep their prior. Log
weights would instead lie on a curved ridge, because the data fix only the hidden weights' sum.
The weights alone determine the error's location and scale: a separate intercept and scale would
duplicate them, and give the posterior several modes.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_pgm.error_grid import compute_kernel_likelihood, fit_weights
from bayessurv.model.pilot_fit import ResidualIntervals
from bayessurv.terms.splines import decompose_random_walk, diagonalise_information

_SD_PER_SPACING = 2 / 3
_SPACING_GROWTH = 0.4  # the increase of the spacing per unit of distance from the bulk
_FENCE_QUANTILE, _FENCE_FACTOR = 0.1, 0.55  # the bulk of a normal error ends at 2.7 sd
_MIN_WIDTH_FACTOR = 6.0  # the bulk is at least this many sds, over the root of the event count
_MAX_SPAN_PER_WIDTH = 500.0
_MARGIN_PER_WIDTH, _HIDDEN_TAIL_SDS = 0.3, 4.0
_ROUNDING_STEPS_PER_WIDTH = 8
_LOGISTIC_SCALE = np.sqrt(3) / np.pi  # for an sd of 1


class HazardGrid(NamedTuple):
    """The kernels, and logit hazards `origin + trend_basis @ c + walk_basis @ u`.

    `trend_basis` has the level and the slope, and the entries of u are iid a priori.
    """

    means: FloatArray
    sds: FloatArray
    origin: FloatArray
    trend_basis: FloatArray
    walk_basis: FloatArray


def convert_hazard_logits(logits: FloatArray) -> FloatArray:
    """Return the weights, which have one more entry than `logits` along the last axis."""
    ones = np.ones((*logits.shape[:-1], 1))
    remainder = np.cumprod(np.concatenate([ones, expit(-logits)], axis=-1), axis=-1)
    return np.asarray(remainder * np.concatenate([expit(logits), ones], axis=-1))


def build_hazard_grid(
    kernel_count: int, residuals: ResidualIntervals, event_count: float
) -> HazardGrid:
    """Place the kernels evenly over the bulk of the events, and ever wider apart beyond it."""
    first, bulk_start, bulk_stop, last = _find_limits(residuals, event_count)

    def compute_tail_counts(spacing: float) -> FloatArray:
        distances = np.array([bulk_start - first, last - bulk_stop])
        return np.asarray(np.log1p(_SPACING_GROWTH * distances / spacing) / _SPACING_GROWTH)

    width = bulk_stop - bulk_start
    spacing = brentq(
        lambda spacing: width / spacing + compute_tail_counts(spacing).sum() - (kernel_count - 1),
        width / kernel_count,
        last - first,
    )
    steps = np.arange(kernel_count) - compute_tail_counts(spacing)[0]
    bulk_steps = np.clip(steps, 0, width / spacing)
    growth = np.exp(_SPACING_GROWTH * abs(steps - bulk_steps))
    means = bulk_start + spacing * (
        bulk_steps + np.sign(steps - bulk_steps) * (growth - 1) / _SPACING_GROWTH
    )
    spacings = spacing * growth
    sds = _SD_PER_SPACING * spacing * np.maximum(growth * np.exp(-_SPACING_GROWTH / 2), 1.0)

    # The hazards of a logistic error. Evenly spaced positions give an early outlier some weight.
    positions = np.maximum(means, bulk_start + spacing * steps)
    origin = (np.log(spacings / _LOGISTIC_SCALE) + log_expit(positions / _LOGISTIC_SCALE))[:-1]
    information = _estimate_information(means, sds, convert_hazard_logits(origin), residuals)
    diagonal = information.diagonal() + 1e-3 * information.diagonal().max() + 1e-100
    trend_basis, walk_basis = decompose_random_walk(np.diag(diagonal / diagonal.sum()), 2)
    walk_basis = diagonalise_information(walk_basis, information, trend_basis)
    return HazardGrid(means, sds, origin, trend_basis, walk_basis)


def _find_limits(
    residuals: ResidualIntervals, event_count: float
) -> tuple[float, float, float, float]:
    """Return the first kernel mean, the limits of the bulk of the events, and the last mean."""
    lower, upper, weight = residuals
    is_event = np.isfinite(upper)
    events = np.where(np.isfinite(lower), (lower + upper) / 2, upper)[is_event]
    low, high = np.quantile(
        events,
        [_FENCE_QUANTILE, 1 - _FENCE_QUANTILE],
        weights=weight[is_event],
        method="inverted_cdf",
    )
    start = max(events.min(), low - _FENCE_FACTOR * (high - low))
    stop = min(events.max(), high + _FENCE_FACTOR * (high - low))
    lowest = events.min() if np.isfinite(lower).all() else min(events.min(), -_HIDDEN_TAIL_SDS)
    highest = max(events.max(), lower.max())
    width = max(
        stop - start,
        _MIN_WIDTH_FACTOR / np.sqrt(max(event_count, 1.0)),
        (max(highest, _HIDDEN_TAIL_SDS) - lowest) / _MAX_SPAN_PER_WIDTH,
    )
    start, stop = (start + stop - width) / 2, (start + stop + width) / 2
    margin = _MARGIN_PER_WIDTH * width
    last = max(max(highest, stop) + margin, _HIDDEN_TAIL_SDS)
    # An export keeps the kernels, and exact limits would reveal the most extreme times.
    resolution = 2.0 ** np.floor(np.log2(width / _ROUNDING_STEPS_PER_WIDTH))
    limits = np.array([min(lowest, start) - margin, start, stop, last])
    first, start, stop, last = (resolution * np.round(limits / resolution)).tolist()
    return first, start, stop, last


def _estimate_information(
    means: FloatArray, sds: FloatArray, initial_weights: FloatArray, residuals: ResidualIntervals
) -> FloatArray:
    """Return the Fisher information in the logit hazards, at approximate weights."""
    kernel_likelihood = compute_kernel_likelihood(means, sds, residuals)
    weights = fit_weights(kernel_likelihood, residuals.weight, initial_weights)
    membership = kernel_likelihood * weights / (kernel_likelihood @ weights)[:, None]
    hazards = weights / np.cumsum(weights[::-1])[::-1]
    scores = (membership - hazards * np.cumsum(membership[:, ::-1], axis=1)[:, ::-1])[:, :-1]
    return np.asarray(scores.T @ (residuals.weight[:, None] * scores))
