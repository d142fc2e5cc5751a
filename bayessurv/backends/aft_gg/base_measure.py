"""The base measure G0 of an NGG prior, and the prior marginal distribution F0 of the error V."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import betainc, betaincc, betaln, expit, logsumexp

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.options import NGG
from bayessurv.errors import DataError

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

_MIN_PROBABILITY = 1e-300
_MAX_ABS_LOG = 600.0  # bound on |u| and on the negative log of a quadrature node
_MAX_ABS_LOG_GAMMA2 = 230.0  # NGG restricts gamma2 to between 1e-100 and 1e100
_GAMMA1_RANGE = (1e-9, 1e4)

BaseRates = tuple[tuple[float, float], ...]


@dataclass(frozen=True, slots=True)
class BaseMarginal:
    """The distribution of u = log(V / gamma2) when the shape a and rate b are drawn from G0.

    Given a, V / (V + gamma2) is Beta(a, omega2). The expectation over a has a closed form if
    `omega2` is 1, and is otherwise interpolated in a table computed by quadrature.
    """

    omega1: float
    omega2: float
    gamma1: float

    def compute_log_odds(self, u: FloatArray) -> FloatArray:
        """Return log(F0 / (1 - F0)) at `u`, which determines both tails accurately."""
        if self.omega2 != 1:
            return np.asarray(
                build_marginal_splines(self)[0](np.clip(u, -_MAX_ABS_LOG, _MAX_ABS_LOG))
            )
        log_cdf = -self.omega1 * np.log1p(np.logaddexp(0.0, -u) / self.gamma1)
        with np.errstate(divide="ignore"):
            return np.asarray(log_cdf - np.log(-np.expm1(log_cdf)))

    def compute_log_density(self, u: FloatArray) -> FloatArray:
        if self.omega2 != 1:
            return np.asarray(
                build_marginal_splines(self)[1](np.clip(u, -_MAX_ABS_LOG, _MAX_ABS_LOG))
            )
        log1p_ratio = np.logaddexp(0.0, -u)
        log_denominator = (self.omega1 + 1) * np.log1p(log1p_ratio / self.gamma1)
        return np.asarray(math.log(self.omega1 / self.gamma1) - log_denominator - log1p_ratio - u)

    def integrate(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log odds and the log density at the vector `u`, by quadrature over log a."""
        omega1, omega2 = self.omega1, self.omega2
        peak_width = 1 / math.sqrt(1 + omega1 + omega2)
        min_y = math.log(omega1) - 30 / omega1 - 8 / math.sqrt(omega1)
        y = np.arange(
            max(min_y, -_MAX_ABS_LOG), math.log(3 * (omega1 + omega2) + 40), 0.6 * peak_width
        )
        # Only small shapes contribute at small v, so the nodes are scaled down with v.
        log1p_ratio = np.logaddexp(0.0, -u)[:, None]
        a = np.exp(y) / (self.gamma1 + log1p_ratio)
        log_weight = omega1 * np.log(a * self.gamma1) - a * self.gamma1 - math.lgamma(omega1)
        log_weight += math.log(0.6 * peak_width)
        log_kernel = -a * log1p_ratio - omega2 * (log1p_ratio + u[:, None]) - betaln(a, omega2)
        # The CDF at u is small wherever the nodes do not cover the prior, and vice versa.
        cdf = (np.exp(log_weight) * _compute_beta_cdf(a, omega2, u)).sum(axis=1)
        survival = (np.exp(log_weight) * _compute_beta_cdf(omega2, a, -u)).sum(axis=1)
        survival = np.where(cdf < 0.99, 1 - cdf, survival)
        log_odds = np.log(np.maximum(cdf, _MIN_PROBABILITY)) - np.log(
            np.maximum(survival, _MIN_PROBABILITY)
        )
        return log_odds, np.asarray(logsumexp(log_weight + log_kernel, axis=1))

    def compute_log_median(self) -> float:
        """Return the median of u, which is log(median(V) / gamma2)."""
        from scipy.optimize import brentq

        if self.omega2 == 1:
            log1p_ratio = self.gamma1 * math.expm1(math.log(2) / self.omega1)
            return -log1p_ratio - math.log(-math.expm1(-log1p_ratio))
        min_log_odds, max_log_odds = (
            self._integrate_log_odds(limit) for limit in (-_MAX_ABS_LOG, _MAX_ABS_LOG)
        )
        if min_log_odds > 0 or max_log_odds < 0:
            return math.copysign(_MAX_ABS_LOG, -min_log_odds)
        return float(brentq(self._integrate_log_odds, -_MAX_ABS_LOG, _MAX_ABS_LOG, xtol=1e-12))

    def _integrate_log_odds(self, u: float) -> float:
        return float(self.integrate(np.array([u]))[0][0])


