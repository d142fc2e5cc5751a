"""Draws from a model's prior, implemented in NumPy directly from each prior's definition."""

import numpy as np

from bayessurv.priors.base import Shrinkage
from bayessurv.priors.dense_variance import DenseVariance
from bayessurv.priors.elastic_net import ElasticNet
from bayessurv.priors.horseshoe import Horseshoe
from bayessurv.priors.nmig import NMIG
from bayessurv.priors.ridge import Ridge
from bayessurv.priors.variances import HalfNormal


def draw_prior(coefficients, rng):
    """Return the coefficients, and the hyperparameters keyed by their variable and label."""
    precision, truth = np.concatenate(coefficients.fixed_precisions), {}
    shrinkage_draws = {}
    for penalty in coefficients.penalties:
        if isinstance(penalty.prior, Shrinkage):
            shrinkage_draws[penalty.coefficient_slice.start], shrinkage, included_count = (
                _draw_shrinkage_term(penalty, rng)
            )
            precision[penalty.coefficient_slice] = 1.0
            truth["shrinkage", penalty.label] = shrinkage
            truth["included", None] = truth.get(("included", None), 0) + included_count
        elif isinstance(penalty.prior, DenseVariance):
            variance = truth["dense_variance", penalty.label] = _draw_dense_variance(
                penalty.prior, rng
            )
            sd = np.sqrt(variance / penalty.base_precision)
            shrinkage_draws[penalty.coefficient_slice.start] += rng.normal(0, sd)
        else:
            truth["tau2", penalty.label] = draw_variance(penalty.prior, rng)
            precision[penalty.coefficient_slice] += (
                penalty.base_precision / truth["tau2", penalty.label]
            )
    theta = rng.standard_normal(len(precision)) / np.sqrt(precision)
    for start, values in shrinkage_draws.items():
        theta[start : start + len(values)] = values
    return theta, truth


def draw_variance(prior, rng):
    if isinstance(prior, HalfNormal):
        return (prior.sd * rng.standard_normal()) ** 2
    return prior.b / rng.gamma(prior.a)


def _draw_dense_variance(prior, rng):
    """Draw by rejection sampling, with the inverse gamma factor as the proposal."""
    while True:
        x = min(prior.b / rng.gamma(prior.a), 1e3 * prior.cutoff)
        if rng.random() < np.exp(-((x / prior.cutoff) ** 2)) / (1 + (x / prior.taper) ** 2):
            return x


def _draw_shrinkage_term(penalty, rng):
    """Return a term's coefficients, its shrinkage parameter and its number of slab columns."""
    prior, variance_group = penalty.prior, penalty.variance_group
    group_count, group_sizes = variance_group.max() + 1, np.bincount(variance_group)
    has_group_parameters = prior.adaptive or (prior.group and isinstance(prior, Ridge))
    shape, normal = (
        group_count if has_group_parameters else 1,
        rng.standard_normal(len(variance_group)),
    )

    def resolve_shrinkage(prior_draw):
        return np.broadcast_to(
            prior_draw if prior.shrinkage is None else prior.shrinkage, group_count
        )

    if isinstance(prior, NMIG):
        omega = resolve_shrinkage(rng.beta(prior.aw, prior.bw, shape))
        is_slab = rng.random(group_count) < omega
        variance = (
            np.where(is_slab, prior.v1, prior.v0) * prior.b / rng.gamma(prior.a, size=group_count)
        )
        return (
            normal * np.sqrt(variance[variance_group] / penalty.base_precision),
            omega[0],
            is_slab[variance_group].sum(),
        )
    if isinstance(prior, Horseshoe):
        rate = resolve_shrinkage(1 / (prior.scale * abs(rng.standard_cauchy())))
        precision = (rate / rng.standard_cauchy(group_count)) ** 2 + prior.slab**-2
        return normal / np.sqrt(precision[variance_group] * penalty.base_precision), rate[0], 0
    gamma = rng.gamma(prior.a, 1 / prior.b, shape)
    if isinstance(prior, Ridge):
        rate = resolve_shrinkage(gamma)
        return normal / np.sqrt(2 * rate[variance_group]), rate[0], 0
    rate, ratio = (
        resolve_shrinkage(np.sqrt(gamma)),
        prior.l1_ratio if isinstance(prior, ElasticNet) else 1,
    )
    radius = np.array([_draw_radius(size, ratio, rng) for size in group_sizes]) / rate
    return (
        normal * (radius / np.sqrt(np.bincount(variance_group, normal**2)))[variance_group],
        rate[0],
        0,
    )


def _draw_radius(size, ratio, rng):
    """Draw the norm r of `size` coefficients with density exp(-ratio r - (1 - ratio) r^2 / 2)."""
    while True:
        radius = rng.gamma(size, 1 / ratio, 100)
        accepted = radius[rng.exponential(size=100) > (1 - ratio) * radius**2 / 2]
        if len(accepted):
            return accepted[0]
