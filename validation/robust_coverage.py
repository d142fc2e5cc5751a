"""Coverage of robust 95% intervals under clusters, recurrent events and sampling weights.

In every design the marginal model is Weibull, with a treatment `arm` and a normal covariate `x`.
Dependence, confounding and informative sampling act on the error through a normal copula, so the
true coefficients and curves are known for both a Cox and an AFT model.
"""

import re
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, log_ndtr

import bayessurv as bs
from validation.reporting import fit_short_chain, print_row

DEFAULT_SIZE = 500

_BACKENDS = {"bcoxpl": bs.bcoxpl, "bcoxfl": bs.bcoxfl, "baftpgm": bs.baftpgm}
_SHAPE, _TREATMENT_EFFECT, _SLOPE = 1.5, -0.5, 0.4
_TIMES = np.array([0.5, 1.2])
_POPULATION = pd.DataFrame({"x": [-1.0, 0.0, 1.0]})
_RIDGE_COLUMNS, _RIDGE_SD = [f"g{j}" for j in range(20)], 0.15
_SMOOTH_POINTS = np.linspace(-1.5, 1.5, 7)
_MIN_COVERAGE, _MAX_COVERAGE = 0.92, 0.98


def _build_rows(rng, error, arm, x, extra_effect=0.0, **columns):
    """Return censored Weibull times, which increase with the standard normal `error`."""
    risk = np.exp(_TREATMENT_EFFECT * arm + _SLOPE * x + extra_effect)
    event_time = (-log_ndtr(-error) / risk) ** (1 / _SHAPE)
    end = rng.uniform(0.5, 3.0, len(x))
    response = {"t": np.minimum(event_time, end), "d": event_time < end}
    return pd.DataFrame(response | {"arm": arm, "x": x} | columns)


def _correlate(rng, shared, correlation):
    noise = rng.standard_normal(len(shared))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * noise


def _draw_clusters(rng, cluster_count=100):
    """Return the cluster, error and arm of rows in clusters of 1 to 5, randomised by cluster."""
    cluster = np.repeat(np.arange(cluster_count), rng.integers(1, 6, cluster_count))
    return cluster, _correlate(rng, rng.standard_normal(cluster_count)[cluster], 0.6), cluster % 2


def simulate_clusters(rng, function, cluster_count=100):
    cluster, error, arm = _draw_clusters(rng, cluster_count)
    data = _build_rows(rng, error, arm, rng.standard_normal(len(arm)), g=cluster)
    return "Surv(t, d) ~ arm + x + cluster(g)", data, {}


def simulate_few_clusters(rng, function):
    return simulate_clusters(rng, function, cluster_count=24)


def simulate_recurrent_events(rng, function, subject_count=120):
    """A Poisson process with a gamma frailty of variance 0.7; for an AFT model, three gap times."""
    arm, x = np.arange(subject_count) % 2, rng.standard_normal(subject_count)
    if function is bs.baftpgm:
        subject = np.repeat(np.arange(subject_count), 3)
        error = _correlate(rng, rng.standard_normal(subject_count)[subject], 0.6)
        data = _build_rows(rng, error, arm[subject], x[subject], id=subject)
        return "Surv(t, d) ~ arm + x", data, {"id": "id"}
    end = rng.uniform(1.0, 2.0, subject_count)
    rate = rng.gamma(1 / 0.7, 0.7, subject_count) * np.exp(_TREATMENT_EFFECT * arm + _SLOPE * x)
    subject = np.repeat(np.arange(subject_count), rng.poisson(rate * end**_SHAPE) + 1)
    is_event = np.diff(subject, append=-1) == 0
    stop = end[subject] * np.where(is_event, rng.random(len(subject)) ** (1 / _SHAPE), 1.0)
    stop = stop[np.lexsort((stop, subject))]
    start = np.where(np.roll(is_event, 1), np.roll(stop, 1), 0.0)
    columns = {"s": start, "t": stop, "d": is_event, "arm": arm[subject], "x": x[subject]}
    return "Surv(s, t, d) ~ arm + x", pd.DataFrame(columns | {"id": subject}), {"id": "id"}


def simulate_propensity_weights(rng, function, row_count=400):
    """An omitted confounder sets the probability of treatment, between 0.1 and 0.7."""
    confounder, x = rng.standard_normal((2, row_count))
    propensity = 0.1 + 0.6 * expit(2 * confounder - 1)
    arm = (rng.random(row_count) < propensity) * 1
    weight = 1 / np.where(arm, propensity, 1 - propensity)
    data = _build_rows(rng, _correlate(rng, confounder, 0.4), arm, x, w=weight)
    return "Surv(t, d) ~ arm + x", data, {"weights": "w"}


def simulate_survey_weights(rng, function, population_size=1600):
    """Subjects with a poor prognosis are sampled up to five times as often."""
    prognosis, x = rng.standard_normal((2, population_size))
    probability = 0.09 + 0.36 * expit(-2 * prognosis)
    arm, error = np.arange(population_size) % 2, _correlate(rng, prognosis, 0.4)
    data = _build_rows(rng, error, arm, x, w=100 / probability)
    return "Surv(t, d) ~ arm + x", data[rng.random(population_size) < probability], {"weights": "w"}


