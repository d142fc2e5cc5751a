"""The linear map that gives the draws of a tempered posterior the covariance S (J + P) S.

P is the prior precision, J the covariance of the clusters' scores, H the Hessian of the negative
log-likelihood, and S the inverse of H + P. In coordinates y where H + P is the identity, the map is
the symmetric square root of J + P. It is the identity if J equals H, whatever the posterior's shape
and Monte Carlo error. Coefficients under NMIG and the horseshoe are not mapped, and the others are
mapped conditionally on them.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from bayessurv.arrays import BoolArray, FloatArray, build_indicator_matrix, split_into_blocks
from bayessurv.data.training_data import get_cluster_indices
from bayessurv.inference.chain import PackedTarget
from bayessurv.inference.layout_packing import compute_column_magnitudes
from bayessurv.inference.sandwich.derivatives import LikelihoodDerivatives, select_evaluation_points
from bayessurv.inference.sandwich.subspace import build_subspace
from bayessurv.model.backend import ClusterMultipliers
from bayessurv.model.target import PosteriorVariables, Target
from bayessurv.sampler.engine import Trace
from bayessurv.sampler.variance_updates import PackedPriors

_MIN_POINT_COUNT, _MAX_POINT_COUNT = 2, 32
_MAX_GRADIENT_COUNT, _MAX_SCORE_COUNT = 2048, 10**8  # over all points and directions
_MAX_MULTIPLIER_COUNT = 4096
_MAX_EXCESS_VARIANCE = 2.0
_MIN_EIGENVALUE = 1e-12
_CHUNK_ELEMENT_COUNT = 2**21


class SandwichMap:
    """Maps the draws `trace.theta`, which it does not modify, to `theta`."""

    def __init__(
        self, target: Target, packed_target: PackedTarget, trace: Trace, seed: int
    ) -> None:
        self._target, self._seed = target, seed
        self._derivatives = derivatives = LikelihoodDerivatives(target, packed_target)
        self.theta = trace.theta.copy()
        draws = self.theta.reshape(self.theta.shape[0] * self.theta.shape[1], -1)
        mean, sd = draws.mean(axis=0), draws.std(axis=0)
        sd = np.where(sd > 0, sd, 1 / compute_column_magnitudes(packed_target.layout))
        precision = _estimate_prior_precision(packed_target.priors, trace, mean**2 + sd**2) * sd**2
        basis = build_subspace(
            target.compiled.coefficients,
            _find_mapped_coefficients(packed_target),
            lambda rows: derivatives.multiply_hessian(mean[None], rows * sd) * sd,
            precision,
        )
        max_count = min(_MAX_GRADIENT_COUNT, _MAX_SCORE_COUNT // len(target.episode_order))
        point_count = np.clip(max_count // (len(basis) + 1), _MIN_POINT_COUNT, _MAX_POINT_COUNT)
        self._points = select_evaluation_points(target, draws, int(point_count))
        # The covariance of the clusters' multipliers with the coordinates y.
        self._loadings = np.zeros((derivatives.cluster_count, 0))
        self._coordinates = np.zeros((len(draws), 0))
        if len(basis):
            self._map_draws(draws, mean, sd, basis, precision)

    def _map_draws(
        self,
        draws: FloatArray,
        mean: FloatArray,
        sd: FloatArray,
        basis: FloatArray,
        precision: FloatArray,
    ) -> None:
        """Map `draws` in place. `basis` and the prior `precision` are in units of `sd`."""
        directions = basis * sd
        products = self._derivatives.multiply_hessian(self._points, directions) * sd
        hessian = products @ basis.T
        # The log-likelihood of a mixture need not be concave.
        products += (_apply_to_eigenvalues(hessian, np.abs) - hessian) @ basis + basis * precision
        whitening = _apply_to_eigenvalues(
            products @ basis.T, lambda values: np.maximum(values, _MIN_EIGENVALUE) ** -0.5
        )
        scores, score_covariance = self._derivatives.compute_score_moments(self._points, directions)
        covariance = whitening @ (score_covariance + (basis * precision) @ basis.T) @ whitening
        variances, axes = np.linalg.eigh((covariance + covariance.T) / 2)
        is_narrowed = variances < 1
        variances[is_narrowed] += (1 - variances[is_narrowed]) * self._compute_fallback_weights(
            mean, axes[:, is_narrowed].T @ whitening @ directions
        )
        scales = np.sqrt(np.maximum(variances, _MIN_EIGENVALUE))

        projection = (whitening @ products / sd).T
        self._coordinates = _limit_variances(draws @ projection - mean @ projection)
        self._loadings = scores @ (whitening @ (axes / scales) @ axes.T)
        displacement = (axes * (scales - 1)) @ axes.T @ whitening @ directions
        for rows in split_into_blocks(len(draws), _CHUNK_ELEMENT_COUNT // len(mean)):
            draws[rows] += self._coordinates[rows] @ displacement

    def _compute_fallback_weights(self, mean: FloatArray, directions: FloatArray) -> FloatArray:
        """Return the weight of the model-based variance along each of `directions`, of one sd.

        The sandwich variance collapses in a direction that rests on one event or none, as under
        separation. With k events, the third derivative is about 1 / sqrt(k); the weight is 1 / k^2.
        """
        with np.errstate(all="ignore"):
            third_derivatives = self._derivatives.compute_third_derivatives(mean, directions)
        return np.asarray(np.fmin(abs(third_derivatives), 1.0) ** 4)

    def draw_latent_variables(self) -> PosteriorVariables:
        """Return the backend's variables that are drawn by cluster, after sampling."""
        compiled = self._target.compiled
        model = self._derivatives.build_model(self._points, compiled.training)
        return compiled.spec.backend.draw_cluster_noise(model, self._draw_multipliers)

    def _draw_multipliers(self) -> ClusterMultipliers:
        """Draw standard normal multipliers of the clusters' scores, conditionally on the draws.

        To bound the cost, many clusters share multipliers, with random signs.
        """
        rng, cluster_count = np.random.default_rng(self._seed), len(self._loadings)
        count = min(cluster_count, _MAX_MULTIPLIER_COUNT)
        signs = rng.choice([-1.0, 1.0], cluster_count)
        assignment = build_indicator_matrix(rng.permutation(cluster_count) % count, count) * signs
        left, correlation, right = np.linalg.svd(assignment @ self._loadings, full_matrices=False)
        correlation = np.minimum(correlation, 1.0)[:, None]
        values = rng.standard_normal((count, len(self._coordinates)), np.float32)
        noise = left.T.astype(np.float32) @ values
        signal = correlation * (right @ self._coordinates.T)
        change = signal + (np.sqrt(1 - correlation**2) - 1) * noise
        values += left.astype(np.float32) @ change.astype(np.float32)
        row_clusters = get_cluster_indices(self._target.compiled.training)
        return ClusterMultipliers(
            csr_array(assignment.T)[row_clusters] * self._derivatives.widening_factor,
            values.reshape(count, *self.theta.shape[:2]),
        )


