"""Regularisation paths."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bayessurv as bs
from tests.api.recording_fitter import RecordingFitter

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")


def test_path_matches_separate_fits_and_uses_warm_starts(simulate_exponential, short_run_options):
    data, recorder = simulate_exponential(200), RecordingFitter()
    formula = "Surv(t, d) ~ ridge(z) + lasso(x, noise{})"
    table = bs.path(recorder, formula.format(""), data, [1, 300, 30], **short_run_options)
    assert table["value"].unique().tolist() == [300, 30, 1]
    assert table["penalised"][:3].tolist() == [False, True, True]
    for value, actual in table.groupby("value"):
        fit = bs.bcoxpl(formula.format(f", shrinkage={value}"), data, **short_run_options)
        expected = fit.posterior["beta"].mean(("chain", "draw")).to_numpy()
        assert (np.abs(actual["mean"] - expected) < 0.35 * actual["sd"]).all()
    (_, first_options, first_fit), (_, second_options, _), _ = recorder.calls
    assert "init" not in first_options
    assert_array_equal(second_options["init"]["beta"], first_fit.posterior["beta"][:, -1])


@pytest.mark.parametrize(
    ("fitter", "term"),
    [
        (bs.bcoxpl, "lasso"),
        (bs.bcoxpl, "horseshoe"),
        (bs.bcoxfl, "ridge"),
        (bs.baftpgm, "nmig"),
        (bs.baftgg, "enet"),
    ],
)
def test_default_values_range_from_strong_to_weak_shrinkage(
    fitter, term, simulate_exponential, short_run_options
):
    data = simulate_exponential(100).assign(other=lambda d: d.noise.to_numpy()[::-1])
    table = bs.path(
        fitter, f"Surv(t, d) ~ ps(other) + {term}(x, z, noise)", data, **short_run_options
    )
    posterior_sd = table.query("coef == 'noise'")["sd"].to_numpy()
    assert len(posterior_sd) == 12 and posterior_sd[0] < posterior_sd[-1] / 3
    assert table["inclusion"].notna().all() == (term == "nmig")


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("x", {}, "shrinkage term"),
        ("nmig(x, z)", {"values": [2]}, "between 0 and 1"),
        ("lasso(x, z, adaptive=True)", {}, "adaptive"),
        ("lasso(x, z)", {"term": "ridge"}, "unknown"),
    ],
)
def test_error_describes_invalid_argument(terms, options, message, simulate_exponential):
    with pytest.raises(ValueError, match=message):
        bs.path(bs.bcoxpl, f"Surv(t, d) ~ {terms}", simulate_exponential(50), **options)
