"""Builds the terms that specify a prior: flat(), normal() and the shrinkage terms."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from bayessurv.arrays import BoolArray
from bayessurv.data.binding import Binder
from bayessurv.data.call_arguments import CallOptions, match_arguments
from bayessurv.data.column_selectors import exclude_columns, expand_arguments
from bayessurv.data.stateful_transforms import evaluate_constant
from bayessurv.data.variables import VariableEncoder
from bayessurv.errors import DataError, FormulaError, warn
from bayessurv.formula.expression import Expr, abbreviate_text, make_column
from bayessurv.formula.parser import Term
from bayessurv.limits import MAX_SHRINKAGE_COLUMNS, require_memory
from bayessurv.priors.base import CoefficientPrior, Shrinkage
from bayessurv.priors.registry import PRIOR_CLASSES
from bayessurv.terms.base import LinearTerm
from bayessurv.terms.linear_columns import (
    Component,
    NumericColumns,
    Product,
    ShrinkageTerm,
    build_product_labels,
    count_columns,
    encode_expression,
    encode_variable,
    is_factor,
    merge_numeric_columns,
)
from bayessurv.terms.unpenalised import build_unpenalised_term

_MAX_INFERRED_LEVELS = 20  # of a single integer column that ridge() encodes as a factor


class PriorCall(NamedTuple):
    """A prior call with bound column names, before the training rows are known."""

    name: str
    prior: CoefficientPrior
    scale: bool
    arguments: list[Term]


def read_prior_call(call: Expr, binder: Binder) -> PriorCall:
    """Parse the options of `call`, and expand and bind its column arguments."""
    prior_class = PRIOR_CLASSES[call.name]
    keyword_arguments = match_arguments(replace(call, args=()), ["*", *prior_class.option_names], 0)
    options = CallOptions(
        call, keyword_arguments, lambda item: evaluate_constant(binder.bind_option(item))
    )
    arguments, removed = expand_arguments(call.args, binder)
    if not arguments:
        raise FormulaError(
            f"{abbreviate_text(call)} names no column. Example: {call.name}(x1, x2)."
        )
    name = options.get_value("name", abbreviate_text(replace(call, keywords=())))
    if not isinstance(name, str) or not name:
        raise options.make_error("name", "text")
    if removed:
        arguments = [tuple(exclude_columns(item, removed) for item in term) for term in arguments]
    return PriorCall(
        name, prior_class.read_options(options), options.get_flag("scale", True), arguments
    )


def build_prior_term(call: PriorCall, encoder: VariableEncoder) -> LinearTerm:
    """Build the unpenalised or shrinkage term of `call` from the training data."""
    is_shrinkage = isinstance(call.prior, Shrinkage)
    products: list[Product] = []
    product_arguments: list[int] = []
    for k, term in enumerate(call.arguments):
        if call.prior.encodes_single_column_as_factor and len(call.arguments) == len(term) == 1:
            term_products: list[Product] = [
                (component,) for component in _encode_single_argument(term[0], encoder)
            ]
        else:
            components = [_encode_argument(item, encoder, not is_shrinkage) for item in term]
            _validate_column_count(
                call,
                math.prod(
                    sum(len(component.labels) for component in alternatives)
                    for alternatives in components
                ),
            )
            term_products = list(product(*components))
        products += term_products
        product_arguments += [-1 if any(item.name == "." for item in term) else k] * len(
            term_products
        )
    if not is_shrinkage:
        return build_unpenalised_term(call.name, products, call.prior, len(encoder.frame))
    column_counts = np.array([count_columns(item) for item in products])
    _validate_column_count(call, int(column_counts.sum()))
    require_memory(32.0 * column_counts.sum() * len(encoder.frame), call.name, "Use fewer columns.")
    is_indicator = np.repeat(
        [len(item) == 1 and is_factor(item[0]) for item in products], column_counts
    )
    product_starts = np.repeat(np.cumsum(column_counts) - column_counts, column_counts)
    column_arguments = np.repeat(product_arguments, column_counts)
    starts_variable = ~is_indicator | (product_starts == np.arange(len(product_starts)))
    # In a group prior, each column or factor that `.` selects counts as a separate argument.
    starts_argument = np.where(
        column_arguments < 0, starts_variable, np.diff(column_arguments, prepend=-1) != 0
    )
    # An interaction counts as many variables with a two-level factor as with a 0/1 column.
    starts_variable &= ~np.hstack([_find_second_level_columns(item) for item in products])
    if isinstance(call.prior, Shrinkage) and call.prior.group:
        starts_variable |= starts_argument
    return ShrinkageTerm(
        call.name,
        tuple(label for item in products for label in build_product_labels(item)),
        call.prior,
        tuple((np.cumsum(starts_argument) - 1).tolist()),
        tuple((np.cumsum(starts_variable) - 1).tolist()),
        tuple(np.where(is_indicator, product_starts, -1).tolist()),
        merge_numeric_columns(products),
        call.scale,
    )


def _find_second_level_columns(item: Product) -> BoolArray:
    """Return a mask of the columns of `item` that indicate the second of a factor's two levels."""
    mask = np.zeros(1, bool)
    for component in item:
        is_second = np.zeros(len(component.labels), bool)
        is_second[-1] = is_factor(component) and len(is_second) == 2
        mask = (is_second[:, None] | mask).ravel()
    return mask


def _validate_column_count(call: PriorCall, column_count: int) -> None:
    if column_count > MAX_SHRINKAGE_COLUMNS:
        raise FormulaError(
            f"{call.name} has {column_count:,} columns, above the limit of "
            f"{MAX_SHRINKAGE_COLUMNS:,}."
        )


def _encode_argument(
    expr: Expr, encoder: VariableEncoder, is_reduced_rank: bool
) -> Sequence[Component]:
    if expr.op != "columns":
        return [encode_expression(expr, encoder, is_reduced_rank)]
    components: list[Component] = []
    for is_numeric, names in groupby(expr.columns, encoder.numeric_column_names.__contains__):
        if is_numeric:
            components.append(NumericColumns(tuple(names)))
        else:
            components += [
                encode_expression(make_column(name), encoder, is_reduced_rank) for name in names
            ]
    return components


def _encode_single_argument(expr: Expr, encoder: VariableEncoder) -> Sequence[Component]:
    """Encode the only argument of ridge(), and treat an integer column as a factor.

    A ridge prior on a single coefficient is degenerate, so the integers must be level codes.
    """
    if expr.op == "name" and (variable := encoder.get_variable(expr)).levels is None:
        values = np.unique(variable.evaluate_as_numeric(encoder.frame))
        if len(values) > 2 and not (values % 1).any():
            if len(values) > _MAX_INFERRED_LEVELS:
                raise DataError(
                    f"ridge({expr}) has one column, with {len(values):,} distinct integers. "
                    f"Write ridge(C({expr})) for a factor, or ridge(I({expr})) for a number."
                )
            warn(
                f"ridge({expr}) encodes the {len(values)} integers in {expr.name!r} as a "
                f"factor. Write ridge(C({expr})) to confirm, or ridge(I({expr})) for a number."
            )
            return [encode_variable(encoder.get_variable(expr, "factor"), encoder.frame, False)]
    return _encode_argument(expr, encoder, False)
