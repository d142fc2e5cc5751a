"""The fitting function `bcoxpl`."""

from typing import Any, Unpack

from bayessurv.api.fit import FitOptions, fit_model
from bayessurv.backends.cox_pl.compilation import compile_cox_partial
from bayessurv.storage.groups import Result


def bcoxpl(
    formula: str, data: Any, *, ties: str = "efron", **options: Unpack[FitOptions]
) -> Result:
    """Fit a Bayesian Cox proportional hazards model with the partial likelihood.

    A positive coefficient increases the hazard.

    Parameters
    ----------
    formula : str
        The model formula, such as `"Surv(time, status) ~ age + ps(bili)"`.
    data : DataFrame
        A pandas or polars data frame, or an Arrow table.
    ties : {"efron", "breslow"}, default "efron"
        The approximation for tied event times.
    **options
        The keyword arguments under Other Parameters, which every fitting function accepts.

    Returns
    -------
    xarray.DataTree
        The fit, in ArviZ's format.

    Other Parameters
    ----------------
    draws : int, optional
        The number of retained draws per chain. By default 1,000, from a run that is extended until
        it has converged.
    tune : int, optional
        The number of warm-up iterations.
    max_iter : int, optional
        The maximum number of iterations after warm-up.
    thin : int, default 1
        The thinning interval.
    chains : int, default 4
        The number of chains.
    seed : int, optional
        The random seed. The same seed gives the same draws for any `cores` and `executor`.
    cores : int, optional
        The number of threads. By default one per chain, up to the number of available cores.
    executor : concurrent.futures.Executor, optional
        The executor, or Dask client, on which the chains run.
    weights : str or array_like, optional
        Case weights, as a column name or an array.
    id : str or array_like, optional
        The subject of each counting-process (start-stop) row, as a column name or an array.
    robust : bool, optional
        Whether the draws get the sandwich covariance, which is valid under sampling or propensity
        weights and dependence within clusters. By default they do with `cluster()` in the formula,
        with recurrent events of an `id` and no frailty, and with fractional `weights`. Fractional
        weights whose maximum is 1 require an explicit value.
    missing : {"drop", "raise"}, default "drop"
        Whether rows with a missing value in a column that the model uses are dropped with a
        warning, or raise an error.
    log_likelihood : bool, optional
        Whether to store the pointwise log-likelihood. By default it is stored if it needs less than
        200 MB. A partial likelihood and a robust fit have none.
    prior_only : bool, default False
        Whether to sample from the prior instead of the posterior.
    init : mapping, optional
        Initial values, keyed by the variable names of the `posterior` group.
    progressbar : bool, optional
        Whether to show the progress bar.
    scope : mapping, optional
        The namespace for names in `formula` that are not columns of `data`. By default the caller's
        variables.

    Raises
    ------
    FormulaError
        If `formula` or `ties` is invalid.
    DataError
        If the model cannot be fitted to `data`.

    Warns
    -----
    DataWarning
        If rows with missing values are dropped, or a robust fit has fewer than 50 clusters.
    ConvergenceWarning
        If the chains have not converged.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> fit = bs.bcoxpl("Surv(time, status == 2) ~ age + log(bili)", pbc, seed=1)
    >>> fit.posterior["beta"].shape
    (4, 1000, 2)
    """
    return fit_model(
        formula, data, lambda design, training: compile_cox_partial(design, training, ties), options
    )
