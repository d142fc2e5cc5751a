"""The Cox partial likelihood in O(rows), with ties, weights, strata and counting-process rows.

Rows are sorted by stratum and decreasing stop time; at equal times, censored rows precede events. A
risk set is then a prefix of the stratum's rows, minus the left-truncated rows that have not yet
entered.
"""

import math
from typing import NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray, IndexArray, IntArray
from bayessurv.numerics.jit import ordered_kernel
from bayessurv.numerics.vector_math import compute_exp, dot, sum_weighted_logs
from bayessurv.sampler.likelihood import GRADIENT, LOG_LIKELIHOOD, VALUE


class PartialLikelihoodWorkspace(NamedTuple):
    risk: FloatArray  # one per row
    cumulative_risk: FloatArray  # one per row
    denominators: FloatArray  # one per event


class PartialLikelihood(NamedTuple):
    """The sorted risk sets of the partial likelihood.

    The denominator of event e is cumulative_risk[last_tied_row[e]], minus efron_fraction[e] times
    the total risk of its tied events, which are rows first_tied_row[e] to last_tied_row[e].
    `efron_fraction` is 0 for Breslow's approximation. Row truncated_rows[k] is removed from the
    cumulative sum before row removal_index[k] is added; `removal_index` is sorted.
    """

    stratum_bounds: IntArray  # the first row of each stratum, then the row count
    weight: FloatArray  # empty if all weights are 1
    weighted_event: FloatArray  # weight times the event indicator
    first_tied_row: IndexArray
    last_tied_row: IndexArray
    efron_fraction: FloatArray
    event_weight: FloatArray
    truncated_rows: IndexArray
    removal_index: IndexArray
    work: PartialLikelihoodWorkspace


@ordered_kernel
def _accumulate_truncated_risk(likelihood: PartialLikelihood) -> None:
    """Compute the cumulative risk by compensated summation, in twice the working precision.

    A removed row's risk can be much larger than the remaining sum, which causes cancellation.
    """
    risk, cumulative_risk, k = likelihood.work.risk, likelihood.work.cumulative_risk, 0
    for s in range(len(likelihood.stratum_bounds) - 1):
        high = low = 0.0
        i = likelihood.stratum_bounds[s]
        while i < likelihood.stratum_bounds[s + 1]:
            is_removal = k < len(likelihood.truncated_rows) and likelihood.removal_index[k] == i
            x = -risk[likelihood.truncated_rows[k]] if is_removal else risk[i]
            total = high + x
            rounded_x = total - high
            low += (high - (total - rounded_x)) + (x - rounded_x)
            high = total
            if is_removal:
                k += 1
            else:
                cumulative_risk[i] = high + low
                i += 1


@ordered_kernel
def _accumulate_risk(
    stratum_bounds: IntArray, risk: FloatArray, cumulative_risk: FloatArray
) -> None:
    for s in range(len(stratum_bounds) - 1):
        total = 0.0
        for i in range(np.uint64(stratum_bounds[s]), np.uint64(stratum_bounds[s + 1])):
            total += risk[i]
            cumulative_risk[i] = total


@LOG_LIKELIHOOD.register(PartialLikelihood)
def _compute_log_likelihood(
    likelihood: PartialLikelihood, eta: FloatArray, gradient: FloatArray, requested: np.int64
) -> float:
    risk, cumulative_risk, denominators = likelihood.work
    # Centred columns keep eta near 0, so no shift is needed against overflow.
    compute_exp(eta, risk)
    for i in range(len(likelihood.weight)):
        risk[i] *= likelihood.weight[i]
    if len(likelihood.truncated_rows):
        _accumulate_truncated_risk(likelihood)
    else:
        _accumulate_risk(likelihood.stratum_bounds, risk, cumulative_risk)
    for e in range(len(denominators)):
        denominators[e] = cumulative_risk[likelihood.last_tied_row[e]]
        if likelihood.efron_fraction[e] > 0.0:
            denominators[e] -= likelihood.efron_fraction[e] * (
                denominators[e]
                - cumulative_risk[likelihood.first_tied_row[e]]
                + risk[likelihood.first_tied_row[e]]
            )
    value = 0.0
    if requested & VALUE:
        value = dot(likelihood.weighted_event, eta) - sum_weighted_logs(
            denominators, likelihood.event_weight
        )
        total_risk = 0.0
        for i in range(len(risk)):
            total_risk += risk[i]
        if total_risk > 1e305:  # exp has saturated
            value = -math.inf
    if not requested & GRADIENT:
        return value

    # Reuse `cumulative_risk` for the cumulative hazard to which each row is exposed.
    for i in range(len(risk)):
        cumulative_risk[i] = gradient[i] = 0.0
    efron_correction = 0.0
    for e in range(len(denominators)):
        jump = likelihood.event_weight[e] / denominators[e]
        cumulative_risk[likelihood.last_tied_row[e]] += jump
        efron_correction += likelihood.efron_fraction[e] * jump
        if efron_correction > 0.0 and (
            e + 1 == len(denominators) or likelihood.efron_fraction[e + 1] == 0.0
        ):
            # Tied events are not exposed to Efron's fraction of their own jumps.
            for i in range(likelihood.first_tied_row[e], likelihood.last_tied_row[e] + 1):
                gradient[i] = efron_correction
            efron_correction = 0.0
    for s in range(len(likelihood.stratum_bounds) - 1):
        cumulative_hazard = 0.0
        for offset in range(likelihood.stratum_bounds[s + 1] - likelihood.stratum_bounds[s]):
            row = np.uint64(likelihood.stratum_bounds[s + 1] - 1 - offset)
            cumulative_hazard += cumulative_risk[row]
            cumulative_risk[row] = cumulative_hazard
            gradient[row] = likelihood.weighted_event[row] - risk[row] * (
                cumulative_hazard - gradient[row]
            )
    for k in range(len(likelihood.truncated_rows)):
        gradient[likelihood.truncated_rows[k]] += (
            risk[likelihood.truncated_rows[k]] * cumulative_risk[likelihood.removal_index[k]]
        )
    return value
