"""The dense component of the default nmig and horseshoe priors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayessurv as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

REFERENCE_DRAW_COUNT = 100_000
OPTIONS = {"seed": 1, "chains": 1, "log_likelihood": False}


def simulate_data(beta, row_count=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((row_count, len(beta)))
    time = rng.exponential(size=row_count) * np.exp(-x @ beta)
    return pd.DataFrame(x).add_prefix("x").assign(t=time)


def draw_dense_variance(p, event_count, rng):
    """Draw from the documented density, on a grid of its logarithm."""
    shape, d = max((35 / p) ** 3, 0.25), np.geomspace(1e-6, 10, 20_000)
    scale = min(max(shape, 1) * 0.2 / event_count, max(shape, 0.5) * 0.25 / p)
    density = d * stats.invgamma.pdf(d, shape, scale=scale)
    density *= np.exp(-((d * event_count / 6) ** 2)) / (1 + (d * p / 3) ** 2)
    return rng.choice(d, REFERENCE_DRAW_COUNT, p=density / density.sum())


def draw_sparse_variance(prior, p, event_count, rng):
    """Return draws of one coefficient's sparse variance, and of the shrinkage parameter."""
    size = REFERENCE_DRAW_COUNT
    if prior == "nmig":
        omega = rng.beta(1, p / 20, size)
        factor = np.where(rng.random(size) < omega, 1, 2.5e-5)
        return factor * max(250 / p**2, 0.25) / rng.gamma(2, size=size), omega
    tau = abs(rng.standard_cauchy(size)) / 9 / np.sqrt(event_count)
    return 1 / ((tau * rng.standard_cauchy(size)) ** -2 + 1), 1 / tau


@pytest.mark.parametrize("p", [30, 60], ids=["fixed during HMC", "moved by HMC"])
@pytest.mark.parametrize("prior", ["nmig", "horseshoe"])
def test_prior_draws_match_documented_distribution(prior, p):
    rng, data = np.random.default_rng(0), simulate_data(np.zeros(p), 40)
    posterior = bs.bcoxpl(
        f"Surv(t) ~ {prior}(., scale=False)", data, prior_only=True, draws=6000, thin=6, **OPTIONS
    ).posterior
    dense_variance = draw_dense_variance(p, 40, rng)
    sparse_variance, shrinkage = draw_sparse_variance(prior, p, 40, rng)
    for actual, expected in (
        (posterior["dense_variance"], dense_variance),
        (posterior["shrinkage"], shrinkage),
        (posterior["beta"][..., 0], rng.normal(0, np.sqrt(dense_variance + sparse_variance))),
    ):
        assert stats.ks_2samp(np.ravel(actual), expected).statistic < 0.028  # 0.001 level: 0.026


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        *(
            (f"nmig(., {option})", False)
            for option in ("v0=1e-4", "v1=1", "a=5, b=5", "shrinkage=0.2")
        ),
        *((f"horseshoe(., {option})", False) for option in ("expected=2", "slab=1", "shrinkage=9")),
        *((f"nmig(., {option})", True) for option in ("bw=3", "adaptive=True", "group=True")),
        ("horseshoe(., group=True)", True),
        ("nmig(x0:x9)", False),
        ("nmig(x0:x5, x6:x11, group=True)", False),
    ],
)
def test_only_default_priors_of_many_variables_have_dense_component(term, expected):
    fit = bs.bcoxpl(f"Surv(t) ~ {term}", simulate_data(np.zeros(12)), draws=5, tune=10, **OPTIONS)
    assert ("dense_variance" in fit.posterior) == expected
    assert "tau2" not in fit.posterior


@pytest.mark.parametrize("prior", ["nmig", "horseshoe"])
def test_intervals_cover_under_many_modest_effects(prior):
    rng, coverages = np.random.default_rng(0), []
    for seed in range(6):
        beta, new_rows = rng.choice([-0.14, 0.14], 50), rng.standard_normal((50, 200))
        data = simulate_data(beta, seed=seed + 1)
        draws = bs.bcoxpl(f"Surv(t) ~ {prior}(.)", data, draws=600, **OPTIONS).posterior["beta"]
        lower, upper = np.quantile(draws.values[0] @ new_rows, [0.025, 0.975], axis=0)
        coverages.append(np.mean((lower < beta @ new_rows) & (beta @ new_rows < upper)))
    assert np.mean(coverages) > 0.9


@pytest.mark.filterwarnings("error::bayessurv.ConvergenceWarning")
def test_default_nmig_converges_and_selects_few_moderate_effects():
    beta = np.pad([0.3, -0.3, 0.3, -0.3, 0.3], (0, 45))
    fit = bs.bcoxpl("Surv(t) ~ nmig(.)", simulate_data(beta, 400), seed=1, cores=1)
    assert bs.select(fit, "ind")["selected"].tolist() == (beta != 0).tolist()


def test_inclusion_probabilities_of_pbc_are_informative():
    pbc = bs.datasets.load("pbc").drop(columns="id", errors="ignore").dropna()
    fit = bs.bcoxpl("Surv(time, status == 2) ~ nmig(.)", pbc, draws=2000, **OPTIONS)
    inclusion = fit.posterior["included"].mean(["chain", "draw"]).to_series()
    assert inclusion["bili"] > 0.95
    assert inclusion[["trt", "alk.phos", "trig", "platelet"]].max() < 0.2
