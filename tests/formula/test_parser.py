"""Formula parsing. Expected term expansions are those of R's terms()."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayessurv import FormulaError
from bayessurv.formula.expression_parser import parse_expression
from bayessurv.formula.parser import parse_formula


def expand_term_labels(right_side):
    return [
        ":".join(map(str, term)) for term in parse_formula(f"Surv(t) ~ {right_side}").expand_terms()
    ]


@pytest.mark.parametrize(
    ("right_side", "expected"),
    [
        ("a + b + a", "a b"),
        ("a:b + c", "c a:b"),
        ("a * b * c - a:b:c", "a b c a:b a:c b:c"),
        ("(a + b + c)^2", "a b c a:b a:c b:c"),
        ("(a + b):c", "a:c b:c"),
        ("a / b", "a a:b"),
        ("b %in% a", "b:a"),
        ("a + b - (a + c)", "b"),
        ("-1 + a", "a"),
        ("a - 1", "a"),
        ("1", ""),
        ("a +\n\t`b-c` + log(x.y)", "a `b-c` log(x.y)"),
    ],
)
def test_term_expansion_matches_r(right_side, expected):
    assert expand_term_labels(right_side) == expected.split()


@pytest.mark.parametrize(
    ("text", "equivalent_text"),
    [
        ("a^2", "a ** 2"),
        ("a && !b", "a and not b"),
        ("f(TRUE, 2L)", "f(True, 2)"),
        ("c(1, 2)", "[1, 2]"),
        ("g == \u201ca\u201d", "g == 'a'"),
        ("survival::strata(g)", "strata(g)"),
    ],
)
def test_r_and_python_syntax_parse_to_equal_trees(text, equivalent_text):
    assert parse_expression(text) == parse_expression(equivalent_text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "must be a string"),
        ("", r"Surv\(...\)"),
        ("t ~ x", r"Surv\(...\)"),
        ("Surv(t) ~ x +", "at its end"),
        ("Surv(t) ~ log(x", "closing"),
        ("Surv(t) ~ `x", "never closed"),
        ("Surv(t) ~ 1007_s_at", "backticks"),
        ("Surv(t) ~ data$x", "name alone"),
        ("Surv(t) ~ lasso(x*)", "glob needs quotes"),
        ("Surv(t) ~ x + 1 | id", "parentheses"),
        ("Surv(t) ~ I(1 < x < 2)", "join comparisons"),
        ("Surv(t) ~ 2 * x", r"I\(2 \* x\)"),
    ],
)
def test_malformed_formula_raises_formula_error(text, message):
    with pytest.raises(FormulaError, match=message):
        parse_formula(text).expand_terms()


@settings(max_examples=500)
@given(st.text("ab1 ()[]+-*/:^|&!<=,.`'", max_size=14) | st.text(max_size=14))
def test_expression_label_round_trips_through_parser(text):
    tree = None
    with suppress(FormulaError):
        tree = parse_expression(text)
        expand_term_labels(text)
    if tree is not None and all(node.name or node.op != "name" for node in tree.iter_nodes()):
        assert str(parse_expression(str(tree))) == str(tree)
