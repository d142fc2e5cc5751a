"""The disk cache, and the package's effect on other Numba code."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

import bayessurv as bs
from bayessurv.numerics.jit import entry


def double_first(value):
    return 2 * value[0]


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def create_dispatcher():
    """Return a dispatcher with an empty in-memory cache, as in a new process."""
    double_first.__qualname__ = "double_first"
    return entry(double_first)


def count_compilations(argument=(3.0,)):
    dispatcher = create_dispatcher()
    assert dispatcher(argument) == 2 * argument[0]
    return dispatcher.stats.cache_misses.total()


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def flip_middle_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda _: b"",
        lambda content: content[:-100],
        lambda content: bytes(len(content)),
        flip_middle_bit,
    ],
    ids=["empty", "truncated", "zeroed", "flipped bit"],
)
def test_corrupt_cache_file_is_recompiled_and_replaced(cache_directory, corrupt):
    assert [count_compilations(), count_compilations()] == [1, 0]
    (path,) = list_files(cache_directory)
    path.write_bytes(corrupt(path.read_bytes()))
    assert [count_compilations(), count_compilations()] == [1, 0]


def test_full_disk_skips_the_cache_and_leaves_no_file(cache_directory, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    assert [count_compilations(), count_compilations()] == [1, 1]
    assert list_files(cache_directory) == []


def test_no_writable_directory_skips_the_cache(cache_directory, monkeypatch):
    def raise_read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("os.makedirs", raise_read_only)
    assert [count_compilations(), count_compilations()] == [1, 1]


class Pair(NamedTuple):
    first: float
    second: int


def test_file_of_another_signature_is_never_loaded(cache_directory):
    arguments = (3.0,), Pair(4.0, 1)
    assert [count_compilations(argument) for argument in arguments * 2] == [1, 1, 0, 0]
    first, second = list_files(cache_directory)
    first_content = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(first_content)
    assert [count_compilations(argument) for argument in arguments * 2] == [1, 1, 0, 0]


def test_object_mode_blocks_of_other_code_still_compile():
    @numba.njit
    def compute_median(values):
        with numba.objmode(median="float64"):
            median = float(np.median(values.tolist()))
        return median

    assert compute_median(np.arange(5.0)) == 2.0


def test_package_imports_and_compiles_if_numba_drops_a_private_class():
    script = """
import numba.core.caching, numpy as np
del numba.core.caching.CompileResultCacheImpl
import bayessurv
from bayessurv.numerics.convergence_statistics import compute_convergence_statistics
draws = np.random.default_rng(1).normal(size=(4, 1000, 1))
print(compute_convergence_statistics(draws).r_hat[0])
"""
    root = Path(bs.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True)
    assert float(output) == pytest.approx(1.0, abs=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="Requires the XDG cache directory of Linux.")
def test_read_only_install_compiles_concurrently_and_then_loads_from_cache(tmp_path):
    package = tmp_path / "site" / "bayessurv"
    shutil.copytree(Path(bs.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for directory in {path.parent for path in package.rglob("*.py")}:
        (directory / "__pycache__").touch()  # a file blocks the cache, even for root
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "PYTHONP"))}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    script = """
from concurrent.futures import ThreadPoolExecutor
import bayessurv as bs
def fit_model(seed):
    formula = "Surv(time, status) ~ karno + age"
    return bs.bcoxpl(formula, bs.datasets.load("veteran"), seed=seed, draws=50, tune=50)
print([float(f.posterior["beta"].sum()) for f in ThreadPoolExecutor(2).map(fit_model, [1, 2])])
"""

    def run_script(_):
        command = [sys.executable, "-c", script]
        return subprocess.run(
            command, cwd=package.parent, env=environment, capture_output=True, text=True, check=True
        )

    with ThreadPoolExecutor(2) as pool:
        cold = list(pool.map(run_script, range(2)))
    warm = run_script(2)
    assert cold[0].stdout == cold[1].stdout == warm.stdout != ""
    assert any("compiling" in process.stderr for process in cold)
    assert "compiling" not in warm.stderr
