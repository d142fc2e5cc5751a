"""Metadata and loading of the bundled data sets."""

from importlib.resources import files
from typing import NamedTuple

import pandas as pd

from bayessurv.errors import DataError


class _DatasetInfo(NamedTuple):
    description: str
    response: str
    source: str = "R package survival 3.5-3"
    licence: str = "LGPL-2.0-or-later"


_INFO_BY_NAME = {
    "cgd": _DatasetInfo(
        "Recurrent infections in a trial of gamma interferon for chronic granulomatous disease",
        "Surv(tstart, tstop, status)",
    ),
    "flchain": _DatasetInfo(
        "Serum free light chain and mortality in Olmsted County",
        "Surv(futime, death)",
    ),
    "gbsg": _DatasetInfo(
        "Recurrence-free survival in a trial of the German Breast Cancer Study Group",
        "Surv(rfstime, status)",
    ),
    "heart": _DatasetInfo(
        "Survival on the waiting list of the Stanford heart transplant programme",
        "Surv(start, stop, event)",
    ),
    "kidney": _DatasetInfo(
        "Two times to catheter infection for each kidney patient",
        "Surv(time, status)",
    ),
    "leukaemia": _DatasetInfo(
        "Acute myeloid leukaemia in north-west England (Henderson, Shimakura and Gorst 2002)",
        "Surv(time, event)",
        source="Python package SurvSet 0.2.11, from the R package spBayesSurv",
        licence="GPL-3.0-only",
    ),
    "lung": _DatasetInfo(
        "Advanced lung cancer, from the North Central Cancer Treatment Group",
        "Surv(time, status == 2)",
    ),
    "mgus2": _DatasetInfo(
        "Monoclonal gammopathy: progression (ptime, pstat) and death compete",
        "Surv(futime, death)",
    ),
    "nki70": _DatasetInfo(
        "Node-positive breast cancer: 5 clinical covariates, 70 genes (van de Vijver et al. 2002)",
        "Surv(time, event)",
        source="Python package SurvSet 0.2.11, from the R package penalized",
        licence="GPL-3.0-only",
    ),
    "pbc": _DatasetInfo(
        "The Mayo Clinic trial in primary biliary cholangitis; status 1 is a transplant",
        "Surv(time, status == 2)",
    ),
    "veteran": _DatasetInfo(
        "The Veterans' Administration lung cancer trial",
        "Surv(time, status)",
    ),
}


def load(name: str) -> pd.DataFrame:
    """Load a bundled data set.

    Parameters
    ----------
    name : str
        A name in the index of `catalogue`.

    Returns
    -------
    pandas.DataFrame
        A new data frame, with its catalogue entry in `attrs`. R factors are loaded as strings, so
        their first level is the first in sorted order.

    Raises
    ------
    DataError
        If `name` is not the name of a bundled data set.

    Examples
    --------
    >>> import bayessurv as bs
    >>> pbc = bs.datasets.load("pbc")
    >>> pbc.shape, pbc.attrs["licence"]
    ((418, 20), 'LGPL-2.0-or-later')
    """
    if not isinstance(name, str) or name not in _INFO_BY_NAME:
        raise DataError(f"There is no data set {name!r}. Choose from: {', '.join(_INFO_BY_NAME)}.")
    with (files("bayessurv.datasets") / "data" / f"{name}.csv").open("rb") as file:
        frame = pd.read_csv(file)
    frame.attrs.update(_INFO_BY_NAME[name]._asdict().items())
    return frame


def catalogue() -> pd.DataFrame:
    """List the bundled data sets.

    Returns
    -------
    pandas.DataFrame
        One row per data set, indexed by `name`, with the columns `description`, `response` (the
        usual left side of a formula), `source` and `licence`.

    Examples
    --------
    >>> import bayessurv as bs
    >>> bs.datasets.catalogue().loc["heart", "response"]
    'Surv(start, stop, event)'
    """
    return pd.DataFrame(
        list(_INFO_BY_NAME.values()), index=pd.Index(list(_INFO_BY_NAME), name="name")
    )
