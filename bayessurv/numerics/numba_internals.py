"""Every use of Numba's private API: compiler pipelines, undocumented options and the disk cache.

pyproject.toml bounds Numba to the versions that this module is tested with. If it cannot be
imported, `jit.py` uses the public API alone.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.serialize import dumps

from bayessurv.files import replace_atomically


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Skip this pass: a kernel is optimised once, inside the entry point that calls it."""


class _EntryLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Skip this pass, which the pass over the whole module repeats."""
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        # Without internal linkage, the entry point calls the first copy of a kernel that the
        # process linked. Copies round differently, so seeded draws would depend on the cache.
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _KernelPipeline(Compiler):  # type: ignore[misc]
    library_class: type = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        return super().compile_extra(function)


class _EntryPipeline(_KernelPipeline):
    library_class = _EntryLibrary


NO_RUNTIME_OPTIONS: dict[str, Any] = {"_nrt": False}
ENTRY_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True, "pipeline_class": _EntryPipeline}
KERNEL_OPTIONS: dict[str, Any] = NO_RUNTIME_OPTIONS | {
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "pipeline_class": _KernelPipeline,
}


def enable_disk_cache(dispatcher: Any) -> None:
    """Store the compiled code of `dispatcher` in a `_DiskCache`."""
    dispatcher._cache = _DiskCache(dispatcher.py_func)


class _DiskCache(NullCache):  # type: ignore[misc]
    """One file for each signature: a SHA-256 checksum, then the pickled signature and code.

    Numba's own cache numbers its files through a shared index, so processes that compile at once
    can load each other's signatures, and it raises on a corrupt file or a full disk. Here a file
    that cannot be read is a cache miss, and one that cannot be written is skipped.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _storage(self) -> Any:
        """Numba's directory lookup and serialiser. Raises RuntimeError if nothing is writable."""
        return CompileResultCacheImpl(self._function)

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        key = repr((numba.__version__, codegen.magic_tuple(), signature))
        name = f"{self._storage.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"
        return Path(self._storage.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        target_context.refresh()
        with suppress(OSError, RuntimeError):
            content = self._get_path(signature, target_context.codegen()).read_bytes()
            checksum, payload = content[:32], content[32:]
            if checksum == hashlib.sha256(payload).digest():
                stored_signature, code = pickle.loads(payload)
                if stored_signature == signature:
                    return self._storage.rebuild(target_context, code)
        _print_compile_notice()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError, RuntimeError):
            if self._storage.check_cachable(result):
                payload = dumps((signature, self._storage.reduce(result)))
                self._storage.locator.ensure_cache_path()
                with replace_atomically(self._get_path(signature, result.codegen)) as path:
                    path.write_bytes(hashlib.sha256(payload).digest() + payload)


@cache
def _print_compile_notice() -> None:
    """Report once per process that the call is slow because of compilation."""
    print("bayessurv: compiling; later runs load from the cache.", file=sys.stderr)
