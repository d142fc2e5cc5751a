"""End-to-end fits of small samples against the enumerated posterior."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayessurv as bs
from bayessurv.storage.fit_view import FitView
from tests.backends.aft_gg.enumeration import BASE_RATES, SIX_TIMES, compute_joint_density

MIXED_CENSORING = pd.DataFrame(
    {"lo": [0, 0.6, 1.8, 2, 5], "hi": [0.5, 0.6, 2.5, 2, np.inf], "x": [1, 0, 1, 0.5, 2]}
)
LONG_RUN = {"draws": 5000, "thin": 5, "seed": 1}


def compute_evidence(prior, rows, beta=0.0):
    time_scale = np.exp(-beta * (rows["x"] - prior.center * MIXED_CENSORING["x"].mean()))
    jacobian = time_scale[rows["lo"] == rows["hi"]].prod()
    return (
        jacobian
        * compute_joint_density(prior, rows["lo"] * time_scale, rows["hi"] * time_scale).sum()
    )


@pytest.mark.parametrize(
    "prior",
    [
        bs.NGG(**BASE_RATES),
        bs.NGG(0.3, omega=(2, 3), center=False, **BASE_RATES),
        bs.NGG(0, mass=1.5, center=False, alpha_prior=(4, 5), **BASE_RATES),
    ],
)
def test_coefficient_posterior_matches_enumeration_under_mixed_censoring(prior):
    beta = np.linspace(-2, 3, 26)
    if prior.alpha_prior:
        term, density = "x", stats.loggamma.pdf(-beta, 4, loc=-np.log(5))
    else:
        term, density = "normal(x, mean=0.3, sd=0.5)", stats.norm.pdf(beta, 0.3, 0.5)
    density *= [compute_evidence(prior, MIXED_CENSORING, value) for value in beta]
    expected_mean = np.average(beta, weights=density)
    fit = bs.baftgg(
        f"Surv(lo, hi, type='interval2') ~ {term}", MIXED_CENSORING, error=prior, **LONG_RUN
    )
    draws = fit.posterior["beta"].to_numpy()
    assert draws.mean() == pytest.approx(expected_mean, abs=0.012)
    assert draws.var() == pytest.approx(
        np.average((beta - expected_mean) ** 2, weights=density), rel=0.05
    )


@pytest.fixture(
    scope="module", params=[bs.NGG(**BASE_RATES), bs.NGG(0.6, omega=(3, 2), **BASE_RATES)]
)
def density_fit(request):
    formula = "Surv(lo, hi, type='interval2') ~ 1"
    return request.param, bs.baftgg(formula, MIXED_CENSORING, error=request.param, **LONG_RUN)


def append_row(rows, lo, hi):
    return pd.concat([rows, pd.DataFrame({"lo": [lo], "hi": [hi], "x": [0]})])


def test_mean_curves_match_enumerated_predictive(density_fit):
    prior, fit = density_fit
    times, evidence = [0.1, 1.5, 4.0], compute_evidence(prior, MIXED_CENSORING)
    survival = [
        compute_evidence(prior, append_row(MIXED_CENSORING, t, np.inf)) / evidence for t in times
    ]
    density = [compute_evidence(prior, append_row(MIXED_CENSORING, t, t)) / evidence for t in times]
    assert list(bs.baseline(fit, "survival", times)["mean"]) == pytest.approx(survival, abs=0.005)
    assert list(bs.baseline(fit, "density", times)["mean"]) == pytest.approx(density, rel=0.04)


def test_survival_variance_matches_enumerated_variance(density_fit):
    """The mean of S(t)^2 is the probability that two new subjects both survive beyond t."""
    prior, fit = density_fit
    pair_evidence = compute_evidence(
        prior, append_row(append_row(MIXED_CENSORING, 1.5, np.inf), 1.5, np.inf)
    )
    curve = bs.baseline(fit, "survival", [1.5]).iloc[0]
    mean = compute_evidence(prior, append_row(MIXED_CENSORING, 1.5, np.inf)) / compute_evidence(
        prior, MIXED_CENSORING
    )
    assert curve["sd"] ** 2 == pytest.approx(
        pair_evidence / compute_evidence(prior, MIXED_CENSORING) - mean**2, rel=0.05
    )


def test_pointwise_likelihood_matches_leave_one_out_predictive(density_fit):
    prior, fit = density_fit
    expected = [
        compute_evidence(prior, MIXED_CENSORING) / compute_evidence(prior, MIXED_CENSORING.drop(i))
        for i in MIXED_CENSORING.index
    ]
    harmonic_mean = 1 / np.exp(-fit.log_likelihood["time"]).mean(("chain", "draw"))
    assert harmonic_mean.to_numpy() == pytest.approx(expected, rel=0.04)


def test_cross_validated_residuals_use_leave_one_out_medians(density_fit):
    prior, fit = density_fit[0], density_fit[1].isel(draw=slice(None, None, 3))
    table = bs.residuals(fit, kind="cv")
    assert table["row"].tolist() == [1, 3]
    for row in table.itertuples():
        other_rows, median, deviation = MIXED_CENSORING.drop(row.row), row.predicted, row.deviation
        intervals = (median, np.inf), (median - deviation, median + deviation)
        interval_evidences = [
            compute_evidence(prior, append_row(other_rows, *bounds)) for bounds in intervals
        ]
        assert np.divide(interval_evidences, compute_evidence(prior, other_rows)) == pytest.approx(
            0.5, abs=0.01
        )
        assert row.mean == pytest.approx((row.time - median) / deviation)
    assert bs.fit_index(fit) == pytest.approx(table["mean"].abs().sum())


def test_cluster_count_posterior_matches_enumeration(density_fit):
    prior, fit = density_fit
    joint = compute_joint_density(prior, MIXED_CENSORING["lo"], MIXED_CENSORING["hi"]).sum(axis=0)
    assert bs.clusters(fit)["posterior"].to_numpy() == pytest.approx(joint / joint.sum(), abs=0.015)


@pytest.mark.parametrize("omega", [(1, 1), (2, 3)])
def test_base_rate_posterior_matches_enumeration(omega):
    rows = pd.DataFrame({"lo": [1, 1.1, 1.15, 5, 5.3], "hi": [1, 1.1, 1.15, 5, np.inf], "x": 0})
    formula = "Surv(lo, hi, type='interval2') ~ 1"
    fit = bs.baftgg(formula, rows, error=bs.NGG(0.3, omega=omega), **LONG_RUN)
    priors = [
        bs.NGG(0.3, omega=omega, gamma1=a, gamma2=b) for a, b in FitView(fit).backend.base_rates
    ]
    joint, extended_joint = (
        np.array([prior.gamma1 * compute_evidence(prior, data) for prior in priors])
        for data in (rows, append_row(rows, 0.8, np.inf))
    )
    frequencies = np.bincount(fit.latent["base"].to_numpy().ravel()) / 20_000
    assert frequencies == pytest.approx(joint / joint.sum(), abs=0.015)
    survival = bs.baseline(fit, "survival", [0.8])["mean"].item()
    assert survival == pytest.approx(extended_joint.sum() / joint.sum(), abs=0.005)


@pytest.mark.parametrize(
    ("prior", "log_m0", "log_m1"),
    [
        (bs.NGG(0.25, eta=4.5, **BASE_RATES), -13.315678, -13.734606),
        (bs.NGG(0.25, eta=4.5, omega=(3, 2), **BASE_RATES), -12.861427, -13.013398),
        (bs.NGG(0, mass=(3.1, 0.2), **BASE_RATES), -13.315678, -13.323425),
        (bs.NGG(**BASE_RATES), -13.315678, None),
    ],
)
def test_bayes_factor_matches_enumeration(prior, log_m0, log_m1):
    enumerated = np.log(compute_joint_density(prior, SIX_TIMES, SIX_TIMES).sum())
    assert enumerated == pytest.approx(log_m1 or enumerated, abs=1e-4)
    actual = bs.bayes_factor(SIX_TIMES, error=prior, seed=1)
    assert actual.log_m0 == pytest.approx(log_m0, abs=1e-5)
    assert abs(actual.log_m1 - enumerated) < min(4 * actual.log_mcse, 0.03)
    assert actual.bf == pytest.approx(np.exp(actual.log_m0 - actual.log_m1))
