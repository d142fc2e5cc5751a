"""Conversion between a fit, which is an `xarray.DataTree`, and its groups."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

# An xarray.DataTree. Naming that class here would add xarray to the time of `import bayessurv`.
type Result = Any
type Groups = dict[str, xr.Dataset]


def build_tree(groups: Groups) -> Result:
    import xarray as xr

    return xr.DataTree.from_dict(groups)


def extract_groups(result: Result) -> Groups:
    """Return the groups of a DataTree, and no groups for any other object."""
    import xarray as xr

    children = result.children if isinstance(result, xr.DataTree) else {}
    return {name: child.to_dataset() for name, child in children.items()}


def is_fit_mapping(value: object) -> bool:
    """Whether `value` is a dict of fits or of their scores. xarray's objects are mappings too."""
    import xarray as xr

    return isinstance(value, Mapping) and not isinstance(value, xr.DataTree | xr.Dataset)
