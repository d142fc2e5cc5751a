"""Stateful transforms: calls are rewritten to hold their fitted state, for use on new rows."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.arrays import FloatArray
from bayessurv.data.call_arguments import CallOptions, match_arguments
from bayessurv.data.column_types import format_level, format_names
from bayessurv.data.evaluation import (
    FACTOR_CALLS,
    evaluate_expression,
    evaluate_numeric,
    resolve_builtin_name,
)
from bayessurv.errors import DataError, FormulaError, warn
from bayessurv.formula.expression import Expr, abbreviate_text, make_call, make_constant

TREATMENT_CONTRASTS = ("Treatment", "contr.treatment")
_EMPTY_FRAME = pd.DataFrame()
_MAX_DEGREE, _MAX_BINS = 20, 1000


def evaluate_constant(expr: Expr) -> Any:
    if expr.columns:
        raise FormulaError(
            f"An option must be a constant, and {abbreviate_text(expr)} is a column."
        )
    value = evaluate_expression(expr, _EMPTY_FRAME)
    return value.item() if isinstance(value, np.ndarray | np.generic) else value


def fit_transforms(expr: Expr, frame: pd.DataFrame) -> Expr:
    """Return `expr` with each stateful transform fitted to `frame`.

    `scale`, `standardize` and `center` become arithmetic with constants. `poly`, `cut` and the
    factor calls store their fitted state in the keyword argument `FITTED_STATE_KEY`.
    """
    source_expr, name = expr, resolve_builtin_name(expr.name) if expr.op == "call" else None
    expr = expr.map_children(lambda child: fit_transforms(child, frame))
    if expr.op in ("==", "!=", "%in%"):
        _warn_about_absent_levels(source_expr, expr, frame)
    if name in FACTOR_CALLS:
        return _fit_factor_levels(source_expr, expr, frame)
    if name not in ("scale", "standardize", "center", "poly", "cut"):
        return expr
    parameter_names = {
        "poly": ["x", "degree", "raw"],
        "cut": ["x", "breaks", "labels", "right", "include.lowest", "include_lowest", "bins"],
        "center": ["x"],
    }.get(name, ["x", "center", "scale"])
    arguments = match_arguments(expr, parameter_names)
    x, options = arguments["x"], CallOptions(source_expr, arguments, evaluate_constant)
    values = evaluate_numeric(x, frame)
    values = values[np.isfinite(values)] if values.ndim == 1 else np.zeros(0)
    if not len(values) or (values.min() == values.max() and name != "center"):
        raise DataError(f"{abbreviate_text(source_expr)} needs one column that is not constant.")
    if name == "poly":
        return make_call(
            name, x, learnt=make_constant(_fit_polynomial_recurrence(source_expr, values, options))
        )
    if name == "cut":
        return make_call(name, x, learnt=make_constant(_fit_bins(values, options)))
    centre = _resolve_scaling_option(options, "center", float(values.mean()), 0.0)
    sd = float(np.sqrt(((values - centre) ** 2).sum() / max(len(values) - 1, 1)))
    scale = 1.0 if name == "center" else _resolve_scaling_option(options, "scale", sd, 1.0)
    return Expr("/", (Expr("sum", (x, make_constant(-centre))), make_constant(scale)))


def _resolve_scaling_option(
    options: CallOptions, key: str, fitted_value: float, disabled_value: float
) -> float:
    """Return the option `key`, with `fitted_value` for True and `disabled_value` for False."""
    if isinstance(value := options.get_value(key, True), bool):
        return fitted_value if value else disabled_value
    return float(options.get_number(key, above=0.0 if key == "scale" else -np.inf))


def _warn_about_absent_levels(source_expr: Expr, expr: Expr, frame: pd.DataFrame) -> None:
    """Warn about a comparison with a level that no row has, which is probably misspelt."""
    column_expr, target_expr = expr.args if expr.args[0].columns else expr.args[::-1]
    if target_expr.columns or not isinstance(
        values := evaluate_expression(column_expr, frame), pd.Categorical
    ):
        return
    targets = evaluate_expression(target_expr, frame)
    texts = [
        target
        for target in (targets if isinstance(targets, tuple) else [targets])
        if isinstance(target, str)
    ]
    if absent_levels := [text for text in texts if format_level(text) not in values.categories]:
        warn(
            f"In {abbreviate_text(source_expr)}, no row has "
            f"{format_names(map(repr, absent_levels))}. The levels are "
            f"{format_names(map(repr, values.categories))}."
        )


def _fit_factor_levels(source_expr: Expr, expr: Expr, frame: pd.DataFrame) -> Expr:
    """Rewrite a factor call as `C(x)` with its level order, reference first, as fitted state."""
    arguments = match_arguments(
        expr, ["x", "ref", "*", "levels", "labels", "reference", "base", "contrasts"]
    )
    reference_expr = next(
        (arguments[key] for key in ("ref", "reference", "base", "contrasts") if key in arguments),
        None,
    )
    if reference_expr is not None and reference_expr.is_call_to(*TREATMENT_CONTRASTS):
        reference_expr = next(
            iter(match_arguments(reference_expr, ["reference", "base"], 0).values()), None
        )
    observed = evaluate_expression(
        make_call("C", arguments["x"], learnt=make_constant(())), frame
    ).remove_unused_categories()
    levels = list(observed.categories)
    requested_levels = evaluate_constant(arguments["levels"]) if "levels" in arguments else None
    reference = None if reference_expr is None else evaluate_constant(reference_expr)
    if isinstance(reference, tuple):  # R's factor(x, c(...))
        requested_levels, reference = reference, None
    if requested_levels is not None:
        level_order = [
            format_level(level)
            for level in (
                requested_levels if isinstance(requested_levels, tuple) else [requested_levels]
            )
        ]
        if omitted_levels := [level for level in levels if level not in level_order]:
            raise DataError(
                f"{abbreviate_text(source_expr)} omits the levels {format_names(omitted_levels)}."
            )
        levels = list(dict.fromkeys(level_order))
    if "labels" in arguments:
        labels = evaluate_constant(arguments["labels"])
        if reference is not None or not isinstance(labels, tuple) or len(labels) != len(levels):
            raise FormulaError(
                f"{abbreviate_text(source_expr)} needs a label for each of the levels "
                f"{format_names(levels)}. Their order in levels= sets the reference."
            )
        labels_expr = make_constant(tuple(map(format_level, labels)))
        return make_call(
            "C", arguments["x"], learnt=make_constant(tuple(levels)), labels=labels_expr
        )
    if reference is not None:
        if format_level(reference) not in observed.categories:
            raise DataError(
                f"{abbreviate_text(source_expr)}: the reference {reference!r} is not among the "
                f"levels {format_names(observed.categories)}."
            )
        levels.insert(0, format_level(reference))
    has_explicit_order = requested_levels is not None or reference is not None
    return make_call(
        "C",
        arguments["x"],
        learnt=make_constant(tuple(dict.fromkeys(levels)) if has_explicit_order else ()),
    )


def _fit_polynomial_recurrence(
    source_expr: Expr, x: FloatArray, options: CallOptions
) -> tuple[Any, ...]:
    """Return the centres and norms of the three-term recurrence of orthonormal polynomials."""
    degree = options.get_integer("degree", 1, 1, _MAX_DEGREE)
    if degree >= len(np.unique(x)):
        raise DataError(f"{abbreviate_text(source_expr)} needs more than {degree} distinct values.")
    if options.get_flag("raw", False):
        return (0.0,) * degree, ()
    centres, norms = [], [float(np.sqrt(len(x)))]
    previous, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    for _ in range(degree):
        centres.append(float(x @ current**2))
        unnormalised = (x - centres[-1]) * current - norms[-1] * previous
        norms.append(float(np.linalg.norm(unnormalised)))
        previous, current = current, unnormalised / norms[-1]
    return tuple(centres), tuple(norms)


def _fit_bins(x: FloatArray, options: CallOptions) -> tuple[Any, ...]:
    """Return the fitted state of `cut`: (breaks, labels, is_right_closed, include_lowest)."""
    key = "breaks" if options.get_value("bins") is None else "bins"
    if isinstance(requested_breaks := options.get_value(key), tuple):
        if len(set(requested_breaks)) < 2 or not all(
            isinstance(value, int | float | np.number) for value in requested_breaks
        ):
            raise options.make_error(key, "two or more numbers")
        breaks = np.unique(np.array(requested_breaks, float))
    else:
        breaks = np.linspace(x.min(), x.max(), options.get_integer(key, 0, 2, _MAX_BINS) + 1)
        breaks[[0, -1]] += np.ptp(x) * np.array([-1e-3, 1e-3])  # as R does
    is_right_closed = options.get_flag("right", True)
    include_lowest = options.get_flag("include.lowest", False) or options.get_flag(
        "include_lowest", False
    )
    digits = next(
        d for d in range(4, 18) if len({f"{value:.{d}g}" for value in breaks}) == len(breaks)
    )
    template = "({}, {}]" if is_right_closed else "[{}, {})"
    break_labels = [format_level(float(f"{value:.{digits}g}")) for value in breaks]
    labels = options.get_value(
        "labels", tuple(template.format(*pair) for pair in pairwise(break_labels))
    )
    if not isinstance(labels, tuple) or len(labels) != len(breaks) - 1:
        raise options.make_error("labels", f"a list of {len(breaks) - 1} names")
    return tuple(breaks.tolist()), tuple(map(format_level, labels)), is_right_closed, include_lowest
