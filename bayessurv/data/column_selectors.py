"""Expansion of a prior term's arguments: columns, expressions and column selectors.

A column selector is a range, a glob, a list of names or the dot.
"""

import fnmatch
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, combinations
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.data.binding import Binder
from bayessurv.data.call_arguments import match_arguments
from bayessurv.data.column_types import get_numeric_columns, normalise_text
from bayessurv.data.table import Table
from bayessurv.data.text_columns import has_measurements
from bayessurv.errors import DataError, FormulaError
from bayessurv.formula.expression import Expr, abbreviate_text, make_column, quote_name
from bayessurv.formula.parser import Term

_NUMBERED_NAME_PATTERN = re.compile(r"(.*?)([0-9]{1,18})", re.DOTALL)
_MAX_PRODUCTS = 100_000
_MIN_IDENTIFIER_COUNT = 4


def _make_selector(text: str, names: Iterable[str]) -> Expr:
    return Expr("columns", name=text, value=tuple(names))


def select_all_columns(table: Table) -> Expr:
    """Return a selector of all columns except the empty, unnamed ones of spreadsheet exports."""
    unnamed = [name for name in table.names if not name or name.startswith("Unnamed: ")]
    empty = {
        name for name in unnamed if table.data.iloc[:, table.get_column_index(name)].isna().all()
    }
    return _make_selector(".", (name for name in table.names if name not in empty))


def expand_arguments(args: Sequence[Expr], binder: Binder) -> tuple[list[Term], set[str]]:
    """Expand `args` into products of bound expressions and column selectors.

    Return those products and the names of the subtracted columns.
    """
    terms: list[Term] = []
    removed: list[Term] = []
    for item in chain.from_iterable(arg.summands for arg in args):
        if item.op == "neg":
            removed += _expand_argument(item.args[0], binder)
        else:
            terms += _expand_argument(item, binder)
    removed_exprs = (
        term[0] for term in removed if len(term) == 1 and term[0].op in ("name", "columns")
    )
    removed_names = {name for expr in removed_exprs for name in expr.columns}
    excluded = {*removed, *((Expr("name", name=name),) for name in removed_names)}
    return [term for term in dict.fromkeys(terms) if term not in excluded], removed_names


def _expand_argument(expr: Expr, binder: Binder) -> list[Term]:
    table = binder.table
    if expr.op == "name" and expr.name in table:
        return [(expr,)]
    if expr.op == "**" and _is_multi_column(expr.args[0].unparenthesised, table):
        return _expand_crossing(expr, binder)
    if expr.op == "list" or (expr.op == "paren" and expr.unparenthesised.op != "name"):
        terms, removed = expand_arguments(expr.args, binder)
        return [tuple(exclude_columns(item, removed) for item in term) for term in terms]
    if expr.op == "dot":
        return [(select_all_columns(table),)]
    if expr.op == "value" and isinstance(expr.value, str):
        return [(_make_selector(str(expr), _match_glob(expr.value, table)),)]
    if expr.is_call_to("between"):
        endpoints = match_arguments(expr, ["first", "last"], 2).values()
        first, last = (_get_endpoint_index(endpoint, binder) for endpoint in endpoints)
        if first > last:
            raise FormulaError(f"In {expr}, the first column comes after the last in the data.")
        return [(_make_selector(str(expr), table.names[first : last + 1]),)]
    if (
        expr.op == "name"
        and expr.name not in table
        and _is_column_name_list(binder.look_up_name(expr.name), table)
    ):
        return [(_make_selector(expr.name, map(normalise_text, binder.look_up_name(expr.name))),)]
    if expr.op == ":" and (names := _expand_range(expr, table)):
        return [(_make_selector(str(expr), names),)]
    if expr.op not in ("*", ":"):
        if not (bound := binder.bind_names(expr)).columns:
            raise FormulaError(
                f"{abbreviate_text(expr)} is not a column of the data. Pass options by keyword, as "
                "in normal(x, mean=0, sd=1), and put arithmetic in I()."
            )
        return [(bound,)]
    left, right = (_expand_argument(side, binder) for side in expr.args)
    _validate_product_count(expr, (len(left) + 1) * (len(right) + 1) - 1)
    products = [tuple(dict.fromkeys(a + b)) for b in right for a in left]
    if expr.op == "*":
        return left + right + products
    if not any(item.op == "columns" for item in chain(*products)):
        a, b = expr.args
        raise FormulaError(
            f"Inside a term, {expr} is ambiguous. Write between({a}, {b}) for the columns from {a} "
            f"to {b}, or I({a} * {b}) for their product."
        )
    return products


def _validate_product_count(expr: Expr, product_count: int) -> None:
    if product_count > _MAX_PRODUCTS:
        raise FormulaError(
            f"{abbreviate_text(expr)} crosses more than {_MAX_PRODUCTS:,} arguments."
        )


def _is_multi_column(expr: Expr, table: Table) -> bool:
    is_selector = expr.op in ("sum", "list", "dot", ":") or expr.is_call_to("between")
    return (
        is_selector or isinstance(expr.value, str) or (expr.op == "name" and expr.name not in table)
    )


