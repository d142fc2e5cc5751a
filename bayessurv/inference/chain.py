"""The packed target and the state of one chain, as arrays that can be sent to executors."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bayessurv.arrays import FloatArray, IntArray, allocate_aligned_zeros, split_into_blocks
from bayessurv.inference.layout_packing import pack_layout
from bayessurv.inference.prior_packing import pack_priors
from bayessurv.model.target import Target
from bayessurv.parallel import get_thread_count, map_in_threads
from bayessurv.sampler import engine
from bayessurv.sampler.engine import STATISTIC_NAMES, Trace
from bayessurv.sampler.likelihood import Likelihood
from bayessurv.sampler.linear_map import PANEL_HEIGHT, TAIL_PADDING, Layout
from bayessurv.sampler.variance_updates import (
    HORSESHOE,
    SPIKE_AND_SLAB,
    PackedPriors,
    VarianceState,
)
from bayessurv.sampler.whitening import WhitenedState
from bayessurv.sampler.workspace import SamplerWorkspace

_INITIAL_STEP_SIZE = 0.5
_MAX_STORED_LOCAL_VARIANCES = 100
# The minimum amortises the overhead of a thread. The maximum bounds the latency of Ctrl-C.
_TASK_NANOSECONDS_RANGE = 10**6, 10**8


class _WorkspacePool(list[tuple[SamplerWorkspace, Any]]):
    """Workspaces that no thread is using. The pool is pickled as empty."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _WorkspacePool, ()


class PackedTarget(NamedTuple):
    """The data that all chains share. If `uses_likelihood` is false, they sample the prior."""

    likelihood: Likelihood
    layout: Layout
    priors: PackedPriors
    mode_switching_terms: IntArray
    uses_likelihood: bool
    latent_width: int
    latent_cost: int
    local_variance_count: int  # the number of linear coefficients whose prior variances are stored
    workspace_pool: _WorkspacePool

    @property
    def coefficient_count(self) -> int:
        return len(self.priors.fixed_precision)

    @property
    def gradient_cost(self) -> int:
        """The estimated nanoseconds per gradient. Run lengths use it in place of measured time."""
        layout = self.layout
        dense_cost = (len(layout.values) - TAIL_PADDING) // 8
        likelihood_cost = 8 * len(layout.offset) + self.latent_cost
        return (
            1000
            + dense_cost
            + 2 * len(layout.sparse_values)
            + likelihood_cost
            + 5 * self.coefficient_count
        )


class ChainState(NamedTuple):
    """The state of one chain. `work` is the likelihood's `work` if it has latent variables.

    `moments` holds the count, sum and sum of squares of the position during warm-up.
    """

    work: tuple[object, ...]
    point: FloatArray
    momentum: FloatArray
    tuning: FloatArray
    variances: VarianceState
    moments: FloatArray
    rng: Generator

    @property
    def theta(self) -> FloatArray:
        return self.point[len(self.point) - len(self.momentum) + len(self.variances.log_scale) :]


def pack_target(target: Target, uses_likelihood: bool = True) -> PackedTarget:
    """Pack the design and the priors of `target` into the arrays that the engine reads."""
    priors = pack_priors(target.compiled.coefficients)
    mode_switching_terms = np.flatnonzero(
        np.isin(priors.terms["mixing"], (SPIKE_AND_SLAB, HORSESHOE))
    )
    layout = pack_layout(target.compiled, target.episode_order)
    linear_count = len(target.compiled.spec.primary_predictor.centres)
    penalties = target.compiled.coefficients.penalties
    stores_local_variances = linear_count <= _MAX_STORED_LOCAL_VARIANCES and any(
        penalty.coefficient_slice.start < linear_count for penalty in penalties
    )
    sizes = target.latent_width, target.latent_cost, linear_count * stores_local_variances
    return PackedTarget(
        target.likelihood,
        layout,
        priors,
        mode_switching_terms,
        uses_likelihood,
        *sizes,
        _WorkspacePool(),
    )


def _create_workspace(packed_target: PackedTarget) -> SamplerWorkspace:
    point_size = len(packed_target.layout.offset) + packed_target.coefficient_count
    term_count = len(packed_target.priors.terms)
    buffer_size = PANEL_HEIGHT + packed_target.coefficient_count + 8
    return SamplerWorkspace(
        allocate_aligned_zeros(point_size),
        allocate_aligned_zeros(point_size),
        allocate_aligned_zeros(point_size + term_count),
        allocate_aligned_zeros(point_size * bool(len(packed_target.mode_switching_terms))),
        allocate_aligned_zeros(packed_target.coefficient_count + term_count),
        allocate_aligned_zeros(packed_target.coefficient_count + term_count),
        allocate_aligned_zeros(buffer_size),
        allocate_aligned_zeros(buffer_size, np.float32),
        np.array([np.log(_INITIAL_STEP_SIZE), 0.0, 0.0]),
    )


