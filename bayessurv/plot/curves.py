"""Plots of predicted curves over time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayessurv.analysis.prediction import contrasts, incidence
from bayessurv.analysis.prediction import predict as prediction
from bayessurv.analysis.prediction.cause_specific_fits import (
    CauseSpecificFits,
    build_default_newdata,
)
from bayessurv.analysis.tables import validate_choice
from bayessurv.data.column_types import format_level
from bayessurv.data.table import Table
from bayessurv.errors import DataError
from bayessurv.plot import style
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result, is_fit_mapping

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KIND_LABELS = {
    "survival": "survival probability",
    "hazard": "hazard",
    "cumhaz": "cumulative hazard",
    "density": "density",
    "rmst": "restricted mean survival time",
    "quantile": "time",
    "lp": "linear predictor",
    "incidence": "cumulative incidence",
}
_MAX_CURVES = 5000


def survival(
    fit: Result,
    newdata: Any = None,
    kind: str = "survival",
    times: Any = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot a curve from `bayessurv.predict` for each row of `newdata`.

    Up to 7 curves have pointwise credible bands, and up to 28 have a legend.

    Parameters
    ----------
    fit : xarray.DataTree
        The result of a fitting function.
    newdata : DataFrame or dict, optional
        The covariates of at most 5,000 curves, as in `bayessurv.predict`.
    kind : str, default "survival"
        The predicted quantity, as in `bayessurv.predict`.
    times : array_like, optional
        The times at which the curves are evaluated.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **options
        Keyword arguments of `bayessurv.predict`, except `draws`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Raises
    ------
    DataError
        If there are no curves, or more than 5,000.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status) ~ karno", bs.datasets.load("veteran"), seed=1)
    >>> bs.plot.survival(fit, {"karno": [40, 80]}).get_ylabel()
    'Survival probability'
    """
    _validate_options(options, prediction.predict)
    view = FitView(fit)
    if kind == "lp" and times is None:
        times = np.linspace(view.follow_up[:, 0].min(), view.follow_up[:, 1].min())
    if kind == "quantile":
        options.setdefault("q", np.linspace(0.02, 0.98, 49))
    labels, title = _build_row_labels([view], newdata, options.get("id"))
    table = pd.DataFrame(prediction.predict(fit, newdata, kind, times, **options, draws=False))
    ax = style.resolve_axes(ax)
    style.draw_curves(ax, _split_table(table, len(labels)), _get_x_column(table), labels, title)
    return _format_axes(ax, view, kind, _KIND_LABELS[kind].capitalize())


