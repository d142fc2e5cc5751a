"""The `PGM(update=)` samplers of the mixture weights, and the Dirichlet error."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayessurv as bs
from bayessurv.backends.aft_pgm.options import PGM_UPDATES
from validation.calibration.cases import CASES
from validation.calibration.experiment import compute_p_values, simulate_ranks

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

FORMULA = "Surv(lo, hi, type='interval2') ~ x + random(g, a=3, b=0.1)"
PGM_OPTIONS = {"knots": 11, "limit": 3, "sd": 0.4, "a": 10, "b": 1}


@pytest.fixture(scope="module")
def data():
    """A skewed error, with every kind of censoring and repeated rows."""
    rng, n = np.random.default_rng(1), 90
    x = rng.standard_normal(n)
    time = np.exp(0.5 * x + np.where(rng.random(n) < 0.7, -0.5, 1) + rng.normal(0, 0.6, n))
    kind, entry = rng.integers(6, size=n), rng.uniform(0, 0.25, n) * (rng.random(n) < 0.5)
    lo = np.select([kind == 0, kind < 3], [0, np.maximum(0.7 * time, entry * 1.01)], time)
    hi = np.select([kind == 1, kind < 3], [np.inf, 1.5 * time], time)
    columns = {"x": x, "lo": lo, "hi": hi, "entry": entry, "g": rng.integers(4, size=n)}
    return pd.DataFrame(columns | {"count": rng.integers(1, 3, size=n)})[time > 1.01 * entry]


def summarise_posterior(data, update):
    error = bs.PGM(**PGM_OPTIONS, update=update)
    fit = bs.baftpgm(
        FORMULA, data, error=error, weights="count", chains=2, thin=4, draws=1000, seed=1
    )
    assert fit.posterior["smooth"].values.tolist() == ["g", "error"]
    draws = fit.posterior.assign(
        tau2=np.log(fit.posterior["tau2"]), weights=fit.latent["error_weights"][..., 2:9]
    )
    return az.summary(draws, round_to="none")


@pytest.fixture(scope="module")
def default_summary(data):
    return summarise_posterior(data, "auto")


@pytest.mark.parametrize("update", PGM_UPDATES)
def test_weight_update_matches_default_posterior(data, default_summary, update):
    actual = summarise_posterior(data, update).loc[default_summary.index]
    assert actual["ess_bulk"].min() > 50
    for moment in ("mean", "sd"):
        mcse = np.hypot(actual[f"mcse_{moment}"], default_summary[f"mcse_{moment}"])
        assert (abs(actual[moment] - default_summary[moment]) < 4 * mcse).all()


def test_dirichlet_error_is_calibrated():
    p_values = compute_p_values(
        simulate_ranks(CASES["aft_pgm dirichlet, left"]._replace(thin=15), 30)
    )
    assert p_values.min() * len(p_values) > 0.001


def test_saved_dirichlet_fit_recovers_bimodal_density(tmp_path):
    data = bs.simulate.bed(2, covariates=False, seed=1)
    fit = bs.baftpgm("Surv(time, event) ~ 1", data, error="dirichlet", draws=300, seed=1)
    fit.to_netcdf(str(tmp_path / "fit.nc"))
    saved, times = az.from_netcdf(str(tmp_path / "fit.nc")), np.exp([-3, -0.5, 2])
    actual = bs.baseline(saved, kind="density", times=times)["mean"]
    assert np.allclose(times * actual, times * bs.simulate.truth(data).density(times), atol=0.04)
    assert "Dirichlet" in str(bs.summary(saved))


def test_prior_only_weights_match_prior(data):
    options = {"prior_only": True, "chains": 1, "draws": 4000, "seed": 1}
    fit = bs.baftpgm(FORMULA, data, error=bs.Dirichlet(5, 2, 0.7, 0.5), thin=10, **options)
    weight = fit.latent["error_weights"].values[0, :, 0]
    assert stats.kstest(weight, stats.beta(0.5, 2).cdf).pvalue > 0.001
    fit = bs.baftpgm(FORMULA, data, error=bs.PGM(**PGM_OPTIONS, update="ars"), thin=10, **options)
    variance = fit.posterior["tau2"].sel(smooth="error").values[0]
    assert stats.kstest(variance, stats.invgamma(10).cdf).pvalue > 0.001


def test_invalid_options_are_rejected(data):
    with pytest.raises(bs.FormulaError, match="error='dirichlet'"):
        bs.PGM(update="dirichlet")
    with pytest.raises(bs.FormulaError, match="concentration"):
        bs.Dirichlet(concentration=0)
    label_based_error = bs.PGM(update="slice")
    with pytest.raises(bs.DataError, match="left truncation"):
        bs.baftpgm("Surv(lo, hi, type='interval2', entry=entry) ~ x", data, error=label_based_error)
    with pytest.raises(bs.DataError, match="weights must be integers"):
        bs.baftpgm(FORMULA, data, error=label_based_error, weights=data["count"] / 3, robust=False)


def test_negative_variance_prior_shape_is_rejected():
    with pytest.raises(bs.FormulaError, match="a must be a positive number"):
        bs.PGM(a=-1)


def test_dirichlet_error_corrects_for_left_truncation():
    """Subjects with an event before entry are unobserved, which biases an uncorrected mean."""
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"t": rng.lognormal(0, 0.5, 1500), "entry": rng.uniform(-0.5, 2, 1500)})
    rows = rows.assign(entry=rows.entry.clip(0), d=1).query("t > entry")
    assert np.log(rows.t).mean() > 0.12
    fit = bs.baftpgm("Surv(entry, t, d) ~ 1", rows, error="dirichlet", draws=500, seed=1)
    assert float(fit.posterior["intercept"].mean()) == pytest.approx(0, abs=0.06)
