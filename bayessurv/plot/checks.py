"""Plots that compare a fit with the observed data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayessurv.analysis.diagnostics.observed_curves import (
    ObservedAndFittedCurves,
    build_calibration_table,
    compute_group_curves,
    read_groups,
)
from bayessurv.analysis.prediction.cause_specific_fits import CauseSpecificFits
from bayessurv.analysis.scoring.score import ScoringData, score
from bayessurv.analysis.scoring.scorer import Scores
from bayessurv.analysis.tables import read_times, validate_fraction
from bayessurv.backends.aft_gg.cluster_count import clusters as cluster_table
from bayessurv.design.design import Functions
from bayessurv.errors import DataError
from bayessurv.plot import style
from bayessurv.storage.groups import Result, is_fit_mapping

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def brier(
    fit: Any, newdata: Any = None, times: Any = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Plot the Brier score over time, with that of the Kaplan-Meier estimator.

    A bootstrap confidence band is drawn if the scores have one.

    Parameters
    ----------
    fit : xarray.DataTree, Scores or dict
        A fit or a dict of cause-specific fits, as in `bayessurv.score`. Alternatively, the result
        of `bayessurv.score` or `bayessurv.cross_validate`, or a dict of such results by name.
    newdata : DataFrame or dict, optional
        The rows to score. By default, the training data.
    times : array_like, optional
        The times at which the curves are evaluated.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **options
        Keyword arguments of `bayessurv.score`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Raises
    ------
    ValueError
        If `fit` contains computed scores and an argument other than `ax` is passed.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status) ~ karno", bs.datasets.load("veteran"), seed=1)
    >>> bs.plot.brier(fit).get_ylabel()
    'Brier score'
    """
    scores_by_name = fit if is_fit_mapping(fit) and fit else {"Model": fit}
    if not all(isinstance(scores, Scores) for scores in scores_by_name.values()):
        scores_by_name = {"Model": score(fit, newdata, times, **options)}
    elif newdata is not None or times is not None or options:
        raise ValueError("fit contains computed scores, so plot.brier takes only ax=.")
    ax, lines = style.resolve_axes(ax), []
    for k, scores in enumerate(scores_by_name.values()):
        table, line_style = scores.by_time, style.get_line_style(k)
        if "brier_lower" in table:
            style.draw_band(
                ax, table.index, table["brier_lower"], table["brier_upper"], line_style["color"]
            )
        marker = "o" if len(table) < 10 else ""
        lines += ax.plot(table["brier"], marker=marker, **line_style)
    lines += ax.plot(table["brier_km"], color=style.GREY, linestyle="--", marker=marker)
    style.add_legend(ax, lines, [*scores_by_name, "No covariates"])
    style.set_axis_labels(ax, "Time", "Brier score")
    ax.set_ylim(bottom=0)
    return ax


