"""Compilation of the AFT model with a normalized generalized gamma (NGG) mixture error."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.backend import GammaMixtureBackend
from bayessurv.backends.aft_gg.base_measure import BaseRates, build_base_rate_grid
from bayessurv.backends.aft_gg.distribution import NORMAL_IQR
from bayessurv.backends.aft_gg.options import NGG, require_ngg
from bayessurv.backends.aft_gg.partitions import resolve_concentration
from bayessurv.data.training_data import TrainingData, get_row_weights
from bayessurv.design.design import Design
from bayessurv.limits import require_memory
from bayessurv.model.coefficients import Coefficients
from bayessurv.model.compiler import CompiledModel, Compiler
from bayessurv.model.event_time_validation import (
    validate_positive_event_times,
    validate_unrounded_times,
)
from bayessurv.model.heaped_times import (
    MAX_REFUSED_TIME_COUNT,
    spread_heaped_times,
    warn_if_times_are_heaped,
)
from bayessurv.model.model_spec import PredictorSpec
from bayessurv.model.pilot_fit import PilotFit, fit_lognormal_pilot, has_penalised_terms
from bayessurv.priors.gamma_ratio import GammaRatio

# The authors' Beta(1, 4) lets the discount drift between a few clusters and hundreds, slowly.
_DEFAULT_PRIOR = NGG(sigma_prior=(3, 17))
# Minimum kernel variance as a fraction of the pilot's variance.
_MIN_VARIANCE_RATIO = 1 / 16  # if the pilot includes all terms
_MIN_VARIANCE_RATIO_PARTIAL_PILOT = 1 / 2048  # if the pilot omits terms
_OUTLIER_SD_RATIO = 2.0  # ratio of the sd of the log times to its quantile estimate
_NORMAL_DECILE_RANGE = 2.5631
_MAX_EVENT_DISTANCE = 1.0  # of the events' mean from the centre of G0, in their sds
_MIN_EVENT_COUNT = 10  # for an estimate of that mean and sd
_BYTES_PER_SUBJECT = 400.0


def compile_gamma_mixture(
    design: Design, training: TrainingData, error: NGG | None
) -> CompiledModel:
    """Validate `training`, resolve the defaults of the prior `error`, and compile the model."""
    prior = _DEFAULT_PRIOR if error is None else require_ngg(error)
    compiler = Compiler(GammaMixtureBackend, design, training)
    validate_positive_event_times(training.response, "an AFT model")
    validate_unrounded_times(training, MAX_REFUSED_TIME_COUNT, "the error density")
    warn_if_times_are_heaped(training)
    subject_count = int(get_row_weights(training).sum())
    require_memory(
        _BYTES_PER_SUBJECT * subject_count, f"Labelling {subject_count:,} rows", "Use fewer rows."
    )
    pilot = fit_lognormal_pilot(design, training)
    prior = resolve_concentration(prior, subject_count)
    base_rates = _choose_base_rates(design, training, prior, pilot)
    if prior.alpha_prior is not None:
        ratio_prior = GammaRatio(*prior.alpha_prior)
        terms = (
            replace(term, prior=ratio_prior) if term.prior.is_default else term
            for term in design.linear
        )
        design = replace(design, linear=tuple(terms))

    predictor = compiler.add_predictor("time", design, pilot.sd)
    descriptions = compiler.coefficients.prior_descriptions
    descriptions += _describe_error_prior(prior, base_rates)
    if prior.center and prior.alpha_prior is None:
        offset = np.zeros(0)
    else:
        offset = _add_pseudo_rows(compiler.coefficients, predictor, prior)
    compiler.allocate_slot("pseudo_rows", len(offset), offset)
    return compiler.build_model(GammaMixtureBackend(prior, base_rates, subject_count))


def _choose_base_rates(
    design: Design, training: TrainingData, prior: NGG, pilot: PilotFit
) -> BaseRates:
    """Return the support of G0's (gamma1, gamma2), scaled by the pilot fit.

    The error can be far narrower than the residuals of a `pilot` that omits terms, so the pilot is
    refitted with the penalised terms where possible.
    """
    if has_penalised_terms(design):
        penalised_pilot = fit_lognormal_pilot(design, training, include_penalised=True)
        pilot = (
            penalised_pilot._replace(origin=pilot.origin) if penalised_pilot.is_complete else pilot
        )
    pilot = _correct_pilot_for_outliers(_centre_pilot_on_events(pilot), training)
    # With sd that of log V, the gamma shape is about 1 / sd^2 for small sd and 1 / sd for large sd.
    max_variance = min(pilot.sd**2, 2 * pilot.sd)
    variance_ratio = _MIN_VARIANCE_RATIO if pilot.is_complete else _MIN_VARIANCE_RATIO_PARTIAL_PILOT
    min_variance = max(max_variance * variance_ratio, _compute_tie_variance(training))
    location = pilot.location if prior.center else pilot.origin
    return build_base_rate_grid(prior, location, max_variance**0.5, min_variance)


def _centre_pilot_on_events(pilot: PilotFit) -> PilotFit:
    """Move the location of `pilot` to the events' mean residual, if censoring puts it far beyond.

    G0 has a heavy tail towards late times only. Centred far beyond the events, as under a plateau,
    it could not put a kernel on them.
    """
    _, upper, weight = pilot.residuals
    is_event = np.isfinite(upper)
    if np.unique(upper[is_event]).size < _MIN_EVENT_COUNT:
        return pilot
    mean = np.average(upper[is_event], weights=weight[is_event])
    sd = np.sqrt(np.average((upper[is_event] - mean) ** 2, weights=weight[is_event]))
    shift = float(pilot.sd * mean) if mean < -_MAX_EVENT_DISTANCE * sd else 0.0
    return pilot._replace(location=pilot.location + shift, origin=pilot.origin + shift)


def _correct_pilot_for_outliers(pilot: PilotFit, training: TrainingData) -> PilotFit:
    """Replace the location and sd of `pilot` by quantile estimates if outliers dominate them.

    The heavy tails of G0 accommodate the outlying times.
    """
    is_event = ~training.response.is_right_censored
    offset = training.offset - np.average(training.offset, weights=get_row_weights(training))
    log_time = np.log(training.response.upper[is_event]) - offset[is_event]
    lower_quartile, median, upper_quartile = np.quantile(log_time, [0.25, 0.5, 0.75]).tolist()
    # A heap can hold both quartiles, so the outer deciles are a lower bound.
    decile_range = np.quantile(log_time, 0.9, method="lower") - np.quantile(
        log_time, 0.1, method="higher"
    )
    sd = max(
        (upper_quartile - lower_quartile) / NORMAL_IQR, float(decile_range) / _NORMAL_DECILE_RANGE
    )
    if not 0 < _OUTLIER_SD_RATIO * sd < min(pilot.sd, float(log_time.std())):
        return pilot
    return pilot._replace(location=median, sd=sd, origin=pilot.origin + median - pilot.location)


def _compute_tie_variance(training: TrainingData) -> float:
    """Return the minimum kernel variance that tied event times allow.

    With narrower kernels, tied events get a near point mass that excludes the adjacent times. A
    kernel fitted to m tied rows has 2 / m of the typical variance. Heaps are intervals, so they
    impose no limit.
    """
    is_exact = training.response.is_exact
    times, time_index = np.unique(training.response.lower[is_exact], return_inverse=True)
    is_unspread = spread_heaped_times(training).response.is_exact
    log_spacings = np.diff(np.log(times), prepend=-np.inf, append=np.inf)
    # Two tied rows gain too little likelihood to form a point mass.
    excess_ties = np.bincount(time_index, (get_row_weights(training) * is_unspread)[is_exact]) - 2
    return float(
        np.max(
            excess_ties * np.minimum(log_spacings[:-1], log_spacings[1:]).clip(max=1) ** 2 / 8,
            initial=0,
        )
    )


def _add_pseudo_rows(
    coefficients: Coefficients, predictor: PredictorSpec, prior: NGG
) -> FloatArray:
    """Append pseudo-rows to each block of `coefficients`, and return their offsets.

    If `prior.center` is False, the first pseudo-row evaluates the centre of eta, which G0 requires.
    Each further pseudo-row evaluates one coefficient that has a gamma prior.
    """
    centres, linear_terms = np.array(predictor.centres), predictor.design.linear
    gamma_columns = np.flatnonzero(
        [term.prior.needs_pseudo_rows for term in linear_terms for _ in term.labels]
    )
    centre_row_count = int(not prior.center)
    pseudo_rows = np.zeros((centre_row_count + len(gamma_columns), len(centres)))
    offset = np.zeros(centre_row_count + len(gamma_columns))
    pseudo_rows[:centre_row_count] = centres
    offset[:centre_row_count] = predictor.offset_centre
    pseudo_rows[centre_row_count + np.arange(len(gamma_columns)), gamma_columns] = 1.0
    for k, (block, columns) in enumerate(
        zip(coefficients.blocks, coefficients.block_slices, strict=True)
    ):
        assert block.row_indices is not None
        row_index = np.append(block.row_indices, block.basis.shape[0] + np.arange(len(pseudo_rows)))
        if isinstance(block.basis, np.ndarray):
            offset += pseudo_rows[:, columns].sum(axis=1) * block.shift
            block = block._replace(
                basis=np.vstack([block.basis, pseudo_rows[:, columns] + centres[columns]])
            )
        else:
            zero_rows = csr_array((len(pseudo_rows), block.basis.shape[1]))
            block = block._replace(basis=csr_array(vstack([block.basis, zero_rows])))
        coefficients.blocks[k] = block._replace(row_indices=row_index)
    return offset


def _describe_error_prior(prior: NGG, base_rates: BaseRates) -> list[tuple[str, str]]:
    """Return (label, description) pairs for the mixing process and for G0."""
    if isinstance(prior.mass, tuple):
        process = f"Dirichlet process, mass ~ Gamma({prior.mass[0]:.3g}, rate {prior.mass[1]:.3g})"
    elif prior.mass is not None:
        process = f"Dirichlet process, mass = {prior.mass:.3g}"
    elif prior.sigma is not None:
        process = f"NGG, sigma = {prior.sigma:.3g}, eta = {prior.eta:.3g}"
    else:
        shape1, shape2 = prior.sigma_prior
        process = f"NGG, sigma ~ Beta({shape1:.3g}, {shape2:.3g}), eta = {prior.eta:.3g}"
    gamma1, gamma2 = (
        f"{high:.3g}" if len(base_rates) == 1 else f"random from {low:.3g} to {high:.3g}"
        for low, high in zip(base_rates[-1], base_rates[0], strict=True)
    )
    kernel_prior = (
        f"shape ~ Gamma({prior.omega[0]:.3g}, rate {gamma1}), "
        f"rate ~ Gamma({prior.omega[1]:.3g}, rate {gamma2}), "
        f"with the covariates at {'their means' if prior.center else '0'}"
    )
    return [("error", process), ("kernels", kernel_prior)]
