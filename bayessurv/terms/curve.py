"""ps() and rw(): a curve in one covariate, optionally by level or as a varying coefficient."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.sparse import csr_array, diags_array

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.column_types import convert_to_factor
from bayessurv.data.response import Response
from bayessurv.data.training_data import TrainingData
from bayessurv.data.variables import (
    Variable,
    VariableEncoder,
    compute_covariate_scales,
    get_frame_weights,
)
from bayessurv.errors import DataError, warn
from bayessurv.priors.base import VariancePrior
from bayessurv.records import record
from bayessurv.terms.base import PenaltyStructure, SmoothTerm
from bayessurv.terms.knots import (
    SplineOptions,
    read_spline_options,
)
from bayessurv.terms.redaction import TimeRounder, count_subjects
from bayessurv.terms.smooth_call import SmoothCall, SmoothDeclaration
from bayessurv.terms.splines import (
    PiecewiseLinearBasis,
    SplineBasis,
    build_default_walk_prior,
    compute_mean_gram,
    decompose_random_walk,
    decompose_spline_prior,
)

GRID_POINT_COUNT = 100
SPLINE_PARAMETERS = ("k", "degree", "order", "a", "b")
_EXPORT_GRID_POINT_COUNT = 101
# A covariate is long-tailed if its mean knot interval is this many times as wide as the median one.
_LONG_TAIL_WIDTH_RATIO = 1.75
# For such a covariate: the default number of B-splines, and the nugget ratio for that number.
# Without them, bands are too narrow where the data are dense (validation/smooth_coverage.py).
_LONG_TAIL_BASIS_COUNT, _NUGGET_RATIO = 30, 30.0


def evaluate_basis(
    basis: SplineBasis | PiecewiseLinearBasis, x: FloatArray, label: str
) -> csr_array:
    """Return the basis matrix at `x`, and warn if `x` requires extrapolation."""
    tolerance = 1e-9 * (basis.upper - basis.lower)
    if ((x < basis.lower - tolerance) | (x > basis.upper + tolerance)).any():
        warn(
            f"Some values of {label} are outside its training range, {basis.lower:.6g} to "
            f"{basis.upper:.6g}. Its curve is extrapolated linearly."
        )
    return basis.build_matrix(x)


@record("CurveTerm", difference_order="order")
class CurveTerm(SmoothTerm):
    """A curve in `variable`. With a factor `by`, the levels' weights are concatenated.

    `nugget_ratio` is the variance of independent noise in each weight, relative to tau^2.
    """

    variable: Variable
    basis: SplineBasis | PiecewiseLinearBasis
    difference_order: int
    by: Variable | None
    nugget_ratio: float = 0.0

    @property
    def levels(self) -> tuple[str, ...]:
        return (self.by and self.by.levels) or ()

    @property
    def weight_count(self) -> int:
        return self.basis.basis_count * max(len(self.levels), 1)

    @property
    def by_factor(self) -> Variable | None:
        return self.by if self.levels else None

    @property
    def multiplier(self) -> Variable | None:
        return None if self.levels else self.by

    def build_matrix(self, frame: pd.DataFrame) -> csr_array:
        basis = evaluate_basis(
            self.basis, self.variable.evaluate_as_numeric(frame), self.variable.label
        )
        if self.by is None:
            return basis
        if self.levels:
            return self._expand_by_level(basis, self.by.compute_codes(frame))
        return csr_array(diags_array(self.by.evaluate_as_numeric(frame)) @ basis)

    def _expand_by_level(self, basis: csr_array, codes: IntArray) -> csr_array:
        """Move each row of `basis` to the block of columns that belongs to its level."""
        columns = basis.indices + self.basis.basis_count * np.repeat(codes, np.diff(basis.indptr))
        return csr_array((basis.data, columns, basis.indptr), shape=(len(codes), self.weight_count))

    def _decompose_prior(self, matrix: csr_array) -> tuple[FloatArray, FloatArray]:
        """Return the null and penalised bases of one curve, given its rows' basis `matrix`."""
        gram, basis = compute_mean_gram(matrix), self.basis
        if isinstance(basis, SplineBasis) and basis.inner_knots:
            return decompose_spline_prior(gram, basis, self.difference_order, self.nugget_ratio)
        return decompose_random_walk(gram, self.difference_order, basis.positions)

    def build_penalty_structure(self, frame: pd.DataFrame) -> PenaltyStructure:
        basis = self.basis.build_matrix(self.variable.evaluate_as_numeric(frame))
        if self.by is not None and not self.levels:
            return build_varying_coefficient_structure(
                self, self._decompose_prior(basis), self.by.evaluate_as_numeric(frame), frame
            )
        codes = None if self.by is None else self.by.compute_codes(frame)
        level_bases = (
            [basis] if codes is None else [basis[codes == k] for k in range(len(self.levels))]
        )
        decompositions = [self._decompose_prior(level_basis) for level_basis in level_bases]
        return PenaltyStructure(
            block_diag(*(null_basis[:, 1:] for null_basis, _ in decompositions)),
            block_diag(*(penalised_basis for _, penalised_basis in decompositions)),
            np.repeat(
                np.eye(len(decompositions)), self.basis.basis_count - self.difference_order, axis=0
            ),
        )

    def build_effect_grid(self) -> pd.DataFrame:
        basis = self.basis
        x = (
            basis.build_grid(GRID_POINT_COUNT)
            if isinstance(basis, SplineBasis)
            else np.array(basis.knots)
        )
        if self.by is None or not self.levels:
            return pd.DataFrame({self.variable.label: x})
        levels = pd.Categorical(np.repeat(self.levels, len(x)), self.levels)
        return pd.DataFrame({self.variable.label: np.resize(x, len(levels)), self.by.label: levels})

    def build_effect_basis(self, points: pd.DataFrame) -> csr_array:
        label = self.variable.label
        basis = evaluate_basis(self.basis, points[label].to_numpy(float), label)
        if self.by is None or not self.levels:
            return basis
        return self._expand_by_level(
            basis, self.by.encode_levels(convert_to_factor(points[self.by.label].to_numpy()))
        )

    def redact_for_export(
        self,
        weights: FloatArray,
        training: TrainingData,
        rounder: TimeRounder,
        keep_groups: bool | None,
    ) -> tuple[SmoothTerm, FloatArray]:
        """Interpolate a random walk on a uniform grid if its knots are single subjects' values."""
        if not isinstance(self.basis, PiecewiseLinearBasis):
            return self, weights
        values, value_index = np.unique(
            self.variable.evaluate_as_numeric(training.frame), return_inverse=True
        )
        if np.median(count_subjects(training, value_index)) > 1 or not (values % 1).any():
            return self, weights
        grid = np.linspace(values[0], values[-1], _EXPORT_GRID_POINT_COUNT)
        curves = self.basis.build_matrix(grid) @ weights.reshape(-1, self.basis.basis_count).T
        redacted_term = replace(self, basis=PiecewiseLinearBasis(tuple(grid.tolist())))
        return redacted_term, curves.T.reshape(len(weights), -1)


