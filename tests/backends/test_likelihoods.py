"""The compiled log-likelihoods against R, NumPy and quadrature, and their gradients."""

import json
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, sparse, special, stats

import bayessurv as bs
from bayessurv.backends.aft_pgm.compilation import compile_normal_mixture
from bayessurv.backends.cox_fl.compilation import compile_cox_full
from bayessurv.backends.cox_pl.compilation import compile_cox_partial
from bayessurv.design.build import build_design
from bayessurv.formula.parser import parse_formula
from bayessurv.inference import layout_packing
from bayessurv.inference.chain import evaluate_likelihood, pack_target
from bayessurv.inference.posterior_variables import convert_beta, read_output

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.DataWarning")

R_REFERENCE = json.loads(Path(__file__).with_name("r_likelihoods.json").read_text())
THESIS_PGM = bs.PGM(a=1, b=0.01)
BETA = np.array([0.01, -0.4])


class Likelihood:
    def __init__(self, formula, data, model, weights=None):
        design_and_training = build_design(parse_formula(formula), data, weights=weights)
        if model in ("efron", "breslow"):
            compiled = compile_cox_partial(*design_and_training, model)
        elif model in ("pgm", "gaussian", "scaled", THESIS_PGM):
            error = "pgm" if model == "scaled" else model
            compiled = compile_normal_mixture(*design_and_training, error, model == "scaled")
        else:
            compiled = compile_cox_full(*design_and_training, model)
        target = compiled.spec.backend.build_target(compiled, False)
        self.compiled, self.packed_target = target.compiled, pack_target(target)

    def __call__(self, theta):
        values, gradients = evaluate_likelihood(self.packed_target, np.atleast_2d(theta))
        return values.squeeze(), gradients.squeeze()

    def draw_theta(self, sd=0.1):
        return sd * np.random.default_rng(0).standard_normal(self.packed_target.coefficient_count)

    def read_output(self, theta, name):
        draws = theta[None, None].copy()
        convert_beta(self.compiled, draws)
        return read_output(self.compiled, draws, name)[0, 0]

    def solve_theta(self, **outputs):
        """Return the sampler coordinates at which the model's variables equal `outputs`."""
        zero, names = np.zeros(self.packed_target.coefficient_count), list(outputs)

        def read_outputs(theta):
            return np.concatenate([self.read_output(theta, name) for name in names])

        jacobian = np.column_stack(
            [read_outputs(unit_vector) - read_outputs(zero) for unit_vector in np.eye(len(zero))]
        )
        requested = np.concatenate([np.atleast_1d(outputs[name]) for name in names])
        return np.linalg.lstsq(jacobian, requested - read_outputs(zero))[0]


@pytest.fixture(scope="module")
def gbsg():
    data = bs.datasets.load("gbsg")
    data = data.assign(month=np.ceil(data.rfstime / 30), w=1 + data.nodes % 3 / 2)
    hi = (np.ceil(data.rfstime / 365) * 365).where(data.status == 1)
    return data.assign(
        start=data.month * (data.age % 3) // 3, hi=hi, lo=(hi - 365).fillna(data.rfstime)
    )


@pytest.fixture(scope="module")
def mixed_data():
    """Exact, right-, left- and interval-censored rows, some of which are left truncated."""
    rng = np.random.default_rng(1)
    t, kind = rng.weibull(0.8, 60) + 0.01, np.arange(60) % 4
    entry = t * rng.uniform(0, 0.9, 60) * (rng.random(60) < 0.4)
    lo = np.where(kind == 2, entry, t)
    hi = np.select([kind == 0, kind == 1], [t, np.inf], 1.5 * t)
    columns = {"x": rng.normal(size=60), "z": rng.random(60), "g": rng.integers(0, 2, 60)}
    return pd.DataFrame(columns).assign(
        entry=entry, lo=lo, hi=hi, t=t.round(1) + 0.1, d=kind != 1, w=rng.integers(1, 4, 60)
    )


MIXED_RESPONSE = "Surv(lo, hi, type='interval2', entry=entry) ~ "


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_partial_likelihood_matches_coxph(gbsg, ties):
    tied = Likelihood("Surv(month, status) ~ size + hormon", gbsg, ties)
    assert tied(tied.solve_theta(beta=BETA))[0] == pytest.approx(
        R_REFERENCE[f"tied {ties}"], abs=1e-8
    )
    formula = "Surv(start, month, status) ~ size + hormon + strata(meno) + offset(nodes / 20)"
    counting = Likelihood(formula, gbsg, ties, "w")
    assert counting(counting.solve_theta(beta=BETA))[0] == pytest.approx(
        R_REFERENCE[f"counting {ties}"], abs=1e-8
    )


