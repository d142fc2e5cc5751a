"""The default mixture on data that hide or distort much of the error distribution."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayessurv as bs
from bayessurv.backends.aft_pgm.curve_kernels import evaluate_mixture
from bayessurv.backends.aft_pgm.hazard_prior import build_hazard_grid
from bayessurv.backends.aft_pgm.kernel_table import tabulate_kernels
from bayessurv.model.pilot_fit import ResidualIntervals

EFFECT = -0.5


def simulate_case(name):
    rng = np.random.default_rng(3)
    row_count = {"rare events": 1000, "few rows": 12}.get(name, 300)
    x = rng.normal(size=row_count)
    time, end = np.exp(EFFECT * x) * rng.exponential(size=row_count), rng.uniform(5, 20, row_count)
    match name:
        case "rare events":
            end[:] = np.quantile(time, 0.02)
        case "plateau":
            time[::2] = np.inf
        case "late outlier":
            time[0], end[0] = 1e4, np.inf
        case "early outlier":
            time[0] = 1e-12
        case "narrow error":
            time = np.exp(EFFECT * x + 0.01 * rng.normal(size=row_count))
    return pd.DataFrame({"t": np.minimum(time, end), "d": time <= end, "x": x})


@pytest.mark.parametrize(
    "name", ["rare events", "plateau", "few rows", "late outlier", "early outlier", "narrow error"]
)
def test_fit_converges_to_the_effect_and_the_kaplan_meier_curve(name):
    data = simulate_case(name)
    fit = bs.baftpgm("Surv(t, d) ~ lasso(x)", data, seed=1, max_iter=2000)
    report = bs.summary(fit)
    assert report.converged
    assert abs(report.table["mean"].iloc[0] - EFFECT) < 3 * report.table["sd"].iloc[0]
    times = data.t[data.d].quantile([0.2, 0.5, 0.9]).to_numpy()
    expected = stats.ecdf(stats.CensoredData.right_censored(data.t, ~data.d)).sf.evaluate(times)
    actual = bs.predict(fit.isel(draw=slice(100)), times=times).groupby("time")["mean"].mean()
    assert (abs(actual - expected) < 2 * np.sqrt(expected * (1 - expected) / len(data))).all()


@pytest.mark.parametrize("heaped_fraction", [0.5, 0.9])
def test_heaped_times_do_not_pull_the_effect_to_zero(heaped_fraction):
    data = simulate_case("regular")
    is_heaped = np.arange(len(data)) < heaped_fraction * len(data)
    data["t"] = data.t.mask(is_heaped, np.ceil(2 * data.t) / 2)
    with pytest.warns(bs.DataWarning, match=r"heaped: \d+% at 0.5 "):
        report = bs.summary(bs.baftpgm("Surv(t, d) ~ x", data, seed=1))
    assert report.converged
    # Rounding up attenuates the effect in any model, such as the true one.
    weibull = bs.bcoxfl("Surv(t, d) ~ x", data, baseline="weibull", seed=1).posterior
    weibull_effect = -float((weibull["beta"] / weibull["shape"]).mean())
    mean, sd = report.table[["mean", "sd"]].iloc[0]
    assert EFFECT - 2 * sd < mean < weibull_effect + sd / 2


def test_derived_intercept_and_sigma_match_least_squares():
    rng = np.random.default_rng(0)
    x, stratum = rng.normal(size=400), np.arange(400) % 2
    log_time = 3 + x + (0.5 + stratum) * rng.normal(size=400)
    data = pd.DataFrame({"t": np.exp(log_time), "x": x, "g": stratum})
    posterior = bs.baftpgm("Surv(t) ~ x + strata(g)", data, seed=1).posterior.mean(
        ["chain", "draw"]
    )
    residuals = pd.Series(log_time - x).groupby(stratum)
    np.testing.assert_allclose(posterior["sigma"], residuals.std(), rtol=0.05)
    np.testing.assert_allclose(posterior["intercept"], residuals.mean()[0], atol=0.05)


def test_model_does_not_depend_on_the_seed():
    data = simulate_case("regular")
    with pytest.warns(bs.ConvergenceWarning):
        fits = [bs.baftpgm("Surv(t, d) ~ x", data, seed=seed, draws=5, tune=5) for seed in (1, 2)]
    assert fits[0].posterior.attrs["recipe"] == fits[1].posterior.attrs["recipe"]


def test_kernels_do_not_reveal_the_extreme_residuals():
    residuals = stats.norm.ppf(np.linspace(0.002, 0.998, 200))
    grids = [
        build_hazard_grid(31, ResidualIntervals(values, values, np.ones(200)), 200)
        for values in (residuals, residuals + 0.02 * (abs(residuals) > 2.8))
    ]
    np.testing.assert_array_equal(grids[0].means, grids[1].means)


@pytest.mark.parametrize("seed", range(5))
def test_table_matches_kernels_of_any_widths(seed):
    rng = np.random.default_rng(seed)
    sds, weights = np.exp(rng.uniform(-3, 2, 9)), rng.dirichlet(np.ones(9), 1)
    kernel = stats.norm(np.cumsum(sds), sds)
    error = np.tile(np.linspace(-80, 100, 5000)[:, None], (2, 1, 1))
    actual, ones = np.empty_like(error), np.ones((1, 1))
    table, is_density = tabulate_kernels(kernel.mean(), sds), np.array([False, True])
    evaluate_mixture(table, weights, 0 * ones, ones, np.zeros(2, int), error, is_density, actual)
    np.testing.assert_allclose(actual[0], kernel.sf(error[0]) @ weights.T, rtol=0, atol=1e-12)
    np.testing.assert_allclose(actual[1], kernel.pdf(error[0]) @ weights.T, rtol=0, atol=1e-9)


def test_covariate_that_changes_the_cured_fraction_gives_the_dominant_mode_and_a_warning():
    rng = np.random.default_rng(3)
    x, end = np.arange(600) % 2, rng.uniform(5, 20, 600)
    time = np.where(rng.random(600) < 0.7 - 0.4 * x, np.inf, rng.exponential(size=600))
    data = pd.DataFrame({"t": np.minimum(time, end), "d": time <= end, "x": x})
    with pytest.warns(bs.DataWarning, match="'x' is about .* in a less probable posterior mode"):
        fits = [
            bs.baftpgm("Surv(t, d) ~ x", data, seed=1, init=init, max_iter=1000)
            for init in (None, {"beta": -4})
        ]
    default, other = (fit.sample_stats["log_likelihood_total"].mean() for fit in fits)
    assert bs.summary(fits[0]).converged
    assert default > other + 3
