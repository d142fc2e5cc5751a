# %% [markdown]
# # Frailty and maps
#
# Does survival with acute myeloid leukaemia depend on where a patient lives? Henderson, Shimakura
# and Gorst (2002) asked this of 1,043 adults in 24 districts of north-west England.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.spatial import ConvexHull, Voronoi

import bayessurv as bs

leukaemia = bs.datasets.load("leukaemia")
base_formula = "Surv(time, event) ~ age + sex + log1p(wbc) + tpi"

# %% [markdown]
# ## A frailty for each district
#
# We adjust for age, sex, the white cell count and the Townsend index of deprivation. The term
# `(1 | district)` adds a normal random effect for each district to the log hazard. Districts with
# few patients are shrunk towards the mean (partial pooling), so that sampling noise does not give
# them extreme estimates.

# %%
frailty = bs.bcoxpl(base_formula + " + (1 | district)", leukaemia, seed=1)
sd_draws = np.sqrt(frailty.posterior["tau2"].sel(smooth="district"))
sd_quantiles = np.quantile(sd_draws, [0.025, 0.5, 0.975])
print("sd between districts (2.5%, 50%, 97.5%):", sd_quantiles.round(2))
bs.plot.effects(frailty, "district", exp=True)
plt.show()

# %% [markdown]
# The districts differ modestly: a standard deviation near 0.2 puts a typical district's hazard
# about 20% above or below the average. Few individual districts are distinguishable from the rest.
#
# ## A map
#
# Neighbouring districts may be similar, and the Markov random field `mrf` smooths their effects
# towards each other. It takes a dict of neighbours, an adjacency matrix, or a BayesX boundary file,
# which also provides the polygons for plotting.
#
# These data include the coordinates of the patients' homes but no boundaries, so we construct a
# schematic map: each district is the Voronoi cell around the centroid of its homes. If you have a
# boundary file, only the last line is needed.

# %%
homes = leukaemia[["xcoord", "ycoord"]]
centres = homes.groupby(leukaemia["district"]).mean()
points = centres.to_numpy()
# Mirror images in the edges of the homes' convex hull close the outer districts.
mirrored = [
    points - 2 * np.outer(points @ edge[:2] + edge[2], edge[:2])
    for edge in ConvexHull(homes).equations
]
cells = Voronoi(np.vstack([points, *mirrored]))

lines = []
for district, cell in zip(centres.index, cells.point_region, strict=False):
    outline = cells.vertices[cells.regions[cell]]
    lines += [f'"{district}",{len(outline)}', *(f"{x},{y}" for x, y in outline)]
Path("districts.bnd").write_text("\n".join(lines))

districts = bs.read_map("districts.bnd")

# %% [markdown]
# Districts that share a border are neighbours. The coordinates also allow a model with no districts
# at all, the smooth surface `te(xcoord, ycoord)`.

# %%
field = bs.bcoxpl(base_formula + " + mrf(district, map=districts)", leukaemia, seed=1)
surface = bs.bcoxpl(base_formula + " + te(xcoord, ycoord)", leukaemia, seed=1)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
bs.plot.map(field, exp=True, ax=left)
bs.plot.effects(surface, exp=True, ax=right).set_aspect("equal")
plt.show()

# %% [markdown]
# Red indicates a hazard above the regional average, adjusted for the covariates. Both models find a
# low hazard in the west and a high one in the north-east. Each panel has its own colour scale. The
# surface is blank far from any home, and is most uncertain at its edges.
#
# ## Does location matter?
#
# By DIC, where lower is better, all three models with a location effect improve on the model
# without one. The surface is the best of them, but only by a few units.

# %%
fits = {
    "no location": bs.bcoxpl(base_formula, leukaemia, seed=1),
    "frailty": frailty,
    "map": field,
    "surface": surface,
}
print(bs.compare(fits)[["dic", "p_dic", "difference"]].round(1))

# %% [markdown]
# To show what this variation means for a patient, we predict the probability of surviving one year
# in the best district, in the worst, and in a new district without data.

# %%
ranked = bs.effect(frailty, "district").sort_values("mean")["district"]
typical = {"age": 60, "sex": 0, "wbc": 10, "tpi": 0}
patients = pd.DataFrame(
    typical | {"district": [ranked.iloc[0], ranked.iloc[-1], "elsewhere"]}, ["best", "worst", "new"]
)
print(bs.predict(frailty, patients, times=365).round(2))
