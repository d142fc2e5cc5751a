"""Construction of a `Design` and its `TrainingData` from a formula and the user's data."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.data.binding import Binder
from bayessurv.data.column_selectors import validate_no_identifiers
from bayessurv.data.column_types import (
    CLUSTER_COLUMN,
    SUBJECT_COLUMN,
    WEIGHTS_COLUMN,
    convert_to_factor,
    format_names,
    get_numeric_columns,
    validate_rows,
)
from bayessurv.data.evaluation import FACTOR_CALLS, evaluate_expression
from bayessurv.data.frames import concatenate_columns
from bayessurv.data.response import Response
from bayessurv.data.stateful_transforms import fit_transforms
from bayessurv.data.surv_call import fit_surv_call, infer_time_unit
from bayessurv.data.table import Table
from bayessurv.data.text_columns import validate_levels
from bayessurv.data.training_data import TrainingData
from bayessurv.data.variables import VariableEncoder, compute_standard_deviations
from bayessurv.design.bound_formula import BoundFormula
from bayessurv.design.design import CovariateRanges, Design
from bayessurv.design.robustness import validate_nested_subjects
from bayessurv.design.row_selection import add_row_option, select_training_rows
from bayessurv.errors import DataError, FormulaError, warn
from bayessurv.formula.expression import Expr, make_call
from bayessurv.formula.parser import Formula
from bayessurv.terms.base import LinearTerm, SmoothTerm
from bayessurv.terms.prior_call import build_prior_term
from bayessurv.terms.registry import get_special_names
from bayessurv.terms.unpenalised import build_unpenalised_terms

# New values this many standard deviations outside the training range are probably in other units.
_RANGE_MARGIN_SDS = 2.5


def build_design(
    formula: Formula,
    data: Any,
    *,
    scope: Mapping[str, object] | None = None,
    weights: Any = None,
    id: Any = None,
    missing: str = "drop",
) -> tuple[Design, TrainingData]:
    """Fit the terms of `formula` to `data`, and return the design and its training rows.

    `scope` resolves names that are not columns. `weights` and `id` are column names or one value
    per row. `missing` is "drop" or "raise".
    """
    table = Table(data)
    if not len(table):
        raise DataError("The data have no rows.")
    options = {SUBJECT_COLUMN: id, WEIGHTS_COLUMN: weights}
    option_columns = {
        reserved_name: add_row_option(table, reserved_name, value)
        for reserved_name, value in options.items()
        if value is not None
    }
    binder = Binder(table, scope or {}, (*get_special_names(), "cluster"))
    bound = BoundFormula(formula, binder, filter(None, option_columns.values()))
    covariates = dict.fromkeys(name for expr in bound.expressions for name in expr.columns)
    groups = dict.fromkeys(
        name for expr in bound.group_expressions for name in expr.columns if name not in covariates
    )
    cluster_columns = () if bound.cluster is None else tuple(dict.fromkeys(bound.cluster.columns))
    # The inputs of derived columns are kept, so that contrast() can recompute those columns.
    sources = (name for item in bound.binder.derived_columns.values() for name in item.call.columns)
    frame = table.build_frame(
        [*covariates, *groups, *bound.surv.columns, *option_columns, *cluster_columns, *sources]
    )
    for selector in bound.selectors:
        validate_no_identifiers(selector, frame)
    _validate_text_columns(bound, frame, table.source_types)
    frame, missing_counts = select_training_rows(
        frame, {*covariates, *groups, *option_columns, *cluster_columns}, bound.surv, missing
    )
    if bound.cluster is not None:
        frame = _add_cluster_column(frame, bound.cluster)

    _warn_about_response_covariates(bound, covariates)
    surv = fit_surv_call(bound.surv, frame, table.source_types)
    response, encoder = surv.build_response(frame), VariableEncoder(frame, table.source_types)
    if response.is_right_censored.all():
        raise DataError(
            f"There are no events: all {len(frame):,} rows are censored. Check {surv.status}, "
            "which must be 1 or true for an event."
        )
    smooths = _build_smooth_terms(bound, encoder, response)
    linear = _build_linear_terms(bound, encoder)
    strata = bound.strata[0] if len(bound.strata) == 1 else make_call("interaction", *bound.strata)
    design = Design(
        formula.text,
        surv,
        linear,
        smooths,
        encoder.get_variable(strata, "factor") if bound.strata else None,
        tuple(encoder.get_variable(expr, "number") for expr in bound.offsets),
        tuple(covariates),
        tuple(groups),
        tuple(bound.binder.derived_columns.values()),
        _compute_covariate_ranges(bound, encoder),
        option_columns.get(SUBJECT_COLUMN),
        option_columns.get(WEIGHTS_COLUMN),
        infer_time_unit(surv, table.source_types),
        len(table) - len(frame),
        missing_counts,
        tuple((item.name, _describe_expansion(item.value)) for item in bound.selectors),
        cluster_columns,
    )
    training = design.build_training_data(frame, response)
    validate_nested_subjects(training)
    return design, training


def _add_cluster_column(frame: pd.DataFrame, expr: Expr) -> pd.DataFrame:
    """Add each row's cluster index. The design does not store the levels, which identify people."""
    codes = convert_to_factor(evaluate_expression(fit_transforms(expr, frame), frame)).codes
    validate_rows(frame, codes < 0, f"a missing value of cluster({expr.label})")
    return concatenate_columns([frame, pd.DataFrame({CLUSTER_COLUMN: codes.astype(float)})])


