"""The limit on BLAS threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import bayessurv as bs
from bayessurv import blas, parallel

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

FORMULA = "Surv(time, status) ~ karno"
VETERAN = bs.datasets.load("veteran")
TIMEOUT_SECONDS = 120


def get_blas_thread_counts():
    return {info["num_threads"] for info in ThreadpoolController().select(user_api="blas").info()}


@pytest.fixture
def two_blas_threads():
    """Set the count from a thread that exits, so that no live thread holds the OpenBLAS limit."""

    def set_count(count):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threadpool_limits, count, "blas").result()

    original = max(get_blas_thread_counts())
    set_count(2)
    yield
    set_count(original)


@pytest.mark.usefixtures("two_blas_threads")
def test_blas_is_restored_when_the_first_of_two_fits_finishes_first():
    entered = [threading.Event(), threading.Event()]
    released = [threading.Event(), threading.Event()]

    def fit_after_release(index):
        def wait_for_release(values):
            entered[index].set()
            assert released[index].wait(TIMEOUT_SECONDS)
            return values

        scope = {"f": wait_for_release}
        return bs.bcoxpl("Surv(time, status) ~ f(karno)", VETERAN, draws=10, tune=10, scope=scope)

    with ThreadPoolExecutor(2) as pool:
        futures = []
        for index in range(2):
            futures.append(pool.submit(fit_after_release, index))
            assert entered[index].wait(TIMEOUT_SECONDS)
        counts = []
        for future, event in zip(futures, released, strict=True):
            event.set()
            future.result()
            counts.append(get_blas_thread_counts())
    assert counts == [{1}, {2}]


def test_blas_is_limited_and_restored_inside_outer_limit():
    with threadpool_limits(2, "blas"):
        with blas.limit_blas_threads():
            assert get_blas_thread_counts() == {1}
        assert get_blas_thread_counts() == {2}


def test_blas_limit_is_set_in_each_worker_thread(monkeypatch):
    """MKL's limit is per thread."""
    limiting_threads, limit = set(), blas._limit_from_current_thread

    def record_limit():
        limiting_threads.add(threading.current_thread())
        return limit()

    monkeypatch.setattr(blas, "_limit_from_current_thread", record_limit)
    with parallel.use_threads(2):
        workers = set(parallel.map_in_threads(lambda _: threading.current_thread(), range(4)))
    assert threading.current_thread() not in workers
    assert workers <= limiting_threads
