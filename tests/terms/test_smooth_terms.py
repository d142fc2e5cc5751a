"""With default settings, each term type recovers mgcv's estimate or the simulated effect."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayessurv as bs

pytestmark = pytest.mark.filterwarnings("error::bayessurv.ConvergenceWarning")


def simulate_response(data, eta, rng):
    time, censoring_time = rng.exponential(np.exp(-eta)), rng.exponential(4, len(data))
    return data.assign(t=np.minimum(time, censoring_time), d=time <= censoring_time)


def compute_coverage(table, truth):
    return np.mean((table["lower"] <= truth) & (truth <= table["upper"]))


def test_smooths_match_mgcv():
    """mgcv's knots are equidistant, which changes the curve only for the skewed `nodes`."""
    formula = "Surv(rfstime, status) ~ ps(age) + ps(nodes, knots='equidistant') + grade + hormon"
    fit = bs.bcoxpl(formula, bs.datasets.load("gbsg"), seed=1)
    for name, expected in json.loads(
        Path(__file__).with_name("r_smooths.json").read_text()
    ).items():
        actual = bs.effect(fit, name, at=expected["at"])
        assert (abs(actual["mean"] - expected["estimate"]) < 0.5 * np.array(expected["se"])).all()
        assert (actual["sd"] / expected["se"]).between(0.8, 1.3).all()


@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.bcoxfl])
def test_tv_recovers_crossing_hazard_ratio(fitter):
    rng = np.random.default_rng(1)
    x, cumulative_hazard = np.arange(800) % 2, rng.exponential(size=800)
    # The hazard is exp(x (t - 1)): the log hazard ratio crosses 0 at t = 1.
    time = np.where(x, np.log1p(np.e * cumulative_hazard), cumulative_hazard)
    data = pd.DataFrame({"t": np.minimum(time, 2.2), "d": time < 2.2, "x": x})
    time_grid = np.linspace(0.2, 2.0, 10)
    curve = bs.effect(fitter("Surv(t, d) ~ x + tv(x)", data, seed=1), "x", at=time_grid)
    assert curve["upper"].iloc[0] < 0 < curve["lower"].iloc[-1]
    assert compute_coverage(curve, time_grid - 1) >= 0.9


def test_by_argument_recovers_level_curves_and_varying_coefficient():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"z": rng.uniform(-2, 2, 900), "g": rng.choice(["a", "b"], 900)})
    data["x"] = 100 * rng.normal(size=900)
    eta = np.where(data.g == "a", np.sin(2 * data.z), 0.5) + data.x * (0.01 - 0.003 * data.z**2)
    fit = bs.bcoxpl(
        "Surv(t, d) ~ ps(z, by=g) + ps(z, by=x)", simulate_response(data, eta, rng), seed=1
    )
    assert float(fit.posterior["beta"].sel(coef="g[T.b]").mean()) == pytest.approx(0.5, abs=0.2)
    by_level, slope = (bs.effect(fit, name) for name in ("ps(z, by=g)", "ps(z, by=x)"))
    assert compute_coverage(by_level, np.sin(2 * by_level.z) * (by_level.g == "a")) > 0.85
    assert compute_coverage(slope, 0.01 - 0.003 * slope.z**2) > 0.85
    assert by_level["sd"].median() < 0.15
    assert slope["sd"].median() < 0.001


def test_tensor_product_recovers_anisotropic_surface():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.uniform(-1, 1, (1000, 2)), columns=["x", "z"])
    eta = np.sin(4 * data.x) * (1 + data.z / 2)
    fit = bs.bcoxpl("Surv(t, d) ~ te(x, z)", simulate_response(data, eta, rng), seed=1)
    surface = bs.effect(fit, "te(x, z)")
    truth = np.sin(4 * surface.x) * (1 + surface.z / 2) - eta.mean()
    assert np.sqrt(np.mean((surface["mean"] - truth) ** 2)) < 0.2
    tau2_x, tau2_z = fit.posterior["tau2"].median(["chain", "draw"]).values
    assert tau2_x > 10 * tau2_z


def test_mrf_interpolates_unobserved_region_and_recovers_island_effect():
    rng = np.random.default_rng(4)
    neighbours = {r: [n for n in (r - 1, r + 1) if 0 <= n < 12] for r in range(12)} | {12: []}
    data = pd.DataFrame({"region": rng.choice([r for r in range(13) if r != 9], 1500)})
    truth = np.append(np.linspace(-1, 1, 12), -0.4)
    data = simulate_response(data, truth[data.region], rng)
    fit = bs.bcoxpl("Surv(t, d) ~ mrf(region, map=m)", data, scope={"m": neighbours}, seed=1)
    field = bs.effect(fit, "region")
    assert compute_coverage(field, truth - truth[data.region].mean()) >= 11 / 13
    assert field["mean"][9] == pytest.approx(field["mean"][[8, 10]].mean(), abs=0.02)
    assert field["sd"].idxmax() == 9


def test_random_intercept_and_slope_variances_are_recovered():
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"id": np.arange(4000) // 8, "x": rng.normal(size=4000)})
    intercepts, slopes = rng.normal(0, 0.7, 500), rng.normal(0.5, 0.4, 500)
    eta = intercepts[data.id] + data.x * slopes[data.id]
    fit = bs.bcoxpl("Surv(t, d) ~ x + (x | id)", simulate_response(data, eta, rng), seed=1)
    sd = np.sqrt(fit.posterior["tau2"].values.reshape(-1, 2))
    assert (abs(sd.mean(axis=0) - [intercepts.std(), slopes.std()]) < 3 * sd.std(axis=0)).all()
    assert (sd.std(axis=0) < 0.05).all()
    assert float(fit.posterior["beta"].mean()) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(("prior", "rule"), [("nmig", "ind"), ("horseshoe", "cri")])
@pytest.mark.parametrize("effect_size", [1.0, 0.0], ids=["signal", "noise"])
def test_selection_recovers_sparse_effects_among_2000_columns(prior, rule, effect_size):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.standard_normal((200, 2000))).add_prefix("g")
    data = simulate_response(data, effect_size * data.iloc[:, :5] @ [1, -1, 1, -1, 1], rng)
    with warnings.catch_warnings(action="ignore", category=bs.ConvergenceWarning):  # short chains
        fit = bs.bcoxpl(f'Surv(t, d) ~ {prior}("g*")', data, draws=400, chains=2, seed=1)
    selected = bs.select(fit, rule)["selected"].to_numpy()
    nonzero_count = int(5 * effect_size)
    assert selected[:nonzero_count].sum() == nonzero_count
    assert selected[nonzero_count:].sum() <= 1
