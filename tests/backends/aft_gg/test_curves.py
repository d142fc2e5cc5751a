import numpy as np
import pytest
from scipy import special, stats

from bayessurv.backends.aft_gg.base_measure import BaseMarginal, build_marginal_splines
from bayessurv.backends.aft_gg.kernels.curves import (
    CDF,
    DENSITY,
    SURVIVAL,
    build_mixture_draws,
    evaluate_mixture_curve,
    evaluate_mixture_points,
)

DRAW_COUNT, ATOM_COUNT = 11, 6


def make_mixtures(marginal):
    rng = np.random.default_rng(1)
    weight = rng.dirichlet(np.full(ATOM_COUNT + 1, 0.5), DRAW_COUNT)
    weight[::2, 1] = 0.0
    weight /= weight.sum(axis=1, keepdims=True)
    shape = np.exp(rng.uniform(np.log(0.005), np.log(3000), (DRAW_COUNT, ATOM_COUNT)))
    log_rate = np.log(shape) + rng.normal(size=shape.shape)
    arrays = weight[:, 1:], shape, log_rate, weight[:, 0], rng.normal(size=DRAW_COUNT)
    return build_mixture_draws(
        arrays,
        np.ones(DRAW_COUNT),
        [build_marginal_splines(BaseMarginal(1, 1, 9)), build_marginal_splines(marginal)],
    )


def evaluate_with_scipy(mixture, marginal, error, curve):
    distribution, y = stats.loggamma(mixture.shape), error[..., None] + mixture.log_rate
    u = error - mixture.log_gamma2
    kernels, base = {
        SURVIVAL: (distribution.sf(y), special.expit(-marginal.compute_log_odds(u))),
        CDF: (distribution.cdf(y), special.expit(marginal.compute_log_odds(u))),
        DENSITY: (distribution.pdf(y), np.exp(marginal.compute_log_density(u))),
    }[curve]
    return (kernels * mixture.weight).sum(axis=-1) + base * mixture.base_weight


@pytest.mark.parametrize("marginal", [BaseMarginal(1.0, 1.0, 0.1), BaseMarginal(3.0, 2.0, 0.5)])
@pytest.mark.parametrize("curve", [SURVIVAL, CDF, DENSITY])
@pytest.mark.parametrize("point_count", [1, 1500])
def test_curves_match_scipy_with_and_without_tabulation(marginal, curve, point_count):
    mixture = make_mixtures(marginal)
    error = np.random.default_rng(2).normal(0, 6, (point_count, DRAW_COUNT))
    actual, radius = np.empty(error.shape), np.full(DRAW_COUNT, 12.0)
    evaluate_mixture_curve(mixture, error, -radius, radius, int(curve), actual)
    expected = evaluate_with_scipy(mixture, marginal, error, curve)
    assert actual == pytest.approx(expected, rel=1e-6, abs=1e-7)
    assert actual == pytest.approx(expected, rel=1e-4, abs=0)


def test_infinite_errors_give_exact_limits_and_nan_propagates():
    mixture, radius = make_mixtures(BaseMarginal(1.0, 1.0, 0.1)), np.ones(DRAW_COUNT)
    error = np.repeat([[-np.inf], [np.inf], [np.nan]], DRAW_COUNT, axis=1)
    for curve, expected in {SURVIVAL: [1, 0], CDF: [0, 1], DENSITY: [0, 0]}.items():
        actual = np.empty(error.shape)
        evaluate_mixture_curve(mixture, error, -radius, radius, int(curve), actual)
        np.testing.assert_array_equal(actual[:, 3], [*expected, np.nan])


def test_point_evaluation_excludes_requested_atom():
    marginal = BaseMarginal(1.0, 1.0, 0.1)
    mixture, error, actual = (
        make_mixtures(marginal),
        np.linspace(-2, 2, DRAW_COUNT),
        np.empty(DRAW_COUNT),
    )
    evaluate_mixture_points(
        mixture, error, np.arange(DRAW_COUNT), np.full(DRAW_COUNT, 2), int(SURVIVAL), actual
    )
    mixture.weight[:, 2] = 0.0
    assert actual == pytest.approx(
        evaluate_with_scipy(mixture, marginal, error, SURVIVAL), rel=1e-6
    )


@pytest.mark.parametrize("shape", [9e4, 2e5, 1e12])
def test_narrow_kernels_match_scipy(shape):
    marginal, actual = BaseMarginal(1.0, 1.0, 0.1), np.empty(DRAW_COUNT)
    mixture, error = make_mixtures(marginal), np.linspace(-4, 4, DRAW_COUNT) / np.sqrt(shape)
    mixture.shape[:], mixture.log_rate[:] = shape, np.log(shape)
    evaluate_mixture_points(
        mixture, error, np.arange(DRAW_COUNT), np.full(DRAW_COUNT, -1), int(SURVIVAL), actual
    )
    assert actual == pytest.approx(
        evaluate_with_scipy(mixture, marginal, error, SURVIVAL), abs=1e-6
    )
