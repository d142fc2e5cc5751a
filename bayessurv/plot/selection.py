"""Plots of linear coefficients, for models with up to many thousands of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayessurv.analysis.summary import selection
from bayessurv.analysis.summary.ranking import select_leading_coefficients
from bayessurv.analysis.tables import summarise_draws, validate_choice, validate_fraction
from bayessurv.api import paths
from bayessurv.arrays import BoolArray, IntArray
from bayessurv.errors import DataError
from bayessurv.plot import style
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result
from bayessurv.validation import validate_integer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ROWS = 300
_Y_LABELS = {
    "per_sd": "Coefficient for one sd of its column",
    "mean": "Coefficient",
    "inclusion": "Inclusion probability",
}


def coefficients(
    fit: Result,
    rule: str | None = None,
    *,
    exp: bool = False,
    top: int = 30,
    level: float = 0.95,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot the posterior median of each coefficient, with 50% and `level` credible intervals.

    The levels of a factor in a shrinkage term are relative to their common centre.

    Parameters
    ----------
    fit : xarray.DataTree
        The result of a fitting function.
    rule : str, optional
        A rule of `bayessurv.select`. The coefficients that it excludes are grey.
    exp : bool, default False
        Whether to plot hazard ratios or time ratios, on a log scale.
    top : int, default 30
        The maximum number of coefficients, from 1 to 300. Unpenalised coefficients have priority,
        then those whose mean is farthest from 0 in posterior standard deviations. Those that
        another seed might replace come last, in model order, on a shaded background.
    level : float, default 0.95
        The probability of the outer credible intervals.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **options
        Keyword arguments of `bayessurv.select`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Raises
    ------
    DataError
        If the model has no linear coefficient.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status) ~ karno + age", bs.datasets.load("veteran"), seed=1)
    >>> [tick.get_text() for tick in bs.plot.coefficients(fit).get_yticklabels()]
    ['karno', 'age']
    """
    view, level = FitView(fit), validate_fraction(level, "level", 0.95)
    if not view.coefficient_labels:
        raise DataError("The model has no linear coefficient to draw. Use plot.effects.")
    draws, reported_indices = view.selected_beta, view.selected_indices
    plotted_indices, tied_count = np.arange(len(reported_indices)), 0
    if len(reported_indices) > validate_integer("top", top, 1, _MAX_ROWS):
        plotted_indices, tied_indices = select_leading_coefficients(view, top, top)
        plotted_indices, tied_count = np.append(plotted_indices, tied_indices), len(tied_indices)
    is_selected = np.ones(len(plotted_indices), bool)
    if rule is not None or options:
        selected_column = selection.select(fit, rule or "cri", level=level, **options)["selected"]
        is_selected = selected_column.to_numpy()[plotted_indices]
    values = np.exp(draws[:, plotted_indices].T) if exp else draws[:, plotted_indices].T
    ax = _create_row_axes(
        ax,
        np.array(view.coefficient_labels)[reported_indices[plotted_indices]],
        len(reported_indices),
    )
    positions = np.arange(len(plotted_indices))
    if tied_count:
        ax.axhspan(len(positions) - tied_count - 0.5, len(positions), color="0.95", zorder=0)
        ax.set_title("Shaded: rank within Monte Carlo error", loc="right", fontsize="small")
    colours = np.where(is_selected, style.COLOURS[0], style.LIGHT_GREY).tolist()
    for line_width, statistics in (
        (1.2, summarise_draws(values, level)),
        (3.2, summarise_draws(values, 0.5)),
    ):
        ax.hlines(
            positions, statistics[:, 2], statistics[:, 3], colors=colours, linewidth=line_width
        )
    ax.scatter(np.median(values, axis=1), positions, 16, "white", edgecolors=colours, zorder=3)
    style.draw_reference_line(ax, float(exp), vertical=True)
    ax.set_xlabel(
        f"{style.format_effect_label(view, exp)}, with 50% and {100 * level:g}% intervals"
    )
    if exp:
        style.set_ratio_scale(ax.xaxis)
    return ax


