"""Roots of increasing functions, elementwise over arrays.

`scipy.optimize.elementwise.find_root` cannot use a derivative, which makes AFT quantiles about
three times slower, and it passes flattened subsets, which do not broadcast against the draws.
"""

from collections.abc import Callable

import numpy as np

from bayessurv.arrays import FloatArray

type ElementwiseFunction = Callable[[FloatArray], FloatArray]
type StepFunction = Callable[[FloatArray], tuple[FloatArray, FloatArray]]

_MAX_ITERATIONS = 100
_FORCED_BISECTION_START = 20  # every second step from here bisects, which ensures convergence


def find_root(
    compute_step: StepFunction,
    start: FloatArray,
    lower: FloatArray | float,
    upper: FloatArray | float,
    tolerance: float,
) -> FloatArray:
    """Solve f(x) = 0 for an increasing f by Newton-type steps, safeguarded by bisection.

    `compute_step(x)` returns f(x) and a proposed step, such as -f(x) / f'(x), and must not modify
    x. A step that is NaN or leaves the bracket (`lower`, `upper`) is replaced by bisection. An
    element has converged when its step or its bracket is smaller than `tolerance`. If f does not
    change sign in the bracket, the result is the bound nearest to the root.
    """
    x, converged = start, np.zeros(start.shape, bool)
    for iteration in range(_MAX_ITERATIONS):
        residual, step = compute_step(x)
        below_root = residual < 0
        lower, upper = np.where(below_root, x, lower), np.where(below_root, upper, x)
        with np.errstate(invalid="ignore"):  # two equal infinite bounds have the width NaN
            converged |= (np.abs(step) < tolerance) | ~(upper - lower >= tolerance)
        if converged.all():
            break
        proposal = x + step
        accepted = (proposal > lower) & (proposal < upper)
        accepted &= iteration < _FORCED_BISECTION_START or iteration % 2 == 0
        if not (accepted | converged).all():
            proposal = np.where(accepted, proposal, (lower + upper) / 2)
        x = np.where(converged, x, proposal)
    return x


def build_secant_step(function: ElementwiseFunction) -> StepFunction:
    """Return a `compute_step` for one call of `find_root`, for a function without a derivative.

    The slope comes from the last two evaluations, so the first step is NaN.
    """
    previous_x: FloatArray | float = np.nan
    previous_residual: FloatArray | float = np.nan

    def compute_step(x: FloatArray) -> tuple[FloatArray, FloatArray]:
        nonlocal previous_x, previous_residual
        residual = function(x)
        with np.errstate(all="ignore"):
            slope = (residual - previous_residual) / (x - previous_x)
            step = np.where(np.isfinite(slope), -residual / slope, np.nan)
        previous_x, previous_residual = x, residual
        return residual, np.where(residual == 0, 0.0, step)

    return compute_step


def invert_by_bisection(
    function: ElementwiseFunction, target: FloatArray, radius: float, tolerance: float
) -> FloatArray:
    """Return the x in (-`radius`, `radius`) at which an increasing function reaches `target`.

    The error is at most 2 * `tolerance`. All brackets have the same width, so an iteration costs
    less than one of `find_root`: about half, for a polynomial.
    """
    x, step = np.zeros_like(target), radius / 2
    while step > tolerance:
        x += np.where(function(x) < target, step, -step)
        step /= 2
    return x
