"""Ranks coefficients by strength, as far as the Monte Carlo error allows."""

from typing import NamedTuple

import numpy as np

from bayessurv.analysis.summary.selection import build_prior_mask
from bayessurv.arrays import FloatArray, IntArray
from bayessurv.numerics.convergence_statistics import compute_convergence_statistics
from bayessurv.priors.base import Shrinkage
from bayessurv.storage.fit_view import FitView

_BATCH_COUNT = 20
_MIN_MARGIN = 3.0  # in Monte Carlo standard errors


class LeadingCoefficients(NamedTuple):
    """Indices of coefficients.

    `clear` has the unpenalised ones in model order, then the penalised ones that any seed would
    select, strongest first. `tied` has the rest of the selection, in model order.
    """

    clear: IntArray
    tied: IntArray


def select_leading_coefficients(
    view: FitView, limit: int, penalised_limit: int
) -> LeadingCoefficients:
    """Select up to `limit` coefficients: the unpenalised, then those of largest |mean| / sd.

    A clear one exceeds the first that is excluded by more than the largest Monte Carlo error that
    is expected among all penalised coefficients.
    """
    is_penalised, beta = build_prior_mask(view, Shrinkage), view.selected_beta
    unpenalised, penalised = np.flatnonzero(~is_penalised)[:limit], np.flatnonzero(is_penalised)
    strength = _compute_strength(beta)
    ranked = penalised[np.argsort(-strength[penalised], kind="stable")]
    leading = ranked[: min(penalised_limit, limit - len(unpenalised))]
    is_clear = np.ones(len(leading), bool)
    if 0 < len(leading) < len(ranked):
        margin = max(np.sqrt(2 * np.log(len(ranked))), _MIN_MARGIN)
        error = _estimate_strength_error(beta[:, leading].reshape(*view.shape, -1))
        is_clear = strength[leading] - strength[ranked[len(leading)]] > margin * error
    return LeadingCoefficients(
        np.append(unpenalised, leading[is_clear]), np.sort(leading[~is_clear])
    )


def _estimate_strength_error(draws: FloatArray) -> FloatArray:
    """Return the Monte Carlo standard error of each column's strength, from (chain, draw, column).

    Batch means capture the error under a spike-and-slab prior, which the bulk ESS understates.
    """
    ess, pooled = compute_convergence_statistics(draws).ess, draws.reshape(-1, draws.shape[2])
    batches = np.array_split(pooled, min(_BATCH_COUNT, len(pooled)))
    batch_variance = np.var([_compute_strength(batch) for batch in batches], axis=0) / len(batches)
    normal_variance = (1 + _compute_strength(pooled) ** 2 / 2) / ess
    return np.asarray(np.sqrt(np.maximum(batch_variance, normal_variance)))


def _compute_strength(draws: FloatArray) -> FloatArray:
    return np.asarray(np.abs(draws.mean(axis=0)) / np.maximum(draws.std(axis=0), 1e-100))
