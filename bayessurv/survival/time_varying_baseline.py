"""Baselines for tv() terms: hazards are proportional among subjects with equal tv() covariates."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.survival.proportional_hazards import ProportionalHazardsDistribution
from bayessurv.survival.subjects import TimeVaryingSubjects


class TimeVaryingBaseline(ProportionalHazardsDistribution):
    """Treats each pattern of tv() covariates as a stratum whose baseline includes their effects.

    Pattern k belongs to `stratum[k]`, and adds the (bins, draws) array `compute_effect(k)` to the
    predictor.
    """

    def __init__(
        self,
        inner: ProportionalHazardsDistribution,
        edges: FloatArray,
        stratum: IntArray,
        compute_effect: Callable[[int], FloatArray],
    ) -> None:
        super().__init__()
        self.is_step_function, self.can_extrapolate = inner.is_step_function, inner.can_extrapolate
        self._inner, self._edges, self._stratum = inner, edges, stratum
        start, stop = np.append(-np.inf, edges), np.append(edges, np.inf)
        zeros = np.zeros(len(stop), np.int64)
        self._get_pattern_subject = lru_cache(maxsize=8)(
            lambda k: TimeVaryingSubjects(
                inner, compute_effect(k), zeros + stratum[k], zeros, start, stop
            )
        )

    def compute_baseline_cumulative_hazard(self, stratum: int, times: FloatArray) -> FloatArray:
        return np.asarray(
            self._get_pattern_subject(stratum).compute_cumulative_hazard(times[None])[0]
        )

    def compute_baseline_log_hazard(self, stratum: int, times: FloatArray) -> FloatArray:
        return np.asarray(self._get_pattern_subject(stratum).compute_log_hazard(times[None])[0])

    def invert_baseline_cumulative_hazard(
        self, stratum: int, cumulative_hazard: FloatArray
    ) -> FloatArray:
        targets = cumulative_hazard.reshape(1, -1, cumulative_hazard.shape[-1])
        return (
            self._get_pattern_subject(stratum)
            .invert_cumulative_hazard(targets)
            .reshape(cumulative_hazard.shape)
        )

    def build_knots(self, stratum: int, min_time: float, max_time: float) -> FloatArray:
        inner_knots = self._inner.build_knots(int(self._stratum[stratum]), min_time, max_time)
        return np.union1d(inner_knots, self._edges)
