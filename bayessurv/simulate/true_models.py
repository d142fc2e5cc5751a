"""The true model of each design."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayessurv.arrays import FloatArray
from bayessurv.errors import DataError
from bayessurv.simulate import baselines
from bayessurv.simulate.baselines import Curve, HazardBaseline, MixtureBaseline

_AFT_BETA = [3, 3, 0, 0, 2, 2, 0, 0, 1, 1, 0, 0, 0.5, 0.5, 0, 0, 0.2, 0.2, 0, 0, 0.1, 0.1, 0, 0, 0]
_CRR_BETA = [-0.7, -0.7, 0, 0, 0, -0.7, 0, 0, 0]
_WIDE_BETA = [b for size in (0.7, 0.5, 0.3, 0.2, 0.1) for b in (-size, -size, 0, 0)]

# Baseline, coefficients (repeated up to the number of columns) and smooth effects.
_MODELS: dict[str, tuple[HazardBaseline | MixtureBaseline, list[float], dict[str, Curve]]] = {
    **{f"BED {number}": (error, _AFT_BETA, {}) for number, error in baselines.BED.items()},
    "CRR 1": (baselines.CONSTANT, _CRR_BETA, {}),
    "CRR 2": (baselines.CONSTANT, [0.1], {}),
    "CRR 3": (baselines.CONSTANT, [-0.4, -0.3, 0, 0, 0, -0.2, 0, 0, 0], {}),
    "CRR 4a": (baselines.LINEAR, _CRR_BETA, {"x10": np.sin}),
    "CRR 4b": (baselines.BATHTUB, _CRR_BETA, {"x10": np.sin}),
    "wide": (baselines.CONSTANT, _WIDE_BETA, {}),
    "gamma mixture": (baselines.THREE_GAMMAS, [], {}),
}


@dataclass(frozen=True, eq=False)
class Truth:
    """The data-generating model of a simulated data frame, as returned by `truth`.

    Attributes
    ----------
    design : str
        The name of the simulation design.
    beta : pandas.Series
        The linear coefficients, indexed by column name.
    smooth : dict
        The nonlinear effect function of each column that has one.
    baseline : object
        The distribution of the survival time at eta = 0.

    Examples
    --------
    >>> import bayessurv as bs
    >>> bs.simulate.truth(bs.simulate.crr(1, seed=1)).survival([1.0]).round(3)
    array([0.368])
    """

    design: str
    beta: pd.Series[float] = field(repr=False)
    smooth: dict[str, Curve] = field(repr=False)
    baseline: HazardBaseline | MixtureBaseline = field(repr=False)

    def predictor(self, frame: pd.DataFrame) -> FloatArray:
        """Compute the true predictor eta of each row.

        Parameters
        ----------
        frame : pandas.DataFrame
            The covariates, with the columns in `beta` and `smooth`.

        Returns
        -------
        numpy.ndarray
            A log hazard ratio (Cox) or a log time ratio (AFT) per row.
        """
        eta = frame[self.beta.index].to_numpy(float) @ self.beta.to_numpy()
        return np.asarray(
            eta
            + sum(effect(frame[column].to_numpy(float)) for column, effect in self.smooth.items())
        )

    def survival(self, times: ArrayLike) -> FloatArray:
        """Compute the survival function at eta = 0.

        Parameters
        ----------
        times : array_like
            The evaluation times.

        Returns
        -------
        numpy.ndarray
            The survival probabilities, with the shape of `times`.
        """
        return self.baseline.compute_survival(times)

    def density(self, times: ArrayLike) -> FloatArray:
        """Compute the density of the survival time at eta = 0.

        Parameters
        ----------
        times : array_like
            The evaluation times.

        Returns
        -------
        numpy.ndarray
            The densities, with the shape of `times`. The density of the log time y is `exp(y) *
            density(exp(y))`.
        """
        return self.baseline.compute_density(times)


def build_true_model(design: str, p: int) -> Truth:
    baseline, pattern, smooth = _MODELS[design]
    beta = pd.Series(np.resize(pattern, p), [f"x{j + 1}" for j in range(p)], dtype=float)
    return Truth(design, beta.rename_axis("coef"), dict(smooth), baseline)


def truth(frame: pd.DataFrame) -> Truth:
    """Return the data-generating model of a simulated data frame.

    Parameters
    ----------
    frame : pandas.DataFrame
        The result of `bed`, `crr`, `wide` or `gamma_mixture`.

    Returns
    -------
    Truth
        The true coefficients, smooth effects and baseline distribution.

    Raises
    ------
    DataError
        If `frame.attrs` does not name a simulation design.

    Examples
    --------
    >>> import bayessurv as bs
    >>> bs.simulate.truth(bs.simulate.crr(3, seed=1)).beta.head(3).to_dict()
    {'x1': -0.4, 'x2': -0.3, 'x3': 0.0}
    """
    # Only the design name and p are stored, because pandas copies attrs in every operation.
    attrs = getattr(frame, "attrs", {})
    if attrs.get("design") not in _MODELS:
        raise DataError(
            "frame.attrs does not name a simulation design. Pass a data frame returned by "
            "simulate.bed, crr, wide or gamma_mixture."
        )
    return build_true_model(attrs["design"], attrs["p"])
