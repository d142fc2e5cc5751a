"""Default fits of the four models to the data sets of SurvSet and of R's survival package.

It needs Rscript with the survival package. The size is the number of seeds.
"""

import re
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import bayessurv as bs
from validation.reporting import print_row

DEFAULT_SIZE = 1
MAX_ROWS, MAX_COLUMNS = 3000, 100
MAX_SECONDS = {"bcoxpl": 20, "bcoxfl": 20, "baftpgm": 20, "baftgg": 60}
MAX_MEDIAN_PGM_SECONDS = 2
_RESPONSE_COLUMNS = ["id", "start", "time", "event"]


class Outcome(NamedTuple):
    """`status` is "converged", "unconverged" or "refused". `distance` is from Kaplan-Meier."""

    status: str
    message: str
    seconds: float = np.nan
    divergent_fraction: float = np.nan
    distance: float = np.nan


def load_datasets():
    """Return the data sets by name. Columns other than `_RESPONSE_COLUMNS` are covariates."""
    from SurvSet.data import SurvLoader

    loader, datasets = SurvLoader(), {}
    for row in loader.df_ds.itertuples():
        if row.n <= MAX_ROWS and row.n_fac + row.n_num <= MAX_COLUMNS:
            data = loader.load_dataset(row.ds)["df"]
            data["event"] = (data["event"] == 1).astype(int)  # the first of competing causes
            datasets[f"SurvSet {row.ds}"] = (
                data.rename(columns={"pid": "id", "time": "start", "time2": "time"})
                if row.is_td
                else data.drop(columns="pid")
            )
    with tempfile.TemporaryDirectory() as directory:
        script = Path(__file__).with_name("survival_data.R")
        subprocess.run(["Rscript", script, directory], check=True)
        for path in sorted(Path(directory).iterdir()):
            datasets[f"survival {path.stem}"] = pd.read_csv(path)
    return datasets


def compute_kaplan_meier_distance(fit):
    """Return the largest distance of the mean survival curve, at the deciles of the events."""
    follow_up, event = (fit.observed_data[name].to_numpy() for name in ("time", "event"))
    times = np.unique(np.quantile(follow_up[event == 1], np.linspace(0.1, 0.9, 9)))
    curve = stats.ecdf(stats.CensoredData.right_censored(follow_up, event == 0)).sf
    thinned = fit.isel(draw=slice(None, None, 20))
    fitted = bs.predict(thinned, kind="survival", times=times).groupby("time")["mean"].mean()
    # At a tied time, any value within the step agrees with the data.
    after, before = curve.evaluate(times), curve.evaluate(times * (1 - 1e-9))
    return float(abs(fitted - np.clip(fitted, after, before)).max())


def fit_dataset(function_name, data, seed, **options):
    response = "Surv(start, time, event)" if "start" in data else "Surv(time, event)"
    terms = "lasso(.)" if len(data.columns.difference(_RESPONSE_COLUMNS)) else "1"
    options |= {"id": "id"} if "id" in data else {}
    with warnings.catch_warnings(action="ignore"):
        start_time = time.process_time()
        try:
            fit = getattr(bs, function_name)(
                f"{response} ~ {terms}", data, seed=seed, cores=1, progressbar=False, **options
            )
        except (bs.DataError, bs.FormulaError) as error:
            return Outcome("refused", str(error))
        seconds, report = time.process_time() - start_time, bs.summary(fit)
        return Outcome(
            "converged" if report.converged else "unconverged",
            report.verdict,
            seconds,
            float(fit.sample_stats["diverging"].mean()),
            np.nan if "start" in data else compute_kaplan_meier_distance(fit),
        )


def run_study(size, only=""):
    datasets, outcomes = load_datasets(), {}
    columns = "CPU s", "Divergent", "Distance from Kaplan-Meier"
    print_row("Function", "Data", "Rows", "Status", *columns, "Message", header=True)
    for function_name in MAX_SECONDS:
        names = [name for name in datasets if re.search(only, f"{function_name} {name}")]
        if names:  # compiles
            fit_dataset(function_name, datasets["survival lung"], 0, draws=20, tune=20)
        for name in names:
            for seed in range(1, size + 1):
                outcome = fit_dataset(function_name, datasets[name], seed)
                outcomes[function_name, name, seed] = outcome
                print_row(
                    function_name,
                    name,
                    len(datasets[name]),
                    outcome.status,
                    f"{outcome.seconds:.2f}",
                    f"{outcome.divergent_fraction:.1%}",
                    f"{outcome.distance:.3f}",
                    "" if outcome.status == "converged" else outcome.message[:160],
                )
    return _print_totals(pd.DataFrame(outcomes.values(), [key[0] for key in outcomes]))


def _print_totals(outcomes):
    """Print a row for each function, and return whether all targets are met."""
    print()
    columns = "CPU s, median / max", "Divergent, max", "Distance, median / max"
    print_row("Function", "Converged", "Unconverged", "Refused", *columns, header=True)
    passed = True
    for function_name, rows in outcomes.groupby(level=0, sort=False):
        counts = [(rows.status == name).sum() for name in ("converged", "unconverged", "refused")]
        print_row(
            function_name,
            *counts,
            f"{rows.seconds.median():.2f} / {rows.seconds.max():.1f}",
            f"{rows.divergent_fraction.max():.1%}",
            f"{rows.distance.median():.3f} / {rows.distance.max():.3f}",
        )
        passed &= not counts[1] and not rows.seconds.max() >= MAX_SECONDS[function_name]
        if function_name == "baftpgm":
            passed &= not rows.seconds.median() >= MAX_MEDIAN_PGM_SECONDS
    return bool(passed)