def inclusion(
    fit: Result, rule: str = "ind", *, top: int = 30, ax: Axes | None = None, **options: Any
) -> Axes:
    """Plot the posterior inclusion probabilities of the coefficients of `nmig` terms.

    Parameters
    ----------
    fit : xarray.DataTree
        The result of a fitting function.
    rule : str, default "ind"
        A rule of `bayessurv.select`. The coefficients that it selects are in colour.
    top : int, default 30
        The maximum number of bars, from 1 to 300. With more coefficients, all are drawn as points
        in model order, and those with the highest probabilities are labelled.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **options
        Keyword arguments of `bayessurv.select`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Raises
    ------
    DataError
        If the model has no `nmig` term.

    Examples
    --------
    >>> import bayessurv as bs
    >>> veteran = bs.datasets.load("veteran")
    >>> fit = bs.bcoxpl("Surv(time, status) ~ nmig(karno, age)", veteran, seed=1)
    >>> bs.plot.inclusion(fit).get_xlabel()
    'Inclusion probability'
    """
    view = FitView(fit)
    probabilities = selection.compute_inclusion_probabilities(view)
    if not (is_nmig := ~np.isnan(probabilities)).any():
        raise DataError("Only nmig() has inclusion probabilities. Use plot.coefficients.")
    is_selected = selection.select(fit, rule, **options)["selected"].to_numpy()[is_nmig]
    probabilities = probabilities[is_nmig]
    labels = np.array(view.coefficient_labels)[view.selected_indices][is_nmig]
    positions, colours = np.arange(len(labels)), np.where(is_selected, style.COLOURS[0], style.GREY)
    if is_bar_chart := len(labels) <= validate_integer("top", top, 1, _MAX_ROWS):
        ax = _create_row_axes(ax, labels, len(labels))
        ax.barh(
            positions,
            probabilities,
            0.6,
            color=np.where(is_selected, style.COLOURS[0], style.LIGHT_GREY),
        )
        ax.set(xlabel="Inclusion probability", xlim=(0, 1))
    else:
        ax = style.resolve_axes(ax, (6.5, 3.8))
        ax.scatter(
            positions + 1,
            probabilities,
            np.where(is_selected, 20, 6),
            colours,
            rasterized=len(positions) > 1000,
        )
        _add_probability_labels(ax, probabilities, labels, is_selected)
        style.set_axis_labels(ax, "Coefficient, in the model's order", "Inclusion probability")
        ax.set_ylim(-0.02, 1.05)
    if rule == "ind" and options.get("fdr") is None:
        style.draw_reference_line(ax, options.get("threshold") or 0.5, vertical=is_bar_chart)
    return ax


