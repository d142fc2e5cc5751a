"""The convergence criteria, on draws with known defects."""

from unittest.mock import patch

import arviz as az
import numpy as np
import pytest

import bayessurv as bs
from bayessurv.inference import sampling
from bayessurv.inference.convergence import check_convergence
from bayessurv.model.target import PosteriorVariable
from bayessurv.sampler.workspace import LOG_STEP_SIZE


def check_draws(draws, divergent_fraction=0.0):
    return check_convergence({"x": PosteriorVariable(draws)}, divergent_fraction, 1000, True, {})


def test_slow_tail_fails_although_the_bulk_mixes():
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    draws[:, 100:127] += 9
    draws[:, 600:627] += 9
    assert az.ess(draws) > 400
    assert az.rhat(draws) < 1.01
    status = check_draws(draws)
    assert not status.converged
    assert f"tail ESS {az.ess(draws, method='tail', prob=(0.05, 0.95)):.0f}" in status.message


def test_divergences_fail_the_check():
    draws = np.random.default_rng(0).normal(size=(4, 1000))
    assert check_draws(draws, 0.019).converged
    status = check_draws(draws, 0.14)
    assert not status.converged
    assert "14.0% of the transitions diverged" in status.message


@pytest.mark.parametrize(
    ("fitter", "name"),
    [
        (bs.bcoxpl, "the term ps(age)"),
        (bs.bcoxpl, "the term (1 | inst)"),
        (bs.bcoxfl, "baseline"),
        (bs.baftpgm, "error_weights"),
    ],
)
def test_stuck_latent_variable_is_reported(fitter, name):
    read_variables = sampling.read_monitored_variables

    def shift_first_chain(*arguments):
        variables = read_variables(*arguments)
        if name in variables:
            values = variables[name].values.copy()
            values[0] += 100
            variables[name] = variables[name]._replace(values=values)
        return variables

    data = bs.datasets.load("lung").dropna(subset="inst")
    with (
        patch.object(sampling, "read_monitored_variables", shift_first_chain),
        pytest.warns(bs.ConvergenceWarning) as caught,
    ):
        fitter("Surv(time, status == 2) ~ ps(age) + (1 | inst)", data, seed=1, draws=300, tune=200)
    assert f"The worst variable is {name}," in str(caught[-1].message)


def test_divergent_run_is_repeated_with_smaller_steps():
    run_warmup = sampling.run_warmup

    def inflate_step_size(runner, estimator, mass_matrix, chains, tune):
        result = run_warmup(runner, estimator, mass_matrix, chains, tune)
        for chain in chains:
            chain.tuning[LOG_STEP_SIZE] += np.log(8)
        return result

    formula, data = "Surv(time, event) ~ ridge(., shrinkage=0.5)", bs.datasets.load("nki70")
    with patch.object(sampling, "run_warmup", inflate_step_size):
        with pytest.warns(bs.ConvergenceWarning, match="diverged"):
            bs.bcoxpl(formula, data, seed=1, draws=200)
        fit = bs.bcoxpl(formula, data, seed=1)
    assert bs.summary(fit).converged
    assert fit.sample_stats["diverging"].mean() < 0.02
