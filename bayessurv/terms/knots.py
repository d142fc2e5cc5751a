"""The option `knots` of a P-spline, and the placement of knots that adapt to the data."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.data.call_arguments import CallOptions
from bayessurv.errors import DataError
from bayessurv.limits import MAX_WEIGHTS
from bayessurv.terms.splines import SplineBasis, compute_knot_spacings

type Knots = Literal["adaptive", "equidistant"] | tuple[float, ...]

DEFAULT_BASIS_COUNT = 20
KNOTS_DESCRIPTION = f"'adaptive', 'equidistant' or a list of 1 to {MAX_WEIGHTS} finite numbers"

_MAX_TIE_FRACTION = 0.05  # of the total weight, for one distinct value
# The probabilities at which kernels are centred. They are denser in the tails than in the middle.
_UNIFORM_LEVELS = (np.arange(41) + 0.5) / 41
_KERNEL_LEVELS = 0.15 * _UNIFORM_LEVELS + 0.85 * np.sin(np.pi / 2 * _UNIFORM_LEVELS) ** 2
# A kernel's bandwidth is at least this much probability, and this many distinct values. With few
# distinct values, it is this fraction of them.
_BANDWIDTH_PROBABILITIES = 0.06 * np.sqrt(_KERNEL_LEVELS * (1 - _KERNEL_LEVELS))
_BANDWIDTH_VALUE_COUNT, _BANDWIDTH_VALUE_FRACTION = 2.5, 0.2
_MIN_RELATIVE_SPACING = 1e-10
_BISECTION_COUNT = 50
# Knots within this fraction of the range of equidistant ones, as for uniform data, become those.
_EQUIDISTANT_TOLERANCE = 0.09
_ROUNDING_BITS = 6  # a knot is rounded to 2^-6 of the distance to its nearer neighbour


class SplineOptions(NamedTuple):
    """The options of a P-spline. With a list of `knots`, `basis_count` is ignored."""

    basis_count: int
    degree: int
    order: int
    knots: Knots

    def build_basis(
        self, values: FloatArray, weights: FloatArray, lower: float, upper: float, label: str
    ) -> SplineBasis:
        """Return the basis on [lower, upper]. Adaptive knots follow the weighted `values`.

        Listed knots outside that range are dropped. `label` names the variable in errors.
        """
        if self.knots == "equidistant":
            return SplineBasis(lower, upper, self.basis_count, self.degree)
        if self.knots == "adaptive":
            knots = compute_adaptive_knots(
                values, weights, lower, upper, self.basis_count - self.degree
            )
            return SplineBasis(lower, upper, self.basis_count, self.degree, knots)
        margin = _MIN_RELATIVE_SPACING * (upper - lower)
        knots = tuple(knot for knot in self.knots if lower + margin < knot < upper - margin)
        if len(knots) < (min_count := max(self.order - self.degree, 1)):
            raise DataError(
                f"knots= needs at least {min_count} inside the range of {label}, {lower:.6g} to "
                f"{upper:.6g}, and has {len(knots)}. Its values run from {self.knots[0]:.6g} to "
                f"{self.knots[-1]:.6g}."
            )
        return SplineBasis(lower, upper, len(knots) + self.degree + 1, self.degree, knots)

    def build_time_basis(
        self, event_times: FloatArray, weights: FloatArray, lower: float, upper: float
    ) -> SplineBasis:
        """Return a basis over the follow-up [lower, upper], with the events' row `weights`.

        The start of follow-up counts as an event, so that knots do not cluster on a few events.
        """
        values, weights = np.append(event_times, lower), np.append(weights, weights.min())
        return self.build_basis(values, weights, lower, upper, "the times")


def parse_knots(value: Any) -> Knots | None:
    """Return `value` as a keyword or as sorted distinct floats; None if it is invalid."""
    if isinstance(value, str):
        return (
            "adaptive" if value == "adaptive" else "equidistant" if value == "equidistant" else None
        )
    knots = (
        list(value) if isinstance(value, Iterable) and getattr(value, "shape", None) != () else []
    )
    if 0 < len(knots) <= MAX_WEIGHTS and all(
        isinstance(knot, Real) and abs(float(knot)) < 1e300 for knot in knots
    ):
        return tuple(sorted(set(map(float, knots))))
    return None


def read_spline_options(
    options: CallOptions, knots_value: Any, default_basis_count: int = DEFAULT_BASIS_COUNT
) -> SplineOptions:
    """Validate the options of a formula call. `knots_value` is its `knots` for one variable."""
    degree, order = options.get_integer("degree", 3, 0, 5), options.get_integer("order", 2, 1, 3)
    if (knots := parse_knots(knots_value)) is None:
        raise options.make_error("knots", KNOTS_DESCRIPTION + " (k= sets the number of B-splines)")
    if isinstance(knots, tuple) and options.get_value("k") is not None:
        raise options.make_error("k", "omitted if knots is a list")
    basis_count = options.get_integer("k", default_basis_count, max(degree, order) + 1, MAX_WEIGHTS)
    return SplineOptions(basis_count, degree, order, knots)


def compute_adaptive_knots(
    values: FloatArray, weights: FloatArray, lower: float, upper: float, interval_count: int
) -> tuple[float, ...]:
    """Return the inner knots of `interval_count` intervals on [lower, upper]; () if equidistant.

    The knots are equidistant in u(x) = sum_j asinh((x - q_j) / s_j), where the q_j are quantiles of
    `values` and s_j is their local spacing. u is smooth, follows the distribution function where
    values are dense, and is logarithmic in gaps and tails. Adjacent intervals therefore have
    similar widths, even beside an outlier.
    """
    distinct_values, value_index = np.unique(values, return_inverse=True)
    if len(distinct_values) < 2 or interval_count < 2:
        return ()
    centres, bandwidths = _build_kernels(
        (distinct_values - lower) / (upper - lower), _cap_ties(np.bincount(value_index, weights))
    )

    def transform_fractions(fractions: FloatArray) -> FloatArray:
        return np.asarray(np.arcsinh((fractions[:, None] - centres) / bandwidths).sum(axis=1))

    first, last = transform_fractions(np.array([0.0, 1.0]))
    targets = np.linspace(first, last, interval_count + 1)[1:-1]
    fractions = np.full(len(targets), 0.5)
    for step in 0.5 ** np.arange(2, _BISECTION_COUNT):
        fractions += np.where(transform_fractions(fractions) < targets, step, -step)
    deviations = fractions - np.arange(1, interval_count) / interval_count
    if np.abs(deviations).max() < _EQUIDISTANT_TOLERANCE:
        return ()
    # Unrounded knots of a small sample could be solved for its values.
    spacings = compute_knot_spacings(np.concatenate([[0.0], fractions, [1.0]]))
    resolution = 2.0 ** (np.floor(np.log2(spacings)) - _ROUNDING_BITS)
    knots = lower + (upper - lower) * np.round(fractions / resolution) * resolution
    is_increasing = (np.diff(knots, prepend=lower, append=upper) > 0).all()
    return tuple(knots.tolist()) if is_increasing else ()


def _cap_ties(masses: FloatArray) -> FloatArray:
    """Cap the `masses` of distinct values so that none exceeds `_MAX_TIE_FRACTION` of their sum.

    A heap is one value, so knots beside it would resolve nothing. Few values get equal masses.
    """
    min_count = min(round(1 / _MAX_TIE_FRACTION), len(masses))
    remaining_masses = np.cumsum(np.sort(masses))[::-1][:min_count]
    return np.asarray(np.minimum(masses, (remaining_masses / np.arange(min_count, 0, -1)).min()))


def _build_kernels(values: FloatArray, masses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the kernels' centres and bandwidths, for increasing `values` in [0, 1]."""
    ranks = np.arange(len(values))
    levels = (np.cumsum(masses) - masses / 2) / masses.sum()
    lower, centre, upper = (
        np.interp(_KERNEL_LEVELS + sign * _BANDWIDTH_PROBABILITIES, levels, ranks)
        for sign in (-1, 0, 1)
    )
    rank_margin = min(_BANDWIDTH_VALUE_COUNT, _BANDWIDTH_VALUE_FRACTION * len(values))
    lower_values = np.interp(np.minimum(lower, centre - rank_margin), ranks, values)
    upper_values = np.interp(np.maximum(upper, centre + rank_margin), ranks, values)
    bandwidths = np.maximum((upper_values - lower_values) / 2, _MIN_RELATIVE_SPACING)
    return np.interp(centre, ranks, values), bandwidths
