"""Coordinate-wise updates, conditional on the labels. Each full conditional is log-concave.

The coordinates are those in which the prior is independent. A single logit cannot be updated alone,
because the null space of the random walk prior is fixed at the pilot density's values.
"""

import math

from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_pgm.weight_updates.state import ARS, WeightUpdateLikelihood
from bayessurv.numerics.jit import kernel
from bayessurv.numerics.random_variates import accept_proposal
from bayessurv.numerics.vector_math import add_scaled, compute_softmax, copy_into, dot

# The columns of `tangents`: a tangent, and its segment of the upper hull.
_ABSCISSA, _HEIGHT, _SLOPE, _END, _MASS = range(5)
_MAX_ATTEMPTS = 200


@kernel
def _evaluate_conditional(
    likelihood: WeightUpdateLikelihood, j: int, label_count: float, shift: float
) -> tuple[float, float]:
    """Return the log density and its derivative, with coordinate `j` moved by `shift`."""
    work, direction = likelihood.work, likelihood.directions[j]
    copy_into(work.logits, work.proposal_logits)
    add_scaled(shift, direction, work.proposal_logits)
    log_total = compute_softmax(work.proposal_logits, work.weights)
    count_projection, x = dot(work.label_counts, direction), work.position[j] + shift
    value = shift * count_projection - label_count * log_total - 0.5 * x * x / work.variance[0]
    slope = count_projection - label_count * dot(work.weights, direction) - x / work.variance[0]
    return value, slope


@kernel
def _draw_by_slice_sampling(
    likelihood: WeightUpdateLikelihood, j: int, label_count: float, width: float, rng: Generator
) -> float:
    """Draw a shift of coordinate `j` by stepping out and shrinkage (Neal 2003)."""
    level = (
        _evaluate_conditional(likelihood, j, label_count, width * 0.0)[0]
        - rng.standard_exponential()
    )
    left = -width * rng.random()
    right = left + width
    while _evaluate_conditional(likelihood, j, label_count, left)[0] > level:
        left -= width
    while _evaluate_conditional(likelihood, j, label_count, right)[0] > level:
        right += width
    for _ in range(_MAX_ATTEMPTS):
        shift = left + (right - left) * rng.random()
        if _evaluate_conditional(likelihood, j, label_count, shift)[0] > level:
            return shift
        left, right = (shift, right) if shift < 0.0 else (left, shift)
    return 0.0


@kernel
def _insert_tangent(
    tangents: FloatArray, tangent_count: int, abscissa: float, height: float, slope: float
) -> None:
    index = tangent_count
    while index > 0 and tangents[index - 1, _ABSCISSA] > abscissa:
        copy_into(tangents[index - 1], tangents[index])
        index -= 1
    tangents[index, _ABSCISSA] = abscissa
    tangents[index, _HEIGHT] = height
    tangents[index, _SLOPE] = slope


@kernel
def _draw_from_hull(
    tangents: FloatArray, tangent_count: int, rng: Generator
) -> tuple[float, float]:
    """Draw x from the exponentiated upper hull of `tangents`; return x and the hull at x."""
    start, max_log_mass = -math.inf, -math.inf
    for t in range(tangent_count):
        tangent, end = tangents[t], math.inf
        if t < tangent_count - 1:
            next_tangent = tangents[t + 1]
            spacing = next_tangent[_ABSCISSA] - tangent[_ABSCISSA]
            height_difference = (
                next_tangent[_HEIGHT] - tangent[_HEIGHT] - next_tangent[_SLOPE] * spacing
            )
            end = tangent[_ABSCISSA] + min(
                max(height_difference / max(tangent[_SLOPE] - next_tangent[_SLOPE], 1e-300), 0.0),
                spacing,
            )
        rate = max(abs(tangent[_SLOPE]), 1e-100)
        peak = tangent[_HEIGHT] + tangent[_SLOPE] * (
            (end if tangent[_SLOPE] > 0.0 else start) - tangent[_ABSCISSA]
        )
        tangent[_MASS] = peak + math.log(-math.expm1(-rate * (end - start)) / rate)
        tangent[_END], start, max_log_mass = end, end, max(max_log_mass, tangent[_MASS])
    total = 0.0
    for t in range(tangent_count):
        total += math.exp(tangents[t, _MASS] - max_log_mass)
        tangents[t, _MASS] = total
    t, threshold = 0, total * rng.random()
    while t < tangent_count - 1 and tangents[t, _MASS] < threshold:
        t += 1
    tangent, start = tangents[t], tangents[t - 1, _END] if t > 0 else -math.inf
    rate = max(abs(tangent[_SLOPE]), 1e-100)
    distance = -math.log1p(rng.random() * math.expm1(-rate * (tangent[_END] - start))) / rate
    x = tangent[_END] - distance if tangent[_SLOPE] > 0.0 else start + distance
    return x, tangent[_HEIGHT] + tangent[_SLOPE] * (x - tangent[_ABSCISSA])


@kernel
def _draw_by_adaptive_rejection(
    likelihood: WeightUpdateLikelihood, j: int, label_count: float, width: float, rng: Generator
) -> float:
    """Draw a shift of coordinate `j` by adaptive rejection sampling (Gilks and Wild 1992).

    The draw is exact. Each rejection adds a tangent to the upper hull.
    """
    tangents, tangent_count = likelihood.work.tangents, 0
    for side in (-1.0, 1.0):
        shift = side * width
        height, slope = _evaluate_conditional(likelihood, j, label_count, shift)
        # The outermost tangents must decrease away from the mode.
        while side * slope >= 0.0:
            shift *= 2.0
            height, slope = _evaluate_conditional(likelihood, j, label_count, shift)
        _insert_tangent(tangents, tangent_count, shift, height, slope)
        tangent_count += 1
    for _ in range(_MAX_ATTEMPTS):
        shift, hull_height = _draw_from_hull(tangents, tangent_count, rng)
        height, slope = _evaluate_conditional(likelihood, j, label_count, shift)
        if accept_proposal(rng, height - hull_height):
            return shift
        if tangent_count < len(tangents) and math.isfinite(height):
            _insert_tangent(tangents, tangent_count, shift, height, slope)
            tangent_count += 1
    return 0.0


@kernel
def update_coordinates(likelihood: WeightUpdateLikelihood, rng: Generator) -> None:
    """Update each coordinate in turn, by adaptive rejection sampling or slice sampling."""
    work, label_count = likelihood.work, 0.0
    for count in work.label_counts:
        label_count += count
    for j in range(len(work.position)):
        direction, information = likelihood.directions[j], 1.0 / work.variance[0]
        mean = dot(work.label_counts, direction) / max(label_count, 1.0)
        for k in range(len(direction)):
            information += work.label_counts[k] * (direction[k] - mean) ** 2
        sd = 1.0 / math.sqrt(information)
        if likelihood.scheme == ARS:
            shift = _draw_by_adaptive_rejection(likelihood, j, label_count, 1.5 * sd, rng)
        else:
            shift = _draw_by_slice_sampling(likelihood, j, label_count, 3.0 * sd, rng)
        work.position[j] += shift
        add_scaled(shift, direction, work.logits)
