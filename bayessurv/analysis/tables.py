"""Conversion of draws to tidy tables and labelled arrays, and validation of shared arguments."""

import datetime
import re
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayessurv.arrays import FloatArray, split_into_blocks
from bayessurv.data.table import convert_to_days
from bayessurv.errors import DataError
from bayessurv.storage.fit_view import FitView
from bayessurv.survival.curve_kernels import fill_summaries
from bayessurv.survival.distribution import BLOCK_SIZE

if TYPE_CHECKING:
    import xarray as xr

STATISTIC_COLUMNS = ["mean", "sd", "lower", "upper"]
_INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]{0,17}")


def validate_choice(value: object, name: str, choices: Collection[str]) -> str:
    """Return `value`, or raise a `ValueError` for the parameter `name` if not in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} is unknown; use {', '.join(map(repr, choices))}.")
    return value


def validate_fraction(value: object, name: str, example: float) -> float:
    """Return `value` as a float in (0, 1), or raise a `ValueError` for the parameter `name`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as {example}, not {value!r}.")
    return float(value)


def read_times(times: Any, name: str = "times", time_unit: str | None = None) -> FloatArray:
    """Return `times` as a sorted array of finite, non-negative floats.

    Durations are converted to days, and are accepted only if `time_unit` is "days", which means
    that the fit's times were durations too. `name` is the parameter name for error messages.
    """
    requirement = f"{name} must be one or more numbers, each finite and 0 or more"
    if isinstance(times, str | Mapping | pd.DataFrame):
        raise DataError(f"{requirement}, not a {type(times).__name__}.")
    if isinstance(times, Iterable) and not hasattr(times, "__array__"):
        times = list(times)
    try:
        values = np.atleast_1d(np.asarray(times))
        if values.dtype.kind == "m" or (values.size and isinstance(values[0], datetime.timedelta)):
            if time_unit != "days":
                raise DataError(f"{requirement}: the fit's times were numbers, not durations.")
            values = convert_to_days(pd.Series(values), False)
        elif values.dtype.kind not in "iufO":
            raise TypeError
        values = values.astype(float)
    except DataError:
        raise
    except TypeError, ValueError:
        raise DataError(f"{requirement}, not {times!r:.80}.") from None
    if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values >= 0)).all():
        raise DataError(f"{requirement}, not {times!r:.80}.")
    return np.sort(values)


def summarise_draws(values: FloatArray, level: float) -> FloatArray:
    """Replace the last axis of `values`, the draws, with the `STATISTIC_COLUMNS`.

    The limits are those of the equal-tailed credible interval with probability `level`. With
    `level=0` both equal the median.
    """
    flat_values = values.reshape(-1, values.shape[-1])
    statistics = np.empty((len(flat_values), len(STATISTIC_COLUMNS)))
    for block in split_into_blocks(len(flat_values), BLOCK_SIZE // flat_values.shape[1]):
        fill_summaries(
            np.require(flat_values[block], float, ["C", "W"]), (1 - level) / 2, statistics[block]
        )
    return statistics.reshape(*values.shape[:-1], len(STATISTIC_COLUMNS))


def compute_median(values: FloatArray) -> FloatArray:
    """Return the median over the last axis of `values`."""
    return summarise_draws(values, 0.0)[..., 2]


def restore_integer_levels(levels: Iterable[str]) -> NDArray[Any]:
    """Return the factor `levels`, which are stored as strings, as integers if all are integers."""
    labels = np.array(list(levels), object)
    return labels.astype(np.int64) if all(map(_INTEGER_PATTERN.fullmatch, labels)) else labels


def build_tidy_table(
    axes: Mapping[str, Any], values: FloatArray, columns: list[str]
) -> pd.DataFrame:
    """Build a table with a row per combination of the labels of `axes`, last axis fastest."""
    index_grids = np.indices([len(labels) for labels in axes.values()], np.int32)
    key_columns = {
        name: pd.Index(labels, tupleize_cols=False).take(indices.ravel())
        for (name, labels), indices in zip(axes.items(), index_grids, strict=True)
    }
    return pd.DataFrame(
        key_columns | dict(zip(columns, values.reshape(-1, len(columns)).T, strict=True))
    )


def build_draws_array(
    view: FitView, axes: Mapping[str, Any], values: FloatArray, name: str
) -> xr.DataArray:
    """Convert `values` of shape (`*axes`, draws) to a DataArray with `chain` and `draw` first."""
    import xarray as xr

    coords = {dim: view.posterior[dim].to_numpy() for dim in ("chain", "draw")}
    coords |= {
        dim: pd.Index(labels, tupleize_cols=False).to_numpy() for dim, labels in axes.items()
    }
    values = values.reshape(*(len(labels) for labels in axes.values()), *view.shape)
    return xr.DataArray(np.moveaxis(values, (-2, -1), (0, 1)), coords, list(coords), name)
