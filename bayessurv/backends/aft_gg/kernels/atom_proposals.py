"""Reversible-jump proposals for the atoms of jumps.py. All of them conserve the sum of the jumps.

A proposal marks atoms as removed and appends new ones. It returns its log acceptance ratio without
the likelihood. Densities are with respect to an atom's log jump, log shape and log rate.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayessurv.backends.aft_gg.kernels.jumps import draw_base_kernel
from bayessurv.backends.aft_gg.kernels.state import (
    ATOM_COUNT,
    JUMP,
    LOG_RATE,
    MAX_ATOMS,
    MIN_JUMP,
    PROPOSAL_STOP,
    SHAPE,
    AtomSet,
    BaseMeasure,
)
from bayessurv.numerics.jit import kernel

_MAX_STEP = 2.0
_SPLIT_RATIO_SD = 1.0


class AtomPrior(NamedTuple):
    """G0, the discount, and log(mass / Gamma(1 - sigma))."""

    base: BaseMeasure
    sigma: float
    log_intensity: float


class _Pair(NamedTuple):
    """Two atoms as the merged atom with the same mean of v and of log v, and three contrasts.

    A kernel's `dispersion` is log E(v) - E(log v). The contrasts are the log ratio of the jumps,
    of the means and of the dispersions.
    """

    jump: float
    log_mean: float
    dispersion: float
    jump_contrast: float
    mean_contrast: float
    dispersion_contrast: float


@kernel
def compute_base_log_density(base: BaseMeasure, shape: float, log_rate: float) -> float:
    """Return G0's log density of the log shape and the log rate."""
    scaled_log_rate = log_rate + base.log_gamma2
    shape_term = base.log_normaliser + base.omega1 * math.log(shape) - base.gamma1 * shape
    return shape_term + base.omega2 * scaled_log_rate - math.exp(scaled_log_rate)


@kernel
def _compute_log_prior(prior: AtomPrior, jump: float, shape: float, log_rate: float) -> float:
    if not jump >= MIN_JUMP:
        return -math.inf
    jump_term = prior.log_intensity - prior.sigma * math.log(jump)
    return jump_term + compute_base_log_density(prior.base, shape, log_rate)


@kernel
def append_atom(
    atom_set: AtomSet, prior: AtomPrior, jump: float, shape: float, log_rate: float
) -> float:
    """Add an atom to the proposal, and return its log prior."""
    atom = atom_set.atoms[atom_set.counts[PROPOSAL_STOP]]
    atom[JUMP], atom[SHAPE], atom[LOG_RATE] = jump, shape, log_rate
    atom_set.counts[PROPOSAL_STOP] += 1
    return _compute_log_prior(prior, jump, shape, log_rate)


@kernel
def remove_atom(atom_set: AtomSet, prior: AtomPrior, j: int) -> float:
    """Remove atom `j` from the proposal, and return its log prior."""
    atom, atom_set.is_removed[j] = atom_set.atoms[j], True
    return _compute_log_prior(prior, atom[JUMP], atom[SHAPE], atom[LOG_RATE])


@kernel
def _draw_step(jump: float, rng: Generator) -> float:
    """Draw a step size between those for `jump` observed rows and for none, log-uniformly."""
    return _MAX_STEP * math.exp(-0.5 * rng.random() * math.log1p(jump))


@kernel
def propose_kernel(atom_set: AtomSet, prior: AtomPrior, j: int, rng: Generator) -> float:
    """Propose a random walk of the log shape and the log mean of atom `j`."""
    atom = atom_set.atoms[j]
    step = _draw_step(atom[JUMP], rng)
    increment = step * rng.standard_normal()
    shape = atom[SHAPE] * math.exp(increment)
    log_sd = 1.0 / math.sqrt(math.sqrt(shape * atom[SHAPE]) + 0.1)
    log_rate = atom[LOG_RATE] + increment + 0.7 * step * log_sd * rng.standard_normal()
    return append_atom(atom_set, prior, atom[JUMP], shape, log_rate) - remove_atom(
        atom_set, prior, j
    )


@kernel
def propose_transfer(atom_set: AtomSet, prior: AtomPrior, j: int, k: int, rng: Generator) -> float:
    """Propose a random walk of the log ratio of the jumps of atoms `j` and `k`."""
    first, second = atom_set.atoms[j], atom_set.atoms[k]
    jump = first[JUMP] + second[JUMP]
    odds = first[JUMP] / second[JUMP] * math.exp(2.0 * _draw_step(jump, rng) * rng.normal())
    second_jump = jump / (1.0 + odds)
    log_ratio = append_atom(atom_set, prior, odds * second_jump, first[SHAPE], first[LOG_RATE])
    log_ratio += append_atom(atom_set, prior, second_jump, second[SHAPE], second[LOG_RATE])
    return log_ratio - remove_atom(atom_set, prior, j) - remove_atom(atom_set, prior, k)


