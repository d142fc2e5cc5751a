"""Weights, strata, offsets and covariates, compared with R's log partial likelihood."""

import pandas as pd
import pytest

from bayessurv import DataError

EFRON_LOG_LIKELIHOOD = -7.913578

WEIGHTS = [1, 2, 1, 1, 3, 1, 1, 1]


def assert_log_likelihood(model, expected, beta=0.5):
    assert model.compute_log_likelihood(beta) == pytest.approx(expected, abs=1e-6)


def test_weighted_log_likelihood_matches_r(build_model, eight_rows):
    repeated_rows = eight_rows.loc[eight_rows.index.repeat(WEIGHTS)]
    assert_log_likelihood(build_model("x", eight_rows, "breslow", weights=WEIGHTS), -15.528575)
    assert_log_likelihood(build_model("x", repeated_rows, "breslow"), -15.528575)
    assert_log_likelihood(build_model("x", eight_rows.assign(w=WEIGHTS), weights="w"), -15.279997)
    assert_log_likelihood(build_model("x", repeated_rows), -14.672694)


def test_weight_series_is_aligned_by_index(build_model, eight_rows):
    weights = pd.Series(WEIGHTS).sort_values()
    assert build_model("x", eight_rows, weights=weights).training.weights.tolist() == WEIGHTS


def test_zero_weights_drop_rows_and_invalid_weights_raise(build_model, eight_rows):
    model = build_model("x", eight_rows, weights=[0] + [1] * 7)
    assert_log_likelihood(model, build_model("x", eight_rows[1:]).compute_log_likelihood(0.5))
    invalid_weights = {
        "negative": [-1] * 8,
        "8 rows": [1, 2],
        "All weights": [0] * 8,
        "no column": "w",
    }
    for message, weights in invalid_weights.items():
        with pytest.raises(DataError, match=message):
            build_model("x", eight_rows, weights=weights)


def test_strata_and_offsets_match_r(build_model, eight_rows):
    data = eight_rows.assign(g=list("abacabcb"), o=[0, 0.2, 0, 0.4, 0, -0.3, 0.1, 0])
    assert_log_likelihood(build_model("x + strata(g)", data), -3.200551)
    assert_log_likelihood(build_model("x + offset(o)", data), -8.066297)


def test_strata_in_interaction_stratifies_the_likelihood(build_model, pbc_trial):
    actual = build_model("age:strata(sex)", pbc_trial).compute_log_likelihood(0.02, 0.05)
    female_model, male_model = (
        build_model("age", stratum) for _, stratum in pbc_trial.groupby("sex")
    )
    expected = female_model.compute_log_likelihood(0.02) + male_model.compute_log_likelihood(0.05)
    assert actual == pytest.approx(expected, abs=1e-6)


def test_log_likelihood_is_invariant_to_covariate_shift_and_scale(build_model, eight_rows):
    assert_log_likelihood(
        build_model("x", eight_rows.assign(x=eight_rows.x + 1e6)), EFRON_LOG_LIKELIHOOD
    )
    assert_log_likelihood(
        build_model("x", eight_rows.assign(x=eight_rows.x * 1e6)), EFRON_LOG_LIKELIHOOD, beta=5e-7
    )


def test_caret_in_expression_is_exponentiation(build_model, eight_rows):
    assert_log_likelihood(build_model("I(age^2)", eight_rows), -5.661423, beta=-0.001)


def test_log_likelihood_approaches_supremum_under_separation(build_model, eight_rows):
    assert_log_likelihood(
        build_model("x", eight_rows.assign(x=[1] * 4 + [0] * 4)), -5.662960, beta=40
    )
