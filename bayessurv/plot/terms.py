"""Plots of smooth, time-varying, random and spatial terms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayessurv.analysis.summary.effects import effect, find_term_indices
from bayessurv.analysis.tables import STATISTIC_COLUMNS, validate_choice
from bayessurv.arrays import FloatArray
from bayessurv.data.column_types import format_level
from bayessurv.data.spatial_maps import SpatialMap
from bayessurv.errors import DataError
from bayessurv.plot import style
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result
from bayessurv.terms.base import SmoothTerm

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PANEL_SIZE = (4.2, 3.2)
_MAX_LABELLED_LEVELS = 30
_MAX_RUG_MARKS = 300
_MAX_GRID_DISTANCE = 0.12  # from the nearest training row, as a fraction of the covariate ranges


def effects(
    fit: Result,
    term: Any = None,
    at: Any = None,
    ref: Any = None,
    exp: bool = False,
    *,
    level: float = 0.95,
    ax: Any = None,
) -> Any:
    """Plot the result of `bayessurv.effect` for one or more terms, with one panel for each.

    A curve has a pointwise credible band inside a lighter simultaneous band.

    Parameters
    ----------
    fit : xarray.DataTree
        The result of a fitting function.
    term : str or list of str, optional
        The terms to plot. By default, all smooth, time-varying, random and spatial terms.
    at : array_like, optional
        The points at which the term is evaluated, as in `bayessurv.effect`.
    ref : optional
        The reference point of the effect, as in `bayessurv.effect`.
    exp : bool, default False
        Whether to plot ratios, at their geometric mean and on a log scale.
    level : float, default 0.95
        The probability of the credible intervals.
    ax : matplotlib.axes.Axes or array_like of Axes, optional
        The axes to draw on, one for each term. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes or numpy.ndarray
        The axes of a single term, or an array of axes for several terms.

    Raises
    ------
    DataError
        If there is no term to plot.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status == 2) ~ ps(age)", bs.datasets.load("pbc"), seed=1)
    >>> bs.plot.effects(fit, ref=50, exp=True).get_ylabel()
    'Hazard ratio'
    """
    view = FitView(fit)
    names = [term] if isinstance(term, str) else term
    if names is None:
        names = [smooth.name for smooth in view.design.smooths if len(smooth.build_effect_grid())]
    if not len(names):
        raise DataError("The model has no smooth or random term to draw. Use plot.coefficients.")
    tables = [_compute_effect_table(fit, name, at, ref, exp, level) for name in names]
    panels = style.resolve_panels(
        ax, len(names), _PANEL_SIZE if len(names) > 1 else style.FIGURE_SIZE
    )
    effect_label = style.format_effect_label(view, exp)
    for name, table, panel in zip(names, tables, panels, strict=True):
        smooth = view.design.smooths[find_term_indices(view, name)[0]]
        if smooth.effect_kind == "map" and smooth.spatial_map is not None:
            _draw_map(panel, smooth.spatial_map, table, "mean", exp, effect_label)
        elif smooth.effect_kind == "surface":
            _draw_surface(panel, view, smooth, table, exp, at is None)
        else:
            if smooth.effect_kind == "levels":
                _draw_levels(panel, table)
            else:
                _draw_curve(panel, view, smooth, table)
            panel.set_ylabel(style.escape_text(effect_label + _format_multiplier(smooth, table)))
            style.draw_reference_line(panel, float(exp))
            if exp:
                style.set_ratio_scale(panel.yaxis)
    return panels[0] if len(panels) == 1 else np.array(panels, object)


def map(
    fit: Result,
    term: str | None = None,
    at: Any = None,
    ref: Any = None,
    exp: bool = False,
    *,
    statistic: str = "mean",
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot a choropleth map of the effect of an `mrf` term.

    A region has a thick border if its credible interval excludes 0, or 1 for a ratio.

    Parameters
    ----------
    fit : xarray.DataTree
        The result of a fitting function.
    term : str, optional
        The `mrf` term. Required if the model has several.
    at : array_like, optional
        The points at which the term is evaluated, as in `bayessurv.effect`.
    ref : optional
        The reference point of the effect, as in `bayessurv.effect`.
    exp : bool, default False
        Whether to plot ratios, at their geometric mean and on a log scale.
    statistic : {"mean", "sd", "lower", "upper"}, default "mean"
        The column of `bayessurv.effect` that determines the colours.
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
        If `term` does not identify exactly one `mrf` term, or if its map has no polygons. A map
        read from a boundary file has polygons.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import bayessurv as bs
    >>> lines = [f'"{k}",4\\n{k},0\\n{k + 1},0\\n{k + 1},1\\n{k},1\\n' for k in (1, 2)]
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = pathlib.Path(directory, "two.bnd").write_text("".join(lines))
    ...     two = bs.read_map(pathlib.Path(directory, "two.bnd"))
    >>> data = bs.datasets.load("veteran")
    >>> fit = bs.bcoxpl("Surv(time, status) ~ mrf(trt, map=m)", data, seed=1, scope={"m": two})
    >>> len(bs.plot.map(fit).collections[0].get_paths())
    2
    """
    view = FitView(fit)
    validate_choice(statistic, "statistic", STATISTIC_COLUMNS)
    smooths = view.design.smooths
    candidate_terms = (
        smooths if term is None else [smooths[i] for i in find_term_indices(view, term)]
    )
    spatial_terms = [
        (smooth.name, smooth.spatial_map)
        for smooth in candidate_terms
        if smooth.spatial_map is not None
    ]
    if len(spatial_terms) != 1:
        hint = "Select one with term=." if spatial_terms else "For other terms, use plot.effects."
        raise DataError(f"plot.map draws one mrf() term, and found {len(spatial_terms)}. {hint}")
    name, spatial_map = spatial_terms[0]
    if not spatial_map.polygons:
        raise DataError(
            f"The map of {name} has no outlines. Fit with a map that read_map loaded from "
            "a .bnd file, or use plot.effects."
        )
    table = _compute_effect_table(fit, name, at, ref, exp, level)
    effect_label = style.format_effect_label(view, exp) + (
        "" if statistic == "mean" else f" ({statistic})"
    )
    ax = style.resolve_axes(ax, (5.0, 4.6))
    _draw_map(ax, spatial_map, table, statistic, exp, effect_label)
    return ax


