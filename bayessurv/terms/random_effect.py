"""Frailties and random slopes, and the base of all terms with a weight for each group."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.data.binding import Binder, convert_to_interaction
from bayessurv.data.call_arguments import CallOptions
from bayessurv.data.column_types import convert_to_factor
from bayessurv.data.response import Response
from bayessurv.data.training_data import TrainingData
from bayessurv.data.variables import (
    Variable,
    VariableEncoder,
    compute_covariate_scales,
    evaluate_component,
    list_numeric_components,
)
from bayessurv.errors import DataError, FormulaError, warn
from bayessurv.formula.expression import Expr, abbreviate_text
from bayessurv.priors.variances import HalfNormal
from bayessurv.records import record
from bayessurv.terms.base import EffectKind, SmoothTerm
from bayessurv.terms.redaction import MIN_SUBJECTS, TimeRounder, count_subjects
from bayessurv.terms.smooth_call import SmoothCall, SmoothDeclaration
from bayessurv.terms.splines import build_banded_matrix


@record(None)
class GroupedTerm(SmoothTerm):
    """A term with one weight for each level of `group`."""

    group: Variable

    @property
    def levels(self) -> tuple[str, ...]:
        return self.group.levels or ()

    @property
    def weight_count(self) -> int:
        return len(self.levels)

    @property
    def effect_kind(self) -> EffectKind:
        return "levels"

    @property
    def fixed_level_factors(self) -> tuple[Variable, ...]:
        """Excludes `group`, whose unseen levels are drawn from the prior or are on the map."""
        return tuple(
            variable for variable in self.input_variables[1:] if variable.levels is not None
        )

    def build_effect_grid(self) -> pd.DataFrame:
        return pd.DataFrame({self.group.label: pd.Categorical(self.levels, self.levels)})

    def encode_levels(self, values: pd.Categorical) -> IntArray:
        return self.group.encode_levels(values)

    def build_effect_basis(self, points: pd.DataFrame) -> csr_array:
        codes = self.encode_levels(convert_to_factor(points[self.group.label].to_numpy()))
        return build_banded_matrix(np.ones((len(codes), 1)), codes, self.weight_count)


@record("RandomTerm")
class RandomEffectTerm(GroupedTerm):
    """Independent effects, times `slope` (or the indicator of `slope_level`) if not None."""

    slope: Variable | None
    slope_level: int | None

    @property
    def multiplier(self) -> Variable | None:
        return self.slope

    def encode_groups(self, frame: pd.DataFrame) -> tuple[IntArray, pd.Categorical]:
        """Return each row's index in `levels` (-1 for an unseen level) and its level name."""
        values = self.group.evaluate_as_factor(frame)
        return self.group.find_level_indices(values), values

    def evaluate_covariate(self, frame: pd.DataFrame) -> FloatArray:
        if self.slope is None:
            return np.ones(len(frame))
        return evaluate_component(self.slope, self.slope_level, frame)

    def build_matrix(self, frame: pd.DataFrame) -> csr_array:
        """Return the (rows, weight_count) basis. A row with an unseen level is zero."""
        codes = self.encode_groups(frame)[0]
        entries = self.evaluate_covariate(frame) * (codes >= 0)
        return build_banded_matrix(entries[:, None], np.maximum(codes, 0), self.weight_count)

    def build_penalty_structure(self, frame: pd.DataFrame) -> None:
        return None

    def redact_for_export(
        self,
        weights: FloatArray,
        training: TrainingData,
        rounder: TimeRounder,
        keep_groups: bool | None,
    ) -> tuple[SmoothTerm, FloatArray]:
        """Remove the levels whose effects describe fewer subjects than an export permits."""
        if keep_groups:
            return self, weights
        level_mask: BoolArray = np.zeros(self.weight_count, bool)
        if keep_groups is None:
            subject_counts = count_subjects(training, self.encode_groups(training.frame)[0])
            level_mask = (subject_counts > 1) & (np.median(subject_counts) >= MIN_SUBJECTS)
            if not level_mask.all():
                warn(
                    f"The export omits {(~level_mask).sum():,} of the {len(level_mask):,} "
                    f"levels of {self.name}, whose effects describe too few subjects. "
                    "Predictions treat them as new levels. Pass groups=True to keep them."
                )
        levels = tuple(np.array(self.levels, object)[level_mask])
        return replace(self, group=replace(self.group, levels=levels)), weights[:, level_mask]


