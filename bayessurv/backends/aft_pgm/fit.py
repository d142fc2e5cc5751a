"""The fitting function `baftpgm`."""

from typing import Any, Unpack

from bayessurv.api.fit import FitOptions, fit_model
from bayessurv.backends.aft_pgm.compilation import compile_normal_mixture
from bayessurv.backends.aft_pgm.options import PGM, Dirichlet
from bayessurv.storage.groups import Result


def baftpgm(
    formula: str,
    data: Any,
    *,
    error: str | PGM | Dirichlet = "pgm",
    scaled: bool = False,
    **options: Unpack[FitOptions],
) -> Result:
    """Fit a Bayesian accelerated failure time model with a Gaussian mixture error.

    The model is `log T = intercept + eta + sigma * error`, where the error has mean 0 and standard
    deviation 1. A positive coefficient increases the survival time.

    Parameters
    ----------
    formula : str
        The model formula, such as `"Surv(time, status) ~ age + ps(bili)"`.
    data : DataFrame
        A pandas or polars data frame, or an Arrow table.
    error : {"pgm", "dirichlet", "gaussian"}, PGM or Dirichlet, default "pgm"
        The error distribution. "pgm" means `PGM()`, a penalised Gaussian mixture; "dirichlet" means
        `Dirichlet()`, a mixture with unsmoothed weights; "gaussian" is a normal error.
    scaled : bool, default False
        Whether the priors of penalised terms are in units of the error's scale. It cannot be
        combined with `strata()`.
    **options
        The keyword arguments of every fitting function; see Other Parameters in `bcoxpl`.

    Returns
    -------
    xarray.DataTree
        The fit, in ArviZ's format.

    Raises
    ------
    FormulaError
        If `formula` or `error` is invalid, or `scaled` is combined with `strata()`.
    DataError
        If the model cannot be fitted to `data`, for example with an event at time 0.

    Warns
    -----
    DataWarning
        If outlying log times make the kernels of a `PGM` error too coarse.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.baftpgm("Surv(time, status == 2) ~ log(bili)", bs.datasets.load("pbc"), seed=1)
    >>> bool(fit.posterior["beta"].mean() < 0)
    True
    """
    return fit_model(
        formula,
        data,
        lambda design, training: compile_normal_mixture(design, training, error, bool(scaled)),
        options,
    )