def build_varying_coefficient_structure(
    term: SmoothTerm,
    decomposition: tuple[FloatArray, FloatArray],
    x: FloatArray,
    frame: pd.DataFrame,
) -> PenaltyStructure:
    """Build the penalty structure of a curve that multiplies the covariate `x`.

    The curve is not centred, and default priors scale with the unit of `x`.
    """
    null_basis, penalised_basis = decomposition
    covariate_scale = compute_covariate_scales(x[:, None], frame)[0]
    scaled_basis = penalised_basis / covariate_scale if term.prior.relative else penalised_basis
    return PenaltyStructure(
        null_basis / covariate_scale, scaled_basis, np.ones((penalised_basis.shape[1], 1))
    )


def require_distinct_values(
    call: SmoothCall, x: FloatArray, label: str, min_count: int
) -> FloatArray:
    """Return the sorted distinct values of `x`. Raises if there are fewer than `min_count`."""
    if len(values := np.unique(x)) < min_count:
        raise DataError(
            f"{call.name} requires at least {min_count} distinct values of {label}, but there are "
            f"{len(values)}. Write it as a linear term, or as a factor with C()."
        )
    return values


def build_covariate_basis(
    call: SmoothCall, options: SplineOptions, variable: Variable, frame: pd.DataFrame
) -> SplineBasis:
    """Return B-splines over the range of `variable` in the training `frame`."""
    x = variable.evaluate_as_numeric(frame)
    values = require_distinct_values(call, x, variable.label, options.order + 2)
    return options.build_basis(
        x, get_frame_weights(frame), float(values[0]), float(values[-1]), variable.label
    )


