"""The declaration of a smooth or random term, and its call with bound inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from bayessurv.data.binding import Binder, convert_to_interaction
from bayessurv.data.call_arguments import CallOptions, match_arguments
from bayessurv.data.response import Response
from bayessurv.data.stateful_transforms import evaluate_constant
from bayessurv.data.variables import VariableEncoder
from bayessurv.errors import FormulaError
from bayessurv.formula.expression import Expr, abbreviate_text
from bayessurv.limits import MAX_TERM_WEIGHTS
from bayessurv.terms.base import SmoothTerm


@dataclass(frozen=True, kw_only=True)
class SmoothDeclaration:
    """The signature and builder of a formula call, and its relation to the other terms.

    Attributes
    ----------
    parameters
        The parameter names in positional order. Names after "*" are keyword-only.
    build_terms
        Fits the terms of one call to the training data. Each of their `variance_labels` is a
        suffix, to which the design prepends the term's final label.
    required_count
        The number of leading parameters that are required.
    input_names
        The parameters that are expressions of columns, primary input first. The other parameters
        are constant options.
    group_input
        The input that is a random effect's grouping factor. Marginal predictions do not read it.
    supplies_main_effect
        Whether the term contains the main effect of its primary input, which determines the
        contrast coding of interactions with that input.
    replaces_main_effect
        Whether an unpenalised main effect of the primary input is removed from the formula.
    by_input
        The input that modifies a curve. A numeric one loses its unpenalised main effect, which the
        curve contains. A factor gains one, because the curve of each level is centred.
    expand_shorthand
        Converts the matched arguments to calls, or returns None if they use no shorthand syntax.
    """

    parameters: tuple[str, ...]
    build_terms: Callable[[SmoothCall, VariableEncoder, Response], list[SmoothTerm]]
    required_count: int = 1
    input_names: tuple[str, ...] = ("x",)
    group_input: str | None = None
    supplies_main_effect: bool = True
    replaces_main_effect: bool = False
    by_input: str | None = None
    expand_shorthand: (
        Callable[[dict[str, Expr], Binder, CallOptions], list[SmoothCall] | None] | None
    ) = None


class SmoothCall(NamedTuple):
    """A call with bound `inputs`, by parameter name. `name` is its display text."""

    declaration: SmoothDeclaration
    name: str
    inputs: dict[str, Expr]
    options: CallOptions

    @property
    def primary_input(self) -> Expr:
        return self.inputs[self.declaration.input_names[0]]

    @property
    def group_input(self) -> Expr | None:
        return self.inputs.get(self.declaration.group_input or "")

    @property
    def by_input(self) -> Expr | None:
        return self.inputs.get(self.declaration.by_input or "")

    def validate_weight_count(self, weight_count: int, hint: str) -> None:
        if weight_count > MAX_TERM_WEIGHTS:
            raise FormulaError(
                f"{self.name} has {weight_count:,} weights, above the limit of "
                f"{MAX_TERM_WEIGHTS:,}. " + hint
            )


def read_smooth_calls(
    call: Expr, declaration: SmoothDeclaration, binder: Binder
) -> list[SmoothCall]:
    """Match `call` to `declaration` and bind its inputs. Shorthand may expand to several calls."""
    input_names = declaration.input_names
    arguments = {
        key: argument
        for key, argument in match_arguments(
            call, declaration.parameters, declaration.required_count
        ).items()
        if key not in input_names or str(argument) != "None"
    }
    options = CallOptions(
        call, arguments, lambda option: evaluate_constant(binder.bind_option(option))
    )
    expand_shorthand = declaration.expand_shorthand
    if expand_shorthand and (calls := expand_shorthand(arguments, binder, options)):
        return calls
    if input_names[0] not in arguments:
        raise FormulaError(f"{abbreviate_text(call)} names no column.")
    inputs = {
        key: binder.bind_names(
            convert_to_interaction(argument) if key == declaration.group_input else argument
        )
        for key, argument in arguments.items()
        if key in input_names
    }
    input_keywords = tuple(pair for pair in call.keywords if pair[0] in input_names)
    return [
        SmoothCall(
            declaration, abbreviate_text(replace(call, keywords=input_keywords)), inputs, options
        )
    ]
