"""Renaming a class, a field or a stream key must not change what a saved fit means."""

import json
from pathlib import Path

import numpy as np
import pytest

from bayessurv import records
from bayessurv.errors import DataError
from bayessurv.numerics.random_streams import RandomStreams, StreamKey


def test_record_tags_and_keys_match_the_snapshot():
    """To rename a field, pass its old name to `@record`. Any other change needs a migration."""
    assert records.get_schema() == json.loads(Path(__file__).with_name("schema.json").read_text())


def test_stream_keys_keep_their_values():
    assert {key.value for key in StreamKey} >= {"baseline", "level", "jumps", "shapes", "rates"}


def test_stream_keeps_the_values_of_the_first_release():
    streams = RandomStreams(1, np.array([0, 1]), np.array([0, 5]))
    actual = streams.draw_normal((StreamKey.NEW_LEVEL_EFFECT, 0, "north"))
    np.testing.assert_allclose(actual, [0.5946058004033852, 0.3862108508132177], rtol=1e-12)


def test_renamed_field_keeps_its_key_in_subclasses(monkeypatch):
    monkeypatch.setattr(records, "_TYPE_BY_TAG", {})

    @records.record(None, missing_count="gaps")
    class Base:
        missing_count: int

    @records.record("Tag")
    class Renamed(Base):
        limits: tuple[float, ...]

    value = Renamed(3, (1.0, -np.inf))
    text = '{"@":"Tag","gaps":3,"limits":[1.0,{"@":"float","value":"-inf"}]}'
    assert records.to_json(value) == text
    assert records.from_json(text) == value
    with pytest.raises(TypeError, match="no tag"):
        records.to_json(Base(3))


def test_unknown_record_tag_is_named_in_error():
    with pytest.raises(DataError, match=r"component 'Cure'.*upgrade"):
        records.from_json('{"@": "Cure"}')
