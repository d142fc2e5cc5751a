"""Variable selection with up to 200 covariates on 160 rows, against Konrath (2013), Table 11.3."""

import re

import numpy as np

import bayessurv as bs
from validation.reporting import (
    COX_PRIORS,
    count_correct_selections,
    fit_short_chain,
    format_comparison,
    format_mean_with_error,
    get_selection_rules,
    print_row,
)

DEFAULT_SIZE = 50
COLUMN_COUNTS = (20, 60, 160, 200)
# The thesis tunes its priors where p >= n.
TUNED_PRIORS = {
    ("lasso", 160): "lasso({}, a=1000, b=10, scale=False)",
    ("lasso", 200): "lasso({}, a=6400, b=40, scale=False)",
    ("ridge", 160): "ridge({}, a=440, b=20, scale=False)",
    ("ridge", 200): "ridge({}, a=900, b=30, scale=False)",
    ("nmig", 160): "nmig({}, v0=2.5e-5, a=5, b=25, aw=300, bw=1200, scale=False)",
    ("nmig", 200): "nmig({}, v0=2.5e-5, a=5, b=25, aw=300, bw=1500, scale=False)",
}
# True positives and true negatives as fractions of p, for each column count. The optimum is 0.5.
PUBLISHED = {
    ("lasso", "std"): (0.393, 0.396, 0.358, 0.406, 0.187, 0.477, 0.120, 0.486),
    ("lasso", "cri"): (0.284, 0.490, 0.232, 0.488, 0.045, 0.499, 0.011, 0.499),
    ("ridge", "std"): (0.404, 0.348, 0.383, 0.346, 0.238, 0.437, 0.196, 0.450),
    ("ridge", "cri"): (0.301, 0.483, 0.264, 0.470, 0.068, 0.498, 0.031, 0.499),
    ("nmig", "std"): (0.287, 0.492, 0.229, 0.485, 0.142, 0.473, 0.103, 0.474),
    ("nmig", "cri"): (0.208, 0.500, 0.162, 0.497, 0.094, 0.490, 0.060, 0.490),
    ("nmig", "ind"): (0.301, 0.489, 0.241, 0.484, 0.151, 0.468, 0.111, 0.470),
}


def _simulate_selection(term, rules, p, size):
    """Return the selection fractions by rule, and the mean squared errors of the predictor."""
    formula, counts, errors = f"Surv(time, event) ~ {term.format(f'x1:x{p}')}", [], []
    for seed in range(size):
        data = bs.simulate.wide(p, seed=1000 * seed + p)
        fit, true_beta = (
            fit_short_chain(bs.bcoxpl, formula, data, seed),
            bs.simulate.truth(data).beta,
        )
        counts.append(count_correct_selections(fit, data, rules))
        estimation_error = fit.posterior["beta"].mean(("chain", "draw")).to_series() - true_beta
        errors.append(np.mean((data[true_beta.index] @ estimation_error) ** 2))
    return {rule: np.array([result[rule][:2] for result in counts]).T / p for rule in rules}, errors


def run_study(size, only=""):
    names = [f"{p}: {count}" for p in COLUMN_COUNTS for count in ("kept", "dropped")]
    print_row("Prior, rule", *names, header=True)
    priors, errors = [name for name in ("lasso", "ridge", "nmig") if re.search(only, name)], {}
    for prior in priors:
        terms = {p: TUNED_PRIORS.get((prior, p), COX_PRIORS[prior]) for p in COLUMN_COUNTS}
        fractions, errors[prior] = zip(
            *(
                _simulate_selection(term, get_selection_rules(prior), p, size)
                for p, term in terms.items()
            ),
            strict=True,
        )
        for rule in get_selection_rules(prior):
            estimates = [values for result in fractions for values in result[rule]]
            steps = 1 / np.repeat(COLUMN_COUNTS, 2)
            cells = map(
                format_comparison,
                estimates,
                PUBLISHED[prior, rule],
                [3] * len(estimates),
                steps,
                strict=True,
            )
            print_row(f"{prior}, {rule}", *cells)
    print()
    print_row("Squared error of eta", *(f"p = {p}" for p in COLUMN_COUNTS), header=True)
    for prior in priors:
        print_row(f"{prior}, the thesis's prior", *map(format_mean_with_error, errors[prior]))
        default_errors = [
            _simulate_selection(prior + "({})", (), p, size)[1] for p in COLUMN_COUNTS
        ]
        print_row(f"{prior}, package default", *map(format_mean_with_error, default_errors))
