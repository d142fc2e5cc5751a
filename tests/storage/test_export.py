"""An export gives the results of its fit, and contains no subject-level data."""

import numpy as np
import pandas as pd
import pytest

import bayessurv as bs
from bayessurv.storage.groups import extract_groups
from tests.storage.round_trip import GAMMA_MIXTURE_TERMS, compute_tables, reload_with_arviz

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.DataWarning")


def test_export_tables_match_fit(get_trial_fit, model, all_terms, trial, tmp_path):
    fit, newdata = get_trial_fit(model, all_terms), trial.head(3)
    exported = reload_with_arviz(bs.export(fit), tmp_path / "export.nc")
    actual_tables, expected_tables = compute_tables(exported, newdata), compute_tables(fit, newdata)
    if model == "cox_pl":  # the export interpolates each step of the baseline over one grid cell
        for name, compute_curve, argument in (
            ("baseline", bs.baseline, "survival"),
            ("predict.survival", bs.predict, newdata),
        ):
            actual, columns = actual_tables.pop(name), ["mean", "lower", "upper"]
            upper_bound, lower_bound = (
                compute_curve(fit, argument, times=np.add([1, 3], shift)) for shift in (-0.1, 0.1)
            )
            assert (lower_bound[columns] - 1e-6 <= actual[columns]).all(axis=None)
            assert (actual[columns] <= upper_bound[columns] + 1e-6).all(axis=None)
    tolerance = 0.02 if model == "cox_pl" else 2e-3
    for name, actual in actual_tables.items():
        pd.testing.assert_frame_equal(actual, expected_tables[name], atol=tolerance, obj=name)
    with pytest.raises(bs.DataError, match="exported"):
        bs.contrast(exported, {"arm": [0, 1]})


@pytest.mark.parametrize("model", ["cox_pl", "pspline", "piecewise", "pgm"])
def test_export_contains_no_subject_values_or_labels(fit_short_run, trial, model, tmp_path):
    data = trial.head(90).assign(family=[f"family-{k // 2:03}" for k in range(90)])
    terms = "rw(z) + ps(age, k=6) + (1 | family) + " + ("x" if model == "pgm" else "tv(x, k=5)")
    fit = fit_short_run(
        model, f"Surv(entry, t, d) ~ {terms}", data, id=data.index.to_numpy(), draws=10
    )
    spline_bounds = [*data[["z", "age"]].min(), *data[["z", "age"]].max()]  # these are retained
    values = np.setdiff1d(data[["t", "entry", "x", "z", "age"]], [0, *spline_bounds])

    def count_disclosures(result, path):
        """Return the counts of (values and family labels, row labels) in the saved `result`."""
        groups = extract_groups(reload_with_arviz(result, path)).values()
        arrays = [variable.to_numpy() for group in groups for variable in group.variables.values()]
        content = path.read_bytes() + str([group.attrs for group in groups]).encode()
        content += b"".join(
            str(x.tolist()).encode() if x.dtype.kind in "OU" else x.tobytes() for x in arrays
        )
        encodings = ((value.tobytes(), str(value)[:9].encode()) for value in values)
        value_count = sum(binary in content or text in content for binary, text in encodings)
        return value_count + content.count(b"family-0"), content.count(b"patient-")

    assert min(count_disclosures(fit, tmp_path / "fit.nc")) >= 90
    with pytest.warns(bs.DataWarning, match="omits 45"):
        exported = bs.export(fit)
    assert count_disclosures(exported, tmp_path / "export.nc") == (0, 0)
    assert set(extract_groups(exported)) == {"posterior", "sample_stats", "latent"}
    assert bs.predict(exported, data, times=1)["mean"].between(0, 1).all()


def test_gamma_mixture_export_redraws_single_row_clusters(get_trial_fit, trial, tmp_path):
    fit = get_trial_fit("gamma", GAMMA_MIXTURE_TERMS)
    exported = reload_with_arviz(bs.export(fit), tmp_path / "export.nc")
    assert "atom_row" in fit.latent and "atom_row" not in exported.latent
    expected = compute_tables(fit, trial[:2])
    for name, actual in compute_tables(exported, trial[:2]).items():
        pd.testing.assert_frame_equal(actual, expected[name], atol=0.02, obj=name)
    kernels = ["atom_shape", "atom_log_rate"]
    is_changed = (exported.latent.dataset[kernels] != fit.latent.dataset[kernels]).to_dataarray()
    assert (is_changed == (fit.latent["atom_row"] >= 0)).all()
    with pytest.raises(bs.DataError, match="omits the levels"):
        bs.effect(bs.export(fit, groups=False), "centre")


@pytest.mark.parametrize(("subject_count", "is_retained"), [(1, False), (5, True)])
def test_gamma_mixture_export_redacts_outlying_time_of_single_subject(
    fit_short_run, subject_count, is_retained
):
    times = np.append(np.random.default_rng(0).gamma(8, 1 / 8, 150), 23.0)
    data = pd.DataFrame({"t": times, "w": [1] * 150 + [subject_count]})
    fit = fit_short_run("gamma", "Surv(t) ~ 1", data, weights="w")

    def compute_outlier_fraction(latent):
        """Return the fraction of draws that have a kernel whose mean is near the outlier."""
        mean = latent["atom_shape"] / np.exp(latent["atom_log_rate"])
        return float(((latent["atom_weight"] > 0) & (abs(mean - 23) < 7)).any("atom").mean())

    assert compute_outlier_fraction(fit.latent) > 0.5
    actual = compute_outlier_fraction(bs.export(fit).latent)
    assert actual > 0.5 if is_retained else actual < 0.1  # the base measure has some mass there


@pytest.mark.parametrize("options", [{}, {"id": "patient"}])
def test_export_redacts_random_walk_values_of_subjects_with_several_rows(
    fit_short_run, trial, options
):
    subjects = trial.head(60).assign(patient=np.arange(60))
    episodes = (
        subjects.assign(entry=0.0, t=subjects.t / 2, d=0),
        subjects.assign(entry=subjects.t / 2),
    )
    fit = fit_short_run(
        "cox_pl", "Surv(entry, t, d) ~ rw(z)", pd.concat(episodes), draws=10, **options
    )
    interior_values = [repr(value) for value in sorted(subjects.z)[1:-1]]
    assert all(value in fit.posterior.attrs["recipe"] for value in interior_values)
    assert not any(value in bs.export(fit).posterior.attrs["recipe"] for value in interior_values)


def test_export_of_matched_pairs_is_rejected(fit_short_run, trial):
    fit = fit_short_run(
        "cox_pl", "Surv(t, d) ~ x + strata(pair)", trial.assign(pair=np.arange(240) // 2)
    )
    with pytest.raises(bs.DataError, match="fewer than 5"):
        bs.export(fit)
