"""Cumulative incidence under competing risks, from cause-specific fits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayessurv.analysis.prediction.cause_specific_fits import CauseSpecificFits
from bayessurv.analysis.prediction.curves import CurveEvaluator, read_evaluation_points
from bayessurv.analysis.tables import (
    STATISTIC_COLUMNS,
    build_draws_array,
    build_tidy_table,
    summarise_draws,
    validate_fraction,
)
from bayessurv.design.design import Functions
from bayessurv.errors import DataError
from bayessurv.storage.groups import Result, is_fit_mapping

if TYPE_CHECKING:
    import xarray as xr


def cumulative_incidence(
    fits: Mapping[Any, Result],
    newdata: Any = None,
    times: Any = None,
    *,
    given: Any = None,
    random: str = "fitted",
    id: Any = None,
    select: Any = None,
    level: float = 0.95,
    draws: bool = False,
    functions: Functions = None,
) -> pd.DataFrame | xr.DataArray:
    """Predict the probability of failure from each competing cause by each time.

    Parameters
    ----------
    fits : dict
        A cause-specific fit for each of two or more causes, keyed by cause. The fits must have the
        same rows and disjoint events. They may differ in terms and backend.
    newdata : DataFrame or dict, optional
        The covariates of the subjects. By default, the training rows.
    times : float or array_like, optional
        The prediction times. By default, an evenly spaced grid over the follow-up.
    given, random, id, select, level, draws, functions
        As in `predict`.

    Returns
    -------
    pandas.DataFrame or xarray.DataArray
        The columns `row`, `cause`, `time`, `mean`, `sd`, `lower` and `upper`. With `draws=True`,
        the draws, with `chain` and `draw` as the first dimensions.

    Raises
    ------
    DataError
        If the fits differ in their rows or times, share an event, or have left or interval censored
        times.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> fits = {
    ...     "transplant": bs.bcoxpl("Surv(time, status == 1) ~ age", pbc, seed=1),
    ...     "death": bs.bcoxpl("Surv(time, status == 2) ~ age", pbc, seed=1),
    ... }
    >>> bs.cumulative_incidence(fits, {"age": 50}, times=3000)["cause"].tolist()
    ['transplant', 'death']
    """
    level = validate_fraction(level, "level", 0.95)
    if not is_fit_mapping(fits):
        raise DataError(
            "cumulative_incidence requires a dict with a fit for each cause: {cause: fit}."
        )
    causes = CauseSpecificFits(fits, select)
    cohorts = causes.build_cohorts(newdata, given, id, random, functions)
    evaluator = CurveEvaluator(
        cohorts, "incidence", read_evaluation_points(cohorts, "incidence", times)
    )
    evaluator.check_time_range()
    view = causes.views[0]
    if draws:
        values = evaluator.reduce_draws(lambda x: x, view.draw_count)
    else:
        values = evaluator.reduce_draws(lambda x: summarise_draws(x, level), len(STATISTIC_COLUMNS))
    axes = {
        "row": cohorts[0].subject_table.labels,
        "cause": causes.cause_names,
        "time": evaluator.points,
    }
    values = values.swapaxes(1, 2)
    if draws:
        return build_draws_array(view, axes, values, "cumulative_incidence")
    return build_tidy_table(axes, values, STATISTIC_COLUMNS)
