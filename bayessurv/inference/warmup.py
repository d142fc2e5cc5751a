"""Warm-up in windows of growing length. After each, adaptation pools the draws of all chains."""

import numpy as np

from bayessurv.inference.adaptation import (
    adapt_mass_matrix,
    compute_median_precision,
    fit_scale_transforms,
)
from bayessurv.inference.chain import ChainState, PackedTarget, create_trace
from bayessurv.inference.curvature import DEFAULT_TRAJECTORY_LENGTH, CurvatureEstimator
from bayessurv.inference.runner import Runner
from bayessurv.sampler.engine import Trace
from bayessurv.sampler.whitening import MassMatrix
from bayessurv.sampler.workspace import ADAPTATION_COUNT, LOG_STEP_SIZE, LOG_STEP_SIZE_SUM

_WINDOW_END_FRACTIONS = (0.04, 0.12, 0.3, 0.7, 1.0)  # the last window adapts only the step size
_MIN_WINDOW_LENGTH = 10
# From this window length, the mean log step size is a better estimate than the last.
_MIN_AVERAGING_LENGTH = 50
_MAX_DRAWS_PER_WINDOW = 100
_TARGET_ACCEPTANCE = 0.88
_MAX_LOG_STEP_SIZE_DEFICIT = 0.6  # of a chain, relative to the largest
# For a nearly Gaussian posterior: there is no autocorrelation to offset, and a longer trajectory
# would mix poorly in the tails.
_GAUSSIAN_TRAJECTORY_LENGTH = 1.8


def get_default_tune(packed_target: PackedTarget) -> int:
    """Return the default number of warm-up iterations.

    In large samples with no variance parameters, the Laplace approximation is nearly exact.
    """
    needs_adaptation = (
        len(packed_target.priors.terms)
        or len(packed_target.priors.log_gamma_indices)
        or packed_target.latent_width
    )
    return 60 if packed_target.gradient_cost > 200_000 and not needs_adaptation else 500


def run_warmup(
    runner: Runner,
    curvature_estimator: CurvatureEstimator,
    mass_matrix: MassMatrix,
    chains: list[ChainState],
    tune: int,
) -> tuple[MassMatrix, Trace | None]:
    """Run `tune` iterations, and return the final mass matrix and the last window's draws."""
    log_scales = np.array([chain.variances.log_scale for chain in chains])
    fit_scale_transforms(
        mass_matrix,
        curvature_estimator,
        log_scales,
        compute_median_precision(curvature_estimator.packed_target, chains),
    )
    trace, completed_count = None, 0
    runner.start_stage("Warm-up", tune * len(chains))
    for end_fraction in _WINDOW_END_FRACTIONS:
        window_length = round(end_fraction * tune) - completed_count
        if window_length < (_MIN_WINDOW_LENGTH if end_fraction < 1 else 1):
            continue
        thin = -(-window_length // _MAX_DRAWS_PER_WINDOW)
        trace = create_trace(curvature_estimator.packed_target, len(chains), window_length // thin)
        runner.run_chains(mass_matrix, chains, trace, thin, _TARGET_ACCEPTANCE)
        window_length -= window_length % thin
        completed_count += window_length
        if end_fraction < 1:
            mass_matrix = adapt_mass_matrix(curvature_estimator, mass_matrix, chains, trace)
        log_step_sizes = np.array([chain.tuning[LOG_STEP_SIZE] for chain in chains])
        if end_fraction == 1 and window_length >= _MIN_AVERAGING_LENGTH:
            log_step_sizes = np.array(
                [chain.tuning[LOG_STEP_SIZE_SUM] / window_length for chain in chains]
            )
        # One chain in a region of high curvature must not determine the step size of the run.
        log_step_size = np.maximum(
            log_step_sizes, log_step_sizes.max() - _MAX_LOG_STEP_SIZE_DEFICIT
        ).mean()
        mass_matrix = mass_matrix._replace(
            trajectory_length=_GAUSSIAN_TRAJECTORY_LENGTH
            if np.exp(log_step_size) > DEFAULT_TRAJECTORY_LENGTH
            else DEFAULT_TRAJECTORY_LENGTH
        )
        for chain in chains:
            chain.tuning[:] = log_step_size, chain.tuning[ADAPTATION_COUNT] / 2, 0.0
            chain.moments[:] = 0.0
    return mass_matrix, trace
