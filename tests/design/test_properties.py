"""Property-based tests of exception types, and of invariance to row order, scale and shift."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayessurv import DataError, FormulaError
from bayessurv.data.evaluation import STATEFUL_CALLS
from bayessurv.terms.registry import get_special_names

pytestmark = pytest.mark.filterwarnings("error", "ignore::bayessurv.DataWarning")

_rng = np.random.default_rng(0)
DATA = pd.DataFrame(_rng.normal(size=(40, 3)), columns=["x1", "x2", "x3"]).assign(
    t=_rng.integers(1, 30, 40),
    d=_rng.integers(0, 2, 40),
    g=_rng.choice(list("abc"), 40),
    k=_rng.integers(0, 4, 40),
    incomplete=lambda frame: frame.x1.where(frame.x2 > -1),
    one=1,
    day=pd.date_range("2020", periods=40),
)
SCOPE = {"f": np.cbrt, "size": 5, "names": ["x1", "g"], "m": {"a": ["b"], "b": ["a"], "c": []}}

COLUMNS = st.sampled_from([*DATA.columns, "x1", "x2", "g", "k"])
CONSTANTS = st.sampled_from(
    [".", "0", "1", "2", "5", "0.5", "1e300", "Inf", "True", "None", "'a'", "'x*'", "c()", *SCOPE]
)
FUNCTIONS = st.sampled_from(
    [*get_special_names(), *STATEFUL_CALLS, "I", "log", "ifelse", "is.na", "interaction", "between",
     "c", "f", "mean", "quantile", "seq", "round", "Treatment", "Q", "np.sum", "np.outer"]
)  # fmt: skip
OPTIONS = st.sampled_from(
    ["k", "by", "a", "order", "degree", "group", "scale", "levels", "labels", "ref", "map", "sd",
     "shrinkage", "breaks", "learnt", "x"]
)  # fmt: skip
OPERATORS = st.sampled_from(["+", "+", "-", "*", ":", "/", "^", "|", "&", "==", ">", "%in%"])


def _extend_terms(inner):
    arguments = st.lists(inner, min_size=1, max_size=3).map(", ".join)
    return st.one_of(
        st.builds("{} {} {}".format, inner, OPERATORS, inner),
        st.builds("({})".format, inner),
        st.builds("{}({})".format, FUNCTIONS, arguments),
        st.builds("{}({}, {}={})".format, FUNCTIONS, inner, OPTIONS, inner),
    )


TERMS = st.recursive(COLUMNS | CONSTANTS, _extend_terms, max_leaves=5)
LEFT_SIDES = st.sampled_from(
    ["Surv({}, d)", "Surv(t, {})", "Surv({}, t, d)", "Surv(k, {}, type='interval2')",
     "Surv(t, d, type={})"]
)  # fmt: skip
FORMULAS = st.one_of(
    TERMS.map("Surv(t, d) ~ {}".format),
    TERMS.map("Surv(t, d) ~ {}".format),
    st.builds(lambda left, term: left.format(term) + " ~ 1", LEFT_SIDES, TERMS),
    st.text("x12gk ()[]{}+-*:^|~,.=`'!%\n\\é", max_size=12).map("Surv(t, d) ~ {}".format),
    st.text(max_size=20).map("{}~x1".format),
)


@settings(max_examples=1000)
@given(FORMULAS)
def test_arbitrary_formula_raises_only_formula_or_data_error(build_model, formula):
    with suppress(FormulaError, DataError):
        model = build_model(formula, DATA, scope=SCOPE)
        frame = model.design.read_frame(DATA)
        frame = frame[model.design.find_complete_rows(frame)]
        for term in (*model.design.linear, *model.design.smooths):
            assert term.build_matrix(frame).shape[0] == len(frame)


@settings(max_examples=40)
@given(
    st.sampled_from(
        ["x1 + g", "x1 * x2", "x1 * g", "x1 + I(x1^2)", "lasso(x1:x3)", "x1 + strata(g)",
         "lasso(x1 * x2)", "poly(x1, 2)", "ps(x1, k=6)", "ps(x2, k=6, by=g)", "(1 | g) + x1"]
    ),
    st.permutations(range(40)),
    st.floats(-9, 9),
    st.floats(-9, 9),
    st.floats(-100, 100),
)  # fmt: skip
def test_posterior_is_invariant_to_row_order_scale_and_shift(
    build_model, right_side, row_order, log_time_scale, log_x_scale, shift
):
    """The priors apply to standardised coefficients, so the likelihood must be invariant."""
    transformed_data = DATA.assign(
        t=DATA.t * 10**log_time_scale, x1=(DATA.x1 + shift) * 10**log_x_scale
    ).iloc[row_order]
    original, transformed = build_model(right_side, DATA), build_model(right_side, transformed_data)
    coefficients = original.compiled.coefficients
    theta, signs = np.sin(np.arange(coefficients.size) + 1.0) / 3, np.ones(coefficients.size)
    transformed_blocks = transformed.compiled.coefficients.blocks
    for a, b, block_slice in zip(
        coefficients.blocks, transformed_blocks, coefficients.block_slices, strict=True
    ):
        if a.output_name != "beta" and a.transform is not None:  # eigenvector signs are arbitrary
            signs[block_slice] = np.sign((a.transform * b.transform).sum(axis=0))
    assert transformed.compute_standardised_log_likelihood(signs * theta) == pytest.approx(
        original.compute_standardised_log_likelihood(theta), abs=1e-5
    )
