"""Martingale, deviance, Cox-Snell and Schoenfeld residuals of the training rows, by draw."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from bayessurv.analysis.diagnostics.loo_residuals import compute_loo_residuals
from bayessurv.analysis.tables import (
    STATISTIC_COLUMNS,
    build_draws_array,
    build_tidy_table,
    summarise_draws,
    validate_choice,
    validate_fraction,
)
from bayessurv.analysis.training_quantities import (
    build_episode_outcome,
    build_linear_matrix,
    build_risk_sets,
    compute_fitted_predictor,
    thin_to_budget,
    validate_right_censored,
)
from bayessurv.arrays import FloatArray, split_into_blocks
from bayessurv.blas import limit_blas_threads
from bayessurv.errors import DataError
from bayessurv.limits import require_memory
from bayessurv.model.backend import HAZARD_SCALE
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result
from bayessurv.survival.distribution import BLOCK_SIZE

if TYPE_CHECKING:
    import xarray as xr

_KINDS = ("martingale", "deviance", "cox_snell", "schoenfeld", "cv")
_KIND_ALIASES = {"coxsnell": "cox_snell", "cross_validated": "cv", "crossvalidated": "cv"}


def residuals(
    fit: Result, kind: str = "martingale", *, level: float = 0.95, draws: bool = False
) -> pd.DataFrame | xr.DataArray:
    """Compute the posterior distribution of the residuals of the training rows.

    Above about 8,000 rows, the summary uses evenly spaced draws, at least 100.

    Parameters
    ----------
    fit : xarray.DataTree
        A fitted model.
    kind : {"martingale", "deviance", "cox_snell", "schoenfeld", "cv"}, default "martingale"
        "cox_snell" is the cumulative hazard from entry to exit, "martingale" the event indicator
        minus that, and "deviance" its symmetrised form. "schoenfeld", for Cox fits, is the
        covariate of each event minus its mean in the risk set. "cv", for AFT fits, is (`time` -
        `predicted`) / `deviation` for each exact event, where `predicted` is the leave-one-out
        median and `deviation` the median absolute deviation from it.
    level : float, default 0.95
        The probability of the equal-tailed credible interval.
    draws : bool, default False
        Whether to return all posterior draws instead of their summary. Not available for "cv".

    Returns
    -------
    pandas.DataFrame or xarray.DataArray
        The columns `row`, `time`, `event`, `mean`, `sd`, `lower` and `upper`. "schoenfeld" has one
        row per event and coefficient, with `coef` in place of `event`. "cv" has the residual as
        `mean`, with `predicted` and `deviation` and no interval. With `draws=True`, the draws, with
        `chain` and `draw` as the first dimensions.

    Raises
    ------
    DataError
        If `kind` does not apply to the model, or if it is not "cv" and some rows are left or
        interval censored.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status) ~ karno", bs.datasets.load("veteran"), seed=1)
    >>> bool(abs(bs.residuals(fit)["mean"].sum()) < 1e-8)
    True
    """
    view, level = FitView(fit), validate_fraction(level, "level", 0.95)
    normalised_kind = str(kind).lower().replace("-", "_")
    kind = validate_choice(_KIND_ALIASES.get(normalised_kind, normalised_kind), "kind", _KINDS)
    if kind == "cv":
        if draws:
            raise ValueError("kind='cv' combines all draws into one residual. Omit draws=True.")
        return compute_loo_residuals(view)
    training, model = view.training, view.build_model()
    validate_right_censored(training.response, f"kind={kind!r}")
    if kind == "schoenfeld":
        with limit_blas_threads():
            return _compute_schoenfeld_residuals(view, model, level, draws)
    with limit_blas_threads():
        values = _compute_cox_snell_residuals(
            model if draws else thin_to_budget(model, len(model.episodes.row))
        )
    is_event = training.response.is_exact
    if kind != "cox_snell":
        for row_slice in split_into_blocks(len(values), BLOCK_SIZE // values.shape[1]):
            values[row_slice] = _compute_event_residuals(
                is_event[row_slice, None], values[row_slice], kind
            )
    axes = {"row": training.row_labels}
    if draws:
        return build_draws_array(view, axes, values, kind)
    table = build_tidy_table(axes, summarise_draws(values, level), STATISTIC_COLUMNS)
    table.insert(1, "time", training.response.lower)
    table.insert(2, "event", is_event)
    return table


def _compute_event_residuals(is_event: Any, cumulative_hazard: FloatArray, kind: str) -> FloatArray:
    """Convert Cox-Snell residuals to martingale or deviance residuals, according to `kind`."""
    martingale: FloatArray = is_event - cumulative_hazard
    if kind == "martingale":
        return martingale
    deviance = np.maximum(-2 * (martingale + xlogy(is_event, cumulative_hazard)), 0.0)
    return np.asarray(np.sign(martingale) * np.sqrt(deviance))


def _compute_cox_snell_residuals(model: PosteriorModel) -> FloatArray:
    """Compute the cumulative hazard from each row's entry to its exit, as (rows, draws)."""
    values, row_indices = compute_fitted_predictor(model), model.episodes.row
    if model.spec.backend.is_partial_likelihood:
        training_risk_sets = build_risk_sets(model)
        for block in split_into_blocks(model.draw_count, BLOCK_SIZE // len(row_indices)):
            values[:, block] = training_risk_sets.compute_expected_events(values[:, block])
    else:
        distribution, stratum = model.distribution, model.get_training_data().stratum[row_indices]
        entry, time = build_episode_outcome(model.get_training_data(), model.episodes)[:2]
        for block in split_into_blocks(
            len(row_indices), distribution.block_size // model.draw_count
        ):
            eta_and_stratum = values[block], stratum[block]
            cumulative_hazard = distribution.compute_cumulative_hazard(
                *eta_and_stratum, time[block, None]
            )
            if np.isfinite(entry[block]).any():
                cumulative_hazard -= distribution.compute_cumulative_hazard(
                    *eta_and_stratum, entry[block, None]
                )
            np.maximum(cumulative_hazard[:, 0], 0.0, out=values[block])
    if model.bin_edges is None:
        return values
    return np.add.reduceat(values, np.flatnonzero(np.diff(row_indices, prepend=-1)))


def _compute_schoenfeld_residuals(
    view: FitView, model: PosteriorModel, level: float, draws: bool
) -> pd.DataFrame | xr.DataArray:
    if view.effect_scale != HAZARD_SCALE or not view.coefficient_labels:
        raise DataError(
            "Schoenfeld residuals require a Cox model with linear terms, from bcoxpl or "
            "bcoxfl. For this fit, use kind='martingale', 'deviance' or 'cox_snell'."
        )
    row_indices, training_risk_sets = model.episodes.row, build_risk_sets(model)
    model = (
        model if draws else thin_to_budget(model, len(row_indices) * len(view.coefficient_labels))
    )
    shape = (
        len(training_risk_sets.event_rows),
        len(view.coefficient_labels),
        model.draw_count if draws else len(STATISTIC_COLUMNS),
    )
    operation = f"The residuals of {shape[0]:,} events and {shape[1]:,} coefficients"
    require_memory(8.0 * shape[0] * shape[1] * (shape[2] + 8), operation, "Use draws=False.")
    risk, risk_sums = training_risk_sets.compute_relative_risks(compute_fitted_predictor(model))
    result = np.empty(shape)
    for j, column in enumerate(build_linear_matrix(model).T):
        x = (column - column.mean())[row_indices, None]
        values = x[training_risk_sets.event_rows] - training_risk_sets.average_over_ties(
            training_risk_sets.sum_over_risk_sets(risk * x) / risk_sums
        )
        result[:, j] = values if draws else summarise_draws(values, level)
    axes = {
        "row": view.training.row_labels[row_indices[training_risk_sets.event_rows]],
        "coef": view.coefficient_labels,
    }
    if draws:
        return build_draws_array(view, axes, result, "schoenfeld")
    table = build_tidy_table(axes, result, STATISTIC_COLUMNS)
    table.insert(
        1,
        "time",
        np.repeat(model.episodes.stop[training_risk_sets.event_rows], len(view.coefficient_labels)),
    )
    return table
