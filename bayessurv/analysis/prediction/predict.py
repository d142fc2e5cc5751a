"""Predicted curves for new subjects, and baseline curves."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayessurv.analysis.prediction.cause_specific_fits import build_default_newdata
from bayessurv.analysis.prediction.cohort import Cohort, read_subject_table
from bayessurv.analysis.prediction.curves import (
    CurveEvaluator,
    build_time_grid,
    check_follow_up,
    check_left_truncation,
    read_evaluation_points,
)
from bayessurv.analysis.summary.selection import build_sparse_draws
from bayessurv.analysis.tables import (
    STATISTIC_COLUMNS,
    build_draws_array,
    build_tidy_table,
    compute_median,
    read_times,
    restore_integer_levels,
    summarise_draws,
    validate_choice,
    validate_fraction,
)
from bayessurv.arrays import FloatArray, split_into_blocks
from bayessurv.design.design import Functions
from bayessurv.errors import DataError, warn
from bayessurv.limits import require_memory
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result
from bayessurv.survival.accelerated_time import AcceleratedTimeDistribution
from bayessurv.survival.distribution import BLOCK_SIZE
from bayessurv.survival.proportional_hazards import ProportionalHazardsDistribution
from bayessurv.survival.quantities import QUANTITY_BY_KIND
from bayessurv.survival.subjects import Subjects, TimeConstantSubjects
from bayessurv.survival.time_varying_baseline import TimeVaryingBaseline

if TYPE_CHECKING:
    import xarray as xr


def predict(
    fit: Result,
    newdata: Any = None,
    kind: str = "survival",
    times: Any = None,
    *,
    q: Any = None,
    given: Any = None,
    random: str = "fitted",
    id: Any = None,
    select: Any = None,
    level: float = 0.95,
    draws: bool = False,
    functions: Functions = None,
) -> pd.DataFrame | xr.DataArray:
    """Predict a survival curve or a related quantity for each row of `newdata`.

    Parameters
    ----------
    fit : xarray.DataTree
        A fitted model.
    newdata : DataFrame or dict, optional
        The covariates of the subjects. By default, the training rows. A row with a missing value
        gives NaN.
    kind : str, default "survival"
        "survival", "hazard", "cumhaz", "density", "rmst" (the restricted mean survival time, the
        mean of min(T, time)), "quantile" (the time by which the proportion `q` has failed), or "lp"
        (the uncentred linear predictor, without the intercept of an AFT model).
    times : float or array_like, optional
        The prediction times. By default, an evenly spaced grid over the follow-up.
    q : float or array_like, optional
        The failure probabilities for `kind="quantile"`. By default, 0.5.
    given : float, str or array_like, optional
        The time that each subject is known to have survived: a number, a column name or one value
        per row. Times still count from the origin. Required if no training subject was at risk from
        time 0.
    random : {"fitted", "marginal", "zero"}, default "fitted"
        The treatment of random effects. "fitted" uses the effect of each row's group, and a new
        draw for a new level. "marginal" averages over the random-effect distribution, and "zero"
        sets the effects to 0.
    id : str or array_like, optional
        The subject identifiers that join start-stop rows into covariate paths. `row` then holds the
        identifier. Requires a Cox model fitted to start-stop rows.
    select : str or DataFrame, optional
        A rule of `select`, or the table that it returned: predict from that sparse model.
    level : float, default 0.95
        The probability of the equal-tailed credible interval.
    draws : bool, default False
        Whether to return the posterior draws instead of their summary.
    functions : dict, optional
        The user-defined functions of the formula, by name. A saved fit does not store them.

    Returns
    -------
    pandas.DataFrame or xarray.DataArray
        The columns `row` (the index label), `time`, `mean`, `sd`, `lower` and `upper`. Quantiles
        have `q` in place of `time`, and add `median` and `p_reached`, the fraction of draws
        in which the quantile is finite. With `draws=True`, the draws, with `chain` and `draw` as
        the first dimensions.

    Warns
    -----
    DataWarning
        If a time is beyond the follow-up, where a model either extrapolates or gives NaN, or if a
        covariate path ends before the last time.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> fit = bs.bcoxpl("Surv(time, status == 2) ~ age + log(bili)", pbc, seed=1)
    >>> bs.predict(fit, {"age": 50, "bili": 1.0}, times=[1000, 3000])["mean"].round(1).tolist()
    [0.9, 0.8]
    """
    view, level = FitView(fit), validate_fraction(level, "level", 0.95)
    if np.asarray(kind).dtype.kind in "iuf":
        raise ValueError(
            "The third argument is kind, not times. Pass the times by keyword: times=."
        )
    validate_choice(kind, "kind", QUANTITY_BY_KIND)
    subject_table = read_subject_table(
        view, build_default_newdata([view]) if newdata is None else newdata, given, id
    )
    cohort = Cohort(
        view, view.build_model(build_sparse_draws(view, select)), subject_table, random, functions
    )
    evaluator = CurveEvaluator([cohort], kind, read_evaluation_points([cohort], kind, times, q))
    evaluator.check_time_range()
    axes = {"row": subject_table.labels, "q" if kind == "quantile" else "time": evaluator.points}
    if kind == "lp" and times is None and not cohort.is_time_varying:
        del axes["time"]
    values = (
        evaluator.reduce_draws(lambda x: x, view.draw_count)
        if draws
        else _summarise_curves(evaluator, level)
    )
    if kind == "quantile" and cohort.model.distribution.can_extrapolate:
        medians = compute_median(values) if draws else values[..., 4]
        check_follow_up(True, cohort.follow_up_end, medians[:, -1])
    if draws:
        return build_draws_array(view, axes, values, kind)
    return build_tidy_table(
        axes, values, [*STATISTIC_COLUMNS, "median", "p_reached"][: values.shape[-1]]
    )


def _summarise_curves(evaluator: CurveEvaluator, level: float) -> FloatArray:
    """Summarise the draws of each curve. Quantiles also get their `median` and `p_reached`."""

    def summarise_quantiles(values: FloatArray) -> FloatArray:
        p_reached = np.where(np.isnan(values[..., 0]), np.nan, np.isfinite(values).mean(axis=-1))
        return np.dstack([summarise_draws(values, level), compute_median(values), p_reached])

    if evaluator.kind == "quantile":
        return evaluator.reduce_draws(summarise_quantiles, len(STATISTIC_COLUMNS) + 2)
    return evaluator.reduce_draws(
        lambda values: summarise_draws(values, level), len(STATISTIC_COLUMNS)
    )


def baseline(
    fit: Result,
    kind: str = "hazard",
    times: Any = None,
    *,
    given: Any = None,
    level: float = 0.95,
    draws: bool = False,
) -> pd.DataFrame | xr.DataArray:
    """Compute the baseline curve of each stratum, with every term at zero.

    Parameters
    ----------
    fit : xarray.DataTree
        A fitted model.
    kind : {"hazard", "cumhaz", "survival", "density", "error"}, default "hazard"
        The curve. "error", for an AFT fit, is the density of the standardised error.
    times : float or array_like, optional
        The times, by default an evenly spaced grid over the follow-up. For `kind="error"`, the
        values of the error, by default a grid from -5 to 5.
    given : float, optional
        Condition on survival until this time.
    level : float, default 0.95
        The probability of the equal-tailed credible interval.
    draws : bool, default False
        Whether to return the posterior draws instead of their summary.

    Returns
    -------
    pandas.DataFrame or xarray.DataArray
        The columns `time`, `mean`, `sd`, `lower` and `upper`, preceded by `stratum` if there are
        strata. With `draws=True`, the draws, with `chain` and `draw` as the first dimensions.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxfl("Surv(time, status == 2) ~ sex", bs.datasets.load("pbc"), seed=1)
    >>> bs.baseline(fit, "survival", times=[0, 2000])["mean"].round(1).tolist()
    [1.0, 0.7]
    """
    view, level = FitView(fit), validate_fraction(level, "level", 0.95)
    validate_choice(kind, "kind", ("hazard", "cumhaz", "survival", "density", "error"))
    model, (follow_up_start, follow_up_end) = view.build_model(), view.follow_up.T
    conditioning_time = -np.inf if given is None else _read_scalar_given(view, given) or -np.inf
    if kind == "error":
        points = _read_error_points(model, times)
    elif times is None:
        points = build_time_grid(
            min(max(follow_up_start.min(), conditioning_time), follow_up_end.max()),
            follow_up_end.max(),
            kind,
        )
    else:
        points = read_times(times, time_unit=view.design.time_unit)
        check_follow_up(
            model.distribution.can_extrapolate,
            follow_up_end,
            np.full(len(follow_up_end), max(points[-1], conditioning_time)),
        )
    if kind == "cumhaz" and given is None and follow_up_start.max() > 0:
        warn(
            f"No subject was at risk before time {follow_up_start.max():g}; "
            "the cumulative hazard starts there."
        )
    elif kind not in ("hazard", "error"):
        check_left_truncation(
            view, follow_up_start, np.full(len(follow_up_start), conditioning_time)
        )

    value_count = view.draw_count if draws else len(STATISTIC_COLUMNS)
    require_memory(
        8.0 * len(follow_up_end) * len(points) * (value_count + 12),
        "The baseline",
        "Use fewer times.",
    )
    values = np.empty((len(follow_up_end), len(points), value_count))
    for stratum_index, point_slice in product(
        range(len(follow_up_end)), split_into_blocks(len(points), BLOCK_SIZE // view.draw_count)
    ):
        if kind == "error":
            block_values = _compute_error_density(model, stratum_index, points[point_slice])
        else:
            start = np.full(
                1,
                max(conditioning_time, follow_up_start[stratum_index] or -np.inf)
                if given is None
                else conditioning_time,
            )
            with np.errstate(over="ignore"):
                block_values = QUANTITY_BY_KIND[kind](
                    _build_baseline_subject(model, stratum_index), points[point_slice], start
                )[0]
            if not model.distribution.can_extrapolate:
                block_values[
                    np.maximum(points[point_slice], conditioning_time)
                    > follow_up_end[stratum_index]
                ] = np.nan
        values[stratum_index, point_slice] = (
            block_values if draws else summarise_draws(block_values, level)
        )
    axes = {"stratum": restore_integer_levels(view.design.strata)} if view.design.strata else {}
    axes |= {"time": points}
    if draws:
        return build_draws_array(view, axes, values, kind)
    table = build_tidy_table(axes, values, STATISTIC_COLUMNS)
    return table.dropna(subset="mean", ignore_index=True) if times is None else table


def _read_scalar_given(view: FitView, given: Any) -> float:
    if len(values := read_times(given, "given", view.design.time_unit)) > 1:
        raise DataError(
            f"For the baseline, given must be a single time, not {len(values):,} times."
        )
    return float(values[0])


def _build_baseline_subject(model: PosteriorModel, stratum_index: int) -> Subjects:
    """Build one subject of the stratum with every uncentred term at zero."""
    if model.bin_edges is None:
        return TimeConstantSubjects(
            model.distribution, model.compute_reference_eta(np.zeros(1)), np.full(1, stratum_index)
        )
    assert isinstance(model.distribution, ProportionalHazardsDistribution)
    origin_predictor = model.compute_reference_eta(np.append(model.bin_edges, np.inf))
    distribution = TimeVaryingBaseline(
        model.distribution, model.bin_edges, np.full(1, stratum_index), lambda _: origin_predictor
    )
    return TimeConstantSubjects(
        distribution, np.zeros((1, model.draw_count)), np.zeros(1, np.int64)
    )


def _read_error_points(model: PosteriorModel, values: Any) -> FloatArray:
    """Return the sorted `values` of the standardised error, by default a grid from -5 to 5."""
    if not isinstance(model.distribution, AcceleratedTimeDistribution):
        raise DataError(
            "A Cox model has no error density. Use kind='hazard', or fit with baftpgm or baftgg."
        )
    try:
        points = np.linspace(-5, 5, 201) if values is None else np.array(values, float, ndmin=1)
    except TypeError, ValueError:
        points = np.zeros(0)
    if points.ndim > 1 or not len(points) or not np.isfinite(points).all():
        raise DataError(f"times must contain finite values of the error, not {values!r:.80}.")
    return np.sort(points)


def _compute_error_density(
    model: PosteriorModel, stratum_index: int, points: FloatArray
) -> FloatArray:
    """Compute the density of the standardised error, with shape (points, draws)."""
    assert isinstance(model.distribution, AcceleratedTimeDistribution)
    location, scale = model.distribution.compute_location_scale(stratum_index)
    error = (location + scale * points[:, None])[None]
    return np.asarray(
        np.exp(model.distribution.compute_log_error_density(error, np.full(1, stratum_index))[0])
        * scale
    )
