"""Coverage, accuracy and selection of the default priors under sparse and dense coefficients."""

import re

import numpy as np
import pandas as pd

import bayessurv as bs
from validation.reporting import fit_short_chain, print_row

DEFAULT_SIZE = 20
ROW_COUNT = 200
# Stating `v0` at its default value gives the spike and slab without a dense component.
PRIORS = ("ridge", "lasso", "nmig, v0 stated", "nmig", "horseshoe")
REFERENCE_PRIORS, SPARSE_PRIORS = ("ridge", "nmig, v0 stated"), ("nmig", "horseshoe")
# Each returns p coefficients. Under the first three, the linear predictor has a variance near 1.
SCENARIOS = {
    "sparse": lambda p, rng: np.pad([0.8, -0.5, 0.33], (0, p - 3)),
    "dense": lambda p, rng: rng.choice([-1, 1], p) / np.sqrt(p),
    "both": lambda p, rng: (SCENARIOS["sparse"](p, rng) + SCENARIOS["dense"](p, rng)) / np.sqrt(2),
    "five of 0.3": lambda p, rng: np.pad(rng.choice([-0.3, 0.3], 5), (0, p - 5)),
    "five of 1": lambda p, rng: np.pad(rng.choice([-1.0, 1.0], 5), (0, p - 5)),
    "null": lambda p, rng: np.zeros(p),
}
FITTERS = {"cox": bs.bcoxpl, "aft": bs.baftpgm}
COVERAGE_SCENARIOS = ("sparse", "dense", "both")
# The least coverage under each scenario, and on average over them, by column count.
MIN_COVERAGES = {50: (0.9, 0.9), 500: (0.8, 0.85)}
ERROR_MARGIN, ERROR_FACTOR = 0.05, 1.2  # relative to the better reference prior
SELECTION_CASES = ((10, "five of 0.3"), (50, "five of 0.3"), (2000, "five of 1"), (2000, "null"))
# Mean counts of selected columns, relative to those of nmig without a dense component.
MAX_LOST_TRUE_POSITIVES, MAX_ADDED_FALSE_POSITIVES = 0.5, 0.25


def simulate_data(model, p, scenario, seed):
    rng = np.random.default_rng(seed)
    x, beta = rng.standard_normal((ROW_COUNT, p)), SCENARIOS[scenario](p, rng)
    error = np.log(rng.exponential(size=ROW_COUNT))
    time = np.exp(error - x @ beta if model == "cox" else error / error.std() + x @ beta)
    censoring_time = rng.exponential(4, ROW_COUNT)
    outcome = pd.DataFrame({"t": np.minimum(time, censoring_time), "d": time <= censoring_time})
    return pd.concat([outcome, pd.DataFrame(x).add_prefix("x")], axis=1), beta


def evaluate_fit(model, prior, p, scenario, seed):
    """Return the squared error and interval coverage of new predictors, and selection counts."""
    data, beta = simulate_data(model, p, scenario, seed)
    term = f"nmig(., v0={min(2.5e-5, 0.003 / p)})" if "stated" in prior else f"{prior}(.)"
    fit = fit_short_chain(FITTERS[model], f"Surv(t, d) ~ {term}", data, seed, draws=600, tune=300)
    draws = fit.posterior["beta"].values[0]
    new_covariates = np.random.default_rng([1, seed]).standard_normal((p, 200))
    lower, upper = np.quantile(draws @ new_covariates, [0.025, 0.975], axis=0)
    selected = bs.select(fit, "ind" if "nmig" in prior else "cri")["selected"].to_numpy()
    return {
        "error": ((draws.mean(axis=0) - beta) ** 2).sum(),
        "coverage": np.mean((lower <= beta @ new_covariates) & (beta @ new_covariates <= upper)),
        "true_positives": selected[beta != 0].sum(),
        "false_positives": selected[beta == 0].sum(),
    }


def evaluate_priors(model, priors, p, scenario, size):
    """Return the mean of each result of `evaluate_fit` (column) for each of `priors` (row)."""
    means = [
        pd.DataFrame(evaluate_fit(model, prior, p, scenario, seed) for seed in range(size)).mean()
        for prior in priors
    ]
    return pd.DataFrame(means, index=priors)


def check_coverage(model, p, size, only):
    """Print a row for each scenario, and return whether the sparse priors meet their targets."""
    (min_coverage, min_mean_coverage), coverages, passed = MIN_COVERAGES[p], [], True
    for scenario in (name for name in COVERAGE_SCENARIOS if re.search(only, f"{model} {p} {name}")):
        table = evaluate_priors(model, PRIORS, p, scenario, size)
        max_error = ERROR_MARGIN + ERROR_FACTOR * table["error"][list(REFERENCE_PRIORS)].min()
        is_missed = (table["coverage"] < min_coverage) | (table["error"] > max_error)
        is_missed &= table.index.isin(SPARSE_PRIORS)
        cells = (
            f"{row.error:.2f} / {row.coverage:.0%}{' FAILED' * int(is_missed[row.Index])}"
            for row in table.itertuples()
        )
        print_row(model, p, scenario, *cells)
        coverages.append(table["coverage"][list(SPARSE_PRIORS)])
        passed &= not is_missed.any()
    if (
        len(coverages) == len(COVERAGE_SCENARIOS)
        and np.mean(coverages, 0).min() < min_mean_coverage
    ):
        print_row(model, p, f"FAILED: the mean coverage is under {min_mean_coverage:.0%}")
        return False
    return passed


def check_selection(p, scenario, size):
    """Print the selection counts of Cox fits, and return whether they meet their targets."""
    table = evaluate_priors("cox", PRIORS[2:], p, scenario, size)
    change = table - table.loc["nmig, v0 stated"]
    is_missed = (change["true_positives"] < -MAX_LOST_TRUE_POSITIVES - 1e-9) | (
        change["false_positives"] > MAX_ADDED_FALSE_POSITIVES + 1e-9
    )
    # The horseshoe selects by another rule, so only unambiguous effects are comparable.
    is_missed["horseshoe"] &= scenario != "five of 0.3"
    cells = (
        f"{row.true_positives:.2f} / {row.false_positives:.2f}"
        + " FAILED" * int(is_missed[row.Index])
        for row in table.itertuples()
    )
    print_row(f"{p:,}", scenario, *cells)
    return not is_missed.any()


def run_study(size, only=""):
    print("Cells: squared error of the predictor / coverage of its 95% interval.\n")
    print_row("Model", "Columns", "Truth", *PRIORS, header=True)
    results = [check_coverage(model, p, size, only) for model in FITTERS for p in MIN_COVERAGES]
    print("\nCells: mean number of nonzero / zero effects that are selected.\n")
    print_row("Columns", "Truth", *PRIORS[2:], header=True)
    results += [
        check_selection(p, scenario, size)
        for p, scenario in SELECTION_CASES
        if re.search(only, f"selection {p} {scenario}")
    ]
    return all(results)
