"""Scoring metrics for fixed predictions, against R, pairwise enumeration and analytic values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayessurv.analysis.scoring import metrics
from tests.fixtures.outcomes import build_outcome, encode_levels


@pytest.mark.parametrize(
    ("fourth_time", "expected_brier", "expected_concordance"),
    [(5, 0.163125, 7 / 11), (6, 0.155833, 14 / 23)],
)
def test_metrics_handle_censoring_tied_with_event(
    fourth_time, expected_brier, expected_concordance
):
    rows = build_outcome([2, 3, 3, fourth_time, 6, 8, 9, 12], [1, 1, 1, 0, 1, 1, 0, 1])
    risk = 1 - np.array([[0.2, 0.5, 0.3, 0.4, 0.6, 0.5, 0.8, 0.7]]).T
    weights, cases = metrics.compute_censoring_weights(rows, np.array([7.0]))
    assert metrics.compute_brier_score(risk, weights, cases) == pytest.approx(
        expected_brier, abs=1e-6
    )
    x = np.array([1.0, 0, 1, 1, 0, 1, 0, 0])
    assert metrics.compute_concordance(rows, x, np.zeros(8, int)) == pytest.approx(
        expected_concordance
    )


def test_concordance_matches_r(tied_veteran, r_scores):
    risk = -tied_veteran["karno"].to_numpy(float)
    single_stratum, cell_type = (
        np.zeros(len(tied_veteran), int),
        encode_levels(tied_veteran.celltype),
    )
    unweighted = build_outcome(tied_veteran.month, tied_veteran.status)
    actual = {
        "harrell": metrics.compute_concordance(unweighted, risk, single_stratum),
        "strata": metrics.compute_concordance(unweighted, risk, cell_type),
        "entry": metrics.compute_concordance(
            build_outcome(tied_veteran.month, tied_veteran.status, tied_veteran.entry),
            risk,
            cell_type,
        ),
        "weights": metrics.compute_concordance(
            build_outcome(tied_veteran.month, tied_veteran.status, 0, tied_veteran.w),
            risk,
            single_stratum,
        ),
        "uno": metrics.compute_concordance(unweighted, risk, single_stratum, tau=8),
    }
    assert actual == pytest.approx(r_scores["concordance"], abs=1e-8)


def test_brier_score_matches_r(tied_veteran, r_scores):
    times = np.array([1, 3, 4.5, 8])
    risk = 1 - np.exp(-times * 12 / tied_veteran[["karno"]].to_numpy())
    weights, cases = metrics.compute_censoring_weights(
        build_outcome(tied_veteran.month, tied_veteran.status), times
    )
    assert_allclose(metrics.compute_brier_score(risk, weights, cases), r_scores["brier"], atol=1e-8)


@given(st.integers(0, 10**6), st.integers(2, 30))
def test_concordance_and_auc_match_pairwise_enumeration(seed, row_count):
    rng = np.random.default_rng(seed)
    entry = rng.integers(0, 3, row_count)
    rows = build_outcome(
        entry + rng.integers(1, 5, row_count),
        rng.integers(0, 3, row_count),
        entry,
        rng.uniform(1, 2, row_count),
    )
    risk, stratum = rng.integers(0, 6, row_count).astype(float), rng.integers(0, 2, row_count)
    pair_scores = (1 + np.sign(risk[:, None] - risk)) / 2

    def compute_concordant_fraction(pairs):
        return (pairs * pair_scores).sum() / pairs.sum() if pairs.any() else np.nan

    event_time = rows.time[:, None]
    is_comparable = (
        (rows.time > event_time)
        | ((rows.time == event_time) & (rows.status != 1))
        | (rows.status == 2)
    )
    pairs = (rows.status == 1)[:, None] & is_comparable & (rows.entry < event_time)
    pairs = pairs * (stratum[:, None] == stratum) * np.outer(rows.weight, rows.weight)
    assert_allclose(
        metrics.compute_concordance(rows, risk, stratum),
        compute_concordant_fraction(pairs),
        atol=1e-9,
    )
    weights, cases = metrics.compute_censoring_weights(rows, np.array([3.0]))
    auc = metrics.compute_auc(risk[:, None], weights, cases)
    assert_allclose(
        auc, compute_concordant_fraction(np.outer(weights * cases, weights * ~cases)), atol=1e-9
    )


def test_censoring_weights_remove_bias_under_left_truncation_and_competing_risks():
    rng, row_count = np.random.default_rng(1), 100_000
    rate, entry = np.exp(rng.normal(size=row_count)), rng.uniform(0, 1, row_count)
    time, cause = (
        entry + rng.exponential(1 / (rate + 0.5)),
        rng.random(row_count) < rate / (rate + 0.5),
    )
    censoring, times = entry + rng.exponential(1.0, row_count), np.array([0.6, 1.5])
    exposure = np.maximum(times - entry[:, None], 0)
    risk = (rate / (rate + 0.5))[:, None] * -np.expm1(-(rate + 0.5)[:, None] * exposure)
    observed = build_outcome(np.minimum(time, censoring), (time < censoring) * (2 - cause), entry)
    weights, cases = metrics.compute_censoring_weights(observed, times)
    expected = (risk * (1 - risk)).sum(axis=0) / (exposure > 0).sum(axis=0)
    assert_allclose(metrics.compute_brier_score(risk, weights, cases), expected, atol=0.003)
    assert metrics.compute_calibration_slope(risk, weights, cases) == pytest.approx(1, abs=0.02)
