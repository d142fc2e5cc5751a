"""Parser for BayesX model strings: `response = term + term, option option`."""

import math
import re
from collections.abc import Collection
from typing import NamedTuple, NoReturn

from bayessurv.errors import FormulaError
from bayessurv.validation import validate_integer

_TOKEN_PATTERN = re.compile(
    r"""\s*(?:(?P<number>-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]))
    |`(?P<quoted>[^`]+)`|(?P<name>[\w.]+)|(?P<sign>\S))""",
    re.VERBOSE,
)
_MAX_DIGITS = 8
EXAMPLE_MODEL = "delta = time(baseline) + sex + age(psplinerw2) + x1(lasso, a=0.01, b=0.01)"


class BayesXTerm(NamedTuple):
    """A parsed term `by*column(kind, options)`.

    `kind` is "" for a linear term. An option without a value is stored as "true".
    """

    text: str
    column: str
    by: str | None
    kind: str
    options: dict[str, str]

    def raise_error(self, message: str) -> NoReturn:
        raise FormulaError(f"In {self.text}: {message}")

    def validate_options(self, supported: Collection[str], ignored: Collection[str]) -> None:
        """Raise `FormulaError` for an option that is in neither `supported` nor `ignored`."""
        for name in self.options:
            if name not in supported and name not in ignored:
                usage = f"{self.kind} takes {', '.join(supported)}"
                self.raise_error(f"the option {name!r} is not supported; {usage}.")

    def get_flag(self, name: str) -> bool:
        value = self.options.get(name, "false").lower()
        if value not in ("true", "false"):
            self.raise_error(f"{name} takes no value; write it alone, or omit it.")
        return value == "true"

    def get_positive_number(self, name: str, default: float) -> float:
        try:
            value = float(self.options.get(name, default))
        except ValueError:
            value = math.nan
        if not 0 < value < math.inf:
            self.raise_error(f"{name} must be a positive number, as in {name}={default:g}.")
        return value

    def get_integer(self, name: str, default: int, minimum: int) -> int:
        text = self.options.get(name, str(default))
        return validate_integer(
            name,
            int(text) if text.isdecimal() and len(text) <= _MAX_DIGITS else text,
            minimum,
            10**_MAX_DIGITS - 1,
            error=lambda message: FormulaError(f"In {self.text}: {message}"),
            hint=f"The default is {name}={default}.",
        )


class Statement(NamedTuple):
    """A parsed BayesX model. `response` and `weight` are column names."""

    response: str
    terms: list[BayesXTerm]
    weight: str | None
    options: dict[str, str]


class _TokenStream:
    def __init__(self, text: str) -> None:
        self.text = text
        self.matches = list(_TOKEN_PATTERN.finditer(text.rstrip()))
        self.index = 0

    def peek_token(self) -> str:
        """Return the source text of the next token, or "" at the end of the input."""
        return self.matches[self.index].group().strip() if self.index < len(self.matches) else ""

    def accept_token(self, token: str) -> bool:
        """Consume the next token if it equals `token`, and return whether it did."""
        is_match = self.peek_token() == token
        self.index += is_match
        return is_match

    def expect_token(self, expected: str, kinds: Collection[str] = ("name", "quoted")) -> str:
        """Consume and return a token of one of `kinds`. `expected` describes it in the error."""
        kind = self.matches[self.index].lastgroup if self.peek_token() else None
        if kind is None or kind not in kinds:
            self.raise_syntax_error(expected)
        self.index += 1
        return self.matches[self.index - 1].group(kind)

    def get_source_text(self, start_index: int) -> str:
        """Return the source text from token `start_index` to the last consumed token."""
        return self.text[
            self.matches[start_index].start() : self.matches[self.index - 1].end()
        ].strip()

    def raise_syntax_error(self, expected: str) -> NoReturn:
        location = f"after {self.get_source_text(0)[-40:]!r}" if self.index else "at the start"
        actual = repr(self.peek_token()) if self.peek_token() else "its end"
        raise FormulaError(
            f"The model needs {expected} {location}, not {actual}. A BayesX model looks like "
            f"{EXAMPLE_MODEL!r}."
        )


def parse_statement(text: str) -> Statement:
    tokens = _TokenStream(text)
    response = tokens.expect_token("the event indicator")
    if not tokens.accept_token("="):
        tokens.raise_syntax_error("'='")
    terms = [_parse_term(tokens)]
    while tokens.accept_token("+"):
        terms.append(_parse_term(tokens))
    weight = tokens.expect_token("the column of weights") if tokens.accept_token("weight") else None
    if tokens.peek_token() == "if":
        raise FormulaError("'if' is not supported. Pass only the rows to use: data.query(...).")
    options = _parse_options(tokens, ("", "using")) if tokens.accept_token(",") else {}
    if tokens.accept_token("using"):
        tokens.expect_token("the name of the data")
    if tokens.peek_token():
        tokens.raise_syntax_error("'+'")
    return Statement(response, terms, weight, options)


def _parse_term(tokens: _TokenStream) -> BayesXTerm:
    start_index, by, kind, options = tokens.index, None, "", {}
    column = tokens.expect_token("a column")
    if tokens.accept_token("*"):
        by, column = column, tokens.expect_token("a column")
    if tokens.accept_token("("):
        kind = tokens.expect_token("a kind of term, such as lasso,")
        options = _parse_options(tokens, (")",))
        tokens.accept_token(")")
    return BayesXTerm(tokens.get_source_text(start_index), column, by, kind, options)


def _parse_options(tokens: _TokenStream, terminators: tuple[str, ...]) -> dict[str, str]:
    """Parse comma- or space-separated options up to a token in `terminators`."""
    options: dict[str, str] = {}
    while tokens.peek_token() not in terminators:
        if tokens.accept_token(","):
            continue
        name = tokens.expect_token("an option or ')'" if ")" in terminators else "an option")
        if name in options:
            raise FormulaError(
                f"The option {name} is given twice, in {tokens.get_source_text(0)[-60:]!r}."
            )
        options[name] = "true"
        if tokens.accept_token("="):
            options[name] = tokens.expect_token(f"a value for {name}", ("name", "quoted", "number"))
    return options
