"""The backend `aft_pgm`."""

from typing import ClassVar

import numpy as np
from scipy.special import softmax

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_pgm.distribution import NormalMixtureDistribution
from bayessurv.backends.aft_pgm.hazard_prior import convert_hazard_logits
from bayessurv.backends.aft_pgm.options import Dirichlet, ThesisPGM
from bayessurv.backends.aft_pgm.target import build_target
from bayessurv.backends.aft_pgm.weight_updates.target import add_weight_update
from bayessurv.model.backend import TIME_SCALE, Backend, BackendExport
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.data_features import DataFeature
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.model.target import Target
from bayessurv.records import record
from bayessurv.survival.distribution import SurvivalDistribution
from bayessurv.terms.redaction import TimeRounder


@record("NormalMixture", weight_update_config="own_update", reference_weights="reference")
class NormalMixtureBackend(Backend):
    """log T = intercept + eta + sigma * (e - E[e]) / sd(e), where e is a mixture of normal kernels.

    The kernels have these `means`, and their sds are `sd` times `sd_factors`.
    `latent["error_weights"]` contains their weights. With strata, `intercept` and `sigma` have a
    last dimension `stratum`.
    """

    means: tuple[float, ...]
    sd: float
    scaled: bool = False
    # None for a normal error, and for a PGM with update="auto".
    weight_update_config: ThesisPGM | Dirichlet | None = None
    reference_weights: tuple[float, ...] = ()  # from `ErrorGrid`, for a PGM with another update
    sd_factors: tuple[float, ...] = ()  # empty if all are 1
    has_hazard_logits: bool = False  # the default prior; see `hazard_prior`

    name = "aft_pgm"
    function_name = "baftpgm"
    effect_scales: ClassVar = {"time": TIME_SCALE}
    accepted_data = frozenset(
        {
            DataFeature.INTERVAL_CENSORING,
            DataFeature.LEFT_TRUNCATION,
            DataFeature.STRATA,
            DataFeature.FRACTIONAL_WEIGHTS,
        }
    )

    @property
    def title(self) -> str:
        error_name = "normal" if len(self.means) == 1 else "penalised Gaussian mixture"
        error_name = (
            "Dirichlet mixture" if isinstance(self.weight_update_config, Dirichlet) else error_name
        )
        return f"Accelerated failure time model ({error_name} error)"

    @property
    def sds(self) -> FloatArray:
        return np.asarray(self.sd * np.array(self.sd_factors or (1.0,) * len(self.means)))

    @property
    def is_mixture(self) -> bool:
        return len(self.means) > 1

    @property
    def monitored_variables(self) -> tuple[str, ...]:
        return ("error_weights",) * self.is_mixture

    def build_target(self, compiled: CompiledModel, prior_only: bool) -> Target:
        target = build_target(compiled, self)
        if isinstance(self.weight_update_config, ThesisPGM):
            return add_weight_update(
                target, self.weight_update_config, self.reference_weights, prior_only
            )
        return target

    def build_distribution(self, model: PosteriorModel) -> SurvivalDistribution:
        predictor_spec = model.spec.primary_predictor
        centre = predictor_spec.compute_centre(model.read_beta(predictor_spec))
        mean, sd = (
            model.read_draws(name).reshape(model.draw_count, -1) for name in ("intercept", "sigma")
        )
        return NormalMixtureDistribution(
            self, mean + centre[:, None], sd, model.read_draws("error_weights")
        )

    def redact_for_export(
        self, model: PosteriorModel, rounder: TimeRounder, follow_up: FloatArray
    ) -> BackendExport:
        return BackendExport(self)

    def compute_penalty_unit(self, model: PosteriorModel) -> FloatArray:
        if not self.scaled:
            return super().compute_penalty_unit(model)
        return np.asarray(
            model.read_draws("sigma") / self.compute_moments(model.read_draws("error_weights"))[1]
        )

    def compute_weights(self, logits: FloatArray) -> FloatArray:
        """Return the mixture weights for `logits` along the last axis."""
        return convert_hazard_logits(logits) if self.has_hazard_logits else softmax(logits, axis=-1)

    def compute_moments(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mean and sd of e, for mixture `weights` along the last axis."""
        means = np.array(self.means)
        mean = weights @ means
        return mean, np.sqrt(weights @ (means**2 + self.sds**2) - mean**2)
