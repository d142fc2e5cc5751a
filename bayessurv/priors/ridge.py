"""The ridge prior, `ridge()`."""

from typing import ClassVar

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.priors.norm_penalty import NormPenalty
from bayessurv.records import record


@record("Ridge")
class Ridge(NormPenalty):
    """beta ~ Normal(0, variance 1 / (2 lambda)), lambda ~ Gamma(a, rate b)."""

    encodes_single_column_as_factor: ClassVar[bool] = True
    gamma_variable_name: ClassVar[str] = "lambda"
    precision_factor: ClassVar[float] = 2.0

    def get_l1_ratio(self) -> float:
        return 0.0

    def describe_mixing_distribution(self) -> str:
        return "ridge"

    def convert_to_log_scale(self, parameter: float) -> float:
        return float(-np.log(2 * parameter))

    def convert_from_log_scale(self, log_scale: FloatArray) -> FloatArray:
        return np.exp(-log_scale) / 2

    def convert_from_scale(self, scale: FloatArray) -> FloatArray:
        return 1 / (2 * scale**2)
