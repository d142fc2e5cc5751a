"""The response of a formula, as intervals that contain the event times."""

from typing import NamedTuple

import numpy as np

from bayessurv.arrays import BoolArray, FloatArray, IntArray


class Response(NamedTuple):
    """Each row is at risk after `entry`, and its event time lies between `lower` and `upper`.

    Exact: lower == upper. Right censored: upper is infinite. Left censored: lower == entry. `entry`
    is 0 without left truncation, and a row with entry 0 is also at risk at time 0. Times that
    differ only by rounding error have been made equal.
    """

    entry: FloatArray
    lower: FloatArray
    upper: FloatArray

    @property
    def is_exact(self) -> BoolArray:
        return np.asarray(self.lower == self.upper)

    @property
    def is_right_censored(self) -> BoolArray:
        return np.isinf(self.upper)

    @property
    def is_left_or_interval_censored(self) -> BoolArray:
        return ~self.is_exact & ~self.is_right_censored

    @property
    def last_time(self) -> FloatArray:
        """The largest finite endpoint of each row's interval."""
        return np.where(self.is_right_censored, self.lower, self.upper)

    def select_rows(self, rows: IntArray) -> Response:
        return Response._make(column[rows] for column in self)
