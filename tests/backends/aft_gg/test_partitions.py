import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayessurv.backends.aft_gg.options import NGG
from bayessurv.backends.aft_gg.partitions import (
    compute_expected_clusters,
    compute_log_v,
    compute_new_cluster_weights,
    resolve_concentration,
)
from bayessurv.errors import DataError

# n, k, sigma, eta, log V, w0, w1: sums of incomplete gamma functions, to at least 80 digits.
REFERENCE_WEIGHTS = [
    (2, 1, 0.5, 1.5, -0.676137654447, 0.518600739357, 0.320932840429),
    (10, 3, 0.25, 4.5, -14.545379819688, 0.185222808077, 0.0880840207484),
    (25, 10, 0.75, 0.55, -44.585923101373, 0.315313673171, 0.0391249329617),
    (100, 30, 0.5, 1.5, -306.747566769705, 0.152261369057, 0.00997339565815),
    (121, 1, 0.01, 5.77, -458.128153163927, 0.000585108361835, 0.00826030987386),
    (121, 5, 0.1, 5.77, -461.324929560634, 0.00884642042549, 0.00822534090933),
    (121, 12, 0.5, 0.01, -447.924808209408, 0.0495876408218, 0.0082644552972),
    (121, 100, 0.99, 5.77, -100.655855515599, 0.827806929739, 0.00782695773912),
    (1000, 10, 0.1, 5.77, -5908.784015262870, 0.00139990266618, 0.000999599697031),
    (1000, 60, 0.5, 5.77, -5763.555080420155, 0.0362524136256, 0.000993554212757),
    (1000, 500, 0.75, 100, -3448.103047418871, 0.429213927711, 0.000913257715662),
    (1000, 1, 0.5, 0.01, -5905.665560233842, 0.000701993980168, 0.000999797904972),
]


def compute_urn_weights(prior, sigma, n, k):
    """Return the Polya urn weights (w0, w1) for row `n` + 1, given `k` clusters.

    The row starts a new cluster with probability w0, and joins cluster j with (n_j - sigma) * w1.
    """
    log_v_existing, log_v_new = compute_log_v(prior, sigma, n + 1, np.array([k, k + 1]))
    log_v_current = compute_log_v(prior, sigma, n, np.array([k]))[0]
    return math.exp(log_v_new - log_v_current), math.exp(log_v_existing - log_v_current)


@pytest.mark.parametrize(("n", "k", "sigma", "eta", "expected", "w0", "w1"), REFERENCE_WEIGHTS)
def test_weights_match_multiple_precision_reference(n, k, sigma, eta, expected, w0, w1):
    prior = NGG(sigma=sigma, eta=eta)
    assert compute_log_v(prior, sigma, n, np.array([k]))[0] == pytest.approx(expected, abs=1e-9)
    assert compute_log_v(prior, sigma, n, np.arange(1, n + 1))[k - 1] == pytest.approx(
        expected, abs=1e-9
    )
    assert compute_urn_weights(prior, sigma, n, k) == pytest.approx((w0, w1), rel=1e-9)


def test_variance_factor_equals_tie_probability():
    tie_probability = 0.5 * math.exp(
        compute_log_v(NGG(sigma=0.5, eta=1.5), 0.5, 2, np.array([1]))[0]
    )
    assert tie_probability == pytest.approx(0.254288752953, abs=1e-9)


@settings(max_examples=40)
@given(
    st.sampled_from([1, 7, 300, 100_000]),
    st.floats(0, 1),
    st.floats(0.001, 0.999),
    st.floats(-6, 6),
)
def test_urn_weights_sum_to_one(n, exponent, sigma, log_eta):
    k = max(1, round(n**exponent))
    w0, w1 = compute_urn_weights(NGG(sigma=sigma, eta=10**log_eta), sigma, n, k)
    assert w0 + (n - k * sigma) * w1 == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize("prior", [NGG(sigma=0.3), NGG(sigma=0, mass=(0.01, 0.2))])
def test_new_cluster_weights_are_ratios_of_urn_weights(prior):
    table = compute_new_cluster_weights(prior, prior.sigma, 30)
    for m, k in [(1, 1), (12, 5), (29, 29)]:
        w0, w1 = compute_urn_weights(prior, prior.sigma, m, k)
        assert table[m, k] == pytest.approx(w0 / w1, rel=1e-8)


@pytest.mark.parametrize(
    ("prior", "n", "expected"),
    [
        (NGG(sigma_prior=(1, 1), eta=1.5), 100, 29.291),
        (NGG(sigma_prior=(1, 7), eta=4.5), 100, 5.9797),
        (NGG(), 121, 12.3195),
        (NGG(sigma_prior=(1, 1)), 121, 42.9686),
        (NGG(sigma=0, mass=(3.1, 0.2)), 100, 29.8113),
        (NGG(sigma=0.5, eta=0.001), 121, 12.4107),
        (NGG(sigma=0, mass=3.271), 121, 12.41),
        (NGG(sigma=0.5), 1000, 108.4422),
        (NGG(), 1, 1),
    ],
)
def test_expected_clusters_match_sum_over_cluster_counts(prior, n, expected):
    assert compute_expected_clusters(prior, n) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("prior", "n"),
    [(NGG(clusters=12), 121), (NGG(sigma=0, clusters=3), 50), (NGG(0.2, clusters=90), 100_000)],
)
def test_expected_cluster_count_determines_concentration(prior, n):
    resolved = resolve_concentration(prior, n)
    assert resolved.clusters is None
    assert compute_expected_clusters(resolved, n) == pytest.approx(prior.clusters, rel=1e-8)


@pytest.mark.parametrize("clusters", [2, 121])
def test_out_of_range_expected_cluster_count_is_rejected(clusters):
    with pytest.raises(DataError, match=r"between 12\.4 and 121"):
        resolve_concentration(NGG(sigma=0.5, clusters=clusters), 121)
