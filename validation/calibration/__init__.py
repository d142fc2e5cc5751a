"""Simulation-based calibration of the four backends.

If parameters come from the prior and data from the model, the rank of the true value among the
posterior draws is uniform (Talts, Betancourt, Simpson, Vehtari and Gelman 2018). Each row reports
the smallest Bonferroni-adjusted p-value of a case.
"""

import re

from validation.calibration.cases import CASES
from validation.calibration.experiment import compute_p_values, simulate_ranks

DEFAULT_SIZE = 500
_SIGNIFICANCE_LEVEL = 0.01  # family-wise, over all cases


def run_study(size, only=""):
    case_names, passed = [name for name in CASES if re.search(only, name)], True
    print("| Case | Quantities | 90% coverage | Adjusted p | Worst test |\n" + "|---" * 5 + "|")
    for name in case_names:
        rank_table = simulate_ranks(CASES[name], size, seed=list(name.encode()))
        tests, coverage = (
            compute_p_values(rank_table),
            (abs(rank_table - 0.5) < 0.45).to_numpy().mean(),
        )
        adjusted_p = min(tests.min() * len(tests), 1.0)
        failed = not adjusted_p > _SIGNIFICANCE_LEVEL / len(CASES)
        worst_test = ", ".join(tests.idxmin()) + " FAILED" * failed
        print(
            f"| {name} | {rank_table.shape[1]} | {coverage:.1%} | {adjusted_p:.2g} "
            f"| {worst_test} |",
            flush=True,
        )
        passed &= not failed
    return passed
