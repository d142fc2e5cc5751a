"""Variable selection on the PBC trial, against chapter 12 of Konrath (2013)."""

import bayessurv as bs
from validation.reporting import COX_PRIORS, THESIS_FITTERS, print_row

DEFAULT_SIZE = 2000
ALWAYS_SELECTED = ["age", "albumin", "bili", "copper", "stage"]
NEVER_SELECTED = ["hepato", "platelet", "spiders", "trig", "trt"]
OTHER_COVARIATES = ["alk.phos", "ascites", "ast", "chol", "edema", "protime", "sex"]
MODELS = ["partial", "pspline", "gaussian", "pgm"]


def run_study(size):
    columns = ALWAYS_SELECTED + NEVER_SELECTED + OTHER_COVARIATES
    data = bs.datasets.load("pbc").dropna().assign(sex=lambda rows: (rows.sex == "f") * 1.0)
    data[columns] = (data[columns] - data[columns].mean()) / data[columns].std()
    cells = {}
    for name in MODELS:
        lasso, nmig = (
            THESIS_FITTERS[name](
                f"Surv(time, status == 2) ~ {COX_PRIORS[prior].format(', '.join(columns))}",
                data,
                draws=size,
                thin=2,
                seed=1,
            )
            for prior in ("lasso", "nmig")
        )
        table, is_selected = bs.summary(lasso).table, bs.select(lasso, "std")["selected"]
        cells[f"{name}: lasso"] = {
            covariate: f"{table['mean'][covariate]:.2f}{' +' * int(is_selected[covariate])}"
            for covariate in columns
        }
        cells[f"{name}: inclusion"] = bs.summary(nmig).table["inclusion"].map("{:.2f}".format)
    print("Lasso means for one sd, + where rule std keeps them, and NMIG's inclusion.\n")
    print_row("Covariate", "The thesis's Cox models", *cells, header=True)
    published_selection = dict.fromkeys(ALWAYS_SELECTED, "all keep") | dict.fromkeys(
        NEVER_SELECTED, "all drop"
    )
    for covariate in columns:
        print_row(
            covariate,
            published_selection.get(covariate, ""),
            *(column[covariate] for column in cells.values()),
        )
