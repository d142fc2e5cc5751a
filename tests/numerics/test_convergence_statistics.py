"""R-hat and effective sample size, compared with ArviZ."""

import arviz as az
import numpy as np
import pytest
from scipy import signal

from bayessurv.numerics.convergence_statistics import compute_convergence_statistics


@pytest.mark.parametrize("draw_count", [51, 1000])
def test_r_hat_and_ess_match_arviz(draw_count):
    rng = np.random.default_rng(draw_count)
    noise = rng.standard_normal((4, draw_count))
    chain = np.arange(4)[:, None]
    columns = [
        *(signal.lfilter([1], [1, -rho], noise) for rho in (0.0, 0.95, -0.6)),
        noise + chain,
        noise * (1 + chain),
        1e6 + noise,
        np.exp(10 * noise),
        noise.round(),
    ]
    actual = compute_convergence_statistics(np.stack(columns, axis=-1))
    np.testing.assert_allclose(actual.r_hat, [az.rhat(x) for x in columns], rtol=1e-4)
    np.testing.assert_allclose(actual.ess, [az.ess(x) for x in columns], rtol=1e-3)
    even_columns = [np.delete(x, [draw_count // 2] * (draw_count % 2), axis=1) for x in columns]
    expected_tail_ess = [az.ess(x, method="tail", prob=(0.05, 0.95)) for x in even_columns]

    np.testing.assert_allclose(actual.tail_ess, expected_tail_ess, rtol=1e-3)
