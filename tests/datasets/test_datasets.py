import pytest

import bayessurv as bs

# Row count, column count, event query and event count, as reported by R.
EXPECTED = {
    "cgd": (203, 16, "status == 1", 76),
    "flchain": (7874, 11, "death == 1", 2169),
    "gbsg": (686, 11, "status == 1", 299),
    "heart": (172, 8, "event == 1", 75),
    "kidney": (76, 7, "status == 1", 58),
    "leukaemia": (1043, 9, "event == 1", 879),
    "lung": (228, 10, "status == 2", 165),
    "mgus2": (1384, 11, "death == 1", 963),
    "nki70": (144, 77, "event == 1", 48),
    "pbc": (418, 20, "status == 2", 161),
    "veteran": (137, 8, "status == 1", 128),
}


@pytest.mark.parametrize("name", bs.datasets.catalogue().index)
def test_dataset_has_expected_counts_source_and_licence(name):
    row_count, column_count, event_query, event_count = EXPECTED[name]
    frame = bs.datasets.load(name)
    assert frame.shape == (row_count, column_count)
    assert len(frame.query(event_query)) == event_count
    assert frame.attrs["source"] and "GPL" in frame.attrs["licence"]


def test_pbc_complete_cases_match_published_counts():
    complete = bs.datasets.load("pbc").dropna()
    assert (len(complete), (complete.status == 2).sum()) == (276, 111)


@pytest.mark.parametrize("name", ["PBC", "../pbc", None, ["pbc"]])
def test_unknown_name_error_lists_available_datasets(name):
    with pytest.raises(bs.DataError, match=r"no data set .* Choose from: cgd, flchain"):
        bs.datasets.load(name)
