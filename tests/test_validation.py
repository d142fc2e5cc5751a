"""Validation of integer arguments."""

import math

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import bayessurv as bs
from bayessurv.inference.options import SamplerOptions
from bayessurv.validation import validate_integer


@seed(1)
@settings(database=None, deadline=None)
@given(st.integers(-9, 9) | st.integers(-18, 18).map(lambda n: n / 2) | st.floats(), st.booleans())
def test_validity_matches_membership_of_range(value, allow_float):
    if value in range(-2, 6) and (allow_float or isinstance(value, int)):
        actual = validate_integer("k", value, -2, 5, allow_float=allow_float)
        assert type(actual) is int and actual == value
    else:
        with pytest.raises(ValueError, match="must be an integer from -2 to 5"):
            validate_integer("k", value, -2, 5, allow_float=allow_float)


@pytest.mark.parametrize("value", [True, np.uint8(3), np.int64(3), 2**64 + 1, 10**400])
def test_integer_types_convert_exactly(value):
    actual = validate_integer("seed", value, 0)
    assert type(actual) is int and actual == value


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [None, "3", [3], 3j, math.nan, np.float64("inf"), np.arange(3)])
def test_non_numeric_and_non_finite_values_are_rejected(value):
    with pytest.raises(ValueError, match=r"^draws=.* must be an integer of at least 1\.$"):
        validate_integer("draws", value, 1, allow_float=True)


def test_error_has_requested_class_and_hint():
    with pytest.raises(bs.DataError) as caught:
        validate_integer("n", 0, 1, 5000, error=bs.DataError, hint="Use n=100.")
    assert str(caught.value) == "n=0 must be an integer from 1 to 5,000. Use n=100."


def test_sampler_options_accept_float_notation():
    assert repr(SamplerOptions(draws=1e3).draws) == "1000"


def test_field_error_names_class_and_parameter():
    with pytest.raises(bs.FormulaError, match="PSpline: degree=6 must be an integer from 0 to 5"):
        bs.PSpline(degree=6)