def _find_mapped_coefficients(packed_target: PackedTarget) -> BoolArray:
    """Exclude the terms whose posteriors have a spike at 0, which a linear map would remove."""
    is_mapped = np.ones(packed_target.coefficient_count, bool)
    for term in packed_target.priors.terms[packed_target.mode_switching_terms]:
        is_mapped[term["start"] : term["stop"]] = False
    return is_mapped


def _estimate_prior_precision(
    priors: PackedPriors, trace: Trace, second_moments: FloatArray
) -> FloatArray:
    """Return each coefficient's prior precision, at the median of its term's scale.

    The trace has no local variances, so they are estimated by the coefficients' `second_moments`.
    """
    precision = priors.fixed_precision.copy()
    for term, log_scale in zip(priors.terms, np.moveaxis(trace.log_scale, -1, 0), strict=True):
        span = slice(term["start"], term["stop"])
        base = priors.base_precision[span.start + term["weight_offset"] :][: span.stop - span.start]
        if term["group_stop"] == term["group_start"]:
            precision[span] += base * np.exp(-np.median(log_scale))
            continue
        sizes = np.diff(priors.group_bounds[term["group_start"] : term["group_stop"]])[:, 0]
        sums = np.add.reduceat(base * second_moments[span], np.cumsum(sizes) - sizes)
        precision[span] = np.maximum(precision[span], base * np.repeat(sizes / sums, sizes))
    return precision


def _limit_variances(coordinates: FloatArray) -> FloatArray:
    """Scale down the directions of the (draws, k) `coordinates` whose variance far exceeds 1.

    There the posterior is not normal, as on a curved ridge, and the map would spread the excess to
    other coefficients. The limit allows for the largest sample eigenvalue of white noise.
    """
    draw_count, dimension = coordinates.shape
    limit = _MAX_EXCESS_VARIANCE * (1 + np.sqrt(dimension / draw_count)) ** 2
    return coordinates @ _apply_to_eigenvalues(
        coordinates.T @ coordinates / draw_count,
        lambda variances: np.sqrt(limit / np.maximum(variances, limit)),
    )


def _apply_to_eigenvalues(
    matrix: FloatArray, function: Callable[[FloatArray], FloatArray]
) -> FloatArray:
    """Return the matrix `function` of the symmetric part of `matrix`."""
    eigenvalues, eigenvectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return np.asarray((eigenvectors * function(eigenvalues)) @ eigenvectors.T)
