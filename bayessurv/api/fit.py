"""The pipeline that every fitting function runs: formula, design, compiled model, draws, fit."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypedDict

import numpy as np

from bayessurv.blas import limit_blas_threads
from bayessurv.data.training_data import TrainingData
from bayessurv.design.build import build_design
from bayessurv.design.design import Design
from bayessurv.design.robustness import check_cluster_count, resolve_robust
from bayessurv.errors import find_caller_frame
from bayessurv.formula.parser import Formula, parse_formula
from bayessurv.inference.options import SamplerOptions
from bayessurv.inference.sampling import sample_posterior
from bayessurv.inference.sandwich.tempering import build_tempered_target, temper_initial_weights
from bayessurv.model.compiler import CompiledModel
from bayessurv.parallel import use_threads
from bayessurv.storage.datatree import build_result, require_log_likelihood_memory
from bayessurv.storage.groups import Result


class FitOptions(TypedDict, total=False):
    """The keyword arguments of every fit. See `bcoxpl`."""

    draws: int | None
    tune: int | None
    max_iter: int | None
    thin: int
    chains: int
    seed: int | None
    cores: int | None
    executor: Executor | None
    weights: Any
    id: Any
    robust: bool | None
    missing: str
    log_likelihood: bool | None
    prior_only: bool
    init: Mapping[str, Any] | None
    progressbar: bool | None
    scope: Mapping[str, object]


def get_caller_scope() -> Mapping[str, object]:
    """Return the local and global variables of the nearest caller outside this package."""
    frame, _ = find_caller_frame()
    return ChainMap(dict(frame.f_locals), frame.f_globals) if frame else {}


def fit_model(
    formula: str | Formula,
    data: Any,
    compile_model: Callable[[Design, TrainingData], CompiledModel],
    options: FitOptions,
) -> Result:
    """Validate `options`, build the design, compile the model, sample, and return the fit."""
    if unknown_names := sorted(set(options) - set(FitOptions.__annotations__)):
        valid_names = ", ".join(FitOptions.__annotations__)
        raise TypeError(
            f"Unknown argument {unknown_names[0]!r}. Valid fit options are {valid_names}."
        )
    robust, store_log_likelihood = options.get("robust"), options.get("log_likelihood")
    for name, value in (("robust", robust), ("log_likelihood", store_log_likelihood)):
        if value is not None and not (np.isscalar(value) and value in (True, False)):
            raise ValueError(f"{name} must be True, False or None, not {value!r:.80}.")
    if not isinstance(scope := options.get("scope"), Mapping | None):
        raise TypeError(f"scope must be a dict of names and values, not {type(scope).__name__}.")
    option_values: dict[str, Any] = dict(options)
    sampler_options = SamplerOptions(
        **{
            field.name: option_values[field.name]
            for field in fields(SamplerOptions)
            if field.name in option_values
        }
    )
    with limit_blas_threads(), use_threads(sampler_options.thread_count):
        design, training = build_design(
            formula if isinstance(formula, Formula) else parse_formula(formula),
            data,
            scope=get_caller_scope() if scope is None else scope,
            weights=options.get("weights"),
            id=options.get("id"),
            missing=options.get("missing", "drop"),
        )
        is_robust = resolve_robust(robust, design, training)
        design = replace(design, is_robust=is_robust and not sampler_options.prior_only)
        compile_rows = partial(compile_model, design)
        compiled = compile_rows(temper_initial_weights(design, training) if is_robust else training)
        backend = compiled.spec.backend
        if store_log_likelihood and backend.is_partial_likelihood:
            raise ValueError(
                "A partial likelihood has no pointwise log-likelihood. For LOO or WAIC, use bcoxfl."
            )
        if design.is_robust:
            if store_log_likelihood:
                raise ValueError(
                    "A robust fit has no pointwise log-likelihood, because its draws are not those "
                    "of the likelihood's posterior. For LOO or WAIC, pass robust=False."
                )
            check_cluster_count(training)
            target = build_tempered_target(compiled, training, compile_rows)
            store_log_likelihood = False
        else:
            target = backend.build_target(compiled, bool(sampler_options.prior_only))
        if store_log_likelihood:
            require_log_likelihood_memory(
                training, sampler_options.chains * (sampler_options.draws or 1000)
            )
        draws = sample_posterior(target, sampler_options)
        return build_result(target.compiled.spec, training, draws, store_log_likelihood)
