"""A model specification with its posterior draws."""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
import pandas as pd

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.training_data import TrainingData
from bayessurv.design.episodes import Episodes, split_episodes
from bayessurv.model.model_spec import ModelSpec, PredictorSpec
from bayessurv.model.predictor import DrawReader, LinearPredictor
from bayessurv.model.target import Draws
from bayessurv.model.training_summary import TrainingSummary
from bayessurv.numerics.random_streams import RandomStreams
from bayessurv.survival.distribution import SurvivalDistribution
from bayessurv.terms.base import TimeVaryingTerm


class PosteriorModel:
    """Evaluates the predictors of any rows, and the backend's distribution, by draw.

    `read_draws(name)` returns a variable as (draws, ...), and `read_variance(label)` an entry of
    `tau2`. `get_training_data()` returns the training rows; an export has `training_summary`
    instead. `sparse_beta` replaces beta in the centred primary predictor. `bin_edges` holds the
    time bins of time-varying coefficients, or None if there are none.
    """

    def __init__(
        self,
        spec: ModelSpec,
        read_draws: DrawReader,
        read_variance: DrawReader,
        streams: RandomStreams,
        get_training_data: Callable[[], TrainingData],
        training_summary: TrainingSummary | None = None,
        sparse_beta: FloatArray | None = None,
    ) -> None:
        self.spec = spec
        self.design = spec.design
        self.streams = streams
        self.read_draws = cache(read_draws)
        self.read_variance = cache(read_variance)
        self.get_training_data = get_training_data
        self.draw_count = len(streams.draw)
        self.training_summary = training_summary
        self._sparse_beta = sparse_beta
        self.beta = self.read_beta(spec.primary_predictor) if sparse_beta is None else sparse_beta
        time_varying_terms = [
            term for term in self.design.smooths if isinstance(term, TimeVaryingTerm)
        ]
        self.bin_edges = np.array(time_varying_terms[0].bin_edges) if time_varying_terms else None

    def read_beta(self, predictor_spec: PredictorSpec) -> FloatArray:
        """Return the (draws, columns) linear coefficients as sampled, ignoring `sparse_beta`."""
        return (
            self.read_draws(f"beta{predictor_spec.suffix}")
            if predictor_spec.centres
            else np.zeros((self.draw_count, 0))
        )

    def select_draws(self, draw_indices: IntArray) -> PosteriorModel:
        """Return the model restricted to `draw_indices`, in that order."""
        return PosteriorModel(
            self.spec,
            lambda name: self.read_draws(name)[draw_indices],
            lambda label: self.read_variance(label)[draw_indices],
            RandomStreams(
                self.streams.seed, self.streams.chain[draw_indices], self.streams.draw[draw_indices]
            ),
            self.get_training_data,
            self.training_summary,
            None if self._sparse_beta is None else self._sparse_beta[draw_indices],
        )

    def thin_draws(self, max_draws: int) -> PosteriorModel:
        """Return the model with at most `max_draws` evenly spaced draws."""
        if max_draws >= self.draw_count:
            return self
        return self.select_draws(np.linspace(0, self.draw_count - 1, max_draws).astype(np.int64))

    def build_predictor(
        self, frame: pd.DataFrame, include_random_effects: bool = True, name: str | None = None
    ) -> LinearPredictor:
        """Return the predictor `name`, by default the primary one, on the rows of `frame`."""
        predictor_spec = self.spec.get_predictor(name)

        def compute_sd(smooth_index: int) -> FloatArray:
            label = (
                predictor_spec.design.smooths[smooth_index].variance_labels[0]
                + predictor_spec.suffix
            )
            return np.asarray(np.sqrt(self.read_variance(label)) * self.penalty_unit)

        def read_draws(variable: str) -> FloatArray:
            return self.read_draws(variable + predictor_spec.suffix)

        beta = (
            self.beta
            if predictor_spec is self.spec.primary_predictor
            else self.read_beta(predictor_spec)
        )
        return LinearPredictor(
            predictor_spec,
            frame,
            beta,
            read_draws,
            compute_sd,
            self.streams,
            include_random_effects,
        )

    @cached_property
    def penalty_unit(self) -> FloatArray:
        """By draw, the unit in which `tau2` measures the smooth terms."""
        return self.spec.backend.compute_penalty_unit(self)

    @cached_property
    def training_predictor(self) -> LinearPredictor:
        """The primary predictor of the training rows."""
        return self.build_predictor(self.get_training_data().frame)

    @cached_property
    def episodes(self) -> Episodes:
        return split_episodes(self.design, self.get_training_data().response)

    def compute_reference_eta(self, times: FloatArray) -> FloatArray:
        """Return the (times, draws) centred primary predictor when every term is zero."""
        primary = self.spec.primary_predictor
        values = np.tile(-primary.compute_centre(self.beta), (len(times), 1))
        for i, term in enumerate(self.design.smooths):
            if isinstance(term, TimeVaryingTerm):
                basis = term.build_bin_basis()[np.searchsorted(term.bin_edges, times)]
                values -= primary.time_varying_centres[i] * (
                    basis @ self.read_draws(f"weights_{i}").T
                )
        return values

    @cached_property
    def distribution(self) -> SurvivalDistribution:
        return self.spec.backend.build_distribution(self)


def build_posterior_model(spec: ModelSpec, training: TrainingData, draws: Draws) -> PosteriorModel:
    """Return the model of the sampler's `draws`."""
    variables, shape = draws.posterior | draws.latent, draws.statistics["lp"].values.shape

    def read_draws(name: str) -> FloatArray:
        return variables[name].values.reshape(-1, *variables[name].values.shape[2:])

    def read_variance(label: str) -> FloatArray:
        return read_draws("tau2")[:, list(variables["tau2"].dims[0][1] or ()).index(label)]

    streams = RandomStreams(draws.run.seed, *np.indices(shape).reshape(2, -1))
    return PosteriorModel(spec, read_draws, read_variance, streams, lambda: training)
