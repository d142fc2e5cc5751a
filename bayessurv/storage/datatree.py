"""Builds the DataTree of a fit. docs/file-format.md describes its groups."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayessurv.data.training_data import TrainingData, get_subject_indices
from bayessurv.data.user_functions import ENCODING_KEY, FunctionReferences
from bayessurv.limits import require_memory
from bayessurv.model.model_spec import ModelSpec
from bayessurv.model.pointwise import compute_pointwise_log_likelihood
from bayessurv.model.posterior_model import build_posterior_model
from bayessurv.model.target import Draws, PosteriorVariable, PosteriorVariables, RunSummary
from bayessurv.model.training_summary import TrainingSummary
from bayessurv.records import to_json
from bayessurv.storage.groups import Groups, Result, build_tree
from bayessurv.storage.migration import FORMAT_VERSION, compute_checksum

if TYPE_CHECKING:
    import xarray as xr

_MAX_STORED_BYTES = 200e6


def build_result(
    spec: ModelSpec, training: TrainingData, draws: Draws, log_likelihood: bool | None = False
) -> Result:
    """Build the fit. If `log_likelihood` is None, store that group only if it is small."""
    chain_count, draws_per_chain = draws.statistics["lp"].values.shape
    posterior = draws.posterior
    if not posterior:  # ArviZ's functions need a variable in the group
        posterior = {
            "beta": PosteriorVariable(
                np.zeros((chain_count, draws_per_chain, 0)), (("coef", None),)
            )
        }
    observed = _build_response_dataset(training)
    groups = {
        "posterior": _build_draws_dataset(posterior, chain_count, draws_per_chain),
        "sample_stats": _build_draws_dataset(draws.statistics, chain_count, draws_per_chain),
        "observed_data": observed,
        # ArviZ's survival functions read the event indicator here, under the response's name.
        "constant_data": _build_covariate_dataset(training.frame).assign(time=observed["event"]),
    }
    if draws.latent:
        groups["latent"] = _build_draws_dataset(draws.latent, chain_count, draws_per_chain)
    if log_likelihood is None:
        is_small = (
            _compute_log_likelihood_bytes(training, chain_count * draws_per_chain)
            < _MAX_STORED_BYTES
        )
        log_likelihood = (
            is_small and not draws.run.prior_only and not spec.backend.is_partial_likelihood
        )
    if log_likelihood:
        require_log_likelihood_memory(training, chain_count * draws_per_chain)
        values = compute_pointwise_log_likelihood(
            build_posterior_model(spec, training, draws)
        ).T.reshape(chain_count, draws_per_chain, -1)
        variables = {"time": PosteriorVariable(values, (("subject", None),))}
        groups["log_likelihood"] = _build_draws_dataset(variables, chain_count, draws_per_chain)
    write_model_attributes(groups, spec, draws.run)
    return build_tree(groups)


def _compute_log_likelihood_bytes(training: TrainingData, draw_count: int) -> float:
    return 8.0 * draw_count * int(get_subject_indices(training).max() + 1)


def require_log_likelihood_memory(training: TrainingData, draw_count: int) -> None:
    require_memory(
        _compute_log_likelihood_bytes(training, draw_count),
        "The pointwise log-likelihood",
        "Omit log_likelihood=; criteria(fit) computes it in blocks.",
    )


def write_model_attributes(
    groups: Groups,
    spec: ModelSpec,
    run: RunSummary,
    training_summary: TrainingSummary | None = None,
) -> None:
    """Write the model specification and its checksum to the attributes of `posterior`."""
    layout = {
        name: variable.shape[2:]
        for group in ("posterior", "latent")
        for name, variable in (groups[group].variables if group in groups else {}).items()
        if variable.dims[:2] == ("chain", "draw")
    }
    attrs = {
        "inference_library": "bayessurv",
        "bayessurv_format": FORMAT_VERSION,
        "backend": spec.backend.name,
        "seed": str(run.seed),
        "converged": int(run.converged),
        "run": to_json(run),
        "recipe": to_json(spec),
        "layout": json.dumps(layout),
    }
    attrs |= {} if training_summary is None else {"digest": to_json(training_summary)}
    groups["posterior"].attrs = attrs | {"checksum": compute_checksum(attrs)}
    if function_keys := [column.key for column in spec.design.derived_columns]:
        groups["posterior"].encoding[ENCODING_KEY] = FunctionReferences(function_keys)


def _build_draws_dataset(
    variables: PosteriorVariables, chain_count: int, draws_per_chain: int
) -> xr.Dataset:
    import xarray as xr

    arrays: dict[str, Any] = {}
    coords: dict[str, Any] = {"chain": np.arange(chain_count), "draw": np.arange(draws_per_chain)}
    for name, (values, dims) in variables.items():
        arrays[name] = ("chain", "draw", *(dim for dim, _ in dims)), values
        coords |= {dim: np.array(labels, object) for dim, labels in dims if labels is not None}
    return xr.Dataset(arrays, coords)


def _build_response_dataset(training: TrainingData) -> xr.Dataset:
    import xarray as xr

    response = training.response
    columns: dict[str, Any] = {
        "time": response.lower,
        "event": np.int8(~response.is_right_censored),
    }
    if response.entry.any():
        columns["entry"] = response.entry
    if response.is_left_or_interval_censored.any():
        columns["upper"] = response.upper
    return xr.Dataset({name: ("row", values) for name, values in columns.items()})


def _build_covariate_dataset(frame: pd.DataFrame) -> xr.Dataset:
    """Encode `frame` as a Dataset.

    Column names and factor levels are stored in an attribute, because netCDF restricts the names of
    variables.
    """
    import xarray as xr

    is_numeric = (frame.dtypes == np.float64).to_numpy()
    factors = {name: frame[name].cat for name in frame.columns[~is_numeric]}
    numeric_frame = frame if is_numeric.all() else frame.loc[:, is_numeric]
    arrays: dict[str, Any] = {"numbers": (("row", "number_column"), numeric_frame.to_numpy(float))}
    if factors:
        codes = np.column_stack([factor.codes for factor in factors.values()])
        arrays["codes"] = ("row", "factor_column"), codes
    metadata = {
        "rows": len(frame),
        "numbers": numeric_frame.columns.tolist(),
        "factors": {name: factor.categories.tolist() for name, factor in factors.items()},
    }
    return xr.Dataset(arrays, attrs={"columns": json.dumps(metadata)})
