"""Elementwise root finding, compared with closed forms."""

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayessurv.numerics.root_finding import build_secant_step, find_root, invert_by_bisection


@seed(1)
@settings(database=None, deadline=None)
@given(st.lists(st.floats(-20, 20), min_size=1, max_size=8), st.floats(0.1, 10))
def test_all_methods_invert_arcsinh(values, scale):
    expected = np.array(values)
    target, start = np.arcsinh(scale * expected), np.zeros(len(values))

    def compute_residual(x):
        return np.arcsinh(scale * x) - target

    def compute_newton_step(x):
        return compute_residual(x), -compute_residual(x) * np.hypot(1, scale * x) / scale

    for compute_step in (compute_newton_step, build_secant_step(compute_residual)):
        assert_allclose(find_root(compute_step, start, -32, 32, 1e-10), expected, rtol=0, atol=1e-9)
    actual = invert_by_bisection(lambda x: np.arcsinh(scale * x), target, 32, 1e-10)
    assert_allclose(actual, expected, rtol=0, atol=2e-10)


@pytest.mark.parametrize("step_factor", [np.nan, np.inf, -1.0, 1e6, 1.999])
def test_bisection_replaces_invalid_or_oscillating_steps(step_factor):
    def compute_step(x):
        return x - np.pi, step_factor * (np.pi - x)

    assert_allclose(find_root(compute_step, np.zeros(1), -10, 10, 1e-10), np.pi, rtol=1e-9)


def test_root_outside_bracket_gives_nearest_bound():
    compute_step = build_secant_step(lambda x: x - np.array([-5.0, 5.0]))
    assert_allclose(find_root(compute_step, np.zeros(2), -1, 1, 1e-10), [-1, 1], rtol=1e-9)


@pytest.mark.filterwarnings("error")
def test_bracket_with_equal_bounds_is_returned_unchanged():
    bounds = np.array([-np.inf, 2.0, np.inf])
    assert_array_equal(find_root(build_secant_step(np.tanh), bounds, bounds, bounds, 1e-10), bounds)
