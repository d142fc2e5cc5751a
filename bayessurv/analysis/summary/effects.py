"""The effect of a smooth, time-varying, random or spatial term, with credible bands."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayessurv.analysis.tables import (
    STATISTIC_COLUMNS,
    build_draws_array,
    compute_median,
    restore_integer_levels,
    summarise_draws,
    validate_fraction,
)
from bayessurv.arrays import FloatArray, split_into_blocks
from bayessurv.data.column_types import convert_to_factor, convert_to_numeric, format_names
from bayessurv.data.table import Table
from bayessurv.errors import DataError
from bayessurv.limits import require_memory
from bayessurv.model.predictor import multiply_basis_weights
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result
from bayessurv.survival.distribution import BLOCK_SIZE
from bayessurv.terms.base import SmoothTerm

if TYPE_CHECKING:
    import xarray as xr

_EFFECT_COLUMNS = [*STATISTIC_COLUMNS, "simultaneous_lower", "simultaneous_upper"]


def effect(
    fit: Result,
    term: str,
    at: Any = None,
    ref: Any = None,
    exp: bool = False,
    *,
    level: float = 0.95,
    draws: bool = False,
) -> pd.DataFrame | xr.DataArray:
    """Compute the contribution of a smooth, time-varying, random or spatial term to the predictor.

    Parameters
    ----------
    fit : xarray.DataTree
        A fitted model.
    term : str
        The term's column, or the term as written in the formula.
    at : array_like, DataFrame or dict, optional
        The values, times or levels at which to evaluate the term; a frame or dict if the term has
        several inputs. By default, a grid.
    ref : scalar or dict, optional
        A single reference point, whose value is subtracted within each draw.
    exp : bool, default False
        Whether to exponentiate, which gives hazard ratios (Cox) or time ratios (AFT).
    level : float, default 0.95
        The probability of the pointwise and simultaneous credible bands.
    draws : bool, default False
        Whether to return the posterior draws instead of their summary.

    Returns
    -------
    pandas.DataFrame or xarray.DataArray
        The term's inputs, the pointwise `mean`, `sd`, `lower` and `upper`, and the band from
        `simultaneous_lower` to `simultaneous_upper`, which contains the fraction `level` of the
        draws at all points simultaneously. With `draws=True`, the draws, with `chain` and `draw` as
        the first dimensions.

    Raises
    ------
    DataError
        If `term` matches no such term, or is ambiguous.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status == 2) ~ ps(age)", bs.datasets.load("pbc"), seed=1)
    >>> bs.effect(fit, "age", at=[50, 70], ref=50, exp=True)["mean"].round().tolist()
    [1.0, 2.0]
    """
    view, level = FitView(fit), validate_fraction(level, "level", 0.95)
    term_indices, point_frames, term_values = find_term_indices(view, term), [], []
    for term_index in term_indices:
        smooth, weights = view.design.smooths[term_index], view.read_weights(term_index)
        if not smooth.weight_count:
            raise DataError(
                f"The exported fit omits the levels of {smooth.name}. See groups= of export()."
            )
        points = smooth.build_effect_grid() if at is None else _read_term_points(smooth, at, "at")
        bases = [smooth.build_effect_basis(points)]
        if ref is not None:
            bases.append(smooth.build_effect_basis(_build_reference_points(smooth, points, ref)))
        if draws:
            require_memory(16.0 * len(points) * view.draw_count, "These draws", "Use fewer points.")
            values = np.concatenate(list(_iterate_draw_blocks(bases, weights)))
            term_values.append(np.exp(values) if exp else values)
        else:
            term_values.append(_compute_bands(bases, weights, level, exp))
        if len(term_indices) > 1 and smooth.multiplier is not None:
            levels = np.full(len(points), smooth.multiplier_level, object)
            points[smooth.multiplier.label] = pd.Categorical(levels)
        point_frames.append(points)
    points, values = pd.concat(point_frames, ignore_index=True), np.concatenate(term_values)
    inputs = {
        f"{name}_" if name in (*_EFFECT_COLUMNS, "chain", "draw") else str(name): (
            column.to_numpy() if column.dtype == float else restore_integer_levels(column)
        )
        for name, column in points.items()
    }
    if not draws:
        return pd.DataFrame(inputs | dict(zip(_EFFECT_COLUMNS, values.T, strict=True)))
    if len(inputs) == 1:
        return build_draws_array(view, inputs, values, "effect")
    array = build_draws_array(view, {"point": np.arange(len(points))}, values, "effect")
    return array.assign_coords({name: ("point", column) for name, column in inputs.items()})


def find_term_indices(view: FitView, name: Any) -> list[int]:
    """Return the indices of the smooth terms that `name` refers to.

    There is one, except for tv() of a factor, which has a term for each level but the first.
    """
    smooths, requested_name = view.design.smooths, "".join(str(name).split())

    def list_names_by_priority(term: SmoothTerm) -> list[Sequence[str]]:
        input_labels = [variable.label for variable in term.input_variables]
        return [[term.label, term.name], term.aliases, input_labels]

    for priority in range(3):
        matches = [
            i
            for i, term in enumerate(smooths)
            if requested_name
            in ("".join(text.split()) for text in list_names_by_priority(term)[priority])
        ]
        multipliers = {smooths[i].multiplier for i in matches}
        are_levels_of_one_factor = len(multipliers) == 1 and all(
            smooths[i].multiplier_level is not None for i in matches
        )
        if len(matches) == 1 or are_levels_of_one_factor:
            return matches
        if matches:
            candidates = format_names(repr(smooths[i].name) for i in matches)
            raise DataError(f"Several terms use {name!r}. Name one of {candidates}.")
    term_labels = format_names(repr(term.label) for term in smooths)
    linear_hint = " It is a linear term, whose coefficient is in summary(fit)." * (
        name in view.coefficient_labels
    )
    raise DataError(
        f"The model has no smooth, time-varying, random or spatial term {name!r}.{linear_hint} "
        + (f"It has {term_labels}." if smooths else "It has no such terms.")
    )


def _read_term_points(term: SmoothTerm, values: Any, parameter_name: str) -> pd.DataFrame:
    """Read the `values` of `at=` or `ref=` as a frame of the term's inputs.

    A factor that `at=` omits takes all its levels.
    """
    grid = term.build_effect_grid()
    if not isinstance(values, Mapping) and not hasattr(values, "columns"):
        if parameter_name == "ref" and np.shape(values) == (grid.shape[1],):
            values = dict(zip(grid, values, strict=True))
        else:
            values = {
                grid.columns[0]: [values] if np.ndim(values) == 0 else np.array(values, object)
            }
    table, columns = Table(values), {}
    for name in grid.columns:
        if grid[name].dtype == float:
            if name not in table:
                raise DataError(
                    f"For {term.name}, {parameter_name}= must be a dict of {format_names(grid)}."
                )
            columns[name] = convert_to_numeric(table.get_column(name), f"{parameter_name}=")
            is_invalid = ~np.isfinite(columns[name])
        elif name in table or grid.shape[1] == 1:
            columns[name] = convert_to_factor(table.get_column(name))
            is_invalid = columns[name].isna()
        if not len(is_invalid) or is_invalid.any():
            raise DataError(
                f"{parameter_name}= must have one or more values, none missing or infinite."
            )
    points = pd.DataFrame(columns)
    for name in grid.columns.difference(points.columns) if parameter_name == "at" else []:
        points = grid[[name]].drop_duplicates().merge(points, how="cross")[grid.columns]
    return points


def _build_reference_points(term: SmoothTerm, points: pd.DataFrame, ref: Any) -> pd.DataFrame:
    """Build each point's reference, which keeps the point's level unless `ref` specifies one."""
    if len(reference := _read_term_points(term, ref, "ref")) != 1:
        raise DataError(f"ref= must be a single point, not {len(reference)} points.")
    return points.assign(**{str(name): column.iloc[0] for name, column in reference.items()})


def _iterate_draw_blocks(bases: list[csr_array], weights: FloatArray) -> Iterator[FloatArray]:
    """Yield (points, draws) blocks of the effect, minus the reference if `bases` has a second."""
    basis = csr_array(bases[0] - bases[1]) if bases[1:] else bases[0]
    for point_slice in split_into_blocks(basis.shape[0], BLOCK_SIZE // len(weights)):
        yield multiply_basis_weights(basis[point_slice], weights)


def _compute_bands(
    bases: list[csr_array], weights: FloatArray, level: float, exp: bool
) -> FloatArray:
    """Compute the pointwise statistics and the simultaneous band, as `_EFFECT_COLUMNS`.

    The pointwise limits are scaled about the median by the smallest common factor for which the
    fraction `level` of the draws lies inside at all points.
    """
    statistics, band_blocks, required_factors = [], [], np.zeros(len(weights))
    for values in _iterate_draw_blocks(bases, weights):
        pointwise, medians = summarise_draws(values, level), compute_median(values)[:, None]
        statistics.append(summarise_draws(np.exp(values), level) if exp else pointwise)
        limit_offsets = pointwise[:, 2:] - medians
        band_blocks.append(np.hstack([medians, limit_offsets]))
        values -= medians
        for inverse_offset in np.divide(
            1, limit_offsets, np.zeros(limit_offsets.shape), where=limit_offsets != 0
        ).T:
            required_factors = np.maximum(
                required_factors, (values * inverse_offset[:, None]).max(axis=0)
            )
    pointwise, medians_and_offsets = np.concatenate(statistics), np.concatenate(band_blocks)
    band_factor = np.quantile(required_factors, level, method="higher") * (1 + 1e-12)
    band = medians_and_offsets[:, :1] + band_factor * medians_and_offsets[:, 1:]
    lower, upper = (np.exp(band) if exp else band).T
    simultaneous_limits = np.minimum(lower, pointwise[:, 2]), np.maximum(upper, pointwise[:, 3])
    return np.column_stack([pointwise, *simultaneous_limits])
