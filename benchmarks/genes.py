"""Measure time, peak memory and convergence of default fits on DLBCL (240 rows, 7,399 genes)."""

import argparse
import time
import warnings
from functools import partial

import bayessurv as bs
from bayessurv.storage.fit_view import FitView
from benchmarks import bayessurv_sampler
from benchmarks.harness import (
    measure_wall_time,
    print_environment,
    print_header,
    print_row,
    run_in_subprocess,
)
from benchmarks.scaling import BYTES_PER_MB, get_peak_memory
from validation.expression import PRIORS, load_dataset


def measure_fit(prior):
    genes, outcome = load_dataset("DLBCL")
    fitter = partial(bs.bcoxpl, f"Surv(time, event) ~ {prior}(.)", genes.join(outcome))
    bayessurv_sampler.compile_fitter(fitter)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        seconds, result = measure_wall_time(partial(fitter, seed=1, progressbar=False))
    run = FitView(result).run
    return (
        seconds,
        time.process_time() - start,
        get_peak_memory() / BYTES_PER_MB,
        1000 * run.thin,
        run.message,
    )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks genes", description=__doc__)
    parser.add_argument("--priors", nargs="+", choices=PRIORS, default=PRIORS)
    print_environment()
    print_header("DLBCL", "Prior", "Seconds", "CPU seconds", "Peak MB", "Iterations", "Verdict")
    for prior in parser.parse_args().priors:
        print_row(prior, *run_in_subprocess(measure_fit, prior, environment={}))
