"""Posterior summaries, by ArviZ for every sampler, and their agreement with a reference."""

import warnings

import numpy as np
import pandas as pd

from benchmarks.workloads import DATA_DIRECTORY

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    import arviz as az

MAX_RHAT = 1.01
KIND_PATTERNS = {
    "coefficients": r"(beta|f|b)\[",
    "hyperparameters": "log_(lambda|omega|tau2)",
    "indicators": "incl",
}


def _compute_diagnostics(x):
    if np.ptp(x) == 0:
        return 0.0, 0.0, np.nan
    chains = x if len(x) > 1 else x[0, : x.size // 2 * 2].reshape(2, -1)
    rhat = az.rhat(chains, method="split" if np.isin(x, (0, 1)).all() else "rank")
    return [np.asarray(v).item() for v in (az.ess(x, method="bulk"), az.mcse(x), rhat)]


def summarise_draws(draws):
    """Summarise each array of shape (chain, draw) in one row, as in the reference files."""
    rows = {
        name: (x.mean(), x.std(ddof=1), *np.quantile(x, [0.025, 0.975]), *_compute_diagnostics(x))
        for name, x in draws.items()
    }
    columns = ["mean", "sd", "q2.5", "q97.5", "ess", "mcse", "rhat"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("parameter")


def select_checked_rows(table):
    """Return the rows to check, with their `kind`.

    Nearly constant indicators are excluded, because their ESS is not informative.
    """
    rows = pd.concat(
        table[table.index.str.match(pattern)].assign(kind=kind)
        for kind, pattern in KIND_PATTERNS.items()
    )
    return rows[(rows.kind != "indicators") | rows["mean"].between(0.05, 0.95)]


def compute_min_ess(table):
    return select_checked_rows(table).groupby("kind").ess.min()


def compute_discrepancies(table, reference, sd_fraction=0.03):
    """Return the absolute differences of means divided by their tolerance; up to 1 is agreement.

    The tolerance is 4 combined Monte Carlo standard errors plus `sd_fraction` of the posterior sd.
    """
    table = table.loc[reference.index]
    # An indicator that is constant in the reference has sd 0, and is accurate to about 0.01.
    bias_tolerance = (sd_fraction * reference.sd).where(reference.sd > 0, 0.01)
    tolerance = 4 * np.hypot(table.mcse, reference.mcse.fillna(0)) + bias_tolerance
    return ((table["mean"] - reference["mean"]).abs() / tolerance).fillna(np.inf)


def compute_reference_discrepancies(name, table):
    reference = pd.read_csv(DATA_DIRECTORY / "posterior" / f"{name}.csv", index_col="parameter")
    if name == "pbc-pgm":  # depends slightly on the constraint on the weights' null space
        return compute_discrepancies(table, reference.filter(like="beta[", axis=0), sd_fraction=0.2)
    return compute_discrepancies(table, reference)


def list_failed_checks(table, discrepancies):
    """Return the failed checks that invalidate a timing, or an empty list."""
    rhat = select_checked_rows(table).rhat.fillna(np.inf)
    failures = [f"R-hat {rhat.max():.3f} ({rhat.idxmax()})"] if rhat.max() > MAX_RHAT else []
    return failures + ([f"disagrees ({discrepancies.idxmax()})"] if discrepancies.max() > 1 else [])
