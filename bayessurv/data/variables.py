"""The inputs of terms: expressions that are encoded as numbers or as factors with fixed levels."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayessurv.arrays import BoolArray, FloatArray, IntArray, split_into_blocks
from bayessurv.data.column_types import (
    WEIGHTS_COLUMN,
    convert_to_factor,
    format_names,
    format_row_count,
    get_numeric_columns,
    validate_rows,
)
from bayessurv.data.evaluation import evaluate_expression, evaluate_numeric
from bayessurv.data.stateful_transforms import fit_transforms
from bayessurv.data.text_columns import is_numeric_text
from bayessurv.errors import DataError, FormulaError
from bayessurv.formula.expression import Expr, abbreviate_text
from bayessurv.records import record


@record("Variable")
class Variable:
    """An expression with its fitted encoding. `levels` is None for a numeric variable.

    The methods require rows without missing values.
    """

    label: str
    expr: Expr
    levels: tuple[str, ...] | None = None

    def evaluate_as_numeric(self, frame: pd.DataFrame) -> FloatArray:
        values: FloatArray = evaluate_numeric(self.expr, frame)
        validate_rows(
            frame,
            np.asarray(~np.isfinite(values).all(axis=tuple(range(1, values.ndim)))),
            f"no finite value of {abbreviate_text(self.label)}",
            "Look for an infinite value, a division by 0, or the log of 0 or less.",
        )
        return values

    def evaluate_as_factor(self, frame: pd.DataFrame) -> pd.Categorical:
        values = convert_to_factor(evaluate_expression(self.expr, frame))
        hint = "The breaks of cut(), and the levels of factor(), must cover every value."
        validate_rows(frame, values.codes < 0, f"no level of {abbreviate_text(self.label)}", hint)
        return values

    def find_level_indices(self, values: pd.Categorical) -> IntArray:
        """Return the index in `levels` of each of `values`, or -1 for an unseen level."""
        level_indices = pd.Index(self.levels or (), dtype=object).get_indexer(values.categories)
        return np.asarray(np.append(level_indices, -1)[values.codes])

    def encode_levels(self, values: pd.Categorical) -> IntArray:
        """Return the index in `levels` of each value; raise `DataError` for an unseen level."""
        if (is_unseen := (codes := self.find_level_indices(values)) < 0).any():
            raise DataError(
                f"{self.label} has levels that are not in the training data: "
                f"{format_row_count(is_unseen)} "
                f"{format_names(map(repr, values[is_unseen].unique()))}. The training levels are "
                f"{format_names(map(repr, self.levels or ()))}. Recode or drop those rows."
            )
        return codes

    def compute_codes(self, frame: pd.DataFrame) -> IntArray:
        """Evaluate the factor on `frame`, and return the index in `levels` of each row."""
        return self.encode_levels(self.evaluate_as_factor(frame))


class VariableEncoder:
    """Fits variables to the training rows `frame`. `source_types` is that of `Table`."""

    def __init__(self, frame: pd.DataFrame, source_types: Mapping[str, str]) -> None:
        self.frame, self.source_types = frame, source_types
        date_columns = {name for name, source_type in source_types.items() if source_type == "date"}
        self.numeric_column_names = set(get_numeric_columns(frame)[0].tolist()) - date_columns
        self._cache: dict[tuple[Expr, str], Variable] = {}

    def get_variable(self, expr: Expr, kind: str = "either") -> Variable:
        """Return the variable of `expr`, fitted on first use.

        `kind` is "number" for one numeric column, "factor", or "either".
        """
        if (expr, kind) not in self._cache:
            self._cache[expr, kind] = self._fit_variable(expr, kind)
        return self._cache[expr, kind]

    def _fit_variable(self, expr: Expr, kind: str) -> Variable:
        label, fitted_expr = expr.label, fit_transforms(expr, self.frame)
        if not expr.columns:
            raise FormulaError(
                f"{abbreviate_text(label)} is not a column of the data, but one value for all rows."
            )
        values, inner = evaluate_expression(fitted_expr, self.frame), expr.unparenthesised
        inner = inner.args[0].unparenthesised if inner.is_call_to("I") else inner
        source_type = self.source_types.get(inner.name) if inner.op in ("name", "derived") else None
        if source_type == "date" and kind != "factor":
            raise DataError(
                f"Column {inner.name!r} holds dates. Subtract another date to get days, as in "
                "I(later - earlier), or convert it."
            )
        if kind != "either" and np.ndim(values) > 1:
            raise FormulaError(
                f"{abbreviate_text(label)} gives several columns, where one is needed."
            )
        is_factor = kind == "factor" or (kind == "either" and isinstance(values, pd.Categorical))
        variable = Variable(label, fitted_expr)
        if is_factor:
            values = variable.evaluate_as_factor(self.frame).remove_unused_categories()
            if kind == "factor" or source_type != "text" or not is_numeric_text(inner.name, values):
                return Variable(label, fitted_expr, tuple(values.categories))
        variable.evaluate_as_numeric(self.frame)
        return variable


def get_frame_weights(frame: pd.DataFrame) -> FloatArray:
    return frame[WEIGHTS_COLUMN].to_numpy(float) if WEIGHTS_COLUMN in frame else np.ones(len(frame))


def compute_standard_deviations(matrix: FloatArray, frame: pd.DataFrame) -> FloatArray:
    """Return the standard deviation of each column of `matrix`, with frequency weights.

    The weights come from `frame`. A column that varies only by rounding error gets 0.
    """
    weights = get_frame_weights(frame)
    sample_size = max(weights.sum(), len(weights), 2)
    weights, sd = weights / weights.sum(), np.empty(matrix.shape[1])
    for block in split_into_blocks(len(sd), 2**17 // len(matrix)):
        columns = matrix[:, block]
        minimum, maximum = columns.min(axis=0), columns.max(axis=0)
        # Dividing by the magnitude prevents overflow in the squares.
        magnitude = np.maximum(np.maximum(maximum, -minimum), 1e-300)
        relative_sd = np.sqrt(
            weights
            @ ((columns - weights @ columns) / magnitude) ** 2
            * sample_size
            / (sample_size - 1)
        )
        is_constant = maximum - minimum <= 1e-14 * magnitude
        sd[block] = np.where(is_constant, 0.0, relative_sd * magnitude)
    return sd


def find_binary_columns(matrix: FloatArray) -> BoolArray:
    """Return a mask of the columns of `matrix` that have at most two distinct values."""
    is_extreme = (matrix == matrix.min(axis=0)) | (matrix == matrix.max(axis=0))
    return np.asarray(is_extreme.all(axis=0))


def compute_covariate_scales(matrix: FloatArray, frame: pd.DataFrame) -> FloatArray:
    """Return the unit of each column for the prior of an unpenalised term.

    It is the range of a binary column, 1 for a constant one, and otherwise the standard deviation.
    """
    sd = compute_standard_deviations(matrix, frame)
    return np.where(sd == 0, 1.0, np.where(find_binary_columns(matrix), np.ptp(matrix, axis=0), sd))


def list_numeric_components(
    name: str, variable: Variable, encoder: VariableEncoder
) -> list[tuple[str, str, int | None]]:
    """Return (term name, label, level index) for each numeric component of `variable`.

    A numeric variable has one component, with level index None. A factor has an indicator for each
    level except the reference.
    """
    levels = variable.levels
    values = (
        variable.evaluate_as_numeric(encoder.frame)
        if levels is None
        else variable.compute_codes(encoder.frame)
    )
    if values.ndim > 1 or values.min() == values.max():
        raise DataError(f"{name} needs one column that is not constant, unlike {variable.label}.")
    if levels is None or len(levels) == 2:
        return [(name, variable.label, None if levels is None else 1)]
    suffixes = [f"[T.{level}]" for level in levels]
    return [(name + suffixes[k], variable.label + suffixes[k], k) for k in range(1, len(levels))]


def evaluate_component(variable: Variable, level: int | None, frame: pd.DataFrame) -> FloatArray:
    """Return the values of a numeric `variable`, or the indicator of the level index `level`."""
    return (
        variable.evaluate_as_numeric(frame)
        if level is None
        else (variable.compute_codes(frame) == level) * 1.0
    )
