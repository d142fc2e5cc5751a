"""The specification of a fitted model: all that is saved except draws and training rows."""

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.design.design import Design
from bayessurv.model.backend import Backend, EffectScale
from bayessurv.records import record


@record("Predictor", time_varying_centres="tv_centres")
class PredictorSpec:
    """One linear predictor eta. Distributions receive it centred, to keep exp(eta) finite:

        eta - centres @ beta - offset_centre - sum_i time_varying_centres[i] * (curve i at time t).

    `time_varying_centres` has an entry for each smooth term, which is 0 unless the term is
    time-varying. `suffix` is appended to the names of the predictor's variables: it is empty for
    the primary predictor, and "_<name>" for others.
    """

    name: str
    suffix: str
    design: Design
    centres: tuple[float, ...]
    offset_centre: float
    time_varying_centres: tuple[float, ...]

    def compute_centre(self, beta: FloatArray) -> FloatArray:
        """Return `centres @ beta + offset_centre`, for coefficients in the last axis of `beta`."""
        return np.asarray(beta @ np.array(self.centres) + self.offset_centre)


@record("Recipe", backend="family", prior_descriptions="priors")
class ModelSpec:
    """`prior_descriptions` pairs each term's name with a description of its resolved prior."""

    predictors: tuple[PredictorSpec, ...]
    backend: Backend
    prior_descriptions: tuple[tuple[str, str], ...]

    @property
    def primary_predictor(self) -> PredictorSpec:
        """The predictor that the right-hand side of the formula defines."""
        return self.predictors[0]

    @property
    def design(self) -> Design:
        """The design of the formula, which also holds the response and the strata."""
        return self.primary_predictor.design

    @property
    def effect_scale(self) -> EffectScale:
        """The effect scale of the primary predictor."""
        return self.backend.effect_scales[self.primary_predictor.name]

    def get_predictor(self, name: str | None = None) -> PredictorSpec:
        """Return the predictor with this name; by default the primary one."""
        return (
            self.primary_predictor
            if name is None
            else {predictor.name: predictor for predictor in self.predictors}[name]
        )