def _describe_expansion(names: tuple[str, ...]) -> str:
    return f"{len(names):,} column{'s' * (len(names) > 1)}: {format_names(names, 20)}"


def _warn_about_response_covariates(bound: BoundFormula, covariates: Mapping[str, None]) -> None:
    """Warn if a response column is also a covariate.

    An expression of several columns, such as `exit - entry`, is exempt: one can be a covariate.
    """
    exprs = (expr for expr in (bound.surv.time, bound.surv.status) if expr is not None)
    outcomes = (expr.columns[0] for expr in exprs if len(set(expr.columns)) == 1)
    if overlap := [name for name in dict.fromkeys(outcomes) if name in covariates]:
        warn(
            f"{format_names(overlap)} occurs on both sides of the formula, so the outcome is its "
            "own predictor. For a time-varying effect, write tv(x)."
        )


def _validate_text_columns(
    bound: BoundFormula, frame: pd.DataFrame, source_types: Mapping[str, str]
) -> None:
    """Validate the levels of the text columns that are not declared as factors."""

    def list_undeclared_columns(expr: Expr) -> list[str]:
        if expr.is_call_to(*FACTOR_CALLS) and expr.args and expr.args[0].op == "name":
            return []
        return [name for child in expr.children for name in list_undeclared_columns(child)] or (
            [] if expr.children else expr.columns
        )

    if "text" in source_types.values():
        exprs = chain(bound.expressions, bound.group_expressions, bound.surv.expressions[-1:])
        for name in dict.fromkeys(name for expr in exprs for name in list_undeclared_columns(expr)):
            if source_types.get(name) == "text" and isinstance(frame[name].array, pd.Categorical):
                validate_levels(name, pd.Categorical(frame[name]))


def _build_smooth_terms(
    bound: BoundFormula, encoder: VariableEncoder, response: Response
) -> tuple[SmoothTerm, ...]:
    terms: list[SmoothTerm] = []
    for smooth_call in bound.smooth_calls:
        terms += smooth_call.declaration.build_terms(smooth_call, encoder, response)
    if duplicates := _find_duplicates([term.name for term in terms]):
        raise FormulaError(f"{duplicates[0]} occurs twice in the formula.")
    ambiguous_labels = _find_duplicates([term.label for term in terms] + ["baseline", "error"])
    terms = [
        replace(term, label=term.name) if term.label in ambiguous_labels else term for term in terms
    ]
    # `build_terms` returns only the suffix of each variance label.
    return tuple(
        replace(term, variance_labels=tuple(term.label + suffix for suffix in term.variance_labels))
        for term in terms
    )


def _build_linear_terms(bound: BoundFormula, encoder: VariableEncoder) -> tuple[LinearTerm, ...]:
    unpenalised, main_effects = list(bound.unpenalised_terms), bound.supplied_main_effects
    for smooth_call in bound.smooth_calls:
        if (by := smooth_call.by_input) is not None:
            if encoder.get_variable(by).levels is None:  # the curve includes the main effect
                unpenalised = [term for term in unpenalised if term != (by,)]
                main_effects = [*main_effects, by]
            elif (by,) not in unpenalised and by not in main_effects and by not in bound.strata:
                unpenalised.insert(sum(len(term) == 1 for term in unpenalised), (by,))
    terms: list[LinearTerm] = [*build_unpenalised_terms(unpenalised, main_effects, encoder)]
    for prior_call in bound.prior_calls:
        term = build_prior_term(prior_call, encoder)
        if previous_count := sum(other.name.split(" #")[0] == term.name for other in terms):
            term = replace(term, name=f"{term.name} #{previous_count + 1}")
        terms.append(term)
    if duplicates := _find_duplicates([label for term in terms for label in term.labels]):
        term_names = " and ".join(term.name for term in terms if duplicates[0] in term.labels)
        raise FormulaError(
            f"{format_names(duplicates)} would get two coefficients, in {term_names}. Keep one."
        )
    return tuple(terms)


def _find_duplicates(labels: list[str]) -> list[str]:
    if len(set(labels)) == len(labels):
        return []
    return [label for label, count in Counter(labels).items() if count > 1]


def _compute_covariate_ranges(bound: BoundFormula, encoder: VariableEncoder) -> CovariateRanges:
    arguments = (term for prior_call in bound.prior_calls for term in prior_call.arguments)
    exprs = (
        expr
        for expr in chain(*bound.unpenalised_terms, *arguments)
        if not expr.is_call_to(*FACTOR_CALLS)
    )
    used_columns = {name for expr in exprs for name in expr.columns}
    names, values = get_numeric_columns(encoder.frame)
    with np.errstate(invalid="ignore", over="ignore"):
        margin = _RANGE_MARGIN_SDS * compute_standard_deviations(values, encoder.frame)
    is_included = (
        np.isfinite(margin)
        & (margin > 1e-300)
        & names.isin(used_columns & encoder.numeric_column_names)
    )
    # Rounding shortens the saved bounds and avoids disclosing any subject's value.
    resolution = 10 ** np.floor(np.log10(margin[is_included]) - 1)
    limits = values.min(axis=0) - margin, values.max(axis=0) + margin
    lower, upper = (
        tuple((np.round(limit[is_included] / resolution) * resolution).tolist()) for limit in limits
    )
    return CovariateRanges(tuple(names[is_included].tolist()), lower, upper)
