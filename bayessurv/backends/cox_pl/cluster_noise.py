"""The baseline hazard of a robust partial likelihood fit, whose noise is drawn by cluster.

Given the coefficients, the error of Breslow's estimator is a sum of the clusters' martingale
residuals over the risk-set sums. Multiplying these by the normal variates that also describe the
coefficients' error (Lin, Wei and Ying 1993) gives their joint sandwich distribution. It is stored
as a factor on the cumulative hazard at a few knots in each stratum, with a gamma distribution like
the noise of a fit that is not robust.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.backends.cox_pl.steps import RiskEpisodes, StratumSteps
from bayessurv.limits import require_memory
from bayessurv.model.backend import ClusterMultipliers

NOISE_VARIABLE = "baseline_noise"
_MAX_STRATUM_KNOTS, _MAX_TOTAL_KNOTS = 128, 2048


def compute_knot_bounds(episodes: RiskEpisodes, cluster: IntArray) -> IntArray:
    """Return the index of each stratum's first knot, followed by the knot count.

    A stratum within one `cluster` has no knots, because its residuals sum to 0.
    """
    stratum_count = int(episodes.stratum.max()) + 1
    reference_cluster = np.zeros(stratum_count, np.int64)
    reference_cluster[episodes.stratum] = cluster
    spans_clusters = (
        np.bincount(episodes.stratum, cluster != reference_cluster[episodes.stratum]) > 0
    )
    event_counts = np.bincount(episodes.stratum[episodes.event], minlength=stratum_count)
    max_count = np.clip(
        _MAX_TOTAL_KNOTS // max(int(spans_clusters.sum()), 1), 1, _MAX_STRATUM_KNOTS
    )
    return np.append(0, np.cumsum(np.minimum(event_counts, max_count) * spans_clusters))


def _select_knot_runs(run_count: int, knot_count: int) -> IntArray:
    """Return the run that ends at each knot. Knots are densest at both ends, and may repeat."""
    if run_count <= knot_count:
        return np.minimum(np.arange(knot_count), run_count - 1)
    # Every run near an end has a knot, because the variance changes fastest there.
    fraction = np.arange(1, knot_count + 1) / knot_count
    warped = fraction**2 * (3 - 2 * fraction)
    return np.arange(knot_count) + np.rint(warped * (run_count - knot_count)).astype(np.int64)


def draw_noise_factors(
    knot_bounds: IntArray,
    read_stratum: Callable[[int], tuple[StratumSteps, IntArray, FloatArray]],
    multipliers: ClusterMultipliers,
) -> NDArray[np.float32]:
    """Return the (chains, draws, knots) factors, which have mean 1.

    `read_stratum(stratum)` returns its steps, its episodes' rows, and their (episodes, points)
    relative risks. The draws take their residuals from these points in turn.
    """
    shape = (*multipliers.values.shape[1:], int(knot_bounds[-1]))
    require_memory(4.0 * np.prod(shape), "The robust baselines", "Use fewer strata or draws.")
    values = multipliers.values.reshape(len(multipliers.values), -1)
    factors = np.empty((values.shape[1], shape[2]), np.float32)
    for stratum in np.flatnonzero(np.diff(knot_bounds)).tolist():
        knots = slice(*knot_bounds[stratum : stratum + 2])
        steps, rows, risks = read_stratum(stratum)
        loadings = multipliers.row_loadings[rows]
        used_indices = np.unique(loadings.indices)
        influence = _RelativeInfluence(steps, loadings[:, used_indices], knots.stop - knots.start)
        for point, risk in enumerate(risks.T):
            draws = slice(point, None, risks.shape[1])
            errors = influence.compute_errors(risk).astype(np.float32)
            noise = values[used_indices, draws].T @ errors
            # Wilson and Hilferty's (1931) cube of a normal variate is nearly gamma.
            root = 1 - np.minimum(np.sum(errors**2, axis=0) / 9, 0.5) + noise / 3
            factors[draws, knots] = np.maximum(root, 1e-3) ** 3
    factors /= factors.mean(axis=0, dtype=float)
    return factors.reshape(shape)


class _RelativeInfluence:
    """The influence of each column of the (episodes, multipliers) `loadings` on one baseline."""

    def __init__(self, steps: StratumSteps, loadings: csr_array, knot_count: int) -> None:
        self._steps, self._loadings = steps, loadings
        self._knot_runs = _select_knot_runs(len(steps.gamma_shape), knot_count)
        self._event_weights = steps.build_event_weights(loadings).toarray()

    def compute_errors(self, risk: FloatArray) -> FloatArray:
        """Return the (multipliers, knots) relative errors of the cumulative hazard."""
        steps = self._steps
        sums = (steps.exposure @ (diags_array(risk) @ self._loadings)).toarray()
        risk_set_sums = steps.convert_to_risk_sums(steps.exposure @ risk[:, None])
        risk_set_sums = np.maximum(risk_set_sums, 1e-200)
        jumps = steps.gamma_shape[:, None] / risk_set_sums
        residuals = self._event_weights - steps.convert_to_risk_sums(sums) * jumps
        errors = np.cumsum(residuals / risk_set_sums, axis=0)[self._knot_runs]
        return np.asarray((errors / np.cumsum(jumps)[self._knot_runs, None]).T)


def apply_noise_factors(jumps: FloatArray, factors: NDArray[np.float32]) -> None:
    """Scale the (runs, draws) `jumps` in place, for the (draws, knots) `factors` of their sums."""
    knot_runs = _select_knot_runs(len(jumps), factors.shape[1])[: len(jumps)]
    totals = np.cumsum(jumps, axis=0)[knot_runs]
    # Sorting keeps the cumulative hazard monotone.
    noisy_totals = np.sort(totals * factors[:, : len(knot_runs)].T, axis=0)
    increments = np.maximum(np.diff(totals, axis=0, prepend=0.0), 1e-300)
    ratios = np.diff(noisy_totals, axis=0, prepend=0.0) / increments
    jumps *= np.repeat(ratios, np.diff(knot_runs, prepend=-1), axis=0)
