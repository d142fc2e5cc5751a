"""The likelihood's curvature, by finite differences of its gradient, and the mass matrix."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.inference.chain import (
    ChainState,
    PackedTarget,
    borrow_workspace,
    evaluate_in_workspace,
    evaluate_likelihood,
)
from bayessurv.inference.layout_packing import compute_column_magnitudes, compute_weighted_squares
from bayessurv.model.compiler import CompiledModel
from bayessurv.priors.base import Shrinkage
from bayessurv.sampler.marginal_lasso import MARGINALISED_DTYPE
from bayessurv.sampler.variance_updates import FIXED
from bayessurv.sampler.whitening import MassMatrix

# Longer than pi / 2, to offset the autocorrelation from rejections and from the Gibbs steps.
DEFAULT_TRAJECTORY_LENGTH = 2.35
_FINITE_DIFFERENCE_STEP = 1e-6  # on the scale of the predictor
_MIN_DENSE_CAPACITY, _MAX_DENSE_CAPACITY = 48, 1500
# A Cholesky factorisation of size p costs about as much as a transition's gradients at p^2 = 12 n.
_DENSE_ENTRIES_PER_ROW = 12


class Curvature(NamedTuple):
    """The Hessian of the negative log-likelihood: the dense block's rows, and the diagonal."""

    dense_rows: FloatArray
    diagonal: FloatArray


def _select_dense_indices(compiled: CompiledModel) -> IntArray:
    """Return the coefficients to whiten jointly: unpenalised ones and small shrinkage terms."""
    is_dense, penalties = np.ones(compiled.coefficients.size, bool), compiled.coefficients.penalties
    for penalty in penalties:
        is_dense[penalty.coefficient_slice] = False
    capacity = np.clip(
        np.sqrt(_DENSE_ENTRIES_PER_ROW * len(compiled.episodes.row)),
        _MIN_DENSE_CAPACITY,
        _MAX_DENSE_CAPACITY,
    )
    for penalty in sorted(penalties, key=lambda penalty: len(penalty.base_precision)):
        if (
            isinstance(penalty.prior, Shrinkage)
            and is_dense.sum() + len(penalty.base_precision) <= capacity
        ):
            is_dense[penalty.coefficient_slice] = True
    return np.flatnonzero(is_dense)[-_MAX_DENSE_CAPACITY:]


