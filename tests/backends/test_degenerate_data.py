"""Degenerate data give the correct posterior, or an error or warning that names the cause."""

import numpy as np
import pandas as pd
import pytest

import bayessurv as bs
from bayessurv.design.build import build_design
from bayessurv.formula.parser import parse_formula
from bayessurv.model.pilot_fit import fit_lognormal_pilot

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::bayessurv.ConvergenceWarning"
)
FULL_LIKELIHOOD_FITTERS = [bs.bcoxfl, bs.baftpgm, bs.baftgg]
parametrize_fitters = pytest.mark.parametrize("fitter", [bs.bcoxpl, *FULL_LIKELIHOOD_FITTERS])

SMALL_DATA = pd.DataFrame(
    {"t": [2, 3, 3, 5, 6, 8, 9, 12], "d": [1, 1, 1, 0, 1, 1, 0, 1], "x": [1, 0, 1, 1, 0, 1, 0, 0]}
)
_rng = np.random.default_rng(1)
_x, _z = _rng.normal(size=(2, 100))
_event_time, _censoring_time = _rng.weibull(1.5, 100) * np.exp(-0.5 * _x), _rng.exponential(2, 100)
DATA = pd.DataFrame(
    {
        "t": np.minimum(_event_time, _censoring_time),
        "d": (_event_time < _censoring_time) * 1,
        "x": _x,
        "z": _z,
    }
)
IS_ROW_5 = DATA.index == 5


def sample_beta(fitter, terms, data, **options):
    fit = fitter(f"Surv(t, d) ~ {terms}", data, seed=1, **options)
    assert all(np.isfinite(values).all() for values in fit.posterior.values())
    return fit.posterior["beta"].values.reshape(-1, fit.posterior.sizes["coef"])


@pytest.mark.parametrize(
    ("x", "mean", "sd"), [(SMALL_DATA.x, 0.778, 0.888), ([1, 1, 1, 1, 0, 0, 0, 0], 2.249, 1.309)]
)
def test_small_sample_posterior_matches_quadrature(x, mean, sd):
    draws = sample_beta(bs.bcoxpl, "normal(x, sd=2)", SMALL_DATA.assign(x=x), draws=10_000)
    assert (draws.mean(), draws.std()) == pytest.approx((mean, sd), abs=0.03)


@parametrize_fitters
def test_separation_is_bounded_by_default_prior_and_rejected_under_flat_prior(fitter):
    data = DATA.assign(s=1 - DATA.d)
    with pytest.warns(bs.PriorWarning, match="'s'"):
        assert 1 < abs(sample_beta(fitter, "x + s", data)[:, 1].mean()) < 6
    for terms in ("x + flat(s)", "flat(z, I(z + s))"):
        with pytest.raises(bs.DataError, match="improper"):
            sample_beta(fitter, terms, data)


def test_flat_prior_is_rejected_if_covariate_orders_events():
    with pytest.raises(bs.DataError, match="improper"):
        sample_beta(bs.bcoxpl, "flat(x)", SMALL_DATA.assign(x=[1, 1, 1, 1, 0, 0, 0, 0]))


def test_flat_prior_is_accepted_if_censored_rows_bound_both_directions():
    data = DATA.assign(s=(1 - DATA.d) * np.sign(DATA.z))
    assert abs(sample_beta(bs.bcoxpl, "flat(s)", data).mean()) < 1


def test_coefficient_of_rare_level_without_events_is_bounded():
    gbsg = bs.datasets.load("gbsg").rename(columns={"rfstime": "t", "status": "d"})
    with pytest.warns(bs.PriorWarning, match="'rare'"):
        draws = sample_beta(
            bs.bcoxpl, "rare", gbsg.assign(rare=gbsg.index.isin(gbsg.index[gbsg.d == 0][:7]))
        )
    assert -3.5 < draws.mean() < -1.5


@parametrize_fitters
@pytest.mark.parametrize(
    ("terms", "data", "message"),
    [
        ("x", DATA.assign(d=0), "no events"),
        ("x + k + x2", DATA.assign(k=7, x2=2 * DATA.x), "k is constant; x2 is collinear with x"),
        ("ps(k)", DATA.assign(k=DATA.index % 3), "4 distinct values"),
        ("flat(x, z)", DATA.assign(d=DATA.index < 2), "more events than coefficients"),
    ],
)
def test_non_identifiable_models_are_rejected(fitter, terms, data, message):
    with pytest.raises(bs.DataError, match=message):
        sample_beta(fitter, terms, data)


