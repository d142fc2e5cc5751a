import numpy as np
import pytest

import bayessurv as bs

VETERAN = bs.datasets.load("veteran")
pytestmark = pytest.mark.filterwarnings("error::bayessurv.ConvergenceWarning")


def test_cross_validated_residuals_of_lognormal_fit_match_refit():
    data, formula = VETERAN.head(25), "Surv(time, status) ~ karno"
    options = {"error": "gaussian", "draws": 4000, "seed": 1}
    row = bs.residuals(bs.baftpgm(formula, data, **options), kind="cv").iloc[0]
    times = row["predicted"] + row["deviation"] * np.array([-1, 0, 1])
    curve = bs.predict(bs.baftpgm(formula, data[1:], **options), data[:1], times=times)["mean"]
    assert [curve[1], curve[0] - curve[2]] == pytest.approx([0.5, 0.5], abs=0.01)
