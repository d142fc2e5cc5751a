"""Priors that are Gaussian conditional on their variances, and the updates of those variances.

Coefficient j has precision fixed_precision[j] plus, for each term that contains it,

    weight[j] * exp(-log_scale[term]),
    weight[j] = base_precision[j] * local_precision[g] / group_variance[g].

g indexes the variance group of j: one coefficient, or several that share a local variance.
`local_precision` is the mixing variable of a scale mixture of normals, and `group_variance` has an
independent inverse gamma prior in each group.

A DENSE term directly follows a sparse term with the same coefficients and base precisions, and adds
exp(log_scale) / weight[j] to their variances instead (see `dense_variance`).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.numerics.jit import inlined, kernel
from bayessurv.numerics.random_variates import accept_proposal, transform_to_inverse_gaussian

# Codes of the field `mixing`. SHARED marks a term whose coefficients also have a second variance.
GAUSSIAN, SHARED, LAPLACE, SPIKE_AND_SLAB, HORSESHOE, DENSE = range(6)
# Codes of the field `scale_prior`: exp(log_scale) is InvGamma(a, b), or its square root is
# half-normal or half-Cauchy with scale sqrt(b).
FIXED, INVERSE_GAMMA, HALF_NORMAL, HALF_CAUCHY = range(4)

# A term has the coefficients start:stop and the variance groups group_start:group_stop.
_INTEGER_FIELDS = (
    "start",
    "stop",
    "weight_offset",
    "group_start",
    "group_stop",
    "mixing",
    "scale_prior",
)
# group_variance ~ InvGamma(group_a, group_b), or is 1 if group_a == 0.
# omega ~ Beta(aw, bw), or is fixed if aw == 0.
# In a DENSE term, the density of x = exp(log_scale) also has the factor
# exp(-(x / cutoff)^2) / (1 + (x / taper)^2).
_FLOAT_FIELDS = (
    "a",
    "b",
    "taper",
    "cutoff",
    "l1_ratio",
    "group_a",
    "group_b",
    "v0",
    "v1",
    "aw",
    "bw",
)
TERM_DTYPE = np.dtype(
    [(n, np.int64) for n in _INTEGER_FIELDS] + [(n, np.float64) for n in _FLOAT_FIELDS]
)

PackedTerm = Any  # one element of an array of TERM_DTYPE

_OVERRELAXATION = 0.8


class PackedPriors(NamedTuple):
    """The priors of all coefficients as flat arrays.

    Coefficient j of a term is entry `j + term.weight_offset` of `base_precision` and of
    `VarianceState.weight`. The coefficients at `log_gamma_indices` are not normal: their
    exponentials are Gamma(fixed_precision, rate fixed_precision).
    """

    fixed_precision: FloatArray
    terms: NDArray[np.void]
    group_bounds: IntArray  # (group_count, 2): the start and stop of each group's coefficients
    base_precision: FloatArray
    log_gamma_indices: IntArray


class VarianceState(NamedTuple):
    """A chain's variance parameters, as defined in the module docstring."""

    log_scale: FloatArray
    omega: FloatArray
    weight: FloatArray
    local_precision: FloatArray
    group_variance: FloatArray
    squared_norms: FloatArray  # scratch, one entry per variance group


@kernel
def fill_precision(
    priors: PackedPriors, weight: FloatArray, log_scale: FloatArray, out: FloatArray
) -> None:
    """Write the prior precision of each coefficient to `out`."""
    for j in range(len(out)):
        out[j] = priors.fixed_precision[j]
    for t in range(len(log_scale)):
        term = priors.terms[t]
        term_precision = math.exp(-log_scale[t])
        term_out, term_weights = out[term.start :], weight[term.start + term.weight_offset :]
        if term.mixing == DENSE:
            for j in range(term.stop - term.start):
                dense_precision = term_precision * term_weights[j]
                term_out[j] *= dense_precision / (dense_precision + term_out[j])
            continue
        for j in range(term.stop - term.start):
            term_out[j] += term_precision * term_weights[j]


