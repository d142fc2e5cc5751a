"""The compiled entry points: advance a chain, and evaluate the log-likelihood."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.numerics.jit import inlined, lean_entry
from bayessurv.numerics.vector_math import accumulate_log, copy_into, fill_zeros
from bayessurv.sampler.dense_variance import (
    get_dense_variance,
    rescale_dense_components,
    split_coefficients,
    update_scales_marginally,
)
from bayessurv.sampler.hmc import run_hmc_transition
from bayessurv.sampler.likelihood import (
    VALUE,
    VALUE_AND_GRADIENT,
    Likelihood,
    compute_log_likelihood,
    record_latent,
    update_latent,
)
from bayessurv.sampler.linear_map import Layout, backpropagate_gradient, compute_predictor
from bayessurv.sampler.marginal_lasso import drop_local_variances
from bayessurv.sampler.mode_switching import interweave_global_scale, propose_mode_switches
from bayessurv.sampler.variance_updates import (
    FIXED,
    SPIKE_AND_SLAB,
    PackedPriors,
    VarianceState,
    compute_log_gamma_correction,
    compute_log_scale_prior,
    fill_precision,
    update_variances,
)
from bayessurv.sampler.whitening import (
    MassMatrix,
    WhitenedState,
    factorise_dense_block,
    set_precision,
)
from bayessurv.sampler.workspace import (
    ADAPTATION_COUNT,
    LOG_STEP_SIZE,
    LOG_STEP_SIZE_SUM,
    SamplerWorkspace,
)

# The names and indices of the columns of `Trace.statistics`.
STATISTIC_NAMES = ("lp", "log_likelihood_total", "acceptance_rate", "diverging", "n_steps")
LP_COLUMN, LOG_LIKELIHOOD_COLUMN, ACCEPTANCE_COLUMN, DIVERGENCE_COLUMN, STEP_COUNT_COLUMN = range(5)
# The rows of `moments`.
_COUNT_ROW, _SUM_ROW, _SQUARE_SUM_ROW = range(3)

_MAX_LOG_STEP_SIZE = math.log(20.0)
# The target acceptance rate falls by the slope per unit of log step size below the threshold.
_SMALL_LOG_STEP_SIZE, _ACCEPTANCE_RELAXATION_SLOPE = math.log(0.2), 0.2
_DIVERGENCE_LOG_RATIO = -1000.0


class Trace(NamedTuple):
    """The stored draws, one per row. `included` has a column per spike-and-slab coefficient.

    `precision` holds the prior precision of the leading coefficients.
    """

    theta: FloatArray
    log_scale: FloatArray
    omega: FloatArray
    included: NDArray[np.int8]
    statistics: FloatArray
    latent: FloatArray
    precision: FloatArray


@inlined
def _store_draw(
    priors: PackedPriors,
    variances: VarianceState,
    whitened: WhitenedState,
    theta: FloatArray,
    trace: Trace,
    row: int,
) -> float:
    """Store a draw in `row`. Return the log prior of its scales and of `theta` given variances."""
    log_density = compute_log_gamma_correction(priors, theta, whitened.scratch)
    product = 1.0
    column = 0
    fill_precision(priors, variances.weight, variances.log_scale, whitened.precision)
    for j in range(trace.precision.shape[1]):
        trace.precision[row, j] = whitened.precision[j]
    for j in range(len(theta)):
        trace.theta[row, j] = theta[j]
        log_density -= 0.5 * whitened.precision[j] * theta[j] * theta[j]
        factor = whitened.precision[j] if whitened.precision[j] > 0.0 else 1.0
        log_density, product = accumulate_log(log_density, product, factor, weight=0.5)
    for t in range(len(priors.terms)):
        term = priors.terms[t]
        trace.log_scale[row, t], trace.omega[row, t] = variances.log_scale[t], variances.omega[t]
        if term.scale_prior != FIXED:
            log_density += compute_log_scale_prior(term, variances.log_scale[t])[0]
        if term.mixing == SPIKE_AND_SLAB:
            for g in range(term.group_start, term.group_stop):
                for _ in range(priors.group_bounds[g, 0], priors.group_bounds[g, 1]):
                    trace.included[row, column] = variances.local_precision[g] == 1.0 / term.v1
                    column += 1
    return log_density + 0.5 * math.log(product)


@lean_entry
def advance_chain(
    likelihood: Likelihood,
    layout: Layout,
    priors: PackedPriors,
    mass_matrix: MassMatrix,
    workspace: SamplerWorkspace,
    variances: VarianceState,
    whitened: WhitenedState,
    trace: Trace,
    mode_switching_terms: IntArray | None,
    moments: FloatArray,
    rng: Generator,
    start: int,
    stop: int,
    thin: int,
    target_acceptance: float,
    uses_likelihood: bool,
) -> None:
    """Run iterations `start` to `stop - 1`; store every `thin`-th in row `iteration // thin`.

    `mode_switching_terms` lists the terms that get mode-switching proposals; with None, those
    updates are not compiled. If `target_acceptance` > 0, the step size adapts and `moments`
    accumulates the position and its square. The draws do not depend on how the iterations are
    divided between calls.
    """
    theta = workspace.point[len(layout.offset) :]
    if start == 0:
        compute_predictor(layout, layout.values, workspace.buffer, workspace.point)
    current_log_likelihood = (
        compute_log_likelihood(likelihood, workspace.point, workspace.gradient, VALUE)
        if uses_likelihood
        else 0.0
    )
    for iteration in range(start, stop):
        copy_into(variances.log_scale, whitened.log_scale)
        drop_local_variances(priors, mass_matrix.marginalised, variances.weight)
        set_precision(priors, mass_matrix, variances.weight, whitened)
        if mass_matrix.needs_refactorisation or iteration == start:
            factorise_dense_block(mass_matrix, whitened)
        current_log_likelihood, log_ratio, step_count = run_hmc_transition(
            likelihood,
            layout,
            priors,
            mass_matrix,
            workspace,
            variances,
            whitened,
            current_log_likelihood,
            uses_likelihood,
            rng,
        )
        acceptance = math.exp(min(log_ratio, 0.0))
        if target_acceptance > 0.0:
            workspace.tuning[ADAPTATION_COUNT] += 1.0
            # A step size that keeps shrinking indicates a boundary of the posterior's support.
            # Smaller steps would only cost more there, so the target is relaxed.
            relaxed_target = target_acceptance - _ACCEPTANCE_RELAXATION_SLOPE * min(
                max(_SMALL_LOG_STEP_SIZE - workspace.tuning[LOG_STEP_SIZE], 0.0), 2.5
            )
            increment = (
                1.5
                * (acceptance - relaxed_target)
                / math.sqrt(workspace.tuning[ADAPTATION_COUNT] + 3.0)
            )
            workspace.tuning[LOG_STEP_SIZE] = min(
                workspace.tuning[LOG_STEP_SIZE] + increment, _MAX_LOG_STEP_SIZE
            )
            workspace.tuning[LOG_STEP_SIZE_SUM] += workspace.tuning[LOG_STEP_SIZE]
            if acceptance > rng.random():
                for j in range(len(whitened.position)):
                    moments[_COUNT_ROW, j] += 1.0
                    moments[_SUM_ROW, j] += whitened.position[j]
                    moments[_SQUARE_SUM_ROW, j] += whitened.position[j] * whitened.position[j]
        components = theta
        if mode_switching_terms is not None:
            for term_index in mode_switching_terms:
                current_log_likelihood = propose_mode_switches(
                    likelihood,
                    layout,
                    priors,
                    mass_matrix.conditional_information,
                    workspace,
                    variances,
                    term_index,
                    uses_likelihood,
                    rng,
                )
                interweave_global_scale(priors, variances, term_index, rng)
            components = workspace.proposal_momentum
            copy_into(theta, components)
            for term_index in mode_switching_terms:
                if get_dense_variance(priors, variances, term_index) > 0.0:
                    update_scales_marginally(priors, variances, term_index, theta, rng)
                    split_coefficients(priors, variances, term_index, theta, components, rng)
                    current_log_likelihood = rescale_dense_components(
                        likelihood,
                        layout,
                        priors,
                        mass_matrix.conditional_information,
                        workspace,
                        variances,
                        term_index + 1,
                        components,
                        current_log_likelihood,
                        uses_likelihood,
                        rng,
                    )
        update_variances(priors, variances, components, mode_switching_terms, rng)
        if update_latent(likelihood, workspace.point, rng) and uses_likelihood:
            current_log_likelihood = compute_log_likelihood(
                likelihood, workspace.point, workspace.gradient, VALUE
            )

        row = iteration // thin
        if iteration % thin == 0:
            # These columns accumulate over the `thin` iterations of a row.
            trace.statistics[row, ACCEPTANCE_COLUMN] = 0.0
            trace.statistics[row, STEP_COUNT_COLUMN] = 0.0
        trace.statistics[row, ACCEPTANCE_COLUMN] += acceptance / thin
        trace.statistics[row, DIVERGENCE_COLUMN] = log_ratio < _DIVERGENCE_LOG_RATIO
        trace.statistics[row, STEP_COUNT_COLUMN] += step_count / thin
        if (iteration + 1) % thin == 0:
            trace.statistics[row, LP_COLUMN] = current_log_likelihood + _store_draw(
                priors, variances, whitened, theta, trace, row
            )
            trace.statistics[row, LOG_LIKELIHOOD_COLUMN] = current_log_likelihood
            record_latent(likelihood, trace.latent[row])


@lean_entry
def evaluate_log_likelihood(
    likelihood: Likelihood,
    layout: Layout,
    workspace: SamplerWorkspace,
    thetas: FloatArray,
    log_likelihoods: FloatArray,
    gradients: FloatArray,
) -> None:
    """Write the log-likelihood and its gradient at each row of `thetas`.

    The last row's gradient with respect to the predictor remains in `workspace.gradient`.
    """
    theta_start = len(layout.offset)
    for k in range(len(thetas)):
        copy_into(thetas[k], workspace.proposal[theta_start:])
        fill_zeros(workspace.gradient)
        compute_predictor(layout, layout.values, workspace.buffer, workspace.proposal)
        log_likelihoods[k] = compute_log_likelihood(
            likelihood, workspace.proposal, workspace.gradient, VALUE_AND_GRADIENT
        )
        backpropagate_gradient(layout, layout.values, workspace.buffer, workspace.gradient)
        copy_into(workspace.gradient[theta_start : len(workspace.proposal)], gradients[k])
