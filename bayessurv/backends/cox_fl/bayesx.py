"""BayesX's `regress` command, translated to a call of `bcoxfl`."""

from typing import Any

import pandas as pd

from bayessurv.api.fit import FitOptions
from bayessurv.backends.cox_fl.fit import bcoxfl
from bayessurv.backends.cox_fl.options import PSpline
from bayessurv.data.table import Table
from bayessurv.errors import DataError, FormulaError
from bayessurv.formula.bayesx_parser import EXAMPLE_MODEL, Statement, parse_statement
from bayessurv.formula.bayesx_translation import translate_terms
from bayessurv.formula.expression import quote_name
from bayessurv.storage.groups import Result
from bayessurv.validation import validate_integer

_INTEGER_OPTION_MINIMA = {"iterations": 1, "burnin": 0, "step": 1, "setseed": 0}
_COLUMN_OPTIONS = ("leftint", "lefttrunc", "begin")
_IGNORED_OPTIONS = ("blocksize", "proposal", "maxint", "predict")
_FORWARDED_OPTIONS = ("baseline", *FitOptions.__annotations__)
_DEFAULT_BURNIN, _DEFAULT_DRAWS = 2000, 1000


def regress(model: str, data: Any, family: str = "cox", **options: Any) -> Result:
    """Fit a Cox model in BayesX syntax with the full likelihood.

    The supported terms are `time(baseline)`, `x*time(baseline)`, `psplinerw1`, `psplinerw2`, `rw1`,
    `rw2`, `random`, `spatial`, `ridge`, `lasso` and `nigmix`, with BayesX's default priors. Linear
    terms have flat priors, and no column is standardised.

    Parameters
    ----------
    model : str
        The BayesX model statement. An R formula is passed to `bcoxfl` unchanged.
    data : DataFrame
        A pandas or polars data frame, or an Arrow table.
    family : {"cox"}, default "cox"
        The BayesX response family.
    **options
        The BayesX options under Other Parameters, which may also follow a comma in `model`, and the
        keyword arguments of `bcoxfl`. `blocksize`, `proposal`, `maxint` and `predict` are accepted
        and ignored.

    Returns
    -------
    xarray.DataTree
        The fit, in ArviZ's format.

    Other Parameters
    ----------------
    iterations : int, optional
        The length of each chain, including burn-in. By default the chains run until they have
        converged.
    burnin : int, optional
        The number of burn-in iterations.
    step : int, optional
        The thinning interval.
    setseed : int, optional
        The random seed.
    leftint : str, optional
        The column with the lower limits of the censoring intervals.
    lefttrunc, begin : str, optional
        The column with the entry times, for left truncation. The two names are synonyms.

    Raises
    ------
    FormulaError
        If `model` is invalid, `family` or an option is unsupported, or an option is set twice.
    DataError
        If the model cannot be fitted to `data`.

    Examples
    --------
    >>> import bayessurv as bs
    >>> model = "event = time(baseline) + sex + age(psplinerw2) + wbc(lasso) + tpi(lasso)"
    >>> fit = bs.regress(model, bs.datasets.load("leukaemia"), family="cox", setseed=1)
    >>> fit.posterior["coef"].values.tolist()
    ['sex', 'wbc', 'tpi']
    """
    if not isinstance(model, str):
        raise FormulaError(f"model must be a string such as {EXAMPLE_MODEL!r}, not {model!r}.")
    statement = None if "~" in model else parse_statement(model)
    if statement is not None:
        _merge_statement_options(statement, options)
    for requested_family in (family, options.pop("family", "cox")):
        if requested_family != "cox":
            raise FormulaError(
                f"family={requested_family!r} is not supported; regress fits family='cox'."
            )
    supported = [*_INTEGER_OPTION_MINIMA, *_COLUMN_OPTIONS, *_FORWARDED_OPTIONS]
    if unknown := [name for name in options if name not in (*supported, *_IGNORED_OPTIONS)]:
        raise FormulaError(
            f"The option {unknown[0]!r} is not supported. regress takes {', '.join(supported)}."
        )
    columns = {name: options[name] for name in _COLUMN_OPTIONS if options.get(name) is not None}
    forwarded = {name: options[name] for name in _FORWARDED_OPTIONS if name in options}
    _merge_options(forwarded, _translate_sampler_options(options))
    if statement is None:
        if columns:
            raise FormulaError(
                f"{next(iter(columns))}= belongs to a BayesX model. In an R formula, write "
                "Surv(lo, hi, type='interval2', entry=start)."
            )
        return bcoxfl(model, data, **forwarded)

    time, begin, spline_options, right_side = translate_terms(statement.terms)
    left_side = _build_response_expression(statement.response, time, begin, columns)
    if "leftint" in columns:
        _validate_event_indicator(statement.response, data)
    forwarded.setdefault(
        "baseline", "weibull" if spline_options is None else PSpline(**spline_options)
    )
    return bcoxfl(f"{left_side} ~ {right_side}", data, **forwarded)


