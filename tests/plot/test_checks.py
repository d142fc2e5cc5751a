"""Diagnostic plots, compared with their tables or with independent estimates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayessurv as bs
from tests.plot.artists import (
    assert_band,
    assert_error_bars,
    assert_line,
    get_legend_labels,
    get_texts,
    render_axes,
)

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

TIMES = [10, 100, 300]


def split_by_risk(risk, group_count):
    """Return the row indices of groups of equal size, in order of increasing `risk`."""
    return np.split(np.argsort(risk), group_count)


def test_brier_matches_score(fit):
    ax, expected = render_axes(bs.plot.brier(fit, times=TIMES)), bs.score(fit, times=TIMES).by_time
    for line, column in zip(ax.lines, ["brier", "brier_km"], strict=True):
        assert_line(line, TIMES, expected[column])


def test_brier_of_named_scores_has_bootstrap_bands(veteran_fits):
    scores = {
        name: bs.score(veteran_fits[name], times=TIMES, bootstrap=20, seed=1)
        for name in ("bcoxpl", "baftpgm")
    }
    ax = render_axes(bs.plot.brier(scores))
    for line, band, score in zip(ax.lines[:-1], ax.collections, scores.values(), strict=True):
        assert_line(line, TIMES, score.by_time["brier"])
        assert_band(band, TIMES, score.by_time["brier_lower"], score.by_time["brier_upper"])
    assert get_legend_labels(ax) == [*scores, "No covariates"]


def test_check_matches_empirical_survival_and_mean_prediction(fit, veteran):
    uncensored = veteran[veteran.status == 1]
    ax = render_axes(bs.plot.check(fit, uncensored, by="trt", at_risk=[0, 100]))
    assert get_legend_labels(ax) == ["trt 1", "trt 2", "Kaplan-Meier", "Model"]
    for index, (label, group) in enumerate(uncensored.groupby("trt")):
        observed_line, fitted_line = ax.lines[2 * index : 2 * index + 2]
        (x, observed), (grid, fitted) = observed_line.get_data(), fitted_line.get_data()
        times = group.time.to_numpy()
        assert set(times[times <= grid[-1]]) <= set(x)
        assert observed_line.get_drawstyle() == "steps-post"
        assert_allclose(observed, (times > x[:, None]).mean(axis=1), atol=1e-12)
        if label == 1:
            assert np.abs(fitted - (times > grid[:, None]).mean(axis=1)).max() < 0.15
        draws = bs.predict(fit, group, times=grid, draws=True).mean("row")
        assert_line(fitted_line, grid, draws.mean(("chain", "draw")))
        assert_band(ax.collections[index], grid, *draws.quantile([0.025, 0.975], ("chain", "draw")))
        cells = ax.texts[1 + 3 * index : 4 + 3 * index]
        assert get_texts(cells) == [str(label), str(len(times)), str((times >= 100).sum())]
        assert [cell.xy[0] for cell in cells[1:]] == [0, 100]


@pytest.mark.parametrize("response", ["Surv(s, t, d)", "Surv(lo, hi, type='interval2', entry=s)"])
def test_check_curves_agree_under_left_truncation(
    response, simulate_exponential, short_run_options
):
    data = simulate_exponential(2000).assign(s=np.tile([0, 0.5], 1000), t=lambda d: d.s + d.t)
    data["lo"] = np.where(data.d, np.floor(data.t * 10) / 10, data.t)
    data["hi"] = np.where(data.d, data.lo + 0.1, np.nan)
    fit = bs.bcoxfl(f"{response} ~ x + z", data, baseline="weibull", **short_run_options)
    (x, observed), fitted = (line.get_data() for line in render_axes(bs.plot.check(fit)).lines)
    assert np.abs(observed - np.interp(x, *fitted))[x < 2].max() < 0.04


def test_calibration_of_true_model_matches_kaplan_meier_and_diagonal(
    simulate_exponential, short_run_options
):
    fit = bs.bcoxpl("Surv(t, d) ~ x + z", simulate_exponential(2000), **short_run_options)
    newdata = simulate_exponential(4000, 1)
    line, diagonal = render_axes(bs.plot.calibration(fit, newdata, 0.5, groups=5)).lines
    assert_allclose(*line.get_data(), atol=0.05)
    assert np.ptp(line.get_xdata()) > 0.5
    assert_allclose(*diagonal.get_data())

    risk = 1 - bs.predict(fit, newdata, times=0.5)["mean"].to_numpy()
    predicted, observed = [], []
    for indices in split_by_risk(risk, 5):
        group = newdata.iloc[indices]
        sample = stats.CensoredData.right_censored(group.t, ~group.d)
        predicted.append(risk[indices].mean())
        observed.append(stats.ecdf(sample).cdf.evaluate(0.5))
    assert_line(line, predicted, observed)


def test_calibration_of_competing_risks_has_wilson_intervals(
    simulate_exponential, short_run_options
):
    data = simulate_exponential(100)  # d is the cause, so no time is censored
    fits = {k: bs.bcoxpl(f"Surv(t, d == {k}) ~ x", data, **short_run_options) for k in (0, 1)}
    render_axes(bs.plot.calibration(fits, cause=1))
    ax = render_axes(bs.plot.calibration(fits, times=0.4, cause=1, groups=4, level=0.9))

    risk = bs.cumulative_incidence(fits, times=0.4).query("cause == 1")["mean"].to_numpy()
    groups, is_case = split_by_risk(risk, 4), (data.d & (data.t <= 0.4)).to_numpy()
    predicted = [risk[indices].mean() for indices in groups]
    results = [stats.binomtest(is_case[indices].sum(), len(indices)) for indices in groups]
    assert_line(ax.lines[0], predicted, [result.statistic for result in results])
    limits = np.transpose([result.proportion_ci(0.9, "wilson") for result in results])
    assert_error_bars(ax.collections[0], predicted, *limits)


def test_cluster_count_bars_and_prior_line_match_table(veteran_fits):
    fit = veteran_fits["baftgg"]
    ax, table = render_axes(bs.plot.clusters(fit)), bs.clusters(fit)
    heights = [bar.get_height() for bar in ax.patches]
    assert sum(heights) == pytest.approx(1, abs=0.003)
    posterior = table.query("posterior > 0")["posterior"].iloc[: len(heights)]
    assert_allclose([bar.get_center()[0] for bar in ax.patches], posterior.index)
    assert_allclose(heights, posterior)
    prior = table["prior"].iloc[: len(ax.lines[0].get_xdata())]
    assert prior.sum() >= 0.95
    assert_line(ax.lines[0], prior.index, prior)