@kernel
def compute_log_gamma_correction(
    priors: PackedPriors, theta: FloatArray, gradient: FloatArray
) -> float:
    """Return the log ratio of the log-gamma priors to normal ones; add its gradient in place."""
    correction = 0.0
    for j in priors.log_gamma_indices:
        expm1_theta = math.expm1(theta[j])
        correction += priors.fixed_precision[j] * (
            theta[j] - expm1_theta + 0.5 * theta[j] * theta[j]
        )
        gradient[j] += priors.fixed_precision[j] * (theta[j] - expm1_theta)
    return correction


@kernel
def compute_log_scale_prior(term: PackedTerm, log_scale: float) -> tuple[float, float]:
    """Return the log prior density of the term's `log_scale`, and its derivative."""
    scale = math.exp(log_scale)
    if term.scale_prior == INVERSE_GAMMA:
        log_density, derivative = -term.a * log_scale - term.b / scale, term.b / scale - term.a
        if term.mixing == DENSE:
            taper_square, cutoff_square = (scale / term.taper) ** 2, (scale / term.cutoff) ** 2
            log_density -= math.log1p(taper_square) + cutoff_square
            derivative -= 2.0 * (taper_square / (1.0 + taper_square) + cutoff_square)
        return log_density, derivative
    ratio = scale / term.b
    if term.scale_prior == HALF_NORMAL:
        return 0.5 * (log_scale - ratio), 0.5 * (1.0 - ratio)
    return 0.5 * log_scale - math.log1p(ratio), 0.5 - ratio / (1.0 + ratio)


@kernel
def _compute_log_conditional(
    term: PackedTerm, h: float, square_sum: float, norm_sum: float
) -> float:
    """Return the log full conditional density of the log scale `h`, which is proportional to

        prior(h) * exp(-size * h / 2 - square_sum * exp(-h) / 2 - norm_sum * exp(-h / 2)).

    `size` is the number of coefficients of `term`.
    """
    inverse_sd, size = math.exp(-0.5 * h), float(term.stop - term.start)
    return (
        compute_log_scale_prior(term, h)[0]
        - 0.5 * size * h
        - inverse_sd * (0.5 * square_sum * inverse_sd + norm_sum)
    )


@kernel
def draw_log_scale(
    term: PackedTerm, current: float, square_sum: float, norm_sum: float, rng: Generator
) -> float:
    """Take one reversible step from the log scale `current`, for `_compute_log_conditional`."""
    size = term.stop - term.start
    log_threshold = _compute_log_conditional(term, current, square_sum, norm_sum)
    log_threshold -= rng.standard_exponential()
    if term.scale_prior == INVERSE_GAMMA and rng.random() < 0.85:
        # Overrelaxation in the normal approximation of the density offsets the autocorrelation
        # that conditioning on the coefficients causes.
        shape, rate = 2.0 * term.a + size, 2.0 * term.b + square_sum
        inverse_sd = 2.0 * shape / (norm_sum + math.sqrt(norm_sum * norm_sum + 4.0 * rate * shape))
        variance = 4.0 / (inverse_sd * (2.0 * rate * inverse_sd + norm_sum))
        centre = 0.5 * variance - 2.0 * math.log(inverse_sd)
        noise = math.sqrt(variance * (1.0 - _OVERRELAXATION**2)) * rng.standard_normal()
        h = centre - _OVERRELAXATION * (current - centre) + noise
        log_threshold += 0.5 * (current - h) * (current + h - 2.0 * centre) / variance
        return (
            h
            if _compute_log_conditional(term, h, square_sum, norm_sum) > log_threshold
            else current
        )
    # Slice sampling with a randomly positioned interval and no stepping out (Neal 2003).
    width = 12.0 / math.sqrt(size)
    left = current - width * rng.random()
    right = left + width
    for _ in range(100):
        h = left + (right - left) * rng.random()
        if _compute_log_conditional(term, h, square_sum, norm_sum) > log_threshold:
            return h
        left, right = (h, right) if h < current else (left, h)
    return current


