"""The flat prior, `flat()`."""

from typing import ClassVar

from bayessurv.priors.base import UnpenalisedPrior
from bayessurv.records import record


@record("Flat")
class Flat(UnpenalisedPrior):
    """The improper uniform prior."""

    is_improper: ClassVar[bool] = True

    def compute_precision(self, effect_unit: float) -> float:
        return 0.0

    def describe_prior(self, effect_unit: float) -> str:
        return "flat"
