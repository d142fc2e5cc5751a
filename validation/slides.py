"""The examples of Argiento, Guglielmi and Pievatolo: three gamma modes, and lung cancer.

The small-cell lung cancer data (121 rows of time, event, arm, age) are not bundled: pass --lung.
slides_lung.csv holds the published values, and those of 4 x 150,000 sweeps of a separate sampler.
A value without a tolerance is one that neither sampler reproduces.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayessurv as bs

DEFAULT_SIZE = 5000

PROCESSES = {
    "random": {},
    "inverse Gaussian": {"sigma": 0.5, "eta": 0.001},
    "Dirichlet": {"sigma": 0, "mass": 3.271},
}
_DENSITY_PRIORS = {
    "NGG()": {},
    "conjugate, E(K) = 30": {"sigma_prior": (1, 1), "eta": 1.5, "gamma2": 0.01, "median": 5.67},
    "conjugate, E(K) = 6": {"sigma_prior": (1, 7), "eta": 4.5, "gamma2": 0.01, "median": 5.67},
    "omega2 = 2, E(K) = 30": {"sigma_prior": (1, 1), "eta": 1.5},
    "omega2 = 2, E(K) = 6": {"sigma_prior": (1, 7), "eta": 4.5},
    "omega2 = 2, Dirichlet": {"sigma": 0, "mass": (3.1, 0.2)},
}
_NONCONJUGATE_OPTIONS = {"omega": (1, 2), "gamma2": 0.1, "mean": 6}
_MAX_DISTANCE = {100: 0.35, 1000: 0.12}  # L1; a single gamma has distance 0.5


def build_lung_prior(gamma2=1.0, process="random"):
    """Return the published prior, for times in thousands of days."""
    vague_options = {"center": False, "alpha_prior": (0.001, 0.001)}
    return bs.NGG(gamma2=gamma2, median=2.44, **vague_options, **PROCESSES[process])


def read_lung_data(path):
    return pd.read_csv(path).assign(time=lambda rows: rows["time"] / 1000)


def run_study(size, lung_path=None):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*extrapolates", bs.DataWarning)
        passed = _check_trimodal_example(max(size // 500, 1))
        if lung_path is None:
            print("\nThe lung cancer example needs --lung.")
            return passed
        return _check_lung_example(read_lung_data(lung_path), size) and passed


def _check_trimodal_example(replicate_count):
    times, passed = np.linspace(0.02, 20, 500), True
    print("| Rows | Prior | L1 distance | Band coverage | Clusters |\n" + "|---" * 5 + "|")
    for row_count, max_distance in _MAX_DISTANCE.items():
        for name, prior_options in _DENSITY_PRIORS.items():
            error = bs.NGG(**prior_options, **(_NONCONJUGATE_OPTIONS if "omega2" in name else {}))
            statistics = []
            for seed in range(replicate_count):
                data = bs.simulate.gamma_mixture(row_count, seed=seed)
                fit = bs.baftgg("Surv(time) ~ 1", data, error=error, seed=seed)
                true_density = bs.simulate.truth(data).density(times)
                curve = bs.baseline(fit, kind="density", times=times)
                coverage = (curve["lower"] <= true_density) & (true_density <= curve["upper"])
                distance = np.trapezoid(abs(curve["mean"] - true_density), times)
                statistics.append(
                    [
                        distance,
                        coverage @ true_density / true_density.sum(),
                        fit.posterior["clusters"].mean(),
                    ]
                )
            distance, coverage, clusters = np.mean(statistics, axis=0)
            failed = not distance < max_distance
            cells = f"{distance:.3f}{' FAILED' * failed} | {coverage:.0%} | {clusters:.1f}"
            print(f"| {row_count} | {name} | {cells} |", flush=True)
            passed &= not failed
    return passed


def _check_lung_example(data, draws):
    table, passed = pd.read_csv(Path(__file__).with_name("slides_lung.csv")), True
    print("\n| gamma2 | Process | Quantity | bayessurv | Reference | Source |\n" + "|---" * 6 + "|")
    for (gamma2, process), rows in table.groupby(["gamma2", "process"], sort=False):
        error, thin = build_lung_prior(gamma2, process), 20 if gamma2 == 1 else 40
        formula = "Surv(time, event) ~ arm + age"
        estimates = _compute_statistics(
            bs.baftgg(formula, data, error=error, draws=draws, thin=thin, seed=1)
        )
        for row in rows.itertuples():
            failed = bool(abs(estimates[row.quantity] - row.value) > row.tolerance)
            tolerance_text = (
                "(not reproduced)" if np.isnan(row.tolerance) else f"± {row.tolerance:g}"
            )
            cells = (
                f"{estimates[row.quantity]:.5g}{' FAILED' * failed} "
                f"| {row.value:g} {tolerance_text}"
            )
            print(f"| {gamma2:g} | {process} | {row.quantity} | {cells} | {row.source} |")
            passed &= not failed
    return passed


def _compute_statistics(fit):
    posterior = fit.posterior
    statistics = {
        "posterior_mean_K": float(posterior["clusters"].mean()),
        "fit_index": bs.fit_index(fit),
        "elpd_loo": bs.criteria(fit)["elpd_loo"],
    }
    if "discount" in posterior:
        statistics["sigma_mean"] = float(posterior["discount"].mean())
    for name in ("arm", "age"):
        alpha = np.exp(-posterior["beta"].sel(coef=name).to_numpy())
        statistics[f"alpha_{name}_mean"] = alpha.mean()
        statistics[f"alpha_{name}_q05"], statistics[f"alpha_{name}_q95"] = np.quantile(
            alpha, [0.05, 0.95]
        )
    for row in bs.predict(
        fit, pd.DataFrame({"arm": [0, 1], "age": 60}), times=[0.5, 2]
    ).itertuples():
        statistics[f"survival_arm{row.row}_at_{row.time:g}"] = row.mean
    return statistics
