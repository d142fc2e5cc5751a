"""The calls whose answers are stored beside each file of format 1, and their JSON encoding.

`scripts/make_saved_fits.py` writes the answers, and `test_format_1.py` compares them. An answer's
name is its key in the JSON file: keep the name when the call's spelling changes.
"""

import dataclasses
import json
import math
import warnings
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

import bayessurv as bs

FIXTURE_DIRECTORY = Path(__file__).with_name("format_1")
SIGNIFICANT_DIGITS = 10


def clip_below(values, knot):
    return (values - knot).clip(lower=0)


def center_on_median(values):
    """Depends on the other rows, so a fit that uses it cannot predict for new rows."""
    return values - values.median()


FUNCTIONS = {"clip_below": clip_below, "center_on_median": center_on_median}


@dataclasses.dataclass(frozen=True)
class Fixture:
    """The properties of a saved model that determine which calls are defined for it.

    `effects` maps each smooth term to the `at=` of `bs.effect`; None is the default grid.
    `optional` names the keys of `list_optional_calls` that apply. `unsupported` holds glob patterns
    of the calls that are undefined for this model. `contrast` is the `levels` of `bs.contrast`.
    """

    dataset: str = "simulated"
    effects: dict = dataclasses.field(default_factory=dict)
    optional: tuple = ()
    unsupported: tuple = ()
    contrast: dict = dataclasses.field(default_factory=lambda: {"arm": ["control", "treated"]})
    time_varying: bool = False


CURVE_KINDS = ("survival", "cumhaz", "hazard", "density", "rmst")
RESIDUALS = ("residuals.martingale", "residuals.deviance", "residuals.cox_snell")
SCORES = ("score.training", "score.newdata")
SCHOENFELD = ("residuals.schoenfeld",)
LEAVE_ONE_OUT = ("residuals.cv", "fit_index")
RANDOM = ("predict.marginal", "predict.zero", "predict.new_levels", "contrast.marginal")
SELECTION = ("select.std", "select.fdr", "predict.select_std")
INCLUSION = ("select.ind", "select.conditional", "predict.select_ind")
NEWDATA_CALLS = (
    *(f"predict.{kind}" for kind in (*CURVE_KINDS, "quantile", "lp", "given", "draws")),
    "contrast.newdata",
    "export.predict",
)
COX = (*RESIDUALS, *SCORES, "check_ph")
AFT = (*RESIDUALS, *SCORES, *LEAVE_ONE_OUT, "baseline.error")
VETERAN = (*RANDOM, *SELECTION)
KARNO = {"karno": [40, 80]}
VETERAN_EFFECTS = {"karno": [20, 45, 70, 90], "celltype": None}
AGES, DOSES, TIMES = [45, 60, 75], [0.5, 1.0, 1.5], [0.5, 1.5, 3.0]
START_STOP_EFFECTS = {"dose": DOSES, "tv(stage)": TIMES, "x1": TIMES, "clinic": None}

