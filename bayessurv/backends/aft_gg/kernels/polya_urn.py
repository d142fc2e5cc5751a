"""The Polya urn Gibbs sampler for the cluster labels and the times of censored rows.

A row joins cluster j with weight (n_j - sigma) * kernel, or a new cluster with weight mass * f0.
"""

import math

import numpy as np
from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.kernels.clusters import remove_empty_clusters, set_atom
from bayessurv.backends.aft_gg.kernels.gamma import draw_log_gamma, draw_truncated_log_gamma
from bayessurv.backends.aft_gg.kernels.jumps import draw_base_kernel
from bayessurv.backends.aft_gg.kernels.state import (
    CLUSTER_COUNT,
    MASS,
    SIGMA,
    TILE_SIZE,
    BaseMeasure,
    GammaMixtureLikelihood,
    GammaMixtureWorkspace,
)
from bayessurv.numerics.jit import kernel
from bayessurv.numerics.vector_math import compute_exp

_MAX_ATTEMPTS = 2


@kernel
def update_labels(
    likelihood: GammaMixtureLikelihood, base: BaseMeasure, eta: FloatArray, rng: Generator
) -> None:
    """Update the label of every row, and the imputed error of every censored row.

    The slot at index `slot_count` represents a new cluster. Passing `work` costs more than updating
    a row, so the functions called for every row take individual arrays.
    """
    work = likelihood.work
    size, shape, log_rate, label = work.cluster_size, work.shape, work.log_rate, work.label
    slot_count = cluster_count = work.integer_state[CLUSTER_COUNT]
    sigma, mass = work.real_state[SIGMA], work.real_state[MASS]
    for i in range(len(label)):
        tile_index = i % TILE_SIZE
        if tile_index == 0:
            _tabulate_kernels(work, i, np.int64(0), slot_count)
        size[label[i]] -= 1.0
        is_singleton = size[label[i]] == 0.0
        cluster_count -= is_singleton
        has_capacity = cluster_count < len(size) - 1
        row_eta = eta[likelihood.predictor_index[i]]
        lower = likelihood.lower[i] - row_eta
        upper = likelihood.upper[i] - row_eta
        j, log_v = -1, work.log_v[i]
        if lower < upper and has_capacity:
            total_weight = len(label) - 1.0 - cluster_count * sigma + mass
            j, log_v = _draw_label_and_error(
                size, shape, log_rate, slot_count, sigma, total_weight, base, lower, upper, rng
            )
        if j < 0:
            new_shape = shape[label[i]] if is_singleton else math.nan
            new_density, new_shape, log_posterior_rate = _evaluate_new_cluster(
                base, work.log_v[i], work.v[i], new_shape, rng
            )
            j = _draw_label(
                size,
                work.kernels[tile_index:],
                work.cluster_scratch,
                slot_count,
                sigma,
                new_density * mass * has_capacity,
                rng,
            )
            if j == slot_count:
                if base.omega2 == 1.0:
                    new_shape = _draw_shape(base, log_posterior_rate, work.log_v[i], rng)
                shape[j] = new_shape
                log_rate[j] = draw_log_gamma(rng, new_shape + base.omega2) - log_posterior_rate
            if lower < upper:
                y = draw_truncated_log_gamma(
                    rng, shape[j], lower + log_rate[j], upper + log_rate[j]
                )
                log_v = y - log_rate[j]
        if lower < upper:
            work.log_v[i] = log_v
        if j == slot_count:
            j = 0
            while j < slot_count and size[j] > 0.0:
                j += 1
            set_atom(work, j, shape[slot_count], log_rate[slot_count])
            _tabulate_kernels(work, i - tile_index, j, j + 1)
            size[j] = 0.0
            slot_count, cluster_count = max(slot_count, j + 1), cluster_count + 1
        label[i] = j
        size[j] += 1.0
    remove_empty_clusters(work, slot_count)


