"""The marginal likelihood of uncensored errors, by sequential importance sampling."""

import math

import numpy as np
from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.kernels.clusters import (
    approximate_shape_posterior,
    compute_log_gamma_density,
    compute_log_joint,
)
from bayessurv.backends.aft_gg.kernels.state import BaseMeasure
from bayessurv.numerics.jit import entry, kernel

_SIZE, _SUM_V, _SUM_LOG_V, _LOG_MARGINAL = range(4)


@kernel
def _approximate_log_marginal(
    base: BaseMeasure, size: float, sum_v: float, sum_log_v: float
) -> float:
    """Return a cluster's log marginal likelihood by Laplace's method, to a few percent."""
    log_posterior_rate = math.log(base.gamma2 + sum_v)
    proposal_shape, proposal_rate = approximate_shape_posterior(
        base, size, log_posterior_rate, sum_log_v
    )
    y = math.log(proposal_shape / proposal_rate)
    return compute_log_joint(
        base, size, log_posterior_rate, sum_log_v, y
    ) - compute_log_gamma_density(proposal_shape, proposal_rate, y)


@kernel
def _integrate_log_marginal(
    base: BaseMeasure, size: float, sum_v: float, sum_log_v: float
) -> float:
    """Return a cluster's log marginal likelihood by the trapezoid rule in the log shape.

    The nodes extend from the mode in both directions until the terms are negligible.
    """
    log_posterior_rate = math.log(base.gamma2 + sum_v)
    proposal_shape, proposal_rate = approximate_shape_posterior(
        base, size, log_posterior_rate, sum_log_v
    )
    mode, step = math.log(proposal_shape / proposal_rate), 0.6 / math.sqrt(proposal_shape + 1.0)
    max_log_density, area = compute_log_joint(base, size, log_posterior_rate, sum_log_v, mode), 1.0
    for direction in (-step, step):
        y, term = mode, 1.0
        while term > 1e-8 * area:
            y += direction
            term = math.exp(
                compute_log_joint(base, size, log_posterior_rate, sum_log_v, y) - max_log_density
            )
            area += term
    return max_log_density + math.log(area * step)


@kernel
def _assign_row(
    base: BaseMeasure,
    clusters: FloatArray,
    cluster_count: int,
    log_v: float,
    sigma: float,
    new_cluster_weight: float,
    scratch: FloatArray,
    rng: Generator,
) -> tuple[int, float]:
    """Assign the row with the log error `log_v` to a cluster of one particle.

    Return the particle's cluster count and the row's unnormalised log predictive density.
    """
    v, max_log_ratio = math.exp(log_v), -math.inf
    log_marginal, cumulative_weight = scratch[0], scratch[1]
    for field in range(4):
        clusters[cluster_count, field] = 0.0
    for j in range(cluster_count + 1):
        cluster = clusters[j]
        log_marginal[j] = _approximate_log_marginal(
            base, cluster[_SIZE] + 1.0, cluster[_SUM_V] + v, cluster[_SUM_LOG_V] + log_v
        )
        max_log_ratio = max(max_log_ratio, log_marginal[j] - cluster[_LOG_MARGINAL])
    total = 0.0
    for j in range(cluster_count + 1):
        prior_weight = clusters[j, _SIZE] - sigma if j < cluster_count else new_cluster_weight
        total += prior_weight * math.exp(
            log_marginal[j] - clusters[j, _LOG_MARGINAL] - max_log_ratio
        )
        cumulative_weight[j] = total
    target, label = rng.random() * total, 0
    while label < cluster_count and cumulative_weight[label] <= target:
        label += 1
    clusters[label, _SIZE] += 1.0
    clusters[label, _SUM_V] += v
    clusters[label, _SUM_LOG_V] += log_v
    clusters[label, _LOG_MARGINAL] = log_marginal[label]
    return max(cluster_count, label + 1), max_log_ratio + math.log(total)


@entry
def estimate_log_marginal_likelihood(
    base: BaseMeasure,
    log_v: FloatArray,
    sigma: float,
    new_cluster_weights: FloatArray,
    particle_count: int,
    rng: Generator,
) -> float:
    """Return the log of an unbiased estimate of the density of `log_v`.

    Each particle allocates the rows sequentially, with resampling after each row. The proposals use
    approximate marginal likelihoods, which the final importance weights replace by exact ones.
    `new_cluster_weights[m, k]` is the weight of a new cluster after m rows in k clusters.
    """
    n = len(log_v)
    clusters = np.empty((particle_count, n + 1, 4))
    resampled = np.empty((particle_count, n + 1, 4))
    counts = np.zeros(particle_count, np.int64)
    resampled_counts = np.zeros(particle_count, np.int64)
    weight, scratch, log_estimate = np.empty(particle_count), np.empty((2, n + 1)), 0.0
    for m in range(n):
        max_log_weight = -math.inf
        for p in range(particle_count):
            k = counts[p]
            counts[p], log_density = _assign_row(
                base, clusters[p], k, log_v[m], sigma, new_cluster_weights[m, k], scratch, rng
            )
            weight[p] = log_density - math.log(m - k * sigma + new_cluster_weights[m, k])
            if m == n - 1:
                for j in range(counts[p]):
                    cluster = clusters[p, j]
                    weight[p] += _integrate_log_marginal(
                        base, cluster[_SIZE], cluster[_SUM_V], cluster[_SUM_LOG_V]
                    )
                    weight[p] -= cluster[_LOG_MARGINAL]
            max_log_weight = max(max_log_weight, weight[p])
        total = 0.0
        for p in range(particle_count):
            total += math.exp(weight[p] - max_log_weight)
            weight[p] = total
        log_estimate += max_log_weight + math.log(total / particle_count)
        start, parent = rng.random(), 0
        for p in range(particle_count):  # systematic resampling
            while (
                parent < particle_count - 1
                and weight[parent] <= (p + start) * total / particle_count
            ):
                parent += 1
            resampled_counts[p] = counts[parent]
            for j in range(counts[parent]):
                for field in range(4):
                    resampled[p, j, field] = clusters[parent, j, field]
        clusters, resampled = resampled, clusters
        counts, resampled_counts = resampled_counts, counts
    return log_estimate