def baseline(
    fit: Result,
    kind: str = "hazard",
    times: Any = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot the curve from `bayessurv.baseline` for each stratum.

    Parameters
    ----------
    fit : xarray.DataTree
        The result of a fitting function.
    kind : {"hazard", "cumhaz", "survival", "density", "error"}, default "hazard"
        The quantity to plot. "error" is the standardised error density of an accelerated failure
        time model, which is drawn with the standard normal density.
    times : array_like, optional
        The times at which the curves are evaluated.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **options
        Keyword arguments of `bayessurv.baseline`, except `draws`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxfl("Surv(time, status) ~ trt", bs.datasets.load("veteran"), seed=1)
    >>> bs.plot.baseline(fit).get_ylabel()
    'Baseline hazard'
    """
    _validate_options(options, prediction.baseline)
    view = FitView(fit)
    table = pd.DataFrame(prediction.baseline(fit, kind, times, **options, draws=False))
    strata = table["stratum"] if "stratum" in table else np.zeros(len(table))
    groups = dict(iter(table.groupby(strata, sort=False, observed=True)))
    ax, stratifier = style.resolve_axes(ax), view.design.stratum_variable
    style.draw_curves(
        ax, list(groups.values()), "time", list(groups), stratifier and stratifier.label
    )
    if kind != "error":
        return _format_axes(ax, view, kind, f"Baseline {_KIND_LABELS[kind]}")
    x = np.unique(table["time"])
    normal_lines = ax.plot(
        x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), "--", color=style.GREY, lw=1
    )
    if len(groups) == 1:
        style.add_legend(ax, [ax.lines[-2], *normal_lines], ["Fitted", "Normal"])
    style.set_axis_labels(ax, "Standardised error", "Density")
    ax.set_ylim(bottom=0)
    return ax


def contrast(
    fit: Result | Mapping[Any, Result],
    levels: Mapping[str, Any],
    kind: str | None = None,
    times: Any = None,
    *,
    quantity: str = "difference",
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot one quantity from `bayessurv.contrast`.

    At a single time, each level is drawn as an error bar.

    Parameters
    ----------
    fit : xarray.DataTree or dict
        A fit, or a dict of cause-specific fits.
    levels : dict
        The covariate values to compare, by column name. The first level is the reference.
    kind : str, optional
        The predicted quantity, as in `bayessurv.contrast`.
    times : array_like, optional
        The times at which the curves are evaluated.
    quantity : {"difference", "ratio", "value"}, default "difference"
        The difference from the reference level, the ratio to it, or the value at each level.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **options
        Keyword arguments of `bayessurv.contrast`, except `draws`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status) ~ trt + karno", bs.datasets.load("veteran"), seed=1)
    >>> bs.plot.contrast(fit, {"trt": [1, 2]}, "survival").get_ylabel()
    'Difference in survival probability'
    """
    _validate_options(options, contrasts.contrast)
    validate_choice(quantity, "quantity", ("difference", "ratio", "value"))
    table = pd.DataFrame(
        result := contrasts.contrast(fit, levels, kind, times, **options, draws=False)
    )
    kind, reference_level = result.attrs["kind"], table["level"].iloc[0]
    groups = dict(iter(table[table["quantity"] == quantity].groupby("level", sort=False)))
    labels = [
        key if quantity == "value" else f"{key!s} against {reference_level}" for key in groups
    ]
    ax, title = style.resolve_axes(ax), ", ".join(levels)
    x_column, level_tables = _get_x_column(table), list(groups.values())
    if is_single_point := len(level_tables[0]) == 1:  # a single time: the x-axis shows the levels
        for k, level_table in enumerate(level_tables):
            style.draw_curve(
                ax, level_table.assign(position=k), "position", style.get_line_style(0)
            )
        ax.set_xticks(range(len(level_tables)), [style.format_label(label) for label in labels])
        ax.set_xlim(-0.6, len(level_tables) - 0.4)
    else:
        style.draw_curves(ax, level_tables, x_column, labels, title)
        if len(level_tables) == 1:
            style.add_legend(ax, ax.lines[-1:], labels, title)
    view = FitView(next(iter(fit.values())) if is_fit_mapping(fit) else fit)
    if quantity == "value":
        _format_axes(ax, view, kind, _KIND_LABELS[kind].capitalize())
    else:
        style.draw_reference_line(ax, float(quantity == "ratio"))
        label_prefix = "Ratio of" if quantity == "ratio" else "Difference in"
        style.set_axis_labels(ax, _get_x_label(view, kind), f"{label_prefix} {_KIND_LABELS[kind]}")
    if is_single_point:
        ax.set_xlabel(style.escape_text(f"{title}, at {x_column} {table[x_column].iloc[0]:g}"))
    return ax


def cumulative_incidence(
    fits: Mapping[Any, Result],
    newdata: Any = None,
    times: Any = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot the curves from `bayessurv.cumulative_incidence`.

    Each cause has a colour, and each row a line style.

    Parameters
    ----------
    fits : dict
        The cause-specific fits, by cause.
    newdata : DataFrame or dict, optional
        The covariates of at most 5,000 rows, as in `bayessurv.cumulative_incidence`.
    times : array_like, optional
        The times at which the curves are evaluated.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **options
        Keyword arguments of `bayessurv.cumulative_incidence`, except `draws`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> fits = {k: bs.bcoxpl(f"Surv(time, status == {k}) ~ age", pbc, seed=1) for k in (1, 2)}
    >>> len(bs.plot.cumulative_incidence(fits, {"age": 50}).lines)
    2
    """
    _validate_options(options, incidence.cumulative_incidence)
    causes = CauseSpecificFits(fits)
    row_labels, title = _build_row_labels(causes.views, newdata, options.get("id"))
    table = pd.DataFrame(
        incidence.cumulative_incidence(fits, newdata, times, **options, draws=False)
    )
    ax, cause_count = style.resolve_axes(ax), len(causes.cause_names)
    curve_tables, handles, labels = _split_table(table, len(row_labels) * cause_count), [], []
    for k, cause in enumerate(causes.cause_names):
        cause_tables, colour = curve_tables[k::cause_count], style.get_line_style(k)["color"]
        if len(row_labels) > len(style.LINE_STYLES):
            style.draw_line_collection(
                ax,
                [curve_table[["time", "mean"]].to_numpy() for curve_table in cause_tables],
                colour,
            )
            handles += ax.plot([], [], color=colour)
            labels.append(str(cause))
            continue
        for row_label, curve_table, line_style in zip(
            row_labels, cause_tables, style.LINE_STYLES, strict=False
        ):
            handles.append(
                style.draw_curve(
                    ax, curve_table, "time", {"color": colour, "linestyle": line_style}
                )
            )
            labels.append(f"{cause}, {title} {row_label}" if len(row_labels) > 1 else str(cause))
    style.add_legend(ax, handles, labels, "Cause", outside=len(row_labels) > len(style.LINE_STYLES))
    return _format_axes(ax, causes.views[0], "incidence", "Cumulative incidence")


def _validate_options(options: Mapping[str, Any], function: Callable[..., Any]) -> None:
    for name in options.keys() - (signature(function).parameters.keys() - {"draws"}):
        hint = "For groups, use plot.check." if name == "by" else "Style the returned axes."
        raise TypeError(f"This plot takes {function.__name__}'s arguments, not {name}=. {hint}")


def _build_row_labels(views: list[FitView], newdata: Any, id: Any) -> tuple[list[str], str]:
    """Return a legend label for each curve, and the legend's title.

    The labels are the `id` values or the index labels. An integer index is replaced by the values
    of the covariates that vary between rows, if there are at most two.
    """
    table = Table(build_default_newdata(views) if newdata is None else newdata)
    if id is not None:
        ids = (
            table.data.iloc[:, table.get_column_index(id)] if isinstance(id, str) else np.ravel(id)
        )
        labels = [str(label) for label in pd.unique(ids)]
        title = id if isinstance(id, str) else "id"
    else:
        labels, title = [str(x) for x in table.data.index], str(table.data.index.name or "row")
    if not 0 < len(labels) <= _MAX_CURVES:
        raise DataError(
            f"A plot takes 1 to {_MAX_CURVES:,} rows, and there are {len(labels):,}. Pass a few "
            "as newdata, or plot the mean curves of groups with plot.check."
        )
    inputs = list(
        dict.fromkeys(name for view in views for name in view.design.input_columns if name in table)
    )
    if id is None and table.data.index.dtype.kind in "iu" and len(labels) * len(inputs) <= 1000:
        varying_inputs = [
            name for name in inputs if pd.Series(table.get_column(name)).nunique() > 1
        ]
        if 0 < len(varying_inputs) <= 2:
            values = zip(*(table.get_column(name) for name in varying_inputs), strict=True)
            return [", ".join(map(_format_value, row)) for row in values], ", ".join(varying_inputs)
    return labels, title


def _format_value(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) and value % 1 else format_level(value)


def _split_table(table: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    """Split `table` into `count` equal parts by position, because index labels may repeat."""
    row_count = len(table) // count
    return [table.iloc[k * row_count : (k + 1) * row_count] for k in range(count)]


def _get_x_column(table: pd.DataFrame) -> str:
    return "q" if "q" in table else "time"


def _get_x_label(view: FitView, kind: str) -> str:
    return "Proportion with an event" if kind == "quantile" else style.format_time_label(view)


def _format_axes(ax: Axes, view: FitView, kind: str, y_label: str) -> Axes:
    """Set the axis labels, and the y-axis limits for `kind`."""
    style.set_axis_labels(ax, _get_x_label(view, kind), y_label)
    if kind == "survival":
        style.set_probability_limits(ax)
    elif kind != "lp":
        ax.set_ylim(0, auto=None)
    return ax
