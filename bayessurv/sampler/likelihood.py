"""The interface that a likelihood implements for the engine.

A likelihood is a NamedTuple of its data, scratch arrays and latent state. Its only input is the
predictor: the linear predictor eta of each row, then any further linear functions of the
coefficients that it needs (a log baseline hazard on a grid, mixture logits). Its field `work` is a
NamedTuple of the arrays that it writes to, copied for each chain; all other fields are shared.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.numerics.jit import Method

Likelihood = Any

# Bit flags for the argument `requested`.
VALUE, GRADIENT, VALUE_AND_GRADIENT = np.int64(1), np.int64(2), np.int64(3)


def compute_log_likelihood(
    likelihood: Likelihood, eta: FloatArray, gradient: FloatArray, requested: np.int64
) -> float:
    """Return the log-likelihood if `requested & VALUE`; write `gradient` if `requested & GRADIENT`.

    `eta` and `gradient` may be longer than the predictor. `gradient` may be overwritten as scratch
    space even if it is not requested.
    """
    raise NotImplementedError


def update_latent(likelihood: Likelihood, eta: FloatArray, rng: Generator) -> bool:
    """Resample the latent variables of `likelihood`, and return whether it has any."""
    return False


def record_latent(likelihood: Likelihood, out: FloatArray) -> None:
    """Write the latent state that is stored with a draw to `out`."""


LOG_LIKELIHOOD = Method(compute_log_likelihood)
UPDATE_LATENT = Method(update_latent)
RECORD_LATENT = Method(record_latent)
