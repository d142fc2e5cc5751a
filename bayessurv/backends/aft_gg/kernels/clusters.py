"""Updates of a cluster's shape and rate, given the count, sum and sum of logs of its errors."""

import math

from numpy.random import Generator

from bayessurv.backends.aft_gg.kernels.gamma import draw_log_gamma
from bayessurv.backends.aft_gg.kernels.state import (
    CLUSTER_COUNT,
    IS_INITIALISED,
    BaseMeasure,
    GammaMixtureWorkspace,
)
from bayessurv.numerics.jit import kernel

_MAX_INITIAL_CLUSTERS = 8


@kernel
def compute_log_joint(
    base: BaseMeasure, size: float, log_posterior_rate: float, sum_log_v: float, y: float
) -> float:
    """Return the joint log density of `y` = log(shape) and the rows' log v.

    The rate is marginalised. `log_posterior_rate` is log(gamma2 + sum(v)).
    """
    shape = math.exp(y)
    posterior_shape = size * shape + base.omega2
    log_prior = (
        base.log_normaliser + base.omega1 * y - base.gamma1 * shape + base.omega2 * base.log_gamma2
    )
    row_terms = shape * sum_log_v - size * math.lgamma(shape)
    return (
        log_prior + row_terms + math.lgamma(posterior_shape) - posterior_shape * log_posterior_rate
    )


@kernel
def approximate_shape_posterior(
    base: BaseMeasure, size: float, log_posterior_rate: float, sum_log_v: float
) -> tuple[float, float]:
    """Return the shape and rate of a gamma approximation to the posterior of the kernel shape.

    Stirling's series gives the rate, and a rational approximation of its remainder gives the mode.
    """
    proposal_rate = base.gamma1 + max(size * (log_posterior_rate - math.log(size)) - sum_log_v, 0.0)
    proposal_shape = base.omega1 + 0.5 * size + base.omega2
    for _ in range(3):
        shape = proposal_shape / proposal_rate
        data_fraction = size * shape / (size * shape + 0.5 * base.omega2)
        proposal_shape = base.omega1 + 0.5 * size * (1.0 + 1.0 / (1.0 + 6.0 * shape))
        proposal_shape += (base.omega2 - 0.5) * data_fraction
    return proposal_shape, proposal_rate


@kernel
def compute_log_gamma_density(shape: float, rate: float, y: float) -> float:
    """Return the log density at `y` of the logarithm of a Gamma(shape, rate) variate."""
    return shape * (math.log(rate) + y) - rate * math.exp(y) - math.lgamma(shape)


@kernel
def set_atom(work: GammaMixtureWorkspace, j: int, shape: float, log_rate: float) -> None:
    work.shape[j], work.log_rate[j], work.rate[j] = shape, log_rate, math.exp(log_rate)
    work.log_normaliser[j] = shape * log_rate - math.lgamma(shape)


@kernel
def sum_by_cluster(work: GammaMixtureWorkspace) -> None:
    for j in range(work.integer_state[CLUSTER_COUNT]):
        work.sum_v[j] = work.sum_log_v[j] = 0.0
    for i in range(len(work.label)):
        work.sum_v[work.label[i]] += work.v[i]
        work.sum_log_v[work.label[i]] += work.log_v[i]


@kernel
def update_atoms(work: GammaMixtureWorkspace, base: BaseMeasure, rng: Generator) -> None:
    """Slice-sample each log shape with the rate marginalised, then draw the rate."""
    for j in range(work.integer_state[CLUSTER_COUNT]):
        size, sum_log_v = work.cluster_size[j], work.sum_log_v[j]
        log_posterior_rate = math.log(base.gamma2 + work.sum_v[j])
        start = y = math.log(work.shape[j])
        slice_level = (
            compute_log_joint(base, size, log_posterior_rate, sum_log_v, y)
            - rng.standard_exponential()
        )
        # The interval is wide enough without stepping out, and the update is valid regardless.
        width = 9.0 / math.sqrt(size + 1.0)
        low = start - width * rng.random()
        high = low + width
        for _ in range(100):
            y = low + (high - low) * rng.random()
            if compute_log_joint(base, size, log_posterior_rate, sum_log_v, y) >= slice_level:
                break
            low, high = (y, high) if y < start else (low, y)
            y = start
        shape = math.exp(y)
        set_atom(
            work, j, shape, draw_log_gamma(rng, base.omega2 + size * shape) - log_posterior_rate
        )


@kernel
def remove_empty_clusters(work: GammaMixtureWorkspace, slot_count: int) -> None:
    """Remove the empty clusters among the first `slot_count`, and renumber the labels."""
    cluster_count = 0
    for j in range(slot_count):
        work.new_label[j] = cluster_count
        if work.cluster_size[j] > 0.0:
            work.cluster_size[cluster_count], work.shape[cluster_count] = (
                work.cluster_size[j],
                work.shape[j],
            )
            work.sum_v[cluster_count], work.sum_log_v[cluster_count] = (
                work.sum_v[j],
                work.sum_log_v[j],
            )
            work.log_rate[cluster_count], work.rate[cluster_count] = work.log_rate[j], work.rate[j]
            work.log_normaliser[cluster_count] = work.log_normaliser[j]
            cluster_count += 1
    work.integer_state[CLUSTER_COUNT] = cluster_count
    if cluster_count < slot_count:
        for i in range(len(work.label)):
            work.label[i] = work.new_label[work.label[i]]


@kernel
def initialise_labels(work: GammaMixtureWorkspace, rng: Generator) -> None:
    """Draw an overdispersed initial partition: assign each row to the nearest random centre."""
    cluster_count = 1 + int(rng.random() * min(_MAX_INITIAL_CLUSTERS, len(work.cluster_size) - 1))
    centre, shape = work.cluster_scratch, work.shape[0] * cluster_count
    for j in range(cluster_count):
        centre[j] = work.log_v[int(rng.random() * len(work.label))]
        work.cluster_size[j], work.shape[j] = 0.0, shape
    for i in range(len(work.label)):
        for j in range(cluster_count):
            if abs(work.log_v[i] - centre[j]) < abs(work.log_v[i] - centre[work.label[i]]):
                work.label[i] = j
        work.cluster_size[work.label[i]] += 1.0
    work.integer_state[CLUSTER_COUNT], work.integer_state[IS_INITIALISED] = cluster_count, 1
    sum_by_cluster(work)
    remove_empty_clusters(work, cluster_count)
