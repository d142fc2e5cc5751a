"""The prior of the dense component of the default `nmig()` and `horseshoe()`.

A sparse prior alone reads the absence of large effects as the absence of any, so its intervals
undercover when many effects are modest. A variance that all coefficients share accounts for those.
"""

import math

from bayessurv.priors.base import PackedParameters
from bayessurv.priors.variances import InverseGamma
from bayessurv.records import record
from bayessurv.sampler.variance_updates import DENSE, PackedTerm, VarianceState

# With fewer variables, the sparse component can hold all of them.
MIN_DENSE_VARIABLE_COUNT = 11
# The shape is 1 at this variable count. A larger shape favours the sparse component, which keeps
# selection informative among few variables, where the two components fit equally well.
_UNIT_SHAPE_VARIABLE_COUNT, _MIN_SHAPE = 35, 0.25
# With far more variables than events the data hardly bound the variance, and a vague prior would
# make it mix slowly.
_UNIT_SHAPE_VARIABLES_PER_EVENT, _MAX_WIDE_SHAPE = 20, 2.0
# The range of the variance, relative to a coefficient's sampling variance, 1 / event_count. The
# data cannot exclude a smaller one, and larger effects are detectable singly.
_MIN_RELATIVE_VARIANCE, _MAX_RELATIVE_VARIANCE = 0.2, 6.0
# The range of the sum over the variables, which applies when they outnumber the events.
_MIN_TOTAL_VARIANCE, _MAX_TOTAL_VARIANCE = 0.25, 3.0


@record(None)
class DenseVariance(InverseGamma):
    """The variance d has density InvGamma(d; a, b) exp(-(d / cutoff)^2) / (1 + (d / taper)^2)."""

    taper: float = 1.0
    cutoff: float = 1.0

    def describe_prior(self) -> str:
        return f"dense variance ~ tapered InvGamma({self.a:.3g}, {self.b:.3g})"

    def pack_parameters(self) -> PackedParameters:
        tail = {"taper": self.taper, "cutoff": self.cutoff}
        return super().pack_parameters() | {"mixing": DENSE} | tail

    def initialise_state(
        self, state: VarianceState, term_index: int, term: PackedTerm, variance: float
    ) -> None:
        """Start below the prior's range, so that the sparse component takes large effects first.

        Otherwise the dense component can interpolate the times of an AFT model in warm-up.
        """
        state.log_scale[term_index] = math.log(0.1 * self.b / max(self.a, 1.0))


def build_dense_variance(
    variable_count: int, effect_unit: float, event_count: float
) -> DenseVariance:
    """Return the default prior of the dense variance of a term with `variable_count` variables."""
    wide_shape = min(
        variable_count / event_count / _UNIT_SHAPE_VARIABLES_PER_EVENT, _MAX_WIDE_SHAPE
    )
    shape = max((_UNIT_SHAPE_VARIABLE_COUNT / variable_count) ** 3, wide_shape, _MIN_SHAPE)
    per_event, per_variable = effect_unit**2 / event_count, effect_unit**2 / variable_count
    scale = min(
        max(shape, 1.0) * _MIN_RELATIVE_VARIANCE * per_event,
        max(shape, 0.5) * _MIN_TOTAL_VARIANCE * per_variable,
    )
    return DenseVariance(
        shape,
        scale,
        taper=_MAX_TOTAL_VARIANCE * per_variable,
        cutoff=_MAX_RELATIVE_VARIANCE * per_event,
    )
