"""Converts the sampler's trace to the named variables of a fit."""

import numpy as np
from scipy.sparse import csr_array

from bayessurv.arrays import FloatArray, split_into_blocks
from bayessurv.model.coefficients import Block
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.target import PosteriorVariable, PosteriorVariables, Target
from bayessurv.priors.base import Shrinkage
from bayessurv.sampler.engine import STATISTIC_NAMES, Trace
from bayessurv.sampler.variance_updates import DENSE, FIXED, PackedPriors

_CHUNK_ELEMENT_COUNT = 2**16


def find_estimated_penalties(compiled: CompiledModel, priors: PackedPriors) -> dict[str, list[int]]:
    """Return the penalty index of each entry of the variables `shrinkage` and `tau2`."""
    indices: dict[str, list[int]] = {"shrinkage": [], "tau2": []}
    for t, (term, penalty) in enumerate(
        zip(priors.terms, compiled.coefficients.penalties, strict=True)
    ):
        if term["mixing"] != DENSE and (term["scale_prior"] != FIXED or term["aw"]):
            indices["shrinkage" if isinstance(penalty.prior, Shrinkage) else "tau2"].append(t)
    return indices


def _compute_block_weights(
    compiled: CompiledModel, theta: FloatArray, block: Block, span: slice
) -> FloatArray:
    weights = theta[..., span]
    if isinstance(block.transform, csr_array) and block.transform.nnz == block.coefficient_count:
        weights = weights * block.transform.diagonal()
    elif block.transform is not None:
        flat_weights = (block.transform @ weights.reshape(-1, block.coefficient_count).T).T
        weights = flat_weights.reshape(*weights.shape[:-1], -1)
    if block.log_unit_output is not None:
        weights = weights * np.exp(read_output(compiled, theta, block.log_unit_output))
    return weights + block.shift if np.any(block.shift) else weights


def read_output(compiled: CompiledModel, theta: FloatArray, name: str) -> FloatArray:
    """Return the summed weights of the blocks with output `name`. Call after `convert_beta`."""
    if name == "beta":
        return theta[..., : len(compiled.spec.primary_predictor.centres)]
    if (values := compiled.coefficients.constant_outputs.get(name)) is not None:
        return np.broadcast_to(values, (*theta.shape[:-1], len(values)))
    pairs = zip(compiled.coefficients.blocks, compiled.coefficients.block_slices, strict=True)
    first, *others = (
        _compute_block_weights(compiled, theta, *pair)
        for pair in pairs
        if pair[0].output_name == name
    )
    weights = sum(others, first)
    return (
        _undo_centring(compiled, name, weights)
        if name in compiled.coefficients.centrings
        else weights
    )


def _undo_centring(compiled: CompiledModel, name: str, centred: FloatArray) -> FloatArray:
    rows = centred.reshape(-1, centred.shape[-1])
    shift = rows @ compiled.coefficients.centrings[name].from_centred.T
    return np.asarray(centred + shift.reshape(centred.shape))


