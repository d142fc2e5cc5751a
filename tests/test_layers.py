"""The package's structure: the direction of imports, directory sizes and unique class names."""

import ast
import importlib
import inspect
import subprocess
import sys
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest
from numba.extending import is_jitted

import bayessurv
from bayessurv.numerics.jit import Method, read_compiled_sources

ROOT = Path(bayessurv.__file__).parent
LAYERS = [
    "numerics", "sampler", "formula", "priors", "data", "terms", "design", "survival", "model",
    "inference", "storage", "analysis", "api", "backends", "plot", "datasets", "simulate",
]  # fmt: skip
TOP_LEVEL_MODULES = [path.stem for path in ROOT.glob("*.py") if path.stem != "__init__"]
RANKS = dict.fromkeys(TOP_LEVEL_MODULES, 0) | {name: i + 1 for i, name in enumerate(LAYERS)}
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in sorted(ROOT.rglob("*.py"))
    if path != ROOT / "__init__.py"
}
MAX_FILES_PER_DIRECTORY = 18


def list_imports(module_path, source):
    """Yield the parts after "bayessurv" of each imported name, inside functions too."""
    package = ".".join(["bayessurv", *Path(module_path).parts[:-1]])
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1:] or [""] for name in names if name.startswith("bayessurv"))


def find_later_layers(module_path, source):
    layer = Path(module_path).parts[0].removesuffix(".py")
    assert layer in RANKS, f"Add {layer} to LAYERS."
    imported = {parts[0] for parts in list_imports(module_path, source)}
    return {name for name in imported if RANKS.get(name, len(RANKS)) > RANKS[layer]}


def test_module_imports_only_earlier_layers():
    actual = {path: find_later_layers(path, source) for path, source in SOURCES.items()}
    assert {path: layers for path, layers in actual.items() if layers} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import bayessurv.api.fit",
        "import bayessurv",
        "from bayessurv import bcoxpl",
        "from ..model import compiler",
        "def f():\n    from bayessurv.storage import export",
    ],
)
def test_layer_check_detects_every_form_of_import(source):
    assert find_later_layers("design/build.py", source)


def test_backends_do_not_import_each_other():
    for path, source in SOURCES.items():
        if len(parts := Path(path).parts) > 2 and parts[0] == "backends":
            imported = {name[1] for name in list_imports(path, source) if name[0] == "backends"}
            assert imported <= {parts[1]}, path


def test_directory_file_counts_are_within_limit():
    counts = Counter(Path(path).parent for path in SOURCES if Path(path).stem != "__init__")
    assert max(counts.values()) <= MAX_FILES_PER_DIRECTORY, counts.most_common(1)


def test_class_names_are_unique():
    nodes = (node for source in SOURCES.values() for node in ast.walk(ast.parse(source)))
    counts = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_cache_key_covers_every_module_with_compiled_code():
    compiled_modules = set()
    for path in SOURCES:
        name = "bayessurv." + path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for value in vars(importlib.import_module(name)).values():
            if is_jitted(value):
                compiled_modules.add(value.py_func.__module__)
            elif isinstance(value, Method):
                compiled_modules.update(
                    function.__module__ for function in value._by_class.values()
                )
    assert "bayessurv.backends.cox_pl.likelihood" in compiled_modules
    assert compiled_modules <= read_compiled_sources(ROOT).keys()


def test_private_numba_api_is_confined_to_one_module():
    markers = ("numba.core", "llvmlite", "_nrt", "pipeline_class", "_wrapper", "._cache =")
    actual = [path for path, source in SOURCES.items() if any(m in source for m in markers)]
    assert actual == ["numerics/numba_internals.py"]


def test_signatures_of_public_functions_can_be_inspected():
    for module in (bayessurv, bayessurv.plot, bayessurv.simulate, bayessurv.datasets):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            assert isinstance(inspect.signature(function), inspect.Signature), name


def test_importing_the_package_does_not_import_slow_libraries():
    script = "import sys, bayessurv; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT.parent, text=True)
    assert {"arviz", "matplotlib", "scipy.stats", "xarray"} & set(output.split()) == set()
