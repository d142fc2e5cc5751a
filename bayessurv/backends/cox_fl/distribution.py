"""Survival distributions of the Cox full likelihood. `weights` is (draws, strata, weights)."""

import numpy as np
from scipy.sparse import csr_array

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.backends.cox_fl.baselines import (
    NODES_PER_CELL,
    PiecewiseBaseline,
    SplineBaseline,
    WeibullBaseline,
)
from bayessurv.backends.cox_fl.pointwise_kernels import (
    BandedMatrix,
    fill_basis_log_likelihood,
    fill_weibull_log_likelihood,
)
from bayessurv.survival.distribution import (
    build_geometric_knots,
    compute_log_times,
    compute_saturating_exp,
)
from bayessurv.survival.proportional_hazards import (
    ProportionalHazardsDistribution,
    interpolate_time,
)
from bayessurv.terms.splines import build_banded_matrix

_INVERSION_POINTS_PER_CELL = 12  # in the table that inverts the cumulative hazard


class BasisHazardDistribution(ProportionalHazardsDistribution):
    """A log baseline hazard in a basis, integrated by the same quadrature as in the sampler."""

    def __init__(self, baseline: SplineBaseline | PiecewiseBaseline, weights: FloatArray) -> None:
        super().__init__()
        self._basis = baseline
        self._weights = weights
        self._quadrature = baseline.build_quadrature()

    def compute_baseline_log_hazard(self, stratum: int, times: FloatArray) -> FloatArray:
        return np.asarray(self._build_basis_matrix(times) @ self._weights[:, stratum].T)

    def _build_basis_matrix(self, times: FloatArray) -> csr_array:
        return self._basis.build_matrix(
            np.clip(times, self._quadrature.edges[0], self._quadrature.edges[-1])
        )

    def _build_integration_matrix(self, times: FloatArray) -> BandedMatrix:
        """Return the matrix that maps the result of `_build_table` to H at `times`."""
        cell, partial_weights = self._quadrature.compute_partial_weights(times)
        return BandedMatrix(
            cell * (NODES_PER_CELL + 1),
            np.column_stack([partial_weights.T, np.ones(len(times))]).copy(),
        )

    def compute_pointwise_log_likelihood(
        self, eta: FloatArray, stratum: IntArray, time: FloatArray, exact: BoolArray
    ) -> FloatArray:
        node_basis = _convert_to_banded(self._build_basis_matrix(self._quadrature.nodes))
        cell_weights = self._quadrature.cell_weights
        for s in np.unique(stratum):
            rows, weights = np.flatnonzero(stratum == s), self._weights[:, s].T.copy()
            row_data = (
                self._build_integration_matrix(time[rows]),
                _convert_to_banded(self._build_basis_matrix(time[rows])),
                exact[rows],
            )
            fill_basis_log_likelihood(weights, node_basis, cell_weights, rows, *row_data, eta)
        return eta

    def _build_table(self, stratum: int) -> FloatArray:
        """Tabulate each cell's hazard at its nodes, then the cumulative hazard at its start."""
        quadrature, draw_count = self._quadrature, len(self._weights)
        table = np.zeros((len(quadrature.widths), NODES_PER_CELL + 1, draw_count))
        log_hazard = self.compute_baseline_log_hazard(stratum, quadrature.nodes)
        table[:, :NODES_PER_CELL] = compute_saturating_exp(log_hazard).reshape(
            -1, NODES_PER_CELL, draw_count
        )
        for cell, cell_weights in enumerate(quadrature.cell_weights[:-1]):
            table[cell + 1, NODES_PER_CELL] = np.append(cell_weights, 1.0) @ table[cell]
        return table.reshape(-1, draw_count)

    def compute_baseline_cumulative_hazard(self, stratum: int, times: FloatArray) -> FloatArray:
        table = self.get_or_compute(stratum, lambda: self._build_table(stratum))
        first_column, entries = self._build_integration_matrix(times)
        values = build_banded_matrix(entries, first_column, len(table)) @ table
        return np.asarray(np.maximum(values, 0.0, out=values))

    def invert_baseline_cumulative_hazard(
        self, stratum: int, cumulative_hazard: FloatArray
    ) -> FloatArray:
        edges = self._quadrature.edges
        positions = np.linspace(
            0, len(edges) - 1, _INVERSION_POINTS_PER_CELL * (len(edges) - 1) + 1
        )
        times = np.interp(positions, np.arange(len(edges)), edges)
        table = self.get_or_compute(
            ("inverse", stratum), lambda: self.compute_baseline_cumulative_hazard(stratum, times)
        )
        return interpolate_time(times, table, cumulative_hazard)

    def build_knots(self, stratum: int, min_time: float, max_time: float) -> FloatArray:
        edges, basis = self._quadrature.edges, self._basis
        early_span = edges[-1] - edges[0]
        if isinstance(basis, SplineBaseline):
            edges = basis.basis.edges
            early_span = min(early_span, (edges[1] - edges[0]) * basis.basis.interval_count)
        # With a large linear predictor, the survival function decays within the first cell.
        early_knots = edges[0] + early_span * 0.5 ** np.arange(1, 13)
        return np.union1d(edges, early_knots)


def _convert_to_banded(matrix: csr_array) -> BandedMatrix:
    """Convert `matrix`, whose rows all have the same number of entries, in adjacent columns."""
    shape = matrix.shape[0], -1
    return BandedMatrix(
        matrix.indices.reshape(shape)[:, 0].astype(np.int64), matrix.data.reshape(shape)
    )


class WeibullDistribution(ProportionalHazardsDistribution):
    can_extrapolate = True

    def __init__(self, baseline: WeibullBaseline, weights: FloatArray) -> None:
        super().__init__()
        self._log_time = baseline.log_time
        self._level = weights[..., 0].T.copy()
        self._shape = np.exp(weights[..., 1].T, order="C")

    def compute_baseline_cumulative_hazard(self, stratum: int, times: FloatArray) -> FloatArray:
        values = np.outer(compute_log_times(times) - self._log_time, self._shape[stratum])
        values += self._level[stratum]
        return compute_saturating_exp(values) * (times > 0)[:, None]

    def compute_baseline_log_hazard(self, stratum: int, times: FloatArray) -> FloatArray:
        shape = self._shape[stratum]
        values = np.outer(compute_log_times(times) - self._log_time, shape - 1.0)
        values += self._level[stratum] + np.log(shape) - self._log_time
        return values

    def compute_pointwise_log_likelihood(
        self, eta: FloatArray, stratum: IntArray, time: FloatArray, exact: BoolArray
    ) -> FloatArray:
        row_data = (
            np.array(stratum, np.int64),
            compute_log_times(time) - self._log_time,
            np.array(exact),
        )
        fill_weibull_log_likelihood(
            self._level, self._shape, np.log(self._shape) - self._log_time, *row_data, eta
        )
        return eta

    def invert_baseline_cumulative_hazard(
        self, stratum: int, cumulative_hazard: FloatArray
    ) -> FloatArray:
        centred_log_time = (
            compute_log_times(cumulative_hazard) - self._level[stratum]
        ) / self._shape[stratum]
        return np.asarray(np.exp(self._log_time + centred_log_time))

    def build_knots(self, stratum: int, min_time: float, max_time: float) -> FloatArray:
        log_time_scale = 1.0 / float(np.median(self._shape[stratum]))
        return build_geometric_knots(self._log_time, log_time_scale, min_time, max_time)
