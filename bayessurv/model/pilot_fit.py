"""An approximate log-normal fit that sets the location and scale of default AFT priors."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.training_data import TrainingData, get_row_weights
from bayessurv.design.design import Design
from bayessurv.priors.base import Shrinkage
from bayessurv.priors.weakly_informative import WEAKLY_INFORMATIVE_SD

_MAX_ROWS = 20_000
_MIN_EVENTS_PER_COLUMN = 3
_MAX_COLUMNS = 500
_MAX_ITERATIONS = 100


class ResidualIntervals(NamedTuple):
    """The censoring interval of each row's residual, in units of the error sd."""

    lower: FloatArray
    upper: FloatArray
    weight: FloatArray


class PilotFit(NamedTuple):
    """The estimates of a log-normal pilot fit.

    `location` is the mean log time at the mean of the covariates and the offset, and `origin` is
    the mean log time where they are 0. `sd` is the error sd. `is_complete` is True if no term was
    omitted.
    """

    location: float
    sd: float
    origin: float
    residuals: ResidualIntervals
    is_complete: bool


def has_penalised_terms(design: Design) -> bool:
    return bool(design.smooths) or any(isinstance(term.prior, Shrinkage) for term in design.linear)


def fit_lognormal_pilot(
    design: Design, training: TrainingData, include_penalised: bool = False
) -> PilotFit:
    """Fit a censored log-normal regression by EM, ignoring left truncation.

    It uses the unpenalised linear terms, and with `include_penalised` all terms, as far as the
    number of events permits.
    """
    response, weights = training.response, get_row_weights(training)
    rows = np.flatnonzero(response.last_time > 0)
    if len(rows) > _MAX_ROWS:
        rows = rows[np.argsort(response.last_time[rows])[:: len(rows) // _MAX_ROWS + 1]]
    offset_centre = np.average(training.offset, weights=weights)
    offset = training.offset[rows] - offset_centre
    with np.errstate(divide="ignore"):
        lower, upper, y = (
            np.log(time[rows]) - offset
            for time in (response.lower, response.upper, response.last_time)
        )
    weights, is_censored = weights[rows], lower < upper
    event_count = float(weights @ np.isfinite(upper))

    x, is_complete = _build_pilot_matrix(design, training, rows, event_count, include_penalised)
    centre = weights @ x / weights.sum()
    x -= centre
    scale = np.maximum(np.sqrt(weights @ x**2 / weights.sum()), 1e-300)
    x = np.column_stack([np.ones(len(rows)), x / scale])
    ridge = np.diag([0.0] + [WEAKLY_INFORMATIVE_SD**-2] * (x.shape[1] - 1))
    projection = np.linalg.solve(x.T @ (weights[:, None] * x) + ridge, x.T * weights)

    # One pseudo-row with the variance of all log times (1 if they are tied) keeps the sd above 0.
    # Without the shift, rounding would give tied times a variance of 1e-32.
    total_variance = float(np.cov(y - y[0], aweights=weights, ddof=0)) or 1.0
    residual_df = max(weights.sum() - x.shape[1], 0.0) + 1.0
    sd, variance = np.sqrt(total_variance), np.zeros(len(rows))
    for iteration in range(_MAX_ITERATIONS):
        beta = projection @ y
        mean, previous_sd = x @ beta, sd
        sd = np.sqrt((weights @ ((y - mean) ** 2 + variance) + total_variance) / residual_df)
        bounds = (
            (lower[is_censored] - mean[is_censored]) / sd,
            (upper[is_censored] - mean[is_censored]) / sd,
        )
        z_mean, z_variance = _compute_truncated_moments(*bounds)
        y[is_censored], variance[is_censored] = mean[is_censored] + sd * z_mean, sd**2 * z_variance
        if abs(sd / previous_sd - 1) < 1e-3 and iteration > 2:
            break
    origin = beta[0] - beta[1:] / scale @ centre - offset_centre
    residuals = ResidualIntervals((lower - mean) / sd, (upper - mean) / sd, weights)
    return PilotFit(float(beta[0]), float(sd), float(origin), residuals, is_complete)


def _build_pilot_matrix(
    design: Design,
    training: TrainingData,
    rows: IntArray,
    event_count: float,
    include_penalised: bool,
) -> tuple[FloatArray, bool]:
    """Return the columns of the terms within the column limit, and whether that is all terms."""
    columns, capacity = [], min(event_count / _MIN_EVENTS_PER_COLUMN, _MAX_COLUMNS)
    for term in design.linear:
        if (include_penalised or not isinstance(term.prior, Shrinkage)) and len(
            term.labels
        ) <= capacity:
            columns.append(term.build_matrix(training.frame)[rows])
            capacity -= len(term.labels)
    for smooth in design.smooths if include_penalised else ():
        if smooth.weight_count <= capacity:
            columns.append(smooth.build_matrix(training.frame.iloc[rows]).toarray())
            capacity -= smooth.weight_count
    is_complete = len(columns) == len(design.linear) + len(design.smooths)
    return np.hstack([np.zeros((len(rows), 0)), *columns]), is_complete


def _compute_truncated_moments(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and variance of a standard normal truncated to [a, b]."""
    a, b = np.maximum(a, -1e3), np.minimum(np.maximum(b, a + 1e-4), 1e3)
    log_cdf_high, log_cdf_low = log_ndtr(np.minimum(-a, b)), log_ndtr(np.minimum(-b, a))
    log_mass = (
        log_cdf_high + np.log(-np.expm1(log_cdf_low - log_cdf_high)) + 0.5 * np.log(2 * np.pi)
    )
    density_a, density_b = np.exp(-(a**2) / 2 - log_mass), np.exp(-(b**2) / 2 - log_mass)
    mean = density_a - density_b
    return mean, np.clip(1 + a * density_a - b * density_b - mean**2, 0.0, 1.0)
