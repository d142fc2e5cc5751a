"""The convergence criteria (R-hat, ESS, divergences) and the message that reports them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.model.target import PosteriorVariable, PosteriorVariables
from bayessurv.numerics.convergence_statistics import compute_convergence_statistics

MAX_R_HAT, MIN_ESS, MAX_INDICATOR_MCSE, MAX_DIVERGENT_FRACTION = 1.01, 400, 0.025, 0.02
# Above this column count, a fraction of a variable's columns may fail, up to the tolerated R-hat.
_WIDE_COLUMN_COUNT, _TOLERATED_FRACTION, _MAX_TOLERATED_R_HAT = 100, 0.01, 1.05
_SCREENING_COLUMN_COUNT = 512


class ConvergenceStatus(NamedTuple):
    converged: bool
    message: str


class _VariableDiagnostics(NamedTuple):
    """Diagnostics by column. `run_length_ratio` estimates the required / actual run length."""

    run_length_ratio: FloatArray
    r_hat: FloatArray
    ess: FloatArray
    tail_ess: FloatArray


def _diagnose_variable(name: str, draws: FloatArray) -> _VariableDiagnostics:
    r_hat, ess, tail_ess = compute_convergence_statistics(draws)
    # An integer variable may legitimately be constant, but a constant continuous one is not mixing.
    is_constant_integer = np.isnan(ess) & (draws.dtype.kind == "i" and draws.shape[1] >= 4)
    r_hat = np.where(is_constant_integer, 1.0, np.where(np.isnan(r_hat), np.inf, r_hat))
    ess, tail_ess = np.where(is_constant_integer, np.inf, np.nan_to_num([ess, tail_ess], nan=1.0))
    if name == "included":
        probability = draws.mean(axis=(0, 1))
        ratio = probability * (1 - probability) / ess / MAX_INDICATOR_MCSE**2
        return _VariableDiagnostics(ratio, np.ones(len(ess)), *np.full((2, len(ess)), np.inf))
    ratio = np.maximum((r_hat - 1) / (MAX_R_HAT - 1), MIN_ESS / np.minimum(ess, tail_ess))
    return _VariableDiagnostics(ratio, r_hat, ess, tail_ess)


def _get_column_draws(variable: PosteriorVariable) -> FloatArray:
    """Return the draws with the axes (chain, draw, column)."""
    return variable.values.reshape(*variable.values.shape[:2], -1)


def _is_converged(diagnostics: _VariableDiagnostics, column_count: int) -> bool:
    tolerated_failures = int(_TOLERATED_FRACTION * column_count) * (
        column_count > _WIDE_COLUMN_COUNT
    )
    return bool(
        (diagnostics.run_length_ratio > 1).sum() <= tolerated_failures
        and diagnostics.r_hat.max() <= _MAX_TOLERATED_R_HAT
    )


def is_clearly_unconverged(variables: PosteriorVariables) -> bool:
    """Return whether the leading columns of wide `variables` already fail the criteria.

    This avoids the cost of `check_convergence` while it would fail.
    """
    draws_by_name = {name: _get_column_draws(variable) for name, variable in variables.items()}
    return any(
        draws.shape[2] > _SCREENING_COLUMN_COUNT for draws in draws_by_name.values()
    ) and not all(
        _is_converged(
            _diagnose_variable(name, draws[:, :, :_SCREENING_COLUMN_COUNT]), draws.shape[2]
        )
        for name, draws in draws_by_name.items()
    )


def check_convergence(
    variables: PosteriorVariables,
    divergent_fraction: float,
    iteration_count: int,
    is_automatic: bool,
    hints: Mapping[str, str],
) -> ConvergenceStatus:
    """Check all `variables` and `divergent_fraction`, and describe the worst failure.

    `iteration_count` is per chain, `is_automatic` means `draws=None`, and `hints` holds the
    backend's remedies by variable name.
    """
    by_variable = {
        name: _diagnose_variable(name, _get_column_draws(variable))
        for name, variable in variables.items()
    }
    unconverged_names = [
        name
        for name, diagnostics in by_variable.items()
        if not _is_converged(diagnostics, len(diagnostics.ess))
    ]
    is_divergent = divergent_fraction >= MAX_DIVERGENT_FRACTION
    if not unconverged_names and not is_divergent:
        return ConvergenceStatus(True, _describe_success(list(by_variable.values())))
    sentences = [f"Not converged after {iteration_count:,} iterations per chain."]
    if unconverged_names:
        name = max(unconverged_names, key=lambda name: by_variable[name].run_length_ratio.max())
        sentences.append(_describe_failure(name, variables[name], by_variable[name]))
        if is_automatic:
            sentences.append(f"Try max_iter={4 * iteration_count}.")
        sentences.append(hints.get(name) or _build_default_hint(name, by_variable[name]))
    if is_divergent:
        sentences.append(
            f"{divergent_fraction:.1%} of the transitions diverged (required: under "
            f"{MAX_DIVERGENT_FRACTION:.0%}). A more informative prior reduces divergences."
        )
    if not is_automatic:
        sentences.append("Try draws=None, which runs until converged.")
    return ConvergenceStatus(False, " ".join(filter(None, sentences)))


def _describe_success(diagnostics: list[_VariableDiagnostics]) -> str:
    _, r_hat, ess, tail_ess = np.hstack([np.zeros((4, 0)), *diagnostics])
    if np.isinf(ess).all():
        return "Converged."
    return (
        f"Converged: largest R-hat {r_hat.max():.3f}, smallest ESS {ess.min():,.0f} (bulk) and "
        f"{tail_ess.min():,.0f} (tail)."
    )


def _describe_failure(
    name: str, variable: PosteriorVariable, diagnostics: _VariableDiagnostics
) -> str:
    index = int(diagnostics.run_length_ratio.argmax())
    ratio, r_hat, ess, tail_ess = (values[index] for values in diagnostics)
    labels = variable.dims[0][1] if len(variable.dims) == 1 else None
    label = name if labels is None else f"{name}[{labels[index]}]"
    actual = f"R-hat {r_hat:.3f}, bulk ESS {ess:,.0f} and tail ESS {tail_ess:,.0f}"
    required = f"R-hat <= {MAX_R_HAT} and ESS >= {MIN_ESS}"
    if name == "included":
        actual = f"a Monte Carlo error of {MAX_INDICATOR_MCSE * np.sqrt(ratio):.3f}"
        required = f"{MAX_INDICATOR_MCSE} or less"
    return f"The worst variable is {label}, with {actual} (required: {required})."


def _build_default_hint(name: str, diagnostics: _VariableDiagnostics) -> str:
    if name in ("beta", "included") and len(diagnostics.ess) > _WIDE_COLUMN_COUNT:
        return (
            f"{(diagnostics.run_length_ratio > 1).sum():,} of {len(diagnostics.ess):,} columns "
            "fail the criteria. With correlated columns, individual coefficients converge much "
            "more slowly than predictions; ridge() or group=True avoids selecting between them."
        )
    if name in ("shrinkage", "tau2"):
        return "A less vague prior on that term (a=, b=) also helps."
    return ""
