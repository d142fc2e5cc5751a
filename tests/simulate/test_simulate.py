from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bayessurv as bs
from bayessurv import simulate

# The thesis gives mean -2.124 for error 1, but -3 + 1.5 * Euler's constant is -2.134.
BED_MOMENTS = {1: (-2.134, 3.701), 2: (-1.75, 5.6875), 3: (-1.2, 9.91), 4: (0.0, 6.625)}
DESIGNS = {
    **{f"bed{k}": partial(simulate.bed, k) for k in (1, 2, 3, 4)},
    **{f"crr{k}": partial(simulate.crr, k) for k in (1, 2, 3, "4a", "4b")},
    "wide": partial(simulate.wide, 60),
    "gamma_mixture": simulate.gamma_mixture,
}


@pytest.mark.parametrize("error", BED_MOMENTS)
def test_error_distributions_have_expected_moments(error):
    mean, variance = BED_MOMENTS[error]
    frame = simulate.bed(error, 100_000, censoring=0, seed=1)
    true_model = simulate.truth(frame)
    residual = np.log(frame.time) - true_model.predictor(frame)
    assert residual.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / len(frame)))
    assert residual.var() == pytest.approx(variance, rel=0.03)
    y = np.linspace(-40, 40, 8001)
    density = np.exp(y) * true_model.density(np.exp(y))
    moments = [np.trapezoid(f * density, y) for f in (1, y, (y - mean) ** 2)]
    assert moments == pytest.approx([1, mean, variance], abs=1e-3)


def test_gamma_mixture_matches_published_mean_and_median():
    frame = simulate.gamma_mixture(100_000, seed=1)
    true_model = simulate.truth(frame)
    assert frame.time.mean() == pytest.approx(6, abs=0.04)
    assert true_model.survival(5.67) == pytest.approx(0.5, abs=1e-3)
    assert stats.kstest(true_model.survival(frame.time), "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    "simulate_data", [partial(simulate.bed, 1), partial(simulate.crr, 1), DESIGNS["wide"]]
)
def test_covariates_have_unit_variance_and_ar1_correlation(simulate_data):
    x = simulate_data(n=40_000, seed=1).filter(like="x")
    lag = np.abs(np.subtract.outer(*2 * [np.arange(x.shape[1])]))
    assert np.abs(x.cov() - 0.5**lag).max(axis=None) < 0.03


@pytest.mark.parametrize("name", DESIGNS)
def test_censoring_rate_matches_design(name):
    expected_rate = {"crr4a": 0.17, "crr4b": 0.17, "gamma_mixture": 0}.get(name, 0.25)
    is_exact = name not in ("crr1", "crr2", "crr3")
    frame = DESIGNS[name](n=400 if is_exact else 100_000, seed=2)
    assert 1 - frame.event.mean() == pytest.approx(expected_rate, abs=1e-12 if is_exact else 0.005)


@pytest.mark.parametrize("name", ["crr1", "crr2", "crr3", "wide"])
def test_true_cox_model_has_zero_mean_score_under_censoring(name):
    frame = DESIGNS[name](n=40_000, seed=3)
    martingale = frame.event - frame.time * np.exp(simulate.truth(frame).predictor(frame))
    scores = frame.filter(like="x").assign(one=1).mul(martingale, axis=0)
    assert (scores.mean() / scores.sem()).abs().max() < 4


def test_censoring_in_aft_design_is_independent():
    frame = simulate.bed(2, 40_000, covariates=False, seed=3)
    martingale = frame.event + np.log(simulate.truth(frame).survival(frame.time))
    assert abs(martingale.mean()) < 4 * martingale.sem()


@pytest.mark.parametrize(
    ("model", "hazard"),
    [
        ("4a", lambda t: 0.25 + 2 * t),
        ("4b", lambda t: 0.75 * (np.cos(t) + 1.5) if t <= 2 * np.pi else 0.75 * 2.5),
    ],
)
def test_crr_4_matches_baseline_hazard_and_sine_effect(model, hazard):
    frame = simulate.crr(model, 20_000, seed=4)
    true_model = simulate.truth(frame)
    for t in (0.5, 3.0, 8.0):
        assert -np.log(true_model.survival(t)) == pytest.approx(integrate.quad(hazard, 0, t)[0])
        assert true_model.density(t) / true_model.survival(t) == pytest.approx(hazard(t))
    event_rows = frame[frame.event == 1]
    eta = -0.7 * (event_rows.x1 + event_rows.x2 + event_rows.x6) + np.sin(event_rows.x10)
    assert (
        stats.kstest(
            true_model.baseline.cumulative_hazard(event_rows.time) * np.exp(eta), "expon"
        ).pvalue
        > 0.01
    )


def test_true_coefficients_match_thesis():
    def get_true_beta(frame):
        return simulate.truth(frame).beta.tolist()

    assert get_true_beta(simulate.crr(1)) == [-0.7, -0.7, 0, 0, 0, -0.7, 0, 0, 0]
    assert get_true_beta(simulate.crr(2)) == 9 * [0.1]
    assert np.count_nonzero(get_true_beta(simulate.bed(1))) == 12
    wide_beta = get_true_beta(simulate.wide())
    assert wide_beta[:6] == [-0.7, -0.7, 0, 0, -0.5, -0.5]
    assert wide_beta == 10 * wide_beta[:20]
    assert np.count_nonzero(wide_beta) == 100


@settings(max_examples=25)
@given(st.sampled_from(list(DESIGNS)), st.integers(20, 60), st.integers(0, 2**32))
def test_seeded_simulation_is_reproducible_and_valid(name, n, seed):
    frame = DESIGNS[name](n=n, seed=seed)
    pd.testing.assert_frame_equal(frame, DESIGNS[name](n=n, seed=seed))
    assert len(frame) == n and np.isfinite(frame).all(axis=None) and (frame.time > 0).all()
    assert simulate.truth(frame.head(5)).predictor(frame).shape == (n,)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (partial(simulate.bed, 5), r"error=5 .* \[1, 2, 3, 4\]"),
        (partial(simulate.crr, True), "model=True"),
        (partial(simulate.crr, 1, 0), "n=0"),
        (partial(simulate.wide, 2.5), r"p=2\.5"),
        (partial(simulate.bed, 1, censoring=25), "censoring=25"),
        (partial(simulate.bed, 1, censoring=0.95, seed=1), "less censoring"),
        (partial(simulate.wide, 10**6, 10**6), "above the limit"),
        (partial(simulate.truth, pd.DataFrame({"time": [1]})), "simulation design"),
    ],
)
def test_invalid_argument_raises_data_error(invalid_call, message):
    with pytest.raises(bs.DataError, match=message):
        invalid_call()
