"""Write the saved fits of format 1 in tests/storage/format_1, and the answers that they give.

    python -m scripts.make_saved_fits fits cox_pl_priors export_cox_pl
    python -m scripts.make_saved_fits answers summary.text
    python -m scripts.make_saved_fits answers 'residuals.*' --files 'cox_*'

`fits` writes .nc files. It must run on the package of commit ce48528, the release that defines
format 1 (`git restore --source ce48528 bayessurv`), and it never overwrites a file: later releases
must read exactly these bytes. `FIT_SPECS` gives the ArviZ version that writes each file. The files
cox_pl, cox_fl, aft_pgm and aft_gg came from that commit's version of this script.

`answers` recomputes the named answers from the existing .nc files with the current code, and leaves
all other answers unchanged. Use it when a release changes a result on purpose, and review the diff.
"""

import argparse
import json
import subprocess
import tempfile
import warnings
from fnmatch import fnmatchcase
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd

import bayessurv as bs
from tests.storage.calls import (
    FIXTURE_DIRECTORY,
    FIXTURES,
    FUNCTIONS,
    compute_answer,
    list_calls,
    load_dataset,
    open_fit,
    read_answers,
)

RELEASE_COMMIT = "ce48528"
SAMPLER_OPTIONS = {"draws": 10, "chains": 2, "seed": 1, "cores": 1, "progressbar": False}
ROW_COUNT = 40
LINE_LENGTH = 100


def simulate_data() -> pd.DataFrame:
    rng, index = np.random.default_rng(1), np.arange(ROW_COUNT)
    data = pd.DataFrame({f"x{k}": rng.normal(size=ROW_COUNT).round(2) for k in range(1, 13)})
    data = data.assign(
        age=rng.uniform(40, 80, ROW_COUNT).round(1),
        dose=rng.uniform(0.2, 2, ROW_COUNT).round(3),
        grade=rng.choice([1, 2, 3, 5, 8], ROW_COUNT),
        arm=rng.choice(["control", "treated"], ROW_COUNT),
        stage=rng.choice(["I", "II", "III"], ROW_COUNT),
        site=np.where(index % 2, "Zürich", "Malmö"),
        smoker=rng.random(ROW_COUNT) < 0.5,
        clinic=np.where(index == 0, 9, index % 3 + 1),  # clinic 9 has one subject
        family=[f"f{k // 3:02}" for k in index],
        region=rng.choice(["west", "middle", "east", "enclave", "island"], ROW_COUNT),
        marker=np.where(index % 13 == 4, np.nan, rng.lognormal(size=ROW_COUNT).round(2)),
        count=rng.integers(1, 4, ROW_COUNT),
        weight=np.where(index == 5, 0, rng.uniform(0.5, 2, ROW_COUNT).round(2)),
    )
    data["größe cm"] = rng.normal(170, 10, ROW_COUNT).round()
    predictor = 0.6 * data["x1"] - 0.4 * data["x2"] - 0.5 * (data["arm"] == "treated")
    event_time = 2 * (rng.exponential(size=ROW_COUNT) / np.exp(predictor)) ** (1 / 1.5)
    censoring_time = rng.uniform(1.5, 6, ROW_COUNT)
    time = (np.minimum(event_time, censoring_time) + 0.05).round(2)
    event = event_time < censoring_time
    left, interval = event & (index % 8 == 1), event & (index % 4 == 2)
    start_date = pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * index, "D")
    return data.assign(
        time=time,
        event=event.astype(int),
        status=event + 1,
        exact=(event & ~left & ~interval).astype(int),
        entry=np.where(index % 4 == 0, (time / 4).round(3), 0),
        lower=np.select([left, interval], [0, (0.6 * time).round(3)], time),
        upper=time.where(event),
        start_date=start_date,
        end_date=start_date + pd.to_timedelta((24 * time).round().to_numpy(), "h"),
    ).set_axis(pd.Index([f"p{k:02}" for k in index], name="patient"))


def build_map() -> object:
    """Return a map of four adjacent squares, an enclave, and an island of two polygons."""
    squares = [
        ("west", 0, 0, 2),
        ("middle", 2, 0, 2),
        ("east", 4, 0, 2),
        ("north", 2, 2, 2),  # has no rows
        ("enclave", 0.5, 0.5, 0.75),
        ("island", 7, 0, 1),
        ("island", 7, 2, 0.5),
    ]
    lines = []
    for name, x, y, width in squares:
        lines += [f'"{name}",5', *(['is.in,"west"'] if name == "enclave" else [])]
        corners = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]
        lines += [f"{x + width * i},{y + width * j}" for i, j in corners]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "regions.bnd")
        path.write_text("\n".join(lines), "utf-8")
        return bs.read_map(path)


def build_scope() -> dict[str, object]:
    return FUNCTIONS | {
        "knot": 60,
        "not_a_number": np.nan,
        "negative_infinity": -np.inf,
        "column_names": ["x7", "x8"],
        "outlines": build_map(),
        "neighbors": {
            "west": ["middle", "enclave"],
            "middle": ["west", "east"],
            "east": ["middle"],
            "enclave": ["west"],
            "island": [],
        },
    }


