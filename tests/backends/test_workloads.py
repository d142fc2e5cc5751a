"""The benchmark's posteriors against NumPyro's, whose summaries are in benchmarks/data."""

import pytest

from benchmarks import bayessurv_sampler, summaries, workloads

WORKLOAD_NAMES = [
    "pbc-lasso-pl",
    "pbc-lasso-fl",
    "pbc-nmig-pl",
    "pbc-splines-pl",
    "pbc-splines-fl",
    "leuk-fl",
    "pbc-pgm",
]


def summarise_short_run(workload):
    fit = bayessurv_sampler.build_fitter(workload)(
        chains=2, draws=2500, seed=1, cores=1, log_likelihood=False
    )
    return summaries.summarise_draws(bayessurv_sampler.extract_named_draws(workload, fit))


@pytest.mark.parametrize("name", WORKLOAD_NAMES)
def test_posterior_matches_reference(name):
    table = summarise_short_run(workloads.load_workload(name))
    discrepancies = summaries.compute_reference_discrepancies(name, table)
    assert discrepancies.max() < 1, discrepancies.nlargest(5)
    # The tolerance grows with the Monte Carlo error, so also require a minimum ESS.
    assert summaries.compute_min_ess(table).min() > 200


def test_reference_comparison_detects_perturbed_prior():
    workload = workloads.load_workload("pbc-lasso-pl")
    workload.lasso_hyperprior = (2.0, 0.01)
    assert (
        summaries.compute_reference_discrepancies("pbc-lasso-pl", summarise_short_run(workload))[
            "log_lambda"
        ]
        > 1
    )
