"""Division of the log-likelihood by the mean design effect, which short pilot runs estimate.

Variances and inclusion indicators are then sampled from the information that the data really have.
The design effect along a direction is the variance of the clusters' scores over the information.
That is estimated by the rows' squared scores, so that overfitting affects both alike.
"""

from collections.abc import Callable

import numpy as np

from bayessurv.arrays import BoolArray, FloatArray
from bayessurv.data.training_data import (
    TrainingData,
    compute_tempered_weights,
    count_events,
    get_cluster_indices,
)
from bayessurv.design.design import Design
from bayessurv.errors import DataError, record_warnings
from bayessurv.inference.chain import PackedTarget, create_trace, pack_target
from bayessurv.inference.curvature import CurvatureEstimator
from bayessurv.inference.initialisation import initialise_chains
from bayessurv.inference.options import SamplerOptions
from bayessurv.inference.runner import open_runner
from bayessurv.inference.sandwich.derivatives import LikelihoodDerivatives, select_evaluation_points
from bayessurv.inference.warmup import get_default_tune, run_warmup
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.target import Target
from bayessurv.priors.base import Shrinkage
from bayessurv.terms.random_effect import GroupedTerm

_MAX_PILOT_TUNE, _PILOT_DRAW_COUNT, _PILOT_POINT_COUNT, _PROBE_COUNT = 100, 32, 4, 16
_MAX_PILOT_COUNT, _LOG_TOLERANCE = 4, 0.25
_MIN_RELATIVE_DESIGN_EFFECT = 0.25  # relative to that of the weights alone
_MIN_TEMPERED_EVENT_COUNT = 10  # with fewer, the posterior is too far from normal to be mapped


def temper_initial_weights(design: Design, training: TrainingData) -> TrainingData:
    """Return `training` with the weights for the first compilation of a robust fit."""
    return _temper_weights(training, _compute_initial_design_effect(design, training))


def build_tempered_target(
    compiled: CompiledModel,
    training: TrainingData,
    recompile: Callable[[TrainingData], CompiledModel],
) -> Target:
    """Return the target with the weights of `training`, divided by the mean design effect.

    `compiled` has the weights of `temper_initial_weights`; `recompile` compiles it for others.
    """
    backend, design = compiled.spec.backend, compiled.spec.design
    if backend.build_target(compiled, False).latent_width:
        raise DataError(
            f"With these options {backend.function_name} samples latent variables, so it has no "
            "robust variance. Use its default options, or pass robust=False."
        )
    is_grouped = _find_grouped_coefficients(compiled)
    design_effect = initial_effect = _compute_initial_design_effect(design, training)
    for _ in range(0 if is_grouped.all() else _MAX_PILOT_COUNT):
        previous = design_effect
        ratio = _estimate_design_effect(_build_target(compiled, training, previous), is_grouped)
        design_effect = _clip_design_effect(ratio * previous, training)
        if abs(np.log(design_effect / previous)) < _LOG_TOLERANCE:
            break
    design_effect = float(f"{design_effect:.3g}")
    # Default hyperparameters and a backend's pilot fit depend on how much a shrinkage term can fit.
    if _has_shrinkage(design) and abs(np.log(design_effect / initial_effect)) > _LOG_TOLERANCE:
        with record_warnings():  # the first compilation has issued them
            compiled = recompile(_temper_weights(training, design_effect))
    return _build_target(compiled, training, design_effect)


def _has_shrinkage(design: Design) -> bool:
    return any(isinstance(term.prior, Shrinkage) for term in design.linear)


def _temper_weights(training: TrainingData, design_effect: float) -> TrainingData:
    return training._replace(weights=compute_tempered_weights(training, design_effect))


def _build_target(compiled: CompiledModel, training: TrainingData, design_effect: float) -> Target:
    compiled = compiled._replace(training=_temper_weights(training, design_effect))
    return compiled.spec.backend.build_target(compiled, False)._replace(design_effect=design_effect)


def _compute_kish_effect(training: TrainingData) -> float:
    """Return Kish's design effect of the weights of the events, which hold the information."""
    weights = compute_tempered_weights(training, 1.0)[~training.response.is_right_censored]
    return float(weights @ weights / weights.sum())


