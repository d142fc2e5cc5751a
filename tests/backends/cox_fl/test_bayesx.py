import contextlib
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayessurv as bs
from bayessurv.formula.bayesx_parser import parse_statement
from bayessurv.formula.bayesx_translation import translate_terms
from bayessurv.formula.parser import parse_formula

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

BAYESX_OPTIONS = {"iterations": 160, "burnin": 100, "step": 3, "setseed": 1, "chains": 2}
SAMPLER_OPTIONS = {"tune": 100, "draws": 20, "thin": 3, "seed": 1, "chains": 2}
VAGUE_PRIOR = "a=0.001, b=0.001"
SPLINE_OPTIONS = "a=0.001, b=0.001, knots='equidistant'"
BASELINE = bs.PSpline(k=22, a=0.001, b=0.001, knots="equidistant")
RING = {i: [(i - 1) % 6, (i + 1) % 6] for i in range(6)}


@pytest.fixture(scope="module")
def data():
    rng, frame = np.random.default_rng(1), bs.simulate.crr(1, seed=1)
    is_interval_censored = (frame.event == 1) & (rng.random(200) < 0.4)
    return frame.assign(
        region=rng.integers(6, size=200),
        visit=rng.integers(8, size=200),
        count=rng.integers(1, 4, size=200),
        start=frame.time * rng.uniform(0, 0.3, 200),
        lo=frame.time * np.where(is_interval_censored, 0.5, 1),
        hi=frame.time.where(frame.event == 1),
        exact=frame.event * ~is_interval_censored,
        **{"lambda": frame.x8, "alk.phos": frame.x9},
    )


def assert_same_draws(first, second):
    assert list(first.posterior.data_vars) == list(second.posterior.data_vars)
    for name in first.posterior.data_vars:
        np.testing.assert_array_equal(first.posterior[name], second.posterior[name])
    np.testing.assert_array_equal(first.sample_stats["lp"], second.sample_stats["lp"])


@pytest.mark.parametrize(
    ("terms", "formula"),
    [
        ("const", "1"),
        (
            "x1(lasso, a=0.01, b=0.02) + x3 + x2(lasso) + x4(psplinerw2, nrknots=10, blocksize=5)",
            f"flat(x3) + lasso(x1, x2, a=0.01, b=0.02, scale=False) "
            f"+ ps(x4, k=12, {SPLINE_OPTIONS})",
        ),
        ("x1(nigmix) + x2(nigmix)", "nmig(x1, x2, v0=0.005, a=5, b=50, aw=1, bw=1, scale=False)"),
        (
            "x1(nigmix, v0=1e-4 w=0.2 wfix) + x2(ridge, shrinkagepar=2, shrinkagefix) + x3(ridge)",
            "nmig(x1, v0=1e-4, a=5, b=50, shrinkage=0.2, scale=False)"
            " + ridge(x2, x3, shrinkage=2, scale=False)",
        ),
        (
            "x1(lasso, adaptive, a=2, b=1) + x2(lasso) + x3(lasso, b=3)",
            "lasso(x1, x2, adaptive=True, a=2, b=1, scale=False)"
            " + lasso(x3, adaptive=True, a=2, b=3, scale=False)",
        ),
        (
            "region(spatial, map=RING) + visit(rw2, a=1 b=0.1)",
            f"mrf(region, map=RING, {VAGUE_PRIOR}) + rw(visit, order=2, a=1, b=0.1)",
        ),
        (
            "x1*time(baseline, nrknots=6, degree=2) + x2*x3(psplinerw1)",
            f"tv(x1, k=7, degree=2, {SPLINE_OPTIONS}) "
            f"+ ps(x3, by=x2, k=22, order=1, {SPLINE_OPTIONS})",
        ),
        (
            "visit(random) + x1*region(random)",
            f"flat(x1) + random(visit, {VAGUE_PRIOR}) + random(0 + x1 | region, {VAGUE_PRIOR})",
        ),
    ],
)
def test_bayesx_terms_give_same_draws_as_equivalent_formula(data, terms, formula):
    assert_same_draws(
        bs.regress(f"event = time(baseline) + {terms}", data, **BAYESX_OPTIONS),
        bs.bcoxfl(f"Surv(time, event) ~ {formula}", data, baseline=BASELINE, **SAMPLER_OPTIONS),
    )


@pytest.mark.parametrize(
    ("event", "options", "response"),
    [
        ("event", {"lefttrunc": "start"}, "Surv(start, time, event)"),
        ("event", {"begin": "start"}, "Surv(start, time, event)"),
        ("exact", {"leftint": "lo"}, "Surv(lo, hi, type='interval2')"),
        ("event", {"leftint": "lo"}, "Surv(lo, hi, type='interval2')"),
        (
            "exact",
            {"leftint": "lo", "begin": "start"},
            "Surv(lo, hi, type='interval2', entry=start)",
        ),
    ],
)
def test_censoring_options_give_same_draws_as_equivalent_response(data, event, options, response):
    assert_same_draws(
        bs.regress(f"{event} = time(baseline, weibull) + x1", data, **options, **BAYESX_OPTIONS),
        bs.bcoxfl(f"{response} ~ flat(x1)", data, baseline="weibull", **SAMPLER_OPTIONS),
    )


