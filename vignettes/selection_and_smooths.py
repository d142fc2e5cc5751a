# %% [markdown]
# # Selection and smooth effects
#
# The Mayo Clinic trial in primary biliary cholangitis (PBC) recorded 17 covariates, and its 276
# complete rows contain 111 deaths. Which covariates matter, and are their effects linear?

# %%
import matplotlib.pyplot as plt
import pandas as pd

import bayessurv as bs

pbc = bs.datasets.load("pbc").dropna()
pbc = pbc.assign(years=pbc["time"] / 365.25, male=(pbc["sex"] == "m").astype(int))

# %% [markdown]
# ## Three priors
#
# A shrinkage term shrinks its coefficients towards zero, by an amount that is estimated from the
# data. `ridge` shrinks them all alike, and `lasso` shrinks large ones less. `nmig` is a
# spike-and-slab prior: each coefficient is either small or almost unpenalised. Columns are
# standardised internally, and results are reported in the original units. Treatment is outside the
# term, so it is unpenalised.

# %%
candidates = "age, male, between(ascites, stage)"
fits = {
    prior: bs.bcoxpl(f"Surv(years, status == 2) ~ C(trt) + {prior}({candidates})", pbc, seed=1)
    for prior in ("ridge", "lasso", "nmig")
}
means = {prior: bs.summary(fit).table["mean"] for prior, fit in fits.items()}
per_sd = pd.DataFrame(means).mul(pbc.std(numeric_only=True), axis=0).dropna()
print(per_sd.sort_values("nmig", key=abs, ascending=False).round(2))

# %% [markdown]
# These are log hazard ratios for one standard deviation. From ridge to NMIG the largest effects
# grow and the smaller ones shrink further.
#
# ## Which covariates matter?
#
# `nmig` gives each covariate a posterior inclusion probability: that of being in the slab.

# %%
bs.plot.inclusion(fits["nmig"])
plt.show()

# %% [markdown]
# Bilirubin is almost certainly included, and disease stage, copper and albumin are likely. An
# intermediate probability, as for `protime`, means that the data are inconclusive. `select` applies
# a selection rule, and always keeps unpenalised terms. The rules may disagree on borderline
# covariates.

# %%
for prior, rule in (("nmig", "ind"), ("lasso", "cri"), ("lasso", "std")):
    selected = bs.select(fits[prior], rule).query("selected").index
    print(f"{prior}, {rule}:", ", ".join(selected))

# %% [markdown]
# `ind` selects a covariate if its inclusion probability is above 0.5, `cri` if its 95% credible
# interval excludes zero, and `std` if its posterior mean is more than one sd from zero. Prediction
# does not require selection: by default it averages over the uncertainty about which covariates
# matter (Bayesian model averaging).
#
# ## Are the effects linear?
#
# `ps` fits a penalised spline (P-spline), whose smoothness is also estimated from the data. We use
# splines for three covariates, and keep the others in the `nmig` term.

# %%
smooth = bs.bcoxpl(
    "Surv(years, status == 2) ~ C(trt) + ps(bili) + ps(age) + ps(albumin)"
    " + nmig(male, between(ascites, stage))",
    pbc,
    seed=1,
)
print(bs.summary(smooth).smooths.round(1))

figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
for ax, (term, reference) in zip(axes, {"bili": 1, "age": 50, "albumin": 3.5}.items(), strict=True):
    bs.plot.effects(smooth, term, ref=reference, exp=True, ax=ax)
plt.show()

# %% [markdown]
# Each curve is the hazard ratio relative to a reference value, at which its band has zero width.
# The darker band is the pointwise 95% credible interval, and the paler one is the simultaneous band
# for the whole curve. The rug along the bottom shows the patients' values.
#
# `edf` is a curve's effective degrees of freedom, which is 1 for a straight line. The effect of
# albumin is nearly linear. That of bilirubin rises steeply and then levels off, much like its
# logarithm. The curvature in the effect of age is less certain, especially at the extremes, where
# there are few patients. DIC, where lower is better, also favours the splines over linear effects.

# %%
print(bs.compare({"lines": fits["nmig"], "splines": smooth})[["dic", "p_dic"]].round(1))
