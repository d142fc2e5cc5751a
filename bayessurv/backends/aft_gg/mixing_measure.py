"""Draws of the mixing measure G of `baftgg`, and the leave-one-out distribution of an error."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import digamma, gammaincc

from bayessurv.arrays import FloatArray, IntArray, expand_ranges
from bayessurv.backends.aft_gg.base_measure import BaseMarginal, build_marginal_splines
from bayessurv.backends.aft_gg.kernels.curves import (
    SURVIVAL,
    MixtureDraws,
    build_mixture_draws,
    evaluate_mixture_curve,
    evaluate_mixture_points,
)
from bayessurv.backends.aft_gg.unallocated_jumps import compute_largest_jumps
from bayessurv.model.predictor import DrawReader
from bayessurv.numerics.random_streams import RandomStreams, StreamKey

if TYPE_CHECKING:
    from bayessurv.backends.aft_gg.backend import GammaMixtureBackend

_TABLE_RADIUS = 12.0  # around the highest-weight kernel, in log time
_ATOMS_PER_BATCH = 16
_MAX_BATCHES = 16  # of unallocated atoms


def build_allocated_measure(backend: GammaMixtureBackend, read_latent: DrawReader) -> MixtureDraws:
    """Return the atoms of the clusters, and F0 for a new cluster, with unnormalised weights."""
    unique_bases, base_index = np.unique(read_latent("base"), return_inverse=True)
    base_splines = [
        build_marginal_splines(BaseMarginal(*backend.prior.omega, backend.base_rates[int(k)][0]))
        for k in unique_bases
    ]
    names = "atom_weight", "atom_shape", "atom_log_rate", "opening_weight", "log_gamma2"
    return build_mixture_draws([read_latent(name) for name in names], base_index, base_splines)


def draw_mixing_measure(
    backend: GammaMixtureBackend,
    occupied: MixtureDraws,
    read_latent: DrawReader,
    streams: RandomStreams,
) -> MixtureDraws:
    """Draw the normalised measure G given the clusters in `occupied`.

    G has the atoms of the clusters and the largest unallocated atoms. F0 receives the expected mass
    of all remaining atoms.
    """
    prior, mass = backend.prior, occupied.base_weight
    sigma = read_latent("discount") if prior.sigma is None else np.full(len(mass), prior.sigma)
    batch_count = 1 + np.round(_MAX_BATCHES * mass / (mass + backend.subject_count)).astype(
        np.int64
    )

    def draw_gammas(key: StreamKey, shape: float) -> FloatArray:
        """Draw in batches, so that a draw's atoms do not depend on the other selected draws."""

        def draw_batch(rng: np.random.Generator, draw_count: int) -> FloatArray:
            return rng.standard_gamma(shape, (draw_count, _ATOMS_PER_BATCH))

        batches = [streams.draw_variates((key, k), draw_batch) for k in range(batch_count.max())]
        return np.maximum(np.concatenate(batches).T, 1e-200)

    jumps, remaining_mass = compute_largest_jumps(
        sigma, mass, draw_gammas(StreamKey.ATOM_JUMPS, 1.0), _ATOMS_PER_BATCH * batch_count
    )
    shape, log_rate = draw_base_kernels(backend, read_latent, draw_gammas)
    total_mass = occupied.weight.sum(axis=1) + jumps.sum(axis=1) + remaining_mass

    def concatenate_atoms(allocated: FloatArray, unallocated: FloatArray) -> FloatArray:
        return np.ascontiguousarray(np.hstack([allocated, unallocated]))

    return occupied._replace(
        weight=concatenate_atoms(
            occupied.weight / total_mass[:, None], jumps / total_mass[:, None]
        ),
        shape=concatenate_atoms(occupied.shape, shape),
        log_rate=concatenate_atoms(occupied.log_rate, log_rate),
        base_weight=remaining_mass / total_mass,
    )


def draw_base_kernels(
    backend: GammaMixtureBackend,
    read_latent: DrawReader,
    draw_gammas: Callable[[StreamKey, float], FloatArray],
) -> tuple[FloatArray, FloatArray]:
    """Draw kernel shapes and log rates from the G0 of each posterior draw.

    `draw_gammas(key, shape)` returns standard gamma variates of shape (draws, atoms).
    """
    gamma1 = np.array(backend.base_rates)[read_latent("base").astype(np.int64), :1]
    shape = draw_gammas(StreamKey.ATOM_SHAPES, backend.prior.omega[0]) / gamma1
    log_standard_rate = np.log(draw_gammas(StreamKey.ATOM_RATES, backend.prior.omega[1]))
    return shape, log_standard_rate - read_latent("log_gamma2")[:, None]


