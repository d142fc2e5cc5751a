"""Parsing of `Surv(...)`. Expected values are R's log partial likelihood at beta = 0.5."""

import numpy as np
import pandas as pd
import pytest

from bayessurv import DataError, DataWarning, FormulaError
from bayessurv.design.build import build_design
from bayessurv.formula.parser import parse_formula

EFRON_LOG_LIKELIHOOD = -7.913578
ENTRY_TIMES = [0, 0, 0, 0, 3, 3, 6, 0]


def assert_log_likelihood(model, expected, beta=0.5):
    assert model.compute_log_likelihood(beta) == pytest.approx(expected, abs=1e-6)


def test_efron_and_breslow_ties_match_r(build_model, eight_rows):
    assert_log_likelihood(build_model("x", eight_rows), EFRON_LOG_LIKELIHOOD)
    assert_log_likelihood(build_model("x", eight_rows, "breslow"), -8.073790)


@pytest.mark.parametrize(
    "transform_times",
    [
        lambda t: (t / 10).mask(t.index == 2, 0.1 + 0.2),
        lambda t: t * 1e-9,
        lambda t: t.mask(t.index == 0, 0),
        lambda t: t.astype(str),
        lambda t: t.astype("category"),
        lambda t: pd.to_timedelta(t, "D").astype("timedelta64[s]"),
    ],
)
def test_log_likelihood_depends_only_on_time_order_and_ties(
    build_model, eight_rows, transform_times
):
    assert_log_likelihood(
        build_model("x", eight_rows.assign(t=transform_times(eight_rows.t))), EFRON_LOG_LIKELIHOOD
    )


def test_timedeltas_and_date_differences_are_converted_to_days(build_model, eight_rows):
    start = pd.Timestamp("2020-02-27")
    data = eight_rows.assign(span=pd.to_timedelta(eight_rows.t, "D"), start=start)
    data["end"] = (start + data.span).dt.date
    for time_expression in ("span", "end - start"):
        model = build_model(f"Surv({time_expression}, d) ~ x", data)
        assert model.design.time_unit == "days"
        assert model.training.response.last_time.tolist() == eight_rows.t.tolist()
    with pytest.raises(DataError, match="holds dates"):
        build_model("Surv(end, d) ~ x", data)


@pytest.mark.parametrize(
    "status",
    ["d == 1", "d > 0", "!(d == 0)", "flag", "word == 'dead'", "word != 'alive'", "d %in% c(1, 2)"],
)
def test_equivalent_status_expressions_give_equal_log_likelihood(build_model, eight_rows, status):
    data = eight_rows.assign(flag=eight_rows.d == 1, word=eight_rows.d.map({0: "alive", 1: "dead"}))
    assert_log_likelihood(build_model(f"Surv(t, {status}) ~ x", data), EFRON_LOG_LIKELIHOOD)


def test_status_coded_1_2_follows_r_and_applies_to_new_rows(build_model, eight_rows):
    with pytest.warns(DataWarning, match="coded 1/2"):
        model = build_model("x", eight_rows.assign(d=eight_rows.d + 1))
    assert_log_likelihood(model, EFRON_LOG_LIKELIHOOD)
    censored_frame = model.design.read_frame(eight_rows.assign(d=1), response=True)
    assert model.design.surv.build_response(censored_frame).is_right_censored.all()


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("x", {"t": [-1, 3, 3, 5, 6, 8, 9, 12]}, r"negative time.*index 0"),
        ("x", {"t": [2, 3, 3, np.inf, 6, 8, 9, 12]}, r"no finite value of t \(index 3"),
        ("x", {"d": [1, 2, 1, 0, 1, 2, 0, 1]}, r"d == 2.*competing risks"),
        ("x", {"d": list("yyynyyny")}, "d == 'y'"),
        ("x", {"d": 0}, "no events"),
        ("Surv(s, t, d) ~ x", {"s": [0, 0, 0, 0, 6, 0, 0, 0]}, r"not before its stop.*index 4"),
        ("Surv(t, s, type='interval2') ~ x", {"s": 4}, "s before t"),
        ("Surv(t, d, type='left') ~ x", {}, "bcoxfl"),
    ],
)
def test_invalid_response_raises_data_error(build_model, eight_rows, formula, changes, message):
    with pytest.raises(DataError, match=message):
        build_model(formula, eight_rows.assign(**changes))


@pytest.mark.parametrize("left_side", ["Surv(s, t, d)", "Surv(t, d, entry=s)"])
def test_left_truncated_log_likelihood_matches_r(build_model, eight_rows, left_side):
    data = eight_rows.assign(s=ENTRY_TIMES)
    assert_log_likelihood(build_model(f"{left_side} ~ x", data), -6.073709)
    assert_log_likelihood(build_model(f"{left_side} ~ x", data, "breslow"), -6.361391)


def test_log_likelihood_is_invariant_to_episode_splitting(build_model, eight_rows):
    episodes = [
        eight_rows.assign(
            s=low,
            t=eight_rows.t.clip(upper=high),
            d=eight_rows.d * (eight_rows.t <= high),
            id=range(8),
        )
        for low, high in ((0, 3), (3, 7), (7, 99))
    ]
    split_data = pd.concat(episodes).query("s < t")
    model = build_model("Surv(s, t, d) ~ x", split_data, id="id")
    assert (len(split_data), model.training.subject.max()) == (16, 7)
    assert_log_likelihood(model, EFRON_LOG_LIKELIHOOD)
    with pytest.raises(DataError, match="previous row"):
        build_model("Surv(s, t, d) ~ x", split_data.assign(s=0), id="id")


def test_interval2_bounds_encode_censoring():
    data = pd.DataFrame(
        {"lo": [1, 2, 3, np.nan, 0, 4, np.nan], "hi": [2, np.nan, np.inf, 5, 6, 4, np.nan]}
    )
    with pytest.warns(DataWarning, match="Dropped 1 row"):
        _, training = build_design(parse_formula("Surv(lo, hi, type='interval2') ~ 1"), data)
    assert training.response.lower.tolist() == [1, 2, 3, 0, 0, 4]
    assert training.response.upper.tolist() == [2, np.inf, np.inf, 5, 6, 4]


def test_misspecified_response_warns_or_raises(build_model, eight_rows):
    with pytest.warns(DataWarning, match="logarithm"):
        build_model("Surv(logT, d) ~ x", eight_rows.assign(logT=eight_rows.t))
    with pytest.warns(DataWarning, match="both sides"):
        build_model("x + x:log(t)", eight_rows)
    with pytest.raises(FormulaError, match="not a column"):
        build_model("Surv(t, event) ~ x", eight_rows, scope={"event": 1})
