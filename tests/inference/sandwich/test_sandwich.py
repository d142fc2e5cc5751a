"""Robust fits against exact references: duplicated rows, rescaled weights and the jackknife."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayessurv as bs
from bayessurv.inference.sandwich import draw_map, subspace
from bayessurv.numerics.convergence_statistics import compute_convergence_statistics

OPTIONS = {"seed": 1, "cores": 1, "chains": 2, "tune": 150, "draws": 1000}
SHORT_OPTIONS = OPTIONS | {"tune": 40, "draws": 50}
PATIENTS = pd.DataFrame({"arm": [0, 1], "x": [0.0, 1.0]})
pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")


def simulate_subjects(row_count=200, column_count=0, seed=0):
    rng = np.random.default_rng(seed)
    arm, x = np.arange(row_count) % 2, rng.standard_normal(row_count)
    time, end = rng.exponential(np.exp(0.5 * arm - 0.5 * x)), rng.uniform(1, 4, row_count)
    columns = {"t": np.minimum(time, end), "d": time < end, "arm": arm, "x": x}
    noise = pd.DataFrame(rng.standard_normal((row_count, column_count))).add_prefix("g")
    weights = rng.uniform(0.5, 3, row_count)
    return pd.DataFrame(columns | {"id": np.arange(row_count), "w": weights}).join(noise)


def duplicate_rows(data, copy_count=4):
    return pd.concat([data] * copy_count, ignore_index=True)


def read_sds(fit, name="beta"):
    return fit.posterior[name].std(("chain", "draw")).to_numpy()


@pytest.mark.parametrize(
    ("fitter", "terms", "options"),
    [
        (bs.bcoxpl, "arm + ps(x)", {"ties": "breslow"}),
        (bs.bcoxfl, "x + strata(arm)", {}),
        (bs.baftpgm, "arm + x", {}),
    ],
)
def test_duplicated_rows_add_no_information_to_curves(fitter, terms, options):
    """Ignoring the clusters would halve the sds. The model is right, so both variances agree."""
    data, formula = simulate_subjects(400), f"Surv(t, d) ~ {terms}"
    expected, actual = (
        bs.predict(fitter(text, rows, **OPTIONS, **options), PATIENTS, times=[0.3, 1.0])
        for text, rows in ((formula, data), (f"{formula} + cluster(id)", duplicate_rows(data)))
    )
    assert_allclose(actual["sd"], expected["sd"], rtol=0.2)
    assert_allclose((actual["mean"] - expected["mean"]) / expected["sd"], 0, atol=0.3)


@pytest.mark.parametrize("prior", ["ridge", "lasso", "nmig", "horseshoe"])
def test_duplicated_rows_do_not_weaken_shrinkage(prior):
    data, formula = simulate_subjects(300, 20), f"Surv(t, d) ~ arm + {prior}(x, g0:g19)"
    expected, actual = (
        bs.bcoxpl(text, rows, ties="breslow", **OPTIONS).posterior["beta"].to_numpy()
        for text, rows in ((formula, data), (f"{formula} + cluster(id)", duplicate_rows(data)))
    )
    assert_allclose(actual[..., :2].std(axis=(0, 1)), expected[..., :2].std(axis=(0, 1)), rtol=0.2)
    assert np.mean(actual[..., 2:] ** 2) == pytest.approx(np.mean(expected[..., 2:] ** 2), rel=0.3)


def test_time_varying_effect_matches_between_duplicated_and_single_rows():
    data, options = simulate_subjects(80), OPTIONS | {"chains": 1, "ties": "breslow"}
    formula = "Surv(t, d) ~ tv(arm) + cluster(id)"
    expected, actual = (
        bs.predict(bs.bcoxpl(formula, rows, **options), PATIENTS, times=[0.3, 1.0])["sd"]
        for rows in (data, duplicate_rows(data, 2))
    )
    assert_allclose(actual, expected, rtol=0.1)


def test_prior_variance_is_kept():
    """Under a prior that dominates the data, S J S would be far below the prior variance."""
    formula = "Surv(t, d) ~ normal(arm, sd=0.02) + x + cluster(id)"
    fit = bs.bcoxpl(formula, duplicate_rows(simulate_subjects()), **OPTIONS)
    assert bs.summary(fit).table["sd"]["arm"] == pytest.approx(0.02, rel=0.06)


@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.bcoxfl, bs.baftpgm])
def test_common_factor_in_weights_changes_nothing(fitter):
    data = simulate_subjects(900)
    first, second = (
        fitter("Surv(t, d) ~ arm + ps(x)", data, weights=data.w * factor, **SHORT_OPTIONS)
        for factor in (1e-3, 731.0)
    )
    assert_array_equal(first.posterior["beta"], second.posterior["beta"])
    assert_allclose(*(bs.predict(f, PATIENTS, times=1)["sd"] for f in (first, second)), rtol=1e-6)
    assert_allclose(*(bs.summary(fit).smooths["edf"] for fit in (first, second)), rtol=1e-6)


def test_few_clusters_widen_intervals_to_the_t_distribution():
    """The interval of a normal mean is that of the t test on the clusters' means."""
    rng, cluster = np.random.default_rng(0), np.arange(600) % 6
    log_time = rng.standard_normal(600) + 0.2 * rng.standard_normal(6)[cluster]
    data = pd.DataFrame({"t": np.exp(log_time), "g": cluster})
    with pytest.warns(bs.DataWarning, match="only 6 clusters.*df=5"):
        fit = bs.baftpgm("Surv(t) ~ cluster(g)", data, error="gaussian", **OPTIONS)
    expected = stats.ttest_1samp(np.bincount(cluster, log_time) / 100, 0).confidence_interval()
    actual = np.quantile(fit.posterior["intercept"], [0.025, 0.975])
    assert_allclose(actual, expected, atol=0.05 * np.ptp(expected))
    assert "df=5" in bs.summary(fit).facts["Variance"]