def _merge_options(options: dict[str, Any], additional_options: dict[str, Any]) -> None:
    for name, value in additional_options.items():
        if options.get(name) is not None:
            raise FormulaError(
                f"{name} is set twice, as a BayesX option and as {name}=. Remove one."
            )
        options[name] = value


def _merge_statement_options(statement: Statement, options: dict[str, Any]) -> None:
    statement_options: dict[str, Any] = (
        {} if statement.weight is None else {"weights": statement.weight}
    )
    for name, text in statement.options.items():
        if name not in (*_INTEGER_OPTION_MINIMA, *_COLUMN_OPTIONS, *_IGNORED_OPTIONS, "family"):
            raise FormulaError(f"The option {name!r} is not supported after the model's comma.")
        is_integer = name in _INTEGER_OPTION_MINIMA and text.isdecimal() and len(text) < 20
        statement_options[name] = int(text) if is_integer else text
    _merge_options(options, statement_options)


def _translate_sampler_options(options: dict[str, Any]) -> dict[str, int]:
    """Translate `iterations`, `burnin`, `step` and `setseed` to the options of `bcoxfl`."""
    bayesx_options = {
        name: validate_integer(name, options[name], minimum, allow_float=True, error=FormulaError)
        for name, minimum in _INTEGER_OPTION_MINIMA.items()
        if options.get(name) is not None
    }
    translated_names = {"burnin": "tune", "step": "thin", "setseed": "seed"}
    sampler_options = {
        translated_names[name]: value
        for name, value in bayesx_options.items()
        if name in translated_names
    }
    if "iterations" in bayesx_options:
        iterations = bayesx_options["iterations"]
        remaining = iterations - sampler_options.setdefault(
            "tune", min(_DEFAULT_BURNIN, iterations // 2)
        )
        sampler_options["draws"] = remaining // sampler_options.setdefault(
            "thin", max(remaining // _DEFAULT_DRAWS, 1)
        )
        if sampler_options["draws"] < 1:
            raise FormulaError(
                f"iterations={iterations} includes burnin={sampler_options['tune']}, and with "
                f"step={sampler_options['thin']} leaves no draws."
            )
    return sampler_options


def _validate_event_indicator(event: str, data: Any) -> None:
    values = pd.Series(Table(data).get_column(event)).dropna()
    if not values.isin([0, 1]).all():
        raise DataError(
            f"With leftint, {event!r} must be 1 for an exact event and 0 otherwise, but it "
            f"contains {values.unique()[:5].tolist()}."
        )


def _build_response_expression(
    event: str, time: str, begin: str | None, columns: dict[str, Any]
) -> str:
    for name, column in columns.items():
        if not isinstance(column, str) or not column or "`" in column:
            raise FormulaError(
                f"{name} must be a column name, such as {name}='start', not {column!r}."
            )
    entry_columns = {begin, columns.get("begin"), columns.get("lefttrunc")} - {None}
    if len(entry_columns) > 1:
        raise FormulaError("begin and lefttrunc both specify the entry time. Remove one.")
    entry = [quote_name(str(column)) for column in entry_columns]
    event = quote_name(event)
    time = quote_name(time)
    if "leftint" not in columns:
        return f"Surv({', '.join([*entry, time, event])})"
    lower = quote_name(columns["leftint"])
    # A row with lower == time and no event is right censored: its upper limit is time / 0. Both
    # limits use all three columns, so that a missing value drops the row instead of making its
    # interval unbounded.
    upper = f"{time} / (({event} == 1) | ({lower} != {time}))"
    lower += f" + 0 * {time} * {event}"
    return f"Surv({lower}, {upper}, type='interval2'{''.join(f', entry={e}' for e in entry)})"
