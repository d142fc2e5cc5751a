"""The Aalen-Johansen and Turnbull estimators, against R and Kaplan-Meier."""

import numpy as np
from numpy.testing import assert_allclose

import bayessurv as bs
from bayessurv.data.response import Response
from bayessurv.survival.nonparametric import (
    Outcome,
    compute_aalen_johansen,
    fit_kaplan_meier,
    fit_turnbull,
)
from tests.fixtures.outcomes import build_outcome


def test_aalen_johansen_matches_r(r_scores):
    data = bs.datasets.load("mgus2")
    time = data.ptime.where(data.pstat == 1, data.futime)
    entry = np.where(data.id % 2 == 0, time // 3, 0)
    rows = build_outcome(time, np.where(data.pstat == 1, 1, 2 * data.death), entry)
    actual = compute_aalen_johansen(rows, np.array([24.0, 120, 240]), np.array([-np.inf]))
    assert_allclose(actual[0], r_scores["aalen_johansen"], atol=1e-8)


def test_turnbull_matches_r(tied_veteran, r_scores):
    interval_width = (20 + tied_veteran.age % 3 * 10).to_numpy(float)
    lower = tied_veteran.time.to_numpy() // interval_width * interval_width
    response = Response(
        0 * interval_width,
        lower + 0.5,
        np.where(tied_veteran.status == 1, lower + interval_width, np.inf),
    )
    actual = fit_turnbull(response, np.ones(len(interval_width))).compute_survival(
        np.array([120.0, 240])
    )
    assert_allclose(actual, r_scores["turnbull"], atol=1e-3)  # R stops its iterations early


def test_turnbull_equals_kaplan_meier_for_exact_times(tied_veteran):
    month, weight, times = tied_veteran.month.to_numpy(), tied_veteran.w.to_numpy(), np.arange(20.0)
    response = Response(
        tied_veteran.entry.to_numpy(), month, np.where(tied_veteran.status == 1, month, np.inf)
    )
    expected = fit_kaplan_meier(Outcome.from_response(response, weight)).compute_survival(times)
    assert_allclose(fit_turnbull(response, weight).compute_survival(times), expected, atol=1e-7)
