"""The clusters' scores and the Hessian of the log-likelihood, along given directions.

`points` and `directions` hold one vector of coefficients in each row. A direction should be about
as long as the posterior is wide.
"""

import numpy as np
from scipy.special import ndtri, stdtrit

from bayessurv.arrays import FloatArray, build_indicator_matrix, split_into_blocks
from bayessurv.data.training_data import (
    TrainingData,
    count_clusters,
    get_cluster_indices,
    get_row_weights,
)
from bayessurv.inference.chain import PackedTarget, create_trace, evaluate_likelihood
from bayessurv.inference.posterior_variables import (
    convert_beta,
    read_posterior,
    read_smooths,
    read_statistics,
)
from bayessurv.limits import require_memory
from bayessurv.model.pointwise import compute_pointwise_log_likelihood
from bayessurv.model.posterior_model import PosteriorModel, build_posterior_model
from bayessurv.model.target import Draws, RunSummary, Target

_FINITE_DIFFERENCE_STEP = 1e-5  # as a fraction of a direction
_BATCH_ELEMENT_COUNT, _MIN_BATCH_SIZE = 2**19, 16
_WIDENED_QUANTILE = 0.975


def compute_widening_factor(cluster_count: int) -> float:
    """Return the ratio of the 95% intervals of a t on `cluster_count - 1` df and of a normal."""
    return float(stdtrit(cluster_count - 1, _WIDENED_QUANTILE) / ndtri(_WIDENED_QUANTILE))


def select_evaluation_points(target: Target, theta: FloatArray, max_count: int) -> FloatArray:
    """Return up to `max_count` points at which to average derivatives, from the draws `theta`.

    Residuals at the posterior mean are too small wherever penalised terms fit single clusters. An
    average over draws corrects for that leverage. The unpenalised linear coefficients are
    regressed out of the draws, so that a model with no others has the classical estimator.
    """
    compiled, mean = target.compiled, theta.mean(axis=0)
    is_fixed = np.arange(len(mean)) < len(compiled.spec.primary_predictor.centres)
    for penalty in compiled.coefficients.penalties:
        is_fixed[penalty.coefficient_slice] = False
    if is_fixed.all():
        return np.asarray(mean[None])
    indices = np.linspace(0, len(theta) - 1, min(max_count, len(theta))).astype(np.int64)
    regressors = theta[:, is_fixed] - mean[is_fixed]
    points = theta[indices] - (regressors[indices] @ np.linalg.pinv(regressors)) @ theta
    return np.asarray(points - points.mean(axis=0) + mean)


