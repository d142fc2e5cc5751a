"""Files that the first release saved must reproduce the answers that it computed from them."""

import json
import math
import re

import pytest

from tests.storage.calls import (
    FIXTURE_DIRECTORY,
    FIXTURES,
    compute_answer,
    list_calls,
    open_fit,
    read_answers,
)

RELATIVE_TOLERANCE = 1e-6
ABSOLUTE_TOLERANCE = 1e-12  # for results that are 0 up to rounding error

# Every value of the key "@" in format 1. This list does not follow renamed classes.
RECORD_TAGS = {
    "Bounds", "Coded", "Counts", "CoxFull", "CoxPartial", "CurveTerm", "Derived", "Design",
    "Digest", "Dirichlet", "ElasticNet", "Expr", "FieldTerm", "Flat", "GammaMixtureError",
    "GammaRatio", "HalfNormal", "Horseshoe", "InverseGamma", "Lasso", "Map", "NGG", "NMIG",
    "Normal", "NormalMixture", "PGM", "PiecewiseBaseline", "PlainTerm", "RandomTerm", "Recipe",
    "Ridge", "Run", "ShrunkTerm", "SplineBaseline", "SplineBasis", "StepBasis", "Stretch", "Surv",
    "TensorTerm", "Variable", "VaryingTerm", "Weak", "WeibullBaseline",
}  # fmt: skip


def find_differences(actual, expected, path):
    """Yield a message for each difference. Floats have a tolerance, and all else is exact."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        if actual.keys() != expected.keys():
            yield f"{path}: keys {list(actual)}, expected {list(expected)}"
        for key in expected:
            if key in actual:
                yield from find_differences(actual[key], expected[key], f"{path}[{key!r}]")
    elif isinstance(actual, list) and isinstance(expected, list):
        if len(actual) != len(expected):
            yield f"{path}: length {len(actual)}, expected {len(expected)}"
        for index, pair in enumerate(zip(actual, expected, strict=False)):
            yield from find_differences(*pair, f"{path}[{index}]")
    elif isinstance(actual, float) and isinstance(expected, float):
        if not math.isclose(
            actual, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE
        ):
            yield f"{path}: {actual!r}, expected {expected!r}"
    elif actual != expected:
        yield f"{path}: {actual!r}, expected {expected!r}"


@pytest.mark.parametrize("name", FIXTURES)
def test_saved_fit_reproduces_stored_answers(name):
    calls, expected = list_calls(name, open_fit(name)), read_answers(name)
    assert sorted(calls) == sorted(expected)
    differences = {}
    for key, call in calls.items():
        if messages := list(find_differences(compute_answer(call), expected[key], key)):
            differences[key] = f"{messages[0]} ({len(messages)} in this answer)"
    assert not differences, "\n".join(differences.values())


def test_every_file_is_listed():
    for suffix in ("nc", "json"):
        assert {path.stem for path in FIXTURE_DIRECTORY.glob(f"*.{suffix}")} == set(FIXTURES)


def test_files_contain_every_record_tag_and_non_finite_constant():
    tags, constants = set(), set()
    for name in FIXTURES:
        attributes = open_fit(name).posterior.attrs
        assert attributes["bayessurv_format"] == 1
        for key in ("recipe", "run", "digest"):
            text = attributes.get(key, "null")
            tags.update(re.findall(r'"@":"(\w+)"', text))
            json.loads(text, parse_constant=constants.add)
    assert tags == RECORD_TAGS
    assert constants == {"NaN", "Infinity", "-Infinity"}
