# %% [markdown]
# # Time-varying covariates, interval censoring and competing risks
#
# Many studies cannot be represented by one row per patient with one exact or right-censored time.
# This vignette shows four such cases, and the bias that results from ignoring them.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayessurv as bs

RATIO_COLUMNS = ["ratio", "ratio_lower", "ratio_upper"]

# %% [markdown]
# ## A time-varying covariate
#
# Did a heart transplant prolong survival in the Stanford programme? Each patient has a row for the
# waiting period and, after a transplant, a second row. `age` is age in years minus 48.

# %%
heart = bs.datasets.load("heart")
print(heart.query("id in (3, 4)")[["id", "start", "stop", "event", "transplant"]])

# %% [markdown]
# The counting process form `Surv(start, stop, event)` treats a patient as transplanted only from
# the day of the operation. For comparison, we also fit the incorrect model that groups patients by
# whether they ever received a transplant.

# %%
terms = "transplant + age + surgery"
time_varying_fit = bs.bcoxpl(f"Surv(start, stop, event) ~ {terms}", heart, id="id", seed=1)
ever_treated_fit = bs.bcoxpl(f"Surv(stop, event) ~ {terms}", heart.groupby("id").last(), seed=1)
fits = {"From the operation": time_varying_fit, "Ever transplanted": ever_treated_fit}
for name, fit in fits.items():
    print(name, bs.summary(fit).table.loc[["transplant"], RATIO_COLUMNS].round(2), sep="\n")

# %% [markdown]
# The incorrect model finds a large benefit, because a patient had to survive the waiting period to
# receive a transplant (immortal time bias). The time-varying model shows no evidence of a benefit.
#
# ## A time-varying coefficient
#
# In the veterans' lung cancer trial, the Karnofsky score measures a patient's performance status at
# entry. `tv` makes its coefficient a smooth function of time.

# %%
veteran = bs.datasets.load("veteran").eval("karno10 = karno / 10")
karnofsky_fit = bs.bcoxpl("Surv(time, status) ~ tv(karno10) + celltype", veteran, seed=1)
bs.plot.effects(karnofsky_fit, "karno10", at=np.linspace(1, 365, 100), exp=True).set_xlabel("Days")
plt.show()

# %% [markdown]
# Ten more points lower the hazard by more than a third in the first weeks. After some months the
# baseline score has little effect, which a single hazard ratio would hide.
#
# ## Interval censoring
#
# A recurrence is often known only to lie between two examinations. To measure the loss of
# information, we take the exact times of a breast cancer study and simulate yearly examinations.
# `lo` is the last event-free visit, and `hi` is the visit that detected the event, or missing if
# none did.

# %%
gbsg = bs.datasets.load("gbsg").eval("years = rfstime / 365.25")
has_event = gbsg["status"] == 1
gbsg["lo"] = np.floor(gbsg["years"]).where(has_event, gbsg["years"])
gbsg["hi"] = (gbsg["lo"] + 1).where(has_event)
gbsg["detected"] = gbsg["hi"].fillna(gbsg["lo"])

# %% [markdown]
# Interval censoring requires a full likelihood, so we use `bcoxfl`, the Cox model with a smooth
# baseline hazard. We fit the exact times, the intervals, and the common approximation that dates
# each event at the visit that detected it (right-endpoint imputation).

# %%
terms = "hormon + log(nodes)"
fits = {
    "exact": bs.bcoxfl(f"Surv(years, status) ~ {terms}", gbsg, seed=1),
    "intervals": bs.bcoxfl(f"Surv(lo, hi, type='interval2') ~ {terms}", gbsg, seed=1),
    "dated at the visit": bs.bcoxpl(f"Surv(detected, status) ~ {terms}", gbsg, seed=1),
}
patient = {"hormon": 0, "nodes": 3}
rmst = {name: bs.predict(fit, patient, kind="rmst", times=5) for name, fit in fits.items()}
print(pd.concat(rmst).droplevel(1)[["mean", "lower", "upper"]].round(2))

# %% [markdown]
# This is the restricted mean survival time: the expected number of disease-free years out of the
# next five. The interval-censored fit nearly recovers the result from the exact times.
# Right-endpoint imputation delays every event, and overestimates the restricted mean by two or
# three months.
#
# ## Competing risks
#
# Patients with a monoclonal gammopathy may progress to a plasma cell cancer, but most die of
# another cause first. We fit a cause-specific hazard model for each cause, which treats the other
# as censoring.

# %%
mgus = bs.datasets.load("mgus2").dropna(subset="mspike").eval("years = ptime / 12")
mgus["outcome"] = np.select([mgus["pstat"] == 1, mgus["death"] == 1], ["cancer", "death"], "none")
causes = {
    cause: bs.bcoxpl(f"Surv(years, outcome == '{cause}') ~ age + sex + mspike", mgus, seed=1)
    for cause in ("cancer", "death")
}

# %% [markdown]
# The probability of cancer depends on both hazards, because death prevents progression.
# `cumulative_incidence` combines the fits.

# %%
women = pd.DataFrame({"age": [60, 80], "sex": "F", "mspike": 1.2})
ax = bs.plot.cumulative_incidence(causes, women, times=np.linspace(0, 25, 101))
ax.set_xlabel("Years")
plt.show()

risk = bs.cumulative_incidence(causes, women, times=20).query("cause == 'cancer'")
naive = 1 - bs.predict(causes["cancer"], women, times=20)["mean"]
table = {"risk": risk["mean"].to_numpy(), "ignoring death": naive.to_numpy()}
print(pd.DataFrame(table, women["age"]).round(2))

# %% [markdown]
# The older woman is less likely to develop the cancer within 20 years. One minus the survival
# function of the cancer model ignores the competing risk of death, and overestimates her risk more
# than twofold.
