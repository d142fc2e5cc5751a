# %% [markdown]
# # Genes beside clinical covariates
#
# Does gene expression add prognostic information to the clinical covariates? The Netherlands Cancer
# Institute measured 70 genes in 144 women with node-positive breast cancer. Only 48 had a
# metastasis or died, so there are more coefficients than events. The genes had been selected in an
# earlier study of node-negative patients.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayessurv as bs

nki = bs.datasets.load("nki70")
print(nki.iloc[:3, :9].round(2).to_string())

# %% [markdown]
# ## Penalising only the genes
#
# Established risk factors should not be shrunk with the genes, so they stay outside the shrinkage
# term. Inside it, the column selector `.` stands for every column that is not used elsewhere. A
# glob pattern such as `"gene_*"` also works. The penalty needs no tuning: it is estimated with the
# coefficients, and every credible interval accounts for its uncertainty.

# %%
clinical = "Surv(time, event) ~ Diam + N + ER + Grade + I(Age / 10)"
combined = clinical + " + lasso(.)"
fit = bs.bcoxpl(combined, nki, seed=1)
bs.plot.coefficients(fit, "cri", top=20)
plt.show()

# %% [markdown]
# The clinical covariates come first, followed by the genes with the strongest evidence. Those in
# grey have a 95% credible interval that includes zero, so these data barely identify any individual
# gene.
#
# ## Do the genes improve prediction?
#
# Many uncertain effects may still add up to a useful risk score, but only held-out patients can
# show that. `cross_validate` refits the whole model in each fold, and the same seed gives both
# models the same folds.

# %%
years = np.arange(1, 11)
scores = {
    name: bs.cross_validate(bs.bcoxpl, formula, nki, folds=5, times=years, seed=1)
    for name, formula in (("Clinical", clinical), ("Clinical and genes", combined))
}
rows = scores | {"The same, on its training data": bs.score(fit, nki, times=years)}
table = {name: {"concordance": s.concordance, "ibs": s.ibs} for name, s in rows.items()}
print(pd.DataFrame(table).T.round(3))
bs.plot.brier(scores).set_xlabel("Years")
plt.show()

# %% [markdown]
# The Brier score is the mean squared error of the predicted survival probability, and the
# integrated Brier score `ibs` is its mean over time. The genes lower it and raise the concordance,
# although with 48 events the size of the improvement is uncertain. The last row shows the optimism
# of scoring a model on its training data.
#
# ## Thousands of genes
#
# The same call handles a whole microarray, with no prior screening. To see what it can detect, we
# simulate 2,000 genes for 300 patients, where age and three of the genes affect the hazard.

# %%
rng = np.random.default_rng(1)
study = pd.DataFrame(rng.normal(size=(300, 2000))).add_prefix("gene_")
age = rng.normal(60, 10, 300)
eta = 0.04 * (age - 60) + 0.8 * study["gene_300"] - 0.7 * study["gene_900"]
eta += 0.6 * study["gene_1500"]
death, censoring = rng.exponential(5 * np.exp(-eta)), rng.uniform(2, 15, 300)
study = study.assign(age=age, time=np.minimum(death, censoring), event=death <= censoring)

wide = bs.bcoxpl('Surv(time, event) ~ age + nmig("gene_*")', study, seed=1)
bs.plot.inclusion(wide)
plt.show()
print(bs.select(wide, fdr=0.05).query("selected").round(2))

# %% [markdown]
# `nmig` suits a few strong effects among many null effects, and it finds all three. `fdr=0.05`
# selects the largest set of genes whose expected false discovery rate is at most 5%. The default
# also allows for many small effects, which enlarges the estimates of the three, as a frailty would.
# Compare priors with `cross_validate`.
