"""Split Hamiltonian Monte Carlo (HMC) on all coefficients and their scales jointly.

The standard normal part of the whitened posterior is integrated exactly, as a rotation, and only
the remainder by leapfrog steps (Shahbaba, Lan, Johnson and Neal 2014). In large samples the
remainder is so small that most transitions need no gradient evaluation.
"""

import math

from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.numerics.jit import inlined, kernel
from bayessurv.numerics.random_variates import accept_proposal
from bayessurv.numerics.vector_math import copy_into, dot, fill_zeros
from bayessurv.sampler.likelihood import GRADIENT, VALUE, Likelihood, compute_log_likelihood
from bayessurv.sampler.linear_map import Layout, backpropagate_gradient, compute_predictor
from bayessurv.sampler.marginal_lasso import compute_laplace_log_prior
from bayessurv.sampler.variance_updates import (
    PackedPriors,
    VarianceState,
    compute_log_gamma_correction,
)
from bayessurv.sampler.whitening import (
    SPREAD,
    MassMatrix,
    WhitenedState,
    compute_log_prior,
    unwhiten_position,
    whiten_coefficients,
    whiten_gradient,
)
from bayessurv.sampler.workspace import LOG_STEP_SIZE, SamplerWorkspace

_MAX_LEAPFROG_STEPS = 100.0
# The momentum updates are a quadrature rule for the line integral of the remainder's gradient.
# With the first and last nodes at this offset from the trajectory's ends, and with this weight,
# the two leading error terms of the midpoint rule cancel.
_END_NODE_OFFSET, _END_NODE_WEIGHT = 0.3102, 0.7340
# Partial momentum refreshment keeps slow coordinates moving in one direction (Horowitz 1991).
_MOMENTUM_PERSISTENCE = 0.45


@kernel
def _compute_non_normal_log_prior(
    priors: PackedPriors,
    mass_matrix: MassMatrix,
    whitened: WhitenedState,
    theta: FloatArray,
    smoothing_width: float,
    gradient: FloatArray,
) -> float:
    """Return the terms that `compute_log_prior` omits, and add their gradient to `gradient`."""
    log_density = compute_laplace_log_prior(
        priors, mass_matrix.marginalised, whitened.log_scale, theta, smoothing_width, gradient
    )
    return log_density + compute_log_gamma_correction(priors, theta, gradient)


