"""The common base of ridge, lasso and elastic net, which penalise L1 and L2 norms."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.priors.base import (
    SHRINKAGE_OPTION_NAMES,
    OptionReader,
    PackedParameters,
    Shrinkage,
    TermLayout,
)
from bayessurv.records import record
from bayessurv.sampler.variance_updates import GAUSSIAN, INVERSE_GAMMA, LAPLACE

# By default, the prior variances of a term's columns sum to InvGamma(shape, scale).
_TOTAL_VARIANCE_SHAPE, _TOTAL_VARIANCE_SCALE = 2.0, 0.5


@record(None)
class NormPenalty(Shrinkage):
    """Density proportional to exp(-r |beta| / s - (1 - r) beta^2 / (2 s^2)), r = `get_l1_ratio()`.

    1 / s^2 is `precision_factor` times a Gamma(a, rate b) variable, which is lambda^2 unless a
    subclass overrides the conversions.
    """

    a: float | None = None
    b: float | None = None

    option_names: ClassVar[tuple[str, ...]] = ("a", "b", *SHRINKAGE_OPTION_NAMES)
    gamma_variable_name: ClassVar[str] = "lambda^2"
    precision_factor: ClassVar[float] = 1.0

    @abstractmethod
    def get_l1_ratio(self) -> float:
        """Return the weight of the L1 norm, from 0 to 1."""

    @classmethod
    def read_hyperparameters(cls, options: OptionReader) -> dict[str, Any]:
        a, b = options.get_pair("a", "b")
        return {"a": a, "b": b}

    def resolve_defaults(self, layout: TermLayout, effect_unit: float, event_count: float) -> Self:
        if self.a is not None and self.b is not None:
            return self
        group_sizes, size_indices = np.unique(
            np.bincount(layout.group_indices), return_inverse=True
        )
        variances = _compute_standard_variances(self.get_l1_ratio(), group_sizes)[size_indices]
        total_variance = layout.variable_counts @ variances
        rate = _TOTAL_VARIANCE_SCALE * effect_unit**2 / total_variance * self.precision_factor
        return replace(self, a=_TOTAL_VARIANCE_SHAPE, b=float(rate))

    def describe_hyperprior(self) -> str:
        return f"{self.gamma_variable_name} ~ Gamma({self.a:.3g}, rate {self.b:.3g})"

    def compute_base_precision(self, layout: TermLayout) -> FloatArray:
        """Return ones: the default `b` accounts for the group sizes instead."""
        return np.ones(len(layout.group_indices))

    def pack_parameters(self) -> PackedParameters:
        assert self.b is not None
        l1_ratio, b = self.get_l1_ratio(), self.b / self.precision_factor
        parameters = {"mixing": LAPLACE if l1_ratio else GAUSSIAN, "l1_ratio": l1_ratio}
        if self.shrinkage is not None:
            return parameters
        if self.adaptive or (self.group and not l1_ratio):
            return parameters | {"group_a": self.a, "group_b": b}
        return parameters | {"scale_prior": INVERSE_GAMMA, "a": self.a, "b": b}

    def convert_from_scale(self, scale: FloatArray) -> FloatArray:
        """Return lambda for each value of s."""
        return 1 / scale

    def build_path_grid(
        self, value_count: int, variable_count: int, event_count: float, column_sd: float
    ) -> FloatArray:
        min_scale = 0.1 / np.sqrt(max(event_count, variable_count))
        scales = np.geomspace(min_scale, 2 / np.sqrt(variable_count), value_count)
        return self.convert_from_scale(scales / column_sd)


def _compute_standard_variances(l1_ratio: float, group_sizes: IntArray) -> FloatArray:
    """Return a coefficient's prior variance at s = 1, for each of `group_sizes`."""
    if l1_ratio in (0.0, 1.0):
        return 1.0 + l1_ratio * group_sizes
    radius = np.geomspace(1e-8, 1e7, 20_000)[:, None]
    log_density = group_sizes * np.log(radius) - l1_ratio * radius - (1 - l1_ratio) * radius**2 / 2
    density = np.exp(log_density - log_density.max(axis=0))
    return np.asarray((density * radius**2).sum(axis=0) / density.sum(axis=0) / group_sizes)
