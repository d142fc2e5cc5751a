"""Benchmark baftgg against a Polya urn sampler, under heavy censoring, and by row count."""

import argparse
import time
import warnings

import arviz as az
import numpy as np
import pandas as pd

import bayessurv as bs
from benchmarks import gg_urn
from benchmarks.harness import print_environment, print_header, print_row, run_in_subprocess
from validation.slides import build_lung_prior, read_lung_data

TARGET_SPEEDUP = 30
CHAINS = 4


def simulate_lung_trial():
    """Simulate 121 patients in two arms, 20% censored, with times in thousands of days."""
    rng = np.random.default_rng(1)
    arm, age = np.arange(121) % 2, rng.normal(62, 8, 121).round()
    event_time = 1.9 * np.exp(-0.42 * arm - 0.016 * age + 0.4 * rng.logistic(size=121))
    censoring_time = rng.uniform(0.5, 2, 121)
    return pd.DataFrame(
        {
            "time": event_time.clip(max=censoring_time),
            "event": event_time <= censoring_time,
            "arm": arm,
            "age": age,
        }
    )


def simulate_trimodal_data(row_count, censored_fraction):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(row_count, 10))).rename(columns=lambda j: f"x{j + 1}")
    event_time = bs.simulate.gamma_mixture(row_count, seed=2)["time"] * np.exp(
        (data["x1"] - data["x2"]) / 2
    )
    censoring_time = rng.exponential(size=row_count)
    censoring_time *= np.quantile(event_time / censoring_time, 1 - censored_fraction)
    return data.assign(
        time=np.minimum(event_time, censoring_time), event=event_time <= censoring_time
    )


def run_baftgg(formula, data, options):
    """Return the CPU seconds of a call, excluding compilation, and the draws of beta and K."""
    with warnings.catch_warnings(action="ignore"):
        bs.baftgg(formula, data.head(100), draws=10, tune=10, error=options.get("error"))
        start = time.process_time()
        fit = bs.baftgg(formula, data, chains=CHAINS, cores=1, seed=1, progressbar=False, **options)
    posterior = fit.posterior
    return time.process_time() - start, posterior["beta"].values, posterior["clusters"].values


def run_urn_sampler(data, draws):
    covariates = data[["arm", "age"]].to_numpy(float)
    data_arrays = np.log(data["time"].to_numpy()), data["event"].to_numpy(bool), covariates
    data_arrays += (np.array([True, False]),)
    gg_urn.run_chain(*data_arrays, gg_urn.build_prior(len(data), 1.0), 1, 1, 0)
    start = time.process_time()
    prior = gg_urn.build_prior(len(data), 1.0)
    samples = np.array(
        [gg_urn.run_chain(*data_arrays, prior, draws // 15, draws, seed) for seed in range(CHAINS)]
    )
    return time.process_time() - start, -samples[..., :2], samples[..., 3]


def compute_diagnostics(seconds, beta, clusters):
    """Return the minimum ESS per second of beta, that of K, and the maximum R-hat of beta."""
    columns = np.moveaxis(beta, -1, 0)
    ess, r_hat = ([float(diagnostic(x)) for x in columns] for diagnostic in (az.ess, az.rhat))
    return min(ess) / seconds, float(az.ess(clusters)) / seconds, max(r_hat)


def compare_samplers(data, draws):
    """Print both samplers' results; return whether they agree and `TARGET_SPEEDUP` is met."""
    options = {"error": build_lung_prior(), "draws": draws // 10}
    runs = {
        "urn": run_in_subprocess(run_urn_sampler, data, draws),
        "baftgg": run_in_subprocess(run_baftgg, "Surv(time, event) ~ arm + age", data, options),
    }
    diagnostics = {name: compute_diagnostics(*run) for name, run in runs.items()}
    columns = "CPU s", "ESS/s, beta", "ESS/s, K", "R-hat", "alpha, arm", "alpha, age"
    print_header("The slides' model", "Sampler", *columns)
    for name, (seconds, beta, _) in runs.items():
        alphas = (f"{value:.4f}" for value in np.exp(-beta).mean(axis=(0, 1)))
        print_row(name, seconds, *diagnostics[name][:2], f"{diagnostics[name][2]:.3f}", *alphas)
    urn_beta, baftgg_beta = (np.moveaxis(run[1], -1, 0) for run in runs.values())
    max_z_score = max(
        abs(x.mean() - y.mean()) / np.hypot(*(np.asarray(az.mcse(z)).item() for z in (x, y)))
        for x, y in zip(urn_beta, baftgg_beta, strict=True)
    )
    speedup = diagnostics["baftgg"][0] / diagnostics["urn"][0]
    print(
        f"\nRatio {speedup:.1f} (target {TARGET_SPEEDUP}). "
        f"The means are {max_z_score:.1f} standard errors apart."
    )
    return speedup >= TARGET_SPEEDUP and max_z_score < 4


def main():
    parser = argparse.ArgumentParser("python -m benchmarks gg", description=__doc__)
    parser.add_argument("--lung", help="the small-cell lung cancer data: time, event, arm, age")
    parser.add_argument("--draws", type=int, default=150_000, help="urn draws per chain")
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 10_000, 100_000])
    options = parser.parse_args()

    print_environment()
    passed = compare_samplers(
        read_lung_data(options.lung) if options.lung else simulate_lung_trial(), options.draws
    )
    formula = "Surv(time, event) ~ " + " + ".join(f"x{j + 1}" for j in range(10))
    columns = "Censored", "CPU s", "ESS/s, beta", "ESS/s, K", "R-hat"
    print_header("Default fits of 500 rows with three modes", *columns)
    for censored_fraction in (0.2, 0.8):
        run = run_in_subprocess(
            run_baftgg, formula, simulate_trimodal_data(500, censored_fraction), {}
        )
        diagnostics = compute_diagnostics(*run)
        print_row(f"{censored_fraction:.0%}", run[0], *diagnostics[:2], f"{diagnostics[2]:.3f}")
    print_header("The cost of an iteration", "Rows", "Clusters", "Nanoseconds a row")
    for row_count in options.rows:
        iteration_count = max(10**6 // row_count, 50)
        settings = {"tune": iteration_count, "draws": iteration_count, "log_likelihood": False}
        seconds, _, clusters = run_in_subprocess(
            run_baftgg, formula, simulate_trimodal_data(row_count, 0.2), settings
        )
        print_row(
            row_count,
            float(clusters.mean()),
            1e9 * seconds / (2 * CHAINS * iteration_count * row_count),
        )
    return int(not passed)
