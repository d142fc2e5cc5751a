"""Speed baseline for `aft_gg`: the Polya-urn sampler of Argiento, Guglielmi and Pievatolo.

Model: T = exp(-x'beta) V, V ~ mixture of Gamma(shape a, rate b) kernels, mixing measure
NGG(sigma, eta) centred on Exp(gamma1) x Exp(gamma2), exp(beta_j) ~ Gamma(a0, b0).
One sweep: urn update, acceleration step, coefficients one at a time (Gibbs for a 0/1
covariate, Metropolis otherwise), imputation of censored times, sigma on a grid.
"""

from math import exp, lgamma, log, log1p, sqrt

import numpy as np
from numba import njit
from scipy.special import gammaln, logsumexp

SIGMA_GRID = np.arange(1, 100) / 100


def compute_log_v(n, sigma, eta):
    """Compute log V(n, k) for k = 1..n. For sigma = 0, `eta` is the Dirichlet process mass."""
    k = np.arange(1, n + 1)
    if sigma == 0:
        return k * log(eta) + gammaln(eta) - gammaln(eta + n)
    grid_spacing = min(0.1, 0.4 / sqrt(n))
    y = np.arange(log(min(sigma * eta, 1.0)) - 40 / n - 2, log(3 * n + 60), grid_spacing)
    z = np.exp(y)
    log_common_factor = y - z + (n - 1) * np.log(-np.expm1(-np.log1p(z / eta) / sigma))
    terms = (k[:, None] - 1) * np.log(sigma * (eta + z)) + log_common_factor
    return logsumexp(terms, axis=1) + log(grid_spacing) - gammaln(n)


def build_log_tables(n, sigmas, eta):
    """Tabulate log V(n, k) by [sigma, k] and log (1 - sigma)_(m - 1) by [sigma, m]."""
    log_v = np.full((len(sigmas), n + 1), -np.inf)
    log_v[:, 1:] = [compute_log_v(n, s, eta) for s in sigmas]
    log_rising_factorial = np.zeros_like(log_v)
    log_rising_factorial[:, 1:] = gammaln(np.arange(1, n + 1) - sigmas[:, None]) - gammaln(
        1 - sigmas[:, None]
    )
    return log_v, log_rising_factorial


@njit
def draw_categorical(log_weights, count):
    """Draw an index with probability proportional to exp(log_weights[:count]).

    Overwrites `log_weights`.
    """
    max_log_weight = log_weights[:count].max()
    total = 0.0
    for j in range(count):
        total += exp(log_weights[j] - max_log_weight)
        log_weights[j] = total
    u = np.random.random() * total
    j = 0
    while j < count - 1 and log_weights[j] < u:
        j += 1
    return j


@njit
def draw_log_truncated_gamma(a, log_z):
    """Draw the log of a Gamma(a, 1) variate truncated below at z, by rejection sampling."""
    z = exp(log_z)
    if a >= 1 and z < a + 0.5 * sqrt(a):
        while True:
            x = np.random.gamma(a, 1.0)
            if x > z:
                return log(x)
    if z >= 1:
        rate = 1 - max(a - 1, 0.0) / z
        while True:
            e = np.random.exponential(1.0) / rate
            if log(np.random.random()) < (a - 1) * log1p(e / z) - (1 - rate) * e:
                return log(z + e)
    mass = -np.expm1(a * log_z)  # envelope: x^(a-1) on (z, 1), exp(-x) above 1
    while True:
        if np.random.random() * (mass / a + exp(-1.0)) < mass / a:
            log_x = log1p(-mass * np.random.random()) / a
            if log(np.random.random()) < -exp(log_x):
                return log_x
        else:
            log_x = log1p(np.random.exponential(1.0))
            if log(np.random.random()) < (a - 1) * log_x:
                return log_x


@njit
def compute_log_shape_density(y, m, sum_log, log_rate, gamma1):
    """Compute the log density of y = log(shape) in a cluster of m rows, rate marginalised."""
    a = exp(y)
    return y + a * (sum_log - gamma1 - m * log_rate) + lgamma(m * a + 1) - m * lgamma(a)


