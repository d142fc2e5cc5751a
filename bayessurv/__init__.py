"""Bayesian regularised survival regression."""

from bayessurv import datasets, plot, simulate
from bayessurv.analysis.diagnostics.criteria import compare, criteria
from bayessurv.analysis.diagnostics.loo_residuals import fit_index
from bayessurv.analysis.diagnostics.proportionality import check_ph
from bayessurv.analysis.diagnostics.residuals import residuals
from bayessurv.analysis.prediction.contrasts import contrast
from bayessurv.analysis.prediction.incidence import cumulative_incidence
from bayessurv.analysis.prediction.predict import baseline, predict
from bayessurv.analysis.scoring.score import score
from bayessurv.analysis.summary.effects import effect
from bayessurv.analysis.summary.fit_summary import summary
from bayessurv.analysis.summary.selection import select
from bayessurv.api.cross_validation import cross_validate
from bayessurv.api.paths import path
from bayessurv.backends.aft_gg.bayes_factor import bayes_factor
from bayessurv.backends.aft_gg.cluster_count import clusters
from bayessurv.backends.aft_gg.options import NGG
from bayessurv.backends.aft_pgm.options import PGM, Dirichlet
from bayessurv.backends.cox_fl.bayesx import regress
from bayessurv.backends.cox_fl.options import Piecewise, PSpline
from bayessurv.backends.registry import baftgg, baftpgm, bcoxfl, bcoxpl
from bayessurv.data.spatial_maps import read_map
from bayessurv.errors import ConvergenceWarning, DataError, DataWarning, FormulaError, PriorWarning
from bayessurv.storage.export import export
from bayessurv.storage.netcdf import load_fit, save_fit

__all__ = [
    "NGG",
    "PGM",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "Dirichlet",
    "FormulaError",
    "PSpline",
    "Piecewise",
    "PriorWarning",
    "baftgg",
    "baftpgm",
    "baseline",
    "bayes_factor",
    "bcoxfl",
    "bcoxpl",
    "check_ph",
    "clusters",
    "compare",
    "contrast",
    "criteria",
    "cross_validate",
    "cumulative_incidence",
    "datasets",
    "effect",
    "export",
    "fit_index",
    "load_fit",
    "path",
    "plot",
    "predict",
    "read_map",
    "regress",
    "residuals",
    "save_fit",
    "score",
    "select",
    "simulate",
    "summary",
]