START_STOP_FORMULA = (
    "Surv(start, stop, event) ~ arm + strata(site) + rw(dose) + tv(stage, k=4) "
    "+ tv(x1, k=4, degree=2, order=1, a=1, b=0.01) + (1 | clinic) + (1 | family)"
)

# name: (ArviZ version, function, formula, options). The option "export" holds export's arguments.
FIT_SPECS = {
    "cox_pl_priors": (
        "0.23",
        bs.bcoxpl,
        "Surv(time, event) ~ arm + log(marker) + flat(x1) + normal(x2, mean=-0.5, sd=2) "
        "+ ridge(x3:x4) + lasso(stage, between(x5, x6)) + enet(column_names) "
        "+ nmig(x9, x10) + horseshoe(x11, x12)",
        {"ties": "breslow", "weights": "weight"},
    ),
    "cox_pl_start_stop": ("0.23", bs.bcoxpl, START_STOP_FORMULA, {"id": "patient"}),
    "cox_pl_no_coefficients": ("0.23", bs.bcoxpl, "Surv(duration, status) ~ 1", {"seed": 2**70}),
    "cox_fl_smooths": (
        "0.23",
        bs.bcoxfl,
        "Surv(entry, time, event) ~ ps(age, k=5, by=arm) + ps(dose, k=4, degree=2, order=1, "
        "by=x4, a=1, b=0.01) + rw(grade, order=2) + te(x1, x2, k=4) + (x3 | clinic) "
        "+ mrf(region, map=outlines) + offset(0.1 * x5) + strata(site)",
        {"baseline": bs.PSpline(k=6, degree=2, order=1, a=1, b=0.01)},
    ),
    "cox_fl_expressions": (
        "0.23",
        bs.bcoxfl,
        "Surv(end_date - start_date, status == 2) ~ arm * x1 + poly(x2, 2) "
        "+ poly(x3, 2, raw=TRUE) + scale(`größe cm`) + cut(x4, c(-Inf, 0, Inf)) "
        "+ cut(dose, 2, labels=c('low', 'high'), right=FALSE) + C(stage, ref='II') "
        "+ factor(smoker, levels=c(1, 0), labels=c('yes', 'no')) + clip_below(age, knot=knot) "
        "+ ifelse(is.na(marker), median(marker), marker) + pmax(x5, negative_infinity) "
        "+ is.na(ifelse(x6 > 0, x6, not_a_number)) + I(grade %in% c(1, 2) & !(x7^2 > 4))",
        {"baseline": bs.Piecewise(cuts=[1, 2]), "log_likelihood": False},
    ),
    "cox_fl_regress": (
        "0.23",
        bs.regress,
        "exact = time(baseline, weibull) + smoker + age(psplinerw2, nrknots=4) + clinic(random) "
        "+ region(spatial, map=neighbors) + x1(lasso) + x2(lasso) + x3(nigmix) + x4(nigmix)",
        {"leftint": "lower", "lefttrunc": "entry", "step": 2, "burnin": 300},
    ),
    "cox_fl_prior_only": (
        "1.4",
        bs.bcoxfl,
        "Surv(time, event) ~ arm + center_on_median(x1) "
        "+ ridge(x2, x3, adaptive=True, group=True, a=3, b=1) "
        "+ lasso(stage, x4, group=True, shrinkage=3) + enet(x5, x6, shrinkage=2, group=True) "
        "+ enet(x7, x8, adaptive=True, a=2, b=0.5, name='adaptive') "
        "+ nmig(x9, x10, adaptive=True) + horseshoe(x11, x12, shrinkage=5)",
        {"baseline": "piecewise", "prior_only": True},
    ),
    "aft_gaussian": (
        "1.4",
        bs.baftpgm,
        "Surv(time, event, type='left', entry=entry) ~ strata(site) "
        "+ ridge(x1, shrinkage=2, name='fixed') "
        "+ lasso(x2, x3, adaptive=True, a=2, b=1) + enet(x4, x5, l1_ratio=0.3, scale=False) "
        "+ nmig(stage, x6:x7, group=True, v0=0.001, v1=2, a=4, b=3, aw=2, bw=2) "
        "+ horseshoe(arm * 'x1?', expected=2, slab=0.5, group=True)",
        {"error": "gaussian", "log_likelihood": False},
    ),
    "aft_pgm_slice": (
        "0.23",
        bs.baftpgm,
        "Surv(lower, upper, type='interval2') ~ arm + ps(age, k=5) + lasso(x1, x2)",
        {"error": bs.PGM(knots=11, limit=4, sd=0.5, order=2, update="slice"), "scaled": True},
    ),
    "aft_dirichlet": (
        "1.4",
        bs.baftpgm,
        "Surv(time, event) ~ x1 + (0 + arm | clinic)",
        {"error": bs.Dirichlet(knots=7, sd=0.8, concentration=2), "weights": "count"},
    ),
    "aft_gg_dirichlet_process": (
        "0.23",
        bs.baftgg,
        "Surv(lower, upper, type='interval2') ~ arm + horseshoe(x1, x2)",
        {"error": bs.NGG(sigma=0, mass=(3, 2)), "weights": "count"},
    ),
    "aft_gg_fixed_discount": (
        "1.4",
        bs.baftgg,
        "Surv(time, event) ~ arm + x1",
        {
            "error": bs.NGG(
                sigma=0.3,
                clusters=6,
                omega=(2, 3),
                gamma2=1,
                mean=2,
                center=False,
                alpha_prior=(1, 1),
            )
        },
    ),
    "export_cox_pl": ("0.23", bs.bcoxpl, START_STOP_FORMULA, {"id": "patient", "export": {}}),
    "export_cox_fl": (
        "1.4",
        bs.bcoxfl,
        "Surv(entry, time, event) ~ arm + tv(x1, k=4) + (1 | clinic) + mrf(region, map=outlines) "
        "+ nmig(x2, x3, shrinkage=0.5) + strata(site)",
        {"baseline": bs.Piecewise(cuts=3), "weights": "count", "export": {"groups": False}},
    ),
    "export_aft_pgm": (
        "0.23",
        bs.baftpgm,
        "Surv(time, event) ~ arm + ps(age, k=5) + rw(dose) + (1 | family) + lasso(x1, x2) "
        "+ strata(site)",
        {"export": {"groups": True}},
    ),
    "export_aft_gg": (
        "1.4",
        bs.baftgg,
        "Surv(time) ~ 1",
        {"error": bs.NGG(sigma=0, mass=1.5, gamma1=0.2, median=2), "export": {}},
    ),
}


