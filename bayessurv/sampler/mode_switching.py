"""Proposals between the shrunk and unshrunk modes of spike-and-slab and horseshoe posteriors.

Conditional on its coefficient, a local variance almost never changes mode. A mode-switching
proposal therefore marginalises the coefficient under a local Gaussian approximation of the
likelihood. The few proposals that pass this screening stage draw a new coefficient, and are then
accepted or rejected on the exact likelihood (delayed acceptance).
"""

import math

from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.numerics.jit import inlined, kernel
from bayessurv.numerics.random_variates import accept_proposal
from bayessurv.numerics.vector_math import accumulate_log, copy_into
from bayessurv.sampler.dense_variance import get_dense_variance
from bayessurv.sampler.likelihood import VALUE_AND_GRADIENT, Likelihood, compute_log_likelihood
from bayessurv.sampler.linear_map import Layout, apply_column
from bayessurv.sampler.variance_updates import (
    FIXED,
    HORSESHOE,
    SPIKE_AND_SLAB,
    PackedPriors,
    PackedTerm,
    VarianceState,
    compute_log_scale_prior,
    update_weights,
)
from bayessurv.sampler.workspace import SamplerWorkspace

_INTERWEAVING_STEP_COUNT = 3


@kernel
def _propose_local_precision(
    term: PackedTerm, local_precision: float, omega: float, threshold: float, rng: Generator
) -> tuple[float, float]:
    """Return a local precision drawn from the prior in the other mode, and that mode's prior odds.

    A horseshoe's modes meet at `local_precision == threshold`, where the prior precision matches
    the information in the data.
    """
    if term.mixing == SPIKE_AND_SLAB:
        if local_precision == 1.0 / term.v1:
            return 1.0 / term.v0, (1.0 - omega) / omega
        return 1.0 / term.v1, omega / (1.0 - omega)
    # The reciprocal of a half-Cauchy scale is the tangent of a uniform angle.
    unshrunk_angle = math.atan(math.sqrt(threshold))
    shrunk_angle = 0.5 * math.pi - unshrunk_angle
    if local_precision < threshold:
        inverse_scale = math.tan(unshrunk_angle + shrunk_angle * rng.random())
        return inverse_scale * inverse_scale, shrunk_angle / unshrunk_angle
    inverse_scale = math.tan(unshrunk_angle * (1.0 - rng.random()))
    return inverse_scale * inverse_scale, unshrunk_angle / shrunk_angle


@kernel
def _compute_log_bayes_factor(
    natural_parameter: float, information: float, old_precision: float, new_precision: float
) -> float:
    """Return the log Bayes factor of the prior precision `new_precision` to `old_precision`.

    The likelihood of the coefficient b is exp(natural_parameter * b - information * b^2 / 2).
    """
    old_variance = 1.0 / (information + old_precision)
    new_variance = 1.0 / (information + new_precision)
    return 0.5 * (
        math.log(new_precision * new_variance / (old_precision * old_variance))
        + natural_parameter * natural_parameter * (new_variance - old_variance)
    )


