"""Coverage of the pointwise 95% bands of `ps` for effects of a log-normal covariate.

Each data set has 400 subjects, about 25% censored. The true curve is centred over the rows, as the
estimate is. The bands are evaluated at 50 evenly spaced quantiles of the covariate, and at three in
each tail.
"""

import re

import numpy as np
import pandas as pd

import bayessurv as bs
from validation.reporting import fit_short_chain, print_row

DEFAULT_SIZE = 100
MIN_COVERAGE = 0.9

_SUBJECT_COUNT, _LOG_SD = 400, 1.5
EFFECTS = {
    "logarithmic": lambda x: np.log(x) / 2,
    "saturating": lambda x: 2 * x / (1 + x),
    "threshold, hinge": lambda x: 0.7 * np.log(np.maximum(x, 1)),
    "threshold, step": lambda x: 1.0 * (x > 1),
    "linear": lambda x: x / 20,
}
_PROBABILITIES = {
    "All": (np.arange(50) + 0.5) / 50,
    "Lower tail": np.array([0.01, 0.025, 0.05]),
    "Upper tail": np.array([0.95, 0.975, 0.99]),
}


def evaluate_bands(compute_effect, knots, seed):
    """Return the coverage in each region of `_PROBABILITIES`, and the mean squared error."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, _LOG_SD, _SUBJECT_COUNT)
    centre = compute_effect(x).mean()
    event_time = rng.exponential(np.exp(centre - compute_effect(x)))
    censoring_time = rng.exponential(3.5, _SUBJECT_COUNT)
    data = pd.DataFrame(
        {"t": np.minimum(event_time, censoring_time), "d": event_time < censoring_time, "x": x}
    )
    formula = f"Surv(t, d) ~ ps(x, knots={knots!r})"
    fit = fit_short_chain(bs.bcoxpl, formula, data, seed, draws=1000)
    regions = np.repeat(list(_PROBABILITIES), list(map(len, _PROBABILITIES.values())))
    band = bs.effect(fit, "x", at=np.quantile(x, np.concatenate(list(_PROBABILITIES.values()))))
    truth = compute_effect(band["x"]) - centre
    is_covered = (band["lower"] <= truth) & (truth <= band["upper"])
    squared_error = ((band["mean"] - truth)[regions == "All"] ** 2).mean()
    return [*(is_covered[regions == name].mean() for name in _PROBABILITIES), squared_error]


def run_study(size, only=""):
    print_row("Effect", "Knots", *_PROBABILITIES, "RMSE", header=True)
    passed = True
    for name, compute_effect in EFFECTS.items():
        for knots in ("adaptive", "equidistant"):
            if re.search(only, f"{name} {knots}"):
                results = [evaluate_bands(compute_effect, knots, seed) for seed in range(size)]
                *coverage, squared_error = np.mean(results, axis=0)
                cells = (f"{proportion:.1%}" for proportion in coverage)
                print_row(name, knots, *cells, f"{np.sqrt(squared_error):.3f}")
                passed &= knots != "adaptive" or bool(min(coverage) >= MIN_COVERAGE)
    return passed
