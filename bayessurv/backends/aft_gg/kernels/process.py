"""Updates of the discount sigma, the new-cluster weight and the base measure, given the clusters.

The state includes the auxiliary variable z of partitions.py. The new-cluster weight is then sigma
(eta + z), and no table of V(n, k) is needed.
"""

import math

from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.kernels.gamma import draw_log_gamma
from bayessurv.backends.aft_gg.kernels.state import (
    ATOM_COUNT,
    AUXILIARY,
    BASE_INDEX,
    CLUSTER_COUNT,
    JUMP,
    MASS,
    MIN_JUMP,
    SIGMA,
    SIGMA_INDEX,
    BaseMeasure,
    GammaMixtureLikelihood,
    GammaMixtureWorkspace,
    ProcessPrior,
)
from bayessurv.numerics.jit import inlined, kernel
from bayessurv.numerics.random_variates import accept_proposal

_MIN_ROUNDS, _MAX_ROUNDS = 4, 24
_ROWS_PER_ROUND = 100
_STEPS_GIVEN_JUMPS = 4


@inlined
def get_base_measure(
    likelihood: GammaMixtureLikelihood, base_index: int, eta: FloatArray
) -> BaseMeasure:
    """Return the G0 at `base_index`, on the scale of the centred errors."""
    parameters = likelihood.base_parameters[base_index]
    log_gamma2 = parameters[4] + (
        eta[likelihood.row_count] if likelihood.is_base_uncentred else 0.0
    )
    return BaseMeasure(
        parameters[0], parameters[1], parameters[2], math.exp(log_gamma2), log_gamma2, parameters[5]
    )


@kernel
def update_process(work: GammaMixtureWorkspace, process: ProcessPrior, rng: Generator) -> None:
    """Update sigma and z, or the mass of a Dirichlet process if it is random."""
    n, cluster_count = float(len(work.label)), float(work.integer_state[CLUSTER_COUNT])
    if process.sigmas[0] > 0.0:
        _update_discount(work, process, n, cluster_count, rng)
    elif process.mass_shape > 0.0:
        # Given u ~ Beta(mass + 1, n), the mass is a mixture of two gammas (Escobar and West 1995).
        odds = rng.standard_gamma(n) / rng.standard_gamma(work.real_state[MASS] + 1.0)
        shape = process.mass_shape + cluster_count - 1.0
        rate = process.mass_rate + math.log1p(odds)
        shape += rng.random() * (shape + n * rate) < shape
        work.real_state[MASS] = math.exp(max(draw_log_gamma(rng, shape), -600.0)) / rate


