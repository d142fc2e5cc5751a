"""Regularisation paths: coefficients over fixed values of a shrinkage parameter."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.analysis.summary.selection import compute_inclusion_probabilities
from bayessurv.analysis.tables import (
    STATISTIC_COLUMNS,
    build_tidy_table,
    summarise_draws,
    validate_fraction,
)
from bayessurv.api.refits import Fitter, Refitter, run_tasks
from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.column_types import format_names
from bayessurv.data.table import Table
from bayessurv.data.training_data import TrainingData
from bayessurv.design.design import Design
from bayessurv.errors import FormulaError
from bayessurv.formula.expression import Expr, make_constant
from bayessurv.formula.parser import Formula
from bayessurv.priors.base import Shrinkage
from bayessurv.priors.registry import PRIOR_CLASSES
from bayessurv.storage.fit_view import FitView
from bayessurv.terms.base import LinearTerm

_DEFAULT_VALUE_COUNT = 12
_MAX_VALUE_COUNT = 1000
_VALUES_PER_TASK = 4  # consecutive values, each warm-started from the previous fit


def path(
    fitter: Fitter,
    formula: str,
    data: Any,
    values: Any = None,
    *,
    term: str | None = None,
    level: float = 0.95,
    **options: Any,
) -> pd.DataFrame:
    """Compute a regularisation path by fitting the model at fixed values of a shrinkage parameter.

    Parameters
    ----------
    fitter : callable
        A fitting function, such as `bcoxpl`.
    formula : str
        The model formula, with at least one shrinkage term.
    data : data frame
        The training data, as for `fitter`.
    values : array_like, optional
        At most 1,000 values of the term's lambda (omega for `nmig`). By default, 12 values span the
        range from strong to weak shrinkage.
    term : str, optional
        The name of the shrinkage term. By default, the one with the most columns.
    level : float, default 0.95
        The probability of the credible intervals.
    **options
        Passed to `fitter`. `executor` receives one task per segment of consecutive values.

    Returns
    -------
    pandas.DataFrame
        One row per value and coefficient, from the strongest shrinkage to the weakest. The columns
        are `value`, `coef`, `mean`, `sd`, `lower`, `upper`, `inclusion` (NaN
        outside `nmig`), `per_sd` (the mean per standard deviation of the column), `penalised` (by
        this term) and `converged`.

    Raises
    ------
    FormulaError
        If the formula has no shrinkage term, `term` is unknown, or the term is adaptive.
    ValueError
        If `values` is empty, too long or outside the range of the parameter.

    Examples
    --------
    >>> import bayessurv as bs
    >>> formula = "Surv(time, status) ~ lasso(karno, age)"
    >>> table = bs.path(bs.bcoxpl, formula, bs.datasets.load("veteran"), [1, 1000], seed=1)
    >>> table.query("coef == 'karno'")["mean"].abs().round(2).tolist()
    [0.0, 0.03]
    """
    table, level = Table(data), validate_fraction(level, "level", 0.95)
    refitter = Refitter(fitter, formula, table, options)
    design, training = refitter.build_full_design(table.data)
    term_index, path_term = _select_shrinkage_term(design, term)
    prior = path_term.prior
    assert isinstance(prior, Shrinkage)
    if values is None:
        values = _build_default_values(path_term, prior, training)
    else:
        values = _read_values(values, path_term.name, prior)
    values = np.unique(values)[:: -1 if prior.parameter_increases_shrinkage else 1]
    segments = np.array_split(np.arange(len(values)), -(-len(values) // _VALUES_PER_TASK))
    task_arguments = [
        (refitter, table.data, term_index, values, segment, level) for segment in segments
    ]
    fits = [
        fit
        for segment in run_tasks(_fit_path_segment, task_arguments, options.get("executor"))
        for fit in segment
    ]
    labels = [label for linear_term in design.linear for label in linear_term.labels]
    summaries = np.stack([summary for summary, _ in fits])
    result = build_tidy_table(
        {"value": values, "coef": labels}, summaries, [*STATISTIC_COLUMNS, "inclusion"]
    )
    column_sds = np.concatenate(
        [linear_term.build_matrix(training.frame).std(axis=0) for linear_term in design.linear]
    )
    result["per_sd"] = (summaries[..., 0] * column_sds).ravel()
    result["penalised"] = result["coef"].isin(path_term.labels)
    result["converged"] = np.repeat([converged for _, converged in fits], len(labels))
    result.attrs = {"term": path_term.name, "parameter": prior.parameter_name}
    return result


def _fit_path_segment(
    refitter: Refitter,
    data: Any,
    term_index: int,
    values: FloatArray,
    segment: IntArray,
    level: float,
) -> list[tuple[FloatArray, bool]]:
    """Return the summary and convergence flag at each of `values[segment]`, with warm starts."""
    results, warm_start = [], dict[str, Any]()
    for k in segment.tolist():
        view = FitView(
            refitter.run_fit(
                k,
                _fix_shrinkage_parameter(refitter.formula, term_index, float(values[k])),
                data,
                **warm_start,
            )
        )
        summary = np.column_stack(
            [summarise_draws(view.beta.T, level), compute_inclusion_probabilities(view)]
        )
        results.append((summary, view.run.converged))
        warm_start = {"init": _get_last_draws(view)}
    return results


def _get_last_draws(view: FitView) -> dict[str, Any]:
    """Return each chain's last draw as its initial values, so that the chains stay independent."""
    names = [name for name in ("beta", "included", "shrinkage", "tau2") if name in view.posterior]
    # A stratified model has one of each per stratum, but `init` accepts only one.
    names += [n for n in ("intercept", "sigma") if n in view.posterior and not view.design.strata]
    return {
        name: view.posterior[name].to_numpy()[:, -1].reshape(view.shape[0], -1) for name in names
    }


