"""The interface between a likelihood and the rest of the package."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bayessurv.arrays import FloatArray
from bayessurv.model.data_features import DataFeature
from bayessurv.records import record
from bayessurv.survival.distribution import SurvivalDistribution
from bayessurv.terms.redaction import TimeRounder

if TYPE_CHECKING:
    from bayessurv.model.compiler import CompiledModel
    from bayessurv.model.posterior_model import PosteriorModel
    from bayessurv.model.target import PosteriorVariables, Target


class EffectScale(NamedTuple):
    """exp(predictor) multiplies `quantity`. `risk_sign` is 1 if that raises the risk, else -1."""

    quantity: str
    risk_sign: int


HAZARD_SCALE = EffectScale("hazard", 1)
TIME_SCALE = EffectScale("time", -1)


class BackendExport(NamedTuple):
    """A backend without subject-level data.

    `variables` add to or replace those of the group `latent`: each has its dimensions after `draw`,
    and its values as (draws, ...). `bandwidths` is saved in the `TrainingSummary`.
    """

    backend: Backend
    variables: Mapping[str, tuple[tuple[str, ...], NDArray[Any]]] = {}
    bandwidths: tuple[float, ...] = ()


class ClusterMultipliers(NamedTuple):
    """Normal variates that multiply the clusters' influence on an estimate, in a robust fit.

    `values` is (multipliers, chains, draws), and is correlated with the draws of the coefficients.
    The multiplier of each row is its row of the (rows, multipliers) `row_loadings`, times `values`.
    """

    row_loadings: csr_array
    values: NDArray[np.float32]


@record(None)
class Backend(ABC):
    """A likelihood. An instance holds what was fitted to the data before sampling, and is saved.

    Code outside `backends/` reads these declarations, and never tests for a particular backend.

    Attributes
    ----------
    name
        The value of `posterior.attrs["backend"]`.
    function_name
        The public fitting function, for error messages.
    effect_scales
        The effect scale of each predictor, by name. The formula gives the first predictor.
    accepted_data
        The features that the training data may have. The compiler rejects all others.
    has_stratum_intercepts
        Whether each stratum has an intercept, so that a column constant within strata is aliased.
    is_partial_likelihood
        If so, there is no pointwise log-likelihood; DIC and residuals come from the risk sets.
    private_variables
        Variables of the group `latent` that an export omits.
    convergence_hints
        The remedy to suggest when a backend-specific variable has not converged, by variable name.
    """

    name: ClassVar[str]
    function_name: ClassVar[str]
    effect_scales: ClassVar[Mapping[str, EffectScale]]
    accepted_data: ClassVar[frozenset[DataFeature]]
    has_stratum_intercepts: ClassVar[bool] = False
    is_partial_likelihood: ClassVar[bool] = False
    private_variables: ClassVar[tuple[str, ...]] = ()
    convergence_hints: ClassVar[Mapping[str, str]] = {}

    @property
    @abstractmethod
    def title(self) -> str:
        """The first line of `summary`."""

    @property
    def is_mixture(self) -> bool:
        """Whether the posterior mean of the parameters is an invalid plug-in estimate for DIC."""
        return False

    @property
    def uses_efron_ties(self) -> bool:
        """Whether sums over risk sets use Efron's rule for tied events, and not Breslow's."""
        return True

    @property
    def monitored_variables(self) -> tuple[str, ...]:
        """The variables of the group `latent` that the convergence check covers."""
        return ()

    @abstractmethod
    def build_target(self, compiled: CompiledModel, prior_only: bool) -> Target:
        """Return the arrays of the compiled likelihood, and how to report its variables."""

    @abstractmethod
    def build_distribution(self, model: PosteriorModel) -> SurvivalDistribution:
        """Return the distribution of the event time in each of the model's draws."""

    @abstractmethod
    def redact_for_export(
        self, model: PosteriorModel, rounder: TimeRounder, follow_up: FloatArray
    ) -> BackendExport:
        """Remove subject-level data. `follow_up` has each stratum's rounded time range."""

    def compute_row_scores(self, model: PosteriorModel, point_count: int) -> FloatArray | None:
        """Return the (rows, points, steps) weighted scores along small steps, for a robust fit.

        The draws of `model` are `point_count` points, each followed by its steps. None means that
        the scores are the changes of the pointwise log-likelihood.
        """
        return None

    def draw_cluster_noise(
        self, model: PosteriorModel, draw_multipliers: Callable[[], ClusterMultipliers]
    ) -> PosteriorVariables:
        """Return the `latent` variables of a robust fit for estimates that are not sampled.

        The draws of `model` are the few points at which to compute residuals.
        """
        return {}

    def compute_penalty_unit(self, model: PosteriorModel) -> FloatArray:
        """Return, by draw, the unit in which `tau2` measures the smooth terms."""
        return np.ones(model.draw_count)
