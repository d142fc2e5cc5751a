"""Sample the workloads through the public interface of bayessurv."""

import time
import warnings
from functools import partial

import numpy as np

import bayessurv as bs
from benchmarks.workloads import NMIG


def build_fitter(workload):
    """Return a fitting function bound to `workload`, which takes the sampler options."""
    options = {
        "flat": "",
        "lasso": ", a={}, b={}, scale=False".format(*workload.lasso_hyperprior),
        "nmig": ", v0={v0}, v1={v1}, a={a}, b={b}, aw=1, bw=1, scale=False".format(**NMIG),
    }[workload.prior]
    terms = [f"{workload.prior}({', '.join(workload.linear)}{options})"]
    terms += [
        f"ps({column}, k=22, a=0.001, b=0.001, knots='equidistant')" for column in workload.splines
    ]
    terms += [f"random({workload.group}, a=0.001, b=0.001)"] if workload.group else []
    formula_and_data = "Surv(time, event) ~ " + " + ".join(terms), workload.data
    if workload.likelihood == "pl":
        return partial(bs.bcoxpl, *formula_and_data, ties="breslow")
    if workload.likelihood == "fl":
        baseline = bs.PSpline(k=22, a=0.001, b=0.001, knots="equidistant")
        return partial(bs.bcoxfl, *formula_and_data, baseline=baseline)
    return partial(bs.baftpgm, *formula_and_data, error=bs.PGM(a=1, b=0.01))


def compile_fitter(fitter):
    """Run `fitter` briefly to import and compile or load its code; return the CPU seconds."""
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        fitter(chains=1, draws=10, tune=10, seed=1, progressbar=False)
    return time.process_time() - start


def measure_fit(fitter, **settings):
    """Return the fit and its CPU time after compilation, including parsing and diagnostics."""
    compile_seconds = compile_fitter(fitter)
    start = time.process_time()
    result = fitter(cores=1, progressbar=False, log_likelihood=False, **settings)
    return result, {"cpu_s": time.process_time() - start, "compile_s": compile_seconds}


def sample_workload(workload, **settings):
    result, cost = measure_fit(build_fitter(workload), **settings)
    return extract_named_draws(workload, result), cost


def extract_named_draws(workload, fit):
    """Return arrays of shape (chain, draw), named as in the reference summaries."""
    posterior, draws_by_name = fit.posterior, {}

    def add_draws(names, array):
        draws_by_name.update(zip(names, np.moveaxis(np.asarray(array, float), -1, 0), strict=True))

    add_draws([f"beta[{x}]" for x in workload.linear], posterior["beta"].sel(coef=workload.linear))
    for column in workload.splines:
        names, points = workload.compute_curve_points(column)
        add_draws(names, bs.effect(fit, column, at=points, draws=True))
    if workload.group:
        levels = np.unique(workload.data[workload.group])
        add_draws(
            [f"b[{workload.group}={k}]" for k in levels],
            bs.effect(fit, workload.group, at=levels, draws=True),
        )
    if workload.likelihood == "fl":
        names, points = workload.compute_baseline_points()
        add_draws(names, np.log(bs.baseline(fit, kind="hazard", times=points, draws=True)))
    if workload.prior != "flat":
        add_draws(
            ["log_lambda" if workload.prior == "lasso" else "log_omega"],
            np.log(posterior["shrinkage"]),
        )
    if workload.prior == "nmig":
        add_draws(
            [f"incl[{x}]" for x in workload.linear],
            posterior["included"].sel(nmig_coef=workload.linear),
        )
    if "tau2" in posterior:
        add_draws(
            [f"log_tau2[{column}]" for column in posterior["smooth"].values],
            np.log(posterior["tau2"]),
        )
    if workload.likelihood == "pgm":
        draws_by_name.update(
            error_mean=posterior["intercept"].values, error_sd=posterior["sigma"].values
        )
    return draws_by_name
