"""Evaluation of an expression on a frame. Only the built-in functions in this module can run."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.arrays import FloatArray
from bayessurv.data.column_types import (
    convert_to_factor,
    convert_to_numeric,
    format_level,
    make_factor,
)
from bayessurv.errors import DataError, FormulaError
from bayessurv.formula.expression import FITTED_STATE_KEY, Expr, abbreviate_text

_NUMPY_FUNCTION_NAMES = (
    "log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "square", "abs", "sign", "floor",
    "ceil", "round", "sin", "cos", "tanh",
)  # fmt: skip
_UNARY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(np, name) for name in _NUMPY_FUNCTION_NAMES
}
_UNARY_FUNCTIONS |= {"ceiling": np.ceil, "as.numeric": np.positive, "as.integer": np.trunc}
_BINARY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "*": np.multiply, "/": np.divide, "**": np.power, "%": np.mod, "//": np.floor_divide,
    "pmin": np.minimum, "pmax": np.maximum, "minimum": np.minimum, "maximum": np.maximum,
    "power": np.power, "log": lambda x, base: np.log(x) / np.log(base),
    "round": lambda x, digits: np.round(x * 10**digits) / 10**digits,
}  # fmt: skip
_LOGICAL_OPERATORS: dict[str, Callable[..., Any]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge, "&": np.logical_and, "|": np.logical_or,
}  # fmt: skip
FACTOR_CALLS = ("C", "factor", "as.factor", "relevel")
STATEFUL_CALLS = (*FACTOR_CALLS, "scale", "standardize", "center", "poly", "cut")
# These can return a value for a row whose input is missing.
MISSING_AWARE_CALLS = ("ifelse", "where", "is.na", "isnan")
_OTHER_CALLS = ("I", "interaction", "strata", *MISSING_AWARE_CALLS)


def resolve_builtin_name(name: str) -> str | None:
    """Return `name` without its NumPy prefix if it is a built-in function, and None otherwise."""
    name = name.removeprefix("np.").removeprefix("numpy.")
    return (
        name
        if name in (*_UNARY_FUNCTIONS, *_BINARY_FUNCTIONS, *STATEFUL_CALLS, *_OTHER_CALLS)
        else None
    )


def evaluate_expression(expr: Expr, frame: pd.DataFrame) -> Any:
    """Evaluate `expr` on `frame` to a numeric array, a factor or a constant.

    Missing values propagate, and a comparison or logical operation gives 0 or 1.
    """
    with np.errstate(all="ignore"):
        return _evaluate_node(expr, frame)


def evaluate_numeric(expr: Expr, frame: pd.DataFrame) -> Any:
    values = evaluate_expression(expr, frame)
    if values is None or isinstance(values, tuple):
        raise FormulaError(f"{abbreviate_text(expr)} is used where a number or a column is needed.")
    return convert_to_numeric(
        values, f"Column {expr.name!r}" if expr.op == "name" else abbreviate_text(expr)
    )


def _evaluate_node(expr: Expr, frame: pd.DataFrame) -> Any:
    op, args = expr.op, expr.args
    if op in ("name", "derived"):
        if expr.name not in frame:
            raise DataError(f"The data have no column {expr.name!r}.")
        values = frame[expr.name].array
        return values if isinstance(values, pd.Categorical) else np.asarray(values, float)
    if op == "value":
        return expr.value
    if op == "list" and not expr.columns:
        return tuple(evaluate_expression(item, frame) for item in args)
    if op == "paren":
        return evaluate_expression(args[0], frame)
    if op == "sum":
        return reduce(np.add, (evaluate_numeric(item, frame) for item in args))
    if op in ("neg", "not"):
        values = evaluate_numeric(args[0], frame)
        return -values if op == "neg" else _propagate_missing(values == 0, values)
    if op == ":" and not expr.columns:
        first, last = (evaluate_numeric(item, frame) for item in args)
        if first.ndim == last.ndim == 0 and 0 <= last - first < 10_000:
            return tuple(np.arange(first, last + 1).tolist())
    if op in ("==", "!=", "%in%"):
        return _evaluate_equality(expr, frame)
    if op in _LOGICAL_OPERATORS:
        left, right = (_evaluate_single_column(item, frame) for item in args)
        return _propagate_missing(_LOGICAL_OPERATORS[op](left, right), left, right)
    if op in _BINARY_FUNCTIONS:
        return _BINARY_FUNCTIONS[op](*(_evaluate_single_column(item, frame) for item in args))
    if op == "call":
        return _evaluate_call(expr, frame)
    raise FormulaError(
        f"{abbreviate_text(expr)} is not valid inside an expression. Write a product as a * b."
    )


def _evaluate_single_column(expr: Expr, frame: pd.DataFrame) -> Any:
    if (values := evaluate_numeric(expr, frame)).ndim > 1:
        raise FormulaError(
            f"{abbreviate_text(expr)} gives several columns, so it cannot be part of an expression."
        )
    return values


def _propagate_missing(result: Any, *operands: Any) -> Any:
    """Return `result` with NaN wherever one of `operands` is missing."""
    return np.where(sum(np.asarray(pd.isna(operand)) for operand in operands), np.nan, result)


def _evaluate_equality(expr: Expr, frame: pd.DataFrame) -> Any:
    """Evaluate `==`, `!=` or `%in%`. The column can be either operand."""
    operands = [evaluate_expression(item, frame) for item in expr.args]
    is_swapped = not isinstance(operands[0], np.ndarray | pd.Categorical) or not np.ndim(
        operands[0]
    )
    (column_expr, _) = expr.args[:: -1 if is_swapped else 1]
    (left, right) = operands[:: -1 if is_swapped else 1]
    if isinstance(right, np.ndarray | pd.Categorical) and np.ndim(right):
        if isinstance(left, pd.Categorical) and isinstance(right, pd.Categorical):
            is_equal = np.asarray(left, object) == np.asarray(right, object)
        else:
            is_equal = _evaluate_single_column(expr.args[0], frame) == _evaluate_single_column(
                expr.args[1], frame
            )
        return _propagate_missing(is_equal != (expr.op == "!="), left, right)
    if isinstance(right, tuple) and expr.op != "%in%":
        raise FormulaError(f"{abbreviate_text(expr)}: to compare with several values, write %in%.")
    targets = right if isinstance(right, tuple) else (right,)
    if any(isinstance(item, str) for item in targets) and np.ndim(left) == 1:
        is_equal = convert_to_factor(left).isin([format_level(item) for item in targets])
    elif all(isinstance(item, int | float | np.ndarray) for item in targets):
        is_equal = np.isin(_evaluate_single_column(column_expr, frame), np.array(targets, float))
    else:
        raise FormulaError(f"{abbreviate_text(expr)} must compare a column with numbers or text.")
    return _propagate_missing(is_equal != (expr.op == "!="), left)


def _evaluate_call(expr: Expr, frame: pd.DataFrame) -> Any:
    name, args = resolve_builtin_name(expr.name), expr.args
    options = {key: evaluate_expression(item, frame) for key, item in expr.keywords}
    if name in ("C", "poly", "cut") and len(args) == 1 and FITTED_STATE_KEY in options:
        if name == "C":
            return _set_levels(
                _evaluate_factor(args[0], frame), options[FITTED_STATE_KEY], options.get("labels")
            )
        transform = _evaluate_polynomials if name == "poly" else _bin_values
        return transform(_evaluate_single_column(args[0], frame), *options[FITTED_STATE_KEY])
    if name == "I" and len(args) == 1 and not options:
        return evaluate_expression(args[0], frame)
    if name in ("interaction", "strata") and args and not options:
        return reduce(_cross_factors, (_evaluate_factor(item, frame) for item in args))
    if name in ("ifelse", "where") and len(args) == 3 and not options:
        return _evaluate_ifelse(args, frame)
    if name in ("is.na", "isnan") and len(args) == 1 and args[0].columns and not options:
        return np.asarray(pd.isna(evaluate_expression(args[0], frame)), float)
    if name in _UNARY_FUNCTIONS and len(args) == 1 and not options:
        return _UNARY_FUNCTIONS[name](_evaluate_single_column(args[0], frame))
    if name in _BINARY_FUNCTIONS and len(expr.children) == 2 and set(options) <= {"base", "digits"}:
        return _BINARY_FUNCTIONS[name](
            *(_evaluate_single_column(item, frame) for item in expr.children)
        )
    if name is None:
        raise FormulaError(
            f"{abbreviate_text(expr.name)} is not a function that a formula may call."
        )
    raise FormulaError(f"{abbreviate_text(expr)}: invalid arguments for {name}.")


def _evaluate_factor(expr: Expr, frame: pd.DataFrame) -> pd.Categorical:
    values = evaluate_expression(expr, frame)
    if isinstance(values, tuple) or np.ndim(values) != 1:
        raise FormulaError(f"{abbreviate_text(expr)} must be one column, to be read as a factor.")
    return convert_to_factor(values)


def _set_levels(
    values: pd.Categorical, levels: tuple[str, ...], labels: tuple[str, ...] | None
) -> pd.Categorical:
    """Relabel `levels` as `labels`, or without `labels` move `levels` to the front."""
    if labels is not None:
        return make_factor(values.set_categories(list(levels)).codes, labels)
    if not levels:
        return values
    return values.set_categories(list(dict.fromkeys([*levels, *values.categories])))


def _evaluate_ifelse(args: tuple[Expr, ...], frame: pd.DataFrame) -> Any:
    condition = _evaluate_single_column(args[0], frame)
    branches = [evaluate_expression(item, frame) for item in args[1:]]
    if condition.ndim and all(isinstance(branch, str | pd.Categorical) for branch in branches):
        selected = np.where(condition, *(np.asarray(branch, object) for branch in branches))
        return convert_to_factor(np.where(np.isnan(condition), "", selected))
    return _propagate_missing(
        np.where(condition, *(_evaluate_single_column(item, frame) for item in args[1:])), condition
    )


def _cross_factors(first: pd.Categorical, second: pd.Categorical) -> pd.Categorical:
    """Return the interaction of two factors, with a level "a, b" for each observed pair."""
    level_count = len(second.categories)
    pair_codes = np.where(
        first.isna() | second.isna(), np.nan, first.codes * float(level_count) + second.codes
    )
    codes, observed_pairs = pd.factorize(pair_codes, sort=True)
    first_codes, second_codes = np.divmod(observed_pairs.astype(int), max(level_count, 1))
    return make_factor(
        codes,
        map(
            "{}, {}".format,
            first.categories[first_codes],
            second.categories[second_codes],
            strict=True,
        ),
    )


def _evaluate_polynomials(
    x: FloatArray, centres: tuple[float, ...], norms: tuple[float, ...]
) -> FloatArray:
    """Evaluate orthonormal polynomials by their three-term recurrence.

    If `norms` is empty, return the raw powers of `x`.
    """
    if not norms:
        return np.asarray(x[:, None] ** np.arange(1, len(centres) + 1))
    columns = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for centre, previous_norm, next_norm in zip(centres, norms, norms[1:], strict=False):
        columns.append(((x - centre) * columns[-1] - previous_norm * columns[-2]) / next_norm)
    return np.column_stack(columns[2:])


def _bin_values(
    x: FloatArray,
    breaks: tuple[float, ...],
    labels: tuple[str, ...],
    is_right_closed: bool,
    include_lowest: bool,
) -> pd.Categorical:
    """Assign `x` to the intervals between `breaks`, as R's `cut` does."""
    codes = np.searchsorted(breaks, x, "left" if is_right_closed else "right") - 1
    if include_lowest:
        codes[x == breaks[0 if is_right_closed else -1]] = 0 if is_right_closed else len(labels) - 1
    return make_factor(np.where(codes < len(labels), codes, -1), labels)
