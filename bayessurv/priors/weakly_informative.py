"""The default prior of terms that specify none."""

from typing import ClassVar

from bayessurv.priors.base import UnpenalisedPrior
from bayessurv.records import record

WEAKLY_INFORMATIVE_SD = 2.5


@record("Weak")
class WeaklyInformativeNormal(UnpenalisedPrior):
    """Normal(0, WEAKLY_INFORMATIVE_SD) per sd of a numeric column, or for a 0/1 contrast."""

    is_default: ClassVar[bool] = True

    def compute_precision(self, effect_unit: float) -> float:
        return (WEAKLY_INFORMATIVE_SD * effect_unit) ** -2

    def describe_prior(self, effect_unit: float) -> str:
        sd = WEAKLY_INFORMATIVE_SD * effect_unit
        return f"Normal(0, {sd:.3g}) for one sd, or for a 0/1 contrast"
