"""Decorators that compile and cache Numba kernels.

Kernels other than entry points run without Numba's runtime, so they cannot allocate: scratch arrays
are passed in. That avoids atomic reference counting in every call, and shortens compilation. Numba
specialises a kernel for each literal argument, so named constants are NumPy scalars.
"""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from numba import njit
from numba.extending import overload

try:
    from bayessurv.numerics.numba_internals import (
        ENTRY_OPTIONS,
        KERNEL_OPTIONS,
        NO_RUNTIME_OPTIONS,
        enable_disk_cache,
    )
except ImportError:  # an untested Numba version: the same models, recompiled in each process
    ENTRY_OPTIONS = KERNEL_OPTIONS = NO_RUNTIME_OPTIONS = {}

    def enable_disk_cache(dispatcher: Any) -> None:
        pass


# Full fastmath would make isnan and isfinite constant.
_COMMON_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}
_INNER_OPTIONS = _COMMON_OPTIONS | KERNEL_OPTIONS

_IMPORT_PATTERN = re.compile(r"^from (bayessurv[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def read_compiled_sources(package_directory: Path) -> dict[str, str]:
    """Return the source of each module that can affect compiled code, by module name.

    Those are the modules that compile a function or implement a `Method`, and all that they
    import, since a kernel freezes the constants that it reads.
    """
    sources = {}
    for path in package_directory.rglob("*.py"):
        module_parts = path.relative_to(package_directory.parent).with_suffix("").parts
        sources[".".join(module_parts)] = path.read_text("utf-8")
    pending = [name for name, text in sources.items() if __name__ in text or ".register(" in text]
    selected: dict[str, str] = {}
    while pending:
        if (name := pending.pop()) in sources and name not in selected:
            selected[name] = sources[name]
            for module, members in _IMPORT_PATTERN.findall(sources[name]):
                pending += [module, *(f"{module}.{name}" for name in re.findall(r"\w+", members))]
    return dict(sorted(selected.items()))


_SOURCE_DIGEST = hashlib.sha256(
    "".join(read_compiled_sources(Path(__file__).parents[1]).values()).encode()
).hexdigest()[:12]


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that only other compiled code calls."""
    return cast(Callable[P, R], njit(function, **_INNER_OPTIONS))


def inlined[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a kernel inline, which compiles faster if it has one caller and many arrays."""
    return cast(Callable[P, R], njit(function, inline="always", **_INNER_OPTIONS))


def ordered_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a kernel without reassociation, for arithmetic whose accuracy depends on order."""
    return cast(Callable[P, R], njit(function, **_INNER_OPTIONS | {"fastmath": {"contract"}}))


def entry[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile an entry point, which Python calls. It releases the GIL and is cached on disk."""
    return _compile_entry(function, ENTRY_OPTIONS)


def lean_entry[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile an entry point that cannot allocate, so shares the kernels' compiled `Method`s."""
    return _compile_entry(function, ENTRY_OPTIONS | NO_RUNTIME_OPTIONS)


def _compile_entry[**P, R](function: Callable[P, R], options: dict[str, Any]) -> Callable[P, R]:
    function.__qualname__ += f"_{_SOURCE_DIGEST}"  # names the cache file, so an edit recompiles
    dispatcher = njit(function, nogil=True, **_COMMON_OPTIONS | options)
    enable_disk_cache(dispatcher)
    return cast(Callable[P, R], dispatcher)


class Method[**P, R]:
    """A kernel that dispatches on the NamedTuple class of its first argument.

    Other kernels call `default`, whose body is the implementation for unregistered classes.
    """

    def __init__(self, default: Callable[P, R]) -> None:
        self._by_class: dict[type, Callable[..., R]] = {}

        @overload(default, strict=False, jit_options=_INNER_OPTIONS)  # type: ignore[untyped-decorator]
        def select_implementation(*arguments: Any) -> Callable[..., R]:
            return self._by_class.get(arguments[0].instance_class, default)

    def register(self, cls: type) -> Callable[[Callable[..., R]], Callable[..., R]]:
        """Return a decorator that registers the implementation for `cls`."""
        return lambda function: self._by_class.setdefault(cls, function)