def convert_beta(compiled: CompiledModel, theta: FloatArray) -> None:
    """Convert new draws of the linear terms to the original scale, in place to limit memory."""
    for block, span in zip(
        compiled.coefficients.blocks, compiled.coefficients.block_slices, strict=True
    ):
        if block.output_name == "beta":
            for chain in theta:
                for rows in split_into_blocks(
                    len(chain), _CHUNK_ELEMENT_COUNT // block.coefficient_count
                ):
                    chain[rows, span] = _compute_block_weights(compiled, chain[rows], block, span)
    if "beta" in compiled.coefficients.centrings:
        for beta in read_output(compiled, theta, "beta"):
            for rows in split_into_blocks(len(beta), _CHUNK_ELEMENT_COUNT // beta.shape[1]):
                beta[rows] = _undo_centring(compiled, "beta", beta[rows])


def read_posterior(
    target: Target, priors: PackedPriors, trace: Trace
) -> tuple[PosteriorVariables, PosteriorVariables]:
    """Return the posterior variables and the backend's latent variables."""
    compiled, posterior = target.compiled, {}
    penalties = compiled.coefficients.penalties
    backend_variables, latent = target.report_variables(
        lambda name: read_output(compiled, trace.theta, name), trace.latent
    )
    for predictor_spec in compiled.spec.predictors:
        if labels := [label for term in predictor_spec.design.linear for label in term.labels]:
            name, dims = "beta" + predictor_spec.suffix, (("coef" + predictor_spec.suffix, labels),)
            posterior[name] = PosteriorVariable(read_output(compiled, trace.theta, name), dims)
    for name, term_indices in find_estimated_penalties(compiled, priors).items():
        columns = [
            penalties[index].prior.read_parameter(trace.log_scale, trace.omega, index)
            for index in term_indices
        ]
        if term_indices:
            dim = "penalty" if name == "shrinkage" else "smooth"
            dims = ((dim, [penalties[t].label for t in term_indices]),)
            posterior[name] = PosteriorVariable(np.stack(columns, axis=-1), dims)
    if labels := [
        label + predictor_spec.suffix
        for predictor_spec in compiled.spec.predictors
        for term in predictor_spec.design.linear
        if term.prior.has_inclusion_indicators
        for label in term.labels
    ]:
        posterior["included"] = PosteriorVariable(trace.included, (("nmig_coef", labels),))
    if len(dense_indices := np.flatnonzero(priors.terms["mixing"] == DENSE)):
        posterior["dense_variance"] = PosteriorVariable(
            np.exp(trace.log_scale[..., dense_indices]),
            (("sparse_term", [penalties[t].label for t in dense_indices]),),
        )
    if "tau2" in backend_variables and "tau2" in posterior:  # a likelihood may sample a variance
        variances = posterior["tau2"], backend_variables["tau2"]
        dims = (
            ("smooth", [label for variable in variances for label in variable.dims[0][1] or ()]),
        )
        backend_variables["tau2"] = PosteriorVariable(
            np.concatenate([variable.values for variable in variances], axis=-1), dims
        )
    return posterior | backend_variables, latent


def read_smooths(compiled: CompiledModel, trace: Trace) -> PosteriorVariables:
    """Return the basis weights of each smooth term."""
    variables = {}
    for predictor_spec in compiled.spec.predictors:
        for index in range(len(predictor_spec.design.smooths)):
            name, dim = (
                f"{prefix}_{index}{predictor_spec.suffix}" for prefix in ("weights", "basis")
            )
            variables[name] = PosteriorVariable(
                read_output(compiled, trace.theta, name), ((dim, None),)
            )
    return variables


def read_monitored_variables(
    target: Target, priors: PackedPriors, trace: Trace
) -> PosteriorVariables:
    """Return the variables that the convergence check covers, by the name that it reports."""
    spec, (posterior, latent) = target.compiled.spec, read_posterior(target, priors, trace)
    smooth_names = [
        f"the term {term.name}{predictor_spec.suffix}"
        for predictor_spec in spec.predictors
        for term in predictor_spec.design.smooths
    ]
    return (
        posterior
        | dict(zip(smooth_names, read_smooths(target.compiled, trace).values(), strict=True))
        | {name: latent[name] for name in spec.backend.monitored_variables}
    )


def read_local_variances(compiled: CompiledModel, trace: Trace) -> PosteriorVariables:
    """Return each shrinkage coefficient's prior variance, on the scale on which its prior acts."""
    linear_terms = compiled.spec.design.linear
    has_shrinkage = np.array(
        [isinstance(term.prior, Shrinkage) for term in linear_terms for _ in term.labels]
    )
    if not (trace.precision.size and has_shrinkage.any()):
        return {}
    labels = np.array([label for term in linear_terms for label in term.labels])[
        has_shrinkage
    ].tolist()
    variances = 1 / trace.precision[..., has_shrinkage]
    return {"local_variance": PosteriorVariable(variances, (("shrunk_coef", labels),))}


def read_statistics(trace: Trace) -> PosteriorVariables:
    columns = dict(zip(STATISTIC_NAMES, np.moveaxis(trace.statistics, -1, 0), strict=True))
    columns["diverging"] = columns["diverging"] > 0
    return {name: PosteriorVariable(values) for name, values in columns.items()}
