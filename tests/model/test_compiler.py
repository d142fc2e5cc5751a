"""Predictor slots, named predictors, and the data features that each backend accepts."""

import numpy as np
import pytest

import bayessurv as bs
from bayessurv.backends.cox_pl.backend import CoxPartialBackend
from bayessurv.design.build import build_design
from bayessurv.formula.parser import parse_formula
from bayessurv.inference.options import SamplerOptions
from bayessurv.inference.sampling import sample_posterior
from bayessurv.model.backend import HAZARD_SCALE, Backend
from bayessurv.model.compiler import Compiler
from bayessurv.model.data_features import DataFeature
from bayessurv.storage.datatree import build_result
from bayessurv.storage.fit_view import FitView

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayessurv.ConvergenceWarning", "ignore::bayessurv.DataWarning"
)

FEATURE_CASES = {
    DataFeature.INTERVAL_CENSORING: ("Surv(lo, hi, type='interval2') ~ x", {}),
    DataFeature.LEFT_TRUNCATION: ("Surv(entry, t, d) ~ x", {}),
    DataFeature.STRATA: ("Surv(t, d) ~ x + strata(site)", {}),
    DataFeature.FRACTIONAL_WEIGHTS: ("Surv(t, d) ~ x", {"weights": "fraction"}),
    DataFeature.TIME_VARYING_COEFFICIENTS: ("Surv(t, d) ~ tv(x, k=4)", {}),
    DataFeature.COVARIATE_PATHS: ("Surv(s, t, d) ~ x", {"id": "id"}),
}


@pytest.mark.parametrize("feature", DataFeature)
@pytest.mark.parametrize("backend_class", Backend.__subclasses__(), ids=lambda cls: cls.name)
def test_backend_accepts_exactly_its_declared_data_features(
    backend_class, feature, trial, split_rows
):
    formula, options = FEATURE_CASES[feature]
    data = split_rows(trial) if "id" in options else trial.assign(fraction=trial.w / 2)
    fitting_function = getattr(bs, backend_class.function_name)
    options = options | {"draws": 5, "tune": 10, "chains": 1, "seed": 1}
    if feature in backend_class.accepted_data:
        fit = fitting_function(formula, data, **options)
        assert fit.posterior.attrs["backend"] == backend_class.name
    else:
        with pytest.raises(ValueError, match=r"does not accept .*\. Use .*bcoxfl"):
            fitting_function(formula, data, **options)


@pytest.mark.parametrize("name", [cls.function_name for cls in Backend.__subclasses__()])
def test_effect_scale_gives_correct_risk_ordering(name, veteran_fits):
    assert bs.score(veteran_fits[name], bootstrap=0).concordance == pytest.approx(0.735, abs=0.015)


def test_predictor_name_must_be_declared_by_backend(trial):
    design, training = build_design(parse_formula("Surv(t, d) ~ x"), trial)
    with pytest.raises(ValueError, match=r"'eta' is not a key .* effect_scales, \['hazard'\]"):
        Compiler(CoxPartialBackend, design, training).add_predictor("eta", design)


def test_second_predictor_has_separate_slot_and_variables(trial, monkeypatch):
    effect_scales = dict.fromkeys(("hazard", "cure"), HAZARD_SCALE)
    monkeypatch.setattr(CoxPartialBackend, "effect_scales", effect_scales)
    design, training = build_design(parse_formula("Surv(t, d) ~ x + z + ps(age, k=5)"), trial)
    second_formula = parse_formula("Surv(t, d) ~ normal(z, mean=2, sd=0.1) + ps(age, k=5)")
    compiler = Compiler(CoxPartialBackend, design, training)
    compiler.add_predictor("hazard", design)
    compiler.add_predictor("cure", build_design(second_formula, trial)[0])
    assert compiler.allocate_slot("level", 2, 7.0) == 480
    compiled = compiler.build_model(CoxPartialBackend("efron"))
    assert compiled.slots == {
        "hazard": slice(0, 240),
        "cure": slice(240, 480),
        "level": slice(480, 482),
    }
    assert compiled.offset[480:].tolist() == [7.0, 7.0]

    # The partial likelihood reads only the first slot, so the second predictor keeps its prior.
    target = compiled.spec.backend.build_target(compiled, False)
    draws = sample_posterior(target, SamplerOptions(draws=500, chains=2, seed=1))
    fit = build_result(compiled.spec, training, draws)
    beta = fit.posterior["beta_cure"].sel(coef_cure="z").to_numpy().ravel()
    assert (beta.mean(), beta.std()) == pytest.approx((2, 0.1), abs=0.02)
    assert fit.posterior["smooth"].to_numpy().tolist() == ["age", "age_cure"]
    spline = compiled.spec.get_predictor("cure").design.smooths[0].build_matrix(training.frame)
    weights = fit.latent["weights_0_cure"].to_numpy().reshape(1000, -1)
    expected = np.outer(trial.z - trial.z.mean(), beta) + spline @ weights.T
    actual = (
        FitView(fit)
        .build_model()
        .build_predictor(training.frame, name="cure")
        .compute_eta(np.arange(240))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-9)
