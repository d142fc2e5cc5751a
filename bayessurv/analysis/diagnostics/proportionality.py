"""A score test of proportional hazards against time-varying coefficients.

A coefficient b is replaced by b + c * g(t), and c = 0 is tested. With all other parameters
marginalised, the score of c is the posterior mean of its conditional score, and its information is
reduced by the posterior variance of that score (Louis's identity). Penalised, smooth and random
terms therefore need no special case, and under weak priors this is the test of Grambsch and
Therneau. A robust fit has the generalised score test, with the variance of the clusters' scores.
"""

import re

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayessurv.analysis.tables import validate_choice
from bayessurv.analysis.training_quantities import (
    build_linear_matrix,
    build_risk_sets,
    compute_fitted_predictor,
    thin_to_budget,
    validate_posterior_draws,
    validate_right_censored,
)
from bayessurv.arrays import FloatArray, IntArray, build_indicator_matrix, split_into_blocks
from bayessurv.blas import limit_blas_threads
from bayessurv.data.training_data import count_clusters, get_cluster_indices, get_row_weights
from bayessurv.errors import DataError
from bayessurv.model.backend import HAZARD_SCALE
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result
from bayessurv.survival.distribution import BLOCK_SIZE
from bayessurv.survival.nonparametric import Outcome, fit_kaplan_meier

_MIN_EVENTS_PER_COLUMN = 5  # with fewer, the joint test of all columns exceeds its nominal level
_EIGENVALUE_TOLERANCE = 1e-9


def check_ph(fit: Result, transform: str = "km") -> pd.DataFrame:
    """Test the proportional hazards assumption for each term of a Cox fit.

    This is a score test for a log hazard ratio that is linear in a transformation of time. Under
    weak priors it is the test of Grambsch and Therneau, as in R's `cox.zph`. For a robust fit, the
    score has the sandwich variance.

    Parameters
    ----------
    fit : xarray.DataTree
        A fit from `bcoxpl` or `bcoxfl`.
    transform : {"km", "rank", "log", "identity"}, default "km"
        The transformation of time. "km" uses the Kaplan-Meier curve.

    Returns
    -------
    pandas.DataFrame
        Indexed by `term` and ending with "GLOBAL", with `chisq`, `df`, `p` and `trend`. For a term
        with one column, `trend` is the change in its coefficient from the first event to the last.
        With fewer than five events per column, "GLOBAL" tests the linear predictor as a single
        column.

    Raises
    ------
    DataError
        If the fit is not a Cox fit, has `prior_only=True`, has left or interval censored rows, or
        has no term with a constant hazard ratio.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status) ~ karno + trt", bs.datasets.load("veteran"), seed=1)
    >>> (bs.check_ph(fit)["p"] < 0.01).to_dict()
    {'karno': True, 'trt': False, 'GLOBAL': True}
    """
    view = FitView(fit)
    validate_choice(transform, "transform", ("km", "rank", "log", "identity"))
    if view.effect_scale != HAZARD_SCALE:
        raise DataError(
            f"{view.backend.function_name} does not assume proportional hazards. Fit the formula "
            "with bcoxpl to test them, or check this fit with plot.check(by=) and residuals."
        )
    validate_posterior_draws(view, "check_ph")
    validate_right_censored(view.training.response, "check_ph")
    model = view.build_model()
    column_terms, x, coefficients = _build_test_columns(model, view.coefficient_labels)
    if not column_terms:
        raise DataError("The model has no term with a constant hazard ratio for check_ph to test.")
    term_index, terms = pd.factorize(pd.Index(column_terms, dtype=object))
    order, boundaries = np.argsort(term_index, kind="stable"), np.cumsum(np.bincount(term_index))
    column_groups = np.split(order, boundaries[:-1])
    with limit_blas_threads():
        test_class = _RobustScoreTest if view.design.is_robust else _ScoreTest
        score_test = test_class(model, np.column_stack([x, x @ coefficients]), transform)
        can_test_jointly = (
            _MIN_EVENTS_PER_COLUMN * len(column_terms) <= score_test.event_count or len(terms) == 1
        )
        column_groups.append(order if can_test_jointly else np.array([len(column_terms)]))
        chisq, df, trend = np.array([score_test(columns) for columns in column_groups]).T
    return pd.DataFrame(
        {"chisq": chisq, "df": df.astype(int), "p": chdtrc(df, chisq), "trend": trend},
        pd.Index([*terms, "GLOBAL"], name="term"),
    )


