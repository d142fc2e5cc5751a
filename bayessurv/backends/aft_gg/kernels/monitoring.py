"""The error's survival function at three points among the events, for the convergence check.

The points are the mean of the events' log errors, and one mean absolute deviation to each side.
Outliers are excluded, since they would move the points to where the data say nothing.
"""

import math

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.kernels.row_tile import fill_probabilities, finalise_tile
from bayessurv.backends.aft_gg.kernels.state import (
    CLUSTER_COUNT,
    RESIDUAL_DEVIATION,
    RESIDUAL_MEAN,
    BaseMeasure,
    GammaMixtureLikelihood,
    GammaMixtureWorkspace,
)
from bayessurv.numerics.jit import inlined, kernel
from bayessurv.numerics.vector_math import add_scaled, fill_zeros

_MAX_DEVIATIONS = 4.0  # from the mean, beyond which an error is an outlier


@inlined
def set_monitored_points(
    likelihood: GammaMixtureLikelihood, base: BaseMeasure, eta: FloatArray
) -> None:
    """Locate the points. Without events, as in a sample of the prior, they are typical of G0."""
    errors, count = likelihood.work.event_errors, 0
    for i in range(len(errors)):
        errors[count] = likelihood.upper[i] - eta[likelihood.predictor_index[i]]
        count += likelihood.upper[i] < math.inf
    mean, deviation = base.log_gamma2 + math.log(base.omega1 / base.omega2 / base.gamma1), 0.0
    if count:
        mean, deviation = _compute_trimmed_moments(errors[:count], mean, math.inf)
        mean, deviation = _compute_trimmed_moments(
            errors[:count], mean, _MAX_DEVIATIONS * deviation + 1e-9
        )
    likelihood.work.real_state[RESIDUAL_MEAN] = mean
    likelihood.work.real_state[RESIDUAL_DEVIATION] = deviation


@kernel
def _compute_trimmed_moments(x: FloatArray, centre: float, radius: float) -> tuple[float, float]:
    """Return the mean and mean absolute deviation of the `x` within `radius` of `centre`."""
    count = total = deviation = 0.0
    for i in range(len(x)):
        count += 1.0 if abs(x[i] - centre) <= radius else 0.0
        total += x[i] if abs(x[i] - centre) <= radius else 0.0
    mean = total / count
    for i in range(len(x)):
        deviation += abs(x[i] - mean) if abs(x[i] - centre) <= radius else 0.0
    return mean, deviation / count


@inlined
def compute_monitored_survival(work: GammaMixtureWorkspace, out: FloatArray) -> None:
    """Write the survival at the points, under the clusters' kernels weighted by their sizes."""
    tile, survival = work.measure.tile, work.measure.total[: len(out)]
    for r in range(len(out)):
        tile.log_v[r] = (
            work.real_state[RESIDUAL_MEAN] + (r - 1) * work.real_state[RESIDUAL_DEVIATION]
        )
        tile.sign[r] = 1.0
    finalise_tile(tile, np.int64(0), np.int64(0), len(out))
    fill_zeros(out)
    for j in range(work.integer_state[CLUSTER_COUNT]):
        fill_probabilities(tile, work.shape[j], work.log_rate[j], survival)
        add_scaled(work.cluster_size[j] / len(work.label), survival, out)
