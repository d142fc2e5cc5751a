"""Shared by the reproduction studies: the models of Konrath (2013), short fits and tables."""

import warnings
from functools import partial

import numpy as np

import bayessurv as bs

VAGUE_HYPERPRIOR = "a=0.01, b=0.01"
COX_PRIORS = {
    "flat": "ridge({}, shrinkage=1e-6, scale=False)",  # select() never drops a column of flat()
    "lasso": f"lasso({{}}, {VAGUE_HYPERPRIOR}, scale=False)",
    "ridge": f"ridge({{}}, {VAGUE_HYPERPRIOR}, scale=False)",
    "nmig": "nmig({}, v0=2.5e-5, a=5, b=25, aw=1, bw=1, scale=False)",
}
THESIS_PGM = {"knots": 21, "sd": 0.25}
THESIS_FITTERS = {
    "partial": partial(bs.bcoxpl, ties="breslow"),
    "pspline": partial(bs.bcoxfl, baseline=bs.PSpline(k=22, a=0.001, b=0.001, knots="equidistant")),
    "weibull": partial(bs.bcoxfl, baseline="weibull"),
    "gaussian": partial(bs.baftpgm, error="gaussian"),
    "pgm": partial(bs.baftpgm, error=bs.PGM(**THESIS_PGM)),
}


def fit_short_chain(function, formula, data, seed, **options):
    """Fit one short chain, whose Monte Carlo error is small relative to the simulation error."""
    options = {"chains": 1, "draws": 2000, "log_likelihood": False, "progressbar": False} | options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bs.ConvergenceWarning)
        return function(formula, data, seed=seed, **options)


def count_correct_selections(fit, data, rules):
    """Return (true positives, true negatives, exact model recovered) for each of `rules`."""
    is_nonzero = bs.simulate.truth(data).beta != 0
    counts = {}
    for rule in rules:
        selected = bs.select(fit, rule)["selected"][is_nonzero.index]
        counts[rule] = (
            (selected & is_nonzero).sum(),
            (~selected & ~is_nonzero).sum(),
            (selected == is_nonzero).all(),
        )
    return counts


def simulate_selection_counts(simulate_data, design, fitter, term, rules, size, **options):
    """Fit `term` to `size` data sets of `design`, and return the selection counts by rule.

    Each array has shape (3, `size`), with rows in the order of `count_correct_selections`.
    """
    counts = []
    for seed in range(size):
        data = simulate_data(design, seed=1000 * seed + design)
        fit = fit_short_chain(fitter, f"Surv(time, event) ~ {term}", data, seed, **options)
        counts.append(count_correct_selections(fit, data, rules))
    return {rule: np.array([result[rule] for result in counts], float).T for rule in rules}


def get_selection_rules(prior):
    return ("std", "cri", "ind") if prior == "nmig" else ("std", "cri")


def print_row(*cells, header=False):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def format_mean_with_error(values, digits=2):
    """Format the mean of `values` over data sets, with its standard error."""
    standard_error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return f"{np.mean(values):.{digits}f} ± {standard_error:.{digits}f}"


def format_comparison(values, published, digits=2, step=1.0):
    """Format the mean of `values` and the `published` mean of 50 data sets.

    An asterisk marks a difference of more than 3 standard errors. Values are multiples of `step`,
    so a small difference is not significant even if `values` is constant.
    """
    variance = max(np.var(values), step * abs(np.mean(values) - published))
    is_significant = abs(np.mean(values) - published) > 3 * np.sqrt(
        variance * (1 / 50 + 1 / len(values))
    )
    marker = " *" * int(is_significant)
    return f"{format_mean_with_error(values, digits)} ({published:.{digits}f}){marker}"
