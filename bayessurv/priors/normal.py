"""The informative normal prior, `normal()`."""

import math
from typing import ClassVar, Self

from bayessurv.priors.base import OptionReader, UnpenalisedPrior
from bayessurv.records import record


@record("Normal")
class Normal(UnpenalisedPrior):
    """beta ~ Normal(mean, sd) on the column's original scale."""

    mean: float = 0.0
    sd: float = 1.0

    option_names: ClassVar[tuple[str, ...]] = ("mean", "sd")
    is_standardised: ClassVar[bool] = False

    @classmethod
    def read_options(cls, options: OptionReader) -> Self:
        return cls(options.get_number("mean", 0.0, -math.inf), options.get_number("sd", 1.0))

    def get_mean(self) -> float:
        return self.mean

    def compute_precision(self, effect_unit: float) -> float:
        return self.sd**-2

    def describe_prior(self, effect_unit: float) -> str:
        return f"Normal({self.mean:.3g}, {self.sd:.3g})"