class LikelihoodDerivatives:
    """Differentiates the log-likelihood of `target` by finite differences.

    Scores include the `widening_factor` for few clusters.
    """

    def __init__(self, target: Target, packed_target: PackedTarget) -> None:
        self._target, self._packed_target = target, packed_target
        training = target.compiled.training
        self.cluster_count = count_clusters(training)
        self.widening_factor = compute_widening_factor(self.cluster_count)
        self._cluster_indicator = build_indicator_matrix(
            get_cluster_indices(training), self.cluster_count
        )
        self._rows = training._replace(subject=None, response=target.response or training.response)
        width = max(len(target.episode_order), packed_target.coefficient_count)
        self._batch_size = max(_BATCH_ELEMENT_COUNT // width, _MIN_BATCH_SIZE)

    def build_model(self, points: FloatArray, training: TrainingData) -> PosteriorModel:
        """Return the model on the rows `training` whose draws are `points`, without variances."""
        compiled, trace = self._target.compiled, create_trace(self._packed_target, 1, len(points))
        trace.theta[0] = points
        convert_beta(compiled, trace.theta)
        posterior, latent = read_posterior(self._target, self._packed_target.priors, trace)
        latent |= read_smooths(compiled, trace)
        run_summary = RunSummary(0, 0, 1, False, False, "")
        draws = Draws(posterior, latent, read_statistics(trace), run_summary)
        return build_posterior_model(compiled.spec, training, draws)

    def multiply_hessian(self, points: FloatArray, directions: FloatArray) -> FloatArray:
        """Return `directions` times the mean Hessian of the negative log-likelihood at `points`."""
        products = np.zeros(directions.shape)
        for batch in self._split_points(points, directions):
            for block in split_into_blocks(len(directions), self._batch_size):
                perturbed = _perturb_points(batch, directions[block])
                gradients = evaluate_likelihood(self._packed_target, perturbed)[1]
                gradients = gradients.reshape(len(batch), -1, directions.shape[1])
                products[block] += (gradients[:, :1] - gradients[:, 1:]).sum(axis=0)
        return products / (_FINITE_DIFFERENCE_STEP * len(points))

    def compute_score_moments(
        self, points: FloatArray, directions: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the (clusters, directions) scores and their Gram matrix, averaged over points."""
        shape = self.cluster_count, len(directions)
        require_memory(24.0 * shape[0] * shape[1], "The robust variance", "Use fewer columns.")
        score_sum, gram_sum = np.zeros(shape), np.zeros((shape[1], shape[1]))
        for batch in self._split_points(points, directions):
            scores = np.empty((shape[0], len(batch), shape[1]))
            for block in split_into_blocks(len(directions), self._batch_size):
                sums = self._cluster_indicator @ self._compute_row_scores(batch, directions[block])
                scores[..., block] = sums.reshape(shape[0], len(batch), -1)
            score_sum += scores.sum(axis=1)
            stacked = scores.reshape(-1, shape[1])
            gram_sum += stacked.T @ stacked
        mean_scores, gram = score_sum / len(points), gram_sum / len(points)
        # The spread over points is the leverage correction. Widening it would compound, because
        # the posterior's width already includes the factor, through the design effect.
        gram += (self.widening_factor**2 - 1) * (mean_scores.T @ mean_scores)
        return self.widening_factor * mean_scores, gram

    def estimate_row_information(self, points: FloatArray, directions: FloatArray) -> float:
        """Return the information, summed over `directions`, from the squared scores of the rows."""
        inverse_weights = 1 / get_row_weights(self._rows)
        return sum(
            float(np.sum(inverse_weights @ self._compute_row_scores(batch, directions) ** 2))
            for batch in self._split_points(points, directions)
        ) / len(points)

    def compute_third_derivatives(self, point: FloatArray, directions: FloatArray) -> FloatArray:
        """Return the second difference of the slope along each of `directions`, in whole steps."""
        derivatives = np.empty(len(directions))
        for block in split_into_blocks(len(directions), self._batch_size // 2):
            steps = directions[block]
            points = point + np.vstack([np.zeros_like(point), steps, -steps])
            gradients = evaluate_likelihood(self._packed_target, points)[1]
            forward, backward = np.split(gradients[1:] - gradients[0], 2)
            derivatives[block] = np.sum((forward + backward) * steps, axis=1)
        return derivatives

    def _split_points(self, points: FloatArray, directions: FloatArray) -> list[FloatArray]:
        point_count = self._batch_size // (len(directions) + 1)
        return [points[block] for block in split_into_blocks(len(points), point_count)]

    def _compute_row_scores(self, points: FloatArray, directions: FloatArray) -> FloatArray:
        """Return the (rows, points * directions) weighted scores."""
        model = self.build_model(_perturb_points(points, directions), self._rows)
        changes = model.spec.backend.compute_row_scores(model, len(points))
        if changes is None:
            values = compute_pointwise_log_likelihood(model)
            values = values.reshape(len(values), len(points), -1)
            changes = values[..., 1:] - values[..., :1]
        return changes.reshape(len(changes), -1) / _FINITE_DIFFERENCE_STEP


def _perturb_points(points: FloatArray, directions: FloatArray) -> FloatArray:
    """Return each of `points`, followed by a small step from it in each of `directions`."""
    steps = _FINITE_DIFFERENCE_STEP * np.pad(directions, ((1, 0), (0, 0)))
    return np.asarray((points[:, None] + steps).reshape(-1, points.shape[1]))
