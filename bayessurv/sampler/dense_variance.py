"""The variance that all coefficients of a default spike-and-slab or horseshoe term share.

Such a coefficient is the sum of a sparse and a dense component, both normal given their variances.
The chain stores only the sum. The variance updates draw the components given that sum, condition
on them, and discard them.
"""

import math

from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.numerics.jit import inlined, kernel
from bayessurv.numerics.random_variates import accept_proposal
from bayessurv.numerics.vector_math import accumulate_log, add_scaled, copy_into, fill_zeros
from bayessurv.sampler.likelihood import VALUE, Likelihood, compute_log_likelihood
from bayessurv.sampler.linear_map import Layout, apply_column
from bayessurv.sampler.variance_updates import (
    DENSE,
    FIXED,
    PackedPriors,
    VarianceState,
    compute_log_scale_prior,
    draw_log_scale,
)
from bayessurv.sampler.workspace import SamplerWorkspace

_RESCALING_STEP_COUNT = 2
_MARGINAL_STEP_SIZES = (3.0, 1.5, 0.75)  # on the scale of the log variance


@kernel
def get_dense_variance(priors: PackedPriors, state: VarianceState, term_index: int) -> float:
    """Return the variance of the dense component of a sparse term, or 0 if it has none."""
    if term_index + 1 < len(priors.terms) and priors.terms[term_index + 1].mixing == DENSE:
        return math.exp(state.log_scale[term_index + 1])
    return 0.0


@kernel
def _compute_log_marginal(
    priors: PackedPriors, state: VarianceState, term_index: int, theta: FloatArray
) -> float:
    """Return the log density of a sparse term's coefficients in `theta`, given all variances."""
    term, dense_variance = priors.terms[term_index], get_dense_variance(priors, state, term_index)
    term_precision, log_density, product = math.exp(-state.log_scale[term_index]), 0.0, 1.0
    x, fixed_precision = theta[term.start : term.stop], priors.fixed_precision[term.start :]
    weight = state.weight[term.start + term.weight_offset :]
    base_precision = priors.base_precision[term.start + term.weight_offset :]
    for j in range(len(x)):
        precision = fixed_precision[j] + term_precision * weight[j]
        precision *= base_precision[j] / (base_precision[j] + precision * dense_variance)
        log_density -= 0.5 * precision * x[j] * x[j]
        log_density, product = accumulate_log(log_density, product, precision, weight=0.5)
    return log_density + 0.5 * math.log(product)


@kernel
def update_scales_marginally(
    priors: PackedPriors, state: VarianceState, term_index: int, theta: FloatArray, rng: Generator
) -> None:
    """Update the dense variance and a horseshoe's global scale by Metropolis, given only `theta`.

    A component nearly determines its own scale, even where the other component dominates the sum.
    """
    current = _compute_log_marginal(priors, state, term_index, theta)
    for t in range(term_index, term_index + 2):
        term = priors.terms[t]
        if term.scale_prior == FIXED:
            continue
        for step_size in _MARGINAL_STEP_SIZES:
            old_log_scale = state.log_scale[t]
            state.log_scale[t] += step_size * rng.standard_normal()
            proposed = _compute_log_marginal(priors, state, term_index, theta)
            log_prior_ratio = (
                compute_log_scale_prior(term, state.log_scale[t])[0]
                - compute_log_scale_prior(term, old_log_scale)[0]
            )
            if accept_proposal(rng, proposed - current + log_prior_ratio):
                current = proposed
            else:
                state.log_scale[t] = old_log_scale


@kernel
def split_coefficients(
    priors: PackedPriors,
    state: VarianceState,
    term_index: int,
    theta: FloatArray,
    sparse_components: FloatArray,
    rng: Generator,
) -> None:
    """Draw the `sparse_components` of a term, and then its dense variance given the remainders."""
    term, dense_variance = priors.terms[term_index], get_dense_variance(priors, state, term_index)
    term_precision, square_sum = math.exp(-state.log_scale[term_index]), 0.0
    x, out = theta[term.start : term.stop], sparse_components[term.start :]
    fixed_precision = priors.fixed_precision[term.start :]
    weight = state.weight[term.start + term.weight_offset :]
    base_precision = priors.base_precision[term.start + term.weight_offset :]
    for j in range(len(x)):
        out[j] = rng.standard_normal()
    for j in range(len(x)):
        dense_precision = base_precision[j] / dense_variance
        variance = 1.0 / (dense_precision + fixed_precision[j] + term_precision * weight[j])
        out[j] = x[j] * dense_precision * variance + math.sqrt(variance) * out[j]
        square_sum += base_precision[j] * (x[j] - out[j]) ** 2
    state.log_scale[term_index + 1] = draw_log_scale(
        priors.terms[term_index + 1], state.log_scale[term_index + 1], square_sum, 0.0, rng
    )


@inlined
def rescale_dense_components(
    likelihood: Likelihood,
    layout: Layout,
    priors: PackedPriors,
    information: FloatArray,
    workspace: SamplerWorkspace,
    state: VarianceState,
    dense_index: int,
    sparse_components: FloatArray,
    current_log_likelihood: float,
    uses_likelihood: bool,
    rng: Generator,
) -> float:
    """Scale the dense components with their sd, by Metropolis; return the new log-likelihood.

    Many components nearly determine their variance, so this step interweaves the non-centred
    parameterisation (Yu and Meng 2011).
    """
    term, theta_start = priors.terms[dense_index], len(layout.offset)
    theta, predictor = workspace.point[theta_start:], workspace.point[:theta_start]
    dense_predictor, curvature = workspace.proposal_gradient[:theta_start], 0.0
    fill_zeros(dense_predictor)
    for j in range(term.start, term.stop):
        component = theta[j] - sparse_components[j]
        apply_column(layout, j, component, dense_predictor)
        curvature += 0.25 * information[j] * component * component
    factor, prior_curvature = 1.0, max(term.a, 1.0)
    for _ in range(_RESCALING_STEP_COUNT):
        # The proposal's precision follows the conditional curvature in the log variance.
        precision = 0.25 * (prior_curvature + curvature * factor * factor)
        increment = rng.standard_normal() / math.sqrt(precision)
        proposed_factor = factor * math.exp(0.5 * increment)
        reverse_precision = 0.25 * (prior_curvature + curvature * proposed_factor * proposed_factor)
        copy_into(predictor, workspace.proposal)
        add_scaled(proposed_factor - factor, dense_predictor, workspace.proposal)
        proposed_log_likelihood = (
            compute_log_likelihood(likelihood, workspace.proposal, workspace.gradient, VALUE)
            if uses_likelihood
            else 0.0
        )
        log_scale = state.log_scale[dense_index]
        log_ratio = (
            proposed_log_likelihood
            - current_log_likelihood
            + compute_log_scale_prior(term, log_scale + increment)[0]
            - compute_log_scale_prior(term, log_scale)[0]
            + 0.5 * math.log(reverse_precision / precision)
            - 0.5 * (reverse_precision - precision) * increment * increment
        )
        if math.isfinite(proposed_log_likelihood) and accept_proposal(rng, log_ratio):
            factor, current_log_likelihood = proposed_factor, proposed_log_likelihood
            state.log_scale[dense_index] += increment
            copy_into(workspace.proposal[:theta_start], predictor)
    for j in range(term.start, term.stop):
        theta[j] += (factor - 1.0) * (theta[j] - sparse_components[j])
    return current_log_likelihood