@inlined
def propose_mode_switches(
    likelihood: Likelihood,
    layout: Layout,
    priors: PackedPriors,
    information: FloatArray,
    workspace: SamplerWorkspace,
    variances: VarianceState,
    term_index: int,
    uses_likelihood: bool,
    rng: Generator,
) -> float:
    """Propose a mode switch for each variance group of a term; return the new log-likelihood."""
    term, theta_start = priors.terms[term_index], len(layout.offset)
    term_precision = math.exp(-variances.log_scale[term_index])
    dense_variance = get_dense_variance(priors, variances, term_index)
    theta, proposed_theta = workspace.point[theta_start:], workspace.proposal[theta_start:]
    natural_parameters = workspace.proposal_momentum
    current_log_likelihood = (
        compute_log_likelihood(likelihood, workspace.point, workspace.gradient, VALUE_AND_GRADIENT)
        if uses_likelihood
        else 0.0
    )
    # A factor of 0 selects the dot product in `apply_column`.
    zero_factor, predictor = 0.0, workspace.point[:theta_start]
    for g in range(term.group_start, term.group_stop):
        start, stop = priors.group_bounds[g, 0], priors.group_bounds[g, 1]
        base_precision = priors.base_precision[start + term.weight_offset]
        precision_factor = term_precision * base_precision / variances.group_variance[g]
        threshold = (information[start] + 1.0) / precision_factor
        local_precision, prior_odds = _propose_local_precision(
            term, variances.local_precision[g], variances.omega[term_index], threshold, rng
        )
        old_precision = (
            priors.fixed_precision[start] + precision_factor * variances.local_precision[g]
        )
        new_precision = priors.fixed_precision[start] + precision_factor * local_precision
        if dense_variance > 0.0:
            old_precision *= base_precision / (base_precision + old_precision * dense_variance)
            new_precision *= base_precision / (base_precision + new_precision * dense_variance)
        forward_log_odds = backward_log_odds = math.log(prior_odds)
        for j in range(start, stop):
            score = (
                apply_column(layout, j, zero_factor, workspace.gradient) if uses_likelihood else 0.0
            )
            natural_parameters[j] = score + information[j] * theta[j]
            forward_log_odds += _compute_log_bayes_factor(
                natural_parameters[j], information[j], old_precision, new_precision
            )
        # The local Gaussian overstates a large effect. Without a lower bound on the probability of
        # proposing to shrink it, the reverse move to the unshrunk mode would never be accepted.
        forward_screen = (
            max(forward_log_odds, -2.0) if new_precision > old_precision else forward_log_odds
        )
        if not accept_proposal(rng, forward_screen):
            continue

        copy_into(predictor, workspace.proposal)
        for j in range(start, stop):
            variance = 1.0 / (information[j] + new_precision)
            proposed_theta[j] = (
                natural_parameters[j] * variance + math.sqrt(variance) * rng.standard_normal()
            )
            apply_column(layout, j, proposed_theta[j] - theta[j], workspace.proposal)
        proposed_log_likelihood = (
            compute_log_likelihood(
                likelihood, workspace.proposal, workspace.proposal_gradient, VALUE_AND_GRADIENT
            )
            if uses_likelihood
            else 0.0
        )
        log_ratio = proposed_log_likelihood - current_log_likelihood
        for j in range(start, stop):
            curvature = information[j]
            score = (
                apply_column(layout, j, zero_factor, workspace.proposal_gradient)
                if uses_likelihood
                else 0.0
            )
            reverse_parameter = score + curvature * proposed_theta[j]
            backward_log_odds += _compute_log_bayes_factor(
                reverse_parameter, curvature, old_precision, new_precision
            )
            # The terms of the prior and proposal densities that the forward Bayes factor omits.
            log_ratio += (
                0.5
                * (
                    natural_parameters[j] * natural_parameters[j]
                    - reverse_parameter * reverse_parameter
                )
                / (curvature + old_precision)
            )
            log_ratio += (reverse_parameter - 0.5 * curvature * theta[j]) * theta[j]
            log_ratio -= (
                natural_parameters[j] - 0.5 * curvature * proposed_theta[j]
            ) * proposed_theta[j]
        backward_screen = (
            max(-backward_log_odds, -2.0) if old_precision > new_precision else -backward_log_odds
        )
        log_ratio += forward_log_odds - min(forward_screen, 0.0) + min(backward_screen, 0.0)
        if math.isfinite(proposed_log_likelihood) and accept_proposal(rng, log_ratio):
            current_log_likelihood, variances.local_precision[g] = (
                proposed_log_likelihood,
                local_precision,
            )
            update_weights(priors, variances, term, g, g + 1)
            copy_into(proposed_theta[start:stop], theta[start:])
            copy_into(workspace.proposal[:theta_start], predictor)
            copy_into(workspace.proposal_gradient[:theta_start], workspace.gradient)
    return current_log_likelihood


@kernel
def interweave_global_scale(
    priors: PackedPriors, state: VarianceState, term_index: int, rng: Generator
) -> None:
    """Update a horseshoe's global and local variances by Metropolis, with their products fixed.

    Conditional on the local variances, the coefficients nearly determine the global scale, so this
    step interweaves a second parameterisation (Yu and Meng 2011).
    """
    term = priors.terms[term_index]
    if term.mixing != HORSESHOE or term.scale_prior == FIXED:
        return
    local_precision = state.local_precision[term.group_start : term.group_stop]
    for _ in range(_INTERWEAVING_STEP_COUNT):
        increment = 6.0 / math.sqrt(len(local_precision) + 1.0) * rng.standard_normal()
        factor, log_scale, product = math.exp(increment), state.log_scale[term_index], 1.0
        log_ratio = (
            compute_log_scale_prior(term, log_scale + increment)[0]
            - compute_log_scale_prior(term, log_scale)[0]
        )
        for g in range(len(local_precision)):
            ratio = (1.0 + local_precision[g]) / (1.0 + factor * local_precision[g])
            log_ratio, product = accumulate_log(log_ratio, product, ratio)
        if accept_proposal(
            rng, log_ratio + math.log(product) + 0.5 * len(local_precision) * increment
        ):
            state.log_scale[term_index] += increment
            for g in range(len(local_precision)):
                local_precision[g] *= factor
    update_weights(priors, state, term, term.group_start, term.group_stop)
