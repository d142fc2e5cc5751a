"""The elastic net prior, `enet()`."""

from typing import Any, ClassVar

from bayessurv.priors.base import SHRINKAGE_OPTION_NAMES, OptionReader
from bayessurv.priors.norm_penalty import NormPenalty
from bayessurv.records import record


@record("ElasticNet")
class ElasticNet(NormPenalty):
    """Density proportional to exp(-r lambda |beta| - (1 - r) lambda^2 beta^2 / 2).

    r is `l1_ratio`, and lambda^2 ~ Gamma(a, rate b).
    """

    l1_ratio: float = 0.5

    option_names: ClassVar[tuple[str, ...]] = ("a", "b", "l1_ratio", *SHRINKAGE_OPTION_NAMES)

    @classmethod
    def read_hyperparameters(cls, options: OptionReader) -> dict[str, Any]:
        hyperparameters = super().read_hyperparameters(options)
        return hyperparameters | {"l1_ratio": options.get_number("l1_ratio", 0.5, below=1.0)}

    def get_l1_ratio(self) -> float:
        return self.l1_ratio

    def describe_mixing_distribution(self) -> str:
        return f"elastic net, l1_ratio {self.l1_ratio:.3g}"
