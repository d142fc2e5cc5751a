"""Information criteria and model comparison."""

import copy

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import bayessurv as bs
from bayessurv.model.pointwise import compute_pointwise_log_likelihood
from bayessurv.storage.fit_view import FitView

pytestmark = [
    pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:.*(Pareto|extrapolates)"),
]


@pytest.mark.parametrize("name", ["bcoxfl", "baftpgm", "baftgg"])
def test_criteria_match_arviz_and_direct_formulas(veteran_fits, name):
    # Jitter breaks ties: ArviZ shortens the Pareto tail if a repeated draw lies at its cutoff.
    fit = copy.deepcopy(veteran_fits[name])
    fit.posterior["beta"].values *= 1 + 1e-9 * np.random.default_rng(1).random((2, 200, 1))
    fit.log_likelihood["time"].values[:] = compute_pointwise_log_likelihood(
        FitView(fit).build_model()
    ).T.reshape(2, 200, -1)
    actual, expected = bs.criteria(fit), az.loo(fit, reff=1.0)
    assert actual["elpd_loo"] == pytest.approx(expected.elpd, abs=1e-6)
    assert actual["se"] == pytest.approx(expected.se, abs=1e-6)
    log_likelihood = veteran_fits[name].log_likelihood["time"].to_numpy().reshape(400, -1)
    assert actual["lpml"] == pytest.approx(-np.log(np.exp(-log_likelihood).mean(axis=0)).sum())
    log_predictive_density = np.log(np.exp(log_likelihood).mean(axis=0))
    assert actual["waic"] == pytest.approx(
        -2 * (log_predictive_density - log_likelihood.var(axis=0)).sum()
    )
    assert actual["dic"] == pytest.approx(actual["loo"], abs=8)


def test_loo_matches_exact_leave_one_out_refits(simulate_exponential):
    data, expected_elpd = simulate_exponential(25), 0.0
    options = {"error": "gaussian", "seed": 1, "draws": 1000, "tune": 150, "chains": 2, "cores": 1}
    for label, row in data.iterrows():
        loo_fit = bs.baftpgm("Surv(t, d) ~ flat(x)", data.drop(label), **options)
        kind = "density" if row.d else "survival"
        likelihoods = bs.predict(loo_fit, data.loc[[label]], kind, row.t, draws=True).to_numpy()
        expected_elpd += logsumexp(np.log(likelihoods)) - np.log(likelihoods.size)
    actual = bs.criteria(bs.baftpgm("Surv(t, d) ~ flat(x)", data, **options | {"chains": 8}))
    assert actual["p_loo"] > 2
    assert actual["elpd_loo"] == pytest.approx(expected_elpd, abs=0.4)


def test_partial_likelihood_dic_is_close_to_aic(veteran_fits, r_scores):
    actual = bs.criteria(veteran_fits["bcoxpl"])
    assert actual.index.tolist() == ["dic", "p_dic"]
    assert_allclose(actual, [r_scores["fitted"]["aic"], 5], atol=1)


@pytest.mark.parametrize("true_model", ["cox", "aft"])
def test_compare_ranks_true_model_first(true_model, simulate_exponential, short_run_options):
    data, rng = simulate_exponential(600), np.random.default_rng(1)
    if true_model == "aft":
        time = np.exp(data.x + rng.normal(size=600))
    else:  # a bathtub hazard, which no accelerated failure time model reproduces
        cumulative_hazard = rng.exponential(np.exp(-1.5 * data.x))
        time = np.interp(cumulative_hazard, [0, 0.5, 0.8, 1000], [0, 0.5, 3, 500])
    data = data.assign(t=np.minimum(time, 5), d=time < 5)
    fitters = {"cox": bs.bcoxfl, "aft": bs.baftpgm}
    table = bs.compare(
        {
            name: fitter("Surv(t, d) ~ x", data, **short_run_options)
            for name, fitter in fitters.items()
        }
    )
    assert table.index[0] == true_model and table["rank"].tolist() == [0, 1]
    assert table["difference"].iloc[1] > 1.5 * table["se_difference"].iloc[1] > 0


def test_compare_matches_subjects_across_split_and_shuffled_rows(
    simulate_exponential, split_rows, short_run_options
):
    data, options = simulate_exponential(200), short_run_options | {"baseline": "weibull"}
    unsplit_fit = bs.bcoxfl("Surv(t, d) ~ x", data, **options)
    split_fit = bs.bcoxfl("Surv(s, t, d) ~ x", split_rows(data), id="id", **options)
    table = bs.compare({"unsplit": unsplit_fit, "split": split_fit})
    assert table["difference"].max() < 1.5 and table["se_difference"].max() < 1
    with pytest.raises(bs.DataError, match="different subjects"):
        bs.compare({"all": unsplit_fit, "subset": bs.bcoxfl("Surv(t, d) ~ x", data[1:], **options)})


def test_compare_rejects_incomparable_partial_likelihoods(veteran_fits, veteran, short_run_options):
    def fit_partial(terms, **options):
        return bs.bcoxpl(f"Surv(time, status) ~ {terms}", veteran, **short_run_options, **options)

    table = bs.compare({"age": fit_partial("age"), "all": veteran_fits["bcoxpl"]})
    assert table.index.tolist() == ["all", "age"]
    incomparable_fits = [
        veteran_fits["bcoxfl"],
        fit_partial("age + strata(trt)"),
        fit_partial("age", ties="breslow"),
    ]
    for other_fit in incomparable_fits:
        with pytest.raises(bs.DataError, match="partial likelihood"):
            bs.compare({"one": veteran_fits["bcoxpl"], "other": other_fit})
    with pytest.raises(bs.DataError, match="dict of named fits"):
        bs.compare(veteran_fits["bcoxfl"])
