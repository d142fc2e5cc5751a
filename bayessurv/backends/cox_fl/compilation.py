"""Compilation of the Cox full likelihood: the predictor, and a baseline hazard per stratum."""

from collections.abc import Iterable

import numpy as np

from bayessurv.arrays import FloatArray
from bayessurv.backends.cox_fl.backend import CoxFullBackend
from bayessurv.backends.cox_fl.baselines import (
    Baseline,
    PiecewiseBaseline,
    SplineBaseline,
    WeibullBaseline,
)
from bayessurv.backends.cox_fl.options import Piecewise, PSpline
from bayessurv.data.response import Response
from bayessurv.data.training_data import TrainingData, get_row_weights
from bayessurv.design.design import Design
from bayessurv.errors import DataError, FormulaError, warn
from bayessurv.limits import require_memory
from bayessurv.model.coefficients import Block, Penalty
from bayessurv.model.compiler import CompiledModel, Compiler
from bayessurv.model.event_time_validation import (
    validate_positive_event_times,
    validate_unrounded_times,
)
from bayessurv.priors.base import VariancePrior
from bayessurv.priors.variances import HalfNormal, InverseGamma
from bayessurv.priors.weakly_informative import WEAKLY_INFORMATIVE_SD
from bayessurv.terms.knots import DEFAULT_BASIS_COUNT
from bayessurv.terms.splines import (
    SplineBasis,
    build_default_walk_prior,
    decompose_random_walk,
    diagonalise_information,
)

_LEVEL_SD = 10.0  # prior sd of the log hazard's trend, and of its level about the crude rate
_LOG_SHAPE_SD = 1.5
_WALK_SD_SCALE = 0.7  # of the half-normal prior of tau, for the default number of B-splines
_EVENTS_PER_PIECE, _MAX_DEFAULT_PIECES = 10, 20
_MAX_STRATA = 200
_MIN_EVENTS_FOR_DEFAULT_PRIOR = 5


def compile_cox_full(
    design: Design, training: TrainingData, baseline: str | PSpline | Piecewise
) -> CompiledModel:
    response, weights = training.response, get_row_weights(training)
    if len(design.strata) > _MAX_STRATA:
        raise DataError(
            f"bcoxfl estimates a baseline for each stratum, up to {_MAX_STRATA}, and there are "
            f"{len(design.strata):,}. For many small strata use bcoxpl, or a frailty: (1 | id)."
        )
    if response.last_time.max() <= 0:
        raise DataError("Every time is 0, so the baseline hazard cannot be estimated.")
    compiler = Compiler(CoxFullBackend, design, training)
    compiler.add_predictor("hazard", design)
    # Interval midpoints serve as event times only to choose knots and centre priors.
    times = (response.lower + response.last_time) / 2
    has_event = ~response.is_right_censored
    log_rate = float(np.log(compiler.event_count / (weights @ (times - response.entry))))
    if baseline in ("pspline", "piecewise"):
        baseline = PSpline() if baseline == "pspline" else Piecewise()
    fitted_baseline: Baseline
    if isinstance(baseline, PSpline):
        fitted_baseline = _add_spline_baseline(compiler, baseline, times[has_event], log_rate)
    elif isinstance(baseline, Piecewise):
        fitted_baseline = _add_piecewise_baseline(
            compiler, _choose_piece_edges(baseline, response, times[has_event]), log_rate
        )
    elif baseline == "weibull":
        validate_positive_event_times(response, "a Weibull baseline")
        validate_unrounded_times(training, 1, "a Weibull baseline")
        log_time = float(np.average(np.log(times[has_event]), weights=weights[has_event]))
        fitted_baseline = _add_weibull_baseline(compiler, log_time, log_rate + log_time)
    else:
        raise FormulaError(
            f"baseline={baseline!r} is unknown; use 'pspline', 'piecewise', 'weibull', "
            "PSpline(...) or Piecewise(cuts=...)."
        )
    return compiler.build_model(CoxFullBackend(fitted_baseline))


def _allocate_baselines(compiler: Compiler, size: int, offset: FloatArray | float) -> list[int]:
    """Allocate a slot for each stratum's baseline, and return the first index of each."""
    stratum_count = compiler.design.stratum_count
    return [compiler.allocate_slot(f"baseline_{s}", size, offset) for s in range(stratum_count)]


def _add_stratum_blocks(
    compiler: Compiler,
    slot_starts: list[int],
    basis: FloatArray,
    transform: FloatArray,
    shift: FloatArray | float,
    precision: FloatArray | float,
) -> slice:
    """Add a coefficient block to each stratum's slot, and return the slice that spans them all."""
    first_coefficient = compiler.coefficients.size
    require_memory(
        12.0 * len(slot_starts) * basis.size, "The baselines", "Use fewer strata or knots."
    )
    for s, slot_start in enumerate(slot_starts):
        block = Block(f"baseline_{s}", basis, slot_start, transform=transform, shift=shift)
        compiler.coefficients.add_block(block, precision)
    return slice(first_coefficient, compiler.coefficients.size)


