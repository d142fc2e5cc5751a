"""Saves and loads fits as netCDF files, with the engine that xarray finds installed."""

import os
from pathlib import Path

from bayessurv.data.user_functions import ENCODING_KEY
from bayessurv.errors import DataError
from bayessurv.files import replace_atomically
from bayessurv.storage.groups import Result
from bayessurv.storage.migration import read_groups


def save_fit(fit: Result, path: str | os.PathLike[str]) -> None:
    """Save a fit or an export as a netCDF file in the current format.

    The write is atomic: if it fails, an existing file at `path` is unchanged.

    Parameters
    ----------
    fit : xarray.DataTree
        A fit, which holds the training rows, or the result of `export`, which does not.
    path : str or path-like
        The file to write. Its directory must exist.

    Raises
    ------
    DataError
        If `fit` is not a valid fit.
    """
    migrated = _migrate_tree(fit)
    with replace_atomically(Path(path).expanduser()) as temporary_path:
        migrated.to_netcdf(temporary_path)
    if function_references := fit["posterior"].encoding.get(ENCODING_KEY):
        function_references.pin_functions()


def load_fit(path: str | os.PathLike[str]) -> Result:
    """Read a saved fit into memory, migrate it to the current format, and close the file.

    Parameters
    ----------
    path : str or path-like
        A file that any release wrote with `save_fit` or `fit.to_netcdf`.

    Returns
    -------
    xarray.DataTree
        The fit.

    Raises
    ------
    DataError
        If the file is corrupt, does not contain a fit, or has a newer format version.
    OSError
        If the file cannot be read.
    """
    import xarray as xr

    path = Path(path).expanduser()
    # Given the path, xarray would reuse an open handle, even of a file that was since replaced.
    content = path.read_bytes()
    try:
        tree = xr.load_datatree(content)
    except (OSError, ValueError, RuntimeError, KeyError) as error:
        raise DataError(
            f"{str(path)!r} is corrupt or is not a netCDF file of a fit, so it cannot be loaded."
        ) from error
    return _migrate_tree(tree)


def _migrate_tree(fit: Result) -> Result:
    """Return a shallow copy in the current format, with the user's own attributes and groups."""
    groups, migrated = read_groups(fit), fit.copy()
    for name, group in groups.items():
        migrated[name].dataset = group
    return migrated
