"""The values of `bcoxfl`'s argument `baseline`."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import cast

from bayessurv.errors import FormulaError
from bayessurv.limits import MAX_WEIGHTS
from bayessurv.records import record
from bayessurv.terms.knots import (
    DEFAULT_BASIS_COUNT,
    KNOTS_DESCRIPTION,
    Knots,
    SplineOptions,
    parse_knots,
)
from bayessurv.validation import validate_field


@record(None)
class PSpline:
    """A P-spline for the log baseline hazard of `bcoxfl`.

    Differences of the B-spline weights are Normal(0, tau^2).

    Parameters
    ----------
    k : int, default 20
        The number of B-splines. It must exceed `degree` and `order`, and be omitted if `knots` is
        a list.
    degree : int, default 3
        The degree of the B-splines, from 0 to 5.
    order : int, default 2
        The order of the differences, from 1 to 3.
    a, b : float, optional
        The shape and scale of an inverse gamma prior of tau^2. Specify both or neither. By default,
        tau ~ HalfNormal(0.7 * (20 / k)^1.5); on equidistant knots, a = 0.001 and b = 0.001 *
        (20 / k)^3.
    knots : {"adaptive", "equidistant"} or iterable of float, default "adaptive"
        Adaptive knots are dense where the events are. Equidistant knots are those of BayesX. A list
        gives the inner knots; any outside the follow-up are dropped.

    Raises
    ------
    FormulaError
        If a parameter is out of range, or only one of `a` and `b` is specified.

    Examples
    --------
    >>> PSpline(k=12, a=1, b=0.01).order
    2
    """

    k: int | None = None
    degree: int = 3
    order: int = 2
    a: float | None = None
    b: float | None = None
    knots: str | Iterable[float] = "adaptive"

    def __post_init__(self) -> None:
        validate_field(self, "degree", 0, 5, is_integer=True)
        validate_field(self, "order", 1, 3, is_integer=True)
        if (knots := parse_knots(self.knots)) is None:
            raise FormulaError(f"PSpline: knots={self.knots!r:.60} must be {KNOTS_DESCRIPTION}.")
        object.__setattr__(self, "knots", knots)
        if isinstance(knots, str):
            object.__setattr__(self, "k", DEFAULT_BASIS_COUNT if self.k is None else self.k)
            validate_field(
                self, "k", max(self.degree, self.order) + 1, MAX_WEIGHTS, is_integer=True
            )
        elif self.k is not None:
            raise FormulaError(f"PSpline: k={self.k!r} must be omitted if knots is a list.")
        for name in ("a", "b"):
            if getattr(self, name) is not None:
                validate_field(self, name, 1e-300, 1e300)
        if (self.a is None) != (self.b is None):
            raise FormulaError("PSpline takes a and b together, as in PSpline(a=1, b=0.01).")

    @property
    def spline_options(self) -> SplineOptions:
        """The options that determine the basis and its penalty."""
        return SplineOptions(self.k or 0, self.degree, self.order, cast(Knots, self.knots))


@record(None)
class Piecewise:
    """A piecewise-constant baseline hazard for `bcoxfl`.

    Parameters
    ----------
    cuts : iterable of float or int, optional
        The non-negative times at which the hazard changes; a cut belongs to the preceding piece. An
        integer is the number of pieces, which then contain equal numbers of events. By default
        there are up to 20 such pieces.

    Raises
    ------
    FormulaError
        If a cut is negative or not a number, or the number of cuts is out of range.

    Examples
    --------
    >>> Piecewise(cuts=[730, 365]).cuts
    (365.0, 730.0)
    """

    cuts: Iterable[float] | int | None = None

    def __post_init__(self) -> None:
        if self.cuts is None:
            return
        if not isinstance(self.cuts, Iterable):
            validate_field(self, "cuts", 1, MAX_WEIGHTS, is_integer=True)
            return
        cuts = list(self.cuts)
        if len(cuts) > MAX_WEIGHTS or not all(
            isinstance(cut, Real) and not math.isnan(cut) and float(cut) >= 0 for cut in cuts
        ):
            raise FormulaError(
                f"Piecewise takes up to {MAX_WEIGHTS} non-negative times, as in "
                f"Piecewise(cuts=[365, 730]); got {len(cuts)} values, starting with {cuts[:5]}."
            )
        object.__setattr__(self, "cuts", tuple(sorted(set(map(float, cuts)))))
