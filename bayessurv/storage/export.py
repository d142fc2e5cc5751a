"""Exports a fit without subject-level data."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayessurv.errors import DataError
from bayessurv.model.training_summary import TrainingSummary
from bayessurv.storage.datatree import write_model_attributes
from bayessurv.storage.fit_view import FitView
from bayessurv.storage.groups import Result, build_tree
from bayessurv.terms.redaction import MIN_SUBJECTS, TimeRounder, count_subjects


def export(fit: Result, *, groups: bool | None = None) -> Result:
    """Return a copy of a fit for sharing, without rows, responses or pointwise log-likelihood.

    `predict`, `effect`, `baseline`, `select`, `score` and `summary` accept the result. The baseline
    hazard of a partial likelihood is stored on a grid, and times that the model took from the data
    are rounded. A `baftgg` cluster with a single row gets a kernel drawn from the prior. The range
    of each smooth term's covariate and the levels of factors are retained.

    Parameters
    ----------
    fit : xarray.DataTree
        A fit. If it is already an export, a copy is returned.
    groups : bool, optional
        Whether to keep the levels of random terms and their effects. By default, all levels of a
        term are omitted if its median level has fewer than five subjects, and otherwise only those
        with a single subject. `False` always omits them, and `True` keeps them.

    Returns
    -------
    xarray.DataTree
        The exported fit.

    Raises
    ------
    DataError
        If the median stratum has fewer than five subjects, or if `groups` is passed with a fit
        that is already an export.

    Warns
    -----
    DataWarning
        If `groups` is None and levels are omitted.

    Examples
    --------
    >>> import bayessurv as bs
    >>> fit = bs.bcoxpl("Surv(time, status == 2) ~ age", bs.datasets.load("pbc"), seed=1)
    >>> hasattr(bs.export(fit), "observed_data")
    False
    """
    import xarray as xr

    view = FitView(fit)
    if view.training_summary is not None:
        if groups is not None:
            raise DataError("This fit is already an export. Pass groups= with the original fit.")
        return build_tree({name: group.copy() for name, group in view.groups.items()})
    training = view.training
    if view.design.strata and np.median(count_subjects(training, training.stratum)) < MIN_SUBJECTS:
        raise DataError(
            f"Most strata have fewer than {MIN_SUBJECTS} subjects, so their baselines would "
            "reveal single event times. Share summary(fit).table, or refit with a frailty."
        )
    rounder = TimeRounder(float(np.ptp(view.follow_up)))
    latent_names = view.groups["latent"].data_vars if "latent" in view.groups else ()
    latent = {
        name: (view.groups["latent"][name].dims, view.read_draws(name))
        for name in map(str, latent_names)
        if name in view.layout and name not in (*view.backend.private_variables, "local_variance")
    }
    predictors = []
    for predictor in view.spec.predictors:
        smooths = []
        for i, term in enumerate(predictor.design.smooths):
            name, dim = (f"{prefix}_{i}{predictor.suffix}" for prefix in ("weights", "basis"))
            term, weights = term.redact_for_export(view.read_draws(name), training, rounder, groups)
            smooths.append(term)
            latent[name] = (dim,), weights
        design = replace(predictor.design, smooths=tuple(smooths))
        predictors.append(replace(predictor, design=design))
    follow_up = np.column_stack(
        [rounder.round_down(view.follow_up[:, 0]), rounder.round_up(view.follow_up[:, 1])]
    )
    redacted = view.backend.redact_for_export(view.build_model(), rounder, follow_up)
    latent |= redacted.variables

    posterior = view.posterior[[name for name in view.posterior.data_vars if name in view.layout]]
    arrays = {
        name: (
            ("chain", "draw", *(dim for dim in dims if dim not in ("chain", "draw"))),
            values.reshape(*view.shape, *values.shape[1:]),
        )
        for name, (dims, values) in latent.items()
    }
    exported_groups = {"posterior": posterior.copy()}
    if "sample_stats" in view.groups:
        exported_groups["sample_stats"] = view.groups["sample_stats"].copy()
    if arrays:
        coords: dict[str, Any] = {dim: posterior[dim].to_numpy() for dim in ("chain", "draw")}
        if view.design.strata and "baseline" in arrays:
            coords["stratum"] = np.array(view.design.strata, object)
        exported_groups["latent"] = xr.Dataset(arrays, coords)
    spec = replace(view.spec, predictors=tuple(predictors), backend=redacted.backend)
    effective_df = tuple(view.effective_df.tolist())
    training_summary = TrainingSummary(
        view.counts, tuple(map(tuple, follow_up.tolist())), effective_df, redacted.bandwidths
    )
    write_model_attributes(exported_groups, spec, view.run, training_summary)
    return build_tree(exported_groups)
