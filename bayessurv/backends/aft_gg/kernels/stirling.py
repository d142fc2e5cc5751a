"""Generalized Stirling numbers: S(m + 1, k) = S(m, k - 1) + (m - k sigma) S(m, k)."""

from bayessurv.arrays import FloatArray
from bayessurv.numerics.jit import entry


@entry
def compute_stirling_ratios(n: int, sigma: float, ratio: FloatArray, growth: FloatArray) -> None:
    """Write S(n, k - 1) / S(n, k) to `ratio[k - 1]`, which must be initialised to 0.

    Unlike the Stirling numbers, their ratios cannot overflow. `growth` is a scratch array.
    """
    for m in range(1, n):
        column_count = min(m, len(ratio))
        for j in range(column_count):
            growth[j] = ratio[j] + (m - (j + 1) * sigma)  # S(m + 1, k) / S(m, k)
        if m < len(ratio):
            ratio[m] = growth[m - 1]
        for j in range(column_count - 1):
            ratio[j + 1] *= growth[j] / growth[j + 1]
