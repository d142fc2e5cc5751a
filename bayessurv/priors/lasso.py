"""The Bayesian lasso prior, `lasso()`."""

from bayessurv.priors.norm_penalty import NormPenalty
from bayessurv.records import record


@record("Lasso")
class Lasso(NormPenalty):
    """beta ~ Laplace(rate lambda), lambda^2 ~ Gamma(a, rate b)."""

    def get_l1_ratio(self) -> float:
        return 1.0

    def describe_mixing_distribution(self) -> str:
        return "lasso"
