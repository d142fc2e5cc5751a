"""Selection of the training rows, and validation of their weights."""

from typing import Any

import numpy as np
import pandas as pd

from bayessurv.data.column_types import (
    SUBJECT_COLUMN,
    WEIGHTS_COLUMN,
    convert_to_numeric,
    format_names,
    normalise_text,
    validate_rows,
)
from bayessurv.data.surv_call import SurvCall
from bayessurv.data.table import Table
from bayessurv.design.design import combine_missing_masks, find_missing_values
from bayessurv.errors import DataError, warn


def add_row_option(table: Table, reserved_name: str, value: Any) -> str | None:
    """Add the `value` of `id=` or `weights=` to `table` as the column `reserved_name`.

    Return the column name if `value` is one, and None otherwise.
    """
    name = normalise_text(value) if isinstance(value, str) else None
    table.add_column(reserved_name, value if name is None else table.get_column(name))
    if reserved_name == WEIGHTS_COLUMN:
        table.add_column(
            reserved_name, convert_to_numeric(table.get_column(reserved_name), "weights=")
        )
    return name


def select_training_rows(
    frame: pd.DataFrame, used_columns: set[str], surv: SurvCall, missing: str
) -> tuple[pd.DataFrame, tuple[tuple[str, int], ...]]:
    """Return the rows without a missing value or zero weight, and the missing counts by column."""
    if missing not in ("drop", "raise"):
        raise ValueError(f"missing={missing!r} is unknown; use 'drop' or 'raise'.")
    missing_masks = find_missing_values(frame, used_columns, surv)
    option_names = {WEIGHTS_COLUMN: "weights", SUBJECT_COLUMN: "id"}
    counts = sorted(
        ((option_names.get(name, name), int(mask.sum())) for name, mask in missing_masks.items()),
        key=lambda item: -item[1],
    )
    is_dropped = combine_missing_masks(missing_masks, len(frame))
    count_summary = format_names((f"{name}: {count:,}" for name, count in counts), 12)
    if missing == "raise":
        validate_rows(frame, is_dropped, f"missing values, by column {count_summary}")
    if is_dropped.all():
        raise DataError(
            f"Every one of the {len(frame):,} rows has a missing value, by column {count_summary}. "
            "Remove the columns with the most missing values, or impute them."
        )
    if is_dropped.any():
        row_count_text = "1 row" if is_dropped.sum() == 1 else f"{is_dropped.sum():,} rows"
        warn(
            f"Dropped {row_count_text} of {len(frame):,} for missing values, by column "
            f"{count_summary}."
        )
    if WEIGHTS_COLUMN in frame:
        weights = np.where(is_dropped, 0.0, frame[WEIGHTS_COLUMN])
        validate_rows(frame, (weights < 0) | np.isinf(weights), "a negative or infinite weight")
        if not weights.any():
            raise DataError("All weights are 0.")
        is_dropped = weights == 0
    if is_dropped.any():
        frame = frame.take(np.flatnonzero(~is_dropped))
        frame.index = pd.RangeIndex(len(frame))  # reset_index would copy the rows again
    return frame, tuple(counts)
