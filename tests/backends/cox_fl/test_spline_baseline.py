"""The default spline baseline converges on irregular event times, and is integrated accurately."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad

import bayessurv as bs
from bayessurv.storage.fit_view import FitView

pytestmark = pytest.mark.filterwarnings(
    "error::bayessurv.ConvergenceWarning", "error::bayessurv.DataWarning"
)

_rng = np.random.default_rng(1)
_x = _rng.normal(size=300)
_time, _end = _rng.exponential(np.exp(-0.5 * _x)), _rng.uniform(0, 4, 300)
_is_first = np.arange(300) == 0
# Event and censoring times by case.
CASES = {
    "censored outlier": (np.where(_is_first, np.inf, _time), np.where(_is_first, 4e4, _end)),
    "event outlier": (np.where(_is_first, 4e4, _time), np.where(_is_first, np.inf, _end)),
    "steep decrease": (_time**4, _end**4),
    "plateau": (np.where(_time < 0.5, _time, np.inf), 1 + 25 * _end),
    "rare events": (_time, np.full(300, 0.04)),
    "heaps": (np.where(np.arange(300) % 2, np.ceil(4 * _time) / 4, _time), _end),
    "events at time 0": (_time * (_time > 0.1), _end),
}


def build_data(name):
    time, end = CASES[name]
    return pd.DataFrame({"t": np.minimum(time, end), "d": time <= end, "x": _x})


@pytest.mark.parametrize("name", CASES)
def test_coefficient_matches_partial_likelihood_and_integral_matches_quadpack(name):
    data = build_data(name)
    fit = bs.bcoxfl("Surv(t, d) ~ x", data, seed=1)
    expected = bs.bcoxpl("Surv(t, d) ~ x", data, seed=1).posterior["beta"].values
    actual = fit.posterior["beta"].values
    assert actual.mean() == pytest.approx(expected.mean(), abs=0.35 * expected.std())
    assert actual.std() == pytest.approx(expected.std(), rel=0.1)

    model = FitView(fit.isel(chain=[0], draw=[0])).build_model()
    distribution, edges = model.distribution, model.spec.backend.baseline.basis.edges

    def compute_hazard(time):
        return np.exp(distribution.compute_baseline_log_hazard(0, np.array([time])).item())

    times = np.union1d(edges, edges[:-1] + 0.4 * np.diff(edges))
    integrals = [quad(compute_hazard, *limits)[0] for limits in pairwise(times)]
    cumulative_hazard = distribution.compute_baseline_cumulative_hazard(0, times[1:])[:, 0]
    np.testing.assert_allclose(cumulative_hazard, np.cumsum(integrals), rtol=1e-3)


def test_few_visit_times_give_the_observed_survival():
    data = pd.DataFrame({"lo": np.minimum(np.floor(_time), 3)})
    data["hi"] = np.where(_time < 3, data.lo + 1, np.inf)
    fit = bs.bcoxfl("Surv(lo, hi, type='interval2') ~ 1", data, seed=1)
    expected = [(_time > visit).mean() for visit in (1, 2, 3)]
    assert bs.baseline(fit, "survival", times=[1, 2, 3])["mean"].tolist() == pytest.approx(
        expected, abs=0.015
    )


def test_listed_knots_are_used():
    baseline = bs.PSpline(knots=np.array([2, 0.5, 99]))
    fit = bs.bcoxfl("Surv(t, d) ~ x", build_data("heaps"), baseline=baseline, seed=1)
    assert FitView(fit).backend.baseline.basis.inner_knots == (0.5, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"knots": "quantile"}, "knots='quantile' must be"),
        ({"knots": 5}, "knots=5 must be"),
        ({"knots": [1, np.nan]}, "finite"),
        ({"knots": [1, 2], "k": 8}, "k=8 must be omitted"),
    ],
)
def test_invalid_knots_are_rejected(options, message):
    with pytest.raises(bs.FormulaError, match=message):
        bs.PSpline(**options)
