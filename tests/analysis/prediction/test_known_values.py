"""Predictions for eight rows with beta fixed at 0.5, against exact values from R's survival."""

import numpy as np
import pandas as pd
import pytest

import bayessurv as bs
from bayessurv.model.pointwise import compute_pointwise_log_likelihood
from bayessurv.storage.fit_view import FitView

DATA = pd.DataFrame(
    {
        "t": [2, 3, 3, 5, 6, 8, 9, 12],
        "d": [1, 1, 1, 0, 1, 1, 0, 1],
        "x": [1, 0, 1, 1, 0, 1, 0, 0],
        "s": [0, 0, 0, 0, 3, 3, 6, 0],
        "w": [1, 2, 1, 1, 3, 1, 1, 1],
        "g": list("abacabcb"),
        "o": [0, 0.2, 0, 0.4, 0, -0.3, 0.1, 0],
    }
)
BASELINE_CUMHAZ = [0.094385, 0.317945, 0.533058, 0.807126, 1.807126]
SPLIT_DATA = pd.concat(
    DATA.assign(id=DATA.index, s=start, t=DATA.t.clip(upper=stop), d=DATA.d * (stop >= DATA.t))[
        start < DATA.t
    ]
    for start, stop in [(0, 3), (3, 7), (7, 99)]
)


@pytest.fixture
def fit_fixed_beta(fit_short_run):
    def fit_model(formula="Surv(t, d) ~ x", data=DATA, ties="breslow", **options):
        result = fit_short_run("cox_pl", formula, data, ties=ties, **options)
        result.posterior["beta"].values[:] = 0.5
        return result

    return fit_model


def predict_cumhaz(fit, times, **row):
    return bs.predict(fit, row, "cumhaz", times)["mean"].tolist()


def approximate(expected):
    return pytest.approx(expected, abs=1e-6)


def test_baseline_is_evaluated_at_zero_covariates(fit_fixed_beta):
    assert bs.baseline(fit_fixed_beta(), "cumhaz", [2, 3, 6, 8, 12])[
        "mean"
    ].tolist() == approximate(BASELINE_CUMHAZ)
    assert predict_cumhaz(fit_fixed_beta(), 6, x=0.5) == approximate([0.684460])


def test_efron_fit_uses_efron_baseline(fit_fixed_beta):
    assert predict_cumhaz(fit_fixed_beta(ties="efron"), 3, x=0) == approximate([0.337367])


def test_event_at_time_zero_contributes_to_baseline(fit_fixed_beta):
    assert predict_cumhaz(
        fit_fixed_beta(data=DATA.assign(t=[0, *DATA.t[1:]])), [0, 6], x=0
    ) == approximate([BASELINE_CUMHAZ[0], BASELINE_CUMHAZ[2]])


def test_baseline_matches_r_with_left_truncation_weights_and_split_rows(fit_fixed_beta):
    assert predict_cumhaz(fit_fixed_beta("Surv(s, t, d) ~ x"), 6, x=0) == approximate([0.795574])
    assert predict_cumhaz(fit_fixed_beta(weights="w"), 6, x=0) == approximate([0.775898])
    assert predict_cumhaz(
        fit_fixed_beta("Surv(s, t, d) ~ x", SPLIT_DATA, id="id"), [2, 3, 6, 8, 12], x=0
    ) == approximate(BASELINE_CUMHAZ)


def test_large_covariate_mean_does_not_overflow(fit_fixed_beta):
    fit = fit_fixed_beta(data=DATA.assign(x=DATA.x + 1e6))
    assert np.exp(-predict_cumhaz(fit, 6, x=1e6 + 1)[0]) == approximate(0.415255)


def test_each_stratum_has_separate_baseline(fit_fixed_beta):
    fit = fit_fixed_beta("Surv(t, d) ~ x + strata(g)")
    assert predict_cumhaz(fit, 6, x=[0, 0, 0], g=list("abc")) == approximate(
        [1.610237, 0.274069, 0]
    )
    assert bs.baseline(fit, "cumhaz", 6).stratum.tolist() == list("abc")
    with pytest.raises(bs.DataError, match="'z'"):
        predict_cumhaz(fit, 6, x=0, g="z")
    with pytest.raises(bs.DataError, match="no column 'g'"):
        predict_cumhaz(fit, 6, x=0)
    with pytest.warns(bs.DataWarning, match="last observed time, 6"):
        assert np.isnan(predict_cumhaz(fit, 7, x=[0, 0], g=list("ab"))).tolist() == [True, False]


def test_prediction_uses_offset_of_newdata(fit_fixed_beta):
    fit = fit_fixed_beta("Surv(t, d) ~ x + offset(o)")
    assert predict_cumhaz(fit, 6, x=[0, 0], o=[0, np.log(2)]) == approximate([0.526705, 1.053409])
    assert bs.predict(fit, {"x": 1, "o": 2}, "lp")["mean"].tolist() == approximate([2.5])


def test_median_beyond_follow_up_is_infinite(fit_fixed_beta):
    fit = fit_fixed_beta(data=DATA.assign(d=[1, 1, 0, 0, 0, 0, 0, 0]))
    assert np.exp(-predict_cumhaz(fit, 12, x=0)[0]) == approximate(0.813699)
    with pytest.warns(bs.DataWarning, match="NaN"):
        assert bs.predict(fit, {"x": 0}, times=20)[["mean", "lower"]].isna().all(axis=None)
    median = bs.predict(fit, {"x": 0}, "quantile").iloc[0]
    assert median["mean"] == median["median"] == median["upper"] == np.inf
    is_reached = bs.predict(fit, {"x": 0}, times=12, draws=True) <= 0.5
    assert median["p_reached"] == is_reached.mean() < 0.1


def test_split_rows_give_one_log_likelihood_per_subject(fit_short_run):
    baseline = bs.Piecewise(cuts=[6.5])
    fit = fit_short_run("piecewise", "Surv(s, t, d) ~ x", SPLIT_DATA, id="id", baseline=baseline)
    assert fit.log_likelihood["time"].shape == (2, 100, 8)
    fit.posterior["beta"].values[:] = 0.5
    fit.latent["baseline"].values[:] = np.log(0.1) + 0.5 * SPLIT_DATA.x.mean()
    expected = [-2.132329, -2.602585, -2.297201, -0.824361, -2.902585, -3.121562, -0.9, -3.502585]
    actual = compute_pointwise_log_likelihood(FitView(fit).build_model())
    assert actual[:, 0].tolist() == approximate(expected)
