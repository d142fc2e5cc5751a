"""The two column types, numeric and factor, and the conversions between them."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.arrays import BoolArray, FloatArray
from bayessurv.errors import DataError

# The reserved columns of a frame: index labels, case weights and subject identifiers.
ROW_COLUMN = "(row)"
WEIGHTS_COLUMN = "(weights)"
SUBJECT_COLUMN = "(id)"
CLUSTER_COLUMN = "(cluster)"

_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))
_INTEGER_PATTERN = re.compile(r"(-?\d+)\.0+")
_NUMBER_PATTERN = re.compile(
    r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[Ii]nf)"
)
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}


def normalise_text(text: str) -> str:
    """Return `text` in Unicode NFC form, without invisible characters or surrounding whitespace."""
    if text.isascii():
        return text.strip()
    return (
        unicodedata.normalize("NFC", text)
        .translate(_INVISIBLE_CHARACTERS)
        .replace("\xa0", " ")
        .strip()
    )


def format_level(value: Any) -> str:
    """Return the canonical level name of `value`: 3, 3.0, "3.0" and " 3" all give "3"."""
    if isinstance(value, str):
        text = normalise_text(str(value))
        return (
            integer_match[1]
            if ".0" in text and (integer_match := _INTEGER_PATTERN.fullmatch(text))
            else text
        )
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    if isinstance(value, Integral | np.bool_) and not isinstance(value, np.timedelta64):
        return str(int(value))
    if isinstance(value, np.floating):
        return format_level(float(value))
    return format_level(value.decode(errors="replace") if isinstance(value, bytes) else str(value))


def make_factor(codes: Any, values: Iterable[Any], sort: bool = False) -> pd.Categorical:
    """Build a factor from `codes`, which index `values`.

    Values with the same level name are merged, and blank values become missing. With `sort`, the
    levels are sorted numerically if all are numbers, and lexicographically otherwise.
    """
    names = np.array([format_level(value) or None for value in values], object)
    level_indices, levels = pd.factorize(names)
    if sort and len(levels):
        numbers = parse_numbers(levels[:1])
        numbers = numbers if np.isnan(numbers[0]) else parse_numbers(levels)
        keys = levels.tolist() if np.isnan(numbers).any() else numbers.tolist()
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        level_indices, levels = np.append(order.argsort(), -1)[level_indices], levels[order]
    return pd.Categorical.from_codes(
        np.append(level_indices, -1)[codes], pd.Index(levels, dtype=object)
    )


def parse_numbers(levels: Iterable[str]) -> FloatArray:
    """Parse `levels` as floats, with NaN for a level that is not numeric."""
    # Python's float is correctly rounded, unlike pandas.to_numeric.
    normalised = (
        _BOOLEAN_DIGITS.get(level.lower(), level.replace("\u2212", "-")) for level in levels
    )
    return np.array(
        [float(text) if _NUMBER_PATTERN.fullmatch(text) else np.nan for text in normalised]
    )


def get_numeric_columns(frame: pd.DataFrame) -> tuple[pd.Index[Any], FloatArray]:
    """Return the names and values of the numeric columns; a view if they come first in `frame`."""
    is_numeric = frame.dtypes.to_numpy() == np.dtype(float)
    numeric_count = int(is_numeric.sum())
    numeric_frame = (
        frame.iloc[:, :numeric_count]
        if is_numeric[:numeric_count].all()
        else frame.loc[:, is_numeric]
    )
    return numeric_frame.columns, numeric_frame.to_numpy(float)


def convert_to_factor(values: Any) -> pd.Categorical:
    if isinstance(values, pd.Categorical):
        return values
    return make_factor(*pd.factorize(values, sort=True))


def convert_to_numeric(values: Any, name: str) -> Any:
    """Convert `values` to floats. `name` describes them in error messages."""
    if isinstance(values, str):
        raise DataError(f"{name} is text, where a number is needed.")
    if not isinstance(values, pd.Categorical):
        return np.asarray(values, float)
    numbers = np.append(parse_numbers(values.categories), np.nan)[values.codes]
    if (is_unparseable := np.isnan(numbers) & (values.codes >= 0)).any():
        raise DataError(
            f"{name} must hold numbers, but {format_row_count(is_unparseable)} text; the first "
            f"non-numeric value is {values[int(is_unparseable.argmax())]!r}. Correct it or replace "
            "it with a missing value. pandas.read_csv takes na_values=, decimal= and thousands=."
        )
    return numbers


def format_row_count(row_mask: BoolArray) -> str:
    """Return "1 row has" or "N rows have" for the rows selected by `row_mask`."""
    return "1 row has" if row_mask.sum() == 1 else f"{row_mask.sum():,} rows have"


def format_names(items: Iterable[Any], max_count: int = 8) -> str:
    """Join `items` with commas, and elide some if there are more than `max_count`."""
    texts = [str(item) for item in items]
    return ", ".join(
        texts if len(texts) <= max_count else [*texts[: max_count - 2], "...", texts[-1]]
    )


def validate_rows(frame: pd.DataFrame, is_invalid: BoolArray, problem: str, hint: str = "") -> None:
    """Raise `DataError` if any row `is_invalid`, and list the index labels of the first five."""
    if is_invalid.any():
        labels = np.asarray(frame.get(ROW_COLUMN, frame.index))[np.flatnonzero(is_invalid)[:5]]
        label_text = ", ".join(map(format_level, labels)) + (
            ", ..." if is_invalid.sum() > 5 else ""
        )
        raise DataError(
            f"{format_row_count(is_invalid)} {problem} (index {label_text}). {hint}".strip()
        )
