"""Sphinx configuration for `make docs`.

The source directory is the repository root, so that relative links between the README, docs/ and
vignettes/ resolve in the same way here and on a Git host.
"""

import annotationlib
import inspect

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

import bayessurv

PUBLIC_MODULES = (bayessurv, bayessurv.plot, bayessurv.simulate, bayessurv.datasets)
RESULT_CLASSES_PLACEHOLDER = ".. RESULT_CLASSES"

project = "bayessurv"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "vignettes/*.md"]
exclude_patterns = [".*", "build", "dist"]
default_role = "code"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

add_module_names = False  # The modules of the result classes are internal.
autodoc_default_options = {"members": True}
autodoc_typehints = "none"  # The docstrings state the types; annotations use internal aliases.
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_title = project
html_extra_path = ["_html"]  # index.html, which redirects to the root document
html_show_copyright = False
html_theme_options = {"page_width": "1200px", "body_max_width": "none"}


def get_public_objects() -> dict[str, object]:
    """Return the functions and classes in each public module's `__all__`, by qualified name."""
    return {
        f"{module.__name__}.{name}": value
        for module in PUBLIC_MODULES
        for name in module.__all__
        if not inspect.ismodule(value := getattr(module, name))
    }


def find_result_classes() -> list[type]:
    """Return the package's classes that public functions return but no public module exports.

    They are read from the return annotations, so that no page names an internal module.
    """
    public_objects = get_public_objects().values()
    return_types = [
        annotationlib.get_annotations(function, format=annotationlib.Format.FORWARDREF)["return"]
        for function in filter(inspect.isfunction, public_objects)
    ]
    return [
        cls
        for cls in dict.fromkeys(filter(inspect.isclass, return_types))
        if cls.__module__.startswith("bayessurv.") and cls not in public_objects
    ]


def insert_result_classes(app: Sphinx, document_name: str, source: list[str]) -> None:
    """Replace the placeholder with an `autoclass` directive for each result class."""
    if RESULT_CLASSES_PLACEHOLDER in source[0]:
        # The empty parentheses hide the constructor, which is not public.
        directives = (
            f".. autoclass:: {cls.__module__}.{cls.__name__}()\n"
            "   :inherited-members:\n"
            "   :undoc-members:\n"
            for cls in find_result_classes()
        )
        source[0] = source[0].replace(RESULT_CLASSES_PLACEHOLDER, "\n".join(directives))


def check_api_coverage(app: Sphinx, environment: BuildEnvironment) -> None:
    """Warn if the reference omits a public name, as autodoc does when it has no docstring."""
    expected_names = get_public_objects().keys() | {
        f"{cls.__module__}.{cls.__name__}" for cls in find_result_classes()
    }
    for name in sorted(expected_names - environment.domains.python_domain.objects.keys()):
        logging.getLogger(__name__).warning("%s is missing from the API reference.", name)


def setup(app: Sphinx) -> None:
    """Register the event handlers."""
    app.connect("source-read", insert_result_classes)
    app.connect("env-check-consistency", check_api_coverage)
