"""The baseline of an exported fit: a cumulative hazard on a grid that hides the event times."""

import numpy as np
from numpy.typing import NDArray

from bayessurv.arrays import FloatArray
from bayessurv.backends.cox_pl.distribution import StepHazardDistribution
from bayessurv.limits import require_memory
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.survival.proportional_hazards import (
    TabulatedHazardDistribution,
    interpolate_rows,
    interpolate_time,
)

_MIN_GRID_POINTS, _MAX_GRID_POINTS = 33, 257


class GridHazardDistribution(TabulatedHazardDistribution):
    """The baseline of an exported partial likelihood fit, interpolated linearly on a grid.

    `times` is (strata, points), `cumulative_hazard` is (draws, strata, points), and
    `bandwidth` is (strata,).
    """

    def __init__(
        self, times: FloatArray, cumulative_hazard: FloatArray, bandwidth: FloatArray
    ) -> None:
        super().__init__()
        self.times = times
        self._cumulative_hazard = cumulative_hazard
        self._bandwidth = bandwidth

    def _get_table(self, stratum: int) -> FloatArray:
        return self.get_or_compute(
            stratum, lambda: np.ascontiguousarray(self._cumulative_hazard[:, stratum].T, float)
        )

    def compute_baseline_cumulative_hazard(self, stratum: int, times: FloatArray) -> FloatArray:
        grid = self.times[stratum]
        values = interpolate_rows(
            self._get_table(stratum), np.interp(times, grid, np.arange(len(grid)))
        )
        values[times < 0] = 0.0
        return values

    def invert_baseline_cumulative_hazard(
        self, stratum: int, cumulative_hazard: FloatArray
    ) -> FloatArray:
        return interpolate_time(self.times[stratum], self._get_table(stratum), cumulative_hazard)

    def get_smoothing_window(self, stratum: int) -> tuple[float, float, float]:
        return self.times[stratum, 0], self.times[stratum, -1], self._bandwidth[stratum]

    def build_knots(self, stratum: int, min_time: float, max_time: float) -> FloatArray:
        return np.asarray(self.times[stratum, ::2])


def build_baseline_grid(follow_up: FloatArray, point_count: int) -> FloatArray:
    """Return (strata, point_count) times between the (strata, 2) limits in `follow_up`.

    The spacing is quadratic, so the grid is finest at early times, where most events are.
    """
    return np.asarray(follow_up[:, :1] + np.diff(follow_up) * np.linspace(0, 1, point_count) ** 2)


def tabulate_baseline(
    model: PosteriorModel, distribution: StepHazardDistribution, follow_up: FloatArray
) -> NDArray[np.float32]:
    """Return the (draws, strata, points) cumulative hazard on the grid of `build_baseline_grid`."""
    event_count = int(model.get_training_data().response.is_exact.sum())
    stratum_count = len(follow_up)
    point_count = int(np.clip(4 * event_count / stratum_count, _MIN_GRID_POINTS, _MAX_GRID_POINTS))
    byte_count = 4.0 * stratum_count * point_count * model.draw_count
    require_memory(byte_count, "The exported baselines", "Select fewer draws with fit.sel(...).")
    table = np.empty((model.draw_count, stratum_count, point_count), np.float32)
    for stratum, times in enumerate(build_baseline_grid(follow_up, point_count)):
        table[:, stratum] = distribution.compute_baseline_cumulative_hazard(stratum, times).T
    return table
