"""The Cox full likelihood in O(rows + grid).

The cumulative baseline hazard H is evaluated once per point, which is a distinct time in a stratum.
After the rows, the predictor contains a level and a log shape for each stratum (Weibull), or the
log hazard at the Gauss-Legendre nodes of each cell of a time grid.
"""

import math
from typing import NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray, IndexArray, IntArray
from bayessurv.numerics.jit import kernel
from bayessurv.numerics.vector_math import compute_exp, copy_into, dot, fill_zeros
from bayessurv.sampler.likelihood import GRADIENT, LOG_LIKELIHOOD


class BaselineGrid(NamedTuple):
    """The evaluation points of H, by cell. Cells are ordered by stratum and then by time.

    Cell c has the points bounds[c]:bounds[c + 1]. A Weibull baseline has one cell per stratum,
    empty `cell_weights`, and the log times in `partial_weights`.
    """

    bounds: IntArray
    cell_weights: FloatArray  # (cells per stratum, 4): weights of the integral over a cell
    partial_weights: FloatArray  # (4, points): weights of the integral from the cell's start
    event_statistics: FloatArray  # Weibull, (strata, 2): weighted event count and sum of log times


class ExposureTerms(NamedTuple):
    """Term k adds weight[k] * exp(eta[row[k]]) * H[point[k]]. Entry times have negative weights."""

    row: IndexArray
    point: IndexArray
    weight: FloatArray


class FullLikelihoodWorkspace(NamedTuple):
    risk: FloatArray  # exp of the predictor
    cumulative_hazard: FloatArray  # one per point
    adjoint: FloatArray  # the gradient in H, one per point
    interval_terms: FloatArray  # one per left- or interval-censored row


class FullLikelihood(NamedTuple):
    """The data of the full likelihood.

    `event_free` is the exposure without an event. The terms in `censoring_intervals` sum to the
    cumulative hazard over each interval that contains a left- or interval-censored event.
    """

    event_weights: FloatArray  # the exact events' log hazards sum to event_weights @ predictor
    grid: BaselineGrid
    event_free: ExposureTerms
    censoring_intervals: ExposureTerms
    interval_index: IndexArray  # the interval of each term in `censoring_intervals`
    interval_weight: FloatArray
    row_count: int
    constant: float
    work: FullLikelihoodWorkspace


@kernel
def _integrate_hazard(
    grid: BaselineGrid, hazard: FloatArray, cumulative_hazard: FloatArray
) -> None:
    """Write H at each point to `cumulative_hazard`, from `hazard` at the quadrature nodes."""
    total, cell_count, weights = 0.0, len(grid.cell_weights), grid.partial_weights
    for c in range(len(grid.bounds) - 1):
        local_cell = c % cell_count
        total = total if local_cell else 0.0
        h0 = hazard[4 * c]
        h1 = hazard[4 * c + 1]
        h2 = hazard[4 * c + 2]
        h3 = hazard[4 * c + 3]
        for p in range(np.uint64(grid.bounds[c]), np.uint64(grid.bounds[c + 1])):
            integral = (
                weights[0, p] * h0 + weights[1, p] * h1 + weights[2, p] * h2 + weights[3, p] * h3
            )
            cumulative_hazard[p] = total + max(integral, 0.0)
        total += grid.cell_weights[local_cell, 0] * (h0 + h3) + grid.cell_weights[local_cell, 1] * (
            h1 + h2
        )


@kernel
def _backpropagate_integral(
    grid: BaselineGrid, hazard: FloatArray, adjoint: FloatArray, out: FloatArray
) -> None:
    """Add the gradient in the nodes' log hazards to `out`, from `adjoint`, the gradient in H."""
    later_adjoint, cell_count, weights = 0.0, len(grid.cell_weights), grid.partial_weights
    for c in range(len(grid.bounds) - 2, -1, -1):
        local_cell = c % cell_count
        later_adjoint = later_adjoint if local_cell < cell_count - 1 else 0.0
        g0 = g3 = later_adjoint * grid.cell_weights[local_cell, 0]
        g1 = g2 = later_adjoint * grid.cell_weights[local_cell, 1]
        for p in range(np.uint64(grid.bounds[c]), np.uint64(grid.bounds[c + 1])):
            x = adjoint[p]
            later_adjoint += x
            g0, g1 = g0 + x * weights[0, p], g1 + x * weights[1, p]
            g2, g3 = g2 + x * weights[2, p], g3 + x * weights[3, p]
        for q, g in enumerate((g0, g1, g2, g3)):
            out[4 * c + q] += g * hazard[4 * c + q]


