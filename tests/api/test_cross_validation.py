"""Fold assignment and out-of-fold predictions of `cross_validate`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayessurv as bs
from tests.api.recording_fitter import RecordingFitter

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")
TIMES = [0.2, 0.6]


@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.bcoxfl, bs.baftpgm, bs.baftgg])
def test_predictions_are_out_of_fold(fitter, simulate_exponential, short_run_options):
    data = simulate_exponential(90).set_axis([f"p{k}" for k in range(90)])
    recorder = RecordingFitter(fitter)
    cv = bs.cross_validate(recorder, "Surv(t, d) ~ x", data, 3, TIMES, **short_run_options)
    assert cv.predictions["row"][::2].tolist() == data.index.tolist()
    for fold, (training_data, _, fit) in enumerate(recorder.calls):
        actual, held_out = cv.predictions.query(f"fold == {fold}"), data.drop(training_data.index)
        assert actual["row"][::2].tolist() == held_out.index.tolist()
        assert abs(held_out.d.sum() - data.d.sum() / 3) < 1
        assert_allclose(actual["mean"], bs.predict(fit, held_out, times=TIMES)["mean"], atol=1e-9)
    assert cv.concordance > 0.6 and cv.r2 > 0


def test_noise_covariates_have_high_concordance_only_in_sample(
    simulate_exponential, short_run_options
):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(150, 100))).add_prefix("g")
    data = noise.join(simulate_exponential(150)[["t", "d"]])
    formula = "Surv(t, d) ~ ridge(., shrinkage=5)"
    assert bs.score(bs.bcoxpl(formula, data, **short_run_options)).concordance > 0.8
    cv = bs.cross_validate(bs.bcoxpl, formula, data, select="std", **short_run_options)
    assert cv.concordance == pytest.approx(0.5, abs=0.08) and cv.r2 < 0


def test_folds_partition_subjects_and_subset_array_arguments(
    simulate_exponential, split_rows, short_run_options
):
    data, recorder = split_rows(simulate_exponential(80)), RecordingFitter()
    data.iloc[5, data.columns.get_loc("x")] = np.nan
    external = data.noise.to_numpy()  # noqa: F841 (the formula reads it)
    with pytest.warns(bs.DataWarning, match="Dropped 1 row") as caught:
        arrays = {"id": data.id.to_numpy(), "weights": 1 + data.z.to_numpy()}
        formula = "Surv(s, t, d) ~ x + external"
        cv = bs.cross_validate(
            recorder, formula, data, 4, TIMES, bootstrap=20, **arrays, **short_run_options
        )
    assert sum("Dropped" in str(warning.message) for warning in caught) == 1
    assert cv.subjects == 80 and len(cv.predictions) == 160
    for training_data, options, _ in recorder.calls:
        assert training_data.id.nunique() == 60
        assert_array_equal(options["weights"], 1 + training_data.z)
        assert_array_equal(training_data.external, training_data.noise)


def test_fold_column_defines_folds_and_is_excluded_from_dot(
    simulate_exponential, short_run_options
):
    data, recorder = simulate_exponential(90).assign(site=list("abc") * 30), RecordingFitter()
    cv = bs.cross_validate(recorder, "Surv(t, d) ~ .", data, "site", 0.3, **short_run_options)
    assert cv.predictions["fold"].tolist() == data.site.tolist()
    assert recorder.calls[0][2].posterior["coef"].values.tolist() == ["x", "z", "noise"]
    with pytest.raises(bs.DataError, match="same id must be in the same fold"):
        bs.cross_validate(bs.bcoxpl, "Surv(t, d) ~ x", data, "site", id=np.arange(90) // 2)


@pytest.mark.filterwarnings("ignore::bayessurv.PriorWarning")
def test_rows_with_level_confined_to_one_fold_are_not_scored(
    simulate_exponential, short_run_options
):
    data = simulate_exponential(90).assign(
        kind=["rare"] + ["a", "b"] * 44 + ["a"], g=np.arange(90) // 2
    )
    with pytest.warns(bs.DataWarning, match="levels of kind"):
        cv = bs.cross_validate(
            bs.bcoxpl, "Surv(t, d) ~ kind + strata(z) + (1 | g)", data, **short_run_options
        )
    assert cv.subjects == 89 and 0 not in cv.predictions["row"].tolist()
    assert cv.brier.notna().all()


def test_leave_one_out_folds_give_high_concordance(simulate_exponential, short_run_options):
    # Increase the effect of x so that it is detectable with 30 rows.
    data = simulate_exponential(30).assign(t=lambda d: d.t * np.exp(-3 * d.x))
    cv = bs.cross_validate(bs.bcoxpl, "Surv(t, d) ~ x", data, 30, **short_run_options)
    assert cv.concordance > 0.75


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("x", {"folds": 1}, "folds=1"),
        ("x", {"folds": "site"}, "no column 'site'"),
        ("x + z", {"folds": "z"}, "the fit without fold"),
        ("x", {"select": "best"}, "select"),
    ],
)
def test_error_describes_invalid_argument(terms, options, message, simulate_exponential):
    with pytest.raises(ValueError, match=message):
        bs.cross_validate(bs.bcoxpl, f"Surv(t, d) ~ {terms}", simulate_exponential(50), **options)