def simulate_ridge(rng, function):
    """Clusters with 20 small normal effects. Half of their columns are constant in a cluster."""
    cluster, error, arm = _draw_clusters(rng)
    columns = rng.standard_normal((len(arm), len(_RIDGE_COLUMNS)))
    columns[:, ::2] = columns[cluster, ::2]
    effects = _RIDGE_SD * rng.standard_normal(len(_RIDGE_COLUMNS))
    data = _build_rows(rng, error, arm, rng.standard_normal(len(arm)), columns @ effects, g=cluster)
    data = data.join(pd.DataFrame(columns, columns=_RIDGE_COLUMNS))
    data.attrs["effects"] = effects.tolist()
    return "Surv(t, d) ~ arm + x + ridge(g0:g19) + cluster(g)", data, {}


def simulate_smooth(rng, function):
    """Clusters with a sine effect of a uniform covariate that is constant in a cluster."""
    cluster, error, arm = _draw_clusters(rng)
    z = rng.uniform(-2, 2, len(arm))[cluster]
    x = rng.standard_normal(len(arm))
    data = _build_rows(rng, error, arm, x, _compute_smooth_effect(z), g=cluster, z=z)
    return "Surv(t, d) ~ arm + x + ps(z) + cluster(g)", data, {}


def _compute_smooth_effect(z):
    return 0.5 * np.sin(1.5 * z)


_CASES = [
    (name, simulate, backend)
    for name, simulate, backends in (
        ("clusters", simulate_clusters, _BACKENDS),
        ("recurrent events", simulate_recurrent_events, _BACKENDS),
        ("propensity weights", simulate_propensity_weights, _BACKENDS),
        ("survey weights", simulate_survey_weights, _BACKENDS),
        ("24 clusters", simulate_few_clusters, ["bcoxpl"]),
        ("ridge, clusters", simulate_ridge, ["bcoxpl"]),
        ("smooth, clusters", simulate_smooth, ["bcoxpl"]),
    )
    for backend in backends
]


def _compute_true_survival(time, arm, x):
    return np.exp(-(time**_SHAPE) * np.exp(_TREATMENT_EFFECT * arm + _SLOPE * x))


def _is_covered(draws, truth):
    lower, upper = np.quantile(np.reshape(draws, (-1, np.size(truth))), [0.025, 0.975], axis=0)
    return (lower <= truth) & (truth <= upper)


def _compute_coverage(simulate, function, seed):
    """Return whether each interval covers, or for a penalised term the fraction that do."""
    formula, data, options = simulate(np.random.default_rng(seed), function)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bs.DataWarning)  # few clusters
        fit = fit_short_chain(
            function,
            formula,
            data,
            seed,
            draws=500 if function is bs.baftpgm else 2000,
            tune=100,
            cores=1,
            **options,
        )
    reference = dict.fromkeys(data.columns.intersection([*_RIDGE_COLUMNS, "z"]), 0.0)
    beta = fit.posterior["beta"].to_numpy()[0] * (-_SHAPE if function is bs.baftpgm else 1)
    population = _POPULATION.assign(**reference)
    curves = bs.contrast(fit, {"arm": [0, 1]}, "survival", _TIMES, newdata=population, draws=True)
    term_coverage = np.nan
    if "effects" in data.attrs:
        term_coverage = _is_covered(beta[:, 2:], data.attrs["effects"]).mean()
    elif "z" in data:
        points = pd.DataFrame({"arm": 0, "x": 0.0, "z": np.append(data.z, _SMOOTH_POINTS)})
        eta = bs.predict(fit, points, "lp", draws=True).to_numpy().reshape(-1, len(points))
        eta = np.column_stack([eta.T, _compute_smooth_effect(points.z)])
        eta = (eta[len(data) :] - eta[: len(data)].mean(axis=0)).T
        term_coverage = _is_covered(eta[:-1], eta[-1]).mean()
    truth = np.array(
        [
            [_compute_true_survival(time, arm, _POPULATION.x).mean() for time in _TIMES]
            for arm in (0, 1)
        ]
    )
    return np.hstack(
        [
            _is_covered(beta[:, :2], [_TREATMENT_EFFECT, _SLOPE]),
            _is_covered(curves.sel(quantity="value").to_numpy(), truth.ravel()),
            _is_covered(
                curves.sel(quantity="difference", level=1)[..., -1].to_numpy(),
                truth[1, -1] - truth[0, -1],
            ),
            term_coverage,
        ]
    )


def run_study(size, only=""):
    curve_names = [f"S({time:g}), arm {arm}" for arm in (0, 1) for time in _TIMES]
    names = ["`arm`", "`x`", *curve_names, f"Difference in S({_TIMES[-1]:g})", "Penalised term"]
    print_row("Design", "Model", *names, header=True)
    passed = True
    for name, simulate, backend in _CASES:
        if re.search(only, f"{name} {backend}"):
            results = [
                _compute_coverage(simulate, _BACKENDS[backend], seed) for seed in range(size)
            ]
            coverage = np.mean(results, axis=0)
            cells = ("" if np.isnan(value) else f"{100 * value:.1f}" for value in coverage)
            print_row(name, f"`{backend}`", *cells)
            passed &= not ((coverage < _MIN_COVERAGE) | (coverage > _MAX_COVERAGE)).any()
    print(f"\nThe Monte Carlo error of each is about {np.sqrt(0.95 * 0.05 / size):.1%}.")
    return passed
