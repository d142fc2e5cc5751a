"""How `robust=` and `cluster()` are read, saved, exported, refitted and refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayessurv as bs

OPTIONS = {"seed": 1, "cores": 1, "chains": 1, "tune": 40, "draws": 100}
FORMULA = "Surv(t, d) ~ x + cluster(site)"
pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")


@pytest.fixture(scope="module")
def data():
    rng, index = np.random.default_rng(0), np.arange(240)
    columns = {"t": rng.exponential(size=240), "d": index % 5 > 0, "x": rng.normal(size=240)}
    columns |= {"site": [f"secret{k}" for k in index // 4], "pair": index // 2, "row": index}
    return pd.DataFrame(columns | {"count": 1 + index % 3, "w": 0.5 + index % 3})


@pytest.mark.parametrize(
    ("terms", "options", "expected"),
    [
        ("x", {}, None),
        ("x", {"id": "row"}, None),
        ("x", {"weights": "count"}, "model-based"),
        ("x", {"weights": "w"}, "robust (sandwich), from 240 subjects"),
        ("x", {"weights": "w", "robust": False}, "model-based"),
        ("x", {"weights": "w", "prior_only": True}, "model-based"),
        ("x", {"weights": np.linspace(0.5, 1, 240), "robust": True}, "robust"),
        ("x", {"robust": True}, "robust (sandwich), from 240 subjects"),
        ("x", {"id": "pair"}, "robust (sandwich), from 120 subjects"),
        ("x + (0 + x | pair)", {"id": "pair"}, "robust"),
        ("x + (1 | pair)", {"id": "pair"}, "model-based"),
        ("x + cluster(site)", {"id": "pair"}, "robust (sandwich), from 60 clusters (site)"),
        ("x + cluster(site)", {"weights": np.linspace(0.5, 1, 240)}, "robust"),
        ("x + cluster(site)", {"robust": False}, "model-based"),
        ("x + cluster(site:count)", {}, "robust (sandwich), from 180 clusters (site, count)"),
    ],
)
def test_summary_names_the_resolved_variance(data, terms, options, expected):
    facts = bs.summary(bs.bcoxpl(f"Surv(t, d) ~ {terms}", data, **OPTIONS, **options)).facts
    assert facts["Variance"].startswith(expected) if expected else "Variance" not in facts


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("x", {"weights": np.linspace(0.5, 1, 240)}, "robust=True.*robust=False.*power prior"),
        ("x", {"robust": "yes"}, "robust must be True, False or None"),
        ("x + cluster(site) + cluster(pair)", {}, "one cluster"),
        ("x + cluster(site, pair)", {}, "one cluster"),
        ("x + cluster(1)", {}, "must name a column"),
        ("x * cluster(site)", {}, "cannot be part of an interaction"),
        ("x + cluster(row >= 0)", {}, "at least 2 clusters"),
        ("x + cluster(row)", {"id": "pair"}, "different cluster than the first row"),
    ],
)
def test_invalid_input_names_its_cause(data, terms, options, message):
    with pytest.raises(ValueError, match=message):
        bs.bcoxpl(f"Surv(t, d) ~ {terms}", data, **OPTIONS, **options)


def test_dot_skips_the_cluster_and_its_missing_values_drop_rows(data):
    data = data[["t", "d", "x", "site"]].assign(site=data.site.mask(data.index < 4))
    with pytest.warns(bs.DataWarning, match="Dropped 4 rows.*site"):
        summary = bs.summary(bs.bcoxpl("Surv(t, d) ~ . + cluster(site)", data, **OPTIONS))
    assert summary.table.index.tolist() == ["x"]
    assert "59 clusters" in summary.facts["Variance"]


def test_likelihood_based_results_are_refused(data):
    fit = bs.baftpgm(FORMULA, data, error="gaussian", **OPTIONS)
    assert "log_likelihood" not in fit.children
    for call in (
        lambda: bs.criteria(fit),
        lambda: bs.compare({"a": fit, "b": fit}),
        lambda: bs.fit_index(fit),
        lambda: bs.bcoxfl(FORMULA, data, log_likelihood=True, **OPTIONS),
        lambda: bs.baftpgm(FORMULA, data, error=bs.PGM(update="mhmarg"), **OPTIONS),
        lambda: bs.baftgg(FORMULA, data, **OPTIONS),
        lambda: bs.baftgg("Surv(t, d) ~ x", data, id="pair", **OPTIONS),
    ):
        with pytest.raises(ValueError, match="robust=False"):
            call()


@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.bcoxfl, bs.baftpgm])
def test_saved_and_exported_fits_keep_the_variance(data, fitter, tmp_path):
    fit = fitter(FORMULA, data, weights="w", **OPTIONS)
    expected = bs.predict(fit, {"x": [1.0]}, times=[0.5, 1.0])[["mean", "sd"]]
    for name, saved, tolerance in (("fit", fit, 1e-12), ("export", bs.export(fit), 0.05)):
        bs.save_fit(saved, path := tmp_path / f"{name}.nc")
        loaded = bs.load_fit(path)
        actual = bs.predict(loaded, {"x": [1.0]}, times=[0.5, 1.0])[["mean", "sd"]]
        assert_allclose(actual, expected, rtol=tolerance)
        assert bs.summary(loaded).facts["Variance"] == bs.summary(fit).facts["Variance"]
        assert (b"secret" in path.read_bytes()) == (name == "fit")
    assert "baseline_noise" not in loaded["latent"]


def test_folds_do_not_split_clusters(data):
    result = bs.cross_validate(bs.bcoxpl, FORMULA, data, 6, times=[1], **OPTIONS)
    folds = result.predictions["fold"].to_numpy().reshape(60, 4)
    assert (folds == folds[:, :1]).all()
    assert_array_equal(np.bincount(folds[:, 0]), 10)
    with pytest.raises(bs.DataError, match="same cluster"):
        bs.cross_validate(bs.bcoxpl, FORMULA, data, data.row % 2, **OPTIONS)


def test_bootstrap_of_scores_resamples_clusters(data):
    copies = pd.concat([data] * 4, ignore_index=True)
    fit = bs.bcoxpl("Surv(t, d) ~ x + cluster(row)", copies, **OPTIONS)
    expected, *actual = (
        bs.score(fit, rows, times=[1], bootstrap=30, seed=1).intervals["sd"].iloc[0]
        for rows in (data, copies, None)
    )
    assert_allclose(actual, expected, rtol=0.05)


def test_path_has_robust_intervals(data):
    formula = "Surv(t, d) ~ ridge(x, count) + cluster(row)"
    expected, actual = (
        bs.path(bs.bcoxpl, formula, rows, [1.0, 50.0], ties="breslow", **OPTIONS | {"draws": 1000})
        for rows in (data, pd.concat([data] * 4, ignore_index=True))
    )
    assert_allclose(actual["sd"], expected["sd"], rtol=0.1)
