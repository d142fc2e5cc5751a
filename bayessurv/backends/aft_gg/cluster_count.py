"""The prior and posterior distributions of the number of clusters K in a `baftgg` fit."""

import math

import numpy as np
import pandas as pd

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.backend import GammaMixtureBackend
from bayessurv.backends.aft_gg.kernels.stirling import compute_stirling_ratios
from bayessurv.backends.aft_gg.options import NGG
from bayessurv.backends.aft_gg.partitions import compute_expected_clusters, compute_log_v
from bayessurv.errors import DataError
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result

_MAX_STIRLING_STEPS = 2 * 10**9  # rows x clusters x values of sigma
_NEGLIGIBLE_PROBABILITY = 1e-9
_BATCH_SIZE = 128  # values of k


def clusters(fit: Result) -> pd.DataFrame:
    """Return the prior and posterior probability of each number of clusters.

    Parameters
    ----------
    fit : xarray.DataTree
        A fit from `baftgg`.

    Returns
    -------
    pandas.DataFrame
        The columns `prior` and `posterior`. The index, `clusters`, runs until both are
        negligible. With a random sigma and more than about 4,500 rows it may truncate the long
        tail of the prior. `attrs` holds the truncated probability (`prior_beyond`), the exact
        `prior_mean` and the `posterior_mean`.

    Raises
    ------
    DataError
        If `fit` is not from `baftgg`.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.baftgg("Surv(time) ~ 1", bs.simulate.gamma_mixture(seed=1), seed=1)
    >>> table = bs.clusters(fit)
    >>> table.sum().round(3).to_dict()
    {'prior': 1.0, 'posterior': 1.0}
    """
    view = FitView(fit)
    backend = _require_gamma_mixture(view, "clusters")
    prior, n = backend.prior, backend.subject_count
    count_draws = view.read_draws("clusters").astype(np.int64)
    count_limit = _MAX_STIRLING_STEPS // (n * len(prior.compute_discount_prior()[0]))
    prior_pmf = compute_cluster_count_prior(
        prior, n, min(n, max(count_limit, 2 * int(count_draws.max())))
    )
    max_count = int(
        max(
            np.count_nonzero(np.cumsum(prior_pmf[::-1]) > _NEGLIGIBLE_PROBABILITY),
            count_draws.max(),
        )
    )
    posterior_pmf = np.bincount(count_draws - 1, minlength=max_count) / len(count_draws)
    table = pd.DataFrame(
        {"prior": prior_pmf[:max_count], "posterior": posterior_pmf},
        pd.RangeIndex(1, max_count + 1, name="clusters"),
    )
    table.attrs = {
        "prior_mean": compute_expected_clusters(prior, n),
        "posterior_mean": float(count_draws.mean()),
        "prior_beyond": max(1.0 - float(prior_pmf.sum()), 0.0),
    }
    return table


def _require_gamma_mixture(view: FitView, function_name: str) -> GammaMixtureBackend:
    """Return the backend of a `baftgg` fit, or raise a DataError that names `function_name`."""
    if not isinstance(view.backend, GammaMixtureBackend):
        raise DataError(
            f"{function_name} requires a fit from baftgg, but fit is: {view.backend.title}."
        )
    return view.backend


def compute_cluster_count_prior(prior: NGG, n: int, max_count: int) -> FloatArray:
    """Return P(K = k) = V(n, k) S(n, k) among `n` rows for k = 1, ..., `max_count`."""
    pmf = np.zeros(max_count)
    for sigma, log_prior in zip(*prior.compute_discount_prior(), strict=True):
        ratio = np.zeros(max_count)
        compute_stirling_ratios(n, sigma, ratio, np.empty(max_count))
        ratio[0] = 1.0
        log_stirling = math.lgamma(n - sigma) - math.lgamma(1 - sigma) - np.cumsum(np.log(ratio))
        cumulative_probability = 0.0
        for start in range(0, max_count, _BATCH_SIZE):
            k = np.arange(start, min(start + _BATCH_SIZE, max_count))
            batch_pmf = np.exp(log_stirling[k] + compute_log_v(prior, sigma, n, k + 1))
            pmf[k] += math.exp(log_prior) * batch_pmf
            cumulative_probability += batch_pmf.sum()
            if cumulative_probability > 0.5 and batch_pmf[-1] < _NEGLIGIBLE_PROBABILITY / n:
                break
    return pmf
