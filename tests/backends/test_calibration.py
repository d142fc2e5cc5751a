"""A short run of validation/calibration. It detects large errors; small ones need the full run."""

from dataclasses import replace

import pytest

from validation.calibration import experiment
from validation.calibration.cases import CASES

SIGNIFICANCE_LEVEL = 0.001


def compute_adjusted_p_value(name, replicate_count):
    p_values = experiment.compute_p_values(experiment.simulate_ranks(CASES[name], replicate_count))
    return p_values.min() * len(p_values)


@pytest.mark.parametrize(
    ("name", "replicate_count"),
    [
        ("cox_pl group enet, nmig", 100),
        ("cox_pl horseshoe", 60),
        ("cox_pl ps", 100),
        ("cox_pl tv", 40),
        ("cox_pl wide lasso", 60),
        ("cox_fl tv", 30),
        ("cox_fl frailty", 100),
        ("cox_fl weibull, mixed", 100),
        ("aft_pgm gaussian, mixed", 100),
        ("aft_pgm pgm, right", 40),
    ],
)
def test_rank_of_true_value_among_draws_is_uniform(name, replicate_count):
    assert compute_adjusted_p_value(name, replicate_count) > SIGNIFICANCE_LEVEL


def test_calibration_fails_without_jacobian(monkeypatch):
    """Without the Jacobian, a move on log tau^2 targets InvGamma(a + 1, b), not InvGamma(a, b)."""
    original_fit_case = experiment.fit_case

    def fit_without_jacobian(case, compiled, response, seed):
        penalties = [
            penalty._replace(prior=replace(penalty.prior, a=penalty.prior.a + 1))
            for penalty in compiled.coefficients.penalties
        ]
        coefficients = replace(compiled.coefficients, penalties=penalties)
        return original_fit_case(case, compiled._replace(coefficients=coefficients), response, seed)

    monkeypatch.setattr(experiment, "fit_case", fit_without_jacobian)
    assert compute_adjusted_p_value("cox_pl ps", 100) < SIGNIFICANCE_LEVEL
