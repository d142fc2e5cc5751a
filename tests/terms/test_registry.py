"""A new smooth term requires only a class, a declaration and an entry in the registry."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import bayessurv as bs
from bayessurv import records
from bayessurv.data.variables import Variable
from bayessurv.priors.variances import HalfNormal
from bayessurv.terms.base import PenaltyStructure, SmoothTerm
from bayessurv.terms.registry import SMOOTH_DECLARATIONS
from bayessurv.terms.smooth_call import SmoothDeclaration


@pytest.fixture
def register_fourier_term(monkeypatch):
    """Register fourier(x, period) for one test, in a copy of the record type registry."""
    monkeypatch.setattr(records, "_TYPE_BY_TAG", dict(records._TYPE_BY_TAG))

    @records.record("FourierTerm")
    class FourierTerm(SmoothTerm):
        variable: Variable
        period: float

        @property
        def weight_count(self):
            return 2

        def build_matrix(self, frame):
            return self.build_effect_basis(
                pd.DataFrame({self.variable.label: self.variable.evaluate_as_numeric(frame)})
            )

        def build_penalty_structure(self, frame):
            return PenaltyStructure(np.zeros((2, 0)), np.eye(2), np.ones((2, 1)))

        def build_effect_grid(self):
            return pd.DataFrame({self.variable.label: np.linspace(0, self.period, 20)})

        def build_effect_basis(self, points):
            phase = 2 * np.pi * points[self.variable.label].to_numpy(float) / self.period
            return csr_array(np.column_stack([np.sin(phase), np.cos(phase)]))

    def build_terms(call, encoder, response):
        variable = encoder.get_variable(call.primary_input, "number")
        period = call.options.get_number("period")
        return [FourierTerm(call.name, variable.label, ("",), HalfNormal(1.0), variable, period)]

    declaration = SmoothDeclaration(
        parameters=("x", "period"), build_terms=build_terms, required_count=2
    )
    monkeypatch.setitem(SMOOTH_DECLARATIONS, "fourier", declaration)


@pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")
@pytest.mark.usefixtures("register_fourier_term")
def test_registered_term_fits_predicts_plots_and_exports():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    formula, data = "Surv(time, status) ~ fourier(karno, 150)", bs.datasets.load("veteran")
    fit = bs.bcoxpl(formula, data, draws=100, tune=100, chains=1, seed=1)
    survival = bs.predict(fit, {"karno": [30, 90]}, times=100)["mean"]
    assert survival[0] < survival[1]
    assert bs.plot.effects(fit, "karno", ax=axes).get_xlabel() == "karno"
    pd.testing.assert_frame_equal(bs.effect(bs.export(fit), "karno"), bs.effect(fit, "karno"))