@kernel
def _compute_contrast_limit(jump: float) -> float:
    """Return the largest log ratio of two atoms' jumps whose sum is `jump`."""
    return math.log(max(jump / MIN_JUMP - 1.0, 1.0))


@kernel
def propose_birth(atom_set: AtomSet, prior: AtomPrior, j: int, rng: Generator) -> float:
    """Propose to give part of the jump of atom `j` to a new kernel from G0."""
    atom, count = atom_set.atoms[j], atom_set.counts[ATOM_COUNT]
    limit = _compute_contrast_limit(atom[JUMP])
    if count == MAX_ATOMS or limit == 0.0:
        return -math.inf
    jump = atom[JUMP] / (1.0 + math.exp(limit * (2.0 * rng.random() - 1.0)))
    shape, log_rate = draw_base_kernel(prior.base, rng)
    log_ratio = append_atom(atom_set, prior, jump, shape, log_rate)
    log_ratio += append_atom(atom_set, prior, atom[JUMP] - jump, atom[SHAPE], atom[LOG_RATE])
    log_ratio -= remove_atom(atom_set, prior, j)
    log_ratio -= compute_base_log_density(prior.base, shape, log_rate)
    return log_ratio + math.log(2.0 * limit / (count + 1))


@kernel
def propose_death(atom_set: AtomSet, prior: AtomPrior, j: int, k: int) -> float:
    """Propose the reverse of `propose_birth`: atom `j` receives the jump of atom `k`."""
    first, second = atom_set.atoms[j], atom_set.atoms[k]
    jump = first[JUMP] + second[JUMP]
    log_ratio = append_atom(atom_set, prior, jump, first[SHAPE], first[LOG_RATE])
    log_ratio -= remove_atom(atom_set, prior, j) + remove_atom(atom_set, prior, k)
    log_ratio += compute_base_log_density(prior.base, second[SHAPE], second[LOG_RATE])
    return log_ratio - math.log(2.0 * _compute_contrast_limit(jump) / atom_set.counts[ATOM_COUNT])


@kernel
def _compute_dispersion(shape: float) -> float:
    """Return a rational approximation of log(shape) - digamma(shape)."""
    return (3.0 * shape + 1.0) / (shape * (6.0 * shape + 1.0))


@kernel
def _invert_dispersion(dispersion: float) -> float:
    root = math.sqrt((dispersion - 3.0) ** 2 + 24.0 * dispersion)
    if dispersion > 3.0:
        return 2.0 / (root + dispersion - 3.0)
    return (root + 3.0 - dispersion) / (12.0 * dispersion)


@kernel
def _compute_shape_jacobian(shape: float) -> float:
    """Return the absolute derivative of the log shape by the log dispersion."""
    return 1.0 / (1.0 + 6.0 * shape / (6.0 * shape + 1.0) - 3.0 * shape / (3.0 * shape + 1.0))


@kernel
def _append_moments(
    atom_set: AtomSet, prior: AtomPrior, jump: float, log_mean: float, dispersion: float
) -> float:
    """Add an atom, and return the log prior of its log jump, `log_mean` and log `dispersion`."""
    shape = _invert_dispersion(dispersion)
    log_prior = append_atom(atom_set, prior, jump, shape, math.log(shape) - log_mean)
    return log_prior + math.log(_compute_shape_jacobian(shape))


@kernel
def _remove_moments(atom_set: AtomSet, prior: AtomPrior, j: int) -> tuple[float, float, float]:
    """Remove atom `j`. Return its log mean, its dispersion and the result of `_append_moments`."""
    shape = atom_set.atoms[j, SHAPE]
    log_prior = remove_atom(atom_set, prior, j) + math.log(_compute_shape_jacobian(shape))
    return math.log(shape) - atom_set.atoms[j, LOG_RATE], _compute_dispersion(shape), log_prior


@kernel
def _compute_between_dispersion(weight: float, mean_contrast: float) -> float:
    """Return the part of a pair's dispersion that the difference of its means causes."""
    return math.log1p(weight * math.expm1(mean_contrast)) - weight * mean_contrast


