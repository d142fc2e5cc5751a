"""Vectorised kernels, compared with NumPy."""

import numpy as np
import pytest
from numba import njit

from bayessurv.numerics.vector_math import compute_exp, sum_weighted_logs


@njit
def compute_exp_and_log_sum(x, weight, out):
    compute_exp(x, out)
    return sum_weighted_logs(out, weight)


def test_exp_and_weighted_log_sum_match_numpy():
    rng = np.random.default_rng(0)
    x, out = rng.uniform(-705, 705, 5003), np.empty(5003)
    weight = rng.choice([0.0, 1.0, 1.0, 2.5], 5003)
    assert compute_exp_and_log_sum(x, weight, out) == pytest.approx(x @ weight, rel=1e-12)
    np.testing.assert_allclose(out, np.exp(x), rtol=1e-14)
    x[7] = np.nan
    assert np.isnan(compute_exp_and_log_sum(x, np.ones(5003), out))
