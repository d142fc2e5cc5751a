"""Calibrate one model: draw parameters and data, fit, and rank the true values among the draws."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import softmax

from bayessurv.backends.aft_gg.compilation import compile_gamma_mixture
from bayessurv.backends.aft_pgm.compilation import compile_normal_mixture
from bayessurv.backends.aft_pgm.error_grid import build_random_walk_basis
from bayessurv.backends.aft_pgm.options import Dirichlet
from bayessurv.backends.cox_fl.compilation import compile_cox_full
from bayessurv.backends.cox_pl.compilation import compile_cox_partial
from bayessurv.design.build import build_design
from bayessurv.design.episodes import split_episodes
from bayessurv.errors import ConvergenceWarning, PriorWarning
from bayessurv.formula.parser import parse_formula
from bayessurv.inference.options import SamplerOptions
from bayessurv.inference.posterior_variables import convert_beta, read_output
from bayessurv.inference.sampling import sample_posterior
from bayessurv.model.compiler import Compiler
from bayessurv.priors.base import Shrinkage
from validation.calibration import gamma
from validation.calibration.data import (
    HORIZON,
    CoxSurvival,
    NormalMixtureSurvival,
    StepEffects,
    TimeVaryingSurvival,
    simulate_event_order,
    simulate_response,
)
from validation.calibration.priors import draw_prior, draw_variance

ROW_COUNT = 60
DRAW_COUNT = 49
MIN_EVENTS = 5
_MAX_PRIOR_SD = 0.5
_RING_MAP = {str(i): [str((i - 1) % 8), str((i + 1) % 8)] for i in range(8)}


class Case(NamedTuple):
    """`model` is the baseline of cox_fl or the error of an AFT model."""

    backend: str
    terms: str
    censoring: str = "right"
    model: object = None
    scaled: bool = False
    thin: int = 10


def compile_case(case):
    """Compile the model on placeholder times, so that knots and priors do not depend on the data.

    The weakly informative priors of intercepts and slopes are narrowed, because most simulated
    data sets would otherwise have no events.
    """
    rng = np.random.default_rng(0)
    common_factor = rng.standard_normal((ROW_COUNT, 1))
    frame = pd.DataFrame(0.6 * common_factor + 0.8 * rng.standard_normal((ROW_COUNT, 80)))
    frame = frame.rename(columns=lambda j: f"x{j + 1}").assign(
        time=np.append(np.minimum(rng.lognormal(0, 0.7, ROW_COUNT - 1), HORIZON), HORIZON),
        event=lambda rows: (rows.time < HORIZON).astype(int),
        z=rng.uniform(0, 1, ROW_COUNT),
        u=rng.uniform(0, 1, ROW_COUNT),
        o=rng.normal(0, 0.3, ROW_COUNT),
        visit=rng.integers(6, size=ROW_COUNT),
        g=rng.integers(8, size=ROW_COUNT).astype(str),
        s=rng.choice(["a", "b"], ROW_COUNT),
        marker=rng.lognormal(0, 1.5, ROW_COUNT),
    )
    formula = parse_formula(f"Surv(time, event) ~ {case.terms}")
    model = build_design(
        formula, frame, scope={"ring": _RING_MAP}, weights=None, id=None, missing="raise"
    )
    if case.backend == "cox_pl":
        compiled = compile_cox_partial(*model, "efron")
    elif case.backend == "cox_fl":
        compiled = compile_cox_full(*model, case.model)
    elif case.backend == "aft_gg":
        compiled = compile_gamma_mixture(*model, case.model)
    else:
        compiled = compile_normal_mixture(*model, case.model, case.scaled)
    coefficients = compiled.coefficients
    shrinkage_spans = [
        penalty.coefficient_slice
        for penalty in coefficients.penalties
        if isinstance(penalty.prior, Shrinkage)
    ]
    for span, fixed_precision in zip(
        coefficients.block_slices, coefficients.fixed_precisions, strict=True
    ):
        if span not in shrinkage_spans and span.start not in coefficients.log_gamma_indices:
            fixed_precision[fixed_precision > 0] = np.maximum(
                fixed_precision[fixed_precision > 0], _MAX_PRIOR_SD**-2
            )
    return compiled


def _build_term_matrices(compiled):
    """Return the centred matrix of each time-constant term, by the name of its coefficients."""
    spec, frame = compiled.spec, compiled.training.frame
    matrices = {
        f"weights_{i}": term.build_matrix(frame)
        for i, term in enumerate(spec.design.smooths)
        if not term.is_time_varying
    }
    if spec.design.linear:
        matrix = np.hstack([term.build_matrix(frame) for term in spec.design.linear])
        matrices["beta"] = matrix - spec.primary_predictor.centres
    return matrices


def _compute_step_effects(compiled, read_variable):
    """Return the sum of the tv() terms, with centred covariates; None if there are none."""
    effects = None
    for i, term in enumerate(compiled.spec.design.smooths):
        if term.is_time_varying:
            x = term.evaluate_covariate(compiled.training.frame)
            curve = term.basis.build_matrix(term.bin_times) @ read_variable(f"weights_{i}")
            values = np.outer(x - x.mean(), curve) + (0.0 if effects is None else effects.values)
            effects = StepEffects(np.array(term.bin_edges), values)
    return effects


def _draw_logits(compiled, read_variable, truth, rng):
    error, kernel_count = (
        compiled.spec.backend.weight_update_config,
        len(compiled.spec.backend.means),
    )
    if compiled.spec.backend.has_hazard_logits:
        logits = read_variable("logits")
        return np.append(logits, 0.0) - np.cumsum(np.logaddexp(0.0, np.append(logits, -np.inf)))
    if error is None:
        return read_variable("logits") if kernel_count > 1 else np.zeros(1)
    if isinstance(error, Dirichlet):
        return np.log(rng.dirichlet(np.full(kernel_count, error.concentration)))
    normal_logits = compiled.offset[compiled.slots["logits"]]
    directions, truth["tau2", "error"] = (
        build_random_walk_basis(np.array(compiled.spec.backend.reference_weights), error.order),
        draw_variance(error, rng),
    )
    return normal_logits + directions @ rng.normal(
        0, truth["tau2", "error"] ** 0.5, directions.shape[1]
    )


def simulate_case(case, compiled, matrices, rng):
    """Draw a response from the prior predictive; return it and the true values by (name, label)."""
    theta, truth = draw_prior(compiled.coefficients, rng)
    spec, stratum, theta = compiled.spec, compiled.training.stratum, theta[None, None]
    convert_beta(compiled, theta)

    def read_variable(name):
        return read_output(compiled, theta, name)[0, 0]

    eta = compiled.training.offset - spec.primary_predictor.offset_centre
    eta = eta + sum(matrix @ read_variable(name) for name, matrix in matrices.items())
    effects = _compute_step_effects(compiled, read_variable)
    truth["beta", None] = read_variable("beta")
    truth |= {
        (f"weights_{i}", None): read_variable(f"weights_{i}")
        for i in range(len(spec.design.smooths))
    }
    if case.backend == "cox_pl":
        response, log_likelihood = simulate_event_order(eta, effects, stratum, case.censoring, rng)
        return response, truth | {("log_likelihood_total", None): log_likelihood}
    if case.backend == "aft_gg":  # its likelihood is conditional on the labels, so is not ranked
        centre = spec.primary_predictor.compute_centre(read_variable("beta"))
        distribution = gamma.draw_distribution(spec.backend, eta, centre, truth, rng)
        return simulate_response(distribution, len(eta), case.censoring, rng)[0], truth
    if case.backend == "cox_fl":
        weights = np.array([read_variable(f"baseline_{s}") for s in range(stratum.max() + 1)])
        distribution, truth["baseline", None] = (
            CoxSurvival(spec.backend.baseline, weights, stratum, eta),
            weights,
        )
        if effects is not None:
            distribution = TimeVaryingSurvival(distribution, effects)
    else:
        logits, scale = (
            _draw_logits(compiled, read_variable, truth, rng),
            np.exp(read_variable("log_scale")),
        )
        distribution = NormalMixtureSurvival(
            spec.backend, logits, read_variable("intercept") + eta, scale[stratum]
        )
        mean, sd = spec.backend.compute_moments(softmax(logits))
        centre = spec.primary_predictor.compute_centre(read_variable("beta"))
        truth["intercept", None] = read_variable("intercept") - centre + scale * mean
        truth["sigma", None], truth["error_weights", None] = scale * sd, softmax(logits)
    response, log_likelihood = simulate_response(distribution, len(eta), case.censoring, rng)
    return response, truth | {("log_likelihood_total", None): log_likelihood}


def _replace_response(compiled, response):
    """Return the model with the same priors and a new `response`.

    With tv(), the episodes depend on the response, so the predictor's blocks are rebuilt and the
    baseline's slots move. The rebuilt blocks differ by a rotation, which preserves their prior.
    """
    design, training = compiled.spec.design, compiled.training._replace(response=response)
    if not any(term.is_time_varying for term in design.smooths):
        return compiled._replace(training=training, episodes=split_episodes(design, response))
    compiler = Compiler(type(compiled.spec.backend), design, training)
    compiler.add_predictor("hazard", design)
    predictor, old_count = compiler.build_model(compiled.spec.backend), len(compiled.episodes.row)
    shift, blocks = len(predictor.offset) - old_count, predictor.coefficients.blocks
    baseline_blocks = [
        block._replace(input_start=block.input_start + shift)
        for block in compiled.coefficients.blocks[len(blocks) :]
    ]
    slots = {name: slice(s.start + shift, s.stop + shift) for name, s in compiled.slots.items()}
    return predictor._replace(
        coefficients=replace(compiled.coefficients, blocks=blocks + baseline_blocks),
        offset=np.append(predictor.offset, compiled.offset[old_count:]),
        slots=slots | predictor.slots,
    )


def fit_case(case, compiled, response, seed):
    compiled = _replace_response(compiled, response)
    target = compiled.spec.backend.build_target(compiled, prior_only=False)
    options = SamplerOptions(
        DRAW_COUNT, 200, thin=case.thin, chains=1, seed=seed, progressbar=False
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # 49 draws never count as converged
        warnings.simplefilter("ignore", PriorWarning)
        draws = sample_posterior(target, options)
    if case.backend == "aft_gg":
        draws.latent.update(gamma.compute_survival_draws(compiled.spec.backend, draws, seed))
    return draws.posterior | draws.latent | draws.statistics


def _generate_quantities(truth, variables):
    """Yield each tested quantity's name, true value and draws."""
    for (name, label), true_value in truth.items():
        if name not in variables:
            continue
        draws, true_value = variables[name].values.reshape(DRAW_COUNT, -1), np.ravel(true_value)
        if label is not None:
            labels = list(variables[name].dims[0][1])
            if label in labels:
                yield f"{name}[{label}]", true_value[0], draws[:, labels.index(label)]
        elif name == "included":
            yield "number included", true_value[0], draws.sum(axis=1)
        elif len(true_value) > 1:
            for j in sorted({0, len(true_value) // 2, len(true_value) - 1}):
                yield f"{name}[{j}]", true_value[j], draws[:, j]
            yield f"squared norm of {name}", true_value @ true_value, (draws**2).sum(axis=1)
        elif name != "error_weights":
            yield name, true_value[0], draws[:, 0]


def simulate_ranks(case, size, seed=1):
    """Return normalised ranks by data set (row) and quantity, uniform on (0, 1) if calibrated."""
    compiled, rng, rows = compile_case(case), np.random.default_rng(seed), []
    matrices = _build_term_matrices(compiled)
    while len(rows) < size:
        response, truth = simulate_case(case, compiled, matrices, rng)
        # Rejection that depends only on the observed data leaves each posterior unchanged.
        if np.isfinite(response.upper).sum() < MIN_EVENTS:
            continue
        variables = fit_case(case, compiled, response, int(rng.integers(2**31)))
        rows.append(
            {
                name: (
                    (draws < true_value).sum() + rng.random() * ((draws == true_value).sum() + 1)
                )
                for name, true_value, draws in _generate_quantities(truth, variables)
            }
        )
    return pd.DataFrame(rows) / (DRAW_COUNT + 1)


def compute_p_values(table):
    """Test the ranks of each quantity for location, dispersion and uniformity."""
    scores = stats.norm.ppf(table.to_numpy())
    dispersion_cdf = stats.chi2.cdf((scores**2).sum(axis=0), len(table))
    tests = {
        "shift": 2 * stats.norm.sf(abs(scores.sum(axis=0)) / np.sqrt(len(table))),
        "spread": 2 * np.minimum(dispersion_cdf, 1 - dispersion_cdf),
        "shape": stats.kstest(table.to_numpy(), "uniform", axis=0).pvalue,
    }
    return pd.DataFrame(tests, table.columns).stack()
