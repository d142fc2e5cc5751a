"""Tied events and risk sets, compared with a brute-force computation."""

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayessurv.survival.nonparametric import Outcome
from bayessurv.survival.risk_sets import RiskSets, find_at_risk_ranges, group_tied_events


@pytest.mark.parametrize("pairwise_sum", [False, True])
def test_ties_are_grouped_within_strata(pairwise_sum):
    times, weight = np.array([5.0, 2, 2, 2, 2]), np.array([7.0, 1, 2, 6, 4])
    stratum = np.array([0, 0, 0, 0, 1])
    ties = group_tied_events(times, weight, True, stratum=stratum, pairwise_sum=pairwise_sum)
    assert_array_equal(ties.first_event, [0, 1, 4])
    assert_array_equal(ties.size, [1, 3, 1])
    assert_array_equal(ties.total_weight, [7, 9, 4])
    assert_array_equal(ties.group, [0, 1, 1, 1, 2])
    assert_array_equal(ties.rank, [0, 0, 1, 2, 0])
    assert_array_equal(ties.efron_fraction, [0, 0, 1 / 3, 2 / 3, 0])
    assert_array_equal(ties.mean_weight, [7, 3, 3, 3, 4])


@pytest.mark.parametrize("pairwise_sum", [False, True])
def test_no_events_give_no_groups(pairwise_sum):
    ties = group_tied_events(np.zeros(0), np.zeros(0), True, pairwise_sum=pairwise_sum)
    assert all(len(field) == 0 for field in ties)


def test_at_risk_interval_excludes_start_and_includes_stop():
    start, stop = np.array([-np.inf, 1, 2]), np.array([1.0, 2, 3])
    first, end = find_at_risk_ranges(np.array([1.0, 2, 2, 4]), start, stop)
    assert_array_equal(first, [0, 1, 3])
    assert_array_equal(end, [1, 3, 3])


@seed(1)
@settings(database=None, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 40), st.booleans())
def test_log_partial_likelihood_matches_brute_force(data_seed, row_count, efron):
    rng = np.random.default_rng(data_seed)
    start = rng.integers(0, 3, row_count).astype(float)
    stop = start + rng.integers(1, 4, row_count)
    status, stratum = rng.integers(0, 2, (2, row_count))
    status[0] = 1
    weight, eta = rng.uniform(0.2, 3, row_count), rng.normal(size=row_count)
    risk, expected = weight * np.exp(eta), (weight * status) @ eta
    for label, time in set(zip(stratum[status == 1], stop[status == 1], strict=True)):
        at_risk = (stratum == label) & (start < time) & (time <= stop)
        tied = at_risk & (stop == time) & (status == 1)
        for rank in range(tied.sum()):
            risk_sum = risk[at_risk].sum() - efron * rank / tied.sum() * risk[tied].sum()
            expected -= weight[tied].mean() * np.log(risk_sum)
    risk_sets = RiskSets(Outcome(start, stop, status, weight), stratum, efron)
    assert_allclose(risk_sets.compute_log_likelihood(eta[:, None]), expected, atol=1e-9)
