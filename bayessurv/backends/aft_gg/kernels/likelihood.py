"""The likelihood of the coefficients, the update of the latent state, and its record.

The coefficients are updated in one of two ways:

- Given the atoms of jumps.py, with the labels and censored times integrated out. The atoms move
  with the mean eta of the events, so that their location does not constrain the coefficients.
- If there are no atoms, given the labels, the shapes and the imputed times. The rates are then
  marginalised, so each cluster has a free location, like a stratum in a partial likelihood.
"""

import math

import numpy as np
from numpy.random import Generator

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.kernels.atom_update import update_measure
from bayessurv.backends.aft_gg.kernels.clusters import (
    initialise_labels,
    sum_by_cluster,
    update_atoms,
)
from bayessurv.backends.aft_gg.kernels.imputation import (
    compute_log_jacobian,
    impute_errors,
    set_errors,
    set_latent_coordinates,
)
from bayessurv.backends.aft_gg.kernels.jumps import draw_atoms, shift_log_rates
from bayessurv.backends.aft_gg.kernels.mixture_likelihood import compute_mixture_log_likelihood
from bayessurv.backends.aft_gg.kernels.monitoring import (
    compute_monitored_survival,
    set_monitored_points,
)
from bayessurv.backends.aft_gg.kernels.polya_urn import update_labels
from bayessurv.backends.aft_gg.kernels.process import (
    get_base_measure,
    update_base_measure,
    update_process,
)
from bayessurv.backends.aft_gg.kernels.split_merge import propose_split_merge
from bayessurv.backends.aft_gg.kernels.state import (
    ATOM_COUNT,
    BASE_INDEX,
    CLUSTER_COUNT,
    EVENT_ETA,
    IS_INITIALISED,
    LOG_RATE,
    MASS,
    MIN_JUMP,
    SIGMA,
    BaseMeasure,
    GammaMixtureLikelihood,
    GammaMixtureWorkspace,
)
from bayessurv.numerics.jit import inlined, kernel
from bayessurv.numerics.vector_math import add_scaled, compute_exp, dot, fill_zeros
from bayessurv.sampler.likelihood import (
    GRADIENT,
    LOG_LIKELIHOOD,
    RECORD_LATENT,
    UPDATE_LATENT,
    VALUE,
)

# A recorded draw is the header, the survival at the monitored points, and the fields of each
# cluster. The last field is the index of the cluster's only row, or -1 if it has several rows.
HEADER_FIELDS = ("clusters", "sigma", "mass", "base")
MONITORED_POINTS = ("early", "middle", "late")
CLUSTER_FIELDS = ("shape", "log_rate", "size", "single_row")
CLUSTER_START = len(HEADER_FIELDS) + len(MONITORED_POINTS)

_SWEEP_PROBABILITY = 0.25  # of a Polya urn sweep in an iteration that also updates the atoms


@kernel
def _update_error_statistics(work: GammaMixtureWorkspace) -> None:
    compute_exp(work.log_v, work.v)
    sum_by_cluster(work)


@inlined
def _evaluate_given_labels(
    likelihood: GammaMixtureLikelihood,
    base: BaseMeasure,
    eta: FloatArray,
    gradient: FloatArray,
    requested: np.int64,
) -> tuple[float, float]:
    """Return the log-likelihood and its derivative by log gamma2, and add to `gradient`."""
    work = likelihood.work
    set_errors(likelihood, eta)
    _update_error_statistics(work)
    value = compute_log_jacobian(work.jacobian) if requested & VALUE else 0.0
    base_gradient = 0.0
    for j in range(work.integer_state[CLUSTER_COUNT]):
        posterior_shape = work.cluster_size[j] * work.shape[j] + base.omega2
        posterior_rate = base.gamma2 + work.sum_v[j]
        work.cluster_scratch[j] = posterior_shape / posterior_rate  # the posterior mean of the rate
        value += work.shape[j] * work.sum_log_v[j] - posterior_shape * math.log(posterior_rate)
        value += base.omega2 * base.log_gamma2
        base_gradient += base.omega2 - work.cluster_scratch[j] * base.gamma2
    if requested & GRADIENT:
        for i in range(len(work.v)):
            j = work.label[i]
            residual = work.cluster_scratch[j] * work.v[i] - work.shape[j]
            gradient[likelihood.predictor_index[i]] += (
                work.error_slope[i] * residual + work.log_jacobian_gradient[i]
            )
    return value, base_gradient


