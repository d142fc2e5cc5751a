"""A common interface to a single fit and to the cause-specific fits of competing risks."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.analysis.prediction.cohort import Cohort, read_subject_table
from bayessurv.analysis.summary.selection import build_sparse_draws
from bayessurv.data.column_types import format_names
from bayessurv.design.design import Functions
from bayessurv.errors import DataError
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import is_fit_mapping


class CauseSpecificFits:
    """One fit, or a dict of cause-specific fits whose draws are paired."""

    def __init__(self, fits: Any, select: Any = None) -> None:
        self.has_competing_risks = is_fit_mapping(fits)
        fits_by_cause = fits if self.has_competing_risks else {None: fits}
        if self.has_competing_risks and len(fits_by_cause) < 2:
            raise DataError(
                "Competing risks require a fit for each of two or more causes, as in "
                "{'relapse': fit1, 'death': fit2}. With one cause, use predict."
            )
        self.cause_names: list[Hashable] = list(fits_by_cause)
        self.views = [FitView(fit) for fit in fits_by_cause.values()]
        if self.has_competing_risks:
            self._validate_fits()
        self.models = [self._build_paired_model(k, select) for k in range(len(self.views))]

    def _build_paired_model(self, cause_index: int, select: Any) -> PosteriorModel:
        """Build the posterior model of a cause, with as many draws as the first cause has.

        Chains with the same seed are correlated, so the draws of later causes are shuffled.
        """
        model = self.views[cause_index].build_model(
            build_sparse_draws(self.views[cause_index], select)
        )
        order = np.random.default_rng(cause_index).permutation(model.draw_count)
        return (
            model.select_draws(np.resize(order, self.views[0].draw_count)) if cause_index else model
        )

    def _validate_fits(self) -> None:
        """Require equal rows and times, disjoint events, and no left or interval censoring."""
        named_views = list(zip(self.cause_names, self.views, strict=True))
        if len(row_counts := [view.counts.rows for view in self.views]) != row_counts.count(
            row_counts[0]
        ):
            raise DataError(
                f"The fits must have the same rows, but their row counts are "
                f"{format_names(row_counts)}. Drop the rows with a missing value in any model's "
                "columns, and refit each cause."
            )
        for name, view in named_views:
            if view.counts.left + view.counts.interval:
                raise DataError(
                    f"The fit for {name!r} has left or interval censored times, for which the "
                    "causes cannot be fitted separately."
                )
        responses = [
            (name, view.training.response) for name, view in named_views if view.has_training_data
        ]
        for k, (name, response) in enumerate(responses):
            for other_name, other_response in responses[:k]:
                if not np.allclose(response[:2], other_response[:2], rtol=1e-9, atol=0):
                    raise DataError(
                        f"The fits for {other_name!r} and {name!r} have different times. They must "
                        "have the same rows in the same order, and differ only in the event "
                        "indicator."
                    )
                if overlap_count := int((response.is_exact & other_response.is_exact).sum()):
                    raise DataError(
                        f"{overlap_count:,} rows are events of both {other_name!r} and "
                        f"{name!r}. Causes must be disjoint, as with status == 1 and status == 2."
                    )

    def get_cause_index(self, cause: Any) -> int | None:
        """Return the index of `cause`, which a dict of fits requires; None for a single fit."""
        if not self.has_competing_risks and cause is None:
            return None
        if not self.has_competing_risks:
            raise DataError(f"cause={cause!r} requires a dict of fits, one for each cause.")
        if not isinstance(cause, Hashable) or cause not in self.cause_names:
            raise DataError(
                f"cause must be one of {format_names(map(repr, self.cause_names))}, not {cause!r}."
            )
        return self.cause_names.index(cause)

    def build_cohorts(
        self, newdata: Any, given: Any, id: Any, random: str, functions: Functions
    ) -> list[Cohort]:
        """Build one cohort per cause from `newdata`, by default the training rows."""
        rows = build_default_newdata(self.views) if newdata is None else newdata
        subject_table = read_subject_table(self.views[0], rows, given, id)
        pairs = zip(self.views, self.models, strict=True)
        return [Cohort(view, model, subject_table, random, functions) for view, model in pairs]


def build_default_newdata(views: list[FitView]) -> pd.DataFrame:
    """Return the training rows with every fit's columns, or one row if no fit has covariates."""
    if not (views := [view for view in views if view.design.input_columns]):
        return pd.DataFrame(index=range(1))
    require_training_rows(views)
    rows, *other_tables = (view.training_frame for view in views)
    for table in other_tables:
        rows = rows.assign(
            **{name: table[name].array for name in table.columns if name not in rows}
        )
    return rows


def require_training_rows(views: list[FitView]) -> None:
    """Raise a `DataError` if any fit was exported without its training rows."""
    if not all(view.has_training_data for view in views):
        raise DataError("An exported fit contains no training rows. Pass newdata.")
