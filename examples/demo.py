"""Fit the Mayo Clinic PBC trial with a Cox and an AFT model, and save a trace plot."""

from pathlib import Path

import arviz as az

import bayessurv as bs

FORMULA = "Surv(time, status == 2) ~ sex + ps(age) + lasso(between(ascites, stage))"
PLOT = Path("build/demo-trace.png")

pbc = bs.datasets.load("pbc").dropna()

cox = bs.bcoxpl(FORMULA, pbc, seed=1)
print(bs.summary(cox), end="\n\n")

aft = bs.baftpgm(FORMULA, pbc, seed=1)
print(bs.summary(aft), end="\n\n")

traces = az.plot_trace(
    cox,
    coords={"coef": ["albumin", "bili", "edema", "stage"]},
    col_wrap=3,
    visuals={"trace": {"linewidth": 0.5, "alpha": 0.7}},
    figure_kwargs={"figsize": (12, 5.5), "layout": "constrained"},
)
PLOT.parent.mkdir(exist_ok=True)
traces.savefig(PLOT)
print(f"Saved the Cox fit's trace plot to {PLOT}")
