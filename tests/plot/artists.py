"""Functions that read Matplotlib artists and compare their coordinates with tables."""

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose


def render_axes(ax):
    """Render the figure, assert that both axes have a label, and return `ax`."""
    ax.figure.canvas.draw()
    assert ax.get_xlabel() and ax.get_ylabel()
    return ax


def get_texts(artists):
    return [artist.get_text() for artist in artists]


def get_legend_labels(ax):
    return get_texts(ax.get_legend().get_texts())


def convert_to_hex(colours):
    return [to_hex(colour).upper() for colour in colours]


def assert_line(line, x, y):
    assert_allclose(line.get_xydata(), np.column_stack([x, y]), atol=1e-12)


def assert_band(band, x, lower, upper):
    """Compare the vertical extent of `band` at each `x`. Matplotlib omits non-finite limits."""
    vertices = np.concatenate([path.vertices for path in band.get_paths()])
    actual = pd.Series(vertices[:, 1]).groupby(vertices[:, 0]).agg(["min", "max"]).reset_index()
    expected = np.column_stack([x, lower, upper])
    assert_allclose(actual, expected[np.isfinite(expected).all(axis=1)], atol=1e-12)


def assert_error_bars(bars, positions, lower, upper, *, vertical=True):
    expected = np.stack([np.column_stack([positions, limit]) for limit in (lower, upper)], axis=1)
    assert_allclose(bars.get_segments(), expected if vertical else expected[..., ::-1], atol=1e-12)


def assert_curves(lines, bands, tables, x="time", y="mean"):
    """Assert that each table has one line and one credible band, of the same colour."""
    for line, band, table in zip(lines, bands, tables, strict=True):
        assert_line(line, table[x], table[y])
        assert_band(band, table[x], table["lower"], table["upper"])
        assert convert_to_hex(band.get_facecolor()) == convert_to_hex([line.get_color()])


def split_table(table, count):
    """Split `table` by position into `count` parts of equal length."""
    return [table.iloc[indices] for indices in np.split(np.arange(len(table)), count)]
