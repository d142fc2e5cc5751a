# %% [markdown]
# # A first analysis
#
# Does hormone therapy delay the recurrence of breast cancer? We go from a CSV file to survival
# curves with credible intervals, and then check the model.
#
# ## From a file to a curve
#
# The file needs one row per patient, with a follow-up time and an event indicator. As an example,
# we write the data of a German Breast Cancer Study Group study to a file.

# %%
import arviz as az
import matplotlib.pyplot as plt
import pandas as pd

import bayessurv as bs

bs.datasets.load("gbsg").to_csv("study.csv", index=False)

# %%
data = pd.read_csv("study.csv")
data["years"] = data["rfstime"] / 365.25
print(data[["years", "status", "hormon", "age", "size", "grade", "nodes", "pgr"]].head(3))

# %% [markdown]
# `bcoxpl` fits a Cox model from a formula in R's syntax. We adjust for tumour size and grade, the
# number of positive lymph nodes and the progesterone receptor level. The default priors are weakly
# informative, and the sampler runs until its chains have converged.

# %%
formula = "Surv(years, status) ~ hormon + size + C(grade) + log(nodes) + log1p(pgr)"
fit = bs.bcoxpl(formula, data, seed=1)
print(bs.summary(fit))

# %% [markdown]
# `ratio` is the hazard ratio. With therapy the hazard of recurrence or death is about 30% lower,
# and the 95% credible interval lies below 1. `p_positive` is the posterior probability that a
# coefficient is above 0, which for `hormon` would mean harm.
#
# To predict, pass a table of covariate values. These two patients differ only in their therapy.

# %%
patients = pd.DataFrame({"hormon": [0, 1], "size": 25, "grade": 2, "nodes": 3, "pgr": 30})
print(bs.predict(fit, patients, times=[2, 5]).round(2))
bs.plot.survival(fit, patients).set_xlabel("Years")
plt.show()

# %% [markdown]
# The credible bands overlap, but that does not test the difference, because both curves share the
# uncertainty of the baseline hazard. `contrast` computes the difference within each draw, averaged
# over the study's patients (g-computation). Therapy raises the probability of five years without
# recurrence by about ten percentage points.

# %%
therapy_contrast = bs.contrast(fit, {"hormon": [0, 1]}, kind="survival", times=5)
print(therapy_contrast[["quantity", "level", "mean", "lower", "upper"]].round(2))

# %% [markdown]
# ## Checking the fit
#
# **Did the sampler converge?** The last line of the summary reports the convergence status, and a
# fit that has not converged gives a warning. This run is deliberately too short.

# %% tags=["unconverged"]
short_fit = bs.bcoxpl(formula, data, draws=20, seed=1)

# %% [markdown]
# A fit is an `xarray.DataTree`, which ArviZ accepts directly. In the full run, the traces of the
# four chains are indistinguishable.

# %%
az.plot_trace(
    fit,
    var_names="beta",
    coords={"coef": ["hormon", "log(nodes)"]},
    visuals={"trace": {"linewidth": 0.5, "alpha": 0.7}},
    figure_kwargs={"figsize": (10, 3), "layout": "constrained"},
)
plt.show()

# %% [markdown]
# **Does the model describe the data?** `plot.check` overlays the fitted survival curves on the
# Kaplan-Meier estimates, here for tertiles of the predicted risk. Each Kaplan-Meier curve should
# stay near its credible band.

# %%
bs.plot.check(fit, by="risk", at_risk=True).set_xlabel("Years")
plt.show()

# %% [markdown]
# **Are the hazards proportional?** A small `p` indicates that a term's effect varies over time.

# %%
print(bs.check_ph(fit).round(3))

# %% [markdown]
# There is no evidence against a constant effect of therapy. The effects of grade and receptor level
# vary, so a fuller analysis would give them [time-varying coefficients](event_histories.md).
#
# **Does it predict well for new patients?** `cross_validate` scores each patient with a model that
# was fitted without her. A concordance of 0.5 corresponds to random ranking, and a calibration
# slope near 1 means that the predicted risks are neither too extreme nor too moderate.

# %%
print(bs.cross_validate(bs.bcoxpl, formula, data, folds=5, times=[1, 3, 5], seed=1))

# %% [markdown]
# ## Saving the fit
#
# The saved file is sufficient for later predictions. It contains the patient-level data, so share
# `bs.export(fit)`, which does not.

# %%
bs.save_fit(fit, "fit.nc")
print(bs.predict(bs.load_fit("fit.nc"), patients, times=5).round(2))
