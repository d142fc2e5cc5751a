"""Cumulative incidence and contrasts from cause-specific fits."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import cumulative_trapezoid

import bayessurv as bs

ARM_LEVELS = {"arm": [0, 1]}
NEWDATA = pd.DataFrame({"x": [-1.0, 0.3], "arm": [0, 1]})


@pytest.fixture
def get_cause_fits(get_trial_fit):
    def get_fits(relapse_model, death_model):
        return {
            "relapse": get_trial_fit(relapse_model, left="Surv(t, (d == 1) & (z > 0))"),
            "death": get_trial_fit(death_model, left="Surv(t, (d == 1) & (z <= 0))"),
        }

    return get_fits


@pytest.mark.parametrize("models", [("pspline", "weibull"), ("pgm", "piecewise")])
def test_incidence_integrates_hazard_times_overall_survival(get_cause_fits, models):
    fits = {name: fit.sel(chain=[0], draw=[3]) for name, fit in get_cause_fits(*models).items()}
    times = np.linspace(0.5, 4, 7001)
    hazards, survivals = (
        np.array(
            [
                bs.predict(fit, NEWDATA, kind, times, given=0.5, draws=True)[0, 0]
                for fit in fits.values()
            ]
        )
        for kind in ("hazard", "survival")
    )
    expected = cumulative_trapezoid(hazards * survivals.prod(axis=0), times)[..., [2999, -1]]
    actual = bs.cumulative_incidence(fits, NEWDATA, [2, 4], given=0.5)
    assert actual.columns.tolist()[:4] == ["row", "cause", "time", "mean"]
    np.testing.assert_allclose(actual["mean"], expected.swapaxes(0, 1).ravel(), atol=2e-4)


def test_cause_specific_contrast_matches_cumulative_incidence(get_cause_fits, trial):
    fits, times = get_cause_fits("cox_pl", "weibull"), np.linspace(0, 4, 2001)
    incidence_by_arm = [
        bs.cumulative_incidence(fits, NEWDATA.assign(arm=arm), times, draws=True) for arm in (0, 1)
    ]
    expected = np.stack(
        [incidence.sel(cause="relapse").mean("row") for incidence in incidence_by_arm], axis=2
    )
    actual, rmst = (
        bs.contrast(fits, ARM_LEVELS, kind, 4, cause="relapse", newdata=NEWDATA, draws=True)[
            :, :, 0, :, 0
        ]
        for kind in (None, "rmst")
    )
    np.testing.assert_allclose(actual, expected[..., -1], atol=1e-4)
    np.testing.assert_allclose(rmst, cumulative_trapezoid(1 - expected, times)[..., -1], atol=1e-3)
    with pytest.raises(bs.DataError, match="cause must be one of 'relapse', 'death', not None"):
        bs.contrast(fits, ARM_LEVELS, times=4)


def test_shared_seed_does_not_correlate_causes(fit_short_run, trial):
    stacked_rows = pd.concat([trial.assign(cause=cause * trial.d) for cause in (1, 2)])
    formulas = {cause: f"Surv(t, cause == {cause}) ~ x" for cause in (1, 2)}
    fits = {
        cause: fit_short_run("cox_pl", formula, stacked_rows, draws=500)
        for cause, formula in formulas.items()
    }
    early_incidence = bs.cumulative_incidence(fits, {"x": -2}, 0.5, draws=True).values.reshape(
        -1, 2
    )
    assert abs(np.corrcoef(early_incidence.T)[0, 1]) < 0.1


def test_incidence_rejects_incompatible_cause_fits(get_trial_fit, fit_short_run, trial):
    fit = get_trial_fit("cox_pl")
    for other_fit, message in [
        (fit, "disjoint"),
        (
            fit_short_run("cox_pl", "Surv(t, 1 - d) ~ x", trial[1:]),
            "must have the same rows, but their row counts",
        ),
        (fit_short_run("cox_pl", "Surv(t, 1 - d) ~ x", trial[::-1]), "different times"),
        (get_trial_fit("weibull", left="Surv(lo, hi, type='interval2')"), "interval censored"),
    ]:
        with pytest.raises(bs.DataError, match=message):
            bs.cumulative_incidence({1: fit, 2: other_fit}, NEWDATA, 1)
    with pytest.raises(bs.DataError, match="dict"):
        bs.cumulative_incidence(fit, NEWDATA, 1)
