# %% [markdown]
# # The generalized gamma model
#
# `baftgg` is an accelerated failure time model with a nonparametric error distribution. The error
# is a mixture of gamma kernels, and the number of components is inferred from the data. We first
# estimate a density with three modes, then analyse a lung cancer trial.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayessurv as bs

# %% [markdown]
# ## A density with three modes
#
# Argiento, Guglielmi and Pievatolo, who proposed the model, drew times from three gamma
# distributions. With no covariates, the fit is a density estimate.

# %%
sample = bs.simulate.gamma_mixture(200, seed=1)
density = bs.baftgg("Surv(time) ~ 1", sample, seed=1)

times = np.linspace(0.1, sample["time"].max(), 200)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.hist(sample["time"], bins=30, density=True, color="0.88")
bs.plot.baseline(density, kind="density", times=times, ax=left)
left.plot(times, bs.simulate.truth(sample).density(times), "k--", label="truth")
left.legend()
bs.plot.clusters(density, ax=right)
plt.show()

# %% [markdown]
# The estimate recovers the three modes. The prior on the number of clusters is diffuse, and the
# posterior has almost no mass below three. Clusters are occupied mixture components, so a few small
# ones are common.
#
# The Bayes factor compares independent draws from the prior's marginal distribution with the
# mixture. Small values favour the mixture.

# %%
print(bs.bayes_factor(sample["time"], seed=1))

# %% [markdown]
# ## Regression: the veterans' lung cancer trial
#
# A positive coefficient lengthens survival time. `ratio` is the time ratio: the factor by which a
# one-unit increase in the covariate multiplies the time to death.

# %%
veteran = bs.datasets.load("veteran")
formula = "Surv(time, status) ~ karno + celltype + C(trt)"
fit = bs.baftgg(formula, veteran, seed=1)
print(bs.summary(fit))

# %% [markdown]
# Under the default prior the mean survival time is infinite, so predictions are curves, quantiles
# and restricted means. Here are three patients who differ in their Karnofsky score.

# %%
patients = pd.DataFrame(
    {"karno": [30, 60, 90], "celltype": "squamous", "trt": 1},
    index=["score 30", "score 60", "score 90"],
)
print(bs.predict(fit, patients, kind="quantile", q=0.5).round(2))
bs.plot.survival(fit, patients, times=np.linspace(0, 600, 121))
plt.show()

# %% [markdown]
# ## Checking the fit
#
# A cross-validated residual is the difference between a death time and its leave-one-out predictive
# median, divided by the predictive median absolute deviation. About half of the residuals should
# lie between -1 and 1. Survival times are right-skewed, so the large residuals are all positive.

# %%
residuals = bs.residuals(fit, kind="cv")
print(f"Within one unit: {(residuals['mean'].abs() < 1).mean():.0%}")
print(f"Fit index: {bs.fit_index(fit):.1f}")

figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
axes.axhspan(-1, 1, color="0.9")
axes.scatter(residuals["predicted"], residuals["mean"], s=12)
axes.set(xlabel="Predicted median (days)", ylabel="Cross-validated residual", xscale="log")
plt.show()

# %% [markdown]
# ## Sensitivity to the prior
#
# The Dirichlet process is the special case `sigma=0`, and `clusters=` sets the prior expected
# number of clusters. We compare it and a log-normal model with the default.

# %%
fits = {
    "NGG": fit,
    "Dirichlet": bs.baftgg(formula, veteran, error=bs.NGG(sigma=0, clusters=4), seed=1),
    "log-normal": bs.baftpgm(formula, veteran, error="gaussian", seed=1),
}
print(pd.DataFrame({name: bs.summary(fit).table["ratio"] for name, fit in fits.items()}).round(3))
print(bs.compare(fits)[["loo", "difference", "se_difference"]].round(1))

# %% [markdown]
# The two mixtures give the same estimates. Neither improves on the log-normal model by two standard
# errors, so with 137 patients the flexible error distribution neither harms nor clearly improves
# the fit.
