"""Knot placement, B-splines on unequal knots, and the option `knots` of each term."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline

import bayessurv as bs
from bayessurv.design.build import build_design
from bayessurv.formula.parser import parse_formula
from bayessurv.terms.knots import compute_adaptive_knots
from bayessurv.terms.redaction import TimeRounder
from bayessurv.terms.splines import SplineBasis
from validation import smooth_coverage

_rng = np.random.default_rng(0)
_normal = _rng.normal(size=300)
SAMPLES = {
    "normal": _normal,
    "log-normal": np.exp(2 * _normal),
    "left-skewed": -np.exp(2 * _normal),
    "zero-inflated": np.exp(_normal) * (_rng.random(300) < 0.3),
    "heaped": np.where(_rng.random(300) < 0.6, 0.5, _normal),
    "counts": np.floor(np.exp(1.5 * _normal)),
    "outliers": np.append(_normal[2:], [-999, 1e4]),
    "four values": _rng.choice([0.0, 1, 2, 100], 300),
}
DATA = pd.DataFrame(
    {"t": _rng.exponential(np.exp(-_normal)), "x": np.exp(_normal), "z": _rng.uniform(0, 10, 300)}
).assign(g=np.arange(300) % 2 == 0)
SHORT_RUN = {"seed": 1, "chains": 1, "draws": 50, "tune": 50}


def compute_edges(x, weights=None, interval_count=27):
    weights = np.ones(len(x)) if weights is None else weights
    return np.array(
        [x.min(), *compute_adaptive_knots(x, weights, x.min(), x.max(), interval_count), x.max()]
    )


def build_term(term, data=DATA, **options):
    return build_design(parse_formula(f"Surv(t) ~ {term}"), data, **options)[0].smooths[0]


@pytest.mark.parametrize("name", SAMPLES)
def test_knots_are_graded_and_resolve_the_distinct_values(name):
    edges, values = compute_edges(SAMPLES[name]), np.unique(SAMPLES[name])
    assert len(edges) == 28
    assert np.abs(np.diff(np.log(np.diff(edges)))).max() < np.log(4)
    assert np.histogram(values, edges)[0].max() <= max(0.25 * len(values), 3)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (365.25, 1e4), (-1, 0)])
def test_knots_are_equivariant_to_affine_maps(name, scale, shift):
    expected = compute_edges(SAMPLES[name])
    actual = np.sort((compute_edges(scale * SAMPLES[name] + shift) - shift) / scale)
    np.testing.assert_allclose(np.diff(actual), np.diff(expected), rtol=1e-6)


def test_uniform_values_get_equidistant_knots():
    data = DATA.assign(z=np.linspace(0, 10, 300))
    assert build_term("ps(z)", data) == build_term("ps(z, knots='equidistant')", data)


def test_heap_does_not_concentrate_knots():
    assert (
        np.diff(compute_edges(SAMPLES["heaped"])).min()
        > 0.5 * np.diff(compute_edges(_normal)).min()
    )


@pytest.mark.parametrize("term", ["ps(x)", "tv(z)"])
def test_count_weights_give_the_knots_of_repeated_rows(term):
    counts = 1 + (DATA.x > 2) * 3
    expected = build_term(term, DATA.loc[DATA.index.repeat(counts)]).basis
    assert build_term(term, weights=counts.to_numpy()).basis == expected != build_term(term).basis


def test_knots_do_not_determine_single_values():
    x = np.sort(SAMPLES["log-normal"][:8])
    perturbed = x * (1 + 1e-5 * (np.arange(8) == 3))
    np.testing.assert_array_equal(compute_edges(perturbed), compute_edges(x))
    assert not np.isin(compute_edges(x)[1:-1], x).any()


def test_exported_knots_do_not_determine_the_last_time():
    bases = (build_term("tv(z)", DATA.assign(t=DATA.t * k)).basis for k in (1, 1 + 1e-9))
    first, second = (TimeRounder(DATA.t.max()).round_basis(basis) for basis in bases)
    assert first == second


@settings(max_examples=50, deadline=None)
@given(st.lists(st.floats(0.01, 100), min_size=2, max_size=8), st.integers(1, 5))
def test_basis_matches_scipy_and_extrapolates_its_tangent(widths, degree):
    edges, steps = np.cumsum([-3, *widths]), np.arange(1, degree + 1)
    basis = SplineBasis(edges[0], edges[-1], len(widths) + degree, degree, tuple(edges[1:-1]))
    knots = [*(edges[0] - widths[0] * steps[::-1]), *edges, *(edges[-1] + widths[-1] * steps)]
    spline = BSpline(knots, np.eye(basis.basis_count), degree)
    x = np.append(np.linspace(edges[0] - 5, edges[-1] + 5, 50), edges)
    clipped = np.clip(x, edges[0], edges[-1])
    expected = spline(clipped) + (x - clipped)[:, None] * spline(clipped, 1)
    np.testing.assert_allclose(basis.build_matrix(x).toarray(), expected, atol=1e-7)


@pytest.mark.parametrize("name", SAMPLES)
def test_unpenalised_part_is_the_straight_line(name):
    data = DATA.assign(x=SAMPLES[name])
    term = build_term("ps(x)", data)
    line = term.build_matrix(data) @ term.build_penalty_structure(data).null_basis[:, 0]
    np.testing.assert_allclose(line, (data.x - data.x.mean()) / data.x.std(ddof=0), atol=1e-8)


def test_only_long_tailed_covariate_gets_a_nugget():
    for name in ("z", "log(x)"):
        term = build_term(f"ps({name})")
        assert (term.weight_count, term.nugget_ratio) == (20, 0)
    term = build_term("ps(x)")
    spacings = np.diff(term.basis.positions)[:, None]
    differences = np.diff(np.diff(np.eye(30), axis=0) / spacings, axis=0)
    differences *= np.sqrt(6 / (differences**2).sum(axis=1, keepdims=True))
    factor = differences @ term.build_penalty_structure(DATA).penalised_basis
    expected = np.eye(28) + 30 * differences @ differences.T
    np.testing.assert_allclose(factor @ factor.T, expected, atol=1e-8)


def test_equally_spaced_list_gives_the_equidistant_model():
    knots = np.linspace(DATA.x.min(), DATA.x.max(), 18)
    terms = (
        build_term("ps(x, knots=v)", scope={"v": knots}),
        build_term("ps(x, knots='equidistant')"),
    )
    actual, expected = (
        term.build_matrix(DATA) @ term.build_penalty_structure(DATA).penalised_basis
        for term in terms
    )
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=1e-8)
    assert terms[0].prior == terms[1].prior


def test_listed_knots_are_sorted_and_limited_to_the_range():
    assert build_term("ps(z, knots=c(5, 2, 5, 99))").basis.inner_knots == (2, 5)
    assert build_term("tv(z, knots=seq(0, 2, by=1))").basis.inner_knots == (1, 2)
    for knots, expected in {
        "[1, 2]": [(1, 2), (1, 2)],
        "[[1], [3, 6]]": [(1,), (3, 6)],
        "['equidistant', [5]]": [(), (5,)],
    }.items():
        bases = build_term(f"te(x, z, knots={knots})").bases
        assert [basis.inner_knots for basis in bases] == expected


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        ("ps(x, knots='quantile')", bs.FormulaError, "knots must be 'adaptive', 'equidistant'"),
        ("ps(x, knots=10)", bs.FormulaError, "k= sets the number"),
        ("te(x, z, knots=c(1, Inf))", bs.FormulaError, "finite numbers"),
        ("tv(x, k=8, knots=c(1, 2))", bs.FormulaError, "k must be omitted"),
        ("ps(z, knots=c(20, 30))", bs.DataError, "inside the range of z"),
    ],
)
def test_invalid_knots_are_rejected(term, error, message):
    with pytest.raises(error, match=message):
        build_term(term)


@pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")
@pytest.mark.parametrize(
    "terms", ["ps(x, by=C(g)) + tv(z, knots=c(0.5, 2))", "te(x, z, knots=['adaptive', [5]])"]
)
def test_saved_export_predicts_as_the_fit(terms, tmp_path):
    fit = bs.bcoxfl(f"Surv(t) ~ {terms}", DATA, **SHORT_RUN)
    bs.save_fit(bs.export(fit), tmp_path / "export.nc")
    actual, expected = (
        bs.predict(result, DATA[:20], times=[0.1, 1, 5])
        for result in (bs.load_fit(tmp_path / "export.nc"), fit)
    )
    pd.testing.assert_frame_equal(actual, expected, atol=1e-3)


def test_bands_cover_logarithmic_effect_only_with_adaptive_knots():
    def compute_coverage(knots):
        effect = smooth_coverage.EFFECTS["logarithmic"]
        return np.mean([smooth_coverage.evaluate_bands(effect, knots, s)[0] for s in range(8)])

    assert compute_coverage("adaptive") > smooth_coverage.MIN_COVERAGE
    assert compute_coverage("equidistant") < 0.8
