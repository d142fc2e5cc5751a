"""The gamma prior that `NGG(alpha_prior=)` substitutes for the default. It has no formula call."""

from typing import ClassVar

from bayessurv.priors.base import UnpenalisedPrior
from bayessurv.records import record


@record("GammaRatio")
class GammaRatio(UnpenalisedPrior):
    """exp(-beta) ~ Gamma(a, rate b) on the column's original scale. Only `baftgg` supports it."""

    a: float
    b: float

    needs_pseudo_rows: ClassVar[bool] = True

    def compute_precision(self, effect_unit: float) -> float:
        return 0.0

    def describe_prior(self, effect_unit: float) -> str:
        return f"exp(-beta) ~ Gamma({self.a:.3g}, rate {self.b:.3g})"