def build_p_spline_terms(
    call: SmoothCall, encoder: VariableEncoder, response: Response
) -> list[SmoothTerm]:
    """Build ps(): B-splines over the range of x."""
    variable, by = _encode_inputs(call, encoder)
    options = read_spline_options(call.options, call.options.get_value("knots", "adaptive"))
    basis, nugget_ratio = build_covariate_basis(call, options, variable, encoder.frame), 0.0
    widths = np.diff(basis.edges)
    if options.knots == "adaptive" and widths.mean() > _LONG_TAIL_WIDTH_RATIO * np.median(widths):
        if call.options.get_value("k") is None:
            options = options._replace(basis_count=_LONG_TAIL_BASIS_COUNT)
            basis = build_covariate_basis(call, options, variable, encoder.frame)
        if options.order == 2:
            # tau^2 is proportional to basis_count^-3, so the nugget's variance is constant.
            nugget_ratio = _NUGGET_RATIO * (basis.basis_count / _LONG_TAIL_BASIS_COUNT) ** 3
    default_prior = build_default_walk_prior(basis.basis_count)
    term = _build_curve(call, encoder.frame, variable, by, basis, options.order, default_prior)
    return [replace(term, nugget_ratio=nugget_ratio)]


def build_random_walk_terms(
    call: SmoothCall, encoder: VariableEncoder, response: Response
) -> list[SmoothTerm]:
    """Build rw(): one weight for each distinct value of x."""
    variable, by = _encode_inputs(call, encoder)
    x = variable.evaluate_as_numeric(encoder.frame)
    order = call.options.get_integer("order", 1, 1, 3)
    values = require_distinct_values(call, x, variable.label, order + 1)
    knots = values[np.diff(values, prepend=-np.inf) > 1e-10 * np.ptp(x)]
    basis = PiecewiseLinearBasis(tuple(knots.tolist()))
    default_prior = build_default_walk_prior(basis.basis_count, 2 * order - 1)
    return [_build_curve(call, encoder.frame, variable, by, basis, order, default_prior)]


def _encode_inputs(call: SmoothCall, encoder: VariableEncoder) -> tuple[Variable, Variable | None]:
    variable = encoder.get_variable(call.inputs["x"], "number")
    by = encoder.get_variable(call.inputs["by"]) if "by" in call.inputs else None
    if by is not None and not by.levels:
        by = encoder.get_variable(call.inputs["by"], "number")
    return variable, by


def _build_curve(
    call: SmoothCall,
    frame: pd.DataFrame,
    variable: Variable,
    by: Variable | None,
    basis: SplineBasis | PiecewiseLinearBasis,
    order: int,
    default_prior: VariancePrior,
) -> CurveTerm:
    levels = (by and by.levels) or ()
    call.validate_weight_count(
        basis.basis_count * max(len(levels), 1),
        "Use ps() with a smaller k, or round the covariate.",
    )
    if by is not None and levels:
        x, codes = variable.evaluate_as_numeric(frame), by.compute_codes(frame)
        for k, level in enumerate(levels):
            require_distinct_values(
                call, x[codes == k], f"{variable.label} in level {level!r}", order + 2
            )
    suffixes = tuple(f"[{level}]" for level in levels) or ("",)
    prior = call.options.get_variance_prior() or default_prior
    return CurveTerm(call.name, variable.label, suffixes, prior, variable, basis, order, by)


P_SPLINE = SmoothDeclaration(
    parameters=("x", *SPLINE_PARAMETERS, "by", "knots"),
    build_terms=build_p_spline_terms,
    input_names=("x", "by"),
    by_input="by",
)
RANDOM_WALK = SmoothDeclaration(
    parameters=("x", "order", "a", "b", "by"),
    build_terms=build_random_walk_terms,
    input_names=("x", "by"),
    by_input="by",
)
