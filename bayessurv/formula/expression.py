"""The syntax tree of a formula and its conversion to labels."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bayessurv.records import record

NAME_PATTERN = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
_RESERVED_WORDS = (
    "and",
    "or",
    "not",
    "in",
    "True",
    "TRUE",
    "False",
    "FALSE",
    "None",
    "NULL",
    "Inf",
)
# The keyword argument that holds the fitted state of a stateful transform. Saved fits contain it.
FITTED_STATE_KEY = "learnt"


@record("Expr")
class Expr:
    """A node of the syntax tree.

    `op` is an operator with its operands in `args`, or one of:

    name       a column, or a variable in the caller's scope
    value      a constant; `name` is the scope variable that supplied it, if any
    call       a call of the function `name`
    derived    the column that holds the result of a user-defined function
    columns    the column names, in `value`, that the range or glob `name` selects
    sum        the sum of `args`; subtracted operands have the op "neg"
    dot, list, paren, neg, not
    """

    op: str
    args: tuple[Expr, ...] = ()
    name: str = ""
    value: Any = None
    keywords: tuple[tuple[str, Expr], ...] = ()

    @property
    def children(self) -> tuple[Expr, ...]:
        return (
            self.args + tuple(child for _, child in self.keywords) if self.keywords else self.args
        )

    def iter_nodes(self) -> Iterator[Expr]:
        """Yield this node and its descendants in pre-order."""
        yield self
        for child in self.children:
            yield from child.iter_nodes()

    def map_children(self, transform: Callable[[Expr], Expr]) -> Expr:
        """Return this node with `transform` applied to each child."""
        if not self.children:
            return self
        keywords = tuple((key, transform(child)) for key, child in self.keywords)
        return replace(self, args=tuple(map(transform, self.args)), keywords=keywords)

    def is_call_to(self, *names: str) -> bool:
        return self.op == "call" and self.name in names

    @property
    def unparenthesised(self) -> Expr:
        """The expression without enclosing parentheses."""
        return self.args[0].unparenthesised if self.op == "paren" else self

    @property
    def summands(self) -> tuple[Expr, ...]:
        return self.args if self.op == "sum" else (self,)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that the expression reads. Valid after name binding."""
        if self.op == "name":
            return [self.name]
        names: list[str] = []
        for node in self.iter_nodes():
            if node.op in ("name", "derived"):
                names.append(node.name)
            elif node.op == "columns":
                names += node.value
        return names

    @property
    def label(self) -> str:
        """The label that formulaic would give the expression."""
        inner = self.unparenthesised
        return inner.name if inner.op == "name" else str(inner)

    def __str__(self) -> str:
        parts = [str(child) for child in self.args]
        match self.op:
            case "name":
                return quote_name(self.name)
            case "value":
                return self.name or _format_literal(self.value)
            case "derived" | "columns":
                return self.name
            case "dot":
                return "."
            case "call":
                parts += [
                    f"{key}={child}" for key, child in self.keywords if key != FITTED_STATE_KEY
                ]
                return f"{self.name}({', '.join(parts)})"
            case "list":
                return f"[{', '.join(parts)}]"
            case "paren":
                return f"({parts[0]})"
            case "neg" | "not":
                return ("-" if self.op == "neg" else "!") + parts[0]
            case "sum":
                remaining = zip(self.args[1:], parts[1:], strict=True)
                signed_parts = (
                    f" - {part[1:]}" if child.op == "neg" else f" + {part}"
                    for child, part in remaining
                )
                return parts[0] + "".join(signed_parts)
        return (":" if self.op == ":" else f" {self.op} ").join(parts)


def make_column(name: str) -> Expr:
    return Expr("name", name=name)


def make_constant(value: Any) -> Expr:
    return Expr("value", value=value)


def make_call(name: str, *args: Expr, **keywords: Expr) -> Expr:
    return Expr("call", args, name, keywords=tuple(keywords.items()))


def quote_name(name: str) -> str:
    """Return the column `name` as written in a formula, in backticks if necessary."""
    return name if re.fullmatch(NAME_PATTERN, name) and name not in _RESERVED_WORDS else f"`{name}`"


def abbreviate_text(item: object, width: int = 60) -> str:
    """Return `str(item)`, with its middle elided if it exceeds `width` characters."""
    text = str(item)
    return text if len(text) <= width else f"{text[: width - 16]}...{text[-13:]}"


def _format_literal(value: Any) -> str:
    return (
        f"[{', '.join(map(_format_literal, value))}]" if isinstance(value, tuple) else repr(value)
    )