@kernel
def _tabulate_kernels(
    work: GammaMixtureWorkspace,
    first_row: int | np.int64,
    cluster_start: int | np.int64,
    cluster_stop: int,
) -> None:
    """Evaluate the density of log v under a range of clusters, for the tile at `first_row`."""
    log_v = work.log_v[first_row : first_row + TILE_SIZE]
    v = work.v[first_row : first_row + TILE_SIZE]
    for j in range(cluster_start, cluster_stop):
        log_normaliser, shape, rate = work.log_normaliser[j], work.shape[j], work.rate[j]
        out = work.log_kernels[j * TILE_SIZE :]
        for r in range(len(v)):
            out[r] = log_normaliser + shape * log_v[r] - rate * v[r]
    compute_exp(
        work.log_kernels[cluster_start * TILE_SIZE :],
        work.kernels[cluster_start * TILE_SIZE : cluster_stop * TILE_SIZE],
    )


@kernel
def _draw_shape(
    base: BaseMeasure, log_posterior_rate: float, log_v: float, rng: Generator
) -> float:
    """Draw from the posterior of a singleton's shape, which is exact only if omega2 is 1."""
    rate = base.gamma1 + max(log_posterior_rate - log_v, 0.0)
    return float(rng.standard_gamma(base.omega1 + base.omega2) / rate)


@kernel
def _evaluate_new_cluster(
    base: BaseMeasure, log_v: float, v: float, shape: float, rng: Generator
) -> tuple[float, float, float]:
    """Return a row's density in a new cluster, that cluster's shape, and log(gamma2 + v).

    The rate is marginalised, and so is the shape if omega2 is 1. Otherwise `shape` is the current
    shape of a singleton, or NaN to draw an auxiliary one (Neal 2000, algorithm 8).
    """
    log_posterior_rate = math.log(base.gamma2 + v)
    proposal_shape = base.omega1 + base.omega2
    rate = base.gamma1 + max(log_posterior_rate - log_v, 0.0)
    if base.omega1 == base.omega2 == 1.0:
        return (
            base.gamma1 * base.gamma2 / ((base.gamma2 + v) * rate * rate),
            shape,
            log_posterior_rate,
        )
    log_density = (
        base.log_normaliser + math.lgamma(proposal_shape) - proposal_shape * math.log(rate)
    )
    log_density += base.omega2 * (base.log_gamma2 - log_posterior_rate)
    if base.omega2 != 1.0:
        shape = _draw_shape(base, log_posterior_rate, log_v, rng) if math.isnan(shape) else shape
        log_density += math.lgamma(shape + base.omega2) - math.lgamma(shape)
        log_density -= base.omega2 * math.log(shape)
    return math.exp(min(log_density, 700.0)), shape, log_posterior_rate


@kernel
def _draw_label(
    size: FloatArray,
    kernels: FloatArray,
    cumulative_weight: FloatArray,
    slot_count: int,
    sigma: float,
    new_cluster_weight: float,
    rng: Generator,
) -> int:
    """Draw a row's label given its error. The label `slot_count` denotes a new cluster."""
    total, label = 0.0, 0
    for j in range(np.uint64(slot_count)):
        total += max(size[j] - sigma, 0.0) * kernels[j * np.uint64(TILE_SIZE)]
        cumulative_weight[j] = total
    target = rng.random() * (total + new_cluster_weight)
    for j in range(np.uint64(slot_count)):
        label += cumulative_weight[j] <= target
    return label


@kernel
def _draw_label_and_error(
    size: FloatArray,
    shape: FloatArray,
    log_rate: FloatArray,
    slot_count: int,
    sigma: float,
    total_weight: float,
    base: BaseMeasure,
    lower: float,
    upper: float,
    rng: Generator,
) -> tuple[int, float]:
    """Draw a censored row's label and log error jointly, by rejection sampling.

    The label is -1 if all _MAX_ATTEMPTS proposals are outside (`lower`, `upper`). Conditional on
    its imputed time, a row could not move between modes of the error distribution. Acceptance does
    not depend on the row's current state, so any valid update may follow a failure.
    """
    for _ in range(_MAX_ATTEMPTS):
        target, j = rng.random() * total_weight, 0
        for k in range(np.uint64(slot_count)):
            target -= max(size[k] - sigma, 0.0)
            j += target >= 0.0
        if j == slot_count:
            shape[j], log_rate[j] = draw_base_kernel(base, rng)
        log_v = draw_log_gamma(rng, shape[j]) - log_rate[j]
        if lower < log_v < upper:
            return j, log_v
    return -1, math.nan
