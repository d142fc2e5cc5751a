"""The sampling target that a backend builds, and the draws that the sampler returns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.response import Response
from bayessurv.model.compiler import CompiledModel
from bayessurv.records import record
from bayessurv.sampler.likelihood import Likelihood


class PosteriorVariable(NamedTuple):
    """Draws of shape (chain, draw, ...). `dims` holds the other axes' names and labels."""

    values: NDArray[Any]
    dims: tuple[tuple[str, Sequence[str] | None], ...] = ()

    @staticmethod
    def from_strata(values: FloatArray, strata: Sequence[str]) -> PosteriorVariable:
        """Label the last axis of `values` as `stratum`, or drop it if `strata` is empty."""
        return (
            PosteriorVariable(values, (("stratum", strata),))
            if strata
            else PosteriorVariable(values[..., 0])
        )


PosteriorVariables = dict[str, PosteriorVariable]
OutputReader = Callable[[str], FloatArray]


class Target(NamedTuple):
    """A compiled model and its likelihood, which holds the episodes in `episode_order`.

    `report_variables(outputs, latent)` returns the backend-specific variables of the groups
    `posterior` and `latent`. `outputs(name)` returns the draws of a block's output, and `latent`
    holds the draws of the `latent_width` values that the likelihood records. `latent_cost` is added
    to `PackedTarget.gradient_cost`. `response` is not None if the likelihood reads other times than
    the training data's. If `design_effect` is not None, the weights are those of
    `compute_tempered_weights`, and the draws get the sandwich covariance.
    """

    compiled: CompiledModel
    likelihood: Likelihood
    episode_order: IntArray
    report_variables: Callable[
        [OutputReader, FloatArray], tuple[PosteriorVariables, PosteriorVariables]
    ]
    latent_width: int = 0
    latent_cost: int = 0
    response: Response | None = None
    design_effect: float | None = None


@record("Run", message="verdict")
class RunSummary:
    """The sampler settings of a run. `message` describes its convergence status.

    `cluster_count` and `design_effect` (see `Target`) are None unless the fit is robust.
    """

    seed: int
    tune: int
    thin: int
    prior_only: bool
    converged: bool
    message: str
    cluster_count: int | None = None
    design_effect: float | None = None


class Draws(NamedTuple):
    posterior: PosteriorVariables
    latent: PosteriorVariables
    statistics: PosteriorVariables
    run: RunSummary
