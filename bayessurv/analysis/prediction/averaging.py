"""The weighted average of the subjects' curves within each draw."""

import numpy as np
import pandas as pd

from bayessurv.analysis.prediction.curves import CurveEvaluator
from bayessurv.arrays import FloatArray
from bayessurv.survival.curve_kernels import STENCIL_SIZE, interpolate_weights_to_grid
from bayessurv.survival.subjects import TimeConstantSubjects

_GRID_THRESHOLD = 200  # subjects per stratum above which a predictor grid is cheaper
_MAX_GRID_POINTS = 2000
_MAX_COMPARED_COLUMNS = 20


def merge_duplicate_rows(
    rows: pd.DataFrame, weights: FloatArray | None
) -> tuple[pd.DataFrame, FloatArray | None]:
    """Merge duplicate rows that have no missing value, and sum their `weights`."""
    if not len(rows) or rows.shape[1] > _MAX_COMPARED_COLUMNS:
        return rows, weights
    try:
        codes = [pd.factorize(column)[0] for _, column in rows.items()]
    except TypeError:  # unhashable values; reading the rows later reports the column
        return rows, weights
    keys = np.column_stack([np.zeros(len(rows), np.int64), *codes])
    keys[:, 0] = np.where((keys < 0).any(axis=1), np.arange(len(rows)), -1)
    _, first_rows, inverse_indices = np.unique(keys, True, True, axis=0)
    return rows.iloc[first_rows], np.bincount(inverse_indices.ravel(), weights).astype(float)


def compute_average_curve(evaluator: CurveEvaluator, weights: FloatArray | None) -> FloatArray:
    """Compute the weighted mean curve of the complete subjects, with shape (points, draws).

    A curve is a smooth function of the linear predictor. A large stratum is therefore replaced by
    interpolation weights on a grid of predictor values, with an error of about 1e-7, and only the
    curves at the grid points are evaluated.
    """
    cohort = evaluator.cohorts[0]
    complete_indices = evaluator.complete_indices
    horizon = evaluator.horizon
    given = cohort.subject_table.given
    weights = np.ones(len(given)) if weights is None else weights
    weights = weights / weights[complete_indices].sum()
    total = np.zeros((len(evaluator.points), cohort.model.draw_count))
    is_smooth = evaluator.kind in ("survival", "rmst", "density") and len(evaluator.cohorts) == 1
    can_use_grid = is_smooth and (given[complete_indices] == given[complete_indices[0]]).all()
    subject_counts, grid = np.bincount(cohort.baseline_index[complete_indices]), None
    remaining_counts = subject_counts.copy()
    for batch in evaluator.split_into_batches():
        subjects_by_cause = evaluator.build_subjects(batch)
        subjects, baseline_index = subjects_by_cause[0], cohort.baseline_index[batch[0]]
        remaining_counts[baseline_index] -= len(batch)
        if (
            can_use_grid
            and subject_counts[baseline_index] > _GRID_THRESHOLD
            and isinstance(subjects, TimeConstantSubjects)
        ):
            grid = grid or _PredictorGrid(
                subjects.distribution.compute_eta_resolution(), total.shape[1]
            )
            batch = batch[:0] if grid.add_subjects(subjects.eta, weights[batch]) else batch
            if not remaining_counts[baseline_index]:
                grid_subjects = TimeConstantSubjects(
                    subjects.distribution, grid.eta, np.full(len(grid.eta), baseline_index)
                )
                representatives = complete_indices[
                    cohort.baseline_index[complete_indices] == baseline_index
                ][np.zeros(len(grid_subjects), int)]
                for row_slice, point_slice, values in evaluator.evaluate_blocks(
                    [grid_subjects], given[representatives], horizon[representatives]
                ):
                    total[point_slice] += np.einsum("rtd,rd->td", values, grid.weights[row_slice])
                grid = None
        for row_slice, point_slice, values in evaluator.evaluate_blocks(
            subjects_by_cause, given[batch], horizon[batch]
        ):
            block_weights = weights[batch[row_slice]]
            values[block_weights == 0] = 0.0
            total[point_slice] += np.tensordot(block_weights, values, 1)
    return total


class _PredictorGrid:
    """Interpolation weights by draw on an evenly spaced predictor grid that grows as needed."""

    def __init__(self, step: float, draw_count: int) -> None:
        self._step, self._start_index, self.weights = step, 0, np.zeros((0, draw_count))

    @property
    def eta(self) -> FloatArray:
        values = (self._start_index + np.arange(len(self.weights))) * self._step
        return np.repeat(values[:, None], self.weights.shape[1], axis=1)

    def add_subjects(self, eta: FloatArray, weights: FloatArray) -> bool:
        """Add subjects to the grid, or return False if it would exceed `_MAX_GRID_POINTS`."""
        start_index = float(eta.min()) / self._step - STENCIL_SIZE / 2
        stop_index = float(eta.max()) / self._step + STENCIL_SIZE / 2 + 2
        if point_count := len(self.weights):
            start_index = min(start_index, self._start_index)
            stop_index = max(stop_index, self._start_index + point_count)
        if not stop_index - start_index < _MAX_GRID_POINTS:
            return False
        start_index, stop_index = int(np.floor(start_index)), int(np.floor(stop_index))
        if (
            left_padding := self._start_index - start_index if point_count else 0
        ) or stop_index - start_index > point_count:
            self.weights = np.pad(
                self.weights,
                ((left_padding, stop_index - start_index - point_count - left_padding), (0, 0)),
            )
        self._start_index = start_index
        interpolate_weights_to_grid(eta / self._step - start_index, weights, self.weights)
        return True
