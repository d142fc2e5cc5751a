"""Lasso coefficients sampled under their Laplace prior, with the local variance marginalised.

Conditioning on a local variance slows the mixing of a coefficient far from zero. The marginal
density is not differentiable at zero, and crossing zero costs gradient evaluations, so warm-up
selects only a few large coefficients.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayessurv.arrays import FloatArray
from bayessurv.numerics.jit import kernel
from bayessurv.sampler.variance_updates import PackedPriors

MARGINALISED_DTYPE = np.dtype(
    [("coefficient_index", np.int64), ("term_index", np.int64), ("sd", np.float64)]
)

# This weight reduces a Gaussian prior to its normalising constant, which is also the Laplace's.
_NEGLIGIBLE_WEIGHT = 1e-100


@kernel
def drop_local_variances(
    priors: PackedPriors, marginalised: NDArray[np.void], weight: FloatArray
) -> None:
    """Remove the conditional Gaussian prior of the `marginalised` coefficients from `weight`."""
    for item in marginalised:
        weight[item.coefficient_index + priors.terms[item.term_index].weight_offset] = (
            _NEGLIGIBLE_WEIGHT
        )


@kernel
def compute_laplace_log_prior(
    priors: PackedPriors,
    marginalised: NDArray[np.void],
    log_scale: FloatArray,
    theta: FloatArray,
    smoothing_width: float,
    gradient: FloatArray,
) -> float:
    """Return the log density, and add its gradient (coefficients, then log scales) to `gradient`.

    In the gradient, the sign function is linear within `smoothing_width` posterior sds of zero,
    which reduces the leapfrog error.
    """
    log_density, term_rate, previous_term_index = 0.0, 0.0, -1
    for item in marginalised:
        term, j = priors.terms[item.term_index], item.coefficient_index
        if item.term_index != previous_term_index:
            term_rate = math.exp(-0.5 * log_scale[item.term_index])
            previous_term_index = item.term_index
        rate = term_rate * math.sqrt(priors.base_precision[j + term.weight_offset])
        x, l1_ratio = rate * theta[j], term.l1_ratio
        log_density -= l1_ratio * abs(x) + 0.5 * (1.0 - l1_ratio) * x * x
        smoothed_sign = min(max(theta[j] / (smoothing_width * item.sd), -1.0), 1.0)
        gradient[j] -= rate * (l1_ratio * smoothed_sign + (1.0 - l1_ratio) * x)
        gradient[len(theta) + item.term_index] += 0.5 * (
            l1_ratio * abs(x) + (1.0 - l1_ratio) * x * x
        )
    return log_density