def _build_test_columns(
    model: PosteriorModel, labels: list[str]
) -> tuple[list[str], FloatArray, FloatArray]:
    """Return each column's term name, the columns, and their posterior mean coefficients.

    A smooth term is one column, its posterior mean, with coefficient 1.
    """
    column_terms = [re.sub(r"\[.*?\](?=:|$)", "", label) or label for label in labels]
    columns, frame = [build_linear_matrix(model)], model.get_training_data().frame
    for i, term in enumerate(model.design.smooths):
        if term.effect_kind in ("curve", "surface") and not term.is_time_varying:
            column_terms.append(term.label if term.label not in column_terms else term.name)
            columns.append(term.build_matrix(frame) @ model.read_draws(f"weights_{i}").mean(axis=0))
    coefficients = np.append(model.beta.mean(axis=0), np.ones(len(columns) - 1))
    return column_terms, np.column_stack(columns), coefficients


class _ScoreTest:
    """The score and information of c for each column of `x`."""

    def __init__(self, model: PosteriorModel, x: FloatArray, transform: str) -> None:
        row_indices, training_risk_sets = model.episodes.row, build_risk_sets(model)
        self.event_count = len(training_risk_sets.event_rows)
        event_weights = training_risk_sets.event_weight[:, None]
        g = _transform_event_times(
            model, model.episodes.stop[training_risk_sets.event_rows], transform
        )
        g = (g - np.average(g, weights=training_risk_sets.event_weight))[:, None]
        x = (x - x.mean(axis=0))[row_indices]
        self._column_sd = np.sqrt((x**2).mean(axis=0))
        x /= np.where(self._column_sd > 0, self._column_sd, 1.0)

        eta = compute_fitted_predictor(thin_to_budget(model, len(row_indices)))
        risk, risk_sums = training_risk_sets.compute_relative_risks(eta.mean(axis=1, keepdims=True))
        # The information is A' A - B' B - C' C, where A is the second-moment factor, B the mean
        # factor, and C' C the posterior covariance of the score.
        self._second_moment_factor = np.asfortranarray(
            x
            * np.sqrt(
                np.abs(
                    risk * training_risk_sets.accumulate_by_row(event_weights * g**2 / risk_sums)
                )
            )
        )
        self._mean_factor = np.asfortranarray(
            training_risk_sets.sum_over_risk_sets(risk * x)
            / risk_sums
            * np.sqrt(event_weights * g**2)
        )
        for draw_slice in split_into_blocks(eta.shape[1], max(BLOCK_SIZE // len(row_indices), 8)):
            risk, risk_sums = training_risk_sets.compute_relative_risks(eta[:, draw_slice])
            eta[:, draw_slice] = risk * training_risk_sets.accumulate_by_row(
                event_weights * g / risk_sums
            )
        scores = (
            x[training_risk_sets.event_rows].T
            @ (training_risk_sets.weight[training_risk_sets.event_rows, None] * g)
            - x.T @ eta
        )
        self._score = scores.mean(axis=1)
        self._covariance_factor = ((scores - self._score[:, None]) / np.sqrt(scores.shape[1])).T

    def __call__(self, columns: IntArray) -> tuple[float, int, float]:
        """Test `columns` jointly, and return the statistic, degrees of freedom and trend."""
        moment_factor, mean_factor, covariance_factor = (
            factor[:, columns]
            for factor in (self._second_moment_factor, self._mean_factor, self._covariance_factor)
        )
        eigenvalues, eigenvectors = np.linalg.eigh(
            moment_factor.T @ moment_factor
            - mean_factor.T @ mean_factor
            - covariance_factor.T @ covariance_factor
        )
        # The indicators of all levels of a factor sum to 1, so the information can be singular.
        is_positive = eigenvalues > _EIGENVALUE_TOLERANCE * self.event_count
        if not is_positive.any():
            return np.nan, 0, np.nan
        score = eigenvectors[:, is_positive].T @ self._score[columns]
        is_single_column = len(columns) == 1
        trend = (
            self._score[columns[0]] / eigenvalues[0] / self._column_sd[columns[0]]
            if is_single_column
            else np.nan
        )
        return float(score**2 @ (1 / eigenvalues[is_positive])), int(is_positive.sum()), trend


class _RobustScoreTest:
    """The clusters' scores of c and of b for each column of `x`, at the posterior mean."""

    def __init__(self, model: PosteriorModel, x: FloatArray, transform: str) -> None:
        row_indices, risk_sets = model.episodes.row, build_risk_sets(model)
        self.event_count = len(risk_sets.event_rows)
        g = _transform_event_times(model, model.episodes.stop[risk_sets.event_rows], transform)
        x = (x - x.mean(axis=0))[row_indices]
        self._column_sd = np.sqrt((x**2).mean(axis=0))
        x /= np.where(self._column_sd > 0, self._column_sd, 1.0)
        eta = compute_fitted_predictor(thin_to_budget(model, len(row_indices))).mean(axis=1)
        training = model.get_training_data()
        indicator = build_indicator_matrix(
            get_cluster_indices(training)[row_indices], count_clusters(training)
        )
        self._level_scores, self._trend_scores = (
            indicator @ risk_sets.compute_score_residuals(eta, x, g[:, None] ** power)
            for power in (0, 1)
        )
        variances = (
            risk_sets.compute_risk_set_means(eta, x**2)
            - risk_sets.compute_risk_set_means(eta, x) ** 2
        )
        self._information = (risk_sets.event_weight * g ** np.arange(3)[:, None]) @ variances
        self._total_weight = risk_sets.event_weight.sum()

    def __call__(self, columns: IntArray) -> tuple[float, int, float]:
        """Test `columns` jointly, and return the statistic, degrees of freedom and trend."""
        level, cross, trend = self._information[:, columns].sum(axis=1)
        if not level > _EIGENVALUE_TOLERANCE * self._total_weight:
            return np.nan, 0, np.nan
        # This centring of g makes the score of c orthogonal to that of b.
        scores = self._trend_scores[:, columns] - cross / level * self._level_scores[:, columns]
        left, singular_values, _ = np.linalg.svd(scores, full_matrices=False)
        is_positive = singular_values**2 > _EIGENVALUE_TOLERANCE * singular_values[0] ** 2
        estimate = np.nan
        if len(columns) == 1:
            estimate = scores.sum() / (trend - cross**2 / level) / self._column_sd[columns[0]]
        return (
            float(np.sum(left[:, is_positive].sum(axis=0) ** 2)),
            int(is_positive.sum()),
            estimate,
        )


def _transform_event_times(model: PosteriorModel, times: FloatArray, transform: str) -> FloatArray:
    """Apply `transform` to the event `times`, and rescale them to [0, 1]."""
    training = model.get_training_data()
    if transform == "km":
        curve = fit_kaplan_meier(
            Outcome.from_response(training.response, get_row_weights(training))
        )
        times = -curve.compute_survival_between(
            curve.count_steps(-np.inf), curve.count_steps(times, before=True)
        )
    elif transform == "rank":
        exit_times = np.sort(training.response.lower)
        times = (
            np.searchsorted(exit_times, times) + np.searchsorted(exit_times, times, "right")
        ) / 2
    elif transform == "log":
        if times.min() == 0:
            raise DataError(
                "transform='log' is undefined for an event at time 0. Use transform='km'."
            )
        times = np.log(times)
    if not np.ptp(times) > 0:
        raise DataError(
            f"All events have the same value under transform={transform!r}, so a trend in time "
            "cannot be tested. Try transform='rank'."
        )
    return np.asarray((times - times.min()) / np.ptp(times))
