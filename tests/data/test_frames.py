"""Conversion of input tables: the design does not depend on the library, dtypes or index."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from bayessurv import DataError, DataWarning

RIGHT_SIDE = "x + age + g"


@pytest.fixture
def reference_data(eight_rows):
    return eight_rows.assign(g=list("babcacab"))


def convert_times_to_timedelta(frame):
    return frame.assign(t=pd.to_timedelta(frame.t, "D"))


def convert_to_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


CONVERTERS = {
    "nullable": lambda f: f.astype({"t": "Float64", "d": "boolean", "x": "Int8", "g": "string"}),
    "narrow dtypes": lambda f: f.astype(
        {"t": "float32", "d": bool, "x": "uint8", "age": "float32"}
    ),
    "object dtype": lambda f: f.astype(object),
    "arrow dtypes": lambda f: convert_times_to_timedelta(f).convert_dtypes(dtype_backend="pyarrow"),
    "sparse": lambda f: f.astype({"x": pd.SparseDtype(int, 0), "age": pd.SparseDtype(float)}),
    "big endian": lambda f: f.assign(age=f.age.to_numpy(">f8"), x=f.x.to_numpy(">i4")),
    "decimals": lambda f: f.assign(age=[Decimal(int(age)) for age in f.age]),
    "bytes": lambda f: f.assign(g=f.g.str.encode("ascii")),
    "booleans as text": lambda f: f.assign(d=f.d.map({0: "FALSE", 1: "TRUE"})),
    "unused level": lambda f: f.assign(g=pd.Categorical(f.g, list("zabc")), d=pd.Categorical(f.d)),
    "whitespace padding": lambda f: f.assign(g=f.g + list("\xa0 \t  \n  ")).rename(
        columns=" {} ".format
    ),
    "byte order mark": lambda f: f.rename(columns={"t": "\ufefft"}),
    "timedeltas": lambda f: f.assign(t=pd.Series(map(datetime.timedelta, f.t), dtype=object)),
    "unsupported unused columns": lambda f: pd.concat(
        [f, pd.DataFrame([[[1], 1j, {}]] * 8, None, [0, 0, 1])], axis=1
    ),
    "duplicate index": lambda f: f.set_axis([7] * 8),
    "multi-index": lambda f: f.set_index(["g", "x"], drop=False),
    "datetime index": lambda f: f.set_axis(pd.date_range("2020", periods=8, tz="UTC")),
    "missing value in index": lambda f: f.set_axis(pd.array([None, *range(7)], "Int64")),
    "mixed-type index": lambda f: f.set_axis(["", None, 1.5, "a", (1, 2), 3, 3, "b"]),
    "dict": lambda f: f.to_dict("list"),
    "records": lambda f: f.to_dict("records"),
    "structured array": lambda f: f.to_records(index=False),
    "polars": lambda f: pl.from_pandas(convert_times_to_timedelta(f)).cast(
        {"d": pl.Boolean, "x": pl.UInt8}
    ),
    "polars categorical": lambda f: pl.from_pandas(f).cast({"g": pl.Categorical}),
    "polars enum": lambda f: pl.from_pandas(f).cast({"g": pl.Enum(list("abc"))}),
    "polars decimal": lambda f: pl.from_pandas(f).cast({"age": pl.Decimal(9, 2)}),
    "polars nested": lambda f: pl.from_pandas(f).with_columns(s=pl.struct("x"), n=None, k=[1, 2]),
    "arrow": lambda f: convert_to_arrow(convert_times_to_timedelta(f)),
    "arrow dictionary": lambda f: convert_to_arrow(f.astype({"g": "category"})),
    "arrow chunks": lambda f: pa.concat_tables([convert_to_arrow(f[:3]), convert_to_arrow(f[3:])]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("input_format", CONVERTERS)
def test_input_format_does_not_affect_training_or_prediction_matrix(
    build_model, reference_data, input_format
):
    data, expected = (
        CONVERTERS[input_format](reference_data),
        build_model(RIGHT_SIDE, reference_data),
    )
    original_repr, model = repr(data), build_model(RIGHT_SIDE, data)
    assert model.labels == expected.labels
    assert_array_equal(model.training.response, expected.training.response)
    assert len(model.training.row_labels) == 8
    for matrix in (
        model.build_matrix(),
        model.build_matrix(reference_data),
        expected.build_matrix(data),
    ):
        assert_array_equal(matrix, expected.build_matrix())
    assert repr(data) == original_repr


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.set_axis([0, 0, 1, 1, 2, 2, 3, 3]),
        lambda f: f.convert_dtypes(),
        lambda f: convert_times_to_timedelta(f).convert_dtypes(dtype_backend="pyarrow"),
        lambda f: f.astype(object).where(f.notna(), None),
        lambda f: pl.from_pandas(convert_times_to_timedelta(f).convert_dtypes()),
        lambda f: convert_to_arrow(convert_times_to_timedelta(f).astype({"x": "boolean"})),
    ],
)
def test_incomplete_rows_are_dropped_by_position_with_one_warning(build_model, eight_rows, convert):
    incomplete_data = eight_rows.assign(
        x=eight_rows.x.mask(eight_rows.index == 1), t=eight_rows.t.mask(eight_rows.index == 6)
    )
    data = convert(incomplete_data.assign(age=np.nan))
    with pytest.warns(DataWarning, match="Dropped 2 rows.*t: 1, x: 1") as caught:
        model = build_model("x", data)
    assert [(w.category, w.filename.endswith("designs.py")) for w in caught] == [
        (DataWarning, True)
    ]
    assert model.compute_log_likelihood(0.5) == pytest.approx(-4.857811, abs=1e-6)
    is_complete = model.design.find_complete_rows(model.design.read_frame(data))
    assert is_complete.tolist() == incomplete_data.x.notna().tolist()
    with pytest.raises(DataError, match="2 rows have missing values"):
        build_model("x", data, missing="raise")


@pytest.mark.parametrize("convert", [pl.from_pandas, convert_to_arrow])
def test_wide_table_preserves_column_order(build_model, eight_rows, convert):
    genes = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 150))).add_prefix("g")
    data = pd.concat([eight_rows[["t", "x"]], genes, eight_rows[["age", "d"]]], axis=1)
    assert_array_equal(
        build_model("lasso(.)", convert(data)).build_matrix(), data.drop(columns=["t", "d"])
    )


@pytest.mark.parametrize(
    "invalid_value", ["n/a", "1,5", "<0.1", ".", "?", "52 y", "#DIV/0!", "age"]
)
@pytest.mark.parametrize("right_side", ["age", "log(age)", "lasso(.)", "ps(age)"])
def test_numeric_text_with_one_unparseable_value_is_rejected(
    build_model, eight_rows, invalid_value, right_side
):
    data = eight_rows.assign(
        age=eight_rows.age.astype(str).mask(eight_rows.index == 2, invalid_value)
    )
    with pytest.raises(DataError, match="'age'") as caught:
        build_model(right_side, data)
    assert repr(invalid_value) in str(caught.value)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["0.5", "1.5", "<0.1", "0.5"], "'<0.1'"),
        (["0,5", "1,5", "2,5", "3"], "decimal="),
        (["0", "1", ".", "1"], "missing value"),
        (["m", "f", "M", "f"], "only in case"),
        ([1j] * 4, "complex"),
        ([[1]] * 4, "one number or label"),
        (list(pd.date_range("2020", periods=4)), "dates"),
        ([1, 2, np.inf, 3], "no finite value"),
        ([None] * 4, "Every one"),
    ],
)
def test_invalid_column_raises_data_error(build_model, eight_rows, values, message):
    with pytest.raises(DataError, match=message):
        build_model("v", eight_rows.assign(v=values * 2))


def test_labels_with_digits_are_encoded_as_factor(build_model, pbc_trial):
    labels = np.array(["<50", "50-59", "60+", "1"])[pbc_trial.id % 4]
    assert len(build_model("v", pbc_trial.assign(v=labels)).labels) == 3


def test_numeric_text_is_parsed_without_rounding(build_model, pbc_trial):
    with pytest.warns(DataWarning, match="numbers as text"):
        model = build_model("x1", pbc_trial.assign(x1=pbc_trial.x1.map(repr)))
    assert_array_equal(model.build_matrix()[:, 0], pbc_trial.x1)


def test_levels_preserve_categorical_order_and_match_across_dtypes(build_model, eight_rows):
    model = build_model("k", eight_rows.assign(k=pd.Categorical([3, 1, 2, 3] * 2, [3, 2, 1])))
    assert model.labels == ["k[T.2]", "k[T.1]"]
    for new_values in ([1.0, 3.0], ["1", " 3"], pd.Categorical([1, 3])):
        assert model.build_matrix({"k": new_values}).tolist() == [[0, 1], [0, 0]]


def test_large_integer_identifiers_remain_distinct(build_model, eight_rows):
    data = eight_rows.assign(centre=2**60 + eight_rows.index % 4)
    for table in (data, data.convert_dtypes(), pl.from_pandas(data)):
        assert build_model("x + (1 | centre)", table).design.smooths[0].weight_count == 4


def test_blank_spreadsheet_rows_and_columns_are_dropped(build_model, eight_rows):
    text = eight_rows.to_csv(index=False).replace("\n", ",,\n") + ",,,,,\n,,,,,\n"
    with pytest.warns(DataWarning, match="Dropped 2 rows"):
        assert build_model(".", pd.read_csv(io.StringIO(text))).labels == ["x", "age"]


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda f: pd.read_csv(io.StringIO(f.to_csv(sep=";"))), "sep="),
        (lambda f: pd.read_csv(io.StringIO("Trial,,,\n" + f.to_csv(index=False))), "skiprows="),
        (lambda f: f.set_index("x"), "reset_index"),
        (lambda f: f.assign(**{"x ": 1}), "Several columns are named 'x'"),
        (lambda f: pd.concat({"a": f}, axis=1), "MultiIndex"),
        (lambda f: f[:0], "no rows"),
        (lambda f: "trial.csv", "read_csv"),
        (lambda f: f.to_numpy(), "not a ndarray"),
        (lambda f: pl.from_pandas(f).lazy(), "lazy"),
    ],
)
def test_invalid_table_raises_data_error(build_model, eight_rows, convert, message):
    with pytest.raises(DataError, match=message):
        build_model("x", convert(eight_rows))


def test_training_frame_shares_no_memory_with_input(build_model, eight_rows):
    data = eight_rows.astype(float)
    model = build_model("x + age", data)
    data.iloc[:, :] = -1.0
    assert_array_equal(model.build_matrix(), eight_rows[["x", "age"]])
