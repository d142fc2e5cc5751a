"""Information criteria, and the ranking of fits by them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.analysis.tables import validate_choice
from bayessurv.analysis.training_quantities import (
    MAX_ELEMENTS,
    build_posterior_mean_model,
    build_risk_sets,
    compute_fitted_predictor,
    find_first_and_last_rows,
    thin_to_budget,
    validate_model_based_draws,
)
from bayessurv.arrays import FloatArray, IntArray, split_into_blocks
from bayessurv.blas import limit_blas_threads
from bayessurv.data.training_data import get_row_weights, get_subject_indices
from bayessurv.errors import DataError, warn
from bayessurv.model.pointwise import (
    compute_pointwise_log_likelihood,
    reduce_pointwise_log_likelihood,
)
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.numerics.psis import compute_pareto_k_threshold, compute_psis_loo
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result, is_fit_mapping

_RANKING_CRITERIA = ("loo", "waic", "dic", "lpml")
_THINNING_BUDGET = 2**27, 1000  # maximum of rows x draws, and minimum number of draws


def criteria(fit: Result) -> pd.Series[float]:
    """Compute DIC, WAIC, PSIS-LOO and LPML from the likelihood by subject, on the time scale.

    Parameters
    ----------
    fit : xarray.DataTree
        A fitted model.

    Returns
    -------
    pandas.Series
        `dic`, `waic` and `loo` are deviances, so lower is better. Their effective numbers of
        parameters are `p_dic`, `p_waic` and `p_loo`. `elpd_loo` (on ArviZ's scale, with the
        standard error `se`) and `lpml` (the log pseudo-marginal likelihood) are log densities, so
        higher is better. `high_k` counts the subjects whose Pareto k makes LOO unreliable. A
        partial likelihood has only `dic` and `p_dic`.

    Raises
    ------
    DataError
        If the fit is robust, or has `prior_only=True`.

    Warns
    -----
    DataWarning
        If `high_k` is above 0.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> fit = bs.bcoxfl("Surv(time, status == 2) ~ age", pbc, baseline="weibull", seed=1)
    >>> round(bs.criteria(fit)["p_loo"])
    3
    """
    return _compute_criteria(FitView(fit), "The fit")[0]


def compare(fits: Mapping[Any, Result], by: str | None = None) -> pd.DataFrame:
    """Rank fits of the same subjects by an information criterion.

    Parameters
    ----------
    fits : dict
        The fits, keyed by name.
    by : {"loo", "waic", "dic", "lpml"}, optional
        The criterion. By default "loo", or "dic" for partial likelihoods, which have no other.

    Returns
    -------
    pandas.DataFrame
        Indexed by name, best first. It has the `rank` from 0, the `difference` from the best fit on
        the scale of the criterion, its standard error `se_difference`, and the entries of
        `criteria`.

    Raises
    ------
    DataError
        If the fits differ in subjects, times or weights, or mix partial and full likelihoods, or if
        partial likelihoods differ in their strata or method for ties, or if a fit is robust.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> left = "Surv(time, status == 2) ~ "
    >>> fits = {x: bs.bcoxfl(left + x, pbc, seed=1) for x in ("age", "bili")}
    >>> bs.compare(fits).index.tolist()
    ['bili', 'age']
    """
    if not is_fit_mapping(fits) or not fits:
        raise DataError("compare requires a dict of named fits, as in {'cox': fit1, 'aft': fit2}.")
    views = {name: FitView(fit) for name, fit in fits.items()}
    partial_names = [name for name, view in views.items() if view.backend.is_partial_likelihood]
    if 0 < len(partial_names) < len(views):
        raise DataError(
            f"{partial_names[0]!r} has a partial likelihood, which cannot be ranked against a "
            "full one. Fit it with bcoxfl, or compare the predictions with cross_validate."
        )
    by = validate_choice(
        by or ("dic" if partial_names else "loo"),
        "by",
        ["dic"] if partial_names else _RANKING_CRITERIA,
    )
    orders = _align_subjects(views)
    results = [_compute_criteria(view, repr(name)) for name, view in views.items()]
    names = pd.Index(list(views), name="model", tupleize_cols=False)
    table = pd.DataFrame([totals for totals, _ in results], names)
    ranking = np.argsort(table[by].to_numpy() * (-1 if by == "lpml" else 1), kind="stable")
    standard_errors = np.full(len(table), np.nan)
    if not partial_names:
        pairs = zip(results, orders, strict=True)
        pointwise_values = np.array(
            [pointwise_table[by].to_numpy()[order] for (_, pointwise_table), order in pairs]
        )
        standard_errors = _compute_standard_error(pointwise_values - pointwise_values[ranking[0]])
    table.insert(0, "rank", np.argsort(ranking))
    table.insert(1, "difference", table[by] - table[by].iloc[ranking[0]])
    table.insert(2, "se_difference", standard_errors)
    return table.iloc[ranking]


def _compute_criteria(view: FitView, name: str) -> tuple[pd.Series[float], pd.DataFrame]:
    """Return the criteria and each subject's contribution. `name` labels the fit in warnings."""
    validate_model_based_draws(view, "An information criterion")
    if view.draw_count < 2:
        raise DataError("An information criterion requires at least 2 draws, but the fit has 1.")
    model = thin_to_budget(view.build_model(), len(view.training.frame), *_THINNING_BUDGET)
    with limit_blas_threads():
        if view.backend.is_partial_likelihood:
            return _compute_partial_dic(model), pd.DataFrame()
        pointwise_table, pareto_k = _compute_pointwise_criteria(model)
    totals = pointwise_table.sum(skipna=False)
    k_threshold = compute_pareto_k_threshold(model.draw_count)
    totals["se"] = _compute_standard_error(pointwise_table["elpd_loo"].to_numpy())
    totals["high_k"] = high_k_count = int((pareto_k > k_threshold).sum())
    if high_k_count:
        warn(
            f"{name} has {high_k_count:,} of {len(pareto_k):,} subjects with "
            f"Pareto k > {k_threshold:.2g}, so LOO, LPML and WAIC may be too optimistic. "
            "Use cross_validate, which refits without these influential subjects."
        )
    return totals, pointwise_table


