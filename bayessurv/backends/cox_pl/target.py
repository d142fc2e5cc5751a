"""The target of the Cox partial likelihood: episodes sorted into risk sets."""

import numpy as np

from bayessurv.arrays import BoolArray, IntArray
from bayessurv.backends.cox_pl.likelihood import PartialLikelihood, PartialLikelihoodWorkspace
from bayessurv.data.training_data import get_row_weights
from bayessurv.model.compiler import CompiledModel
from bayessurv.model.target import Target
from bayessurv.survival.risk_sets import group_tied_events


def _find_run_bounds(differs_from_next: BoolArray) -> IntArray:
    """Return the start index of each run of equal values, followed by the total length."""
    return np.concatenate(
        [[0], np.flatnonzero(differs_from_next) + 1, [len(differs_from_next) + 1]]
    )


def build_target(compiled: CompiledModel, ties: str) -> Target:
    episodes, training = compiled.episodes, compiled.training
    # No risk set spans two bins of the time-varying coefficients, so each bin is a stratum.
    stratum = training.stratum[episodes.row] * (episodes.bin.max() + 1) + episodes.bin
    order = np.lexsort((episodes.event, -episodes.stop, stratum))
    stratum, stop, event = stratum[order], episodes.stop[order], episodes.event[order]
    weight = get_row_weights(training)[episodes.row[order]]
    stratum_changes = np.diff(stratum) != 0

    event_rows, uses_efron_ties = np.flatnonzero(event), ties == "efron"
    event_weight = weight[event_rows]
    tie_groups = group_tied_events(
        stop[event_rows],
        event_weight,
        uses_efron_ties,
        stratum=stratum[event_rows],
        pairwise_sum=True,
    )
    first_tied_row = event_rows - tie_groups.rank
    tie_size = tie_groups.size[tie_groups.group]

    truncated_rows = np.flatnonzero(~episodes.starts_at_bin_edge[order])
    removal_index = np.zeros(0, np.int64)
    if len(truncated_rows):
        # NumPy orders complex numbers by real and then imaginary part.
        entry_keys = stratum[truncated_rows] - 1j * episodes.start[order[truncated_rows]]
        removal_index = np.searchsorted(stratum - 1j * stop, entry_keys)
        is_in_stratum = np.append(stratum, -1)[removal_index] == stratum[truncated_rows]
        removal_order = np.argsort(removal_index[is_in_stratum], kind="stable")
        truncated_rows = truncated_rows[is_in_stratum][removal_order]
        removal_index = removal_index[is_in_stratum][removal_order]

    likelihood = PartialLikelihood(
        _find_run_bounds(stratum_changes),
        np.zeros(0) if training.weights is None else weight,
        weight * event,
        first_tied_row.astype(np.uint32),
        (first_tied_row + tie_size - 1).astype(np.uint32),
        tie_groups.efron_fraction,
        tie_groups.mean_weight if uses_efron_ties else event_weight,
        truncated_rows.astype(np.uint32),
        removal_index.astype(np.uint32),
        PartialLikelihoodWorkspace(
            np.zeros(len(order)), np.zeros(len(order)), np.zeros(len(first_tied_row))
        ),
    )
    return Target(compiled, likelihood, order, lambda outputs, latent: ({}, {}))
