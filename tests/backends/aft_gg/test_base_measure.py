import math

import numpy as np
import pytest
from scipy import integrate, stats

from bayessurv.backends.aft_gg.base_measure import BaseMarginal, resolve_base_measure
from bayessurv.backends.aft_gg.options import NGG


@pytest.mark.parametrize("omega", [(1, 1), (3, 1), (3, 2), (0.5, 0.3), (10, 20)])
@pytest.mark.parametrize("v", [1e-6, 0.3, 5.0, 400.0])
def test_base_marginal_matches_quadrature(omega, v):
    def integrate_over_shape(function):
        shape = stats.gamma(omega[0], scale=1 / 0.3)
        a = np.exp(np.linspace(-70, 7, 4000))
        return integrate.trapezoid(a * shape.pdf(a) * function(a), np.log(a))

    marginal, u = BaseMarginal(*omega, 0.3), np.log([v])
    cdf = integrate_over_shape(lambda a: stats.betaprime.cdf(v, a, omega[1]))
    survival = integrate_over_shape(lambda a: stats.betaprime.sf(v, a, omega[1]))
    density = integrate_over_shape(lambda a: v * stats.betaprime.pdf(v, a, omega[1]))
    assert marginal.compute_log_odds(u)[0] == pytest.approx(math.log(cdf / survival), abs=2e-5)
    assert marginal.compute_log_density(u)[0] == pytest.approx(math.log(density), abs=2e-5)


@pytest.mark.parametrize("omega", [(1, 1), (3, 2)])
@pytest.mark.parametrize("arguments", [{"median": 6}, {"median": 6, "gamma2": 0.1}, {}])
def test_base_measure_has_requested_median(omega, arguments):
    prior = resolve_base_measure(
        NGG(omega=omega, **arguments), math.log(6 if not arguments else 99), 0.8
    )
    rng = np.random.default_rng(1)
    a = rng.gamma(omega[0], 1 / prior.gamma1, 100_000)
    v = rng.gamma(a) / rng.gamma(omega[1], 1 / prior.gamma2, len(a))
    assert np.mean(v < 6) == pytest.approx(0.5, abs=0.006)


def test_base_measure_rates_match_closed_forms():
    assert resolve_base_measure(NGG(gamma2=1, median=2.44), 0, 1).gamma1 == pytest.approx(
        math.log1p(1 / 2.44)
    )
    assert resolve_base_measure(
        NGG(omega=(3, 2), gamma2=0.1, mean=6), 0, 1
    ).gamma1 == pytest.approx(0.05)
