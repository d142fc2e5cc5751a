"""The user's table, from any supported library and dtype, as numeric and factor columns."""

import datetime
from collections.abc import Sequence
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.data.column_types import (
    ROW_COLUMN,
    SUBJECT_COLUMN,
    WEIGHTS_COLUMN,
    convert_to_numeric,
    format_names,
    make_factor,
    normalise_text,
)
from bayessurv.data.frames import EXACT_INTEGER_LIMIT, concatenate_columns, convert_to_pandas
from bayessurv.errors import DataError
from bayessurv.formula.expression import abbreviate_text, quote_name
from bayessurv.limits import require_memory

_NUMERIC_INFERRED_DTYPES = (
    "integer",
    "floating",
    "mixed-integer-float",
    "decimal",
    "boolean",
    "empty",
)
_CHUNK_SIZE = 2**20


class Table:
    """Reads and converts columns by name.

    `source_types` maps each converted column that was not numeric or categorical to its original
    type: "text", "date" or "duration".
    """

    def __init__(self, data: Any) -> None:
        self.data = convert_to_pandas(data)
        if isinstance(self.data.columns, pd.MultiIndex):
            raise DataError("The columns have a MultiIndex. Give each a single name.")
        self.names = pd.Index(
            [normalise_text(str(name)) for name in self.data.columns], dtype=object
        )
        self.source_types: dict[str, str] = {}
        self._converted_columns: dict[str, FloatArray | pd.Categorical] = {}
        self._index_by_name = dict(
            zip(self.names[::-1], range(len(self.names) - 1, -1, -1), strict=True)
        )

    def __len__(self) -> int:
        return len(self.data)

    def __contains__(self, name: str) -> bool:
        return name in self._index_by_name or name in self._converted_columns

    def get_column_index(self, name: str) -> int:
        if name not in self._index_by_name:
            raise DataError(self.describe_unknown_column(name))
        return self._index_by_name[name]

    def describe_unknown_column(self, name: str) -> str:
        """Return the error message for the unknown column `name`, with its likely cause."""
        name_by_lowercase = {candidate.lower(): candidate for candidate in self.names[:20_000]}
        hint = f"They have {format_names(self.names, 12)}."
        if name in self.data.index.names:
            hint = "It is in the index: call reset_index() first."
        elif len(self.names) == 1 and any(separator in self.names[0] for separator in ";,\t|"):
            column = abbreviate_text(self.names[0])
            hint = f"Their only column is {column!r}: read the file with its sep=."
        elif self._is_name_in_first_rows(name):
            hint = "That name occurs in a data row: read the file with skiprows= or header=."
        elif matches := get_close_matches(name.lower(), name_by_lowercase, 1) or [
            candidate for candidate in name_by_lowercase if candidate.startswith(name.lower())
        ]:
            hint = f"Did you mean {quote_name(name_by_lowercase[matches[0]])}?"
        return f"The data have no column {name!r}. {hint}"

    def _is_name_in_first_rows(self, name: str) -> bool:
        first_rows = self.data.iloc[:10, :200].reset_index(allow_duplicates=True)
        return any(
            isinstance(cell, str) and normalise_text(cell) == name
            for cell in first_rows.to_numpy().flat
        )

    def add_column(self, name: str, values: Any) -> None:
        """Add `values` as the column `name`. A Series with the table's index labels is aligned."""
        if isinstance(values, list | tuple | range):
            values = pd.Series(values).array
        elif not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
            is_masked = isinstance(values, np.ma.MaskedArray)
            values = np.array(values.tolist(), object) if is_masked else np.asarray(values)
        if values.shape != (len(self),):
            raise DataError(
                f"{name.strip('()') if name in (WEIGHTS_COLUMN, SUBJECT_COLUMN) else name} must "
                f"have one value for each of the {len(self):,} rows, but its shape is "
                f"{values.shape}."
            )
        index = self.data.index
        if isinstance(values, pd.Series) and not values.index.equals(index):
            values = _align_series(values, index)
        self._converted_columns[name] = self._convert_column(name, pd.Series(values))

    def get_column(self, name: str) -> FloatArray | pd.Categorical:
        if name not in self._converted_columns:
            self._validate_unique_names([name])
            self._converted_columns[name] = self._convert_column(
                name, self.data.iloc[:, self.get_column_index(name)]
            )
        return self._converted_columns[name]

    def build_frame(self, names: Sequence[str]) -> pd.DataFrame:
        """Return the columns `names` and the index labels as a frame.

        The numeric columns come first, in one newly allocated block.
        """
        names = [name for name in dict.fromkeys(names) if name != ROW_COLUMN]
        require_memory(32.0 * len(self) * len(names), "These data", "Use fewer rows or columns.")
        self._validate_unique_names(names)
        source_indices = np.array(
            [
                -1 if name in self._converted_columns else self.get_column_index(name)
                for name in names
            ],
            int,
        )
        is_bulk = np.append(self._find_bulk_columns(source_indices), False)
        if ROW_COLUMN not in self._converted_columns:
            self._converted_columns[ROW_COLUMN] = self._convert_row_labels()
        names.append(ROW_COLUMN)
        converted = {names[j]: self.get_column(names[j]) for j in np.flatnonzero(~is_bulk)}
        factors = {
            factor_name: values
            for factor_name, values in converted.items()
            if isinstance(values, pd.Categorical)
        }
        numeric_names = [name for name in names if name not in factors]
        block_indices = np.cumsum([name not in factors for name in names]) - 1
        block = np.empty((len(numeric_names), len(self)))
        chunk_width = max(_CHUNK_SIZE // max(len(self), 1), 1)
        for chunk in np.split(
            np.flatnonzero(is_bulk), np.arange(chunk_width, is_bulk.sum(), chunk_width)
        ):
            block[block_indices[chunk]] = self.data.iloc[:, source_indices[chunk]].to_numpy(float).T
        for j in np.flatnonzero(~is_bulk):
            if not isinstance(values := converted[names[j]], pd.Categorical):
                block[block_indices[j]] = values
        frame = pd.DataFrame(block.T, columns=pd.Index(numeric_names, dtype=object), copy=False)
        return concatenate_columns([frame, pd.DataFrame(factors)]) if factors else frame

    def _find_bulk_columns(self, column_indices: IntArray) -> BoolArray:
        """Return a mask of the `column_indices` whose NumPy numbers convert to float losslessly."""
        dtype_codes, dtypes = pd.factorize(self.data.dtypes.to_numpy())
        kinds = np.array(
            [dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes], str
        )
        kinds = np.append(kinds[dtype_codes], "O")[column_indices]
        is_bulk = np.isin(kinds, list("fiub"))
        integer_indices = np.flatnonzero(np.isin(kinds, list("iu")))
        if len(integer_indices) and len(self):
            values = self.data.iloc[:, column_indices[integer_indices]].to_numpy()
            is_bulk[integer_indices] = (values.max(axis=0) < EXACT_INTEGER_LIMIT) & (
                values.min(axis=0) > -EXACT_INTEGER_LIMIT
            )
        return is_bulk

    def _convert_row_labels(self) -> FloatArray | pd.Categorical:
        index = self.data.index
        if not isinstance(index, pd.MultiIndex) and index.dtype.kind in "iu" and not index.hasnans:
            return self._convert_column(ROW_COLUMN, pd.Series(index))
        codes, labels = pd.factorize(index.to_flat_index(), use_na_sentinel=False)
        return make_factor(codes, (str(label).strip() or "''" for label in labels))

    def _validate_unique_names(self, names: Sequence[str]) -> None:
        if len(self._index_by_name) < len(self.names):
            duplicates = self.names[self.names.duplicated()].intersection(list(names))
            if len(duplicates):
                raise DataError(
                    f"Several columns are named {format_names(map(repr, duplicates))}, ignoring "
                    "surrounding whitespace. Rename or drop all but one."
                )

    def _convert_column(self, name: str, series: pd.Series[Any]) -> FloatArray | pd.Categorical:
        if isinstance(series.dtype, pd.CategoricalDtype):
            return make_factor(series.cat.codes.to_numpy(), series.cat.categories)
        kind = series.dtype.kind
        if kind in "mM":
            self.source_types[name] = "duration" if kind == "m" else "date"
            return convert_to_days(series, kind == "M")
        if kind in "fbiu":
            numbers = series.to_numpy(float, na_value=np.nan)
            if kind in "fb" or not (np.abs(numbers) >= EXACT_INTEGER_LIMIT).any():
                return numbers
        if kind == "c":
            raise DataError(f"Column {name!r} holds complex numbers.")
        try:
            codes, values = pd.factorize(series.astype(object))
        except TypeError:
            raise DataError(f"Column {name!r} must hold one number or label per row.") from None
        if len(values) and all(
            isinstance(value, datetime.date | datetime.timedelta) for value in values
        ):
            is_date = isinstance(values[0], datetime.date)
            self.source_types[name] = "date" if is_date else "duration"
            return np.append(convert_to_days(pd.Series(values), is_date), np.nan)[codes]
        if pd.api.types.infer_dtype(values) in _NUMERIC_INFERRED_DTYPES:
            numbers = np.array(
                [float(value) if isinstance(value, Decimal) else value for value in values], float
            )
            if not (np.isfinite(numbers) & (np.abs(numbers) >= EXACT_INTEGER_LIMIT)).any():
                return np.append(numbers, np.nan)[codes]
        self.source_types[name] = "text"
        text_factor = make_factor(codes, values, sort=True)
        return (
            text_factor
            if len(text_factor.categories)
            else np.asarray(convert_to_numeric(text_factor, name))
        )


def _align_series(values: pd.Series[Any], index: pd.Index[Any]) -> pd.Series[Any]:
    """Align `values` by label if its index is a permutation of `index`, else by position."""
    if index.is_unique and values.index.is_unique and index.nlevels == values.index.nlevels:
        positions = values.index.get_indexer(index)
        return values if (positions < 0).any() else values.iloc[positions]
    return values


def convert_to_days(series: pd.Series[Any], is_date: bool) -> FloatArray:
    """Convert durations to days, or with `is_date` dates to days since 1970-01-01."""
    series = series.astype(object) if isinstance(series.dtype, pd.ArrowDtype) else series
    durations = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC") if is_date else series
    return np.asarray(pd.to_timedelta(durations) / pd.Timedelta(days=1), float)
