"""The intervals that replace heaped event times."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayessurv.design.build import build_design
from bayessurv.formula.parser import parse_formula
from bayessurv.model.heaped_times import spread_heaped_times


def spread_times(times, weights=None):
    data = pd.DataFrame({"t": np.array(times, float)})
    return spread_heaped_times(build_design(parse_formula("Surv(t) ~ 1"), data, weights=weights)[1])


@pytest.mark.parametrize(("first_time", "first_lower"), [(1, 0.0), (50, 49.5)])
def test_rounded_times_get_their_rounding_intervals(first_time, first_lower):
    times = first_time + np.arange(4)
    response, log_width = spread_times(times, np.array([9, 8, 7, 6]))
    assert response.lower.tolist() == [first_lower, *(times[1:] - 0.5)]
    assert response.upper.tolist() == (times + 0.5).tolist()
    assert log_width == pytest.approx(9 * np.log(first_time + 0.5 - first_lower))


def test_heap_among_exact_times_extends_over_its_neighbours():
    others = np.arange(0.5, 100)
    response = spread_times([*others, *[50] * 20]).response
    assert response.is_exact[:100].all()
    assert (response.lower[-1], response.upper[-1]) == (50 - 9.5 / 2, 50 + 9.5 / 2)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.dictionaries(st.integers(1, 60), st.integers(1, 30), min_size=2, max_size=12))
def test_intervals_contain_the_times_in_any_unit_and_for_counts(count_by_time):
    times, counts = np.array(list(count_by_time.items())).T
    response = spread_times(times, counts).response
    assert (response.is_exact == (counts < 5)).all()
    assert ((response.lower >= 0) & (response.lower <= times) & (times <= response.upper)).all()
    expanded = spread_times(8 * np.repeat(times, counts)).response
    np.testing.assert_allclose(expanded, 8 * np.repeat(response, counts, axis=1))
