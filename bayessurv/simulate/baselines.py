"""Baseline distributions: those of the survival time at a predictor of zero."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayessurv.arrays import FloatArray
from bayessurv.numerics.root_finding import invert_by_bisection

Curve = Callable[[FloatArray], FloatArray]


def invert_increasing_function(function: Curve, values: ArrayLike) -> FloatArray:
    """Return the positive times at which an increasing `function` reaches `values`.

    The method is bisection on the log time.
    """
    target = np.asarray(values, dtype=float)
    log_time = invert_by_bisection(
        lambda x: function(np.exp(x)), target, radius=256.0, tolerance=1e-13
    )
    return np.asarray(np.exp(log_time))


@dataclass(frozen=True)
class MixtureBaseline:
    """An AFT baseline: a mixture of `scipy.stats` distributions, each (weight, name, arguments)."""

    components: tuple[tuple[float, str, tuple[float, ...]], ...]

    def _evaluate_mixture(self, method: str, times: ArrayLike) -> FloatArray:
        from scipy import stats

        terms: list[Any] = [
            weight * getattr(getattr(stats, name), method)(times, *arguments)
            for weight, name, arguments in self.components
        ]
        return np.asarray(sum(terms), dtype=float)

    def compute_survival(self, times: ArrayLike) -> FloatArray:
        return self._evaluate_mixture("sf", times)

    def compute_density(self, times: ArrayLike) -> FloatArray:
        return self._evaluate_mixture("pdf", times)

    def compute_quantile(self, probabilities: ArrayLike) -> FloatArray:
        return invert_increasing_function(
            lambda times: self._evaluate_mixture("cdf", times), probabilities
        )

    def draw_times(self, rng: np.random.Generator, eta: FloatArray) -> FloatArray:
        from scipy import stats

        component_index = rng.choice(
            len(self.components), len(eta), p=[component[0] for component in self.components]
        )
        draws = [
            getattr(stats, name).rvs(*arguments, size=len(eta), random_state=rng)
            for _, name, arguments in self.components
        ]
        return np.asarray(np.exp(eta) * np.choose(component_index, draws))


@dataclass(frozen=True)
class HazardBaseline:
    """A Cox baseline, defined by its hazard and cumulative hazard functions."""

    hazard: Curve
    cumulative_hazard: Curve

    def compute_survival(self, times: ArrayLike) -> FloatArray:
        return np.exp(-self.cumulative_hazard(np.asarray(times, dtype=float)))

    def compute_density(self, times: ArrayLike) -> FloatArray:
        return self.hazard(np.asarray(times, dtype=float)) * self.compute_survival(times)

    def draw_times(self, rng: np.random.Generator, eta: FloatArray) -> FloatArray:
        return invert_increasing_function(self.cumulative_hazard, rng.exponential(np.exp(-eta)))


def _build_lognormal_mixture(*components: tuple[float, float, float]) -> MixtureBaseline:
    """Build a mixture from the weight, mean and sd of each normal component of the log time."""
    return MixtureBaseline(
        tuple((weight, "lognorm", (sd, 0, np.exp(mean))) for weight, mean, sd in components)
    )


# Konrath (2013) prints mu = 3 and "variance 3.5", but its stated moments require -3 and sd 3.5.
BED = {
    # The log time is Gumbel(-3, 1.5).
    1: MixtureBaseline(((1.0, "invweibull", (1 / 1.5, 0, np.exp(-3))),)),
    2: _build_lognormal_mixture((0.75, -3, 1), (0.25, 2, 1)),
    3: _build_lognormal_mixture((0.4, -3, 1), (0.6, 0, 3.5)),
    4: _build_lognormal_mixture((0.5, 0, 1), (0.5, 0, 3.5)),
}
THREE_GAMMAS = MixtureBaseline(
    ((0.2, "gamma", (40, 0, 1 / 20)), (0.6, "gamma", (6, 0, 1)), (0.2, "gamma", (200, 0, 1 / 20)))
)

CONSTANT = HazardBaseline(np.ones_like, lambda t: t)
LINEAR = HazardBaseline(lambda t: 0.25 + 2 * t, lambda t: 0.25 * t + t**2)
BATHTUB = HazardBaseline(
    lambda t: 0.75 * (np.cos(np.minimum(t, 2 * np.pi)) + 1.5),
    lambda t: 0.75 * (np.where(t < 2 * np.pi, np.sin(t), t - 2 * np.pi) + 1.5 * t),
)
