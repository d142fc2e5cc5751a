"""Compilation of the AFT model with a normal or Gaussian mixture error."""

from dataclasses import replace

import numpy as np
from scipy.linalg import helmert

from bayessurv.backends.aft_pgm.backend import NormalMixtureBackend
from bayessurv.backends.aft_pgm.error_grid import (
    ErrorGrid,
    build_error_grid,
    build_random_walk_basis,
)
from bayessurv.backends.aft_pgm.hazard_prior import build_hazard_grid
from bayessurv.backends.aft_pgm.options import PGM, Dirichlet, ThesisPGM
from bayessurv.backends.aft_pgm.pilot_runs import sample_residuals, select_dominant_mode
from bayessurv.data.training_data import TrainingData
from bayessurv.design.design import Design
from bayessurv.errors import FormulaError, record_warnings
from bayessurv.model.coefficients import Block, Penalty
from bayessurv.model.compiler import CompiledModel, Compiler
from bayessurv.model.event_time_validation import (
    validate_positive_event_times,
    validate_unrounded_times,
)
from bayessurv.model.heaped_times import MAX_REFUSED_TIME_COUNT, warn_if_times_are_heaped
from bayessurv.model.pilot_fit import PilotFit, fit_lognormal_pilot, has_penalised_terms
from bayessurv.priors.variances import HalfNormal, InverseGamma

_INTERCEPT_SD = 10.0  # in units of the pilot fit's sd
_LOG_SCALE_SD = 1.0
_HAZARD_TREND_SDS = np.array([2.5, 1.0])  # of the level, and of the slope per sd of the events
_HAZARD_WALK_SD = 0.3


def compile_normal_mixture(
    design: Design, training: TrainingData, error: str | PGM | Dirichlet, scaled: bool
) -> CompiledModel:
    if error == "pgm":
        error = PGM()
    elif error == "dirichlet":
        error = Dirichlet()
    if error != "gaussian" and not isinstance(error, PGM | Dirichlet):
        raise FormulaError(
            f"error={error!r} is unknown; use 'pgm', 'gaussian', 'dirichlet', PGM(...) or "
            "Dirichlet(...)."
        )
    if scaled and design.strata:
        raise FormulaError(
            "scaled=True requires one error scale, but strata() gives each stratum a separate "
            "scale. Remove one of them."
        )
    compiler = Compiler(NormalMixtureBackend, design, training)
    validate_positive_event_times(training.response, "an AFT model")
    parameter_count = 1 if isinstance(error, str) else min(error.knots, MAX_REFUSED_TIME_COUNT)
    validate_unrounded_times(training, parameter_count, "the error density")

    if isinstance(error, PGM | Dirichlet):
        warn_if_times_are_heaped(training)
    pilot = fit_lognormal_pilot(design, training)
    compiler.add_predictor("time", design, pilot.sd, scaled)
    compiler.add_intercept("intercept", "time", pilot.location, _INTERCEPT_SD * pilot.sd)
    stratum_count = design.stratum_count
    compiler.add_parameters("log_scale", stratum_count, float(np.log(pilot.sd)), _LOG_SCALE_SD)
    description = (
        f"log scale ~ Normal(log {pilot.sd:.3g}, {_LOG_SCALE_SD:g}), around a pilot estimate"
    )
    compiler.coefficients.prior_descriptions.append(("sigma", description))

    if isinstance(error, PGM) and (thesis_error := error.resolve_thesis_model()):
        full_pilot = (
            fit_lognormal_pilot(design, training, True) if has_penalised_terms(design) else pilot
        )
        backend = _add_penalised_mixture(compiler, thesis_error, full_pilot, scaled)
        return compiler.build_model(backend)
    if isinstance(error, Dirichlet):
        return compiler.build_model(_add_dirichlet_mixture(compiler, error, scaled))
    compiler.allocate_slot("logits", 1)
    lognormal = compiler.build_model(NormalMixtureBackend((0.0,), 1.0, scaled))
    if isinstance(error, PGM):
        return _compile_hazard_mixture(lognormal, error.knots, scaled)
    return lognormal


