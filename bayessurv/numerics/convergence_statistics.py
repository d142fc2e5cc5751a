"""Rank-normalised split R-hat, bulk ESS and tail ESS (Vehtari et al. 2021) of many variables.

The results equal those of ArviZ, which takes milliseconds per variable.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from bayessurv.arrays import FloatArray, IntArray, split_into_blocks
from bayessurv.numerics.jit import entry, kernel
from bayessurv.numerics.vector_math import dot
from bayessurv.parallel import map_in_threads

_BLOCK_SIZE = 2**16  # elements ranked at a time
_MIN_BLOCK_COLUMNS = 8  # one cache line
_TAIL_PROBABILITY = 0.05


class ConvergenceStatistics(NamedTuple):
    """R-hat and the bulk and tail effective sample sizes by variable; NaN for a constant one.

    The tail ESS is the smaller of those of the 5% and 95% quantiles.
    """

    r_hat: FloatArray
    ess: FloatArray
    tail_ess: FloatArray


def compute_convergence_statistics(draws: NDArray[Any]) -> ConvergenceStatistics:
    """Return the statistics of each column of the (chains, draws, columns) array `draws`."""
    chain_count, draw_count, column_count = draws.shape
    split_length, statistics = draw_count // 2, np.full((column_count, 3), np.nan)
    scores = _compute_normal_scores(2 * split_length * chain_count)

    def process_block(block: slice) -> None:
        block_draws = np.moveaxis(draws[:, :, block], 2, 0)
        split_chains = np.empty((len(block_draws), chain_count, 2, split_length))
        split_chains[:, :, 0] = block_draws[:, :, :split_length]
        split_chains[:, :, 1] = block_draws[:, :, draw_count - split_length :]
        pooled_draws = split_chains.reshape(len(block_draws), -1)
        _fill_statistics(
            pooled_draws, _argsort_rows(pooled_draws), scores, split_length, statistics[block]
        )

    if split_length >= 2:
        map_in_threads(
            process_block,
            split_into_blocks(
                column_count, max(_BLOCK_SIZE // (chain_count * draw_count), _MIN_BLOCK_COLUMNS)
            ),
        )
    return ConvergenceStatistics(*statistics.T)


def _argsort_rows(rows: FloatArray) -> IntArray:
    """Argsort each row, faster than NumPy, by sorting keys with the index in the low bits."""
    bits, index_mask = rows.view(np.int64), 2 ** rows.shape[1].bit_length() - 1
    keys = bits >> 63
    keys &= 2**63 - 1
    keys ^= bits  # makes the integer order match the float order for negative values
    keys &= ~index_mask
    keys |= np.arange(rows.shape[1])
    keys.sort()
    keys &= index_mask
    return keys


@lru_cache(maxsize=1)
def _compute_normal_scores(size: int) -> FloatArray:
    """Return the normal scores of the ranks 1, 1.5, 2, ..., `size`."""
    return np.asarray(ndtri((np.arange(2, 2 * size + 1) / 2 - 0.375) / (size + 0.25)))


@kernel
def _normalise_ranks(
    sorted_values: FloatArray, order: IntArray, scores: FloatArray, out: FloatArray
) -> None:
    """Write each draw's normal score to `out`. Tied draws have the score of their mean rank.

    `sorted_values[i]` is the value of draw `order[i]`.
    """
    first = 0
    for last in range(len(sorted_values)):
        if last + 1 == len(sorted_values) or sorted_values[last + 1] != sorted_values[last]:
            for i in range(first, last + 1):
                out[order[i]] = scores[first + last]
            first = last + 1


@kernel
def _centre_split_chains(z: FloatArray, split_length: int) -> tuple[float, float]:
    """Centre each split chain in place. Return the mean within-chain and the pooled variance."""
    split_count, mean_sum, squared_mean_sum = len(z) // split_length, 0.0, 0.0
    for h in range(split_count):
        split_chain, mean = z[h * split_length :], 0.0
        for i in range(split_length):
            mean += split_chain[i] / split_length
        for i in range(split_length):
            split_chain[i] -= mean
        mean_sum, squared_mean_sum = mean_sum + mean, squared_mean_sum + mean * mean
    within_variance = dot(z, z) / (split_count * (split_length - 1))
    pooled_variance = within_variance * (split_length - 1) / split_length + (
        squared_mean_sum - mean_sum * mean_sum / split_count
    ) / (split_count - 1)
    return within_variance, pooled_variance


@kernel
def _compute_autocorrelation(
    z: FloatArray, split_length: int, lag: np.int64, within_variance: float, pooled_variance: float
) -> float:
    total = 0.0
    for start in range(0, len(z), split_length):
        total += dot(z[start + lag : start + split_length], z[start:])
    return 1.0 - (within_variance - total / len(z)) / pooled_variance


@kernel
def _compute_ess(
    z: FloatArray, split_length: int, within_variance: float, pooled_variance: float
) -> float:
    """Return the ESS of centred split chains, by Geyer's initial monotone sequence."""
    autocorrelation_time, min_pair_sum, even_correlation, lag = -1.0, math.inf, 1.0, np.int64(1)
    while True:
        pair_sum = even_correlation + _compute_autocorrelation(
            z, split_length, lag, within_variance, pooled_variance
        )
        if pair_sum <= 0.0 or lag >= split_length - 3:
            break
        min_pair_sum = min(min_pair_sum, pair_sum)
        autocorrelation_time += 2.0 * min_pair_sum
        even_correlation = _compute_autocorrelation(
            z, split_length, lag + 1, within_variance, pooled_variance
        )
        lag += 2
    autocorrelation_time += even_correlation if even_correlation > 0.0 or pair_sum >= 0.0 else 0.0
    return len(z) / max(autocorrelation_time, 1.0 / math.log10(len(z)))


