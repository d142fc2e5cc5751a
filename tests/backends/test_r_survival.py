"""Posterior means under default settings against R's coxph and survreg (see r_survival.R)."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayessurv as bs
from bayessurv.datasets import load

pytestmark = pytest.mark.filterwarnings(
    "error::bayessurv.ConvergenceWarning", "ignore::bayessurv.DataWarning"
)

R_REFERENCE = json.loads(Path(__file__).with_name("r_survival.json").read_text())
TOLERANCE = 0.25  # standard errors

# The fitting function, its options, and the reference model in R.
MODELS = {
    "efron": ("bcoxpl", {}, "efron"),
    "breslow": ("bcoxpl", {"ties": "breslow"}, "breslow"),
    "pspline": ("bcoxfl", {}, "efron"),
    "weibull": ("bcoxfl", {"baseline": "weibull"}, "weibull"),
    "lognormal": ("baftpgm", {"error": "gaussian"}, "lognormal"),
}
PARTIAL_MODELS = ["efron", "breslow"]
PARAMETRIC_MODELS = ["weibull", "lognormal"]


def make_progression_data():
    mgus = load("mgus2").assign(decade=lambda d: np.maximum(d.age // 10, 5))
    before = mgus.assign(
        start=0, stop=mgus.ptime, death=mgus.death * (mgus.ptime == mgus.futime), pcm=0
    )
    after = mgus.assign(start=mgus.ptime, stop=mgus.futime, pcm=1)
    return pd.concat([before, after.query("pstat == 1 and ptime < futime")])


def make_interval_censored_data():
    gbsg = load("gbsg")
    hi = (np.ceil(gbsg.rfstime / 730) * 730).where(gbsg.status == 1)
    return gbsg.assign(lo=(hi - 730).fillna(gbsg.rfstime), hi=hi)


def make_left_censored_data():
    deaths = load("leukaemia").query("event == 1")
    return deaths.assign(observed_time=np.maximum(deaths.time, 120), is_exact=deaths.time > 120)


# Formula, data and models. A column `w` holds weights.
CASES = {
    "pbc": (
        "Surv(time, status == 2) ~ age + sex + edema + log(bili) + albumin + chol + ast",
        partial(load, "pbc"),
        PARTIAL_MODELS + PARAMETRIC_MODELS,
    ),
    "pbc_power": (
        "Surv(time, status == 2) ~ protime + I(protime**2)",
        partial(load, "pbc"),
        PARTIAL_MODELS + PARAMETRIC_MODELS,
    ),
    "lung": (
        "Surv(time, status == 2) ~ age + sex + ph.ecog + wt.loss + meal.cal",
        partial(load, "lung"),
        PARTIAL_MODELS + PARAMETRIC_MODELS,
    ),
    "veteran": (
        "Surv(time, status) ~ trt + celltype + karno + age",
        partial(load, "veteran"),
        PARTIAL_MODELS + PARAMETRIC_MODELS,
    ),
    "gbsg": (
        "Surv(rfstime, status) ~ age + meno + size + grade + nodes + pgr + er + hormon",
        partial(load, "gbsg"),
        list(MODELS),
    ),
    "flchain": (  # three deaths at time zero
        "Surv(futime, death) ~ age + sex + kappa * sample.yr",
        partial(load, "flchain"),
        PARTIAL_MODELS,
    ),
    "flchain_positive": (
        "Surv(futime, death) ~ age + sex + kappa * sample.yr",
        lambda: load("flchain").query("futime > 0"),
        PARAMETRIC_MODELS,
    ),
    "heavy_ties": (
        "Surv(period, death) ~ age + sex + hgb",
        lambda: load("mgus2").assign(period=lambda d: np.ceil(d.futime / 60)),
        PARTIAL_MODELS,
    ),
    "start_stop": (
        "Surv(start, stop, death) ~ pcm + sex + hgb + strata(decade)",
        make_progression_data,
        [*PARTIAL_MODELS, "pspline"],
    ),
    "recurrent": (
        "Surv(tstart, tstop, status) ~ treat + height + strata(repeat)",
        lambda: load("cgd").assign(repeat=lambda d: d.enum > 1),
        PARTIAL_MODELS,
    ),
    "entry": (
        "Surv(age, exit, death) ~ sex + hgb + mspike",
        lambda: load("mgus2").assign(exit=lambda d: d.age + d.futime / 12),
        [*PARTIAL_MODELS, "pspline"],
    ),
    "weights": (
        "Surv(rfstime, status) ~ size + grade + log(nodes) + hormon",
        lambda: load("gbsg").assign(w=lambda d: 4 - 3 * d.status),
        list(MODELS),
    ),
    "offset": (
        "Surv(rfstime, status) ~ size + grade + hormon + offset(log(nodes))",
        partial(load, "gbsg"),
        [*PARTIAL_MODELS, "pspline", "lognormal"],  # survreg's Weibull offset acts on log time
    ),
    "interval": (
        "Surv(lo, hi, type='interval2') ~ size + grade + log(nodes) + hormon",
        make_interval_censored_data,
        PARAMETRIC_MODELS,
    ),
    "left": (
        "Surv(observed_time, is_exact, type='left') ~ age + sex + wbc + tpi",
        make_left_censored_data,
        PARAMETRIC_MODELS,
    ),
}
SKEWED_CASES = ["pbc_power"]  # its mean is 0.37 standard errors from its mode, so compare the mode
CASE_MODEL_PAIRS = [(case, model) for case, (_, _, models) in CASES.items() for model in models]


def get_r_estimates(case, model):
    entry = R_REFERENCE[f"{case}/{MODELS[model][2]}"]
    return pd.DataFrame({"estimate": entry["estimate"], "se": entry["se"]})


def sample_posterior(case, model):
    """Return a frame of draws whose columns are labelled as in R, indexed by their log density."""
    formula, make_data, _ = CASES[case]
    fitter, options, _ = MODELS[model]
    data = make_data()
    weights = "w" if "w" in data else None
    fit = getattr(bs, fitter)(
        formula, data, weights=weights, seed=1, cores=1, log_likelihood=False, **options
    )
    posterior = fit.posterior
    labels = [re.sub(r"\[T\.|[] ]", "", x).replace("**", "^") for x in posterior["coef"].values]
    draws = pd.DataFrame(posterior["beta"].values.reshape(-1, len(labels)), columns=labels)
    if model == "lognormal":
        draws["(Intercept)"] = posterior["intercept"].values.ravel()
        draws["sigma"] = posterior["sigma"].values.ravel()
    return draws.set_index(fit.sample_stats["lp"].values.ravel())


@pytest.mark.parametrize(("case", "model"), CASE_MODEL_PAIRS)
def test_posterior_matches_r(case, model):
    draws, reference = sample_posterior(case, model), get_r_estimates(case, model)
    assert sorted(draws.columns) == sorted(reference.index)
    if R_REFERENCE[f"{case}/{MODELS[model][2]}"]["rows"] < 5000:
        # Maximum likelihood underestimates sigma by about (p + 2) / sqrt(2 n) standard errors.
        reference = reference.drop("sigma", errors="ignore")
    centre = draws.sort_index().tail(40).mean() if case in SKEWED_CASES else draws.mean()
    distance = (centre[reference.index] - reference.estimate) / reference.se
    assert (distance.abs() < TOLERANCE).all(), distance
    sd_ratio = draws[reference.index].std() / reference.se
    assert sd_ratio.between(0.85, 1.15).all(), sd_ratio


@pytest.mark.parametrize(
    ("case", "ablated_case"),
    [
        ("start_stop", "start_stop_no_start"),
        ("start_stop", "start_stop_no_strata"),
        ("recurrent", "recurrent_no_strata"),
        ("entry", "entry_ignored"),
        ("weights", "weights_ignored"),
        ("offset", "offset_ignored"),
        ("interval", "interval_ignored"),
        ("left", "left_ignored"),
    ],
)
def test_tolerance_detects_ignored_feature(case, ablated_case):
    for model in CASES[case][2]:
        correct, ablated = get_r_estimates(case, model), get_r_estimates(ablated_case, model)
        distance = ((ablated.estimate - correct.estimate) / correct.se).drop(
            "sigma", errors="ignore"
        )
        assert distance.abs().max() > 2 * TOLERANCE, model


def test_tolerance_detects_wrong_tie_method():
    efron, breslow = (get_r_estimates("heavy_ties", model) for model in PARTIAL_MODELS)
    assert ((efron.estimate - breslow.estimate) / efron.se).abs().max() > 2 * TOLERANCE


@pytest.mark.parametrize("case", ["pbc", "lung"])
def test_rows_with_missing_values_are_dropped_as_in_r(case):
    formula, make_data, _ = CASES[case]
    data = make_data()
    dropped_count = len(data) - R_REFERENCE[f"{case}/efron"]["rows"]
    with pytest.warns(bs.DataWarning, match=rf"\b{dropped_count} (of \d+ )?rows"):
        bs.bcoxpl(formula, data, seed=1, cores=1)


def test_aft_model_rejects_event_at_time_zero_as_in_r():
    with pytest.raises(bs.DataError, match="left"):
        bs.baftpgm(CASES["flchain"][0], load("flchain"), error="gaussian")