@inlined
def _update_log_scale(
    priors: PackedPriors,
    state: VarianceState,
    term_index: int,
    x: FloatArray,
    squared_norms: FloatArray,
    rng: Generator,
) -> None:
    """Resample a term's log scale given its coefficients `x`.

    The local variances of a lasso are marginalised.
    """
    term, old_log_scale = priors.terms[term_index], state.log_scale[term_index]
    weight, square_sum, norm_sum = state.weight[term.start + term.weight_offset :], 0.0, 0.0
    if term.mixing == LAPLACE:
        for g in range(len(squared_norms)):
            square_sum += (1.0 - term.l1_ratio) * squared_norms[g]
            norm_sum += term.l1_ratio * math.sqrt(squared_norms[g])
    else:
        for j in range(len(x)):
            square_sum += weight[j] * x[j] * x[j]
    new_log_scale, log_ratio = draw_log_scale(term, old_log_scale, square_sum, norm_sum, rng), 0.0
    if term.mixing == HORSESHOE:
        # `draw_log_scale` omits the slab from the normalising constants; Metropolis corrects that.
        old_scale, new_scale = math.exp(old_log_scale), math.exp(new_log_scale)
        for j in range(len(x)):
            slab_ratio = priors.fixed_precision[term.start + j] / weight[j]
            log_ratio += 0.5 * math.log(
                (1.0 + slab_ratio * new_scale) / (1.0 + slab_ratio * old_scale)
            )
    if term.mixing != HORSESHOE or accept_proposal(rng, log_ratio):
        state.log_scale[term_index] = new_log_scale


@inlined
def _update_laplace_variances(
    term: PackedTerm, state: VarianceState, squared_norms: FloatArray, rng: Generator
) -> None:
    """Resample a lasso's local variances. `squared_norms` are divided by exp(log_scale)."""
    local_precision = state.local_precision[term.group_start :]
    group_variance = state.group_variance[term.group_start :]
    l1_ratio = term.l1_ratio
    uniforms = state.weight[term.start + term.weight_offset :]  # the caller recomputes the weights
    for g in range(len(squared_norms)):
        local_precision[g], uniforms[g] = rng.standard_normal(), rng.random()
    for g in range(len(squared_norms)):
        mean = l1_ratio * math.sqrt(group_variance[g] / squared_norms[g])
        local_precision[g] = transform_to_inverse_gaussian(
            mean, l1_ratio * l1_ratio, local_precision[g], uniforms[g]
        ) + (1.0 - l1_ratio)


@kernel
def _update_sparse_variances(
    priors: PackedPriors,
    state: VarianceState,
    term_index: int,
    squared_norms: FloatArray,
    rng: Generator,
) -> None:
    """Resample a horseshoe's local variances, or a spike-and-slab's indicators and omega.

    `squared_norms` are divided by exp(log_scale).
    """
    term, included_count = priors.terms[term_index], 0
    bounds = priors.group_bounds[term.group_start :]
    term_precision = math.exp(-state.log_scale[term_index])
    local_precision = state.local_precision[term.group_start :]
    group_variance = state.group_variance[term.group_start :]
    if term.mixing == SPIKE_AND_SLAB:
        omega, log_variance_ratio = state.omega[term_index], math.log(term.v1 / term.v0)
        prior_log_odds = math.log((1.0 - omega) / omega)
        for g in range(len(squared_norms)):
            quadratic_difference = (
                squared_norms[g] / group_variance[g] * (1.0 / term.v1 - 1.0 / term.v0)
            )
            spike_log_odds = prior_log_odds + 0.5 * (
                (bounds[g, 1] - bounds[g, 0]) * log_variance_ratio + quadratic_difference
            )
            is_included = rng.random() * (1.0 + math.exp(spike_log_odds)) < 1.0
            local_precision[g] = 1.0 / (term.v1 if is_included else term.v0)
            included_count += is_included
    elif term.mixing == HORSESHOE:
        # The auxiliary variable update of Makalic and Schmidt (2016) is the proposal, and a
        # Metropolis test corrects for the slab.
        slab_ratio = priors.fixed_precision[term.start] / (
            term_precision * priors.base_precision[term.start + term.weight_offset]
        )
        for g in range(len(squared_norms)):
            group_size = bounds[g, 1] - bounds[g, 0]
            rate = rng.standard_exponential() / (1.0 + local_precision[g]) + 0.5 * squared_norms[g]
            proposal = rng.standard_gamma(0.5 * (group_size + 1.0)) / rate
            correction = (1.0 + slab_ratio / proposal) / (1.0 + slab_ratio / local_precision[g])
            if correction >= 1.0 or rng.random() ** 2 < correction**group_size:
                local_precision[g] = proposal
    if term.aw > 0.0:
        slab_gamma = rng.standard_gamma(term.aw + included_count)
        spike_gamma = rng.standard_gamma(term.bw + (len(squared_norms) - included_count))
        state.omega[term_index] = min(
            max(slab_gamma / (slab_gamma + spike_gamma), 1e-300), 1.0 - 1e-16
        )


