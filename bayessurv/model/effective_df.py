"""The effective degrees of freedom of smooth and random terms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from bayessurv.arrays import FloatArray, split_into_blocks
from bayessurv.model.pointwise import compute_time_constant_log_likelihood
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.survival.distribution import BLOCK_SIZE, compute_saturating_exp
from bayessurv.survival.proportional_hazards import ProportionalHazardsDistribution
from bayessurv.terms.base import SmoothTerm, TimeVaryingTerm

_MAX_DRAWS = 20


def compute_effective_df(model: PosteriorModel, weights: FloatArray) -> FloatArray:
    """Return each smooth term's trace of (information + penalty)^-1 information.

    The penalty is evaluated at the posterior median variance. The information is that of the
    likelihood with the row `weights`, conditional on the other terms. A linear effect has 1 degree
    of freedom.
    """
    information = _compute_information(model.thin_draws(_MAX_DRAWS)) * weights[model.episodes.row]
    return np.array([_compute_term_df(model, term, information) for term in model.design.smooths])


def _compute_information(model: PosteriorModel) -> FloatArray:
    """Return minus the second derivative of each episode's log-likelihood in its predictor."""
    training, distribution = model.get_training_data(), model.distribution
    row, bins, start, stop, *_ = model.episodes
    response, values = training.response, np.empty(len(row))
    midpoints = np.clip((response.lower + response.last_time)[row] / 2, start, stop)
    for batch in split_into_blocks(len(row), BLOCK_SIZE // model.draw_count):
        eta = model.training_predictor.compute_episode_eta(row[batch], bins[batch])
        stratum = training.stratum[row[batch]]
        if isinstance(distribution, ProportionalHazardsDistribution):
            # The information equals the expected number of events.
            exposure = distribution.compute_row_baselines(
                stratum, midpoints[batch]
            ) - distribution.compute_row_baselines(stratum, start[batch])
            values[batch] = (compute_saturating_exp(eta) * exposure).mean(axis=1)
        else:
            batch_response = response.select_rows(row[batch])
            step = 10 * distribution.compute_eta_resolution()
            below, central, above = (
                compute_time_constant_log_likelihood(
                    distribution, eta + k * step, stratum, batch_response
                )
                for k in (-1, 0, 1)
            )
            values[batch] = (2 * central - below - above).mean(axis=1) / step**2
    return np.asarray(np.maximum(np.nan_to_num(values, posinf=0), 0))


def _compute_term_df(model: PosteriorModel, term: SmoothTerm, information: FloatArray) -> float:
    frame, episodes = model.get_training_data().frame, model.episodes
    tau2 = np.array(
        [
            np.median(model.read_variance(label) * model.penalty_unit**2)
            for label in term.variance_labels
        ]
    )
    structure = term.build_penalty_structure(frame)
    if isinstance(term, TimeVaryingTerm):
        # The baseline absorbs the covariate's mean in each bin.
        x, basis = term.evaluate_covariate(frame)[episodes.row], term.build_bin_basis()
        bin_information = np.bincount(episodes.bin, information, basis.shape[0]) + 1e-300
        x = (
            x
            - (np.bincount(episodes.bin, information * x, len(bin_information)) / bin_information)[
                episodes.bin
            ]
        )
        weights = np.bincount(episodes.bin, information * x**2, len(bin_information))
        gram = _compute_weighted_gram(basis, weights)
    else:
        basis, weights = term.build_matrix(frame), np.bincount(episodes.row, information)
        if structure is None:
            information_ratios = weights @ basis.multiply(basis) * tau2[0]
            level_df = information_ratios / (1 + information_ratios)
            return float(level_df.sum() - level_df @ level_df / (level_df.sum() + 1e-300))
        sums = weights @ basis
        gram = _compute_weighted_gram(basis, weights) - np.outer(sums, sums) / weights.sum()
    assert structure is not None
    null_basis = structure.null_basis
    penalised_basis = structure.penalised_basis / np.sqrt(structure.penalty @ (1 / tau2))
    cross_information = null_basis.T @ gram @ penalised_basis
    schur_complement = (
        penalised_basis.T @ gram @ penalised_basis
        - cross_information.T @ np.linalg.pinv(null_basis.T @ gram @ null_basis) @ cross_information
    )
    eigenvalues = np.maximum(np.linalg.eigvalsh(schur_complement), 0.0)
    return float(null_basis.shape[1] + (eigenvalues / (1 + eigenvalues)).sum())


def _compute_weighted_gram(basis: csr_array, weights: NDArray[Any]) -> FloatArray:
    return np.asarray((basis.T @ (diags_array(weights) @ basis)).toarray())
