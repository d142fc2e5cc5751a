"""Advances all chains on threads or an executor, with a progress bar and Ctrl-C handling."""

import copy
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import numpy as np
from numba import typeof
from tqdm.auto import tqdm

from bayessurv.inference.chain import (
    ChainState,
    PackedTarget,
    borrow_workspace,
    create_whitened_state,
)
from bayessurv.inference.options import SamplerOptions
from bayessurv.sampler import engine
from bayessurv.sampler.engine import Trace, advance_chain
from bayessurv.sampler.whitening import MassMatrix

_BATCH_SECONDS = 0.1


class _TaskControl:
    """Cancellation and progress reporting for a task. Both are disabled in another process."""

    def __init__(self, progress_bar: Any = None) -> None:
        self.stop_event, self._lock = threading.Event(), threading.Lock()
        self._progress_bar = progress_bar
        self.is_remote = progress_bar is None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _TaskControl, ()

    def report_progress(self, iteration_count: int) -> None:
        if not self.is_remote:
            with self._lock:
                self._progress_bar.update(iteration_count)


@contextmanager
def _prepare_arguments(
    packed_target: PackedTarget, mass_matrix: MassMatrix, chain: ChainState, trace: Trace
) -> Iterator[tuple[Any, ...]]:
    """Yield the leading arguments of `advance_chain`, up to `rng`."""
    with borrow_workspace(packed_target, chain.work) as (workspace, likelihood):
        yield (
            likelihood,
            packed_target.layout,
            packed_target.priors,
            mass_matrix,
            workspace._replace(point=chain.point, momentum=chain.momentum, tuning=chain.tuning),
            chain.variances,
            create_whitened_state(packed_target, len(mass_matrix.dense_indices)),
            trace,
            packed_target.mode_switching_terms if len(packed_target.mode_switching_terms) else None,
            chain.moments,
            chain.rng,
        )


def _run_chain(
    packed_target: PackedTarget,
    mass_matrix: MassMatrix,
    chain: ChainState,
    trace: Trace,
    thin: int,
    target_acceptance: float,
    control: _TaskControl,
) -> tuple[ChainState, Trace] | None:
    """Fill `trace`. A remote task updates copies of `chain` and `trace`, and returns them."""
    if control.is_remote:  # unpickled arrays may be read-only, for which Numba would recompile
        packed_target, mass_matrix, chain, trace = copy.deepcopy(
            (packed_target, mass_matrix, chain, trace)
        )
    start, iteration_count = 0, len(trace.theta) * thin
    batch_size = max(2 * 10**6 // packed_target.gradient_cost, 1)
    # The engine does not call BLAS, so this thread needs no limit on it.
    with _prepare_arguments(packed_target, mass_matrix, chain, trace) as state:
        while start < iteration_count and not control.stop_event.is_set():
            stop, start_time = min(start + batch_size, iteration_count), time.perf_counter()
            arguments: tuple[Any, ...] = (
                *state,
                start,
                stop,
                thin,
                target_acceptance,
                packed_target.uses_likelihood,
            )
            advance_chain(*arguments)
            control.report_progress(stop - start)
            growth_factor = _BATCH_SECONDS / max(time.perf_counter() - start_time, 1e-6)
            start, batch_size = stop, max(int(batch_size * min(growth_factor, 4.0)), 1)
    return (chain, trace) if control.is_remote else None


class Runner:
    """Runs one task per chain on `executor`, or sequentially if that is None."""

    def __init__(
        self, packed_target: PackedTarget, executor: Executor | None, progress_bar: Any
    ) -> None:
        self._packed_target, self._executor = packed_target, executor
        self._progress_bar = progress_bar
        self.control = _TaskControl(progress_bar)
        self._needs_compilation = isinstance(executor, ThreadPoolExecutor)

    def start_stage(self, stage_name: str, iteration_count: int) -> None:
        """Label the progress bar with `stage_name`, and add `iteration_count` to its total."""
        self._progress_bar.total += iteration_count
        self._progress_bar.set_description(stage_name, refresh=False)

    def run_chains(
        self,
        mass_matrix: MassMatrix,
        chains: list[ChainState],
        trace: Trace,
        thin: int = 1,
        target_acceptance: float = 0.0,
    ) -> None:
        """Fill `trace` for all chains, and update `chains` in place."""
        chain_traces = [Trace._make(array[i] for array in trace) for i in range(len(chains))]
        tasks = [
            (
                self._packed_target,
                mass_matrix,
                chain,
                chain_trace,
                thin,
                target_acceptance,
                self.control,
            )
            for chain, chain_trace in zip(chains, chain_traces, strict=True)
        ]
        if self._executor is None:
            for task in tasks:
                _run_chain(*task)
            return
        if self._needs_compilation:  # on this thread, since Ctrl-C cannot interrupt a worker
            self._needs_compilation = False
            with _prepare_arguments(*tasks[0][:4]) as state:
                arguments = (*state, 0, 0, thin, target_acceptance, True)
                cast(Any, engine.advance_chain).compile(tuple(map(typeof, arguments)))
        futures = [self._executor.submit(_run_chain, *task) for task in tasks]
        try:
            while not all(future.done() for future in futures):
                for future in wait(futures, _BATCH_SECONDS).done:
                    future.result()  # an exception in any chain stops the others
        finally:
            for future in futures:
                future.cancel()
        for i, future in enumerate(futures):
            if (result := future.result()) is not None:
                chains[i] = copy.deepcopy(result[0])
                for array, remote_array in zip(chain_traces[i], result[1], strict=True):
                    np.copyto(np.asarray(array), np.asarray(remote_array))
                self.control.report_progress(len(chain_traces[i].theta) * thin)


@contextmanager
def open_runner(packed_target: PackedTarget, options: SamplerOptions) -> Iterator[Runner]:
    """Yield a `Runner`. Every thread that it starts is joined on exit, also after an exception."""
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    shows_progress = is_interactive if options.progressbar is None else options.progressbar
    with ExitStack() as stack:
        delay = 0.0 if options.progressbar else 1.0
        progress_bar = stack.enter_context(
            _ProgressBar(total=0, disable=not shows_progress, delay=delay, unit=" iterations")
        )
        executor = options.executor
        if executor is None and options.thread_count > 1:
            executor = stack.enter_context(ThreadPoolExecutor(options.thread_count, "bayessurv"))
        runner = Runner(packed_target, executor, progress_bar)
        stack.callback(runner.control.stop_event.set)
        yield runner


class _ProgressBar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # tqdm's monitor is a thread that would outlive the fit