def calibration(
    fit: Result | Mapping[Any, Result],
    newdata: Any = None,
    times: Any = None,
    *,
    groups: int | None = None,
    select: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot the observed against the predicted risk, in groups of equal size.

    Parameters
    ----------
    fit : xarray.DataTree or dict
        A fit, or a dict of cause-specific fits.
    newdata : DataFrame or dict, optional
        The rows to evaluate. By default, the training data.
    times : float or array_like, optional
        The prediction horizons, with one curve for each. By default, the median of the default
        times of `bayessurv.score`.
    groups : int, optional
        The number of groups. By default, at most 10.
    select : optional
        The variable selection to apply, as in `bayessurv.score`.
    level : float, default 0.95
        The level of the intervals of the observed risk.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **options
        `cause`, `random`, `id`, `weights` and `functions`, as in `bayessurv.score`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status) ~ karno", bs.datasets.load("veteran"), seed=1)
    >>> bs.plot.calibration(fit, times=90).get_xlabel()
    'Predicted risk by time 90'
    """
    level = validate_fraction(level, "level", 0.95)
    scoring_data = ScoringData(CauseSpecificFits(fit, select), newdata, **options)
    scoring_data.require_events()
    times = (
        float(f"{np.median(scoring_data.compute_default_times()):.3g}") if times is None else times
    )
    times = read_times(times, time_unit=scoring_data.causes.views[0].design.time_unit)
    tables = [build_calibration_table(scoring_data, time, groups, level) for time in times]
    ax, lines = style.resolve_axes(ax, (4.4, 4.2)), []
    for k, table in enumerate(tables):
        line_style = style.get_line_style(k)
        ax.vlines(
            table["predicted"], table["lower"], table["upper"], line_style["color"], alpha=0.5
        )
        lines += ax.plot(
            table["predicted"], table["observed"], marker="o", ms=4, lw=1, **line_style
        )
    axis_limit = min(1.05 * max(table.to_numpy().max() for table in tables), 1.02)
    ax.plot(
        [0, axis_limit], [0, axis_limit], color=style.GREY, linestyle="--", linewidth=0.8, zorder=0
    )
    ax.set(
        xlim=(-0.02 * axis_limit, axis_limit), ylim=(-0.02 * axis_limit, axis_limit), aspect="equal"
    )
    time_suffix = f" by time {times[0]:g}" if len(times) == 1 else ""
    style.set_axis_labels(ax, f"Predicted risk{time_suffix}", f"Observed risk{time_suffix}")
    if len(times) > 1:
        style.add_legend(ax, lines, [f"{time:g}" for time in times], "Time")
    return ax


def check(
    fit: Result,
    newdata: Any = None,
    *,
    by: Any = None,
    at_risk: Any = False,
    given: float | None = None,
    select: Any = None,
    random: str = "fitted",
    weights: Any = None,
    level: float = 0.95,
    functions: Functions = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean fitted survival curve over the Kaplan-Meier estimate.

    With left or interval censoring, the Turnbull estimate replaces the Kaplan-Meier estimate.

    Parameters
    ----------
    fit : xarray.DataTree
        The result of a fitting function.
    newdata : DataFrame or dict, optional
        The rows to compare. By default, the training data.
    by : str or array_like, optional
        A column name or an array that groups the rows, or "risk" for tertiles of the linear
        predictor. A numeric variable with more than seven distinct values is cut into tertiles.
    at_risk : bool or array_like, default False
        True to add a table of the numbers at risk below the plot, or the times of that table.
    given : float, optional
        The time at which the curves start, conditional on survival until then. Under left
        truncation, the early risk sets can be small.
    select, random, weights, functions : optional
        As in `bayessurv.score`.
    level : float, default 0.95
        The probability of the credible intervals.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Raises
    ------
    DataError
        If `fit` is a set of competing-risks fits, if `at_risk` is requested with left or interval
        censoring, or if `given` is not less than the last observed time.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxfl("Surv(time, status) ~ karno", bs.datasets.load("veteran"), seed=1)
    >>> len(bs.plot.check(fit, by="karno", at_risk=True).get_legend().get_texts())
    5
    """
    level, causes = validate_fraction(level, "level", 0.95), CauseSpecificFits(fit, select)
    if causes.has_competing_risks:
        raise DataError("plot.check takes one fit. For competing risks, use plot.calibration.")
    scoring_data = ScoringData(
        causes, newdata, None, random, None, weights, functions, allow_paths=False
    )
    view = causes.views[0]
    has_interval_censoring = scoring_data.training.response.is_left_or_interval_censored.any()
    has_at_risk_table = at_risk is not False and at_risk is not None
    if has_at_risk_table and has_interval_censoring:
        raise DataError(
            "With left or interval censoring, the number at risk is not known. Omit at_risk=."
        )
    start_time = (
        0.0 if given is None else float(read_times(given, "given", view.design.time_unit)[0])
    )
    if start_time >= scoring_data.outcome.time.max():
        raise DataError(f"given={start_time:g} must be less than the last observed time.")
    groups = read_groups(scoring_data, by).remove_unused_categories()
    group_curves = compute_group_curves(scoring_data, groups, start_time, random, level)
    height = style.FIGURE_SIZE[1] + has_at_risk_table * 0.2 * (len(group_curves) + 1)
    ax, handles = style.resolve_axes(ax, (style.FIGURE_SIZE[0] + 0.4, height)), []
    for k, (_, observed, fitted) in enumerate(group_curves):
        colour, (start, stop) = style.get_line_style(k)["color"], fitted["time"].iloc[[0, -1]]
        x = np.unique(np.clip([start, *observed.times, stop], start, stop))
        y = observed.compute_survival(x, start or -np.inf)
        handles += ax.step(x, y, where="post", color=colour, linewidth=0.9)
        style.draw_curve(ax, fitted, "time", {"color": colour, "linestyle": "--"})
    _add_check_legend(
        ax, handles, list(groups.categories) if by is not None else [], by, has_interval_censoring
    )
    style.set_axis_labels(ax, style.format_time_label(view), "Survival probability")
    style.set_probability_limits(ax)
    if has_at_risk_table:
        times = None if at_risk is True else read_times(at_risk, "at_risk", view.design.time_unit)
        _draw_at_risk_table(ax, group_curves, list(groups.categories), times)
    return ax