def _compute_beta_cdf(a: FloatArray | float, b: FloatArray | float, u: FloatArray) -> FloatArray:
    """Return P(Beta(a, b) < expit(u)), with one row per element of `u`.

    For large `u`, expit(u) rounds to 1, so the complementary function is used at expit(-u).
    """
    a, b = np.broadcast_arrays(a, b)
    cdf, is_direct = np.empty(a.shape), u < 15
    cdf[is_direct] = betainc(a[is_direct], b[is_direct], expit(u[is_direct, None]))
    cdf[~is_direct] = betaincc(b[~is_direct], a[~is_direct], expit(-u[~is_direct, None]))
    return cdf


@lru_cache(maxsize=64)
def build_marginal_splines(marginal: BaseMarginal) -> tuple[PPoly, PPoly]:
    """Return cubic splines of the log odds and the log density, on the same knots."""
    from scipy.interpolate import CubicSpline

    centre = marginal.compute_log_median()
    scale = min(1.0, math.sqrt(1 / marginal.omega1 + 1 / marginal.omega2))
    grid_limits = np.arcsinh((np.array([-_MAX_ABS_LOG - 1, _MAX_ABS_LOG + 1]) - centre) / scale)
    u = centre + scale * np.sinh(np.linspace(grid_limits[0], grid_limits[1], 500))
    if marginal.omega2 == 1:
        log_odds, log_density = marginal.compute_log_odds(u), marginal.compute_log_density(u)
    else:
        log_odds, log_density = marginal.integrate(u)
    return CubicSpline(u, log_odds), CubicSpline(u, log_density)


def resolve_base_measure(prior: NGG, log_median: float, sd: float) -> NGG:
    """Return `prior` with `gamma1` and `gamma2` resolved.

    `log_median` and `sd` are pilot estimates for log V. They determine the rates that the user did
    not specify: the kernels are a priori somewhat narrower than the error distribution, and F0 has
    the pilot's median.
    """
    omega1, omega2 = prior.omega
    gamma1, gamma2 = prior.gamma1, prior.gamma2
    log_target = log_median if prior.median is None else math.log(prior.median)

    def compute_log_gamma2(gamma1: float) -> float:
        if prior.mean is not None:
            return math.log(prior.mean * (omega2 - 1) * gamma1 / omega1)
        return log_target - BaseMarginal(omega1, omega2, gamma1).compute_log_median()

    if gamma2 is None:
        if prior.mean is None and abs(log_target) > _MAX_ABS_LOG_GAMMA2:
            hint = "Change the unit of the times."
            if not prior.center:
                hint = "With center=False, G0 applies at covariates of 0. Centre the covariates."
            raise DataError(
                f"NGG: times of about 1e{log_target / math.log(10):.0f} are out of range. {hint}"
            )
        gamma1 = gamma1 or omega1 * sd**2 / 2
        gamma2 = math.exp(
            np.clip(compute_log_gamma2(gamma1), -_MAX_ABS_LOG_GAMMA2, _MAX_ABS_LOG_GAMMA2)
        )
    elif gamma1 is None:
        from scipy.optimize import brentq

        low, high = np.log(_GAMMA1_RANGE)
        requested_log_gamma2 = math.log(gamma2)
        if (
            not compute_log_gamma2(math.exp(low))
            < requested_log_gamma2
            < compute_log_gamma2(math.exp(high))
        ):
            raise DataError(
                f"NGG: gamma2={gamma2:g} is incompatible with times of about "
                f"{prior.mean or math.exp(log_target):.3g}. gamma2 has the unit of the times. "
                "Omit it to derive it from the data."
            )
        gamma1 = math.exp(
            brentq(
                lambda y: compute_log_gamma2(math.exp(y)) - requested_log_gamma2,
                low,
                high,
                xtol=1e-13,
            )
        )
    return replace(prior, gamma1=gamma1, gamma2=gamma2, median=None, mean=None)


def build_base_rate_grid(
    prior: NGG, log_median: float, sd: float, min_variance: float
) -> BaseRates:
    """Return the support of (gamma1, gamma2), a single pair if `prior` specifies either rate.

    Otherwise the kernel width is random, since no single width suits both a smooth error and one
    with sharp modes. gamma1 / omega1, the variance of log V under a typical kernel, decreases from
    `sd`^2 to `min_variance`, and at least by half. The median or mean of F0 is constant.
    """
    candidates = [prior]
    if prior.gamma1 is None and prior.gamma2 is None:
        step_count = max(round(2 * math.log2(sd**2 / min_variance)), 2)
        variances = sd**2 * 0.5 ** (np.arange(step_count + 1) / 2)
        candidates = [replace(prior, gamma1=prior.omega[0] * variance) for variance in variances]
    resolved_priors = (resolve_base_measure(candidate, log_median, sd) for candidate in candidates)
    return tuple(
        (float(resolved.gamma1 or 0), float(resolved.gamma2 or 0)) for resolved in resolved_priors
    )


def compute_base_log_prior(base_rates: BaseRates) -> FloatArray:
    """Return the log prior probability of each (gamma1, gamma2) in `base_rates`.

    The probability is proportional to gamma1, so narrow kernels require support from the data.
    """
    gamma1 = np.array(base_rates)[:, 0]
    return np.asarray(np.log(gamma1 / gamma1.sum()))
