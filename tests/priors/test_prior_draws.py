"""With `prior_only=True`, the sampler's draws match direct NumPy draws from each prior."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayessurv as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

DRAW_COUNT = 200_000
rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def data():
    data_rng = np.random.default_rng(1)
    columns = pd.DataFrame(data_rng.normal(size=(40, 60)), columns=[f"x{j + 1}" for j in range(60)])
    return columns.assign(t=data_rng.exponential(size=40), g=np.arange(40) % 5)


def sample_prior(terms, data, fitter=bs.bcoxpl):
    return fitter(
        f"Surv(t) ~ {terms}", data, prior_only=True, draws=4000, thin=15, chains=2, seed=1
    )


def assert_same_distribution(draws, expected):
    assert stats.ks_2samp(np.ravel(draws), expected).statistic < 0.028  # 0.001 level: 0.022


def draw_gamma(shape, rate):
    return rng.gamma(shape, 1 / rate, DRAW_COUNT)


def draw_normal(variance):
    return rng.normal(0, np.sqrt(variance), DRAW_COUNT)


def draw_elastic_net(l1_ratio):
    """Draw by rejection sampling, with the Laplace factor as the proposal."""
    x = rng.laplace(0, 1 / l1_ratio, 10 * DRAW_COUNT)
    return x[rng.random(10 * DRAW_COUNT) < np.exp(-(1 - l1_ratio) * x**2 / 2)][:DRAW_COUNT]


def draw_spike_and_slab(omega, size=1):
    return draw_normal(np.where(rng.random(DRAW_COUNT) < omega, 1, 0.01) / draw_gamma(5, 4) / size)


LAMBDA, OMEGA, NMIG_OPTIONS = (
    draw_gamma(3, 2),
    rng.beta(2, 3, DRAW_COUNT),
    "v0=0.01, a=5, b=4, aw=2, bw=3",
)
SQRT_LAMBDA = np.sqrt(LAMBDA)
REFERENCE_DRAWS = {
    "ridge({}, a=3, b=2": (draw_normal(0.5 / LAMBDA), LAMBDA),
    "lasso({}, a=3, b=2": (rng.laplace(0, 1 / SQRT_LAMBDA), SQRT_LAMBDA),
    "enet({}, a=3, b=2, l1_ratio=0.3": (draw_elastic_net(0.3) / SQRT_LAMBDA, SQRT_LAMBDA),
    f"nmig({{}}, {NMIG_OPTIONS}": (draw_spike_and_slab(OMEGA), OMEGA),
}


@pytest.mark.parametrize("columns", ["x1:x4", "x1:x60"], ids=["dense", "wide"])
@pytest.mark.parametrize("term", REFERENCE_DRAWS)
def test_shrinkage_draws_match_prior(data, term, columns):
    posterior, (beta, shrinkage) = (
        sample_prior(term.format(columns) + ", scale=False)", data).posterior,
        REFERENCE_DRAWS[term],
    )
    assert_same_distribution(posterior["beta"][..., 1], beta)
    assert_same_distribution(posterior["shrinkage"], shrinkage)


@pytest.mark.parametrize("term", REFERENCE_DRAWS)
def test_adaptive_priors_keep_marginals_and_have_no_shared_parameter(data, term):
    posterior = sample_prior(term.format("x1:x4") + ", scale=False, adaptive=True)", data).posterior
    assert_same_distribution(posterior["beta"][..., 1], REFERENCE_DRAWS[term][0])
    assert "shrinkage" not in posterior
    assert abs(stats.spearmanr(abs(posterior["beta"].values.reshape(-1, 4)))[0][0, 1]) < 0.06


def test_group_lasso_norm_is_gamma_distributed(data):
    beta = sample_prior("lasso(x1:x3, x4, shrinkage=2, group=True, scale=False)", data).posterior[
        "beta"
    ]
    assert_same_distribution(np.linalg.norm(beta[..., :3], axis=-1), draw_gamma(3, 2))
    assert_same_distribution(beta[..., 3], rng.laplace(0, 1 / 2, DRAW_COUNT))


def test_nmig_group_shares_one_inclusion_indicator(data):
    posterior = sample_prior(
        f"nmig(x1:x9, x10, {NMIG_OPTIONS}, group=True, scale=False)", data
    ).posterior
    included = posterior["included"].values
    assert (included[..., :9] == included[..., :1]).all()
    assert included.mean(axis=(0, 1)) == pytest.approx(0.4, abs=0.03)
    assert_same_distribution(posterior["beta"][..., 0], draw_spike_and_slab(OMEGA, 9))


@pytest.mark.parametrize("column_count", [4, 60])
def test_regularised_horseshoe_draws_match_prior(data, column_count):
    posterior = sample_prior(
        f"horseshoe(x1:x{column_count}, expected=2, slab=1, scale=False)", data
    ).posterior
    tau = 2 / (column_count - 2) / np.sqrt(len(data)) * abs(rng.standard_cauchy(DRAW_COUNT))
    assert_same_distribution(1 / posterior["shrinkage"], tau)
    assert_same_distribution(
        posterior["beta"][..., 0],
        draw_normal(1 / ((tau * rng.standard_cauchy(DRAW_COUNT)) ** -2 + 1)),
    )


@pytest.mark.parametrize("kind", ["ridge", "lasso", "enet"])
@pytest.mark.parametrize("column_count", [5, 60])
def test_default_total_variance_is_independent_of_column_count(data, kind, column_count):
    shrinkage = sample_prior(f"{kind}(x1:x{column_count})", data).posterior["shrinkage"]
    variance = {
        "ridge": 0.5 / shrinkage,
        "lasso": 2 / shrinkage**2,
        "enet": draw_elastic_net(0.5).var() / shrinkage**2,
    }
    assert_same_distribution(column_count * variance[kind], 1 / draw_gamma(2, 0.5))


@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.bcoxfl, bs.baftpgm])
def test_smooth_term_draws_match_prior_in_each_backend(data, fitter):
    options = {"bcoxfl": {"baseline": "weibull"}, "baftpgm": {"error": "gaussian"}}
    fit = sample_prior(
        "ps(x1, k=8, a=3, b=0.5, knots='equidistant') + te(x2, x3, k=4, a=3, b=0.5) "
        "+ random(g, a=3, b=0.5) + normal(x4, mean=1, sd=2)",
        data,
        lambda *args, **kwargs: fitter(*args, **kwargs, **options.get(fitter.__name__, {})),
    )
    for tau2 in np.moveaxis(fit.posterior["tau2"].values, -1, 0):
        assert_same_distribution(tau2, 1 / draw_gamma(3, 0.5))
    assert_same_distribution(
        np.diff(fit.latent["weights_0"], 2)[..., 2], draw_normal(1 / draw_gamma(3, 0.5))
    )
    assert_same_distribution(fit.posterior["beta"], 1 + draw_normal(4))


def test_unpenalised_and_frailty_draws_match_prior(data):
    posterior = sample_prior("x1 + I(g > 3) + (1 | g)", data).posterior
    assert_same_distribution(posterior["beta"][..., 0] * data.x1.std(), draw_normal(2.5**2))
    assert_same_distribution(posterior["beta"][..., 1], draw_normal(2.5**2))
    assert_same_distribution(posterior["tau2"], draw_normal(1) ** 2)
