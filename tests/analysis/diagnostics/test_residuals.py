"""Martingale, deviance, Schoenfeld and Cox-Snell residuals."""

import pytest
from numpy.testing import assert_allclose

import bayessurv as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_residuals_match_r_at_fixed_coefficients(tied_veteran, r_scores, ties, short_run_options):
    formula = "Surv(entry, month, status) ~ karno + age + strata(trt)"
    fit = bs.bcoxpl(formula, tied_veteran, weights="w", ties=ties, **short_run_options)
    fit.posterior["beta"].values[:] = [-0.03, 0.01]
    expected = r_scores["residuals"][ties]
    for kind in ("martingale", "deviance"):
        assert_allclose(bs.residuals(fit, kind)["mean"], expected[kind], atol=1e-7)
    actual = bs.residuals(fit, "schoenfeld")["mean"].to_numpy().reshape(-1, 2)
    assert_allclose(actual, expected["schoenfeld"], atol=1e-7)


def test_mean_martingale_residuals_are_within_quarter_sd_of_r(veteran, r_scores):
    fit = bs.bcoxpl("Surv(time, status) ~ karno + age + celltype", veteran, seed=1, cores=1)
    table = bs.residuals(fit)
    assert ((table["mean"] - r_scores["fitted"]["martingale"]).abs() < 0.25 * table["sd"]).all()


@pytest.mark.parametrize("name", ["bcoxfl", "baftpgm", "baftgg"])
def test_cox_snell_residuals_equal_predicted_cumulative_hazard(veteran_fits, name, veteran):
    table, draws = (
        bs.residuals(veteran_fits[name], "cox-snell", draws=return_draws)
        for return_draws in (False, True)
    )
    assert draws.dims == ("chain", "draw", "row")
    for label in (0, 9, 100):
        expected = bs.predict(
            veteran_fits[name], veteran.loc[[label]], "cumhaz", veteran.time[label]
        )
        assert_allclose(
            table.loc[label, ["mean", "upper"]].astype(float), expected.loc[0, ["mean", "upper"]]
        )
        assert float(draws.sel(row=label).mean()) == pytest.approx(expected["mean"][0])


@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.bcoxfl])
def test_time_varying_residuals_sum_to_path_cumulative_hazard(
    fitter, simulate_exponential, split_rows, short_run_options
):
    data = split_rows(simulate_exponential(150))
    fit = fitter("Surv(s, t, d) ~ x + tv(z)", data, id="id", **short_run_options)
    subject_rows, table = data[data.id == 7], bs.residuals(fit, "cox_snell")
    expected = bs.predict(fit, subject_rows, "cumhaz", subject_rows.t.max(), id="id")["mean"][0]
    assert table.query("row == 7")["mean"].sum() == pytest.approx(expected, rel=0.02)
    assert bs.check_ph(fit).index.tolist() == ["x", "GLOBAL"]


def test_residuals_reject_unsupported_kind(veteran_fits):
    with pytest.raises(bs.DataError, match="Cox model"):
        bs.residuals(veteran_fits["baftgg"], "schoenfeld")
    with pytest.raises(ValueError, match="martingale"):
        bs.residuals(veteran_fits["bcoxpl"], "pearson")
