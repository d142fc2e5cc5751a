"""The test of proportional hazards, `check_ph`."""

import numpy as np
import pytest

import bayessurv as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")


@pytest.mark.parametrize("transform", ["km", "rank", "log"])
def test_check_ph_matches_r_cox_zph(veteran, r_scores, transform):
    fit = bs.bcoxpl("Surv(time, status) ~ karno + age + celltype", veteran, seed=1, cores=1)
    table = bs.check_ph(fit, transform)
    assert table["df"].tolist() == [1, 1, 3, 5]
    assert table["chisq"].to_dict() == pytest.approx(r_scores["zph"][transform], rel=0.1, abs=0.1)


@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.bcoxfl])
def test_check_ph_detects_crossing_hazards(fitter, simulate_exponential, short_run_options):
    data = simulate_exponential(300)
    data["t"] **= np.where(data.z == 1, 0.5, 1.0)
    table = bs.check_ph(fitter("Surv(t, d) ~ ps(x) + z + lasso(noise)", data, **short_run_options))
    assert table.loc["z", "p"] < 1e-4 and table.loc["z", "trend"] > 1
    assert table.loc["GLOBAL", "p"] < 1e-3 and table.loc["noise", "p"] > 0.01


def test_check_ph_has_nominal_type_1_error_rate(simulate_exponential, short_run_options):
    options = short_run_options | {"chains": 1, "tune": 30}
    fits = (
        bs.bcoxpl("Surv(t, d) ~ x + z + noise", simulate_exponential(150, seed), **options)
        for seed in range(100)
    )
    p_values = np.array([bs.check_ph(fit)["p"][:3] for fit in fits])
    assert 0.02 < (p_values < 0.05).mean() < 0.085
    assert p_values.mean() == pytest.approx(0.5, abs=0.05)


def test_check_ph_rejects_accelerated_failure_time_fit(veteran_fits):
    with pytest.raises(bs.DataError, match="bcoxpl"):
        bs.check_ph(veteran_fits["baftpgm"])
