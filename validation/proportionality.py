"""Type I error and power of check_ph at the 5% level."""

import re
import warnings

import numpy as np
import pandas as pd

import bayessurv as bs

DEFAULT_SIZE = 1000
_ROW_COUNT, _GENE_COUNT = 200, 300
_CASES = {
    "plain": (bs.bcoxpl, "x + z + C(k)", False),
    "full": (bs.bcoxfl, "x + z + C(k)", False),
    "smooth": (bs.bcoxpl, "ps(x) + z + (1 | centre)", False),
    "wide": (bs.bcoxpl, "x + z + lasso('g*')", False),
    "crossing": (bs.bcoxpl, "x + z + C(k)", True),
}


def _simulate_data(seed: int, has_crossing_hazards: bool) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(_ROW_COUNT, _GENE_COUNT))).add_prefix("g")
    x, z, row_index = (
        rng.normal(size=_ROW_COUNT),
        rng.integers(0, 2, _ROW_COUNT),
        np.arange(_ROW_COUNT),
    )
    time = rng.exponential(np.exp(-0.8 * x - 0.5 * z)) ** np.where(
        has_crossing_hazards & (z == 1), 0.5, 1.0
    )
    censoring_time = rng.exponential(2, _ROW_COUNT)
    columns = {"x": x, "z": z, "k": row_index % 3, "centre": row_index % 20}
    return data.assign(t=np.minimum(time, censoring_time), d=time < censoring_time, **columns)


def run_study(size: int, only: str = "") -> bool:
    passed, tolerance = True, 0.015 + 3 * np.sqrt(0.05 * 0.95 / size)
    print("| Case | x | z | GLOBAL |\n|---|---|---|---|")
    for name, (fitter, terms, has_crossing_hazards) in _CASES.items():
        if not re.search(only, name):
            continue
        rejection_counts = np.zeros(3)
        for seed in range(size):
            options = {"seed": seed, "chains": 1, "draws": 400, "tune": 150}
            with warnings.catch_warnings(action="ignore"):
                fit = fitter(
                    f"Surv(t, d) ~ {terms}", _simulate_data(seed, has_crossing_hazards), **options
                )
            rejection_counts += bs.check_ph(fit).loc[["x", "z", "GLOBAL"], "p"].to_numpy() < 0.05
        rejection_rates = rejection_counts / size
        passed &= bool(
            rejection_rates[1] > 0.8
            if has_crossing_hazards
            else (np.abs(rejection_rates - 0.05) < tolerance).all()
        )
        print(f"| {name} | {' | '.join(f'{rate:.3f}' for rate in rejection_rates)} |", flush=True)
    return passed
