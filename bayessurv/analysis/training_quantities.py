"""Model quantities of the training rows, for criteria, residuals and goodness-of-fit checks."""

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.response import Response
from bayessurv.data.training_data import TrainingData, get_row_weights
from bayessurv.design.episodes import Episodes
from bayessurv.errors import DataError
from bayessurv.limits import require_memory
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.numerics.random_streams import RandomStreams
from bayessurv.storage.fit_view import FitView
from bayessurv.survival.nonparametric import Outcome
from bayessurv.survival.risk_sets import RiskSets

MAX_ELEMENTS = 2**25  # maximum of rows x draws in memory at once


def build_posterior_mean_model(model: PosteriorModel) -> PosteriorModel:
    """Build a model whose only draw is the posterior mean. A new level's random effect is 0."""
    streams = model.streams
    return PosteriorModel(
        model.spec,
        lambda name: model.read_draws(name).mean(axis=0, keepdims=True),
        lambda label: np.zeros(1),
        RandomStreams(streams.seed, streams.chain[:1], streams.draw[:1]),
        model.get_training_data,
        sparse_beta=model.beta.mean(axis=0, keepdims=True),
    )


def thin_to_budget(
    model: PosteriorModel,
    elements_per_draw: int,
    max_elements: int = MAX_ELEMENTS,
    min_draws: int = 100,
) -> PosteriorModel:
    """Thin `model` to evenly spaced draws within `max_elements`, keeping at least `min_draws`."""
    return model.thin_draws(max(max_elements // elements_per_draw, min_draws))


def compute_fitted_predictor(model: PosteriorModel) -> FloatArray:
    """Compute the centred linear predictor of the training data, with shape (episodes, draws)."""
    row_indices, bin_indices = model.episodes[:2]
    operation = f"The linear predictor of {len(row_indices):,} rows and {model.draw_count:,} draws"
    require_memory(
        24.0 * len(row_indices) * model.draw_count,
        operation,
        "Select fewer draws with fit.sel(draw=...).",
    )
    return model.training_predictor.compute_episode_eta(row_indices, bin_indices)


def build_episode_outcome(training: TrainingData, episodes: Episodes) -> Outcome:
    """Build the counting-process outcome of `episodes`. Without left truncation, entry is -inf."""
    entry = np.where(episodes.start > 0, episodes.start, -np.inf)
    # If there are events at time 0, the next time bin also starts at 0 and must exclude them.
    entry = np.where(episodes.bin > 0, episodes.start, entry)
    status = episodes.event.astype(np.int64)
    return Outcome(entry, episodes.stop, status, get_row_weights(training)[episodes.row])


def build_risk_sets(model: PosteriorModel) -> RiskSets:
    """Build the risk sets of the training episodes.

    A full likelihood has no method for ties of its own, so Efron's is used.
    """
    training, uses_efron_ties = model.get_training_data(), model.spec.backend.uses_efron_ties
    stratum = training.stratum[model.episodes.row]
    return RiskSets(build_episode_outcome(training, model.episodes), stratum, uses_efron_ties)


def build_linear_matrix(model: PosteriorModel) -> FloatArray:
    """Build the training design matrix of the linear terms, with shape (rows, coefficients)."""
    frame = model.get_training_data().frame
    matrices = [term.build_matrix(frame) for term in model.design.linear]
    return np.concatenate([np.zeros((len(frame), 0)), *matrices], axis=1)


def find_first_and_last_rows(
    subject_index: IntArray, response: Response
) -> tuple[IntArray, IntArray]:
    """Return the indices of each subject's earliest row and of its latest row."""
    order = np.lexsort((response.lower, response.entry, subject_index))
    boundaries = np.flatnonzero(np.diff(subject_index[order], prepend=-1, append=-1))
    return order[boundaries[:-1]], order[boundaries[1:] - 1]


def validate_right_censored(response: Response, operation: str) -> None:
    """Raise a `DataError` that names `operation` if any row is left or interval censored."""
    if row_count := int(response.is_left_or_interval_censored.sum()):
        raise DataError(
            f"{operation} requires exact or right-censored times, but {row_count:,} rows are left "
            "or interval censored. For such data use criteria, compare and plot.check."
        )


def validate_posterior_draws(view: FitView, operation: str) -> None:
    """Raise a `DataError` that names `operation` if the fit was sampled with `prior_only=True`."""
    if view.run.prior_only:
        raise DataError(f"{operation} requires posterior draws, but the fit has prior_only=True.")


def validate_model_based_draws(view: FitView, operation: str) -> None:
    """Raise a `DataError` that names `operation` unless the draws are those of the posterior."""
    validate_posterior_draws(view, operation)
    if view.design.is_robust:
        raise DataError(
            f"{operation} requires draws from the likelihood's posterior, but the fit is robust: "
            "its draws have the sandwich covariance. Use cross_validate, or refit with "
            "robust=False if the rows are independent and the weights counts."
        )
