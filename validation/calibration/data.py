"""Simulated responses and their log-likelihood, implemented independently of the kernels."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import log_ndtr, logsumexp

from bayessurv.backends.cox_fl.baselines import PiecewiseBaseline, WeibullBaseline
from bayessurv.data.response import Response

HORIZON = 2.0  # the administrative censoring time; typical times are about 1
CENSORING_TYPES = ("right", "left", "interval", "entry", "mixed")


class CoxSurvival:
    """The survival distribution of each row, given `eta` and its stratum's baseline `weights`."""

    def __init__(self, baseline, weights, stratum, eta):
        self.baseline, self.weights, self.stratum, self.eta = baseline, weights, stratum, eta
        if isinstance(baseline, PiecewiseBaseline):
            self.grid = np.array(baseline.edges)
            self.cumulative_baseline = np.pad(
                np.cumsum(np.exp(weights) * np.diff(self.grid), 1), [(0, 0), (1, 0)]
            )
        elif not isinstance(baseline, WeibullBaseline):
            self.grid = baseline.basis.build_grid(2001)
            hazard = np.exp(baseline.build_matrix(self.grid) @ weights.T).T
            self.cumulative_baseline = cumulative_trapezoid(hazard, self.grid, initial=0)

    def compute_cumulative_hazard(self, time):
        if isinstance(self.baseline, WeibullBaseline):
            level, log_shape = self.weights[self.stratum].T
            scaled = time / np.exp(self.baseline.log_time)
            return np.exp(level + self.eta) * scaled ** np.exp(log_shape)
        by_stratum = [np.interp(time, self.grid, row) for row in self.cumulative_baseline]
        return np.choose(self.stratum, by_stratum) * np.exp(self.eta)

    def compute_log_hazard(self, time):
        if isinstance(self.baseline, WeibullBaseline):
            return (
                np.log(self.compute_cumulative_hazard(time) / time) + self.weights[self.stratum, 1]
            )
        return (self.baseline.build_matrix(time).toarray() * self.weights[self.stratum]).sum(
            1
        ) + self.eta


class StepEffects(NamedTuple):
    """`values[i, b]` is added to the predictor of row i on (edges[b - 1], edges[b]]."""

    edges: np.ndarray
    values: np.ndarray


class TimeVaryingSurvival:
    """The hazard of a `CoxSurvival`, multiplied by the exponential of step `effects`."""

    def __init__(self, distribution, effects):
        self.distribution, self.effects = distribution, effects
        self.rows = np.arange(len(effects.values))
        self.unscaled_starts = np.column_stack(
            [
                distribution.compute_cumulative_hazard(np.full(len(self.rows), start))
                for start in (0.0, *effects.edges)
            ]
        )
        increments = np.diff(self.unscaled_starts) * np.exp(effects.values[:, :-1])
        self.scaled_starts = np.pad(np.cumsum(increments, axis=1), [(0, 0), (1, 0)])

    def compute_cumulative_hazard(self, time):
        index = self.rows, np.searchsorted(self.effects.edges, time)
        remainder = self.distribution.compute_cumulative_hazard(time) - self.unscaled_starts[index]
        return self.scaled_starts[index] + remainder * np.exp(self.effects.values[index])

    def compute_log_hazard(self, time):
        effect = self.effects.values[self.rows, np.searchsorted(self.effects.edges, time)]
        return self.distribution.compute_log_hazard(time) + effect


class NormalMixtureSurvival:
    """log T = location + scale * e, where e is a mixture of normal kernels."""

    def __init__(self, backend, logits, location, scale):
        self.log_weights = logits - logsumexp(logits)
        self.means = location[:, None] + scale[:, None] * np.array(backend.means)
        self.sd = scale[:, None] * backend.sds

    def _standardise_time(self, time):
        return (np.log(time)[:, None] - self.means) / self.sd

    def compute_cumulative_hazard(self, time):
        return -np.logaddexp.reduce(
            self.log_weights + log_ndtr(-self._standardise_time(time)), axis=1
        )

    def compute_log_hazard(self, time):
        log_kernels = -(self._standardise_time(time) ** 2) / 2 - np.log(
            self.sd * np.sqrt(2 * np.pi)
        )
        return (
            np.logaddexp.reduce(self.log_weights + log_kernels, 1)
            - np.log(time)
            + self.compute_cumulative_hazard(time)
        )


