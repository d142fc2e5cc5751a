"""Name binding and evaluation of formula expressions, on training rows and new rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayessurv import DataError, DataWarning
from bayessurv.data import user_functions

EXPRESSIONS = {
    "I(-age^2 / 2)": lambda data: -(data.age**2) / 2,
    "log(bili, 2)": lambda data: np.log2(data.bili),
    "log(alk.phos)": lambda data: np.log(data["alk.phos"]),
    "I(age > 50 & sex == 'f' | bili > 9)": lambda data: (
        (data.age > 50) & (data.sex == "f") | (data.bili > 9)
    ),
    "I(g %in% c('a', 'c'))": lambda data: data.g != "b",
    "I(age - mean(age))": lambda data: data.age - data.age.mean(),
    "I(age / age.std())": lambda data: data.age / data.age.std(),
    "I(age > median(age, na.rm=TRUE))": lambda data: data.age > data.age.median(),
    "scale(age, center=50, scale=10)": lambda data: (data.age - 50) / 10,
    "round(age, 1)": lambda data: data.age.round(1),
    "pmin(age, 60)": lambda data: data.age.clip(upper=60),
    "cut(age, c(0, 50, Inf))": lambda data: data.age > 50,
    "cut(age, quantile(age, c(0, 0.5, 1)), include.lowest=TRUE)": lambda data: (
        data.age > data.age.median()
    ),
    "cut(age, seq(0, 100, by=50))": lambda data: data.age > 50,
    "factor(trt, levels=c(2, 1), labels=c('placebo', 'drug'))": lambda data: data.trt == 1,
    "relevel(factor(sex), ref='m')": lambda data: data.sex == "f",
    "ifelse(age > 50, 'old', 'young')": lambda data: data.age <= 50,
    "is.na(chol)": lambda data: data.chol.isna(),
    "ifelse(is.na(chol), 300, chol)": lambda data: data.chol.fillna(300),
}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression_matches_pandas_on_training_and_new_rows(build_model, pbc_trial, expression):
    model, expected = (
        build_model(expression, pbc_trial),
        EXPRESSIONS[expression](pbc_trial).to_numpy(float),
    )
    assert_allclose(model.build_matrix()[:, 0], expected)
    assert_allclose(model.build_matrix(pbc_trial[12:15])[:, 0], expected[12:15])


def test_ifelse_selects_time_from_columns_with_missing_values(build_model, eight_rows):
    data = eight_rows.assign(
        event_time=eight_rows.t.where(eight_rows.d == 1),
        censoring_time=eight_rows.t.where(eight_rows.d == 0),
    )
    model = build_model("Surv(ifelse(d == 1, event_time, censoring_time), d) ~ x", data)
    assert model.training.response.last_time.tolist() == eight_rows.t.tolist()


@pytest.mark.parametrize(
    "name", ["lambda", "class", "C", "T", "base.age", "HLA-DRB1", "1007_s_at", "âge (ans)", "in"]
)
def test_reserved_and_non_identifier_column_names_work_in_calls(build_model, eight_rows, name):
    formula_name = name if name in ("lambda", "class", "C", "T", "base.age") else f"`{name}`"
    model = build_model(
        f"log({formula_name}) + lasso({formula_name}, x)", eight_rows.rename(columns={"age": name})
    )
    assert model.labels == [f"log({formula_name})", name, "x"]
    assert_allclose(
        model.build_matrix()[:, :2], np.column_stack([np.log(eight_rows.age), eight_rows.age])
    )


def test_columns_shadow_scope_and_scope_constants_are_stored(build_model, eight_rows):
    scope = {"age": 1.0, "unit": 10, "outside": eight_rows.age.to_numpy() ** 2}
    model = build_model("I(age / unit) + outside", eight_rows, scope=scope)
    assert_allclose(model.build_matrix(), np.column_stack([eight_rows.age / 10, eight_rows.age**2]))
    scope["unit"] = 1
    assert model.build_matrix({"age": 50, "unit": 2, "outside": 0}).tolist() == [[5, 0]]
    with pytest.raises(DataError, match="3 values"):
        build_model("short", eight_rows, scope={"short": [1, 2, 3]})


def test_unregistered_user_function_requires_functions_argument(
    build_model, eight_rows, monkeypatch
):
    def compute_hinge(x, knots):
        return (x.sort_values() - knots[0]).clip(lower=0)

    model = build_model(
        "above(age, knots)", eight_rows, scope={"above": compute_hinge, "knots": [50]}
    )
    assert_allclose(model.build_matrix()[:, 0], np.maximum(eight_rows.age - 50, 0))
    assert model.build_matrix({"age": 60}) == 10
    monkeypatch.setattr(user_functions, "_WEAK_FUNCTIONS", {})
    with pytest.raises(DataError, match="functions="):
        model.build_matrix(eight_rows)
    assert model.build_matrix({"age": 60}, functions={"above": compute_hinge}) == 10


def test_non_row_wise_function_is_rejected_for_new_rows(build_model, eight_rows):
    model = build_model("pd.qcut(age, 2)", eight_rows, scope={"pd": pd})
    with pytest.raises(DataError, match="depends on the other rows"):
        model.build_matrix(eight_rows[:3])


def test_unseen_level_raises_and_misspelt_level_warns(build_model, pbc_trial):
    with pytest.raises(DataError, match=r"g has levels.*'z'"):
        build_model("g", pbc_trial).build_matrix({"g": ["a", "z"]})
    with pytest.warns(DataWarning, match="no row has 'B'"):
        build_model("I(g %in% c('a', 'B'))", pbc_trial)
