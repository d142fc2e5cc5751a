"""Plots of smooth, time-varying, random and spatial terms, compared with `effect`."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import interpn
from scipy.spatial.distance import cdist

import bayessurv as bs
from bayessurv.data.spatial_maps import SpatialMap
from tests.plot.artists import (
    assert_band,
    assert_curves,
    assert_error_bars,
    assert_line,
    get_legend_labels,
    get_texts,
    render_axes,
)

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

# Region k is the unit square whose lower left corner is (k, 0).
SQUARES = tuple((((k, 0), (k + 1, 0), (k + 1, 1), (k, 1)),) for k in range(3))
SCOPE = {"squares": SpatialMap(("0", "1", "2"), ((1,), (0, 2), (1,)), SQUARES)}


@pytest.fixture(scope="module")
def data(simulate_exponential):
    index = np.arange(200)
    return simulate_exponential(200).assign(r=index % 3, g=index % 40, u=index % 11, v=index % 13)


@pytest.fixture(scope="module")
def smooth_fit(data, short_run_options):
    terms = "ps(x) + ps(noise, by=C(z)) + te(u, v) + tv(I(u > 5)) + (1 | g) + mrf(r, map=squares)"
    options = short_run_options | {"draws": 50, "tune": 50}
    return bs.bcoxpl(f"Surv(t, d) ~ {terms}", data, scope=SCOPE, **options)


@pytest.fixture(scope="module")
def spatial_fit(data, short_run_options):
    """The hazard is high in region 0 and low in region 2."""
    data = data.assign(t=data.t * np.exp(data.r))
    return bs.bcoxpl("Surv(t, d) ~ x + mrf(r, map=squares)", data, scope=SCOPE, **short_run_options)


def compute_expected_effect(fit, term, exp=False, **options):
    """Return the effect table. The plots show a ratio at its geometric mean."""
    table = bs.effect(fit, term, exp=exp, **options)
    return table.assign(mean=np.exp(bs.effect(fit, term, **options)["mean"])) if exp else table


def get_region_indices(polygons):
    """Identify each polygon by its vertices."""
    vertices = [path.vertices[:4] for path in polygons.get_paths()]
    indices = [int(corners[0, 0]) for corners in vertices]
    assert_array_equal(vertices, [SQUARES[index][0] for index in indices])
    return indices


def test_effects_has_one_panel_per_term(smooth_fit):
    panels = bs.plot.effects(smooth_fit, exp=True)
    panels[0].figure.canvas.draw()
    assert len(panels) == 6
    expected = compute_expected_effect(smooth_fit, "x", exp=True)
    assert_line(panels[0].lines[0], expected["x"], expected["mean"])
    expected = compute_expected_effect(smooth_fit, "r", exp=True)
    assert_allclose(panels[-1].collections[0].get_array(), expected["mean"])
    assert len(bs.plot.effects(bs.export(smooth_fit))) >= 4


@pytest.mark.parametrize(
    ("term", "options"),
    [("x", {"ref": 0}), ("x", {"exp": True, "level": 0.8}), ("tv(I(u > 5))", {})],
    ids=["reference", "ratio", "time-varying"],
)
def test_curve_and_both_bands_match_effect(smooth_fit, term, options):
    ax = render_axes(bs.plot.effects(smooth_fit, term, **options))
    table = compute_expected_effect(smooth_fit, term, **options)
    x = table.columns[0]
    assert_band(ax.collections[0], table[x], table.simultaneous_lower, table.simultaneous_upper)
    assert_curves(ax.lines[:1], ax.collections[1:2], [table], x)
    assert_allclose(ax.lines[1].get_ydata(), float("exp" in options))


def test_rug_marks_training_values_in_plotted_range(smooth_fit, data):
    rug = bs.plot.effects(smooth_fit, "x", at=[-1, 0, 1]).collections[-1]
    expected = np.sort(data.x[data.x.between(-1, 1)])
    assert_allclose(np.array(rug.get_segments())[..., 0], np.column_stack([expected, expected]))


def test_factor_by_curves_are_restricted_to_range_of_their_level(smooth_fit, data):
    ax, table = render_axes(bs.plot.effects(smooth_fit, "noise")), bs.effect(smooth_fit, "noise")
    expected = [
        table[(table.iloc[:, 1] == level) & table.noise.between(values.min(), values.max())]
        for level, values in data.groupby("z")["noise"]
    ]
    assert sum(map(len, expected)) < len(table)
    assert_curves(ax.lines[:-1], ax.collections[:-1], expected, "noise")
    assert get_legend_labels(ax) == ["0", "1"]


@pytest.mark.parametrize("at", [None, [3, 7, 11, 20]], ids=["all levels", "labelled levels"])
def test_random_effects_are_sorted_and_have_error_bars(smooth_fit, at):
    ax = render_axes(bs.plot.effects(smooth_fit, "g", at))
    table = bs.effect(smooth_fit, "g", at).sort_values("mean")
    positions = np.arange(len(table)) + 1
    assert_line(ax.lines[0], positions, table["mean"])
    assert_error_bars(ax.collections[0], positions, table["lower"], table["upper"])
    if at is not None:
        assert_array_equal(ax.get_xticks(), positions)
        assert get_texts(ax.get_xticklabels()) == table["g"].astype(str).tolist()


def test_surface_matches_effect_and_masks_cells_far_from_data(data, short_run_options):
    fit = bs.bcoxpl("Surv(t, d) ~ te(x, noise)", data, **short_run_options)
    mesh, contours = render_axes(bs.plot.effects(fit)).collections
    table = bs.effect(fit, "x").sort_values(["noise", "x"])
    points, observed = table[["x", "noise"]].to_numpy(), data[["x", "noise"]].to_numpy()
    corners = np.asarray(mesh.get_coordinates())
    assert_allclose(((corners[:-1, :-1] + corners[1:, 1:]) / 2).reshape(-1, 2), points, atol=1e-9)
    ranges = np.ptp(observed, axis=0)
    is_distant = cdist(points / ranges, observed / ranges).min(axis=1) > 0.12
    assert is_distant.any()
    assert_allclose(mesh.get_array().filled(np.nan).ravel(), table["mean"].mask(is_distant))

    # Use the median, because vertices at labels and at masked corners are not on cell edges.
    grid = table.pivot(index="x", columns="noise", values="mean")
    vertices = [path.vertices for path in contours.get_paths()]
    axes = grid.index.to_numpy(), grid.columns.to_numpy()
    values = interpn(axes, grid.to_numpy(), np.concatenate(vertices), bounds_error=False)
    levels = np.repeat(contours.levels, [len(level_vertices) for level_vertices in vertices])
    assert np.nanmedian(np.abs(values - levels)) < 1e-9


def test_surface_at_requested_points_matches_effect(smooth_fit):
    at = {"u": [1, 5, 9], "v": [10, 2, 6]}
    points = render_axes(bs.plot.effects(smooth_fit, "v", at)).collections[0]
    table = bs.effect(smooth_fit, "v", at)
    assert_allclose(points.get_offsets(), table[["u", "v"]])
    assert_allclose(points.get_array(), table["mean"])


def test_map_selects_spatial_term_among_other_terms(smooth_fit):
    actual = bs.plot.map(smooth_fit).collections[0].get_array()
    assert_allclose(actual, bs.effect(smooth_fit, "r")["mean"])


def test_effects_draws_spatial_term_as_map(spatial_fit):
    regions = bs.plot.effects(spatial_fit).collections[0]
    expected = bs.effect(spatial_fit, "r").set_index("r")["mean"]
    assert_allclose(regions.get_array(), expected.loc[get_region_indices(regions)])


@pytest.mark.parametrize(
    ("statistic", "exp"), [("mean", False), ("mean", True), ("upper", False), ("sd", False)]
)
def test_map_colours_and_outlines_match_effect(spatial_fit, statistic, exp):
    ax = bs.plot.map(spatial_fit, exp=exp, statistic=statistic)
    ax.figure.canvas.draw()
    regions, outlines = ax.collections
    table = compute_expected_effect(spatial_fit, "r", exp).set_index("r")
    values = table.loc[get_region_indices(regions), statistic].to_numpy()
    assert len(values) == 3
    assert_allclose(regions.get_array(), values)
    if statistic == "sd":
        expected_colours = plt.get_cmap("viridis")(values / values.max())
    else:  # the null effect is at the centre of the diverging colour map
        effects = np.log(values) if exp else values
        expected_colours = plt.get_cmap("RdBu_r")((1 + effects / np.abs(effects).max()) / 2)
    assert_allclose(regions.get_facecolor(), expected_colours)
    excludes_null = (table["lower"] > float(exp)) | (table["upper"] < float(exp))
    assert get_region_indices(outlines) == table.index[excludes_null].tolist() == [0, 2]
