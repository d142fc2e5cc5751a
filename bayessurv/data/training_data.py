"""The complete rows that a model is fitted to."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.column_types import ROW_COLUMN
from bayessurv.data.response import Response


class TrainingData(NamedTuple):
    """The training rows, which have no missing values.

    `subject`, `stratum` and `cluster` are zero-based indices. Subjects and clusters are in order of
    first appearance. `cluster` is None without `cluster()`.
    """

    frame: pd.DataFrame
    response: Response
    weights: FloatArray | None
    subject: IntArray | None
    stratum: IntArray
    offset: FloatArray
    cluster: IntArray | None = None

    @property
    def row_labels(self) -> pd.Index[Any]:
        """The index labels of the rows in the user's data: integers, or otherwise strings."""
        labels = self.frame[ROW_COLUMN]
        index: pd.Index[Any] = pd.Index(
            labels.to_numpy(np.int64 if labels.dtype == float else object)
        )
        return index


def get_row_weights(training: TrainingData) -> FloatArray:
    return np.ones(len(training.offset)) if training.weights is None else training.weights


def compute_tempered_weights(training: TrainingData, design_effect: float) -> FloatArray:
    """Return the weights of a robust fit's log-likelihood, whose mean is 1 / `design_effect`.

    Rounding to single precision makes them identical under any common factor in the weights.
    """
    weights = get_row_weights(training)
    mantissa, exponent = np.frexp(weights / weights.mean())
    return np.asarray(np.ldexp(mantissa.astype(np.float32).astype(float), exponent) / design_effect)


def count_events(training: TrainingData) -> float:
    """Return the total weight of the rows that are not right censored."""
    return float(get_row_weights(training) @ ~training.response.is_right_censored)


def get_subject_indices(training: TrainingData) -> IntArray:
    """Return the zero-based subject index of each row. Without `id`, each row is a subject."""
    if training.subject is None:
        return np.arange(len(training.offset))
    return np.unique(training.subject, return_inverse=True)[1]


def get_cluster_indices(training: TrainingData) -> IntArray:
    """Return the zero-based cluster index of each row. Without `cluster()`, each subject is one."""
    return get_subject_indices(training) if training.cluster is None else training.cluster


def count_clusters(training: TrainingData) -> int:
    return int(get_cluster_indices(training).max()) + 1
