import warnings

import numpy as np
import pytest

import bayessurv as bs

VETERAN = bs.datasets.load("veteran")
pytestmark = pytest.mark.filterwarnings("error::bayessurv.ConvergenceWarning")


def test_bayes_factor_favours_trimodal_mixture_and_reports_calibrated_mcse():
    warnings.simplefilter("ignore", bs.ConvergenceWarning)  # expected with 1000 particles
    times = bs.simulate.gamma_mixture(seed=1)["time"]
    results = [bs.bayes_factor(times, particles=1000, seed=seed) for seed in range(12)]
    assert max(result.log10_bf for result in results) < -3
    empirical_sd = np.std([result.log_bf for result in results], ddof=1)
    assert 0.4 < empirical_sd / np.mean([result.log_mcse for result in results]) < 2
    assert bs.bayes_factor(times / 365, particles=1000, seed=0).bf == pytest.approx(results[0].bf)


def test_bayes_factor_warns_if_effective_sample_size_is_low(recwarn):
    warnings.simplefilter("always")
    times = bs.simulate.gamma_mixture(seed=1)["time"]
    effective_sizes = np.array(
        [bs.bayes_factor(times, particles=100, seed=seed).ess for seed in range(10)]
    )
    messages = [
        str(warning.message) for warning in recwarn if warning.category is bs.ConvergenceWarning
    ]
    assert 0 < len(messages) == (effective_sizes < 10).sum() < len(effective_sizes)
    assert all("particles=1000" in message for message in messages)


@pytest.mark.parametrize("times", [[1.0], [1, 2, np.nan], [0, 1, 2], ["1", "2"], VETERAN, [3] * 9])
def test_bayes_factor_rejects_invalid_times(times):
    with pytest.raises(bs.DataError, match=r"[Tt]imes"):
        bs.bayes_factor(times)