@kernel
def _append_pair(atom_set: AtomSet, prior: AtomPrior, pair: _Pair) -> float:
    """Add two atoms, and return the log prior of `pair`, with its jump and dispersion in logs."""
    weight = 1.0 / (1.0 + math.exp(-pair.jump_contrast))
    between = _compute_between_dispersion(weight, pair.mean_contrast)
    within, ratio = pair.dispersion - between, math.exp(pair.dispersion_contrast)
    if not within > 0.0:
        return -math.inf
    log_mean = pair.log_mean - between - weight * pair.mean_contrast
    dispersion = within / (weight * ratio + 1.0 - weight)
    log_prior = _append_moments(
        atom_set, prior, weight * pair.jump, log_mean + pair.mean_contrast, ratio * dispersion
    )
    log_prior += _append_moments(atom_set, prior, (1.0 - weight) * pair.jump, log_mean, dispersion)
    return log_prior + math.log(pair.dispersion / within)


@kernel
def _remove_pair(atom_set: AtomSet, prior: AtomPrior, j: int, k: int) -> tuple[_Pair, float]:
    """Remove atoms `j` and `k`. Return their pair and the result of `_append_pair`."""
    first_log_mean, first_dispersion, first_log_prior = _remove_moments(atom_set, prior, j)
    log_mean, dispersion, log_prior = _remove_moments(atom_set, prior, k)
    first_jump, second_jump = atom_set.atoms[j, JUMP], atom_set.atoms[k, JUMP]
    weight, mean_contrast = first_jump / (first_jump + second_jump), first_log_mean - log_mean
    between = _compute_between_dispersion(weight, mean_contrast)
    within = weight * first_dispersion + (1.0 - weight) * dispersion
    pair = _Pair(
        first_jump + second_jump,
        log_mean + weight * mean_contrast + between,
        within + between,
        math.log(first_jump / second_jump),
        mean_contrast,
        math.log(first_dispersion / dispersion),
    )
    return pair, first_log_prior + log_prior + math.log(pair.dispersion / within)


@kernel
def _compute_split_log_density(pair: _Pair) -> float:
    """Return the log density with which `propose_split` draws the contrasts of `pair`."""
    variance = 2.0 * pair.dispersion
    squares = pair.mean_contrast**2 / variance + (pair.dispersion_contrast / _SPLIT_RATIO_SD) ** 2
    normaliser = 4.0 * math.pi * _compute_contrast_limit(pair.jump) * _SPLIT_RATIO_SD
    return -0.5 * squares - math.log(normaliser * math.sqrt(variance))


@kernel
def propose_split(atom_set: AtomSet, prior: AtomPrior, j: int, rng: Generator) -> float:
    """Propose to replace atom `j` by a pair with the same moments."""
    jump, count = atom_set.atoms[j, JUMP], atom_set.counts[ATOM_COUNT]
    limit = _compute_contrast_limit(jump)
    if count == MAX_ATOMS or limit == 0.0:
        return -math.inf
    log_mean, dispersion, log_prior = _remove_moments(atom_set, prior, j)
    pair = _Pair(
        jump,
        log_mean,
        dispersion,
        limit * (2.0 * rng.random() - 1.0),
        math.sqrt(2.0 * dispersion) * rng.standard_normal(),
        _SPLIT_RATIO_SD * rng.standard_normal(),
    )
    log_proposal = _compute_split_log_density(pair) + math.log(count + 1)
    return _append_pair(atom_set, prior, pair) - log_prior - log_proposal


@kernel
def propose_merge(atom_set: AtomSet, prior: AtomPrior, j: int, k: int) -> float:
    """Propose the reverse of `propose_split`."""
    pair, log_prior = _remove_pair(atom_set, prior, j, k)
    log_proposal = _compute_split_log_density(pair) + math.log(atom_set.counts[ATOM_COUNT])
    merged_log_prior = _append_moments(atom_set, prior, pair.jump, pair.log_mean, pair.dispersion)
    return merged_log_prior - log_prior + log_proposal


@kernel
def propose_contrasts(atom_set: AtomSet, prior: AtomPrior, j: int, k: int, rng: Generator) -> float:
    """Propose a random walk of the contrasts of atoms `j` and `k`, with their moments fixed."""
    pair, log_prior = _remove_pair(atom_set, prior, j, k)
    step = 0.5 * _draw_step(0.1 * pair.jump, rng)
    proposal = _Pair(
        pair.jump,
        pair.log_mean,
        pair.dispersion,
        pair.jump_contrast + 2.0 * step * rng.standard_normal(),
        pair.mean_contrast + step * math.sqrt(2.0 * pair.dispersion) * rng.standard_normal(),
        pair.dispersion_contrast + step * rng.standard_normal(),
    )
    return _append_pair(atom_set, prior, proposal) - log_prior
