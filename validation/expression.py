"""Out-of-sample concordance on gene expression data, against scikit-survival's Coxnet."""

import re
import warnings

import numpy as np

import bayessurv as bs
from validation.reporting import fit_short_chain, format_mean_with_error, print_row

DEFAULT_SIZE = 5  # folds
DATA_SETS = ("DLBCL", "DBCD")
PRIORS = ("ridge", "lasso", "horseshoe", "nmig")


def load_dataset(name):
    from SurvSet.data import SurvLoader

    frame = SurvLoader().load_dataset(name)["df"]
    genes = frame.filter(regex="^num_").astype(float)
    return genes.fillna(genes.median()), frame[["time", "event"]]


def predict_coxnet_risk(genes, outcome, test_genes):
    """Return lasso risk scores, with the penalty chosen by five-fold inner cross-validation.

    The criterion is the concordance index.
    """
    from sklearn.model_selection import StratifiedKFold
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    x, test_genes = (
        ((rows - genes.mean()) / genes.std()).to_numpy() for rows in (genes, test_genes)
    )
    y = Surv.from_arrays(outcome.event == 1, outcome.time)
    path = CoxnetSurvivalAnalysis(l1_ratio=1.0, n_alphas=20, alpha_min_ratio=0.1).fit(x, y)
    scores = np.zeros(len(path.alphas_))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, outcome.event):
        inner_fit = CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=path.alphas_).fit(
            x[train], y[train]
        )
        scores += [
            compute_concordance(outcome.iloc[test], inner_fit.predict(x[test], alpha))
            for alpha in path.alphas_
        ]
    return path.predict(test_genes, path.alphas_[scores.argmax()])


def compute_concordance(outcome, risk):
    from sksurv.metrics import concordance_index_censored

    return concordance_index_censored(outcome.event == 1, outcome.time, risk)[0]


def run_study(size, only=""):
    from sklearn.model_selection import StratifiedKFold

    print("Cells: mean concordance over the folds (its difference from Coxnet's).\n")
    print_row("Data", "Rows x genes", "Coxnet", *PRIORS, header=True)
    for name in (name for name in DATA_SETS if re.search(only, name)):
        genes, outcome = load_dataset(name)
        scores = []
        folds = StratifiedKFold(max(size, 2), shuffle=True, random_state=1)
        for train, test in folds.split(genes, outcome.event):
            with warnings.catch_warnings(action="ignore"):
                risks = [
                    predict_coxnet_risk(genes.iloc[train], outcome.iloc[train], genes.iloc[test])
                ]
            data = genes.join(outcome).iloc[train]
            for prior in PRIORS:
                fit = fit_short_chain(
                    bs.bcoxpl, f"Surv(time, event) ~ {prior}(.)", data, 1, draws=700
                )
                risks.append(bs.predict(fit, genes.iloc[test], kind="lp")["mean"])
            scores.append([compute_concordance(outcome.iloc[test], risk) for risk in risks])
        coxnet_scores, *bayessurv_scores = np.transpose(scores)
        cells = (
            f"{prior_scores.mean():.3f} ({format_mean_with_error(prior_scores - coxnet_scores, 3)})"
            for prior_scores in bayessurv_scores
        )
        print_row(
            name,
            f"{len(genes)} x {genes.shape[1]:,}",
            format_mean_with_error(coxnet_scores, 3),
            *cells,
        )
