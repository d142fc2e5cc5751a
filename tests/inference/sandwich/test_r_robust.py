"""Robust fits of real data agree with R's sandwich estimates, which r_robust.R stores."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayessurv as bs

DIRECTORY = Path(__file__).parent
EXPECTED = json.loads((DIRECTORY / "r_robust.json").read_text())
# The response, the covariates with the treatment first, and what makes the fit robust.
CASES = {
    "bladder2": ("Surv(start, stop, event)", ["rx", "number", "size"], [], {"id": "id"}),
    "cgd": ("Surv(tstart, tstop, status)", ["treat", "age"], [], {"id": "id"}),
    "diabetic": ("Surv(time, status)", ["trt", "risk", "age"], ["cluster(id)"], {}),
    "rats": ("Surv(time, status)", ["rx"], ["cluster(litter)"], {}),
    "rotterdam": ("Surv(dtime, death)", ["hormon"], [], {"weights": "w"}),
}
SINGLE_EVENT_CASES = ["diabetic", "rats", "rotterdam"]


def read_data(name):
    return pd.read_csv(DIRECTORY / f"{name}.csv")


def fit_case(name, fitter, terms=None, **options):
    response, covariates, cluster_terms, case_options = CASES[name]
    formula = f"{response} ~ {' + '.join((terms or covariates) + cluster_terms)}"
    fit = fitter(formula, read_data(name), seed=1, cores=1, **case_options, **options)
    assert fit.posterior.attrs["converged"]
    return fit


def assert_matches_r(draws, expected, columns=slice(None), max_bias=0.2):
    """The sds are within 10% of R's standard errors, and the means within `max_bias` of them."""
    draws = np.reshape(np.asarray(draws), (4000, -1))
    estimate, se = (np.array(expected[key])[columns] for key in ("estimate", "se"))
    assert_allclose(draws.std(axis=0), se, rtol=0.1)
    assert_allclose((draws.mean(axis=0) - estimate) / se, 0, atol=max_bias)


def predict_arms(name, fit):
    """Return the cumulative hazards of the first row under both treatments."""
    data, covariates = read_data(name), CASES[name][1]
    newdata = data.loc[[0, 0], covariates].reset_index(drop=True)
    newdata[covariates[0]] = [data[covariates[0]].min(), data[covariates[0]].max()]
    return bs.predict(fit, newdata, "cumhaz", EXPECTED[name]["times"], draws=True)


@pytest.mark.parametrize("name", CASES)
def test_partial_likelihood_matches_coxph(name):
    fit = fit_case(name, bs.bcoxpl)
    assert_matches_r(fit.posterior["beta"], EXPECTED[name]["cox"])
    if "cox_curves" in EXPECTED[name]:
        assert_matches_r(predict_arms(name, fit), EXPECTED[name]["cox_curves"])


@pytest.mark.parametrize("name", CASES)
def test_spline_baseline_matches_coxph(name):
    assert_matches_r(fit_case(name, bs.bcoxfl).posterior["beta"], EXPECTED[name]["cox"])


@pytest.mark.parametrize("name", CASES)
def test_stratified_curves_match_survfit(name):
    fit = fit_case(name, bs.bcoxpl, [f"strata({CASES[name][1][0]})"], ties="breslow")
    assert_matches_r(predict_arms(name, fit), EXPECTED[name]["survfit"])


@pytest.mark.parametrize("name", SINGLE_EVENT_CASES)
def test_weibull_baseline_matches_survreg(name):
    fit = fit_case(name, bs.bcoxfl, baseline="weibull")
    assert_matches_r(fit.posterior["beta"], EXPECTED[name]["weibull"])


@pytest.mark.parametrize("name", ["diabetic", "rotterdam"])
def test_normal_error_matches_survreg(name):
    posterior = fit_case(name, bs.baftpgm, error="gaussian").posterior
    assert_matches_r(posterior["beta"], EXPECTED[name]["lognormal"], slice(1, -1))
    # The posterior of a scale is skewed, so its mean is above the maximum likelihood estimate.
    assert_matches_r(posterior["sigma"], EXPECTED[name]["lognormal"], slice(-1, None), 0.5)


def test_normal_error_with_few_events_has_the_design_effect_of_survreg():
    """With 42 events both posteriors are skewed, and about 10% wider than R's standard errors."""
    robust_sd, model_based_sd = (
        fit_case("rats", bs.baftpgm, error="gaussian", robust=robust).posterior["beta"].std()
        for robust in (True, False)
    )
    assert_allclose(robust_sd / model_based_sd, EXPECTED["rats"]["lognormal"]["se_ratio"][1], 0.05)
