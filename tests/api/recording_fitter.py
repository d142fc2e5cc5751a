"""A test spy for the fitting function that `cross_validate` and `path` call."""

import bayessurv as bs


class RecordingFitter:
    """Wraps a fitting function, and records the data, options and result of each call."""

    def __init__(self, fitter=bs.bcoxpl):
        self.fitter, self.calls = fitter, []

    def __call__(self, formula, data, **options):
        self.calls.append((data, options, self.fitter(formula, data, **options)))
        return self.calls[-1][2]
