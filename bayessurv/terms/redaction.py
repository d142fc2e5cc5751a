"""Utilities with which terms remove subject-level data from an export."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.training_data import TrainingData
from bayessurv.terms.splines import SplineBasis, compute_knot_spacings

MIN_SUBJECTS = 5  # the median group or stratum size below which their estimates are not exported


class TimeRounder:
    """Rounds a time at the fourth significant digit of min(abs(time), `follow_up_length`)."""

    def __init__(self, follow_up_length: float) -> None:
        self._follow_up_length = follow_up_length

    def round_up(self, times: Any) -> FloatArray:
        magnitude = np.clip(np.minimum(np.abs(times), self._follow_up_length), 1e-250, None)
        scale = 10.0 ** (3 - np.floor(np.log10(magnitude)))
        return np.asarray(np.maximum(np.ceil(times * scale - 1e-9) / scale, times) + 0.0)

    def round_down(self, times: Any) -> FloatArray:
        return 0.0 - self.round_up(-np.asarray(times))

    def round_basis(self, basis: SplineBasis) -> SplineBasis:
        """Round the range of `basis` outwards, and its inner knots to 4 digits of their spacing.

        Adaptive knots are binary fractions of the range, which they would otherwise reveal.
        """
        inner_knots = basis.inner_knots
        if inner_knots:
            scale = 10.0 ** (3 - np.floor(np.log10(compute_knot_spacings(basis.edges))))
            inner_knots = tuple((np.round(scale * inner_knots) / scale).tolist())
        return replace(
            basis,
            lower=float(self.round_down(basis.lower)),
            upper=float(self.round_up(basis.upper)),
            inner_knots=inner_knots,
        )

    def round_edges(self, edges: tuple[float, ...]) -> tuple[float, ...]:
        """Round `edges` up, and separate resulting ties by a relative 1e-12."""
        rounded = self.round_up(edges)
        tie_ranks = np.arange(len(rounded)) - np.searchsorted(rounded, rounded)
        return tuple((rounded * (1 + 1e-12 * tie_ranks)).tolist())


def count_subjects(training: TrainingData, group: IntArray) -> IntArray:
    """Return the number of subjects in each `group`.

    Without subject ids, a row that starts when another row of its group stops is counted as a
    continuation of that subject.
    """
    if training.subject is not None:
        pairs = np.unique(np.column_stack([group, training.subject]), axis=0)
        return np.bincount(pairs[:, 0])
    response = training.response
    starts, stops = (
        pd.MultiIndex.from_arrays([group, x]) for x in (response.entry, response.last_time)
    )
    return np.bincount(
        group[~starts.isin(stops) | (response.entry == 0)], minlength=group.max() + 1
    )
