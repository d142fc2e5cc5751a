"""The interface of priors. Other packages use these classes and never test for a concrete prior.

A field that is None is a default, which `resolve_defaults` computes from the data. `effect_unit`
is the effect size that defaults treat as 1: a pilot estimate of the error's sd in AFT models.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.records import record
from bayessurv.sampler.variance_updates import INVERSE_GAMMA, PackedTerm, VarianceState

# Values by field name of `sampler.variance_updates.TERM_DTYPE`.
type PackedParameters = dict[str, Any]

# `scale` and `name` configure the term and are not fields of its prior.
SHRINKAGE_OPTION_NAMES = ("shrinkage", "adaptive", "group", "scale", "name")


class OptionReader(Protocol):
    """Validates and returns the keyword arguments of a prior's call in a formula."""

    def get_number(
        self, key: str, default: Any = None, above: float = 0.0, below: float = 1e150
    ) -> Any: ...

    def get_flag(self, key: str, default: bool) -> bool: ...

    def get_pair(self, first: str, second: str) -> tuple[Any, Any]: ...

    def make_error(self, key: str, kind: str) -> Exception: ...


class CoefficientPrior:
    """The prior of a linear term. Subclass `UnpenalisedPrior` or `Shrinkage`."""

    # The keywords that its call accepts, in the order that error messages list them.
    option_names: ClassVar[tuple[str, ...]] = ()
    # Whether the data must bound the coefficients, and `prior_only=True` is an error.
    is_improper: ClassVar[bool] = False
    # Whether it is the prior of terms that specify none.
    is_default: ClassVar[bool] = False
    # Whether the backend evaluates its density, on one pseudo-row per coefficient.
    needs_pseudo_rows: ClassVar[bool] = False
    # Whether the posterior has an `included` indicator per coefficient.
    has_inclusion_indicators: ClassVar[bool] = False
    # Whether a call with one integer column as its only argument encodes it as a factor.
    encodes_single_column_as_factor: ClassVar[bool] = False

    @classmethod
    def read_options(cls, options: OptionReader) -> Self:
        """Build the prior from the keywords of its call."""
        return cls()


class UnpenalisedPrior(CoefficientPrior, ABC):
    """A coefficient prior with no variance parameter to sample."""

    # Whether it acts on standardised coefficients, rather than on the columns' original scale.
    is_standardised: ClassVar[bool] = True

    def get_mean(self) -> float:
        """Return each coefficient's prior mean, which must be 0 if `is_standardised`."""
        return 0.0

    @abstractmethod
    def compute_precision(self, effect_unit: float) -> float:
        """Return the precision of each coefficient's normal prior, or 0 if there is none."""

    @abstractmethod
    def describe_prior(self, effect_unit: float) -> str:
        """Return the description that summaries print."""


class HierarchicalPrior(ABC):
    """A prior that is normal given variances, which `sampler.variance_updates` samples.

    Its parameter is the one that users read and initialise: tau^2, lambda or omega. The sampler
    stores `log_scale`, the log of the corresponding variance.
    """

    @abstractmethod
    def describe_prior(self) -> str:
        """Return the description that summaries print. Needs resolved defaults."""

    @abstractmethod
    def pack_parameters(self) -> PackedParameters:
        """Return the mixing distribution's code and hyperparameters. Needs resolved defaults."""

    @abstractmethod
    def convert_to_log_scale(self, parameter: float) -> float:
        """Return the `log_scale` that corresponds to `parameter`."""

    @abstractmethod
    def convert_from_log_scale(self, log_scale: FloatArray) -> FloatArray:
        """Invert `convert_to_log_scale`, elementwise."""

    def read_parameter(
        self, log_scale: FloatArray, omega: FloatArray, term_index: int
    ) -> FloatArray:
        """Return the parameter's draws, from sampler traces whose last axis is the term."""
        return self.convert_from_log_scale(log_scale[..., term_index])

    def set_parameter(self, state: VarianceState, term_index: int, parameter: float) -> None:
        """Write `parameter` to `state`."""
        state.log_scale[term_index] = self.convert_to_log_scale(parameter)

    def initialise_state(
        self, state: VarianceState, term_index: int, term: PackedTerm, variance: float
    ) -> None:
        """Write the initial variances of the packed `term`, near the estimate `variance`."""
        if term["group_a"]:
            groups = slice(term["group_start"], term["group_stop"])
            state.group_variance[groups] = (term["group_b"] + variance / 2) / (
                term["group_a"] + 0.5
            )
        elif term["scale_prior"] == INVERSE_GAMMA:
            state.log_scale[term_index] = np.log((term["b"] + variance / 2) / (term["a"] + 0.5))
        else:
            state.log_scale[term_index] = np.log(min(variance, term["b"]))


class VariancePrior(HierarchicalPrior):
    """The prior of the variance tau^2 of a smooth or random term.

    A `relative` prior is a default, stated in units of `effect_unit`.
    """

    relative: bool

    @abstractmethod
    def resolve_defaults(self, effect_unit: float) -> VariancePrior:
        """Return the equivalent prior that is not `relative`."""

    def convert_to_log_scale(self, parameter: float) -> float:
        return float(np.log(parameter))

    def convert_from_log_scale(self, log_scale: FloatArray) -> FloatArray:
        return np.exp(log_scale)


