"""Text escaping and argument validation in all plotting functions."""

import matplotlib.pyplot as plt
import pytest

import bayessurv as bs
from tests.plot.artists import get_legend_labels, render_axes

pytestmark = pytest.mark.filterwarnings("ignore::bayessurv.ConvergenceWarning")


def test_labels_with_matplotlib_syntax_are_rendered_literally(
    simulate_exponential, short_run_options
):
    label = r"_cost $\\frac$"
    data = simulate_exponential(100).assign(g=[label, "b"] * 50).rename(columns={"x": "a$^$"})
    fit = bs.bcoxpl("Surv(t, d) ~ ps(`a$^$`) + g", data, **short_run_options)
    ax = render_axes(bs.plot.survival(fit, data[:2].set_axis([label, "b"])))
    assert get_legend_labels(ax)[0].startswith("_cost")
    render_axes(bs.plot.effects(fit))
    render_axes(bs.plot.coefficients(fit))
    render_axes(bs.plot.check(fit, by="g", at_risk=True))


@pytest.mark.parametrize(
    ("function_name", "options", "message"),
    [
        ("effects", {}, "no smooth"),
        ("inclusion", {}, "nmig"),
        ("map", {}, "mrf"),
        ("clusters", {}, "baftgg"),
        ("check", {"by": "trt"}, "Pass newdata"),
        ("coefficients", {"top": 0}, "top=0"),
        ("baseline", {"ax": "left"}, "Matplotlib axes"),
    ],
)
def test_invalid_call_raises_without_opening_figure(veteran_fits, function_name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(bs.plot, function_name)(veteran_fits["bcoxpl"], **options)
    assert not plt.get_fignums()


def test_misplaced_argument_error_names_argument_and_alternative():
    fit = bs.bcoxpl("Surv(time, status) ~ karno", bs.datasets.load("veteran"), seed=1)
    with pytest.raises(TypeError, match=r"not by=\. For groups, use plot\.check"):
        bs.plot.survival(fit, by="trt")
    with pytest.raises(TypeError, match=r"baseline's arguments, not color="):
        bs.plot.baseline(fit, color="red")
    with pytest.raises(ValueError, match="times="):
        bs.predict(fit, {"karno": 50}, [30, 90])
