"""Splitting of rows into episodes, on each of which the linear predictor is constant."""

from typing import NamedTuple

import numpy as np

from bayessurv.arrays import BoolArray, FloatArray, IntArray
from bayessurv.data.response import Response
from bayessurv.design.design import Design
from bayessurv.limits import require_memory
from bayessurv.terms.base import TimeVaryingTerm


class Episodes(NamedTuple):
    """Episode i is the interval (start, stop] of a row within one bin of the `tv()` coefficients.

    `event` marks the episodes that end in an exact event, and `starts_at_bin_edge` those that start
    at the lower edge of their bin.
    """

    row: IntArray
    bin: IntArray
    start: FloatArray
    stop: FloatArray
    event: BoolArray
    starts_at_bin_edge: BoolArray


def split_episodes(design: Design, response: Response) -> Episodes:
    """Split each row at the bin edges. Without time-varying coefficients, a row is one episode."""
    row_indices, stop = np.arange(len(response.entry)), response.last_time
    time_varying_terms = [term for term in design.smooths if isinstance(term, TimeVaryingTerm)]
    if not time_varying_terms:
        bins = np.broadcast_to(np.int64(0), row_indices.shape)
        return Episodes(
            row_indices, bins, response.entry, stop, response.is_exact, response.entry == 0
        )
    inner_edges = np.array(time_varying_terms[0].bin_edges)
    last_bin = np.searchsorted(inner_edges, stop)
    first_bin = np.where(
        response.entry > 0, np.searchsorted(inner_edges, response.entry, "right"), 0
    )
    episode_counts = last_bin - first_bin + 1
    column_count = sum(len(term.labels) for term in design.linear) + 8 * len(design.smooths) + 24
    require_memory(
        12.0 * episode_counts.sum() * column_count,
        "Splitting the rows for tv()",
        "Use fewer rows or columns.",
    )
    episode_rows = np.repeat(row_indices, episode_counts)
    bins = (
        np.arange(len(episode_rows))
        - (np.cumsum(episode_counts) - episode_counts - first_bin)[episode_rows]
    )
    bin_edges = np.concatenate([[0.0], inner_edges, [np.inf]])
    return Episodes(
        episode_rows,
        bins,
        np.maximum(bin_edges[bins], response.entry[episode_rows]),
        np.minimum(bin_edges[bins + 1], stop[episode_rows]),
        response.is_exact[episode_rows] & (bins == last_bin[episode_rows]),
        response.entry[episode_rows] <= bin_edges[bins],
    )
