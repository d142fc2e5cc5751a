"""tv(): a Cox coefficient that is a P-spline in time."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array

from bayessurv.arrays import FloatArray
from bayessurv.data.response import Response
from bayessurv.data.training_data import TrainingData
from bayessurv.data.variables import (
    Variable,
    VariableEncoder,
    evaluate_component,
    get_frame_weights,
    list_numeric_components,
)
from bayessurv.errors import DataError
from bayessurv.records import record
from bayessurv.terms.base import PenaltyStructure, SmoothTerm, TimeVaryingTerm
from bayessurv.terms.curve import (
    GRID_POINT_COUNT,
    SPLINE_PARAMETERS,
    build_varying_coefficient_structure,
    evaluate_basis,
)
from bayessurv.terms.knots import read_spline_options
from bayessurv.terms.redaction import TimeRounder
from bayessurv.terms.smooth_call import SmoothCall, SmoothDeclaration
from bayessurv.terms.splines import (
    SplineBasis,
    build_default_walk_prior,
    compute_mean_gram,
    decompose_random_walk,
)

_MAX_BINS = 50


@record("VaryingTerm", difference_order="order", bin_times="times")
class TimeVaryingSplineTerm(TimeVaryingTerm):
    """A coefficient that in bin b equals the spline at `bin_times[b]`, the mean event time.

    It multiplies a numeric `variable`, or the indicator of one `level` of a factor.
    """

    variable: Variable
    level: int | None
    basis: SplineBasis
    difference_order: int
    bin_times: tuple[float, ...]

    @property
    def weight_count(self) -> int:
        return self.basis.basis_count

    @property
    def aliases(self) -> tuple[str, ...]:
        return self.variable.label, f"tv({self.variable.label})"

    @property
    def multiplier(self) -> Variable:
        return self.variable

    @property
    def multiplier_level(self) -> str | None:
        levels = self.variable.levels
        return None if self.level is None or levels is None else levels[self.level]

    def evaluate_covariate(self, frame: pd.DataFrame) -> FloatArray:
        return evaluate_component(self.variable, self.level, frame)

    def build_bin_basis(self) -> csr_array:
        return self.basis.build_matrix(np.array(self.bin_times))

    def build_matrix(self, frame: pd.DataFrame) -> csr_array:
        first_bin_basis = self.build_bin_basis()[np.zeros(len(frame), int)]
        return csr_array(diags_array(self.evaluate_covariate(frame)) @ first_bin_basis)

    def build_penalty_structure(self, frame: pd.DataFrame) -> PenaltyStructure:
        decomposition = decompose_random_walk(
            compute_mean_gram(self.build_bin_basis()), self.difference_order
        )
        return build_varying_coefficient_structure(
            self, decomposition, self.evaluate_covariate(frame), frame
        )

    def build_effect_grid(self) -> pd.DataFrame:
        return pd.DataFrame({"time": self.basis.build_grid(GRID_POINT_COUNT)})

    def build_effect_basis(self, points: pd.DataFrame) -> csr_array:
        return evaluate_basis(self.basis, points["time"].to_numpy(float), "time")

    def redact_for_export(
        self,
        weights: FloatArray,
        training: TrainingData,
        rounder: TimeRounder,
        keep_groups: bool | None,
    ) -> tuple[SmoothTerm, FloatArray]:
        """Round the bin edges, the mean event times and the knots."""
        edges = rounder.round_edges(self.bin_edges)
        times = tuple(rounder.round_up(self.bin_times).tolist())
        return replace(
            self, bin_edges=edges, bin_times=times, basis=rounder.round_basis(self.basis)
        ), weights


def build_time_varying_terms(
    call: SmoothCall, encoder: VariableEncoder, response: Response
) -> list[SmoothTerm]:
    """Build tv(): one term for a numeric x, or one for each non-reference level of a factor."""
    options = read_spline_options(call.options, call.options.get_value("knots", "adaptive"))
    order, has_event = options.order, ~response.is_right_censored
    event_times = np.sort(response.upper[has_event])
    if len(upper_edges := np.unique(event_times)) < order + 2:
        raise DataError(
            f"{call.name} requires at least {order + 2} distinct event times, but there are "
            f"{len(upper_edges)}. Write it as a linear term."
        )
    if len(upper_edges) > _MAX_BINS:
        # Equal counts alone would leave one wide bin over the long tail of late events.
        bin_coordinate = (
            np.searchsorted(event_times, upper_edges, "right") / len(event_times) * 3
            + upper_edges / upper_edges[-1]
        )
        cut_points = np.linspace(bin_coordinate[0], bin_coordinate[-1], _MAX_BINS + 1)[1:-1]
        upper_edges = np.union1d(
            upper_edges[np.searchsorted(bin_coordinate, cut_points)], upper_edges[-1:]
        )
    bin_indices = np.searchsorted(upper_edges, event_times)
    times = tuple((np.bincount(bin_indices, event_times) / np.bincount(bin_indices)).tolist())
    basis = options.build_time_basis(
        response.upper[has_event],
        get_frame_weights(encoder.frame)[has_event],
        float(response.entry.min()),
        float(response.last_time.max()),
    )
    prior = call.options.get_variance_prior() or build_default_walk_prior(basis.basis_count)
    variable, edges = encoder.get_variable(call.inputs["x"]), tuple(upper_edges[:-1].tolist())
    return [
        TimeVaryingSplineTerm(
            name, label, ("",), prior, edges, variable, level, basis, order, times
        )
        for name, label, level in list_numeric_components(call.name, variable, encoder)
    ]


TIME_VARYING = SmoothDeclaration(
    parameters=("x", *SPLINE_PARAMETERS, "knots"),
    build_terms=build_time_varying_terms,
    replaces_main_effect=True,
)
