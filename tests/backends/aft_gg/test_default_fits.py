"""Default fits of data on which a mixture tends to mix slowly or to collapse."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayessurv as bs
from bayessurv.inference import sampling

pytestmark = pytest.mark.filterwarnings("error::bayessurv.ConvergenceWarning")


def simulate_trial(row_count):
    """Return exponential event times with a log time ratio of -0.7 for the arm, and follow-up."""
    rng, arm = np.random.default_rng(1), np.arange(row_count) % 2
    event_time = 6 * rng.exponential(size=row_count) * np.exp(-0.7 * arm)
    return arm, event_time, rng.uniform(0, 24, row_count)


def fit_arm_effect(arm, time, event):
    data = pd.DataFrame({"arm": arm, "time": time, "event": event})
    fit = bs.baftgg("Surv(time, event) ~ arm", data, seed=1, log_likelihood=False)
    return fit, bs.summary(fit).table.iloc[0]


def estimate_exponential_effect(arm, time, event):
    """Return the maximum likelihood log time ratio and its standard error."""
    exposure, event_count = np.bincount(arm, time), np.bincount(arm, event)
    return np.diff(np.log(exposure / event_count))[0], np.sqrt((1 / event_count).sum())


@pytest.mark.parametrize("heaped_fraction", [0.5, 0.9])
def test_times_rounded_up_to_visits_do_not_collapse_the_effect(heaped_fraction):
    arm, event_time, follow_up = simulate_trial(300)
    time, event = np.minimum(event_time, follow_up), event_time < follow_up
    expected, standard_error = estimate_exponential_effect(arm, time, event)
    is_heaped = np.random.default_rng(2).random(300) < heaped_fraction
    with pytest.warns(bs.DataWarning, match="heaped"):
        _, effect = fit_arm_effect(arm, np.where(is_heaped, np.ceil(time / 3) * 3, time), event)
    assert abs(effect["mean"] - expected) < standard_error
    assert 0.6 * standard_error < effect["sd"] < 1.5 * standard_error


def test_plateau_converges_to_the_cured_fraction():
    arm, event_time, _ = simulate_trial(300)
    event = (np.arange(300) % 4 < 2) & (event_time < 60)
    fit, effect = fit_arm_effect(arm, np.where(event, event_time, 60), event)
    curves = bs.predict(fit.isel(draw=slice(None, None, 10)), {"arm": [0, 1]}, times=[50])
    assert list(curves["mean"]) == pytest.approx([0.5, 0.5], abs=0.04)
    assert effect["lower"] < -0.7 < effect["upper"] < 0


def test_high_plateau_is_not_fitted_as_a_steady_decline():
    rng, event = np.random.default_rng(1), np.arange(400) < 48
    time = np.where(event, 300 * rng.gamma(2, size=400), rng.uniform(1500, 6000, 400))
    fit = bs.baftgg("Surv(t, d) ~ 1", pd.DataFrame({"t": time, "d": event}), seed=1)
    times = np.array([300, 1500, 5500])
    expected = 1 - (time[event, None] < times).sum(axis=0) / 400
    actual = bs.predict(fit.isel(draw=slice(None, None, 10)), times=times)["mean"]
    assert list(actual) == pytest.approx(expected, abs=0.015)


def test_convergence_check_covers_the_error_survival(monkeypatch):
    check_convergence, checked_names = sampling.check_convergence, set()

    def record_names(variables, *arguments):
        checked_names.update(variables)
        return check_convergence(variables, *arguments)

    monkeypatch.setattr(sampling, "check_convergence", record_names)
    time = np.linspace(1, 9, 40)
    latent = bs.baftgg("Surv(time) ~ 1", {"time": np.append(time, 1e6)}, seed=1).latent
    assert "error_survival" in checked_names
    deviation = abs(np.log(time) - np.log(time).mean()).mean()
    points = np.log(time).mean() + deviation * np.array([-1, 0, 1])
    weight, shape, log_rate = (
        latent[name].to_numpy()[..., None]
        for name in ("atom_weight", "atom_shape", "atom_log_rate")
    )
    survival = (weight * special.gammaincc(shape, np.exp(points + log_rate))).sum(axis=2)
    expected = (survival / weight.sum(axis=2)).mean(axis=(0, 1))
    actual = latent["error_survival"].mean(("chain", "draw")).to_numpy()
    assert actual == pytest.approx(expected, abs=0.01)
