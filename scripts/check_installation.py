"""Check an installed package from outside the checkout.

`save PATH` runs the README's example, and saves its fit with the fit's predictions beside it.
`reload PATH...` checks that each saved fit gives those predictions.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np

import bayessurv as bs
from bayessurv.sampler.engine import advance_chain

REPOSITORY = Path(__file__).resolve().parents[1]


def predict_survival(fit):
    rows = bs.datasets.load("pbc").dropna().head(3)
    return bs.predict(fit, rows, times=[365, 1826])[["mean", "lower", "upper"]].to_numpy()


def save_example_fit(path):
    readme, namespace = (REPOSITORY / "README.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], namespace)
    assert namespace["fit"].posterior.attrs["converged"]
    assert advance_chain.nopython_signatures, "The sampler did not run as compiled code."
    bs.save_fit(namespace["fit"], path)
    np.save(path.with_suffix(".npy"), predict_survival(namespace["fit"]))


def check_saved_fit(path):
    expected = np.load(path.with_suffix(".npy"))
    np.testing.assert_allclose(predict_survival(bs.load_fit(path)), expected, rtol=1e-12)
    print(f"Python {sys.version.split()[0]} reloads {path} with the same predictions.")


def main():
    actions = {"save": save_example_fit, "reload": check_saved_fit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("paths", nargs="+", type=Path)
    options = parser.parse_args()
    assert not Path(bs.__file__).is_relative_to(REPOSITORY / "bayessurv"), bs.__file__
    for path in options.paths:
        actions[options.action](path)


if __name__ == "__main__":
    main()
