"""Chains, cross-validation folds and paths on executors."""

import math
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from numpy.testing import assert_array_equal

import bayessurv as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        distributed = pytest.importorskip("distributed")
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
        with (
            distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
            cluster.get_client() as client,
        ):
            yield client
    elif request.param == "processes":
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        with ThreadPoolExecutor(2) as pool:
            yield pool


def test_executor_propagates_same_warnings_as_serial_run(
    executor, simulate_exponential, short_run_options
):
    data, formula = simulate_exponential(60), "Surv(t, d) ~ x + separated"
    data["separated"] = 1 - data["d"]

    def record_warnings(**options):
        with pytest.warns((bs.ConvergenceWarning, bs.PriorWarning)) as caught:
            bs.cross_validate(
                bs.bcoxpl, formula, data, 3, **short_run_options | {"draws": 60} | options
            )
        return [(warning.category, str(warning.message), warning.filename) for warning in caught]

    actual = record_warnings(executor=executor)
    assert actual == record_warnings()
    assert {bs.ConvergenceWarning, bs.PriorWarning} <= {category for category, _, _ in actual}


def test_executor_results_match_serial_run(
    executor, simulate_exponential, short_run_options, monkeypatch
):
    # A lock cannot be pickled, so only the variables that the formula uses may be sent to workers.
    scope = {"lock": threading.Lock(), "x": threading, "math": math, "limit": 0.5}
    data, options = simulate_exponential(80), short_run_options | {"scope": scope, "draws": 20}
    formula = "Surv(t, d) ~ I(noise > limit * math.pi) + lasso(x, z)"
    is_in_process = executor.submit(os.getpid).result() == os.getpid()
    assert is_in_process == isinstance(executor, ThreadPoolExecutor)
    monkeypatch.setattr(executor, "submit", Mock(wraps=executor.submit))

    def run_chains(**options):
        return bs.bcoxpl(formula, data, **options).posterior["beta"]

    def run_folds(**options):
        return bs.cross_validate(bs.bcoxpl, formula, data, 3, **options).predictions["mean"]

    def run_path(**options):
        return bs.path(bs.bcoxpl, formula, data, [1, 2, 4, 8, 16], **options)["mean"]

    for run_job, min_task_count in ((run_chains, 2), (run_folds, 3), (run_path, 2)):
        executor.submit.reset_mock()
        with pytest.warns(bs.ConvergenceWarning):
            actual = run_job(**options, executor=executor)
        assert executor.submit.call_count >= min_task_count
        assert_array_equal(actual, run_job(**options))
    with pytest.raises(bs.DataError, match="the fit without fold"):
        bs.cross_validate(bs.bcoxpl, "Surv(t, d) ~ x + z", data, "z", executor=executor)
