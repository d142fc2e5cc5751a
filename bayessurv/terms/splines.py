"""One-dimensional bases, and the random-walk prior on their weights."""

import math

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.priors.variances import InverseGamma
from bayessurv.records import record


@record("SplineBasis", basis_count="size")
class SplineBasis:
    """B-splines on [lower, upper], extrapolated linearly outside it.

    The knots are equidistant if `inner_knots` is empty. Those beyond each end of the range repeat
    the width of the interval at that end.
    """

    lower: float
    upper: float
    basis_count: int
    degree: int = 3
    inner_knots: tuple[float, ...] = ()

    @property
    def interval_count(self) -> int:
        return self.basis_count - self.degree

    @property
    def edges(self) -> FloatArray:
        """The knots from `lower` to `upper`."""
        if self.inner_knots:
            return np.array([self.lower, *self.inner_knots, self.upper])
        return np.linspace(self.lower, self.upper, self.interval_count + 1)

    @property
    def positions(self) -> FloatArray:
        """The weights of an increasing straight line (the Greville abscissae), starting at 0."""
        knots = self._build_scaled_knots()
        window = knots[1:-1] if self.degree else knots
        means = np.convolve(window, np.ones(self.degree or 2), "valid") / (self.degree or 2)
        return np.asarray(means - means[0], float)

    def _scale_values(self, x: FloatArray) -> FloatArray:
        fractions = (np.asarray(x, float) - self.lower) / (self.upper - self.lower)
        return np.asarray(fractions * self.interval_count)

    def _build_scaled_knots(self) -> FloatArray:
        """Return all knots, on the scale on which the range is [0, interval_count]."""
        edges = (
            self._scale_values(self.edges)
            if self.inner_knots
            else np.arange(self.interval_count + 1.0)
        )
        steps, widths = np.arange(1, self.degree + 1), np.diff(edges)
        return np.concatenate([-widths[0] * steps[::-1], edges, edges[-1] + widths[-1] * steps])

    def build_grid(self, point_count: int) -> FloatArray:
        """Return points from `lower` to `upper` that are spaced like the knots."""
        if not self.inner_knots:
            return np.linspace(self.lower, self.upper, point_count)
        indices = np.arange(point_count) * self.interval_count / (point_count - 1)
        return np.interp(indices, np.arange(self.interval_count + 1), self.edges)

    def build_matrix(self, x: FloatArray) -> csr_array:
        """Return the (len(x), basis_count) basis."""
        knots, position = self._build_scaled_knots(), self._scale_values(x)
        interval_index = np.searchsorted(knots[self.degree + 1 : self.basis_count], position)
        start, stop = knots[interval_index + self.degree], knots[interval_index + self.degree + 1]
        # Distances are in units of the width of each value's interval, from its start.
        distance = (position - start) / (stop - start)
        fraction = np.clip(distance, 0.0, 1.0)
        window = interval_index + np.arange(2 * self.degree + 2)[:, None]
        nearby_knots = (knots[window] - start) / (stop - start)
        # De Boor's recurrence; the derivative follows from the basis of one degree lower.
        values = np.zeros((self.degree + 1, len(position)))
        slopes = np.zeros_like(values)
        values[0] = 1.0
        for degree in range(1, self.degree + 1):
            left_knots = nearby_knots[self.degree + 1 - degree : self.degree + 1]
            right_knots = nearby_knots[self.degree + 1 : self.degree + 1 + degree]
            scaled = values[:degree] * (degree / (right_knots - left_knots))
            slopes[: degree + 1] = -np.diff(scaled, axis=0, prepend=0.0, append=0.0)
            values[:degree] = (right_knots - fraction) * scaled
            values[1 : degree + 1] += (fraction + degree - (degree + left_knots)) * scaled
            values /= degree
        return build_banded_matrix(
            (values + slopes * (distance - fraction)).T, interval_index, self.basis_count
        )


@record("StepBasis", knots="values")
class PiecewiseLinearBasis:
    """Linear interpolation with one weight for each of the increasing `knots`."""

    knots: tuple[float, ...]

    @property
    def basis_count(self) -> int:
        return len(self.knots)

    @property
    def lower(self) -> float:
        return self.knots[0]

    @property
    def upper(self) -> float:
        return self.knots[-1]

    @property
    def positions(self) -> FloatArray:
        fractions = (np.array(self.knots) - self.lower) / (self.upper - self.lower)
        return np.asarray(fractions * (self.basis_count - 1))

    def build_matrix(self, x: FloatArray) -> csr_array:
        knots = np.array(self.knots)
        interval_index = np.clip(np.searchsorted(knots, x) - 1, 0, self.basis_count - 2)
        fraction = (x - knots[interval_index]) / np.diff(knots)[interval_index]
        return build_banded_matrix(
            np.column_stack([1 - fraction, fraction]), interval_index, self.basis_count
        )


def compute_knot_spacings(edges: FloatArray) -> FloatArray:
    """Return the distance from each inner element of `edges` to its nearer neighbour."""
    widths = np.diff(edges)
    return np.asarray(np.minimum(widths[:-1], widths[1:]))


