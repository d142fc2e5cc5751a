"""Smooth, time-varying and random effects, from `effect`."""

import numpy as np
import pytest

import bayessurv as bs


def stack_chains(array):
    return np.asarray(array).reshape(-1, *array.shape[2:])


def test_effect_equals_change_in_linear_predictor(get_trial_fit, all_terms, trial):
    fit, rows = get_trial_fit("pgm", all_terms), trial.iloc[[0, 0, 0]].assign(age=[50, 70, 60])
    lp = stack_chains(bs.predict(fit, rows, "lp", draws=True))
    actual = bs.effect(fit, "age", at=[50, 70, 60], ref=60, exp=True)
    np.testing.assert_allclose(actual["mean"], np.exp(lp - lp[:, [2]]).mean(axis=0))
    assert actual.iloc[2].tolist() == [60, 1, 0, 1, 1, 1, 1]
    assert bs.effect(fit, "centre").centre.tolist() == list(range(12))
    assert bs.effect(fit, "(1|centre)", at=3, draws=True).dims == ("chain", "draw", "centre")


def test_simultaneous_band_has_nominal_coverage_of_curves(get_trial_fit, all_terms):
    fit = get_trial_fit("cox_pl", all_terms)
    band, curves = bs.effect(fit, "age", level=0.9), stack_chains(bs.effect(fit, "age", draws=True))
    lower, upper = band[["simultaneous_lower", "simultaneous_upper"]].to_numpy().T
    assert ((curves >= lower) & (curves <= upper)).all(axis=1).mean() == pytest.approx(
        0.9, abs=0.011
    )
    assert (lower < band.lower).all()


def test_effect_supports_by_tensor_and_time_varying_terms(get_trial_fit):
    fit = get_trial_fit("cox_pl", "ps(age, k=6, by=site) + te(x, z, k=4) + tv(C(w), k=5)")
    by_site = bs.effect(fit, "age", at=[50, 60], ref=50)
    assert by_site.site.tolist() == ["north", "north", "south", "south"]
    assert (by_site["sd"] == 0).tolist() == [True, False] * 2
    surface = bs.effect(fit, "te(x, z)", at={"x": [0, 1], "z": [0, 1]}, ref=(0, 0))
    assert (surface["sd"] == 0).tolist() == [True, False]
    assert bs.effect(fit, "C(w)", at=[1, 2])["C(w)"].tolist() == [2, 2, 3, 3]
    for term, options in [("arm", {}), ("x", {"at": [1]}), ("age", {"at": [np.nan]})]:
        with pytest.raises(bs.DataError):
            bs.effect(fit, term, **options)
