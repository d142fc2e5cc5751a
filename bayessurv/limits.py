"""Size limits above which input is rejected before any work. See docs/limits.md."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from bayessurv.cgroups import read_memory_limit
from bayessurv.errors import DataError

MAX_BYTES = 16 * 2**30
MAX_FORMULA_LENGTH = 2_000_000
MAX_NESTING_DEPTH = 50
MAX_UNPENALISED_COLUMNS = 2000  # coefficients outside shrinkage terms
MAX_SHRINKAGE_COLUMNS = 2_000_000
MAX_WEIGHTS = 200  # of a spline, a baseline or the Gaussian mixture
MAX_TERM_WEIGHTS = 4000  # of rw(), te(), mrf() or ps(by=), whose transforms are dense
MAX_CLUSTERS = 1000  # of the mixture in baftgg


_SYSTEM_QUERY_THRESHOLD = 2**27  # smaller requests skip the query of the system's limits


def require_memory(byte_count: float, operation: str, hint: str) -> None:
    """Raise `DataError` if `byte_count` exceeds `MAX_BYTES` or the process's memory limit.

    Call it before allocating. The message starts with `operation` and includes `hint`.
    """
    limit = (
        min(MAX_BYTES, _read_process_memory_limit())
        if byte_count > _SYSTEM_QUERY_THRESHOLD
        else MAX_BYTES
    )
    if byte_count > limit:
        remedy = "On a larger machine, raise bayessurv.limits.MAX_BYTES."
        raise DataError(
            f"{operation} would need about {byte_count / 2**30:,.1f} GB, above the limit of "
            f"{limit / 2**30:.3g} GB. {hint} "
            + (remedy if limit == MAX_BYTES else "That is the memory limit of this process.")
        )


def _read_process_memory_limit() -> float:
    """Return the minimum of physical memory, cgroup limit and unused `ulimit -v`, in bytes."""
    limits = [read_memory_limit()]
    if sys.platform != "win32":
        import resource

        page_size = os.sysconf("SC_PAGE_SIZE")
        limits.append(page_size * os.sysconf("SC_PHYS_PAGES"))
        if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            with suppress(OSError):
                address_space -= page_size * int(Path("/proc/self/statm").read_text().split()[0])
            limits.append(address_space)
    return min(limits)
