"""The clusters of a fit, and the resolution of `robust=None`."""

import numpy as np
import pandas as pd

from bayessurv.data.column_types import validate_rows
from bayessurv.data.training_data import (
    TrainingData,
    count_clusters,
    get_row_weights,
    get_subject_indices,
)
from bayessurv.design.design import Design
from bayessurv.errors import DataError, warn
from bayessurv.terms.random_effect import RandomEffectTerm

MIN_ASYMPTOTIC_CLUSTER_COUNT = (
    50  # with fewer clusters, the t distribution matters, and is reported
)


def validate_nested_subjects(training: TrainingData) -> None:
    """Raise `DataError` if the rows of a subject are in several clusters."""
    if training.cluster is None or training.subject is None:
        return
    first_cluster = pd.Series(training.cluster).groupby(training.subject).transform("first")
    validate_rows(
        training.frame,
        training.cluster != first_cluster.to_numpy(),
        "a different cluster than the first row of the same id",
        "Clusters must be independent, so all rows of a subject must be in one cluster.",
    )


def resolve_robust(robust: bool | None, design: Design, training: TrainingData) -> bool:
    """Return whether the fit uses the sandwich covariance, by the rules of docs/robust.md."""
    if robust is not None:
        return bool(robust)
    if training.cluster is not None or _has_unmodelled_recurrences(design, training):
        return True
    weights = get_row_weights(training)
    if not (weights % 1).any():
        return False
    if weights.max() == 1:
        raise DataError(
            "The weights are fractional and their maximum is 1, which is ambiguous. Pass "
            "robust=True for matching, propensity or survey weights, or robust=False for a power "
            "prior that discounts historical rows."
        )
    return True


def _has_unmodelled_recurrences(design: Design, training: TrainingData) -> bool:
    """Whether a subject has several events, and the model has no frailty."""
    if training.subject is None or any(
        isinstance(term, RandomEffectTerm) and term.slope is None for term in design.smooths
    ):
        return False
    event_counts = np.bincount(get_subject_indices(training), ~training.response.is_right_censored)
    return bool(event_counts.max() > 1)


def check_cluster_count(training: TrainingData) -> None:
    """Raise `DataError` if a robust fit has one cluster, and warn if it has few."""
    cluster_count = count_clusters(training)
    if cluster_count < 2:
        raise DataError(
            "The robust variance requires at least 2 clusters, but all rows are in one. Check "
            "cluster() and id=, or pass robust=False."
        )
    if cluster_count < MIN_ASYMPTOTIC_CLUSTER_COUNT:
        warn(
            f"The robust variance is estimated from only {cluster_count} clusters, so intervals "
            f"are widened as for a t distribution with df={cluster_count - 1}. They can still be "
            "too narrow if the clusters differ in size, or for a covariate that varies in few of "
            "them."
        )