@inlined
def _evaluate_given_atoms(
    likelihood: GammaMixtureLikelihood,
    base: BaseMeasure,
    eta: FloatArray,
    gradient: FloatArray,
    requested: np.int64,
) -> tuple[float, float]:
    """Return the log-likelihood and its derivative by log gamma2, and add to `gradient`."""
    work = likelihood.work
    shift = dot(likelihood.event_weight, eta) - work.real_state[EVENT_ETA]
    value, shift_gradient = compute_mixture_log_likelihood(
        likelihood, eta, shift, gradient, requested
    )
    count, scaled_rate_sum = work.measure.counts[ATOM_COUNT], 0.0
    for j in range(count):
        scaled_rate_sum += math.exp(work.measure.atoms[j, LOG_RATE] + shift + base.log_gamma2)
    for j in range(work.integer_state[CLUSTER_COUNT]):
        if work.jump[j] < MIN_JUMP:
            count += 1
            scaled_rate_sum += math.exp(work.log_rate[j] + shift + base.log_gamma2)
    value += count * base.omega2 * (shift + base.log_gamma2) - scaled_rate_sum
    base_gradient = count * base.omega2 - scaled_rate_sum
    if requested & GRADIENT:
        add_scaled(shift_gradient + base_gradient, likelihood.event_weight, gradient)
    return value, base_gradient


@LOG_LIKELIHOOD.register(GammaMixtureLikelihood)
def _compute_log_likelihood(
    likelihood: GammaMixtureLikelihood, eta: FloatArray, gradient: FloatArray, requested: np.int64
) -> float:
    base = get_base_measure(likelihood, likelihood.work.integer_state[BASE_INDEX], eta)
    if requested & GRADIENT:
        fill_zeros(gradient[: likelihood.row_count])
    if likelihood.work.measure.counts[ATOM_COUNT]:
        value, base_gradient = _evaluate_given_atoms(likelihood, base, eta, gradient, requested)
    else:
        value, base_gradient = _evaluate_given_labels(likelihood, base, eta, gradient, requested)
    if likelihood.is_base_uncentred:
        gradient[likelihood.row_count] = base_gradient
    alpha_start = likelihood.row_count + likelihood.is_base_uncentred
    for k in range(alpha_start, alpha_start + likelihood.alpha_count):
        scaled_alpha = likelihood.alpha_rate * math.exp(-eta[k])
        value -= likelihood.alpha_shape * eta[k] + scaled_alpha
        gradient[k] = scaled_alpha - likelihood.alpha_shape
    return value


@UPDATE_LATENT.register(GammaMixtureLikelihood)
def _update_latent(likelihood: GammaMixtureLikelihood, eta: FloatArray, rng: Generator) -> bool:
    work, event_eta = likelihood.work, dot(likelihood.event_weight, eta)
    has_errors = not work.measure.counts[ATOM_COUNT]
    # Whether there are atoms depends on the partition, so it must not decide whether to sweep.
    needs_sweep = not likelihood.step_count or rng.random() < _SWEEP_PROBABILITY
    if has_errors:
        set_errors(likelihood, eta)
    else:
        shift_log_rates(work, event_eta - work.real_state[EVENT_ETA])
        update_measure(likelihood, eta, rng)
        if needs_sweep:
            impute_errors(likelihood, eta, rng)
    base = get_base_measure(likelihood, work.integer_state[BASE_INDEX], eta)
    if has_errors or needs_sweep:
        _update_error_statistics(work)
        if not work.integer_state[IS_INITIALISED]:
            initialise_labels(work, rng)
        if needs_sweep:
            propose_split_merge(work, base, rng)
        update_atoms(work, base, rng)
        if needs_sweep:
            update_labels(likelihood, base, eta, rng)
    update_process(work, likelihood.process, rng)
    update_base_measure(likelihood, base, rng)
    if likelihood.step_count:
        base = get_base_measure(likelihood, work.integer_state[BASE_INDEX], eta)
        work.measure.counts[ATOM_COUNT] = draw_atoms(work, base, rng)
    if not work.measure.counts[ATOM_COUNT]:
        if not (has_errors or needs_sweep):
            impute_errors(likelihood, eta, rng)
        set_latent_coordinates(likelihood, eta)
    work.real_state[EVENT_ETA] = event_eta
    set_monitored_points(likelihood, base, eta)
    return True


@RECORD_LATENT.register(GammaMixtureLikelihood)
def _record_latent(likelihood: GammaMixtureLikelihood, out: FloatArray) -> None:
    work = likelihood.work
    out[0], out[1], out[2] = (
        work.integer_state[CLUSTER_COUNT],
        work.real_state[SIGMA],
        work.real_state[MASS],
    )
    out[3] = work.integer_state[BASE_INDEX]
    compute_monitored_survival(work, out[len(HEADER_FIELDS) : CLUSTER_START])
    for j in range(work.integer_state[CLUSTER_COUNT]):
        offset = CLUSTER_START + len(CLUSTER_FIELDS) * j
        out[offset], out[offset + 1], out[offset + 2] = (
            work.shape[j],
            work.log_rate[j],
            work.cluster_size[j],
        )
        out[offset + 3] = -2.0  # no row assigned yet
    for i in range(len(work.label)):
        offset = CLUSTER_START + len(CLUSTER_FIELDS) * work.label[i] + 3
        out[offset] = (
            likelihood.predictor_index[i]
            if out[offset] == -2.0 or out[offset] == likelihood.predictor_index[i]
            else -1.0
        )
