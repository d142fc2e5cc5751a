"""Validation of numeric arguments."""

import math
import reprlib
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from bayessurv.errors import FormulaError


def validate_integer(
    name: str,
    value: Any,
    minimum: float,
    maximum: float = math.inf,
    *,
    allow_float: bool = False,
    error: Callable[[str], Exception] = ValueError,
    hint: str = "",
) -> int:
    """Return `value` as an `int`, if it is an integer from `minimum` to `maximum` inclusive.

    With `allow_float`, a float without a fractional part, such as 1e3, is also valid. Any other
    value raises `error(message)`. The message names the parameter `name` and ends with `hint`.
    """
    has_valid_type: bool = isinstance(value, Real if allow_float else Integral)
    if has_valid_type and minimum <= value <= maximum and value < math.inf and value % 1 == 0:
        return int(value)
    bounds = (
        f"from {minimum:,.0f} to {maximum:,.0f}"
        if maximum < math.inf
        else f"of at least {minimum:,.0f}"
    )
    raise error(f"{name}={reprlib.repr(value)} must be an integer {bounds}. {hint}".rstrip())


def validate_field(
    instance: object, name: str, minimum: float, maximum: float, is_integer: bool = False
) -> None:
    """Validate the range of a frozen record's field, and store it as an `int` or a `float`."""
    value, class_name = getattr(instance, name), type(instance).__name__
    if is_integer:
        value = validate_integer(
            name,
            value,
            minimum,
            maximum,
            error=lambda message: FormulaError(f"{class_name}: {message}"),
        )
    elif isinstance(value, Real) and minimum <= float(value) <= maximum:
        value = float(value)
    else:
        raise FormulaError(
            f"{class_name}({name}={value!r}): {name} must be a positive number, from {minimum:g} "
            f"to {maximum:g}."
        )
    object.__setattr__(instance, name, value)
