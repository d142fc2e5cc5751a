"""Conversion of other libraries' tables to pandas frames."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.errors import DataError

# Larger integers are treated as identifiers, since conversion to float could merge them.
EXACT_INTEGER_LIMIT = 2**53
# The number of consecutive numeric columns from which bulk conversion is worth a copy.
_MIN_BULK_COLUMNS = 100


def concatenate_columns(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the columns of `frames`, which share one index, without a copy."""
    if len(frames) == 1:
        return frames[0]
    return pd.concat(frames, axis=1)


def convert_to_pandas(data: Any) -> pd.DataFrame:
    """Convert a polars or Arrow table, a dict of columns or a single row to a pandas frame.

    A pandas frame is returned unchanged.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T
    if isinstance(data, Mapping):
        try:
            is_single_row = all(np.ndim(value) == 0 for value in data.values())
            return pd.DataFrame([data] if is_single_row else dict(data))
        except (TypeError, ValueError) as error:
            raise DataError(
                f"The dict of columns cannot be converted to a table: {error}."
            ) from None
    if isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        return pd.DataFrame(data)
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        return convert_to_pandas({name: data[name] for name in data.dtype.names})
    return _convert_with_narwhals(data)


def _convert_with_narwhals(data: Any) -> pd.DataFrame:
    import narwhals.stable.v2 as nw

    try:
        table = nw.from_native(data, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"The table has duplicate column names. {error}") from None
    except TypeError:
        raise DataError(
            f"The data must be a pandas frame, or a polars or Arrow table, not a "
            f"{type(data).__name__}. Read a file with pandas.read_csv, and collect a lazy table."
        ) from None
    frames: list[pd.DataFrame] = []
    columns: dict[str, Any] = {}
    start_index = 0
    for dtype, run in groupby(table.schema.items(), lambda item: item[1]):
        names = [name for name, _ in run]
        if len(names) >= _MIN_BULK_COLUMNS and (dtype.is_float() or dtype.is_integer()):
            values = table[:, start_index : start_index + len(names)].to_numpy()
            frames += [pd.DataFrame(columns)] if columns else []
            frames.append(pd.DataFrame(values, columns=names, copy=False))
            columns = {}
        else:
            columns |= {name: _convert_series(table.get_column(name)) for name in names}
        start_index += len(names)
    remainder = [pd.DataFrame(columns, copy=False)] if columns or not frames else []
    return concatenate_columns(frames + remainder)


def _convert_series(series: Any) -> Any:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer():
        values = series.to_numpy()
        if (
            dtype.is_float()
            or not series.null_count()
            or not (abs(values) >= EXACT_INTEGER_LIMIT).any()
        ):
            return values
    if dtype in (nw.Datetime, nw.Duration) or (dtype == nw.Boolean and not series.null_count()):
        return series.to_numpy()
    if dtype == nw.Enum or (dtype == nw.Categorical and series.implementation.is_pyarrow()):
        levels = [level for level in series.cat.get_categories().to_list() if level is not None]
        return pd.Categorical(series.to_list(), list(dict.fromkeys(levels)))
    return pd.Series(series.to_list(), dtype="category" if dtype == nw.Categorical else object)