def _compute_effect_table(
    fit: Result, term: str, at: Any, ref: Any, exp: bool, level: float
) -> pd.DataFrame:
    """Return the effect table, with the geometric mean as `mean` if `exp` is true.

    Where data are sparse, the arithmetic mean of a ratio can lie outside its credible interval.
    """
    table = pd.DataFrame(effect(fit, term, at, ref, exp, level=level))
    if exp:
        table["mean"] = np.exp(pd.DataFrame(effect(fit, term, at, ref))["mean"])
    return table


def _format_multiplier(term: SmoothTerm, table: pd.DataFrame) -> str:
    """Return the y-label suffix that names the variable which a coefficient multiplies."""
    if term.multiplier is None:
        return ""
    if term.multiplier_level is None:
        return f" for {term.multiplier.label}"
    has_one_curve = table.columns[1] == "mean"
    return f" for {term.multiplier.label} {term.multiplier_level}" if has_one_curve else ""


def _draw_curve(ax: Axes, view: FitView, term: SmoothTerm, table: pd.DataFrame) -> None:
    x, second_column = table.columns[:2]
    axis_variable, by_factor = term.axis_variable, term.by_factor
    if second_column == "mean":
        sorted_table = table.sort_values(x)
        limits = sorted_table["simultaneous_lower"], sorted_table["simultaneous_upper"]
        style.draw_band(ax, sorted_table[x], *limits, style.COLOURS[0], style.BAND_OPACITY / 2)
        style.draw_curve(ax, sorted_table, x, style.get_line_style(0))
    else:
        groups = dict(iter(table.sort_values(x).groupby(second_column, observed=True)))
        if view.has_training_data and axis_variable is not None and by_factor is not None:
            # Restrict each curve to the observed range of its level, to avoid extrapolation.
            observed_values = pd.Series(axis_variable.evaluate_as_numeric(view.training.frame))
            for key, level_table in groups.items():
                level_values = observed_values[
                    by_factor.evaluate_as_factor(view.training.frame) == format_level(key)
                ]
                is_in_range = level_table[x].between(level_values.min(), level_values.max())
                groups[key] = level_table[is_in_range] if is_in_range.sum() > 1 else level_table
        style.draw_curves(ax, list(groups.values()), x, list(groups), second_column)
    ax.set_xlabel(style.escape_text(style.format_time_label(view) if term.is_time_varying else x))
    if view.has_training_data and axis_variable is not None:
        values = np.sort(axis_variable.evaluate_as_numeric(view.training.frame))
        rug_positions = values[
            np.linspace(0, len(values) - 1, min(len(values), _MAX_RUG_MARKS)).astype(int)
        ]
        rug_positions = rug_positions[
            (rug_positions >= table[x].min()) & (rug_positions <= table[x].max())
        ]
        transform = ax.get_xaxis_transform()
        ax.vlines(rug_positions, 0, 0.025, transform=transform, color=style.GREY, linewidth=0.5)


def _draw_levels(ax: Axes, table: pd.DataFrame) -> None:
    table, group_column = table.sort_values("mean"), table.columns[0]
    positions, has_tick_labels = np.arange(1, len(table) + 1), len(table) <= _MAX_LABELLED_LEVELS
    common_style: dict[str, Any] = {"color": style.COLOURS[0], "rasterized": len(table) > 1000}
    line_width = 1.5 if has_tick_labels else max(100 / len(table), 0.1)
    ax.vlines(
        positions,
        table["lower"],
        table["upper"],
        alpha=0.45,
        linewidth=min(line_width, 1.5),
        **common_style,
    )
    ax.plot(
        positions,
        table["mean"].to_numpy(),
        "o",
        markersize=4 if has_tick_labels else 1.5,
        **common_style,
    )
    if has_tick_labels:
        names = [style.format_label(level) for level in table[group_column]]
        ax.set_xticks(positions, names, rotation=90 * (len("".join(names)) > 30), fontsize="small")
    ax.set_xlim(0.4, len(table) + 0.6)
    ax.set_xlabel(
        style.escape_text(
            group_column if has_tick_labels else f"{group_column}, in order of effect"
        )
    )


