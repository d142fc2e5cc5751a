"""Variable selection in the AFT models BED 1 to 4, against Table 10.1 of Konrath (2013)."""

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

DEFAULT_SIZE = 50
PRIORS = COX_PRIORS | {"nmig": "nmig({}, v0=0.005, a=5, b=50, aw=1, bw=1, scale=False)"}
# True positives (of 12) and true negatives (of 13), for each error distribution.
PUBLISHED = {
    ("flat", "std"): (10.64, 9.00, 11.24, 8.60, 9.86, 8.78, 10.14, 9.40),
    ("flat", "cri"): (9.28, 12.54, 9.92, 12.24, 8.44, 12.54, 8.68, 12.38),
    ("lasso", "std"): (10.66, 9.64, 11.24, 8.90, 9.86, 9.60, 10.06, 9.92),
    ("lasso", "cri"): (9.32, 12.64, 9.84, 12.54, 8.28, 12.72, 8.62, 12.54),
    ("ridge", "std"): (10.68, 9.18, 11.22, 8.28, 9.98, 8.72, 10.16, 9.28),
    ("ridge", "cri"): (9.30, 12.46, 9.88, 12.30, 8.40, 12.50, 8.74, 12.40),
    ("nmig", "std"): (10.76, 9.80, 11.30, 8.98, 9.90, 10.00, 10.12, 10.00),
    ("nmig", "cri"): (9.32, 12.70, 9.80, 12.38, 8.24, 12.84, 8.64, 12.64),
    ("nmig", "ind"): (6.06, 13.00, 6.02, 13.00, 5.98, 13.00, 6.02, 13.00),
}
_COLUMNS = ", ".join(f"x{j}" for j in range(1, 26))


def run_study(size, only=""):
    names = [f"{error}: {count}" for error in range(1, 5) for count in ("kept", "dropped")]
    print_row("Prior, rule", *names, header=True)
    for prior in (name for name in PRIORS if re.search(only, name)):
        term, rules = PRIORS[prior].format(_COLUMNS), get_selection_rules(prior)
        counts = [
            simulate_selection_counts(
                bs.simulate.bed, error, THESIS_FITTERS["pgm"], term, rules, size, draws=1000
            )
            for error in range(1, 5)
        ]
        for rule in rules:
            estimates = [values for result in counts for values in result[rule][:2]]
            print_row(
                f"{prior}, {rule}",
                *map(format_comparison, estimates, PUBLISHED[prior, rule], strict=True),
            )