def _compute_standard_error(by_subject: FloatArray) -> Any:
    """Return the standard error of a sum over the last axis, from the sample variance as ArviZ."""
    subject_count = by_subject.shape[-1]
    return np.sqrt(subject_count * by_subject.var(axis=-1, ddof=min(1, subject_count - 1)))


def _reduce_log_likelihood(log_likelihood: FloatArray) -> FloatArray:
    """Reduce (subjects, draws) to the lppd, mean, variance, LOO density, log CPO and Pareto k."""
    row_max = log_likelihood.max(axis=1)
    lppd = row_max + np.log(np.exp(log_likelihood - row_max[:, None]).mean(axis=1))
    return np.column_stack(
        [
            lppd,
            log_likelihood.mean(axis=1),
            log_likelihood.var(axis=1),
            *compute_psis_loo(log_likelihood),
        ]
    )


def _compute_pointwise_criteria(model: PosteriorModel) -> tuple[pd.DataFrame, FloatArray]:
    """Return each subject's contribution to the criteria, and its Pareto k."""
    lppd, mean, variance, elpd_loo, log_cpo, pareto_k = reduce_pointwise_log_likelihood(
        model, _reduce_log_likelihood
    ).T
    # Mixture components are weakly identified, so their posterior means fit badly. The posterior
    # mean density is the plug-in estimate instead (DIC3 of Celeux and others, 2006).
    plug_in = (
        lppd
        if model.spec.backend.is_mixture
        else compute_pointwise_log_likelihood(build_posterior_mean_model(model))[:, 0]
    )
    columns = {
        "dic": 2 * plug_in - 4 * mean,
        "p_dic": 2 * (plug_in - mean),
        "waic": 2 * (variance - lppd),
        "p_waic": variance,
        "loo": -2 * elpd_loo,
        "p_loo": lppd - elpd_loo,
        "lpml": log_cpo,
        "elpd_loo": elpd_loo,
    }
    return pd.DataFrame(columns), pareto_k


def _compute_partial_dic(model: PosteriorModel) -> pd.Series[float]:
    """Compute `dic` and `p_dic` from the partial likelihood."""
    training_risk_sets, draw_indices = build_risk_sets(model), np.arange(model.draw_count)
    log_likelihoods = [
        training_risk_sets.compute_log_likelihood(
            compute_fitted_predictor(model.select_draws(draw_indices[draw_slice]))
        )
        for draw_slice in split_into_blocks(
            model.draw_count, MAX_ELEMENTS // len(model.episodes.row)
        )
    ]
    mean = np.concatenate(log_likelihoods).mean()
    plug_in = training_risk_sets.compute_log_likelihood(
        compute_fitted_predictor(build_posterior_mean_model(model))
    )[0]
    return pd.Series({"dic": 2 * plug_in - 4 * mean, "p_dic": 2 * (plug_in - mean)})


def _align_subjects(views: Mapping[Any, FitView]) -> list[IntArray]:
    """Return the permutation that aligns each fit's subjects, or raise if the data differ."""
    (first_name, first_view), *other_views = views.items()
    first_signatures, order = _build_subject_signatures(first_view)
    orders = [order]
    for name, view in other_views:
        signatures, order = _build_subject_signatures(view)
        orders.append(order)
        if signatures.shape != first_signatures.shape or not np.allclose(
            signatures, first_signatures, rtol=1e-9, atol=0
        ):
            raise DataError(
                f"{first_name!r} and {name!r} are fits of different subjects, times or weights "
                f"({len(first_signatures):,} and {len(signatures):,} subjects). Drop the rows "
                "with a missing value in any model's columns, and refit all with the same "
                "response, weights= and id=."
            )
        if view.backend.is_partial_likelihood and not _has_same_risk_sets(first_view, view):
            raise DataError(
                f"{first_name!r} and {name!r} differ in their strata or method for ties, so their "
                "partial likelihoods are not comparable. Use bcoxfl, or cross_validate."
            )
    return orders


def _build_subject_signatures(view: FitView) -> tuple[FloatArray, IntArray]:
    """Return the sorted signatures of the subjects, and the permutation that sorts them.

    A signature holds the times, weight and event count, and does not depend on how the subject's
    follow-up is split into rows.
    """
    training = view.training
    subject_index, response = get_subject_indices(training), training.response
    first_rows, last_rows = find_first_and_last_rows(subject_index, response)
    columns = [
        response.entry[first_rows],
        response.lower[last_rows],
        response.upper[last_rows],
        get_row_weights(training)[first_rows],
        np.bincount(subject_index, ~response.is_right_censored),
    ]
    order = np.lexsort(columns)
    return np.column_stack(columns)[order], order


def _has_same_risk_sets(first_view: FitView, second_view: FitView) -> bool:
    """Test whether two fits have the same log partial likelihood at a predictor of 0."""

    def compute_null_log_likelihood(view: FitView) -> float:
        model = view.build_model()
        return float(
            build_risk_sets(model).compute_log_likelihood(np.zeros((len(model.episodes.row), 1)))[0]
        )

    return bool(
        np.isclose(
            compute_null_log_likelihood(first_view),
            compute_null_log_likelihood(second_view),
            rtol=1e-9,
            atol=0,
        )
    )
