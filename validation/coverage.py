"""Coverage of 95% intervals for survival probabilities and a difference in RMST.

The true model is Weibull, which is both a proportional hazards and an accelerated failure time
model, so every backend approximates it and none matches it exactly. Each data set has 200
subjects, about 30% censored.
"""

import re
import warnings

import numpy as np
import pandas as pd
from scipy.integrate import quad

import bayessurv as bs

DEFAULT_SIZE = 1000

_BACKENDS = {"cox_pl": bs.bcoxpl, "cox_fl": bs.bcoxfl, "aft_pgm": bs.baftpgm, "aft_gg": bs.baftgg}
_SUBJECT_COUNT, _SHAPE, _SLOPE, _TREATMENT_EFFECT = 200, 1.5, 0.6, -0.5
_PATIENT, _TIMES, _HORIZON = {"x": 0.5, "arm": 1}, np.array([0.4, 0.9, 1.4]), 1.5
_POPULATION = pd.DataFrame({"x": np.linspace(-1.5, 1.5, 7)})
_MIN_COVERAGE, _MAX_COVERAGE = 0.92, 0.98


def _compute_true_survival(time, x, arm):
    return np.exp(-(time**_SHAPE) * np.exp(_SLOPE * x + _TREATMENT_EFFECT * arm))


def _compute_true_rmst(arm):
    return quad(lambda t: _compute_true_survival(t, _POPULATION.x, arm).mean(), 0, _HORIZON)[0]


def _simulate_data(seed):
    rng = np.random.default_rng(seed)
    x, arm = rng.standard_normal(_SUBJECT_COUNT), np.arange(_SUBJECT_COUNT) % 2
    event_time = (
        rng.exponential(size=_SUBJECT_COUNT) / -np.log(_compute_true_survival(1.0, x, arm))
    ) ** (1 / _SHAPE)
    censoring_time = rng.uniform(0.3, 3.2, _SUBJECT_COUNT)
    return pd.DataFrame(
        {
            "t": np.minimum(event_time, censoring_time),
            "d": event_time < censoring_time,
            "x": x,
            "arm": arm,
        }
    )


def _compute_intervals(function, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bs.ConvergenceWarning)
        sampler_options = {
            "chains": 2,
            "draws": 500,
            "tune": 250,
            "cores": 1,
            "log_likelihood": False,
        }
        fit = function("Surv(t, d) ~ x + arm", _simulate_data(seed), seed=seed, **sampler_options)
    rmst = bs.contrast(fit, {"arm": [0, 1]}, times=_HORIZON, newdata=_POPULATION)
    tables = bs.predict(fit, _PATIENT, times=_TIMES), rmst[rmst.quantity == "difference"]
    return pd.concat(tables)[["lower", "upper"]].to_numpy()


def run_study(size, only=""):
    truth = np.append(
        _compute_true_survival(_TIMES, **_PATIENT), _compute_true_rmst(1) - _compute_true_rmst(0)
    )
    names = [*(f"S({t:g})" for t in _TIMES), "RMST difference"]
    print(f"| Backend | {' | '.join(names)} |\n|---|{'---|' * len(names)}")
    passed = True
    for backend, function in _BACKENDS.items():
        if re.search(only, backend):
            intervals = np.array([_compute_intervals(function, seed) for seed in range(size)])
            coverage = ((intervals[..., 0] <= truth) & (truth <= intervals[..., 1])).mean(axis=0)
            print(
                f"| {backend} | {' | '.join(f'{proportion:.1%}' for proportion in coverage)} |",
                flush=True,
            )
            passed &= bool(((coverage >= _MIN_COVERAGE) & (coverage <= _MAX_COVERAGE)).all())
    print(f"\nThe Monte Carlo error of each is about {np.sqrt(0.95 * 0.05 / size):.1%}.")
    return passed