def _add_spline_baseline(
    compiler: Compiler, options: PSpline, event_times: FloatArray, log_rate: float
) -> SplineBaseline:
    training, response = compiler.training, compiler.training.response
    spline_basis = options.spline_options.build_time_basis(
        event_times,
        get_row_weights(training)[~response.is_right_censored],
        float(response.entry.min()),
        float(response.last_time.max()),
    )
    fitted_baseline, basis_count = SplineBaseline(spline_basis), spline_basis.basis_count
    validate_unrounded_times(training, basis_count, "a P-spline baseline")
    _check_knot_resolution(event_times, spline_basis, options.knots == "adaptive")
    # A small uniform component keeps the trend identified if all events are close together.
    event_basis = fitted_baseline.build_matrix(event_times)
    gram = 0.99 * (event_basis.T @ event_basis).toarray() / len(event_times)
    gram += 0.01 * np.eye(basis_count) / basis_count
    null_space, penalised_basis = decompose_random_walk(gram, options.order)
    basis = fitted_baseline.build_matrix(fitted_baseline.build_quadrature().nodes).toarray()
    slot_starts = _allocate_baselines(compiler, len(basis), log_rate)
    _add_stratum_blocks(compiler, slot_starts, basis, null_space, log_rate, _LEVEL_SD**-2)
    span = _add_stratum_blocks(
        compiler,
        slot_starts,
        basis,
        diagonalise_information(penalised_basis, gram, null_space),
        0.0,
        0.0,
    )
    prior = _choose_walk_prior(options, basis_count, len(event_times))
    base = np.ones(span.stop - span.start)
    compiler.coefficients.penalties.append(Penalty("baseline", span, prior, base))
    compiler.coefficients.prior_descriptions.append(("baseline", prior.describe_prior()))
    return fitted_baseline


def _choose_walk_prior(options: PSpline, basis_count: int, event_count: int) -> VariancePrior:
    """Return the prior of the variance of the spline baseline's random walk."""
    if options.a is not None and options.b is not None:
        return InverseGamma(options.a, options.b)
    if options.knots != "equidistant":
        # A vague inverse gamma lets the hazard form spikes at tied times and between visits.
        return HalfNormal(_WALK_SD_SCALE * (DEFAULT_BASIS_COUNT / basis_count) ** 1.5)
    prior = build_default_walk_prior(basis_count)
    # With fewer events, that prior lets the hazard form a spike at each event.
    if event_count < _MIN_EVENTS_FOR_DEFAULT_PRIOR:
        return InverseGamma(2.0, 20 * prior.b)
    return InverseGamma(prior.a, prior.b)


def _choose_piece_edges(
    options: Piecewise, response: Response, event_times: FloatArray
) -> FloatArray:
    lower, upper = response.entry.min(), response.last_time.max()
    if isinstance(options.cuts, Iterable):
        cuts = np.array(list(options.cuts))
    else:
        piece_count = options.cuts or int(
            np.clip(len(event_times) // _EVENTS_PER_PIECE, 1, _MAX_DEFAULT_PIECES)
        )
        # Cuts lie on observed times, because the data cannot locate an event between two visits.
        observed_times = response.upper[~response.is_right_censored]
        cuts = np.unique(
            np.quantile(observed_times, np.arange(1, piece_count) / piece_count, method="lower")
        )
    return np.concatenate([[lower], cuts[(cuts > lower) & (cuts < upper)], [upper]])


def _add_piecewise_baseline(
    compiler: Compiler, edges: FloatArray, log_rate: float
) -> PiecewiseBaseline:
    fitted_baseline, piece_count = PiecewiseBaseline(tuple(edges.tolist())), len(edges) - 1
    basis = fitted_baseline.build_matrix(fitted_baseline.build_quadrature().nodes).toarray()
    slot_starts = _allocate_baselines(compiler, len(basis), log_rate)
    transform = np.column_stack([np.ones(piece_count), np.eye(piece_count)])
    sd = np.array([_LEVEL_SD] + [WEAKLY_INFORMATIVE_SD] * piece_count)
    _add_stratum_blocks(compiler, slot_starts, basis, transform, log_rate, sd**-2)
    description = f"{piece_count} log hazards, Normal(common level, {WEAKLY_INFORMATIVE_SD:g})"
    compiler.coefficients.prior_descriptions.append(("baseline", description))
    return fitted_baseline


def _add_weibull_baseline(compiler: Compiler, log_time: float, level: float) -> WeibullBaseline:
    precision, shift = np.array([_LEVEL_SD, _LOG_SHAPE_SD]) ** -2, np.array([level, 0.0])
    slot_starts = _allocate_baselines(compiler, 2, shift)
    _add_stratum_blocks(compiler, slot_starts, np.eye(2), np.eye(2), shift, precision)
    description = f"log shape ~ Normal(0, {_LOG_SHAPE_SD:g})"
    compiler.coefficients.prior_descriptions.append(("baseline", description))
    return WeibullBaseline(log_time)


def _check_knot_resolution(event_times: FloatArray, basis: SplineBasis, is_adaptive: bool) -> None:
    """Raise if `event_times` are far from the time origin, and warn if the knots are too coarse."""
    if len(event_times) < 20:
        return
    lower_quantile, median, upper_quantile = np.quantile(event_times, [0.05, 0.5, 0.95])
    edges, spread = basis.edges, upper_quantile - lower_quantile
    is_resolved = spread > 0.25 * np.diff(edges)[np.searchsorted(edges[1:-1], median)]
    location = f"90% of the events lie between {lower_quantile:.6g} and {upper_quantile:.6g}"
    if spread < 0.01 * (lower_quantile - basis.lower) and (is_adaptive or not is_resolved):
        raise DataError(
            f"{location}, but follow-up starts at {basis.lower:.6g}, so the P-spline baseline "
            "cannot resolve the hazard. Measure time from the start of follow-up, specify left "
            "truncation with Surv(start, stop, event), or use baseline='piecewise' or bcoxpl."
        )
    if not is_resolved:
        alternatives = "baseline='piecewise' or bcoxpl"
        warn(
            f"{location}, and the P-spline baseline's knots span {basis.lower:.6g} to "
            f"{basis.upper:.6g}, so it cannot resolve the hazard. That can bias the coefficients. "
            f"Use {'' if is_adaptive else 'the default knots, '}{alternatives}."
        )
