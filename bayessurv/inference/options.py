"""The sampler's options and their validation."""

import math
import secrets
from collections.abc import Mapping
from concurrent.futures import Executor, InterpreterPoolExecutor
from dataclasses import dataclass, field
from typing import Any, cast

from bayessurv.parallel import count_available_cores
from bayessurv.validation import validate_integer

_MIN_VALUES = {"draws": 1, "tune": 0, "max_iter": 1, "thin": 1, "chains": 1, "seed": 0, "cores": 1}
_MAX_CHAINS = 1000


@dataclass
class SamplerOptions:
    """The validated sampler arguments, which `bcoxpl` documents."""

    draws: int | None = None
    tune: int | None = None
    max_iter: int | None = None
    thin: int = 1
    chains: int = 4
    seed: int | None = None
    cores: int | None = None
    executor: Executor | None = None
    prior_only: bool = False
    init: Mapping[str, Any] | None = None
    progressbar: bool | None = None
    entropy: int = field(init=False)

    def __post_init__(self) -> None:
        for name, minimum in _MIN_VALUES.items():
            value = getattr(self, name)
            if value is None and name not in ("thin", "chains"):
                continue
            maximum = _MAX_CHAINS if name == "chains" else math.inf
            setattr(self, name, validate_integer(name, value, minimum, maximum, allow_float=True))
        self.executor = None if self.executor is None else resolve_executor(self.executor)
        if self.init is not None and not isinstance(self.init, Mapping):
            raise TypeError("init must be a dict keyed like the posterior, as in {'beta': [...]}.")
        self.entropy = secrets.randbits(31) if self.seed is None else self.seed

    @property
    def thread_count(self) -> int:
        return min(self.cores or count_available_cores(), self.chains)


def resolve_executor(executor: Any) -> Executor:
    """Return the `concurrent.futures.Executor` for the argument `executor`."""
    if hasattr(executor, "get_executor"):  # a Dask Client, whose futures have a different class
        executor = executor.get_executor(pure=False)
    if isinstance(executor, InterpreterPoolExecutor):
        raise TypeError(
            "executor cannot be an InterpreterPoolExecutor, because NumPy and Numba do not load in "
            "subinterpreters. Use a ThreadPoolExecutor or a ProcessPoolExecutor."
        )
    if not hasattr(executor, "submit"):
        raise TypeError(
            "executor must be a concurrent.futures.Executor or a Dask Client, not "
            f"{type(executor).__name__}."
        )
    return cast(Executor, executor)
