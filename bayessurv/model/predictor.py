"""Evaluates the centred linear predictor (see `PredictorSpec`) for each row and draw."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.model.model_spec import PredictorSpec
from bayessurv.numerics.random_streams import RandomStreams, StreamKey
from bayessurv.terms.base import TimeVaryingTerm
from bayessurv.terms.random_effect import RandomEffectTerm

DrawReader = Callable[[str], FloatArray]  # maps a variable name to its (draws, ...) values
_MAX_DENSE_COLUMNS = 64  # up to this basis width, a dense product is faster
_MAX_COPIED_COLUMNS = 1000  # a wider beta is not concatenated with basis weights


class _UnseenLevels(NamedTuple):
    """The levels of a random term that are not in the fit. `codes` is -1 for other rows."""

    smooth_index: int
    codes: IntArray
    names: list[str]
    loading: FloatArray


class LinearPredictor:
    """The predictor of the rows of `frame`, which has no missing values.

    Results have shape (rows, draws). Random terms are omitted unless `include_random_effects`.
    `compute_sd(smooth_index)` returns the sd of a random term by draw.
    """

    def __init__(
        self,
        predictor_spec: PredictorSpec,
        frame: pd.DataFrame,
        beta: FloatArray,
        read_draws: DrawReader,
        compute_sd: Callable[[int], FloatArray],
        streams: RandomStreams,
        include_random_effects: bool = True,
    ) -> None:
        design = predictor_spec.design
        self._beta = beta
        self._read_draws = read_draws
        self._compute_sd = compute_sd
        self._streams = streams
        self._centres = np.array(predictor_spec.centres)
        self._linear_matrices = [term.build_matrix(frame) for term in design.linear]
        self._offset = design.compute_offset(frame) - predictor_spec.offset_centre
        self._narrow_bases: list[tuple[int, csr_array]] = []
        self._wide_bases: list[tuple[int, csr_array]] = []
        self._unseen_levels: list[_UnseenLevels] = []
        self._time_varying_terms: list[tuple[FloatArray, FloatArray]] = []
        self.random_effect_loadings: dict[int, FloatArray] = {}  # each random term's covariate
        for i, term in enumerate(design.smooths):
            if isinstance(term, TimeVaryingTerm):
                curve = term.build_bin_basis() @ read_draws(f"weights_{i}").T
                self._time_varying_terms.append(
                    (term.evaluate_covariate(frame) - predictor_spec.time_varying_centres[i], curve)
                )
            elif isinstance(term, RandomEffectTerm):
                self.random_effect_loadings[i] = term.evaluate_covariate(frame)
                if include_random_effects:
                    self._add_random_effect(i, term, frame)
            else:
                self._add_basis(i, term.build_matrix(frame))

    def _add_basis(self, smooth_index: int, matrix: csr_array) -> None:
        is_narrow = (
            matrix.shape[1] <= _MAX_DENSE_COLUMNS and self._beta.shape[1] <= _MAX_COPIED_COLUMNS
        )
        (self._narrow_bases if is_narrow else self._wide_bases).append((smooth_index, matrix))

    def _add_random_effect(
        self, smooth_index: int, term: RandomEffectTerm, frame: pd.DataFrame
    ) -> None:
        if term.levels:
            self._add_basis(smooth_index, term.build_matrix(frame))
        level_indices, row_levels = term.encode_groups(frame)
        if (level_indices < 0).any():
            codes = np.where(level_indices < 0, row_levels.codes, -1)
            self._unseen_levels.append(
                _UnseenLevels(
                    smooth_index,
                    codes,
                    list(row_levels.categories),
                    self.random_effect_loadings[smooth_index],
                )
            )

    @cached_property
    def _coefficients(self) -> FloatArray:
        """Beta concatenated with the weights of narrow bases, for a single matrix product."""
        narrow_weights = [
            self._read_draws(f"weights_{smooth_index}") for smooth_index, _ in self._narrow_bases
        ]
        return np.hstack([self._beta, *narrow_weights]) if narrow_weights else self._beta

    def compute_eta(self, rows: IntArray, bins: IntArray | None = None) -> FloatArray:
        """Return eta for `rows`. With `bins`, add time-varying terms at each row's time bin."""
        narrow_matrices = [matrix[rows].toarray() for _, matrix in self._narrow_bases]
        x = np.hstack(
            [
                np.zeros((len(rows), 0)),
                *(matrix[rows] for matrix in self._linear_matrices),
                *narrow_matrices,
            ]
        )
        x[:, : len(self._centres)] -= self._centres
        values = np.asarray(x @ self._coefficients.T)
        if self._offset[rows].any():
            values += self._offset[rows, None]
        for smooth_index, matrix in self._wide_bases:
            values += multiply_basis_weights(
                matrix[rows], self._read_draws(f"weights_{smooth_index}")
            )
        for term in self._unseen_levels:
            for i in np.flatnonzero(term.codes[rows] >= 0).tolist():
                effect = self._streams.draw_normal(
                    (StreamKey.NEW_LEVEL_EFFECT, term.smooth_index, term.names[term.codes[rows[i]]])
                )
                values[i] += effect * self._compute_sd(term.smooth_index) * term.loading[rows[i]]
        return values if bins is None else self.add_time_varying_terms(values, rows, bins)

    @property
    def time_varying_covariates(self) -> list[FloatArray]:
        return [covariate for covariate, _ in self._time_varying_terms]

    def add_time_varying_terms(self, eta: FloatArray, rows: IntArray, bins: IntArray) -> FloatArray:
        """Add the time-varying terms to `eta` in place, and return it."""
        for covariate, curve in self._time_varying_terms:
            eta += covariate[rows, None] * curve[bins]
        return eta

    def compute_episode_eta(self, rows: IntArray, bins: IntArray) -> FloatArray:
        """Return `compute_eta(rows, bins)`, evaluating the constant terms once for each row."""
        if not self._time_varying_terms:
            return self.compute_eta(rows)
        unique_rows, inverse_indices = np.unique(rows, return_inverse=True)
        return self.add_time_varying_terms(
            self.compute_eta(unique_rows)[inverse_indices], rows, bins
        )

    def compute_random_effect_sd(self, rows: IntArray) -> FloatArray:
        """Return the sd of the sum of the random terms."""
        variances = (
            np.outer(x[rows], self._compute_sd(i)) ** 2
            for i, x in self.random_effect_loadings.items()
        )
        return np.sqrt(sum(variances, np.zeros((len(rows), len(self._beta)))))


def multiply_basis_weights(basis: csr_array, weights: FloatArray) -> FloatArray:
    """Return `basis @ weights.T`, at a cost independent of the number of all-zero columns."""
    used_columns, column_indices = np.unique(basis.indices, return_inverse=True)
    basis = csr_array(
        (basis.data, column_indices, basis.indptr), (basis.shape[0], len(used_columns))
    )
    weights = (
        weights if len(used_columns) == weights.shape[1] else weights.take(used_columns, axis=1)
    )
    return np.asarray(
        (basis.toarray() if len(used_columns) <= _MAX_DENSE_COLUMNS else basis) @ weights.T
    )
