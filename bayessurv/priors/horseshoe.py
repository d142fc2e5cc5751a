"""The regularised horseshoe prior of Piironen and Vehtari (2017), `horseshoe()`."""

from typing import Any, ClassVar

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.errors import FormulaError
from bayessurv.priors.base import (
    SHRINKAGE_OPTION_NAMES,
    OptionReader,
    PackedParameters,
    Shrinkage,
    TermLayout,
)
from bayessurv.priors.dense_variance import MIN_DENSE_VARIABLE_COUNT
from bayessurv.records import record
from bayessurv.sampler.variance_updates import HALF_CAUCHY, HORSESHOE

_DEFAULT_SLAB_SD = 1.0  # a wider slab leaves a dense signal nearly unbounded when p is near n


@record("Horseshoe")
class Horseshoe(Shrinkage):
    """beta is normal with precision 1 / (tau^2 local^2) + 1 / slab^2.

    `local` is half-Cauchy, the scale of tau follows from `expected` nonzero effects, and the
    shrinkage parameter is lambda = 1 / tau. The default adds a `DenseVariance`.
    """

    expected: float | None = None
    slab: float | None = None

    option_names: ClassVar[tuple[str, ...]] = (
        "expected",
        "slab",
        *(name for name in SHRINKAGE_OPTION_NAMES if name != "adaptive"),
    )

    def has_dense_component(self, layout: TermLayout) -> bool:
        is_default = all(value is None for value in (self.expected, self.slab, self.shrinkage))
        return is_default and layout.selectable_count >= MIN_DENSE_VARIABLE_COUNT

    @classmethod
    def read_hyperparameters(cls, options: OptionReader) -> dict[str, Any]:
        return {"expected": options.get_number("expected"), "slab": options.get_number("slab")}

    def resolve_defaults(
        self, layout: TermLayout, effect_unit: float, event_count: float
    ) -> ResolvedHorseshoe:
        p = layout.selectable_count
        expected = min(max(p / 10, 1.0), 10.0, p / 2) if self.expected is None else self.expected
        if expected >= p:
            raise FormulaError(
                f"{layout.term_name}: expected={expected:g}, the number of nonzero effects, must "
                f"be less than the term's {p} columns."
            )
        scale = expected / (p - expected) * effect_unit / np.sqrt(event_count)
        slab = _DEFAULT_SLAB_SD * effect_unit if self.slab is None else self.slab
        return ResolvedHorseshoe(self.shrinkage, False, self.group, expected, slab, float(scale))

    def get_global_scale(self) -> float:
        """Return the scale of the half-Cauchy prior of tau, which depends on the data."""
        raise TypeError("Horseshoe has no global scale before resolve_defaults() is called.")

    def describe_mixing_distribution(self) -> str:
        return f"horseshoe, {self.expected:.3g} expected, slab {self.slab:.3g}"

    def describe_hyperprior(self) -> str:
        return f"1 / lambda ~ HalfCauchy({self.get_global_scale():.3g})"

    def compute_fixed_precision(self, base_precision: FloatArray) -> FloatArray:
        assert self.slab is not None
        return base_precision / self.slab**2

    def pack_parameters(self) -> PackedParameters:
        if self.shrinkage is not None:
            return {"mixing": HORSESHOE}
        return {"mixing": HORSESHOE, "scale_prior": HALF_CAUCHY, "b": self.get_global_scale() ** 2}

    def build_path_grid(
        self, value_count: int, variable_count: int, event_count: float, column_sd: float
    ) -> FloatArray:
        min_tau = 0.1 / variable_count / np.sqrt(event_count)
        max_tau = min(1.0, np.sqrt(event_count) / (4 * variable_count))
        return np.asarray(1 / (np.geomspace(min_tau, max_tau, value_count) / column_sd))


@record(None)
class ResolvedHorseshoe(Horseshoe):
    """tau ~ HalfCauchy(scale). A subclass, because the saved record has no `scale` key."""

    scale: float = 1.0

    def get_global_scale(self) -> float:
        return self.scale
