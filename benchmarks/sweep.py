"""Measure the wall time of every term, censoring type and post-fit function at two data sizes."""

import argparse
import re
import warnings
from functools import cache, partial

import matplotlib.pyplot as plt
import numpy as np

import bayessurv as bs
from benchmarks.harness import measure_wall_time, print_environment, print_header, print_row
from benchmarks.workloads import simulate_exponential_data

FITTERS = ["bcoxpl", "bcoxfl", "baftpgm", "baftgg"]
COX_FITTERS = FITTERS[:2]
TIMES = np.linspace(0.05, 2, 40)
RING_MAP = {k: [(k - 1) % 30, (k + 1) % 30] for k in range(30)}
RIGHT_CENSORED = "Surv(time, event) ~ "

# Formula, the functions that take it, and keyword arguments.
MODELS = [
    *[
        (RIGHT_CENSORED + term, FITTERS, {})
        for term in [
            "x1 + x2 * arm",
            "flat(x1, x2)",
            "ridge(x1:x20)",
            "lasso(x1:x20)",
            "lasso(x1:x20, adaptive=True)",
            "lasso(x1:x10, x11:x20, group=True)",
            "nmig(x1:x20)",
            "horseshoe(x1:x20)",
            "enet(x1:x20)",
            "ps(x1)",
            "ps(x1, by=arm)",
            "rw(region)",
            "te(x1, x2)",
            "x1 + (1 | centre)",
            "(x1 | centre)",
            "mrf(region, map=RING_MAP)",
            "x1 + offset(0.1 * x2)",
        ]
    ],
    (RIGHT_CENSORED + "tv(x1)", COX_FITTERS, {}),
    (RIGHT_CENSORED + "x1 + strata(arm)", COX_FITTERS, {}),
    (RIGHT_CENSORED + "x1", FITTERS[:3], {"weights": "weight"}),
    (RIGHT_CENSORED + "x1", ["bcoxpl"], {"ties": "breslow"}),
    *[(RIGHT_CENSORED + "x1", ["bcoxfl"], {"baseline": kind}) for kind in ("piecewise", "weibull")],
    *[(RIGHT_CENSORED + "x1", ["baftpgm"], {"error": kind}) for kind in ("gaussian", "dirichlet")],
    ("Surv(start, time, event) ~ x1", FITTERS[:3], {}),
    ("Surv(time, event, type='left') ~ x1", FITTERS[1:], {}),
    ("Surv(lo, hi, type='interval2') ~ x1", FITTERS[1:], {}),
]
POST_FIT_FORMULA = RIGHT_CENSORED + "arm + ps(x1) + nmig(x2:x20)"
REFIT_FORMULA = RIGHT_CENSORED + "lasso(x1:x20)"


