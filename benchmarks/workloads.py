"""The benchmark workloads: their data, their terms and the points at which curves are compared."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import bayessurv as bs

DATA_DIRECTORY = Path(__file__).with_name("data")
NAMES = [
    "pbc-lasso-pl",
    "pbc-lasso-fl",
    "pbc-nmig-pl",
    "pbc-nmig-fl",
    "pbc-splines-pl",
    "pbc-splines-fl",
    "leuk-fl",
    "pbc-pgm",
    "wide-lasso-pl",
    "tall-pl",
]
NMIG = {"v0": 2.5e-5, "v1": 1.0, "a": 5.0, "b": 25.0}
_PERCENTILES = (10, 50, 90)


@dataclass
class Workload:
    data: pd.DataFrame  # time, event and the covariates
    likelihood: str  # "pl", "fl" or "pgm"
    linear: list[str]
    prior: str  # of the linear terms: "flat", "lasso" or "nmig"
    lasso_hyperprior: tuple[float, float] = (0.01, 0.01)  # lasso: shape and rate of lambda^2
    splines: tuple[str, ...] = ()
    group: str = ""

    def __post_init__(self):
        # The risk-set sums of the reference log posterior require decreasing times.
        self.data = self.data.sort_values("time", ascending=False, kind="stable", ignore_index=True)

    def compute_curve_points(self, column):
        """Return the names and values at which the centred effect of `column` is reported."""
        points = np.percentile(self.data[column], _PERCENTILES)
        return [
            f"f[{column}|q{q}={value:.6g}]" for q, value in zip(_PERCENTILES, points, strict=True)
        ], points

    def compute_baseline_points(self):
        """Return the names and times at which the log baseline hazard is reported."""
        points = np.percentile(self.data.time[self.data.event == 1], _PERCENTILES)
        return [
            f"log_h0[q{q}={value:.6g}]" for q, value in zip(_PERCENTILES, points, strict=True)
        ], points


def load_standardised_pbc():
    """Load the 276 complete rows, with 17 standardised covariates and death as the event."""
    pbc = bs.datasets.load("pbc").dropna()
    x = pbc.loc[:, "trt":"stage"].assign(sex=(pbc.sex == "f") * 1.0)
    return ((x - x.mean()) / x.std()).assign(time=pbc.time, event=(pbc.status == 2) * 1)


def simulate_exponential_data(row_count, beta, seed=1):
    """Simulate independent normal covariates x1, x2, ... and untied exponential times.

    The covariate matrix is not copied, so that it does not inflate the peak memory.
    """
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((row_count, len(beta)))
    time, censoring_time = rng.exponential(np.exp(-(x @ beta))), rng.uniform(0, 4, row_count)
    data = pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(len(beta))], copy=False)
    data["time"], data["event"] = np.minimum(time, censoring_time), (time <= censoring_time) * 1
    return data


def _list_covariates(data):
    return list(data.columns.drop(["time", "event"]))


def load_workload(name):
    if name == "leuk-fl":
        data = bs.datasets.load("leukaemia")
        return Workload(
            data, "fl", ["sex"], "flat", splines=("age", "wbc", "tpi"), group="district"
        )
    if name == "wide-lasso-pl":
        data = pd.read_csv(DATA_DIRECTORY / "wide.csv")
        return Workload(data, "pl", _list_covariates(data), "lasso", lasso_hyperprior=(1.0, 0.001))
    if name == "tall-pl":
        data = simulate_exponential_data(100_000, np.linspace(-0.5, 0.5, 20))
        return Workload(data, "pl", _list_covariates(data), "flat")
    data = load_standardised_pbc()
    if name == "pbc-pgm":
        return Workload(data, "pgm", _list_covariates(data), "flat")
    _, prior, likelihood = name.split("-")
    if prior == "splines":
        spline_columns = ("age", *data.loc[:, "bili":"protime"])
        linear = [x for x in _list_covariates(data) if x not in spline_columns]
        return Workload(data, likelihood, linear, "lasso", splines=spline_columns)
    return Workload(data, likelihood, _list_covariates(data), prior)