def encode_group(call: SmoothCall, encoder: VariableEncoder) -> Variable:
    """Encode the primary input of `call` as a factor with at least two levels."""
    group = encoder.get_variable(call.primary_input, "factor")
    if group.expr.is_call_to("interaction"):
        group = replace(group, label=":".join(call.primary_input.columns))
    if len(group.levels or ()) < 2:
        raise DataError(f"{call.name} requires at least two groups, but {group.label} has one.")
    return group


def build_random_effect_terms(
    call: SmoothCall, encoder: VariableEncoder, response: Response
) -> list[SmoothTerm]:
    """Build a frailty, or with `by` one random slope for each of its numeric columns."""
    group, explicit_prior = encode_group(call, encoder), call.options.get_variance_prior()
    if "by" not in call.inputs:
        prior = explicit_prior or HalfNormal(1.0, relative=True)
        return [RandomEffectTerm(call.name, group.label, ("",), prior, group, None, None)]
    terms: list[SmoothTerm] = []
    slope = encoder.get_variable(call.inputs["by"])
    for name, label, level in list_numeric_components(call.name, slope, encoder):
        slope_scale = compute_covariate_scales(
            evaluate_component(slope, level, encoder.frame)[:, None], encoder.frame
        )[0]
        prior = explicit_prior or HalfNormal(float(1 / slope_scale), relative=True)
        terms.append(
            RandomEffectTerm(name, f"{label} | {group.label}", ("",), prior, group, slope, level)
        )
    return terms


def _expand_bar_syntax(
    arguments: dict[str, Expr], binder: Binder, options: CallOptions
) -> list[SmoothCall] | None:
    """Expand `(x | id)` to one call for the frailty and one for each slope."""
    if "group" not in arguments or (bar := arguments["group"].unparenthesised).op != "|":
        return None
    left, right = bar.args[0].unparenthesised.summands, bar.args[1].unparenthesised
    slopes = [item for item in left if str(item) not in ("0", "1", "-1")]
    if any(item.op in ("*", ":", "/", "neg", "|") for item in slopes) or right.op in ("sum", "*"):
        raise FormulaError(
            f"({abbreviate_text(bar)}) is not a random term. Write (1 | id), (x | id), (0 + x | "
            "id), (1 | a:b) or (1 | a/b), with I() around any arithmetic."
        )
    calls = []
    for group in _expand_nested_groups(right):
        inputs = {"group": binder.bind_names(convert_to_interaction(group))}
        if not any(str(item) in ("0", "-1") for item in left):
            calls.append(SmoothCall(RANDOM_EFFECT, f"(1 | {group})", inputs, options))
        for slope in slopes:
            slope_inputs = inputs | {"by": binder.bind_names(slope)}
            name = f"(0 + {slope} | {group})"
            calls.append(SmoothCall(RANDOM_EFFECT, name, slope_inputs, options))
    if not calls:
        raise FormulaError(f"({abbreviate_text(bar)}) has neither a frailty nor a slope.")
    return calls


def _expand_nested_groups(group: Expr) -> list[Expr]:
    """Expand `a/b` to the grouping factors `a` and `a:b`."""
    if group.op != "/":
        return [group]
    outer_groups = _expand_nested_groups(group.args[0])
    return [*outer_groups, Expr(":", (outer_groups[-1], group.args[1]))]


RANDOM_EFFECT: SmoothDeclaration = SmoothDeclaration(
    parameters=("group", "*", "a", "b", "by"),
    build_terms=build_random_effect_terms,
    input_names=("group", "by"),
    group_input="group",
    supplies_main_effect=False,
    expand_shorthand=_expand_bar_syntax,
)
