"""The exact posterior of a small sample, by enumerating partitions and a (shape, rate) grid."""

import math
from functools import cache

import numpy as np
from scipy import special, stats

from bayessurv.backends.aft_gg.partitions import compute_log_v

SIX_TIMES = np.array([0.5, 0.6, 2, 2.2, 2.5, 9])
BASE_RATES = {"gamma1": 0.1, "gamma2": 0.2}


def enumerate_partitions(rows):
    if not rows:
        yield []
        return
    for rest in enumerate_partitions(rows[1:]):
        yield [rows[:1], *rest]
        for j in range(len(rest)):
            yield [*rest[:j], rows[:1] + rest[j], *rest[j + 1 :]]


def compute_joint_density(prior, lower, upper):
    """Return the joint density of the errors in [`lower`, `upper`] and each (sigma, K)."""
    step = min(0.06, 0.2 * prior.gamma1**0.5)  # a small gamma1 allows narrow kernels
    shape = np.exp(np.arange(-12, np.log(40 / prior.gamma1), 0.25))[:, None]
    rate = shape * np.exp(np.arange(-12, 14, step))
    quadrature_weight = (
        shape * rate * 0.25 * step * stats.gamma.pdf(shape, prior.omega[0], scale=1 / prior.gamma1)
    )
    quadrature_weight *= stats.gamma.pdf(rate, prior.omega[1], scale=1 / prior.gamma2)
    row_likelihoods = [
        stats.gamma.pdf(lo, shape, scale=1 / rate)
        if lo == hi
        else special.gammainc(shape, rate * hi) - special.gammainc(shape, rate * lo)
        for lo, hi in zip(lower, upper, strict=True)
    ]
    compute_marginal = cache(
        lambda cluster: np.sum(quadrature_weight * math.prod(row_likelihoods[i] for i in cluster))
    )
    sigmas, partition_weights = (
        prior.compute_discount_prior()[0],
        _compute_partition_weights(prior, len(row_likelihoods)),
    )
    joint = np.zeros_like(partition_weights)
    for partition in enumerate_partitions(tuple(range(len(row_likelihoods)))):
        factors = (
            compute_marginal(cluster) * special.poch(1 - sigmas, len(cluster) - 1)
            for cluster in partition
        )
        joint[:, len(partition) - 1] += math.prod(factors)
    return joint * partition_weights


@cache
def _compute_partition_weights(prior, n):
    sigmas, log_prior = prior.compute_discount_prior()
    return np.exp(
        [compute_log_v(prior, sigma, n, np.arange(1, n + 1)) for sigma in sigmas]
        + log_prior[:, None]
    )
