"""Variable selection rules and sparse estimates, from `select`."""

import numpy as np
import pandas as pd
import pytest

import bayessurv as bs


@pytest.fixture(scope="module")
def synthetic_fit(fit_short_run, trial):
    """A fit with means 0.1, 3, 1.5 and 0.5, unit sds, and inclusion rates 0.99, 0.8 and 0.3."""
    fit = fit_short_run("cox_pl", "Surv(t, d) ~ arm + nmig(x, z, o)", trial)
    z = np.linspace(-1, 1, 200) / np.linspace(-1, 1, 200).std()
    fit.posterior["beta"].values[:] = (z[:, None] + [0.1, 3, 1.5, 0.5]).reshape(2, 100, 4)
    fit.posterior["included"].values[:] = (np.arange(200)[:, None] >= [2, 40, 140]).reshape(
        2, 100, 3
    )
    return fit


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 1, 0, 0]),
        ({"level": 0.5}, [1, 1, 1, 0]),
        ({"rule": "std"}, [1, 1, 1, 0]),
        ({"rule": "ind"}, [1, 1, 1, 0]),
        ({"rule": "ind", "threshold": 0.3}, [1, 1, 1, 0]),
        ({"rule": "ind", "threshold": 0.1}, [1, 1, 1, 1]),
        ({"fdr": 0.1}, [1, 1, 0, 0]),
        ({"fdr": 0.11}, [1, 1, 1, 0]),
    ],
)
def test_selection_rules_select_expected_coefficients(synthetic_fit, options, expected):
    table = bs.select(synthetic_fit, **options)
    assert table.selected.tolist() == expected
    np.testing.assert_allclose(table.estimate, np.multiply([0.1, 3, 1.5, 0.5], expected))


def test_conditional_estimate_averages_included_draws(synthetic_fit):
    expected = synthetic_fit.posterior["beta"].to_numpy().reshape(200, 4)[40:, 2].mean()
    assert bs.select(synthetic_fit, "ind", conditional=True).estimate["z"] == pytest.approx(
        expected
    )


def test_sparse_prediction_zeroes_unselected_coefficients(synthetic_fit):
    rows = pd.DataFrame(np.eye(4), columns=["arm", "x", "z", "o"])
    for select in ("std", bs.select(synthetic_fit, "std")):
        actual = bs.predict(synthetic_fit, rows, "lp", select=select)
        assert actual["mean"].tolist() == pytest.approx([0.1, 3, 1.5, 0])


def test_inapplicable_selection_rules_are_rejected(get_trial_fit, synthetic_fit):
    with pytest.raises(bs.DataError, match="nmig"):
        bs.select(get_trial_fit("cox_pl"), "ind")
    with pytest.raises(ValueError, match="rule='ind'"):
        bs.select(synthetic_fit, threshold=0.2)
