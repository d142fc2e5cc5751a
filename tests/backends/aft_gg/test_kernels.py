import math

import numpy as np
import pytest
from scipy import stats

from bayessurv.backends.aft_gg.kernels import likelihood as _registered_overloads  # noqa: F401
from bayessurv.backends.aft_gg.kernels.gamma import draw_truncated_log_gamma
from bayessurv.backends.aft_gg.kernels.state import build_gamma_mixture_likelihood
from bayessurv.backends.aft_gg.options import NGG
from bayessurv.numerics.jit import entry
from bayessurv.sampler.likelihood import VALUE_AND_GRADIENT, compute_log_likelihood, update_latent
from tests.backends.aft_gg.enumeration import BASE_RATES, SIX_TIMES, compute_joint_density

BASE_RATE_GRID = (tuple(BASE_RATES.values()),)


@entry
def run_latent_updates(likelihood, eta, rng, out):
    for i in range(len(out)):
        update_latent(likelihood, eta, rng)
        out[i, 0], out[i, 1] = likelihood.work.integer_state[0], likelihood.work.real_state[0]


@entry
def evaluate_log_likelihood(likelihood, eta, gradient):
    return compute_log_likelihood(likelihood, eta, gradient, VALUE_AND_GRADIENT)


@entry
def fill_truncated_draws(rng, shape, lower, upper, out):
    for i in range(len(out)):
        out[i] = draw_truncated_log_gamma(rng, shape, lower, upper)


def sample_cluster_count_and_sigma(prior, lower, upper):
    with np.errstate(divide="ignore"):
        likelihood = build_gamma_mixture_likelihood(
            prior, BASE_RATE_GRID, np.log(lower), np.log(upper), np.ones(len(lower), int), 1.0
        )
    out = np.empty((200_000, 2))
    run_latent_updates(likelihood, np.zeros(len(lower)), np.random.default_rng(1), out)
    return out.T


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (NGG(0.25, eta=4.5, **BASE_RATES), 3.846671),
        (NGG(0.25, eta=4.5, omega=(3, 2), **BASE_RATES), 3.861511),
        (NGG(0, mass=(3.1, 0.2), **BASE_RATES), 5.107928),
    ],
)
def test_mean_cluster_count_matches_enumeration(prior, expected):
    assert sample_cluster_count_and_sigma(prior, SIX_TIMES, SIX_TIMES)[0].mean() == pytest.approx(
        expected, abs=0.015
    )


@pytest.mark.parametrize(
    "prior",
    [
        NGG(**BASE_RATES),
        NGG(0, mass=1.5, omega=(2, 3), **BASE_RATES),
        NGG(0.5, eta=0.01, omega=(3, 1), **BASE_RATES),
    ],
)
def test_posterior_with_censored_and_tied_rows_matches_enumeration(prior):
    lower, upper = np.array([0, 0.6, 2, 2, 1.8, 5]), np.array([0.5, 0.6, 2, 2, 2.5, np.inf])
    joint = compute_joint_density(prior, lower, upper)
    joint /= joint.sum()
    cluster_counts, sigma = sample_cluster_count_and_sigma(prior, lower, upper)
    frequencies = np.bincount(cluster_counts.astype(int), minlength=7)[1:] / len(cluster_counts)
    assert frequencies == pytest.approx(joint.sum(axis=0), abs=0.007)
    assert sigma.mean() == pytest.approx(
        prior.compute_discount_prior()[0] @ joint.sum(axis=1), abs=0.004
    )


@pytest.mark.parametrize("shape", [0.005, 0.7, 3.0, 2000.0])
@pytest.mark.parametrize(
    ("lower_probability", "upper_probability"),
    [(0, 1), (0.3, 1), (0, 0.2), (0.4, 0.41), (0.05, 0.999), (1 - 1e-12, 1)],
)
def test_truncated_draws_match_gamma_distribution(shape, lower_probability, upper_probability):
    distribution, draws = stats.loggamma(shape), np.empty(4000)
    lower, upper = distribution.ppf([lower_probability, upper_probability])
    fill_truncated_draws(np.random.default_rng(2), shape, lower, upper, draws)
    uniform = (distribution.sf(lower) - distribution.sf(draws)) / (
        distribution.sf(lower) - distribution.sf(upper)
    )
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3


def test_truncated_draws_in_extreme_tails_are_exponential():
    rng, draws = np.random.default_rng(3), np.empty(4000)
    fill_truncated_draws(rng, 2.0, math.log(1e6), math.inf, draws)
    assert stats.kstest(np.exp(draws) - 1e6, "expon").pvalue > 1e-3
    fill_truncated_draws(rng, 2.0, -math.inf, -5000.0, draws)
    assert stats.kstest(2 * (-5000 - draws), "expon").pvalue > 1e-3


@pytest.mark.parametrize("step_count", [0, 30], ids=["given labels", "given atoms"])
def test_gradient_matches_finite_differences(step_count):
    prior = NGG(omega=(2, 3), center=False, alpha_prior=(2, 3), **BASE_RATES)
    lower, upper = np.array([[-np.inf, -0.5, 0.7, 0.7, 1, 2], [-0.7, -0.5, 0.8, 0.7, np.inf, 2]])
    likelihood = build_gamma_mixture_likelihood(
        prior, BASE_RATE_GRID, lower, upper, np.array([1, 2, 1, 1, 3, 1]), 1.0, 2
    )._replace(step_count=step_count)
    rng = np.random.default_rng(4)
    eta, gradient = rng.normal(size=9), np.empty(9)
    run_latent_updates(likelihood, eta, rng, np.empty((20, 2)))
    assert likelihood.work.integer_state[0] > 1
    assert bool(likelihood.work.measure.counts[0]) == bool(step_count)
    differences = [
        (
            evaluate_log_likelihood(likelihood, eta + step, gradient)
            - evaluate_log_likelihood(likelihood, eta - step, gradient)
        )
        / 2e-6
        for step in 1e-6 * np.eye(9)
    ]
    evaluate_log_likelihood(likelihood, eta, gradient)
    assert gradient == pytest.approx(differences, abs=1e-6)
