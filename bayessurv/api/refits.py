"""Repeated fits of one model, sequential or on an executor, for paths and cross-validation."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, wait
from types import ModuleType, SimpleNamespace
from typing import Any

from bayessurv.api.fit import get_caller_scope
from bayessurv.data.table import Table
from bayessurv.data.training_data import TrainingData
from bayessurv.design.build import build_design
from bayessurv.design.design import Design
from bayessurv.errors import RecordedWarnings, record_warnings, warn
from bayessurv.formula.parser import Formula, parse_formula
from bayessurv.inference.options import SamplerOptions, resolve_executor
from bayessurv.numerics.random_streams import derive_refit_seed
from bayessurv.storage.groups import Result

type Fitter = Callable[..., Result]


class Refitter:
    """The picklable state that a refit needs, so that it can run in another process."""

    def __init__(self, fitter: Fitter, formula: str, table: Table, options: dict[str, Any]) -> None:
        if not callable(fitter):
            raise TypeError(
                "fitter must be a fitting function, such as bs.bcoxpl, followed "
                f"by the formula and the data; got {type(fitter).__name__}."
            )
        if getattr(fitter, "__name__", "") == "regress":
            raise TypeError("regress cannot be refitted. Write its model as a formula of bcoxfl.")
        sampler_options = SamplerOptions(seed=options.get("seed"), executor=options.get("executor"))
        self.fitter, self.seed = fitter, sampler_options.entropy
        self.formula_text, self.formula = formula, parse_formula(formula)
        scope = options["scope"] if "scope" in options else get_caller_scope()
        overrides = {
            "scope": _select_referenced_variables(scope, self.formula, table),
            "executor": None,
        }
        worker_defaults = (
            {} if sampler_options.executor is None else {"cores": 1, "progressbar": False}
        )
        self.options: dict[str, Any] = (
            {"log_likelihood": False} | worker_defaults | options | overrides
        )

    def build_full_design(self, data: Any) -> tuple[Design, TrainingData]:
        """Build the design of all rows, so that invalid input raises before any fit."""
        names = [name for name in ("scope", "weights", "id", "missing") if name in self.options]
        return build_design(self.formula, data, **{name: self.options[name] for name in names})

    def run_fit(
        self, refit_index: int, formula: str | Formula, data: Any, **overrides: Any
    ) -> Result:
        """Fit with a seed derived from `refit_index`, regardless of process and run order."""
        seed = derive_refit_seed(self.seed, refit_index)
        return self.fitter(formula, data, **(self.options | overrides | {"seed": seed}))


def run_tasks[T](
    task: Callable[..., T], task_arguments: Sequence[tuple[Any, ...]], executor: Executor | None
) -> list[T]:
    """Return `task(*arguments)` for each of `task_arguments`.

    The warnings of the tasks are issued in the calling thread.
    """
    if executor is None:
        return [task(*arguments) for arguments in task_arguments]
    executor = resolve_executor(executor)
    futures = [executor.submit(_run_task, task, arguments) for arguments in task_arguments]
    try:
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
        outcomes = [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()
    for _, recorded in outcomes:
        for message, category in recorded:
            warn(message, category)
    return [result for result, _ in outcomes]


def _run_task[T](task: Callable[..., T], arguments: tuple[Any, ...]) -> tuple[T, RecordedWarnings]:
    with record_warnings() as recorded:
        return task(*arguments), recorded


def collect_formula_names(formula: Formula) -> set[tuple[str, str]]:
    """Return (op, name) of each "name" and "call" node that is explicit in `formula`."""
    nodes = (node for side in (formula.response, formula.right_side) for node in side.iter_nodes())
    return {(node.op, node.name) for node in nodes if node.op in ("name", "call")}


def _select_referenced_variables(
    scope: Mapping[str, object], formula: Formula, table: Table
) -> dict[str, object]:
    """Return the variables of `scope` that `formula` references. Others may not be picklable."""
    referenced = SimpleNamespace()
    for op, name in sorted(collect_formula_names(formula)):
        head, *attributes = name.split(".")
        if head not in scope:
            continue
        value, namespace = scope[head], referenced
        while attributes and isinstance(value, ModuleType) and hasattr(value, attributes[0]):
            namespace = vars(namespace).setdefault(head, SimpleNamespace())
            head = attributes.pop(0)
            value = getattr(value, head)
        is_shadowed = op == "name" and name in table and (callable(value) or attributes)
        if not (is_shadowed or isinstance(value, ModuleType)):
            setattr(namespace, head, value)
    return vars(referenced)
