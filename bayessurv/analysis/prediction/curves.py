"""Blockwise evaluation of a quantity by subject, time and draw, and checks of its time range."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayessurv.analysis.prediction.cohort import Cohort
from bayessurv.analysis.tables import read_times, validate_fraction
from bayessurv.arrays import FloatArray, IntArray, split_into_blocks
from bayessurv.blas import limit_blas_threads
from bayessurv.errors import DataError, warn
from bayessurv.limits import require_memory
from bayessurv.parallel import map_in_threads
from bayessurv.storage.fit_view import FitView
from bayessurv.survival.distribution import BLOCK_SIZE
from bayessurv.survival.quantities import (
    QUANTITY_BY_KIND,
    compute_cumulative_incidences,
    compute_time_lost,
)
from bayessurv.survival.subjects import Subjects

_GRID_INTERVALS = 100
_UNCONDITIONAL_KINDS = ("hazard", "lp")  # independent of the hazard at earlier times


class CurveEvaluator(NamedTuple):
    """Evaluates the quantity `kind` at `points`, with one cohort per competing cause.

    `points` are times or, for quantiles, failure probabilities. The kind "incidence" has an axis of
    causes before the draws. With `cause_index`, every kind refers to the time until that cause.
    """

    cohorts: Sequence[Cohort]
    kind: str
    points: FloatArray
    cause_index: int | None = None

    @property
    def complete_indices(self) -> IntArray:
        """The indices of the subjects that have no missing value in any cohort."""
        return np.flatnonzero(np.all([cohort.is_complete for cohort in self.cohorts], axis=0))

    @property
    def horizon(self) -> FloatArray:
        """The time beyond which each subject's curves are undefined."""
        cohort_horizons = [
            np.where(cohort.model.distribution.can_extrapolate, np.inf, cohort.follow_up_end)
            for cohort in self.cohorts
        ]
        return np.asarray(np.min(cohort_horizons, axis=0))

    def split_into_batches(self) -> list[IntArray]:
        """Split the indices of the complete subjects into batches that each share a baseline."""
        complete_indices = self.complete_indices
        cohort = self.cohorts[0]
        use_pooling = self.kind != "lp"
        order = complete_indices[np.argsort(cohort.baseline_index[complete_indices], kind="stable")]
        batch_size = max(BLOCK_SIZE // cohort.model.draw_count, 64)
        cumulative_rows = np.cumsum(
            np.max(
                [cause_cohort.count_predictor_rows(use_pooling) for cause_cohort in self.cohorts],
                axis=0,
            )[order]
        )
        is_boundary = (np.diff((cumulative_rows - 1) // batch_size) != 0) | (
            np.diff(cohort.baseline_index[order]) != 0
        )
        return np.split(order, np.flatnonzero(is_boundary) + 1) if len(order) else []

    def build_subjects(self, subject_indices: IntArray) -> list[Subjects]:
        """Build the subjects at `subject_indices` under each cause."""
        return [
            cohort.build_subjects(subject_indices, self.kind != "lp") for cohort in self.cohorts
        ]

    def evaluate_blocks(
        self, subjects_by_cause: Sequence[Subjects], given: FloatArray, horizon: FloatArray
    ) -> Iterator[tuple[slice, slice, FloatArray]]:
        """Yield a slice of subjects, a slice of points, and their (rows, points, draws) values."""
        draw_count, points = subjects_by_cause[0].eta.shape[1], self.points
        points_per_block = min(len(points), max(2 * BLOCK_SIZE // draw_count, 1))
        block_size, points_per_row = subjects_by_cause[0].distribution.block_size, points_per_block
        if self.kind in ("rmst", "incidence") or subjects_by_cause[1:]:
            # Integration evaluates many more times than it returns, a few per step.
            block_size, points_per_row = max(block_size, BLOCK_SIZE), max(points_per_block, 32)
        for row_slice in split_into_blocks(len(given), block_size // (points_per_row * draw_count)):
            block_subjects = [subjects[row_slice] for subjects in subjects_by_cause]
            for point_slice in split_into_blocks(len(points), points_per_block):
                yield (
                    row_slice,
                    point_slice,
                    self._compute_block(
                        block_subjects, points[point_slice], given[row_slice], horizon[row_slice]
                    ),
                )

    @np.errstate(over="ignore")  # far from the data, a hazard or a time may be infinite
    def _compute_block(
        self,
        subjects_by_cause: Sequence[Subjects],
        points: FloatArray,
        given: FloatArray,
        horizon: FloatArray,
    ) -> FloatArray:
        is_beyond_horizon = given > horizon
        conditioning_times = given[:1] if (given == given[0]).all() else given
        if self.kind == "quantile":
            values = QUANTITY_BY_KIND["quantile"](subjects_by_cause[0], points, conditioning_times)
            values[values > horizon[:, None, None]] = np.inf
            values[is_beyond_horizon] = np.nan
            return values
        times = points if self.kind == "lp" else np.minimum(points, horizon.max())
        if self.kind != "incidence" and self.cause_index is None:
            values = QUANTITY_BY_KIND[self.kind](subjects_by_cause[0], times, conditioning_times)
        elif self.cause_index is None:
            values = np.moveaxis(
                compute_cumulative_incidences(
                    subjects_by_cause, times, conditioning_times, range(len(subjects_by_cause))
                ),
                0,
                2,
            )
        elif self.kind == "rmst":
            values = times[:, None] - compute_time_lost(
                subjects_by_cause, times, conditioning_times, self.cause_index
            )
        else:
            values = compute_cumulative_incidences(
                subjects_by_cause, times, conditioning_times, [self.cause_index]
            )[0]
            values = 1 - values if self.kind == "survival" else values
        if self.kind == "lp":
            values -= self.cohorts[0].model.compute_reference_eta(times)
        if self.kind != "lp" or self.cohorts[0].model.bin_edges is not None:
            values[(points > horizon[:, None]) | is_beyond_horizon[:, None]] = np.nan
        return values

    def reduce_draws(
        self, reduce: Callable[[FloatArray], FloatArray], value_count: int
    ) -> FloatArray:
        """Apply `reduce` to the draws, giving shape (subjects, points, `value_count`).

        Subjects with a missing value get NaN.
        """
        cause_axis = (
            [len(self.cohorts)] if self.kind == "incidence" and self.cause_index is None else []
        )
        shape = len(self.cohorts[0].is_complete), len(self.points), *cause_axis
        require_memory(
            8.0 * np.prod(shape, dtype=float) * (value_count + 12),
            f"Predicting {shape[0]:,} rows at {shape[1]:,} times",
            "Use fewer rows or times, and draws=False.",
        )
        result = np.full((*shape, value_count), np.nan)
        given, horizon = self.cohorts[0].subject_table.given, self.horizon

        def fill_batch(batch: IntArray) -> None:
            subjects = self.build_subjects(batch)
            for row_slice, point_slice, values in self.evaluate_blocks(
                subjects, given[batch], horizon[batch]
            ):
                result[batch[row_slice], point_slice] = reduce(values)

        with limit_blas_threads():
            map_in_threads(fill_batch, self.split_into_batches())
        return result

    def compute_means(self) -> FloatArray:
        """Compute the posterior means, with shape (subjects, points)."""
        return self.reduce_draws(lambda draws: draws.mean(axis=-1, keepdims=True), 1)[..., 0]

    def check_time_range(self) -> None:
        """Raise a `DataError` for undefined predictions, and warn about extrapolation."""
        complete_indices, subject_table = self.complete_indices, self.cohorts[0].subject_table
        if not len(complete_indices):
            return
        given = subject_table.given[complete_indices]
        max_time = 0.0 if self.kind == "quantile" else self.points[-1]
        path_ends = subject_table.stop[np.diff(subject_table.subject_index, append=-1) != 0]
        if (ends_early := max_time > path_ends[complete_indices]).any():
            warn(
                f"{ends_early.sum():,} paths stop before time {max_time:g}. Their last "
                "covariates are carried forward."
            )
        for cohort in self.cohorts:
            if self.kind not in _UNCONDITIONAL_KINDS:
                check_left_truncation(cohort.view, cohort.follow_up_start[complete_indices], given)
            if self.kind != "lp" or cohort.model.bin_edges is not None:
                latest_times = np.maximum(given, max_time)
                check_follow_up(
                    cohort.model.distribution.can_extrapolate,
                    cohort.follow_up_end[complete_indices],
                    latest_times,
                )


def check_left_truncation(view: FitView, follow_up_start: FloatArray, given: FloatArray) -> None:
    """Require `given` where the follow-up starts after time 0, and warn if it is too early."""
    if (is_unidentified := (follow_up_start > 0) & np.isinf(given)).any():
        qualifier = " in this stratum" if view.follow_up[:, 0].min() == 0 else ""
        raise DataError(
            f"No subject{qualifier} was at risk before time "
            f"{follow_up_start[is_unidentified].max():g}, so survival from time 0 is not "
            "identified. Condition on the time already survived with "
            "given=, a column or a number such as "
            f"given={np.ceil(follow_up_start[is_unidentified].max()):g}."
        )
    if (is_early := (follow_up_start > 0) & (given < follow_up_start)).any():
        warn(
            f"given is as early as {given[is_early].min():g}, but no subject was at risk before "
            f"time {follow_up_start[is_early].max():g}. "
            "The data do not identify the earlier hazard."
        )


def check_follow_up(
    extrapolates: bool, follow_up_end: FloatArray, latest_times: FloatArray
) -> None:
    """Warn if any of `latest_times` is beyond its `follow_up_end`."""
    if (is_beyond := latest_times > follow_up_end).any():
        consequence = "extrapolates" if extrapolates else "is undefined and returns NaN"
        warn(
            f"Time {latest_times[is_beyond].max():g} is beyond the last observed time, "
            f"{follow_up_end[is_beyond].min():g}. Past the follow-up the model {consequence}."
        )


def read_evaluation_points(
    cohorts: Sequence[Cohort], kind: str, times: Any, q: Any = None
) -> FloatArray:
    """Return the sorted `times`, or the probabilities `q` for `kind="quantile"`.

    The default times are evenly spaced within the follow-up of every subject.
    """
    if kind == "quantile":
        if times is not None:
            raise ValueError(
                "kind='quantile' takes q=, the failure probability, instead of times=."
            )
        probabilities = np.ravel(np.array(0.5 if q is None else q, object)).tolist() or [q]
        return np.sort([validate_fraction(value, "q", 0.5) for value in probabilities])
    if q is not None:
        raise ValueError(f"q= requires kind='quantile', not kind={kind!r}.")
    cohort = cohorts[0]
    if times is not None:
        return read_times(times, time_unit=cohort.view.design.time_unit)
    if kind == "lp" and not cohort.is_time_varying:
        return np.zeros(1)
    subject_mask = cohort.is_complete if cohort.is_complete.any() else None
    if subject_mask is None:
        return build_time_grid(
            cohort.view.follow_up[:, 0].min(), cohort.view.follow_up[:, 1].max(), kind
        )
    end_time = min(cause_cohort.follow_up_end[subject_mask].min() for cause_cohort in cohorts)
    start_time = np.maximum(cohort.follow_up_start, cohort.subject_table.given)[subject_mask].min()
    return build_time_grid(min(start_time, end_time), end_time, kind)


def build_time_grid(start_time: float, end_time: float, kind: str) -> FloatArray:
    """Build evenly spaced times from `start_time` to `end_time`.

    A hazard or density may be infinite at time 0, so those kinds omit the first time.
    """
    times = np.linspace(start_time, end_time, _GRID_INTERVALS + 1)
    return times[int(kind in ("hazard", "density")) :]
