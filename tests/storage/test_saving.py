"""Results computed from fits that were reloaded, subsetted or corrupted."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayessurv as bs
from bayessurv.storage.groups import build_tree, extract_groups
from bayessurv.storage.migration import compute_checksum
from tests.fixtures.trial import MODELS
from tests.storage.round_trip import GAMMA_MIXTURE_TERMS, compute_tables, reload_with_arviz

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.DataWarning")


def replace_attributes(fit, **changes):
    groups = {name: group.copy() for name, group in extract_groups(fit).items()}
    groups["posterior"].attrs = groups["posterior"].attrs | changes
    return build_tree(groups)


def compute_all_tables(fit, newdata):
    """Add the tables that require the training rows to those of `compute_tables`."""
    return compute_tables(fit, newdata) | {
        "predict.training": bs.predict(fit, times=[1, 3]),
        "contrast.training": bs.contrast(fit, {"arm": [0, 1]}, times=3),
        "effect.random": bs.effect(fit, "centre"),
        "residuals": pd.DataFrame(bs.residuals(fit)),
        "score": bs.score(fit, times=[1, 3]).by_time,
        "summary.parameters": bs.summary(fit).parameters,
    }


@pytest.mark.parametrize("model", [*MODELS, "gamma"])
def test_reloaded_fit_has_identical_tree_and_tables(
    get_trial_fit, model, all_terms, trial, tmp_path
):
    fit = get_trial_fit(model, GAMMA_MIXTURE_TERMS if model == "gamma" else all_terms)
    newdata = trial.head(3).assign(centre=[1, 2, 99])
    expected = compute_all_tables(fit, newdata)
    bs.save_fit(fit, tmp_path / "fit.nc")
    for reloaded in (bs.load_fit(tmp_path / "fit.nc"), reload_with_arviz(fit, tmp_path / "az.nc")):
        xr.testing.assert_identical(reloaded, fit)
        assert str(bs.summary(reloaded)) == str(bs.summary(fit))
        for name, actual in compute_all_tables(reloaded, newdata).items():
            pd.testing.assert_frame_equal(actual, expected[name], rtol=1e-12, atol=1e-12, obj=name)


def test_prediction_in_new_process_requires_only_file_and_user_functions(
    fit_short_run, trial, tmp_path
):
    formula, scope = "Surv(t, d) ~ ps(age) + I(x/age) + twice(z)", {"twice": lambda z: 2 * z}
    fit, row = fit_short_run("cox_pl", formula, trial, scope=scope), {"age": 50, "x": 1, "z": 1}
    fit.to_netcdf(str(tmp_path / "fit.nc"))
    script = f"""
import sys, arviz, bayessurv as bs
fit, twice = arviz.from_netcdf(sys.argv[1]), lambda z: 2 * z
try:
    bs.predict(fit, {row})
except bs.DataError as error:
    print(error)
print(bs.predict(fit, {row}, times=2, functions={{"twice": twice}})["mean"][0])
"""
    command = [sys.executable, "-c", script, tmp_path / "fit.nc"]
    root = Path(bs.__file__).parents[1]
    lines = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.splitlines()
    assert "functions=" in lines[0]
    assert float(lines[1]) == pytest.approx(bs.predict(fit, row, times=2)["mean"][0], rel=1e-12)


@pytest.mark.parametrize(
    "indexers", [{"draw": slice(30, 60)}, {"chain": [1]}, {"chain": 1, "draw": 5}]
)
def test_subsetting_draws_preserves_their_predictions(
    get_trial_fit, model, all_terms, trial, indexers
):
    fit, newdata = get_trial_fit(model, all_terms), trial.head(3).assign(centre=[1, 2, 99])
    expected = bs.predict(fit, newdata, times=2, draws=True).sel(indexers)
    actual = bs.predict(fit.sel(**indexers), newdata, times=2, draws=True)
    np.testing.assert_allclose(actual.values.ravel(), expected.values.ravel())
    assert all(map(len, compute_tables(fit.sel(**indexers), newdata).values()))


def test_coefficient_subset_supports_summary_but_not_prediction(get_trial_fit, all_terms, trial):
    fit = get_trial_fit("cox_pl", all_terms)
    for indexer in (["z", "arm"], "z"):
        subset, labels = fit.sel(coef=indexer), np.atleast_1d(indexer)
        pd.testing.assert_frame_equal(bs.summary(subset).table, bs.summary(fit).table.loc[labels])
        pd.testing.assert_frame_equal(bs.select(subset, "ind"), bs.select(fit, "ind").loc[labels])
        with pytest.raises(bs.DataError, match="do not subset anything else"):
            bs.predict(subset, trial)
    with pytest.raises(bs.DataError, match="do not subset anything else"):
        bs.predict(get_trial_fit("pgm", all_terms).sel(stratum=["south", "north"]), trial)


def test_model_without_coefficients_can_be_saved(get_trial_fit, tmp_path):
    fit = get_trial_fit("cox_pl", "1")
    reloaded = reload_with_arviz(fit, tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bs.predict(reloaded), bs.predict(fit))
    assert bs.summary(fit).table.empty


def test_third_party_newer_and_corrupt_fits_are_rejected(get_trial_fit, trial):
    fit = get_trial_fit("weibull")
    groups, spec_json = extract_groups(fit), fit.posterior.attrs["recipe"]
    for invalid_fit, message in [
        ("fit.nc", "load_fit"),
        (build_tree({"posterior": groups["sample_stats"]}), "from another library"),
        (replace_attributes(fit, bayessurv_format=3), "newer"),
        (replace_attributes(fit, recipe=spec_json[:-20]), "corrupt"),
        (build_tree({k: v for k, v in groups.items() if k != "latent"}), "no variable"),
        (build_tree({"posterior": groups["posterior"]}), "constant_data"),
        (build_tree(groups | {"latent": groups["latent"].isel(weight=[0])}), "all of"),
        (build_tree(groups | {"latent": groups["latent"] * np.nan}), "missing"),
    ]:
        with pytest.raises(bs.DataError, match=message):
            bs.predict(invalid_fit, trial)


@pytest.mark.parametrize("name", ["eval", "np.load", "os.system", "open", "print"])
def test_stored_formula_calls_only_allowlisted_functions(get_trial_fit, trial, name, capsys):
    fit = get_trial_fit("weibull", "log(age)")
    spec_json = fit.posterior.attrs["recipe"].replace('"name":"log"', f'"name":"{name}"')
    forged = replace_attributes(fit, recipe=spec_json)
    forged = replace_attributes(forged, checksum=compute_checksum(forged.posterior.attrs))
    with pytest.raises((bs.DataError, bs.FormulaError), match=name):
        bs.predict(forged, trial)
    assert not capsys.readouterr().out
