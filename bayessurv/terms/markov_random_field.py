"""mrf(): a Markov random field on the regions of a map."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayessurv.arrays import IntArray
from bayessurv.data.column_types import convert_to_factor
from bayessurv.data.response import Response
from bayessurv.data.spatial_maps import SpatialMap, convert_to_map
from bayessurv.data.variables import Variable, VariableEncoder
from bayessurv.errors import DataError
from bayessurv.priors.variances import InverseGamma
from bayessurv.records import record
from bayessurv.terms.base import EffectKind, PenaltyStructure, SmoothTerm
from bayessurv.terms.random_effect import GroupedTerm, encode_group
from bayessurv.terms.smooth_call import SmoothCall, SmoothDeclaration
from bayessurv.terms.splines import build_banded_matrix


@record("FieldTerm")
class MarkovRandomFieldTerm(GroupedTerm):
    """An intrinsic Gaussian Markov random field that sums to zero over the training rows.

    Differences between neighbours are Normal(0, tau^2). An isolated region, and the level of a
    disconnected component of the map, have an independent Normal(0, tau^2) prior.
    """

    map: SpatialMap

    @property
    def effect_kind(self) -> EffectKind:
        return "map" if self.map.polygons else "levels"

    @property
    def spatial_map(self) -> SpatialMap:
        return self.map

    def encode_levels(self, values: pd.Categorical) -> IntArray:
        region_indices = self.map.find_region_indices(values.categories)
        names = np.where(
            region_indices < 0, values.categories, np.array(self.levels, object)[region_indices]
        )
        return self.group.encode_levels(convert_to_factor(names[values.codes]))

    def build_matrix(self, frame: pd.DataFrame) -> csr_array:
        return build_banded_matrix(
            np.ones((len(frame), 1)),
            self.encode_levels(self.group.evaluate_as_factor(frame)),
            self.weight_count,
        )

    def build_penalty_structure(self, frame: pd.DataFrame) -> PenaltyStructure:
        neighbour_counts = np.array([len(neighbours) for neighbours in self.map.neighbours])
        precision = np.diag(neighbour_counts.astype(float))
        precision[
            np.repeat(np.arange(self.weight_count), neighbour_counts), sum(self.map.neighbours, ())
        ] = -1.0
        # The added constant sorts the overall level last, separate from the other null vectors.
        eigenvalues, eigenvectors = np.linalg.eigh(
            precision + (2 * neighbour_counts.max() + 1) / self.weight_count
        )
        penalised_basis = eigenvectors[:, :-1] / np.sqrt(
            np.where(eigenvalues[:-1] < 1e-9, 1.0, eigenvalues[:-1])
        )
        row_fractions = self.build_matrix(frame).mean(axis=0)
        return PenaltyStructure(
            penalised_basis[:, :0],
            penalised_basis - row_fractions @ penalised_basis,
            np.ones((self.weight_count - 1, 1)),
        )


def build_markov_random_field_terms(
    call: SmoothCall, encoder: VariableEncoder, response: Response
) -> list[SmoothTerm]:
    """Build mrf(): one weight for each region of the map, including regions without rows."""
    spatial_map, group = convert_to_map(call.options.get_value("map")), encode_group(call, encoder)
    call.validate_weight_count(
        len(spatial_map.regions), "Merge regions, or use te() on their centroids."
    )
    levels = np.array(group.levels, object)
    if unknown_regions := levels[spatial_map.find_region_indices(levels) < 0].tolist():
        raise DataError(
            f"{call.name}: {len(unknown_regions)} of the regions in {group.label} are not on the "
            f"map, such as {unknown_regions[:5]}. "
            f"The map's region names include {list(spatial_map.regions[:5])}."
        )
    prior = call.options.get_variance_prior() or InverseGamma(0.001, 0.001, relative=True)
    region = Variable(group.label, group.expr, spatial_map.regions)
    return [MarkovRandomFieldTerm(call.name, group.label, ("",), prior, region, spatial_map)]


MARKOV_RANDOM_FIELD = SmoothDeclaration(
    parameters=("region", "map", "a", "b"),
    build_terms=build_markov_random_field_terms,
    required_count=2,
    input_names=("region",),
    supplies_main_effect=False,
)
