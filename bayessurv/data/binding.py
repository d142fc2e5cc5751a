"""Name binding: resolves each name in a formula, once, to a column, a constant or a function."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.data.column_statistics import STATISTIC_FUNCTIONS
from bayessurv.data.column_types import normalise_text
from bayessurv.data.derived_columns import (
    DerivedColumn,
    OptionalFunction,
    apply_function,
    build_derived_column,
)
from bayessurv.data.evaluation import FACTOR_CALLS, MISSING_AWARE_CALLS, resolve_builtin_name
from bayessurv.data.stateful_transforms import TREATMENT_CONTRASTS, fit_transforms
from bayessurv.data.table import Table, convert_to_days
from bayessurv.errors import DataError, FormulaError
from bayessurv.formula.expression import Expr, abbreviate_text, make_call, make_column

_SUGGESTED_REPLACEMENTS = dict.fromkeys(
    ("s", "pspline", "ns", "bs", "rcs", "cr", "spline"), "ps(x)"
)
_SUGGESTED_REPLACEMENTS |= {"frailty": "(1 | id)", "tt": "tv(x)", "ti": "te(x, z)"}
_SUGGESTED_REPLACEMENTS |= dict.fromkeys(("ordered", "as.character", "as.ordered"), "C(x)")
_SUGGESTED_REPLACEMENTS |= {"between": "it in a shrinkage term, as in lasso(between(a, b))"}
_UNSUPPORTED_CONTRASTS = (
    "Sum",
    "Helmert",
    "Poly",
    "Diff",
    "contr.sum",
    "contr.helmert",
    "contr.poly",
)
_DEFAULT_SCOPE = {"np": np, "numpy": np, "pi": np.pi, "inf": np.inf, "T": True, "F": False}
_UNRESOLVED = object()


class Binder:
    """Resolves names in `table` first, then in the caller's `scope`.

    `special_names` are the functions that are valid only as entire terms, such as `ps` and
    `strata`.
    """

    def __init__(
        self, table: Table, scope: Mapping[str, object], special_names: Sequence[str]
    ) -> None:
        self.table, self._scope, self.special_names = table, scope, special_names
        self.derived_columns: dict[str, DerivedColumn] = {}

    def look_up_name(self, name: str) -> Any:
        """Return the value of a possibly dotted `name` in the scope, or `_UNRESOLVED`."""
        root, *attributes = name.split(".")
        value = self._scope.get(root, _DEFAULT_SCOPE.get(root, _UNRESOLVED))
        for attribute in attributes:
            value = _UNRESOLVED if attribute[:1] == "_" else getattr(value, attribute, _UNRESOLVED)
        return value

    def bind_option(self, expr: Expr) -> Expr:
        """Bind the value of an option. Scope variables take precedence over columns."""
        if expr.op in ("name", "call") and expr.name in _UNSUPPORTED_CONTRASTS:
            raise FormulaError(
                f"{expr.name}: a factor is coded against a reference level, as in C(x, ref='a'). "
                "ridge(C(x)) gives each level its own effect."
            )
        if expr.op == "name" and expr.name in TREATMENT_CONTRASTS:
            return make_call(expr.name)
        if expr.op == "name" and (value := self.look_up_name(expr.name)) is not _UNRESOLVED:
            literal = _convert_to_literal(value)
            return Expr("value", name=expr.name, value=value if literal is _UNRESOLVED else literal)
        if expr.op == "name" and expr.name not in self.table:
            raise FormulaError(f"No variable is named {expr.name!r}. A string needs quotes.")
        if (
            expr.op == "call"
            and not resolve_builtin_name(expr.name)
            and expr.name not in TREATMENT_CONTRASTS
        ):
            return self._bind_user_call(expr, is_constant=True)
        return expr.map_children(self.bind_option)

    def bind_names(self, expr: Expr, allow_sequence: bool = False) -> Expr:
        """Return `expr` with its names resolved.

        With `allow_sequence`, a sequence in the scope is a list of constants rather than a column.
        """
        if expr.op == "name":
            return self._bind_name(expr, allow_sequence)
        if expr.op == "dot":
            raise FormulaError("The dot selects columns only as a term, or in a shrinkage term.")
        if expr.op == "%in%":
            return Expr(
                "%in%", (self.bind_names(expr.args[0]), self.bind_names(expr.args[1], True))
            )
        if expr.op != "call":
            return expr.map_children(lambda child: self.bind_names(child, allow_sequence))
        if expr.name in self.special_names:
            raise FormulaError(
                f"{abbreviate_text(expr)} must be a separate term, joined to others by +."
            )
        if (name := resolve_builtin_name(expr.name)) is None:
            return self._bind_user_call(expr, is_constant=allow_sequence)
        if name in ("cut", "poly", *FACTOR_CALLS):
            data_argument = expr.args[0] if expr.args else dict(expr.keywords).get("x")
            return expr.map_children(
                lambda item: (
                    self.bind_names(item)
                    if item is data_argument
                    else self._bind_serialisable_option(item)
                )
            )
        bound = expr.map_children(self.bind_names)
        if name in MISSING_AWARE_CALLS and bound.columns:
            has_missing = any(
                pd.isna(self.table.get_column(column_name)).any() for column_name in bound.columns
            )
            if has_missing or name in ("is.na", "isnan"):
                return self._derive_column(None, bound, is_constant=False)
        return bound

    def _bind_serialisable_option(self, expr: Expr) -> Expr:
        """Bind an option that is stored in the saved expression and so must be a literal."""
        for node in (bound := self.bind_option(expr)).iter_nodes():
            if _convert_to_literal(node.value) is _UNRESOLVED:
                raise FormulaError(f"{node.name} must be a number, a string, or a list of those.")
        return bound

    def _bind_name(self, expr: Expr, allow_sequence: bool) -> Expr:
        name = normalise_text(expr.name)
        if name in self.table:
            return make_column(name)
        value = self.look_up_name(name)
        if not allow_sequence and _is_vector(value):
            if len(value) != len(self.table):
                raise UnknownColumnError(
                    f"{self.table.describe_unknown_column(name)} Your variable {name} has "
                    f"{len(value):,} values, for {len(self.table):,} rows."
                )
            self.table.add_column(name, value)
            return make_column(name)
        literal = _convert_to_literal(value)
        if (
            literal is _UNRESOLVED
            or literal is None
            or (isinstance(literal, tuple) and not allow_sequence)
        ):
            raise self.make_unknown_column_error(name)
        return Expr("value", name=name, value=literal)

    def make_unknown_column_error(self, name: str) -> Exception:
        return UnknownColumnError(self.table.describe_unknown_column(name))

    def _bind_user_call(self, expr: Expr, is_constant: bool) -> Expr:
        """Bind a call of a user-defined function or of a column statistic."""
        receiver, _, method = expr.name.rpartition(".")
        if (
            receiver in self.table and method in STATISTIC_FUNCTIONS
        ):  # pandas syntax, as in age.mean()
            expr = Expr("call", (make_column(receiver), *expr.args), method, keywords=expr.keywords)
            function = STATISTIC_FUNCTIONS[method]
        elif not callable(function := self.look_up_name(expr.name)):
            if expr.name not in STATISTIC_FUNCTIONS:
                hint = (
                    f"Write {_SUGGESTED_REPLACEMENTS[expr.name]}."
                    if expr.name in _SUGGESTED_REPLACEMENTS
                    else f"Terms are {', '.join(self.special_names)}; "
                    "other functions must be defined in the caller's scope."
                )
                raise FormulaError(
                    f"{abbreviate_text(expr)}: there is no function {expr.name}. {hint}"
                )
            function = STATISTIC_FUNCTIONS[expr.name]
        return self._derive_column(function, expr.map_children(self._bind_argument), is_constant)

    def _bind_argument(self, expr: Expr) -> Expr:
        """Bind an argument of a user-defined function, which may be a list such as its knots."""
        value: Any = self.look_up_name(expr.name) if expr.op == "name" else None
        return self.bind_names(expr, _is_vector(value) and len(value) != len(self.table))

    def _derive_column(self, function: OptionalFunction, expr: Expr, is_constant: bool) -> Expr:
        """Evaluate the call `expr`, and return a node for the resulting column or constant."""
        if (label := str(expr)) in self.derived_columns:
            return Expr("derived", name=label)
        frame = self.table.build_frame(expr.columns)
        fitted_expr = fit_transforms(expr, frame)
        result = apply_function(function, fitted_expr, frame)
        if is_constant or not _is_vector(result) or len(result) != len(frame):
            if (value := _convert_to_literal(result)) is _UNRESOLVED:
                raise FormulaError(
                    f"{abbreviate_text(label)} must return one value for each row, or a constant, "
                    f"but it returns a {type(result).__name__} of shape "
                    f"{getattr(result, 'shape', ())}."
                )
            return Expr("value", name=label, value=value)  # a statistic, such as median(age)
        self.table.add_column(label, result)
        self.derived_columns[label] = build_derived_column(
            label, function, fitted_expr, frame, self.table.get_column(label)
        )
        return Expr("derived", name=label)


class UnknownColumnError(FormulaError, DataError):
    """A name that is not a column. The cause can be either the formula or the data."""


def _is_vector(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return True
    return hasattr(value, "__array__") and len(getattr(value, "shape", ())) == 1


def _convert_to_literal(value: Any) -> Any:
    """Convert a scope value to a scalar or a tuple of literals; `_UNRESOLVED` if it is neither."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, date | timedelta | np.datetime64 | np.timedelta64):
        return float(
            convert_to_days(pd.Series([value]), isinstance(value, date | np.datetime64))[0]
        )
    if isinstance(value, Real):
        return float(value)
    if _is_vector(value) or isinstance(value, set):
        items = tuple(map(_convert_to_literal, value))
        return _UNRESOLVED if any(item is _UNRESOLVED for item in items) else items
    return _UNRESOLVED


def convert_to_interaction(expr: Expr) -> Expr:
    """Rewrite the grouping expression `a:b` as `interaction(a, b)`, one level for each pair."""
    inner = expr.unparenthesised
    return (
        make_call("interaction", *map(convert_to_interaction, inner.args))
        if inner.op == ":"
        else expr
    )
