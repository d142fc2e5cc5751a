"""Expansion of terms and column selectors (ranges, globs and the dot) to coefficient labels."""

import pytest

from bayessurv import DataError, DataWarning

X_NAMES = ["x1", "x2", "x3", "x4", "x5"]


@pytest.mark.parametrize(
    ("right_side", "labels"),
    [
        ("age %in% sex", ["age:sex[f]", "age:sex[m]"]),
        ("0 + sex", ["sex[T.m]"]),
        ("lasso(x1:x5)", X_NAMES),
        ("lasso('x*' - x3)", ["x1", "x2", "x4", "x5"]),
        ("x2 + ps(x1) + lasso(x1:x5)", X_NAMES[1:]),
        ("lasso(between(x2, x4) + age, sex)", ["x2", "x3", "x4", "age", "sex[f]", "sex[m]"]),
        ("lasso(genes)", X_NAMES[:2]),
        ("lasso(['x1', 'x2'])", X_NAMES[:2]),
        ("lasso(c(x1, x2))", X_NAMES[:2]),
        ("trt + lasso(trt * 'x[12]')", ["trt", "x1", "x2", "trt:x1", "trt:x2"]),
        ("lasso((x1:x3)^2)", ["x1", "x2", "x3", "x1:x2", "x1:x3", "x2:x3"]),
        ("ridge(x4:x5) + lasso('x*')", ["x4", "x5", "x1", "x2", "x3"]),
        ("flat(age, sex)", ["age", "sex[T.m]"]),
        ("ps(age, by=sex)", ["sex[T.m]"]),
        ("age + tv(age)", []),
    ],
)
def test_term_expands_to_expected_labels(build_model, pbc_trial, right_side, labels):
    assert build_model(right_side, pbc_trial, scope={"genes": X_NAMES[:2]}).labels == labels


def test_dot_excludes_columns_used_elsewhere(build_model, pbc_trial):
    data = pbc_trial[["id", "t", "d", "sex", "age", "bili", "x1"]].assign(w=2)
    assert build_model("lasso(.) + strata(sex) + ps(age)", data, id="id", weights="w").labels == [
        "bili",
        "x1",
    ]
    assert build_model(". - id - w - bili", data).labels == ["sex[T.m]", "age", "x1"]
    for ids in (data.id, data.id.map("P{}".format)):
        with pytest.raises(DataError, match="identifier"):
            build_model("lasso(. - w)", data.assign(id=ids))


def test_column_range_preserves_leading_zeros(build_model, pbc_trial):
    data = pbc_trial.rename(columns={"x1": "g008", "x2": "g009", "x3": "g010"})
    assert build_model("lasso(g008:g010)", data).labels == ["g008", "g009", "g010"]


def test_single_integer_valued_column_in_ridge_warns_or_raises(build_model, pbc_trial):
    with pytest.warns(DataWarning, match=r"ridge\(C\(stage\)\)"):
        assert len(build_model("ridge(stage)", pbc_trial.astype({"stage": float})).labels) == 4
    with pytest.raises(DataError, match=r"C\(copper\).*I\(copper\)"):
        build_model("ridge(copper)", pbc_trial.dropna())
