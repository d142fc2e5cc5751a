"""Selects the lasso coefficients whose local variance `sampler.marginal_lasso` marginalises."""

import numpy as np
from numpy.typing import NDArray

from bayessurv.arrays import FloatArray
from bayessurv.sampler.marginal_lasso import MARGINALISED_DTYPE
from bayessurv.sampler.variance_updates import LAPLACE, PackedPriors

_MIN_DRAW_COUNT = 50
_MAX_MARGINALISED_COUNT = 12
_MIN_Z_SCORE = 0.95  # |mean| / sd; below it, the non-smooth density at zero outweighs the gain


def select_marginalised_coefficients(priors: PackedPriors, thetas: FloatArray) -> NDArray[np.void]:
    """Return the coefficients with the largest z-scores in `thetas`.

    Only ungrouped lasso terms with one shrinkage parameter for all coefficients are eligible.
    """
    terms, term_indices = priors.terms, np.full(thetas.shape[1], -1)
    is_ungrouped = terms["stop"] - terms["start"] == terms["group_stop"] - terms["group_start"]
    for t in np.flatnonzero((terms["mixing"] == LAPLACE) & is_ungrouped & (terms["group_a"] == 0)):
        term_indices[terms["start"][t] : terms["stop"][t]] = t
    if len(thetas) < _MIN_DRAW_COUNT or term_indices.max() < 0:
        return np.zeros(0, MARGINALISED_DTYPE)
    sd = thetas.std(axis=0)
    z_scores = abs(thetas.mean(axis=0)) / np.where((term_indices >= 0) & (sd > 0), sd, np.inf)
    candidates = np.sort(np.argsort(-z_scores)[:_MAX_MARGINALISED_COUNT])
    return np.array(
        [(j, term_indices[j], sd[j]) for j in candidates if z_scores[j] > _MIN_Z_SCORE],
        MARGINALISED_DTYPE,
    )


def compute_mean_laplace_derivatives(
    priors: PackedPriors, marginalised: NDArray[np.void], log_scale: FloatArray, thetas: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean gradient and curvature of the `marginalised` log priors over `thetas`."""
    terms = priors.terms[marginalised["term_index"]]
    x, sd = thetas[:, marginalised["coefficient_index"]], marginalised["sd"]
    base_precision = priors.base_precision[
        marginalised["coefficient_index"] + terms["weight_offset"]
    ]
    l1_ratio = terms["l1_ratio"]
    rate = np.sqrt(base_precision * np.exp(-log_scale[marginalised["term_index"]]))
    gradient = -rate * (l1_ratio * np.sign(x) + (1 - l1_ratio) * rate * x).mean(axis=0)
    density_at_zero = np.exp(-0.5 * (x.mean(axis=0) / sd) ** 2) / (np.sqrt(2 * np.pi) * sd)
    return gradient, rate * (2 * l1_ratio * density_at_zero + (1 - l1_ratio) * rate)
