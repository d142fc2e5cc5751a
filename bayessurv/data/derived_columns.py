"""Columns that are computed before incomplete rows are dropped.

They are the results of user-defined functions, or of built-in functions of missing values.
"""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.data.column_types import format_level
from bayessurv.data.evaluation import evaluate_expression, resolve_builtin_name
from bayessurv.data.table import Table
from bayessurv.data.user_functions import FunctionReferences, get_function, register_function
from bayessurv.errors import DataError
from bayessurv.formula.expression import Expr, abbreviate_text
from bayessurv.records import record

OptionalFunction = Callable[..., Any] | None  # None for a built-in function


@record("Derived", is_row_wise="by_row")
class DerivedColumn:
    """A column that is computed by `call`.

    `key` identifies a user-defined function in `user_functions`. For a built-in function it is a
    digest of the training values. `is_row_wise` is whether each value depends only on its row.
    """

    label: str
    call: Expr
    key: str
    is_row_wise: bool

    def add_to_table(
        self, table: Table, functions: Mapping[str, Callable[..., Any]] | None
    ) -> None:
        """Compute the column and add it to `table`. `functions` overrides the registry."""
        name, function = self.call.name, None
        if not self.is_row_wise:
            raise DataError(
                f"{self.label} cannot be computed for new rows: its value for a row depends on the "
                "other rows. Compute it as a column before fitting, or use scale(), poly() or "
                "cut(), which store their fitted state."
            )
        if resolve_builtin_name(name) is None:
            if not isinstance(functions, Mapping | None):
                raise TypeError(f"functions must be a dict, as in {{{name!r}: {name}}}.")
            function = (functions or {}).get(name) or get_function(self.key)
            if function is None:
                raise DataError(
                    f"The formula calls the user-defined function {name}, and a saved fit holds no "
                    f"code. Pass it again: functions={{{name!r}: {name}}}."
                )
        table.add_column(
            self.label, apply_function(function, self.call, table.build_frame(self.call.columns))
        )


def build_derived_column(
    label: str, function: OptionalFunction, call: Expr, frame: pd.DataFrame, values: Any
) -> DerivedColumn:
    """Build the `DerivedColumn` for `values`, the result of `call` on `frame`."""
    full_result = pd.Series(values)
    if function is None:
        digest = hashlib.sha256(pd.util.hash_array(full_result.to_numpy()).tobytes()).hexdigest()[
            :16
        ]
        return DerivedColumn(label, call, digest, True)
    key = register_function(function)
    column = DerivedColumn(label, call, key, _is_row_wise(function, call, frame, full_result))
    # Not a field, so it is not saved. It keeps `function` alive until a result references it.
    object.__setattr__(column, "_function_references", FunctionReferences([key]))
    return column


def apply_function(function: OptionalFunction, call: Expr, frame: pd.DataFrame) -> Any:
    """Evaluate `call` on `frame`. A user-defined `function` gets each column as a new Series."""
    if function is None:
        return evaluate_expression(call, frame)

    def evaluate_argument(item: Expr) -> Any:
        value = evaluate_expression(item, frame)
        if isinstance(value, pd.Categorical):
            return pd.Series(value).astype(object)
        if item.columns and np.ndim(value) == 1:
            return pd.Series(value, copy=True)
        return list(value) if isinstance(value, tuple) else value

    values = [evaluate_argument(item) for item in call.args]
    keywords = {key: evaluate_argument(item) for key, item in call.keywords}
    try:
        result = function(*values, **keywords)
    except Exception as error:
        raise DataError(f"{abbreviate_text(call)} failed: {error!r}") from error
    if isinstance(result, pd.Series) and len(result) == len(frame):
        # A function that sorts or groups preserves index labels, which restore the row order.
        is_permutation = result.index.dtype.kind == "i" and set(result.index) == set(frame.index)
        result = result.sort_index() if is_permutation else result
    return pd.Series(result).array if isinstance(result, pd.Series | list) else result


def _is_row_wise(
    function: OptionalFunction, expr: Expr, frame: pd.DataFrame, full_result: pd.Series[Any]
) -> bool:
    """Return whether `function` reproduces `full_result` on several subsets of the rows."""
    for rows in (slice(len(frame) // 2, None), slice(0, 3), slice(-2, None), slice(0, 1)):
        subset = Table(frame.iloc[rows].reset_index(drop=True))
        try:
            subset.add_column("result", apply_function(function, expr, subset.data))
        except DataError:
            return False
        actual, expected = pd.Series(subset.get_column("result")), full_result.iloc[rows]
        if actual.dtype == expected.dtype == float:
            if not np.allclose(actual, expected, rtol=1e-9, atol=0, equal_nan=True):
                return False
        elif list(map(format_level, actual)) != list(map(format_level, expected)):
            return False
    return True
