"""te(): a surface in two covariates, with a variance for each direction."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from bayessurv.arrays import FloatArray, split_into_blocks
from bayessurv.data.response import Response
from bayessurv.data.variables import Variable, VariableEncoder
from bayessurv.records import record
from bayessurv.terms.base import EffectKind, PenaltyStructure, SmoothTerm
from bayessurv.terms.curve import (
    SPLINE_PARAMETERS,
    build_covariate_basis,
    evaluate_basis,
)
from bayessurv.terms.knots import read_spline_options
from bayessurv.terms.smooth_call import SmoothCall, SmoothDeclaration
from bayessurv.terms.splines import (
    SplineBasis,
    build_default_walk_prior,
    build_polynomial_basis,
    build_spline_difference_matrix,
    compute_mean_gram,
    orthogonalise_bases,
)

_DEFAULT_BASIS_COUNT = 8
_GRID_POINT_COUNT = 30
_BLOCK_ROW_COUNT = 10_000


@record("TensorTerm", difference_order="order")
class TensorProductTerm(SmoothTerm):
    """A tensor-product P-spline. The weights of the second margin vary fastest."""

    variables: tuple[Variable, ...]
    bases: tuple[SplineBasis, ...]
    difference_order: int

    @property
    def weight_count(self) -> int:
        return self.bases[0].basis_count * self.bases[1].basis_count

    @property
    def effect_kind(self) -> EffectKind:
        return "surface"

    def build_matrix(self, frame: pd.DataFrame) -> csr_array:
        return self._build_basis(
            [variable.evaluate_as_numeric(frame) for variable in self.variables]
        )

    def build_effect_basis(self, points: pd.DataFrame) -> csr_array:
        return self._build_basis(
            [points[variable.label].to_numpy(float) for variable in self.variables]
        )

    def _build_basis(self, values: list[FloatArray]) -> csr_array:
        from patsy import te

        margin_inputs = zip(self.bases, values, self.variables, strict=True)
        margins = [evaluate_basis(basis, x, variable.label) for basis, x, variable in margin_inputs]
        row_blocks = [csr_array((0, self.weight_count))] + [
            csr_array(te(*(margin[rows].toarray() for margin in margins)))
            for rows in split_into_blocks(len(values[0]), _BLOCK_ROW_COUNT)
        ]
        return csr_array(vstack(row_blocks))

    def build_penalty_structure(self, frame: pd.DataFrame) -> PenaltyStructure:
        # The Kronecker product of the marginal eigenvectors diagonalises both penalties.
        operators = (
            build_spline_difference_matrix(basis, self.difference_order) for basis in self.bases
        )
        (x_eigenvalues, u), (z_eigenvalues, v) = (
            np.linalg.eigh(operator.T @ operator) for operator in operators
        )
        x_eigenvalues[: self.difference_order] = z_eigenvalues[: self.difference_order] = 0.0
        penalty = np.column_stack(
            [
                np.repeat(x_eigenvalues, len(z_eigenvalues)),
                np.tile(z_eigenvalues, len(x_eigenvalues)),
            ]
        )
        marginal_null_bases = (
            build_polynomial_basis(basis.positions, self.difference_order) for basis in self.bases
        )
        polynomial_basis = np.asarray(np.kron(*marginal_null_bases), float)
        is_penalised = penalty.any(axis=1)
        eigenvectors = np.asarray(np.kron(u, v), float)[:, is_penalised]
        null_basis, penalised_basis = orthogonalise_bases(
            compute_mean_gram(self.build_matrix(frame)), polynomial_basis, eigenvectors
        )
        return PenaltyStructure(null_basis[:, 1:], penalised_basis, penalty[is_penalised])

    def build_effect_grid(self) -> pd.DataFrame:
        marginal_grids = [
            np.linspace(basis.lower, basis.upper, _GRID_POINT_COUNT) for basis in self.bases
        ]
        pairs = zip(self.variables, np.meshgrid(*marginal_grids, indexing="ij"), strict=True)
        return pd.DataFrame({variable.label: x.ravel() for variable, x in pairs})


def build_tensor_product_terms(
    call: SmoothCall, encoder: VariableEncoder, response: Response
) -> list[SmoothTerm]:
    """Build te(): the tensor product of two B-spline bases. `knots` may be a pair, for x and z."""
    knots = call.options.get_value("knots", "adaptive")
    is_pair = isinstance(knots, tuple) and len(knots) == 2 and isinstance(knots[0], tuple | str)
    margin_options = [
        read_spline_options(call.options, value, _DEFAULT_BASIS_COUNT)
        for value in (knots if is_pair else (knots, knots))
    ]
    variables = tuple(encoder.get_variable(call.inputs[key], "number") for key in "xz")
    bases = tuple(
        build_covariate_basis(call, options, variable, encoder.frame)
        for options, variable in zip(margin_options, variables, strict=True)
    )
    basis_counts = [basis.basis_count for basis in bases]
    call.validate_weight_count(basis_counts[0] * basis_counts[1], "Use a smaller k.")
    prior = call.options.get_variance_prior() or build_default_walk_prior(max(basis_counts), 2)
    suffixes = tuple(f"[{variable.label}]" for variable in variables)
    order = margin_options[0].order
    return [TensorProductTerm(call.name, call.name, suffixes, prior, variables, bases, order)]


TENSOR_PRODUCT = SmoothDeclaration(
    parameters=("x", "z", "*", *SPLINE_PARAMETERS, "knots"),
    build_terms=build_tensor_product_terms,
    required_count=2,
    input_names=("x", "z"),
    supplies_main_effect=False,
)
