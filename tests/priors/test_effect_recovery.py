"""Recovery of a smooth effect and 4 of 200 coefficients from 300 rows, with default settings."""

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayessurv as bs

pytestmark = pytest.mark.filterwarnings("error::bayessurv.ConvergenceWarning")

TRUE_BETA = pd.Series({"x1": 1.0, "x50": -1.0, "x120": 0.8, "x200": -0.8})


def compute_age_effect(age):
    return np.sin((age - 30) / 8)


def simulate_data(fitter):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.standard_normal((300, 200)), columns=[f"x{j + 1}" for j in range(200)])
    data = data.assign(age=rng.uniform(30, 80, 300), grp=rng.choice(list("abcd"), 300))
    eta = data[TRUE_BETA.index] @ TRUE_BETA + compute_age_effect(data.age) + 0.5 * (data.grp == "a")
    error = np.log(rng.exponential(size=300))
    time = np.exp(error - eta) if fitter == "bcoxpl" else np.exp(0.6 * error + eta)
    censoring_time = rng.exponential(6, 300)
    return data.assign(t=np.minimum(time, censoring_time), d=(time <= censoring_time) * 1)


@pytest.mark.parametrize("fitter", ["bcoxpl", "baftpgm"])
def test_default_fit_converges_and_recovers_true_effects(fitter):
    data = simulate_data(fitter)
    formula = "Surv(t,d) ~ ps(age) + lasso(x1:x200) + ridge(grp)"
    fit = getattr(bs, fitter)(formula, data, seed=1, cores=1)
    shrinkage = fit.posterior["shrinkage"].values
    assert all(az.rhat(shrinkage[..., j]) <= 1.01 for j in range(2))

    beta = fit.posterior["beta"].mean(["chain", "draw"]).to_series()
    columns = beta.filter(regex=r"^x\d+$")
    assert set(columns.abs().nlargest(4).index) == set(TRUE_BETA.index)
    # Lambda is shared with 196 null effects, so the lasso also shrinks the nonzero ones.
    assert (columns[TRUE_BETA.index] / TRUE_BETA).between(0.6, 1.25).all()
    assert columns.drop(TRUE_BETA.index).abs().max() < 0.25

    ages = np.linspace(32, 78, 24)
    estimate = bs.effect(fit, "age", at=ages)
    expected = compute_age_effect(ages) - compute_age_effect(data.age).mean()
    assert np.sqrt(np.mean((estimate["mean"] - expected) ** 2)) < 0.3 * expected.std()
    assert np.mean((estimate["lower"] < expected) & (expected < estimate["upper"])) >= 0.8
