"""Run the validation studies, all of them unless some are named."""

import argparse
import importlib
import inspect
import pkgutil
import sys
import time

import validation


def main() -> int:
    names = [module_info.name for module_info in pkgutil.iter_modules(validation.__path__)]
    modules = {
        name: importlib.import_module(f"validation.{name}") for name in names if name[0] != "_"
    }
    studies = {name: module for name, module in modules.items() if hasattr(module, "run_study")}
    summaries = {name: module.__doc__.splitlines()[0] for name, module in studies.items()}
    name_width = max(map(len, summaries)) + 2
    parser = argparse.ArgumentParser(
        "python -m validation",
        description=__doc__,
        epilog="\n".join(f"{name:{name_width}}{text}" for name, text in summaries.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("studies", nargs="*", metavar="study")
    parser.add_argument("--size", type=int, help="data sets, or draws; by default the full size")
    parser.add_argument("--only", help="run only the cases whose names match this expression")
    parser.add_argument("--map", dest="map_path", help="a .bnd file of the leukaemia districts")
    parser.add_argument(
        "--lung", dest="lung_path", help="a CSV of the small-cell lung cancer trial"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.studies if name not in studies]:
        parser.error(f"there is no study {unknown[0]!r}; choose from {', '.join(studies)}")
    if arguments.size is not None and arguments.size < 1:
        parser.error("--size must be 1 or more")

    failed_studies = []
    for name in arguments.studies or studies:
        study, start_time = studies[name], time.perf_counter()
        size, parameters = (
            arguments.size or study.DEFAULT_SIZE,
            inspect.signature(study.run_study).parameters,
        )
        options = {key: value for key, value in vars(arguments).items() if value and key != "size"}
        print(f"\n## {summaries[name]} (size {size})\n", flush=True)
        if (
            study.run_study(size, **{key: options[key] for key in options if key in parameters})
            is False
        ):
            failed_studies.append(name)
        print(f"\n{name} took {time.perf_counter() - start_time:.0f} s.", flush=True)
    if failed_studies:
        print(f"\nFailed: {', '.join(failed_studies)}.")
    return int(bool(failed_studies))


if __name__ == "__main__":
    sys.exit(main())
