"""Variable selection in the Cox models CRR 1 to 3, against Table 11.1 of Konrath (2013)."""

import re

import bayessurv as bs
from validation.reporting import (
    COX_PRIORS,
    THESIS_FITTERS,
    format_comparison,
    get_selection_rules,
    print_row,
    simulate_selection_counts,
)

DEFAULT_SIZE = 200
# CRR 1: true negatives, exact models (of 50). CRR 2: true positives. CRR 3: true positives, true
# negatives, exact models.
PUBLISHED = {
    ("partial", "flat", "std"): (4.20, 4, 4.54, 2.78, 3.86, 2),
    ("partial", "flat", "cri"): (5.64, 36, 1.40, 2.26, 5.64, 15),
    ("partial", "lasso", "std"): (4.70, 8, 4.04, 2.74, 4.96, 10),
    ("partial", "lasso", "cri"): (5.84, 43, 0.92, 1.98, 5.90, 13),
    ("partial", "ridge", "std"): (4.42, 6, 4.72, 2.76, 4.52, 7),
    ("partial", "ridge", "cri"): (5.76, 41, 1.04, 2.16, 5.82, 15),
    ("partial", "nmig", "std"): (5.98, 49, 1.10, 1.68, 5.96, 7),
    ("partial", "nmig", "cri"): (6.00, 50, 0.40, 1.04, 5.98, 0),
    ("partial", "nmig", "ind"): (5.94, 47, 1.20, 1.68, 5.94, 7),
    ("pspline", "lasso", "std"): (4.38, 6, 4.38, 2.78, 4.26, 4),
    ("pspline", "lasso", "cri"): (5.74, 40, 1.32, 2.20, 5.76, 15),
    ("pspline", "nmig", "std"): (5.82, 42, 2.04, 2.12, 5.74, 12),
    ("pspline", "nmig", "cri"): (6.00, 50, 0.60, 1.54, 5.98, 3),
    ("pspline", "nmig", "ind"): (5.74, 40, 2.30, 2.14, 5.70, 12),
    ("weibull", "lasso", "std"): (4.56, 9, 4.36, 2.78, 4.40, 8),
    ("weibull", "lasso", "cri"): (5.68, 38, 1.32, 2.16, 5.78, 13),
    ("weibull", "nmig", "std"): (5.82, 42, 1.94, 2.06, 5.78, 14),
    ("weibull", "nmig", "cri"): (6.00, 50, 0.56, 1.52, 5.98, 4),
    ("weibull", "nmig", "ind"): (5.80, 41, 2.20, 2.12, 5.72, 14),
}
_COLUMNS = ", ".join(f"x{j}" for j in range(1, 10))


def run_study(size, only=""):
    names = ["1: kept", "1: dropped", "1: exact", "2: kept", "3: kept", "3: dropped", "3: exact"]
    print_row("Likelihood, prior, rule", *names, header=True)
    for likelihood, prior in dict.fromkeys(key[:2] for key in PUBLISHED):
        if not re.search(only, f"{likelihood} {prior}"):
            continue
        term, rules = COX_PRIORS[prior].format(_COLUMNS), get_selection_rules(prior)
        crr1, crr2, crr3 = (
            simulate_selection_counts(
                bs.simulate.crr, model, THESIS_FITTERS[likelihood], term, rules, size
            )
            for model in (1, 2, 3)
        )
        for rule in rules:
            estimates = [*crr1[rule], crr2[rule][0], *crr3[rule]]
            cells = [
                format_comparison(50 * values, published, 0, 50)
                if "exact" in name
                else format_comparison(values, published)
                for name, values, published in zip(
                    names, estimates, (3, *PUBLISHED[likelihood, prior, rule]), strict=True
                )
            ]
            print_row(f"{likelihood}, {prior}, {rule}", *cells)
