"""The subjects of `newdata`: their rows or covariate paths, and their conditioning times."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayessurv.analysis.tables import read_times, validate_choice
from bayessurv.arrays import FloatArray, IntArray, expand_ranges
from bayessurv.data.column_types import convert_to_numeric, validate_rows
from bayessurv.data.evaluation import evaluate_numeric
from bayessurv.data.response import Response
from bayessurv.data.table import Table
from bayessurv.design.design import Functions
from bayessurv.design.episodes import split_episodes
from bayessurv.errors import DataError
from bayessurv.model.data_features import DataFeature
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.storage.fit_view import FitView
from bayessurv.survival.proportional_hazards import ProportionalHazardsDistribution
from bayessurv.survival.subjects import (
    MarginalSubjects,
    Subjects,
    TimeConstantSubjects,
    TimeVaryingSubjects,
)
from bayessurv.survival.time_varying_baseline import TimeVaryingBaseline

RANDOM_EFFECT_MODES = ("fitted", "marginal", "zero")  # the values of random=


class SubjectTable(NamedTuple):
    """The subjects of a table, independent of any model.

    `row_order` sorts the rows of `table` by subject and time; `subject_index`, `start` and `stop`
    are in that order. A subject without a covariate path has one row, with `start` 0 and an
    infinite `stop`. `given` is the time that each subject is known to have survived: -inf for an
    unconditional prediction, and NaN for a missing value.
    """

    table: Table
    labels: pd.Index[Any]
    row_order: IntArray
    subject_index: IntArray
    start: FloatArray
    stop: FloatArray
    given: FloatArray
    has_paths: bool


def read_subject_table(
    view: FitView, newdata: Any, given: Any = None, id: Any = None
) -> SubjectTable:
    """Read `newdata` as one subject per row or, with `id`, as counting-process covariate paths."""
    table = Table(newdata)
    if id is None:
        rows, labels = np.arange(len(table)), table.data.index.to_flat_index()
        zeros = np.zeros(len(table))
        return SubjectTable(
            table, labels, rows, rows, zeros, zeros + np.inf, _read_given(view, table, given), False
        )
    surv = view.design.surv
    if DataFeature.COVARIATE_PATHS not in view.backend.accepted_data or surv.entry is None:
        raise DataError(
            "id= reads start-stop rows as covariate paths, which requires a Cox model fitted to "
            "Surv(start, stop, event). Omit id=, and pass one row per subject."
        )
    ids = table.data.iloc[:, table.get_column_index(id)] if isinstance(id, str) else np.asarray(id)
    if np.shape(ids) != (len(table),):
        raise DataError(f"id must be a column name, or one value for each of {len(table)} rows.")
    subject_index, labels = pd.factorize(pd.Index(ids))
    frame = table.build_frame([*surv.entry.columns, *surv.time.columns])
    start, stop = (
        np.broadcast_to(evaluate_numeric(expression, frame), len(frame))
        for expression in (surv.entry, surv.time)
    )
    validate_rows(frame, subject_index < 0, "a missing id")
    validate_rows(
        frame, (start < 0) | (start >= stop), "a start that is negative or not before its stop"
    )
    row_order = np.lexsort((start, subject_index))
    subject_index, start, stop = subject_index[row_order], start[row_order], stop[row_order]
    is_same_subject, is_overlapping = np.diff(subject_index) == 0, np.zeros(len(row_order), bool)
    is_contiguous = is_same_subject & np.isclose(start[1:], stop[:-1], rtol=1e-10, atol=0)
    stop[:-1][is_contiguous] = start[1:][is_contiguous]
    is_overlapping[row_order[1:]] = is_same_subject & (start[1:] < stop[:-1])
    validate_rows(
        frame, is_overlapping, "a start before the stop of the same subject's previous row"
    )
    first_rows = np.flatnonzero(np.diff(subject_index, prepend=-1))
    entry = np.where(start[first_rows] == 0, -np.inf, start[first_rows])
    conditioning_times = np.maximum(_read_given(view, table, given)[row_order[first_rows]], entry)
    return SubjectTable(
        table, labels, row_order, subject_index, start, stop, conditioning_times, True
    )


def _read_given(view: FitView, table: Table, given: Any) -> FloatArray:
    """Return each row's conditioning time, from a scalar, a column name or an array."""
    if given is None:
        return np.full(len(table), -np.inf)
    if not isinstance(given, str) and np.ndim(given) == 0:
        values = np.full(len(table), read_times(given, "given", view.design.time_unit)[0])
    else:
        name = given if isinstance(given, str) else "(given)"
        if not isinstance(given, str):
            table.add_column(name, given)
        values = convert_to_numeric(table.get_column(name), f"given={name!r}")
        if table.source_types.get(name) == "date":
            raise DataError(f"given={name!r} must contain times since the origin, not dates.")
        if ((values < 0) | np.isinf(values)).any():
            problem = "a negative or infinite time in given"
            validate_rows(table.build_frame([name]), (values < 0) | np.isinf(values), problem)
    # As in the fit, given=0 does not exclude an event at time 0.
    return np.where(values == 0, -np.inf, values)


