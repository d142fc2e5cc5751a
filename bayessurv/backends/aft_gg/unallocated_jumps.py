"""The jumps of an NGG random measure that are not allocated to any row."""

import numpy as np
from scipy.special import gammainc, gammaln

from bayessurv.arrays import FloatArray, IntArray

_MIN_JUMP = 1e-4  # on the scale where one row contributes 1
_LOG_SIZES = np.linspace(np.log(60.0), np.log(_MIN_JUMP), 400)


def compute_largest_jumps(
    sigma: FloatArray, mass: FloatArray, interarrivals: FloatArray, jump_count: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return each draw's `jump_count` largest jumps and the expected sum of the others.

    The jumps form a Poisson process with intensity mass s^(-1 - sigma) e^-s / Gamma(1 - sigma).
    Inverting its tail integral maps cumulative sums of the standard exponential `interarrivals`, of
    shape (draws, max jumps), to jumps in decreasing order. Negligible jumps, and those beyond a
    draw's `jump_count`, are 0.
    """
    arrivals = interarrivals.cumsum(axis=1) / mass[:, None]
    jumps = np.empty(arrivals.shape)
    midpoints, step = (_LOG_SIZES[1:] + _LOG_SIZES[:-1]) / 2, _LOG_SIZES[0] - _LOG_SIZES[1]
    for discount in np.unique(sigma):
        tail_intensity = (
            step
            * np.exp(-discount * midpoints - np.exp(midpoints) - gammaln(1 - discount)).cumsum()
        )
        draw_mask = sigma == discount
        jumps[draw_mask] = np.exp(
            np.interp(arrivals[draw_mask], tail_intensity, _LOG_SIZES[1:], right=-np.inf)
        )
    smallest_jump = np.maximum(jumps[np.arange(len(jump_count)), jump_count - 1], _MIN_JUMP)
    return jumps * (np.arange(interarrivals.shape[1]) < jump_count[:, None]), mass * gammainc(
        1 - sigma, smallest_jump
    )
