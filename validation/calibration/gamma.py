"""Draws of the NGG mixture from its definition, as a normalized Poisson process of jumps."""

import numpy as np
from scipy import special, stats

from bayessurv.backends.aft_gg.distribution import GammaMixtureDistribution
from bayessurv.model.target import PosteriorVariable
from bayessurv.numerics.random_streams import RandomStreams

_JUMP_COUNT = 3000
_TIMES = np.array([0.4, 1.0, 1.8])  # at which the survival of the error is ranked


class GammaSurvival:
    """The survival distribution of each row, given its gamma kernel."""

    def __init__(self, shape, log_rate):
        self.shape, self.rate = shape, np.exp(log_rate)

    def compute_cumulative_hazard(self, time):
        return -np.log(special.gammaincc(self.shape, self.rate * time))

    def compute_log_hazard(self, time):
        return stats.gamma.logpdf(
            time, self.shape, scale=1 / self.rate
        ) + self.compute_cumulative_hazard(time)


def draw_distribution(backend, eta, centre, truth, rng):
    """Draw the rows' survival distribution, and add the true values to `truth`.

    `centre` is the constant that centring subtracted from the linear predictor `eta`.
    """
    prior, (sigmas, log_prior) = backend.prior, backend.prior.compute_discount_prior()
    sigma = truth["discount", None] = rng.choice(sigmas, p=np.exp(log_prior))
    if sigma == 0:
        mass = truth["mass", None] = rng.gamma(prior.mass[0], 1 / prior.mass[1])
        stick_fractions = rng.beta(1, mass, _JUMP_COUNT)
        weights = stick_fractions * np.cumprod(np.append(1, 1 - stick_fractions[:-1]))
    else:  # the jumps of a stable process, thinned with acceptance probability exp(-jump)
        arrivals = rng.exponential(size=_JUMP_COUNT).cumsum()
        log_jumps = np.log(prior.eta / special.gamma(1 - sigma) / arrivals) / sigma
        is_accepted = log_jumps < np.log(rng.exponential(size=_JUMP_COUNT))
        weights = special.softmax(np.where(is_accepted, log_jumps, -np.inf))
    bases = np.array(backend.base_rates)
    truth["base", None] = base = rng.choice(len(bases), p=bases[:, 0] / bases[:, 0].sum())
    shape, rate = (
        rng.gamma(*pair, _JUMP_COUNT) for pair in zip(prior.omega, 1 / bases[base], strict=True)
    )
    log_rate = np.log(rate) - centre * (not prior.center)
    label = rng.choice(_JUMP_COUNT, len(eta), p=weights / weights.sum())
    truth["clusters", None] = len(set(label))
    kernel_survival = special.gammaincc(shape, np.outer(_TIMES, np.exp(log_rate)))
    truth["survival", None] = kernel_survival @ weights
    return GammaSurvival(shape[label], log_rate[label] - eta)


def compute_survival_draws(backend, draws, seed):
    latent, draw_count = draws.posterior | draws.latent, draws.latent["base"].values.size
    streams = RandomStreams(seed, np.zeros(draw_count, int), np.arange(draw_count))
    distribution = GammaMixtureDistribution(
        backend, lambda name: latent[name].values[0], streams, None
    )
    values = distribution.compute_survival(
        np.zeros((1, draw_count)), np.zeros(1, int), _TIMES[None]
    )
    return {"survival": PosteriorVariable(values[0].T)}
