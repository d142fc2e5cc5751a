"""End-to-end tests of `baftgg`."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayessurv as bs

FORMULA = "Surv(time, status) ~ karno + age"
VETERAN = bs.datasets.load("veteran")
pytestmark = pytest.mark.filterwarnings("error::bayessurv.ConvergenceWarning")


@pytest.fixture(scope="module")
def fit():
    return bs.baftgg(FORMULA, VETERAN, seed=1)


def simulate_trimodal(n, censored_fraction, seed=1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 8))).rename(columns=lambda j: f"x{j + 1}")
    time = bs.simulate.gamma_mixture(n, seed=seed)["time"] * np.exp((data.x1 - data.x2) / 2)
    censoring_time = rng.exponential(size=n)
    censoring_time *= np.quantile(time / censoring_time, 1 - censored_fraction)
    return data.assign(time=np.minimum(time, censoring_time), event=time <= censoring_time)


def test_coefficients_match_survreg(fit):
    # From survreg(Surv(time, status) ~ karno + age, veteran, dist = "loglogistic").
    estimate, standard_error = np.array([0.0399, 0.0080]), np.array([0.00455, 0.00914])
    assert (abs(bs.summary(fit).table["mean"] - estimate) < standard_error / 2).all()


def test_fit_is_invariant_to_time_unit_and_covariate_shift(fit):
    transformed_data = VETERAN.assign(time=VETERAN["time"] / 365.25e3, age=VETERAN["age"] + 2000)
    transformed_fit = bs.baftgg(FORMULA, transformed_data, seed=2)
    first, second = (bs.summary(result).table for result in (fit, transformed_fit))
    assert (abs(first["mean"] - second["mean"]) < 0.12 * first["sd"]).all()
    assert list(first["sd"]) == pytest.approx(list(second["sd"]), rel=0.08)
    predicted_in_days = bs.predict(fit, VETERAN.head(3), times=[30, 200])
    predicted_rescaled = bs.predict(
        transformed_fit, transformed_data.head(3), times=np.array([30, 200]) / 365.25e3
    )
    assert list(predicted_in_days["mean"]) == pytest.approx(
        list(predicted_rescaled["mean"]), abs=0.01
    )
    shift = VETERAN["status"].sum() * np.log(365.25e3)
    elpd = [bs.criteria(result)["elpd_loo"] for result in (fit, transformed_fit)]
    assert elpd[0] + shift == pytest.approx(elpd[1], abs=0.5)


def test_prediction_kinds_are_consistent(fit):
    row, times = VETERAN.head(1), np.linspace(0, 400, 801)
    subset_fit = fit.sel(draw=slice(0, 49))
    survival, density, cumhaz = (
        bs.predict(subset_fit, row, kind, times, draws=True).to_numpy().reshape(200, -1)
        for kind in ("survival", "density", "cumhaz")
    )
    assert np.exp(-cumhaz) == pytest.approx(survival, abs=1e-7)
    survival_decrease = survival[:, 20] - survival[:, -1]
    assert np.trapezoid(density[:, 20:], times[20:]) == pytest.approx(survival_decrease, abs=1e-4)
    rmst = bs.predict(subset_fit, row, "rmst", [400], draws=True).to_numpy().ravel()
    assert rmst == pytest.approx(np.trapezoid(survival, times), rel=1e-3)
    median = bs.predict(subset_fit, row, "quantile", draws=True).to_numpy().ravel()
    survival_at_median = [
        np.interp(t, times, curve) for t, curve in zip(median, survival, strict=True)
    ]
    assert survival_at_median == pytest.approx([0.5] * 200, abs=1e-4)


def test_saved_and_exported_fits_preserve_predictions(fit, tmp_path):
    fit.to_netcdf(tmp_path / "fit.nc")
    saved, expected = az.from_netcdf(tmp_path / "fit.nc"), bs.predict(fit, VETERAN[:2], times=[50])
    pd.testing.assert_frame_equal(bs.predict(saved, VETERAN[:2], times=[50]), expected)
    # An export redraws singleton clusters' kernels, so a curve changes by at most their fraction.
    exported, singleton_fraction = (
        bs.export(fit),
        (fit.latent["atom_row"] >= 0).sum("atom").mean() / len(VETERAN),
    )
    difference = bs.predict(exported, VETERAN[:2], times=[50])["mean"] - expected["mean"]
    assert difference.abs().max() < float(singleton_fraction) < 0.03
    for restored_fit in (saved, exported):
        pd.testing.assert_frame_equal(bs.clusters(restored_fit), bs.clusters(fit))
    assert bs.fit_index(saved) == bs.fit_index(fit)


def test_seed_reproduces_mixing_measure_for_any_core_count(fit):
    refit = bs.baftgg(FORMULA, VETERAN, seed=1, cores=1)
    np.testing.assert_array_equal(refit.latent["atom_weight"], fit.latent["atom_weight"])


def test_integer_weights_match_repeated_rows():
    copies = np.arange(len(VETERAN)) % 3
    weighted = bs.baftgg(FORMULA, VETERAN, weights=copies, seed=1)
    repeated = bs.baftgg(FORMULA, VETERAN.loc[VETERAN.index.repeat(copies)], seed=2)
    first, second = (bs.summary(result).table for result in (weighted, repeated))
    assert (abs(first["mean"] - second["mean"]) < 0.15 * first["sd"]).all()
    assert list(first["sd"]) == pytest.approx(list(second["sd"]), rel=0.1)


@pytest.mark.parametrize(("n", "max_l1_distance"), [(100, 0.3), (1000, 0.1)])
def test_three_gamma_density_is_recovered(n, max_l1_distance):
    data, times = bs.simulate.gamma_mixture(n, seed=1), np.linspace(0.05, 11.5, 230)
    curve = bs.baseline(bs.baftgg("Surv(time) ~ 1", data, seed=1), "density", times)
    true_density = bs.simulate.truth(data).density(times)
    assert np.trapezoid(abs(curve["mean"] - true_density), times) < max_l1_distance
    assert np.mean((curve["lower"] < true_density) & (true_density < curve["upper"])) > 0.8


def test_lasso_matches_unpenalised_elpd_when_residual_variance_is_small():
    data = simulate_trimodal(200, 0.0)
    data["time"] *= np.exp(3 * data["x3"])
    unpenalised_elpd, lasso_elpd = (
        bs.criteria(bs.baftgg(f"Surv(time) ~ {terms}", data, seed=1))["elpd_loo"]
        for terms in ("x1 + x2 + x3", "lasso(x1:x3)")
    )
    assert lasso_elpd == pytest.approx(unpenalised_elpd, abs=2)


def test_extreme_outliers_do_not_bias_survival_at_quartiles():
    time = np.append(np.random.default_rng(1).gamma(50, size=100), [1e-30, 1e12])
    fit = bs.baftgg("Surv(time) ~ 1", pd.DataFrame({"time": time}), seed=1)
    curve = bs.baseline(fit, "survival", np.quantile(time, [0.25, 0.5, 0.75]))
    assert list(curve["mean"]) == pytest.approx([0.75, 0.5, 0.25], abs=0.06)


def test_heavily_censored_trimodal_fit_converges_by_default_and_warns_if_short():
    data, formula = simulate_trimodal(500, 0.8), "Surv(time, event) ~ x1 + x2 + x3"
    table = bs.summary(bs.baftgg(formula, data, seed=1, log_likelihood=False)).table
    assert (abs(table["mean"] - [0.5, -0.5, 0]) < 3.5 * table["sd"]).all()
    with pytest.warns(bs.ConvergenceWarning):
        assert not bs.baftgg(formula, data, seed=1, draws=200).posterior.attrs["converged"]


@pytest.mark.parametrize("term", ["lasso", "nmig", "horseshoe"])
def test_shrinkage_terms_select_nonzero_effects(term):
    fit = bs.baftgg(f"Surv(time, event) ~ {term}(x1:x8)", simulate_trimodal(200, 0.2), seed=1)
    assert bs.select(fit)["selected"].tolist() == [True, True] + [False] * 6


def test_spline_and_frailty_effects_are_recovered():
    data = simulate_trimodal(300, 0.2).assign(z=np.linspace(-3, 3, 300), g=np.arange(300) % 10)
    data["time"] *= np.exp(np.sin(data["z"]) + 0.1 * data["g"])
    fit = bs.baftgg("Surv(time, event) ~ x1 + x2 + ps(z) + (1 | g)", data, seed=1)
    curve = bs.effect(fit, "z")
    assert (
        np.sin(curve["z"]).between(curve["simultaneous_lower"], curve["simultaneous_upper"]).all()
    )
    assert curve["sd"].mean() < 0.1
    assert np.corrcoef(bs.effect(fit, "g")["mean"], np.arange(10))[0, 1] > 0.97


def test_prior_only_cluster_count_matches_prior():
    error = bs.NGG(sigma=0.3, clusters=15)
    fit = bs.baftgg(FORMULA, VETERAN, error=error, prior_only=True, draws=1000, thin=10, seed=1)
    table = bs.clusters(fit)
    assert table.attrs["prior_mean"] == pytest.approx(15)
    assert abs(table["prior"].cumsum() - table["posterior"].cumsum()).max() < 0.04


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(time / 2, time, status) ~ age", {}, "does not accept left truncation"),
        ("Surv(time, status) ~ strata(trt)", {}, "does not accept strata"),
        ("Surv(time, status) ~ tv(age)", {}, "baftgg does not accept time-varying coefficients"),
        ("Surv(time - 1, status) ~ age", {}, "event at time zero"),
        (FORMULA, {"weights": np.full(len(VETERAN), 1.5)}, "does not accept fractional weights"),
        (FORMULA, {"error": "pgm"}, "must be an NGG"),
        (FORMULA, {"error": bs.NGG(clusters=500)}, "clusters=500 is out of range"),
        (FORMULA, {"error": bs.NGG(gamma2=1e-20)}, "unit of the times"),
        ("Surv(time * 1e-120, status) ~ age", {}, "about 1e-118 are out of range"),
        (
            "Surv(time, status) ~ I(karno + 20000)",
            {"error": bs.NGG(center=False)},
            "Centre the covariates",
        ),
    ],
)
def test_unsupported_data_and_options_are_rejected(formula, options, message):
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match=message):
        bs.baftgg(formula, VETERAN, **options)


def test_mean_prediction_and_fits_of_other_backends_are_rejected(fit):
    with pytest.raises(ValueError, match="rmst"):
        bs.predict(fit, VETERAN, kind="mean")
    cox = bs.bcoxpl(FORMULA, VETERAN, seed=1)
    for function in (bs.clusters, bs.fit_index):
        with pytest.raises(bs.DataError, match="requires a fit from baftgg"):
            function(cox)
