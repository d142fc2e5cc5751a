"""The fitting function `baftgg`."""

from typing import Any, Unpack

from bayessurv.api.fit import FitOptions, fit_model
from bayessurv.backends.aft_gg.compilation import compile_gamma_mixture
from bayessurv.backends.aft_gg.options import NGG
from bayessurv.storage.groups import Result


def baftgg(
    formula: str, data: Any, *, error: NGG | None = None, **options: Unpack[FitOptions]
) -> Result:
    """Fit an accelerated failure time model whose error is a mixture of gamma kernels.

    The model is T = exp(eta) * V, and the mixing measure of V has a normalized generalized gamma
    process prior (Argiento, Guglielmi and Pievatolo). A positive coefficient increases the survival
    time.

    Parameters
    ----------
    formula : str
        The model formula. Times may be right, left or interval censored. Left truncation,
        counting process rows, `strata()` and `tv()` are not supported.
    data : DataFrame
        The variables of `formula`.
    error : NGG, optional
        The prior of the mixture. The default is `NGG(sigma_prior=(3, 17))`.
    **options
        The other arguments of `bcoxpl`. `weights` must be integers, since they count subjects.

    Returns
    -------
    xarray.DataTree
        The fit. Its `posterior` has the coefficients, the number of `clusters`, and `discount`
        (sigma) or `mass` if these are random.

    Raises
    ------
    DataError
        If an event is at time 0, the times are rounded to a few values or are out of range, or
        the mixture reaches the maximum number of clusters.
    FormulaError
        If `error` is not an `NGG`.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.baftgg("Surv(time, status) ~ karno", bs.datasets.load("veteran"), seed=1)
    >>> list(fit.posterior.data_vars)
    ['beta', 'clusters', 'discount']
    """
    return fit_model(
        formula,
        data,
        lambda design, training: compile_gamma_mixture(design, training, error),
        options,
    )
