"""The sampling procedure of all backends: initialise, warm up, and run until converged."""

import math
from dataclasses import replace
from typing import NamedTuple

from bayessurv.data.training_data import count_clusters
from bayessurv.errors import ConvergenceWarning, warn
from bayessurv.inference.chain import ChainState, PackedTarget, create_trace, pack_target
from bayessurv.inference.convergence import (
    MAX_DIVERGENT_FRACTION,
    ConvergenceStatus,
    check_convergence,
    is_clearly_unconverged,
)
from bayessurv.inference.curvature import CurvatureEstimator
from bayessurv.inference.initialisation import initialise_chains
from bayessurv.inference.options import SamplerOptions
from bayessurv.inference.posterior_variables import (
    convert_beta,
    read_local_variances,
    read_monitored_variables,
    read_output,
    read_posterior,
    read_smooths,
    read_statistics,
)
from bayessurv.inference.prior_checks import (
    validate_bounded_coefficients,
    validate_prior_sampling,
    warn_if_default_prior_is_influential,
)
from bayessurv.inference.runner import Runner, open_runner
from bayessurv.inference.sandwich.draw_map import SandwichMap
from bayessurv.inference.warmup import get_default_tune, run_warmup
from bayessurv.limits import require_memory
from bayessurv.model.target import Draws, RunSummary, Target
from bayessurv.sampler.engine import DIVERGENCE_COLUMN, STEP_COUNT_COLUMN, Trace
from bayessurv.sampler.whitening import MassMatrix
from bayessurv.sampler.workspace import LOG_STEP_SIZE

_DEFAULT_DRAW_COUNT = 1000
_MAX_STEP_SIZE_HALVINGS = 3
# The default `max_iter` is the number of iterations that fit in this budget per chain (see
# `PackedTarget.gradient_cost`), clipped to the bounds below.
_BUDGET_NANOSECONDS = 6e10
_MIN_ITERATION_LIMIT, _MAX_ITERATION_LIMIT = 4 * _DEFAULT_DRAW_COUNT, 256 * _DEFAULT_DRAW_COUNT


class _SamplingResult(NamedTuple):
    """The draws to report, and their status. `sandwich_map` made them if the fit is robust."""

    trace: Trace
    thin: int
    status: ConvergenceStatus
    sandwich_map: SandwichMap | None


