# %% [markdown]
# # Flexible errors in an accelerated failure time model
#
# An accelerated failure time (AFT) model is a regression for the logarithm of the time:
#
# $$\log T = \eta + \sigma \varepsilon.$$
#
# A covariate multiplies the survival time by a time ratio, which is often easier to explain than a
# hazard ratio. However, AFT models usually assume a parametric error distribution. `baftpgm`
# estimates it instead, as a penalised Gaussian mixture (PGM): many narrow normal densities with
# smoothly varying weights.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import bayessurv as bs

# %% [markdown]
# ## Simulated data
#
# These simulated times have a bimodal error. A quarter are censored, and there are 25
# covariates. We fit the mixture and a log-normal model.

# %%
sample = bs.simulate.bed(2, n=400, seed=1)
fits = {
    error: bs.baftpgm("Surv(time, event) ~ x1 + x2 + lasso(x3:x25)", sample, error=error, seed=1)
    for error in ("pgm", "gaussian")
}
bs.plot.baseline(fits["pgm"], kind="error")
plt.show()

# %% [markdown]
# The mixture recovers both modes. This helps even if only the coefficients are of interest, because
# the normal model treats the distance between the modes as noise. The mixture's estimates are
# closer to the true values, and its credible intervals are narrower.

# %%
true_beta = bs.simulate.truth(sample).beta
for error, fit in fits.items():
    table = bs.summary(fit).table
    rmse = ((table["mean"] - true_beta) ** 2).mean() ** 0.5
    width = (table["upper"] - table["lower"]).mean()
    print(f"{error:>8}: root mean squared error {rmse:.3f}, mean interval width {width:.3f}")

# %% [markdown]
# ## Survival with acute myeloid leukaemia
#
# A registry followed 1,043 adults from their diagnosis. The covariates are age, sex, the white cell
# count and the Townsend index, which is higher in more deprived areas.

# %%
leukaemia = bs.datasets.load("leukaemia")
formula = "Surv(time, event) ~ I(age / 10) + sex + log1p(wbc) + tpi"
flexible = bs.baftpgm(formula, leukaemia, seed=1)
print(bs.summary(flexible).table[["ratio", "ratio_lower", "ratio_upper"]].round(2))

# %% [markdown]
# `ratio` is a time ratio, so a value below 1 means shorter survival: ten more years of age reduce
# the time to death by about 40%. We compare the mixture with the usual choice, the log-normal
# model.

# %%
lognormal = bs.baftpgm(formula, leukaemia, error="gaussian", seed=1)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
bs.plot.baseline(flexible, kind="error", ax=left)
bs.plot.check(flexible, by="age", ax=right).set_xlabel("Days")
plt.show()

ranking = bs.compare({"mixture": flexible, "log-normal": lognormal})
print(ranking[["loo", "p_loo", "difference", "se_difference"]].round(1))

# %% [markdown]
# The error density has a sharper peak than the normal. `loo` is the leave-one-out deviance,
# estimated by Pareto-smoothed importance sampling (PSIS), so lower is better. The mixture is better
# by less than one standard error, so the data do not decide between them.
#
# The right panel shows a lack of fit that a flexible error distribution cannot remove. In the
# youngest tertile, deaths stop after about seven years, as if a quarter were cured, while the
# fitted curve continues to fall. All patients share one error distribution, so this fit is reliable
# only for the first years.
#
# Quantiles are the natural prediction of an AFT model. These are the times, in days, by which a
# quarter and a half of such patients have died.

# %%
patients = pd.DataFrame({"age": [40, 70], "sex": 0, "wbc": 10, "tpi": 0}, ["age 40", "age 70"])
days = bs.predict(flexible, patients, kind="quantile", q=[0.25, 0.5])
print(days[["row", "q", "median", "lower", "upper"]].round({"median": 0, "lower": 0, "upper": 0}))

# %% [markdown]
# [The generalized gamma model](generalized_gamma.md) is another way to estimate the error
# distribution.
