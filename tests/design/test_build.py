"""Design matrices and their labels, compared with formulaic and with direct computation."""

import formulaic
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from bayessurv import DataError, DataWarning, FormulaError


@pytest.mark.parametrize(
    "right_side",
    [
        "age + sex + C(stage)",
        "age * sex * g",
        "sex:age",
        "C(stage):sex",
        "g + g:sex",
        "sex / age",
        "(age + sex + bili) ** 2",
        "age * g - age:g",
        "np.log(bili) + I(age**2)",
        "poly(age, 3) + poly(bili, 2):sex",
        "scale(age) + center(bili)",
        "C(g, contr.treatment(base='b'))",
        "C(stage, levels=[4, 3, 2, 1])",
        "`alk.phos` + Q('ast'):g",
    ],
)
def test_unpenalised_columns_and_labels_match_formulaic(build_model, pbc_trial, right_side):
    model, expected = (
        build_model(right_side, pbc_trial),
        formulaic.model_matrix(right_side, pbc_trial).iloc[:, 1:],
    )
    assert model.labels == [name.replace("Q('ast')", "ast") for name in expected.columns]
    assert_allclose(model.build_matrix(), expected.to_numpy(float), atol=1e-9)
    assert_allclose(model.build_matrix(pbc_trial.iloc[[4]]), model.build_matrix()[[4]], atol=1e-12)


def test_standardising_transform_scales_columns_by_term_type(build_model, pbc_trial):
    def build_standardised_matrix(right_side):
        model = build_model(right_side, pbc_trial.assign(year=1990 + pbc_trial.x1, k=7))
        return model.build_matrix() @ model.compiled.coefficients.blocks[0].transform.toarray()

    unpenalised_matrix = build_standardised_matrix("age * year + ascites")
    assert_allclose(unpenalised_matrix[:, :2].std(axis=0, ddof=1), 1)
    assert np.ptp(unpenalised_matrix[:, 2]) == pytest.approx(1)
    assert_allclose(np.corrcoef(unpenalised_matrix.T)[3, :2], 0, atol=1e-8)
    shrinkage_matrix = build_standardised_matrix("lasso(age, ascites, sex, k)")
    assert shrinkage_matrix[:, 0].std(ddof=1) == pytest.approx(1)
    assert_allclose(shrinkage_matrix[:, 1:].max(axis=0), [2, np.sqrt(2), np.sqrt(2), 7])
    assert_allclose(build_standardised_matrix("lasso(age, bili, scale=False)")[:, 0], pbc_trial.age)


def test_spline_basis_matches_scipy_and_extrapolates_linearly(build_model, pbc_trial):
    model = build_model("ps(age, k=10, knots='equidistant')", pbc_trial)
    (term,), frame = model.design.smooths, model.training.frame
    knots = pbc_trial.age.min() + np.ptp(pbc_trial.age) * np.arange(-3, 11) / 7
    expected = BSpline.design_matrix(pbc_trial.age, knots, 3, extrapolate=True).toarray()
    assert_allclose(term.build_matrix(frame).toarray(), expected, atol=1e-12)
    centred = term.build_matrix(frame) @ model.compiled.coefficients.blocks[0].transform
    assert_allclose(centred.mean(axis=0), 0, atol=1e-9)
    weights, upper_bound = np.sin(np.arange(10)), pbc_trial.age.max()
    with pytest.warns(DataWarning, match="extrapolated linearly"):
        extrapolated = term.build_matrix(model.design.read_frame({"age": [80, 90, 100]})) @ weights
    spline = BSpline(knots, weights, 3)
    assert_allclose(
        extrapolated,
        spline(upper_bound) + spline(upper_bound, 1) * (np.array([80, 90, 100]) - upper_bound),
    )


@pytest.mark.parametrize(
    ("right_side", "message"),
    [
        ("Age", "Did you mean age"),
        ("age + k + twice", "k is constant; twice is collinear with age"),
        ("sex + strata(sex)", "constant in each stratum"),
        ("age + ps(age)", "includes its linear part"),
        ("age + lasso(age, bili)", "two coefficients"),
        ("age + bili > 2", r"I\(age > 50\)"),
        ("age^2", r"I\(age \*\* 2\)"),
        ("log(edema)", "no finite value of log"),
        ("lasso(x1:x6)", "'x6'"),
        ("lasso(age:bili)", r"between\(age, bili\).*I\(age \* bili\)"),
        ("lasso(x1:x5, a=1)", "together"),
        ("lasso(x1:x5, alpha=1)", "no such option"),
        ("lasso('y*')", "No column matches"),
        ("ps(edema)", "4 distinct values"),
        ("ps(age):sex", "by="),
        ("s(age)", r"ps\(x\)"),
        ("C(g, Sum)", "reference level"),
        ("C(g, ref='z')", "not among the levels"),
        ("cut(age, c(40, 60, 90))", "must cover"),
        ("eval('1')", "no function eval"),
    ],
)
def test_invalid_formula_error_describes_cause(build_model, pbc_trial, right_side, message):
    with pytest.raises((FormulaError, DataError), match=message):
        build_model(right_side, pbc_trial.assign(k=7, twice=2 * pbc_trial.age))