@pytest.mark.filterwarnings("ignore::bayessurv.PriorWarning")
def test_level_without_events_keeps_a_wide_interval():
    """Its scores are all near 0, so the plain sandwich variance would be too."""
    data = simulate_subjects(400).assign(rare=lambda frame: frame.id < 40)
    data["d"] &= ~data.rare
    expected, actual = (
        read_sds(bs.bcoxpl("Surv(t, d) ~ rare + x", data, robust=robust, **OPTIONS))
        for robust in (False, True)
    )
    assert_allclose(actual, expected, rtol=0.2)


def test_case_cohort_weights_keep_the_information_of_the_events():
    """All 1% of a cohort with an event, and 5% of the others, lose little precision."""
    cohort = simulate_subjects(10_000)
    cohort = cohort.assign(t=cohort.t.clip(upper=0.012), d=cohort.t < 0.012)
    sample = cohort[cohort.d | (cohort.id // 2 % 20 == 0)]
    formula = "Surv(t, d) ~ ridge(arm, x)"
    expected = bs.summary(bs.bcoxpl(formula, cohort, **OPTIONS)).table
    fit = bs.bcoxpl(formula, sample, weights=np.where(sample.d, 1, 20), robust=True, **OPTIONS)
    actual = bs.summary(fit).table
    assert_allclose(actual["sd"] / expected["sd"], 1.2, atol=0.2)
    assert_allclose((actual["mean"] - expected["mean"]) / actual["sd"], 0, atol=1)


def simulate_pairs(pair_count, column_count=0):
    """Pairs with a strong shared frailty. `arm` varies within a pair, and `x` between pairs."""
    data, rng = simulate_subjects(2 * pair_count, column_count), np.random.default_rng(1)
    x, frailty = np.repeat(rng.standard_normal((2, pair_count)), 2, axis=1)
    return data.assign(t=rng.exponential(np.exp(2 * frailty - data.arm)), d=1, x=x, id=data.id // 2)


def test_subspace_of_a_wide_model_gives_unpenalised_terms_their_full_variance(monkeypatch):
    data = simulate_pairs(150, 120)
    data["g0"] += 3 * data.x
    formula = "Surv(t, d) ~ arm + x + ridge(g0:g119, shrinkage=10) + cluster(id)"
    expected = read_sds(bs.bcoxpl(formula, data, **OPTIONS))
    for name, value in {"MAX_FULL": 50, "MAX_NARROW": 10, "LEADING": 10}.items():
        monkeypatch.setattr(subspace, f"_{name}_DIMENSION", value)
    actual = read_sds(bs.bcoxpl(formula, data, **OPTIONS))
    assert_allclose(actual[:2], expected[:2], rtol=0.05)


def test_wide_model_allocates_no_square_matrix():
    data = simulate_pairs(50, 6000)
    formula = "Surv(t, d) ~ arm + ridge(g0:g5999) + cluster(id)"
    bs.bcoxpl("Surv(t, d) ~ ridge(g0:g3) + cluster(id)", data, **SHORT_OPTIONS)  # loads the kernels
    tracemalloc.start()
    try:
        bs.bcoxpl(formula, data, **SHORT_OPTIONS)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * 6000**2


def test_shared_multipliers_keep_the_variance_of_curves(monkeypatch):
    def compute_sds():
        fit = bs.bcoxpl("Surv(t, d) ~ arm + x + cluster(id)", simulate_pairs(1500), **OPTIONS)
        return bs.predict(fit, PATIENTS, times=[0.1, 1, 5])["sd"]

    expected = compute_sds()
    monkeypatch.setattr(draw_map, "_MAX_MULTIPLIER_COUNT", 500)
    assert_allclose(compute_sds(), expected, rtol=0.1)


def test_frailty_keeps_its_variance_under_the_same_clusters():
    data, formula = simulate_pairs(100), "Surv(t, d) ~ arm + x + (1 | id)"
    expected, actual = (
        bs.bcoxpl(f, data, **OPTIONS) for f in (formula, f"{formula} + cluster(id)")
    )
    assert_allclose(read_sds(actual), read_sds(expected), rtol=0.2)
    assert_allclose(actual.posterior["tau2"].mean(), expected.posterior["tau2"].mean(), rtol=0.25)


def test_stratum_within_one_cluster_has_independent_baseline_noise():
    data = simulate_subjects(1200).assign(site=lambda frame: frame.id % 60)
    expected, actual = (
        bs.predict(bs.bcoxpl(formula, data, **OPTIONS), {"site": [3]}, times=0.5)["sd"]
        for formula in ("Surv(t, d) ~ strata(site)", "Surv(t, d) ~ strata(site) + cluster(site)")
    )
    assert_allclose(actual, expected, rtol=0.05)


def test_baseline_draws_are_monotone_and_survive_subsetting():
    fit = bs.bcoxpl("Surv(t, d) ~ arm + x", simulate_subjects(), weights="w", **SHORT_OPTIONS)
    draws = bs.predict(fit, PATIENTS, "cumhaz", np.linspace(0, 3, 200), draws=True)
    assert (draws.diff("time") >= 0).all()
    subset = bs.predict(fit.sel(draw=[3, 7]), PATIENTS, "cumhaz", draws.time, draws=True)
    assert_allclose(subset, draws.sel(draw=[3, 7]), rtol=1e-9)


def test_convergence_status_describes_the_returned_draws():
    fit = bs.bcoxpl("Surv(t, d) ~ arm + x + cluster(id)", simulate_pairs(100), seed=1, cores=1)
    statistics = compute_convergence_statistics(fit.posterior["beta"].to_numpy())
    assert f"smallest ESS {statistics.ess.min():,.0f} (bulk)" in bs.summary(fit).verdict


def test_proportionality_test_counts_clusters_and_not_rows():
    data = simulate_subjects(500)
    data["t"] **= 1 + 0.3 * data.arm
    expected, actual = (
        bs.check_ph(bs.bcoxpl(formula, rows, ties="breslow", **OPTIONS))
        for formula, rows in (
            ("Surv(t, d) ~ arm + x", data),
            ("Surv(t, d) ~ arm + x + cluster(id)", duplicate_rows(data)),
        )
    )
    assert expected["p"]["arm"] < 0.01
    assert_allclose(actual[["chisq", "df"]], expected[["chisq", "df"]], rtol=0.2, atol=0.3)
    assert_allclose(actual["trend"], expected["trend"], atol=0.05)
