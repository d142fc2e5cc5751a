"""The user-defined functions of the fits that were made in this process.

A fit stores no code. Each derived column has a random key instead, which the registry maps to
its function. Keys are never shared between fits, so a lookup cannot return another fit's function.
The registry holds weak references, and each fit owns a `FunctionReferences`.
"""

import secrets
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakValueDictionary

type UserFunction = Callable[..., Any]

# The key of a fit's `FunctionReferences` in the `encoding` of its posterior. Unlike `attrs`, xarray
# does not write that to a file, and selections and copies preserve it.
ENCODING_KEY = "bayessurv_functions"

_WEAK_FUNCTIONS: WeakValueDictionary[str, UserFunction] = WeakValueDictionary()
_PINNED_FUNCTIONS: dict[str, UserFunction] = {}


def register_function(function: UserFunction) -> str:
    """Return a new key, which is valid for as long as `function` is alive."""
    key = secrets.token_hex(8)
    try:
        _WEAK_FUNCTIONS[key] = function
    except TypeError:  # The type, such as np.ufunc, does not support weak references.
        _PINNED_FUNCTIONS[key] = function
    return key


def get_function(key: str) -> UserFunction | None:
    """Return the function of `key`; None if it was collected or is from another process."""
    return _PINNED_FUNCTIONS.get(key, _WEAK_FUNCTIONS.get(key))


class FunctionReferences:
    """Strong references to the functions of `keys`. Copying and pickling transfer only the keys."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = tuple(keys)
        self._functions = tuple(map(get_function, self.keys))

    def pin_functions(self) -> None:
        """Keep the functions alive until exit, for a saved fit that may be loaded again."""
        for key, function in zip(self.keys, self._functions, strict=True):
            if function is not None:
                _PINNED_FUNCTIONS[key] = function

    def __reduce__(self) -> tuple[type[FunctionReferences], tuple[tuple[str, ...]]]:
        return FunctionReferences, (self.keys,)
