"""Adapts the mass matrix to the draws of a warm-up window."""

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.inference.chain import ChainState, PackedTarget
from bayessurv.inference.curvature import CurvatureEstimator
from bayessurv.inference.marginal_lasso import (
    compute_mean_laplace_derivatives,
    select_marginalised_coefficients,
)
from bayessurv.inference.prior_packing import compute_prior_precision
from bayessurv.sampler.engine import STEP_COUNT_COLUMN, Trace
from bayessurv.sampler.whitening import MassMatrix

_MIN_MOMENT_COUNT, _SD_FACTOR_RANGE = 30, (0.5, 15.0)
_MIN_SCALE_DRAW_COUNT, _MAX_INITIAL_SPREAD = 50, 0.3
# With correlated columns, the Hessian's diagonal overstates a coefficient's marginal information.
# Using all of it would make the coefficient respond too little to a change of its scale.
_INFORMATION_FRACTION = 0.5


def adapt_mass_matrix(
    curvature_estimator: CurvatureEstimator,
    previous: MassMatrix,
    chains: list[ChainState],
    trace: Trace,
) -> MassMatrix:
    """Return the mass matrix estimated from `trace`, or `previous` if that is not finite."""
    packed_target, priors = (
        curvature_estimator.packed_target,
        curvature_estimator.packed_target.priors,
    )
    if not packed_target.coefficient_count:
        return previous
    thetas, log_scales = (np.concatenate(list(x[:, x.shape[1] // 3 :])) for x in trace[:2])
    curvature_estimator.set_latent_state(chains[0])
    curvature_estimator.set_marginalised(select_marginalised_coefficients(priors, thetas))
    # Estimation may use about a tenth of the window's gradient evaluations.
    mean_step_count = trace.statistics[:, :, STEP_COUNT_COLUMN].mean()
    gradient_budget = (
        int(trace.theta.shape[0] * trace.theta.shape[1] * (1 + mean_step_count) / 10) + 1
    )
    subsample = _subsample_draws(trace.theta, min(max(gradient_budget, len(chains)), 128))
    hessian_points = subsample[
        : min(max(gradient_budget // curvature_estimator.gradients_per_point, 2), 16)
    ]
    curvature = curvature_estimator.estimate_curvature(hessian_points, subsample[:8])
    gradient = curvature_estimator.evaluate_likelihood(subsample)[1].mean(axis=0)
    if not (
        np.isfinite(curvature.dense_rows).all() and np.isfinite(curvature.diagonal + gradient).all()
    ):
        return previous

    precision = compute_median_precision(packed_target, chains)
    marginalised_indices = curvature_estimator.marginalised["coefficient_index"]
    prior_gradient, prior_curvature = compute_mean_laplace_derivatives(
        priors, curvature_estimator.marginalised, log_scales.mean(axis=0), subsample
    )
    gradient[marginalised_indices] += prior_gradient
    curvature.dense_rows[
        np.searchsorted(curvature_estimator.dense_indices, marginalised_indices),
        marginalised_indices,
    ] += prior_curvature
    precision[marginalised_indices] = 0.0

    mass_matrix = curvature_estimator.build_mass_matrix(
        curvature, precision, subsample.mean(axis=0), gradient, _INFORMATION_FRACTION
    )
    fit_scale_transforms(mass_matrix, curvature_estimator, log_scales, precision)
    _set_coordinate_sd(
        mass_matrix,
        previous,
        np.sum([chain.moments for chain in chains], axis=0),
        precision,
        packed_target,
    )
    return mass_matrix


def compute_median_precision(packed_target: PackedTarget, chains: list[ChainState]) -> FloatArray:
    """Return the median over `chains` of each coefficient's current prior precision."""
    precisions = [
        compute_prior_precision(packed_target.priors, chain.variances) for chain in chains
    ]
    return np.asarray(np.median(precisions, axis=0))


def _subsample_draws(draws: FloatArray, count: int) -> FloatArray:
    """Return up to `count` evenly spaced draws from the chains' last two thirds, latest first."""
    chain_count, draw_count = draws.shape[:2]
    indices = np.linspace(
        draw_count - 1, draw_count // 3, min(-(-count // chain_count), draw_count)
    ).astype(int)
    return draws[:, indices].swapaxes(0, 1).reshape(-1, draws.shape[2])[:count]


def fit_scale_transforms(
    mass_matrix: MassMatrix,
    curvature_estimator: CurvatureEstimator,
    log_scales: FloatArray,
    precision: FloatArray,
) -> None:
    """Fit each movable term's sinh-arcsinh transform to the spread and skewness of `log_scales`."""
    quantiles = np.quantile(log_scales, [0.05, 0.5, 0.95], axis=0).T
    for t in curvature_estimator.find_movable_terms():
        (lower, median, upper) = quantiles[t]
        term = curvature_estimator.packed_target.priors.terms[t]
        term_slice = slice(term["start"], term["stop"])
        if len(log_scales) >= _MIN_SCALE_DRAW_COUNT:
            spread = max((upper - lower) / 3.29, 1e-3)
            skewness = np.clip((upper + lower - 2 * median) / (1.85 * spread), -0.5, 0.5)
        else:  # from the scale's Fisher information, which is large in a term with many levels
            data_fraction = mass_matrix.information[term_slice] / (
                mass_matrix.information[term_slice] + precision[term_slice]
            )
            spread = 1 / np.sqrt(_MAX_INITIAL_SPREAD**-2 + float(data_fraction @ data_fraction) / 2)
            skewness = 0.0
        cosh_skew = 1 / np.sqrt(1 - skewness**2)
        mass_matrix.scale_transforms[t] = (
            median,
            spread / cosh_skew,
            cosh_skew,
            skewness * cosh_skew,
        )
        mass_matrix.moves_with_scale[term_slice] = 1.0


def _set_coordinate_sd(
    mass_matrix: MassMatrix,
    previous: MassMatrix,
    moments: FloatArray,
    precision: FloatArray,
    packed_target: PackedTarget,
) -> None:
    """Set each coordinate's sd to that implied by the curvature, inflated for correlations.

    The inflation is estimated from `moments`, which are in the coordinates of `previous`.
    """
    counts, sums, square_sums = moments[:, : packed_target.coefficient_count]
    posterior_precision = mass_matrix.information / _INFORMATION_FRACTION + precision
    posterior_precision[mass_matrix.dense_indices] = (mass_matrix.information + precision)[
        mass_matrix.dense_indices
    ]
    mass_matrix.coordinate_sd[: packed_target.coefficient_count] = np.sqrt(
        (mass_matrix.information + precision) / posterior_precision
    )
    if counts[0] < _MIN_MOMENT_COUNT:
        return
    variance = np.maximum(square_sums / counts - (sums / counts) ** 2, 1e-12)
    log_inflation = np.log(variance * posterior_precision / (previous.information + precision))
    # The moments do not apply to coefficients whose parameterisation has changed.
    log_inflation[
        np.setxor1d(
            previous.marginalised["coefficient_index"],
            mass_matrix.marginalised["coefficient_index"],
        )
    ] = 0.0
    # The estimates are noisy, so they are partially pooled within each term.
    pool_indices, error_variance = np.zeros(packed_target.coefficient_count, int), 6 / counts[0]
    for t, term in enumerate(packed_target.priors.terms):
        pool_indices[term["start"] : term["stop"]] = t + 1
    pool_indices[mass_matrix.marginalised["coefficient_index"]] = 0
    for pool_mask in (pool_indices == t for t in np.unique(pool_indices)):
        mean = log_inflation[pool_mask].mean()
        log_inflation[pool_mask] = _apply_garrote_threshold(
            mean, error_variance / pool_mask.sum()
        ) + _apply_garrote_threshold(log_inflation[pool_mask] - mean, error_variance)
    mass_matrix.coordinate_sd[: packed_target.coefficient_count] *= np.clip(
        np.exp(log_inflation / 2), *_SD_FACTOR_RANGE
    )


def _apply_garrote_threshold(estimate: FloatArray, variance: float) -> FloatArray:
    """Shrink `estimate` towards 0 with the non-negative garrote.

    The squared threshold is `variance * max(4, 2 * log(estimate.size))`, about the largest that
    sampling error alone would produce.
    """
    squared_threshold = variance * max(4.0, 2 * np.log(estimate.size))
    return np.asarray(
        estimate * (1 - squared_threshold / np.maximum(estimate**2, squared_threshold))
    )
