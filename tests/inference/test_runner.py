"""Interrupts, exceptions in a chain, and concurrent fits."""

import _thread
import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import bayessurv as bs
from bayessurv.inference import runner

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

FORMULA = "Surv(time, status) ~ karno + age"
VETERAN = bs.datasets.load("veteran")
LONG_RUN_OPTIONS = {"draws": 10, "thin": 10**9, "tune": 0}


def sample_beta(fitter, seed):
    return fitter(FORMULA, VETERAN, seed=seed, draws=50, tune=50).posterior["beta"].values


def inject_action(monkeypatch, action):
    """Call `action` before the third batch of iterations."""
    call_counter, advance = itertools.count(1), runner.advance_chain

    def advance_with_action(*arguments):
        if next(call_counter) == 3:
            action()
        advance(*arguments)

    monkeypatch.setattr(runner, "advance_chain", advance_with_action)


@pytest.fixture
def default_sigint_handler():
    """A background job starts with SIGINT ignored, and `interrupt_main` then does nothing."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("default_sigint_handler")
@pytest.mark.parametrize("cores", [1, 2])
def test_keyboard_interrupt_stops_all_threads(monkeypatch, cores):
    initial_threads = set(threading.enumerate())
    inject_action(monkeypatch, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        bs.bcoxpl(FORMULA, VETERAN, cores=cores, progressbar=True, **LONG_RUN_OPTIONS)
    assert set(threading.enumerate()) <= initial_threads


@pytest.mark.parametrize("cores", [1, 2])
def test_exception_in_one_chain_stops_all_threads_and_propagates(monkeypatch, cores):
    initial_threads = set(threading.enumerate())
    inject_action(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bs.bcoxpl(FORMULA, VETERAN, cores=cores, **LONG_RUN_OPTIONS)
    assert set(threading.enumerate()) <= initial_threads


def test_concurrent_fits_match_sequential_fits():
    fitters, seeds = [bs.bcoxpl, bs.bcoxfl, bs.baftpgm, bs.baftgg] * 2, range(8)
    with ThreadPoolExecutor(4) as pool:
        concurrent_draws = list(pool.map(sample_beta, fitters, seeds))
    sequential_draws = map(sample_beta, fitters, seeds, strict=True)
    for actual, expected in zip(concurrent_draws, sequential_draws, strict=True):
        assert_array_equal(actual, expected)
