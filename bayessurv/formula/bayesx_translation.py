"""Translation of BayesX terms, with BayesX's defaults, into an R-style formula."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from bayessurv.errors import FormulaError, PriorWarning, warn
from bayessurv.formula.bayesx_parser import BayesXTerm
from bayessurv.formula.expression import quote_name

Settings = dict[str, Any]

_DEFAULT_HYPERPARAMETER = 0.001
_SHRINKAGE_FUNCTIONS = {"ridge": "ridge", "lasso": "lasso", "nigmix": "nmig"}
_SPLINE_ORDERS = {"psplinerw1": 1, "psplinerw2": 2}
_RANDOM_WALK_ORDERS = {"rw1": 1, "rw2": 2}
_SUPPORTED_KINDS = (
    "baseline",
    *_SPLINE_ORDERS,
    *_RANDOM_WALK_ORDERS,
    "random",
    "spatial",
    *_SHRINKAGE_FUNCTIONS,
)
# Ignored: block sizes, proposals, output grids and initial values do not affect the posterior.
_TUNING_OPTIONS = ("blocksize", "proposal", "min", "max", "updateW", "gridsize", "lambda")
_INITIAL_VALUE_OPTIONS = ("effect", "tau2", "t2", "I")


class Translation(NamedTuple):
    """A translated BayesX model.

    `time` and `begin` name the columns of the exit and entry times. `baseline` holds the arguments
    of the P-spline baseline, or None for the Weibull baseline.
    """

    time: str
    begin: str | None
    baseline: Settings | None
    right_side: str


def translate_terms(terms: Sequence[BayesXTerm]) -> Translation:
    """Translate `terms` into a baseline and the right side of a formula.

    Linear terms come first, then the shrinkage terms grouped by kind, then the remaining terms in
    their original order.
    """
    for term in terms:
        if term.kind and term.kind not in _SUPPORTED_KINDS:
            term.raise_error(
                f"{term.kind!r} is not a supported kind of term. Use "
                f"{', '.join(_SUPPORTED_KINDS)}, or "
                "write an R formula, which also has offset(), te() and transformations."
            )
    baselines = [term for term in terms if term.kind == "baseline" and term.by is None]
    if len(baselines) != 1:
        raise FormulaError(
            f"The model needs one baseline term, which names the time, and has {len(baselines)}. "
            "Write it as in 'delta = time(baseline) + age'."
        )
    (baseline,) = baselines
    baseline.validate_options(("nrknots", "degree", "a", "b", "weibull", "begin"), _TUNING_OPTIONS)
    other_terms = [term for term in terms if term is not baseline and term.text != "const"]
    linear_columns = [
        term.column for term in other_terms if not term.kind or term.kind in _SHRINKAGE_FUNCTIONS
    ]
    if duplicates := [column for column, count in Counter(linear_columns).items() if count > 1]:
        raise FormulaError(f"The column {duplicates[0]!r} has two linear terms. Keep one.")

    flat_columns = [column for term in other_terms for column in _get_unpenalised_columns(term)]
    calls = (
        [_format_call("flat", list(dict.fromkeys(map(quote_name, flat_columns))), {})]
        if flat_columns
        else []
    )
    for kind in dict.fromkeys(
        term.kind for term in other_terms if term.kind in _SHRINKAGE_FUNCTIONS
    ):
        calls += _format_shrinkage_calls([term for term in other_terms if term.kind == kind])
    smooth_terms = [
        term for term in other_terms if term.kind and term.kind not in _SHRINKAGE_FUNCTIONS
    ]
    calls += [_format_smooth_call(term, baseline.column) for term in smooth_terms]
    spline_settings = None if baseline.get_flag("weibull") else _read_spline_settings(baseline, 2)
    begin = baseline.options.get("begin")
    return Translation(baseline.column, begin, spline_settings, " + ".join(calls) or "1")


def _format_call(function: str, arguments: Sequence[str], settings: Settings) -> str:
    argument_texts = [*arguments, *(f"{name}={value!r}" for name, value in settings.items())]
    return f"{function}({', '.join(argument_texts)})"


def _get_unpenalised_columns(term: BayesXTerm) -> list[str]:
    if not term.kind:
        if term.by is not None:
            term.raise_error(
                "BayesX has no product of two linear terms. Add it to the data as a column."
            )
        return [term.column]
    # A random slope implies a fixed effect unless `nofixed` is set.
    return [term.by] if term.kind == "random" and term.by and not term.get_flag("nofixed") else []


def _read_variance_settings(term: BayesXTerm) -> Settings:
    return {
        "a": term.get_positive_number("a", _DEFAULT_HYPERPARAMETER),
        "b": term.get_positive_number("b", _DEFAULT_HYPERPARAMETER),
    }


def _read_spline_settings(term: BayesXTerm, order: int) -> Settings:
    degree = term.get_integer("degree", 3, 0)
    basis_count = term.get_integer("nrknots", 20, 3) + degree - 1
    settings: Settings = {
        "k": basis_count,
        "degree": degree,
        "order": order,
        "knots": "equidistant",
    }
    return settings | _read_variance_settings(term)


def _format_smooth_call(term: BayesXTerm, time_column: str) -> str:
    column = quote_name(term.column)
    if term.kind == "baseline":
        assert term.by is not None
        term.validate_options(("nrknots", "degree", "a", "b"), _TUNING_OPTIONS)
        if term.column != time_column:
            term.raise_error(
                f"a coefficient varies with the baseline's time, which is {time_column!r}."
            )
        return _format_call("tv", [quote_name(term.by)], _read_spline_settings(term, 2))
    if term.kind in _SPLINE_ORDERS:
        term.validate_options(("nrknots", "degree", "a", "b"), _TUNING_OPTIONS)
        by_arguments = [f"by={quote_name(term.by)}"] if term.by else []
        return _format_call(
            "ps", [column, *by_arguments], _read_spline_settings(term, _SPLINE_ORDERS[term.kind])
        )
    if term.kind == "random":
        term.validate_options(("a", "b", "nofixed"), _TUNING_OPTIONS)
        slope = f"0 + {quote_name(term.by)} | " if term.by else ""
        return _format_call("random", [slope + column], _read_variance_settings(term))
    if term.by is not None:
        term.raise_error(f"{term.kind} has no varying coefficient; psplinerw1 and psplinerw2 do.")
    if term.kind in _RANDOM_WALK_ORDERS:
        term.validate_options(("a", "b"), _TUNING_OPTIONS)
        return _format_call(
            "rw",
            [column],
            {"order": _RANDOM_WALK_ORDERS[term.kind]} | _read_variance_settings(term),
        )
    term.validate_options(("map", "a", "b"), _TUNING_OPTIONS)
    if not term.options.get("map", "true").isidentifier() or "map" not in term.options:
        term.raise_error(
            "map must name a variable that holds the result of bs.read_map(path), as in map=m."
        )
    return _format_call(
        "mrf", [column, f"map={term.options['map']}"], _read_variance_settings(term)
    )


def _format_shrinkage_calls(terms: Sequence[BayesXTerm]) -> list[str]:
    """Return one call for each distinct prior among `terms`, which are all of one kind.

    The first term sets the options. A later term can override them only under `adaptive`.
    """
    first_term, is_adaptive = terms[0], terms[0].get_flag("adaptive")
    shared_settings = _read_prior_settings(first_term)
    columns_by_settings: dict[tuple[tuple[str, float], ...], list[str]] = defaultdict(list)
    for term in terms:
        if term.by is not None:
            term.raise_error(
                f"{term.kind} takes one column. Add the product to the data as a column."
            )
        term_settings = _read_prior_settings(
            term._replace(options=first_term.options | term.options)
        )
        if term_settings != shared_settings and not (
            is_adaptive and term_settings.keys() == shared_settings.keys()
        ):
            warn(
                f"The options in {term.text} are ignored, as in BayesX: the first {term.kind} "
                f"term, {first_term.text}, sets them for all.",
                PriorWarning,
            )
            term_settings = shared_settings
        columns_by_settings[tuple(term_settings.items())].append(quote_name(term.column))
    calls = []
    for settings, columns in columns_by_settings.items():
        if first_term.kind == "ridge" and len(columns) == 1:
            # A single integer column would be encoded as a factor, and I() would change its label.
            columns = [f"between({columns[0]}, {columns[0]})"]
        calls.append(
            _format_call(
                _SHRINKAGE_FUNCTIONS[first_term.kind], columns, dict(settings) | {"scale": False}
            )
        )
    return calls


def _read_prior_settings(term: BayesXTerm) -> Settings:
    if term.kind == "nigmix":
        defaults = {"v0": 0.005, "v1": 1.0, "a": 5.0, "b": 50.0}
        term.validate_options(
            (*defaults, "aw", "bw", "w", "wfix", "adaptive"),
            _TUNING_OPTIONS + _INITIAL_VALUE_OPTIONS,
        )
        settings = {name: term.get_positive_number(name, value) for name, value in defaults.items()}
        fixed_shrinkage = term.get_positive_number("w", 0.5) if term.get_flag("wfix") else None
        hyperprior = {
            "aw": term.get_positive_number("aw", 1.0),
            "bw": term.get_positive_number("bw", 1.0),
        }
    else:
        supported = ("a", "b", "shrinkage", "shrinkagepar", "shrinkagefix", "adaptive")
        term.validate_options(supported, _TUNING_OPTIONS + _INITIAL_VALUE_OPTIONS)
        value = term.get_positive_number("shrinkage", term.get_positive_number("shrinkagepar", 1.0))
        settings, fixed_shrinkage = {}, value if term.get_flag("shrinkagefix") else None
        hyperprior = _read_variance_settings(term)
    if fixed_shrinkage is not None:
        return settings | {"shrinkage": fixed_shrinkage}
    return settings | hyperprior | ({"adaptive": True} if term.get_flag("adaptive") else {})
