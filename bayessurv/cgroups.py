"""Memory and CPU limits of the process's Linux control groups, set by Slurm or a container."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMBERSHIP_FILE = Path("/proc/self/cgroup")
MOUNT_POINT = Path("/sys/fs/cgroup")


def read_memory_limit() -> float:
    """Return the smallest limit in bytes, or infinity if there is none."""
    limits = (
        _read_integers(directory, "memory.max", "memory.limit_in_bytes")
        for directory in _list_directories("memory")
    )
    return min((limit for values in limits for limit in values), default=math.inf)


def read_cpu_limit() -> float:
    """Return the smallest quota in CPUs, or infinity if there is none."""
    quotas = (
        _read_integers(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for directory in _list_directories("cpu")
    )
    return min((pair[0] / pair[1] for pair in quotas if len(pair) == 2), default=math.inf)


def _list_directories(controller: str) -> Iterator[Path]:
    """Yield the directory of the process's cgroup and of each ancestor, whose limits also apply.

    A line of `MEMBERSHIP_FILE` is "id:controllers:path"; cgroup v2 leaves `controllers` empty.
    """
    for line in _read_text(MEMBERSHIP_FILE).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = MOUNT_POINT / controller if controllers else MOUNT_POINT
            relative_path = PurePosixPath(group.lstrip("/"))
            yield from (root / path for path in (relative_path, *relative_path.parents))


def _read_integers(directory: Path, *file_names: str) -> list[int]:
    """Return the integers in the files that exist, except "max" and "-1", which mean no limit."""
    tokens = (token for name in file_names for token in _read_text(directory / name).split())
    return [int(token) for token in tokens if token.isdigit()]


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
