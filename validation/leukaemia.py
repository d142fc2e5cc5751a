"""District effects on leukaemia survival, against chapter 13 of Konrath (2013)."""

import numpy as np
import pandas as pd
from scipy.spatial import Delaunay

import bayessurv as bs
from validation.reporting import COX_PRIORS, THESIS_FITTERS, print_row

DEFAULT_SIZE = 2000
_SMOOTHS = " + ".join(
    f"ps({x}, a=0.001, b=0.001, knots='equidistant')" for x in ("age", "wbc", "tpi")
)


def build_district_adjacency(data):
    """Return the adjacency matrix of the districts.

    Two are adjacent if at least three edges of the residences' Delaunay triangulation join them.
    """
    vertex_districts = data["district"].to_numpy()[Delaunay(data[["xcoord", "ycoord"]]).simplices]
    edge_counts = pd.crosstab(
        vertex_districts.ravel(), np.roll(vertex_districts, 1, axis=1).ravel()
    )
    return edge_counts + edge_counts.T >= 6  # each edge lies on two triangles


def run_study(size, map_path=None):
    data, districts = bs.datasets.load("leukaemia"), range(1, 24)
    districts_map = bs.read_map(map_path) if map_path else build_district_adjacency(data)
    effect_coding = {f"d{j}": (data.district == j) * 1.0 - (data.district == 24) for j in districts}
    data, formula_prefix = (
        data.assign(**effect_coding),
        f"Surv(time, event) ~ flat(sex) + {_SMOOTHS} + ",
    )
    options = {"draws": size, "thin": 2, "seed": 1, "scope": {"m": districts_map}}

    def fit_model(model_name, term):
        return THESIS_FITTERS[model_name](formula_prefix + term.format("d1:d23"), data, **options)

    def fit_summary(model_name, term):
        return bs.summary(fit_model(model_name, term)).table

    def format_estimates(rows):
        return [f"{row.mean:.2f} ({row.sd:.2f})" for row in rows.itertuples()]

    spatial_term = "mrf(district, map=m, a=0.001, b=0.001)"
    spatial_effect = bs.effect(fit_model("pspline", spatial_term), "district")
    spatial_effect.index = spatial_effect["district"].astype(int)
    tuned_nmig = "nmig({}, v0=2.5e-5, a=5, b=25, aw=32, bw=64, scale=False)"
    cox, aft = fit_summary("pspline", COX_PRIORS["nmig"]), fit_summary("pgm", tuned_nmig)
    cells = {
        "Cox: lasso": format_estimates(
            fit_summary("pspline", COX_PRIORS["lasso"]).loc[list(effect_coding)]
        ),
        "Cox: mrf": format_estimates(spatial_effect.loc[districts]),
        "Cox: inclusion": cox["inclusion"][list(effect_coding)].map("{:.2f}".format),
        "AFT: inclusion": aft["inclusion"][list(effect_coding)].map("{:.2f}".format),
    }
    print_row("District", *cells, header=True)
    for row in zip(districts, *cells.values(), strict=True):
        print_row(*row)
