"""Parsers for BayesX boundary (.bnd) and graph (.gra) files."""

import math
import re
from collections.abc import Sequence

from bayessurv.data.column_types import format_level
from bayessurv.errors import DataError

Polygon = tuple[tuple[float, float], ...]

_SEPARATORS = " \t,;"
_QUOTES = ("'", '"')
_FIELD_SEPARATOR_PATTERN = re.compile(r"[\s,;]+")


class _LineReader:
    """Reads the non-empty lines in order. Errors refer to the line that was read last.

    `expected` arguments describe the line's content for error messages.
    """

    def __init__(self, lines: Sequence[str]) -> None:
        stripped = (line.strip().strip(_SEPARATORS) for line in lines)
        self.remaining = [
            (line_number, text) for line_number, text in enumerate(stripped, 1) if text
        ][::-1]
        self.line_number, self.text, self.expected = 0, "", ""

    def read_line(self, expected: str) -> str:
        if not self.remaining:
            raise DataError(f"The file ends where it should have {expected}.")
        self.line_number, self.text = self.remaining.pop()
        self.expected = expected
        return self.text

    def read_numbers(self, expected: str) -> list[float]:
        fields = _FIELD_SEPARATOR_PATTERN.split(self.read_line(expected))
        try:
            values = [float(field.strip('"')) for field in fields]
        except ValueError:
            raise self.make_error() from None
        if not all(map(math.isfinite, values)):
            raise self.make_error()
        return values

    def read_count(self, expected: str) -> int:
        count = _parse_count(self.read_line(expected))
        if count is None:
            raise self.make_error()
        return count

    def make_error(self, hint: str = "") -> DataError:
        message = f"Line {self.line_number} should have {self.expected}, not {self.text[:60]!r}."
        return DataError(f"{message} {hint}".strip())


def read_boundaries(lines: Sequence[str]) -> tuple[dict[str, list[Polygon]], list[tuple[str, str]]]:
    """Return each region's polygons, and the (inner, outer) pairs of the `is.in` lines."""
    reader = _LineReader(lines)
    outlines: dict[str, list[Polygon]] = {}
    enclaves = []
    has_quoted_names = bool(reader.remaining) and reader.remaining[-1][1].startswith(_QUOTES)
    while reader.remaining or not outlines:
        header = reader.read_line('a region\'s name and its number of points, such as "north",25')
        last_field = _FIELD_SEPARATOR_PATTERN.split(header)[-1]
        name = _parse_region_name(header.removesuffix(last_field))
        point_count = _parse_count(last_field)
        if not (name and point_count):
            raise reader.make_error()
        # A point beyond the declared count would otherwise be parsed as the next region's header.
        if has_quoted_names and not header.startswith(_QUOTES) and not any(map(str.isalpha, name)):
            raise reader.make_error("The previous region has more points than its header declares.")
        while reader.remaining and reader.remaining[-1][1].lstrip('"').lower().startswith("is.in"):
            outer = reader.read_line("is.in").lstrip('"')[len("is.in") :].removeprefix('"')
            enclaves.append((name, _parse_region_name(outer)))
        points = []
        for _ in range(point_count):
            point = reader.read_numbers(f"one of the {point_count} points x,y of region {name!r}")
            if len(point) != 2 or re.fullmatch(r'"[^"]*"[^"]*', reader.text):
                raise reader.make_error(
                    "Check the region's number of points, and write 0.5, not 0,5."
                )
            points.append((point[0], point[1]))
        outlines.setdefault(name, []).append(tuple(points))
    return outlines, enclaves


def read_graph(lines: Sequence[str]) -> tuple[list[str], list[tuple[int, int]]]:
    """Return the regions and their (region, neighbour) pairs."""
    reader = _LineReader(lines)
    region_count = reader.read_count("the number of regions")
    regions, pairs = [], []
    for i in range(region_count):
        name = _parse_region_name(reader.read_line(f"the name of region {i + 1} of {region_count}"))
        neighbour_count = reader.read_count(f"the number of neighbours of region {name!r}")
        values: list[float] = []
        while len(values) < neighbour_count:
            values += reader.read_numbers(f"the {neighbour_count} neighbours of region {name!r}")
        neighbours, weights = values[:neighbour_count], values[neighbour_count:]
        if weights and (len(weights) != neighbour_count or set(weights) != {1}):
            raise reader.make_error("Weights other than 1 are not supported.")
        if not all(j.is_integer() and 0 <= j < region_count for j in neighbours):
            raise reader.make_error(
                f"A neighbour is given by its index, from 0 to {region_count - 1}."
            )
        regions.append(name)
        pairs += [(i, int(j)) for j in neighbours]
    if reader.remaining:
        reader.read_line(f"nothing after the {region_count} regions")
        raise reader.make_error()
    return regions, pairs


def is_graph(lines: Sequence[str]) -> bool:
    """Return whether `lines` are a graph file.

    A graph file starts with the region count, and a boundary file with a name and a point count.
    """
    return (
        _parse_count(next((line for line in lines if line.strip()), "").strip(_SEPARATORS))
        is not None
    )


def _parse_count(field: str) -> int | None:
    """Parse a non-negative integer, or return None. R writes 100000 as 1e+05, so floats count."""
    try:
        value = float(field.strip('"'))
    except ValueError:
        return None
    return int(value) if value >= 0 and value.is_integer() else None


def _parse_region_name(field: str) -> str:
    """Return the level name of a region. An unpaired apostrophe is part of the name."""
    name = field.strip(_SEPARATORS).strip('"')
    return format_level(name[1:-1] if name.startswith("'") and name.endswith("'") else name)
