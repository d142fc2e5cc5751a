import numpy as np
import pytest

import bayessurv as bs
from bayessurv.backends.aft_gg.cluster_count import compute_cluster_count_prior
from bayessurv.backends.aft_gg.partitions import compute_expected_clusters


@pytest.mark.parametrize(
    ("prior", "n", "max_count"),
    [
        (bs.NGG(), 121, 121),
        (bs.NGG(sigma=0, mass=(3.1, 0.2)), 100, 100),
        (bs.NGG(sigma=0.5), 100_000, 3000),
        (bs.NGG(sigma=0, mass=2.0), 100_000, 100),
    ],
)
def test_cluster_count_prior_sums_to_one_and_has_expected_mean(prior, n, max_count):
    probabilities = compute_cluster_count_prior(prior, n, max_count)
    assert probabilities.sum() == pytest.approx(1, abs=1e-7)
    assert probabilities @ np.arange(1, max_count + 1) == pytest.approx(
        compute_expected_clusters(prior, n)
    )
