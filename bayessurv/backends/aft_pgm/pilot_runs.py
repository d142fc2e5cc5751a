"""Short runs that place the default mixture's kernels, and choose between its posterior modes.

Their seed is fixed, so that the model does not depend on the fit's seed.
"""

from typing import NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.data.training_data import get_row_weights
from bayessurv.errors import record_warnings, warn
from bayessurv.inference.options import SamplerOptions
from bayessurv.inference.sampling import sample_posterior
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.heaped_times import spread_heaped_times
from bayessurv.model.pilot_fit import ResidualIntervals
from bayessurv.model.posterior_model import build_posterior_model
from bayessurv.model.target import Draws

_TUNE, _DRAW_COUNT, _THIN = 120, 16, 4
_MAX_RESIDUAL_COUNT = 4000
_MIN_DISTANCE = 4.0  # between conflicting estimates of a coefficient, in sds


class ResidualPilot(NamedTuple):
    """`residuals` are of the centred predictor, from `location` and in units of `sd`."""

    location: float
    sd: float
    residuals: ResidualIntervals
    beta: FloatArray  # (draws, columns)


def _run_short_chain(compiled: CompiledModel) -> Draws:
    options = SamplerOptions(_DRAW_COUNT, _TUNE, thin=_THIN, chains=1, seed=0, progressbar=False)
    with record_warnings():
        return sample_posterior(compiled.spec.backend.build_target(compiled, False), options)


def select_dominant_mode(compiled: CompiledModel, pilot: ResidualPilot) -> CompiledModel:
    """Return `compiled`, with the initial values that lead to the higher likelihood.

    If covariates determine who has the event and not when, the events align best with coefficients
    of 0. That mode is separate from the one near the log-normal fit, where the chains start.
    """
    response, (_, upper, _) = compiled.training.response, pilot.residuals
    log_times = np.log(response.upper[~response.is_right_censored])
    is_narrowed = log_times.std() > pilot.sd * upper[np.isfinite(upper)].std()
    if is_narrowed or not compiled.spec.design.linear:
        return compiled
    candidates = compiled, compiled._replace(initial_values={"beta": 0.0})
    runs = [_run_short_chain(candidate) for candidate in candidates]
    beta = [run.posterior["beta"].values[0] for run in runs]
    log_likelihoods = [run.statistics["log_likelihood_total"].values.mean() for run in runs]
    is_separate = _compute_distances(*beta).max() > _MIN_DISTANCE
    best = int(is_separate and log_likelihoods[1] > log_likelihoods[0])
    alternative = beta[1 - best] if is_separate else pilot.beta
    if (distances := _compute_distances(beta[best], alternative)).max() > _MIN_DISTANCE:
        labels = [label for term in compiled.spec.design.linear for label in term.labels]
        j, source = (
            distances.argmax(),
            "a less probable posterior mode" if is_separate else "a log-normal model",
        )
        warn(
            f"The coefficient of {labels[j]!r} is about {beta[best][:, j].mean():.2g}, but "
            f"{alternative[:, j].mean():.2g} in {source}. This happens when a covariate changes "
            "the fraction of subjects who ever have the event, which no time ratio describes. "
            "A Cox model does."
        )
    return candidates[best]


def _compute_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the difference of the means of each column, in units of their combined sd."""
    variance = first.var(axis=0) + second.var(axis=0) + 1e-300
    return np.asarray(abs(first.mean(axis=0) - second.mean(axis=0)) / np.sqrt(variance))


def sample_residuals(compiled: CompiledModel) -> ResidualPilot:
    """Sample `compiled`, whose error is normal, and pool the residuals of a few draws.

    Those of a point estimate would be too narrow with many coefficients.
    """
    training, spec = compiled.training, compiled.spec
    model = build_posterior_model(spec, training, _run_short_chain(compiled))
    response, weights = spread_heaped_times(training).response, get_row_weights(training)
    centre = spec.primary_predictor.compute_centre(model.beta)
    location = float(np.mean(model.read_draws("intercept").T + centre))
    log_sds = np.log(model.read_draws("sigma")).reshape(_DRAW_COUNT, -1).mean(axis=0)
    rows = np.flatnonzero(response.last_time > 0)
    thinned = model.thin_draws(max(_MAX_RESIDUAL_COUNT // len(rows), 1))
    fitted = location + thinned.training_predictor.compute_eta(rows)
    row_sds = np.exp(log_sds[training.stratum[rows], None])
    with np.errstate(divide="ignore"):
        lower, upper = (
            ((np.log(time[rows, None]) - fitted) / row_sds).ravel()
            for time in (response.lower, response.upper)
        )
    pooled_weights = np.repeat(weights[rows] / thinned.draw_count, thinned.draw_count)
    residuals = _subsample_residuals(ResidualIntervals(lower, upper, pooled_weights))
    return ResidualPilot(location, float(np.exp(log_sds.mean())), residuals, model.beta)


def _subsample_residuals(residuals: ResidualIntervals) -> ResidualIntervals:
    """Keep evenly spaced ranks and the extremes, of the events and of the censored rows."""
    lower, upper, weight = residuals
    is_event = np.isfinite(upper)
    order = np.argsort(np.where(is_event, upper, lower))
    indices, weights = [], []
    for ranked in (order[is_event[order]], order[~is_event[order]]):
        ranks = np.linspace(0, len(ranked) - 1, min(len(ranked), _MAX_RESIDUAL_COUNT)).astype(int)
        indices.append(ranked[ranks])
        weights.append(np.add.reduceat(weight[ranked], ranks))
    kept = np.concatenate(indices)
    return ResidualIntervals(lower[kept], upper[kept], np.concatenate(weights))
