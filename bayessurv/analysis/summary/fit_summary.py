"""The printable summary of a fit: data, coefficients, smooth terms, priors and convergence."""

from dataclasses import dataclass
from html import escape
from itertools import product
from textwrap import fill

import numpy as np
import pandas as pd

from bayessurv.analysis.summary.ranking import select_leading_coefficients
from bayessurv.analysis.summary.selection import build_prior_mask, compute_inclusion_probabilities
from bayessurv.analysis.tables import (
    STATISTIC_COLUMNS,
    compute_median,
    summarise_draws,
    validate_fraction,
)
from bayessurv.arrays import FloatArray, IntArray, split_into_blocks
from bayessurv.data.column_types import format_names
from bayessurv.design.robustness import MIN_ASYMPTOTIC_CLUSTER_COUNT
from bayessurv.errors import DataError
from bayessurv.model.training_summary import RowCounts
from bayessurv.numerics.convergence_statistics import compute_convergence_statistics
from bayessurv.priors.base import Shrinkage
from bayessurv.storage.fit_view import FitView, load_values
from bayessurv.storage.groups import Result
from bayessurv.survival.distribution import BLOCK_SIZE

_COEFFICIENT_COLUMNS = [
    *STATISTIC_COLUMNS,
    "ratio",
    "ratio_lower",
    "ratio_upper",
    "p_positive",
    "inclusion",
]
_MAX_PRINTED_COEFFICIENTS = 60
_PRINTED_PENALISED_COUNT = 25
_LINE_WIDTH = 100
_COLUMN_FORMATS = {
    "p_positive": ".3f",
    "inclusion": ".3f",
    "r_hat": ".3f",
    "ess": ".0f",
    "edf": ".1f",
}
_COLUMN_FORMATS |= {"size": ".0f"} | dict.fromkeys(("ratio", "ratio_lower", "ratio_upper"), "#.4g")


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """The result of `summary`, which prints as text or, in a notebook, as HTML.

    Attributes
    ----------
    title : str
        The name of the model.
    facts : dict of str to str
        Descriptions of the data and the draws, by heading.
    counts : RowCounts
        The numbers of rows and subjects, and of rows by type of censoring.
    table : pandas.DataFrame
        The coefficients, indexed by `coef`. See `summary` for the columns.
    smooths : pandas.DataFrame
        The effective degrees of freedom (`edf`) and `size` of each smooth or random term.
    parameters : pandas.DataFrame
        The statistics and convergence diagnostics of the other variables of `posterior`.
    priors : tuple of (str, str)
        The name and description of each prior, with its defaults resolved.
    expansions : tuple of (str, str)
        Each column selector of the formula, and what it expanded to.
    converged : bool
        Whether the chains passed the convergence checks.
    verdict : str
        The message of the convergence checks.
    """

    title: str
    facts: dict[str, str]
    counts: RowCounts
    table: pd.DataFrame
    smooths: pd.DataFrame
    parameters: pd.DataFrame
    priors: tuple[tuple[str, str], ...]
    expansions: tuple[tuple[str, str], ...]
    converged: bool
    verdict: str
    _caption: str
    _printed_indices: IntArray

    def _build_sections(self) -> list[tuple[str, pd.DataFrame | tuple[tuple[str, str], ...]]]:
        sections: list[tuple[str, pd.DataFrame | tuple[tuple[str, str], ...]]] = [
            (self.title, tuple(self.facts.items())),
            (self._caption, self.table.iloc[self._printed_indices]),
            ("Smooth and random terms", self.smooths),
            ("Other parameters", self.parameters),
            ("Priors", self.priors),
            ("Expansions", self.expansions),
        ]
        return [
            (heading, body)
            for heading, body in sections
            if len(body) or (heading == self._caption and len(self.table))
        ]

    def __repr__(self) -> str:
        section_texts = []
        for heading, body in self._build_sections():
            text = (
                _format_table(body).to_string()
                if isinstance(body, pd.DataFrame)
                else _format_pairs(body)
            )
            section_texts.append(f"{heading}\n{text}" if len(body) else heading)
        return "\n\n".join([*section_texts, fill(self.verdict, _LINE_WIDTH)])

    def _repr_html_(self) -> str:
        section_texts = []
        for heading, body in self._build_sections():
            if isinstance(body, pd.DataFrame):
                text = _format_table(body).to_html(border=0)
            else:
                format_cell = '<{0} style="text-align: left">{1}</{0}>'.format
                rows = (
                    f"<tr>{format_cell('th', escape(name))}{format_cell('td', escape(value))}</tr>"
                    for name, value in body
                )
                text = f"<table>{''.join(rows)}</table>"
            section_texts.append(f"<p><b>{escape(heading)}</b></p>{text}")
        verdict = escape(self.verdict) if self.converged else f"<b>{escape(self.verdict)}</b>"
        sections = "".join(section_texts)
        # The CSS classes stop MathJax from typesetting a $ in a name.
        return f'<div class="tex2jax_ignore mathjax_ignore">{sections}<p>{verdict}</p></div>'


