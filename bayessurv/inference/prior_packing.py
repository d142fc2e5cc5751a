"""Packs resolved priors into the codes and flat arrays of `sampler.variance_updates`.

Two functions are NumPy versions of kernels there, since each entry point adds to the compile time.
"""

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.model.coefficients import Coefficients
from bayessurv.sampler import variance_updates as codes
from bayessurv.sampler.variance_updates import TERM_DTYPE, PackedPriors, VarianceState


def pack_priors(coefficients: Coefficients) -> PackedPriors:
    terms = np.zeros(len(coefficients.penalties), TERM_DTYPE)
    group_bounds = [np.zeros((0, 2), np.int64)]
    terms["v0"] = terms["v1"] = 1.0
    weight_count = group_count = 0
    for term, penalty in zip(terms, coefficients.penalties, strict=True):
        start, stop = penalty.coefficient_slice.start, penalty.coefficient_slice.stop
        fields = {
            "start": start,
            "stop": stop,
            "weight_offset": weight_count - start,
            "group_start": group_count,
        }
        for name, value in (fields | penalty.prior.pack_parameters()).items():
            term[name] = value
        if penalty.is_shared:
            term["mixing"] = codes.SHARED
        if penalty.variance_group is not None and (
            term["mixing"] != codes.GAUSSIAN or term["group_a"]
        ):
            edges = start + np.flatnonzero(np.diff(penalty.variance_group, prepend=-1, append=-1))
            group_bounds.append(np.column_stack([edges[:-1], edges[1:]]))
            group_count += len(edges) - 1
        term["group_stop"] = group_count
        weight_count += stop - start
    base_precision = np.concatenate(
        [[], *(penalty.base_precision for penalty in coefficients.penalties)]
    )
    fixed_precision = np.concatenate([[], *coefficients.fixed_precisions])
    log_gamma_indices = np.array(coefficients.log_gamma_indices, np.int64)
    return PackedPriors(
        fixed_precision, terms, np.concatenate(group_bounds), base_precision, log_gamma_indices
    )


def initialise_variances(
    coefficients: Coefficients, priors: PackedPriors, information: FloatArray, event_count: float
) -> VarianceState:
    """Return variances at which each term has a small effect, adjusted towards its prior."""
    term_count, group_count = len(priors.terms), len(priors.group_bounds)
    state = VarianceState(
        np.zeros(term_count),
        np.zeros(term_count),
        priors.base_precision.copy(),
        *np.ones((3, group_count)),
    )
    for t, (term, penalty) in enumerate(zip(priors.terms, coefficients.penalties, strict=True)):
        scaled_information = information[penalty.coefficient_slice] / np.maximum(
            penalty.base_precision, 1e-3 * penalty.base_precision.max()
        )
        variance = (
            0.25 * event_count / scaled_information.sum()
            if scaled_information.sum() > 1e-60
            else 1.0
        )
        # Without this bound, a term with no information would start far in its prior's tail.
        if term["a"] >= 1:
            variance = min(variance, 1e4 * term["b"])
        penalty.prior.initialise_state(state, t, term, variance)
    recompute_weights(priors, state)
    return state


def recompute_weights(priors: PackedPriors, state: VarianceState) -> None:
    """Recompute `state.weight` from the variances of all variance groups."""
    for term in priors.terms[priors.terms["group_stop"] > priors.terms["group_start"]]:
        group_slice = slice(term["group_start"], term["group_stop"])
        weight_slice = slice(
            term["start"] + term["weight_offset"], term["stop"] + term["weight_offset"]
        )
        group_sizes = np.diff(priors.group_bounds[group_slice])[:, 0]
        state.weight[weight_slice] = priors.base_precision[weight_slice] * np.repeat(
            state.local_precision[group_slice] / state.group_variance[group_slice], group_sizes
        )


def compute_prior_precision(priors: PackedPriors, state: VarianceState) -> FloatArray:
    """Return each coefficient's prior precision given the variances in `state`."""
    precision = priors.fixed_precision.copy()
    for term, log_scale in zip(priors.terms, state.log_scale, strict=True):
        weights = state.weight[
            term["start"] + term["weight_offset"] : term["stop"] + term["weight_offset"]
        ]
        span, term_precision = slice(term["start"], term["stop"]), weights * np.exp(-log_scale)
        if term["mixing"] == codes.DENSE:
            precision[span] *= term_precision / (term_precision + precision[span])
        else:
            precision[span] += term_precision
    return precision
