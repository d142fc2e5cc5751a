"""The stored pointwise log-likelihood, and ArviZ functions applied to a fit."""

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayessurv as bs
from bayessurv.numerics.psis import compute_psis_loo

FULL_LIKELIHOOD_MODELS = ["pspline", "piecewise", "weibull", "pgm", "gaussian"]
INTERVAL_RESPONSE = "Surv(lo, hi, type='interval2', entry=entry)"
# The probabilities of ArviZ's default equal-tailed intervals: 50% and 89%.
INNER_PROBABILITIES, OUTER_PROBABILITIES = [0.25, 0.75], [0.055, 0.945]


@pytest.mark.filterwarnings("ignore::bayessurv.DataWarning")
@pytest.mark.parametrize(
    ("model", "terms"),
    [(model, "x + strata(site)") for model in FULL_LIKELIHOOD_MODELS] + [("pspline", "tv(x)")],
)
def test_pointwise_log_likelihood_matches_predicted_density_and_survival(
    get_trial_fit, trial, model, terms
):
    fit = get_trial_fit(model, terms, INTERVAL_RESPONSE, weights="w")
    for index, row in enumerate(trial.head(14).itertuples()):
        newdata, is_exact = trial.iloc[[index]], row.lo == row.hi
        times = [row.lo] if is_exact or np.isinf(row.hi) else [row.lo, row.hi]
        kind = "density" if is_exact else "survival"
        values = bs.predict(fit, newdata, kind, times, given=row.entry, draws=True).values[:, :, 0]
        expected = row.w * np.log(values[..., 0] - values[..., 1:].sum(axis=-1))
        assert_allclose(fit.log_likelihood["time"][..., index], expected, atol=1e-7)


def test_log_likelihood_option_and_size_limit_control_storage(get_trial_fit, monkeypatch):
    assert not hasattr(get_trial_fit("weibull", log_likelihood=False), "log_likelihood")
    assert not hasattr(get_trial_fit("cox_pl"), "log_likelihood")
    monkeypatch.setattr("bayessurv.storage.datatree._MAX_STORED_BYTES", 1000)
    assert not hasattr(get_trial_fit("weibull", "z"), "log_likelihood")
    assert hasattr(get_trial_fit("weibull", "z", log_likelihood=True), "log_likelihood")
    with pytest.raises(ValueError, match="True, False or None"):
        get_trial_fit("weibull", log_likelihood="yes")


def iter_scalar_draws(fit):
    """Yield the variable name, coordinates and (chain, draw) array of each scalar parameter."""
    for name, variable in fit.posterior.data_vars.items():
        dimensions, values = variable.dims[2:], variable.to_numpy().astype(float)
        for indices in np.ndindex(variable.shape[2:]):
            coordinates = {
                dimension: variable[dimension].to_numpy()[index]
                for dimension, index in zip(dimensions, indices, strict=True)
            }
            yield name, coordinates, values[:, :, *indices]


def get_artist(plot, visual, name, coordinates, chain):
    """Return the Matplotlib artist that draws `visual` for one chain of a scalar parameter."""
    return plot.viz[visual][name].sel(coordinates | {"chain": chain}).item()


def assert_trace_matches_draws(plot, fit):
    for name, coordinates, draws in iter_scalar_draws(fit):
        for chain, chain_draws in enumerate(draws):
            line = get_artist(plot, "trace", name, coordinates, chain)
            assert_array_equal(line.get_xdata(), np.arange(len(chain_draws)), f"{name} iterations")
            assert_array_equal(line.get_ydata(), chain_draws, f"{name} draws")


def assert_forest_matches_draws(plot, fit):
    """Check each chain's two intervals, and its point, which ArviZ draws at the mean."""
    for name, coordinates, draws in iter_scalar_draws(fit):
        for chain, chain_draws in enumerate(draws):
            inner, outer, point = (
                get_artist(plot, visual, name, coordinates, chain)
                for visual in ("trunk", "twig", "point_estimate")
            )
            for line, probabilities in [(inner, INNER_PROBABILITIES), (outer, OUTER_PROBABILITIES)]:
                expected = np.quantile(chain_draws, probabilities)
                assert_allclose(line.get_xdata(), expected, err_msg=f"{name} {probabilities}")
            assert_allclose(point.get_offsets()[0, 0], chain_draws.mean(), err_msg=f"{name} mean")


def assert_forest_points_match_medians(plot, fit):
    for name, coordinates, draws in iter_scalar_draws(fit):
        for chain, expected in enumerate(np.quantile(draws, 0.5, axis=1)):
            point = get_artist(plot, "point_estimate", name, coordinates, chain)
            assert_allclose(point.get_offsets()[0, 0], expected, err_msg=f"{name} median")


def assert_summary_matches_draws(table, fit):
    expected = {}
    for name, coordinates, draws in iter_scalar_draws(fit):
        label = f"{name}[{', '.join(map(str, coordinates.values()))}]" if coordinates else name
        expected[label] = [
            draws.mean(),
            draws.std(ddof=1),
            *np.quantile(draws, OUTER_PROBABILITIES),
        ]
    assert table.index.tolist() == list(expected)
    assert_allclose(table[["mean", "sd", "eti89_lb", "eti89_ub"]], list(expected.values()))


def predict_log_likelihood(fit, data):
    """Return the (subject, draw) log-likelihood from `predict`, not from the stored group."""
    likelihoods = [
        bs.predict(fit, data.iloc[[index]], "density" if row.d else "survival", row.t, draws=True)
        for index, row in enumerate(data.itertuples())
    ]
    return np.log([np.ravel(likelihood) for likelihood in likelihoods])


def assert_loo_matches_log_likelihood(loo, log_likelihood, tolerance):
    """Compare with bayessurv's PSIS, which shares no code with ArviZ's and assumes reff=1."""
    elpd, _, _ = compute_psis_loo(log_likelihood)
    log_predictive_density = np.log(np.exp(log_likelihood).mean(axis=1))
    assert_allclose(loo.elpd_i, elpd, rtol=0, atol=tolerance)
    assert loo.elpd == pytest.approx(elpd.sum(), abs=tolerance)
    assert loo.se == pytest.approx(np.sqrt(len(elpd) * elpd.var(ddof=1)), abs=tolerance)
    assert loo.p == pytest.approx((log_predictive_density - elpd).sum(), abs=tolerance)


@pytest.mark.filterwarnings("ignore")
def test_arviz_needs_no_arguments(get_trial_fit, all_terms, trial):
    fits = {model: get_trial_fit(model, all_terms) for model in ("pspline", "pgm")}
    for fit in [*fits.values(), get_trial_fit("cox_pl", all_terms)]:
        table = az.summary(fit)
        assert "beta[arm]" in table.index
        assert_summary_matches_draws(table, fit)
        assert_trace_matches_draws(az.plot_trace(fit), fit)
        assert_forest_matches_draws(az.plot_forest(fit), fit)
        assert_forest_points_match_medians(az.plot_forest(fit, point_estimate="median"), fit)
    for fit in fits.values():
        loo, log_likelihood = az.loo(fit), predict_log_likelihood(fit, trial)
        assert loo.n_data_points == 240
        # By default ArviZ estimates reff from the draws, which can change the Pareto tail length.
        assert_loo_matches_log_likelihood(loo, log_likelihood, tolerance=0.05)
        assert_loo_matches_log_likelihood(az.loo(fit, reff=1.0), log_likelihood, tolerance=1e-6)
    assert az.compare(fits | {"null": get_trial_fit("weibull", "z + o")}).index[-1] == "null"