FIXTURES = {
    "cox_pl": Fixture("veteran", VETERAN_EFFECTS, (*COX, *VETERAN), contrast=KARNO),
    "cox_fl": Fixture(
        "veteran",
        VETERAN_EFFECTS | {"trt": [10, 100, 300]},
        (*COX, *VETERAN),
        contrast=KARNO,
        time_varying=True,
    ),
    "aft_pgm": Fixture("veteran", VETERAN_EFFECTS, (*AFT, *VETERAN), contrast=KARNO),
    "aft_gg": Fixture(
        "veteran", VETERAN_EFFECTS, (*AFT, *VETERAN, *INCLUSION, "clusters"), contrast=KARNO
    ),
    "cox_pl_priors": Fixture(optional=(*COX, *SELECTION, *INCLUSION, "predict.range_warnings")),
    "cox_pl_start_stop": Fixture(
        "start_stop",
        START_STOP_EFFECTS | {"family": None},
        (*COX, *SCHOENFELD, *RANDOM, "predict.id"),
        time_varying=True,
    ),
    "cox_pl_no_coefficients": Fixture(optional=(*RESIDUALS, *SCORES), unsupported=("contrast.*",)),
    "cox_fl_smooths": Fixture(
        effects={
            "age": AGES,
            "dose": DOSES,
            "grade": None,
            "x1": {"x1": [-1, 0, 1], "x2": [1, 0, -1]},
            "(1 | clinic)": None,
            "(0 + x3 | clinic)": None,
            "region": None,
        },
        optional=(*COX, *SCHOENFELD, *RANDOM, "plot.map"),
    ),
    "cox_fl_expressions": Fixture(optional=(*COX, "predict.range_warnings")),
    "cox_fl_regress": Fixture(
        effects={"age": AGES, "region": None, "clinic": None},
        optional=(*RANDOM, *SELECTION, *INCLUSION),
        contrast={"smoker": [0, 1]},
    ),
    "cox_fl_prior_only": Fixture(
        optional=("select.std", "select.ind", "predict.error_type"),
        unsupported=(*NEWDATA_CALLS, "criteria"),
    ),
    "aft_gaussian": Fixture(optional=(*SELECTION, *INCLUSION, "baseline.error")),
    "aft_pgm_slice": Fixture(effects={"age": AGES}, optional=(*SELECTION, "baseline.error")),
    "aft_dirichlet": Fixture(optional=(*AFT, *RANDOM)),
    "aft_gg_dirichlet_process": Fixture(optional=(*SELECTION, "baseline.error", "clusters")),
    "aft_gg_fixed_discount": Fixture(optional=(*AFT, "clusters")),
    "export_cox_pl": Fixture(
        "start_stop",
        START_STOP_EFFECTS,
        (*RANDOM, "score.newdata", "predict.id"),
        time_varying=True,
    ),
    "export_cox_fl": Fixture(
        effects={"x1": TIMES, "region": None},
        optional=(*RANDOM, *SELECTION, *INCLUSION, "score.newdata", "plot.map"),
        time_varying=True,
    ),
    "export_aft_pgm": Fixture(
        effects={"age": AGES, "dose": DOSES, "family": None},
        optional=(*RANDOM, *SELECTION, "score.newdata", "baseline.error"),
    ),
    "export_aft_gg": Fixture(
        optional=("score.newdata", "baseline.error", "clusters"), unsupported=("contrast.*",)
    ),
}


@cache
def load_dataset(name):
    """Return the table from which a fixture's training rows and new rows are taken."""
    if name == "veteran":
        return bs.datasets.load("veteran")
    data = pd.read_csv(
        FIXTURE_DIRECTORY / "simulated.csv",
        index_col="patient",
        parse_dates=["start_date", "end_date"],
    )
    data["duration"] = data["end_date"] - data["start_date"]
    if name == "simulated":
        return data
    # Two rows for each of 24 subjects, with x1 changing halfway through the follow-up.
    data = data.head(24).reset_index()
    midpoint = data["time"] / 2
    first = data.assign(start=0.0, stop=midpoint, event=0)
    second = data.assign(start=midpoint, stop=data["time"], x1=data["x1"] + 0.5)
    return pd.concat([first, second]).sort_values(["patient", "start"], ignore_index=True)


def select_newdata(dataset):
    """Return two rows and the prediction times."""
    data = load_dataset(dataset)
    if dataset == "veteran":
        return data.iloc[[0, -1]], [30, 100]
    return data.iloc[[2, 7]], [0.8, 2.0]


def list_calls(name, fit):
    """Return {answer name: function without arguments} for the opened file `fit`."""
    fixture = FIXTURES[name]
    newdata, times = select_newdata(fixture.dataset)
    predict = partial(bs.predict, fit, newdata, functions=FUNCTIONS)
    contrast = partial(bs.contrast, fit, fixture.contrast, times=times[-1], functions=FUNCTIONS)
    get_summary = cache(partial(bs.summary, fit))

    calls = {"summary.text": lambda: str(get_summary()).splitlines()}
    for part in ("table", "smooths", "parameters", "counts", "priors", "expansions", "converged"):
        calls[f"summary.{part}"] = lambda part=part: getattr(get_summary(), part)
    for kind in CURVE_KINDS:
        calls[f"predict.{kind}"] = partial(predict, kind, times)
    for kind in ("survival", "cumhaz", "hazard"):
        calls[f"baseline.{kind}"] = partial(bs.baseline, fit, kind, times)
    for term, at in fixture.effects.items():
        calls[f"effect.{term}"] = partial(bs.effect, fit, term, at)
    calls |= {
        "predict.quantile": partial(predict, "quantile", q=0.3),
        "predict.lp": partial(predict, "lp", times if fixture.time_varying else None),
        "predict.given": partial(predict, "survival", times[-1], given=times[0]),
        "predict.draws": partial(
            bs.predict, fit, newdata[:1], times=times[0], draws=True, functions=FUNCTIONS
        ),
        "select.cri": partial(bs.select, fit),
        "contrast.newdata": partial(contrast, "survival", newdata=newdata),
    }
    if not name.startswith("export_"):
        calls |= {
            "predict.training": partial(bs.predict, fit, times=times[0]),
            "contrast.training": partial(contrast, "rmst"),
            "criteria": partial(bs.criteria, fit),
            "export.predict": lambda: bs.predict(
                bs.export(fit), newdata, times=times, functions=FUNCTIONS
            ),
        }
    optional = list_optional_calls(fixture, fit)
    calls |= {key: optional[key] for key in fixture.optional}
    return {
        key: call
        for key, call in calls.items()
        if not any(fnmatchcase(key, pattern) for pattern in fixture.unsupported)
    }


