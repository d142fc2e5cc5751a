"""Assignment of clusters, or otherwise subjects, to cross-validation folds."""

from typing import Any

import numpy as np
import pandas as pd

from bayessurv.analysis.training_quantities import find_first_and_last_rows
from bayessurv.arrays import IntArray
from bayessurv.data.column_types import validate_rows
from bayessurv.data.training_data import TrainingData, get_cluster_indices
from bayessurv.errors import DataError
from bayessurv.validation import validate_integer


def assign_balanced_folds(training: TrainingData, folds: Any, seed: int) -> IntArray:
    """Return each row's fold index, stratified by event status and stratum.

    Clusters are assigned round-robin, sorted by event status (events first), stratum and a random
    key.
    """
    cluster_index = get_cluster_indices(training)
    cluster_count = int(cluster_index.max()) + 1
    unit = "subjects" if training.cluster is None else "clusters"
    hint = f"The maximum is the number of {unit}. A column of fold labels is also valid."
    fold_count = validate_integer("folds", folds, 2, cluster_count, hint=hint)
    is_censored = np.bincount(cluster_index, training.response.is_exact) == 0
    stratum = training.stratum[find_first_and_last_rows(cluster_index, training.response)[0]]
    order = np.lexsort((np.random.default_rng(seed).random(cluster_count), stratum, is_censored))
    return np.asarray((np.argsort(order) % fold_count)[cluster_index])


def encode_fold_labels(
    training: TrainingData, labels: pd.Series[Any]
) -> tuple[IntArray, pd.Index[Any]]:
    """Return each row's fold index and the distinct labels, for user-supplied fold `labels`."""
    fold_index, fold_labels = pd.factorize(labels)
    validate_rows(training.frame, fold_index < 0, "a missing value in folds")
    cluster_index = get_cluster_indices(training)
    first_row = find_first_and_last_rows(cluster_index, training.response)[0]
    unit = "id" if training.cluster is None else "cluster"
    hint = f"All rows with the same {unit} must be in the same fold."
    validate_rows(
        training.frame,
        fold_index != fold_index[first_row][cluster_index],
        f"a different fold than the first row of the same {unit}",
        hint,
    )
    if len(fold_labels) < 2:
        raise DataError("folds= assigns every row to the same fold. At least 2 folds are required.")
    return fold_index.astype(np.int64), pd.Index(fold_labels)
