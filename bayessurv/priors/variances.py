"""Priors of the variance tau^2 of a smooth or random term."""

from bayessurv.priors.base import PackedParameters, VariancePrior
from bayessurv.records import record
from bayessurv.sampler.variance_updates import GAUSSIAN, HALF_NORMAL, INVERSE_GAMMA


@record("InverseGamma")
class InverseGamma(VariancePrior):
    """tau^2 ~ InvGamma(a, b)."""

    a: float
    b: float
    relative: bool = False

    def resolve_defaults(self, effect_unit: float) -> InverseGamma:
        return InverseGamma(self.a, self.b * effect_unit**2) if self.relative else self

    def describe_prior(self) -> str:
        return f"tau2 ~ InvGamma({self.a:.3g}, {self.b:.3g})"

    def pack_parameters(self) -> PackedParameters:
        return {"mixing": GAUSSIAN, "scale_prior": INVERSE_GAMMA, "a": self.a, "b": self.b}


@record("HalfNormal")
class HalfNormal(VariancePrior):
    """tau ~ |Normal(0, sd)|."""

    sd: float
    relative: bool = False

    def resolve_defaults(self, effect_unit: float) -> HalfNormal:
        return HalfNormal(self.sd * effect_unit) if self.relative else self

    def describe_prior(self) -> str:
        return f"sd ~ HalfNormal({self.sd:.3g})"

    def pack_parameters(self) -> PackedParameters:
        return {"mixing": GAUSSIAN, "scale_prior": HALF_NORMAL, "b": self.sd**2}
