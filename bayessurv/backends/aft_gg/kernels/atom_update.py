"""The update of the atoms, sigma and G0 with the labels summed out, followed by new labels.

Given the labels, a cluster changes by about the square root of its size in a sweep, so overlapping
or censored clusters mix very slowly. Here many reversible steps run on the surrogate likelihood of
binned_rows.py, and one Metropolis test with the exact likelihood accepts or rejects them all (the
surrogate transition method of Liu 2001).
"""

import math

import numpy as np
from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.kernels.atom_proposals import (
    AtomPrior,
    append_atom,
    compute_base_log_density,
    propose_birth,
    propose_contrasts,
    propose_death,
    propose_kernel,
    propose_merge,
    propose_split,
    propose_transfer,
    remove_atom,
)
from bayessurv.backends.aft_gg.kernels.binned_rows import compute_binned_log_likelihood, load_bins
from bayessurv.backends.aft_gg.kernels.jumps import rebuild_clusters
from bayessurv.backends.aft_gg.kernels.mixture_likelihood import (
    compute_mixture_log_likelihood,
    draw_atom_labels,
)
from bayessurv.backends.aft_gg.kernels.process import get_base_measure, update_discount_given_jumps
from bayessurv.backends.aft_gg.kernels.row_tile import ROW_STOP, fill_probabilities
from bayessurv.backends.aft_gg.kernels.state import (
    ATOM_COUNT,
    AUXILIARY,
    BASE_INDEX,
    CLUSTER_COUNT,
    JUMP,
    LOG_RATE,
    MASS,
    MIN_JUMP,
    PROPOSAL_STOP,
    SHAPE,
    SIGMA,
    SIGMA_INDEX,
    AtomSet,
    BaseMeasure,
    GammaMixtureLikelihood,
    GammaMixtureWorkspace,
    JumpMeasure,
)
from bayessurv.numerics.jit import inlined, kernel
from bayessurv.numerics.random_variates import accept_proposal
from bayessurv.numerics.vector_math import copy_into
from bayessurv.sampler.likelihood import VALUE

_BASE_WINDOW = 6  # the number of values of G0 that one update can reach
_DISCOUNT_PROBABILITY, _BASE_PROBABILITY = 0.06, 0.06  # of a step
# The cumulative probabilities of the proposals in the other steps.
_KERNEL_STOP, _BIRTH_STOP, _SPLIT_STOP, _TRANSFER_STOP = 0.15, 0.6, 0.82, 0.91


@inlined
def update_measure(likelihood: GammaMixtureLikelihood, eta: FloatArray, rng: Generator) -> None:
    """Update the atoms, sigma and G0, and then draw the labels and rebuild the clusters."""
    work, measure = likelihood.work, likelihood.work.measure
    real_state, integer_state = work.real_state, work.integer_state
    saved_reals = real_state[SIGMA], real_state[MASS], real_state[AUXILIARY]
    saved_integers = integer_state[SIGMA_INDEX], integer_state[BASE_INDEX]
    saved_count = measure.counts[ATOM_COUNT]
    for j in range(saved_count):
        copy_into(measure.atoms[j], measure.saved_atoms[j])
    value, _ = compute_mixture_log_likelihood(
        likelihood, eta, np.float64(0.0), measure.slope, VALUE
    )
    surrogate_increase = _run_surrogate_chain(likelihood, eta, rng)
    if not accept_proposal(
        rng, draw_atom_labels(likelihood, eta, rng) - value - surrogate_increase
    ):
        real_state[SIGMA], real_state[MASS], real_state[AUXILIARY] = saved_reals
        integer_state[SIGMA_INDEX], integer_state[BASE_INDEX] = saved_integers
        measure.counts[ATOM_COUNT] = saved_count
        for j in range(saved_count):
            copy_into(measure.saved_atoms[j], measure.atoms[j])
        draw_atom_labels(likelihood, eta, rng)
    rebuild_clusters(work)


@kernel
def _run_surrogate_chain(
    likelihood: GammaMixtureLikelihood, eta: FloatArray, rng: Generator
) -> float:
    """Run random steps on the binned rows, and return the increase of their log-likelihood.

    The bins must not depend on what the steps update, so G0 is confined to a random window of its
    support, whose narrowest kernels set the bin width.
    """
    work, measure = likelihood.work, likelihood.work.measure
    atom_set = AtomSet(measure.counts, measure.atoms, measure.is_removed)
    window_start = work.integer_state[BASE_INDEX] - int(_BASE_WINDOW * rng.random())
    window_stop = min(window_start + _BASE_WINDOW, len(likelihood.bin_widths))
    load_bins(likelihood, eta, likelihood.bin_widths[window_stop - 1])
    measure.counts[PROPOSAL_STOP] = measure.counts[ATOM_COUNT]
    initial_value = value = _evaluate_proposal(measure, np.int64(0))
    prior = _get_atom_prior(likelihood, eta)
    for _ in range(likelihood.step_count):
        choice, base_index = rng.random(), work.integer_state[BASE_INDEX]
        if choice < _DISCOUNT_PROBABILITY:
            update_discount_given_jumps(work, likelihood.process, rng)
            prior = _get_atom_prior(likelihood, eta)
            continue
        new_prior = prior
        if choice < _DISCOUNT_PROBABILITY + _BASE_PROBABILITY:
            base_index += 1 if rng.random() < 0.5 else -1
            if not max(window_start, 0) <= base_index < window_stop:
                continue
            base = get_base_measure(likelihood, base_index, eta)
            new_prior = AtomPrior(base, prior.sigma, prior.log_intensity)
            log_ratio = _propose_base(work, atom_set, prior, base, rng)
            log_ratio += likelihood.base_log_prior[base_index]
            log_ratio -= likelihood.base_log_prior[work.integer_state[BASE_INDEX]]
        else:
            log_ratio = _propose_atoms(atom_set, prior, rng)
        is_accepted = False
        if log_ratio > -math.inf:
            new_value = _evaluate_proposal(measure, measure.counts[ATOM_COUNT])
            is_accepted = accept_proposal(rng, log_ratio + new_value - value)
            if is_accepted:
                value, prior, work.integer_state[BASE_INDEX] = new_value, new_prior, base_index
        _close_proposal(measure, is_accepted)
    return value - initial_value


