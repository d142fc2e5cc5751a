"""The conversion of vignette scripts to Markdown pages."""

import runpy
from pathlib import Path

import pytest

import bayessurv as bs

pytest.importorskip("jupytext")

SCRIPT = Path(__file__).parents[1] / "scripts" / "render_vignettes.py"
WARNING_SOURCE = (
    "import warnings, bayessurv\nwarnings.warn('high R-hat', bayessurv.ConvergenceWarning)\n"
)


@pytest.fixture
def render_page(tmp_path):
    def render_source(source):
        (tmp_path / "tour.py").write_text(source)
        runpy.run_path(str(SCRIPT))["render_vignette"](tmp_path / "tour.py", tmp_path)
        return (tmp_path / "tour.md").read_text()

    return render_source


def test_page_contains_markdown_code_output_and_figures(render_page, tmp_path):
    text = render_page(
        "# %% [markdown]\n# # Title\n\n# %%\nprint(6 * 7)\n\n"
        "# %%\nimport matplotlib.pyplot as plt\nplt.ylabel('Risk')\n"
    )
    assert "\n# Title\n\n```python\nprint(6 * 7)\n```\n\n```text\n42\n```" in text
    assert text.endswith("![Risk](figures/tour-1.png)\n")
    assert (tmp_path / "figures" / "tour-1.png").exists()


def test_convergence_warning_must_match_unconverged_tag(render_page, tmp_path):
    with pytest.raises(bs.ConvergenceWarning):
        render_page(f"# %%\n{WARNING_SOURCE}")
    with pytest.raises(RuntimeError, match="gave no ConvergenceWarning"):
        render_page('# %% tags=["unconverged"]\npass\n')
    assert not (tmp_path / "tour.md").exists()
    assert "ConvergenceWarning: high R-hat" in render_page(
        f'# %% tags=["unconverged"]\n{WARNING_SOURCE}'
    )