def _expand_crossing(expr: Expr, binder: Binder) -> list[Term]:
    """Expand R's `(a + b + c)^2` into the columns and their interactions."""
    terms, order = _expand_argument(expr.args[0], binder), expr.args[1].value
    if type(order) is not int or order < 1 or any(len(term) > 1 for term in terms):
        raise FormulaError(
            f"Inside a term, ^ crosses columns, as in (a + b + c)^2. For a power, write "
            f"I({abbreviate_text(expr)})."
        )
    if any(item.name == "." for (item,) in terms):
        raise FormulaError(
            f"{abbreviate_text(expr)}: name the columns to cross, or use between() or a glob."
        )
    expanded = (
        map(make_column, item.value) if item.op == "columns" else [item] for (item,) in terms
    )
    items = list(dict.fromkeys(chain.from_iterable(expanded)))
    degrees = range(1, min(order, len(items), 20) + 1)
    _validate_product_count(expr, sum(math.comb(len(items), degree) for degree in degrees))
    return [term for degree in degrees for term in combinations(items, degree)]


def _is_column_name_list(value: Any, table: Table) -> bool:
    if (
        not isinstance(value, list | tuple | pd.Index | np.ndarray)
        or getattr(value, "ndim", 1) != 1
    ):
        return False
    if not len(value) or not all(isinstance(item, str) for item in value):
        return False
    unknown_names = [name for name in value if normalise_text(name) not in table]
    if unknown_names and len(value) != len(table):
        raise DataError(table.describe_unknown_column(unknown_names[0]))
    return not unknown_names


def _get_endpoint_index(endpoint: Expr, binder: Binder) -> int:
    name = normalise_text(endpoint.value) if isinstance(endpoint.value, str) else endpoint.name
    if endpoint.op not in ("name", "value") or name not in binder.table.names:
        raise binder.make_unknown_column_error(name or str(endpoint))
    return binder.table.get_column_index(name)


def _match_glob(pattern: str, table: Table) -> list[str]:
    if normalise_text(pattern) in table.names:
        return [normalise_text(pattern)]
    if not (names := list(filter(re.compile(fnmatch.translate(pattern)).match, table.names))):
        raise DataError(
            f"No column matches {pattern!r}. {table.describe_unknown_column(pattern.strip('*'))}"
        )
    return names


def _expand_range(expr: Expr, table: Table) -> list[str]:
    """Return the column names of a range such as `x1:x20`, or [] if `expr` is not a range."""
    first, last = (
        endpoint.op == "name" and _NUMBERED_NAME_PATTERN.fullmatch(endpoint.name)
        for endpoint in expr.args
    )
    if not first or not last or first[1] != last[1]:
        return []
    start, stop, digit_count = int(first[2]), int(last[2]), len(first[2])
    if start > stop:
        raise FormulaError(f"The range {expr} is descending. Write the lower number first.")
    # A range longer than the column count must contain an unknown name, so it can be truncated.
    suffixes = range(start, min(stop, start + len(table.names)) + 1)
    names = [f"{first[1]}{suffix:0{digit_count}d}" for suffix in suffixes]
    for name in [*names, last[0]]:
        if name not in table:
            raise DataError(
                f"The range {expr} needs a column {name!r}, which the data lack. To select the "
                f"existing columns, write between({expr.args[0]}, {expr.args[1]}) or a glob."
            )
    return names


def exclude_columns(expr: Expr, names: set[str]) -> Expr:
    """Remove `names` from `expr` if it is a column selector."""
    if expr.op != "columns" or names.isdisjoint(expr.value):
        return expr
    return replace(expr, value=tuple(name for name in expr.value if name not in names))


def validate_no_identifiers(selector: Expr, frame: pd.DataFrame) -> None:
    """Raise `DataError` if `selector` includes a column that appears to be an identifier.

    As a covariate, an identifier can leak the order of enrolment or of death.
    """
    names, values = get_numeric_columns(frame)
    with np.errstate(invalid="ignore", over="ignore"):
        ranges = np.fmax.reduce(values) - np.fmin.reduce(values)
    consecutive = names[ranges == np.isfinite(values).sum(axis=0) - 1]
    candidates = {*frame.columns[len(names) :], *consecutive}
    for name in filter(candidates.__contains__, selector.value):
        observed = frame[name].dropna()
        if len(observed) < _MIN_IDENTIFIER_COUNT or not observed.is_unique:
            continue
        is_text = isinstance(observed.dtype, pd.CategoricalDtype)
        if not (
            has_measurements(name, pd.Categorical(observed)) if is_text else (observed % 1).any()
        ):
            raise DataError(
                f"{abbreviate_text(selector)!r} selects {name!r}, which looks like an identifier: "
                f"each row has a unique value. Exclude it, as in {abbreviate_text(selector)} - "
                f"{quote_name(name)}, or name it explicitly if it is a covariate."
            )