def build_banded_matrix(
    entries: FloatArray, first_column: FloatArray | IntArray, column_count: int
) -> csr_array:
    """Return the sparse matrix whose row i holds `entries[i]` from column `first_column[i]`."""
    row_count, band_width = entries.shape
    columns = (first_column.astype(np.int64)[:, None] + np.arange(band_width)).ravel()
    return csr_array(
        (entries.ravel(), columns, band_width * np.arange(row_count + 1)),
        shape=(row_count, column_count),
    )


def build_default_walk_prior(basis_count: int, power: int = 3) -> InverseGamma:
    """Return the default prior of a random walk's variance.

    Its scale is proportional to `basis_count ** -power`, so that the prior smoothness does not
    depend on the number of weights.
    """
    return InverseGamma(0.001, 0.001 * (20 / basis_count) ** power, relative=True)


def build_difference_matrix(positions: FloatArray, order: int) -> FloatArray:
    """Return the difference operator whose outputs are independent under a random walk.

    These are ordinary differences of the given `order` if `positions` have unit spacing.
    """
    matrix = np.eye(len(positions))
    for k in range(1, order + 1):
        spacings = (positions[k:] - positions[:-k])[:, None] / k
        matrix = np.diff(matrix, axis=0) / (spacings if k < order else np.sqrt(spacings))
    return matrix


def build_spline_difference_matrix(basis: SplineBasis, order: int) -> FloatArray:
    """Return divided differences of the weights, each with the norm of an ordinary difference.

    Second differences then vanish on a straight line, and the prior allows the same deviation from
    it in every knot interval, however wide.
    """
    matrix = build_difference_matrix(basis.positions, order)
    ordinary_norm = math.sqrt(math.comb(2 * order, order))
    return np.asarray(matrix * (ordinary_norm / np.linalg.norm(matrix, axis=1, keepdims=True)))


def build_polynomial_basis(positions: FloatArray, order: int) -> FloatArray:
    """Return the null space of a random-walk penalty, with the constant as its first column."""
    return np.asarray(np.vander(2 * positions / positions[-1] - 1, order, increasing=True), float)


def orthogonalise_bases(
    gram: FloatArray, null_basis: FloatArray, penalised_basis: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Orthogonalise both bases in the inner product `gram`.

    `null_basis` becomes orthonormal in column order (Gram-Schmidt), and `penalised_basis`
    orthogonal to it.
    """
    null_gram = null_basis.T @ gram @ null_basis
    # The jitter matters only for an unidentified direction, which the collinearity check rejects.
    cholesky_factor = np.linalg.cholesky(null_gram + 1e-13 * np.diag(null_gram.diagonal()))
    null_basis = solve_triangular(cholesky_factor, null_basis.T, lower=True).T
    return null_basis, penalised_basis - null_basis @ (null_basis.T @ gram @ penalised_basis)


def decompose_random_walk(
    gram: FloatArray, order: int, positions: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return bases with weights = `null_basis @ c + penalised_basis @ u`.

    u holds the independent increments of the random walk. `gram` is the mean outer product of the
    basis rows, so that `null_basis[:, 0]` is the constant 1.
    """
    positions = np.arange(len(gram), dtype=float) if positions is None else positions
    difference_matrix = build_difference_matrix(positions, order)[:, order:]
    penalised_basis = solve_triangular(
        difference_matrix, np.eye(len(difference_matrix)), lower=True
    )
    return orthogonalise_bases(
        gram,
        build_polynomial_basis(positions, order),
        np.pad(penalised_basis, ((order, 0), (0, 0))),
    )


def decompose_spline_prior(
    gram: FloatArray, basis: SplineBasis, order: int, nugget_ratio: float
) -> tuple[FloatArray, FloatArray]:
    """Return the bases of `decompose_random_walk` for unequally spaced knots.

    Each weight also has independent noise, with `nugget_ratio` times the variance of an increment.
    """
    differences = build_spline_difference_matrix(basis, order)
    covariance = np.eye(len(differences)) + nugget_ratio * differences @ differences.T
    # A triangular solve would extrapolate a narrow interval's slope over the wide ones, and the
    # orthogonalisation would lose that many digits.
    penalised_basis = np.linalg.pinv(differences) @ np.linalg.cholesky(covariance)
    return orthogonalise_bases(
        gram, build_polynomial_basis(basis.positions, order), penalised_basis
    )


def compute_mean_gram(basis: csr_array) -> FloatArray:
    return np.asarray((basis.T @ basis).toarray() / basis.shape[0])


def diagonalise_information(
    penalised_basis: FloatArray, gram: FloatArray, nuisance_basis: FloatArray
) -> FloatArray:
    """Rotate `penalised_basis` so that its information given `nuisance_basis` is diagonal.

    The directions are independent under the prior, and remain so. `gram` is the information matrix
    of the weights.
    """
    cross_information = nuisance_basis.T @ gram @ penalised_basis
    explained = (
        cross_information.T
        @ np.linalg.lstsq(nuisance_basis.T @ gram @ nuisance_basis, cross_information)[0]
    )
    return np.asarray(
        penalised_basis
        @ np.linalg.eigh(penalised_basis.T @ gram @ penalised_basis - explained)[1][:, ::-1]
    )
