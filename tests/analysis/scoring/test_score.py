"""Predictive scores of fitted models, from `score`."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import somersd

import bayessurv as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")
TIMES = [0.2, 0.5, 1.0]


def flatten_scores(scores):
    overall = scores.concordance, scores.ibs, scores.r2, scores.calibration_slope
    return np.array([*overall, scores.observed_expected, *scores.brier, *scores.auc])


@pytest.fixture(scope="module")
def cox_fit(simulate_exponential, short_run_options):
    return bs.bcoxpl("Surv(t, d) ~ x + z", simulate_exponential(1500), **short_run_options)


def test_uncensored_scores_equal_unweighted_means(fit, veteran):
    data, times = veteran[veteran.status == 1], np.array([30.0, 60, 200])
    survival = bs.predict(fit, data, times=times)["mean"].to_numpy().reshape(-1, 3)
    is_alive, scores = data[["time"]].to_numpy() > times, bs.score(fit, data, times)
    brier = ((is_alive - survival) ** 2).mean(axis=0)
    assert_allclose(scores.brier, brier, atol=1e-9)
    assert scores.brier.index.tolist() == scores.auc.index.tolist() == times.tolist()
    assert scores.ibs == pytest.approx(np.trapezoid(brier, times) / 170)
    assert scores.r2 == pytest.approx(
        1 - scores.ibs * 170 / np.trapezoid(is_alive.var(axis=0), times)
    )
    assert scores.observed_expected == pytest.approx(
        (~is_alive).sum(0)[2] / (1 - survival).sum(0)[2]
    )
    assert scores.auc[60] == pytest.approx(
        (1 + somersd(is_alive[:, 1], survival[:, 1]).statistic) / 2
    )
    expected = (1 + somersd(data.time, survival[:, 1]).statistic) / 2
    assert scores.concordance == pytest.approx(expected, abs=0.003)


@pytest.mark.filterwarnings("ignore::bayessurv.DataWarning")
def test_saved_and_exported_fits_reproduce_scores(fit, veteran, tmp_path):
    expected = flatten_scores(bs.score(fit))
    fit.to_netcdf(tmp_path / "fit.nc")
    saved = az.from_netcdf(tmp_path / "fit.nc")
    assert_allclose(flatten_scores(bs.score(saved, veteran)), expected, rtol=1e-9)
    assert_allclose(flatten_scores(bs.score(bs.export(saved), veteran)), expected, atol=0.02)
    assert_allclose(bs.criteria(saved), bs.criteria(fit))
    pd.testing.assert_frame_equal(bs.residuals(saved), bs.residuals(fit))
    for analysis_function in (bs.score, bs.criteria, bs.residuals):
        with pytest.raises(bs.DataError, match="exported"):
            analysis_function(bs.export(fit))


@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.baftpgm])
def test_calibration_slope_detects_doubled_effects(fitter, simulate_exponential, short_run_options):
    data = simulate_exponential(16_000)
    if fitter is bs.baftpgm:
        data["t"] = np.exp(data.noise - data.x - 1)
        data = data.assign(t=data.t.clip(upper=2), d=data.t < 2)
        short_run_options = short_run_options | {"error": "gaussian"}
    fit = fitter("Surv(t, d) ~ x", data[:8000], **short_run_options | {"draws": 20})
    newdata = data[8000:]
    calibrated = bs.score(fit, newdata, TIMES)
    assert (calibrated.calibration_slope, calibrated.observed_expected) == pytest.approx(
        (1, 1), abs=0.1
    )
    miscalibrated = bs.score(fit, newdata.assign(x=2 * newdata.x), TIMES)
    assert miscalibrated.calibration_slope == pytest.approx(0.5, abs=0.07)
    assert miscalibrated.concordance == calibrated.concordance and miscalibrated.r2 < calibrated.r2


def test_scores_condition_on_entry_time(simulate_exponential, short_run_options):
    # The hazard is constant, so time since entry has the same distribution.
    data = (
        simulate_exponential(4000)
        .assign(s=np.linspace(0, 1, 4000))
        .assign(t=lambda rows: rows.s + rows.t)
    )
    fit = bs.bcoxfl("Surv(s, t, d) ~ x + z", data[::4], baseline="weibull", **short_run_options)
    scores, entered_rows = bs.score(fit, data, [0.8, 1.5]), data[data.s < 0.8]
    risk = 1 - np.exp(-np.exp(0.8 * entered_rows.x + 0.5 * entered_rows.z) * (0.8 - entered_rows.s))
    assert scores.brier[0.8] == pytest.approx((risk * (1 - risk)).mean(), abs=0.01)
    assert scores.observed_expected == pytest.approx(1, abs=0.07)


def test_scores_are_invariant_to_row_splitting(simulate_exponential, split_rows, short_run_options):
    data = simulate_exponential(200)
    fit = bs.bcoxpl("Surv(s, t, d) ~ x + tv(z)", split_rows(data), id="id", **short_run_options)
    unsplit_scores, split_scores = (
        bs.score(fit, rows, TIMES, tau=1) for rows in (data.assign(s=0), split_rows(data))
    )
    assert_allclose(flatten_scores(split_scores), flatten_scores(unsplit_scores), rtol=1e-7)
    assert_allclose(
        flatten_scores(bs.score(fit, None, TIMES, tau=1)), flatten_scores(unsplit_scores), rtol=1e-7
    )


def test_weights_equal_repeated_rows_and_missing_values_are_dropped(cox_fit, simulate_exponential):
    data = simulate_exponential(100, 2).assign(w=np.arange(100) % 3)
    repeated = bs.score(cox_fit, data.loc[data.index.repeat(data.w)], TIMES)
    with pytest.warns(bs.DataWarning, match="Dropped 2 rows"):
        weighted = bs.score(
            cox_fit, pd.concat([data[1:3].assign(x=np.nan), data]), TIMES, weights="w"
        )
    # Index 3 is the calibration slope, for which repeated rows are ties but weights are not.
    assert_allclose(
        np.delete(flatten_scores(weighted), 3), np.delete(flatten_scores(repeated), 3), rtol=1e-7
    )


def test_bootstrap_sds_match_sampling_sds(cox_fit, simulate_exponential):
    subsetted_fit = cox_fit.sel(draw=slice(0, 4))
    sampling_sds = np.std(
        [
            flatten_scores(bs.score(subsetted_fit, simulate_exponential(200, seed), TIMES))[:2]
            for seed in range(60)
        ],
        0,
    )
    scores = bs.score(subsetted_fit, simulate_exponential(200, 99), TIMES, bootstrap=100, seed=1)
    assert_allclose(scores.intervals["sd"][:2], sampling_sds, rtol=0.35)
    assert scores.by_time.eval("brier_lower < brier < brier_upper").all()
    assert repr(scores) == repr(
        bs.score(subsetted_fit, simulate_exponential(200, 99), TIMES, bootstrap=100, seed=1)
    )


def test_select_option_scores_sparse_model(simulate_exponential, short_run_options):
    data = simulate_exponential(300)
    fit = bs.bcoxpl("Surv(t, d) ~ lasso(x, noise)", data, **short_run_options)
    assert bs.select(fit)["selected"].tolist() == [True, False]
    sparse_scores = flatten_scores(bs.score(fit, data, TIMES, select="cri"))
    assert_allclose(
        flatten_scores(bs.score(fit, data.assign(noise=0.0), TIMES, select="cri")), sparse_scores
    )


@pytest.mark.parametrize("entry_time", [0.0, 0.1])
def test_competing_risks_score_uses_cumulative_incidence(
    simulate_exponential, short_run_options, entry_time
):
    data = simulate_exponential(300).assign(s=entry_time * (np.arange(300) % 2))
    data = data.assign(t=data.s + data.t, cause=np.where(data.d, 1, 2))
    fits = {
        cause: bs.bcoxpl(f"Surv(s, t, cause == {cause}) ~ x", data, **short_run_options)
        for cause in (1, 2)
    }
    table = bs.cumulative_incidence(fits, data, 0.5, given="s").query("cause == 1")
    errors = ((data.t <= 0.5) & data.d).to_numpy() - table["mean"].to_numpy()
    scores = bs.score(fits, data, 0.5, cause=1)
    assert scores.brier[0.5] == pytest.approx((errors**2).mean(), abs=1e-9)
    assert scores.concordance > 0.65
    with pytest.raises(bs.DataError, match="cause must be one of 1, 2, not None"):
        bs.score(fits, data)


def test_cox_score_is_nan_beyond_follow_up(cox_fit, simulate_exponential):
    data = simulate_exponential(100).assign(t=lambda rows: 100 * rows.t)
    with pytest.warns(bs.DataWarning, match="beyond"):
        assert bs.score(cox_fit, data, [1, 50]).brier.isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("transform_data", "options", "message"),
    [
        (lambda data: data.drop(columns="d"), {}, "no column 'd'"),
        (lambda data: data.assign(d=0), {}, "has an event"),
        (lambda data: data[:0], {}, "no rows"),
        (lambda data: data, {"times": [-1]}, "times"),
        (lambda data: data, {"tau": "late"}, "tau"),
        (lambda data: data, {"bootstrap": 0.5}, "bootstrap"),
        (lambda data: data, {"weights": [1, 2]}, "one value for each"),
        (lambda data: data, {"cause": 1}, "dict"),
    ],
)
def test_invalid_arguments_raise_specific_errors(
    cox_fit, simulate_exponential, transform_data, options, message
):
    with pytest.raises(ValueError, match=message):
        bs.score(cox_fit, transform_data(simulate_exponential(50)), **options)


def test_right_censored_analyses_reject_interval_censoring(simulate_exponential, short_run_options):
    data = simulate_exponential(100).assign(hi=lambda rows: 2 * rows.t)
    formula = "Surv(t, hi, type='interval2') ~ x"
    fit = bs.bcoxfl(formula, data, baseline="weibull", **short_run_options)
    for analysis_function in (bs.score, bs.residuals, bs.check_ph, bs.plot.calibration):
        with pytest.raises(bs.DataError, match="interval"):
            analysis_function(fit)
    with pytest.raises(bs.DataError, match="interval"):
        bs.cross_validate(bs.bcoxfl, formula, data)
    assert bs.criteria(fit)["p_loo"] == pytest.approx(3, abs=1)
