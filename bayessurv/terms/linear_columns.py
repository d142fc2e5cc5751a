"""The columns of linear terms: products of numeric columns, expressions and indicators."""

from collections.abc import Iterable
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array, eye_array

from bayessurv.arrays import FloatArray
from bayessurv.data.column_types import convert_to_numeric, validate_rows
from bayessurv.data.variables import (
    Variable,
    VariableEncoder,
    compute_covariate_scales,
    compute_standard_deviations,
    find_binary_columns,
)
from bayessurv.formula.expression import Expr
from bayessurv.records import record
from bayessurv.terms.base import LinearTerm

_SCREENING_ROW_COUNT = 32  # these rows show that most continuous columns are not binary


@record("Stretch")
class NumericColumns:
    """Untransformed numeric columns, which are read from the frame in one operation."""

    names: tuple[str, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names

    def build_matrix(self, frame: pd.DataFrame) -> FloatArray:
        indices = frame.columns.get_indexer(pd.Index(self.names, dtype=object))
        subframe = (
            frame.iloc[:, indices[0] : indices[-1] + 1]
            if (np.diff(indices) == 1).all()
            else frame.iloc[:, indices]
        )
        if (subframe.dtypes == np.float64).all():
            values = subframe.to_numpy()
        else:
            values = np.column_stack(
                [convert_to_numeric(subframe[name].array, f"Column {name!r}") for name in subframe]
            )
        for j in np.flatnonzero(~np.isfinite(values.sum(axis=0))):
            validate_rows(frame, ~np.isfinite(values[:, j]), f"no finite value of {self.names[j]}")
        return values


@record("Coded", column_count="width")
class EncodedVariable:
    """The columns of a variable: numeric, or indicators of its last `column_count` levels."""

    variable: Variable
    column_count: int

    @property
    def labels(self) -> tuple[str, ...]:
        label, levels = self.variable.label, self.variable.levels
        if levels is None:
            needs_index = self.column_count > 1 or self.variable.expr.is_call_to("poly")
            return tuple(
                f"{label}[{k + 1}]" if needs_index else label for k in range(self.column_count)
            )
        contrast_prefix = "T." if self.column_count < len(levels) else ""
        return tuple(
            f"{label}[{contrast_prefix}{level}]"
            for level in levels[len(levels) - self.column_count :]
        )

    def build_matrix(self, frame: pd.DataFrame) -> FloatArray:
        if (levels := self.variable.levels) is None:
            return self.variable.evaluate_as_numeric(frame).reshape(len(frame), self.column_count)
        level_indices = np.arange(len(levels) - self.column_count, len(levels))
        return np.asarray(self.variable.compute_codes(frame)[:, None] == level_indices, float)


Component = NumericColumns | EncodedVariable
Product = tuple[Component, ...]


def encode_variable(variable: Variable, frame: pd.DataFrame, is_reduced_rank: bool) -> Component:
    """Return the component for `variable`. With `is_reduced_rank`, a factor omits level 0."""
    if variable.levels is not None:
        # A single level keeps its column, so that the collinearity check reports it as constant.
        return EncodedVariable(variable, max(len(variable.levels) - is_reduced_rank, 1))
    if variable.expr.unparenthesised.op == "name":
        return NumericColumns((variable.label,))
    return EncodedVariable(
        variable, int(np.prod(variable.evaluate_as_numeric(frame.iloc[:1]).shape))
    )


def encode_expression(expr: Expr, encoder: VariableEncoder, is_reduced_rank: bool) -> Component:
    if expr.op == "name" and expr.name in encoder.numeric_column_names:
        return NumericColumns((expr.name,))
    return encode_variable(encoder.get_variable(expr), encoder.frame, is_reduced_rank)


def is_factor(component: Component) -> bool:
    return isinstance(component, EncodedVariable) and component.variable.levels is not None


def count_columns(product: Product) -> int:
    return reduce(lambda total, component: total * len(component.labels), product, 1)


def build_product_labels(product: Product) -> tuple[str, ...]:
    labels = (component.labels for component in product)
    return reduce(lambda left, right: tuple(f"{a}:{b}" for b in right for a in left), labels)


def _multiply_rowwise(matrices: Iterable[FloatArray]) -> FloatArray:
    """Return the row-wise Kronecker product, with the first matrix's columns varying fastest."""
    return reduce(
        lambda a, b: (a[:, None] * b[:, :, None]).reshape(len(a), a.shape[1] * b.shape[1]), matrices
    )


def _build_product_matrix(product: Product, frame: pd.DataFrame) -> FloatArray:
    return _multiply_rowwise(component.build_matrix(frame) for component in product)


def merge_numeric_columns(products: Iterable[Product]) -> tuple[Product, ...]:
    """Merge each run of adjacent untransformed numeric columns into one `NumericColumns`."""
    merged: list[Product] = []
    for is_numeric, group in groupby(
        products, lambda product: len(product) == 1 and isinstance(product[0], NumericColumns)
    ):
        adjacent = list(group)
        merged += (
            [(NumericColumns(tuple(label for product in adjacent for label in product[0].labels)),)]
            if is_numeric
            else adjacent
        )
    return tuple(merged)


@record(None)
class ProductTerm(LinearTerm):
    """A linear term whose columns are row-wise products of components."""

    products: tuple[Product, ...]

    def build_matrix(self, frame: pd.DataFrame) -> FloatArray:
        submatrices = (_build_product_matrix(product, frame) for product in self.products)
        if len(self.products) == 1:
            return next(submatrices)
        matrix, stop = np.empty((len(frame), len(self.labels)), order="F"), 0
        for submatrix in submatrices:
            matrix[:, stop : (stop := stop + submatrix.shape[1])] = submatrix
        return matrix


class _ColumnOrder(NamedTuple):
    """The sort key of a column among the terms of a formula.

    A column is of lower order than one whose first three fields sort after its own and whose
    `source_columns` include all of its own.
    """

    component_count: int
    node_count: int
    position: int
    source_columns: frozenset[str]


@record("PlainTerm")
class UnpenalisedTerm(ProductTerm):
    """Unpenalised columns, each scaled by its residual sd given its lower-order terms."""

    def build_standardising_transform(self, frame: pd.DataFrame, matrix: FloatArray) -> csr_array:
        scales = 1 / np.hstack(
            [
                compute_covariate_scales(_build_product_matrix(product, frame), frame)
                for product in self.products
            ]
        )
        transform, stop = np.diag(scales), 0
        orders = self._compute_column_orders()
        for product in self.products:
            start, stop = stop, stop + count_columns(product)
            if len(product) == 1 and (
                is_factor(product[0]) or isinstance(product[0], NumericColumns)
            ):
                continue
            component_matrices = [component.build_matrix(frame) for component in product]
            magnitude = np.abs(_multiply_rowwise(component_matrices)).max(axis=0)
            reference_scale = _multiply_rowwise(
                compute_covariate_scales(component, frame)[None] for component in component_matrices
            )[0]
            sd = _multiply_rowwise(
                compute_standard_deviations(component, frame)[None]
                for component in component_matrices
            )[0]
            is_contrast = (
                _multiply_rowwise(
                    find_binary_columns(component)[None].astype(float)
                    for component in component_matrices
                )[0]
                > 0
            )
            for order, tied_indices in groupby(range(start, stop), orders.__getitem__):
                column_indices = np.array(list(tied_indices))
                lower_indices = np.flatnonzero(
                    [other[:3] < order[:3] and other[3] <= order[3] for other in orders]
                )
                k = column_indices - start
                x, y = matrix[:, lower_indices] * scales[lower_indices], matrix[:, column_indices]
                x, y = x - x.mean(axis=0), y - y.mean(axis=0)
                slopes = (
                    np.linalg.lstsq(x, y)[0]
                    if len(lower_indices)
                    else np.zeros((0, len(column_indices)))
                )
                residual_sd = compute_standard_deviations(y - x @ slopes, frame)
                # A column with a zero residual is unchanged, for the collinearity check to reject.
                has_residual = (residual_sd > 1e-12 * magnitude[k]) & (sd[k] > 0)
                column_indices = column_indices[has_residual]
                k = k[has_residual]
                residual_sd = residual_sd[has_residual]
                transform[column_indices, column_indices] = 1.0
                transform[np.ix_(lower_indices, column_indices)] = (
                    -slopes[:, has_residual] * scales[lower_indices, None]
                )
                transform[:, column_indices] /= reference_scale[k] * np.where(
                    is_contrast[k], 1.0, residual_sd / sd[k]
                )
        return csr_array(transform)

    def _compute_column_orders(self) -> list[_ColumnOrder]:
        orders: list[_ColumnOrder] = []
        for product in self.products:
            sources: list[frozenset[str]] = [frozenset()]
            node_count, has_powers = 0, False
            for component in product:
                if isinstance(component, NumericColumns):
                    component_sources = [frozenset([name]) for name in component.names]
                else:
                    component_sources = [
                        frozenset(component.variable.expr.columns)
                    ] * component.column_count
                    node_count += (
                        0
                        if is_factor(component)
                        else len(list(component.variable.expr.iter_nodes()))
                    )
                    has_powers |= not is_factor(component)
                sources = [a | b for b in component_sources for a in sources]
            start = len(orders)
            orders += [
                _ColumnOrder(len(product), node_count, start + k * has_powers, column_sources)
                for k, column_sources in enumerate(sources)
            ]
        return orders


@record("ShrunkTerm")
class ShrinkageTerm(ProductTerm):
    """Columns under a shrinkage prior. With `scale`, it acts per unit of `_compute_units`."""

    scale: bool

    def build_standardising_transform(self, frame: pd.DataFrame, matrix: FloatArray) -> csr_array:
        if not self.scale:
            return csr_array(eye_array(len(self.labels)))
        units = np.hstack([_compute_units(product, frame) for product in self.products])
        return csr_array(diags_array(1 / units))


def _compute_units(product: Product, frame: pd.DataFrame) -> FloatArray:
    """Return the unit of each column of `product` under a shrinkage prior.

    A continuous column has its sd, and an indicator of one of several levels has 1. The sd of a
    binary variable would give the rarest level the widest prior, so it counts as -1 or 1 instead.
    Its interactions with other binary variables have the same prior for a difference.
    """
    units, is_continuous, is_binary = [], [], []
    for component in product:
        if is_factor(component):
            level_count = len(component.labels)
            binary_mask, continuous_mask = (
                np.full(level_count, level_count == 2),
                np.zeros(level_count, bool),
            )
            unit = np.where(binary_mask, np.sqrt(2), 1.0)  # two coefficients add their variances
        else:
            x = component.build_matrix(frame)
            unit, binary_mask = (
                compute_standard_deviations(x, frame),
                find_binary_columns(x[:_SCREENING_ROW_COUNT]),
            )
            binary_mask &= unit > 0
            binary_mask[binary_mask] = find_binary_columns(x[:, binary_mask])
            unit[binary_mask], continuous_mask = np.ptp(x[:, binary_mask], axis=0), ~binary_mask
        units.append(unit[None])
        is_binary.append(binary_mask[None])
        is_continuous.append(continuous_mask[None])
    has_no_binary = _multiply_rowwise(~mask for mask in is_binary)[0]
    unit = _multiply_rowwise(units)[0] * np.where(has_no_binary, 1.0, 0.5)
    if len(product) > 1 and (mask := _multiply_rowwise(is_continuous)[0] > 0).any():
        matrices = (component.build_matrix(frame) for component in product)
        centred = _multiply_rowwise(x - x.mean(axis=0) for x in matrices)
        unit = np.where(mask, compute_standard_deviations(centred, frame), unit)
    return np.where(unit > 0, unit, 1.0)
