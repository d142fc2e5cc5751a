"""The fitted state of a formula, from which every term is rebuilt on new rows."""

from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.data.column_types import (
    CLUSTER_COLUMN,
    SUBJECT_COLUMN,
    WEIGHTS_COLUMN,
    convert_to_factor,
    format_names,
    get_numeric_columns,
    validate_rows,
)
from bayessurv.data.derived_columns import DerivedColumn
from bayessurv.data.response import Response
from bayessurv.data.surv_call import SurvCall
from bayessurv.data.table import Table
from bayessurv.data.training_data import TrainingData
from bayessurv.data.variables import Variable
from bayessurv.errors import warn
from bayessurv.records import record
from bayessurv.terms.base import LinearTerm, SmoothTerm

Functions = Mapping[str, Callable[..., Any]] | None


@record("Bounds")
class CovariateRanges:
    """For each numeric covariate, the bounds beyond which new data are probably in other units."""

    names: tuple[str, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]

    def warn_if_out_of_range(self, frame: pd.DataFrame) -> None:
        """Warn if the mean of a covariate in `frame` is outside its bounds."""
        names, values = get_numeric_columns(frame)
        with np.errstate(invalid="ignore"):
            means = np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)
        column_indices = names.get_indexer(pd.Index(self.names, dtype=object))
        covariate_means = np.append(means, np.nan)[column_indices]
        if len(
            outlying := np.flatnonzero(
                (covariate_means < self.lower) | (covariate_means > self.upper)
            )
        ):
            warn(
                f"The new values of {format_names(self.names[j] for j in outlying)} lie far from "
                f"the training data: {self.names[outlying[0]]} has mean "
                f"{covariate_means[outlying[0]]:.4g}. Are the units the same?"
            )


