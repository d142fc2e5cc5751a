"""Covariates and censoring of each design. Frames have `time`, `event` and `x1`, `x2`, ..."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd
from numpy.random import Generator, default_rng

from bayessurv.arrays import FloatArray
from bayessurv.errors import DataError
from bayessurv.limits import require_memory
from bayessurv.simulate.baselines import BED, invert_increasing_function
from bayessurv.simulate.true_models import Truth, build_true_model
from bayessurv.validation import validate_integer

Seed = int | Generator | None
_CORRELATION = 0.5


def bed(
    error: int, n: int = 500, *, covariates: bool = True, censoring: float = 0.25, seed: Seed = None
) -> pd.DataFrame:
    """Simulate AFT data with a baseline error distribution of Konrath (2013), sections 10.1, 10.2.

    Parameters
    ----------
    error : {1, 2, 3, 4}
        The error distribution: Gumbel (1), bimodal (2), skewed (3) or heavy-tailed (4).
    n : int, default 500
        The number of rows.
    covariates : bool, default True
        Whether to include 25 correlated covariates, of which 12 have nonzero coefficients.
    censoring : float, default 0.25
        The fraction of censored rows, in [0, 1).
    seed : int or numpy.random.Generator, optional
        The random seed or generator.

    Returns
    -------
    pandas.DataFrame
        The columns `time`, `event` and, with `covariates`, `x1` to `x25`.

    Raises
    ------
    DataError
        If `error`, `n` or `censoring` is invalid, or too few rows can be censored.

    Examples
    --------
    >>> import bayessurv as bs
    >>> frame = bs.simulate.bed(2, seed=1)
    >>> frame.shape, int(frame.event.sum())
    ((500, 27), 375)
    """
    _validate_choice("error", error, list(BED))
    p = 25 if covariates else 0
    _validate_size(n, p)
    if not (isinstance(censoring, Real) and 0 <= censoring < 1):
        raise DataError(f"censoring={censoring!r} must be a fraction in [0, 1), such as 0.25.")
    rng = default_rng(seed)
    frame = _simulate_uncensored(
        rng, build_true_model(f"BED {error}", p), _draw_correlated_covariates(rng, n, p)
    )
    lower, upper = np.log(BED[error].compute_quantile([0.001, 0.999]))
    log_censoring_time = _draw_censoring_times(
        rng, np.log(frame["time"].to_numpy()), lower, upper, censoring
    )
    return _apply_censoring(frame, np.exp(log_censoring_time))


def crr(model: int | str, n: int | None = None, *, seed: Seed = None) -> pd.DataFrame:
    """Simulate Cox data from the models of Konrath (2013), sections 11.1 and 11.2.

    Parameters
    ----------
    model : {1, 2, 3, 4, "4a", "4b"}
        Models 1 to 3 have nine correlated covariates and about 25% censoring. Their effects are
        sparse and large (1), all small (2), or sparse and moderate (3). Models "4a" (or 4; linear
        hazard) and "4b" (bathtub hazard) add sin(x10). As in the thesis, they censor 17% of the
        rows at a uniform fraction of the row's event time, which is not independent censoring.
    n : int, optional
        The number of rows. By default, 200 for models 1 to 3 and 1,000 for the others.
    seed : int or numpy.random.Generator, optional
        The random seed or generator.

    Returns
    -------
    pandas.DataFrame
        The columns `time`, `event` and `x1` to `x9`, and `x10` for models "4a" and "4b".

    Raises
    ------
    DataError
        If `model` or `n` is invalid.

    Examples
    --------
    >>> import bayessurv as bs
    >>> bs.simulate.crr(1, seed=1).shape
    (200, 11)
    """
    _validate_choice("model", model, [1, 2, 3, 4, "4a", "4b"])
    true_parameters = build_true_model(f"CRR {'4a' if model == 4 else model}", 9)
    n = (1000 if true_parameters.smooth else 200) if n is None else n
    _validate_size(n, 9)
    rng = default_rng(seed)
    if not true_parameters.smooth:
        frame = _simulate_uncensored(rng, true_parameters, _draw_correlated_covariates(rng, n, 9))
        return _apply_censoring(
            frame,
            rng.uniform(
                0, _solve_censoring_bound(np.asarray(true_parameters.beta, float), 0.25), n
            ),
        )
    frame = _simulate_uncensored(rng, true_parameters, rng.uniform(-3, 3, (n, 10)))
    is_censored = rng.permutation(n) < round(0.17 * n)
    return _apply_censoring(frame, np.where(is_censored, rng.uniform(0, frame["time"]), np.inf))


def wide(p: int = 200, n: int = 160, *, seed: Seed = None) -> pd.DataFrame:
    """Simulate high-dimensional Cox data as in Konrath (2013), section 11.4.

    Parameters
    ----------
    p : int, default 200
        The number of correlated covariates, half of which have nonzero coefficients.
    n : int, default 160
        The number of rows, of which 25% are censored.
    seed : int or numpy.random.Generator, optional
        The random seed or generator.

    Returns
    -------
    pandas.DataFrame
        The columns `time`, `event` and `x1`, `x2`, ...

    Raises
    ------
    DataError
        If `p` or `n` is invalid, or the data would exceed the memory limit.

    Examples
    --------
    >>> import bayessurv as bs
    >>> bs.simulate.wide(seed=1).shape
    (160, 202)
    """
    _validate_size(n, p)
    rng = default_rng(seed)
    frame = _simulate_uncensored(
        rng, build_true_model("wide", p), _draw_correlated_covariates(rng, n, p)
    )
    return _apply_censoring(frame, _draw_censoring_times(rng, frame["time"].to_numpy(), 0, 6, 0.25))


def gamma_mixture(n: int = 100, *, seed: Seed = None) -> pd.DataFrame:
    """Simulate uncensored times from 0.2 Gamma(40, 20) + 0.6 Gamma(6, 1) + 0.2 Gamma(200, 20).

    This is the first example of Argiento, Guglielmi and Pievatolo. The parameters of each component
    are the shape and the rate.

    Parameters
    ----------
    n : int, default 100
        The number of rows.
    seed : int or numpy.random.Generator, optional
        The random seed or generator.

    Returns
    -------
    pandas.DataFrame
        The columns `time` and `event`.

    Raises
    ------
    DataError
        If `n` is invalid.

    Examples
    --------
    >>> import bayessurv as bs
    >>> list(bs.simulate.gamma_mixture(seed=1))
    ['time', 'event']
    """
    _validate_size(n, 0)
    return _simulate_uncensored(
        default_rng(seed), build_true_model("gamma mixture", 0), np.empty((n, 0))
    )


def _validate_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if not any(str(value) == str(choice) and value == choice for choice in choices):
        raise DataError(f"{name}={value!r} is not a design. Choose from {choices}.")


def _validate_size(n: object, p: object) -> None:
    row_count = validate_integer("n", n, 1, error=DataError)
    column_count = validate_integer("p", p, 0, error=DataError)
    # Two copies of the data, and a name for each column.
    byte_count = (16 * row_count + 200) * (column_count + 5)
    require_memory(byte_count, f"Simulating n={n}, p={p}", "Use fewer rows or columns.")


def _draw_correlated_covariates(rng: Generator, n: int, p: int) -> FloatArray:
    """Draw standard normal columns with correlation 0.5^|j - k|, without a p x p matrix."""
    columns = rng.standard_normal((p, n))
    columns[1:] *= np.sqrt(1 - _CORRELATION**2)
    for j in range(1, p):
        columns[j] += _CORRELATION * columns[j - 1]
    return columns.T


def _simulate_uncensored(rng: Generator, true_parameters: Truth, x: FloatArray) -> pd.DataFrame:
    frame = pd.DataFrame(x, columns=[*true_parameters.beta.index, *true_parameters.smooth])
    time = true_parameters.baseline.draw_times(rng, true_parameters.predictor(frame))
    frame.insert(0, "time", time)
    frame.insert(1, "event", 1)
    frame.attrs.update(design=true_parameters.design, p=len(true_parameters.beta))
    return frame


def _apply_censoring(frame: pd.DataFrame, censoring_time: FloatArray) -> pd.DataFrame:
    time = frame["time"].to_numpy()
    return frame.assign(
        time=np.minimum(time, censoring_time), event=(time <= censoring_time).astype(int)
    )


def _draw_censoring_times(
    rng: Generator, y: FloatArray, lower: float, upper: float, fraction: float
) -> FloatArray:
    """Draw censoring times that censor exactly `fraction` of `y`; infinite for uncensored rows.

    Konrath (2013) iterates over the uncensored rows with U(lower, upper) draws until `fraction` is
    reached. The iteration that first censors a row has a geometric distribution, so no loop is
    needed.
    """
    censored_count = round(fraction * len(y))
    upper_bound = np.minimum(y, upper)
    eligible_rows = np.flatnonzero(y > lower)
    if len(eligible_rows) < censored_count:
        raise DataError(
            f"Only {len(eligible_rows)} of {len(y)} rows survive long enough to be censored in "
            f"this design, below the censoring fraction {fraction}. Use more rows or less "
            "censoring."
        )
    censoring_iteration = rng.geometric((upper_bound[eligible_rows] - lower) / (upper - lower))
    censored_rows = eligible_rows[
        np.lexsort((rng.random(len(eligible_rows)), censoring_iteration))[:censored_count]
    ]
    censoring_time = np.full(len(y), np.inf)
    censoring_time[censored_rows] = rng.uniform(lower, upper_bound[censored_rows])
    return censoring_time


def _solve_censoring_bound(beta: FloatArray, fraction: float) -> float:
    """Return the c at which U(0, c) censors `fraction` of exponential times of rate exp(x'beta)."""
    lag = np.abs(np.subtract.outer(np.arange(len(beta)), np.arange(len(beta))))
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    rate = np.exp(nodes * np.sqrt(beta @ _CORRELATION**lag @ beta))

    def compute_event_probability(c: FloatArray) -> FloatArray:
        return np.asarray(1 + np.average(np.expm1(-rate * c) / (rate * c), weights=weights))

    return float(invert_increasing_function(compute_event_probability, 1 - fraction))