@njit
def update_cluster_parameters(
    log_errors, labels, cluster_sizes, shapes, rates, cluster_count, gamma1, gamma2
):
    """Redraw every cluster's shape (slice sampling) and then its rate (Gibbs)."""
    total, sum_log = np.full(cluster_count, gamma2), np.zeros(cluster_count)
    for i in range(len(labels)):
        total[labels[i]] += exp(log_errors[i])
        sum_log[labels[i]] += log_errors[i]
    for j in range(cluster_count):
        args = (cluster_sizes[j], sum_log[j], log(total[j]), gamma1)
        y0 = log(shapes[j])
        slice_level = compute_log_shape_density(y0, *args) - np.random.exponential(1.0)
        width = 3 / sqrt(cluster_sizes[j])
        lower = y0 - width * np.random.random()
        upper = lower + width
        while compute_log_shape_density(lower, *args) > slice_level:
            lower -= width
        while compute_log_shape_density(upper, *args) > slice_level:
            upper += width
        while True:
            y = np.random.uniform(lower, upper)
            if compute_log_shape_density(y, *args) >= slice_level:
                break
            if y < y0:
                lower = y
            else:
                upper = y
        shapes[j] = exp(y)
        rates[j] = np.random.gamma(cluster_sizes[j] * shapes[j] + 1, 1 / total[j])


@njit
def update_assignments(
    log_errors, labels, cluster_sizes, shapes, rates, cluster_count, sigma, log_v, gamma1, gamma2
):
    """Reassign each row by the Polya urn scheme, and return the number of clusters."""
    n = len(labels)
    log_weights, log_normalisers = np.empty(n + 1), np.empty(n)
    for j in range(cluster_count):
        log_normalisers[j] = shapes[j] * log(rates[j]) - lgamma(shapes[j])
    for i in range(n):
        j = labels[i]
        cluster_sizes[j] -= 1
        if cluster_sizes[j] == 0:  # the last cluster takes the label of the empty one
            cluster_count -= 1
            cluster_sizes[j], shapes[j], rates[j], log_normalisers[j] = (
                cluster_sizes[cluster_count],
                shapes[cluster_count],
                rates[cluster_count],
                log_normalisers[cluster_count],
            )
            for r in range(n):
                if labels[r] == cluster_count:
                    labels[r] = j
        v = exp(log_errors[i])
        for j in range(cluster_count):  # densities of log v
            log_weights[j] = (
                log_v[cluster_count]
                + log(cluster_sizes[j] - sigma)
                + log_normalisers[j]
                + shapes[j] * log_errors[i]
                - rates[j] * v
            )
        rate = gamma1 + log(v + gamma2) - log_errors[i]
        log_weights[cluster_count] = log_v[cluster_count + 1] + log(
            gamma1 * gamma2 / ((v + gamma2) * rate**2)
        )
        j = draw_categorical(log_weights, cluster_count + 1)
        if j == cluster_count:
            shapes[j] = np.random.gamma(2.0, 1 / rate)
            rates[j] = np.random.gamma(shapes[j] + 1, 1 / (gamma2 + v))
            log_normalisers[j] = shapes[j] * log(rates[j]) - lgamma(shapes[j])
            cluster_sizes[j] = 0
            cluster_count += 1
        labels[i] = j
        cluster_sizes[j] += 1
    return cluster_count


@njit
def update_coefficient(x, is_binary, beta, log_errors, labels, shapes, rates, a0, b0, step_size):
    """Draw the increment of one coefficient, apply it to `log_errors`, and return it."""
    if is_binary:
        shape, rate = a0, b0
        for i in range(len(labels)):
            if x[i] == 1:
                shape += shapes[labels[i]]
                rate += rates[labels[i]] * exp(log_errors[i] - beta)
        increment = log(np.random.gamma(shape, 1 / rate)) - beta
    else:
        increment = step_size * np.random.normal()
        log_acceptance_ratio = a0 * increment - b0 * (exp(beta + increment) - exp(beta))
        for i in range(len(labels)):
            log_acceptance_ratio += shapes[labels[i]] * x[i] * increment - rates[labels[i]] * exp(
                log_errors[i]
            ) * np.expm1(x[i] * increment)
        if not log(np.random.random()) < log_acceptance_ratio:
            return 0.0
    log_errors += increment * x
    return increment