class MixtureCurves:
    """The curves of a weighted sum of gamma kernels and F0, for each draw.

    `centre` is the approximate mean log error under each draw's highest-weight kernel.
    """

    def __init__(self, mixtures: MixtureDraws) -> None:
        self.mixtures = mixtures
        max_weight_index = np.arange(len(mixtures.weight)), mixtures.weight.argmax(axis=1)
        shape = np.maximum(mixtures.shape[max_weight_index], 0.2)
        self.centre = digamma(shape) - mixtures.log_rate[max_weight_index]

    def evaluate_curve(self, error: FloatArray, curve: np.int64) -> FloatArray:
        """Evaluate `curve` (SURVIVAL, CDF or DENSITY) at `error`, whose last axis is the draws."""
        flat_error = np.ascontiguousarray(error).reshape(-1, len(self.centre))
        if not len(flat_error):
            return np.empty(error.shape)
        is_tabulated = np.abs(flat_error - self.centre) < _TABLE_RADIUS
        table_lower = flat_error.min(0, initial=np.inf, where=is_tabulated)
        table_upper = flat_error.max(0, initial=-np.inf, where=is_tabulated)
        out = np.empty(flat_error.shape)
        evaluate_mixture_curve(self.mixtures, flat_error, table_lower, table_upper, int(curve), out)
        return out.reshape(error.shape)

    def evaluate_points(
        self, error: FloatArray, draw_index: IntArray, curve: np.int64, excluded_atom: IntArray
    ) -> FloatArray:
        """Evaluate `curve` at each `error` under its `draw_index`, without its `excluded_atom`."""
        out = np.empty(len(error))
        evaluate_mixture_points(
            self.mixtures, error, np.array(draw_index), np.array(excluded_atom), int(curve), out
        )
        return out


class LeaveOneOutMixture:
    """The full conditional distribution of a training row's error in each draw.

    The row belongs to a cluster of the other rows or to a new cluster. G itself is unsuitable for
    cross-validation, because it has an atom fitted to each outlying row.
    """

    def __init__(self, occupied: MixtureDraws, atom_row: IntArray) -> None:
        self._curves = MixtureCurves(occupied)
        self._total_weight = occupied.weight.sum(axis=1) + occupied.base_weight
        # A weighted row can be the only row of several clusters. Only the first is removed.
        draw, atom = np.nonzero(atom_row >= 0)
        _, first_index = np.unique(atom_row[draw, atom] * len(atom_row) + draw, return_index=True)
        self._singleton_draw, self._singleton_atom = draw[first_index], atom[first_index]
        self._singleton_row = atom_row[self._singleton_draw, self._singleton_atom]

    def evaluate_curve(self, error: FloatArray, rows: IntArray, curve: np.int64) -> FloatArray:
        """Evaluate `curve` at the (rows, draws) `error` of `rows`, accurately in the tails."""
        values = self._curves.evaluate_curve(error, curve) / self._total_weight
        row_index, draw, atom, remaining_weight = self._find_singletons(rows)
        values[row_index, draw] = (
            self._curves.evaluate_points(error[row_index, draw], draw, curve, atom)
            / remaining_weight
        )
        return np.asarray(values)

    def compute_survival(self, error: FloatArray, rows: IntArray) -> FloatArray:
        """Return the survival function at the (rows, T, draws) `error` of the training `rows`.

        Subtracting a row's singleton atom is fast, but loses relative accuracy in the tails.
        """
        sums = self._curves.evaluate_curve(error, SURVIVAL)
        row_index, draw, atom, remaining_weight = self._find_singletons(rows)
        weight, shape, log_rate = (field[draw, atom, None] for field in self._curves.mixtures[:3])
        singleton_term = weight * gammaincc(
            shape, np.exp(np.minimum(error[row_index, :, draw] + log_rate, 700))
        )
        singleton_survival = (sums[row_index, :, draw] - singleton_term) / remaining_weight[:, None]
        sums /= self._total_weight
        sums[row_index, :, draw] = singleton_survival
        return sums

    def _find_singletons(self, rows: IntArray) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
        """Find the draws in which one of `rows` is the only row of a cluster.

        Return the index into `rows`, the draw, the atom, and the total weight without that atom.
        """
        row_index, singleton_index = expand_ranges(
            *np.searchsorted(self._singleton_row, [rows, rows + 1])
        )
        draw, atom = self._singleton_draw[singleton_index], self._singleton_atom[singleton_index]
        return (
            row_index,
            draw,
            atom,
            self._total_weight[draw] - self._curves.mixtures.weight[draw, atom],
        )
