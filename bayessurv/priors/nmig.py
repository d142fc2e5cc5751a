"""The normal mixture of inverse gammas (NMIG) spike-and-slab prior, `nmig()`."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, logit

from bayessurv.arrays import FloatArray
from bayessurv.priors.base import (
    SHRINKAGE_OPTION_NAMES,
    OptionReader,
    PackedParameters,
    Shrinkage,
    TermLayout,
)
from bayessurv.priors.dense_variance import MIN_DENSE_VARIABLE_COUNT
from bayessurv.records import record
from bayessurv.sampler.variance_updates import SPIKE_AND_SLAB, PackedTerm, VarianceState

_HYPERPARAMETER_NAMES = ("v0", "v1", "a", "b", "aw", "bw")


@record("NMIG")
class NMIG(Shrinkage):
    """beta ~ Normal(0, variance v psi^2), v = v1 with probability omega and v0 otherwise.

    psi^2 ~ InvGamma(a, b) and omega ~ Beta(aw, bw). The shrinkage parameter is omega, which the
    sampler stores directly; `log_scale` stays 0. The default adds a `DenseVariance`.
    """

    v0: float | None = None
    v1: float | None = None
    a: float | None = None
    b: float | None = None
    aw: float | None = None
    bw: float | None = None

    option_names: ClassVar[tuple[str, ...]] = (*_HYPERPARAMETER_NAMES, *SHRINKAGE_OPTION_NAMES)
    has_inclusion_indicators: ClassVar[bool] = True
    parameter_name: ClassVar[str] = "omega"
    parameter_upper_bound: ClassVar[float] = 1.0
    parameter_range_description: ClassVar[str] = "between 0 and 1"
    parameter_increases_shrinkage: ClassVar[bool] = False

    def has_dense_component(self, layout: TermLayout) -> bool:
        variances = self.v0, self.v1, self.a, self.b
        is_default = all(value is None for value in (*variances, self.shrinkage))
        return is_default and layout.selectable_count >= MIN_DENSE_VARIABLE_COUNT

    @classmethod
    def read_hyperparameters(cls, options: OptionReader) -> dict[str, Any]:
        a, b = options.get_pair("a", "b")
        v1 = options.get_number("v1")
        v0 = options.get_number("v0", below=v1 or 1.0)
        aw, bw = options.get_number("aw"), options.get_number("bw")
        return {"v0": v0, "v1": v1, "a": a, "b": b, "aw": aw, "bw": bw}

    def resolve_defaults(self, layout: TermLayout, effect_unit: float, event_count: float) -> Self:
        # A wider slab excludes moderate effects, and credible intervals then undercover.
        shape, scale, expected_count = 5.0, 5.0, 20.0
        if self.has_dense_component(layout):
            # The dense component would absorb a few moderate effects that a wide slab fits poorly.
            # Among few variables, a narrow slab would include the null ones.
            shape, scale = 2.0, max(250.0 / layout.selectable_count**2, 0.25)
            # Among thousands of variables the data then hardly determine the number included,
            # whose autocorrelation time is proportional to its mean.
            expected_count = min(max(10_000 / layout.selectable_count, 4.0), expected_count)
        defaults: dict[str, Any] = {
            # With a constant v0, the spike variances of thousands of columns sum to a ridge prior.
            "v0": (self.v1 or 1.0) * min(2.5e-5, 0.003 / layout.selectable_count),
            "v1": 1.0,
            "a": shape,
            "b": scale * effect_unit**2,
            "aw": 1.0,
            "bw": max(1.0, layout.selectable_count / expected_count),
        }
        unset_defaults = {
            name: value for name, value in defaults.items() if getattr(self, name) is None
        }
        return replace(self, **unset_defaults)

    def describe_mixing_distribution(self) -> str:
        return (
            f"NMIG, v0 = {self.v0:.3g}, v1 = {self.v1:.3g}, "
            f"psi2 ~ InvGamma({self.a:.3g}, {self.b:.3g})"
        )

    def describe_hyperprior(self) -> str:
        return f"omega ~ Beta({self.aw:.3g}, {self.bw:.3g})"

    def pack_parameters(self) -> PackedParameters:
        variances = {"v0": self.v0, "v1": self.v1, "group_a": self.a, "group_b": self.b}
        # With `adaptive`, each coefficient's omega is marginalised to its prior mean.
        samples_omega = self.shrinkage is None and not self.adaptive
        hyperprior = {"aw": self.aw, "bw": self.bw} if samples_omega else {}
        return {"mixing": SPIKE_AND_SLAB} | variances | hyperprior

    def read_parameter(
        self, log_scale: FloatArray, omega: FloatArray, term_index: int
    ) -> FloatArray:
        return omega[..., term_index]

    def set_parameter(self, state: VarianceState, term_index: int, parameter: float) -> None:
        state.omega[term_index] = min(parameter, 1 - 1e-9)

    def initialise_state(
        self, state: VarianceState, term_index: int, term: PackedTerm, variance: float
    ) -> None:
        """Start with every coefficient in the spike."""
        assert self.aw is not None
        assert self.bw is not None
        groups = slice(term["group_start"], term["group_stop"])
        state.omega[term_index] = self.shrinkage or self.aw / (self.aw + self.bw)
        state.local_precision[groups], state.group_variance[groups] = (
            1 / term["v0"],
            term["group_b"] / term["group_a"],
        )

    def build_path_grid(
        self, value_count: int, variable_count: int, event_count: float, column_sd: float
    ) -> FloatArray:
        min_omega = min(0.001, 0.1 / variable_count)
        max_omega = np.clip(event_count / (10 * variable_count), 0.01, 0.9)
        return np.asarray(expit(np.linspace(logit(min_omega), logit(max_omega), value_count)))
