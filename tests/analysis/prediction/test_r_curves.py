"""Curves on real data, against the results of R's survival package that r_curves.R writes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayessurv as bs

R_RESULTS = json.loads(Path(__file__).with_name("r_curves.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.DataWarning")


@pytest.mark.parametrize("name", R_RESULTS["curves"])
def test_curves_and_limits_match_survfit(name):
    case = R_RESULTS["curves"][name]
    fit = bs.bcoxpl(case["formula"], bs.datasets.load(case["data"]), ties=case["ties"], seed=1)
    newdata, columns = pd.DataFrame(case["newdata"]), ["mean", "lower", "upper"]
    if name in ("veteran", "paths"):
        # R's limits assume a normal log H, whereas bayessurv draws gamma increments. They differ by
        # about one hazard increment, which exceeds 0.02 for a high-risk subject when n is 100.
        columns = ["mean"]
    for index, expected in enumerate(map(pd.DataFrame, case["expected"])):
        actual = bs.predict(fit, newdata, times=expected.time, id="id" if case["id"] else None)
        actual = actual[actual.row == actual.row.unique()[index]]
        np.testing.assert_allclose(actual[columns], expected[columns], atol=0.02)


@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.bcoxfl])
def test_left_truncated_incidence_matches_aalen_johansen(fitter):
    rows = bs.datasets.load("mgus2").eval("cause = pstat + 2 * death * (1 - pstat)")
    fits = {
        cause: fitter(
            f"Surv(12 * age, 12 * age + ptime, cause == {cause}) ~ strata(sex)", rows, seed=1
        )
        for cause in (1, 2)
    }
    for sex in "FM":
        expected = R_RESULTS["incidence"][sex]
        actual = bs.cumulative_incidence(
            fits, {"sex": sex}, R_RESULTS["incidence"]["times"], given=780
        )
        mean, sd = np.ravel(expected["mean"]), np.ravel(expected["sd"])
        if fitter is bs.bcoxpl:
            np.testing.assert_allclose(actual["mean"], mean, atol=0.01)
            np.testing.assert_allclose(actual["sd"], sd, rtol=0.1)
        else:  # a smooth baseline matches the step estimate within its sampling error
            assert (np.abs(actual["mean"] - mean) < 2.5 * sd).all()


def test_first_baseline_increment_is_exponential_without_covariates():
    rows = pd.DataFrame({"t": np.arange(1, 61)})
    first_increment = bs.baseline(bs.bcoxpl("Surv(t) ~ 1", rows, seed=1), "cumhaz", 1, draws=True)
    assert stats.kstest(60 * first_increment.values.ravel(), "expon").pvalue > 0.01


def test_stratified_restricted_means_match_kaplan_meier():
    fit = bs.bcoxpl("Surv(time, status) ~ strata(trt)", bs.datasets.load("veteran"), seed=1)
    actual = bs.contrast(fit, {"trt": [1, 2]}, times=365)
    mean, sd = np.array(R_RESULTS["rmst"]["mean"]), np.array(R_RESULTS["rmst"]["sd"])
    assert (np.abs(actual["mean"][:2] - mean) < 0.3 * sd).all()
    np.testing.assert_allclose(actual["sd"][:3], [*sd, np.hypot(*sd)], rtol=0.08)
    assert set(actual.assumes) == {""}
