"""Conversion between the clusters and the large jumps of the unnormalised mixing measure.

Given the auxiliary variable z, a cluster of m rows has a Gamma(m - sigma, 1) jump, and the
unallocated jumps form a Poisson process with intensity mass s^(-1 - sigma) e^-s / Gamma(1 - sigma).
Those above MIN_JUMP are the atoms of a finite mixture, over which the labels of their rows can be
summed. The few rows of the other, small clusters keep their labels, so nothing is truncated.
"""

import math

from numpy.random import Generator

from bayessurv.backends.aft_gg.kernels.clusters import remove_empty_clusters, set_atom
from bayessurv.backends.aft_gg.kernels.gamma import draw_log_gamma
from bayessurv.backends.aft_gg.kernels.state import (
    ATOM_COUNT,
    CLUSTER_COUNT,
    JUMP,
    LOG_RATE,
    MASS,
    MAX_ATOMS,
    MIN_JUMP,
    SHAPE,
    SIGMA,
    BaseMeasure,
    GammaMixtureWorkspace,
)
from bayessurv.numerics.jit import kernel


@kernel
def draw_base_kernel(base: BaseMeasure, rng: Generator) -> tuple[float, float]:
    """Draw a shape and a log rate from G0."""
    shape = max(rng.standard_gamma(base.omega1) / base.gamma1, 1e-250)
    return shape, draw_log_gamma(rng, base.omega2) - base.log_gamma2


@kernel
def draw_atoms(work: GammaMixtureWorkspace, base: BaseMeasure, rng: Generator) -> int:
    """Draw the jumps and return the number of atoms.

    Return 0 if the atoms or the small clusters exceed MAX_ATOMS.
    """
    atoms, sigma, count = work.measure.atoms, work.real_state[SIGMA], 0
    for j in range(work.integer_state[CLUSTER_COUNT]):
        work.jump[j] = max(rng.standard_gamma(work.cluster_size[j] - sigma), 1e-300)
        if work.jump[j] >= MIN_JUMP:
            if count == MAX_ATOMS:
                return 0
            atoms[count, JUMP], atoms[count, SHAPE] = work.jump[j], work.shape[j]
            atoms[count, LOG_RATE] = work.log_rate[j]
            count += 1
    if work.integer_state[CLUSTER_COUNT] - count > MAX_ATOMS:
        return 0
    # Thinning of a process with intensity proportional to e^-s.
    remaining = work.real_state[MASS] * math.exp(
        -(1.0 + sigma) * math.log(MIN_JUMP) - MIN_JUMP - math.lgamma(1.0 - sigma)
    )
    remaining -= rng.standard_exponential()
    while remaining > 0.0:
        jump = MIN_JUMP + rng.standard_exponential()
        if (1.0 + sigma) * math.log(jump / MIN_JUMP) < rng.standard_exponential():
            if count == MAX_ATOMS:
                return 0
            atoms[count, JUMP] = jump
            atoms[count, SHAPE], atoms[count, LOG_RATE] = draw_base_kernel(base, rng)
            count += 1
        remaining -= rng.standard_exponential()
    return count


@kernel
def shift_log_rates(work: GammaMixtureWorkspace, shift: float) -> None:
    for j in range(work.measure.counts[ATOM_COUNT]):
        work.measure.atoms[j, LOG_RATE] += shift
    for j in range(work.integer_state[CLUSTER_COUNT]):
        if work.jump[j] < MIN_JUMP:
            set_atom(work, j, work.shape[j], work.log_rate[j] + shift)


@kernel
def rebuild_clusters(work: GammaMixtureWorkspace) -> None:
    """Replace the large clusters by the atoms to which `work.atom_label` allocates rows."""
    for j in range(work.integer_state[CLUSTER_COUNT]):
        if work.jump[j] >= MIN_JUMP:
            work.cluster_size[j] = 0.0
    remove_empty_clusters(work, work.integer_state[CLUSTER_COUNT])
    atoms, cluster_of_atom = work.measure.atoms, work.measure.cluster_of_atom
    for k in range(work.measure.counts[ATOM_COUNT]):
        cluster_of_atom[k] = -1
    for i in range(len(work.label)):
        k = work.atom_label[i]
        if k < 0:
            continue
        if cluster_of_atom[k] < 0:
            j = cluster_of_atom[k] = work.integer_state[CLUSTER_COUNT]
            set_atom(work, j, atoms[k, SHAPE], atoms[k, LOG_RATE])
            work.cluster_size[j], work.integer_state[CLUSTER_COUNT] = 0.0, j + 1
        work.label[i] = cluster_of_atom[k]
        work.cluster_size[cluster_of_atom[k]] += 1.0
