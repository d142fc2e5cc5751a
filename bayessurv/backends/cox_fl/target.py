"""The target of the Cox full likelihood: episodes as signed values of the cumulative hazard."""

from functools import partial

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.backends.cox_fl.baselines import (
    NODES_PER_CELL,
    Baseline,
    PiecewiseBaseline,
    Quadrature,
    WeibullBaseline,
)
from bayessurv.backends.cox_fl.likelihood import (
    BaselineGrid,
    ExposureTerms,
    FullLikelihood,
    FullLikelihoodWorkspace,
)
from bayessurv.data.training_data import get_row_weights
from bayessurv.design.episodes import Episodes
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.target import OutputReader, PosteriorVariable, PosteriorVariables, Target

_Endpoints = tuple[IntArray, FloatArray, FloatArray]  # episode, time, signed weight


def _build_endpoints(
    start: FloatArray, stop: FloatArray, weight: FloatArray, origin: float
) -> _Endpoints:
    """Express weight * (H(stop) - H(start)) as signed values of H, omitting H(origin) = 0."""
    nonempty = np.flatnonzero(stop > start)
    truncated = nonempty[start[nonempty] > origin]
    times = np.append(stop[nonempty], start[truncated])
    signed_weights = np.append(weight[nonempty], -weight[truncated])
    return np.append(nonempty, truncated), times, signed_weights


def build_target(compiled: CompiledModel, baseline: Baseline) -> Target:
    training, response = compiled.training, compiled.training.response
    stratum_count = compiled.spec.design.stratum_count
    order = np.lexsort((compiled.episodes.stop, training.stratum[compiled.episodes.row]))
    row, _, start, stop, event, _ = Episodes._make(column[order] for column in compiled.episodes)
    stratum = training.stratum[row]
    weight = get_row_weights(training)[row]
    lower = response.lower[row]

    origin = 0.0 if isinstance(baseline, WeibullBaseline) else float(response.entry.min())
    event_free = _build_endpoints(start, np.minimum(stop, lower), weight, origin)
    censored = _build_endpoints(np.maximum(start, lower), stop, np.ones(len(row)), origin)
    episode = np.append(event_free[0], censored[0])
    times = np.append(event_free[1], censored[1])
    # NumPy orders complex numbers by real and then imaginary part.
    points, point_index = np.unique(stratum[episode] + 1j * times, return_inverse=True)
    interval_rows, interval_index = np.unique(row[censored[0]], return_inverse=True)

    events = stratum[event], stop[event], weight[event]
    if isinstance(baseline, WeibullBaseline):
        grid = _build_weibull_grid(baseline, stratum_count, points.real, points.imag, *events)
        node_weights, constant = np.zeros(0), -baseline.log_time * float(weight @ event)
    else:
        grid, node_weights = _build_quadrature_grid(
            baseline.build_quadrature(), stratum_count, points.real, points.imag, *events
        )
        constant = 0.0

    event_weights, split = np.append(weight * event, node_weights), len(event_free[0])
    likelihood = FullLikelihood(
        event_weights,
        grid,
        ExposureTerms(
            event_free[0].astype(np.uint32), point_index[:split].astype(np.uint32), event_free[2]
        ),
        ExposureTerms(
            censored[0].astype(np.uint32), point_index[split:].astype(np.uint32), censored[2]
        ),
        interval_index.astype(np.uint32),
        get_row_weights(training)[interval_rows],
        len(row),
        constant,
        FullLikelihoodWorkspace(
            *map(np.zeros, (len(event_weights), len(points), len(points), len(interval_rows)))
        ),
    )
    return Target(
        compiled, likelihood, order, partial(_build_posterior_variables, compiled, baseline)
    )


def _build_weibull_grid(
    baseline: WeibullBaseline,
    stratum_count: int,
    point_stratum: FloatArray,
    point_time: FloatArray,
    stratum: IntArray,
    time: FloatArray,
    weight: FloatArray,
) -> BaselineGrid:
    summands = [weight, weight * (np.log(time) - baseline.log_time)]
    event_statistics = np.column_stack(
        [np.bincount(stratum, summand, stratum_count) for summand in summands]
    ).astype(float)
    bounds = np.searchsorted(point_stratum, np.arange(stratum_count + 1))
    return BaselineGrid(
        bounds,
        np.zeros((0, NODES_PER_CELL)),
        np.log(point_time)[None] - baseline.log_time,
        event_statistics,
    )


def _build_quadrature_grid(
    quadrature: Quadrature,
    stratum_count: int,
    point_stratum: FloatArray,
    point_time: FloatArray,
    stratum: IntArray,
    time: FloatArray,
    weight: FloatArray,
) -> tuple[BaselineGrid, FloatArray]:
    """Return the grid, and the weights that sum the events' log hazards from those at the nodes."""
    cell_count = len(quadrature.widths)
    cell, partial_weights = quadrature.compute_partial_weights(point_time)
    bounds = np.searchsorted(
        point_stratum * cell_count + cell, np.arange(stratum_count * cell_count + 1)
    )
    cell, interpolation_weights = quadrature.compute_interpolation_weights(time)
    node_indices = (
        NODES_PER_CELL * (stratum * cell_count + cell) + np.arange(NODES_PER_CELL)[:, None]
    )
    node_weights = np.zeros(NODES_PER_CELL * stratum_count * cell_count)
    np.add.at(node_weights, node_indices.ravel(), (interpolation_weights * weight).ravel())
    grid = BaselineGrid(
        bounds, quadrature.cell_weights, np.ascontiguousarray(partial_weights), np.zeros((0, 2))
    )
    return grid, node_weights


def _build_posterior_variables(
    compiled: CompiledModel, baseline: Baseline, outputs: OutputReader, _: FloatArray
) -> tuple[PosteriorVariables, PosteriorVariables]:
    strata, stratum_count = compiled.spec.design.strata, compiled.spec.design.stratum_count
    weights = np.stack([outputs(f"baseline_{s}") for s in range(stratum_count)], axis=2)
    latent = {
        "baseline": PosteriorVariable(weights, (("stratum", strata or None), ("weight", None)))
    }
    parameters = {}
    if isinstance(baseline, WeibullBaseline):
        parameters["shape"] = np.exp(weights[..., 1])
    elif isinstance(baseline, PiecewiseBaseline):
        parameters["log_rate"] = weights.mean(axis=-1)
    posterior = {
        name: PosteriorVariable.from_strata(values, strata) for name, values in parameters.items()
    }
    return posterior, latent