class Cohort:
    """The subjects of a `SubjectTable` under one posterior model.

    `is_complete` marks the subjects without missing values. For each subject, `follow_up_start` and
    `follow_up_end` are the limits of the follow-up of its stratum in the training data.
    """

    def __init__(
        self,
        view: FitView,
        model: PosteriorModel,
        subject_table: SubjectTable,
        random: str = "fitted",
        functions: Functions = None,
    ) -> None:
        self.view, self.model, self.subject_table = view, model, subject_table
        uses_groups = validate_choice(random, "random", RANDOM_EFFECT_MODES) == "fitted"
        design, subject_index = view.design, subject_table.subject_index
        frame = design.read_frame(subject_table.table.data, functions=functions, groups=uses_groups)
        is_complete_row = np.asarray(design.find_complete_rows(frame))[subject_table.row_order] & (
            subject_table.start < subject_table.stop
        )
        self.is_complete = (
            np.bincount(subject_index, ~is_complete_row, len(subject_table.labels)) == 0
        ) & ~np.isnan(subject_table.given)
        row_mask = self.is_complete[subject_index]
        if subject_table.has_paths or not row_mask.all():
            frame = frame.iloc[subject_table.row_order[row_mask]].reset_index(drop=True)
        self._subject_index = subject_index[row_mask]
        self._start = subject_table.start[row_mask]
        self._stop = subject_table.stop[row_mask]
        self._row_offsets = np.searchsorted(
            self._subject_index, np.arange(len(self.is_complete) + 1)
        )
        last_rows = self._row_offsets[1:][self.is_complete] - 1
        self._stop[last_rows] = np.inf  # last observation carried forward
        self.stratum, self._is_marginal = np.zeros(len(self.is_complete), np.int64), False
        if len(frame):
            self._row_stratum = design.compute_stratum_indices(frame)
            self.predictor = model.build_predictor(frame, uses_groups)
            self.stratum[self.is_complete] = self._row_stratum[
                self._row_offsets[:-1][self.is_complete]
            ]
            self._is_marginal = random == "marginal" and bool(self.predictor.random_effect_loadings)
            if self._is_marginal:
                self._validate_constant_slopes()
        self.follow_up_start, self.follow_up_end = view.follow_up[self.stratum].T
        if len(frame):
            self.follow_up_end[self.is_complete] = view.follow_up[self._row_stratum[last_rows], 1]
        self.is_time_varying = subject_table.has_paths or model.bin_edges is not None
        bin_count = 1 if model.bin_edges is None else len(model.bin_edges) + 1
        self.episode_counts = np.diff(self._row_offsets) + bin_count - 1  # upper bound per subject
        self.baseline_index = self.stratum  # subjects with the same index share a baseline
        self._pooled_baseline: TimeVaryingBaseline | None = None
        if model.bin_edges is not None and not subject_table.has_paths and len(frame):
            self._pool_baselines(model.bin_edges)

    def _pool_baselines(self, edges: FloatArray) -> None:
        """Build one baseline per pattern of stratum and tv() covariates, if patterns are few."""
        keys = np.column_stack([self._row_stratum, *self.predictor.time_varying_covariates])
        _, first_rows, pattern_index = np.unique(keys, True, True, axis=0)
        if 2 * len(first_rows) <= len(keys):
            distribution, bin_indices = self.model.distribution, np.arange(len(edges) + 1)
            assert isinstance(distribution, ProportionalHazardsDistribution)

            def compute_pattern_effect(k: int) -> FloatArray:
                zeros = np.zeros((len(bin_indices), self.model.draw_count))
                return self.predictor.add_time_varying_terms(
                    zeros, np.full(len(bin_indices), first_rows[k]), bin_indices
                )

            self._pooled_baseline = TimeVaryingBaseline(
                distribution, edges, self._row_stratum[first_rows], compute_pattern_effect
            )
            self.baseline_index = self.stratum.copy()
            self.baseline_index[self.is_complete] = pattern_index.ravel()

    def condition_on_survival(self, time: float) -> Cohort:
        """Return a copy in which every subject is conditioned on survival until exactly `time`."""
        cohort = copy(self)
        cohort.subject_table = self.subject_table._replace(
            given=np.full(len(self.is_complete), time)
        )
        return cohort

    def count_predictor_rows(self, use_pooling: bool) -> IntArray:
        """Return an upper bound on the number of predictor rows that each subject needs."""
        return np.asarray(
            np.ones_like(self.episode_counts)
            if use_pooling and self._pooled_baseline
            else self.episode_counts
        )

    def _validate_constant_slopes(self) -> None:
        for loading in self.predictor.random_effect_loadings.values():
            if ((np.diff(loading) != 0) & (np.diff(self._subject_index) == 0)).any():
                raise DataError(
                    "random='marginal' requires a random slope's covariate to be constant along "
                    "each path. Use random='fitted' with a new level, or random='zero'."
                )

    def build_subjects(self, subject_indices: IntArray, use_pooling: bool = False) -> Subjects:
        """Build the complete subjects at `subject_indices`, with all their draws in memory.

        `use_pooling` is faster, but moves the tv() terms from the predictor to the baseline.
        """
        distribution, first_rows = self.model.distribution, self._row_offsets[subject_indices]
        subjects: Subjects
        if use_pooling and self._pooled_baseline:
            subjects = TimeConstantSubjects(
                self._pooled_baseline,
                self.predictor.compute_eta(first_rows),
                self.baseline_index[subject_indices],
            )
        elif self.is_time_varying:
            assert isinstance(distribution, ProportionalHazardsDistribution)
            row_subject, rows = expand_ranges(first_rows, self._row_offsets[subject_indices + 1])
            interval_limits = self._start[rows], np.minimum(self._stop[rows], np.finfo(float).max)
            episodes = split_episodes(
                self.view.design, Response(*interval_limits, np.full(len(rows), np.inf))
            )
            rows, start = rows[episodes.row], np.where(episodes.start == 0, -np.inf, episodes.start)
            eta = self.predictor.compute_episode_eta(rows, episodes.bin)
            stop = np.where(episodes.stop == np.finfo(float).max, np.inf, episodes.stop)
            subjects = TimeVaryingSubjects(
                distribution, eta, self._row_stratum[rows], row_subject[episodes.row], start, stop
            )
        else:
            subjects = TimeConstantSubjects(
                distribution, self.predictor.compute_eta(first_rows), self._row_stratum[first_rows]
            )
        return (
            MarginalSubjects(subjects, self.predictor.compute_random_effect_sd(first_rows))
            if self._is_marginal
            else subjects
        )
