"""Runs the Python blocks of each documentation page, in order, as one script.

A subprocess gives the script a real `__main__`, which spawned workers must be able to import, and
keeps one page's imports and global settings from reaching another page.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
TIMEOUT_SECONDS = 900  # includes kernel compilation with an empty Numba cache
PYTHON_BLOCK = re.compile(r"^ *```python *\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
# pandas' deprecation categories are subclasses of these.
DEPRECATION_CATEGORIES = ["DeprecationWarning", "PendingDeprecationWarning", "FutureWarning"]
# PYTHONWARNINGS is parsed before site-packages is importable, so it cannot name ConvergenceWarning.
# Searching stderr also finds errors that a worker or a background thread only logs.
FORBIDDEN_WARNING = re.compile(r"\b(Convergence|(Pending)?Deprecation|Future|Pandas\w+)Warning: ")


def extract_script(markdown):
    """Return the Python blocks, padded so that tracebacks give the page's line numbers."""
    script = ""
    for block in PYTHON_BLOCK.finditer(markdown):
        script += "\n" * (markdown.count("\n", 0, block.start(1)) - script.count("\n"))
        script += textwrap.dedent(block[1])
    return script


def find_pages_with_examples():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    return [page for page in pages if "```python" in page.read_text(encoding="utf-8")]


def assert_examples_run(markdown, working_directory):
    script = extract_script(markdown)
    assert script, "The page has no complete Python block."
    script_path = working_directory / "page_examples.py"
    script_path.write_text(script, encoding="utf-8")
    environment = os.environ | {
        "MPLBACKEND": "Agg",
        "PYTHONPATH": str(ROOT),
        "PYTHONWARNINGS": ",".join(f"error::{category}" for category in DEPRECATION_CATEGORIES),
    }
    process = subprocess.run(
        [sys.executable, script_path],
        cwd=working_directory,
        env=environment,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert process.returncode == 0, process.stderr
    assert not FORBIDDEN_WARNING.search(process.stderr), process.stderr


@pytest.mark.parametrize(
    "page", find_pages_with_examples(), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_page_examples_run(page, tmp_path):
    assert_examples_run(page.read_text(encoding="utf-8"), tmp_path)


def test_script_keeps_the_line_numbers_of_the_page():
    markdown = "Text\n```python\nx = 1\n```\n```sh\nls\n```\n- Item\n  ```python\n  y = x\n  ```\n"
    assert extract_script(markdown).splitlines() == ["", "", "x = 1", *[""] * 6, "y = x"]


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("print(undefined_name)", "NameError"),
        ("warnings.warn('text', DeprecationWarning)", "DeprecationWarning"),
        ("warnings.warn('text', FutureWarning)", "FutureWarning"),
        ("import pandas; warnings.warn('text', pandas.errors.Pandas4Warning)", "Pandas4Warning"),
        ("import bayessurv; warnings.warn('text', bayessurv.ConvergenceWarning)", "Convergence"),
    ],
)
def test_error_or_forbidden_warning_fails_the_page(source, expected_message, tmp_path):
    with pytest.raises(AssertionError, match=expected_message):
        assert_examples_run(f"```python\nimport warnings\n{source}\n```\n", tmp_path)