class CurvatureEstimator:
    """Estimates the curvature, with a gradient count that grows only with the dense block."""

    def __init__(self, packed_target: PackedTarget, compiled: CompiledModel) -> None:
        self.packed_target = packed_target
        self._base_dense_indices = _select_dense_indices(compiled)
        self.dense_indices = self._base_dense_indices
        self.marginalised = np.zeros(0, MARGINALISED_DTYPE)
        self._step_sizes = _FINITE_DIFFERENCE_STEP / compute_column_magnitudes(packed_target.layout)
        # Column colouring: blocks that do not act on the rows write to disjoint entries of the
        # predictor, so one perturbation serves a coefficient of each.
        self._colours = np.full(packed_target.coefficient_count, -1)
        acts_on_rows, row_count = np.zeros(packed_target.coefficient_count, bool), 0
        for block, span in zip(
            compiled.coefficients.blocks, compiled.coefficients.block_slices, strict=True
        ):
            if block.row_indices is None:
                self._colours[span] = np.arange(block.coefficient_count)
            else:
                acts_on_rows[span], row_count = (
                    True,
                    max(row_count, block.input_start + len(block.row_indices)),
                )
        self._colours[self.dense_indices], acts_on_rows[self.dense_indices] = -1, False
        self._acts_on_rows, self._predictor_size = acts_on_rows, len(compiled.offset)
        self._probe_signs = np.random.default_rng(0).choice(
            [-1.0, 1.0], row_count * bool(acts_on_rows.any())
        )

    @property
    def gradients_per_point(self) -> int:
        return len(self.dense_indices) + int(self._colours.max(initial=-1)) + 4

    def set_marginalised(self, marginalised: NDArray[np.void]) -> None:
        """Set the `marginalised` lasso coefficients, and include them in the dense block."""
        self.dense_indices = np.union1d(self._base_dense_indices, marginalised["coefficient_index"])
        self.marginalised = marginalised

    def set_latent_state(self, chain: ChainState) -> None:
        """Condition subsequent estimates on the latent state of `chain`."""
        if self.packed_target.latent_width:
            likelihood = self.packed_target.likelihood._replace(work=chain.work)
            self.packed_target = self.packed_target._replace(likelihood=likelihood)

    def evaluate_likelihood(self, thetas: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log-likelihood and its gradient at each row of `thetas`."""
        return evaluate_likelihood(self.packed_target, thetas)

    def estimate_curvature(self, thetas: FloatArray, row_weight_thetas: FloatArray) -> Curvature:
        """Return the mean curvature over `thetas`.

        The row weights, which are cheaper to estimate, are averaged over `row_weight_thetas`.
        """
        dense_indices, colours, dense_count = (
            self.dense_indices,
            self._colours,
            len(self.dense_indices),
        )
        perturbations = np.zeros(
            (1 + dense_count + colours.max(initial=-1) + 1, self.packed_target.coefficient_count)
        )
        perturbations[1 + np.arange(dense_count), dense_indices] = self._step_sizes[dense_indices]
        coloured = np.flatnonzero(colours >= 0)
        perturbations[1 + dense_count + colours[coloured], coloured] = self._step_sizes[coloured]
        differences = np.zeros((len(perturbations) - 1, self.packed_target.coefficient_count))
        for theta in thetas:
            gradients = self.evaluate_likelihood(theta + perturbations)[1]
            differences += (gradients[0] - gradients[1:]) / len(thetas)
        dense_rows = differences[:dense_count] / self._step_sizes[dense_indices, None]
        diagonal = np.zeros(self.packed_target.coefficient_count)
        if len(self._probe_signs) and self.packed_target.uses_likelihood:
            square_sums = compute_weighted_squares(
                self.packed_target.layout,
                self._estimate_row_weights(row_weight_thetas),
                len(diagonal),
            )
            diagonal[self._acts_on_rows] = square_sums[self._acts_on_rows]
        diagonal[coloured] = (
            differences[dense_count + colours[coloured], coloured] / self._step_sizes[coloured]
        )
        dense_rows[:, dense_indices] = _make_positive_definite(dense_rows[:, dense_indices])
        diagonal[dense_indices] = dense_rows[np.arange(dense_count), dense_indices]
        return Curvature(dense_rows, abs(diagonal))

    def _estimate_row_weights(self, thetas: FloatArray) -> FloatArray:
        """Return the diagonal of the Hessian in the rows' eta, averaged over `thetas`.

        All rows are perturbed at once, with random signs that cancel the small off-diagonal terms.
        """
        layout, row_count = self.packed_target.layout, len(self._probe_signs)
        offset, weights = layout.offset.copy(), np.zeros(self._predictor_size)
        offset[:row_count] += _FINITE_DIFFERENCE_STEP * self._probe_signs
        with borrow_workspace(self.packed_target) as (workspace, likelihood):
            unperturbed = self.packed_target._replace(likelihood=likelihood)
            perturbed = unperturbed._replace(layout=layout._replace(offset=offset))
            for theta in thetas:
                for packed_target, sign in ((unperturbed, 1.0), (perturbed, -1.0)):
                    evaluate_in_workspace(workspace, packed_target, theta[None])
                    weights[:row_count] += sign * workspace.gradient[:row_count]
        weights[:row_count] *= self._probe_signs / (_FINITE_DIFFERENCE_STEP * len(thetas))
        return weights

    def build_mass_matrix(
        self,
        curvature: Curvature,
        precision: FloatArray,
        theta: FloatArray,
        gradient: FloatArray,
        information_fraction: float = 1.0,
    ) -> MassMatrix:
        """Build the mass matrix of the local Gaussian with `gradient` at `theta`, scales fixed.

        The information outside the dense block is multiplied by `information_fraction`.
        """
        dense_indices, dense_rows = self.dense_indices, curvature.dense_rows
        regression = self._solve_dense_block(curvature, precision, dense_rows)
        information = curvature.diagonal - (dense_rows * regression).sum(axis=0)
        information = information_fraction * np.maximum(information, 0.01 * curvature.diagonal)
        natural_parameter = information * theta + gradient
        natural_parameter -= (
            gradient[dense_indices] - precision[dense_indices] * theta[dense_indices]
        ) @ regression
        information[dense_indices] = 1.0
        natural_parameter[dense_indices] = dense_rows @ theta + gradient[dense_indices]
        terms = self.packed_target.priors.terms
        needs_refactorisation = bool(np.isin(terms["start"], self._base_dense_indices).any())
        coefficient_count = self.packed_target.coefficient_count
        return MassMatrix(
            dense_indices,
            dense_rows,
            information,
            curvature.diagonal,
            natural_parameter,
            moves_with_scale=np.zeros(coefficient_count),
            scale_transforms=np.tile([0.0, 0.0, 1.0, 0.0], (len(terms), 1)),
            coordinate_sd=np.ones(coefficient_count + len(terms)),
            marginalised=self.marginalised,
            trajectory_length=DEFAULT_TRAJECTORY_LENGTH,
            needs_refactorisation=needs_refactorisation,
        )

    def find_movable_terms(self) -> IntArray:
        """Return the indices of the terms whose scales HMC updates with their coefficients."""
        terms = self.packed_target.priors.terms
        dense_start, dense_stop = np.searchsorted(
            self.dense_indices, [terms["start"], terms["stop"]]
        )
        is_outside_dense_block = dense_stop - dense_start < terms["stop"] - terms["start"]
        return np.flatnonzero(is_outside_dense_block & (terms["scale_prior"] != FIXED))

    def compute_newton_step(
        self, curvature: Curvature, precision: FloatArray, theta: FloatArray, gradient: FloatArray
    ) -> FloatArray:
        """Return the step from `theta` to the mean of its local Gaussian approximation."""
        mass_matrix = self.build_mass_matrix(curvature, precision, theta, gradient)
        mean = mass_matrix.natural_parameter / (mass_matrix.information + precision)
        mean[self.dense_indices] = 0.0
        residual = mass_matrix.natural_parameter[self.dense_indices] - curvature.dense_rows @ mean
        mean[self.dense_indices] = self._solve_dense_block(curvature, precision, residual)
        return np.asarray(mean - theta)

    def _solve_dense_block(
        self, curvature: Curvature, precision: FloatArray, x: FloatArray
    ) -> FloatArray:
        block = curvature.dense_rows[:, self.dense_indices] + np.diag(
            precision[self.dense_indices] + 1e-100
        )
        return np.asarray(cho_solve(cho_factor(block, check_finite=False), x, check_finite=False))


def _make_positive_definite(hessian: FloatArray) -> FloatArray:
    """Symmetrise `hessian` and take the absolute eigenvalues, after scaling by its diagonal.

    Away from the mode, or with a mixture error distribution, the likelihood need not be concave.
    """
    scale = np.sqrt(np.maximum(abs(np.diag(hessian)), 1e-100))
    scaled = hessian / scale / scale[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh((scaled + scaled.T) / 2)
    eigenvectors *= scale[:, None]
    return np.asarray((eigenvectors * np.maximum(abs(eigenvalues), 1e-11)) @ eigenvectors.T)
