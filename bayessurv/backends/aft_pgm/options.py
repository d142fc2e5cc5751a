"""The values of `baftpgm`'s argument `error`."""

from bayessurv.errors import FormulaError
from bayessurv.limits import MAX_WEIGHTS
from bayessurv.records import record
from bayessurv.validation import validate_field

PGM_UPDATES = ("slice", "ars", "mhcond", "mhmarg", "mcondblock", "mcondstep")


@record(None)
class PGM:
    """A penalised Gaussian mixture for the error of `baftpgm`.

    By default the kernels adapt to the residuals, and their logit hazards follow a random walk.

    Any argument other than `knots` selects the model of Konrath (2013): differences of the log
    weights of equidistant kernels are Normal(0, tau^2), and tau^2 ~ InvGamma(a, b). As tau^2 tends
    to 0, its error becomes normal. It converges slowly under heavy censoring.

    Parameters
    ----------
    knots : int, default 31
        The number of normal kernels. It must exceed `order`.
    limit : float, optional
        The kernels' means are equidistant from `-limit` to `limit`. If omitted, 4.5.
    sd : float, optional
        The common standard deviation of the kernels, at least a tenth of their spacing. If omitted,
        0.2.
    order : int, optional
        The order of the differences, from 1 to 4. If omitted, 3.
    a : float, optional
        The shape of the prior of tau^2. If omitted, 1.
    b : float, optional
        The scale of the prior of tau^2. If omitted, 0.01.
    update : str, default "auto"
        The sampler of the log weights: "auto", or one of the schemes of Konrath (2013), which are
        "slice", "ars", "mhcond", "mhmarg", "mcondblock" and "mcondstep". These have the same
        posterior as "auto" with the same `a` and `b`, but are slower.

    Raises
    ------
    FormulaError
        If a parameter is out of range, or `update` is unknown.

    Examples
    --------
    >>> PGM(a=1, b=0.01).knots
    31
    """

    knots: int = 31
    limit: float | None = None
    sd: float | None = None
    order: int | None = None
    a: float | None = None
    b: float | None = None
    update: str = "auto"

    def __post_init__(self) -> None:
        if self.order is not None:
            validate_field(self, "order", 1, 4, is_integer=True)
        min_knots = (self.order or ThesisPGM.order) + 1
        validate_field(self, "knots", min_knots, MAX_WEIGHTS, is_integer=True)
        for name in ("limit", "sd", "a", "b"):
            if getattr(self, name) is not None:
                validate_field(self, name, 1e-300, 1e300)
        if self.update not in ("auto", *PGM_UPDATES):
            raise FormulaError(
                f"PGM(update={self.update!r}) is unknown; use 'auto' or one of {PGM_UPDATES}. For "
                "weights that are not smoothed, write error='dirichlet'."
            )
        if thesis_model := self.resolve_thesis_model():
            _validate_kernel_overlap("PGM", thesis_model)

    def resolve_thesis_model(self) -> ThesisPGM | None:
        """Return the model of Konrath (2013) if an argument selects it, and otherwise None."""
        arguments = {name: value for name, value in vars(self).items() if value is not None}
        is_default = arguments.keys() <= {"knots", "update"} and self.update == "auto"
        return None if is_default else ThesisPGM(**arguments)


@record("PGM")
class ThesisPGM:
    """The arguments of `PGM`, with the defaults of Konrath (2013)."""

    knots: int = 31
    limit: float = 4.5
    sd: float = 0.2
    order: int = 3
    a: float = 1.0
    b: float = 0.01
    update: str = "auto"


@record("Dirichlet")
class Dirichlet:
    """A Gaussian mixture with unsmoothed Dirichlet weights, for the error of `baftpgm`.

    Parameters
    ----------
    knots : int, default 13
        The number of normal kernels, at least 2.
    limit : float, default 4.5
        The kernels' means are equidistant from `-limit` to `limit`.
    sd : float, default 0.5
        The common standard deviation of the kernels, at least a tenth of their spacing.
    concentration : float, default 1.0
        The parameter of the symmetric Dirichlet prior of the weights.

    Raises
    ------
    FormulaError
        If a parameter is out of range.

    Examples
    --------
    >>> Dirichlet(knots=7, sd=0.35).concentration
    1.0
    """

    knots: int = 13
    limit: float = 4.5
    sd: float = 0.5
    concentration: float = 1.0

    def __post_init__(self) -> None:
        validate_field(self, "knots", 2, MAX_WEIGHTS, is_integer=True)
        for name in ("limit", "sd", "concentration"):
            validate_field(self, name, 1e-100, 1e100)
        _validate_kernel_overlap("Dirichlet", self)


def _validate_kernel_overlap(class_name: str, error: ThesisPGM | Dirichlet) -> None:
    spacing = 2 * error.limit / (error.knots - 1)
    if error.sd < spacing / 10:
        raise FormulaError(
            f"{class_name}(sd={error.sd:g}) is too small for kernels that are "
            f"{spacing:g} apart. A typical sd is two thirds of their spacing."
        )
