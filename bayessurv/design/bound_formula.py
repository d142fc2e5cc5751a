"""Classification of a formula's terms, name binding, and resolution of column selectors."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from bayessurv.data.binding import Binder, convert_to_interaction
from bayessurv.data.call_arguments import match_arguments
from bayessurv.data.column_selectors import exclude_columns, select_all_columns
from bayessurv.data.evaluation import STATEFUL_CALLS
from bayessurv.data.surv_call import parse_surv_call
from bayessurv.errors import DataError, FormulaError
from bayessurv.formula.expression import Expr, abbreviate_text, make_call, make_column
from bayessurv.formula.parser import Formula, Term
from bayessurv.priors.registry import PRIOR_CLASSES
from bayessurv.terms.prior_call import PriorCall, read_prior_call
from bayessurv.terms.registry import SMOOTH_DECLARATIONS
from bayessurv.terms.smooth_call import SmoothCall, read_smooth_calls

_DOT = make_call("(dot)")


class BoundFormula:
    """The terms of `formula` by kind, with their names bound.

    `reserved_columns` are the columns that `id=` and `weights=` name. Column selectors skip them.
    """

    def __init__(self, formula: Formula, binder: Binder, reserved_columns: Iterable[str]) -> None:
        self.binder, self.surv = binder, parse_surv_call(formula.response, binder.bind_names)
        self._special_names = binder.special_names
        self.prior_calls: list[PriorCall] = []
        self.smooth_calls: list[SmoothCall] = []
        self.strata: list[Expr] = []
        self.offsets: list[Expr] = []
        self.cluster: Expr | None = None
        self.selectors: list[Expr] = []
        terms = formula.expand_terms([_DOT])
        for term in terms:
            self._add_special_term(term)
        self.unpenalised_terms = self._bind_unpenalised_terms(
            term for term in terms if _DOT not in term
        )
        removed = (expr for expr in formula.removed_terms if expr.op == "name")
        excluded_columns = {
            *reserved_columns,
            *self._collect_source_columns([] if self.cluster is None else [self.cluster]),
            *self._collect_source_columns(self.surv.expressions),
            *self._collect_source_columns(map(binder.bind_names, removed)),
        }
        self._resolve_selectors(excluded_columns)
        if formula.has_dot:
            self._expand_dot(formula, excluded_columns)
        self._deduplicate_main_effects()

    @property
    def expressions(self) -> Iterator[Expr]:
        """The expressions of the right side, except the grouping expressions of frailties."""
        return chain(*self.unpenalised_terms, self._iter_special_expressions())

    @property
    def group_expressions(self) -> list[Expr]:
        return [
            smooth.group_input for smooth in self.smooth_calls if smooth.group_input is not None
        ]

    @property
    def supplied_main_effects(self) -> list[Expr]:
        """The main effects that terms other than the unpenalised ones supply."""
        main_effects = [
            term[0] for item in self.prior_calls for term in item.arguments if len(term) == 1
        ]
        main_effects += [
            item.primary_input
            for item in self.smooth_calls
            if item.declaration.supplies_main_effect
        ]
        return [*main_effects, *self.strata, *(make_call("strata", item) for item in self.strata)]

    def _iter_special_expressions(self) -> Iterator[Expr]:
        yield from chain(*(term for item in self.prior_calls for term in item.arguments))
        for item in self.smooth_calls:
            group_input = item.declaration.group_input
            yield from (expr for key, expr in item.inputs.items() if key != group_input)
        yield from chain(self.strata, self.offsets)

    def _collect_source_columns(self, exprs: Iterable[Expr]) -> set[str]:
        """Return the columns that `exprs` name, including the inputs of derived columns."""
        names = {name for expr in exprs if expr.op != "columns" for name in expr.columns}
        derived_calls = [
            derived_column.call
            for label, derived_column in self.binder.derived_columns.items()
            if label in names
        ]
        return names | self._collect_source_columns(derived_calls) if derived_calls else names

    def _add_special_term(self, term: Term) -> None:
        for expr in term:
            if len(term) > 1 and expr.is_call_to(*self._special_names) and expr.name != "strata":
                raise FormulaError(
                    f"{abbreviate_text(expr)} cannot be part of an interaction. Write ps(x, "
                    "by=group) for a curve by group, (x | id) for a random slope, or lasso(trt * "
                    "x) to shrink one."
                )
            if expr.is_call_to("strata"):  # as in R, even if it occurs only in an interaction
                match_arguments(replace(expr, args=expr.args[:1]), ["x"])
                self.strata[:] = dict.fromkeys(
                    [*self.strata, *map(self.binder.bind_names, expr.args)]
                )
        if len(term) > 1:
            return
        expr, bind = term[0], self.binder.bind_names
        if expr.is_call_to(*PRIOR_CLASSES):
            self.prior_calls.append(read_prior_call(expr, self.binder))
        elif expr.is_call_to(*SMOOTH_DECLARATIONS):
            self.smooth_calls += read_smooth_calls(
                expr, SMOOTH_DECLARATIONS[expr.name], self.binder
            )
        elif expr.is_call_to("offset"):
            self.offsets.append(bind(match_arguments(expr, ["x"])["x"]))
        elif expr.is_call_to("cluster"):
            self._set_cluster(expr)

    def _set_cluster(self, call: Expr) -> None:
        if self.cluster is not None or len(call.args) > 1:
            raise FormulaError(
                "A formula can have one cluster() of one variable. For nested groups use the "
                "outermost, and for their combinations write cluster(a:b)."
            )
        argument = convert_to_interaction(match_arguments(call, ["x"])["x"])
        self.cluster = self.binder.bind_names(argument)
        if not self.cluster.columns:
            raise FormulaError(f"{abbreviate_text(call)} must name a column, as in cluster(id).")

    def _bind_unpenalised_terms(self, terms: Iterable[Term]) -> list[Term]:
        def bind_factor(expr: Expr) -> Expr:
            return (
                expr.map_children(self.binder.bind_names)
                if expr.is_call_to("strata")
                else self.binder.bind_names(expr)
            )

        unpenalised = (
            term for term in terms if len(term) > 1 or not term[0].is_call_to(*self._special_names)
        )
        return [tuple(map(bind_factor, term)) for term in unpenalised]

    def _resolve_selectors(self, excluded_columns: set[str]) -> None:
        """Remove from each column selector the columns that other terms use.

        Selectors skip explicitly named columns. Ranges and globs take precedence over dots.
        """
        explicit_columns = excluded_columns | self._collect_source_columns(
            chain(self.expressions, self.group_expressions)
        )
        assigned_columns = set(explicit_columns)
        for is_dot_pass in (False, True):
            for prior_call in self.prior_calls:
                for index, term in enumerate(prior_call.arguments):
                    selector_names = [expr.name for expr in term if expr.op == "columns"]
                    if selector_names and ("." in selector_names) == is_dot_pass:
                        skipped = assigned_columns if len(term) == 1 else explicit_columns
                        prior_call.arguments[index] = tuple(
                            exclude_columns(expr, skipped) for expr in term
                        )
                        assigned_columns.update(
                            prior_call.arguments[index][0].columns if len(term) == 1 else ()
                        )
        for prior_call in self.prior_calls:
            prior_call.arguments[:] = [
                product
                for product in prior_call.arguments
                if all(factor.value != () for factor in product)
            ]
            if not prior_call.arguments:
                raise DataError(
                    f"{prior_call.name} is left with no column: other terms use them all."
                )
            self.selectors += dict.fromkeys(
                factor
                for product in prior_call.arguments
                for factor in product
                if factor.op == "columns"
            )

    def _expand_dot(self, formula: Formula, excluded_columns: set[str]) -> None:
        """Expand the top-level dot into unpenalised terms.

        As in R, a column in an unpenalised term stays in the dot, unless that term only recodes it.
        """
        recoded = [
            expr
            for term in self.unpenalised_terms
            for expr in term
            if expr.is_call_to(*STATEFUL_CALLS) and expr.name != "cut"
        ]
        skipped = excluded_columns | self._collect_source_columns(
            chain(self._iter_special_expressions(), self.group_expressions, recoded)
        )
        skipped.update(*(selector.value for selector in self.selectors))
        dot = exclude_columns(select_all_columns(self.binder.table), skipped)
        if not dot.value:
            raise DataError("The dot selects no column: other terms use them all.")
        self.selectors.append(dot)
        self.unpenalised_terms = self._bind_unpenalised_terms(
            formula.expand_terms([make_column(name) for name in dot.value])
        )

    def _deduplicate_main_effects(self) -> None:
        """Keep a main effect that a crossing or `by=` implies only once, where it is explicit."""
        replaced = [
            item.primary_input
            for item in self.smooth_calls
            if item.declaration.replaces_main_effect
        ]
        self.unpenalised_terms = [
            term for term in self.unpenalised_terms if len(term) > 1 or term[0] not in replaced
        ]
        included: set[Term] = {term for term in self.unpenalised_terms if len(term) == 1}
        for include_implied in (False, True):
            for item in self.prior_calls:
                implied = {(expr,) for term in item.arguments if len(term) > 1 for expr in term}
                if include_implied:
                    item.arguments[:] = [
                        product for product in item.arguments if product not in implied & included
                    ]
                included.update(
                    product
                    for product in item.arguments
                    if include_implied or product not in implied
                )
