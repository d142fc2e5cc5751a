"""Contrasts of standardised curves between the levels of a variable (g-computation)."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayessurv.analysis.prediction.averaging import compute_average_curve, merge_duplicate_rows
from bayessurv.analysis.prediction.cause_specific_fits import (
    CauseSpecificFits,
    build_default_newdata,
)
from bayessurv.analysis.prediction.curves import (
    CurveEvaluator,
    check_follow_up,
    read_evaluation_points,
)
from bayessurv.analysis.tables import (
    STATISTIC_COLUMNS,
    build_draws_array,
    build_tidy_table,
    compute_median,
    summarise_draws,
    validate_choice,
    validate_fraction,
)
from bayessurv.analysis.training_quantities import find_first_and_last_rows
from bayessurv.arrays import FloatArray
from bayessurv.blas import limit_blas_threads
from bayessurv.data.column_types import format_names
from bayessurv.data.table import Table
from bayessurv.data.training_data import get_row_weights, get_subject_indices
from bayessurv.design.design import Functions
from bayessurv.errors import DataError, warn
from bayessurv.limits import require_memory
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result

if TYPE_CHECKING:
    import xarray as xr

_QUANTITIES = ["value", "difference", "ratio"]
# The first kind of each tuple is the default.
_KINDS = ("rmst", "survival", "hazard", "cumhaz", "density", "quantile")
_COMPETING_KINDS = ("incidence", "survival", "rmst")


def contrast(
    fit: Result | Mapping[Any, Result],
    levels: Mapping[str, Any],
    kind: str | None = None,
    times: Any = None,
    *,
    newdata: Any = None,
    cause: Any = None,
    q: Any = None,
    given: Any = None,
    random: str = "fitted",
    id: Any = None,
    select: Any = None,
    level: float = 0.95,
    draws: bool = False,
    functions: Functions = None,
) -> pd.DataFrame | xr.DataArray:
    """Compare standardised curves between the levels of a variable, by g-computation.

    The variable is set to each level in turn for all subjects, and their curves are averaged within
    each draw.

    Parameters
    ----------
    fit : xarray.DataTree or dict
        A fit, or a dict of cause-specific fits together with `cause`.
    levels : dict
        Maps a variable to two or more of its values, as in `{"trt": [1, 2]}`. The first is the
        reference. With several variables, every combination is a level, up to 1,000.
    kind : str, optional
        "rmst" (the default), or any other kind of `predict` except "lp". With a dict of fits:
        "incidence" (the default), or the "survival" or "rmst" of the time until `cause`.
    times : float or array_like, optional
        The prediction times. By default, an evenly spaced grid over the follow-up.
    newdata : DataFrame or dict, optional
        The subjects to average over. By default, the first row of each training subject, with its
        weight.
    cause : hashable, optional
        The key of the cause of interest in a dict of fits.
    q, given, random, id, select, level, draws, functions
        As in `predict`. `id` requires `newdata`.

    Returns
    -------
    pandas.DataFrame or xarray.DataArray
        The columns are `quantity` ("value", or the "difference" or "ratio" against the first
        level), `level`, `time` (or `q`), `mean`, `sd`, `lower`, `upper`, `p_positive` and
        `assumes`. `p_positive` is the posterior probability that a difference is above 0, or a
        ratio above 1. `assumes` names the proportionality assumption that the model imposes on the
        variable, if any. With `draws=True`, the draws, with `chain` and `draw` as the first
        dimensions.

    Warns
    -----
    DataWarning
        If subjects with missing values are excluded, or a time is beyond the follow-up.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status) ~ trt + karno", bs.datasets.load("veteran"), seed=1)
    >>> bs.contrast(fit, {"trt": [1, 2]}, times=365)["quantity"].tolist()
    ['value', 'value', 'difference', 'ratio']
    """
    level, causes = validate_fraction(level, "level", 0.95), CauseSpecificFits(fit, select)
    cause_index, view = causes.get_cause_index(cause), causes.views[0]
    kinds = _COMPETING_KINDS if causes.has_competing_risks else _KINDS
    kind = kinds[0] if kind is None else validate_choice(kind, "kind", kinds)
    assignments = _expand_levels(causes, levels)
    rows, weights = (newdata, None) if newdata is not None else _get_training_subjects(causes, id)
    table = Table(rows)
    stale_columns = [  # derived from the variable by user-defined functions
        derived_column.label
        for design in (cause_view.design for cause_view in causes.views)
        for derived_column in design.derived_columns
        if set(design.get_source_columns((derived_column.label,))) & set(levels)
    ]
    covariates = table.data.loc[:, ~table.names.isin([*levels, *stale_columns])]
    if id is None and (given is None or np.isscalar(given)):
        used_columns = [
            name for cause_view in causes.views for name in _list_used_columns(cause_view)
        ]
        column_mask = Table(covariates).names.isin([*used_columns, given])
        covariates, weights = merge_duplicate_rows(covariates.loc[:, column_mask], weights)
    cohorts_by_level = [
        causes.build_cohorts(covariates.assign(**assignment), given, id, random, functions)
        for assignment in assignments
    ]
    points = read_evaluation_points(
        [cohort for cohorts in cohorts_by_level for cohort in cohorts], kind, times, q
    )
    require_memory(
        80.0 * len(assignments) * len(points) * view.draw_count, "The contrast", "Use fewer times."
    )
    evaluators = [
        CurveEvaluator(cohorts, kind, points, cause_index) for cohorts in cohorts_by_level
    ]
    _check_complete_subjects(evaluators[0], weights)
    for evaluator in evaluators:
        evaluator.check_time_range()
    with limit_blas_threads():
        values = np.stack([compute_average_curve(evaluator, weights) for evaluator in evaluators])
    if kind == "quantile" and causes.models[0].distribution.can_extrapolate:
        check_follow_up(True, view.follow_up[:1, 1], compute_median(values).max(keepdims=True)[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.stack([values, values - values[0], values / values[0]])

    level_labels = [
        tuple(assignment.values()) if len(assignment) > 1 else next(iter(assignment.values()))
        for assignment in assignments
    ]
    axes = {
        "quantity": _QUANTITIES,
        "level": level_labels,
        "q" if kind == "quantile" else "time": points,
    }
    assumption = _describe_assumption(causes.views[cause_index or 0], levels)
    result = (
        build_draws_array(view, axes, values, kind)
        if draws
        else _build_contrast_table(axes, values, level, assumption)
    )
    result.attrs["kind"] = kind
    if assumption:
        result.attrs["note"] = (
            f"The model assumes {assumption} for {format_names(levels)}, so a subject's curves "
            "cannot cross. In a Cox model, strata() or tv() relaxes this assumption."
        )
    return result


def _list_used_columns(view: FitView) -> tuple[str, ...]:
    return (
        *view.design.input_columns,
        *(derived_column.label for derived_column in view.design.derived_columns),
    )


def _build_contrast_table(
    axes: Mapping[str, Any], values: FloatArray, level: float, assumption: str
) -> pd.DataFrame:
    """Summarise `values`, which has shape (quantities, levels, points, draws)."""
    statistics = summarise_draws(values, level)
    p_positive = (values > np.array([np.nan, 0, 1])[:, None, None, None]).mean(axis=-1)
    p_positive[0], p_positive[np.isnan(statistics[..., 0])] = np.nan, np.nan
    columns = np.concatenate([statistics, p_positive[..., None]], axis=-1)
    table = build_tidy_table(axes, columns, [*STATISTIC_COLUMNS, "p_positive"]).assign(
        assumes=assumption
    )
    row_mask = np.ones(p_positive.shape, bool)
    row_mask[1:, 0] = False  # omit the comparison of the first level with itself
    return table[row_mask.ravel()].reset_index(drop=True)


def _expand_levels(causes: CauseSpecificFits, levels: Any) -> list[dict[str, Any]]:
    """Return a {variable: value} assignment for every combination of `levels`."""
    usage = "levels must map a variable to two or more of its values, as in {'trt': [1, 2]}."
    if not isinstance(levels, Mapping) or not levels:
        raise DataError(usage)
    used_columns = list(
        dict.fromkeys(name for view in causes.views for name in view.design.input_columns)
    )
    if unknown_names := [name for name in levels if name not in used_columns]:
        raise DataError(
            f"The model does not use {unknown_names[0]!r}. Its columns are "
            f"{format_names(used_columns)}."
        )
    choices = [
        list(variable_levels)
        if isinstance(variable_levels, Iterable) and not isinstance(variable_levels, str)
        else [variable_levels]
        for variable_levels in levels.values()
    ]
    if not 2 <= np.prod([len(values) for values in choices], dtype=float) <= 1000:
        raise DataError(f"{usage} The maximum is 1,000 levels.")
    if any(np.ndim(value) or pd.isna(value) for values in choices for value in values):
        raise DataError(f"Each level must be a non-missing scalar. {usage}")
    return [dict(zip(levels, values, strict=True)) for values in product(*choices)]


def _get_training_subjects(causes: CauseSpecificFits, id: Any) -> tuple[pd.DataFrame, FloatArray]:
    """Return the first row and the weight of each training subject.

    Later rows exist only for survivors, so they would bias the average.
    """
    if id is not None:
        raise DataError("id= identifies the covariate paths of newdata. Pass newdata, or omit id=.")
    rows, training = build_default_newdata(causes.views), causes.views[0].training
    response, subject_index = training.response, get_subject_indices(training)
    truncation_times = response.entry[response.entry > 0]
    is_partly_truncated = training.subject is None and 0 < len(truncation_times) < len(
        subject_index
    )
    if (
        is_partly_truncated
        and np.isin(truncation_times, response.lower[response.is_right_censored]).all()
    ):
        warn(
            "The training rows appear to be start-stop rows, but each is averaged as a separate "
            "subject. Fit with id=, or pass one row per subject as newdata."
        )
    first_rows = find_first_and_last_rows(subject_index, response)[0]
    return rows.iloc[first_rows], get_row_weights(training)[first_rows]


def _check_complete_subjects(evaluator: CurveEvaluator, weights: FloatArray | None) -> None:
    """Warn if any subject has a missing value, and raise a `DataError` if all do.

    `weights` holds the number of subjects that each row represents after duplicates are merged.
    """
    frequencies = np.ones(len(evaluator.cohorts[0].is_complete)) if weights is None else weights
    subject_count = math.ceil(frequencies.sum())
    complete_count = math.ceil(frequencies[evaluator.complete_indices].sum())
    if not complete_count:
        raise DataError(
            f"All {subject_count:,} subjects of newdata have a missing value. "
            "contrast() requires at least one complete subject."
        )
    if complete_count < subject_count:
        warn(
            f"Subjects with a missing value are excluded from the average: "
            f"{subject_count - complete_count:,} of {subject_count:,}."
        )


def _describe_assumption(view: FitView, levels: Mapping[str, Any]) -> str:
    """Name the proportionality assumption on the variables in `levels`, or return "" if none."""
    design = view.design
    exempt_variables = [
        term.multiplier for term in design.smooths if term.is_time_varying and term.multiplier
    ]
    exempt_variables += [design.stratum_variable] if design.stratum_variable else []
    columns = design.get_source_columns(
        tuple(name for variable in exempt_variables for name in variable.expr.columns)
    )
    if set(columns) & set(levels) or not set(design.input_columns) & set(levels):
        return ""
    return f"proportional {view.effect_scale.quantity}s"
