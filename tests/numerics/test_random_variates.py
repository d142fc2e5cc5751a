"""Random variate generators, compared with SciPy."""

import numpy as np
import pytest
from scipy import stats

from bayessurv.numerics.random_variates import transform_to_inverse_gaussian


@pytest.mark.parametrize("mean", [1e-3, 1.0, 1e12])
def test_inverse_gaussian_draws_match_cdf_for_extreme_means(mean):
    rng = np.random.default_rng(1)
    draws = [
        transform_to_inverse_gaussian.py_func(mean, 1.0, rng.normal(), rng.random())
        for _ in range(4000)
    ]
    assert stats.kstest(draws, stats.invgauss(mean).cdf).pvalue > 0.001
