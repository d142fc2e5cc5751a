"""The predictive accuracy of a fit on the observed outcomes of a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayessurv.analysis.prediction.cause_specific_fits import (
    CauseSpecificFits,
    require_training_rows,
)
from bayessurv.analysis.prediction.cohort import Cohort, SubjectTable, read_subject_table
from bayessurv.analysis.prediction.curves import CurveEvaluator
from bayessurv.analysis.scoring.scorer import RiskPredictions, RiskRanking, Scorer, Scores
from bayessurv.analysis.tables import read_times
from bayessurv.analysis.training_quantities import (
    build_episode_outcome,
    build_posterior_mean_model,
    find_first_and_last_rows,
    thin_to_budget,
    validate_right_censored,
)
from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.column_types import CLUSTER_COLUMN, SUBJECT_COLUMN, WEIGHTS_COLUMN
from bayessurv.data.table import Table
from bayessurv.data.training_data import TrainingData, get_row_weights, get_subject_indices
from bayessurv.design.design import Design, Functions
from bayessurv.design.episodes import split_episodes
from bayessurv.design.row_selection import add_row_option, select_training_rows
from bayessurv.errors import DataError
from bayessurv.limits import require_memory
from bayessurv.model.backend import HAZARD_SCALE
from bayessurv.model.data_features import DataFeature
from bayessurv.storage.groups import Result
from bayessurv.survival.nonparametric import COMPETING, EVENT, Outcome

_DEFAULT_TIME_COUNT = 20
_FIRST_TIME_QUANTILE = 0.05
_LAST_TIME_QUANTILE = 0.9
_ROW_INDEX_COLUMN = "(position)"
_THINNING_BUDGET = 2**26, 400  # maximum of subjects x draws, and minimum number of draws


def score(
    fit: Result | Mapping[Any, Result],
    newdata: Any = None,
    times: Any = None,
    *,
    tau: float | None = None,
    bootstrap: int | None = None,
    select: Any = None,
    cause: Any = None,
    random: str = "fitted",
    id: Any = None,
    weights: Any = None,
    level: float = 0.95,
    seed: int | None = None,
    functions: Functions = None,
) -> Scores:
    """Score the posterior mean survival against the observed outcomes of `newdata`.

    Each row is conditioned on its entry time. The inverse probability of censoring weights (IPCW)
    are estimated from `newdata`. Above about 16,000 subjects, the mean uses evenly spaced draws.

    Parameters
    ----------
    fit : xarray.DataTree or dict
        A fit, or a dict of cause-specific fits together with `cause`.
    newdata : DataFrame or dict, optional
        The covariates and the response. By default, the training rows.
    times : float or array_like, optional
        The evaluation times. By default, 20 times from the 5% quantile of the event times to the
        90% quantile of all times.
    tau : float, optional
        Compute Uno's concordance up to this time, instead of Harrell's.
    bootstrap : int, optional
        The number of bootstrap resamples, for `.intervals` and the limits in `.by_time`. They
        resample the groups of `cluster()` if `newdata` has them, and otherwise the subjects.
        True means 200.
    select : str or DataFrame, optional
        As in `predict`.
    cause : hashable, optional
        With a dict of fits, the cause whose cumulative incidence is scored.
    random : {"fitted", "marginal", "zero"}, default "fitted"
        As in `predict`.
    id, weights : str or array_like, optional
        The subject identifiers and the case weights, as a column name or an array. By default, the
        columns that the fit used, if `newdata` has them.
    level : float, default 0.95
        The confidence level of the bootstrap intervals.
    seed : int, optional
        The seed of the bootstrap.
    functions : dict, optional
        As in `predict`.

    Returns
    -------
    Scores
        `.brier` and `.auc` (by time), `.ibs` (the mean Brier score over the range of `times`),
        `.r2` (relative to Kaplan-Meier), `.concordance`, `.calibration_slope` and
        `.observed_expected` (at the last time).

    Raises
    ------
    DataError
        If `newdata` has no event, or has left or interval censored rows.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> fit = bs.bcoxpl("Surv(time, status == 2) ~ age + log(bili)", pbc[:312], seed=1)
    >>> round(bs.score(fit, pbc[312:], times=[1000, 2000]).concordance, 1)
    0.8
    """
    scorer = Scorer(tau, bootstrap, level, seed)
    scoring_data = ScoringData(
        CauseSpecificFits(fit, select), newdata, cause, random, id, weights, functions
    )
    scoring_data.require_events()
    return scorer(scoring_data.build_predictions(times))


class ScoringData:
    """The rows of a table that have a response and no missing value, as subjects of the fits.

    A subject's start-stop rows form one covariate path, unless events are recurrent. In that case,
    as without `id`, each row is a separate subject. `row_indices` holds the index in the table of
    each subject's first row.
    """

    def __init__(
        self,
        causes: CauseSpecificFits,
        newdata: Any,
        cause: Any = None,
        random: str = "fitted",
        id: Any = None,
        weights: Any = None,
        functions: Functions = None,
        allow_paths: bool = True,
    ) -> None:
        self.causes, self.cause_index, self._uses_groups = (
            causes,
            causes.get_cause_index(cause),
            random == "fitted",
        )
        if newdata is None:
            newdata, id, weights = _build_training_table(causes, id, weights)
        self.functions = functions
        self.table = table = Table(newdata)
        usable_indices, training, status = self._read_rows(
            table, {SUBJECT_COLUMN: id, WEIGHTS_COLUMN: weights}, functions
        )
        self.training, self._subject_index = training, get_subject_indices(training)
        data = table.data.iloc[usable_indices]
        row_outcome = Outcome.from_response(training.response, get_row_weights(training))
        first_rows, last_rows = find_first_and_last_rows(self._subject_index, training.response)
        has_only_terminal_events = np.count_nonzero(status) == np.count_nonzero(status[last_rows])
        view = causes.views[0]
        if (
            allow_paths
            and has_only_terminal_events
            and len(first_rows) < len(usable_indices)
            and view.design.has_entry_times
            and DataFeature.COVARIATE_PATHS in view.backend.accepted_data
        ):
            self._scored_subject_index = self._subject_index
            subject_table = read_subject_table(view, data, id=self._subject_index)
            subject_table = _extend_paths(subject_table)
        else:
            self._scored_subject_index = first_rows = last_rows = np.arange(len(usable_indices))
            subject_table = read_subject_table(view, data)._replace(given=row_outcome.entry.copy())
        self.outcome = Outcome(
            row_outcome.entry[first_rows],
            row_outcome.time[last_rows],
            status[last_rows],
            row_outcome.weight[first_rows],
        )
        self.row_indices = usable_indices[first_rows]
        cluster_index = _read_clusters(table, view.design, usable_indices)
        self._cluster = (self._subject_index if cluster_index is None else cluster_index)[
            first_rows
        ]
        pairs = zip(causes.views, causes.models, strict=True)
        self.cohorts = [
            Cohort(
                cause_view,
                thin_to_budget(model, len(first_rows), *_THINNING_BUDGET),
                subject_table,
                random,
                functions,
            )
            for cause_view, model in pairs
        ]

    def _read_rows(
        self, table: Table, options: Mapping[str, Any], functions: Functions
    ) -> tuple[IntArray, TrainingData, IntArray]:
        """Return the indices of the usable rows, their data under the scored fit, and status."""
        if not len(table):
            raise DataError("newdata has no rows.")
        row_options = {
            column_name: value for column_name, value in options.items() if value is not None
        }
        for column_name, value in row_options.items():
            add_row_option(table, column_name, value)
        designs = [fit.design for fit in self.causes.views]
        usable_indices = np.arange(len(table))
        frames = []
        for design in designs:
            frame = design.read_frame(
                table.data, functions=functions, response=True, groups=self._uses_groups
            )
            extra_columns = {
                column_name: table.get_column(column_name) for column_name in row_options
            } | {_ROW_INDEX_COLUMN: np.arange(len(table))}
            frame = frame.drop(columns=list(row_options), errors="ignore").join(
                pd.DataFrame(extra_columns)
            )
            used_columns = {*design.covariates, *design.groups, SUBJECT_COLUMN, WEIGHTS_COLUMN}
            remaining_rows = (
                frame
                if len(usable_indices) == len(frame)
                else frame.iloc[usable_indices].reset_index(drop=True)
            )
            usable_indices = select_training_rows(
                remaining_rows, used_columns, design.surv, "drop"
            )[0][_ROW_INDEX_COLUMN].to_numpy()
            frames.append(frame)
        data_by_cause = [
            design.build_training_data(frame.iloc[usable_indices].reset_index(drop=True))
            for design, frame in zip(designs, frames, strict=True)
        ]
        scored_data = data_by_cause[self.cause_index or 0]
        has_failed = np.any([cause_data.response.is_exact for cause_data in data_by_cause], axis=0)
        return (
            usable_indices,
            scored_data,
            np.where(scored_data.response.is_exact, EVENT, has_failed * COMPETING),
        )

    def require_events(self) -> None:
        """Raise a `DataError` if there is no event, or any left or interval censoring."""
        validate_right_censored(self.training.response, "Scoring")
        if not (self.outcome.status == EVENT).any():
            raise DataError(
                f"None of the {len(self.row_indices):,} subjects has an event to score."
            )

    def compute_default_times(self) -> FloatArray:
        return build_default_times(
            self.outcome, min(cohort.follow_up_end.min() for cohort in self.cohorts)
        )

    def predict_risk(self, times: FloatArray) -> FloatArray:
        """Predict the posterior mean event probability since entry, as (subjects, times)."""
        shape = len(self.row_indices), len(times)
        operation = f"Scoring {shape[0]:,} subjects at {shape[1]:,} times"
        require_memory(160.0 * shape[0] * shape[1], operation, "Use fewer times.")
        evaluator = CurveEvaluator(self.cohorts, "survival", times, self.cause_index)
        evaluator.check_time_range()
        risk = 1 - evaluator.compute_means()
        return np.where(times < self.outcome.entry[:, None], 0.0, _round_to_preserve_ties(risk))

    def build_predictions(self, times: Any) -> RiskPredictions:
        """Predict the risks at `times`, or at the default times, and rank the subjects."""
        view = self.causes.views[0]
        if times is None:
            times = self.compute_default_times()
        times = np.unique(read_times(times, time_unit=view.design.time_unit))
        risk = self.predict_risk(times)
        is_proportional = view.effect_scale == HAZARD_SCALE and self.cause_index is None
        ranking = (
            self.rank_by_predictor()
            if self.cause_index is None
            else self._rank_by_incidence(times, risk)
        )
        return RiskPredictions(self.outcome, self._cluster, times, risk, ranking, is_proportional)

    def rank_by_predictor(self) -> RiskRanking:
        """Rank the episodes by the posterior mean linear predictor, signed to rise with risk."""
        view, training = self.causes.views[0], self.training
        episodes = split_episodes(view.design, training.response)
        predictor = build_posterior_mean_model(self.causes.models[0]).build_predictor(
            training.frame, self._uses_groups
        )
        eta = _round_to_preserve_ties(
            predictor.compute_episode_eta(episodes.row, episodes.bin)[:, 0]
        )
        return RiskRanking(
            build_episode_outcome(training, episodes),
            self._scored_subject_index[episodes.row],
            view.effect_scale.risk_sign * eta,
            training.stratum[episodes.row],
        )

    def _rank_by_incidence(self, times: FloatArray, risk: FloatArray) -> RiskRanking:
        """Rank the subjects by cumulative incidence at the last time, from a common origin.

        No single linear predictor orders cumulative incidences.
        """
        entry = self.outcome.entry
        time_index = np.flatnonzero(~np.isnan(risk).any(axis=0)).max(initial=0)
        incidence = risk[:, time_index]
        if (entry != entry[0]).any():
            origin = max(
                entry.min(), *(cohort.follow_up_start.max() or -np.inf for cohort in self.cohorts)
            )
            cohorts = [cohort.condition_on_survival(origin) for cohort in self.cohorts]
            incidence = CurveEvaluator(
                cohorts, "incidence", times[time_index : time_index + 1], self.cause_index
            ).compute_means()[:, 0]
        subject_indices = np.arange(len(entry))
        return RiskRanking(
            self.outcome,
            subject_indices,
            _round_to_preserve_ties(incidence),
            np.zeros_like(subject_indices),
        )


def _read_clusters(table: Table, design: Design, rows: IntArray) -> IntArray | None:
    """Return the cluster index of `rows`, or None if `table` lacks the columns of `cluster()`."""
    names = [CLUSTER_COLUMN] if CLUSTER_COLUMN in table else list(design.cluster_columns)
    if not design.cluster_columns or not all(name in table for name in names):
        return None
    groups = table.build_frame(names).iloc[rows].groupby(names, dropna=False, observed=True)
    return np.asarray(groups.ngroup(), np.int64)


def build_default_times(outcome: Outcome, horizon: float) -> FloatArray:
    """Build evenly spaced times, up to `horizon`, with enough events and subjects at risk."""
    end_time = min(float(np.quantile(outcome.time, _LAST_TIME_QUANTILE)), horizon)
    start_time = float(np.quantile(outcome.time[outcome.status == EVENT], _FIRST_TIME_QUANTILE))
    return np.unique(np.linspace(min(start_time, end_time), end_time, _DEFAULT_TIME_COUNT))


def _round_to_preserve_ties(values: FloatArray) -> FloatArray:
    """Round `values` to 36 bits, since equal rows can differ slightly after a matrix product."""
    mantissa, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.round(mantissa * 2**36) / 2**36, exponent))


def _extend_paths(subject_table: SubjectTable) -> SubjectTable:
    """Extend each covariate path to infinity.

    Every path ends with its follow-up, which must not trigger the warning about short paths.
    """
    is_last_row = np.diff(subject_table.subject_index, append=-1) != 0
    return subject_table._replace(stop=np.where(is_last_row, np.inf, subject_table.stop))


def _build_training_table(
    causes: CauseSpecificFits, id: Any, weights: Any
) -> tuple[pd.DataFrame, Any, Any]:
    """Return the training rows of all fits, with `id` and `weights` defaulting to the fit's."""
    require_training_rows(causes.views)
    training = causes.views[0].training
    rows = pd.concat([view.training.frame for view in causes.views], axis=1)
    rows = rows.loc[:, ~rows.columns.duplicated()].set_axis(training.row_labels)
    return (
        rows,
        training.subject if id is None else id,
        training.weights if weights is None else weights,
    )
