"""The abstract base classes of linear and smooth terms.

A `frame` is the output of `Design.read_frame`: validated columns under their original names, with a
reset index. Terms are records, so fitting and prediction share one method and a saved fit needs no
training data.
"""

from abc import ABC, abstractmethod
from dataclasses import fields
from typing import Literal, NamedTuple

import pandas as pd
from scipy.sparse import csr_array

from bayessurv.arrays import FloatArray
from bayessurv.data.spatial_maps import SpatialMap
from bayessurv.data.training_data import TrainingData
from bayessurv.data.variables import Variable
from bayessurv.priors.base import CoefficientPrior, VariancePrior
from bayessurv.records import record
from bayessurv.terms.redaction import TimeRounder

type EffectKind = Literal["curve", "surface", "levels", "map"]


@record(
    None, argument_indices="argument", variable_indices="variable", reference_indices="reference"
)
class LinearTerm(ABC):
    """Design columns whose coefficients appear in `beta` and share one prior.

    Attributes
    ----------
    name
        The label of the term's shrinkage parameter.
    argument_indices
        For each column, the index of the call argument (a column, a factor or a range) that
        produced it. Indices start at 0 and are non-decreasing.
    variable_indices
        For each column, its index among the prior's p variables, in the same form. All indicator
        columns of a factor share one index.
    reference_indices
        For each column, the index within the term of the column that its ratio is reported against
        (the first level of a factor in a shrinkage term), or -1.
    """

    name: str
    labels: tuple[str, ...]
    prior: CoefficientPrior
    argument_indices: tuple[int, ...]
    variable_indices: tuple[int, ...]
    reference_indices: tuple[int, ...]

    @abstractmethod
    def build_matrix(self, frame: pd.DataFrame) -> FloatArray:
        """Return the uncentred (rows, labels) columns on the original scale. May be a view."""

    @abstractmethod
    def build_standardising_transform(self, frame: pd.DataFrame, matrix: FloatArray) -> csr_array:
        """Return the square T with beta = T @ u, where the prior acts on each u independently.

        `frame` holds the training rows, and `matrix` their columns, in which interactions may be
        centred. T is diagonal with entries 1 / scale, except that an unpenalised interaction or
        power is first orthogonalised against its lower-order terms.
        """


class PenaltyStructure(NamedTuple):
    """The constrained weights of a smooth term, as `null_basis @ c + penalised_basis @ u`.

    Each c has the prior of an unpenalised term. u[j] has precision sum_k penalty[j, k] / tau2[k];
    with one variance, `penalty` is a column of ones. On the training rows, `penalised_basis` is
    orthogonal to `null_basis`.
    """

    null_basis: FloatArray
    penalised_basis: FloatArray
    penalty: FloatArray


@record(None)
class SmoothTerm(ABC):
    """A term with basis weights and one variance for each of `variance_labels`.

    `name` is the term as written in the formula. `label` selects it in `effect`: its column name,
    or the full term if two terms share a column. The non-abstract members default to a curve in one
    covariate.
    """

    name: str
    label: str
    variance_labels: tuple[str, ...]
    prior: VariancePrior

    @property
    @abstractmethod
    def weight_count(self) -> int:
        """The number of basis weights."""

    @abstractmethod
    def build_matrix(self, frame: pd.DataFrame) -> csr_array:
        """Return the (rows, weight_count) basis B, so that the term adds `B @ weights` to eta."""

    @abstractmethod
    def build_penalty_structure(self, frame: pd.DataFrame) -> PenaltyStructure | None:
        """Return the penalty structure on the training rows; None for independent weights."""

    @abstractmethod
    def build_effect_grid(self) -> pd.DataFrame:
        """Return the default evaluation points of `effect`, with one column for each input."""

    @abstractmethod
    def build_effect_basis(self, points: pd.DataFrame) -> csr_array:
        """Return the basis of the effect at `points`, which has the columns of the effect grid."""

    @property
    def is_time_varying(self) -> bool:
        """Whether the term is a coefficient that is a function of time."""
        return False

    @property
    def effect_kind(self) -> EffectKind:
        """The type of plot that displays the term's effect."""
        return "curve"

    @property
    def input_variables(self) -> tuple[Variable, ...]:
        """The variables in the record's fields, in field order."""
        values = (getattr(self, field.name) for field in fields(self))
        items = (item for value in values for item in (value if type(value) is tuple else [value]))
        return tuple(item for item in items if isinstance(item, Variable))

    @property
    def fixed_level_factors(self) -> tuple[Variable, ...]:
        """The factors for which cross-validation excludes rows with an unseen level."""
        return tuple(variable for variable in self.input_variables if variable.levels is not None)

    @property
    def aliases(self) -> tuple[str, ...]:
        """The names that select the term in `effect`, if no `label` or `name` matches."""
        return tuple(variable.label for variable in self.input_variables[:1])

    @property
    def axis_variable(self) -> Variable | None:
        """The covariate on a curve's x-axis; None for a curve in time and for other effects."""
        if self.effect_kind != "curve" or self.is_time_varying:
            return None
        return next(iter(self.input_variables), None)

    @property
    def by_factor(self) -> Variable | None:
        """The factor that has one curve for each level, if any."""
        return None

    @property
    def multiplier(self) -> Variable | None:
        """The variable that the effect multiplies, if the effect is a coefficient."""
        return None

    @property
    def multiplier_level(self) -> str | None:
        """The level of `multiplier`, if `effect` combines one such term for each level."""
        return None

    @property
    def spatial_map(self) -> SpatialMap | None:
        """The map whose regions index the effect, if any."""
        return None

    def redact_for_export(
        self,
        weights: FloatArray,
        training: TrainingData,
        rounder: TimeRounder,
        keep_groups: bool | None,
    ) -> tuple[SmoothTerm, FloatArray]:
        """Return the term and its (draws, weight_count) `weights` without subject-level data.

        `keep_groups` is the `groups` argument of `export`. The default removes nothing, so a term
        that stores observed times or the covariate values of single subjects must override it.
        """
        return self, weights


@record(None, bin_edges="edges")
class TimeVaryingTerm(SmoothTerm):
    """A coefficient that is constant in each time bin (bin_edges[b - 1], bin_edges[b]].

    `bin_edges` holds only the interior edges, which all such terms of a model share; the first and
    last bins are unbounded. `build_matrix` returns the basis in the first bin.
    """

    bin_edges: tuple[float, ...]

    @property
    def is_time_varying(self) -> bool:
        return True

    @abstractmethod
    def evaluate_covariate(self, frame: pd.DataFrame) -> FloatArray:
        """Return the column that the coefficient multiplies."""

    @abstractmethod
    def build_bin_basis(self) -> csr_array:
        """Return the (len(bin_edges) + 1, weight_count) basis of the coefficient in each bin."""