def _compile_hazard_mixture(
    lognormal: CompiledModel, kernel_count: int, scaled: bool
) -> CompiledModel:
    """Compile the default mixture, with kernels over the residuals of the `lognormal` model."""
    design, pilot = lognormal.spec.design, sample_residuals(lognormal)
    compiler = Compiler(NormalMixtureBackend, design, lognormal.training)
    with record_warnings():  # compiling `lognormal` has issued them
        compiler.add_predictor("time", design, lognormal.effect_unit, scaled)
    compiler.add_intercept("intercept", "time", pilot.location, 0.0)
    coefficients, log_sd = compiler.coefficients, float(np.log(pilot.sd))
    if design.stratum_count == 1:
        compiler.add_parameters("log_scale", 1, log_sd, 0.0)
    else:
        start = compiler.allocate_slot("log_scale", design.stratum_count, log_sd)
        identity, contrasts = np.eye(design.stratum_count), helmert(design.stratum_count).T
        block = Block("log_scale", identity, start, transform=contrasts, shift=log_sd)
        coefficients.add_block(block, _LOG_SCALE_SD**-2)
        description = f"log scales of the strata ~ Normal(their mean, {_LOG_SCALE_SD:g})"
        coefficients.prior_descriptions.append(("sigma", description))

    grid = build_hazard_grid(kernel_count, pilot.residuals, compiler.event_count)
    start = compiler.allocate_slot("logits", kernel_count - 1, grid.origin)
    transform = np.column_stack([grid.trend_basis, grid.walk_basis])
    walk_size = grid.walk_basis.shape[1]
    span = coefficients.add_block(
        Block("logits", np.eye(kernel_count - 1), start, transform=transform, shift=grid.origin),
        np.pad(_HAZARD_TREND_SDS**-2, (0, walk_size)),
    )
    prior = HalfNormal(_HAZARD_WALK_SD * (PGM().knots / kernel_count) ** 1.5)
    walk_slice = slice(span.stop - walk_size, span.stop)
    coefficients.penalties.append(Penalty("error", walk_slice, prior, np.ones(walk_size)))
    description = f"random walk on the logit hazards of {kernel_count} kernels, "
    coefficients.prior_descriptions.append(("error", description + prior.describe_prior()))
    sd = float(grid.sds.min())
    backend = NormalMixtureBackend(
        tuple(grid.means.tolist()),
        sd,
        scaled,
        sd_factors=tuple((grid.sds / sd).tolist()),
        has_hazard_logits=True,
    )
    return select_dominant_mode(compiler.build_model(backend), pilot)


def _add_penalised_mixture(
    compiler: Compiler, error: ThesisPGM, pilot: PilotFit, scaled: bool
) -> NormalMixtureBackend:
    grid = build_error_grid(error, pilot.residuals)
    backend = NormalMixtureBackend(tuple(grid.means.tolist()), grid.sd, scaled)
    slot_start = compiler.allocate_slot("logits", len(grid.means), grid.origin)
    if error.update == "auto":
        _add_log_weights(compiler, error, grid, slot_start)
        return backend
    compiler.coefficients.prior_descriptions.append(
        ("error", InverseGamma(error.a, error.b).describe_prior())
    )
    return replace(
        backend,
        weight_update_config=error,
        reference_weights=tuple(grid.reference_weights.tolist()),
    )


def _add_dirichlet_mixture(
    compiler: Compiler, error: Dirichlet, scaled: bool
) -> NormalMixtureBackend:
    # The scale's prior assumes an error with sd 1, so standardise the equal-weight mixture.
    means = np.linspace(-error.limit, error.limit, error.knots)
    coefficients = compiler.coefficients
    sd = float(np.hypot(means.std(), error.sd))
    block = Block("logits", np.eye(error.knots), compiler.allocate_slot("logits", error.knots))
    span = coefficients.add_block(block, error.concentration)
    # Normalised gamma variates have a Dirichlet distribution.
    coefficients.log_gamma_indices += range(span.start, span.stop)
    description = f"{error.knots} weights ~ Dirichlet({error.concentration:g})"
    coefficients.prior_descriptions.append(("error", description))
    return NormalMixtureBackend(tuple((means / sd).tolist()), error.sd / sd, scaled, error)


def _add_log_weights(
    compiler: Compiler, error: ThesisPGM, grid: ErrorGrid, slot_start: int
) -> None:
    transform = build_random_walk_basis(grid.reference_weights, error.order, grid.information)
    block = Block(
        "logits", np.eye(len(grid.means)), slot_start, transform=transform, shift=grid.origin
    )
    span, prior = compiler.coefficients.add_block(block), InverseGamma(error.a, error.b)
    compiler.coefficients.penalties.append(
        Penalty("error", span, prior, np.ones(block.coefficient_count))
    )
    compiler.coefficients.prior_descriptions.append(("error", prior.describe_prior()))
