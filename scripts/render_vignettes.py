"""Run the vignettes, and write each as a Markdown page with its output and figures.

An error or a deprecation warning stops the run, and so does a ConvergenceWarning outside a cell
tagged "unconverged".
"""

import argparse
import contextlib
import io
import tempfile
import textwrap
import time
import warnings
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
from PIL import Image

import bayessurv as bs

VIGNETTE_DIRECTORY = Path(__file__).resolve().parents[1] / "vignettes"
DPI = 100
PALETTE_SIZE = 256
LINE_WIDTH = 100


def print_warning(message, category, *_):
    """Print a warning without the local file path that the default format includes."""
    print(textwrap.fill(f"{category.__name__}: {message}", LINE_WIDTH))


def run_cell(cell, label: str, namespace: dict) -> str:
    """Execute `cell` in `namespace`, and return its standard output and warnings."""
    expects_warning = "unconverged" in cell.metadata.get("tags", [])
    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings():
        for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
            warnings.simplefilter("error", category)
        warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
        warnings.simplefilter("always" if expects_warning else "error", bs.ConvergenceWarning)
        warnings.showwarning = print_warning
        exec(compile(cell.source, label, "exec"), namespace)
    if expects_warning and "ConvergenceWarning" not in output.getvalue():
        raise RuntimeError(f"{label} is tagged 'unconverged', but gave no ConvergenceWarning.")
    return "\n".join(line.rstrip() for line in output.getvalue().strip("\n").splitlines())


def collect_figures() -> list[tuple[str, Image.Image]]:
    """Close the open figures, and return the alt text and image of each."""
    figures = []
    for figure in map(plt.figure, plt.get_fignums()):
        figure.savefig(png := io.BytesIO(), dpi=DPI, bbox_inches="tight")
        labels = (ax.get_ylabel() or ax.get_title() for ax in figure.axes)
        # ArviZ's titles contain newlines, which do not belong in Markdown alt text.
        alt_text = "; ".join(dict.fromkeys(filter(None, labels))).replace("\n", " ") or "Figure"
        image = Image.open(png).convert("RGB")
        # A palette makes the file much smaller, and MAXCOVERAGE preserves pure white.
        figures.append((alt_text, image.quantize(PALETTE_SIZE, Image.Quantize.MAXCOVERAGE)))
    plt.close("all")
    return figures


def render_vignette(script: Path, output_directory: Path) -> None:
    """Run `script`, and write its page to `output_directory` only if every cell succeeds."""
    blocks = [f"<!-- Written by `make vignettes` from {script.name}. Edit that file. -->"]
    namespace, images = {"__name__": "__main__"}, {}
    with (
        tempfile.TemporaryDirectory() as working_directory,
        contextlib.chdir(working_directory),
        plt.rc_context(),
    ):
        for cell_number, cell in enumerate(jupytext.read(script, fmt="py:percent").cells, 1):
            if cell.cell_type != "code":
                blocks.append(cell.source)
                continue
            blocks.append(f"```python\n{cell.source}\n```")
            if cell_output := run_cell(cell, f"{script.name}, cell {cell_number}", namespace):
                blocks.append(f"```text\n{cell_output}\n```")
            for alt_text, image in collect_figures():
                name = f"figures/{script.stem}-{len(images) + 1}.png"
                images[name] = image
                blocks.append(f"![{alt_text}]({name})")
    (output_directory / "figures").mkdir(parents=True, exist_ok=True)
    for stale_path in output_directory.glob(f"figures/{script.stem}-*.png"):
        stale_path.unlink()
    for name, image in images.items():
        image.save(output_directory / name, optimize=True)
    (output_directory / f"{script.stem}.md").write_text(
        "\n\n".join(blocks) + "\n", encoding="utf-8"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", type=Path, help="by default, every vignette")
    parser.add_argument("--output", type=Path, help="a directory; by default, that of each script")
    options = parser.parse_args()
    plt.switch_backend("agg")
    for script in options.scripts or sorted(VIGNETTE_DIRECTORY.glob("*.py")):
        start = time.process_time()
        render_vignette(script.resolve(), options.output or script.parent)
        print(f"{script.name}: {time.process_time() - start:.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    main()
