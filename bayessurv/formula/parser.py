"""Splitting of a formula into its two sides, and expansion of the right side into terms."""

from collections.abc import Sequence
from typing import NamedTuple

from bayessurv.errors import FormulaError
from bayessurv.formula.expression import Expr, abbreviate_text, make_call
from bayessurv.formula.expression_parser import COMPARISON_OPERATORS, parse_expression
from bayessurv.limits import MAX_UNPENALISED_COLUMNS

_TERM_OPERATORS = ("sum", "neg", "paren", "*", ":", "/", "%in%", "**")
# formulaic builds every product before it drops duplicates.
_MAX_PRODUCTS = 50 * MAX_UNPENALISED_COLUMNS

Term = tuple[Expr, ...]


class Formula(NamedTuple):
    text: str
    response: Expr
    right_side: Expr

    def expand_terms(self, dot_expansion: Sequence[Expr] = ()) -> list[Term]:
        """Expand the right side by R's formula algebra, with `dot_expansion` substituted for `.`.

        Each term is a tuple of its factors. The terms are sorted by increasing degree.
        """
        placeholder_by_atom: dict[Expr, str] = {}
        text, _ = _substitute_placeholders(self.right_side, placeholder_by_atom, dot_expansion)
        if len(placeholder_by_atom) <= MAX_UNPENALISED_COLUMNS and not any(
            symbol in text for symbol in "-*:/"
        ):
            # A sum of atoms avoids the cost of importing and running formulaic.
            return [(atom,) for atom in placeholder_by_atom]
        import formulaic

        try:
            terms = formulaic.Formula(text)
        except formulaic.errors.FormulaicError as error:
            reason = str(error).splitlines()[0]
            raise FormulaError(
                f"The terms {abbreviate_text(self.right_side)} are invalid: {reason}"
            ) from None
        atom_by_placeholder = {
            placeholder: atom for atom, placeholder in placeholder_by_atom.items()
        }
        expanded = [
            tuple(
                atom_by_placeholder[factor.expr]
                for factor in term.factors
                if factor.expr in atom_by_placeholder
            )
            for term in terms
        ]
        if len(expanded) > MAX_UNPENALISED_COLUMNS + 1:
            raise make_term_limit_error()
        return [term for term in expanded if term]

    @property
    def removed_terms(self) -> list[Expr]:
        """The terms that the right side subtracts, as in `. - x`."""
        operands = (
            item.args[0].unparenthesised
            for item in self.right_side.unparenthesised.summands
            if item.op == "neg"
        )
        return [item for operand in operands for item in operand.summands]

    @property
    def has_dot(self) -> bool:
        return _has_dot(self.right_side)


def parse_formula(text: str) -> Formula:
    example = "as in 'Surv(time, event) ~ age + sex'"
    if not isinstance(text, str):
        raise FormulaError(f"The formula must be a string, {example}, not a {type(text).__name__}.")
    tree = parse_expression(text) if text.strip() else Expr("dot")
    if (
        tree.op != "~"
        or tree.args[0].op == "~"
        or not tree.args[0].unparenthesised.is_call_to("Surv")
    ):
        raise FormulaError(
            f"A formula has Surv(...), one ~ and the terms, {example}; got "
            f"{abbreviate_text(text)!r}."
        )
    return Formula(" ".join(text.split()), tree.args[0].unparenthesised, tree.args[1])


def make_term_limit_error() -> FormulaError:
    return FormulaError(
        f"The unpenalised terms exceed the limit of {MAX_UNPENALISED_COLUMNS:,} coefficients. "
        "Put many columns in a shrinkage term, as in ridge(.), and a factor with many levels in "
        "(1 | id)."
    )


def _has_dot(tree: Expr) -> bool:
    return tree.op == "dot" or (tree.op in _TERM_OPERATORS and any(map(_has_dot, tree.args)))


