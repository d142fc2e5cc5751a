"""Plots of predicted curves have the coordinates of their tables."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayessurv as bs
from tests.plot.artists import (
    assert_curves,
    assert_error_bars,
    assert_line,
    get_legend_labels,
    get_texts,
    render_axes,
    split_table,
)

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

TIMES = [10, 100, 300]


def test_survival_matches_predict_with_duplicate_row_labels(fit, veteran):
    newdata, ax = veteran.iloc[[0, 0, 50]], plt.subplots()[1]
    assert render_axes(bs.plot.survival(fit, newdata, times=TIMES, ax=ax)) is ax
    assert_curves(ax.lines, ax.collections, split_table(bs.predict(fit, newdata, times=TIMES), 3))


@pytest.mark.filterwarnings("ignore::bayessurv.DataWarning")
@pytest.mark.parametrize("kind", ["hazard", "density", "rmst", "quantile", "lp"])
def test_each_kind_matches_predict_on_default_grid(veteran_fits, veteran, kind):
    fit = veteran_fits["bcoxpl"]
    ax = render_axes(bs.plot.survival(fit, veteran[:2], kind, level=0.8))
    assert len(ax.lines) == 2
    grid = ax.lines[0].get_xdata()
    x, y, points = ("q", "median", "q") if kind == "quantile" else ("time", "mean", "times")
    expected = bs.predict(fit, veteran[:2], kind, level=0.8, **{points: grid})
    assert_curves(ax.lines, ax.collections, split_table(expected, 2), x, y)


def test_line_collection_of_quantile_curves_matches_medians(veteran_fits, veteran):
    fit, newdata, q = veteran_fits["bcoxpl"], veteran[:30], [0.25, 0.5]
    segments = bs.plot.survival(fit, newdata, "quantile", q=q).collections[0].get_segments()
    expected = bs.predict(fit, newdata, "quantile", q=q)
    assert_allclose(np.concatenate(segments), expected[["q", "median"]])


def test_baseline_matches_table(fit):
    ax = render_axes(bs.plot.baseline(fit, "cumhaz", TIMES))
    assert_curves(ax.lines, ax.collections, [bs.baseline(fit, "cumhaz", TIMES)])


def test_baseline_has_labelled_curve_per_stratum(get_trial_fit):
    fit = get_trial_fit("weibull", "x + strata(site)")
    ax = render_axes(bs.plot.baseline(fit, times=[1, 2, 3], level=0.8))
    table = bs.baseline(fit, "hazard", [1, 2, 3], level=0.8)
    expected = [table[table["stratum"] == label] for label in get_legend_labels(ax)]
    assert len(expected) == 2
    assert_curves(ax.lines, ax.collections, expected)


def test_error_density_matches_table_and_normal_density(veteran_fits):
    fit, errors = veteran_fits["baftpgm"], [-2, 0, 0.5, 1]
    ax = render_axes(bs.plot.baseline(fit, "error", errors))
    assert_curves(ax.lines[:1], ax.collections, [bs.baseline(fit, "error", errors)])
    assert_line(ax.lines[1], errors, stats.norm.pdf(errors))
    assert get_legend_labels(ax) == ["Fitted", "Normal"]


def test_contrast_defaults_to_difference(fit):
    levels = {"karno": [40, 80]}
    ax = render_axes(bs.plot.contrast(fit, levels, times=TIMES))
    expected = bs.contrast(fit, levels, times=TIMES).query("quantity == 'difference'")
    assert_curves(ax.lines[:-1], ax.collections, [expected])
    assert_allclose(ax.lines[-1].get_ydata(), 0)


def test_contrast_ratios_match_table(veteran_fits):
    fit, levels = veteran_fits["bcoxpl"], {"karno": [40, 60, 80]}
    ax = render_axes(bs.plot.contrast(fit, levels, times=TIMES, quantity="ratio"))
    table = bs.contrast(fit, levels, times=TIMES).query("quantity == 'ratio'")
    assert_curves(ax.lines[:-1], ax.collections, split_table(table, 2))
    assert_allclose(ax.lines[-1].get_ydata(), 1)
    assert get_legend_labels(ax) == ["60 against 40", "80 against 40"]


def test_contrast_at_single_time_has_error_bar_per_level(veteran_fits):
    fit, levels = veteran_fits["bcoxpl"], {"karno": [40, 80]}
    ax = render_axes(bs.plot.contrast(fit, levels, times=100, quantity="value"))
    rows = split_table(bs.contrast(fit, levels, times=100).query("quantity == 'value'"), 2)
    for index, (marker, bar, row) in enumerate(zip(ax.lines, ax.collections, rows, strict=True)):
        assert_line(marker, [index], row["mean"])
        assert_error_bars(bar, [index], row["lower"], row["upper"])
    assert get_texts(ax.get_xticklabels()) == ["40", "80"]


def test_cumulative_incidence_matches_table(simulate_exponential, short_run_options):
    data, times = simulate_exponential(100), [0.2, 0.4]
    fits = {k: bs.bcoxpl(f"Surv(t, d == {k}) ~ x", data, **short_run_options) for k in (0, 1)}
    ax = render_axes(bs.plot.cumulative_incidence(fits, {"x": [0, 1]}, times))
    expected = [
        bs.cumulative_incidence(fits, {"x": x}, times).query(f"cause == {cause}")
        for cause in (0, 1)
        for x in (0, 1)
    ]
    assert_curves(ax.lines, ax.collections, expected)
    assert get_legend_labels(ax) == ["0, x 0", "0, x 1", "1, x 0", "1, x 1"]


def test_cumulative_incidence_has_curve_per_row_if_first_cause_has_no_terms(
    simulate_exponential, short_run_options
):
    data, times = simulate_exponential(40), [0.2, 0.4]
    fits = {
        cause: bs.bcoxpl(f"Surv(t, d == {cause}) ~ {terms}", data, **short_run_options)
        for cause, terms in enumerate(["1", "x"])
    }
    ax = bs.plot.cumulative_incidence(fits, times=times)
    table = bs.cumulative_incidence(fits, times=times)
    for cause, collection in zip(fits, ax.collections, strict=True):
        expected = table.query(f"cause == {cause}")[["time", "mean"]]
        assert_allclose(np.concatenate(collection.get_segments()), expected)
