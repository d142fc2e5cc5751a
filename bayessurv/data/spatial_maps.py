"""Regions and their neighbours, from BayesX map files, dicts and adjacency matrices."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayessurv.arrays import IntArray
from bayessurv.data.column_types import format_level
from bayessurv.data.map_files import Polygon, is_graph, read_boundaries, read_graph
from bayessurv.errors import DataError
from bayessurv.records import record


@record("Map")
class SpatialMap:
    """The neighbourhood graph of a set of regions.

    Attributes
    ----------
    regions : tuple of str
        The region names.
    neighbours : tuple of tuple of int
        `neighbours[i]` holds the indices in `regions` of the neighbours of region i.
    polygons : tuple
        `polygons[i]` holds the outlines of region i. Empty if the map has no outlines.
    """

    regions: tuple[str, ...]
    neighbours: tuple[tuple[int, ...], ...]
    polygons: tuple[tuple[Polygon, ...], ...] = ()

    def __repr__(self) -> str:
        pair_count = sum(map(len, self.neighbours)) // 2
        return f"Map({len(self.regions)} regions, {pair_count} pairs of neighbours)"

    def find_region_indices(self, labels: Iterable[object]) -> IntArray:
        """Return the index in `regions` of each of `labels`, or -1 for an unknown label.

        Leading zeros are ignored where that is unambiguous, so 7 matches the region "07".
        """
        index_by_name = {name: i for i, name in enumerate(self.regions)}
        counts = Counter(map(_strip_leading_zeros, self.regions))
        index_by_unpadded_name = {
            _strip_leading_zeros(name): i
            for name, i in index_by_name.items()
            if counts[_strip_leading_zeros(name)] == 1
        }
        indices = [
            index_by_name.get(label, index_by_unpadded_name.get(_strip_leading_zeros(label), -1))
            for label in map(format_level, labels)
        ]
        return np.array(indices, dtype=np.int64)


def read_map(path: str | os.PathLike[str]) -> SpatialMap:
    """Read a BayesX boundary (.bnd) or graph (.gra) file, for `mrf(region, map=...)`.

    In a boundary file, two regions are neighbours if their outlines share at least two points,
    or if an `is.in` line places one inside the other. A graph file has no outlines, so its map
    cannot be plotted.

    Parameters
    ----------
    path : str or os.PathLike
        A UTF-8 text file. Its format is detected from its first non-empty line.

    Returns
    -------
    SpatialMap
        The map, with the attributes `regions`, `neighbours` and `polygons`.

    Raises
    ------
    DataError
        If the file is malformed or not UTF-8, or if its neighbour relation is not symmetric.
    OSError
        If the file cannot be read.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "islands.gra")
    ...     _ = path.write_text("3\\nnorth\\n1\\n1\\nsouth\\n1\\n0\\nisle\\n0\\n")
    ...     islands = read_map(path)
    >>> islands.regions, islands.neighbours
    (('north', 'south', 'isle'), ((1,), (0,), ()))
    """
    file = Path(path)
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise DataError(f"The map {file.name} is not UTF-8 text. Save it as UTF-8.") from None
    try:
        if is_graph(lines):
            return _build_map_from_pairs(*read_graph(lines))
        return _build_map_from_outlines(*read_boundaries(lines))
    except DataError as error:
        raise DataError(f"In the map {file.name}: {error}") from None


def convert_to_map(value: object) -> SpatialMap:
    """Convert a `SpatialMap`, a dict of neighbours or a symmetric adjacency matrix to a map.

    The regions of an unlabelled matrix are "0", "1" and so on. Its diagonal is ignored and its
    neighbours may be marked by -1, so the penalty matrices of BayesX are accepted too.
    """
    if isinstance(value, SpatialMap):
        return value
    if isinstance(value, Mapping):
        return _build_map_from_dict(value)
    if isinstance(value, pd.DataFrame):
        return _build_map_from_frame(value)
    if isinstance(value, np.ndarray | list | tuple) or sparse.issparse(value):
        return _build_map_from_matrix(value, None)
    hint = "Read the file first, with bs.read_map(path). " * isinstance(value, str | os.PathLike)
    raise DataError(
        f"A map cannot be a {type(value).__name__}. {hint}Give a map from bs.read_map, a dict of "
        "neighbours such as {'a': ['b'], 'b': ['a']}, or an adjacency matrix."
    )


def _strip_leading_zeros(name: str) -> str:
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def _build_map_from_pairs(
    regions: Sequence[str],
    pairs: Iterable[tuple[int, int]],
    polygons: tuple[tuple[Polygon, ...], ...] = (),
) -> SpatialMap:
    if not regions:
        raise DataError("The map has no regions.")
    if duplicates := [name for name, count in Counter(regions).items() if count > 1]:
        raise DataError(f"The regions {duplicates[:5]} are listed more than once.")
    edges = sorted({(i, j) for i, j in pairs if i != j})
    edge_set = set(edges)
    neighbours: list[list[int]] = [[] for _ in regions]
    for i, j in edges:
        if (j, i) not in edge_set:
            raise DataError(
                f"Region {regions[i]!r} has the neighbour {regions[j]!r}, but not vice versa. List "
                "every pair of neighbours in both directions."
            )
        neighbours[i].append(j)
    return SpatialMap(tuple(regions), tuple(map(tuple, neighbours)), polygons)


def _build_map_from_outlines(
    outlines: dict[str, list[Polygon]], enclaves: list[tuple[str, str]]
) -> SpatialMap:
    index_by_name = {name: i for i, name in enumerate(outlines)}
    point_ids: dict[tuple[float, float], int] = {}
    rows, columns = [], []
    for i, polygons in enumerate(outlines.values()):
        for point in {point for polygon in polygons for point in polygon}:
            rows.append(i)
            columns.append(point_ids.setdefault(point, len(point_ids)))
    incidence = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    shared_point_counts = (incidence @ incidence.T).tocoo()
    is_adjacent = shared_point_counts.data >= 2
    pairs = list(
        zip(
            shared_point_counts.row[is_adjacent].tolist(),
            shared_point_counts.col[is_adjacent].tolist(),
            strict=True,
        )
    )
    for inner, outer in enclaves:
        if outer not in index_by_name:
            raise DataError(f"Region {inner!r} is.in {outer!r}, which has no outline.")
        pairs += [
            (index_by_name[inner], index_by_name[outer]),
            (index_by_name[outer], index_by_name[inner]),
        ]
    return _build_map_from_pairs(list(index_by_name), pairs, tuple(map(tuple, outlines.values())))


def _build_map_from_dict(value: Mapping[object, object]) -> SpatialMap:
    regions = [format_level(key) for key in value]
    index_by_name = {name: i for i, name in enumerate(regions)}
    pairs = []
    for i, neighbours in enumerate(value.values()):
        if isinstance(neighbours, str | bytes) or not isinstance(neighbours, Iterable):
            raise DataError(
                f"The neighbours of region {regions[i]!r} must be a list, not {neighbours!r}."
            )
        for name in map(format_level, neighbours):
            if name not in index_by_name:
                raise DataError(
                    f"Region {regions[i]!r} has the neighbour {name!r}, which is not a key of the "
                    "map. Give every region a key, and list neighbours by name."
                )
            pairs.append((i, index_by_name[name]))
    return _build_map_from_pairs(regions, pairs)


def _build_map_from_frame(frame: pd.DataFrame) -> SpatialMap:
    rows, columns = ([format_level(label) for label in axis] for axis in frame.axes)
    if sorted(rows) == sorted(columns):
        index_by_name = {name: i for i, name in enumerate(columns)}
        return _build_map_from_matrix(frame.iloc[:, [index_by_name[name] for name in rows]], rows)
    if frame.index.equals(pd.RangeIndex(len(columns))):
        return _build_map_from_matrix(frame, columns)
    raise DataError(
        "The rows and columns of an adjacency table must name the same regions, but they differ "
        f"in {sorted(set(rows) ^ set(columns))[:5]}."
    )


def _build_map_from_matrix(value: Any, regions: Sequence[str] | None) -> SpatialMap:
    try:
        entries: Any = value if sparse.issparse(value) else np.asarray(value, dtype=float)
    except TypeError, ValueError:
        raise DataError("An adjacency matrix must be a square table of 0 and 1.") from None
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        raise DataError(f"An adjacency matrix must be square, not of shape {entries.shape}.")
    matrix = sparse.csr_array(entries, dtype=float).tocoo()
    is_edge = (matrix.row != matrix.col) & (matrix.data != 0)
    edge_values = np.unique(matrix.data[is_edge]).tolist()
    if edge_values not in ([], [1], [-1]):
        raise DataError(
            f"An adjacency matrix must hold 0 and 1, but this one has {edge_values[:5]}. "
            "Neighbours have no weights: write `matrix > 0`."
        )
    pairs = zip(matrix.row[is_edge].tolist(), matrix.col[is_edge].tolist(), strict=True)
    return _build_map_from_pairs(regions or [str(i) for i in range(entries.shape[0])], pairs)