@kernel
def update_variances(
    priors: PackedPriors,
    state: VarianceState,
    theta: FloatArray,
    sparse_terms: IntArray | None,
    rng: Generator,
) -> None:
    """Resample all variance parameters but those of DENSE terms, given `theta`.

    For a term with a dense component, `theta` holds the sparse component.
    `sparse_terms` is None in a model with no spike-and-slab or horseshoe term.
    """
    for t in range(len(priors.terms)):
        term = priors.terms[t]
        if term.mixing == DENSE:
            continue
        x = theta[term.start : term.stop]
        squared_norms = state.squared_norms[term.group_start : term.group_stop]
        base_precision = priors.base_precision[term.start + term.weight_offset :]
        bounds = priors.group_bounds[term.group_start :]
        if len(squared_norms) == len(x):  # with one coefficient per group, the loop vectorises
            for j in range(len(x)):
                squared_norms[j] = base_precision[j] * x[j] * x[j]
        else:
            for g in range(len(squared_norms)):
                squared_norms[g] = 0.0
                for j in range(bounds[g, 0] - term.start, bounds[g, 1] - term.start):
                    squared_norms[g] += base_precision[j] * x[j] * x[j]
        if term.scale_prior != FIXED and term.mixing != SHARED:
            _update_log_scale(priors, state, t, x, squared_norms, rng)
        if not len(squared_norms):
            continue
        term_precision = math.exp(-state.log_scale[t])
        for g in range(len(squared_norms)):
            squared_norms[g] = term_precision * squared_norms[g] + 1e-200
        if term.mixing == LAPLACE:
            _update_laplace_variances(term, state, squared_norms, rng)
        elif sparse_terms is not None:
            _update_sparse_variances(priors, state, t, squared_norms, rng)
        local_precision = state.local_precision[term.group_start :]
        group_variance = state.group_variance[term.group_start :]
        for g in range(len(squared_norms) if term.group_a > 0.0 else 0):
            shape = term.group_a + 0.5 * (bounds[g, 1] - bounds[g, 0])
            group_variance[g] = (
                term.group_b + 0.5 * squared_norms[g] * local_precision[g]
            ) / rng.standard_gamma(shape)
        update_weights(priors, state, term, term.group_start, term.group_stop)


@kernel
def update_weights(
    priors: PackedPriors, state: VarianceState, term: PackedTerm, group_start: int, group_stop: int
) -> None:
    """Recompute `state.weight` for the variance groups `group_start:group_stop` of `term`."""
    weight_start = priors.group_bounds[group_start, 0] + term.weight_offset
    weight, base_precision = state.weight[weight_start:], priors.base_precision[weight_start:]
    local_precision = state.local_precision[group_start:group_stop]
    group_variance = state.group_variance[group_start:]
    if term.stop - term.start == term.group_stop - term.group_start:
        for g in range(len(local_precision)):
            weight[g] = base_precision[g] * local_precision[g] / group_variance[g]
        return
    for g in range(group_start, group_stop):
        for j in range(
            priors.group_bounds[g, 0] + term.weight_offset,
            priors.group_bounds[g, 1] + term.weight_offset,
        ):
            state.weight[j] = (
                priors.base_precision[j] * state.local_precision[g] / state.group_variance[g]
            )
