"""Hard selection rules, which convert a posterior under shrinkage priors to a sparse model."""

from typing import Any

import numpy as np
import pandas as pd

from bayessurv.analysis.tables import summarise_draws, validate_choice, validate_fraction
from bayessurv.arrays import BoolArray, FloatArray
from bayessurv.errors import DataError, warn
from bayessurv.priors.base import Shrinkage
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result

SELECTION_RULES = ("cri", "std", "ind")


def select(
    fit: Result,
    rule: str = "cri",
    *,
    level: float = 0.95,
    threshold: float | None = None,
    conditional: bool = False,
    fdr: float | None = None,
) -> pd.DataFrame:
    """Select among the penalised coefficients. Unpenalised coefficients are always selected.

    Parameters
    ----------
    fit : xarray.DataTree
        A fitted model.
    rule : {"cri", "std", "ind"}, default "cri"
        "cri" selects a coefficient whose credible interval excludes 0, "std" one whose posterior
        mean is more than one standard deviation from 0, and "ind" a coefficient of `nmig` whose
        inclusion probability exceeds `threshold`.
    level : float, default 0.95
        The probability of the credible interval of `rule="cri"`.
    threshold : float, optional
        The inclusion probability that `rule="ind"` requires. By default, 0.5.
    conditional : bool, default False
        Whether to estimate a coefficient of `nmig` from only the draws that include it.
    fdr : float, optional
        Instead of applying `rule`, select the largest set whose expected false discovery rate is at
        most `fdr`. The probability that a coefficient is a false discovery is 1 - inclusion under
        `nmig`, and otherwise twice the posterior probability of the opposite sign.

    Returns
    -------
    pandas.DataFrame
        Indexed by `coef`, with `selected` and `estimate`: the posterior mean, or 0 if the
        coefficient is not selected.

    Raises
    ------
    DataError
        If `rule="ind"` or `conditional=True`, and the model has no `nmig` term.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> fit = bs.bcoxpl("Surv(time, status == 2) ~ lasso(age, log(bili))", pbc, seed=1)
    >>> bs.select(fit)["selected"].tolist()
    [True, True]
    """
    return build_selection_table(FitView(fit), rule, level, threshold, conditional, fdr)


def build_selection_table(
    view: FitView,
    rule: str,
    level: float = 0.95,
    threshold: float | None = None,
    conditional: bool = False,
    fdr: float | None = None,
) -> pd.DataFrame:
    """Implement `select` for a `FitView`."""
    validate_choice(rule, "rule", SELECTION_RULES)
    beta = view.selected_beta
    is_penalised = build_prior_mask(view, Shrinkage)
    has_indicator = _build_indicator_mask(view)
    if (rule == "ind" or conditional) and not has_indicator.any():
        raise DataError(
            f"{'conditional=True' if conditional else "rule='ind'"} requires the inclusion "
            "indicators of an nmig() term, but the model has none. Use rule='cri' or rule='std'."
        )
    if threshold is not None and (rule != "ind" or fdr is not None):
        raise ValueError(
            "threshold= is an inclusion probability, which requires rule='ind' and no fdr=. For "
            "rule='cri', set the credible interval's level=."
        )
    mean, sd, lower, upper = summarise_draws(beta.T, validate_fraction(level, "level", 0.95)).T
    is_selected = np.abs(mean) > sd if rule == "std" else (lower > 0) | (upper < 0)
    inclusion_probabilities = compute_inclusion_probabilities(view)
    if fdr is not None:
        p_positive = (beta > 0).mean(axis=0)
        p_false_discovery = np.where(
            has_indicator, 1 - inclusion_probabilities, 2 * np.minimum(p_positive, 1 - p_positive)
        )
        is_selected[is_penalised] = _select_by_fdr(
            p_false_discovery[is_penalised], validate_fraction(fdr, "fdr", 0.05)
        )
    elif rule == "ind":
        cutoff = 0.5 if threshold is None else validate_fraction(threshold, "threshold", 0.5)
        is_selected[has_indicator] = inclusion_probabilities[has_indicator] > cutoff
        if (is_penalised & ~has_indicator).any():
            warn("Penalised terms other than nmig() have no indicators; they follow rule='cri'.")
    is_selected |= ~is_penalised
    if conditional:
        is_conditional = has_indicator & is_selected & (inclusion_probabilities > 0)
        indicators = _read_indicators(view, is_conditional)
        mean[is_conditional] = (beta[:, is_conditional] * indicators).sum(axis=0) / indicators.sum(
            axis=0
        )
    return pd.DataFrame(
        {"selected": is_selected, "estimate": np.where(is_selected, mean, 0.0)},
        pd.Index(view.coefficient_labels, name="coef")[view.selected_indices],
    )


def build_prior_mask(view: FitView, prior_type: type) -> BoolArray:
    """Return a mask of the reported coefficients whose prior is an instance of `prior_type`."""
    return _expand_term_mask(
        view, [isinstance(term.prior, prior_type) for term in view.design.linear]
    )


def _build_indicator_mask(view: FitView) -> BoolArray:
    """Return a mask of the reported coefficients that have an inclusion indicator."""
    term_mask = [term.prior.has_inclusion_indicators for term in view.design.linear]
    return _expand_term_mask(view, term_mask)


def _expand_term_mask(view: FitView, term_mask: list[bool]) -> BoolArray:
    """Convert a mask over the linear terms to a mask over the reported coefficients."""
    column_counts = np.array([len(term.labels) for term in view.design.linear], int)
    return np.repeat(np.array(term_mask, bool), column_counts)[view.selected_indices]


def compute_inclusion_probabilities(view: FitView) -> FloatArray:
    """Compute each coefficient's posterior inclusion probability, which is NaN outside `nmig`."""
    has_indicator = _build_indicator_mask(view)
    probabilities = np.full(len(view.selected_indices), np.nan)
    if has_indicator.any():
        probabilities[has_indicator] = _read_indicators(view, has_indicator).mean(axis=0)
    return probabilities


def _read_indicators(view: FitView, coefficient_mask: BoolArray) -> FloatArray:
    return view.read_entries(
        "included", [view.coefficient_labels[j] for j in view.selected_indices[coefficient_mask]]
    )


def _select_by_fdr(p_false_discovery: FloatArray, fdr: float) -> BoolArray:
    """Return a mask of the largest set whose mean `p_false_discovery` is at most `fdr`.

    Coefficients with equal probabilities, such as those of a group, are selected together.
    """
    probabilities, counts = np.unique(p_false_discovery, return_counts=True)
    is_within_fdr = np.cumsum(probabilities * counts) <= fdr * np.cumsum(counts)
    return np.asarray(p_false_discovery <= probabilities[is_within_fdr].max(initial=-1.0))


def build_sparse_draws(view: FitView, select: Any) -> FloatArray | None:
    """Return the draws of beta under `select`, a rule or a selection table; None without one.

    Selected coefficients are shifted so that their mean is the table's `estimate`, and the others
    are set to 0.
    """
    if select is None:
        return None
    beta = view.beta
    if not isinstance(select, pd.DataFrame):
        select = build_selection_table(view, validate_choice(select, "select", SELECTION_RULES))
    if select.index.tolist() != view.coefficient_labels or not {"selected", "estimate"} <= set(
        select
    ):
        raise DataError(
            "select= must be the name of a rule, or the table that select() returned for this fit."
        )
    sparse_beta = beta + (select["estimate"].to_numpy(float) - beta.mean(axis=0))
    sparse_beta[:, ~select["selected"].to_numpy(bool)] = 0.0
    return np.asarray(sparse_beta)