def sample_posterior(target: Target, options: SamplerOptions) -> Draws:
    """Sample the posterior of `target`, and warn if the chains have not converged."""
    compiled = target.compiled
    draw_count = options.draws or min(
        _DEFAULT_DRAW_COUNT, max((options.max_iter or 2**62) // options.thin, 1)
    )
    _require_sampling_memory(target, options.chains, draw_count)
    packed_target = pack_target(target, not options.prior_only)
    if options.prior_only:
        validate_prior_sampling(compiled, packed_target.priors)
    curvature_estimator = CurvatureEstimator(packed_target, compiled)
    chains, mass_matrix = initialise_chains(compiled, curvature_estimator, options)
    tune = get_default_tune(packed_target) if options.tune is None else options.tune
    with open_runner(packed_target, options) as runner:
        mass_matrix, warmup_trace = run_warmup(
            runner, curvature_estimator, mass_matrix, chains, tune
        )
        if warmup_trace is not None:
            validate_bounded_coefficients(compiled, warmup_trace.theta)
        del curvature_estimator, warmup_trace
        trace = create_trace(packed_target, options.chains, draw_count)
        trace, thin, status, sandwich_map = _sample_until_converged(
            target, packed_target, runner, mass_matrix, chains, trace, options
        )
    packed_target.workspace_pool.clear()
    if not status.converged:
        warn(status.message, ConvergenceWarning)
    if not options.prior_only:
        warn_if_default_prior_is_influential(compiled, read_output(compiled, trace.theta, "beta"))
    posterior, latent = read_posterior(target, packed_target.priors, trace)
    run_summary = RunSummary(options.entropy, tune, thin, options.prior_only, *status)
    latent |= read_smooths(compiled, trace) | read_local_variances(compiled, trace)
    if sandwich_map is not None:
        latent |= sandwich_map.draw_latent_variables()
        run_summary = replace(
            run_summary,
            cluster_count=count_clusters(compiled.training),
            design_effect=target.design_effect,
        )
    return Draws(posterior, latent, read_statistics(trace), run_summary)


def _require_sampling_memory(target: Target, chain_count: int, draw_count: int) -> None:
    coefficients, row_count = target.compiled.coefficients, len(target.episode_order)
    column_count = len(target.compiled.spec.primary_predictor.centres)
    values_per_draw = 2 * coefficients.size - column_count + target.latent_width + 16
    values_per_draw += 2 * coefficients.size * (target.design_effect is not None)
    require_memory(
        8.0 * chain_count * draw_count * values_per_draw
        + row_count * (12.0 * column_count + 64 * chain_count),
        f"Keeping {chain_count} x {draw_count:,} draws of {coefficients.size:,} coefficients on "
        f"{row_count:,} rows",
        "Keep fewer draws, and run longer with thin=.",
    )


def _sample_until_converged(
    target: Target,
    packed_target: PackedTarget,
    runner: Runner,
    mass_matrix: MassMatrix,
    chains: list[ChainState],
    trace: Trace,
    options: SamplerOptions,
) -> _SamplingResult:
    """Fill `trace` until the draws to report have converged.

    With `draws=None`, each failed check discards every other draw and doubles the run length. If
    too many transitions diverge, the step size is halved and all draws are replaced. A robust
    fit reports a mapped copy of the draws, and `trace` stays in the sampler's coordinates.
    """
    draw_count, thin = trace.theta.shape[1], options.thin
    pending, is_automatic, halving_count = trace, options.draws is None, 0
    is_robust, sandwich_map = target.design_effect is not None, None
    while True:
        runner.start_stage("Sampling", pending.theta.shape[1] * thin * len(chains))
        runner.run_chains(mass_matrix, chains, pending, thin)
        validate_bounded_coefficients(target.compiled, pending.theta)
        if not is_robust:
            convert_beta(target.compiled, pending.theta)
        divergent_fraction = float(trace.statistics[:, :, DIVERGENCE_COLUMN].mean())
        is_divergent = divergent_fraction >= MAX_DIVERGENT_FRACTION
        if is_automatic and is_divergent and halving_count < _MAX_STEP_SIZE_HALVINGS:
            for state in chains:
                state.tuning[LOG_STEP_SIZE] -= math.log(2.0)
            pending, halving_count = trace, halving_count + 1
            continue
        reported = trace
        if is_robust:
            sandwich_map = SandwichMap(target, packed_target, trace, options.entropy)
            reported = trace._replace(theta=sandwich_map.theta)
            convert_beta(target.compiled, reported.theta)
        variables = read_monitored_variables(target, packed_target.priors, reported)
        max_iter = options.max_iter or _compute_default_max_iter(packed_target, trace)
        is_last_round = not is_automatic or is_divergent or 2 * draw_count * thin > max_iter
        if is_last_round or not is_clearly_unconverged(variables):
            hints = target.compiled.spec.backend.convergence_hints
            status = check_convergence(
                variables, divergent_fraction, draw_count * thin, is_automatic, hints
            )
            if is_last_round or status.converged:
                return _SamplingResult(reported, thin, status, sandwich_map)
        for array in trace:
            for chain in array:
                chain[: draw_count // 2] = chain[1::2]
        thin, pending = 2 * thin, Trace._make(array[:, draw_count // 2 :] for array in trace)


def _compute_default_max_iter(packed_target: PackedTarget, trace: Trace) -> float:
    gradients_per_iteration = 2 + trace.statistics[:, :, STEP_COUNT_COLUMN].mean()
    iteration_budget = float(
        _BUDGET_NANOSECONDS / (packed_target.gradient_cost * gradients_per_iteration)
    )
    return min(max(iteration_budget, _MIN_ITERATION_LIMIT), _MAX_ITERATION_LIMIT)