@pytest.mark.parametrize(
    ("case", "response", "weights"),
    [("right", "Surv(rfstime, status)", None), ("interval", "Surv(lo, hi, type='interval2')", "w")],
)
def test_parametric_likelihoods_match_survreg(gbsg, case, response, weights):
    normal = Likelihood(f"{response} ~ size + hormon", gbsg, "gaussian", weights)
    location = 7 + BETA @ normal.compiled.spec.primary_predictor.centres
    theta = normal.solve_theta(beta=BETA, intercept=location, log_scale=np.log(0.8))
    assert normal(theta)[0] == pytest.approx(R_REFERENCE[f"{case} lognormal"], abs=1e-8)

    weibull = Likelihood(f"{response} ~ size + hormon", gbsg, "weibull", weights)
    level = (weibull.compiled.spec.backend.baseline.log_time - location) / 0.8
    theta = weibull.solve_theta(beta=-BETA / 0.8, baseline_0=[level, -np.log(0.8)])
    assert weibull(theta)[0] == pytest.approx(R_REFERENCE[f"{case} weibull"], abs=1e-8)


@pytest.mark.parametrize("baseline", ["pspline", "piecewise"])
def test_full_likelihood_matches_adaptive_quadrature(mixed_data, baseline):
    likelihood = Likelihood(MIXED_RESPONSE + "x", mixed_data, baseline, "w")
    theta, model_spec = likelihood.draw_theta(0.3), likelihood.compiled.spec
    weights, fitted_baseline = (
        likelihood.read_output(theta, "baseline_0"),
        model_spec.backend.baseline,
    )
    risk = np.exp(
        (mixed_data.x - model_spec.primary_predictor.centres[0])
        * likelihood.read_output(theta, "beta")[0]
    )

    def compute_hazard(t):
        return np.exp(fitted_baseline.build_matrix(np.array([t])) @ weights)[0]

    times = np.unique(
        [
            *mixed_data.entry,
            *mixed_data.lo,
            *mixed_data.hi,
            *fitted_baseline.build_quadrature().edges,
        ]
    )[:-1]
    steps = [integrate.quad(compute_hazard, a, b)[0] for a, b in pairwise(times)]
    cumulative = dict(zip([*times, np.inf], np.cumsum([0, *steps, np.inf]), strict=True))
    entry, lo, hi = (risk * mixed_data[bound].map(cumulative) for bound in ("entry", "lo", "hi"))
    density = risk * mixed_data.lo.map(compute_hazard) * np.exp(-lo)
    row_likelihood = np.where(mixed_data.lo == mixed_data.hi, density, np.exp(-lo) - np.exp(-hi))
    assert likelihood(theta)[0] == pytest.approx(
        mixed_data.w @ (np.log(row_likelihood) + entry), abs=1e-4
    )


@pytest.mark.parametrize("slope", [0.3, 4.0], ids=["centre", "tails"])
@pytest.mark.parametrize("error", ["pgm", THESIS_PGM], ids=["default", "thesis"])
def test_mixture_likelihood_matches_sum_over_kernels(mixed_data, slope, error):
    likelihood = Likelihood(MIXED_RESPONSE + "x", mixed_data, error, "w")
    theta, model_spec = likelihood.draw_theta(0.02), likelihood.compiled.spec
    theta[0] = slope
    beta, intercept, log_scale, logits = (
        likelihood.read_output(theta, name) for name in ("beta", "intercept", "log_scale", "logits")
    )
    eta = (
        intercept + (mixed_data.x.to_numpy()[:, None] - model_spec.primary_predictor.centres) * beta
    )
    scale = np.exp(log_scale)
    kernel = stats.norm(eta + scale * model_spec.backend.means, scale * model_spec.backend.sds)
    with np.errstate(all="ignore"):
        entry, lo, hi = (np.log(mixed_data[[bound]].to_numpy()) for bound in ("entry", "lo", "hi"))
        log_from_survival = kernel.logsf(lo) + np.log(
            -np.expm1(kernel.logsf(hi) - kernel.logsf(lo))
        )
        log_from_cdf = kernel.logcdf(hi) + np.log(-np.expm1(kernel.logcdf(lo) - kernel.logcdf(hi)))
        kernel_log_likelihood = np.where(
            lo == hi,
            kernel.logpdf(lo) - lo,
            np.where(lo > kernel.mean(), log_from_survival, log_from_cdf),
        )
    log_weights = special.log_softmax(logits)
    if error == "pgm":
        log_survival = np.append(0.0, np.cumsum(special.log_expit(-logits)))
        log_weights = log_survival + np.append(special.log_expit(logits), 0.0)
    log_observed, log_entry_survival = (
        special.logsumexp(p + log_weights, 1) for p in (kernel_log_likelihood, kernel.logsf(entry))
    )
    assert likelihood(theta)[0] == pytest.approx(
        mixed_data.w @ (log_observed - log_entry_survival), rel=1e-9
    )


