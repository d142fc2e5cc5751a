"""The package's exceptions and warnings."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType


class FormulaError(ValueError):
    """The formula or the model specification is invalid, regardless of the data."""


class DataError(ValueError):
    """The data or a saved fit is invalid for the requested operation."""


class DataWarning(UserWarning):
    """The data were modified or interpreted in a way that may affect the result."""


class PriorWarning(UserWarning):
    """A prior that is intended to be weakly informative influences the posterior."""


class ConvergenceWarning(UserWarning):
    """The Markov chains have not converged."""


type RecordedWarnings = list[tuple[str, type[Warning]]]

_recorded_warnings: ContextVar[RecordedWarnings | None] = ContextVar(
    "recorded_warnings", default=None
)


@contextmanager
def record_warnings() -> Iterator[RecordedWarnings]:
    """Collect the arguments of this thread's `warn` calls instead of issuing the warnings."""
    recorded: RecordedWarnings = []
    with _recorded_warnings.set(recorded):
        yield recorded


def find_caller_frame() -> tuple[FrameType | None, int]:
    """Return the first stack frame outside the package, and its distance from this function's."""
    distance = 0
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("bayessurv."):
        distance, frame = distance + 1, frame.f_back
    return frame, distance


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Issue a warning that is attributed to the first stack frame outside the package."""
    if (recorded := _recorded_warnings.get()) is not None:
        recorded.append((message, category))
        return
    warnings.warn(message, category, stacklevel=find_caller_frame()[1])
