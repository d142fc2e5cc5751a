"""The Bayes factor of the prior marginal of an NGG mixture against the mixture."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.base_measure import BaseMarginal, resolve_base_measure
from bayessurv.backends.aft_gg.kernels.marginal_likelihood import estimate_log_marginal_likelihood
from bayessurv.backends.aft_gg.kernels.state import build_base_measure
from bayessurv.backends.aft_gg.options import NGG, require_ngg
from bayessurv.backends.aft_gg.partitions import compute_new_cluster_weights, resolve_concentration
from bayessurv.errors import ConvergenceWarning, DataError, warn
from bayessurv.limits import require_memory
from bayessurv.validation import validate_integer

MAX_TIMES = 2000

_RUN_COUNT = 100
_MIN_EFFECTIVE_RUNS = 10  # with fewer, the MCSE can be underestimated by half


@dataclass(frozen=True, slots=True)
class BayesFactor:
    """The Bayes factor m0 / m1. Small values favour the mixture.

    Attributes
    ----------
    log_m0 : float
        The log marginal likelihood under G0 alone.
    log_m1 : float
        The estimated log marginal likelihood under the mixture.
    log_mcse : float
        The Monte Carlo standard error of `log_m1` and of `log_bf`.
    ess : float
        The effective sample size of the 100 independent runs.
    error : NGG
        The prior, with its defaults resolved.
    """

    log_m0: float
    log_m1: float
    log_mcse: float
    ess: float
    error: NGG

    @property
    def log_bf(self) -> float:
        """The natural logarithm of the Bayes factor."""
        return self.log_m0 - self.log_m1

    @property
    def log10_bf(self) -> float:
        """The base-10 logarithm of the Bayes factor."""
        return self.log_bf / math.log(10)

    @property
    def bf(self) -> float:
        """The Bayes factor, capped at exp(709) to avoid overflow."""
        return math.exp(min(self.log_bf, 709.0))

    @property
    def mcse(self) -> float:
        """The Monte Carlo standard error of `bf`."""
        return self.bf * self.log_mcse

    def __float__(self) -> float:
        return self.bf

    def __repr__(self) -> str:
        return (
            f"BayesFactor(bf={self.bf:.4g}, mcse={self.mcse:.2g}, log10_bf={self.log10_bf:.3f}, "
            f"log_m0={self.log_m0:.3f}, log_m1={self.log_m1:.3f}, ess={self.ess:.0f})"
        )


def bayes_factor(
    times: ArrayLike,
    error: NGG | None = None,
    *,
    particles: int | None = None,
    seed: int | None = None,
) -> BayesFactor:
    """Compute the Bayes factor of the prior marginal (m0) against its NGG mixture (m1).

    Under m0 the times are independent draws from the marginal distribution of G0. m1 is estimated
    by sequential importance sampling with resampling, in 100 independent runs.

    Parameters
    ----------
    times : array_like
        Between 2 and 2,000 positive, uncensored times, without covariates.
    error : NGG, optional
        The prior of the mixture. Unspecified parameters of G0 are fixed from the median and the
        standard deviation of the log times.
    particles : int, optional
        The total number of particles over all runs. The default is between 4,000 and 50,000, and
        is larger for fewer times.
    seed : int, optional
        The seed of the random number generator.

    Returns
    -------
    BayesFactor
        m0 / m1 and its Monte Carlo standard error. Small values favour the mixture.

    Raises
    ------
    DataError
        If `times` or `particles` is invalid, or all times are equal and `error` specifies neither
        `gamma1` nor `gamma2`.

    Warns
    -----
    ConvergenceWarning
        If the effective number of runs is below 10.

    Examples
    --------
    >>> error = NGG(sigma=0.25, eta=4.5, gamma1=0.1, gamma2=0.2)
    >>> round(bayes_factor([0.5, 0.6, 2, 2.2, 2.5, 9], error, seed=1).bf, 1)
    1.5
    """
    log_time = np.log(_validate_times(times))
    n = len(log_time)
    prior = _resolve_prior(require_ngg(error), log_time)
    base = build_base_measure(prior, prior.gamma1 or 0.0, prior.gamma2 or 0.0)
    rng = np.random.default_rng(seed)
    particles_per_run = _resolve_particles_per_run(particles, n)
    sigmas, log_prior = prior.compute_discount_prior()
    stratified_uniforms = (np.arange(_RUN_COUNT) + rng.random(_RUN_COUNT)) / _RUN_COUNT
    run_counts = np.bincount(
        np.searchsorted(np.cumsum(np.exp(log_prior))[:-1], stratified_uniforms)
    )
    log_estimates = []
    for sigma_index in np.flatnonzero(run_counts):
        new_cluster_weights = compute_new_cluster_weights(prior, sigmas[sigma_index], n)
        for _ in range(run_counts[sigma_index]):
            permuted_log_time = rng.permutation(log_time)
            log_estimates.append(
                estimate_log_marginal_likelihood(
                    base,
                    permuted_log_time,
                    sigmas[sigma_index],
                    new_cluster_weights,
                    particles_per_run,
                    rng,
                )
            )

    log_mean = float(logsumexp(log_estimates)) - math.log(_RUN_COUNT)
    relative_estimates = np.exp(np.array(log_estimates) - log_mean)
    ess = float(_RUN_COUNT / np.mean(relative_estimates**2))
    if ess < _MIN_EFFECTIVE_RUNS:
        warn(
            f"The Bayes factor has an effective sample size of {ess:.0f} of {_RUN_COUNT} runs, "
            "so mcse is likely to underestimate its error. "
            f"Try particles={10 * particles_per_run * _RUN_COUNT}, or a fixed sigma.",
            ConvergenceWarning,
        )
    log_m0 = BaseMarginal(*base[:3]).compute_log_density(log_time - base.log_gamma2).sum()
    log_jacobian = log_time.sum()
    log_mcse = float(relative_estimates.std(ddof=1)) / math.sqrt(_RUN_COUNT)
    return BayesFactor(
        float(log_m0 - log_jacobian), float(log_mean - log_jacobian), log_mcse, ess, prior
    )


def _validate_times(times: ArrayLike) -> FloatArray:
    values = np.asarray(times)
    if values.dtype.kind not in "iuf" or values.ndim != 1 or len(values) < 2:
        raise DataError(
            "times must be a numeric vector of at least 2 uncensored times without missing "
            f"values, such as data['time'], not {type(times).__name__} of shape "
            f"{values.shape} and dtype {values.dtype}."
        )
    if len(values) > MAX_TIMES:
        raise DataError(
            f"bayes_factor takes at most {MAX_TIMES:,} times, not {len(values):,}. "
            "Pass a random sample of them."
        )
    values = values.astype(np.float64)
    invalid_indices = np.flatnonzero(~((values > 1e-100) & (values < 1e100)))
    if len(invalid_indices):
        raise DataError(
            "times must be positive and finite, but the values at indices "
            f"{invalid_indices[:5].tolist()} are {values[invalid_indices[:5]].tolist()}. "
            f"Drop or correct them ({len(invalid_indices)} in total)."
        )
    return values


def _resolve_prior(error: NGG, log_time: FloatArray) -> NGG:
    prior = resolve_concentration(error, len(log_time))
    sd = float(log_time.std(ddof=1))
    if sd < 1e-6 and error.gamma1 is None and error.gamma2 is None:
        raise DataError(
            "All times are equal, so the scale of the prior is undefined. Set NGG(gamma1=)."
        )
    return resolve_base_measure(prior, float(np.median(log_time)), sd)


def _resolve_particles_per_run(particles: int | None, n: int) -> int:
    if particles is None:
        particles = min(max(500_000 // n, 4000), 50_000)
    particles_per_run = (
        validate_integer("particles", particles, _RUN_COUNT, error=DataError) // _RUN_COUNT
    )
    require_memory(64.0 * particles_per_run * (n + 1), "The Bayes factor", "Use fewer particles.")
    return particles_per_run
