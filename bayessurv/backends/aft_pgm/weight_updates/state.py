"""The state of the error weights, which is latent to the sampler, and their log density."""

import math
from typing import NamedTuple

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_pgm.likelihood import MixtureLikelihood
from bayessurv.backends.aft_pgm.options import PGM_UPDATES
from bayessurv.numerics.jit import kernel
from bayessurv.numerics.vector_math import add_scaled, compute_softmax, copy_into, dot

SLICE, ARS, MHCOND, MHMARG, MCONDBLOCK, MCONDSTEP = range(len(PGM_UPDATES))
MAX_TANGENTS = 40


class WeightUpdateWorkspace(NamedTuple):
    """`logits` always equals `origin + position @ directions`; `weights` is a scratch array."""

    mixture: MixtureLikelihood  # for all other updates, with the labels marginalised
    logits: FloatArray
    position: FloatArray
    variance: FloatArray  # one entry: tau^2
    kernel_likelihood: FloatArray  # (terms, kernels): each term's likelihood under each kernel
    label_counts: FloatArray  # the number of labels, one per kernel
    weights: FloatArray
    proposal_logits: FloatArray
    proposal: FloatArray
    score: FloatArray  # one per kernel
    information: FloatArray  # (kernels, kernels)
    cholesky_factor: FloatArray  # (directions, directions)
    newton_step: FloatArray
    noise: FloatArray
    tangents: FloatArray  # (MAX_TANGENTS, 5)


class WeightUpdateLikelihood(NamedTuple):
    """The mixture likelihood, with position ~ Normal(0, tau^2) and tau^2 ~ InvGamma(a, b).

    `frequency` contains the integer weights of the likelihood terms, all 0 under `prior_only`.
    """

    scheme: int
    origin: FloatArray
    directions: FloatArray
    a: float
    b: float
    frequency: FloatArray
    work: WeightUpdateWorkspace


@kernel
def compute_log_conditional(likelihood: WeightUpdateLikelihood, position: FloatArray) -> float:
    """Return the log full conditional at `position`, and store its logits and weights.

    They are written to `work.proposal_logits` and `work.weights`. The density is conditional on the
    labels, except under "mhmarg", which marginalises them.
    """
    work = likelihood.work
    copy_into(likelihood.origin, work.proposal_logits)
    for j in range(len(position)):
        add_scaled(position[j], likelihood.directions[j], work.proposal_logits)
    log_total = compute_softmax(work.proposal_logits, work.weights)
    value = -0.5 * dot(position, position) / work.variance[0]
    if likelihood.scheme == MHMARG:
        for i in range(len(likelihood.frequency)):
            if likelihood.frequency[i] != 0.0:
                value += likelihood.frequency[i] * math.log(
                    dot(work.weights, work.kernel_likelihood[i])
                )
    else:
        for k in range(len(work.label_counts)):
            value += work.label_counts[k] * (work.proposal_logits[k] - log_total)
    return value if math.isfinite(value) else -math.inf


@kernel
def store_proposal(work: WeightUpdateWorkspace) -> None:
    """Move to `work.proposal`, the last position passed to `compute_log_conditional`."""
    copy_into(work.proposal, work.position)
    copy_into(work.proposal_logits, work.logits)
