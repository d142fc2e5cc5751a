"""Plots of linear coefficients, compared with the posterior draws and the selection tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayessurv as bs
from bayessurv.plot.style import COLOURS, GREY, LIGHT_GREY
from tests.plot.artists import (
    assert_error_bars,
    assert_line,
    convert_to_hex,
    get_legend_labels,
    get_texts,
    render_axes,
)

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

WIDE_FORMULA = "Surv(t, d) ~ z + nmig(.)"


@pytest.fixture(scope="module")
def wide_data(simulate_exponential):
    genes = pd.DataFrame(np.random.default_rng(1).normal(size=(150, 300))).add_prefix("g")
    return simulate_exponential(150).join(genes)


@pytest.fixture(scope="module")
def wide_fit(wide_data, short_run_options):
    return bs.bcoxpl(WIDE_FORMULA, wide_data, **short_run_options)


@pytest.fixture(scope="module")
def wide_path(wide_data, short_run_options):
    return bs.path(bs.bcoxpl, WIDE_FORMULA, wide_data, [0.001, 0.01], **short_run_options)


def build_inclusion_table(fit, **options):
    return bs.select(fit, "ind", **options).join(bs.summary(fit).table["inclusion"])


def assert_coefficient_intervals(ax, draws, level):
    """Compare each row of `ax` with the quantiles of the `draws` that its tick label names."""
    draws = draws.sel(coef=get_texts(ax.get_yticklabels()))
    positions, (outer_bars, inner_bars, medians) = ax.get_yticks(), ax.collections
    for bars, probability in ((outer_bars, level), (inner_bars, 0.5)):
        limits = draws.quantile([(1 - probability) / 2, (1 + probability) / 2], ("chain", "draw"))
        assert_error_bars(bars, positions, *limits, vertical=False)
    expected = np.column_stack([draws.median(("chain", "draw")), positions])
    assert_allclose(medians.get_offsets(), expected)


def test_coefficient_intervals_match_posterior_quantiles(fit):
    ax = render_axes(bs.plot.coefficients(fit, level=0.8))
    assert get_texts(ax.get_yticklabels()) == fit.posterior["coef"].values.tolist()
    assert_coefficient_intervals(ax, fit.posterior["beta"], 0.8)
    assert_allclose(ax.lines[0].get_xdata(), 0)


def test_top_coefficients_are_ranked_by_z_score_and_coloured_by_selection(wide_fit):
    ax = render_axes(bs.plot.coefficients(wide_fit, "ind", exp=True, top=10))
    labels, draws = get_texts(ax.get_yticklabels()), wide_fit.posterior["beta"]
    assert len(labels) == 10 and labels[:2] == ["z", "x"]
    z_scores = abs(draws.mean(("chain", "draw")) / draws.std(("chain", "draw"))).to_series()
    assert set(labels[1:]) == set(z_scores.drop("z").nlargest(9).index)
    assert labels[2:] == sorted(labels[2:], key=z_scores.index.get_loc)  # tied, so in model order
    assert_coefficient_intervals(ax, np.exp(draws), 0.95)
    assert_allclose(ax.lines[0].get_xdata(), 1)
    assert ax.get_xscale() == "log"
    is_selected = bs.select(wide_fit, "ind").loc[labels, "selected"]
    assert is_selected.any() and not is_selected.all()
    expected = np.where(is_selected, COLOURS[0], LIGHT_GREY).tolist()
    for collection in ax.collections:
        assert convert_to_hex(collection.get_edgecolor()) == expected


def test_inclusion_points_match_summary(wide_fit):
    ax, table = render_axes(bs.plot.inclusion(wide_fit)), build_inclusion_table(wide_fit).drop("z")
    points = np.column_stack([np.arange(len(table)) + 1, table["inclusion"]])
    assert_allclose(ax.collections[0].get_offsets(), points)
    expected_colours = np.where(table["selected"], COLOURS[0], GREY).tolist()
    assert convert_to_hex(ax.collections[0].get_facecolor()) == expected_colours
    assert_allclose(ax.lines[0].get_ydata(), 0.5)
    assert ax.texts[0].get_text() == "x"
    for annotation in ax.texts:
        assert_allclose(annotation.xy, points[table.index.get_loc(annotation.get_text())])


def test_plots_of_coefficient_subset_match_full_fit(wide_fit):
    subset = wide_fit.sel(coef=["g7", "x"])
    ax = bs.plot.coefficients(subset)
    assert set(get_texts(ax.get_yticklabels())) == {"g7", "x"}
    assert_coefficient_intervals(ax, wide_fit.posterior["beta"], 0.95)

    ax = bs.plot.inclusion(subset, threshold=0.7)
    labels = get_texts(ax.get_yticklabels())
    assert set(labels) == {"g7", "x"}
    table = build_inclusion_table(wide_fit, threshold=0.7).loc[labels]
    assert_allclose([bar.get_width() for bar in ax.patches], table["inclusion"])
    assert_allclose([bar.get_center()[1] for bar in ax.patches], ax.get_yticks(), atol=1e-12)
    expected_colours = np.where(table["selected"], COLOURS[0], LIGHT_GREY).tolist()
    assert convert_to_hex(bar.get_facecolor() for bar in ax.patches) == expected_colours
    assert_allclose(ax.lines[0].get_xdata(), 0.7)


def assert_path_lines(ax, table, column):
    """Compare the labelled lines, and the collection of all others, with `column` of `table`."""
    expected = table[table["penalised"]].pivot(index="value", columns="coef", values=column)
    labels = get_legend_labels(ax)
    for line, label in zip(ax.lines[: len(labels)], labels, strict=True):
        assert_line(line, expected.index, expected[label])
    unlabelled = expected.drop(columns=labels)
    segments = [unlabelled[name].reset_index() for name in unlabelled]
    assert_allclose(ax.collections[0].get_segments(), segments)


def test_path_from_fitter_arguments_matches_table(wide_data, wide_path, short_run_options):
    arguments = bs.bcoxpl, WIDE_FORMULA, wide_data, [0.001, 0.01]
    ax = render_axes(bs.plot.path(*arguments, show="inclusion", **short_run_options))
    assert len(get_legend_labels(ax)) == 7 and get_legend_labels(ax)[0] == "x"
    assert_path_lines(ax, wide_path, "inclusion")


@pytest.mark.parametrize("column", ["per_sd", "mean"])
def test_path_from_table_labels_largest_standardised_effects(wide_path, column):
    ax = render_axes(bs.plot.path(wide_path, show=column, top=3))
    penalised = wide_path[wide_path["penalised"]]
    magnitudes = penalised["per_sd"].abs().groupby(penalised["coef"]).mean()
    assert get_legend_labels(ax) == magnitudes.nlargest(3).index.tolist()
    assert_path_lines(ax, wide_path, column)
    assert_allclose(ax.lines[-1].get_ydata(), 0)