@contextmanager
def borrow_workspace(
    packed_target: PackedTarget, latent_state: tuple[object, ...] = ()
) -> Iterator[tuple[SamplerWorkspace, Likelihood]]:
    """Yield a workspace and a likelihood for one thread, which uses `latent_state` if not empty.

    The arrays are pooled, because the allocator retains freed memory per thread.
    """
    try:
        workspace, work = packed_target.workspace_pool.pop()
    except IndexError:
        workspace, work = _create_workspace(packed_target)._replace(point=np.zeros(0)), None
    if work is None or packed_target.latent_width:
        work = latent_state or copy.deepcopy(packed_target.likelihood.work)
    yield workspace, packed_target.likelihood._replace(work=work)
    packed_target.workspace_pool.append((workspace, work))


def create_whitened_state(packed_target: PackedTarget, dense_count: int) -> WhitenedState:
    size, term_count = packed_target.coefficient_count, len(packed_target.priors.terms)
    whitened = WhitenedState._make(
        map(
            allocate_aligned_zeros,
            (size + term_count, term_count, size, size, dense_count**2, dense_count, size),
        )
    )
    return whitened._replace(
        cholesky_factor=whitened.cholesky_factor.reshape(dense_count, dense_count)
    )


def create_chain(
    packed_target: PackedTarget, variances: VarianceState, rng: Generator
) -> ChainState:
    work = copy.deepcopy(packed_target.likelihood.work) if packed_target.latent_width else ()
    variances = copy.deepcopy(variances)
    workspace = _create_workspace(packed_target)
    moments = np.zeros((3, len(workspace.momentum)))
    return ChainState(
        work, workspace.point, workspace.momentum, workspace.tuning, variances, moments, rng
    )


def _compute_trace_widths(packed_target: PackedTarget) -> tuple[int, ...]:
    """Return the column count of each field of `Trace`."""
    terms = packed_target.priors.terms
    indicator_count = int((terms["stop"] - terms["start"])[terms["mixing"] == SPIKE_AND_SLAB].sum())
    trailing_widths = (
        len(STATISTIC_NAMES),
        packed_target.latent_width,
        packed_target.local_variance_count,
    )
    return (
        packed_target.coefficient_count,
        len(terms),
        len(terms),
        indicator_count,
        *trailing_widths,
    )


def create_trace(packed_target: PackedTarget, chain_count: int, draw_count: int) -> Trace:
    """Allocate a trace whose arrays have the shape (chain_count, draw_count, width)."""
    arrays = (
        np.zeros((chain_count, draw_count, width), np.int8 if name == "included" else float)
        for name, width in zip(Trace._fields, _compute_trace_widths(packed_target), strict=True)
    )
    return Trace._make(arrays)


def evaluate_likelihood(
    packed_target: PackedTarget, thetas: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the log-likelihood and its gradient at each row of `thetas`, using several threads."""

    def evaluate_batch(rows: slice) -> tuple[FloatArray, FloatArray]:
        with borrow_workspace(packed_target) as (workspace, likelihood):
            return evaluate_in_workspace(
                workspace, packed_target._replace(likelihood=likelihood), thetas[rows]
            )

    min_batch_size, max_batch_size = (
        nanoseconds // packed_target.gradient_cost for nanoseconds in _TASK_NANOSECONDS_RANGE
    )
    batch_size = max(min(-(-len(thetas) // get_thread_count()), max_batch_size), min_batch_size)
    log_likelihoods, gradients = zip(
        *map_in_threads(evaluate_batch, split_into_blocks(len(thetas), batch_size)), strict=True
    )
    return np.concatenate(log_likelihoods), np.concatenate(gradients)


def evaluate_in_workspace(
    workspace: SamplerWorkspace, packed_target: PackedTarget, thetas: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the log-likelihood and its gradient at each row of `thetas`, on the calling thread.

    The last row's gradient with respect to the predictor remains in `workspace.gradient`.
    """
    log_likelihoods, gradients = np.zeros(len(thetas)), np.zeros(thetas.shape)
    if packed_target.uses_likelihood:
        thetas = np.ascontiguousarray(thetas)
        engine.evaluate_log_likelihood(
            packed_target.likelihood,
            packed_target.layout,
            workspace,
            thetas,
            log_likelihoods,
            gradients,
        )
    return log_likelihoods, gradients