def _clip_design_effect(design_effect: float, training: TrainingData) -> float:
    kish_effect = _compute_kish_effect(training)
    max_effect = count_events(_temper_weights(training, 1.0)) / _MIN_TEMPERED_EVENT_COUNT
    lower, upper = _MIN_RELATIVE_DESIGN_EFFECT * kish_effect, max(max_effect, kish_effect)
    return min(max(design_effect, lower), upper)


def _compute_initial_design_effect(design: Design, training: TrainingData) -> float:
    """Return the design effect of the weights, or that of perfect correlation within clusters.

    With too little tempering a shrinkage term fits the clusters, which hides their dependence. With
    too much, the dependence would be taken from the variance of a grouped term.
    """
    kish_effect = _compute_kish_effect(training)
    if not _has_shrinkage(design) or any(isinstance(term, GroupedTerm) for term in design.smooths):
        return kish_effect
    weights = compute_tempered_weights(training, 1.0)
    cluster_weights = np.bincount(get_cluster_indices(training), weights)
    cluster_size = float(cluster_weights @ cluster_weights / (weights @ weights))
    return _clip_design_effect(kish_effect * cluster_size, training)


def _find_grouped_coefficients(compiled: CompiledModel) -> BoolArray:
    """Return a mask of the coefficients of frailties, random slopes and spatial terms."""
    coefficients = compiled.coefficients
    output_names = {
        f"weights_{index}{predictor.suffix}"
        for predictor in compiled.spec.predictors
        for index, term in enumerate(predictor.design.smooths)
        if isinstance(term, GroupedTerm)
    }
    is_grouped = np.zeros(coefficients.size, bool)
    for block, span in zip(coefficients.blocks, coefficients.block_slices, strict=True):
        is_grouped[span] = block.output_name in output_names
    return is_grouped


def _estimate_design_effect(target: Target, is_grouped: BoolArray) -> float:
    """Return the mean design effect of `target`, or 1 if its pilot run cannot estimate it."""
    packed_target = pack_target(target)
    theta = _sample_pilot(target, packed_target)
    points = select_evaluation_points(target, theta, _PILOT_POINT_COUNT)
    directions = _build_probes(target.compiled, theta, is_grouped)
    derivatives = LikelihoodDerivatives(target, packed_target)
    with np.errstate(all="ignore"):  # an improper posterior is reported by the main run
        information = derivatives.estimate_row_information(points, directions)
        if target.compiled.spec.design.has_entry_times:
            # Dependence also inflates the squared scores of a subject's start-stop rows.
            curvature = np.sum(derivatives.multiply_hessian(points, directions) * directions)
            information = np.clip(curvature, information / 2, information)
        ratio = np.trace(derivatives.compute_score_moments(points, directions)[1]) / information
    return float(ratio) if 0 < ratio < np.inf else 1.0


def _sample_pilot(target: Target, packed_target: PackedTarget) -> FloatArray:
    """Return the draws of one short chain, with a seed that does not depend on the fit's."""
    options = SamplerOptions(chains=1, seed=0, progressbar=False)
    curvature_estimator = CurvatureEstimator(packed_target, target.compiled)
    tune = min(get_default_tune(packed_target), _MAX_PILOT_TUNE)
    trace = create_trace(packed_target, 1, _PILOT_DRAW_COUNT)
    with record_warnings(), open_runner(packed_target, options) as runner:
        chains, mass_matrix = initialise_chains(target.compiled, curvature_estimator, options)
        mass_matrix, _ = run_warmup(runner, curvature_estimator, mass_matrix, chains, tune)
        runner.start_stage("Sampling", _PILOT_DRAW_COUNT)
        runner.run_chains(mass_matrix, chains, trace, 1)
    return np.asarray(trace.theta[0])


def _build_probes(compiled: CompiledModel, theta: FloatArray, is_grouped: BoolArray) -> FloatArray:
    """Return the directions over which the design effect is averaged.

    They weight the columns of shrinkage terms equally, since selection depends on those. Without
    such terms they are posterior deviations, which weight each direction by its degrees of freedom.
    """
    probes = np.zeros((_PROBE_COUNT, theta.shape[1]))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], probes.shape)
    deviations = theta - theta.mean(axis=0)
    for penalty in compiled.coefficients.penalties:
        if isinstance(penalty.prior, Shrinkage):
            span = penalty.coefficient_slice
            probes[:, span] = signs[:, span] * deviations[:, span].std()
    return probes if probes.any() else deviations[:: len(theta) // _PROBE_COUNT] * ~is_grouped
