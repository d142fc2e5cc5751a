"""Frozen values that are saved as JSON and rebuilt without running code from the file.

A record's tag and the keys of its fields are part of the file format (docs/file-format.md), and
independent of the Python names. tests/storage/schema.json is a snapshot of them.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, dataclass_transform

from bayessurv.errors import DataError


class _RecordType(NamedTuple):
    cls: type
    tag: str | None
    key_by_field: dict[str, str]


_TYPE_BY_CLASS: dict[type, _RecordType] = {}
_TYPE_BY_TAG: dict[str, _RecordType] = {}


@dataclass_transform(frozen_default=True)
def record[T](tag: str | None, /, **keys: str) -> Callable[[type[T]], type[T]]:
    """Make a frozen dataclass whose fields are strings, numbers, None, records or tuples.

    `tag` identifies the class in JSON; None marks a class that is never saved. A field is saved
    under its name, unless `keys` of this class or of a base class maps that name to another key.
    To rename a field, add `new_name="old_name"`.
    """

    def register_class(cls: type[T]) -> type[T]:
        record_class: Any = dataclass(frozen=True)(cls)
        key_by_field = {field.name: field.name for field in fields(record_class)}
        if unknown_fields := keys.keys() - key_by_field.keys():
            raise TypeError(f"{cls.__name__} has no fields {sorted(unknown_fields)}.")
        for base in filter(_TYPE_BY_CLASS.__contains__, reversed(cls.__mro__)):
            key_by_field |= _TYPE_BY_CLASS[base].key_by_field
        _TYPE_BY_CLASS[cls] = _RecordType(cls, tag, key_by_field | keys)
        if tag is not None:
            if tag in _TYPE_BY_TAG and _TYPE_BY_TAG[tag].cls.__module__ != cls.__module__:
                raise TypeError(f"{cls.__name__} and another record both have the tag {tag!r}.")
            _TYPE_BY_TAG[tag] = _TYPE_BY_CLASS[cls]
        return cls

    return register_class


def get_schema() -> dict[str, list[str]]:
    """Return the JSON keys of each tag."""
    return {tag: list(_TYPE_BY_TAG[tag].key_by_field.values()) for tag in sorted(_TYPE_BY_TAG)}


def encode_float(value: float) -> float | dict[str, str]:
    """Return a JSON value for a float. JSON has no literal for infinity or NaN."""
    return value if math.isfinite(value) else {"@": "float", "value": str(value)}


def to_json(value: object) -> str:
    """Serialise a record, including nested records, as JSON."""
    return json.dumps(_encode_value(value), separators=(",", ":"), allow_nan=False)


def _encode_value(value: Any) -> Any:
    match value:
        case str() | int() | None:
            return value
        case float():
            return encode_float(value)
        case tuple() | list():
            return list(map(_encode_value, value))
    _, tag, key_by_field = _TYPE_BY_CLASS[type(value)]
    if tag is None:
        raise TypeError(f"{type(value).__name__} has no tag, so it cannot be saved.")
    items = {key: _encode_value(getattr(value, name)) for name, key in key_by_field.items()}
    return {"@": tag} | items


def from_json(text: str) -> Any:
    """Deserialise the output of `to_json`. Only record classes can be instantiated."""
    return json.loads(text, object_hook=_decode_object)


def _decode_object(items: dict[str, Any]) -> Any:
    if (tag := items.pop("@")) == "float":
        return float(items["value"])
    if tag not in _TYPE_BY_TAG:
        raise DataError(
            f"The fit uses the model component {tag!r:.40}, which this release does not have. If a "
            "newer bayessurv saved it, upgrade to open it."
        )
    cls, _, key_by_field = _TYPE_BY_TAG[tag]
    field_by_key = {key: name for name, key in key_by_field.items()}
    return cls(**{field_by_key[key]: _freeze_lists(value) for key, value in items.items()})


def _freeze_lists(value: Any) -> Any:
    return tuple(map(_freeze_lists, value)) if isinstance(value, list) else value
