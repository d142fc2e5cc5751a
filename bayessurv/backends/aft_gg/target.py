"""The sampling target of the AFT model with an NGG mixture error.

A draw in `latent` has one atom per cluster, padded with atoms of weight 0. `atom_weight` is the
atom's jump in the unnormalised measure, and `opening_weight` is the Polya urn's new-cluster weight
on the same scale. `atom_row` is the index of the cluster's only row, or MULTIPLE_ROWS. `base` is
the draw's index into the backend's `base_rates`, and `log_gamma2` is the parameter of G0 for the
centred predictor. `error_survival` is for the convergence check: see kernels/monitoring.py.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.kernels.likelihood import (
    CLUSTER_FIELDS,
    CLUSTER_START,
    HEADER_FIELDS,
    MONITORED_POINTS,
)
from bayessurv.backends.aft_gg.kernels.state import build_gamma_mixture_likelihood
from bayessurv.data.training_data import get_row_weights
from bayessurv.errors import DataError, FormulaError
from bayessurv.limits import MAX_CLUSTERS
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.heaped_times import spread_heaped_times
from bayessurv.model.target import OutputReader, PosteriorVariable, PosteriorVariables, Target
from bayessurv.numerics.random_streams import create_generator_from_draws

if TYPE_CHECKING:
    from bayessurv.backends.aft_gg.backend import GammaMixtureBackend

MULTIPLE_ROWS = -1  # value of `latent["atom_row"]` for an atom that does not have exactly one row
# The costs of updating the latent state, amortised over an iteration's gradients.
_NANOSECONDS_PER_ROW, _NANOSECONDS_PER_ROW_WITH_ATOMS, _NANOSECONDS_PER_STEP = 30, 80, 200


def build_target(compiled: CompiledModel, backend: GammaMixtureBackend, prior_only: bool) -> Target:
    response = spread_heaped_times(compiled.training).response
    prior, row_count = backend.prior, len(response.lower)
    with np.errstate(divide="ignore"):
        lower, upper = np.log(response.lower), np.log(response.upper)
    alpha_count = len(compiled.offset[compiled.slots["pseudo_rows"]]) - (not prior.center)
    if prior_only:
        if alpha_count:
            raise FormulaError(
                "prior_only=True cannot draw from alpha_prior. Omit it and use normal()."
            )
        lower, upper = np.full(row_count, -np.inf), np.full(row_count, np.inf)
    multiplicities = get_row_weights(compiled.training).astype(np.int64)
    likelihood = build_gamma_mixture_likelihood(
        prior, backend.base_rates, lower, upper, multiplicities, compiled.effect_unit, alpha_count
    )
    if prior_only:  # G is then independent of the coefficients, and is centred afterwards
        likelihood = likelihood._replace(is_base_uncentred=False)
    row_cost = _NANOSECONDS_PER_ROW_WITH_ATOMS if likelihood.step_count else _NANOSECONDS_PER_ROW
    return Target(
        compiled,
        likelihood,
        np.arange(len(compiled.offset)),
        partial(_build_posterior_variables, compiled, backend, prior_only),
        CLUSTER_START + len(CLUSTER_FIELDS) * min(backend.subject_count, MAX_CLUSTERS),
        row_cost * backend.subject_count + _NANOSECONDS_PER_STEP * likelihood.step_count,
    )


def _build_posterior_variables(
    compiled: CompiledModel,
    backend: GammaMixtureBackend,
    prior_only: bool,
    outputs: OutputReader,
    recorded: FloatArray,
) -> tuple[PosteriorVariables, PosteriorVariables]:
    """Convert the `recorded` latent states to the variables of `posterior` and `latent`."""
    prior, spec = backend.prior, compiled.spec
    cluster_count, sigma, mass, base_index = np.moveaxis(
        recorded[..., : len(HEADER_FIELDS)], -1, 0
    ).copy()
    if backend.subject_count > MAX_CLUSTERS <= cluster_count.max():
        raise DataError(
            f"The mixture reached its limit of {MAX_CLUSTERS:,} clusters. Reduce the prior "
            "expected number of clusters with a smaller sigma, or as in NGG(sigma=0, clusters=20)."
        )
    posterior = {"clusters": PosteriorVariable(cluster_count.astype(np.int64))}
    if prior.sigma is None:
        posterior["discount"] = PosteriorVariable(sigma)
    if isinstance(prior.mass, tuple):
        posterior["mass"] = PosteriorVariable(mass)
    centre = np.zeros(cluster_count.shape)
    if not prior.center:
        centre += spec.primary_predictor.compute_centre(outputs("beta"))
    cluster_fields = recorded[
        ...,
        CLUSTER_START : CLUSTER_START + len(CLUSTER_FIELDS) * int(cluster_count.max()),
    ]
    shape, log_rate, size, atom_row = np.moveaxis(
        cluster_fields.reshape(*cluster_count.shape, -1, len(CLUSTER_FIELDS)), -1, 0
    )
    is_occupied = np.arange(shape.shape[2]) < cluster_count[..., None]
    rng, jump = create_generator_from_draws(shape[..., 0]), np.zeros(shape.shape)
    jump[is_occupied] = rng.standard_gamma((size - sigma[..., None])[is_occupied])
    atoms = {
        "atom_weight": jump,
        "atom_shape": np.where(is_occupied, shape, 1.0),
        "atom_log_rate": np.where(is_occupied, log_rate - centre[..., None] * prior_only, 0.0),
        "atom_row": np.where(is_occupied, atom_row, MULTIPLE_ROWS).astype(np.int32),
    }
    return posterior, {
        name: PosteriorVariable(values, (("atom", None),)) for name, values in atoms.items()
    } | {
        "error_survival": PosteriorVariable(
            recorded[..., len(HEADER_FIELDS) : CLUSTER_START].copy(),
            (("error_point", MONITORED_POINTS),),
        ),
        "opening_weight": PosteriorVariable(mass),
        "base": PosteriorVariable(base_index.astype(np.int8)),
        "log_gamma2": PosteriorVariable(
            np.log(backend.base_rates)[base_index.astype(np.int64), 1] + centre
        ),
    }