def write_fit(name: str) -> None:
    arviz_version, function, formula, options = FIT_SPECS[name]
    path = FIXTURE_DIRECTORY / f"{name}.nc"
    if path.exists():
        raise SystemExit(f"{path.name} exists, and a file of format 1 is never overwritten.")
    if not az.__version__.startswith(f"{arviz_version}."):
        raise SystemExit(f"{path.name} needs ArviZ {arviz_version}, not {az.__version__}.")
    data_path = FIXTURE_DIRECTORY / "simulated.csv"
    if not data_path.exists():
        simulate_data().to_csv(data_path)
    options = SAMPLER_OPTIONS | options
    export_options = options.pop("export", None)
    with warnings.catch_warnings():
        for category in (bs.ConvergenceWarning, bs.DataWarning, bs.PriorWarning):
            warnings.simplefilter("ignore", category)
        fit = function(
            formula, load_dataset(FIXTURES[name].dataset), scope=build_scope(), **options
        )
        if export_options is not None:
            fit = bs.export(fit, **export_options)
    fit.to_netcdf(str(path))


def require_release() -> None:
    command = ["git", "diff", "--quiet", RELEASE_COMMIT, "--", "."]
    if subprocess.run(command, cwd=Path(bs.__file__).parent).returncode:
        raise SystemExit(f"Writing .nc files needs bayessurv/ as it is in commit {RELEASE_COMMIT}.")


def format_json(value: object, indent: str = "") -> str:
    """Format `value` as indented JSON, with one line per table row and per line of text."""
    inner_indent = indent + " "
    if isinstance(value, dict) and value:
        items = (
            f"{inner_indent}{json.dumps(key)}: {format_json(value[key], inner_indent)}"
            for key in value
        )
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if isinstance(value, list) and (
        any(isinstance(item, list) for item in value) or len(text) > 2 * LINE_LENGTH
    ):
        items = (
            inner_indent + json.dumps(item, ensure_ascii=False, allow_nan=False) for item in value
        )
        return "[\n" + ",\n".join(items) + f"\n{indent}]"
    return text


def write_answers(answer_patterns: list[str], file_patterns: list[str]) -> None:
    """Write nothing unless every pattern matches an answer and every matching call succeeds."""
    texts, unmatched = {}, set(answer_patterns)
    for name in FIXTURES:
        if not any(fnmatchcase(name, pattern) for pattern in file_patterns):
            continue
        path = FIXTURE_DIRECTORY / f"{name}.json"
        answers = read_answers(name) if path.exists() else {}
        for key, call in list_calls(name, open_fit(name)).items():
            if matched := {pattern for pattern in answer_patterns if fnmatchcase(key, pattern)}:
                answers[key] = compute_answer(call)
                unmatched -= matched
        texts[path] = format_json(dict(sorted(answers.items()))) + "\n"
    if unmatched:
        raise SystemExit(f"No answer of the files {file_patterns} matches {sorted(unmatched)}.")
    for path, text in texts.items():
        path.write_text(text, "utf-8", newline="\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    fits = commands.add_parser("fits", help="write .nc files with the released code")
    fits.add_argument("names", nargs="+", choices=FIT_SPECS, metavar="name")
    answers = commands.add_parser("answers", help="rewrite stored answers with the current code")
    answers.add_argument("patterns", nargs="+", help="answer names or glob patterns")
    answers.add_argument("--files", nargs="+", default=["*"], help="file stems or glob patterns")
    arguments = parser.parse_args()
    if arguments.command == "fits":
        require_release()
        for name in arguments.names:
            write_fit(name)
    else:
        write_answers(arguments.patterns, arguments.files)


if __name__ == "__main__":
    main()
