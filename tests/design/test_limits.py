"""Input that exceeds a limit is rejected before expansion or allocation."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayessurv import DataError, FormulaError, limits

COLUMN_NAMES = [f"x{j}" for j in range(60)]


@pytest.fixture(scope="module")
def wide_data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(5000, 60)), columns=COLUMN_NAMES)
    return frame.assign(t=rng.exponential(size=5000), d=1, id=np.arange(5000))


OVERSIZED_FORMULAS = {
    "length": "x1 + " * 500_000 + "x1",
    "parentheses": "(" * 5000 + "x1" + ")" * 5000,
    "nested calls": "log(" * 5000 + "x1" + ")" * 5000,
    "unary operators": "-" * 5000 + "x1",
    "operator chain": "x1" + " / x2" * 5000,
    "interactions": " * ".join(COLUMN_NAMES[:24]),
    "power": f"({' + '.join(COLUMN_NAMES)})^9",
    "large exponent": "(x1 + x2 + x3)^999999999",
    "shrinkage interactions": f"lasso({' * '.join(COLUMN_NAMES[:24])})",
    "shrinkage power": "lasso((x0:x59)^30)",
    "levels": "C(id)",
    "crossed levels": "lasso(C(id) * C(x1))",
    "basis size": "ps(x1, k=1000000000)",
    "tensor product": "te(x1, x2, k=100)",
    "random walk": "rw(x1)",
}


@pytest.mark.parametrize("case", OVERSIZED_FORMULAS)
def test_formula_exceeding_limit_is_rejected(build_model, wide_data, case):
    with pytest.raises(FormulaError, match=r"limit|more than|to 200"):
        build_model(OVERSIZED_FORMULAS[case], wide_data)


def test_large_column_range_is_not_materialised(build_model, wide_data):
    with pytest.raises(DataError, match="'x60'"):
        build_model("lasso(x1:x999999999999)", wide_data)


@pytest.mark.parametrize("right_side", ["ridge(C(id))", "C(id %% 1000)"])
def test_oversized_matrix_is_rejected_before_allocation(
    build_model, wide_data, monkeypatch, right_side
):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**25)
    tracemalloc.start()
    with pytest.raises(DataError, match="MAX_BYTES"):
        build_model(right_side, wide_data)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**24


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_address_space_limit_lowers_memory_limit():
    script = """
import resource, bayessurv as bs
veteran = bs.datasets.load("veteran")  # before the limit: Arrow reserves unused address space
used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 2**30,) * 2)
bs.bcoxpl("Surv(time, status) ~ karno", veteran, draws=10_000_000)
"""
    project_root = Path(__file__).parents[2]
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=project_root, capture_output=True, text=True
    )
    assert "DataError: Keeping 4 x 10,000,000 draws" in process.stderr
    assert "the memory limit of this process" in process.stderr
