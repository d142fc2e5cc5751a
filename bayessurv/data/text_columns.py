"""Detection of text columns that should not be encoded as factors."""

import re

import numpy as np
import pandas as pd

from bayessurv.arrays import FloatArray
from bayessurv.data.column_types import convert_to_numeric, format_names, parse_numbers
from bayessurv.errors import DataError, warn
from bayessurv.formula.expression import quote_name

# Markers of a missing value that are never a valid level.
_MISSING_MARKERS = {
    ".", "?", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "#null!", "#value!", "#div/0!",
}  # fmt: skip
# Valid levels, unless the other values of the column are numbers.
_AMBIGUOUS_MARKERS = {
    "na", "-", "--", "\u2013", "\u2014", "*", "none", "missing", "unknown", "unk", "nd",
}  # fmt: skip
_MEASUREMENT_PATTERN = re.compile(
    r"[<>=~\u2264\u2265$\u20ac\xa3 ]*[-+\u2212]?[\d.,' ]*\d[\d.,]*\s*\D{0,10}"
)
_COMMA_NUMBER_PATTERN = re.compile(r"[-+\u2212]?\d[\d.]*,[\d,.]+")
# Numeric text with more distinct values than this is not inferred to be a factor.
_MAX_FACTOR_LEVELS = 10


def validate_levels(name: str, values: pd.Categorical) -> None:
    """Raise `DataError` for missing-value markers and for levels that differ in case or spacing.

    A column that is wrapped in `C()` is exempt from this check.
    """
    levels = pd.Series(values.remove_unused_categories().categories, dtype=object)
    lowercase_levels = levels.map(str.lower)
    hint = f"If they are intended, write C({quote_name(name)})."
    if (is_marker := lowercase_levels.isin(_MISSING_MARKERS)).any():
        raise DataError(
            f"Column {name!r} holds {format_names(map(repr, levels[is_marker]))}, which looks like "
            "a missing value. Parse such markers as missing, as with na_values= in "
            f"pandas.read_csv. {hint}"
        )
    is_duplicate = lowercase_levels.map(lambda level: " ".join(level.split())).duplicated(
        keep=False
    )
    if is_duplicate.any() and not lowercase_levels.isin(["true", "false"]).all():
        raise DataError(
            f"Column {name!r} has levels that differ only in case or spacing: "
            f"{format_names(map(repr, sorted(levels[is_duplicate], key=str.lower)))}. Use one "
            f"spelling. {hint}"
        )


def _validate_numeric_text(name: str, values: pd.Categorical) -> None:
    """Raise `DataError` for numbers that are text because of a marker, unit or decimal comma."""
    values = values[values.codes >= 0].remove_unused_categories()
    levels, counts = values.categories, np.bincount(values.codes)
    parsed = parse_numbers(levels)
    is_numeric = ~np.isnan(parsed)
    has_few_levels = len(levels) <= min(_MAX_FACTOR_LEVELS, len(values) / 3)
    is_measurement = np.array([bool(_MEASUREMENT_PATTERN.fullmatch(level)) for level in levels])
    has_comma = np.array([bool(_COMMA_NUMBER_PATTERN.fullmatch(level)) for level in levels])
    is_ambiguous = np.array([level.lower() in _AMBIGUOUS_MARKERS for level in levels])
    if (
        ((is_numeric | has_comma | is_ambiguous).all() and (is_numeric | has_comma).sum() > 1)
        or ((is_numeric | is_measurement | is_ambiguous).all() and _has_fractions(parsed))
        or (is_numeric.sum() > 4 and counts @ is_numeric > len(values) / 2)
        or (
            is_measurement.sum() > _MAX_FACTOR_LEVELS // 2
            and counts @ is_measurement > len(values) / 2
            and not has_few_levels
        )
        or (is_measurement.sum() > _MAX_FACTOR_LEVELS and is_measurement.mean() > 0.5)
    ):
        try:
            convert_to_numeric(values, f"Column {name!r}")
        except DataError as error:
            raise DataError(f"{error} If it is a factor, write C({quote_name(name)}).") from None


def _has_fractions(numbers: FloatArray) -> bool:
    return bool((numbers[np.isfinite(numbers)] % 1).any())


def has_measurements(name: str, values: pd.Categorical) -> bool:
    """Return whether a text column of unique values is numeric rather than an identifier."""
    _validate_numeric_text(name, values)
    parsed = parse_numbers(values.categories)
    return not np.isnan(parsed).any() and _has_fractions(parsed)


def is_numeric_text(name: str, values: pd.Categorical) -> bool:
    """Return whether a text column that is a term by itself is numeric rather than a factor.

    Raise `DataError` if that is ambiguous.
    """
    levels = values.remove_unused_categories().categories
    parsed, factor_call = parse_numbers(levels), f"C({quote_name(name)})"
    if np.isnan(parsed).any():
        _validate_numeric_text(name, values)
        if len(levels) > max(2 * _MAX_FACTOR_LEVELS, len(values) / 2):
            raise DataError(
                f"Column {name!r} is text with {len(levels):,} distinct values in {len(values):,} "
                f"rows, such as {levels[0]!r}: an identifier, a date or free text. Remove it, "
                f"convert it, or write {factor_call} or (1 | {quote_name(name)})."
            )
        return False
    has_few_levels = len(levels) <= min(_MAX_FACTOR_LEVELS, len(values) / 3)
    numeric_call = f"as.numeric({quote_name(name)})"
    if not has_few_levels and any(re.match(r"0\d", level) for level in levels):
        raise DataError(
            f"Column {name!r} holds codes such as {levels[0]!r}. Write {factor_call} for a factor, "
            f"or {numeric_call} for a number."
        )
    is_numeric = not has_few_levels or _has_fractions(parsed) or set(parsed) == {0, 1}
    if len(levels) > 2:
        interpretation, alternative = (
            ("numbers", factor_call) if is_numeric else ("a factor", numeric_call)
        )
        warn(
            f"Column {name!r} holds numbers as text, read as {interpretation}. Otherwise write "
            f"{alternative}."
        )
    return is_numeric
