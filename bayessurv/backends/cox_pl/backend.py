"""The backend `cox_pl`."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from bayessurv.analysis.training_quantities import build_risk_sets, compute_fitted_predictor
from bayessurv.arrays import FloatArray, IntArray
from bayessurv.backends.cox_pl.cluster_noise import (
    NOISE_VARIABLE,
    compute_knot_bounds,
    draw_noise_factors,
)
from bayessurv.backends.cox_pl.distribution import StepHazardDistribution
from bayessurv.backends.cox_pl.export import (
    GridHazardDistribution,
    build_baseline_grid,
    tabulate_baseline,
)
from bayessurv.backends.cox_pl.steps import RiskEpisodes, StratumSteps
from bayessurv.backends.cox_pl.target import build_target
from bayessurv.data.training_data import get_cluster_indices, get_row_weights
from bayessurv.model.backend import HAZARD_SCALE, Backend, BackendExport, ClusterMultipliers
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.data_features import DataFeature
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.model.target import PosteriorVariable, PosteriorVariables, Target
from bayessurv.records import record
from bayessurv.survival.distribution import SurvivalDistribution, compute_saturating_exp
from bayessurv.terms.redaction import TimeRounder


@record("CoxPartial")
class CoxPartialBackend(Backend):
    """The Cox model with the partial likelihood. `ties` is "efron" or "breslow"."""

    ties: str

    name = "cox_pl"
    function_name = "bcoxpl"
    effect_scales: ClassVar = {"hazard": HAZARD_SCALE}
    accepted_data = frozenset(
        {
            DataFeature.LEFT_TRUNCATION,
            DataFeature.STRATA,
            DataFeature.FRACTIONAL_WEIGHTS,
            DataFeature.TIME_VARYING_COEFFICIENTS,
            DataFeature.COVARIATE_PATHS,
        }
    )
    has_stratum_intercepts = True
    is_partial_likelihood = True
    private_variables = (NOISE_VARIABLE,)

    @property
    def title(self) -> str:
        return f"Cox model, partial likelihood ({self.ties.title()} ties)"

    @property
    def uses_efron_ties(self) -> bool:
        return self.ties == "efron"

    def build_target(self, compiled: CompiledModel, prior_only: bool) -> Target:
        return build_target(compiled, self.ties)

    def build_distribution(self, model: PosteriorModel) -> SurvivalDistribution:
        if model.training_summary is None:
            return self._build_step_distribution(model)
        table = model.read_draws("baseline")
        times = build_baseline_grid(np.array(model.training_summary.follow_up), table.shape[-1])
        return GridHazardDistribution(times, table, np.array(model.training_summary.bandwidths))

    def redact_for_export(
        self, model: PosteriorModel, rounder: TimeRounder, follow_up: FloatArray
    ) -> BackendExport:
        distribution = self._build_step_distribution(model)
        table = tabulate_baseline(model, distribution, follow_up)
        bandwidths = (
            float(rounder.round_up(distribution.get_smoothing_window(s)[2]))
            for s in range(len(follow_up))
        )
        return BackendExport(self, {"baseline": (("stratum", "grid"), table)}, tuple(bandwidths))

    def compute_row_scores(self, model: PosteriorModel, point_count: int) -> FloatArray:
        risk_sets, rows = build_risk_sets(model), model.episodes.row
        eta = compute_fitted_predictor(model).reshape(len(rows), point_count, -1)
        scores = eta[..., 1:] - eta[..., :1]
        for point in range(point_count):
            scores[:, point] = risk_sets.compute_score_residuals(eta[:, point, 0], scores[:, point])
        if model.bin_edges is None:
            return scores
        return np.add.reduceat(scores, np.flatnonzero(np.diff(rows, prepend=-1)))

    def draw_cluster_noise(
        self, model: PosteriorModel, draw_multipliers: Callable[[], ClusterMultipliers]
    ) -> PosteriorVariables:
        distribution, rows = self._build_step_distribution(model), model.episodes.row
        risks = compute_saturating_exp(compute_fitted_predictor(model))

        def read_stratum(stratum: int) -> tuple[StratumSteps, IntArray, FloatArray]:
            indices = distribution.get_episode_indices(stratum)
            return distribution.get_steps(stratum), rows[indices], risks[indices]

        knot_bounds = _compute_knot_bounds(model, _build_risk_episodes(model))
        if not knot_bounds[-1]:
            return {}
        factors = draw_noise_factors(knot_bounds, read_stratum, draw_multipliers())
        return {NOISE_VARIABLE: PosteriorVariable(factors, (("noise_knot", None),))}

    def _build_step_distribution(self, model: PosteriorModel) -> StepHazardDistribution:
        episodes, (row, bins, *_) = _build_risk_episodes(model), model.episodes
        predictor = model.training_predictor
        return StepHazardDistribution(
            episodes,
            lambda indices: predictor.compute_episode_eta(row[indices], bins[indices]),
            self.uses_efron_ties,
            model.streams,
            _build_noise_reader(model, episodes) if model.design.is_robust else None,
        )


def _build_risk_episodes(model: PosteriorModel) -> RiskEpisodes:
    training, (row, bins, start, stop, event, _) = model.get_training_data(), model.episodes
    start = np.where((training.response.entry[row] == 0) & (bins == 0), -np.inf, start)
    return RiskEpisodes(start, stop, event, get_row_weights(training)[row], training.stratum[row])


def _compute_knot_bounds(model: PosteriorModel, episodes: RiskEpisodes) -> IntArray:
    cluster = get_cluster_indices(model.get_training_data())
    return compute_knot_bounds(episodes, cluster[model.episodes.row])


def _build_noise_reader(
    model: PosteriorModel, episodes: RiskEpisodes
) -> Callable[[int], NDArray[Any]]:
    knot_bounds = _compute_knot_bounds(model, episodes)

    def read_noise(stratum: int) -> NDArray[Any]:
        start, stop = knot_bounds[stratum : stratum + 2]
        return model.read_draws(NOISE_VARIABLE)[:, start:stop] if stop > start else np.zeros(0)

    return read_noise