@pytest.mark.parametrize("fitter", FULL_LIKELIHOOD_FITTERS)
def test_rounded_times_are_rejected_with_interval_censoring_hint(fitter):
    gbsg = bs.datasets.load("gbsg")
    years = pd.DataFrame({"t": np.ceil(gbsg.rfstime / 365), "d": gbsg.status, "x": gbsg.nodes})
    for data in (years, DATA.assign(t=5.0)):
        with pytest.raises(bs.DataError, match=r"interval2.*bcoxpl"):
            sample_beta(fitter, "x", data)
    with pytest.raises(bs.DataError, match="299 events fall on only 7 distinct times"):
        sample_beta(fitter, "1", years.value_counts(["t", "d"]).reset_index(), weights="count")


@pytest.mark.parametrize("fitter", [bs.baftpgm, bs.baftgg])
def test_aft_models_reject_event_at_time_zero(fitter):
    with pytest.raises(bs.DataError, match=r"1 row has an event at time zero.*left censored"):
        sample_beta(fitter, "x", SMALL_DATA.assign(t=SMALL_DATA.t.mask(SMALL_DATA.index == 0, 0)))


def test_pilot_sd_is_invariant_to_single_visit_time():
    def compute_pilot_sd(visit_time):
        has_event = _event_time < 1
        data = DATA.assign(
            lo=np.where(has_event, 0, visit_time), hi=np.where(has_event, visit_time, np.inf)
        )
        formula = parse_formula("Surv(lo, hi, type='interval2') ~ x")
        return fit_lognormal_pilot(*build_design(formula, data)).sd

    assert [compute_pilot_sd(visit_time) for visit_time in (6, 12, 365)] == pytest.approx(
        [compute_pilot_sd(1)] * 3
    )


@parametrize_fitters
def test_coefficients_are_equivariant_to_units(fitter):
    expected = sample_beta(fitter, "x + z", DATA)
    data = DATA.assign(t=DATA.t * 1e-9, x=DATA.x * 1e9 + 1e12, z=DATA.z * 1e-9)
    actual = sample_beta(fitter, "x + z", data) * [1e9, 1e-9]
    assert abs((actual.mean(axis=0) - expected.mean(axis=0)) / expected.std(axis=0)).max() < 0.2
    assert actual.std(axis=0) == pytest.approx(expected.std(axis=0), rel=0.15)


def test_shrinkage_term_accepts_constant_and_collinear_columns():
    draws = sample_beta(bs.bcoxpl, "lasso(x, k, x2)", DATA.assign(k=7, x2=2 * DATA.x))
    assert (draws @ [1, 0, 2]).mean() == pytest.approx(
        sample_beta(bs.bcoxpl, "x", DATA).mean(), abs=0.15
    )


def test_posterior_with_outlier_at_fifty_sd_matches_quadrature():
    data = DATA.assign(x=DATA.x.mask(IS_ROW_5, 50)).sort_values("t", ascending=False)
    grid = np.linspace(-0.3, 0.3, 2001)
    eta = grid[:, None] * data.x.to_numpy()
    log_density = (eta - np.logaddexp.accumulate(eta, axis=1)) @ data.d.to_numpy()
    density = np.exp(log_density - (grid * data.x.std() / 2.5) ** 2 / 2)
    draws = sample_beta(bs.bcoxpl, "x", data)
    assert draws.mean() == pytest.approx(grid @ density / density.sum(), abs=0.1 * draws.std())


@pytest.mark.filterwarnings("ignore::bayessurv.PriorWarning")
@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.bcoxfl])
def test_single_event_gives_converged_wide_posterior(fitter):
    assert sample_beta(fitter, "x", DATA.assign(d=IS_ROW_5)).std() > 0.8


def test_events_unresolved_by_baseline_knots_raise_or_warn():
    with pytest.raises(bs.DataError, match="Measure time from the start"):
        sample_beta(bs.bcoxfl, "x", DATA.assign(t=DATA.t + 1e4))
    data, baseline = DATA.assign(t=DATA.t.mask(IS_ROW_5, 1e4)), bs.PSpline(knots="equidistant")
    with pytest.warns(bs.ConvergenceWarning), pytest.warns(bs.DataWarning, match="default knots"):
        sample_beta(bs.bcoxfl, "x", data, baseline=baseline, draws=10, tune=10)


@pytest.mark.parametrize("fitter", [bs.bcoxpl, bs.bcoxfl])
def test_offset_of_excessive_magnitude_is_rejected(fitter):
    with pytest.raises(bs.DataError, match="offset"):
        sample_beta(fitter, "x + offset(300 * z)", DATA)
