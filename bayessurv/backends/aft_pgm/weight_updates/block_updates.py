"""Metropolis-Hastings updates of all coordinates at once, with Gaussian proposals."""

import math

from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_pgm.weight_updates.state import (
    MCONDBLOCK,
    MHMARG,
    WeightUpdateLikelihood,
    compute_log_conditional,
    store_proposal,
)
from bayessurv.numerics.jit import kernel
from bayessurv.numerics.random_variates import accept_proposal
from bayessurv.numerics.vector_math import add_scaled, copy_into, dot, fill_zeros
from bayessurv.sampler.whitening import solve_lower, solve_upper

_RANDOM_WALK_SCALE = 2.38  # divided by sqrt(dimension) (Roberts, Gelman and Gilks 1997)


@kernel
def _compute_conditional_derivatives(
    likelihood: WeightUpdateLikelihood, weights: FloatArray
) -> None:
    """Write the score and information in the logits, conditional on the labels."""
    work, label_count = likelihood.work, 0.0
    for count in work.label_counts:
        label_count += count
    for k in range(len(weights)):
        work.score[k] = work.label_counts[k] - label_count * weights[k]
        for m in range(len(weights)):
            work.information[k, m] = label_count * weights[k] * ((k == m) - weights[m])


@kernel
def _compute_marginal_derivatives(likelihood: WeightUpdateLikelihood) -> None:
    """Write the score and information in the logits, with the labels marginalised.

    The information is the sum of the outer products of the subjects' scores.
    """
    work = likelihood.work
    weights = likelihood.work.weights
    subject_score = likelihood.work.label_counts
    fill_zeros(work.score)
    for k in range(len(weights)):
        fill_zeros(work.information[k])
    for i in range(len(likelihood.frequency)):
        total = dot(weights, work.kernel_likelihood[i])
        for k in range(len(weights)):
            subject_score[k] = weights[k] * (work.kernel_likelihood[i, k] / total - 1.0)
        add_scaled(likelihood.frequency[i], subject_score, work.score)
        for k in range(len(weights) if likelihood.frequency[i] > 0.0 else 0):
            add_scaled(
                likelihood.frequency[i] * subject_score[k], subject_score, work.information[k]
            )


@kernel
def _factorise_precision(likelihood: WeightUpdateLikelihood) -> float:
    """Write the Cholesky factor of the position's precision, in the format of `solve_lower`.

    Return half the log determinant of the precision.
    """
    work, factor, half_log_det = likelihood.work, likelihood.work.cholesky_factor, 0.0
    prior_precision, product = 1.0 / work.variance[0], work.weights
    for i in range(len(factor)):
        for k in range(len(product)):
            product[k] = dot(work.information[k], likelihood.directions[i])
        for j in range(i + 1):
            remainder = dot(product, likelihood.directions[j]) - dot(factor[i, :j], factor[j])
            factor[i, j] = (
                remainder * factor[j, j]
                if j < i
                else 1.0 / math.sqrt(max(remainder, 0.0) + prior_precision)
            )
        half_log_det -= math.log(factor[i, i])
    return half_log_det


@kernel
def _compute_newton_step(
    likelihood: WeightUpdateLikelihood, position: FloatArray
) -> tuple[float, float]:
    """Write `work.newton_step`; return the log density and half the precision's log determinant."""
    work = likelihood.work
    value = compute_log_conditional(likelihood, position)
    if likelihood.scheme == MHMARG:
        _compute_marginal_derivatives(likelihood)
    else:
        _compute_conditional_derivatives(likelihood, work.weights)
    half_log_det = _factorise_precision(likelihood)
    for j in range(len(position)):
        work.newton_step[j] = (
            dot(work.score, likelihood.directions[j]) - position[j] / work.variance[0]
        )
    solve_lower(work.cholesky_factor, work.newton_step)
    solve_upper(work.cholesky_factor, work.newton_step)
    return value, half_log_det


