"""The target of the normal mixture AFT model: rows as likelihood terms in log time."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_pgm.kernel_table import POLYNOMIAL_TERMS, tabulate_kernels
from bayessurv.backends.aft_pgm.likelihood import MixtureLikelihood, MixtureWorkspace
from bayessurv.data.training_data import get_row_weights
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.heaped_times import spread_heaped_times
from bayessurv.model.target import OutputReader, PosteriorVariable, PosteriorVariables, Target

if TYPE_CHECKING:
    from bayessurv.backends.aft_pgm.backend import NormalMixtureBackend


def build_target(compiled: CompiledModel, backend: NormalMixtureBackend) -> Target:
    training = compiled.training
    response, log_width = (
        spread_heaped_times(training) if backend.is_mixture else (training.response, 0.0)
    )
    # Sorting rows by censoring type avoids branch mispredictions in the likelihood.
    order = np.lexsort((response.is_exact, response.is_right_censored))
    entry, lower, upper = (time[order] for time in response)
    weight, exact = get_row_weights(training)[order], lower == upper
    informative = np.flatnonzero((lower > 0) | np.isfinite(upper))
    truncated = np.flatnonzero(entry > 0)
    row = np.append(informative, truncated)
    with np.errstate(divide="ignore"):
        log_lower = np.log(np.append(lower[informative], entry[truncated]))
    kernels = tabulate_kernels(np.array(backend.means), backend.sds)
    kernel_count = len(backend.means)
    table_size = 2 * len(kernels.cell_starts) * POLYNOMIAL_TERMS
    stratum_count = compiled.spec.design.stratum_count
    likelihood = MixtureLikelihood(
        row.astype(np.uint32),
        training.stratum[order[row]].astype(np.uint32),
        log_lower,
        np.append(np.log(upper[informative]), np.full(len(truncated), np.inf)),
        np.append(weight[informative], -weight[truncated]),
        len(order),
        backend.scaled,
        backend.has_hazard_logits,
        kernels,
        -float(weight[exact] @ np.log(lower[exact])) - log_width,
        MixtureWorkspace(
            *map(
                np.zeros,
                (
                    kernel_count,
                    kernel_count,
                    kernel_count,
                    table_size,
                    table_size,
                    stratum_count,
                    len(row),
                ),
            )
        ),
    )
    report_variables = partial(_build_posterior_variables, compiled, backend)
    return Target(compiled, likelihood, order, report_variables, response=response)


def _build_posterior_variables(
    compiled: CompiledModel, backend: NormalMixtureBackend, outputs: OutputReader, _: FloatArray
) -> tuple[PosteriorVariables, PosteriorVariables]:
    """Return the intercept and sigma of the standardised error, and the mixture weights."""
    spec, scale = compiled.spec, np.exp(outputs("log_scale"))
    weights = np.ones((*scale.shape[:2], 1))
    if len(backend.means) > 1:
        weights = backend.compute_weights(outputs("logits"))
    mean, sd = backend.compute_moments(weights)
    centre = spec.primary_predictor.compute_centre(outputs("beta"))
    intercept = outputs("intercept") - centre[..., None] + scale * mean[..., None]
    posterior = {
        "intercept": PosteriorVariable.from_strata(intercept, spec.design.strata),
        "sigma": PosteriorVariable.from_strata(scale * sd[..., None], spec.design.strata),
    }
    return posterior, {"error_weights": PosteriorVariable(weights, (("kernel", None),))}
