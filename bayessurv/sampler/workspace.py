"""The state and scratch arrays that all updates of a chain share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayessurv.arrays import FloatArray

# The indices of `SamplerWorkspace.tuning`.
LOG_STEP_SIZE, ADAPTATION_COUNT, LOG_STEP_SIZE_SUM = range(3)


class SamplerWorkspace(NamedTuple):
    """A chain's point (see `linear_map`), its momentum, and the scratch arrays of its updates."""

    point: FloatArray
    proposal: FloatArray
    gradient: FloatArray  # the length of a point, plus one entry for each term's log scale
    proposal_gradient: FloatArray
    momentum: FloatArray
    proposal_momentum: FloatArray
    buffer: FloatArray
    float32_buffer: NDArray[np.float32]
    tuning: FloatArray  # the state of step size adaptation
