"""The target of the AFT mixture whose weights are updated by a scheme of Konrath (2013)."""

from functools import partial

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_pgm.error_grid import build_random_walk_basis
from bayessurv.backends.aft_pgm.options import PGM_UPDATES, ThesisPGM
from bayessurv.backends.aft_pgm.weight_updates import likelihood as _registers_methods  # noqa: F401
from bayessurv.backends.aft_pgm.weight_updates.state import (
    MAX_TANGENTS,
    WeightUpdateLikelihood,
    WeightUpdateWorkspace,
)
from bayessurv.errors import DataError
from bayessurv.limits import require_memory
from bayessurv.model.target import OutputReader, PosteriorVariable, PosteriorVariables, Target

_NANOSECONDS_PER_KERNEL_VALUE = 6  # an iteration's cost, amortised over its gradient evaluations


def add_weight_update(
    default_target: Target, error: ThesisPGM, reference_weights: tuple[float, ...], prior_only: bool
) -> Target:
    """Wrap `default_target` so that the scheme `error.update` updates the mixture weights."""
    compiled = default_target.compiled
    mixture = default_target.likelihood
    kernel_count = len(reference_weights)
    if compiled.training.response.entry.any():
        raise DataError(
            f"PGM(update={error.update!r}) draws a mixture label for each subject, and subjects "
            "with an event before entry have none. For left truncation, omit update=."
        )
    if (mixture.weight % 1).any():
        raise DataError(
            f"PGM(update={error.update!r}) draws a mixture label for each subject, so weights "
            "must be integers. For fractional weights, omit update=."
        )
    term_count = len(mixture.weight)
    require_memory(64.0 * term_count * kernel_count, "The mixture labels", "Omit update=.")
    origin = compiled.offset[compiled.slots["logits"]].copy()
    directions = np.ascontiguousarray(
        build_random_walk_basis(np.array(reference_weights), error.order).T
    )
    dimension = len(directions)
    work = WeightUpdateWorkspace(
        mixture,
        logits=origin.copy(),
        position=np.zeros(dimension),
        variance=np.array([error.b / (error.a + 1)]),
        kernel_likelihood=np.zeros((term_count, kernel_count)),
        label_counts=np.zeros(kernel_count),
        weights=np.zeros(kernel_count),
        proposal_logits=np.zeros(kernel_count),
        proposal=np.zeros(dimension),
        score=np.zeros(kernel_count),
        information=np.zeros((kernel_count, kernel_count)),
        cholesky_factor=np.zeros((dimension, dimension)),
        newton_step=np.zeros(dimension),
        noise=np.zeros(dimension),
        tangents=np.zeros((MAX_TANGENTS, 5)),
    )
    frequency = mixture.weight * (not prior_only)
    scheme = PGM_UPDATES.index(error.update)
    likelihood = WeightUpdateLikelihood(
        scheme, origin, directions, error.a, error.b, frequency, work
    )
    latent_cost = default_target.latent_cost + _NANOSECONDS_PER_KERNEL_VALUE * kernel_count * int(
        abs(mixture.weight).sum()
    )
    report = partial(_build_posterior_variables, default_target._replace(likelihood=None))
    return Target(
        compiled, likelihood, default_target.episode_order, report, kernel_count + 1, latent_cost
    )


def _build_posterior_variables(
    default_target: Target, outputs: OutputReader, latent: FloatArray
) -> tuple[PosteriorVariables, PosteriorVariables]:
    posterior, latent_variables = default_target.report_variables(
        lambda name: latent[..., :-1] if name == "logits" else outputs(name), latent
    )
    posterior["tau2"] = PosteriorVariable(latent[..., -1:], (("smooth", ["error"]),))
    return posterior, latent_variables