@entry
def _fill_statistics(
    draws: FloatArray, orders: IntArray, scores: FloatArray, split_length: int, out: FloatArray
) -> None:
    """Write the `ConvergenceStatistics` of each row of `draws` to that row of `out`."""
    size = draws.shape[1]
    sorted_values, folded_values, z = np.empty(size), np.empty(size), np.empty(size)
    folded_order = np.empty(size, np.int64)
    for variable in range(len(draws)):
        order = orders[variable]
        for i in range(size):
            sorted_values[i] = draws[variable, order[i]]
        if not sorted_values[0] < sorted_values[size - 1]:
            continue
        # Merging outwards from the median sorts the folded draws.
        left, right = size // 2 - 1, size // 2
        median = 0.5 * (sorted_values[left] + sorted_values[right])
        for i in range(size):
            is_left_nearer = (
                median - sorted_values[max(left, 0)] < sorted_values[min(right, size - 1)] - median
            )
            take_left = (right == size) | ((left >= 0) & is_left_nearer)
            index = right + take_left * (left - right)  # a branch here would be mispredicted
            folded_values[i], folded_order[i] = abs(sorted_values[index] - median), order[index]
            left, right = left - take_left, right + 1 - take_left
        _normalise_ranks(folded_values, folded_order, scores, z)
        within_variance, pooled_variance = _centre_split_chains(z, split_length)
        folded_variance_ratio = pooled_variance / within_variance
        _normalise_ranks(sorted_values, order, scores, z)
        within_variance, pooled_variance = _centre_split_chains(z, split_length)
        out[variable, 0] = math.sqrt(
            folded_variance_ratio
            if folded_variance_ratio > pooled_variance / within_variance
            else pooled_variance / within_variance
        )
        out[variable, 1] = _compute_ess(z, split_length, within_variance, pooled_variance)

        tail_ess = math.inf
        for probability in (_TAIL_PROBABILITY, 1.0 - _TAIL_PROBABILITY):
            quantile, values = sorted_values[int(probability * (size - 1))], draws[variable]
            ess = float(size)
            if quantile < sorted_values[size - 1]:
                for i in range(size):
                    z[i] = values[i] <= quantile
                within_variance, pooled_variance = _centre_split_chains(z, split_length)
                ess = _compute_ess(z, split_length, within_variance, pooled_variance)
            tail_ess = min(tail_ess, ess)
        out[variable, 2] = tail_ess
