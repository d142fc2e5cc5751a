"""Functions that the tests of saving and of exporting share."""

import arviz as az

import bayessurv as bs

# The terms of `all_terms` without strata() and offset().
GAMMA_MIXTURE_TERMS = "arm + ps(age, k=8) + nmig(x, z) + (1 | centre)"


def compute_tables(fit, newdata):
    """Return the results of the table functions that do not require the training rows."""
    summary = bs.summary(fit)
    return {
        "predict.survival": bs.predict(fit, newdata, times=[1, 3]),
        "predict.rmst": bs.predict(fit, newdata, "rmst", 3, random="marginal", select="ind"),
        "baseline": bs.baseline(fit, "survival", [1, 3]),
        "effect": bs.effect(fit, "age", at=[50, 60]),
        "select": bs.select(fit),
        "contrast": bs.contrast(fit, {"arm": [0, 1]}, times=3, newdata=newdata),
        "summary.table": summary.table,
        "summary.smooths": summary.smooths,
    }


def reload_with_arviz(fit, path):
    fit.to_netcdf(str(path))
    return az.from_netcdf(str(path))
