"""The initial values of the chains: jittered around a posterior mode, or set by `init`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import spsolve

from bayessurv.arrays import FloatArray
from bayessurv.data.training_data import count_events
from bayessurv.errors import DataError
from bayessurv.inference.chain import ChainState, create_chain
from bayessurv.inference.curvature import Curvature, CurvatureEstimator
from bayessurv.inference.options import SamplerOptions
from bayessurv.inference.posterior_variables import find_estimated_penalties
from bayessurv.inference.prior_packing import (
    compute_prior_precision,
    initialise_variances,
    recompute_weights,
)
from bayessurv.model.compiler import CompiledModel
from bayessurv.numerics.random_streams import create_chain_generators
from bayessurv.sampler.variance_updates import FIXED, SPIKE_AND_SLAB, PackedPriors, VarianceState
from bayessurv.sampler.whitening import MassMatrix

_MAX_NEWTON_STEPS, _MAX_HALVINGS = 25, 30
_LOG_LIKELIHOOD_TOLERANCE = 5.0  # the decrease allowed beyond that of a normal posterior
_MAX_ABS_LOG_LIKELIHOOD = 1e30  # above this, the curvature overflows in single precision


def initialise_chains(
    compiled: CompiledModel, curvature_estimator: CurvatureEstimator, options: SamplerOptions
) -> tuple[list[ChainState], MassMatrix]:
    """Return the initial state of each chain, and the mass matrix at the posterior mode."""
    packed_target, origin = (
        curvature_estimator.packed_target,
        np.zeros((1, curvature_estimator.packed_target.coefficient_count)),
    )
    if not abs(curvature_estimator.evaluate_likelihood(origin)[0][0]) < _MAX_ABS_LOG_LIKELIHOOD:
        raise DataError(
            "The likelihood is zero or overflows when all coefficients are at their prior means. "
            "Check the units of offset() and of normal(mean=)."
        )
    curvature = curvature_estimator.estimate_curvature(origin, origin)
    event_count = count_events(compiled.training)
    variances = initialise_variances(
        compiled.coefficients, packed_target.priors, curvature.diagonal, event_count
    )
    precision = compute_prior_precision(packed_target.priors, variances)
    mode, gradient, curvature = _find_posterior_mode(curvature_estimator, curvature, precision)
    mass_matrix = curvature_estimator.build_mass_matrix(curvature, precision, mode, gradient)

    chains = []
    min_log_likelihood = (
        curvature_estimator.evaluate_likelihood(mode[None])[0][0]
        - len(mode)
        - _LOG_LIKELIHOOD_TOLERANCE
    )
    for rng in create_chain_generators(options.entropy, options.chains):
        chain = create_chain(packed_target, variances, rng)
        jitter = rng.uniform(-2.0, 2.0, packed_target.coefficient_count) / np.sqrt(
            curvature.diagonal + precision
        )
        # With many coefficients the jitter accumulates, and the likelihood may be zero far from
        # its mode.
        jitter *= min(
            1.0, np.sqrt(event_count / max(float(jitter**2 @ curvature.diagonal), 1e-300))
        )
        chain.theta[:] = _jitter_initial_point(
            curvature_estimator, mode, gradient, min_log_likelihood, jitter
        )
        is_estimated = packed_target.priors.terms["scale_prior"] != FIXED
        chain.variances.log_scale[is_estimated] += rng.uniform(-1.0, 1.0, is_estimated.sum())
        chains.append(chain)
    if init := options.init or compiled.initial_values:
        _set_initial_values(compiled, packed_target.priors, chains, init)
        if not np.isfinite(
            curvature_estimator.evaluate_likelihood(np.array([chain.theta for chain in chains]))[0]
        ).all():
            raise ValueError(
                "The likelihood is zero at init. Use values closer to the posterior mode, or omit "
                "init."
            )
    return chains, mass_matrix


def _jitter_initial_point(
    curvature_estimator: CurvatureEstimator,
    mode: FloatArray,
    gradient: FloatArray,
    min_log_likelihood: float,
    jitter: FloatArray,
) -> FloatArray:
    """Return `mode + jitter`, with `jitter` halved until it satisfies `min_log_likelihood`.

    A chain that starts where the likelihood falls steeply would not move, and would bias warm-up.
    """
    for fraction in 0.5 ** np.arange(_MAX_HALVINGS):
        theta = np.asarray(mode + fraction * jitter)
        if (
            curvature_estimator.evaluate_likelihood(theta[None])[0][0]
            - fraction * jitter @ gradient
            >= min_log_likelihood
        ):
            return theta
    return mode


def _find_posterior_mode(
    curvature_estimator: CurvatureEstimator, curvature: Curvature, precision: FloatArray
) -> tuple[FloatArray, FloatArray, Curvature]:
    """Take damped Newton steps from zero, to within about one posterior sd of the mode.

    Return that point, and the log-likelihood's gradient and curvature there.
    """
    theta = np.zeros(len(precision))
    (log_posterior,), (gradient,) = curvature_estimator.evaluate_likelihood(theta[None])
    for _ in range(_MAX_NEWTON_STEPS):
        step = curvature_estimator.compute_newton_step(curvature, precision, theta, gradient)
        for halving_count in range(_MAX_HALVINGS):
            candidate = theta + step / 2**halving_count
            (log_likelihood,), (candidate_gradient,) = curvature_estimator.evaluate_likelihood(
                candidate[None]
            )
            increase = log_likelihood - precision @ candidate**2 / 2 - log_posterior
            if increase > 0 and np.isfinite(candidate_gradient).all():
                break
        else:
            break
        theta, log_posterior, gradient = candidate, log_posterior + increase, candidate_gradient
        curvature = curvature_estimator.estimate_curvature(theta[None], theta[None])
        if increase < 0.5 + 0.02 * len(theta):
            break
    return theta, gradient, curvature


def _read_initial_values(
    init: Mapping[str, Any],
    name: str,
    labels: list[str],
    chain_count: int,
    lower_bound: float = -np.inf,
) -> FloatArray:
    """Return `init[name]` with the shape (chain_count, len(labels)), and NaN where unspecified.

    It may be a scalar, one value per label, one row per chain, or a dict by label.
    """
    argument = init.get(name, np.nan)
    if hasattr(argument, "keys"):
        if unknown_keys := [key for key in argument.keys() if key not in labels]:  # noqa: SIM118
            raise ValueError(
                f"init[{name!r}] has unknown keys {unknown_keys[:5]}; the model has {labels[:10]}."
            )
        argument = [argument.get(label, np.nan) for label in labels]
    try:
        values = np.broadcast_to(np.asarray(argument, float), (chain_count, len(labels)))
    except TypeError, ValueError:
        raise ValueError(
            f"init[{name!r}] needs {len(labels)} numbers, one for each of {labels[:10]}."
        ) from None
    if (np.isinf(values) | (values <= lower_bound)).any():
        raise ValueError(f"init[{name!r}] must be finite{', and above 0' * (lower_bound == 0)}.")
    return values


def _set_initial_values(
    compiled: CompiledModel, priors: PackedPriors, chains: list[ChainState], init: Mapping[str, Any]
) -> None:
    output_names = {block.output_name for block in compiled.coefficients.blocks}
    output_names |= compiled.coefficients.constant_outputs.keys()
    valid_keys = ["beta", "shrinkage", "included", "tau2"]
    valid_keys += ["intercept", "sigma"] if "log_scale" in output_names else []
    if unknown_keys := [name for name in init if name not in valid_keys]:
        raise ValueError(f"init has the key {unknown_keys[0]!r}; this model accepts {valid_keys}.")
    labels = [label for term in compiled.spec.design.linear for label in term.labels]
    beta = _read_initial_values(init, "beta", labels, len(chains))
    centring_shift = (
        np.nan_to_num(beta) @ compiled.spec.primary_predictor.centres
        + compiled.spec.primary_predictor.offset_centre
    )
    values_by_output = {
        "beta": compiled.coefficients.centre_beta(beta),
        "intercept": _read_initial_values(init, "intercept", ["intercept"], len(chains))
        + centring_shift[:, None],
        "log_scale": np.log(_read_initial_values(init, "sigma", ["sigma"], len(chains), 0)),
    }
    for block, span in zip(
        compiled.coefficients.blocks, compiled.coefficients.block_slices, strict=True
    ):
        # Contrasts, which have fewer coefficients than values, cannot take arbitrary values.
        is_contrast = block.coefficient_count < block.basis.shape[1]
        if block.output_name not in values_by_output or is_contrast:
            continue
        block_values = values_by_output[block.output_name][
            :, span if block.output_name == "beta" else slice(None)
        ]
        for chain, values in zip(chains, block_values - block.shift, strict=True):
            theta = chain.theta[span]
            if block.transform is None:
                theta[:] = np.where(np.isnan(values), theta, values)
            else:
                weights = np.where(np.isnan(values), block.transform @ theta, values)
                theta[:] = spsolve(csc_array(block.transform), weights)
    for chain_index, chain in enumerate(chains):
        _set_initial_variances(compiled, priors, chain.variances, init, chain_index, len(chains))


def _set_initial_variances(
    compiled: CompiledModel,
    priors: PackedPriors,
    state: VarianceState,
    init: Mapping[str, Any],
    chain_index: int,
    chain_count: int,
) -> None:
    penalties = compiled.coefficients.penalties
    for name, term_indices in find_estimated_penalties(compiled, priors).items():
        values = _read_initial_values(
            init, name, [penalties[t].label for t in term_indices], chain_count, 0
        )[chain_index]
        for t, value in zip(term_indices, values, strict=True):
            if not np.isnan(value):
                penalties[t].prior.set_parameter(state, t, value)
    labels = np.array([label for term in compiled.spec.design.linear for label in term.labels])
    is_primary = priors.terms["stop"] <= len(labels)
    terms = priors.terms[(priors.terms["mixing"] == SPIKE_AND_SLAB) & is_primary]
    columns = np.array([j for term in terms for j in range(term["start"], term["stop"])], int)
    included = np.zeros(len(labels))
    included[columns] = _read_initial_values(
        init, "included", labels[columns].tolist(), chain_count
    )[chain_index]
    for term in terms:
        group_slice = slice(term["group_start"], term["group_stop"])
        state.local_precision[group_slice][included[priors.group_bounds[group_slice, 0]] == 1] = (
            1 / term["v1"]
        )
    recompute_weights(priors, state)
