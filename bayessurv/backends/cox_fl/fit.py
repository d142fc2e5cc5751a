"""The fitting function `bcoxfl`."""

from typing import Any, Unpack

from bayessurv.api.fit import FitOptions, fit_model
from bayessurv.backends.cox_fl.compilation import compile_cox_full
from bayessurv.backends.cox_fl.options import Piecewise, PSpline
from bayessurv.storage.groups import Result


def bcoxfl(
    formula: str,
    data: Any,
    *,
    baseline: str | PSpline | Piecewise = "pspline",
    **options: Unpack[FitOptions],
) -> Result:
    """Fit a Bayesian Cox proportional hazards model with the full likelihood.

    Each stratum has a separate baseline hazard. Times may be left or interval censored.

    Parameters
    ----------
    formula : str
        The model formula, such as `"Surv(time, status) ~ age + ps(bili)"`.
    data : DataFrame
        A pandas or polars data frame, or an Arrow table.
    baseline : {"pspline", "piecewise", "weibull"}, PSpline or Piecewise, default "pspline"
        The baseline hazard. "pspline" means `PSpline()`, and "piecewise" means `Piecewise()`.
    **options
        The keyword arguments of every fitting function; see Other Parameters in `bcoxpl`.

    Returns
    -------
    xarray.DataTree
        The fit, in ArviZ's format.

    Raises
    ------
    FormulaError
        If `formula` or `baseline` is invalid.
    DataError
        If the model cannot be fitted to `data`, for example with more than 200 strata.

    Warns
    -----
    DataWarning
        If the event times are too concentrated for the knots of a P-spline baseline.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> fit = bs.bcoxfl("Surv(time, status == 2) ~ ps(age)", pbc, seed=1)
    >>> fit.posterior["smooth"].values.tolist()
    ['age', 'baseline']
    """
    return fit_model(
        formula,
        data,
        lambda design, training: compile_cox_full(design, training, baseline),
        options,
    )
