"""The prior of the error in `baftgg`: a normalized generalized gamma (NGG) mixture."""

import math
from numbers import Real

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.errors import FormulaError
from bayessurv.records import record

DEFAULT_ETA = 5.77
DEFAULT_SIGMA_PRIOR = (1.0, 4.0)
SIGMA_GRID = np.arange(1, 100) / 100
ETA_RANGE = (1e-8, 1e8)
OMEGA_RANGE = (0.1, 1000.0)

_POSITIVE_RANGE = (1e-100, 1e100)


@record("NGG")
class NGG:
    """The normalized generalized gamma (NGG) mixture prior of the error in `baftgg`.

    The error is V ~ Gamma(shape a, rate b), with (a, b) drawn from G ~ NGG(sigma, eta, G0). The
    base measure G0 is Gamma(omega[0], rate gamma1) for a and Gamma(omega[1], rate gamma2) for b.
    Two of `gamma1`, `gamma2` and `median` or `mean` determine it. Unspecified values are derived
    from the data.

    Parameters
    ----------
    sigma : float, optional
        The discount, in [0, 1). None is random on 0.01, ..., 0.99; 0 is the Dirichlet process
        and 0.5 the normalized inverse Gaussian process.
    sigma_prior : tuple of float, default (1, 4)
        The two shapes of the beta prior of a random `sigma`.
    eta : float, default 5.77
        The concentration. Larger values keep G closer to G0 and give more clusters.
    clusters : float, optional
        The prior expected number of clusters. It sets `eta`, or `mass` if `sigma` is 0.
    mass : float or tuple of float, optional
        The mass of the Dirichlet process: a number, or (shape, rate) of a gamma prior, by default
        (2, 1).
    omega : tuple of float, default (1, 1)
        The two shapes of G0.
    gamma1, gamma2 : float, optional
        The two rates of G0; `gamma2` has the unit of the times. Smaller values give narrower
        kernels. If neither is specified, the kernel width is random.
    median, mean : float, optional
        The prior median or mean of V, in the unit of the times. The mean is finite only if
        omega[1] > 1.
    center : bool, default True
        Whether G0 describes V at the mean of the covariates or, if False, where they are 0.
    alpha_prior : tuple of float, optional
        (shape, rate) of a gamma prior on exp(-beta), which replaces the normal prior of the
        unpenalised terms.

    Raises
    ------
    FormulaError
        If a parameter is out of range or conflicts with another.

    Examples
    --------
    >>> NGG(sigma=0, mass=(3.1, 0.2)).mass
    (3.1, 0.2)
    """

    sigma: float | None = None
    sigma_prior: tuple[float, float] = DEFAULT_SIGMA_PRIOR
    eta: float = DEFAULT_ETA
    clusters: float | None = None
    mass: float | tuple[float, float] | None = None
    omega: tuple[float, float] = (1.0, 1.0)
    gamma2: float | None = None
    median: float | None = None
    mean: float | None = None
    center: bool = True
    alpha_prior: tuple[float, float] | None = None
    gamma1: float | None = None

    def __post_init__(self) -> None:
        validated: dict[str, object] = {
            "sigma_prior": _validate_pair("sigma_prior", self.sigma_prior, (1e-3, 1e6), "(1, 4)"),
            "eta": _validate_number("eta", self.eta, ETA_RANGE),
            "omega": _validate_pair("omega", self.omega, OMEGA_RANGE, "(1, 1)"),
        }
        if self.sigma is not None:
            validated["sigma"] = _validate_discount(self.sigma)
        for name in ("clusters", "gamma1", "gamma2", "median", "mean"):
            if getattr(self, name) is not None:
                validated[name] = _validate_number(name, getattr(self, name), _POSITIVE_RANGE)
        if isinstance(self.mass, Real):
            validated["mass"] = _validate_number("mass", self.mass, ETA_RANGE)
        elif self.mass is not None:
            validated["mass"] = _validate_pair(
                "mass", self.mass, (1e-4, 1e6), "(2, 1), or one number"
            )
        if self.alpha_prior is not None:
            validated["alpha_prior"] = _validate_pair(
                "alpha_prior", self.alpha_prior, _POSITIVE_RANGE, "(1, 1)"
            )
        if not isinstance(self.center, bool | np.bool_):
            raise FormulaError(f"NGG: center must be True or False, not {self.center!r}.")
        for name, value in (validated | {"center": bool(self.center)}).items():
            object.__setattr__(self, name, value)
        self._validate_process()
        self._validate_base_measure()

    def _validate_process(self) -> None:
        if self.mass is not None and self.sigma != 0:
            raise FormulaError(
                f"NGG: mass={self.mass} applies only to the Dirichlet process. Write "
                f"NGG(sigma=0, mass={self.mass}), or use eta= with sigma={self.sigma}."
            )
        if self.sigma == 0 and self.eta != DEFAULT_ETA:
            raise FormulaError(
                f"NGG: the Dirichlet process (sigma=0) has no eta. Write mass={self.eta:g} instead."
            )
        if self.sigma is not None and self.sigma_prior != DEFAULT_SIGMA_PRIOR:
            raise FormulaError(
                f"NGG: sigma={self.sigma:g} is fixed, but sigma_prior={self.sigma_prior} applies "
                "to a random sigma. Specify only one of them."
            )
        if self.clusters is not None and (self.mass is not None or self.eta != DEFAULT_ETA):
            concentration_name = "eta" if self.mass is None else "mass"
            raise FormulaError(
                f"NGG: clusters={self.clusters:g} sets {concentration_name}. Specify only one."
            )

    def _validate_base_measure(self) -> None:
        if self.median is not None and self.mean is not None:
            raise FormulaError(
                f"NGG: specify median={self.median:g} or mean={self.mean:g}, but not both."
            )
        if self.mean is not None and self.omega[1] <= 1:
            raise FormulaError(
                f"NGG: with omega={self.omega} the prior mean is infinite. Write "
                f"median={self.mean:g}, or set omega[1] above 1."
            )
        if self.gamma1 and self.gamma2 and (self.median or self.mean):
            raise FormulaError(
                "NGG: gamma1 and gamma2 already determine the prior median and mean. "
                "Omit gamma1, gamma2, or the median or mean."
            )

    def compute_discount_prior(self) -> tuple[FloatArray, FloatArray]:
        """Return the support of sigma and the log prior probability of each value."""
        if self.sigma is not None:
            return np.array([self.sigma]), np.zeros(1)
        shape1, shape2 = self.sigma_prior
        log_density = (shape1 - 1) * np.log(SIGMA_GRID) + (shape2 - 1) * np.log1p(-SIGMA_GRID)
        return SIGMA_GRID.copy(), log_density - np.logaddexp.reduce(log_density)


