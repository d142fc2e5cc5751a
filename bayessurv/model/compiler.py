"""Compiles a backend's predictors and parameters to blocks of coefficients.

A likelihood reads one input vector, which is linear in the coefficients. The compiler divides it
into named slots: one for each predictor, with an entry for each episode, and any that the backend
allocates, such as a log baseline hazard on a grid.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.data.training_data import TrainingData, count_events
from bayessurv.design.design import Design
from bayessurv.design.episodes import Episodes, split_episodes
from bayessurv.model.backend import Backend
from bayessurv.model.coefficients import Block, Coefficients
from bayessurv.model.collinearity import UnpenalisedColumns
from bayessurv.model.data_features import find_data_features
from bayessurv.model.model_spec import ModelSpec, PredictorSpec
from bayessurv.model.term_compiler import TermCompiler


class CompiledModel(NamedTuple):
    """A model specification with the data and coefficient blocks that a backend samples.

    `offset` is the likelihood's input when all coefficients are 0, and `slots` gives its slices by
    name. `effect_unit` is the effect size of the primary predictor that default priors treat as 1.
    """

    spec: ModelSpec
    training: TrainingData
    episodes: Episodes
    coefficients: Coefficients
    offset: FloatArray
    slots: dict[str, slice]
    effect_unit: float
    initial_values: Mapping[str, Any] = {}  # the default of the argument `init`


class Compiler:
    """A backend adds its predictors, then its own slots and blocks, and calls `build_model`.

    The constructor raises if the data have a feature that `backend_class` does not accept.
    """

    def __init__(
        self, backend_class: type[Backend], design: Design, training: TrainingData
    ) -> None:
        _validate_data_features(backend_class, design, training)
        self.design, self.training = design, training
        self.episodes = split_episodes(design, training.response)
        self.coefficients = Coefficients()
        self.event_count = count_events(training)
        self._effect_scales = backend_class.effect_scales
        self._slots: dict[str, slice] = {}
        self._offsets: list[FloatArray] = []
        self._predictors: list[PredictorSpec] = []
        self._unpenalised: list[UnpenalisedColumns] = []
        self._effect_unit = 1.0

    def allocate_slot(self, name: str, size: int, offset: FloatArray | float = 0.0) -> int:
        """Append `size` entries to the likelihood's input, and return the index of the first."""
        if name in self._slots:
            raise ValueError(f"The slot {name!r} is already allocated.")
        start = sum(map(len, self._offsets))
        self._slots[name] = slice(start, start + size)
        self._offsets.append(np.broadcast_to(offset, size).astype(float))
        return start

    def add_predictor(
        self,
        name: str,
        design: Design,
        effect_unit: float = 1.0,
        is_scaled: bool = False,
    ) -> PredictorSpec:
        """Allocate the slot `name`, and add a block for each term of `design`.

        `effect_unit` is the effect size that default priors treat as 1. With `is_scaled`, penalised
        terms act on the slot `name + "_scaled"` instead, in units of the error scale.
        """
        if name not in self._effect_scales:
            raise ValueError(
                f"The predictor {name!r} is not a key of the backend's effect_scales, "
                f"{list(self._effect_scales)}."
            )
        episode_count, suffix = len(self.episodes.row), f"_{name}" if self._predictors else ""
        input_start = self.allocate_slot(name, episode_count)
        offset = self._offsets[-1]
        scaled_start = self.allocate_slot(f"{name}_scaled", episode_count) if is_scaled else None
        training = self.training
        if self._predictors:
            training = training._replace(offset=design.compute_offset(training.frame))
        else:
            self._effect_unit = effect_unit
        term_compiler = TermCompiler(
            design,
            training,
            self.episodes,
            self.coefficients,
            effect_unit,
            input_start,
            scaled_start,
            suffix,
        )
        offset[:] = term_compiler.offset
        self._unpenalised.append(term_compiler.unpenalised)
        self._predictors.append(
            PredictorSpec(
                name,
                suffix,
                design,
                term_compiler.centres,
                term_compiler.offset_centre,
                term_compiler.time_varying_centres,
            )
        )
        return self._predictors[-1]

    def add_intercept(self, name: str, predictor_name: str, mean: float, sd: float) -> None:
        """Add the coefficient `name` ~ Normal(`mean`, `sd`) to each row of a predictor.

        With `sd=0` it is a constant.
        """
        self._offsets[list(self._slots).index(predictor_name)] += mean
        if not sd:
            self.coefficients.constant_outputs[name] = np.array([mean])
            return
        row_indices = np.broadcast_to(np.int64(0), len(self.episodes.row))
        input_start = self._slots[predictor_name].start
        block = Block(name, np.ones((1, 1)), input_start, row_indices, shift=mean)
        self.coefficients.add_block(block, sd**-2)

    def add_parameters(self, name: str, size: int, mean: float, sd: float) -> None:
        """Allocate the slot `name` for `size` independent Normal(`mean`, `sd`) parameters.

        With `sd=0` they are constants.
        """
        input_start = self.allocate_slot(name, size, mean)
        if not sd:
            self.coefficients.constant_outputs[name] = np.full(size, mean)
            return
        self.coefficients.add_block(Block(name, np.eye(size), input_start, shift=mean), sd**-2)

    def build_model(self, backend: Backend) -> CompiledModel:
        """Return the compiled model. Raises if unpenalised columns are collinear."""
        for columns in self._unpenalised:
            columns.validate_full_rank(within_strata=backend.has_stratum_intercepts)
        spec = ModelSpec(
            tuple(self._predictors), backend, tuple(self.coefficients.prior_descriptions)
        )
        offset = np.concatenate(self._offsets)
        return CompiledModel(
            spec,
            self.training,
            self.episodes,
            self.coefficients,
            offset,
            self._slots,
            self._effect_unit,
        )


def _validate_data_features(
    backend_class: type[Backend], design: Design, training: TrainingData
) -> None:
    evidence_by_feature = dict(find_data_features(design, training))
    for feature, evidence in evidence_by_feature.items():
        if feature not in backend_class.accepted_data:
            description, exception_class = feature.value
            alternatives = sorted(
                other.function_name
                for other in Backend.__subclasses__()
                if other.accepted_data >= evidence_by_feature.keys()
            )
            raise exception_class(
                f"{backend_class.function_name} does not accept {description}: {evidence}. "
                f"Use {' or '.join(alternatives)}."
            )
