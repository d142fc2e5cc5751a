"""A fit predicts with its user-defined functions and releases them on garbage collection."""

import copy
import gc
import pickle
import weakref
from operator import methodcaller

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayessurv as bs
from bayessurv.data.user_functions import get_function, register_function

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")

FORMULA = "Surv(t, d) ~ cap(age)"
NEW_ROW = {"age": [85.0]}  # above every training value and below some limits
SAMPLER_OPTIONS = {"draws": 20, "tune": 20, "chains": 1, "seed": 1}


def make_closure(limit):
    return lambda x: x.clip(upper=limit)


def make_global_reader(limit):
    return eval("lambda x: x.clip(upper=limit)", {"limit": limit})


def make_method_caller(limit):
    return methodcaller("clip", upper=limit)


def fit_with_function(data, function):
    return bs.bcoxpl(FORMULA, data, scope={"cap": function}, **SAMPLER_OPTIONS)


def predict_survival(fit, **options):
    return float(bs.predict(fit, NEW_ROW, times=1000, **options)["mean"][0])


@pytest.mark.parametrize("make_function", [make_closure, make_global_reader, make_method_caller])
def test_fits_with_equal_training_columns_use_separate_functions(pbc_trial, make_function):
    limits = 80.0, 90.0
    fits = [fit_with_function(pbc_trial, make_function(limit)) for limit in limits]
    gc.collect()
    assert_array_equal(fits[0].posterior["beta"], fits[1].posterior["beta"])
    expected = [predict_survival(fits[0], functions={"cap": make_function(x)}) for x in limits]
    assert expected[0] != expected[1]
    assert [predict_survival(fit) for fit in fits] == expected


@pytest.mark.parametrize(
    "transform_fit",
    [
        pytest.param(lambda fit: fit.sel(draw=[1, 3]), id="sel"),
        pytest.param(lambda fit: fit.isel(chain=0), id="isel"),
        pytest.param(bs.export, id="export"),
        pytest.param(lambda fit: bs.export(bs.export(fit)), id="repeated_export"),
        pytest.param(copy.deepcopy, id="deepcopy"),
        pytest.param(lambda fit: pickle.loads(pickle.dumps(fit)), id="pickle"),
    ],
)
def test_function_lifetime_matches_derived_fit(pbc_trial, transform_fit):
    function = make_closure(80)
    reference = weakref.ref(function)
    fit = transform_fit(fit_with_function(pbc_trial, function))
    del function
    gc.collect()
    assert predict_survival(fit) == predict_survival(fit, functions={"cap": make_closure(80)})
    del fit
    gc.collect()
    assert reference() is None


def test_later_designs_do_not_evict_function(build_model, pbc_trial):
    fit = fit_with_function(pbc_trial, make_closure(80))
    expected = predict_survival(fit)
    for limit in range(300):
        build_model(FORMULA, pbc_trial.head(20), scope={"cap": make_closure(50 + limit / 100)})
    gc.collect()
    assert predict_survival(fit) == expected


def test_saved_fit_retains_function_in_same_process(pbc_trial, tmp_path):
    fit = fit_with_function(pbc_trial, make_closure(80))
    expected = predict_survival(fit)
    bs.save_fit(fit, tmp_path / "fit.nc")
    del fit
    gc.collect()
    assert predict_survival(bs.load_fit(tmp_path / "fit.nc")) == expected


def test_cross_validation_uses_function_from_scope(pbc_trial):
    scope = {"cap": make_closure(60)}
    actual = bs.cross_validate(
        bs.bcoxpl, FORMULA, pbc_trial, 2, 1000, scope=scope, **SAMPLER_OPTIONS
    )
    capped_data = pbc_trial.assign(age=pbc_trial.age.clip(upper=60))
    expected = bs.cross_validate(
        bs.bcoxpl, "Surv(t, d) ~ age", capped_data, 2, 1000, **SAMPLER_OPTIONS
    )
    pd.testing.assert_frame_equal(actual.predictions, expected.predictions)


def test_ufunc_can_be_registered():
    assert get_function(register_function(np.cbrt)) is np.cbrt