def _substitute_placeholders(
    tree: Expr, placeholder_by_atom: dict[Expr, str], dot_expansion: Sequence[Expr]
) -> tuple[str, int]:
    """Return `tree` as formulaic source text, and an upper bound on its number of products.

    Each atom (a name or a call) is replaced by a placeholder and added to `placeholder_by_atom`.
    """
    if tree.op == "dot":
        if len(dot_expansion) > MAX_UNPENALISED_COLUMNS:
            raise make_term_limit_error()
        return _substitute_placeholders(
            Expr("paren", (Expr("sum", tuple(dot_expansion)),)), placeholder_by_atom, ()
        )
    if tree.op == "paren" and tree.args[0].op == "|":
        tree = make_call("random", tree.args[0])
    if tree.op not in _TERM_OPERATORS:
        if tree.op == "value" and repr(tree.value) in ("0", "1"):
            # Every model has an intercept or a baseline, so the intercept is never removed.
            return "1", 1
        _validate_atom(tree)
        return placeholder_by_atom.setdefault(tree, f"v{len(placeholder_by_atom)}"), 1
    if tree.op == "**":
        (base, count) = _substitute_placeholders(tree.args[0], placeholder_by_atom, dot_expansion)
        power = tree.args[1].value
        if count == 1 or type(power) is not int or power < 1:
            raise FormulaError(
                f"In a formula, {abbreviate_text(tree)} crosses terms. For a power, write "
                f"I({abbreviate_text(tree)})."
            )
        text, count = f"{base} ** {power}", count ** min(power, 20)
    else:
        operands = [item for item in tree.args if tree.op != "sum" or str(item) not in ("-1", "-0")]
        parts = [
            _substitute_placeholders(item, placeholder_by_atom, dot_expansion) for item in operands
        ] or [("1", 1)]
        texts, count = [text for text, _ in parts], sum(count for _, count in parts)
        if tree.op == "neg":
            return ("1" if texts[0] == "1" else f"- {texts[0]}"), count
        if tree.op == "paren":
            return f"({texts[0]})", count
        if tree.op == "sum":
            text = " ".join(text if text[0] == "-" else f"+ {text}" for text in texts)
            text = text.removeprefix("+ ")
        elif "1" in texts:
            raise FormulaError(f"For arithmetic in a formula, write I({abbreviate_text(tree)}).")
        else:
            # R's a %in% b is a:b, without the main effect of b that formulaic adds.
            text = f"({texts[0]}):({texts[1]})" if tree.op == "%in%" else tree.op.join(texts)
            count = parts[0][1] * parts[1][1] + count * (tree.op != ":")
    if count > (
        2 * MAX_UNPENALISED_COLUMNS if tree.op == "sum" and not dot_expansion else _MAX_PRODUCTS
    ):
        raise make_term_limit_error()
    return text, count


def _validate_atom(tree: Expr) -> None:
    if tree.op == "|":
        raise FormulaError(
            f"{abbreviate_text(tree)}: a frailty needs parentheses, as in x + (1 | id)."
        )
    if tree.op in (*COMPARISON_OPERATORS, "&", "not") and any(map(_contains_sum, tree.args)):
        raise FormulaError(
            f"{abbreviate_text(tree)} would be one term, since + binds more tightly than a "
            "comparison. Put the comparison in I(), as in sex + I(age > 50)."
        )
    if tree.op == "value" and isinstance(tree.value, str):
        raise FormulaError(
            f"{tree} is a string. Put a column name in backticks, and a glob in a shrinkage term, "
            f"as in lasso({tree})."
        )
    if tree.op in ("value", "list"):
        raise FormulaError(
            f"{abbreviate_text(tree)} is not a term. Put arithmetic and comparisons in I(), as in "
            "I(2 * x) or I(x %in% c(1, 2)), and a column with such a name in backticks."
        )


def _contains_sum(tree: Expr) -> bool:
    """Return whether `tree` is a sum, or a comparison or logical operation over one."""
    is_condition = tree.op in (*COMPARISON_OPERATORS, "&", "not")
    return tree.op == "sum" or (is_condition and any(map(_contains_sum, tree.args)))
