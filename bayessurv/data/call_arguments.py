"""Matching of a formula call's arguments to parameter names, and validation of its options."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from bayessurv.errors import FormulaError
from bayessurv.formula.expression import Expr, abbreviate_text
from bayessurv.priors.variances import InverseGamma
from bayessurv.validation import validate_integer


def match_arguments(call: Expr, names: Sequence[str], required_count: int = 1) -> dict[str, Expr]:
    """Match the arguments of `call` to the parameters `names` by Python's rules.

    Names after a "*" are keyword-only. The first `required_count` parameters are required.
    """
    positional = names[: names.index("*")] if "*" in names else names
    parameters = [name for name in names if name != "*"]
    arguments = dict(zip(positional, call.args, strict=False))
    usage = (
        f"{call.name} takes "
        f"{', '.join(name if name in positional else name + '=' for name in parameters)}."
    )
    if len(call.args) > len(positional):
        raise FormulaError(f"{abbreviate_text(call)} has too many arguments: {usage}")
    for key, argument in call.keywords:
        if key not in parameters or key in arguments:
            problem = "twice" if key in arguments else "but has no such option"
            raise FormulaError(f"{abbreviate_text(call)} is given {key}= {problem}: {usage}")
        arguments[key] = argument
    if any(name not in arguments for name in parameters[:required_count]):
        raise FormulaError(f"{abbreviate_text(call)} lacks an argument: {usage}")
    return arguments


class CallOptions:
    """The constant arguments of one call. An option whose value is None counts as omitted."""

    def __init__(
        self, call: Expr, arguments: dict[str, Expr], evaluate_option: Callable[[Expr], Any]
    ) -> None:
        self._call, self._arguments, self._evaluate_option = call, arguments, evaluate_option

    def get_value(self, key: str, default: Any = None) -> Any:
        value = self._evaluate_option(self._arguments[key]) if key in self._arguments else None
        return default if value is None else value

    def make_error(self, key: str, kind: str) -> FormulaError:
        """Return the error for an invalid option `key`. `kind` describes the valid values."""
        return FormulaError(
            f"In {abbreviate_text(self._call)}, {key} must be {kind}, not "
            f"{abbreviate_text(repr(self.get_value(key)))}."
        )

    def get_number(
        self, key: str, default: Any = None, above: float = 0.0, below: float = 1e150
    ) -> Any:
        """Return the option `key` as a float in the open interval (`above`, `below`)."""
        if (value := self.get_value(key)) is None:
            return default
        if not isinstance(value, Real) or not max(above, -1e150) < float(value) < below:
            limits = [f"above {above:g}"] if above > -math.inf else []
            limits += [f"below {below:g}"] if below < 1e150 else []
            raise self.make_error(key, f"a finite number {' and '.join(limits)}".strip())
        if above == 0 and float(value) < 1e-150:
            raise self.make_error(key, "at least 1e-150")
        return float(value)

    def get_integer(self, key: str, default: int, minimum: int, maximum: int) -> int:
        return validate_integer(
            key,
            self.get_value(key, default),
            minimum,
            maximum,
            allow_float=True,
            error=lambda message: FormulaError(f"In {abbreviate_text(self._call)}, {message}"),
        )

    def get_flag(self, key: str, default: bool) -> bool:
        value = self.get_value(key, default)
        if not isinstance(value, Real | np.bool_) or value not in (0, 1):
            raise self.make_error(key, "True or False")
        return bool(value)

    def get_pair(self, first: str, second: str) -> tuple[Any, Any]:
        """Return the positive options `first` and `second`, or (None, None) if both are omitted."""
        a, b = self.get_number(first), self.get_number(second)
        if (a is None) != (b is None):
            raise FormulaError(
                f"{abbreviate_text(self._call)} needs {first}= and {second}= together."
            )
        return a, b

    def get_variance_prior(self) -> InverseGamma | None:
        """Return the inverse gamma prior of the options `a` and `b`, or None if omitted."""
        a, b = self.get_pair("a", "b")
        return None if a is None else InverseGamma(a, b)