@njit
def run_sweep(
    log_times,
    event,
    X,
    is_binary,
    log_errors,
    labels,
    cluster_sizes,
    shapes,
    rates,
    cluster_count,
    sigma_index,
    beta,
    step_size,
    prior,
):
    """Update all parameters once, and return the number of clusters and the index of sigma."""
    gamma1, gamma2, a0, b0, sigmas, log_prior, log_v, log_rising_factorial = prior
    cluster_count = update_assignments(
        log_errors,
        labels,
        cluster_sizes,
        shapes,
        rates,
        cluster_count,
        sigmas[sigma_index],
        log_v[sigma_index],
        gamma1,
        gamma2,
    )
    update_cluster_parameters(
        log_errors, labels, cluster_sizes, shapes, rates, cluster_count, gamma1, gamma2
    )
    for j in range(len(beta)):
        beta[j] += update_coefficient(
            X[:, j], is_binary[j], beta[j], log_errors, labels, shapes, rates, a0, b0, step_size[j]
        )
    for i in range(len(labels)):
        if not event[i]:
            log_rate = log(rates[labels[i]])
            log_errors[i] = (
                draw_log_truncated_gamma(
                    shapes[labels[i]], log_rate + log_times[i] + (X[i] * beta).sum()
                )
                - log_rate
            )
    log_weights = log_prior + log_v[:, cluster_count]
    for j in range(cluster_count):
        log_weights += log_rising_factorial[:, cluster_sizes[j]]
    return cluster_count, draw_categorical(log_weights, len(log_weights))


@njit
def run_chain(log_times, event, X, is_binary, prior, warmup, draws, seed):
    """Run one chain, and return a row (beta..., sigma, number of clusters) for each draw."""
    np.random.seed(seed)
    n, p = X.shape
    labels, cluster_sizes = np.zeros(n, np.int64), np.zeros(n, np.int64)
    cluster_sizes[0], cluster_count, sigma_index = n, 1, 0
    shapes, rates, beta, log_errors = np.ones(n), np.ones(n), np.zeros(p), log_times.copy()
    step_size = 1 / np.sqrt((X**2).sum(axis=0))
    samples = np.empty((draws, p + 2))
    for iteration in range(-warmup, draws):
        previous_beta = beta.copy()
        cluster_count, sigma_index = run_sweep(
            log_times,
            event,
            X,
            is_binary,
            log_errors,
            labels,
            cluster_sizes,
            shapes,
            rates,
            cluster_count,
            sigma_index,
            beta,
            step_size,
            prior,
        )
        if iteration < 0:  # tune towards 44% acceptance
            step_size *= np.exp(((beta != previous_beta) - 0.44) / sqrt(iteration + warmup + 10.0))
            step_size[is_binary] = 1.0
        else:
            samples[iteration, :p], samples[iteration, p], samples[iteration, p + 1] = (
                beta,
                prior[4][sigma_index],
                cluster_count,
            )
    return samples


def build_prior(n, gamma2, median=2.44, eta=5.77, sigma=None, a0=1e-3, b0=1e-3):
    """Build the prior tuple. `sigma=None` selects Beta(1, 4), normalised over `SIGMA_GRID`."""
    sigmas = SIGMA_GRID if sigma is None else np.array([float(sigma)])
    log_prior = 3 * np.log1p(-sigmas)
    return (
        log1p(gamma2 / median),
        gamma2,
        a0,
        b0,
        sigmas,
        log_prior,
        *build_log_tables(n, sigmas, eta),
    )