@pytest.mark.parametrize(
    ("formula", "model"),
    [
        ("Surv(entry, t, d) ~ x + ps(z, k=6) + strata(g)", "efron"),
        ("Surv(t, d) ~ tv(x, k=5) + (1 | w)", "breslow"),
        (MIXED_RESPONSE + "tv(x, k=5) + strata(g)", "pspline"),
        (MIXED_RESPONSE + "x + (z | w)", "piecewise"),
        (MIXED_RESPONSE + "x + strata(g)", "weibull"),
        (MIXED_RESPONSE + "x + strata(g)", "pgm"),
        (MIXED_RESPONSE + "x + strata(g)", THESIS_PGM),
        (MIXED_RESPONSE + "x + lasso(z, g)", "scaled"),
        (MIXED_RESPONSE + "x", "gaussian"),
    ],
)
def test_gradients_match_finite_differences(mixed_data, formula, model):
    likelihood = Likelihood(formula, mixed_data, model, "w")
    theta = likelihood.draw_theta(0.02)
    perturbations = 1e-6 * np.eye(len(theta))
    differences = (
        likelihood(theta + perturbations)[0] - likelihood(theta - perturbations)[0]
    ) / 2e-6
    np.testing.assert_allclose(likelihood(theta)[1], differences, rtol=1e-5, atol=1e-5)


def has_same_likelihood(first, second):
    """Compare the log-likelihoods at parameters that give `first` and `second` equal hazards."""
    theta = first.draw_theta(0.2)
    outputs = {
        block.output_name: first.read_output(theta, block.output_name)
        for block in first.compiled.coefficients.blocks
    }
    shift = outputs["beta"] @ np.subtract(
        second.compiled.spec.primary_predictor.centres,
        first.compiled.spec.primary_predictor.centres,
    )
    if "baseline_0" in outputs:
        is_weibull = hasattr(first.compiled.spec.backend.baseline, "log_time")
        outputs["baseline_0"] = outputs["baseline_0"] + shift * np.array(
            [1, not is_weibull]
        ).repeat([1, len(outputs["baseline_0"]) - 1])
    return second(second.solve_theta(**outputs))[0] == pytest.approx(first(theta)[0], abs=1e-8)


BASELINES = ["pspline", bs.Piecewise([400, 900]), "weibull"]


@pytest.mark.parametrize("model", ["efron", "breslow", *BASELINES])
def test_likelihood_is_invariant_to_row_splitting(gbsg, model):
    unsplit, split_time = gbsg.assign(start=0.0), gbsg.rfstime * 0.37
    split_rows = pd.concat(
        [unsplit.assign(rfstime=split_time, status=0)[:300], unsplit.assign(start=split_time)[:300]]
    )
    formula = "Surv(start, rfstime, status) ~ size + hormon"
    split = Likelihood(formula, pd.concat([split_rows, unsplit[300:]]), model)
    assert has_same_likelihood(Likelihood(formula, unsplit, model), split)


@pytest.mark.parametrize("model", ["breslow", *BASELINES, "gaussian"])
def test_weight_of_two_matches_repeated_row(gbsg, model):
    formula, copies = "Surv(rfstime, status) ~ size + hormon", 1 + gbsg.nodes % 2
    repeated = Likelihood(formula, gbsg.loc[gbsg.index.repeat(copies)], model)
    assert has_same_likelihood(Likelihood(formula, gbsg, model, copies), repeated)


def test_high_risk_row_outside_risk_set_causes_no_cancellation_error():
    data = pd.DataFrame({"s": [0, 0, 0, 5], "t": [1, 2, 6, 7], "d": 1, "x": [0, 1, 0, 40]})
    likelihood = Likelihood("Surv(s, t, d) ~ x", data, "breslow")
    expected = -np.log(2 + np.e) + 1 - np.log(1 + np.e) - np.logaddexp(0, 40)
    assert likelihood(likelihood.solve_theta(beta=[1.0]))[0] == pytest.approx(expected, abs=1e-9)


def test_sparse_and_tall_blocks_match_explicit_design_matrix():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=5000), "z": rng.random(5000)})
    data = data.assign(g=rng.integers(0, 300, 5000), t=np.arange(5000.0, 0, -1))
    likelihood = Likelihood("Surv(t) ~ x + ps(z, k=60) + (1 | g)", data, "breslow")
    theta, compiled = likelihood.draw_theta(0.01), likelihood.compiled
    terms = (*compiled.spec.design.linear, *compiled.spec.design.smooths)
    matrix = sparse.hstack(
        [sparse.csr_array(term.build_matrix(compiled.training.frame)) for term in terms]
    )
    eta = matrix @ np.concatenate(
        [likelihood.read_output(theta, n) for n in ("beta", "weights_0", "weights_1")]
    )
    assert likelihood(theta)[0] == pytest.approx((eta - np.logaddexp.accumulate(eta)).sum())


@pytest.mark.parametrize("model", ["efron", "pspline"])
def test_binned_time_varying_term_matches_dense_layout(gbsg, model):
    arguments = "Surv(rfstime, status) ~ age + tv(hormon, k=6)", gbsg, model
    dense = Likelihood(*arguments)
    with patch.object(layout_packing, "_MAX_DENSE_ENTRIES", 0):
        binned = Likelihood(*arguments)
    assert len(binned.packed_target.layout.sparse_values) == len(binned.compiled.episodes.row)
    assert not len(dense.packed_target.layout.sparse_values)
    for actual, expected in zip(binned(dense.draw_theta()), dense(dense.draw_theta()), strict=True):
        assert actual == pytest.approx(expected, rel=1e-9)