@kernel
def update_by_iwls(
    likelihood: WeightUpdateLikelihood, step_fraction: float, rng: Generator
) -> None:
    """Update by Metropolis-Hastings with an iteratively weighted least squares (IWLS) proposal.

    A `step_fraction` below 1 moves only that fraction of the way to the local Gaussian's mean.
    """
    work, sd = likelihood.work, math.sqrt(step_fraction * (2.0 - step_fraction))
    value, half_log_det = _compute_newton_step(likelihood, work.position)
    for j in range(len(work.noise)):
        work.noise[j] = rng.standard_normal()
    log_ratio = 0.5 * dot(work.noise, work.noise) - half_log_det - value
    solve_upper(work.cholesky_factor, work.noise)
    for j in range(len(work.noise)):
        work.proposal[j] = (
            work.position[j] + step_fraction * work.newton_step[j] + sd * work.noise[j]
        )
    value, half_log_det = _compute_newton_step(likelihood, work.proposal)
    # The reverse proposal's noise is the transposed factor times the reverse displacement.
    fill_zeros(work.noise)
    for i in range(len(work.noise)):
        displacement = (
            work.position[i] - work.proposal[i] - step_fraction * work.newton_step[i]
        ) / sd
        add_scaled(displacement, work.cholesky_factor[i, :i], work.noise)
        work.noise[i] += displacement / work.cholesky_factor[i, i]
    if accept_proposal(rng, log_ratio + value + half_log_det - 0.5 * dot(work.noise, work.noise)):
        store_proposal(work)


@kernel
def update_by_random_walk(likelihood: WeightUpdateLikelihood, rng: Generator) -> None:
    """Take random-walk Metropolis steps, jointly or along each column of the covariance's factor.

    The covariance depends on the label proportions, which stay fixed, so the proposal is symmetric.
    """
    work, dimension, label_count = likelihood.work, len(likelihood.work.position), 0.0
    for count in work.label_counts:
        label_count += count
    for k in range(len(work.label_counts)):
        work.weights[k] = work.label_counts[k] / max(label_count, 1.0)
    _compute_conditional_derivatives(likelihood, work.weights)
    _factorise_precision(likelihood)
    value = compute_log_conditional(likelihood, work.position)
    scale = _RANDOM_WALK_SCALE / math.sqrt(dimension if likelihood.scheme == MCONDBLOCK else 1)
    for column in range(dimension):
        for j in range(dimension):
            is_updated = likelihood.scheme == MCONDBLOCK or j == column
            work.proposal[j] = scale * rng.standard_normal() if is_updated else 0.0
        solve_upper(work.cholesky_factor, work.proposal)
        for j in range(dimension):
            work.proposal[j] += work.position[j]
        proposed_value = compute_log_conditional(likelihood, work.proposal)
        if accept_proposal(rng, proposed_value - value):
            value = proposed_value
            store_proposal(work)


@kernel
def update_variance(likelihood: WeightUpdateLikelihood, rng: Generator) -> None:
    """Draw tau^2 given the position, then propose to rescale both jointly.

    The joint proposal lets the chain leave small values of tau^2.
    """
    work, dimension = likelihood.work, len(likelihood.work.position)
    rate = likelihood.b + 0.5 * dot(work.position, work.position)
    old_variance = work.variance[0] = rate / rng.standard_gamma(likelihood.a + 0.5 * dimension)
    value, log_scale = compute_log_conditional(likelihood, work.position), rng.standard_normal()
    copy_into(work.position, work.proposal)
    for j in range(dimension):
        work.proposal[j] *= math.exp(0.5 * log_scale)
    new_variance = work.variance[0] = old_variance * math.exp(log_scale)
    log_prior_ratio = (
        likelihood.b / old_variance - likelihood.b / new_variance - likelihood.a * log_scale
    )
    if accept_proposal(
        rng, compute_log_conditional(likelihood, work.proposal) - value + log_prior_ratio
    ):
        store_proposal(work)
    else:
        work.variance[0] = old_variance
