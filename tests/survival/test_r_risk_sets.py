"""The partial likelihood and the slope of `RiskSets`, against R's coxph."""

import pytest
from numpy.testing import assert_allclose

from bayessurv.survival.risk_sets import RiskSets
from tests.fixtures.outcomes import build_outcome, encode_levels


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_partial_likelihood_matches_r(tied_veteran, r_scores, ties):
    rows = build_outcome(
        tied_veteran.month, tied_veteran.status, tied_veteran.entry, tied_veteran.w
    )
    risk_sets = RiskSets(rows, encode_levels(tied_veteran.trt), ties == "efron")
    eta = -0.03 * tied_veteran.karno + 0.01 * tied_veteran.age
    expected = r_scores["residuals"][ties]
    assert risk_sets.compute_log_likelihood(eta.to_numpy()[:, None]) == pytest.approx(
        expected["loglik"], abs=1e-6
    )
    martingale = rows.status - risk_sets.compute_expected_events(eta.to_numpy()[:, None])[:, 0]
    assert_allclose(martingale, expected["martingale"], atol=1e-8)


def test_calibration_slope_matches_r(tied_veteran, r_scores):
    risk_sets = RiskSets(
        build_outcome(tied_veteran.month, tied_veteran.status, tied_veteran.entry, tied_veteran.w),
        encode_levels(tied_veteran.trt),
    )
    assert risk_sets.fit_slope(tied_veteran.karno.to_numpy(float)) == pytest.approx(
        r_scores["slope"], abs=1e-8
    )
