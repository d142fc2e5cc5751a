"""Plotting functions.

Each takes the arguments of the corresponding table function and `ax`, and returns Matplotlib axes.
Matplotlib is imported when the first plot is drawn.
"""

from bayessurv.plot.checks import brier, calibration, check, clusters
from bayessurv.plot.curves import baseline, contrast, cumulative_incidence, survival
from bayessurv.plot.selection import coefficients, inclusion, path
from bayessurv.plot.terms import effects, map

__all__ = [
    "baseline",
    "brier",
    "calibration",
    "check",
    "clusters",
    "coefficients",
    "contrast",
    "cumulative_incidence",
    "effects",
    "inclusion",
    "map",
    "path",
    "survival",
]
