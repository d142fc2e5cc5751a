"""Rejects unpenalised columns whose coefficients are not identifiable from the data."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bayessurv.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    build_indicator_matrix,
    split_into_blocks,
)
from bayessurv.data.column_types import format_names
from bayessurv.data.training_data import TrainingData
from bayessurv.design.design import Design
from bayessurv.errors import DataError
from bayessurv.model.coefficients import Block
from bayessurv.terms.base import SmoothTerm, TimeVaryingTerm

_MIN_RESIDUAL_FRACTION = 1e-10  # a column with less unexplained variance is collinear
_BLOCK_ELEMENT_COUNT = 2**20
_LINEAR_PART = "the linear part of"


class UnpenalisedColumns:
    """Collects the columns of unpenalised terms and the null spaces of smooth terms."""

    def __init__(self, training: TrainingData) -> None:
        self._training = training
        self._labels: list[str] = []
        self._blocks: list[Block] = []

    def add_block(self, labels: Sequence[str], block: Block) -> None:
        self._labels += labels
        self._blocks.append(block)

    def add_smooth(self, term: SmoothTerm, block: Block, null_basis: FloatArray) -> None:
        if isinstance(term, TimeVaryingTerm):
            covariate = term.evaluate_covariate(self._training.frame)[:, None]
            self.add_block(
                [term.name], Block("", covariate, transform=np.eye(1), centre=covariate[0])
            )
        else:
            labels = [f"{_LINEAR_PART} {term.name}"] * null_basis.shape[1]
            self.add_block(labels, block._replace(transform=null_basis))

    def validate_full_rank(self, within_strata: bool) -> None:
        """Raise `DataError` if a column is constant or collinear with earlier columns.

        With `within_strata`, columns are centred in each stratum, because each stratum of a Cox
        model has an intercept that absorbs any column that is constant within it.
        """
        if not self._labels:
            return
        stratum = self._training.stratum * within_strata
        gram = self._compute_gram(stratum)
        pooled_gram = self._compute_gram(0 * stratum) if stratum.any() else None
        sum_squares = (gram if pooled_gram is None else pooled_gram).diagonal()
        # Columns are standardised, so the sum of squares of a constant one is rounding error.
        tolerance = 1e-16 * len(stratum)
        with suppress(np.linalg.LinAlgError):  # fast path for a matrix of full rank
            if (
                np.linalg.cholesky(gram).diagonal() ** 2
                > _MIN_RESIDUAL_FRACTION * sum_squares + tolerance
            ).all():
                return
        problems, residual, independent = [], gram.copy(), []
        for j, label in enumerate(self._labels):
            if residual[j, j] > _MIN_RESIDUAL_FRACTION * sum_squares[j] + tolerance:
                residual[j + 1 :, j + 1 :] -= np.outer(
                    residual[j + 1 :, j], residual[j, j + 1 :] / residual[j, j]
                )
                independent.append(j)
            elif gram[j, j] <= _MIN_RESIDUAL_FRACTION * sum_squares[j] + tolerance:
                qualifier = " in each stratum" if sum_squares[j] > tolerance else ""
                problems.append(f"{label} is constant{qualifier}")
            elif len(problems) < 10:
                slopes = np.linalg.lstsq(
                    gram[np.ix_(independent, independent)], gram[independent, j]
                )[0]
                contributions = np.abs(slopes) * np.sqrt(sum_squares[independent] / sum_squares[j])
                related_labels = (
                    self._labels[i]
                    for i, contribution in zip(independent, contributions, strict=True)
                    if contribution > 1e-6
                )
                other_labels = [
                    other for other in dict.fromkeys(related_labels) if other != label
                ] or ["itself"]
                problems.append(f"{label} is collinear with {format_names(other_labels, 5)}")
        if problems:
            details = "; ".join(dict.fromkeys(problems[:10]))
            smooth_hint = (
                " A smooth term includes its linear part, so omit x beside ps(x). For an "
                "interaction, write g + x:g."
            )
            raise DataError(
                f"The data cannot estimate every term: {details}. Remove these columns, or put "
                "them in a shrinkage term such as ridge()."
                f"{smooth_hint * (_LINEAR_PART in details)}"
            )

    def _compute_gram(self, stratum: IntArray) -> FloatArray:
        """Return the Gram matrix of the columns, centred within each `stratum`."""
        column_count, stratum_sizes = len(self._labels), np.bincount(stratum)
        gram = np.zeros((column_count, column_count))
        stratum_sums = np.zeros((len(stratum_sizes), column_count))
        for rows in split_into_blocks(len(stratum), _BLOCK_ELEMENT_COUNT // column_count):
            submatrices = []
            for block in self._blocks:
                basis = block.basis[rows]
                centred = basis if block.centre is None else basis - block.centre
                assert block.transform is not None
                submatrices.append(np.asarray(centred @ block.transform))
            x = np.hstack(submatrices)
            gram += x.T @ x
            stratum_sums += np.asarray(
                build_indicator_matrix(stratum[rows], len(stratum_sizes)) @ x
            )
        return np.asarray(gram - stratum_sums.T @ (stratum_sums / stratum_sizes[:, None]))


def validate_flat_priors(design: Design, training: TrainingData) -> None:
    """Raise `DataError` if a flat prior gives an improper posterior.

    This covers the cases that are detectable before sampling: too few events, and separation. The
    sampler checks for other unbounded coefficients.
    """
    flat_terms = [term for term in design.linear if term.prior.is_improper]
    if not flat_terms:
        return
    labels = [label for term in flat_terms for label in term.labels]
    is_event = ~training.response.is_right_censored
    message_prefix = f"{flat_terms[0].name} gives an improper posterior"
    if len(labels) >= is_event.sum():
        raise DataError(
            f"{message_prefix}: a flat prior requires more events than coefficients, but there "
            f"are {is_event.sum()} events for {len(labels)} coefficients. Write ordinary linear "
            "terms, or use ridge() or lasso()."
        )
    x = np.hstack([term.build_matrix(training.frame) for term in flat_terms])
    if (direction := _find_separating_direction(x, is_event)) is not None:
        raise DataError(
            f"{message_prefix}: the likelihood does not bound the coefficient of "
            f"{labels[np.abs(direction).argmax()]!r}, which separates events from censored rows. "
            "Write it as an ordinary linear term, whose prior is weakly informative and proper."
        )


def _find_separating_direction(x: FloatArray, is_event: BoolArray) -> FloatArray | None:
    """Return a direction of monotone likelihood, or None if there is none.

    Along it, all event rows of `x` have the same value and all censored rows lie on one side of
    that value.
    """
    x = (x - x[is_event][0]) / np.maximum(np.ptp(x, axis=0), 1e-300)
    _, singular_values, right_vectors = np.linalg.svd(x[is_event], full_matrices=False)
    null_basis = right_vectors[singular_values < 1e-10].T
    if not null_basis.size or is_event.all():
        return None
    from scipy.optimize import linprog

    constraints = np.unique((x[~is_event] @ null_basis).round(10), axis=0)
    solution = linprog(
        constraints.sum(axis=0), A_ub=constraints, b_ub=np.zeros(len(constraints)), bounds=(-1, 1)
    )
    return (
        np.asarray(null_basis @ solution.x)
        if solution.success and (solution.fun or 0.0) < -1e-5
        else None
    )