@inlined
def run_hmc_transition(
    likelihood: Likelihood,
    layout: Layout,
    priors: PackedPriors,
    mass_matrix: MassMatrix,
    workspace: SamplerWorkspace,
    variances: VarianceState,
    whitened: WhitenedState,
    current_log_likelihood: float,
    uses_likelihood: bool,
    rng: Generator,
) -> tuple[float, float, int]:
    """Return the new log-likelihood, the log acceptance ratio and the number of leapfrog steps.

    `current_log_likelihood` is the value at `workspace.point`, and `whitened` holds the current
    scales, precision and Cholesky factor. If `uses_likelihood` is false, the target is the prior.
    """
    theta_start = len(layout.offset)
    position, momentum = whitened.position, workspace.proposal_momentum
    theta = workspace.point[theta_start:]
    proposed_theta = workspace.proposal[theta_start:]
    gradient = workspace.gradient[theta_start:]
    sd = mass_matrix.coordinate_sd
    whiten_coefficients(mass_matrix, whitened, theta)
    for j in range(len(momentum)):
        is_movable = j < len(theta) or mass_matrix.scale_transforms[j - len(theta), SPREAD] > 0.0
        innovation = math.sqrt(1.0 - _MOMENTUM_PERSISTENCE**2) * rng.standard_normal()
        momentum[j] = (
            _MOMENTUM_PERSISTENCE * workspace.momentum[j] + innovation if is_movable else 0.0
        )
        workspace.momentum[j] = -momentum[j]  # a rejection reverses the momentum
    initial_log_density = (
        current_log_likelihood
        + compute_log_prior(priors, mass_matrix, whitened, theta)
        - 0.5 * dot(momentum, momentum)
    )
    initial_log_density += _compute_non_normal_log_prior(
        priors, mass_matrix, whitened, theta, 1.0, gradient
    )

    trajectory_length = mass_matrix.trajectory_length * (0.8 + 0.4 * rng.random())
    step_size = math.exp(workspace.tuning[LOG_STEP_SIZE])
    # Occasional small steps let a chain leave a tail in which the adapted step size is rejected.
    if rng.random() < 0.06:
        step_fraction = 0.1 + 0.4 * rng.random()
        trajectory_length = trajectory_length * math.sqrt(step_fraction)
        step_size = step_size * step_fraction
    step_count = int(min(trajectory_length / step_size + rng.random(), _MAX_LEAPFROG_STEPS))
    end_offset, end_weight = (_END_NODE_OFFSET, _END_NODE_WEIGHT) if step_count > 2 else (0.5, 1.0)
    step_size = min(
        trajectory_length / (max(step_count, 1) + 2.0 * (end_weight - 1.0)), 2.0 * step_size
    )
    velocity = momentum  # the same array in the units of the position, which avoids divisions
    for j in range(len(momentum)):
        velocity[j] *= sd[j]
    for k in range(step_count + 1):
        distance_to_end, angle = min(k, step_count - k), step_size
        if step_count > 0 and distance_to_end < 2:
            angle *= end_offset if distance_to_end == 0 else end_weight + 0.5 - end_offset
        cosine, sine = math.cos(angle), math.sin(angle)
        for j in range(len(momentum)):
            z, v = position[j], velocity[j]
            position[j], velocity[j] = cosine * z + sine * v, cosine * v - sine * z
        unwhiten_position(priors, mass_matrix, variances.weight, whitened, proposed_theta)
        if k < step_count:
            fill_zeros(workspace.gradient)
            if uses_likelihood:
                compute_predictor(
                    layout, layout.quantised_values, workspace.float32_buffer, workspace.proposal
                )
                compute_log_likelihood(likelihood, workspace.proposal, workspace.gradient, GRADIENT)
                backpropagate_gradient(
                    layout, layout.quantised_values, workspace.float32_buffer, workspace.gradient
                )
            _compute_non_normal_log_prior(
                priors, mass_matrix, whitened, proposed_theta, step_size, gradient
            )
            whiten_gradient(
                priors, mass_matrix, variances.weight, whitened, proposed_theta, gradient
            )
            node_weight = step_size * end_weight if k == 0 or k == step_count - 1 else step_size
            for j in range(len(momentum)):
                velocity[j] += node_weight * (gradient[j] * sd[j] * sd[j] + position[j])
    for j in range(len(momentum)):
        momentum[j] /= sd[j]

    proposed_log_likelihood = 0.0
    if uses_likelihood:
        compute_predictor(layout, layout.values, workspace.buffer, workspace.proposal)
        proposed_log_likelihood = compute_log_likelihood(
            likelihood, workspace.proposal, workspace.gradient, VALUE
        )
    final_log_density = (
        proposed_log_likelihood
        + compute_log_prior(priors, mass_matrix, whitened, proposed_theta)
        - 0.5 * dot(momentum, momentum)
    )
    final_log_density += _compute_non_normal_log_prior(
        priors, mass_matrix, whitened, proposed_theta, 1.0, gradient
    )
    log_ratio = final_log_density - initial_log_density
    if not (math.isfinite(final_log_density) and log_ratio > -math.inf):
        log_ratio = -math.inf
    if not accept_proposal(rng, log_ratio):
        return current_log_likelihood, log_ratio, step_count
    copy_into(workspace.proposal, workspace.point)
    copy_into(momentum, workspace.momentum)
    copy_into(whitened.log_scale, variances.log_scale)
    return proposed_log_likelihood, log_ratio, step_count