@pytest.mark.parametrize("column", ["exact", "lo", "time"])
def test_row_with_missing_interval_value_is_dropped(data, column):
    model, options = "exact = time(baseline, weibull) + x1", BAYESX_OPTIONS | {"leftint": "lo"}
    with pytest.warns(bs.DataWarning, match="3 "):
        fit = bs.regress(
            model, data.assign(**{column: data[column].where(data.index > 2)}), **options
        )
    assert_same_draws(fit, bs.regress(model, data[3:], **options))


def test_full_bayesx_command_and_r_formula_give_same_draws(data):
    command = """event = time(baseline) + x1 weight count,
        family=cox iterations=160 burnin=100 step=3 setseed=1 predict using d"""
    formula = "Surv(time, event) ~ flat(x1)"
    assert_same_draws(
        bs.regress(command, data, chains=2),
        bs.regress(formula, data, baseline=BASELINE, weights="count", **BAYESX_OPTIONS),
    )


def test_coefficient_labels_equal_column_names(data):
    model = "event = time(baseline) + lambda + alk.phos(lasso) + visit(ridge)"
    fit = bs.regress(model, data, **BAYESX_OPTIONS)
    assert fit.posterior["coef"].values.tolist() == ["lambda", "alk.phos", "visit"]


def test_first_term_of_each_kind_sets_shared_options():
    model = (
        "d = t(baseline) + x2(lasso, shrinkagepar=2, shrinkagefix) + x1(lasso, shrinkagepar=1.5)"
    )
    with pytest.warns(bs.PriorWarning, match="x1.* are ignored"):
        translated = translate_terms(parse_statement(model).terms)
    assert translated.right_side == "lasso(x2, x1, shrinkage=2.0, scale=False)"


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("x1(offset)", {}, "'offset'"),
        ("x1(psplinerw2, monotone=increasing)", {}, "'monotone'"),
        ("x1(lasso, a=-1)", {}, "a must be a positive"),
        ("x1(psplinerw2, nrknots=2.5)", {}, "nrknots='2.5' must be an integer"),
        ("x1(lasso", {}, "an option or"),
        ("x1 + x1(lasso)", {}, "two linear terms"),
        ("x1*x2", {}, "product"),
        ("x1*x2(baseline)", {}, "baseline's time"),
        ("x1(baseline)", {}, "one baseline"),
        ("region(spatial)", {}, "read_map"),
        ("x1 if x2 > 0", {}, "'if'"),
        ("x1, family=gaussian", {}, "gaussian"),
        ("x1", {"family": "poisson"}, "poisson"),
        ("x1", {"offset": "x2"}, "'offset'"),
        ("x1", {"iterations": 100, "burnin": 100}, "no draw"),
        ("x1", {"setseed": 1, "seed": 2}, "twice"),
        ("x1", {"leftint": [1, 2]}, "must be a column name"),
    ],
)
def test_unsupported_terms_and_options_are_rejected(data, terms, options, message):
    with pytest.raises(bs.FormulaError, match=message):
        bs.regress(f"event = time(baseline) + {terms}", data, **options)


TERM_KINDS = "baseline psplinerw1 rw2 random spatial ridge lasso nigmix offset".split()  # noqa: SIM905
TERM_OPTIONS = "a=1 b=.5 b=0 v0=nan nrknots=9 degree=² adaptive wfix w=3 map=m map nofixed".split()  # noqa: SIM905
NAMES = st.sampled_from(["x", "t", "lambda", "a.b", "`a b`", "1x", "True", "é"])
TERMS = NAMES | st.builds(
    lambda by, name, kind, options: f"{by}{name}({', '.join([kind, *options])})",
    st.sampled_from(["", "", "z*"]),
    NAMES,
    st.sampled_from(TERM_KINDS),
    st.lists(st.sampled_from(TERM_OPTIONS), max_size=2),
)


@given(st.lists(TERMS, max_size=4), st.text("(),=+*` x1-.\n", max_size=2), st.integers(0, 200))
def test_arbitrary_text_is_translated_or_raises_formula_error(terms, inserted_text, index):
    text = " + ".join(["d = t(baseline)", *terms])
    with contextlib.suppress(bs.FormulaError), warnings.catch_warnings():
        warnings.simplefilter("ignore", bs.PriorWarning)
        statement = parse_statement(
            text[:index] + inserted_text * (index < len(text)) + text[index:]
        )
        parse_formula(f"Surv(t, d) ~ {translate_terms(statement.terms).right_side}")
