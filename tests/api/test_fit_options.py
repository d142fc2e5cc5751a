"""The keyword arguments that all fitting functions accept."""

from concurrent.futures import InterpreterPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayessurv as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

FORMULA = "Surv(time, status) ~ karno + lasso(age, diagtime)"
FITTERS = [bs.bcoxpl, bs.bcoxfl, bs.baftpgm, bs.baftgg]
VETERAN = bs.datasets.load("veteran")


def fit_model(fitter=bs.bcoxpl, formula=FORMULA, data=VETERAN, **options):
    return fitter(formula, data, **{"seed": 1, "draws": 30, "tune": 50} | options)


def get_beta_draws(fit):
    return fit.posterior["beta"].values


@pytest.mark.parametrize("fitter", FITTERS)
def test_seeded_draws_are_independent_of_cores_and_executor(fitter):
    data, global_rng_state = VETERAN.copy(), np.random.get_state()
    expected = get_beta_draws(fit_model(fitter, data=data, cores=1))
    assert_array_equal(get_beta_draws(fit_model(fitter, cores=3)), expected)
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(get_beta_draws(fit_model(fitter, executor=pool)), expected)
    assert len(set(expected[:, -1, 0])) == 4
    assert not np.array_equal(get_beta_draws(fit_model(fitter, seed=2)), expected)
    np.testing.assert_equal(np.random.get_state(), global_rng_state)
    pd.testing.assert_frame_equal(data, VETERAN)


def test_recorded_seed_reproduces_unseeded_fit():
    unseeded_fit = fit_model(seed=None)
    assert_array_equal(
        get_beta_draws(fit_model(seed=int(unseeded_fit.posterior.attrs["seed"]))),
        get_beta_draws(unseeded_fit),
    )


def test_thin_keeps_every_nth_draw():
    assert_array_equal(
        get_beta_draws(fit_model(draws=10, thin=3)), get_beta_draws(fit_model())[:, 2::3]
    )


def test_max_iter_stops_sampling_with_warning_and_summary_message():
    with pytest.warns(
        bs.ConvergenceWarning, match=r"after 40 iterations.*worst variable.*max_iter"
    ):
        fit = fit_model(draws=None, max_iter=40, chains=2)
    assert get_beta_draws(fit).shape == (2, 40, 3)
    assert "Not converged" in str(bs.summary(fit))


@pytest.mark.parametrize("fitter", FITTERS)
def test_prior_only_samples_from_prior(fitter):
    formula = "Surv(time, status) ~ normal(karno, mean=1, sd=2)"
    options_by_fitter = {bs.bcoxfl: {"baseline": "weibull"}, bs.baftpgm: {"error": "gaussian"}}
    options = options_by_fitter.get(fitter, {})
    draws = get_beta_draws(
        fit_model(fitter, formula, prior_only=True, draws=1000, tune=200, **options)
    )
    assert (draws.mean(), draws.std()) == pytest.approx((1, 2), abs=0.2)
    with pytest.raises(bs.FormulaError, match="flat"):
        fit_model(fitter, "Surv(time, status) ~ flat(karno)", prior_only=True)


def test_init_changes_draws_but_not_posterior_mean():
    init = {"beta": {"karno": 0.05}, "shrinkage": 3.0}
    assert not np.array_equal(get_beta_draws(fit_model(init=init)), get_beta_draws(fit_model()))
    draws = get_beta_draws(fit_model(init=init, draws=500, tune=None))
    assert draws[..., 0].mean() == pytest.approx(-0.0335, abs=0.002)


def test_progressbar_option_controls_stderr_output(capsys):
    fit_model(progressbar=False)
    assert "iterations" not in capsys.readouterr().err
    fit_model(progressbar=True)
    assert "iterations" in capsys.readouterr().err


def test_log_likelihood_is_stored_unless_disabled():
    assert hasattr(fit_model(bs.bcoxfl), "log_likelihood")
    assert not hasattr(fit_model(bs.bcoxfl, log_likelihood=False), "log_likelihood")


def test_formula_resolves_variables_in_caller_scope():
    unit = 10  # noqa: F841
    fit = bs.bcoxpl("Surv(time, status) ~ I(karno / unit)", VETERAN, seed=1, draws=30, tune=50)
    explicit_scope_fit = fit_model(
        formula="Surv(time, status) ~ I(karno / unit)", scope={"unit": 1}
    )
    assert get_beta_draws(fit).mean() == pytest.approx(
        10 * get_beta_draws(explicit_scope_fit).mean(), rel=0.05
    )


def test_fit_stores_input_columns_of_user_function():
    user_function_fit = fit_model(
        formula="Surv(time, status) ~ f(karno, trt)", scope={"f": np.multiply}
    )
    builtin_fit = fit_model(formula="Surv(time, status) ~ I(karno * trt)")
    tables = (
        bs.contrast(fit, {"trt": [1, 2]}, times=[100]) for fit in (user_function_fit, builtin_fit)
    )
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize(
    "options",
    [
        {"draws": 0},
        {"draws": 1.5},
        {"draws": float("inf")},
        {"chains": 10**6},
        {"thin": None},
        {"seed": -1},
        {"cores": "all"},
        {"executor": 4},
        {"missing": "omit"},
        {"log_likelihood": True},
        {"init": {"gamma": 1}},
        {"init": {"beta": [1, 2]}},
        {"init": {"beta": np.inf}},
        {"ties": "exact"},
        {"scope": 3},
        {"iterations": 5},
    ],
    ids=str,
)
def test_error_names_invalid_argument(options):
    (name,) = options
    with pytest.raises((TypeError, ValueError), match=name.replace("_", ".")):
        fit_model(**options)


def test_interpreter_pool_is_rejected():
    with InterpreterPoolExecutor() as pool, pytest.raises(TypeError, match="subinterpreters"):
        bs.bcoxpl("Surv(time, status) ~ karno", VETERAN, executor=pool)
