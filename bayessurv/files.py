"""Atomic replacement of a file."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` if the block raises no exception.

    Readers see the old contents or the new ones. An existing file keeps its permissions, and a
    symbolic link keeps its target.
    """
    path = path.resolve()
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    temporary_path = path.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    try:
        temporary_path.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path.parent)) from None
    try:
        if path.exists():
            shutil.copymode(path, temporary_path)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
