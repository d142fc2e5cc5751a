"""The backend `cox_fl`."""

from typing import ClassVar

from bayessurv.arrays import FloatArray
from bayessurv.backends.cox_fl.baselines import Baseline, WeibullBaseline
from bayessurv.backends.cox_fl.distribution import BasisHazardDistribution, WeibullDistribution
from bayessurv.backends.cox_fl.target import build_target
from bayessurv.model.backend import HAZARD_SCALE, Backend, BackendExport
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.data_features import DataFeature
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.model.target import Target
from bayessurv.records import record
from bayessurv.survival.distribution import SurvivalDistribution
from bayessurv.terms.redaction import TimeRounder


@record("CoxFull")
class CoxFullBackend(Backend):
    """The Cox model with the full likelihood. `latent["baseline"]` has the weights by stratum."""

    baseline: Baseline

    name = "cox_fl"
    function_name = "bcoxfl"
    effect_scales: ClassVar = {"hazard": HAZARD_SCALE}
    accepted_data = frozenset(DataFeature)
    has_stratum_intercepts = True

    @property
    def title(self) -> str:
        return f"Cox model, full likelihood ({self.baseline.title} baseline)"

    @property
    def monitored_variables(self) -> tuple[str, ...]:
        return ("baseline",)

    def build_target(self, compiled: CompiledModel, prior_only: bool) -> Target:
        return build_target(compiled, self.baseline)

    def build_distribution(self, model: PosteriorModel) -> SurvivalDistribution:
        if isinstance(self.baseline, WeibullBaseline):
            return WeibullDistribution(self.baseline, model.read_draws("baseline"))
        return BasisHazardDistribution(self.baseline, model.read_draws("baseline"))

    def redact_for_export(
        self, model: PosteriorModel, rounder: TimeRounder, follow_up: FloatArray
    ) -> BackendExport:
        return BackendExport(CoxFullBackend(self.baseline.round_times(rounder)))
