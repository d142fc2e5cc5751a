"""The sampler that sums the labels out over the atoms, against SciPy and enumeration."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayessurv as bs
from bayessurv.backends.aft_gg.kernels import row_tile, state
from bayessurv.backends.aft_gg.kernels.gamma import compute_log_probability
from bayessurv.numerics.jit import entry
from tests.backends.aft_gg.enumeration import BASE_RATES, compute_joint_density
from tests.backends.aft_gg.test_exact_posterior import MIXED_CENSORING, compute_evidence

RESPONSE = "Surv(lo, hi, type='interval2')"
RUN = {"draws": 5000, "seed": 1, "log_likelihood": False}


@entry
def evaluate_tile(tile, shape, log_rate, out):
    row_tile.finalise_tile(tile, 1, 2, 4)
    row_tile.fill_probabilities(tile, shape, log_rate, out)


@entry
def evaluate_interval(shape, lower, upper):
    return compute_log_probability(shape, lower, upper)


@settings(derandomize=True, deadline=None)
@given(st.floats(-6, 10), st.floats(-9, 9), st.floats(0.01, 3))
def test_tile_matches_gamma_distribution(log_shape, z, width):
    shape, tile, actual = np.exp(log_shape), row_tile.create_row_tile(), np.zeros(4)
    lower, upper = log_shape + np.array([z, z + width]) / np.sqrt(shape + 1)
    tile.log_v[:4], tile.log_v[row_tile.MAX_TILE_ROWS + 1] = lower - 2, upper - 2
    tile.sign[:4] = 1, 1, 1, -1
    evaluate_tile(tile, shape, 2.0, actual)
    cdf = special.gammainc(shape, np.exp([lower, upper]))
    expected = stats.loggamma.pdf(lower, shape), cdf[1] - cdf[0], 1 - cdf[0], cdf[0]
    # The log density is a difference of terms of the order of the shape.
    assert actual == pytest.approx(expected, rel=1e-9, abs=1e-12 + 1e-14 * shape)


def test_interval_probability_is_accurate_in_both_tails():
    """At shape 1, the survival function of y is exp(-exp(y))."""
    assert evaluate_interval(1.0, np.log(900), np.inf) == pytest.approx((-900, 900))
    assert evaluate_interval(1.0, -np.inf, -900.0) == pytest.approx((-900, -1))
    value = evaluate_interval(1.0, np.log(900), np.log(901))[0]
    assert value == pytest.approx(-900 + np.log1p(-np.exp(-1)), abs=1e-9)


@pytest.fixture
def atoms_in_small_fits(monkeypatch):
    monkeypatch.setattr(state, "_MAX_URN_ROWS", 0)


@pytest.mark.usefixtures("atoms_in_small_fits")
def test_coefficient_posterior_matches_enumeration():
    prior, beta = bs.NGG(0.3, omega=(2, 3), center=False, **BASE_RATES), np.linspace(-1, 2.2, 13)
    density = stats.norm.pdf(beta, 0.3, 0.5)
    density *= [compute_evidence(prior, MIXED_CENSORING, value) for value in beta]
    mean = np.average(beta, weights=density)
    formula = f"{RESPONSE} ~ normal(x, mean=0.3, sd=0.5)"
    draws = bs.baftgg(formula, MIXED_CENSORING, error=prior, **RUN).posterior["beta"].to_numpy()
    assert draws.mean() == pytest.approx(mean, abs=0.02)
    assert draws.var() == pytest.approx(np.average((beta - mean) ** 2, weights=density), rel=0.07)


@pytest.mark.usefixtures("atoms_in_small_fits")
@pytest.mark.parametrize(
    "options", [{}, {"sigma": 0, "mass": 222}], ids=["random sigma", "often above MAX_ATOMS"]
)
def test_cluster_count_and_discount_match_enumeration(options):
    prior = bs.NGG(**options, **BASE_RATES)
    joint = compute_joint_density(prior, MIXED_CENSORING["lo"], MIXED_CENSORING["hi"])
    joint /= joint.sum()
    fit = bs.baftgg(f"{RESPONSE} ~ 1", MIXED_CENSORING, error=prior, **RUN)
    assert bs.clusters(fit)["posterior"].to_numpy() == pytest.approx(joint.sum(axis=0), abs=0.02)
    if prior.sigma is None:
        expected = prior.compute_discount_prior()[0] @ joint.sum(axis=1)
        assert float(fit.posterior["discount"].mean()) == pytest.approx(expected, abs=0.01)
