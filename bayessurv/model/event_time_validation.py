"""Validates the event times for likelihoods that require a density."""

from bayessurv.data.column_types import format_row_count
from bayessurv.data.response import Response
from bayessurv.data.training_data import TrainingData
from bayessurv.errors import DataError
from bayessurv.model.heaped_times import count_tied_events, get_frequencies


def validate_positive_event_times(response: Response, model_name: str) -> None:
    """Raise `DataError` if an event is at time 0, where the log time is undefined."""
    at_zero = response.upper == 0
    if at_zero.any():
        raise DataError(
            f"{format_row_count(at_zero)} an event at time zero, which {model_name} does not "
            "accept because it uses the log time. Code such rows as left censored, with Surv(lo, "
            "hi, type='interval2'), lo = 0 and hi the first time that could have been recorded. "
            "Or use bcoxpl."
        )


def validate_unrounded_times(training: TrainingData, parameter_count: int, model_name: str) -> None:
    """Raise `DataError` if heavily tied exact event times make the posterior improper.

    A density with `parameter_count` free weights, at least as many as there are distinct event
    times, can degenerate to a point mass at each of them.
    """
    tie_sizes = count_tied_events(training)[1]
    interval_count = get_frequencies(training) @ training.response.is_left_or_interval_censored
    if not 0 < len(tie_sizes) <= parameter_count or tie_sizes.sum() < interval_count:
        return
    mean_tie_size = tie_sizes @ tie_sizes / tie_sizes.sum()  # the mean over events
    if mean_tie_size >= max(4.0, tie_sizes.sum() / 15) or len(tie_sizes) == 1 < tie_sizes[0]:
        time_description = "one time" if len(tie_sizes) == 1 else f"{len(tie_sizes)} distinct times"
        raise DataError(
            f"The {tie_sizes.sum():.0f} events fall on only {time_description}, so the "
            f"times look rounded. Treated as exact, they make {model_name} degenerate to a point "
            "mass at each. Code the events as interval censored: "
            "Surv(lo, hi, type='interval2') with lo = time - 1 and hi = time, or use bcoxpl, "
            "which handles ties."
        )
