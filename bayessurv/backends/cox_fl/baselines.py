"""The fitted state of each baseline hazard, and the quadrature that integrates it."""

import numpy as np
from numpy.polynomial import polynomial
from scipy.sparse import csr_array, eye_array

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.records import record
from bayessurv.terms.redaction import TimeRounder
from bayessurv.terms.splines import SplineBasis

NODES_PER_CELL = 4
_CELLS_PER_KNOT = 3
_FIRST_CELL_BISECTIONS = 6  # hazards change fastest at the start of follow-up

_GAUSS_POINTS, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(NODES_PER_CELL)
_UNIT_NODES = (_GAUSS_POINTS + 1) / 2
_LAGRANGE_COEFFICIENTS = np.linalg.inv(np.vander(_UNIT_NODES, increasing=True))


class Quadrature:
    """Composite Gauss-Legendre quadrature on the cells between `edges`.

    Within a cell, the integrand is the cubic that interpolates its nodes. The nodes do not depend
    on the integration limits, so splitting an interval never changes its integral.
    """

    def __init__(self, edges: FloatArray) -> None:
        self.edges, self.widths = edges, np.diff(edges)
        self.nodes = (edges[:-1, None] + self.widths[:, None] * _UNIT_NODES).ravel()
        self.cell_weights = self.widths[:, None] * _GAUSS_WEIGHTS / 2

    def _locate_times(self, times: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return each time's cell index, and its relative position in that cell, in [0, 1]."""
        cell = np.clip(np.searchsorted(self.edges, times) - 1, 0, len(self.widths) - 1)
        return cell, np.clip((times - self.edges[cell]) / self.widths[cell], 0.0, 1.0)

    def compute_interpolation_weights(self, times: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return each time's cell, and the (nodes, times) Lagrange interpolation weights."""
        cell, fraction = self._locate_times(times)
        return cell, np.asarray(polynomial.polyval(fraction, _LAGRANGE_COEFFICIENTS), float)

    def compute_partial_weights(self, times: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return each time's cell, and the weights of the integral from the cell's start."""
        cell, fraction = self._locate_times(times)
        return cell, polynomial.polyval(
            fraction, polynomial.polyint(_LAGRANGE_COEFFICIENTS)
        ) * self.widths[cell]


@record("SplineBaseline")
class SplineBaseline:
    """The log hazard is `build_matrix(t) @ weights`."""

    basis: SplineBasis

    title = "P-spline"

    def round_times(self, rounder: TimeRounder) -> SplineBaseline:
        return SplineBaseline(rounder.round_basis(self.basis))

    def build_matrix(self, times: FloatArray) -> csr_array:
        return self.basis.build_matrix(times)

    def build_quadrature(self) -> Quadrature:
        edges = self.basis.build_grid(_CELLS_PER_KNOT * self.basis.interval_count + 1)
        early_edges = edges[0] + (edges[1] - edges[0]) * 0.5 ** np.arange(
            _FIRST_CELL_BISECTIONS, 0, -1
        )
        return Quadrature(np.concatenate([edges[:1], early_edges, edges[1:]]))


@record("PiecewiseBaseline")
class PiecewiseBaseline:
    """The log hazard on (edges[j], edges[j + 1]] is weights[j]."""

    edges: tuple[float, ...]

    title = "piecewise-constant"

    def round_times(self, rounder: TimeRounder) -> PiecewiseBaseline:
        return PiecewiseBaseline(
            (float(rounder.round_down(self.edges[0])), *rounder.round_edges(self.edges[1:]))
        )

    def build_matrix(self, times: FloatArray) -> csr_array:
        identity = eye_array(len(self.edges) - 1, format="csr")
        return csr_array(identity[np.searchsorted(self.edges[1:-1], times)])

    def build_quadrature(self) -> Quadrature:
        return Quadrature(np.array(self.edges))


@record("WeibullBaseline")
class WeibullBaseline:
    """The weights are a level and a log shape: log H(t) = level + shape * (log t - log_time)."""

    log_time: float

    title = "Weibull"

    def round_times(self, rounder: TimeRounder) -> WeibullBaseline:
        return self


Baseline = SplineBaseline | PiecewiseBaseline | WeibullBaseline
