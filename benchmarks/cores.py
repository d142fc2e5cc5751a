"""Measure the wall time of four chains on one core and on several, with default BLAS threads."""

import argparse
import time
from functools import partial

import numpy as np

from benchmarks import bayessurv_sampler, workloads
from benchmarks.harness import (
    measure_wall_time,
    print_environment,
    print_header,
    print_row,
    run_in_subprocess,
)

WORKLOADS = ["pbc-lasso-pl", "pbc-nmig-fl", "pbc-splines-pl", "leuk-fl", "pbc-pgm", "wide-lasso-pl"]


def measure_fit(name, cores, draws):
    """Return the wall time, the mean number of busy cores, and the draws of beta."""
    fitter = bayessurv_sampler.build_fitter(workloads.load_workload(name))
    bayessurv_sampler.compile_fitter(fitter)
    start = time.process_time()
    seconds, result = measure_wall_time(
        partial(fitter, cores=cores, draws=draws, seed=1, progressbar=False)
    )
    return seconds, (time.process_time() - start) / seconds, result.posterior["beta"].values


def main():
    parser = argparse.ArgumentParser("python -m benchmarks cores", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=workloads.NAMES, default=WORKLOADS)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--draws", type=int, default=5000)
    options = parser.parse_args()

    print_environment()
    columns = [
        f"{quantity}, {core_count} {'core' if core_count == 1 else 'cores'}"
        for core_count in (1, options.cores)
        for quantity in ("Seconds", "Busy cores")
    ]
    print_header("Cores", "Workload", *columns, "Speed-up", "Same draws")
    for name in options.workloads:
        serial, parallel = (
            run_in_subprocess(measure_fit, name, cores, options.draws, environment={})
            for cores in (1, options.cores)
        )
        draws_match = "yes" if np.array_equal(serial[2], parallel[2]) else "NO"
        print_row(name, *serial[:2], *parallel[:2], serial[0] / parallel[0], draws_match)
