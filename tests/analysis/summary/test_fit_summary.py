"""The coefficient, smooth and parameter tables of `summary`, and its text and HTML."""

import re

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayessurv as bs


def stack_chains(array):
    return np.asarray(array).reshape(-1, *array.shape[2:])


def test_coefficient_table_matches_posterior_draws(get_trial_fit):
    fit = get_trial_fit("cox_pl", "arm + nmig(x, z) + ridge(C(w))")
    table, beta = bs.summary(fit).table, stack_chains(fit.posterior["beta"])
    assert table.index.name == "coef"
    np.testing.assert_allclose(table["lower"], np.quantile(beta, 0.025, axis=0))
    np.testing.assert_allclose(table["p_positive"], (beta > 0).mean(axis=0))
    np.testing.assert_allclose(table["ess"], az.ess(fit)["beta"], rtol=1e-6)
    assert table["inclusion"].notna().tolist() == [False, True, True, False, False, False]
    reference_coded = np.hstack([beta[:, :3], beta[:, 3:] - beta[:, [3]]])
    expected = np.exp(np.quantile(reference_coded, [0.5, 0.025, 0.975], axis=0)).T
    np.testing.assert_allclose(table[["ratio", "ratio_lower", "ratio_upper"]], expected)


def test_summary_reports_rows_priors_expansions_and_convergence(fit_short_run, trial):
    rows = trial.assign(**{"<b>1": trial.x, "<b>2": trial.z.mask(trial.z > 2)})
    report = bs.summary(fit_short_run("cox_pl", "Surv(t, d) ~ ps(age) + lasso('<b>*')", rows))
    complete_rows = rows.dropna()
    for text in [
        "Efron",
        f"{complete_rows.d.sum()} events",
        f"<b>2: {240 - len(complete_rows)}",
        "2 columns",
        "edf",
    ]:
        assert text in str(report)
    assert "Gamma" in str(report)
    assert report.verdict.startswith("Not converged")
    assert "<b>1" not in report._repr_html_()
    assert "&lt;b&gt;1" in report._repr_html_()


def test_effective_df_ranges_from_null_space_to_full_basis(get_trial_fit, model):
    fit = get_trial_fit(model, "ps(age, k=6) + (1 | centre)").copy()
    fit.posterior["tau2"].values = fit.posterior["tau2"].values * 0 + 1e-12
    assert bs.summary(fit).smooths["edf"].tolist() == pytest.approx([1, 0], abs=1e-3)
    fit.posterior["tau2"].values += 1e9
    assert bs.summary(fit).smooths["edf"].tolist() == pytest.approx([5, 11], abs=1e-3)


def test_summary_omits_variable_subsetted_to_zero_entries(get_trial_fit, all_terms):
    fit = get_trial_fit("cox_pl", all_terms)
    all_labels = bs.summary(fit).parameters.index
    assert all_labels.str.startswith("tau2").sum() == 2
    remaining_labels = bs.summary(fit.sel(smooth=[])).parameters.index
    assert remaining_labels.tolist() == all_labels[~all_labels.str.startswith("tau2")].tolist()


@pytest.mark.parametrize(("effect", "expected_labels"), [(0.0, set()), (1.5, {"g0"})])
def test_summary_lists_no_coefficient_that_depends_on_the_seed(effect, expected_labels):
    """Under the fixed shrinkage, a null column's mean is far smaller than its Monte Carlo error."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(100, 300)) * np.append(30, np.ones(299))).add_prefix("g")
    data["t"] = rng.exponential(np.exp(-effect * data.g0 / 30))
    formula = f"Surv(t) ~ ridge(g{int(not effect)}:g299, shrinkage=2e5, scale=False)"
    for seed in (1, 2):
        report = bs.summary(bs.bcoxpl(formula, data, seed=seed, tune=100))
        assert report.converged
        assert set(re.findall(r"^g\d+", str(report), re.MULTILINE)) == expected_labels
        assert "Monte Carlo error" in report._repr_html_()