@inlined
def _get_atom_prior(likelihood: GammaMixtureLikelihood, eta: FloatArray) -> AtomPrior:
    work = likelihood.work
    base = get_base_measure(likelihood, work.integer_state[BASE_INDEX], eta)
    sigma = work.real_state[SIGMA]
    return AtomPrior(base, sigma, math.log(work.real_state[MASS]) - math.lgamma(1.0 - sigma))


@kernel
def _propose_atoms(atom_set: AtomSet, prior: AtomPrior, rng: Generator) -> float:
    """Make a random proposal of atom_proposals.py, and return its result."""
    count, choice = atom_set.counts[ATOM_COUNT], rng.random()
    j = int(count * rng.random())
    k = (j + 1 + int((count - 1) * rng.random())) % count
    if choice < _KERNEL_STOP:
        return propose_kernel(atom_set, prior, j, rng)
    if choice < _BIRTH_STOP:
        if rng.random() < 0.5:
            return propose_birth(atom_set, prior, j, rng)
        return propose_death(atom_set, prior, j, k) if count > 1 else -math.inf
    if choice < _SPLIT_STOP:
        if rng.random() < 0.5:
            return propose_split(atom_set, prior, j, rng)
        return propose_merge(atom_set, prior, j, k) if count > 1 else -math.inf
    if count == 1:
        return -math.inf
    if choice < _TRANSFER_STOP:
        return propose_transfer(atom_set, prior, j, k, rng)
    return propose_contrasts(atom_set, prior, j, k, rng)


@inlined
def _propose_base(
    work: GammaMixtureWorkspace,
    atom_set: AtomSet,
    prior: AtomPrior,
    base: BaseMeasure,
    rng: Generator,
) -> float:
    """Propose `base` as G0, and return the log ratio of the kernels' prior densities.

    Atoms below a random jump are rescaled with G0. Held fixed, many atoms would determine it.
    """
    threshold, log_ratio = math.exp(rng.random() * math.log(len(work.label))), 0.0
    new_prior = AtomPrior(base, prior.sigma, prior.log_intensity)
    for j in range(atom_set.counts[ATOM_COUNT]):
        atom = atom_set.atoms[j]
        if atom[JUMP] < threshold:
            shape = atom[SHAPE] * prior.base.gamma1 / base.gamma1
            log_rate = atom[LOG_RATE] + prior.base.log_gamma2 - base.log_gamma2
            log_ratio += append_atom(atom_set, new_prior, atom[JUMP], shape, log_rate)
            log_ratio -= remove_atom(atom_set, prior, j)
        else:
            log_ratio += compute_base_log_density(base, atom[SHAPE], atom[LOG_RATE])
            log_ratio -= compute_base_log_density(prior.base, atom[SHAPE], atom[LOG_RATE])
    for j in range(work.integer_state[CLUSTER_COUNT]):
        if work.jump[j] < MIN_JUMP:
            log_ratio += compute_base_log_density(base, work.shape[j], work.log_rate[j])
            log_ratio -= compute_base_log_density(prior.base, work.shape[j], work.log_rate[j])
    return log_ratio


@kernel
def _evaluate_proposal(measure: JumpMeasure, first_new_atom: np.int64) -> float:
    """Return the binned log-likelihood. A new atom with an old kernel reuses its probabilities."""
    atoms, probabilities = measure.atoms, measure.probabilities
    for j in range(first_new_atom, measure.counts[PROPOSAL_STOP]):
        for k in range(first_new_atom):
            if atoms[k, SHAPE] == atoms[j, SHAPE] and atoms[k, LOG_RATE] == atoms[j, LOG_RATE]:
                copy_into(probabilities[k, : measure.tile.stops[ROW_STOP]], probabilities[j])
                break
        else:
            fill_probabilities(measure.tile, atoms[j, SHAPE], atoms[j, LOG_RATE], probabilities[j])
    return compute_binned_log_likelihood(measure)


@kernel
def _close_proposal(measure: JumpMeasure, is_accepted: bool) -> None:
    """Delete the atoms that the proposal removed if `is_accepted`, or else those that it added."""
    count = measure.counts[PROPOSAL_STOP] if is_accepted else measure.counts[ATOM_COUNT]
    for j in range(measure.counts[ATOM_COUNT] - 1, -1, -1):
        if measure.is_removed[j] and is_accepted:
            count -= 1
            copy_into(measure.atoms[count], measure.atoms[j])
            copy_into(
                measure.probabilities[count, : measure.tile.stops[ROW_STOP]],
                measure.probabilities[j],
            )
        measure.is_removed[j] = False
    measure.counts[ATOM_COUNT] = measure.counts[PROPOSAL_STOP] = count
