"""Thread parallelism for functions that release the GIL, as NumPy and the kernels do."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from bayessurv.blas import limit_blas_threads
from bayessurv.cgroups import read_cpu_limit

_MAX_DEFAULT_THREADS = 4  # as for a default fit; each thread holds one block in memory
_requested_thread_count: ContextVar[int | None] = ContextVar("threads", default=None)
_get_cpu_limit = cache(read_cpu_limit)


def count_available_cores() -> int:
    """Return the CPUs that the affinity mask, PYTHON_CPU_COUNT and the cgroup quota allow."""
    return math.ceil(min(os.process_cpu_count() or 1, _get_cpu_limit()))


def get_thread_count() -> int:
    """Return the count set by `use_threads`, or else the available cores, at most 4."""
    return _requested_thread_count.get() or min(count_available_cores(), _MAX_DEFAULT_THREADS)


@contextmanager
def use_threads(requested_count: int | None) -> Iterator[None]:
    """Set the result of `get_thread_count` for the calling thread. None selects the default."""
    with _requested_thread_count.set(requested_count):
        yield


def map_in_threads[Item, Value](
    function: Callable[[Item], Value], items: Sequence[Item]
) -> list[Value]:
    """Apply `function` to `items`, in order. An exception or Ctrl-C cancels the pending items."""
    if min(get_thread_count(), len(items)) <= 1:
        return [function(item) for item in items]
    with limit_blas_threads(), ThreadPoolExecutor(get_thread_count(), "bayessurv") as pool:
        return list(pool.map(limit_blas_threads()(function), items))
