"""Measure time and peak memory by number of rows, columns and frailty levels, against lifelines."""

import argparse
import resource
import sys
import warnings
from functools import partial

import numpy as np

import bayessurv as bs
from benchmarks import bayessurv_sampler
from benchmarks.harness import (
    measure_wall_time,
    print_environment,
    print_header,
    print_row,
    run_in_subprocess,
)
from benchmarks.workloads import simulate_exponential_data

BYTES_PER_MB = 2**20


def build_rows_case(row_count):
    return ".", simulate_exponential_data(row_count, np.linspace(-0.5, 0.5, 20))


def build_columns_case(column_count):
    beta = np.zeros(column_count)
    beta[:5] = 1
    return f"nmig(x1:x{column_count})", simulate_exponential_data(250, beta)


def build_levels_case(level_count):
    """Simulate five rows per level, with a log frailty of sd 0.5."""
    data = simulate_exponential_data(5 * level_count, np.array([0.5, -0.5]))
    data["id"] = np.arange(5 * level_count) // 5
    frailty = np.random.default_rng(2).normal(0, 0.5, level_count)
    data["time"] *= np.exp(-frailty[data["id"]])
    return "x1 + x2 + (1 | id)", data


CASES = {"rows": build_rows_case, "columns": build_columns_case, "levels": build_levels_case}
SIZES = {
    "rows": [100_000, 1_000_000],
    "columns": [500, 5000, 50_000],
    "levels": [1000, 10_000, 100_000],
}


def get_peak_memory():
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit


def measure_cost(function, data):
    """Return (wall time, increase in peak memory, size of `data`) and the result of `function`."""
    initial_peak = get_peak_memory()
    seconds, result = measure_wall_time(function)
    return (
        seconds,
        (get_peak_memory() - initial_peak) / BYTES_PER_MB,
        data.memory_usage().sum() / BYTES_PER_MB,
    ), result


def build_case_fitter(fitter_name, case, size):
    terms, data = CASES[case](size)
    return partial(getattr(bs, fitter_name), f"Surv(time, event) ~ {terms}", data), data


def compile_case(fitter_name, case):
    bayessurv_sampler.compile_fitter(build_case_fitter(fitter_name, case, 100)[0])


def measure_bayessurv(fitter_name, case, size, settings):
    compile_case(fitter_name, case)
    fitter, data = build_case_fitter(fitter_name, case, size)
    if settings:  # a fixed-length run is not expected to converge
        warnings.simplefilter("ignore", bs.ConvergenceWarning)
    measurements, result = measure_cost(
        partial(fitter, seed=1, progressbar=False, **settings), data
    )
    return *measurements, float(result.sample_stats["n_steps"].mean())


def measure_lifelines(row_count):
    from lifelines import CoxPHFitter

    _, data = build_rows_case(row_count)
    return measure_cost(partial(CoxPHFitter().fit, data, "time", "event"), data)[0]


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks scaling", description=__doc__)
    for case, sizes in SIZES.items():
        parser.add_argument(f"--{case}", nargs="*", type=int, default=sizes, help="empty to skip")
    parser.add_argument(
        "--fitter", default="bcoxpl", choices=["bcoxpl", "bcoxfl", "baftpgm", "baftgg"]
    )
    parser.add_argument("--draws", type=int, default=100, help="also the warm-up length")
    return parser.parse_args()


def main():
    options = parse_arguments()
    fixed_length = {"draws": options.draws, "tune": options.draws}
    run_isolated = partial(run_in_subprocess, environment={})
    print_environment(*["lifelines"] * bool(options.rows))
    column_names = ["Seconds", "Added MB", "Data MB"]
    print_header("Fixed-length runs", "Dimension", "Size", *column_names, "Gradients per draw")
    for case in CASES:
        for size in getattr(options, case):
            run_isolated(compile_case, options.fitter, case)  # exclude compilation from the peak
            print_row(
                case,
                size,
                *run_isolated(measure_bayessurv, options.fitter, case, size, fixed_length),
            )
    print_header("A default fit, and one point estimate", "Rows", "Fit", *column_names)
    for size in options.rows:
        print_row(
            size,
            options.fitter,
            *run_isolated(measure_bayessurv, options.fitter, "rows", size, {})[:3],
        )
        print_row(size, "lifelines", *run_isolated(measure_lifelines, size))