def _format_table(table: pd.DataFrame) -> pd.DataFrame:
    """Convert the numbers of `table` to strings, and drop the columns that are all NaN."""

    def format_cell(value: float, name: str) -> str:
        if np.isnan(value):
            return ""
        return format(
            value, _COLUMN_FORMATS.get(name, ".0f" if 100 <= abs(value) < 1e6 else "#.3g")
        )

    columns = table.dropna(axis=1, how="all").items()
    cells = {name: [format_cell(value, str(name)) for value in column] for name, column in columns}
    return pd.DataFrame(cells, table.index.rename(None))


def _format_pairs(pairs: tuple[tuple[str, str], ...]) -> str:
    """Format (name, text) `pairs` as two aligned columns, wrapped at `_LINE_WIDTH`."""
    name_width = min(max(len(name) for name, _ in pairs), 30)
    lines = (f"  {name:{name_width}}  {text}" for name, text in pairs)
    indent = " " * (name_width + 4)
    return "\n".join(
        fill(line, _LINE_WIDTH, subsequent_indent=indent, break_on_hyphens=False) for line in lines
    )


def summary(fit: Result, level: float = 0.95) -> Summary:
    """Summarise the data, coefficients, smooth terms, priors and convergence of a fit.

    Parameters
    ----------
    fit : xarray.DataTree
        A fitted model.
    level : float, default 0.95
        The probability of the equal-tailed credible intervals.

    Returns
    -------
    Summary
        A printable result. `.table` is indexed by `coef`, and has `mean`, `sd`, `lower`, `upper`,
        `ratio` (exp of the median; for a factor under a shrinkage prior, relative to its first
        level), `ratio_lower`, `ratio_upper`, `p_positive`, `inclusion` (under
        `nmig`), `r_hat` and `ess`. `.smooths` has the effective degrees of freedom of each smooth
        or random term, and `.parameters` the other variables of `posterior`.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status == 2) ~ log(bili)", bs.datasets.load("pbc"), seed=1)
    >>> bs.summary(fit).table["ratio"].round(1).to_dict()
    {'log(bili)': 2.7}
    """
    view, level = FitView(fit), validate_fraction(level, "level", 0.95)
    try:
        edf = view.effective_df
    except DataError:  # the fit was subsetted to some of its variables
        edf = np.full(len(view.design.smooths), np.nan)
    smooths, table = view.design.smooths, _build_coefficient_table(view, level)
    printed_indices, omission_note = _select_printed_coefficients(view, table)
    return Summary(
        view.backend.title,
        _describe_fit(view),
        view.counts,
        table,
        pd.DataFrame(
            {"edf": edf, "size": [term.weight_count for term in smooths]},
            pd.Index([term.name for term in smooths], name="term"),
        ),
        _build_parameter_table(view, level),
        view.spec.prior_descriptions,
        view.design.expansions,
        view.run.converged,
        view.run.message,
        f"Coefficients, with {view.effect_scale.quantity} ratios and {100 * level:g}% intervals"
        + omission_note,
        printed_indices,
    )


def _select_printed_coefficients(view: FitView, table: pd.DataFrame) -> tuple[IntArray, str]:
    """Return the indices of the rows of `table` to print, and a note on those omitted."""
    if len(table) <= _MAX_PRINTED_COEFFICIENTS:
        return np.arange(len(table)), ""
    indices = np.sort(
        select_leading_coefficients(view, _MAX_PRINTED_COEFFICIENTS, _PRINTED_PENALISED_COUNT).clear
    )
    note = f"; {len(indices)} of {len(table):,} are shown, and all are in .table"
    if build_prior_mask(view, Shrinkage).any():
        note += "\n(a penalised one only if it is among the strongest, beyond Monte Carlo error)"
    return indices, note