@cache
def simulate_data(row_count):
    data = simulate_exponential_data(row_count, np.resize([0.5, -0.3, 0, 0, 0], 20), seed=7)
    rng = np.random.default_rng(8)
    return data.assign(
        arm=rng.choice(["a", "b"], row_count),
        centre=rng.integers(0, row_count // 10, row_count),
        region=rng.integers(0, 30, row_count),
        weight=rng.integers(1, 4, row_count),
        cause=data.event * rng.integers(1, 3, row_count),
        start=data.time * rng.uniform(-1, 0.5, row_count).clip(0),
        lo=data.time * np.where(data.event, rng.uniform(0.5, 1, row_count), 1),
        hi=(data.time * rng.uniform(1, 1.5, row_count)).where(data.event == 1),
    )


def fit_model(fitter, formula, settings, row_count):
    return getattr(bs, fitter)(
        formula, simulate_data(row_count), seed=1, progressbar=False, **settings
    )


def build_post_fit_calls(fitter, settings):
    """Return the post-fit functions to time, by name. Each takes a fit and its data."""
    function = getattr(bs, fitter)

    def compute_incidence(fit, data):
        fits = {
            k: fit_model(fitter, f"Surv(time, cause == {k}) ~ x1", settings, len(data))
            for k in (1, 2)
        }
        return bs.cumulative_incidence(fits, data.head(100), TIMES)

    curve_kinds = ["survival", "hazard", "cumhaz", "density", "rmst"]
    residual_kinds = ["martingale", "deviance", "coxsnell"]
    arms = {"arm": ["a", "b"]}
    common_calls = {
        "summary": lambda fit, data: str(bs.summary(fit)),
        **{f"predict {k}": partial(bs.predict, kind=k, times=TIMES) for k in curve_kinds},
        "predict quantile": partial(bs.predict, kind="quantile", q=0.5),
        "predict lp": partial(bs.predict, kind="lp"),
        "effect": lambda fit, data: bs.effect(fit, "x1"),
        "baseline": lambda fit, data: bs.baseline(fit, kind="survival", times=TIMES),
        "contrast": lambda fit, data: bs.contrast(fit, arms, kind="rmst", times=[1.0]),
        "cumulative_incidence, with two fits": compute_incidence,
        "select": lambda fit, data: bs.select(fit, rule="ind"),
        "score": partial(bs.score, times=TIMES),
        "criteria": lambda fit, data: bs.criteria(fit),
        "compare": lambda fit, data: bs.compare({"a": fit, "b": fit}),
        **{
            f"residuals {k}": lambda fit, data, k=k: bs.residuals(fit, kind=k)
            for k in residual_kinds
        },
        "export": lambda fit, data: bs.export(fit),
        "path": lambda fit, data: bs.path(function, REFIT_FORMULA, data, seed=1, **settings),
        "cross_validate": lambda fit, data: bs.cross_validate(
            function, REFIT_FORMULA, data, seed=1, **settings
        ),
        "plot.survival": lambda fit, data: bs.plot.survival(fit, data.head(3)),
        "plot.contrast": lambda fit, data: bs.plot.contrast(
            fit, arms, kind="survival", times=TIMES
        ),
        "plot.brier": lambda fit, data: bs.plot.brier(fit, data, times=TIMES),
        "plot.calibration": lambda fit, data: bs.plot.calibration(fit, data, times=[1.0]),
        **{
            f"plot.{k}": lambda fit, data, k=k: getattr(bs.plot, k)(fit)
            for k in ("effects", "baseline", "coefficients", "inclusion", "check")
        },
    }
    if fitter in COX_FITTERS:
        return common_calls | {
            "residuals schoenfeld": lambda fit, data: bs.residuals(fit, kind="schoenfeld"),
            "check_ph": lambda fit, data: bs.check_ph(fit),
        }
    if fitter == "baftgg":
        return common_calls | {
            "clusters": lambda fit, data: bs.clusters(fit),
            "fit_index": lambda fit, data: bs.fit_index(fit),
            "bayes_factor": lambda fit, data: bs.bayes_factor(
                data.time[data.event == 1], error=bs.NGG()
            ),
        }
    return common_calls


def generate_cases(fitter, settings):
    """Yield (label, prepare) pairs, where `prepare(row_count)` returns the function to time."""
    for formula, fitters, options in MODELS:
        if fitter in fitters:
            label = formula.removeprefix(RIGHT_CENSORED) + "".join(
                f", {k}={v}" for k, v in options.items()
            )
            yield label, partial(partial, fit_model, fitter, formula, settings | options)
    get_fit = cache(partial(fit_model, fitter, POST_FIT_FORMULA, settings))
    for label, call in build_post_fit_calls(fitter, settings).items():
        yield (
            label,
            lambda row_count, call=call: partial(
                call, get_fit(row_count), simulate_data(row_count)
            ),
        )


def measure_case(prepare, sizes):
    """Return the seconds at each of `sizes`, their ratio, and the warning categories."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        prepare(sizes[0])()  # compiles
        seconds = [measure_wall_time(prepare(row_count))[0] for row_count in sizes]
    plt.close("all")
    return (
        *seconds,
        seconds[1] / seconds[0],
        ", ".join({warning.category.__name__ for warning in caught}),
    )


def main():
    parser = argparse.ArgumentParser("python -m benchmarks sweep", description=__doc__)
    parser.add_argument("--fitters", nargs="+", choices=FITTERS, default=FITTERS)
    parser.add_argument("--sizes", nargs=2, type=int, default=[500, 5000], help="rows")
    parser.add_argument("--only", default="", help="a regular expression for the cases to run")
    parser.add_argument("--draws", type=int, help="a fixed number of draws per chain")
    parser.add_argument("--tune", type=int)
    options = parser.parse_args()

    plt.switch_backend("Agg")
    print_environment()
    columns = [f"Seconds, n = {row_count:,}" for row_count in options.sizes]
    print_header("Sweep", "Function", "Case", *columns, "Ratio", "Warnings")
    failed = False
    for fitter in options.fitters:
        for label, prepare in generate_cases(
            fitter, {"draws": options.draws, "tune": options.tune}
        ):
            if not re.search(options.only, label):
                continue
            try:
                cells = measure_case(prepare, options.sizes)
            except Exception as error:  # report the failure and continue with the other cases
                failed, cells = True, ["", "", "", f"FAILED: {error!r:.150}"]
            print_row(fitter, f"`{label}`", *cells)
    return int(failed)