@kernel
def _evaluate_weibull(
    grid: BaselineGrid, parameters: FloatArray, work: FullLikelihoodWorkspace
) -> float:
    """Compute H = exp(level) * t^shape, and return the sum of the events' log baseline hazards."""
    value = 0.0
    for s in range(len(grid.event_statistics)):
        level, log_shape = parameters[2 * s], parameters[2 * s + 1]
        shape = math.exp(log_shape)
        for p in range(np.uint64(grid.bounds[s]), np.uint64(grid.bounds[s + 1])):
            work.adjoint[p] = level + shape * grid.partial_weights[0, p]
        value += (
            grid.event_statistics[s, 0] * (level + log_shape)
            + (shape - 1.0) * grid.event_statistics[s, 1]
        )
    compute_exp(work.adjoint, work.cumulative_hazard)
    return value


@kernel
def _backpropagate_weibull(
    grid: BaselineGrid, parameters: FloatArray, work: FullLikelihoodWorkspace, out: FloatArray
) -> None:
    """Write the gradient in each stratum's level and log shape to `out`."""
    for s in range(len(grid.event_statistics)):
        level_gradient = grid.event_statistics[s, 0]
        shape_gradient = grid.event_statistics[s, 1]
        for p in range(np.uint64(grid.bounds[s]), np.uint64(grid.bounds[s + 1])):
            level_gradient += work.adjoint[p] * work.cumulative_hazard[p]
            shape_gradient += (
                work.adjoint[p] * work.cumulative_hazard[p] * grid.partial_weights[0, p]
            )
        out[2 * s] = level_gradient
        out[2 * s + 1] = grid.event_statistics[s, 0] + shape_gradient * math.exp(
            parameters[2 * s + 1]
        )


@LOG_LIKELIHOOD.register(FullLikelihood)
def _compute_log_likelihood(
    likelihood: FullLikelihood, eta: FloatArray, gradient: FloatArray, requested: np.int64
) -> float:
    risk, cumulative_hazard, adjoint, interval_terms = likelihood.work
    row_count = likelihood.row_count
    grid = likelihood.grid
    is_weibull = len(likelihood.grid.cell_weights) == 0
    compute_exp(eta, risk)
    value = dot(likelihood.event_weights, eta) + likelihood.constant
    if is_weibull:
        value += _evaluate_weibull(grid, eta[row_count:], likelihood.work)
    else:
        _integrate_hazard(grid, risk[row_count:], cumulative_hazard)

    fill_zeros(interval_terms)
    terms = likelihood.censoring_intervals
    for k in range(len(terms.row)):
        exposure = risk[terms.row[k]] * cumulative_hazard[terms.point[k]]
        interval_terms[likelihood.interval_index[k]] += terms.weight[k] * exposure
    for b in range(len(interval_terms)):
        probability = -math.expm1(-interval_terms[b])
        value += likelihood.interval_weight[b] * math.log(probability)
        interval_terms[b] = likelihood.interval_weight[b] * (1.0 - probability) / probability

    if not requested & GRADIENT:
        terms = likelihood.event_free
        for k in range(len(terms.row)):
            value -= terms.weight[k] * risk[terms.row[k]] * cumulative_hazard[terms.point[k]]
        return value

    fill_zeros(adjoint)
    copy_into(likelihood.event_weights, gradient)
    for k in range(len(terms.row)):
        rate = interval_terms[likelihood.interval_index[k]] * terms.weight[k] * risk[terms.row[k]]
        gradient[terms.row[k]] += rate * cumulative_hazard[terms.point[k]]
        adjoint[terms.point[k]] += rate
    terms = likelihood.event_free
    for k in range(len(terms.row)):
        rate = terms.weight[k] * risk[terms.row[k]]
        exposure = rate * cumulative_hazard[terms.point[k]]
        value -= exposure
        gradient[terms.row[k]] -= exposure
        adjoint[terms.point[k]] -= rate
    if is_weibull:
        _backpropagate_weibull(grid, eta[row_count:], likelihood.work, gradient[row_count:])
    else:
        _backpropagate_integral(grid, risk[row_count:], adjoint, gradient[row_count:])
    return value