def _build_colour_mapping(values: FloatArray, exp: bool, is_signed: bool = True) -> dict[str, Any]:
    """Return `cmap` and `norm`: diverging around the null effect, or sequential if unsigned."""
    from matplotlib.colors import LogNorm, Normalize

    if not is_signed:
        return {"cmap": "viridis", "norm": Normalize(0, values.max())}
    magnitude = max(float(np.abs(np.log(values) if exp else values).max()), 1e-9)
    norm = (
        LogNorm(np.exp(-magnitude), np.exp(magnitude)) if exp else Normalize(-magnitude, magnitude)
    )
    return {"cmap": "RdBu_r", "norm": norm}


def _add_colour_bar(ax: Axes, mappable: Any, is_ratio: bool, effect_label: str) -> None:
    colour_bar = ax.figure.colorbar(mappable, ax=ax, label=effect_label, shrink=0.85)
    if is_ratio:
        style.set_ratio_ticks(colour_bar.ax.yaxis)


def _draw_surface(
    ax: Axes, view: FitView, term: SmoothTerm, table: pd.DataFrame, exp: bool, is_default_grid: bool
) -> None:
    """Draw a bivariate effect. Points of the default grid far from the data are masked."""
    from scipy.spatial import KDTree

    x, y = table.columns[:2]
    if is_default_grid and view.has_training_data:
        axis_variables = term.input_variables[:2]
        observed_points = np.column_stack(
            [variable.evaluate_as_numeric(view.training.frame) for variable in axis_variables]
        )
        ranges = np.ptp(observed_points, axis=0)
        is_distant = (
            KDTree(observed_points / ranges).query(table[[x, y]].to_numpy() / ranges)[0]
            > _MAX_GRID_DISTANCE
        )
        table = table.assign(mean=table["mean"].mask(np.asarray(is_distant)))
    colour_mapping = _build_colour_mapping(table["mean"].dropna().to_numpy(), exp)
    if not is_default_grid:
        mappable: Any = ax.scatter(
            table[x], table[y], c=table["mean"], edgecolors=style.GREY, **colour_mapping
        )
    else:
        grid = table.pivot(index=y, columns=x, values="mean")
        surface = grid.columns.to_numpy(), grid.index.to_numpy(), grid.to_numpy()
        mappable = ax.pcolormesh(*surface, shading="nearest", rasterized=True, **colour_mapping)
        levels = np.unique(colour_mapping["norm"].inverse(np.linspace(0.1, 0.9, 9)))
        lines = ax.contour(*surface, levels=levels, colors="black", linewidths=0.5)
        ax.clabel(lines, fontsize="x-small", fmt=lambda value: f"{round(value, 9):.2g}")
    style.set_axis_labels(ax, x, y)
    _add_colour_bar(ax, mappable, exp, style.format_effect_label(view, exp))


def _draw_map(
    ax: Axes,
    spatial_map: SpatialMap,
    table: pd.DataFrame,
    statistic: str,
    exp: bool,
    effect_label: str,
) -> None:
    from matplotlib.collections import PolyCollection

    region_indices = enumerate(spatial_map.find_region_indices(table.iloc[:, 0]))
    row_polygons = [
        (row, np.array(polygon))
        for row, region_index in region_indices
        for polygon in spatial_map.polygons[region_index]
    ]
    row_polygons.sort(key=lambda pair: -np.prod(np.ptp(pair[1], axis=0)))  # enclaves are drawn last
    rows = table.iloc[[row for row, _ in row_polygons]]
    values, is_signed = rows[statistic].to_numpy(), statistic != "sd"
    polygons = [polygon for _, polygon in row_polygons]
    edge_style: dict[str, Any] = {"edgecolors": style.GREY, "linewidths": 0.4}
    mappable = PolyCollection(
        polygons, array=values, **edge_style, **_build_colour_mapping(values, exp, is_signed)
    )
    ax.add_collection(mappable)
    excludes_null = ((rows["lower"] > float(exp)) | (rows["upper"] < float(exp))).to_numpy()
    if excludes_null.any():
        outlined_polygons = [
            polygon
            for polygon, is_outlined in zip(polygons, excludes_null, strict=True)
            if is_outlined
        ]
        ax.add_collection(
            PolyCollection(outlined_polygons, facecolors="none", edgecolors="black", lw=1.8)
        )
        ax.set_title(f"Outlined: the interval excludes {int(exp)}", fontsize="small", loc="left")
    ax.autoscale_view()
    ax.set_aspect("equal")
    ax.set_axis_off()
    _add_colour_bar(ax, mappable, exp and is_signed, effect_label)