def _add_check_legend(
    ax: Axes, handles: list[Any], group_names: list[str], by: Any, has_interval_censoring: Any
) -> None:
    from matplotlib.lines import Line2D

    colour = style.GREY if group_names else style.COLOURS[0]
    estimator_handles = [
        Line2D([], [], color=colour, lw=0.9),
        Line2D([], [], color=colour, linestyle="--"),
    ]
    group_names = [f"{by} {name}" if isinstance(by, str) else name for name in group_names]
    labels = [*group_names, "Turnbull" if has_interval_censoring else "Kaplan-Meier", "Model"]
    style.add_legend(ax, [*handles[: len(group_names)], *estimator_handles], labels)


def _draw_at_risk_table(
    ax: Axes, group_curves: list[ObservedAndFittedCurves], group_names: list[str], times: Any
) -> None:
    x_min, x_max = ax.get_xlim()
    ticks = np.array(ax.get_xticks() if times is None else times, float)
    ticks = ticks[(ticks >= max(x_min, 0)) & (ticks <= x_max)]
    ax.set_xticks(ticks)

    def draw_cell(
        text: str, x: float, line_index: int, colour: str, alignment: str, x_offset: float = 0
    ) -> None:
        coordinates = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
        offset = (x_offset, -46 - 12 * line_index)
        text_style = {"color": colour, "ha": alignment, "fontsize": "small"}
        ax.annotate(text, (x, 0), offset, annotation_clip=False, **coordinates, **text_style)  # type: ignore[arg-type]

    draw_cell("At risk", x_min, 0, "black", "right", -8)
    for k, (name, group) in enumerate(zip(group_names, group_curves, strict=True)):
        colour, line_index = style.get_line_style(k)["color"], k + bool(name)
        draw_cell(style.format_label(name), x_min, line_index, colour, "right", -8)
        for time, count in zip(ticks, group.outcome.compute_weight_at_risk(ticks), strict=True):
            draw_cell(f"{round(count):,}", time, line_index, colour, "center")


def clusters(fit: Result, *, ax: Axes | None = None) -> Axes:
    """Plot the posterior and prior distributions of the number of clusters.

    Parameters
    ----------
    fit : xarray.DataTree
        The result of `bayessurv.baftgg`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.baftgg("Surv(time) ~ 1", bs.simulate.gamma_mixture(seed=1), seed=1)
    >>> bs.plot.clusters(fit).get_xlabel()
    'Number of clusters'
    """
    from matplotlib.ticker import MaxNLocator

    table = cluster_table(fit)
    lower_tail = table.cumsum() - table
    table = table[(lower_tail["posterior"] < 0.999) | (lower_tail["prior"] < 0.95)]
    ax, posterior_support = style.resolve_axes(ax), table[table["posterior"] > 0]
    bars = ax.bar(
        posterior_support.index, posterior_support["posterior"], 0.8, color=style.COLOURS[0]
    )
    marker = "o" if len(table) <= 60 else ""
    prior_lines = ax.plot(
        table["prior"], marker=marker, markersize=3, color=style.COLOURS[1], linewidth=1
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.add_legend(ax, [bars, *prior_lines], ["Posterior", "Prior"])
    style.set_axis_labels(ax, "Number of clusters", "Probability")
    return ax