def path(
    *arguments: Any, show: str = "per_sd", top: int = 7, ax: Axes | None = None, **options: Any
) -> Axes:
    """Plot the regularisation path of the penalised coefficients.

    Parameters
    ----------
    *arguments
        The table returned by `bayessurv.path`, or the positional arguments of that function.
    show : {"per_sd", "mean", "inclusion"}, default "per_sd"
        The column to plot: the posterior mean per standard deviation of the covariate, the
        posterior mean, or the inclusion probability.
    top : int, default 7
        The number of labelled coefficients, from 1 to 300. They are ranked by the mean absolute
        `per_sd` over the path, or by the mean inclusion probability if that is plotted.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **options
        Keyword arguments of `bayessurv.path`. Not allowed with a table.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Raises
    ------
    DataError
        If the table is not a result of `bayessurv.path`, or if `show` is "inclusion" and the term
        is not `nmig`.

    Examples
    --------
    >>> import bayessurv as bs
    >>> formula = "Surv(time, status) ~ lasso(karno, age)"
    >>> table = bs.path(bs.bcoxpl, formula, bs.datasets.load("veteran"), [1, 100], seed=1)
    >>> bs.plot.path(table).get_xscale()
    'log'
    """
    validate_choice(show, "show", _Y_LABELS)
    top = validate_integer("top", top, 1, _MAX_ROWS)
    is_table = len(arguments) == 1 and isinstance(arguments[0], pd.DataFrame)
    table = arguments[0] if is_table else paths.path(*arguments, **options)
    if not {"value", "coef", "per_sd", "penalised", show} <= set(table) or (is_table and options):
        raise DataError("plot.path takes the table returned by path(), or the arguments of path().")
    penalised_rows = table[table["penalised"]] if table["penalised"].any() else table
    pivoted = penalised_rows.pivot(index="value", columns="coef", values=list({show, "per_sd"}))
    values, x = pivoted[show], pivoted.index.to_numpy()
    if np.isnan(values.to_numpy()).all():
        raise DataError("Only nmig() has inclusion probabilities. Use show='mean'.")
    importance = (values if show == "inclusion" else pivoted["per_sd"].abs()).mean()
    labelled_names = importance.sort_values(ascending=False).index[:top]
    ax = style.resolve_axes(ax, (6.2, 3.8))
    unlabelled_values = values.drop(columns=labelled_names).to_numpy().T
    parameter = table.attrs.get("parameter", "lambda")
    ax.set_xscale("log")
    style.draw_line_collection(
        ax, np.stack(np.broadcast_arrays(x, unlabelled_values), axis=-1), style.LIGHT_GREY
    )
    marker_style: dict[str, Any] = {"marker": "o", "markersize": 2.5}
    lines = [
        ax.plot(x, values[name].to_numpy(), **style.get_line_style(k), **marker_style)[0]
        for k, name in enumerate(labelled_names)
    ]
    style.add_legend(ax, lines, list(labelled_names), outside=True)
    parameter_label = "Prior inclusion probability" if parameter == "omega" else "Shrinkage"
    style.set_axis_labels(ax, f"{parameter_label} ({parameter})", _Y_LABELS[show])
    style.set_ratio_ticks(ax.xaxis)
    if show == "inclusion":
        style.set_probability_limits(ax)
    else:
        style.draw_reference_line(ax, 0.0)
    return ax


def _create_row_axes(ax: Axes | None, labels: Any, total_count: int) -> Axes:
    """Return axes with one row for each of `labels`, the first at the top."""
    ax = style.resolve_axes(ax, (style.FIGURE_SIZE[0], 1.1 + 0.21 * max(len(labels), 4)))
    ax.set_yticks(
        np.arange(len(labels)), [style.format_label(label) for label in labels], fontsize="small"
    )
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    y_label = (
        f"Coefficient ({len(labels)} of {total_count:,})"
        if len(labels) < total_count
        else "Coefficient"
    )
    ax.set_ylabel(y_label)
    return ax


def _add_probability_labels(
    ax: Axes, probabilities: Any, labels: Any, is_selected: BoolArray
) -> None:
    """Label the highest `probabilities` in a column on the right, spaced to avoid overlap."""
    top_indices: IntArray = np.argsort(-probabilities, kind="stable")[
        : int(np.clip(is_selected.sum(), 5, 15))
    ]
    offsets = 0.06 * np.arange(len(top_indices))
    heights = np.maximum(
        np.minimum.accumulate(probabilities[top_indices] + offsets) - offsets, offsets[::-1]
    )
    for index, height in zip(top_indices.tolist(), heights.tolist(), strict=True):
        ax.annotate(
            style.format_label(labels[index]),
            (index + 1, probabilities[index]),
            (1.02, height),
            textcoords=ax.get_yaxis_transform(),
            fontsize="small",
            va="center",
            color="black" if is_selected[index] else style.GREY,
            arrowprops={
                "arrowstyle": "-",
                "color": style.LIGHT_GREY,
                "lw": 0.5,
                "relpos": (0, 0.5),
            },
        )
