"""The subspace of the coefficients in which the draws get the sandwich covariance.

It holds every mapped coefficient if there are at most `_MAX_FULL_DIMENSION`. Otherwise it holds
those of the smallest terms, what they are confounded with in the wide terms, and the directions of
the wide terms that the data inform most. All others keep the tempered posterior.
"""

from collections.abc import Callable

import numpy as np

from bayessurv.arrays import BoolArray, FloatArray
from bayessurv.model.coefficients import Coefficients

_MAX_FULL_DIMENSION = 1000
_MAX_NARROW_DIMENSION, _LEADING_DIMENSION = 300, 200
_POWER_ITERATION_COUNT = 2
_MAX_SOLVER_ITERATIONS, _SOLVER_TOLERANCE = 30, 0.02

type RowOperator = Callable[[FloatArray], FloatArray]


def build_subspace(
    coefficients: Coefficients,
    is_mapped: BoolArray,
    multiply_hessian: RowOperator,
    precision: FloatArray,
) -> FloatArray:
    """Return orthonormal rows that span the subspace, and are 0 outside `is_mapped`.

    The rows, `multiply_hessian` and the prior `precision` are in units of the posterior sds.
    """
    if is_mapped.sum() <= _MAX_FULL_DIMENSION:
        return _build_unit_vectors(is_mapped)
    is_narrow = _select_narrow_coefficients(coefficients, is_mapped)
    narrow_basis, is_wide = _build_unit_vectors(is_narrow), is_mapped & ~is_narrow

    def pad_rows(rows: FloatArray) -> FloatArray:
        padded = np.zeros((len(rows), len(is_wide)))
        padded[:, is_wide] = rows
        return padded

    def multiply_wide_block(rows: FloatArray) -> FloatArray:
        norms = np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
        return np.asarray(multiply_hessian(pad_rows(rows / norms))[:, is_wide] * norms)

    confounded = _solve_by_conjugate_gradients(
        lambda rows: multiply_wide_block(rows) + rows * precision[is_wide],
        multiply_hessian(narrow_basis)[:, is_wide],
    )
    leading = np.random.default_rng(0).standard_normal((_LEADING_DIMENSION, is_wide.sum()))
    for _ in range(_POWER_ITERATION_COUNT):
        leading = multiply_wide_block(_orthonormalise_rows(leading))
    wide_basis = _orthonormalise_rows(np.vstack([confounded, leading]))
    return np.vstack([narrow_basis, pad_rows(wide_basis)])


def _build_unit_vectors(mask: BoolArray) -> FloatArray:
    return np.equal.outer(np.flatnonzero(mask), np.arange(len(mask))).astype(float)


def _orthonormalise_rows(rows: FloatArray) -> FloatArray:
    return np.linalg.qr(rows.T)[0].T


def _select_narrow_coefficients(coefficients: Coefficients, is_mapped: BoolArray) -> BoolArray:
    """Return a mask of the unpenalised coefficients, then of the smallest penalties that fit."""
    is_narrow = is_mapped.copy()
    spans = [penalty.coefficient_slice for penalty in coefficients.penalties]
    for span in spans:
        is_narrow[span] = False
    is_narrow &= np.cumsum(is_narrow) <= _MAX_NARROW_DIMENSION
    for span in sorted(spans, key=lambda span: span.stop - span.start):
        if is_narrow.sum() + span.stop - span.start <= _MAX_NARROW_DIMENSION:
            is_narrow[span] = is_mapped[span]
    return is_narrow


def _solve_by_conjugate_gradients(multiply: RowOperator, right_sides: FloatArray) -> FloatArray:
    """Return approximate rows x with `multiply(x) == right_sides`, for a positive definite map."""
    solution, residual, search = np.zeros(right_sides.shape), right_sides.copy(), right_sides.copy()
    squares = np.sum(residual**2, axis=1)
    tolerance = _SOLVER_TOLERANCE**2 * np.minimum(squares, 1.0)
    for _ in range(_MAX_SOLVER_ITERATIONS):
        if not len(rows := np.flatnonzero(squares > tolerance)):
            break
        product = multiply(search[rows])
        step = (squares[rows] / np.sum(search[rows] * product, axis=1))[:, None]
        solution[rows] += step * search[rows]
        residual[rows] -= step * product
        new_squares = np.sum(residual[rows] ** 2, axis=1)
        search[rows] = residual[rows] + (new_squares / squares[rows])[:, None] * search[rows]
        squares[rows] = new_squares
    return solution
