"""Standardised curves and their differences and ratios, from `contrast`."""

import numpy as np
import pandas as pd
import pytest

import bayessurv as bs

ARM_LEVELS = {"arm": [0, 1]}


def compute_average_curves(fit, rows, kind, times, weights=None):
    curves = (bs.predict(fit, rows.assign(arm=arm), kind, times, draws=True) for arm in (0, 1))
    return np.stack([np.average(curve, 2, weights) for curve in curves], axis=2)


@pytest.mark.parametrize("kind", ["rmst", "hazard"])
def test_contrast_averages_curves_within_each_draw(get_trial_fit, trial, model, kind):
    fit = get_trial_fit(model, weights="w").sel(draw=slice(0, 9))
    actual = bs.contrast(fit, ARM_LEVELS, kind, [1, 4], draws=True)
    expected = compute_average_curves(fit, trial, kind, [1, 4], trial.w)
    np.testing.assert_allclose(actual.sel(quantity="value"), expected)
    table = bs.contrast(fit, ARM_LEVELS, kind, [1, 4])
    assert table.quantity.tolist() == ["value"] * 4 + ["difference"] * 2 + ["ratio"] * 2
    difference = expected[:, :, 1] - expected[:, :, 0]
    np.testing.assert_allclose(table["mean"][4:6], difference.mean(axis=(0, 1)))
    np.testing.assert_allclose(table.p_positive[4:], np.tile((difference > 0).mean(axis=(0, 1)), 2))


@pytest.mark.parametrize("model", ["cox_pl", "pgm"])
def test_grid_interpolated_average_matches_direct_average(
    get_trial_fit, trial, model, all_terms, monkeypatch
):
    # With small blocks, later subjects force the grid of linear predictors to be extended.
    monkeypatch.setattr("bayessurv.analysis.prediction.curves.BLOCK_SIZE", 2000)
    fit, rows = get_trial_fit(model, all_terms).sel(draw=slice(0, 4)), pd.concat([trial] * 5)
    rows["x"] = np.random.default_rng(0).normal(0, 2, len(rows))
    actual = bs.contrast(fit, ARM_LEVELS, "rmst", [1, 4], newdata=rows, draws=True)
    np.testing.assert_allclose(
        actual[:, :, 0], compute_average_curves(fit, rows, "rmst", [1, 4]), atol=1e-6
    )


def test_average_counts_duplicate_rows_and_excludes_missing_values(get_trial_fit):
    fit = get_trial_fit("weibull")
    rows = pd.DataFrame({"x": [0, 1, 1, None, 1, None], "other": range(6)})
    with pytest.warns(bs.DataWarning, match="excluded from the average: 2 of 6"):
        actual = bs.contrast(fit, ARM_LEVELS, "survival", 2, newdata=rows, draws=True)
    np.testing.assert_allclose(
        actual[:, :, 0], compute_average_curves(fit, rows.dropna(), "survival", 2)
    )
    assert len(bs.contrast(get_trial_fit("weibull", "arm"), ARM_LEVELS, times=2)) == 4


def test_assumes_column_reports_proportionality_assumption(get_trial_fit):
    def get_assumption(*fit_arguments):
        return bs.contrast(get_trial_fit(*fit_arguments), ARM_LEVELS, "survival", 2).assumes[0]

    assert get_assumption("cox_pl") == "proportional hazards"
    assert get_assumption("pgm") == "proportional times"
    assert (
        get_assumption("cox_pl", "x + tv(arm)") == get_assumption("cox_pl", "x + strata(arm)") == ""
    )


@pytest.mark.parametrize("levels", [{"z": [0, 1]}, {"arm": [1]}, {"arm": [0, None]}, "arm", {}])
def test_invalid_levels_are_rejected(get_trial_fit, levels):
    with pytest.raises(bs.DataError, match=r"does not use|two or more"):
        bs.contrast(get_trial_fit("cox_pl"), levels, times=1)
