"""Where the prior of a main effect acts when its variable is also in an interaction.

In `a * b`, the coefficient of a is its effect at b = 0, which depends on how b is coded. Default
priors therefore act on the centred coefficients: the effect of a at the mean of b. The same holds
for any column whose variables are a subset of another's, in any linear term.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
from scipy.sparse import csr_array

from bayessurv.arrays import FloatArray
from bayessurv.data.variables import compute_standard_deviations
from bayessurv.errors import PriorWarning, warn
from bayessurv.priors.base import UnpenalisedPrior
from bayessurv.terms.base import LinearTerm
from bayessurv.terms.linear_columns import (
    Component,
    EncodedVariable,
    ProductTerm,
    ShrinkageTerm,
    UnpenalisedTerm,
)

_MAX_CENTRED_ORDER = 10  # a product of k variables has 2^k subsets
_MAX_ORIGIN_DISTANCE = 1.5  # from the mean, in sds, without a warning


class InteractionCentring(NamedTuple):
    """The maps between `beta` and the centred coefficients, over all linear terms of a predictor.

    centred = beta + to_centred @ beta, and beta = centred + from_centred @ centred.
    """

    to_centred: csr_array
    from_centred: csr_array


class _Multiplicand(NamedTuple):
    """A numeric column, or the indicator of the level `level_index` of a factor."""

    label: str
    level_index: int = -1
    level_count: int = 0


class _Moments(NamedTuple):
    mean: float
    sd: float
    has_origin: bool  # false for a factor with a column for every level


type _Column = tuple[_Multiplicand, ...]  # sorted


def build_interaction_centring(
    terms: Sequence[LinearTerm], frame: pd.DataFrame, weights: FloatArray
) -> InteractionCentring | None:
    """Return the centring of `terms`, or None if it would not change the prior.

    Warns if a prior on the original scale acts far from the centre of the data.
    """
    products = [item for term in terms if isinstance(term, ProductTerm) for item in term.products]
    if all(len(product) == 1 for product in products):
        return None
    columns = [column for term in terms for column in _list_columns(term)]
    column_terms = [term for term in terms for _ in term.labels]
    labels = [label for term in terms for label in term.labels]
    index_by_column = {column: j for j, column in enumerate(columns)}
    components = dict.fromkeys(item for product in products if len(product) > 1 for item in product)
    moments = dict(item for c in components for item in _compute_moments(c, frame, weights))
    entries: list[tuple[int, int, float]] = []
    distant_origins: dict[int, dict[_Multiplicand, _Moments]] = {}
    for j, column in enumerate(columns):
        for subset, others in _split_column(column):
            origin = math.prod(moments[item].mean for item in others)
            for i, sign in _find_columns(subset, index_by_column):
                if _has_centred_prior(column_terms[i]):
                    entries.append((i, j, sign * origin))
                elif _has_stated_normal_prior(column_terms[i]):
                    distant_origins.setdefault(i, {}).update(
                        (item, moments[item]) for item in others if _is_distant(moments[item])
                    )
    for i, origins in distant_origins.items():
        if origins:
            _warn_about_origin(labels[i], origins)
    # An unpenalised term orthogonalises its own interactions.
    if all(
        column_terms[i] is column_terms[j] and isinstance(column_terms[i], UnpenalisedTerm)
        for i, j, _ in entries
    ):
        return None
    rows, column_indices, values = zip(*entries, strict=True)
    to_centred = csr_array((values, (rows, column_indices)), shape=(len(columns), len(columns)))
    from_centred = power = -to_centred
    while (power := -to_centred @ power).nnz:  # nilpotent, so its Neumann series is finite
        from_centred = from_centred + power
    return InteractionCentring(to_centred, from_centred)


def _has_centred_prior(term: LinearTerm) -> bool:
    return term.scale if isinstance(term, ShrinkageTerm) else term.prior.is_default


def _has_stated_normal_prior(term: LinearTerm) -> bool:
    return isinstance(term.prior, UnpenalisedPrior) and not term.prior.is_standardised


def _list_multiplicands(component: Component) -> list[_Multiplicand]:
    if isinstance(component, EncodedVariable) and (levels := component.variable.levels):
        level_indices = range(len(levels) - component.column_count, len(levels))
        return [_Multiplicand(component.variable.label, k, len(levels)) for k in level_indices]
    return [_Multiplicand(label) for label in component.labels]


def _list_columns(term: LinearTerm) -> list[_Column]:
    if not isinstance(term, ProductTerm):
        return [(_Multiplicand(label),) for label in term.labels]
    return [
        tuple(sorted(column))
        for product in term.products
        for column in itertools.product(*map(_list_multiplicands, reversed(product)))
    ]


def _compute_moments(
    component: Component, frame: pd.DataFrame, weights: FloatArray
) -> Iterator[tuple[_Multiplicand, _Moments]]:
    matrix = component.build_matrix(frame)
    means, sds = weights @ matrix / weights.sum(), compute_standard_deviations(matrix, frame)
    for item, mean, sd in zip(_list_multiplicands(component), means, sds, strict=True):
        yield item, _Moments(float(mean), float(sd), len(means) != item.level_count)


def _split_column(column: _Column) -> Iterator[tuple[_Column, _Column]]:
    """Yield each non-empty proper subset of `column`, with its complement."""
    for size in range(1, len(column) if len(column) <= _MAX_CENTRED_ORDER else 0):
        complements = list(itertools.combinations(column, len(column) - size))
        yield from zip(itertools.combinations(column, size), reversed(complements), strict=True)


def _find_columns(column: _Column, index_by_column: dict[_Column, int]) -> list[tuple[int, float]]:
    """Return the indices and signs of the columns whose sum is `column` after centring, if any.

    The centred indicator of a reference level is minus the sum of those of the other levels.
    """
    if column in index_by_column:
        return [(index_by_column[column], 1.0)]
    for position, item in enumerate(column):
        if item.level_index == 0:
            others = column[:position] + column[position + 1 :]
            matches = [
                _find_columns(
                    tuple(sorted((*others, item._replace(level_index=k)))), index_by_column
                )
                for k in range(1, item.level_count)
            ]
            if all(matches):
                return [(index, -sign) for match in matches for index, sign in match]
    return []


def _is_distant(moments: _Moments) -> bool:
    return moments.has_origin and abs(moments.mean) > _MAX_ORIGIN_DISTANCE * moments.sd > 0


def _warn_about_origin(label: str, origins: dict[_Multiplicand, _Moments]) -> None:
    item, moments = next(iter(origins.items()))
    if item.level_count:
        point = f"at the reference level of {item.label}, which is rare"
        remedy = "make its most frequent level the reference, with relevel()"
    else:
        point = f"at {item.label} = 0, far from its mean of {moments.mean:.4g}"
        centred = f"I({item.label} {'-' if moments.mean > 0 else '+'} {abs(moments.mean):.4g})"
        remedy = f"write {centred} for {item.label} in the interaction"
    others = f" The same holds for {len(origins) - 1:,} more of its interactions." * (
        len(origins) > 1
    )
    warn(
        f"The normal() prior of {label!r} acts on its effect {point}, because the model has their "
        f"interaction. For a prior on the effect in a typical row, {remedy}.{others}",
        PriorWarning,
    )
