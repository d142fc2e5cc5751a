"""Every scheme that derives independent random streams from a fit's seed.

A change to any of them changes the results of seeded calls.
"""

import hashlib
import zlib
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray, IntArray

_BATCH_SIZE = 100  # consecutive draws whose gamma variates are moment matched together


def create_chain_generators(seed: int, chain_count: int) -> list[np.random.Generator]:
    """Return one generator for each chain, on SFC64, NumPy's fastest bit generator."""
    sequences = np.random.SeedSequence(seed).spawn(chain_count)
    return [np.random.Generator(np.random.SFC64(sequence)) for sequence in sequences]


def derive_refit_seed(seed: int, refit_index: int) -> int:
    """Return the seed of one fold or path value, independent of process and execution order."""
    return int(np.random.SeedSequence([seed, refit_index]).generate_state(1)[0])


def create_generator_from_draws(draws: FloatArray) -> np.random.Generator:
    """Return a generator that is seeded by the sampler's output, and so by the fit's seed."""
    return np.random.default_rng(zlib.crc32(draws.tobytes()))


class StreamKey(StrEnum):
    """The values seed the streams, so changing one changes the predictions of saved fits."""

    BASELINE_JUMPS = "baseline"
    NEW_LEVEL_EFFECT = "level"
    ATOM_JUMPS = "jumps"
    ATOM_SHAPES = "shapes"
    ATOM_RATES = "rates"


type StreamId = tuple[StreamKey, *tuple[int | str, ...]]  # the key, then a stratum, level or batch


class RandomStreams(NamedTuple):
    """Random variates drawn after the fit, which depend only on the seed, stream and draw.

    `chain` and `draw` are the coordinates of each draw, so a subset of draws keeps its variates.
    """

    seed: int
    chain: IntArray
    draw: IntArray

    def draw_variates(
        self, stream: StreamId, draw_samples: Callable[[np.random.Generator, int], FloatArray]
    ) -> FloatArray:
        """Return the (..., draws) variates of `stream`.

        `draw_samples(rng, draw_count)` returns at least `draw_count` draws along its first axis.
        """
        key = int.from_bytes(hashlib.sha256(" ".join(map(str, stream)).encode()).digest()[:16])
        values = np.empty(0)
        for chain in np.unique(self.chain).tolist():
            chain_mask = self.chain == chain
            rng = np.random.default_rng([self.seed, key, chain])
            chain_values = draw_samples(rng, int(self.draw[chain_mask].max()) + 1)[
                self.draw[chain_mask]
            ]
            if not values.size:
                values = np.empty((*chain_values.shape[1:], len(chain_mask)))
            values[..., chain_mask] = np.moveaxis(chain_values, 0, -1)
        return values

    def draw_normal(self, stream: StreamId) -> FloatArray:
        """Return one standard normal variate per draw."""
        return self.draw_variates(stream, lambda rng, draw_count: rng.standard_normal(draw_count))

    def draw_gamma(self, stream: StreamId, shape: FloatArray) -> FloatArray:
        """Return (shapes, draws) variates with the mean and variance of Gamma(`shape`, 1).

        Each batch of 100 draws has exactly that mean, so the mean has no added Monte Carlo error.
        """
        # Dividing by the batch mean reduces the variance; a smaller shape compensates.
        adjusted_shape = (
            np.maximum(shape * (_BATCH_SIZE - 1) - 1, shape * _BATCH_SIZE / 2) / _BATCH_SIZE
        )

        def draw_samples(rng: np.random.Generator, draw_count: int) -> FloatArray:
            size = -(-draw_count // _BATCH_SIZE), _BATCH_SIZE, len(shape)
            # NumPy's path for a scalar shape gives the same variates, faster.
            is_uniform = len(shape) and (shape == shape[0]).all()
            values = rng.standard_gamma(adjusted_shape[0] if is_uniform else adjusted_shape, size)
            values += 1e-300
            values *= shape / values.mean(axis=1, keepdims=True)
            return values.reshape(-1, len(shape))

        return self.draw_variates(stream, draw_samples)