def _select_shrinkage_term(design: Design, name: str | None) -> tuple[int, LinearTerm]:
    """Return the index among the shrinkage terms of the term selected by `name`, and the term."""
    terms = [term for term in design.linear if isinstance(term.prior, Shrinkage)]
    if not terms:
        raise FormulaError("A path needs a shrinkage term, such as lasso(x1:x20) or nmig(.).")
    matching_indices = [
        k
        for k, term in enumerate(terms)
        if name is None or name in (term.name, term.name.partition("(")[0])
    ]
    if not matching_indices:
        raise FormulaError(
            f"term={name!r} is unknown; use {format_names(repr(t.name) for t in terms)}."
        )
    term_index = max(matching_indices, key=lambda k: len(terms[k].labels))
    if getattr(terms[term_index].prior, "adaptive", False):
        raise FormulaError(
            f"{terms[term_index].name} has adaptive=True, so it has no single parameter to fix "
            "along a path. Remove adaptive=True."
        )
    return term_index, terms[term_index]


def _fix_shrinkage_parameter(formula: Formula, term_index: int, value: float) -> Formula:
    """Return `formula` with `shrinkage=value` in the shrinkage term at `term_index`."""
    prior_names = [name for name, cls in PRIOR_CLASSES.items() if issubclass(cls, Shrinkage)]
    target = [
        atom for term in formula.expand_terms() for atom in term if atom.is_call_to(*prior_names)
    ][term_index]

    def rewrite_node(node: Expr) -> Expr:
        if node != target:
            return node.map_children(rewrite_node)
        keywords = dict(node.keywords) | {"shrinkage": make_constant(value)}
        return replace(node, keywords=tuple(keywords.items()))

    return formula._replace(right_side=rewrite_node(formula.right_side))


def _read_values(values: Any, term_name: str, prior: Shrinkage) -> FloatArray:
    try:
        parsed_values = np.array(values, float, ndmin=1)
    except TypeError, ValueError:
        parsed_values = np.zeros(0)
    is_in_range = ((parsed_values > 0) & (parsed_values < prior.parameter_upper_bound)).all()
    if parsed_values.ndim > 1 or not 0 < len(parsed_values) <= _MAX_VALUE_COUNT or not is_in_range:
        raise ValueError(
            f"For {term_name}, values must be 1 to {_MAX_VALUE_COUNT:,} numbers "
            f"{prior.parameter_range_description}, not {values!r:.80}."
        )
    return parsed_values


def _build_default_values(term: LinearTerm, prior: Shrinkage, training: TrainingData) -> FloatArray:
    """Return the path grid of `prior` for the size of `term` and the event count of `training`."""
    event_count = float((~training.response.is_right_censored).sum())
    column_sd = 1.0
    if not getattr(term, "scale", True):
        column_sd = np.sqrt(term.build_matrix(training.frame).var(axis=0).mean()) or 1.0
    return prior.build_path_grid(
        _DEFAULT_VALUE_COUNT, term.variable_indices[-1] + 1, event_count, column_sd
    )
