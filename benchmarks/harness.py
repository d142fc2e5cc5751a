"""Process isolation, timing and Markdown output for the benchmarks."""

import os
import platform
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from unittest.mock import patch

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS NUMBA_NUM_THREADS PJRT_NPROC"
)
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(_THREAD_VARIABLES.split(), "1") | {
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false"
}


def run_in_subprocess(function, *arguments, environment=SINGLE_THREAD_ENVIRONMENT):
    with (
        patch.dict(os.environ, environment),
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        return pool.submit(function, *arguments).result()


def measure_wall_time(function):
    """Return the wall time of `function()` in seconds, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def _format_cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value).replace("|", r"\|")


def print_row(*cells):
    """Print a table row and flush it, because a table can take many minutes."""
    print("| " + " | ".join(map(_format_cell, cells)) + " |", flush=True)


def print_header(title, *columns):
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_environment(*packages):
    versions = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", *packages))
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{system}; Python {platform.python_version()}, {versions}")
