"""Leave-one-out residuals of the event times, by importance sampling without refitting.

Weighting the draws by the inverse of a row's likelihood gives its leave-one-out predictive
distribution (Gelfand, Dey and Chang 1992). It is summarised by medians, since its mean need not
exist.
"""

from functools import partial

import numpy as np
import pandas as pd

from bayessurv.analysis.training_quantities import thin_to_budget, validate_model_based_draws
from bayessurv.arrays import FloatArray, IntArray
from bayessurv.blas import limit_blas_threads
from bayessurv.data.training_data import get_row_weights
from bayessurv.errors import DataError
from bayessurv.model.backend import TIME_SCALE
from bayessurv.model.pointwise import compute_training_log_likelihood
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.parallel import map_in_threads
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result
from bayessurv.survival.accelerated_time import AcceleratedTimeDistribution

_NODE_COUNT = 65  # times at which the survival function is evaluated
_INTERPOLATION_COUNT = 1025  # times at which it is interpolated
_BLOCK_SIZE = 2**22


def fit_index(fit: Result) -> float:
    """Sum the absolute cross-validated residuals of the exact events. Lower is better.

    Parameters
    ----------
    fit : xarray.DataTree
        A fit from `baftgg` or `baftpgm`.

    Returns
    -------
    float
        The sum of the absolute values of `residuals(fit, kind="cv")`, each multiplied by the weight
        of its row.

    Raises
    ------
    DataError
        If the fit is a Cox fit, is robust, has `prior_only=True`, or has no exact event time.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.baftgg("Surv(time) ~ 1", bs.simulate.gamma_mixture(seed=1), seed=1)
    >>> 80 < bs.fit_index(fit) < 130
    True
    """
    view = FitView(fit)
    residuals = compute_loo_residuals(view, "fit_index")["mean"].to_numpy()
    return float(
        get_row_weights(view.training)[view.training.response.is_exact] @ np.abs(residuals)
    )


def compute_loo_residuals(view: FitView, operation: str = "kind='cv'") -> pd.DataFrame:
    """Compute (`time` - `predicted`) / `deviation` for each exact event, as the column `mean`.

    `predicted` is the leave-one-out median, and `deviation` the median absolute deviation from it.
    `operation` names the caller in error messages.
    """
    if view.effect_scale != TIME_SCALE:
        raise DataError(
            f"{operation} requires a fit from baftgg or baftpgm. For a Cox fit use residuals(fit, "
            "kind='deviance'), criteria or cross_validate."
        )
    validate_model_based_draws(view, operation)
    training = view.training
    event_rows = np.flatnonzero(training.response.is_exact)
    if not len(event_rows):
        raise DataError(
            f"{operation} requires exact event times, but the fit has none. Use criteria."
        )
    model = thin_to_budget(view.build_model(), 8 * len(event_rows))
    batches = np.array_split(
        event_rows,
        min(len(event_rows) * _NODE_COUNT * model.draw_count // _BLOCK_SIZE + 1, len(event_rows)),
    )
    with limit_blas_threads():
        predicted, deviation = np.concatenate(
            map_in_threads(partial(_predict_loo_medians, model), batches)
        ).T
    time = training.response.lower[event_rows]
    key_columns = {"row": training.row_labels[event_rows], "time": time, "event": True}
    residual_columns = {
        "mean": (time - predicted) / deviation,
        "predicted": predicted,
        "deviation": deviation,
    }
    return pd.DataFrame(key_columns | residual_columns)


def _predict_loo_medians(model: PosteriorModel, rows: IntArray) -> FloatArray:
    """Return the leave-one-out median and median absolute deviation, with shape (rows, 2)."""
    from scipy.interpolate import CubicSpline

    distribution, training = model.distribution, model.get_training_data()
    assert isinstance(distribution, AcceleratedTimeDistribution)
    eta, stratum = model.training_predictor.compute_eta(rows), training.stratum[rows]
    entry = training.response.entry[rows]
    log_likelihood = compute_training_log_likelihood(model, eta.copy(), rows)
    weight = np.exp(log_likelihood.min(axis=1, keepdims=True) - log_likelihood)
    # Truncated importance sampling stops a single draw from dominating (Ionides 2008).
    weight = np.minimum(weight, weight.mean(axis=1, keepdims=True) * np.sqrt(model.draw_count))
    weight /= weight.sum(axis=1, keepdims=True)

    strata, stratum_index = np.unique(stratum, return_inverse=True)
    location, scale = np.stack([distribution.compute_location_scale(s) for s in strata], axis=1)[
        :, stratum_index
    ]
    centre = (weight * (eta + location)).sum(axis=1, keepdims=True)
    sd = np.sqrt((weight * (scale**2 + (eta + location - centre) ** 2)).sum(axis=1))[:, None]

    def build_times(point_count: int) -> FloatArray:
        """Build `point_count` times after each row's entry, densest at the centre."""
        offsets = 0.7 * np.sinh(np.linspace(-3.0, 3.0, point_count))
        return np.asarray(entry[:, None] + np.exp(centre + sd * offsets))

    if not entry.any():  # without left truncation, the far tails need no accuracy
        survival = distribution.compute_leave_one_out_survival(
            eta, stratum, build_times(_NODE_COUNT), rows
        )
    else:
        entry_cumulative_hazard = distribution.compute_cumulative_hazard(
            eta, stratum, entry[:, None]
        )
        survival = np.exp(
            entry_cumulative_hazard
            - distribution.compute_cumulative_hazard(eta, stratum, build_times(_NODE_COUNT))
        )
    cdf = 1 - np.einsum("itd,id->it", survival, weight)
    interpolated_cdf = CubicSpline(np.linspace(0, 1, _NODE_COUNT), cdf, axis=1)(
        np.linspace(0, 1, _INTERPOLATION_COUNT)
    )
    return np.array(
        list(
            map(
                _compute_median_and_deviation,
                build_times(_INTERPOLATION_COUNT),
                np.maximum.accumulate(interpolated_cdf, axis=1),
                strict=True,
            )
        )
    )


def _compute_median_and_deviation(times: FloatArray, cdf: FloatArray) -> tuple[float, float]:
    """Return the median and median absolute deviation of the `cdf` tabulated at `times`."""
    median = float(np.interp(0.5, cdf, times))
    distances = np.sort(np.abs(times - median))
    upper_cdf, lower_cdf = (np.interp(median + sign * distances, times, cdf) for sign in (1, -1))
    return median, float(np.interp(0.5, upper_cdf - lower_cdf, distances))
