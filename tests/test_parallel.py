"""Thread parallelism: identical results for any thread count, and exception propagation."""

import threading
from unittest.mock import patch

import pandas as pd
import pytest

import bayessurv as bs
from bayessurv.analysis.prediction import curves
from bayessurv.model import pointwise
from bayessurv.parallel import map_in_threads, use_threads


@pytest.mark.filterwarnings("ignore::bayessurv.DataWarning")
@pytest.mark.parametrize(
    ("model", "terms"),
    [("cox_pl", "x + strata(site)"), ("pspline", "x + tv(z, k=5)"), ("pgm", "x + (1 | centre)")],
)
def test_predictions_and_criteria_are_independent_of_thread_count(
    get_trial_fit, trial, model, terms
):
    fit, results = get_trial_fit(model, terms), []
    for thread_count in (1, 3):
        with use_threads(thread_count), patch.object(curves, "BLOCK_SIZE", 2**13):
            table = bs.predict(fit, trial, "rmst", times=[1, 2])
        with use_threads(thread_count), patch.object(pointwise, "BLOCK_SIZE", 2**10):
            results.append((table, bs.criteria(fit)))
    pd.testing.assert_frame_equal(results[0][0], results[1][0], check_exact=True)
    pd.testing.assert_series_equal(results[0][1], results[1][1], check_exact=True)


def test_single_thread_runs_in_calling_thread():
    with use_threads(1):
        thread_ids = map_in_threads(lambda _: threading.get_ident(), range(3))
    assert thread_ids == [threading.get_ident()] * 3


def test_worker_exception_propagates_to_caller():
    with use_threads(2), pytest.raises(ZeroDivisionError):
        map_in_threads(lambda divisor: 1 / divisor, range(3))
