"""`predict` and `baseline`: closed forms, consistency between kinds, and argument validation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import trapezoid

import bayessurv as bs
from bayessurv.analysis.tables import summarise_draws

NEWDATA = pd.DataFrame({"x": [-1.0, 0.3], "arm": [0, 1]}, index=["b", "a"])
ignore_data_warnings = pytest.mark.filterwarnings("ignore::bayessurv.DataWarning")


def predict_draws(fit, rows, kind="survival", times=None, **options):
    return bs.predict(fit, rows, kind, times, draws=True, **options).values


@given(st.integers(0, 2**32), st.integers(1, 300), st.floats(0.01, 0.999), st.booleans())
def test_draw_summaries_match_numpy(seed, draw_count, level, has_ties):
    values = np.random.default_rng(seed).normal(size=(3, draw_count)).round(0 if has_ties else 12)
    limits = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=1)
    expected = [values.mean(axis=1), values.std(axis=1, ddof=min(draw_count - 1, 1)), *limits]
    np.testing.assert_allclose(summarise_draws(values, level).T, expected, atol=1e-12)


def test_prediction_table_summarises_draws(get_trial_fit, model):
    table = bs.predict(get_trial_fit(model), NEWDATA, times=[3, 1], level=0.8)
    assert table.columns.tolist() == ["row", "time", "mean", "sd", "lower", "upper"]
    assert list(zip(table.row, table.time, strict=True)) == [("b", 1), ("b", 3), ("a", 1), ("a", 3)]
    array = bs.predict(get_trial_fit(model), NEWDATA, times=[3, 1], draws=True)
    assert array.dims == ("chain", "draw", "row", "time")
    np.testing.assert_allclose(table.lower, array.quantile(0.1, ["chain", "draw"]).values.ravel())


@ignore_data_warnings
def test_gaussian_error_predictions_match_scipy_lognormal(get_trial_fit):
    fit, times = get_trial_fit("gaussian"), np.array([1e-3, 0.5, 4, 300])
    posterior = fit.posterior
    lp = posterior["beta"].values @ NEWDATA.to_numpy().T
    mu, sigma = (
        (lp + posterior["intercept"].values[..., None])[..., None],
        posterior["sigma"].values,
    )
    sigma = sigma[..., None, None]
    distribution, z = stats.lognorm(sigma, scale=np.exp(mu)), (np.log(times) - mu) / sigma
    rmst = distribution.mean() * stats.norm.cdf(z - sigma) + times * distribution.sf(times)
    expected = {
        "cumhaz": -distribution.logsf(times),
        "hazard": distribution.pdf(times) / distribution.sf(times),
        "rmst": rmst,
    }
    for kind, values in (expected | {"density": distribution.pdf(times)}).items():
        np.testing.assert_allclose(predict_draws(fit, NEWDATA, kind, times), values, rtol=1e-5)
    np.testing.assert_allclose(
        predict_draws(fit, NEWDATA, "quantile", q=[0.1, 0.9]), distribution.ppf([0.1, 0.9])
    )
    np.testing.assert_allclose(predict_draws(fit, NEWDATA, "lp"), lp)


@ignore_data_warnings
@pytest.mark.parametrize("entry_time", [None, 0.7])
def test_prediction_kinds_are_consistent(get_trial_fit, model, entry_time):
    assert_kinds_are_consistent(get_trial_fit(model), NEWDATA, model == "cox_pl", given=entry_time)


@ignore_data_warnings
@pytest.mark.parametrize("model", ["cox_pl", "pspline", "weibull"])
def test_prediction_kinds_are_consistent_with_time_varying_coefficient(get_trial_fit, model):
    assert_kinds_are_consistent(
        get_trial_fit(model, "x + tv(arm)"), NEWDATA, model == "cox_pl", given=0.4
    )


@ignore_data_warnings
@pytest.mark.parametrize("model", ["cox_pl", "pspline", "pgm"])
def test_prediction_kinds_are_consistent_with_marginalised_frailty(get_trial_fit, model):
    fit = get_trial_fit(model, "x + arm + (1 | centre)")
    assert_kinds_are_consistent(fit, NEWDATA, model == "cox_pl", random="marginal", given=0.4)


def test_prediction_kinds_are_consistent_for_gamma_mixture(get_trial_fit):
    assert_kinds_are_consistent(get_trial_fit("gamma"), NEWDATA, False, given=0.4)


def assert_kinds_are_consistent(fit, rows, is_step_function, **options):
    fit, times = fit.sel(draw=slice(0, 3)), np.linspace(0, 4, 4001)
    survival, cumhaz = (
        predict_draws(fit, rows, kind, times, **options) for kind in ("survival", "cumhaz")
    )
    np.testing.assert_allclose(survival, np.exp(-cumhaz), atol=1e-10)
    assert (survival[..., times <= (options["given"] or 0)] == 1).all()
    rmst = predict_draws(fit, rows, "rmst", [1, 4], **options)[..., 1]
    np.testing.assert_allclose(rmst, trapezoid(survival, times), atol=3e-4)
    quantile = predict_draws(fit, rows, "quantile", q=0.2, **options)[..., 0]
    np.testing.assert_allclose(quantile, times[(survival > 0.8).sum(axis=-1)], atol=1.2e-3)
    if not is_step_function:
        midpoints = times[1:] - 5e-4
        for kind, expected_integral in (("hazard", cumhaz), ("density", 1 - survival)):
            integral = predict_draws(fit, rows, kind, midpoints, **options).sum(axis=-1) / 1000
            np.testing.assert_allclose(integral, expected_integral[..., -1], rtol=1e-3)


def test_smoothed_partial_likelihood_hazard_is_close_to_full_likelihood_hazard(get_trial_fit):
    partial_hazard, full_hazard = (
        bs.baseline(get_trial_fit(model), "hazard", [1.5, 3]) for model in ("cox_pl", "pspline")
    )
    np.testing.assert_allclose(partial_hazard["mean"], full_hazard["mean"], rtol=0.2)


def test_baseline_equals_prediction_at_zero_covariates(get_trial_fit, model):
    fit = (
        get_trial_fit(model, "x + tv(arm)")
        if model in ("cox_pl", "pspline")
        else get_trial_fit(model)
    )
    for kind in ("hazard", "cumhaz", "survival", "density"):
        expected = bs.predict(fit, {"x": 0, "arm": 0}, kind, [0.5, 3]).drop(columns="row")
        pd.testing.assert_frame_equal(bs.baseline(fit, kind, [0.5, 3]), expected)


def test_error_density_is_standardised(get_trial_fit):
    z = np.linspace(-12, 12, 961)
    density = bs.baseline(get_trial_fit("pgm"), "error", z)["mean"]
    moments = [trapezoid(density * z**order, z) for order in range(3)]
    assert moments == pytest.approx([1, 0, 1], abs=1e-6)
    with pytest.raises(bs.DataError, match="no error density"):
        bs.baseline(get_trial_fit("cox_pl"), "error")


def test_row_prediction_is_independent_of_other_rows(get_trial_fit, model, all_terms, trial):
    fit, rows = get_trial_fit(model, all_terms), trial.head(30).copy()
    rows.iloc[3, rows.columns.get_loc("age")] = np.nan
    rows.iloc[[5, 9], rows.columns.get_loc("centre")] = [98, 99]
    batch = predict_draws(fit, rows, times=[1, 2], given="entry")
    assert np.isnan(batch).any(axis=(0, 1, 3)).nonzero()[0].tolist() == [3]
    for index in (3, 4, 9):
        single_row = predict_draws(
            fit, rows.iloc[[index]], times=[1, 2], given=rows.entry.iloc[index]
        )
        np.testing.assert_allclose(single_row[:, :, 0], batch[:, :, index])


@pytest.mark.parametrize("kind", ["survival", "hazard", "rmst", "quantile", "lp"])
@pytest.mark.parametrize("model", ["cox_pl", "pspline"])
def test_batch_prediction_matches_single_rows_with_time_varying_coefficient(
    get_trial_fit, trial, model, kind
):
    fit, rows = get_trial_fit(model, "x + tv(arm) + strata(site)"), trial.head(12)
    times = None if kind == "quantile" else [1, 3]
    batch = predict_draws(fit, rows, kind, times, given=0.2)
    for index in range(3):
        single_row = predict_draws(fit, rows.iloc[[index]], kind, times, given=0.2)
        np.testing.assert_allclose(single_row[:, :, 0], batch[:, :, index], rtol=1e-7)


def test_unseen_levels_are_drawn_from_random_effect_distribution(get_trial_fit):
    fit = get_trial_fit("cox_pl", "x + arm + (1 | centre)")
    rows = pd.DataFrame({"x": 0, "arm": 0, "centre": ["new1", "new1", *map(str, range(20, 120))]})
    effects = predict_draws(fit, rows, "lp") / np.sqrt(fit.posterior["tau2"].values)
    assert (effects[..., 0] == effects[..., 1]).all()
    assert stats.kstest(effects[..., 1:].ravel(), "norm").pvalue > 0.01
    assert effects.std(axis=-1).mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("model", ["weibull", "gaussian"])
def test_marginal_curves_integrate_over_random_intercept_and_slope(get_trial_fit, model):
    fit = get_trial_fit(model, "x + offset(o) + (x | centre)").sel(chain=[0], draw=[7])
    sd = np.sqrt(fit.posterior["tau2"].values[0, 0] @ [1, 1.5**2])
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    curves = predict_draws(
        fit, {"x": np.full(80, 1.5), "o": sd * nodes}, times=[1, 4], random="zero"
    )
    actual = predict_draws(fit, {"x": 1.5, "o": 0}, times=[1, 4], random="marginal")
    np.testing.assert_allclose(actual[0, 0, 0], weights @ curves[0, 0] / weights.sum(), atol=1e-5)


@pytest.mark.parametrize("model", ["cox_pl", "pspline"])
def test_path_cumulative_hazard_is_sum_over_episodes(get_trial_fit, model):
    fit = get_trial_fit(model, "x + tv(arm)", "Surv(entry, t, d)")
    path = pd.DataFrame(
        {"subject": "p", "entry": [2.5, 0.5], "t": [5, 2], "x": [1, 0], "arm": [0, 1]}
    )
    row_cumhaz = predict_draws(fit, path, "cumhaz", [0.5, 2, 2.5, 4])
    expected = (
        row_cumhaz[..., 1, 1]
        - row_cumhaz[..., 1, 0]
        + row_cumhaz[..., 0, 3]
        - row_cumhaz[..., 0, 2]
    )
    np.testing.assert_allclose(
        predict_draws(fit, path, "cumhaz", 4, id="subject")[..., 0, 0], expected
    )
    with pytest.warns(bs.DataWarning, match="last covariates"):
        assert bs.predict(fit, path, times=6, id="subject").row.tolist() == ["p"]
    with pytest.raises(bs.DataError, match="previous row"):
        bs.predict(fit, path.assign(t=5), id="subject")


def test_given_is_required_when_risk_set_is_empty_at_time_zero(get_trial_fit, model):
    fit = get_trial_fit(model, "x + arm", "Surv(age, age + t, d)")
    with pytest.raises(bs.DataError, match="given="):
        bs.predict(fit, NEWDATA, times=60)
    survival = bs.predict(fit, NEWDATA, times=[55, 57], given=55)["mean"]
    assert (survival < 1).tolist() == [False, True] * 2


def test_only_parametric_tails_extrapolate_beyond_follow_up(get_trial_fit, model):
    with pytest.warns(bs.DataWarning, match="beyond the last observed time"):
        values = bs.predict(get_trial_fit(model), NEWDATA, "rmst", [2, 50])["mean"]
    assert values.isna().tolist() == [False, model in ("cox_pl", "pspline", "piecewise")] * 2


@ignore_data_warnings
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", ["survival", "hazard", "cumhaz", "density", "rmst", "quantile"])
def test_extreme_covariates_do_not_produce_nan(get_trial_fit, model, kind):
    times = None if kind == "quantile" else [0.5, 3]
    assert (
        predict_draws(get_trial_fit(model), NEWDATA.assign(x=[-1e5, 1e5]), kind, times) >= 0
    ).all()


def test_predict_accepts_supported_table_and_index_types(get_trial_fit):
    fit = get_trial_fit("cox_pl")
    expected = bs.predict(fit, NEWDATA, times=2)["mean"].tolist()
    multi_indexed = NEWDATA.set_axis(pd.MultiIndex.from_tuples([(1, "a"), (1, "a")]))
    for rows in (multi_indexed, pl.DataFrame(NEWDATA.to_dict("list")), NEWDATA.convert_dtypes()):
        assert bs.predict(fit, rows, times=2)["mean"].tolist() == expected
    assert bs.predict(fit, multi_indexed, times=2).row.tolist() == [(1, "a")] * 2
    assert bs.predict(fit, NEWDATA[:0], times=2).empty
    assert bs.predict(fit, kind="lp").row[0] == "patient-0000"
    with pytest.warns(bs.DataWarning, match="units"):
        bs.predict(fit, NEWDATA.assign(x=500), times=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "risk"}, "kind='risk' is unknown"),
        ({"times": [-1]}, "0 or more"),
        ({"times": []}, "one or more"),
        ({"times": "soon"}, "numbers"),
        ({"times": [[1], [1, 2]]}, "numbers"),
        ({"times": pd.Timedelta(days=2)}, "not durations"),
        ({"level": 95}, "between 0 and 1"),
        ({"kind": "quantile", "q": 1}, "between 0 and 1"),
        ({"q": 0.5}, "kind='quantile'"),
        ({"given": "nothing"}, "no column"),
        ({"given": [1, -1]}, "negative"),
        ({"random": "new"}, "'marginal'"),
        ({"id": "x"}, "start-stop"),
        ({"select": "best"}, "'cri'"),
    ],
)
def test_invalid_arguments_raise_specific_errors(get_trial_fit, options, message):
    with pytest.raises(ValueError, match=message):
        bs.predict(get_trial_fit("cox_pl"), NEWDATA, **options)


def test_result_above_memory_limit_is_rejected(get_trial_fit):
    with pytest.raises(bs.DataError, match="GB"):
        predict_draws(
            get_trial_fit("cox_pl"), pd.concat([NEWDATA] * 5000), times=np.linspace(0, 1, 10_000)
        )
