"""Expression parser with R's operator precedence. It also accepts Python's operators."""

import re
from typing import NamedTuple, NoReturn

from bayessurv.errors import FormulaError
from bayessurv.formula.expression import NAME_PATTERN, Expr, make_call, make_column, make_constant
from bayessurv.limits import MAX_FORMULA_LENGTH, MAX_NESTING_DEPTH

_TOKEN_PATTERN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?(?![\w.]))"""
    rf"""|(?:survival::)?(?P<name>{NAME_PATTERN})|`(?P<quoted>[^`]+)`"""
    r"""|(?P<text>"[^"]*"|'[^']*'|[\u201c\u2018][^\u201d\u2019]*[\u201d\u2019])"""
    r"""|(?P<op>%in%|%/%|%%|\*\*|//|&&|\|\||[<>=!]=|[-+*/^:%<>=!&|~.,()\[\]{}\u2212])"""
    r"""|(?P<invalid>[\w.]+|\S))"""
)
_OPERATOR_ALIASES = {
    "^": "**", "%%": "%", "%/%": "//", "&&": "&", "||": "|", "\u2212": "-",
    "and": "&", "or": "|", "not": "!", "in": "%in%",
}  # fmt: skip
_CONSTANTS = {
    "True": True, "TRUE": True, "False": False, "FALSE": False, "None": None, "NULL": None,
    "Inf": float("inf"),
}  # fmt: skip
COMPARISON_OPERATORS = ("==", "!=", "<", "<=", ">", ">=")
_NOT_PRECEDENCE, _SUM_PRECEDENCE, _SIGN_PRECEDENCE = 4, 6, 10
_PRECEDENCE = {
    "~": 1,
    "|": 2,
    "&": 3,
    "+": _SUM_PRECEDENCE,
    "-": _SUM_PRECEDENCE,
    "%in%": 8,
    ":": 9,
    "**": 11,
}
_PRECEDENCE |= dict.fromkeys(COMPARISON_OPERATORS, 5) | dict.fromkeys(("*", "/", "%", "//"), 7)


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


def parse_expression(text: str) -> Expr:
    if len(text) > MAX_FORMULA_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters, above the limit of "
            f"{MAX_FORMULA_LENGTH:,}. "
            'Name many columns with a range or a glob, as in lasso(x1:x200) or lasso("gene_*").'
        )
    parser = _ExpressionParser(text)
    tree = parser.parse_binary(0, 0)
    if parser.next_token.kind != "end":
        parser.raise_syntax_error("expected an operator such as +")
    return tree


class _ExpressionParser:
    """A precedence-climbing parser. `depth` arguments count nesting levels."""

    def __init__(self, text: str) -> None:
        self.text, self.index, self.tokens = text, 0, []
        for token_match in _TOKEN_PATTERN.finditer(text.rstrip()):
            kind = str(token_match.lastgroup)
            lexeme = token_match[kind]
            if kind in ("op", "name") and lexeme in _OPERATOR_ALIASES:
                kind, lexeme = "op", _OPERATOR_ALIASES[lexeme]
            self.tokens.append(
                _Token(kind, lexeme, token_match.end() - len(token_match[0].lstrip()))
            )
        self.tokens.append(_Token("end", "", len(text)))

    @property
    def next_token(self) -> _Token:
        return self.tokens[self.index]

    def accept_operator(self, *operators: str) -> bool:
        """Consume the next token if it is one of `operators`, and return whether it was."""
        is_match = self.next_token.kind == "op" and self.next_token.text in operators
        self.index += is_match
        return is_match

    def raise_syntax_error(self, message: str) -> NoReturn:
        """Raise `FormulaError` at the next token. Common mistakes get a more specific `message`."""
        kind, lexeme, offset = self.next_token
        if kind == "invalid" and lexeme in "`'\"":
            message = f"the quote {lexeme} is empty or never closed"
        elif kind != "end" and lexeme == "=":
            message = "= names an option; to compare, write =="
        elif lexeme == "$":
            message = "write a column's name alone, without its table and $"
        elif kind in ("invalid", "name", "number") or self.text[offset : offset + 1].isalpha():
            message += ". Put an unusual column name in backticks, as in `HLA-DRB1`"
        before, after = self.text[max(offset - 30, 0) : offset], self.text[offset : offset + 20]
        location = f"at {after!r}, after {before!r}" if after else f"at its end, after {before!r}"
        raise FormulaError(f"Cannot read the formula {location}: {message}.")

    def increment_depth(self, depth: int) -> int:
        if depth >= MAX_NESTING_DEPTH:
            raise FormulaError(
                f"The formula is nested beyond the limit of {MAX_NESTING_DEPTH} levels."
            )
        return depth + 1

    def parse_binary(self, min_precedence: int, depth: int) -> Expr:
        """Parse an expression whose binary operators have a precedence above `min_precedence`."""
        left = self.parse_operand(self.increment_depth(depth))
        while (
            self.next_token.kind == "op"
            and (precedence := _PRECEDENCE.get(op := self.next_token.text, 0)) > min_precedence
        ):
            depth = self.increment_depth(max(depth, _compute_height(left)))
            # A sum is one n-ary node, so that thousands of terms need no recursion.
            if precedence == _SUM_PRECEDENCE:
                summands = [left]
                while (is_subtracted := self.accept_operator("-")) or self.accept_operator("+"):
                    summand = self.parse_binary(_SUM_PRECEDENCE, depth)
                    summands.append(Expr("neg", (summand,)) if is_subtracted else summand)
                left = Expr("sum", tuple(summands))
                continue
            if op in COMPARISON_OPERATORS and left.op in COMPARISON_OPERATORS:
                self.raise_syntax_error("join comparisons with &, as in a < x & x < b")
            self.index += 1
            left = Expr(op, (left, self.parse_binary(precedence - (op == "**"), depth)))
        return left

    def parse_operand(self, depth: int) -> Expr:
        kind, lexeme, _ = self.next_token
        if kind in ("number", "text", "quoted", "name"):
            self.index += 1
            if kind == "number":
                lexeme = lexeme.removesuffix("L")
                return make_constant(
                    int(lexeme) if lexeme.isdigit() and len(lexeme) < 19 else float(lexeme)
                )
            if kind == "text":
                return make_constant(lexeme[1:-1])
            if kind == "name" and self.accept_operator("("):
                return self.parse_call(lexeme, depth)
            if kind == "name" and lexeme in _CONSTANTS:
                return make_constant(_CONSTANTS[lexeme])
            return make_column(lexeme.strip())
        if self.accept_operator("."):
            return Expr("dot")
        if self.accept_operator("+"):
            return self.parse_binary(_SIGN_PRECEDENCE, depth)
        if self.accept_operator("-"):
            return Expr("neg", (self.parse_binary(_SIGN_PRECEDENCE, depth),))
        if self.accept_operator("!", "~"):
            return Expr(
                "not",
                (self.parse_binary(_NOT_PRECEDENCE if lexeme == "!" else _SIGN_PRECEDENCE, depth),),
            )
        if self.accept_operator("["):
            return Expr("list", self.parse_arguments("]", depth, allow_keywords=False)[0])
        if self.accept_operator("("):
            items = self.parse_arguments(")", depth, allow_keywords=False)[0]
            return Expr("paren" if len(items) == 1 else "list", items)
        if self.accept_operator("{"):
            return make_call("I", *self.parse_arguments("}", depth, allow_keywords=False)[0])
        follows_asterisk = self.index and self.tokens[self.index - 1][:2] == ("op", "*")
        glob_hint = '; a glob needs quotes, as in lasso("gene_*")' if follows_asterisk else ""
        self.raise_syntax_error(f"expected a column or a term{glob_hint}")

    def parse_call(self, name: str, depth: int) -> Expr:
        args, keywords = self.parse_arguments(")", depth, allow_keywords=name != "c")
        if name == "c":
            return Expr("list", args)
        if name == "Q" and len(args) == 1 and isinstance(args[0].value, str):
            return make_column(args[0].value.strip())
        return Expr("call", args, name, keywords=tuple(keywords.items()))

    def parse_arguments(
        self, closing_bracket: str, depth: int, allow_keywords: bool
    ) -> tuple[tuple[Expr, ...], dict[str, Expr]]:
        args: list[Expr] = []
        keywords: dict[str, Expr] = {}
        while not self.accept_operator(closing_bracket):
            kind, lexeme, _ = self.next_token
            if allow_keywords and kind == "name" and self.tokens[self.index + 1][:2] == ("op", "="):
                if lexeme in keywords:
                    self.raise_syntax_error(f"{lexeme}= is given twice")
                self.index += 2
                keywords[lexeme] = self.parse_binary(1, depth)
            else:
                args.append(self.parse_binary(1, depth))
            if not self.accept_operator(",") and self.next_token[:2] != ("op", closing_bracket):
                self.raise_syntax_error(f"expected a comma or the closing {closing_bracket}")
        return tuple(args), keywords


def _compute_height(tree: Expr) -> int:
    return 1 + max(map(_compute_height, tree.children), default=0)
