"""Validates the format version and checksum of a fit, and migrates older formats."""

import json
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from bayessurv.errors import DataError
from bayessurv.records import encode_float
from bayessurv.storage.groups import Groups, Result, extract_groups

FORMAT_VERSION = 2
_JSON_ATTRIBUTES = ("recipe", "run", "layout", "digest")


def compute_checksum(attrs: Mapping[str, Any]) -> str:
    """Return a CRC-32 of the JSON attributes, to detect accidental corruption.

    A forged model is harmless because records hold only data.
    """
    text = "".join(str(attrs.get(name, "")) for name in _JSON_ATTRIBUTES)
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def read_groups(result: Result) -> Groups:
    """Return the groups of a fit in the current format. `result` is not modified."""
    groups = extract_groups(result)
    attrs = groups["posterior"].attrs if "posterior" in groups else {}
    if "bayessurv_format" not in attrs:
        raise DataError(_describe_invalid_fit(result, groups))
    version = str(attrs["bayessurv_format"])
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise DataError(
            f"The fit has format version {version:.20}, and this release reads versions 1 to "
            f"{FORMAT_VERSION}. If a newer bayessurv saved it, upgrade to open it."
        )
    if str(attrs.get("checksum")) != compute_checksum(attrs):
        raise DataError(
            "The fit is corrupt: its model was modified or removed after fitting. Refit it."
        )
    for migrate in _MIGRATIONS[int(version) - 1 :]:
        groups = migrate(groups)
    return groups


def _describe_invalid_fit(result: Result, groups: Groups) -> str:
    import xarray as xr

    if isinstance(result, xr.DataTree | xr.Dataset | xr.DataArray) and not groups:
        return (
            f"Expected a complete fit, but got a {type(result).__name__} without groups: the "
            "groups 'posterior', 'latent' and 'constant_data' are absent. az.thin, az.extract and "
            "fit.posterior return the variables of one group. To thin a complete fit, use "
            "fit.sel(draw=slice(None, None, 5))."
        )
    if groups and "posterior" not in groups:
        return f"The fit has no group 'posterior'. Its groups are {list(groups)}."
    actual = "a DataTree from another library" if groups else f"a {type(result).__name__}"
    return (
        f"Expected a fit from a function such as bcoxpl, but got {actual}. "
        "Open a saved fit with load_fit(path)."
    )


def _migrate_format_1(groups: Groups) -> Groups:
    """Convert to format 2: strict JSON, named predictors, and an event indicator for ArviZ."""
    attrs = dict(groups["posterior"].attrs)
    for name in attrs.keys() & {"recipe", "run", "digest"}:
        attrs[name] = _migrate_format_1_json(str(attrs[name]))
    attrs |= {"bayessurv_format": 2, "checksum": compute_checksum(attrs)}
    migrated = groups | {"posterior": groups["posterior"].assign_attrs(attrs)}
    if "constant_data" in groups and "event" in groups.get("observed_data", ()):
        event = groups["observed_data"]["event"]
        if event.sizes.get("row") == groups["constant_data"].sizes.get("row"):
            migrated["constant_data"] = groups["constant_data"].assign(time=event)
    return migrated


@lru_cache(maxsize=8)
def _migrate_format_1_json(text: str) -> str:
    try:
        value = json.loads(text, parse_constant=lambda name: encode_float(float(name)))
        if value["@"] == "Recipe":
            name = "hazard" if value["family"]["@"] in ("CoxPartial", "CoxFull") else "time"
            predictor_fields = {
                key: value.pop(key) for key in ("design", "centres", "offset_centre", "tv_centres")
            }
            value["predictors"] = [
                {"@": "Predictor", "name": name, "suffix": ""} | predictor_fields
            ]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise DataError(f"The fit is corrupt: its model cannot be read ({error!r}).") from None
    return json.dumps(value, separators=(",", ":"))


_MIGRATIONS = [_migrate_format_1]  # entry k converts format k + 1 to format k + 2
