"""Marginalising the local variances of lasso coefficients leaves their posterior unchanged."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayessurv as bs
from bayessurv.inference import adaptation

PRIOR_SHAPE, PRIOR_RATE = 3.0, 0.5  # of the gamma prior on lambda^2


@pytest.fixture(scope="module")
def data():
    """Only x1 and x2 vary within a stratum, so the other coefficients integrate out."""
    rng = np.random.default_rng(5)
    stratum = np.arange(40) % 2
    x = np.column_stack([rng.normal(size=(40, 2)), np.outer(stratum, rng.normal(size=58))])
    time = rng.exponential(np.exp(-x[:, :2] @ [0.9, -0.3]))
    return pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(60)]).assign(t=time, s=stratum)


def compute_marginal_cdfs(data, l1_ratio):
    """Yield the grid and marginal CDF of beta 1, beta 2 and lambda, by quadrature."""
    beta, rate = np.linspace(-2.5, 2.5, 301), np.linspace(0.02, 7, 120)
    log_likelihood = 0
    for _, rows in data.sort_values("t", ascending=False).groupby("s"):
        eta = beta[:, None, None] * rows.x1.to_numpy() + beta[:, None] * rows.x2.to_numpy()
        log_likelihood += (eta - np.logaddexp.accumulate(eta, axis=-1)).sum(axis=-1)
    x = abs(beta[:, None]) * rate
    prior = rate * np.exp(-l1_ratio * x - (1 - l1_ratio) * x**2 / 2)
    joint = np.exp(log_likelihood - log_likelihood.max())[..., None] * prior[:, None] * prior
    joint *= stats.gamma.pdf(rate**2, PRIOR_SHAPE, scale=1 / PRIOR_RATE) * rate
    for grid, other_axes in zip((beta, beta, rate), ((1, 2), (0, 2), (0, 1)), strict=True):
        mass = joint.sum(axis=other_axes) / joint.sum()
        yield grid, np.cumsum(mass) - mass / 2


@pytest.mark.parametrize("column_count", [2, 60], ids=["dense", "moving scale"])
@pytest.mark.parametrize(("term", "l1_ratio"), [("lasso(", 1.0), ("enet(l1_ratio=0.5, ", 0.5)])
def test_marginalised_posterior_matches_quadrature(data, column_count, term, l1_ratio):
    name, options = term.split("(")
    formula = (
        f"Surv(t) ~ {name}(x1:x{column_count}, {options}a={PRIOR_SHAPE}, b={PRIOR_RATE}, "
        "scale=False) + strata(s)"
    )
    with patch.object(
        adaptation,
        "compute_mean_laplace_derivatives",
        wraps=adaptation.compute_mean_laplace_derivatives,
    ) as spy:
        posterior = bs.bcoxpl(formula, data, draws=5000, thin=4, chains=2, seed=1).posterior
    assert spy.call_args.args[1]["coefficient_index"].tolist() == [0, 1]
    draws = posterior["beta"][..., 0], posterior["beta"][..., 1], posterior["shrinkage"]
    for actual, (grid, cdf) in zip(draws, compute_marginal_cdfs(data, l1_ratio), strict=True):
        uniform = np.interp(np.ravel(actual), grid, cdf)
        assert stats.kstest(uniform, "uniform").statistic < 0.022  # 0.001 level: 0.0195
