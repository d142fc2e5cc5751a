"""Default priors do not depend on how binary columns are coded, or on a covariate's origin."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag

import bayessurv as bs
from bayessurv.backends.cox_pl.compilation import compile_cox_partial
from bayessurv.design.build import build_design
from bayessurv.formula.parser import parse_formula
from bayessurv.inference.posterior_variables import convert_beta

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

CODINGS = {
    "flipped": lambda x: 1 - x,
    "boolean": lambda x: x == 0,
    "1/2": lambda x: x + 1,
    "factor": lambda x: np.where(x == 1, "yes", "no"),
    "flipped factor": lambda x: np.where(x == 1, "absent", "present"),
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    prevalences = {"trt": 0.4, "rare": 0.05, "common": 0.6}
    frame = pd.DataFrame({name: 1 * (rng.random(400) < p) for name, p in prevalences.items()})
    frame = frame.assign(age=rng.normal(60, 10, 400), site=rng.choice(list("abc"), 400))
    eta = 0.5 * frame.trt + 0.6 * frame.trt * frame.common + 0.04 * frame.trt * (frame.age - 60)
    return frame.assign(t=rng.exponential(size=400) * np.exp(-eta))


def compute_prior_factors(terms, data):
    """Return the maps from standard normal variables to `beta` and to the centred predictor.

    The k-th shrinkage term has the variance 0.1 / k.
    """
    design, training = build_design(parse_formula(f"Surv(t) ~ {terms}"), data)
    compiled = compile_cox_partial(design, training, "efron")
    precision = np.concatenate(compiled.coefficients.fixed_precisions)
    for k, penalty in enumerate(compiled.coefficients.penalties, 1):
        precision[penalty.coefficient_slice] = 10 * k * penalty.base_precision
    blocks, theta = compiled.coefficients.blocks, np.diag(precision**-0.5)
    basis = np.hstack([block.basis - block.centre for block in blocks])
    transforms = (
        np.eye(block.coefficient_count) if block.transform is None else block.transform.toarray()
        for block in blocks
    )
    predictor = basis @ block_diag(*transforms) @ theta
    convert_beta(compiled, theta[None])
    columns = np.hstack([term.build_matrix(training.frame) for term in design.linear])
    np.testing.assert_allclose((columns - columns.mean(axis=0)) @ theta.T, predictor, atol=1e-8)
    labels = [label for term in design.linear for label in term.labels]
    return pd.DataFrame(theta.T, labels), predictor


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize(
    "terms",
    [
        "trt * rare + trt * age",
        "trt * common * age",
        *(f"{prior}(trt, rare, age)" for prior in ("ridge", "lasso", "enet", "nmig", "horseshoe")),
        "trt + ridge(trt * (rare + common + age + site))",
        "lasso(trt * rare * common * age)",
        "nmig(trt * rare, age * common, group=True)",
        "trt + site + lasso(rare, age) + horseshoe(trt * (rare + age), site * rare)",
        "trt + trt:rare + trt:age + lasso(rare, age)",
    ],
)
def test_prior_covariance_of_predictor_is_independent_of_coding(data, terms, coding):
    recoded = data.assign(
        **{name: CODINGS[coding](data[name]) for name in ("trt", "rare", "common")},
        age=(data.age - 40) / 7,
    )
    expected, actual = (compute_prior_factors(terms, frame)[1] for frame in (data, recoded))
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=1e-8)


def test_rare_and_common_subgroups_have_equal_prior_variances(data):
    beta = compute_prior_factors("trt + ridge(trt * (rare + common))", data)[0]
    variance = (beta**2).sum(axis=1)
    assert variance["trt:rare"] == pytest.approx(0.4)
    assert variance["trt:common"] == pytest.approx(0.4)
    assert variance["rare"] == pytest.approx(variance["common"])


@pytest.mark.parametrize("prior", ["ridge", "lasso", "enet", "nmig", "horseshoe"])
def test_default_hyperprior_counts_two_level_factor_as_one_variable(data, prior):
    formula = parse_formula(f"Surv(t) ~ {prior}(trt * (rare + common + age))")
    numeric, factor = (
        compile_cox_partial(*build_design(formula, frame), "efron").coefficients.prior_descriptions
        for frame in (data, data.astype({"trt": "category", "rare": "category"}))
    )
    assert numeric == factor


def test_stated_priors_act_on_original_columns(data):
    terms = "normal(trt, sd=0.1) + ridge(trt * common, scale=False)"
    beta = compute_prior_factors(terms, data)[0]
    np.testing.assert_allclose(beta @ beta.T, np.diag([0.01, 0.1, 0.1]))


def test_fit_with_interactions_across_terms_matches_flat_prior(data):
    actual, expected = (
        bs.bcoxpl(f"Surv(t) ~ {terms}", data, seed=1, cores=1).posterior["beta"]
        for terms in (
            "trt + ridge(common, age, shrinkage=0.01) "
            "+ ridge(trt * (common + age), shrinkage=0.01)",
            "flat(trt * (common + age))",
        )
    )
    z_scores = (actual - expected).mean(["chain", "draw"]) / expected.std(["chain", "draw"])
    assert z_scores.size == 5
    assert abs(z_scores).max() < 0.15


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("age + trt:age", r"'trt' acts on its effect at age = 0, .* I\(age - 60\.\d+\)"),
        ("ridge(trt * age)", "at age = 0"),
        ("I(1 - rare) + trt:I(1 - rare)", r"at I\(1 - rare\) = 0"),
        ("C(1 - rare) + trt:C(1 - rare)", "at the reference level"),
    ],
)
def test_stated_prior_far_from_data_centre_warns(data, terms, message):
    with pytest.warns(bs.PriorWarning, match=message):
        compute_prior_factors(f"normal(trt, sd=0.1) + {terms}", data)


@pytest.mark.parametrize("terms", ["age", "age + trt:I(age - 60)", "common + trt:common"])
def test_stated_prior_near_data_centre_does_not_warn(data, terms):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compute_prior_factors(f"normal(trt, sd=0.1) + {terms}", data)
    assert not caught
