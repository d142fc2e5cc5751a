"""Builds the unpenalised term of a formula. formulaic determines the contrast coding."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pandas as pd

from bayessurv.data.variables import VariableEncoder
from bayessurv.formula.expression import Expr
from bayessurv.formula.parser import Term, make_term_limit_error
from bayessurv.limits import MAX_UNPENALISED_COLUMNS, require_memory
from bayessurv.priors.base import CoefficientPrior
from bayessurv.priors.weakly_informative import WeaklyInformativeNormal
from bayessurv.terms.linear_columns import (
    Product,
    UnpenalisedTerm,
    build_product_labels,
    count_columns,
    encode_expression,
    merge_numeric_columns,
)

_Coding = list[tuple[tuple[Expr, bool], ...]]  # products of (expression, is_reduced_rank)


def build_unpenalised_terms(
    terms: Sequence[Term], supplied_effects: Sequence[Expr], encoder: VariableEncoder
) -> list[UnpenalisedTerm]:
    """Build one term for all unpenalised `terms`, or none if `terms` is empty.

    `supplied_effects` are the main effects that other terms contain. They determine the contrast
    coding of interactions.
    """
    if not terms:
        return []
    products = [
        tuple(
            encode_expression(expr, encoder, is_reduced_rank) for expr, is_reduced_rank in product
        )
        for product in _resolve_coding(terms, supplied_effects, encoder)
    ]
    return [
        build_unpenalised_term(
            "plain terms", products, WeaklyInformativeNormal(), len(encoder.frame)
        )
    ]


def build_unpenalised_term(
    name: str, products: Sequence[Product], prior: CoefficientPrior, row_count: int
) -> UnpenalisedTerm:
    if (column_count := sum(map(count_columns, products))) > MAX_UNPENALISED_COLUMNS:
        raise make_term_limit_error()
    require_memory(
        32.0 * column_count * row_count,
        f"The {column_count:,} columns of {name}",
        "Put a factor with many levels in (1 | id).",
    )
    labels = tuple(label for product in products for label in build_product_labels(product))
    column_indices = tuple(range(column_count))
    return UnpenalisedTerm(
        name,
        labels,
        prior,
        column_indices,
        column_indices,
        (-1,) * column_count,
        merge_numeric_columns(products),
    )


def _resolve_coding(
    terms: Sequence[Term], supplied_effects: Sequence[Expr], encoder: VariableEncoder
) -> _Coding:
    interacting = {expr for term in terms if len(term) > 1 for expr in term}
    if not any(encoder.get_variable(expr).levels for expr in interacting):
        return [tuple((expr, True) for expr in term) for term in terms]
    supplied_terms = [
        (expr,) for expr in supplied_effects if expr in interacting and (expr,) not in terms
    ]
    name_by_expr = {
        expr: f"v{k}" for k, expr in enumerate(dict.fromkeys(e for t in terms for e in t))
    }
    factor_flags = tuple(bool(encoder.get_variable(expr).levels) for expr in name_by_expr)
    supplied_terms = list(dict.fromkeys(supplied_terms))
    formula = " + ".join(
        ":".join(name_by_expr[expr] for expr in term) for term in [*supplied_terms, *terms]
    )
    structure = _compute_formulaic_structure(formula, factor_flags)
    expr_by_name = {name: expr for expr, name in name_by_expr.items()}
    return [
        tuple((expr_by_name[scoped.factor.expr], scoped.reduced) for scoped in product.factors)
        for item in structure[1 + len(supplied_terms) :]
        for product in item.scoped_terms
    ]


@lru_cache(32)  # cross-validation folds and regularisation paths repeat the same formula
def _compute_formulaic_structure(formula: str, factor_flags: tuple[bool, ...]) -> Any:
    """Return formulaic's coding of `formula` in v0, v1, ...; `factor_flags` marks factors."""
    import formulaic

    sample_columns = {True: pd.Categorical(["a", "b"]), False: [0.0, 1.0]}
    sample = pd.DataFrame(
        {f"v{k}": sample_columns[factor] for k, factor in enumerate(factor_flags)}
    )
    return formulaic.Formula(formula).get_model_matrix(sample).model_spec.structure
