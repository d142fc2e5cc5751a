"""The log-likelihood of each subject in each draw, on the time scale."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray, IntArray, build_indicator_matrix, expand_ranges
from bayessurv.data.response import Response
from bayessurv.data.training_data import get_row_weights, get_subject_indices
from bayessurv.design.episodes import Episodes
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.parallel import map_in_threads
from bayessurv.survival.distribution import BLOCK_SIZE, SurvivalDistribution, compute_saturating_exp
from bayessurv.survival.proportional_hazards import ProportionalHazardsDistribution


class _SubjectBlock(NamedTuple):
    """Consecutive subjects and their rows, with each row's subject in the block and weight."""

    subjects: slice
    rows: IntArray
    subject: IntArray
    weight: FloatArray


def compute_pointwise_log_likelihood(model: PosteriorModel) -> FloatArray:
    """Return the weighted (subjects, draws) log-likelihood."""
    subject_blocks = _partition_subjects(model)
    if len(subject_blocks) == 1:
        return _compute_block_log_likelihood(model, subject_blocks[0])
    values = np.empty((subject_blocks[-1].subjects.stop, model.draw_count))

    def fill_block(block: _SubjectBlock) -> None:
        values[block.subjects] = _compute_block_log_likelihood(model, block)

    map_in_threads(fill_block, subject_blocks)
    return values


def reduce_pointwise_log_likelihood(
    model: PosteriorModel, reduce: Callable[[FloatArray], FloatArray]
) -> FloatArray:
    """Apply `reduce` to the pointwise log-likelihood, one block of subjects at a time.

    `reduce` must preserve the first axis, which indexes subjects.
    """
    return np.concatenate(
        map_in_threads(
            lambda block: reduce(_compute_block_log_likelihood(model, block)),
            _partition_subjects(model),
        )
    )


def _partition_subjects(model: PosteriorModel) -> list[_SubjectBlock]:
    subject = get_subject_indices(model.get_training_data())
    weight = get_row_weights(model.get_training_data())
    order = np.argsort(subject, kind="stable")
    subject_starts = np.searchsorted(subject[order], np.arange(subject.max() + 2))
    block_size = max(model.distribution.block_size, 2 * BLOCK_SIZE) // model.draw_count
    cumulative_episodes = np.cumsum(np.bincount(subject[model.episodes.row]))
    boundaries = np.flatnonzero(
        np.diff((cumulative_episodes - 1) // max(block_size, 1), prepend=-1, append=-1)
    )
    subject_blocks = []
    for start, stop in pairwise(boundaries.tolist()):
        rows = order[subject_starts[start] : subject_starts[stop]]
        subject_blocks.append(
            _SubjectBlock(slice(start, stop), rows, subject[rows] - start, weight[rows])
        )
    return subject_blocks


def _compute_block_log_likelihood(model: PosteriorModel, block: _SubjectBlock) -> FloatArray:
    if model.bin_edges is None:
        values = compute_training_log_likelihood(
            model, model.training_predictor.compute_eta(block.rows), block.rows
        )
    else:
        values = _compute_time_varying_log_likelihood(model, block.rows)
    if model.get_training_data().weights is not None:
        values[block.weight == 0] = 0.0
        values *= block.weight[:, None]
    subject_count = block.subjects.stop - block.subjects.start
    return (
        values
        if len(values) == subject_count
        else np.asarray(build_indicator_matrix(block.subject, subject_count) @ values)
    )


def compute_training_log_likelihood(
    model: PosteriorModel, eta: FloatArray, rows: IntArray
) -> FloatArray:
    """Return the (rows, draws) log-likelihood of training `rows` with time-constant `eta`.

    The distribution's specialised log-likelihood is used if it has one.
    """
    training, distribution = model.get_training_data(), model.distribution
    stratum, response = training.stratum[rows], training.response.select_rows(rows)
    specialised = distribution.compute_training_log_likelihood(eta, stratum, rows)
    return (
        compute_time_constant_log_likelihood(distribution, eta, stratum, response)
        if specialised is None
        else specialised
    )


def compute_time_constant_log_likelihood(
    distribution: SurvivalDistribution, eta: FloatArray, stratum: IntArray, response: Response
) -> FloatArray:
    """Return the (rows, draws) log-likelihood of rows with a time-constant predictor.

    `eta` may be overwritten.
    """

    def compute_cumulative_hazard(rows: IntArray, time: FloatArray) -> FloatArray:
        return distribution.compute_cumulative_hazard(eta[rows], stratum[rows], time[rows, None])[
            :, 0
        ]

    interval_rows = np.flatnonzero(response.is_left_or_interval_censored)
    truncated_rows = np.flatnonzero(response.entry)
    corrections = (
        [(truncated_rows, compute_cumulative_hazard(truncated_rows, response.entry))]
        if len(truncated_rows)
        else []
    )
    if len(interval_rows):
        interval_hazard = compute_cumulative_hazard(
            interval_rows, response.upper
        ) - compute_cumulative_hazard(interval_rows, response.lower)
        corrections.append((interval_rows, _compute_log_event_probability(interval_hazard)))
    values = distribution.compute_pointwise_log_likelihood(
        eta, stratum, response.lower, response.is_exact
    )
    for rows, correction in corrections:
        values[rows] += correction
    return values


def _compute_time_varying_log_likelihood(model: PosteriorModel, rows: IntArray) -> FloatArray:
    distribution, episodes = model.distribution, model.episodes
    response = model.get_training_data().response.select_rows(rows)
    assert isinstance(distribution, ProportionalHazardsDistribution)
    row_positions, episode_indices = expand_ranges(*np.searchsorted(episodes.row, [rows, rows + 1]))
    row, bins, start, stop, event, _ = Episodes._make(
        column[episode_indices] for column in episodes
    )
    eta = model.training_predictor.compute_episode_eta(row, bins)
    stratum = model.get_training_data().stratum[row]
    relative_hazard = compute_saturating_exp(eta)
    lower = np.clip(response.lower[row_positions], start, stop)

    def integrate_hazard(start_time: FloatArray, stop_time: FloatArray) -> FloatArray:
        exposure = relative_hazard * (
            distribution.compute_row_baselines(stratum, stop_time)
            - distribution.compute_row_baselines(stratum, start_time)
        )
        return np.asarray(build_indicator_matrix(row_positions, len(rows)) @ exposure)

    values = -integrate_hazard(start, lower)
    if event.any():
        values[row_positions[event]] += eta[event] + distribution.compute_row_baselines(
            stratum[event], stop[event], True
        )
    if (is_interval := response.is_left_or_interval_censored).any():
        values[is_interval] += _compute_log_event_probability(
            integrate_hazard(lower, stop)[is_interval]
        )
    return values


def _compute_log_event_probability(cumulative_hazard: FloatArray) -> FloatArray:
    """Return log(1 - exp(-cumulative_hazard)), the log probability of an event."""
    return np.log(-np.expm1(-np.maximum(cumulative_hazard, 1e-300)))
