"""A limit of one BLAS thread, so that BLAS does not compete with the package's threads."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (Numba calls SciPy's BLAS, which must be loaded to be limited)
from threadpoolctl import ThreadpoolController


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _limit_from_current_thread() -> AbstractContextManager[object]:
    limiter: AbstractContextManager[object] = _get_controller().limit(limits=1)
    return limiter


class _LimitOwner(threading.Thread):
    """A thread that holds the process-wide limit, which only its setter can remove."""

    def __init__(self) -> None:
        super().__init__(name="bayessurv-blas", daemon=True)
        self.acquired, self.released = threading.Event(), threading.Event()

    def run(self) -> None:
        try:
            with _limit_from_current_thread():
                self.acquired.set()
                self.released.wait()
        finally:
            self.acquired.set()


_lock = threading.Lock()
_owner_by_caller: dict[object, _LimitOwner] = {}  # all overlapping callers share one owner


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread inside the block. Blocks may nest, and overlap across threads.

    OpenBLAS's limit is process-wide: it lasts from the first entry to the last exit. That of MKL
    and of OpenMP builds is per thread, so each worker thread must enter a block too.
    """
    caller = object()
    try:
        with _lock:
            owner = next(iter(_owner_by_caller.values()), None) or _LimitOwner()
            _owner_by_caller[caller] = owner
            if owner.ident is None:
                owner.start()
        owner.acquired.wait()
        with _limit_from_current_thread():
            yield
    finally:
        with _lock:
            if (released_owner := _owner_by_caller.pop(caller, None)) and not _owner_by_caller:
                released_owner.released.set()
                if released_owner.is_alive():
                    released_owner.join()
