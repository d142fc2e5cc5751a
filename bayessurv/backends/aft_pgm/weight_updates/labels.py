"""The mixture component label of each subject. Censored times remain marginalised."""

import math

import numpy as np
from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_pgm.weight_updates.state import (
    WeightUpdateLikelihood,
    WeightUpdateWorkspace,
)
from bayessurv.numerics.jit import kernel
from bayessurv.numerics.vector_math import compute_softmax, dot, fill_zeros


@kernel
def _compute_normal_survival(x: float) -> float:
    return 0.5 * math.erfc(x / math.sqrt(2.0))


@kernel
def fill_kernel_likelihood(work: WeightUpdateWorkspace, eta: FloatArray) -> None:
    """Write each term's likelihood under each kernel.

    It is the probability of an interval, or proportional to the density of an exact time.
    """
    mixture = work.mixture
    means = mixture.kernels.means
    sd = mixture.kernels.sds[0]
    first_scale = mixture.row_count * (1 + mixture.scaled)
    for i in range(len(mixture.row)):
        row, kernel_likelihood = np.int64(mixture.row[i]), work.kernel_likelihood[i]
        precision = math.exp(-eta[first_scale + np.int64(mixture.stratum[i])])
        shift = eta[row + mixture.row_count] if mixture.scaled else 0.0
        lower = (mixture.lower[i] - eta[row]) * precision - shift
        upper = (mixture.upper[i] - eta[row]) * precision - shift
        total = 0.0
        for k in range(len(means)):
            a, b = (lower - means[k]) / sd, (upper - means[k]) / sd
            if mixture.lower[i] == mixture.upper[i]:
                kernel_likelihood[k] = math.exp(-0.5 * a * a)
            else:
                kernel_likelihood[k] = _compute_normal_survival(
                    max(a, -b)
                ) - _compute_normal_survival(max(b, -a))
            total += kernel_likelihood[k]
        # This far in a tail, the nearest kernel has almost all of the probability.
        if total < 1e-200:
            kernel_likelihood[len(means) - 1 if lower > 0.0 else 0] = 1e-200


@kernel
def draw_label_counts(likelihood: WeightUpdateLikelihood, rng: Generator) -> None:
    """Draw each subject's label, and count them by kernel."""
    work, weights = likelihood.work, likelihood.work.weights
    compute_softmax(work.logits, weights)
    fill_zeros(work.label_counts)
    for i in range(len(likelihood.frequency)):
        kernel_likelihood = work.kernel_likelihood[i]
        total = dot(weights, kernel_likelihood)
        for _ in range(int(likelihood.frequency[i])):
            label, remainder = 0, total * rng.random() - weights[0] * kernel_likelihood[0]
            while remainder > 0.0 and label < len(weights) - 1:
                label += 1
                remainder -= weights[label] * kernel_likelihood[label]
            work.label_counts[label] += 1.0
