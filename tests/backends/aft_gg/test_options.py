import math

import numpy as np
import pytest

from bayessurv.backends.aft_gg.options import NGG
from bayessurv.errors import FormulaError
from bayessurv.records import from_json, to_json


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sigma": 1}, "sigma must be"),
        ({"sigma": "random"}, "'random'"),
        ({"eta": math.nan}, "eta must be a positive number"),
        ({"omega": 2}, "two numbers"),
        ({"mass": 3}, r"NGG\(sigma=0, mass=3"),
        ({"sigma": 0, "eta": 2}, "mass=2"),
        ({"sigma": 0.5, "sigma_prior": (1, 1)}, "Specify only one of them"),
        ({"clusters": 5, "eta": 1}, "sets eta"),
        ({"mean": 6}, "mean is infinite"),
        ({"mean": 6, "median": 5, "omega": (1, 2)}, "not both"),
        ({"gamma1": 1, "gamma2": 1, "median": 1}, "Omit gamma1, gamma2, or the median or mean"),
        ({"alpha_prior": (1, -1)}, "alpha_prior"),
        ({"center": "no"}, "True or False"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(FormulaError, match=message):
        NGG(**arguments)


def test_numpy_arguments_round_trip_through_json():
    prior = NGG(sigma=np.int64(0), mass=np.array([3, 2]), omega=[1, 2], center=np.False_)
    assert from_json(to_json(prior)) == prior == NGG(0, mass=(3, 2), omega=(1, 2), center=False)
