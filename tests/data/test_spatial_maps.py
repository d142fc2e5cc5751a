import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from bayessurv.data.spatial_maps import SpatialMap, convert_to_map, read_map
from bayessurv.design.build import build_design
from bayessurv.errors import DataError
from bayessurv.formula.parser import parse_formula
from bayessurv.records import from_json, to_json


def format_square(name, x, y, size=1, enclosing_region=None):
    corners = [(x, y), (x + size, y), (x + size, y + size), (x, y + size), (x, y)]
    enclave = [f'is.in,"{enclosing_region}"'] if enclosing_region else []
    return "\n".join([f'"{name}",5', *enclave, *(f"{a},{b}" for a, b in corners)]) + "\n"


# "corner" and "west" share only the closing vertex of both polygons. "east" has two polygons.
BOUNDARIES = (
    format_square("west", 0, 0)
    + format_square("east, upper", 1, 0)
    + format_square("town", 0.25, 0.25, 0.5, enclosing_region="west")
    + format_square("corner", 0, 0, -1)
    + format_square("7", 5, 5)
    + format_square("east, upper", 6, 5)
)
GRAPH = "4\nwest\n2\n1 2\nSt Helens\n1\n0\n7\n1\n0\nisle\n0\n\n"
PATH_MAP = SpatialMap(("0", "1", "2"), ((1,), (0, 2), (1,)))
ADJACENCY = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
FILE_VARIANTS = {
    "unchanged": lambda text: text,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\n"),
    "no final newline": str.rstrip,
    "trailing commas": lambda text: text.replace("\n", ",,\n"),
    "counts as floats": lambda text: text.replace('",5', '",5e+00').replace("4\nw", "4.0\nw"),
}


