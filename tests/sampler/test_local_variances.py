import numpy as np
from scipy import stats

import bayessurv as bs


def test_local_variances_match_full_conditionals():
    formula = "Surv(time, event) ~ x9 + ridge(x1:x3, scale=False) + lasso(x4:x8, scale=False)"
    fit = bs.bcoxpl(formula, bs.simulate.crr(1, seed=1), seed=1)
    variance = fit.latent["local_variance"]
    assert variance["shrunk_coef"].values.tolist() == [f"x{j}" for j in range(1, 9)]
    ridge, lasso = np.moveaxis(fit.posterior["shrinkage"].values, -1, 0)
    np.testing.assert_allclose(variance.sel(shrunk_coef="x2"), 1 / (2 * ridge))
    # Under the lasso, 1 / variance is inverse Gaussian with mean lambda / |beta|, shape lambda^2.
    beta = fit.posterior["beta"].sel(coef="x6").values
    full_conditional = stats.invgauss(1 / (lasso * abs(beta)), scale=lasso**2)
    uniform = full_conditional.cdf(1 / variance.sel(shrunk_coef="x6").values)
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 0.001
