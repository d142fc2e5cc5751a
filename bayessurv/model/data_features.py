"""Features of the training data that not every backend accepts."""

from collections.abc import Iterator
from enum import Enum

import numpy as np

from bayessurv.data.training_data import TrainingData, get_row_weights
from bayessurv.design.design import Design
from bayessurv.errors import DataError, FormulaError
from bayessurv.terms.base import TimeVaryingTerm


class DataFeature(Enum):
    """Each value is a description, and the exception for a backend that does not accept it."""

    INTERVAL_CENSORING = "left or interval censored times", DataError
    LEFT_TRUNCATION = "left truncation (delayed entry) or start-stop rows", FormulaError
    STRATA = "strata()", FormulaError
    FRACTIONAL_WEIGHTS = "fractional weights", DataError
    TIME_VARYING_COEFFICIENTS = "time-varying coefficients", FormulaError
    COVARIATE_PATHS = "several start-stop rows for one subject", DataError


def find_data_features(design: Design, training: TrainingData) -> Iterator[tuple[DataFeature, str]]:
    """Yield each feature that is present, with the evidence for an error message."""
    response, subject, weights = training.response, training.subject, get_row_weights(training)
    if count := int(response.is_left_or_interval_censored.sum()):
        yield DataFeature.INTERVAL_CENSORING, f"{count:,} rows are left or interval censored"
    if count := int(np.count_nonzero(response.entry)):
        yield DataFeature.LEFT_TRUNCATION, f"{count:,} rows start after time 0"
    if design.strata:
        yield DataFeature.STRATA, f"the formula defines {len(design.strata):,} strata"
    if design.is_robust:
        yield (
            DataFeature.FRACTIONAL_WEIGHTS,
            "the fit is robust, as is the default with cluster(), recurrent events or fractional "
            "weights, so its weights are divided by the design effect. Pass robust=False only if "
            "the subjects are independent and any weights are counts",
        )
    elif len(fractional := weights[weights % 1 != 0]):
        evidence = f"{len(fractional):,} weights are not integers, such as {fractional[0]:g}"
        yield DataFeature.FRACTIONAL_WEIGHTS, evidence
    for term in design.smooths:
        if isinstance(term, TimeVaryingTerm):
            yield DataFeature.TIME_VARYING_COEFFICIENTS, f"the formula has {term.name}"
    if design.has_entry_times and subject is not None and subject.max() + 1 < len(subject):
        yield DataFeature.COVARIATE_PATHS, f"{len(subject):,} rows have {subject.max() + 1:,} ids"