@pytest.fixture(scope="module")
def read_map_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "map.txt"

    def read_map_content(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_map(path)

    return read_map_content


@pytest.mark.parametrize("transform_text", FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_boundary_file_defines_neighbours_enclaves_and_islands(read_map_content, transform_text):
    actual = read_map_content(transform_text(BOUNDARIES))
    assert actual.regions == ("west", "east, upper", "town", "corner", "7")
    assert actual.neighbours == ((1, 2), (0, 4), (0,), (), (1,))
    assert [len(polygons) for polygons in actual.polygons] == [1, 2, 1, 1, 1]
    assert actual.polygons[2][0][:2] == ((0.25, 0.25), (0.75, 0.25))
    assert from_json(to_json(actual)) == actual


@pytest.mark.parametrize("transform_text", FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_graph_file_lists_neighbours_by_index(read_map_content, transform_text):
    assert read_map_content(transform_text(GRAPH)) == SpatialMap(
        ("west", "St Helens", "7", "isle"), ((1, 2), (0,), (0,), ())
    )


def test_grid_has_rook_neighbours(read_map_content):
    actual = read_map_content(
        "".join(format_square(f"{x}-{y}", x, y) for x in range(40) for y in range(40))
    )
    assert sum(map(len, actual.neighbours)) == 4 * 40 * 39
    assert [actual.regions[j] for j in actual.neighbours[41]] == ["0-1", "1-0", "1-2", "2-1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "The file ends"),
        ('"a",3\n0,0\n1,1\n', "ends where it should have one of the 3 points"),
        ('"a",3\n0,0\n1,1\n"2",1\n0,0\n', "Line 4 .* number of points"),
        ('"a",1\n0,0\n1,1\n2,2\n', "Line 3 .* more points"),
        ('"a",1\n0,5;1,5\n', "write 0.5"),
        ('"a",1\nis.in,"b"\n0,0\n', "no outline"),
        ("2\na\n1\n2\nb\n1\n1\n", "from 0 to 1"),
        ("2\na\n1\n1\nb\n0\n", "not vice versa"),
        ("2\na\n1\n1 0.4\nb\n1\n0 0.4\n", "Weights"),
        ("2\na\n0\na\n0\n", "more than once"),
        ("1\na\n0\nb\n0\n", "nothing after"),
        ("1\nMünchen\n0\n".encode("latin-1"), "UTF-8"),
    ],
)
def test_malformed_file_raises_data_error(read_map_content, content, message):
    with pytest.raises(DataError, match=message):
        read_map_content(content)


@given(st.sampled_from([BOUNDARIES, GRAPH]), st.data())
def test_mutated_file_gives_symmetric_map_or_data_error(read_map_content, text, data):
    insertions = st.sampled_from(
        ["", "\n", '"', ",", "-1", "0", "9" * 5000, "nan", "²", "is.in", "\0"]
    )
    for _ in range(data.draw(st.integers(1, 3))):
        index = data.draw(st.integers(0, len(text)))
        text = text[:index] + data.draw(insertions) + text[index + data.draw(st.integers(0, 6)) :]
    try:
        actual = read_map_content(text)
    except DataError:
        return
    assert all(i in actual.neighbours[j] for i, row in enumerate(actual.neighbours) for j in row)


@pytest.mark.parametrize(
    "value",
    [
        PATH_MAP,
        {0: [1], 1.0: {0, 2.0}, "2": np.array([1])},
        ADJACENCY,
        ADJACENCY.tolist(),
        ADJACENCY.astype(bool),
        sparse.coo_matrix(ADJACENCY),
        np.diag(ADJACENCY.sum(axis=0)) - ADJACENCY,
        pd.DataFrame(ADJACENCY, columns=["0", "1", "2"]).iloc[:, [2, 0, 1]],
    ],
)
def test_equivalent_inputs_convert_to_equal_maps(value):
    assert convert_to_map(value) == PATH_MAP


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("map.bnd", "read_map"),
        ({}, "no regions"),
        ({"a": "b", "b": "a"}, "must be a list"),
        ({"a": ["c"]}, "not a key"),
        (np.triu(ADJACENCY), "not vice versa"),
        (ADJACENCY / 2, "no weights"),
        (np.where(ADJACENCY, np.nan, 0), "0 and 1"),
        (np.ones((2, 3)), "square"),
        (pd.DataFrame(ADJACENCY, list("abc"), list("abd")), "same regions"),
    ],
)
def test_invalid_map_raises_data_error(value, message):
    with pytest.raises(DataError, match=message):
        convert_to_map(value)


def test_numeric_labels_match_codes_with_leading_zeros():
    spatial_map = convert_to_map({"01001": [], "02": [], "2": [], "x": []})
    actual = spatial_map.find_region_indices([1001, 1001.0, "02", 2, "x", "y"])
    assert actual.tolist() == [0, 0, 1, 2, 3, -1]


@pytest.mark.parametrize("map_format", ["boundaries", "graph", "dict"])
@pytest.mark.parametrize(
    ("map_name", "data_name"),
    [
        ("7.0", 7),
        ("Mu\u0308nchen", "München"),
        ("St\xa0Helens ", "St Helens"),
        ("'s-Gravenhage", "'s-Gravenhage"),
    ],
)
def test_region_names_are_normalised_like_data_labels(
    read_map_content, map_format, map_name, data_name
):
    spatial_map = {
        "boundaries": read_map_content(
            format_square("a", 0, 0, enclosing_region=map_name) + format_square(map_name, -1, -1, 3)
        ),
        "graph": read_map_content(f"2\na\n1\n1\n{map_name}\n1\n0\n"),
        "dict": {"a": [map_name], map_name: ["a"]},
    }[map_format]
    data = pd.DataFrame({"t": [1, 2, 3], "r": [data_name, "a", data_name]})
    formula = parse_formula("Surv(t) ~ mrf(r, map=m)")
    design, training = build_design(formula, data, scope={"m": spatial_map})
    assert design.smooths[0].build_matrix(training.frame).indices.tolist() == [1, 0, 1]
