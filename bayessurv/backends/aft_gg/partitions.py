"""The random partition of n rows under an NGG prior, in double precision for any n.

A partition into clusters of sizes n_1, ..., n_k has the probability

    V(n, k) * prod_j Gamma(n_j - sigma) / Gamma(1 - sigma).

Every quantity is computed as an integral of positive terms. The alternating sums of incomplete
gamma functions that define them lose all precision by n = 100.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import betaln, digamma, gammaln, logsumexp

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.backends.aft_gg.options import ETA_RANGE, NGG
from bayessurv.errors import DataError

DEFAULT_MASS = (2.0, 1.0)

_LOG_CUTOFF = 40.0  # decrease of the log integrand beyond which a node is negligible
_MAX_STEP = 0.02


def compute_log_v(prior: NGG, sigma: float, n: int, k: IntArray) -> FloatArray:
    """Return log V(n, k) at one value of `sigma`, with a random Dirichlet mass marginalised."""
    if sigma == 0:
        log_mass, log_weight = _build_mass_quadrature(prior, n)
        return _compute_log_integrals(
            k, log_mass, log_weight + _compute_dirichlet_log_v1(np.exp(log_mass), n), 1
        )
    # V(n, k) Gamma(n) = int (sigma (eta + z))^(k - 1) e^-z (1 - (1 + z / eta)^(-1 / sigma))^(n - 1)
    step = min(_MAX_STEP, 0.4 / math.sqrt(n))
    min_log_z = math.log(min(sigma * prior.eta, 1.0)) - _LOG_CUTOFF / n - 2
    log_z = np.arange(min_log_z, math.log(3 * n + 60), step)
    z = np.exp(log_z)
    log_factor = log_z - z + (n - 1) * np.log(-np.expm1(-np.log1p(z / prior.eta) / sigma))
    log_mass = np.log(sigma * (prior.eta + z))
    return _compute_log_integrals(
        k, log_mass, log_factor + math.log(step) - math.lgamma(n), int(_MAX_STEP / step)
    )


def compute_new_cluster_weights(prior: NGG, sigma: float, n: int) -> FloatArray:
    """Return w0 / w1 at index [m, k], for m < n rows in 1 <= k <= m clusters.

    Row m + 1 starts a new cluster with probability w0, and joins cluster j with probability (n_j -
    sigma) * w1.
    """
    table = np.ones((n, n))
    ratio = np.exp(np.diff(compute_log_v(prior, sigma, n, np.arange(1, n + 1))))
    for m in range(n - 1, 0, -1):
        table[m, 1 : m + 1] = ratio
        # V(m, k) = (m - k sigma) V(m + 1, k) + V(m + 1, k + 1)
        growth = m - sigma * np.arange(1, m + 1) + ratio
        ratio = ratio[:-1] * growth[1:] / growth[:-1]
    return table


def compute_expected_clusters(prior: NGG, n: int) -> float:
    """Return the prior mean of the number of clusters among n rows."""
    if prior.sigma != 0:
        return _build_cluster_mean_function(prior, n)(prior.eta)
    log_mass, log_weight = _build_mass_quadrature(prior, n)
    return float(np.exp(log_weight) @ _compute_dirichlet_cluster_mean(np.exp(log_mass), n))


def resolve_concentration(prior: NGG, n: int) -> NGG:
    """Return `prior` with `eta`, or the Dirichlet `mass`, resolved for `n` rows."""
    if prior.clusters is None:
        return replace(prior, mass=prior.mass or DEFAULT_MASS) if prior.sigma == 0 else prior
    if prior.sigma == 0:
        mass = _solve_concentration(
            lambda mass: float(_compute_dirichlet_cluster_mean(np.array(mass), n)),
            prior.clusters,
            n,
        )
        return replace(prior, clusters=None, mass=mass)
    return replace(
        prior,
        clusters=None,
        eta=_solve_concentration(_build_cluster_mean_function(prior, n), prior.clusters, n),
    )


def _solve_concentration(
    compute_mean: Callable[[float], float], cluster_count: float, n: int
) -> float:
    """Return the eta or mass at which `compute_mean` equals `cluster_count`."""
    from scipy.optimize import brentq

    min_mean, max_mean = (compute_mean(limit) for limit in ETA_RANGE)
    if not min_mean < cluster_count < max_mean:
        hint = (
            " For fewer clusters, decrease sigma or its prior mean."
            if 1 < cluster_count <= min_mean
            else ""
        )
        raise DataError(
            f"NGG: clusters={cluster_count:g} is out of range. With {n} rows, the expected number "
            f"of clusters under this prior is between {min_mean:.4g} and {max_mean:.4g}.{hint}"
        )
    low, high = np.log(ETA_RANGE)
    return math.exp(
        brentq(lambda y: compute_mean(math.exp(y)) - cluster_count, low, high, xtol=1e-10)
    )


def _compute_log_integrals(
    k: IntArray, log_mass: FloatArray, log_factor: FloatArray, stride: int
) -> FloatArray:
    """Return log(sum(exp((k - 1) * log_mass + log_factor))) for each `k`.

    The sum omits negligible nodes, and subsamples the others with a step of at most `stride`.
    """
    windows = []
    for power in (k.min() - 1, k.max() - 1):  # the modes for the other k lie between these two
        log_terms = power * log_mass + log_factor
        windows.append(np.flatnonzero(log_terms > log_terms.max() - _LOG_CUTOFF))
    stride = max(1, min(stride, min(map(len, windows)) // 64))
    nodes = slice(
        min(window[0] for window in windows), max(window[-1] for window in windows) + 1, stride
    )
    log_sums = [
        logsumexp((k_batch[:, None] - 1) * log_mass[nodes] + log_factor[nodes], axis=1)
        for k_batch in np.array_split(k, len(k) // 256 + 1)
    ]
    return np.asarray(np.concatenate(log_sums) + math.log(stride))


def _compute_dirichlet_log_v1(mass: FloatArray, n: int) -> FloatArray:
    """Return log V(n, 1) of the Dirichlet process."""
    return np.asarray(np.log(mass) + betaln(mass, n) - math.lgamma(n))


def _compute_dirichlet_cluster_mean(mass: FloatArray, n: int) -> FloatArray:
    """Return the expected number of clusters among `n` rows under a Dirichlet process."""
    return np.asarray(1 + mass * (digamma(mass + n) - digamma(mass + 1)))


def _build_mass_quadrature(prior: NGG, n: int) -> tuple[FloatArray, FloatArray]:
    """Return the logs of quadrature nodes and weights for the Dirichlet mass."""
    mass = prior.mass or DEFAULT_MASS
    if not isinstance(mass, tuple):
        return np.log([mass]), np.zeros(1)
    shape, rate = mass
    step = min(0.1, 0.4 / math.sqrt(n + shape))
    y = np.arange(
        -_LOG_CUTOFF - max(math.log(rate), 0), math.log((3 * (n + shape) + 60) / rate), step
    )
    log_weight = shape * (y + math.log(rate)) - rate * np.exp(y) - math.lgamma(shape)
    log_weight[0] -= math.log(-math.expm1(-shape * step))  # all smaller masses: a geometric series
    return y, log_weight + math.log(step)


def _build_cluster_mean_function(prior: NGG, n: int) -> Callable[[float], float]:
    """Return E(K) as a function of eta, for sigma > 0.

    At each sigma, E(K) is

        A + eta sigma int (n H(x) - A (1 + x)^(sigma - 1)) exp(-eta ((1 + x)^sigma - 1)) dx,

    where A = Gamma(n + sigma) / (Gamma(n) Gamma(1 + sigma)) is its value at eta = 0, and H(x) is
    the mean of (1 + t x)^(-n - 1) over t ~ Beta(1 - sigma, 1 + sigma).
    """
    sigmas, log_prior = prior.compute_discount_prior()
    sigma, step = sigmas[:, None], 0.25
    x = np.exp(np.arange(-60.0, 40.0, step))
    logit = np.arange(-90.0, 40.0, step)
    log_t = -np.logaddexp(0.0, -logit)
    weight = step * np.exp(2 * log_t - (1 + sigma) * logit - betaln(1 - sigma, 1 + sigma))
    weight[:, :1] /= -np.expm1((sigma - 1) * step)  # all smaller t: a geometric series
    h = weight @ np.exp(-(n + 1) * np.log1p(np.outer(np.exp(log_t), x)))
    stable_mean = np.exp(gammaln(sigma + n) - math.lgamma(n) - gammaln(1 + sigma))
    excess = step * sigma * x * (n * h - stable_mean * (1 + x) ** (sigma - 1))
    exponent = np.expm1(sigma * np.log1p(x))

    def compute_mean(eta: float) -> float:
        mean_by_sigma = stable_mean[:, 0] + eta * (excess * np.exp(-eta * exponent)).sum(axis=1)
        return float(np.exp(log_prior) @ mean_by_sigma)

    return compute_mean
