"""Parsing of `Surv(...)`, and its evaluation to a `Response`."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayessurv.arrays import BoolArray, FloatArray
from bayessurv.data.call_arguments import match_arguments
from bayessurv.data.column_types import (
    convert_to_factor,
    format_level,
    format_names,
    parse_numbers,
    validate_rows,
)
from bayessurv.data.evaluation import evaluate_expression, evaluate_numeric
from bayessurv.data.response import Response
from bayessurv.data.stateful_transforms import fit_transforms
from bayessurv.errors import DataError, FormulaError, warn
from bayessurv.formula.expression import Expr, abbreviate_text
from bayessurv.records import record

_TIE_TOLERANCE = 1e-10  # the relative difference up to which times are tied
_USAGE_HINT = (
    "Write Surv(time, event), Surv(start, stop, event), Surv(time, event, type='left') or "
    "Surv(lo, hi, type='interval2')."
)


@record("Surv")
class SurvCall:
    """A bound `Surv(...)` call.

    `kind` is "right", "left" or "interval2". `status` is the event indicator, or the upper endpoint
    for "interval2". `censored_code` is the status of a censored row: 0, or 1 under 1/2 coding.
    """

    kind: str
    time: Expr
    status: Expr | None
    entry: Expr | None
    censored_code: int = 0

    @property
    def expressions(self) -> list[Expr]:
        return [expr for expr in (self.entry, self.time, self.status) if expr is not None]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for expr in self.expressions for name in expr.columns))

    @property
    def time_expressions(self) -> list[Expr]:
        return [
            expr for expr in self.expressions if self.kind == "interval2" or expr is not self.status
        ]

    def find_missing_rows(self, frame: pd.DataFrame) -> dict[str, BoolArray]:
        """Return, for each column, a mask of the rows whose response is missing because of it.

        An interval with only one missing endpoint is not missing.
        """
        missing_masks = {name: frame[name].isna().to_numpy() for name in self.columns}
        if self.kind == "interval2" and self.status is not None:
            endpoints = (self.time, self.status)
            both_missing = np.all(
                [
                    np.any([missing_masks[column_name] for column_name in endpoint.columns], 0)
                    for endpoint in endpoints
                ],
                0,
            )
            entry_columns = self.entry.columns if self.entry else []
            missing_masks = {
                column_name: mask if column_name in entry_columns else mask & both_missing
                for column_name, mask in missing_masks.items()
            }
        return missing_masks

    def build_response(self, frame: pd.DataFrame) -> Response:
        """Evaluate and validate the response on `frame`, which must have only complete rows."""
        time = _evaluate_times(self.time, frame)
        entry = np.zeros(len(frame)) if self.entry is None else _evaluate_times(self.entry, frame)
        validate_rows(frame, ~np.isfinite(entry), f"no finite value of {self.entry}")
        if self.kind == "interval2" and self.status is not None:
            lower = np.where(time > 0, time, 0.0)
            upper = np.nan_to_num(
                _evaluate_times(self.status, frame, False), nan=np.inf, posinf=np.inf
            )
        else:
            hint = "A subject without an event has the time of the last contact."
            validate_rows(frame, ~np.isfinite(time), f"no finite value of {self.time}", hint)
            event = self._evaluate_events(frame)
            lower = np.where(event, time, 0.0) if self.kind == "left" else time
            upper = time if self.kind == "left" else np.where(event, time, np.inf)
            validate_rows(frame, (upper == 0) & ~event, "left censoring at time 0")
        validate_rows(frame, np.isinf(lower), f"an infinite {self.time}")
        entry, lower, upper = _merge_near_ties(np.stack([entry, lower, upper]))
        validate_rows(frame, upper < lower, f"{self.status} before {self.time}", _USAGE_HINT)
        if self.entry is None:
            return Response(entry, lower, upper)
        is_left_censored = (lower == 0) & (upper > 0) & (self.kind != "right")
        lower = np.where(is_left_censored, entry, lower)
        validate_rows(
            frame,
            (lower < entry) | (np.where(np.isinf(upper), lower, upper) <= entry),
            f"a start ({self.entry}) that is not before its stop ({self.time})",
            "A row is at risk after its start, so correct or drop these.",
        )
        return Response(entry, lower, upper)

    def _evaluate_events(self, frame: pd.DataFrame) -> BoolArray:
        if self.status is None:
            return np.ones(len(frame), bool)
        codes = _evaluate_status(self.status, frame) - self.censored_code
        if not ((codes == 0) | (codes == 1)).all():
            values = evaluate_expression(self.status, frame)
            values = values if np.ndim(values) else np.array([values])
            observed_levels = convert_to_factor(values).remove_unused_categories().categories
            if not len(observed_levels):
                raise DataError(f"The event {self.status} is missing in every row.")
            hint = (
                f"Specify which value is the event, as in Surv({self.time}, {self.status} == "
                f"{_format_level_literal(observed_levels[-1])}). For competing risks, fit each "
                "cause in this way, and combine the fits with cumulative_incidence."
            )
            if len(observed_levels) > 20:
                hint = f"Are the arguments in the right order? {_USAGE_HINT}"
            expected = "1/2, as in the fit" if self.censored_code else "0/1 or true/false"
            raise DataError(
                f"The event {self.status} must be {expected}, but it holds "
                f"{format_names(map(_format_level_literal, observed_levels))}. {hint}"
            )
        return np.asarray(codes == 1)


def parse_surv_call(call: Expr, bind_names: Callable[[Expr], Expr]) -> SurvCall:
    arguments = match_arguments(call, ["time", "time2", "event", "*", "type", "entry"])
    kind = bind_names(arguments.pop("type")).value if "type" in arguments else "right"
    entry = arguments.pop("entry", None)
    exprs = [arguments[key] for key in ("time", "time2", "event") if key in arguments]
    if kind in ("right", "counting") and len(exprs) == 3 and entry is None:
        kind, entry, exprs = "right", exprs[0], exprs[1:]
    if (kind, len(exprs)) not in (("right", 1), ("right", 2), ("left", 2), ("interval2", 2)):
        raise FormulaError(f"{abbreviate_text(call)} is not a form of Surv. {_USAGE_HINT}")
    time, status, entry = (
        expr and bind_names(expr) for expr in (exprs[0], exprs[1] if exprs[1:] else None, entry)
    )
    assert time is not None
    surv = SurvCall(kind, time, status, entry)
    for expr in [surv.time, *surv.time_expressions[-1:]]:
        if not expr.columns:
            raise FormulaError(f"In {abbreviate_text(call)}, {expr} is not a column of the data.")
    if status is not None and not status.columns and any(node.name for node in status.iter_nodes()):
        raise FormulaError(f"In {abbreviate_text(call)}, {status} is not a column of the data.")
    return surv


def fit_surv_call(surv: SurvCall, frame: pd.DataFrame, source_types: Mapping[str, str]) -> SurvCall:
    """Validate the types of the training times, fit the transforms and detect the status coding."""
    for expr in surv.time_expressions:
        if source_types.get(expr.label) == "date":
            raise DataError(
                f"Column {expr.label!r} holds dates, and Surv needs durations. Subtract the date "
                "of origin, as in Surv(last_seen - entered, event), which gives days."
            )
        if expr.label.lower().startswith(("log", "np.log")):
            warn(f"The time {expr.label} is named like a logarithm. Surv takes the time itself.")
    time, status, entry = (
        argument and fit_transforms(argument, frame)
        for argument in (surv.time, surv.status, surv.entry)
    )
    surv = SurvCall(surv.kind, time or surv.time, status, entry)
    if surv.kind != "interval2" and status is not None:
        codes = _evaluate_status(status, frame)
        if (codes == 2).any() and ((codes == 1) | (codes == 2)).all():
            warn(f"The event {status} is coded 1/2, and read as R does: 2 is an event.")
            return replace(surv, censored_code=1)
    return surv


def infer_time_unit(surv: SurvCall, source_types: Mapping[str, str]) -> str | None:
    """Return "days" if the time is an unscaled duration or difference of dates, else None."""
    is_unscaled = all(node.op in ("name", "sum", "neg", "paren") for node in surv.time.iter_nodes())
    is_temporal = any(source_types.get(name) in ("date", "duration") for name in surv.time.columns)
    return "days" if is_unscaled and is_temporal else None


def _format_level_literal(level: str) -> str:
    """Return `level` as written in a formula: quoted unless it is numeric."""
    return repr(level) if np.isnan(parse_numbers([level])[0]) else level


def _evaluate_status(expr: Expr, frame: pd.DataFrame) -> FloatArray:
    values = evaluate_expression(expr, frame)
    if isinstance(values, pd.Categorical):
        return np.asarray(np.append(parse_numbers(values.categories), np.nan)[values.codes])
    return _evaluate_column(expr, frame)


def _evaluate_column(expr: Expr, frame: pd.DataFrame) -> FloatArray:
    if (values := evaluate_numeric(expr, frame)).ndim > 1:
        raise FormulaError(f"In Surv, {abbreviate_text(expr)} must be one column.")
    return np.broadcast_to(values, len(frame))


def _evaluate_times(
    expr: Expr, frame: pd.DataFrame, allow_negative_infinity: bool = True
) -> FloatArray:
    times = _evaluate_column(expr, frame)
    if (is_negative := (times < 0) & (np.isfinite(times) | (not allow_negative_infinity))).any():
        problem = f"a negative time: {expr} is as low as {format_level(times[is_negative].min())}"
        hint = (
            "Times are measured from the origin and must not be logarithms. Correct or drop these "
            "rows."
        )
        validate_rows(frame, is_negative, problem, hint)
    return times


def _merge_near_ties(times: FloatArray) -> FloatArray:
    """Replace, in place, `times` that differ only by rounding error with the smallest of them."""
    values = np.unique(times[(times > 0) & (times < np.inf)])
    is_near_tie = np.append(False, np.diff(values) <= _TIE_TOLERANCE * values[1:])
    if is_near_tie.any():
        run_start = np.maximum.accumulate(np.where(is_near_tie, 0, np.arange(len(values))))
        is_replaced = np.isin(times, values[is_near_tie])
        times[is_replaced] = values[run_start[np.searchsorted(values, times[is_replaced])]]
    return times