def simulate_response(distribution, row_count, censoring, rng):
    """Simulate a response with the given type of `censoring`; also return its log-likelihood."""
    kind = (
        rng.choice(CENSORING_TYPES[:3], row_count)
        if censoring == "mixed"
        else np.full(row_count, censoring)
    )
    is_left_truncated = (
        (rng.random(row_count) < 0.6)
        & (censoring in ("entry", "mixed"))
        & (np.arange(row_count) > 0)
    )
    entry = is_left_truncated * rng.uniform(0.05, 0.7, row_count)
    with np.errstate(divide="ignore", invalid="ignore"):
        time = _invert_cumulative_hazard(
            distribution.compute_cumulative_hazard,
            distribution.compute_cumulative_hazard(entry) + rng.exponential(size=row_count),
            row_count,
        )
        censoring_time = np.minimum(entry + rng.uniform(0.3, 4, row_count), HORIZON)
        visits = entry[:, None] + (censoring_time - entry)[:, None] * np.sort(
            rng.random((row_count, 3))
        )
        visits = np.column_stack([entry, visits, censoring_time])
        visit_count = np.clip((visits < time[:, None]).sum(axis=1), 1, 4)
        is_interval_censored = (kind == "interval") | ((kind == "left") & (visit_count == 1))
        lower = np.where(is_interval_censored, visits[np.arange(row_count), visit_count - 1], time)
        upper = np.where(is_interval_censored, visits[np.arange(row_count), visit_count], time)
        lower, upper = (
            np.where(time > censoring_time, censoring_time, lower),
            np.where(time > censoring_time, np.inf, upper),
        )
        response = Response(entry, lower, upper)
        log_interval_probability = np.log(
            -np.expm1(
                distribution.compute_cumulative_hazard(lower)
                - distribution.compute_cumulative_hazard(response.last_time)
            )
        )
        log_event_term = np.where(
            response.is_exact,
            distribution.compute_log_hazard(response.last_time),
            log_interval_probability,
        )
        log_survival = distribution.compute_cumulative_hazard(
            entry
        ) - distribution.compute_cumulative_hazard(lower)
    return response, log_survival.sum() + log_event_term[np.isfinite(upper)].sum()


def _invert_cumulative_hazard(compute_cumulative_hazard, target, row_count):
    """Invert by bisection in log time. Times beyond `HORIZON` are capped just above it."""
    low, high = np.full(row_count, -200.0), np.full(row_count, np.log(HORIZON) + 0.01)
    for _ in range(42):
        middle = (low + high) / 2
        is_below_target = compute_cumulative_hazard(np.exp(middle)) < target
        low, high = np.where(is_below_target, middle, low), np.where(is_below_target, high, middle)
    return np.exp(high)


def simulate_event_order(eta, effects, stratum, censoring, rng):
    """Simulate the event order from the risk sets, so that the partial likelihood is exact.

    The draws are equally spaced in time up to `HORIZON`. Entry and censoring times are drawn in
    advance. `effects` is a `StepEffects` or None. Returns the response and its log partial
    likelihood.
    """
    row_count, log_likelihood = len(eta), 0.0
    step_count = 2 * row_count // 3
    entry = (
        (censoring == "entry")
        * (rng.random(row_count) < 0.6)
        * (rng.integers(step_count // 2, size=row_count) + 0.5)
    )
    lower = (
        np.minimum(np.floor(entry) + rng.integers(1, 2 * row_count, size=row_count), step_count)
        + 0.5
    )
    upper = np.full(row_count, np.inf)
    step_length = HORIZON / (step_count + 0.5)
    for time in range(1, step_count + 1):
        at_risk = np.flatnonzero((entry < time) & (time <= lower))
        if not len(at_risk):
            continue
        at_risk = at_risk[stratum[at_risk] == stratum[rng.choice(at_risk)]]
        risk_eta = eta[at_risk]
        if effects is not None:
            risk_eta += effects.values[at_risk, np.searchsorted(effects.edges, time * step_length)]
        choice = np.argmax(risk_eta + rng.gumbel(size=len(at_risk)))
        event_index = at_risk[choice]
        log_likelihood += risk_eta[choice] - np.logaddexp.reduce(risk_eta)
        lower[event_index] = upper[event_index] = time
    return Response(*(step_length * np.array([entry, lower, upper]))), log_likelihood
