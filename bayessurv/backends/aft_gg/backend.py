"""The backend `aft_gg`."""

from typing import ClassVar

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.backends.aft_gg.base_measure import BaseRates
from bayessurv.backends.aft_gg.distribution import GammaMixtureDistribution
from bayessurv.backends.aft_gg.mixing_measure import draw_base_kernels
from bayessurv.backends.aft_gg.options import NGG
from bayessurv.backends.aft_gg.target import MULTIPLE_ROWS, build_target
from bayessurv.data.training_data import get_row_weights
from bayessurv.model.backend import TIME_SCALE, Backend, BackendExport
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.data_features import DataFeature
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.model.target import Target
from bayessurv.records import record
from bayessurv.survival.distribution import SurvivalDistribution
from bayessurv.terms.redaction import MIN_SUBJECTS, TimeRounder


@record("GammaMixtureError", base_rates="bases", subject_count="subjects")
class GammaMixtureBackend(Backend):
    """T = exp(centred eta) * V, with V a mixture of gamma kernels.

    `prior` has its eta or mass resolved, and `base_rates` is the support of G0's (gamma1, gamma2).
    `subject_count` is the sum of the row weights. target.py describes the cluster variables in
    `latent`.
    """

    prior: NGG
    base_rates: BaseRates
    subject_count: int

    name = "aft_gg"
    function_name = "baftgg"
    effect_scales: ClassVar = {"time": TIME_SCALE}
    # A weight is a number of subjects, each with its own cluster label, so it must be an integer.
    accepted_data = frozenset({DataFeature.INTERVAL_CENSORING})
    private_variables = ("atom_row", "error_survival")
    convergence_hints: ClassVar = dict.fromkeys(
        ("clusters", "discount", "mass", "error_survival"),
        "Fixed, wide kernels mix faster: NGG(gamma1=), at the top of the range in summary.",
    )

    @property
    def title(self) -> str:
        process_names = {0.0: "Dirichlet process", 0.5: "normalized inverse Gaussian"}
        process_name = process_names.get(self.prior.sigma, "normalized generalized gamma")  # type: ignore[arg-type]
        return f"Accelerated failure time model ({process_name} mixture error)"

    @property
    def is_mixture(self) -> bool:
        return True

    @property
    def monitored_variables(self) -> tuple[str, ...]:
        return ("error_survival",)

    def build_target(self, compiled: CompiledModel, prior_only: bool) -> Target:
        return build_target(compiled, self, prior_only)

    def build_distribution(self, model: PosteriorModel) -> SurvivalDistribution:
        return GammaMixtureDistribution(
            self, model.read_draws, model.streams, lambda: model.get_training_data().response
        )

    def redact_for_export(
        self, model: PosteriorModel, rounder: TimeRounder, follow_up: FloatArray
    ) -> BackendExport:
        """Redraw the kernels of singleton clusters from G0, since each reveals its row's time."""
        atom_row = model.read_draws("atom_row").astype(np.int64)
        rng = np.random.default_rng(model.streams.seed)
        is_singleton = (atom_row != MULTIPLE_ROWS) & (
            get_row_weights(model.get_training_data())[atom_row] < MIN_SUBJECTS
        )
        redrawn = draw_base_kernels(
            self,
            model.read_draws,
            lambda _, shape: np.maximum(rng.standard_gamma(shape, atom_row.shape), 1e-200),
        )
        variables = {
            name: (("atom",), np.where(is_singleton, values, model.read_draws(name)))
            for name, values in zip(("atom_shape", "atom_log_rate"), redrawn, strict=True)
        }
        return BackendExport(self, variables)
