"""The error densities BED 1 to 4 from 500 rows, as in section 10.1 of Konrath (2013)."""

import re
import warnings

import numpy as np

import bayessurv as bs
from validation.reporting import THESIS_PGM, fit_short_chain, format_mean_with_error, print_row

DEFAULT_SIZE = 50
ERRORS = {
    "gaussian": "gaussian",
    "pgm": "pgm",
    "pgm, the thesis's 21 kernels": bs.PGM(**THESIS_PGM),
    "slice, the thesis's 21 kernels": bs.PGM(**THESIS_PGM, update="slice"),
    "dirichlet": "dirichlet",
    "dirichlet, the thesis's 7 kernels": bs.Dirichlet(knots=7, sd=0.35),
}
_LOG_TIME_GRID = np.linspace(-12, 12, 241)


def _compute_squared_error(error, design, censoring, seed):
    data = bs.simulate.bed(design, covariates=False, censoring=censoring, seed=1000 * seed + design)
    fit = fit_short_chain(
        bs.baftpgm, "Surv(time, event) ~ 1", data, seed, error=error, draws=250, thin=4
    )
    times = np.exp(_LOG_TIME_GRID)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bs.DataWarning)  # the grid extends beyond the last time
        estimate = bs.baseline(fit, kind="density", times=times)["mean"].to_numpy()
    return 1e5 * np.mean((times * (estimate - bs.simulate.truth(data).density(times))) ** 2)


def run_study(size, only=""):
    print("The mean squared error of the density of log time from -12 to 12, times 100,000.\n")
    print_row("Error", "Censored", *(f"BED {design}" for design in range(1, 5)), header=True)
    for name in (name for name in ERRORS if re.search(only, name)):
        for censored_fraction in (0.0, 0.25):
            errors = [
                [
                    _compute_squared_error(ERRORS[name], design, censored_fraction, seed)
                    for seed in range(size)
                ]
                for design in range(1, 5)
            ]
            print_row(
                name,
                f"{censored_fraction:.0%}",
                *(format_mean_with_error(design_errors, 1) for design_errors in errors),
            )
