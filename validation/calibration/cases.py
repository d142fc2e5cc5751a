"""The models that are calibrated: every prior in every backend, and every kind of data."""

from bayessurv.backends.aft_gg.options import NGG
from bayessurv.backends.aft_pgm.options import PGM, PGM_UPDATES, Dirichlet
from bayessurv.backends.cox_fl.options import Piecewise, PSpline
from validation.calibration.data import CENSORING_TYPES
from validation.calibration.experiment import Case

# Hyperpriors are proper and moderate: half of the draws of InvGamma(0.001, 0.001) overflow.
_GROUP_ARGS = "x1:x3, x4:x5, x6, group=True"
_NMIG_ARGS = "v0=0.001, a=5, b=2, aw=2, bw=2"
PRIORS = {
    "plain": "x1 * x2 + normal(x3, mean=0.3, sd=0.4) + offset(o)",
    "ridge": "x7 + ridge(x1:x6)",
    "lasso": "x7 + lasso(x1:x6)",
    "enet": "x7 + enet(x1:x6)",
    "nmig": f"x7 + nmig(x1:x6, {_NMIG_ARGS})",
    "default nmig": "nmig(x1:x4)",
    "horseshoe": "x7 + horseshoe(x1:x6, expected=2)",
    "adaptive": "ridge(x1:x3, adaptive=True) + lasso(x4:x6, adaptive=True)",
    "adaptive enet, nmig": (
        f"enet(x1:x3, adaptive=True) + nmig(x4:x6, adaptive=True, {_NMIG_ARGS})"
    ),
    "group ridge, lasso": f"ridge(x7:x9, x10:x11, group=True) + lasso({_GROUP_ARGS})",
    "group enet, nmig": (f"enet(x7:x9, x10:x11, group=True) + nmig({_GROUP_ARGS}, {_NMIG_ARGS})"),
    "group horseshoe": f"horseshoe({_GROUP_ARGS}, expected=1)",
    "fixed": (
        f"lasso(x1:x3, shrinkage=3) + nmig(x4:x6, shrinkage=0.3, {_NMIG_ARGS.split(', aw')[0]})"
    ),
    # With more columns than rows, the engine moves a term's scale together with its coefficients.
    "wide ridge": "x80 + ridge(x1:x70)",
    "wide lasso": "x80 + lasso(x1:x70)",
    "wide nmig": "x80 + nmig(x1:x70, a=5, b=2)",
    "wide horseshoe": "x80 + horseshoe(x1:x70, expected=3)",
    # With over 10 columns, the defaults have a dense component.
    "dense nmig": "x80 + nmig(x1:x30)",
    "dense horseshoe": "x80 + horseshoe(x1:x30)",
    "wide dense nmig": "x80 + nmig(x1:x70)",
    "wide dense horseshoe": "x80 + horseshoe(x1:x70)",
    "ps": "x1 + ps(marker, a=3, b=0.005) + ps(u, k=8, order=1, by=x2, a=3, b=0.2)",
    "te": "x1 + te(marker, u, a=3, b=0.2)",
    "rw, mrf": "x1 + rw(visit, a=3, b=0.3) + mrf(g, map=ring, a=3, b=0.5)",
    "frailty": "x1 + (x2 | g) + random(visit, a=3, b=0.5)",
}
_SPLINE, _PGM = PSpline(k=10, a=3, b=0.1), PGM()
_COARSE_GRID = {"knots": 13, "limit": 3, "sd": 0.35, "a": 3, "b": 0.1}
_MODELS = {"cox_pl": None, "cox_fl": _SPLINE, "aft_pgm": PGM(**_COARSE_GRID)}
_BASELINES = {"pspline": PSpline(), "piecewise": Piecewise([0.4, 0.8, 1.3]), "weibull": "weibull"}
_BASE_TERMS = "x1 + lasso(x2:x4)"
_TV_TERMS = "x1 + tv(x2, k=8, a=3, b=0.2) + tv(x3, k=6, order=1, a=3, b=0.2) + strata(s)"


def _choose_thinning(prior_name):
    """Return the thinning interval. Autocorrelation makes a correct sampler's ranks U-shaped."""
    return 30 if any(word in prior_name for word in ("horseshoe", "wide", "dense")) else 10


CASES = {
    f"{backend} {name}": Case(backend, terms, model=model, thin=_choose_thinning(name))
    for backend, model in _MODELS.items()
    for name, terms in PRIORS.items()
}
CASES["cox_pl entry, strata"] = Case("cox_pl", f"{_BASE_TERMS} + strata(s)", "entry")
CASES["cox_pl tv"] = Case("cox_pl", "x1 + tv(x2, a=3, b=0.02)")
CASES["cox_pl tv, entry, strata"] = Case("cox_pl", _TV_TERMS, "entry")
CASES["cox_fl tv"] = Case("cox_fl", "x1 + tv(x2, a=3, b=0.02)", model=_SPLINE)
CASES["cox_fl tv, mixed, strata"] = Case("cox_fl", _TV_TERMS, "mixed", "weibull")
CASES["cox_fl equidistant knots"] = Case(
    "cox_fl",
    "x1 + ps(z, k=10, a=3, b=0.2, knots='equidistant')",
    model=PSpline(k=10, a=3, b=0.1, knots="equidistant"),
)
for kind in CENSORING_TYPES:
    terms = _BASE_TERMS + " + strata(s)" * (kind == "mixed")
    for name, baseline in _BASELINES.items():
        CASES[f"cox_fl {name}, {kind}"] = Case("cox_fl", terms, kind, baseline)
    for name, error in {"gaussian": "gaussian", "pgm": _PGM}.items():
        CASES[f"aft_pgm {name}, {kind}"] = Case("aft_pgm", terms, kind, error)
CASES["aft_pgm pgm, frailty, horseshoe"] = Case(
    "aft_pgm", "horseshoe(x1:x6, expected=2) + (1 | g)", model=_PGM, thin=30
)
CASES["aft_pgm scaled"] = Case(
    "aft_pgm", f"{_BASE_TERMS} + ps(z, a=3, b=0.1)", model=_PGM, scaled=True
)
CASES["aft_pgm dirichlet, left"] = Case("aft_pgm", _BASE_TERMS, "left", Dirichlet(), thin=40)
for update in PGM_UPDATES:
    error = PGM(**_COARSE_GRID, update=update)
    CASES[f"aft_pgm {update}, left"] = Case("aft_pgm", _BASE_TERMS, "left", error, thin=20)

# Shapes near 0, which omega1 = 1 allows, give times below the smallest double.
_NGG = NGG(sigma_prior=(2, 10), omega=(3, 1))
for name, terms in PRIORS.items():
    CASES[f"aft_gg {name}"] = Case("aft_gg", terms, model=_NGG, thin=30)
for kind, error in {
    "right": NGG(0.4, eta=1, omega=(3, 4), center=False, gamma1=0.5, gamma2=0.7),
    "left": NGG(0, mass=(3, 2), omega=(3, 2)),
    "interval": NGG(sigma_prior=(2, 10)),
}.items():
    CASES[f"aft_gg {kind} censoring"] = Case("aft_gg", _BASE_TERMS, kind, error, thin=30)
CASES["aft_gg default"] = Case("aft_gg", _BASE_TERMS, "interval", None, thin=30)