@record(
    "Design",
    missing_counts="gaps",
    dropped_row_count="dropped",
    derived_columns="derived",
    covariate_ranges="bounds",
    stratum_variable="stratifier",
)
class Design:
    """The response and the fitted terms of a formula.

    `covariates` are the columns that terms read, and `groups` those that only frailties read.
    `dropped_row_count` counts the excluded rows, and `missing_counts` the missing values by column.
    `expansions` pairs each column selector with a description of its columns. `id_column` and
    `weights_column` are None unless `id` and `weights` were column names. `cluster_columns` are the
    columns that `cluster()` reads, and `is_robust` is the resolved value of `robust=`; it is None
    in a fit that was saved without that option.
    """

    formula: str
    surv: SurvCall
    linear: tuple[LinearTerm, ...]
    smooths: tuple[SmoothTerm, ...]
    stratum_variable: Variable | None
    offsets: tuple[Variable, ...]
    covariates: tuple[str, ...]
    groups: tuple[str, ...]
    derived_columns: tuple[DerivedColumn, ...]
    covariate_ranges: CovariateRanges
    id_column: str | None
    weights_column: str | None
    time_unit: str | None
    dropped_row_count: int
    missing_counts: tuple[tuple[str, int], ...]
    expansions: tuple[tuple[str, str], ...]
    cluster_columns: tuple[str, ...] = ()
    is_robust: bool | None = None

    @property
    def stratum_count(self) -> int:
        """The number of strata, which is 1 without `strata()`."""
        return max(len(self.strata), 1)

    @property
    def strata(self) -> tuple[str, ...]:
        return (self.stratum_variable and self.stratum_variable.levels) or ()

    @property
    def has_entry_times(self) -> bool:
        """Whether rows have entry times: counting process data or left truncation."""
        return self.surv.entry is not None

    @cached_property
    def input_columns(self) -> tuple[str, ...]:
        """The columns of the user's data that the right side reads."""
        return self.get_source_columns((*self.covariates, *self.groups))

    def get_source_columns(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Return `names` with each derived column replaced, recursively, by its input columns."""
        inputs_by_label = {
            derived_column.label: tuple(derived_column.call.columns)
            for derived_column in self.derived_columns
        }
        expanded = (
            self.get_source_columns(inputs_by_label[name]) if name in inputs_by_label else (name,)
            for name in names
        )
        return (
            tuple(dict.fromkeys(name for source_names in expanded for name in source_names))
            if inputs_by_label
            else names
        )

    def read_frame(
        self, data: Any, *, functions: Functions = None, response: bool = False, groups: bool = True
    ) -> pd.DataFrame:
        """Convert new `data` to a frame, including the rows with missing values.

        The index labels are in the column `ROW_COLUMN`. With `response`, the frame also has the
        response columns, and the subjects and weights if `data` has `id_column` and
        `weights_column`. With `groups`, it has the grouping columns of frailties. `functions`
        supplies user-defined functions by name.
        """
        table = Table(data)
        names = [*self.covariates, *(self.groups if groups else ())]
        if response:
            names += self.surv.columns
            for reserved_name, name in (
                (SUBJECT_COLUMN, self.id_column),
                (WEIGHTS_COLUMN, self.weights_column),
            ):
                if name is not None and name in table:
                    table.add_column(reserved_name, table.get_column(name))
                    names.append(reserved_name)
        required_columns = set(names)
        for derived_column in reversed(self.derived_columns):
            required_columns |= set(
                derived_column.call.columns if derived_column.label in required_columns else ()
            )
        for derived_column in self.derived_columns:
            if derived_column.label in required_columns and derived_column.label not in table:
                derived_column.add_to_table(table, functions)
        frame = table.build_frame(names)
        self.covariate_ranges.warn_if_out_of_range(frame)
        return frame

    def find_complete_rows(self, frame: pd.DataFrame) -> BoolArray:
        """Return a mask of the rows of `frame` without a missing value in the model columns."""
        response_columns = self.surv.columns
        other_columns = {*self.covariates, *self.groups, SUBJECT_COLUMN, WEIGHTS_COLUMN}
        missing_masks = find_missing_values(
            frame,
            other_columns,
            self.surv if all(name in frame for name in response_columns) else None,
        )
        return ~combine_missing_masks(missing_masks, len(frame))

    def compute_stratum_indices(self, frame: pd.DataFrame) -> IntArray:
        if self.stratum_variable is None:
            return np.zeros(len(frame), np.int64)
        return self.stratum_variable.compute_codes(frame).astype(np.int64)

    def compute_offset(self, frame: pd.DataFrame) -> FloatArray:
        return sum(
            (variable.evaluate_as_numeric(frame) for variable in self.offsets), np.zeros(len(frame))
        )

    def build_training_data(
        self, frame: pd.DataFrame, response: Response | None = None
    ) -> TrainingData:
        """Build `TrainingData` from complete rows that were read with `response=True`."""
        response = response or self.surv.build_response(frame)
        weights = np.array(frame[WEIGHTS_COLUMN], float) if WEIGHTS_COLUMN in frame else None
        subject, cluster = (
            pd.factorize(frame[name])[0].astype(np.int64) if name in frame else None
            for name in (SUBJECT_COLUMN, CLUSTER_COLUMN)
        )
        if subject is not None and self.has_entry_times:
            _validate_disjoint_intervals(frame, subject, response)
        return TrainingData(
            frame,
            response,
            weights,
            subject,
            self.compute_stratum_indices(frame),
            self.compute_offset(frame),
            cluster,
        )


def find_missing_values(
    frame: pd.DataFrame, names: set[str], surv: SurvCall | None
) -> dict[str, BoolArray]:
    """Return a mask of the missing rows for each incomplete column among `names` and `surv`."""
    is_missing = frame.isna().to_numpy()
    missing_masks = surv.find_missing_rows(frame) if surv else {}
    incomplete_columns = np.flatnonzero(is_missing.any(axis=0))
    missing_masks |= {
        name: is_missing[:, j]
        for j, name in zip(incomplete_columns, frame.columns[incomplete_columns], strict=True)
        if name in names
    }
    return {name: mask for name, mask in missing_masks.items() if mask.any()}


def combine_missing_masks(missing_masks: Mapping[str, BoolArray], row_count: int) -> BoolArray:
    return reduce(np.logical_or, missing_masks.values(), np.zeros(row_count, bool))


def _validate_disjoint_intervals(
    frame: pd.DataFrame, subject: IntArray, response: Response
) -> None:
    """Raise `DataError` if two at-risk intervals of one subject overlap."""
    order = np.lexsort((response.entry, subject))
    starts_before_previous_stop = response.entry[order[1:]] < response.last_time[order[:-1]]
    is_overlapping = np.zeros(len(frame), bool)
    is_overlapping[order[1:]] = starts_before_previous_stop & (np.diff(subject[order]) == 0)
    if is_overlapping.any():
        first_subject = convert_to_factor(frame[SUBJECT_COLUMN].to_numpy())[
            int(is_overlapping.argmax())
        ]
        validate_rows(
            frame,
            is_overlapping,
            "a start before the stop of the same subject's previous row, as for id "
            f"{first_subject}",
            "id= marks the rows of one subject. For groups of subjects, use cluster(g) or (1 | g).",
        )