@kernel
def _update_discount(
    work: GammaMixtureWorkspace,
    process: ProcessPrior,
    n: float,
    cluster_count: float,
    rng: Generator,
) -> None:
    """Update log z and the grid index of sigma by random-walk Metropolis.

    Proposals for sigma alternate between a fixed z, which is efficient for many clusters, and a
    fixed U, where z = eta ((1 + U)^sigma - 1), which is efficient for few.
    """
    z, sigma_index = work.real_state[AUXILIARY], work.integer_state[SIGMA_INDEX]
    step = 1.0 / math.sqrt(cluster_count)
    z_term = _compute_auxiliary_log_density(
        z, process.sigmas[sigma_index], process.eta, n, cluster_count
    )
    sigma_term = _compute_discount_log_density(work, process, sigma_index)
    for round_index in range(min(_MIN_ROUNDS + len(work.label) // _ROWS_PER_ROUND, _MAX_ROUNDS)):
        new_z = z * math.exp(2.4 * step * rng.standard_normal())
        new_z_term = _compute_auxiliary_log_density(
            new_z, process.sigmas[sigma_index], process.eta, n, cluster_count
        )
        if accept_proposal(rng, new_z_term - z_term):
            z, z_term = new_z, new_z_term
        new_index, new_z, log_jacobian = _propose_discount(
            process, sigma_index, z, step, round_index % 2 == 0, rng
        )
        if new_index != sigma_index:
            new_z_term = _compute_auxiliary_log_density(
                new_z, process.sigmas[new_index], process.eta, n, cluster_count
            )
            new_sigma_term = _compute_discount_log_density(work, process, new_index)
            if accept_proposal(
                rng, new_z_term + new_sigma_term - z_term - sigma_term + log_jacobian
            ):
                sigma_index, z, z_term, sigma_term = new_index, new_z, new_z_term, new_sigma_term
    _set_discount(work, process, sigma_index, z)


@kernel
def update_discount_given_jumps(
    work: GammaMixtureWorkspace, process: ProcessPrior, rng: Generator
) -> None:
    """Update log z and sigma reversibly, given the jumps of the atoms and of the small clusters."""
    if process.sigmas[0] == 0.0:
        return
    count, log_jump_sum = float(work.measure.counts[ATOM_COUNT]), 0.0
    for j in range(work.measure.counts[ATOM_COUNT]):
        log_jump_sum += math.log(work.measure.atoms[j, JUMP])
    for j in range(work.integer_state[CLUSTER_COUNT]):
        if work.jump[j] < MIN_JUMP:
            count, log_jump_sum = count + 1.0, log_jump_sum + math.log(work.jump[j])
    z, index = work.real_state[AUXILIARY], work.integer_state[SIGMA_INDEX]
    n, step = float(len(work.label)), 1.0 / math.sqrt(count)
    value = _compute_jump_log_density(process, index, z, n, count, log_jump_sum)
    for _ in range(_STEPS_GIVEN_JUMPS):
        choice = rng.random()
        if choice < 0.3:
            new_index, new_z, log_jacobian = index, z * math.exp(2.4 * step * rng.normal()), 0.0
        else:
            new_index, new_z, log_jacobian = _propose_discount(
                process, index, z, step, choice < 0.65, rng
            )
        new_value = _compute_jump_log_density(process, new_index, new_z, n, count, log_jump_sum)
        if accept_proposal(rng, new_value - value + log_jacobian):
            index, z, value = new_index, new_z, new_value
    _set_discount(work, process, index, z)


@kernel
def _compute_jump_log_density(
    process: ProcessPrior, sigma_index: int, z: float, n: float, count: float, log_jump_sum: float
) -> float:
    """Return the log density of sigma and log z, given `count` jumps and no other atoms."""
    sigma = float(process.sigmas[sigma_index])
    value = _compute_auxiliary_log_density(z, sigma, process.eta, n, count)
    value -= sigma * (process.eta + z) * process.atom_rates[sigma_index]
    value -= sigma * log_jump_sum + count * math.lgamma(1.0 - sigma)
    return float(value + process.log_prior[sigma_index])


@kernel
def _propose_discount(
    process: ProcessPrior, sigma_index: int, z: float, step: float, fixes_u: bool, rng: Generator
) -> tuple[int, float, float]:
    """Return a new index of sigma, z and the log Jacobian, or the current state off the grid."""
    increment = 25.0 * step * rng.standard_normal()
    new_index = sigma_index + int(increment + math.copysign(1.0, increment))
    if not 0 <= new_index < len(process.sigmas):
        return sigma_index, z, 0.0
    if not fixes_u:
        return new_index, z, 0.0
    ratio = process.sigmas[new_index] / process.sigmas[sigma_index]
    log1p_ratio = math.log1p(z / process.eta)
    new_z = process.eta * math.expm1(ratio * log1p_ratio)
    return new_index, new_z, math.log(ratio * z / new_z) + (ratio - 1.0) * log1p_ratio


@kernel
def _set_discount(
    work: GammaMixtureWorkspace, process: ProcessPrior, sigma_index: int, z: float
) -> None:
    work.real_state[AUXILIARY], work.integer_state[SIGMA_INDEX] = z, sigma_index
    work.real_state[SIGMA] = process.sigmas[sigma_index]
    work.real_state[MASS] = process.sigmas[sigma_index] * (process.eta + z)


@kernel
def _compute_auxiliary_log_density(
    z: float, sigma: float, eta: float, n: float, cluster_count: float
) -> float:
    """Return the log density of log z given `sigma`: the log integrand of V(n, k)."""
    log_row_factor = math.log(-math.expm1(-math.log1p(z / eta) / sigma))
    return (
        math.log(z)
        - z
        + (cluster_count - 1.0) * math.log(sigma * (eta + z))
        + (n - 1.0) * log_row_factor
    )


@kernel
def _compute_discount_log_density(
    work: GammaMixtureWorkspace, process: ProcessPrior, sigma_index: int
) -> float:
    """Return the log of sigma's prior times prod_j Gamma(n_j - sigma) / Gamma(1 - sigma)."""
    sigma, log_density = process.sigmas[sigma_index], float(process.log_prior[sigma_index])
    singleton_term = math.lgamma(1.0 - sigma)
    for j in range(work.integer_state[CLUSTER_COUNT]):
        if work.cluster_size[j] > 1.0:
            log_density += math.lgamma(work.cluster_size[j] - sigma) - singleton_term
    return log_density


@kernel
def update_base_measure(
    likelihood: GammaMixtureLikelihood, base: BaseMeasure, rng: Generator
) -> None:
    """Draw the index of G0 from its full conditional distribution.

    `base` is the current G0, on the scale of the clusters' rates.
    """
    work, base_parameters = likelihood.work, likelihood.base_parameters
    if len(base_parameters) == 1:
        return
    cluster_count = work.integer_state[CLUSTER_COUNT]
    shape_sum, rate_sum, max_value = 0.0, 0.0, -math.inf
    for j in range(cluster_count):
        shape_sum, rate_sum = shape_sum + work.shape[j], rate_sum + work.rate[j]
    rate_sum *= base.gamma2 / base_parameters[work.integer_state[BASE_INDEX], 3]
    for k in range(len(base_parameters)):
        candidate = BaseMeasure(
            base.omega1,
            base.omega2,
            base_parameters[k, 2],
            base_parameters[k, 3],
            base_parameters[k, 4],
            base_parameters[k, 5],
        )
        value = cluster_count * (candidate.log_normaliser + candidate.omega2 * candidate.log_gamma2)
        value -= candidate.gamma1 * shape_sum + candidate.gamma2 * rate_sum
        # Gumbel-max sampling of the categorical distribution.
        value += likelihood.base_log_prior[k] - math.log(rng.standard_exponential())
        if value > max_value:
            max_value, work.integer_state[BASE_INDEX] = value, k