def require_ngg(error: object) -> NGG:
    """Validate an `error=` argument and return it, or the default prior for None."""
    if error is not None and not isinstance(error, NGG):
        raise FormulaError(f"error must be an NGG, such as bs.NGG(sigma=0.5), not {error!r}.")
    return error or NGG()


def _validate_number(name: str, value: object, limits: tuple[float, float]) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise FormulaError(f"NGG: {name} must be a positive number, not {value!r}.")
    if not limits[0] <= float(value) <= limits[1]:
        raise FormulaError(
            f"NGG: {name} must be between {limits[0]:g} and {limits[1]:g}, not {value!r}."
        )
    return float(value)


def _validate_pair(
    name: str, value: object, limits: tuple[float, float], example: str
) -> tuple[float, float]:
    items = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(items, tuple | list) or len(items) != 2:
        raise FormulaError(f"NGG: {name} must be two numbers such as {example}, not {value!r}.")
    first, second = (_validate_number(f"each value of {name}", item, limits) for item in items)
    return first, second


def _validate_discount(value: object) -> float:
    if isinstance(value, Real) and (value == 0 or 1e-4 <= float(value) <= 0.9999):
        return float(value)
    raise FormulaError(
        "NGG: sigma must be None (random), 0 (the Dirichlet process) or a number from 0.0001 to "
        f"0.9999, not {value!r}."
    )
