"""Shared colours and drawing functions. Matplotlib's global settings are never changed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayessurv.formula.expression import abbreviate_text
from bayessurv.storage.fit_view import FitView

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The Okabe-Ito palette, which is distinguishable under common colour vision deficiencies.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LINE_STYLES = ("-", "--", "-.", ":")
GREY, LIGHT_GREY = "#767676", "#BBBBBB"
FIGURE_SIZE = (5.5, 3.8)  # inches
BAND_OPACITY = 0.18
_MAX_BANDS = 7
_MAX_LABEL_LENGTH = 40


def escape_text(value: object) -> str:
    """Escape `value` so that Matplotlib renders it literally, not as mathtext."""
    return str(value).replace("$", r"\$")


def format_label(value: object) -> str:
    """Truncate and escape `value` for use as a tick label or legend entry."""
    return escape_text(abbreviate_text(value, _MAX_LABEL_LENGTH))


def resolve_axes(ax: Axes | None, size: tuple[float, float] = FIGURE_SIZE) -> Axes:
    """Return `ax`, or the axes of a new figure of `size` inches if `ax` is None."""
    return resolve_panels(ax, 1, size)[0]


def resolve_panels(ax: Any, count: int, size: tuple[float, float] = FIGURE_SIZE) -> list[Axes]:
    """Return `count` axes from `ax`, or from a new figure with panels of `size` inches."""
    from matplotlib.axes import Axes

    if ax is not None:
        user_axes = list(np.ravel(ax))
        if len(user_axes) < count or not all(isinstance(panel, Axes) for panel in user_axes):
            raise ValueError(f"ax must hold {count} Matplotlib axes, but got {ax!r}.")
        return user_axes[:count]
    import matplotlib.pyplot as plt

    column_count = 2 if count == 4 else min(count, 3)
    row_count = -(-count // column_count)
    figure = plt.figure(figsize=(size[0] * column_count, size[1] * row_count), layout="constrained")
    new_axes = [figure.add_subplot(row_count, column_count, k + 1) for k in range(count)]
    for panel in new_axes:
        panel.spines[["top", "right"]].set_visible(False)
    return new_axes


def set_axis_labels(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(escape_text(x))
    ax.set_ylabel(escape_text(y))


def get_line_style(index: int) -> dict[str, Any]:
    """Return the colour and line style of the curve at `index`."""
    cycle_index, colour_index = divmod(index, len(COLOURS))
    return {
        "color": COLOURS[colour_index],
        "linestyle": LINE_STYLES[cycle_index % len(LINE_STYLES)],
    }


def add_legend(
    ax: Axes,
    handles: Sequence[Any],
    labels: Sequence[object],
    title: object = None,
    outside: bool = False,
) -> None:
    """Add a legend that shows every label, including those that start with an underscore."""
    outside_placement: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0)}
    legend_artist = ax.legend(
        handles,
        ["-"] * len(labels),
        title=None if title is None else escape_text(title),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        **(outside_placement if outside or len(labels) > 6 else {}),
    )
    for entry, entry_label in zip(legend_artist.get_texts(), labels, strict=True):
        entry.set_text(format_label(entry_label))


def draw_reference_line(ax: Axes, value: float, vertical: bool = False) -> None:
    """Draw a thin reference line at `value`, such as the null effect."""
    (ax.axvline if vertical else ax.axhline)(value, color=GREY, linewidth=0.8, zorder=0)


def format_time_label(view: FitView) -> str:
    return "Time" if view.design.time_unit is None else f"Time ({view.design.time_unit})"


def set_probability_limits(ax: Axes) -> None:
    ax.set_ylim(-0.02, 1.02)


def draw_band(
    ax: Axes, x: Any, lower: Any, upper: Any, colour: str, opacity: float = BAND_OPACITY
) -> Any:
    return ax.fill_between(x, lower, upper, color=colour, alpha=opacity, linewidth=0)


def _get_estimate_column(table: pd.DataFrame) -> str:
    """Prefer the median: a quantile's posterior mean is infinite if any draw is infinite."""
    return "median" if "median" in table else "mean"


def draw_curve(
    ax: Axes, table: pd.DataFrame, x_column: str, line_style: dict[str, Any], has_band: bool = True
) -> Any:
    """Draw the point estimate in `table` with its band, or an error bar for a single row."""
    if len(table) == 1:
        ax.vlines(table[x_column], table["lower"], table["upper"], color=line_style["color"])
        line_style = line_style | {"marker": "o"}
    elif has_band:
        draw_band(ax, table[x_column], table["lower"], table["upper"], line_style["color"])
    return ax.plot(
        table[x_column].to_numpy(), table[_get_estimate_column(table)].to_numpy(), **line_style
    )[0]


def draw_curves(
    ax: Axes, tables: Sequence[pd.DataFrame], x_column: str, labels: Sequence[object], title: object
) -> None:
    """Draw a curve for each of `tables`.

    Up to `_MAX_BANDS` curves have credible bands. If there are more curves than distinct styles,
    they are drawn as thin lines without a legend.
    """
    if len(tables) > len(COLOURS) * len(LINE_STYLES):
        draw_line_collection(
            ax,
            [table[[x_column, _get_estimate_column(table)]].to_numpy() for table in tables],
            COLOURS[0],
        )
        return
    has_band = len(tables) <= _MAX_BANDS
    handles = [
        draw_curve(ax, table, x_column, get_line_style(k), has_band)
        for k, table in enumerate(tables)
    ]
    if len(tables) > 1:
        add_legend(ax, handles, labels, title)


def draw_line_collection(ax: Axes, lines: Any, colour: str) -> None:
    """Draw thin `lines` as one artist, rasterised above 1,000 lines to limit PDF size."""
    from matplotlib.collections import LineCollection

    opacity = float(np.clip(5 / np.sqrt(max(len(lines), 1)), 0.15, 0.8))
    line_style: dict[str, Any] = {"linewidths": 0.6, "alpha": opacity, "zorder": 1}
    ax.add_collection(
        LineCollection(lines, colors=colour, rasterized=len(lines) > 1000, **line_style)
    )
    ax.autoscale_view()


def set_ratio_scale(axis: Any) -> None:
    """Set `axis` to a log scale with decimal tick labels."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    set_ratio_ticks(axis)


def set_ratio_ticks(axis: Any) -> None:
    """Set decimal tick labels on a log `axis`, with a spacing that suits its range."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

    low, high = sorted(axis.get_view_interval())
    decade_multiples = (1.0, 2.0, 5.0) if high < 1000 * low else (1.0,)
    linear_locator = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10])  # these steps put a tick at 1
    axis.set_major_locator(linear_locator if high < 6 * low else LogLocator(subs=decade_multiples))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def format_effect_label(view: FitView, exp: bool) -> str:
    ratio = f"{view.effect_scale.quantity} ratio"
    return ratio.capitalize() if exp else f"Log {ratio}"
