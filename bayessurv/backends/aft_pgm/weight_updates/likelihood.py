"""The mixture likelihood with latent weights, updated by the scheme in `PGM.update`."""

import math

import numpy as np
from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_pgm.weight_updates.block_updates import (
    update_by_iwls,
    update_by_random_walk,
    update_variance,
)
from bayessurv.backends.aft_pgm.weight_updates.coordinate_updates import update_coordinates
from bayessurv.backends.aft_pgm.weight_updates.labels import (
    draw_label_counts,
    fill_kernel_likelihood,
)
from bayessurv.backends.aft_pgm.weight_updates.state import (
    ARS,
    MHCOND,
    MHMARG,
    SLICE,
    WeightUpdateLikelihood,
)
from bayessurv.numerics.vector_math import copy_into
from bayessurv.sampler.likelihood import (
    LOG_LIKELIHOOD,
    RECORD_LATENT,
    UPDATE_LATENT,
    compute_log_likelihood,
)


@LOG_LIKELIHOOD.register(WeightUpdateLikelihood)
def _compute_log_likelihood(
    likelihood: WeightUpdateLikelihood, eta: FloatArray, gradient: FloatArray, requested: np.int64
) -> float:
    mixture = likelihood.work.mixture
    first_logit = mixture.row_count * (1 + mixture.scaled) + len(mixture.work.precision)
    copy_into(
        likelihood.work.logits, eta[first_logit:]
    )  # no coefficient block writes these entries
    return compute_log_likelihood(mixture, eta, gradient, requested)


@UPDATE_LATENT.register(WeightUpdateLikelihood)
def _update_latent(likelihood: WeightUpdateLikelihood, eta: FloatArray, rng: Generator) -> bool:
    work = likelihood.work
    fill_kernel_likelihood(work, eta)
    if likelihood.scheme != MHMARG:
        draw_label_counts(likelihood, rng)
    if likelihood.scheme in (SLICE, ARS):
        update_coordinates(likelihood, rng)
    elif likelihood.scheme in (MHCOND, MHMARG):
        # Far from the mode every full step is rejected, so a shorter one follows it.
        for step_fraction in (1.0, math.exp(-4.0 * rng.random())):
            update_by_iwls(likelihood, step_fraction, rng)
    else:
        update_by_random_walk(likelihood, rng)
    update_variance(likelihood, rng)
    return True


@RECORD_LATENT.register(WeightUpdateLikelihood)
def _record_latent(likelihood: WeightUpdateLikelihood, out: FloatArray) -> None:
    copy_into(likelihood.work.logits, out)
    out[len(out) - 1] = likelihood.work.variance[0]
