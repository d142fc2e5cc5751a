"""Random variates that NumPy's generator lacks, or computes incorrectly when compiled."""

import math

from numpy.random import Generator

from bayessurv.numerics.jit import kernel


@kernel
def transform_to_inverse_gaussian(
    mean: float, shape: float, normal: float, uniform: float
) -> float:
    """Transform a normal and a uniform variate into x > 0 with density proportional to

        x^(-3/2) * exp(-shape * (x - mean)^2 / (2 * mean^2 * x)).

    Requires finite mean > 0 and shape > 0. Michael, Schucany and Haas (1976).
    """
    w = mean * normal * normal / (2.0 * shape)
    # The usual root subtracts near-equal numbers when a lasso coefficient is close to zero.
    root = mean / (1.0 + w + math.sqrt(w * (w + 2.0)))
    return root if uniform * (mean + root) <= mean else mean * mean / root


@kernel
def accept_proposal(rng: Generator, log_ratio: float) -> bool:
    """Return whether a Metropolis-Hastings proposal is accepted. A NaN `log_ratio` rejects."""
    return log_ratio > -rng.standard_exponential()
