"""R's column statistics, as in `I(age - mean(age))`. A fit stores their training values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

_MAX_STEPS = 10_000


def _make_statistic(method: str, *defaults: Any) -> Callable[..., Any]:
    """Wrap the `pandas.Series` method `method`, which skips missing values. `na.rm` is ignored."""

    def compute_statistic(x: Any, *arguments: Any, **options: Any) -> Any:
        supplied = [*arguments, *(value for key, value in options.items() if key != "na.rm")]
        if len(supplied) > len(defaults):
            raise TypeError("it summarises one column; pmin and pmax compare row by row")
        return np.asarray(getattr(pd.Series(x, dtype=float), method)(*supplied or defaults))[()]

    return compute_statistic


def _make_sequence(first: float, to: float, by: float = 1) -> Any:
    """Implement R's `seq`. Formulas pass the parameters by keyword, so their names are public."""
    if not 0 <= (step_count := (to - first) / by) < _MAX_STEPS:
        raise ValueError(f"it must reach its end in under {_MAX_STEPS:,} steps")
    return first + by * np.arange(int(step_count + 1e-10) + 1)


STATISTIC_FUNCTIONS = {
    name: _make_statistic(name) for name in ("mean", "median", "std", "min", "max")
} | {
    "sd": _make_statistic("std"),
    "quantile": _make_statistic("quantile", [0, 0.25, 0.5, 0.75, 1]),
    "seq": _make_sequence,
}
