"""The sequentially allocated split-merge move (Dahl 2003), with the rates marginalised.

The Polya urn updates one row at a time, so it needs about as many sweeps to create or remove a
cluster as the cluster has rows.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayessurv.backends.aft_gg.kernels.clusters import (
    approximate_shape_posterior,
    compute_log_gamma_density,
    compute_log_joint,
    remove_empty_clusters,
)
from bayessurv.backends.aft_gg.kernels.gamma import draw_log_gamma
from bayessurv.backends.aft_gg.kernels.state import (
    CLUSTER_COUNT,
    MASS,
    SIGMA,
    BaseMeasure,
    GammaMixtureWorkspace,
)
from bayessurv.numerics.jit import kernel


class _ClusterStatistics(NamedTuple):
    size: float
    sum_v: float
    sum_log_v: float


@kernel
def propose_split_merge(work: GammaMixtureWorkspace, base: BaseMeasure, rng: Generator) -> None:
    """Draw two rows, and propose a split if they are in the same cluster and a merge otherwise."""
    n, cluster_count = len(work.label), work.integer_state[CLUSTER_COUNT]
    first_row, second_row = int(rng.random() * n), int(rng.random() * n)
    first_label, second_label = work.label[first_row], work.label[second_row]
    is_split = first_label == second_label
    if first_row == second_row or (is_split and cluster_count == len(work.cluster_size) - 1):
        return
    merged = _get_statistics(work, first_label)
    threshold = -rng.standard_exponential()
    if is_split:
        second_label = cluster_count
        merged_log_weight, _ = _compute_log_weight(work, base, merged, work.shape[first_label], rng)
        member_count = _shuffle_members(work, first_label, first_label, first_row, second_row, rng)
        left, right, log_proposal = _allocate_members(
            work, base, first_row, second_row, member_count, -math.inf, rng
        )
        left_log_weight, left_shape = _compute_log_weight(work, base, left, math.nan, rng)
        right_log_weight, right_shape = _compute_log_weight(work, base, right, math.nan, rng)
        if left_log_weight + right_log_weight - merged_log_weight - log_proposal > threshold:
            _store_cluster(work, first_label, left, left_shape)
            _store_cluster(work, second_label, right, right_shape)
            work.label[second_row], work.integer_state[CLUSTER_COUNT] = (
                second_label,
                cluster_count + 1,
            )
            for r in range(member_count):
                work.label[work.member_rows[r]] = (
                    second_label if work.member_side[r] else first_label
                )
        return
    left, right = merged, _get_statistics(work, second_label)
    merged = _ClusterStatistics(
        left.size + right.size, left.sum_v + right.sum_v, left.sum_log_v + right.sum_log_v
    )
    merged_log_weight, shape = _compute_log_weight(work, base, merged, math.nan, rng)
    threshold += (
        _compute_log_weight(work, base, left, work.shape[first_label], rng)[0] - merged_log_weight
    )
    threshold += _compute_log_weight(work, base, right, work.shape[second_label], rng)[0]
    # An allocation's probability is at most 1, so a merge of well-separated clusters is rejected
    # without a pass over the rows.
    if threshold < 0.0:
        member_count = _shuffle_members(work, first_label, second_label, first_row, second_row, rng)
        if (
            _allocate_members(work, base, first_row, second_row, member_count, threshold, rng)[2]
            > threshold
        ):
            _store_cluster(work, first_label, merged, shape)
            work.label[second_row], work.cluster_size[second_label] = first_label, 0.0
            for r in range(member_count):
                work.label[work.member_rows[r]] = first_label
            remove_empty_clusters(work, cluster_count)


@kernel
def _get_statistics(work: GammaMixtureWorkspace, j: int) -> _ClusterStatistics:
    return _ClusterStatistics(work.cluster_size[j], work.sum_v[j], work.sum_log_v[j])


@kernel
def _store_cluster(
    work: GammaMixtureWorkspace, j: int, statistics: _ClusterStatistics, shape: float
) -> None:
    work.cluster_size[j], work.sum_v[j], work.sum_log_v[j] = statistics
    work.shape[j] = shape


@kernel
def _compute_log_weight(
    work: GammaMixtureWorkspace,
    base: BaseMeasure,
    statistics: _ClusterStatistics,
    shape: float,
    rng: Generator,
) -> tuple[float, float]:
    """Return log(cluster's posterior factor / proposal density of its shape), and the shape.

    If `shape` is NaN, it is drawn from the proposal.
    """
    log_posterior_rate, sigma = math.log(base.gamma2 + statistics.sum_v), work.real_state[SIGMA]
    proposal_shape, proposal_rate = approximate_shape_posterior(
        base, statistics.size, log_posterior_rate, statistics.sum_log_v
    )
    y = (
        draw_log_gamma(rng, proposal_shape) - math.log(proposal_rate)
        if math.isnan(shape)
        else math.log(shape)
    )
    log_prior = (
        math.log(work.real_state[MASS])
        + math.lgamma(statistics.size - sigma)
        - math.lgamma(1.0 - sigma)
    )
    log_density = compute_log_joint(
        base, statistics.size, log_posterior_rate, statistics.sum_log_v, y
    )
    return log_prior + log_density - compute_log_gamma_density(
        proposal_shape, proposal_rate, y
    ), math.exp(y)


@kernel
def _shuffle_members(
    work: GammaMixtureWorkspace,
    first_label: int,
    second_label: int,
    first_row: int,
    second_row: int,
    rng: Generator,
) -> int:
    """Write the clusters' other rows to `work.member_rows` in random order; return their count."""
    member_count = 0
    for i in range(len(work.label)):
        if (
            (work.label[i] == first_label or work.label[i] == second_label)
            and i != first_row
            and i != second_row
        ):
            swap_index = int(rng.random() * (member_count + 1))
            work.member_rows[member_count] = work.member_rows[swap_index]
            work.member_rows[swap_index] = i
            member_count += 1
    return member_count


@kernel
def _fit_kernel(base: BaseMeasure, statistics: _ClusterStatistics) -> tuple[float, float, float]:
    """Return the log normaliser, shape and rate of a kernel fitted to `statistics`."""
    log_posterior_rate = math.log(base.gamma2 + statistics.sum_v)
    proposal_shape, rate = approximate_shape_posterior(
        base, statistics.size, log_posterior_rate, statistics.sum_log_v
    )
    shape = proposal_shape / rate * statistics.size / (statistics.size + 1.0)  # predictive widening
    rate = shape * statistics.size / statistics.sum_v
    return shape * math.log(rate) - math.lgamma(shape), shape, rate


@kernel
def _allocate_members(
    work: GammaMixtureWorkspace,
    base: BaseMeasure,
    first_row: int,
    second_row: int,
    member_count: int,
    min_log_probability: float,
    rng: Generator,
) -> tuple[_ClusterStatistics, _ClusterStatistics, float]:
    """Allocate the members sequentially to the sides of `first_row` and `second_row`.

    Return the statistics of both sides and the log probability of the allocation. If the two rows
    are in different clusters, the current allocation is evaluated instead, and the evaluation stops
    once the log probability is below `min_log_probability`.
    """
    left = _ClusterStatistics(1.0, work.v[first_row], work.log_v[first_row])
    right = _ClusterStatistics(1.0, work.v[second_row], work.log_v[second_row])
    sigma, is_merge = work.real_state[SIGMA], work.label[first_row] != work.label[second_row]
    log_probability, r = 0.0, 0
    while r < member_count and log_probability > min_log_probability:
        left_kernel, right_kernel = _fit_kernel(base, left), _fit_kernel(base, right)
        batch_probability = 1.0
        stop = min(member_count, r + 2 + min(r // 2, 62))
        while r < stop:
            i = work.member_rows[r]
            v, log_v = work.v[i], work.log_v[i]
            log_ratio = (
                right_kernel[0]
                - left_kernel[0]
                + (right_kernel[1] - left_kernel[1]) * log_v
                - (right_kernel[2] - left_kernel[2]) * v
            )
            # Clipping prevents underflow of the product of probabilities.
            log_ratio = min(max(log_ratio, -9.0), 9.0) if log_ratio == log_ratio else 0.0
            odds = (right.size - sigma) / (left.size - sigma) * math.exp(log_ratio)
            if is_merge:
                side = work.label[i] == work.label[second_row]
            else:
                side = rng.random() * (1.0 + odds) < odds
            batch_probability *= (odds if side else 1.0) / (1.0 + odds)
            work.member_side[r] = side
            if side:
                right = _ClusterStatistics(
                    right.size + 1.0, right.sum_v + v, right.sum_log_v + log_v
                )
            else:
                left = _ClusterStatistics(left.size + 1.0, left.sum_v + v, left.sum_log_v + log_v)
            r += 1
        log_probability += math.log(batch_probability)
    return left, right, log_probability
