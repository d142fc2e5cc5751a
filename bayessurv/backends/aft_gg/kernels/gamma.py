"""The gamma distribution with rate 1 on the log scale, since variates underflow at small shapes."""

import math

from numpy.random import Generator

from bayessurv.numerics.jit import kernel, ordered_kernel

_NORMAL_APPROXIMATION_SHAPE = 1e5


@kernel
def draw_log_gamma(rng: Generator, shape: float) -> float:
    log_draw = math.log(rng.standard_gamma(shape if shape >= 1.0 else shape + 1.0))
    return log_draw if shape >= 1.0 else log_draw - rng.standard_exponential() / shape


@kernel
def _build_envelope_side(
    slope: float, exp_mode: float, sign: float, max_width: float
) -> tuple[float, float, float, float]:
    """Build one side of the rejection envelope.

    The envelope is flat until the log density has decreased by about 1, and then follows its
    tangent. Return the width of the flat segment, the decrease and the tangent's decay rate at its
    end, and the area of the tail.
    """
    inverse = 1.0 / exp_mode
    width = inverse + math.sqrt(2.0 * inverse)
    width = math.log1p(width) if sign > 0.0 else width
    width = min(width, 1.0 / slope) if slope > 0.0 else width
    if width >= max_width:
        return max_width, 0.0, 1.0, 0.0
    growth = math.expm1(sign * width)
    decrease = slope * width + exp_mode * (growth - sign * width)
    rate = slope + sign * exp_mode * growth
    return width, decrease, rate, math.exp(-decrease) / rate


@ordered_kernel
def draw_truncated_log_gamma(rng: Generator, shape: float, lower: float, upper: float) -> float:
    """Draw y in (`lower`, `upper`) with density proportional to exp(shape * y - exp(y)).

    Uses rejection sampling. The density is log-concave for every `shape`, so one envelope has a
    high acceptance rate on all intervals, including those in the extreme tails.
    """
    mode = min(max(math.log(shape), lower), upper)
    exp_mode = max(math.exp(mode), 1e-300)
    right_width, right_decrease, right_rate, right_area = _build_envelope_side(
        exp_mode - shape, exp_mode, 1.0, upper - mode
    )
    left_width, left_decrease, left_rate, left_area = _build_envelope_side(
        shape - exp_mode, exp_mode, -1.0, mode - lower
    )
    for _ in range(1000):  # bounded, so that a NaN cannot hang the chain
        offset = rng.random() * (left_width + right_width + left_area + right_area) - left_width
        envelope = 0.0
        if offset > right_width:
            excess = rng.standard_exponential()
            if offset < right_width + right_area:
                offset, envelope = right_width + excess / right_rate, right_decrease + excess
            else:
                offset, envelope = -left_width - excess / left_rate, left_decrease + excess
        decrease = exp_mode * math.expm1(offset) - shape * offset
        if lower <= mode + offset <= upper and decrease - envelope < rng.standard_exponential():
            return mode + offset
    return mode


@ordered_kernel
def compute_log_tails(shape: float, y: float, log_density: float) -> tuple[float, float]:
    """Return log P(Y < y) and log P(Y > y) for Y = log Gamma(shape, 1), given its `log_density`."""
    if shape > _NORMAL_APPROXIMATION_SHAPE:
        # The expansions need about sqrt(shape) terms, so use Wilson and Hilferty (1931).
        z = math.sqrt(4.5 * shape) * (math.expm1((y - math.log(shape)) / 3.0) + 1.0 / (9.0 * shape))
        return math.log(0.5 * math.erfc(-z)), math.log(0.5 * math.erfc(z))
    x = math.exp(y)
    if x < shape + 1.0:
        term = total = 1.0 / shape
        divisor = shape
        while term > 1e-13 * total:
            divisor += 1.0
            term *= x / divisor
            total += term
        log_cdf = min(log_density + math.log(total), -1e-300)
        return log_cdf, _compute_log_complement(log_cdf)
    # Legendre's continued fraction, by the modified Lentz method.
    b = x + 1.0 - shape
    c, d = math.inf, 1.0 / b
    total, change, i = d, 0.0, 0.0
    while abs(change - 1.0) > 1e-13:
        i += 1.0
        a = i * (shape - i)
        b += 2.0
        c, d = b + a / c, 1.0 / (b + a * d)
        change = c * d
        total *= change
    log_survival = log_density + math.log(total)
    return _compute_log_complement(log_survival), log_survival


@ordered_kernel
def _compute_log_complement(log_p: float) -> float:
    return math.log1p(-math.exp(log_p)) if log_p < -0.7 else math.log(-math.expm1(log_p))


@ordered_kernel
def compute_log_probability(shape: float, lower: float, upper: float) -> tuple[float, float]:
    """Return log P(`lower` < Y < `upper`), and its derivative as both bounds decrease.

    Y is log Gamma(shape, 1). Equal bounds give the log density.
    """
    is_exact, log_gamma = lower == upper, math.lgamma(shape)
    lower, upper = min(max(lower, -1e300), 700.0), min(upper, 700.0)
    lower_log_density = shape * lower - math.exp(lower) - log_gamma
    if is_exact:
        return lower_log_density, math.exp(lower) - shape
    upper_log_density = shape * upper - math.exp(upper) - log_gamma
    smaller, larger = compute_log_tails(shape, lower, lower_log_density)
    upper_log_cdf, upper_log_survival = compute_log_tails(shape, upper, upper_log_density)
    if upper_log_cdf < larger:
        larger = upper_log_cdf
    else:
        smaller = upper_log_survival
    if not smaller < larger:
        return -math.inf, 0.0
    value = larger + _compute_log_complement(smaller - larger)
    return value, math.exp(lower_log_density - value) - math.exp(upper_log_density - value)
