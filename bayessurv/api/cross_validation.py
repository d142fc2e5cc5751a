"""K-fold cross-validation of predictive performance."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayessurv.analysis.prediction.cause_specific_fits import CauseSpecificFits
from bayessurv.analysis.prediction.cohort import RANDOM_EFFECT_MODES
from bayessurv.analysis.scoring.score import ScoringData, build_default_times
from bayessurv.analysis.scoring.scorer import RiskPredictions, RiskRanking, Scorer, Scores
from bayessurv.analysis.summary.selection import SELECTION_RULES
from bayessurv.analysis.tables import build_tidy_table, read_times, validate_choice
from bayessurv.analysis.training_quantities import validate_right_censored
from bayessurv.api.folds import assign_balanced_folds, encode_fold_labels
from bayessurv.api.refits import Fitter, Refitter, collect_formula_names, run_tasks
from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.data.column_types import ROW_COLUMN, format_names
from bayessurv.data.table import Table
from bayessurv.data.training_data import (
    TrainingData,
    get_cluster_indices,
    get_row_weights,
    get_subject_indices,
)
from bayessurv.data.variables import Variable
from bayessurv.design.design import Design
from bayessurv.errors import DataError, warn
from bayessurv.parallel import use_threads
from bayessurv.survival.nonparametric import Outcome
from bayessurv.terms.base import SmoothTerm

_MIN_SUBJECTS_PER_FOLD = 10  # with fewer on average, concordance pairs span folds


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Scores):
    """The result of `cross_validate`: the attributes of the result of `score`, and two more.

    Attributes
    ----------
    predictions : pandas.DataFrame
        Out-of-fold predictions, with the columns `row`, `time`, `mean` (the posterior mean survival
        probability) and `fold`.
    converged : bool
        Whether the fits of all folds converged.
    """

    predictions: pd.DataFrame
    converged: bool


def cross_validate(
    fitter: Fitter,
    formula: str,
    data: Any,
    folds: Any = 5,
    times: Any = None,
    *,
    select: str | None = None,
    tau: float | None = None,
    bootstrap: int | None = None,
    random: str = "fitted",
    level: float = 0.95,
    **options: Any,
) -> CrossValidation:
    """Estimate out-of-sample predictive performance by K-fold cross-validation.

    The model is fitted without each fold in turn, and its predictions for the held-out rows are
    scored. Scaling, knots and `select` are recomputed in each fold.

    Parameters
    ----------
    fitter : callable
        A fitting function, such as `bcoxpl`.
    formula : str
        The model formula.
    data : data frame
        The data, as for `fitter`.
    folds : int, str or array_like, default 5
        The number of folds, which are stratified by event status and keep the rows of each `id`
        and `cluster()` together; or a column name or an array with each row's fold label.
    times : array_like, optional
        The evaluation times. By default as in `score`, but within the follow-up of every stratum in
        every training set.
    select : {"cri", "std", "ind"}, optional
        The variable selection rule, as in `predict`.
    tau : float, optional
        Compute Uno's concordance up to this time instead of Harrell's.
    bootstrap : int, optional
        The number of bootstrap resamples of the clusters or subjects, as in `score`.
    random : {"fitted", "marginal", "zero"}, default "fitted"
        The treatment of random effects, as in `predict`.
    level : float, default 0.95
        The level of the bootstrap intervals.
    **options
        Passed to `fitter`. `seed` also determines the folds, and `executor` receives one task per
        fold.

    Returns
    -------
    CrossValidation
        The attributes of the result of `score`, with `converged` and `predictions`: a table of
        `row`, `time`, the `mean` survival probability and the `fold`.

    Raises
    ------
    DataError
        If the response is left or interval censored, the fold labels are invalid, or no row can be
        scored.

    Warns
    -----
    DataWarning
        If a factor level occurs in only one fold. Its rows are not scored.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> cv = bs.cross_validate(bs.bcoxpl, "Surv(time, status == 2) ~ age + log(bili)", pbc, seed=1)
    >>> round(cv.concordance, 1)
    0.8
    """
    table = Table(data)
    refitter = Refitter(fitter, formula, table, options)
    scorer = Scorer(tau, bootstrap, level, refitter.seed)
    validate_choice(random, "random", RANDOM_EFFECT_MODES)
    if select is not None:
        validate_choice(select, "select", SELECTION_RULES)
    cv_data = _CrossValidationData(refitter, table, folds, select, random)
    times = (
        cv_data.compute_default_times()
        if times is None
        else read_times(times, time_unit=cv_data.time_unit)
    )
    times = np.unique(times)
    task_arguments = [(cv_data, k, times) for k in range(len(cv_data.fold_labels))]
    results = run_tasks(_run_fold, task_arguments, options.get("executor"))
    unseen_factors = list(dict.fromkeys(name for fold in results for name in fold.unseen_factors))
    if unseen_factors:
        warn(
            f"Some levels of {format_names(unseen_factors)} occur in one fold only, so no fit can "
            "predict their rows, which are not scored. Merge rare levels."
        )
    fold_predictions = [result.predictions for result in results if result.predictions is not None]
    if not fold_predictions:
        raise DataError(
            f"No row can be scored: each fold has its own levels of {format_names(unseen_factors)}."
        )
    rows = np.concatenate([result.rows for result in results])
    risk_predictions = _pool_predictions(fold_predictions)
    order = np.argsort(rows)
    axes = {"row": cv_data.row_labels[rows[order]], "time": times}
    predictions = build_tidy_table(axes, 1 - risk_predictions.risk[order], ["mean"])
    predictions["fold"] = cv_data.fold_labels[
        np.repeat(cv_data.fold_index[rows[order]], len(times))
    ]
    converged = all(result.converged for result in results)
    return CrossValidation(
        **vars(scorer(risk_predictions)), predictions=predictions, converged=converged
    )


class _CrossValidationData:
    """The usable rows of the untransformed data, and their fold assignment."""

    def __init__(
        self, refitter: Refitter, table: Table, folds: Any, select: str | None, random: str
    ) -> None:
        data, row_folds = table.data, None
        if isinstance(folds, str):
            row_folds = data.iloc[:, table.get_column_index(folds)]
            if ("name", folds) not in collect_formula_names(refitter.formula):
                is_option_column = folds in [
                    value for value in refitter.options.values() if isinstance(value, str)
                ]
                # Drop the fold column, which `.` would otherwise select as a covariate.
                data = data if is_option_column else data.loc[:, table.names != folds]
        elif np.ndim(folds):
            table.add_column("folds", folds)
            is_series = isinstance(folds, pd.Series)
            row_folds = pd.Series(table.get_column("folds") if is_series else list(folds))
        row_keys = pd.Index(table.build_frame([])[ROW_COLUMN].to_numpy())
        if not row_keys.is_unique:
            data = data.reset_index(drop=True)
            row_keys = pd.Index(np.arange(len(data), dtype=float))
        design, training = refitter.build_full_design(data)
        validate_right_censored(training.response, "Cross-validation")
        usable_rows = row_keys.get_indexer(pd.Index(training.frame[ROW_COLUMN].to_numpy()))
        scope_variables = [
            name
            for name in (
                *design.input_columns,
                *design.surv.columns,
                *design.get_source_columns(design.cluster_columns),
            )
            if name not in table
        ]
        self.data = data.iloc[usable_rows].assign(
            **{name: training.frame[name].array for name in scope_variables}
        )
        self.row_labels = table.data.index.to_flat_index()[usable_rows]
        self.time_unit = design.time_unit
        if row_folds is None:
            self.fold_index = assign_balanced_folds(training, folds, refitter.seed)
            self.fold_labels: pd.Index[Any] = pd.RangeIndex(folds)
        else:
            self.fold_index, self.fold_labels = encode_fold_labels(
                training, row_folds.iloc[usable_rows]
            )
        self.refitter, self.select, self.random = refitter, select, random
        self.strata = design.strata
        self.training: TrainingData = training._replace(frame=pd.DataFrame())

    def compute_default_times(self) -> FloatArray:
        """Return evaluation times within the follow-up of every stratum in every training set."""
        response, stratum = self.training.response, self.training.stratum
        last_times = pd.Series(response.last_time).groupby([stratum, self.fold_index]).max()
        # Without the fold that has a stratum's last time, follow-up ends at the second largest.
        max_time = last_times.sort_values(ascending=False).groupby(level=0).head(2).min()
        return build_default_times(
            Outcome.from_response(response, get_row_weights(self.training)), float(max_time)
        )

    def build_row_options(self, rows: BoolArray | IntArray) -> dict[str, Any]:
        """Return `id` and `weights` of `rows`. A column name is kept, so that `.` excludes it."""
        arrays = {"id": self.training.subject, "weights": self.training.weights}
        return {
            name: option if isinstance(option := self.refitter.options[name], str) else values[rows]
            for name, values in arrays.items()
            if values is not None
        }


class _FoldResult(NamedTuple):
    rows: IntArray
    predictions: RiskPredictions | None
    unseen_factors: list[str]
    converged: bool


def _run_fold(cv_data: _CrossValidationData, fold_index: int, times: FloatArray) -> _FoldResult:
    refitter, is_training = cv_data.refitter, cv_data.fold_index != fold_index
    try:
        fit = refitter.run_fit(
            fold_index,
            refitter.formula_text,
            cv_data.data[is_training],
            **cv_data.build_row_options(is_training),
        )
    except DataError as error:
        raise DataError(
            f"In the fit without fold {cv_data.fold_labels[fold_index]}: {error}"
        ) from None
    causes, rows = CauseSpecificFits(fit, cv_data.select), np.flatnonzero(~is_training)
    design, converged = causes.views[0].design, causes.views[0].run.converged
    subject_index = get_subject_indices(cv_data.training)
    unseen_masks = _find_unseen_levels(design, cv_data.data.iloc[rows])
    for is_unseen in unseen_masks.values():
        rows = np.where(
            np.isin(subject_index[~is_training], subject_index[~is_training][is_unseen]), -1, rows
        )
    if not len(rows := rows[rows >= 0]):
        return _FoldResult(rows, None, list(unseen_masks), converged)
    scoring_data = ScoringData(
        causes, cv_data.data.iloc[rows], None, cv_data.random, **cv_data.build_row_options(rows)
    )
    with use_threads(refitter.options.get("cores")):
        risk_predictions = scoring_data.build_predictions(times)
        rows = rows[scoring_data.row_indices]
    stratum_index = pd.Index(cv_data.strata).get_indexer(pd.Index(design.strata))
    ranking = risk_predictions.ranking._replace(
        stratum=np.append(stratum_index, 0)[risk_predictions.ranking.stratum]
    )
    cluster_index = get_cluster_indices(cv_data.training)
    risk_predictions = risk_predictions._replace(cluster=cluster_index[rows], ranking=ranking)
    return _FoldResult(rows, risk_predictions, list(unseen_masks), converged)


def _find_unseen_levels(design: Design, data: pd.DataFrame) -> dict[str, BoolArray]:
    """Return a mask of the rows with a level unknown to `design`, for each factor that has any."""
    factors = list(_iterate_factors((design.linear, design.smooths, design.stratum_variable)))
    if not factors:
        return {}
    frame = design.read_frame(data)
    unseen_masks = {
        variable.label: variable.find_level_indices(variable.evaluate_as_factor(frame)) < 0
        for variable in factors
    }
    return {label: mask for label, mask in unseen_masks.items() if mask.any()}


def _iterate_factors(item: Any) -> Iterator[Variable]:
    """Yield the categorical variables in `item`, recursing through terms, records and tuples."""
    if isinstance(item, Variable):
        yield from [item] if item.levels is not None else []
    elif isinstance(item, SmoothTerm):
        yield from item.fixed_level_factors
    elif is_dataclass(item):
        yield from _iterate_factors(tuple(getattr(item, field.name) for field in fields(item)))
    elif isinstance(item, tuple):
        for element in item:
            yield from () if isinstance(element, str | int | float) else _iterate_factors(element)


def _pool_predictions(fold_predictions: list[RiskPredictions]) -> RiskPredictions:
    """Concatenate the predictions of the folds.

    Each fit has its own predictor, so subjects are ranked only within their fold, unless the folds
    average fewer than `_MIN_SUBJECTS_PER_FOLD` subjects.
    """
    sizes = np.array([len(fold.risk) for fold in fold_predictions])
    rankings, offsets = [fold.ranking for fold in fold_predictions], np.cumsum(sizes) - sizes
    stratum_count = max(int(ranking.stratum.max()) for ranking in rankings) + 1
    stratum_offset = stratum_count if sizes.mean() >= _MIN_SUBJECTS_PER_FOLD else 0

    def concatenate_outcomes(outcomes: list[Outcome]) -> Outcome:
        return Outcome._make(map(np.concatenate, zip(*outcomes, strict=True)))

    ranking = RiskRanking(
        concatenate_outcomes([ranking.outcome for ranking in rankings]),
        np.concatenate(
            [
                fold_ranking.subject_index + offset
                for fold_ranking, offset in zip(rankings, offsets, strict=True)
            ]
        ),
        np.concatenate([ranking.risk_score for ranking in rankings]),
        np.concatenate(
            [ranking.stratum + k * stratum_offset for k, ranking in enumerate(rankings)]
        ),
    )
    return fold_predictions[0]._replace(
        outcome=concatenate_outcomes([fold.outcome for fold in fold_predictions]),
        cluster=np.concatenate([fold.cluster for fold in fold_predictions]),
        risk=np.concatenate([fold.risk for fold in fold_predictions]),
        ranking=ranking,
    )