def _describe_fit(view: FitView) -> dict[str, str]:
    """Describe the data and the draws, by heading. Headings that do not apply are omitted."""
    design, counts, run = view.design, view.counts, view.run
    counts_by_type = {
        "events": counts.events,
        "right censored": counts.right,
        "left censored": counts.left,
        "interval censored": counts.interval,
    }
    subjects_text = f" of {counts.subjects:,} subjects" * (counts.subjects < counts.rows)
    rows_text = f"{counts.rows:,}" + subjects_text
    rows_text += ": " + ", ".join(
        f"{count:,} {outcome_type}" for outcome_type, count in counts_by_type.items() if count
    )
    missing_text = format_names((f"{name}: {count:,}" for name, count in design.missing_counts), 12)
    follow_up_text = f"{view.follow_up[:, 0].min():g} to {view.follow_up[:, 1].max():g}"
    descriptions = {
        "Formula": design.formula if len(design.formula) < 1000 else f"{design.formula[:997]}...",
        "Rows": rows_text + f"; {counts.late:,} start after time 0" * bool(counts.late),
        "Dropped": f"{design.dropped_row_count:,} row{'s' * (design.dropped_row_count > 1)}, "
        + (f"for missing values ({missing_text})" if missing_text else "with weight 0")
        + " or weight 0" * bool(missing_text and counts.weight),
        "Weights": f"{design.weights_column or 'given'}, with a sum of {counts.weight or 0:,.6g}",
        "Strata": f"{len(design.strata):,}: {format_names(design.strata)}",
        "Time": f"{follow_up_text} {design.time_unit or ''}".strip(),
        "Variance": _describe_variance(view),
        "Draws": f"{view.shape[0]} x {view.shape[1]:,} from the "
        f"{'prior only' if run.prior_only else 'posterior'} "
        f"(warm-up {run.tune:,}, thinning {run.thin}, seed {run.seed})",
    }
    has_sampling_design = design.cluster_columns or counts.weight or counts.subjects < counts.rows
    optional_entries = {
        "Dropped": design.dropped_row_count,
        "Weights": counts.weight,
        "Strata": design.strata,
        "Variance": design.is_robust or (design.is_robust is False and has_sampling_design),
    }
    return {name: text for name, text in descriptions.items() if optional_entries.get(name, True)}


def _describe_variance(view: FitView) -> str:
    cluster_count, columns = view.run.cluster_count, view.design.cluster_columns
    if cluster_count is None:
        return "model-based, from the posterior"
    unit = f"clusters ({format_names(columns)})" if columns else "subjects"
    widening = f", widened as for a t with df={cluster_count - 1}"
    return (
        f"robust (sandwich), from {cluster_count:,} {unit}"
        + widening * (cluster_count < MIN_ASYMPTOTIC_CLUSTER_COUNT)
        + f"; mean design effect {view.run.design_effect:.3g}"
    )


def _append_diagnostics(view: FitView, table: pd.DataFrame, draws: FloatArray) -> pd.DataFrame:
    """Add `r_hat` and `ess` to `table`, whose rows correspond to the columns of `draws`."""
    statistics = compute_convergence_statistics(draws.reshape(*view.shape, draws.shape[1]))
    return table.assign(r_hat=statistics.r_hat, ess=statistics.ess)


def _build_coefficient_table(view: FitView, level: float) -> pd.DataFrame:
    """Build `Summary.table`. A factor level's ratio is relative to its reference level, if any."""
    beta, all_references = view.selected_beta, list[int]()
    for term in view.design.linear:
        all_references += [-1 if j < 0 else j + len(all_references) for j in term.reference_indices]
    reference_indices = np.array(all_references, np.int64)[view.selected_indices]
    reference_columns = pd.Index(view.selected_indices).get_indexer(pd.Index(reference_indices))
    values = np.empty((len(reference_indices), len(_COEFFICIENT_COLUMNS)))
    for block in split_into_blocks(len(values), BLOCK_SIZE // view.draw_count):
        draws = beta[:, block].T.copy()
        values[block, :4] = statistics = summarise_draws(draws, level)
        values[block, 7] = (draws > 0).mean(axis=1)
        if (has_reference := reference_indices[block] >= 0).any():
            draws[has_reference] -= beta[:, reference_columns[block][has_reference]].T
            statistics = summarise_draws(draws, level)
        with np.errstate(over="ignore"):
            values[block, 4:7] = np.exp(np.column_stack([compute_median(draws), statistics[:, 2:]]))
    values[(reference_indices >= 0) & (reference_columns < 0), 4:7] = np.nan
    values[:, 8] = compute_inclusion_probabilities(view)
    index = pd.Index(view.coefficient_labels, name="coef")[view.selected_indices]
    return _append_diagnostics(view, pd.DataFrame(values, index, _COEFFICIENT_COLUMNS), beta)


def _build_parameter_table(view: FitView, level: float) -> pd.DataFrame:
    """Build `Summary.parameters` from the posterior variables other than `beta` and `included`."""
    labels, columns = [], [np.zeros((view.draw_count, 0))]
    for name, variable in view.posterior.data_vars.items():
        if name not in ("beta", "included") and variable.dims[:2] == ("chain", "draw"):
            axes = [variable[dim].to_numpy() for dim in variable.dims[2:]]
            keys = [", ".join(map(str, key)) for key in product(*axes)]
            labels += [f"{name}[{key}]" for key in keys] if axes else [str(name)]
            columns.append(load_values(variable).reshape(view.draw_count, -1))
    draws = np.concatenate(columns, axis=1)
    table = pd.DataFrame(
        summarise_draws(draws.T, level), pd.Index(labels, name="parameter"), STATISTIC_COLUMNS
    )
    return _append_diagnostics(view, table, draws)