class TermLayout(NamedTuple):
    """How the columns of a shrinkage term share local variances.

    Column j belongs to the variance group `group_indices[j]`, and group k has `variable_counts[k]`
    variables. All columns of a factor are one variable, counted in the group of the first.
    `selectable_count` is the p of sparsity defaults: the number of groups if `group=True`,
    otherwise the number of variables.
    """

    term_name: str
    group_indices: IntArray
    variable_counts: FloatArray
    selectable_count: int


@record(None)
class Shrinkage(CoefficientPrior, HierarchicalPrior):
    """A coefficient prior with a shrinkage parameter, by default lambda = 1 / prior scale.

    `shrinkage` fixes the term's shrinkage parameter, `adaptive` estimates one per coefficient,
    and `group` lets the columns of one argument share a variance or an indicator.
    """

    shrinkage: float | None = None
    adaptive: bool = False
    group: bool = False

    option_names: ClassVar[tuple[str, ...]] = SHRINKAGE_OPTION_NAMES
    parameter_name: ClassVar[str] = "lambda"
    parameter_upper_bound: ClassVar[float] = 1e150
    parameter_range_description: ClassVar[str] = "above 0"
    parameter_increases_shrinkage: ClassVar[bool] = True

    def has_dense_component(self, layout: TermLayout) -> bool:
        """Whether a shared variance is added to each local one. Call before `resolve_defaults`."""
        return False

    @classmethod
    def read_options(cls, options: OptionReader) -> Self:
        shrinkage = options.get_number("shrinkage", below=cls.parameter_upper_bound)
        adaptive, group = options.get_flag("adaptive", False), options.get_flag("group", False)
        if shrinkage is not None and adaptive:
            raise options.make_error("adaptive", "False where shrinkage= is fixed")
        return cls(shrinkage, adaptive, group, **cls.read_hyperparameters(options))

    @classmethod
    @abstractmethod
    def read_hyperparameters(cls, options: OptionReader) -> dict[str, Any]:
        """Return the values of the fields that the subclass adds, by field name."""

    @abstractmethod
    def resolve_defaults(
        self, layout: TermLayout, effect_unit: float, event_count: float
    ) -> Shrinkage:
        """Return the prior with every default hyperparameter computed."""

    @abstractmethod
    def describe_mixing_distribution(self) -> str:
        """Return the prior's name, with the hyperparameters of its local variances."""

    @abstractmethod
    def describe_hyperprior(self) -> str:
        """Return the distribution of the shrinkage parameter when it is not fixed."""

    def describe_prior(self) -> str:
        if self.shrinkage is None:
            parameter = self.describe_hyperprior()
        else:
            parameter = f"{self.parameter_name} = {self.shrinkage:.3g}"
        prefix = "adaptive " * self.adaptive + "group " * self.group
        return f"{prefix}{self.describe_mixing_distribution()}, {parameter}"

    def build_layout(
        self, term_name: str, argument_indices: tuple[int, ...], variable_indices: tuple[int, ...]
    ) -> TermLayout:
        """Assign variance groups, given the argument and the variable of each column."""
        column_count = len(variable_indices)
        group_indices = np.array(argument_indices) if self.group else np.arange(column_count)
        starts_variable = np.diff(variable_indices, prepend=-1) != 0
        variable_counts = np.asarray(np.bincount(group_indices, starts_variable), float)
        selectable_count = len(variable_counts) if self.group else int(starts_variable.sum())
        return TermLayout(term_name, group_indices, variable_counts, selectable_count)

    def compute_base_precision(self, layout: TermLayout) -> FloatArray:
        """Return each column's precision when all its variances are 1.

        A group's variance is that of its total effect, so its size does not affect its inclusion.
        """
        if self.group:
            return layout.variable_counts[layout.group_indices]
        return np.ones(len(layout.group_indices))

    def compute_fixed_precision(self, base_precision: FloatArray) -> FloatArray | float:
        """Return the constant that is added to each column's precision."""
        return 0.0

    def convert_to_log_scale(self, parameter: float) -> float:
        return float(-2 * np.log(parameter))

    def convert_from_log_scale(self, log_scale: FloatArray) -> FloatArray:
        return np.exp(-log_scale / 2)

    def initialise_state(
        self, state: VarianceState, term_index: int, term: PackedTerm, variance: float
    ) -> None:
        if self.shrinkage is None:
            super().initialise_state(state, term_index, term, variance)
        else:
            self.set_parameter(state, term_index, self.shrinkage)

    @abstractmethod
    def build_path_grid(
        self, value_count: int, variable_count: int, event_count: float, column_sd: float
    ) -> FloatArray:
        """Return `value_count` parameter values, from strong to weak shrinkage.

        `column_sd` is the root mean variance of the columns with `scale=False`, otherwise 1.
        """
