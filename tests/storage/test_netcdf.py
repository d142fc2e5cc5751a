"""`save_fit`, `load_fit`, and what ArviZ and other programs read from a fit."""

import json
import pickle
import stat
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayessurv as bs

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

FORMAT_1_FILES = sorted(Path(__file__).with_name("format_1").glob("*.nc"))
LUNG = bs.datasets.load("lung")
FORMULA = "Surv(time, status == 2) ~ sex + cut(age, c(-Inf, 60, Inf))"


@pytest.fixture(scope="module")
def fit():
    return bs.bcoxfl(FORMULA, LUNG, draws=20, tune=50, seed=1)


def assert_strict_json(fit):
    def reject_constant(name):
        raise AssertionError(f"{name} is not valid JSON.")

    for name in fit.posterior.attrs.keys() & {"recipe", "run", "layout", "digest"}:
        assert json.loads(fit.posterior.attrs[name], parse_constant=reject_constant)


def test_loaded_fit_is_identical_and_independent_of_its_file(fit, tmp_path):
    annotated = fit.copy()
    annotated.attrs["study"] = "NCCTG"
    annotated["notes"] = xr.Dataset({"site": ("index", [1, 2])})
    bs.save_fit(annotated, path := tmp_path / "Überleben.nc")
    loaded = bs.load_fit(str(path))
    path.write_bytes(b"")
    xr.testing.assert_identical(pickle.loads(pickle.dumps(loaded)), annotated)
    pd.testing.assert_frame_equal(bs.predict(loaded, LUNG[:3]), bs.predict(fit, LUNG[:3]))


def test_infinite_cut_points_are_saved_as_strict_json(fit):
    assert '"value":"inf"' in fit.posterior.attrs["recipe"]
    assert_strict_json(fit)


def test_overwriting_open_file_preserves_both_fits(fit, tmp_path):
    bs.save_fit(fit, path := tmp_path / "fit.nc")
    with az.from_netcdf(path) as opened:
        bs.save_fit(fit.isel(draw=slice(5)), path)
        pd.testing.assert_frame_equal(bs.predict(opened, LUNG[:3]), bs.predict(fit, LUNG[:3]))
        assert bs.load_fit(path).posterior.sizes["draw"] == 5


def test_failed_save_preserves_existing_file(fit, tmp_path):
    bs.save_fit(fit, path := tmp_path / "fit.nc")
    expected, invalid = path.read_bytes(), fit.copy()
    invalid["latent"].attrs["note"] = {"not": "serialisable"}
    with pytest.raises(TypeError):
        bs.save_fit(invalid, path)
    assert path.read_bytes() == expected
    assert list(tmp_path.iterdir()) == [path]


def test_saving_preserves_permissions_and_symbolic_links(fit, tmp_path):
    target, link = tmp_path / "fit.nc", tmp_path / "latest.nc"
    target.touch(0o600)
    link.symlink_to(target)
    bs.save_fit(fit, link)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    xr.testing.assert_identical(bs.load_fit(target), fit)


def test_errors_name_the_missing_or_corrupt_path(fit, tmp_path):
    with pytest.raises(FileNotFoundError, match="results'"):
        bs.save_fit(fit, tmp_path / "results" / "fit.nc")
    with pytest.raises(IsADirectoryError, match=f"{tmp_path.name}'$"):
        bs.save_fit(fit, tmp_path)
    with pytest.raises(FileNotFoundError, match=r"fit\.nc"):
        bs.load_fit(path := tmp_path / "fit.nc")
    bs.save_fit(fit, path)
    for content in (path.read_bytes()[:5000], b"", b"time,status\n"):
        path.write_bytes(content)
        with pytest.raises(bs.DataError, match=r"fit\.nc' is corrupt"):
            bs.load_fit(path)


@pytest.mark.parametrize("path", FORMAT_1_FILES, ids=lambda path: path.stem)
def test_format_1_migrates_without_losing_a_variable(path, tmp_path):
    original, migrated = xr.load_datatree(path), bs.load_fit(path)
    assert migrated.posterior.attrs["bayessurv_format"] == 2
    assert_strict_json(migrated)
    for name, group in original.children.items():
        xr.testing.assert_equal(migrated[name].dataset[list(group.data_vars)], group.to_dataset())
    if "observed_data" in original:
        np.testing.assert_array_equal(migrated.constant_data["time"], original.observed_data.event)
    bs.save_fit(original, tmp_path / "fit.nc")
    assert original.posterior.attrs["bayessurv_format"] == 1
    xr.testing.assert_identical(xr.load_datatree(tmp_path / "fit.nc"), migrated)


def test_arviz_kaplan_meier_matches_r(fit):
    times, survival = az.kaplan_meier(fit, "time")["time"].to_numpy()
    actual = survival[np.searchsorted(times, [180, 365, 730], side="right") - 1]
    # summary(survfit(Surv(time, status) ~ 1, lung), times = c(180, 365, 730))$surv
    np.testing.assert_allclose(actual, [0.7216707, 0.4092416, 0.1156931], atol=1e-7)


@pytest.mark.parametrize("select_group", [az.thin, az.extract, lambda fit: fit.posterior])
def test_single_group_raises_error_naming_absent_groups(fit, select_group):
    with pytest.raises(bs.DataError, match=r"'latent' and 'constant_data' are absent.*fit\.sel"):
        bs.predict(select_group(fit), LUNG[:3])


def test_thinning_with_sel_preserves_predicted_draws(fit):
    expected = bs.predict(fit, LUNG[:3], times=365, draws=True)[:, ::5]
    actual = bs.predict(fit.sel(draw=slice(None, None, 5)), LUNG[:3], times=365, draws=True)
    np.testing.assert_allclose(actual, expected)