def list_optional_calls(fixture, fit):
    """Return the calls that need a particular backend, term, prior or kind of censoring."""
    data = load_dataset(fixture.dataset)
    newdata, times = select_newdata(fixture.dataset)
    predict = partial(bs.predict, fit, times=times, functions=FUNCTIONS)
    new_levels = {column: ["new 1", "new 2"] for column in ("celltype", "clinic", "family")}
    subject = {"id": "patient"} if fixture.dataset == "start_stop" else {}
    score = partial(bs.score, fit, times=times, functions=FUNCTIONS)
    return {
        "predict.marginal": partial(predict, newdata, random="marginal"),
        "predict.zero": partial(predict, newdata, random="zero"),
        "predict.new_levels": partial(predict, newdata.assign(**new_levels)),
        "predict.select_std": partial(predict, newdata, select="std"),
        "predict.select_ind": partial(predict, newdata, select="ind"),
        "predict.id": partial(predict, data.head(4), **subject),
        "predict.range_warnings": lambda: record_warnings(predict, newdata.assign(x1=1000)),
        "predict.error_type": partial(get_error_type, predict, newdata),
        "contrast.marginal": partial(
            bs.contrast,
            fit,
            fixture.contrast,
            "rmst",
            times[-1],
            newdata=newdata,
            random="marginal",
        ),
        "baseline.error": partial(bs.baseline, fit, "error", [-1.5, 0, 1]),
        "select.std": partial(bs.select, fit, "std"),
        "select.fdr": partial(bs.select, fit, fdr=0.237),
        "select.ind": partial(bs.select, fit, "ind"),
        "select.conditional": partial(bs.select, fit, "ind", conditional=True),
        "score.training": score,
        "score.newdata": partial(score, data.tail(30), bootstrap=10, seed=1, **subject),
        "check_ph": partial(bs.check_ph, fit),
        "clusters": partial(bs.clusters, fit),
        "fit_index": partial(bs.fit_index, fit),
        "plot.map": partial(get_map_outlines, fit),
    } | {
        name: partial(bs.residuals, fit, name.removeprefix("residuals."))
        for name in (*RESIDUALS, *SCHOENFELD, "residuals.cv")
    }


def get_error_type(function, *arguments):
    """Return the name of the DataError that the call raises, or None if it succeeds."""
    try:
        function(*arguments)
    except bs.DataError as error:
        return type(error).__name__
    return None


def record_warnings(function, *arguments):
    """Return the call's DataWarning messages, which depend on the saved covariate ranges."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments)
    return [str(item.message) for item in caught if item.category is bs.DataWarning]


def get_map_outlines(fit):
    """Return the vertices and the value of each polygon that `plot.map` draws."""
    polygons = bs.plot.map(fit, ax=Figure().subplots()).collections[0]
    return {
        "vertices": [path.vertices.ravel() for path in polygons.get_paths()],
        "values": np.asarray(polygons.get_array()),
    }


def open_fit(name):
    return az.from_netcdf(str(FIXTURE_DIRECTORY / f"{name}.nc"))


def read_answers(name):
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text("utf-8"))


def compute_answer(call):
    """Return the encoded result. Warnings about the small data and short chains are ignored."""
    with warnings.catch_warnings():
        for category in (bs.DataWarning, bs.ConvergenceWarning):
            warnings.simplefilter("ignore", category)
        return encode_value(call())


def encode_value(value):
    """Convert a result to standard JSON. NaN and infinities become "nan", "inf" and "-inf"."""
    if isinstance(value, xr.DataArray):
        coordinates = {name: value[name].to_numpy() for name in sorted(value.coords)}
        value = {"dims": value.dims, "coords": coordinates, "values": value.to_numpy().ravel()}
    elif isinstance(value, pd.Series):
        value = value.to_dict()
    elif isinstance(value, pd.DataFrame):
        value = {
            "index_names": list(value.index.names),
            "columns": list(value.columns),
            "rows": list(value.itertuples(name=None)),  # each starts with its index label
        }
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()

    if isinstance(value, dict):
        return {str(key): encode_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode_value(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.{SIGNIFICANT_DIGITS}g}") if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    raise TypeError(f"encode_value does not support {type(value).__name__}: {value!r}.")
