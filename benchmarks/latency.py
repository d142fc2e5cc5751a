"""Measure the latency of the PBC lasso fit: warm, in a new process, and with an empty cache."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

from benchmarks import bayessurv_sampler, sampling, summaries, workloads
from benchmarks.harness import (
    measure_wall_time,
    print_environment,
    print_header,
    print_row,
    run_in_subprocess,
)

WORKLOAD = "pbc-lasso-pl"
COLD_START_CODE = """
import bayessurv as bs
pbc = bs.datasets.load("pbc").dropna()
bs.bcoxpl("Surv(time, status == 2) ~ lasso(between(trt, stage))", pbc, seed=1)
"""


def measure_median_time(function, repeats):
    function()  # fills the caches of Numba, Python and the disk
    return statistics.median(measure_wall_time(function)[0] for _ in range(repeats))


def measure_default_fit(repeats):
    """Return the wall time and the minimum ESS of a fit with default sampler options."""
    workload = workloads.load_workload(WORKLOAD)
    fitter = bayessurv_sampler.build_fitter(workload)
    table = summaries.summarise_draws(
        bayessurv_sampler.extract_named_draws(workload, fitter(seed=1))
    )
    return measure_median_time(lambda: fitter(seed=1), repeats), summaries.compute_min_ess(
        table
    ).min()


def build_script_runner(code, **environment):
    command = [sys.executable, "-W", "ignore", "-c", code]
    return lambda: subprocess.run(command, check=True, env=os.environ | environment)


def estimate_time_to_ess(ess, table, cost):
    """Estimate the reference sampler's seconds to compile, warm up and reach `ess`."""
    warmup_fraction = cost["warmup_fraction"]
    sampling_multiple = ess / summaries.compute_min_ess(table).min()
    return cost["compile_s"] + cost["cpu_s"] * (
        warmup_fraction + (1 - warmup_fraction) * sampling_multiple
    )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks latency", description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats

    def print_comparison(label, seconds, reference_label, reference_seconds, target):
        print_row(
            label, seconds, reference_label, reference_seconds, seconds / reference_seconds, target
        )

    print_environment("numpyro", "arviz")
    print_header("Latency", "Case", "Seconds", "Against", "Seconds", "Ratio", "Target")
    table, cost = run_in_subprocess(sampling.measure_sampler, "numpyro", WORKLOAD, {"draws": 5000})
    seconds, ess = run_in_subprocess(measure_default_fit, repeats, environment={})
    reference_label = f"NumPyro, compiling and reaching ESS {ess:,.0f}"
    print_comparison(
        "Default fit, total", seconds, reference_label, estimate_time_to_ess(ess, table, cost), 0.1
    )

    cold_start_seconds = measure_median_time(build_script_runner(COLD_START_CODE), repeats)
    import_seconds = measure_median_time(build_script_runner("import arviz"), repeats)
    print_comparison(
        "New process: import and fit", cold_start_seconds, "`import arviz`", import_seconds, 2
    )

    with tempfile.TemporaryDirectory() as cache_directory:
        empty_cache_seconds, _ = measure_wall_time(
            build_script_runner(COLD_START_CODE, NUMBA_CACHE_DIR=cache_directory)
        )
    print_comparison(
        "Empty cache: extra time",
        empty_cache_seconds - cold_start_seconds,
        "NumPyro compiling",
        cost["compile_s"],
        5,
    )
