"""Validated read access to a fit, in memory or backed by a file, for the analysis functions."""

import json
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.data.column_types import ROW_COLUMN
from bayessurv.data.training_data import TrainingData, compute_tempered_weights, get_row_weights
from bayessurv.design.design import Design
from bayessurv.errors import DataError
from bayessurv.model.effective_df import compute_effective_df
from bayessurv.model.model_spec import ModelSpec
from bayessurv.model.posterior_model import PosteriorModel
from bayessurv.model.target import RunSummary
from bayessurv.model.training_summary import (
    RowCounts,
    TrainingSummary,
    compute_follow_up,
    count_rows,
)
from bayessurv.numerics.random_streams import RandomStreams
from bayessurv.records import from_json
from bayessurv.storage.groups import Result
from bayessurv.storage.migration import read_groups

if TYPE_CHECKING:
    import xarray as xr

_SUBSET_HINT = "Select chains or draws with fit.sel(...), but do not subset anything else."


@lru_cache(maxsize=8)
def _parse_attribute(text: str, expected_type: type) -> Any:
    try:
        value = json.loads(text) if expected_type is dict else from_json(text)
    except DataError:
        raise
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise DataError(f"The fit is corrupt: its model cannot be read ({error!r}).") from None
    if not isinstance(value, expected_type):
        raise DataError(f"The fit is corrupt: it contains no {expected_type.__name__}.")
    return value


class FitView:
    """A view of a fit. Arrays of draws have the chains concatenated along their first axis.

    In an exported fit, `training_summary` replaces the training rows.
    """

    def __init__(self, result: Result) -> None:
        self.groups = read_groups(result)
        attrs = self.groups["posterior"].attrs
        self.spec: ModelSpec = _parse_attribute(str(attrs.get("recipe")), ModelSpec)
        self.run: RunSummary = _parse_attribute(str(attrs.get("run")), RunSummary)
        self.layout: dict[str, list[int]] = _parse_attribute(str(attrs.get("layout")), dict)
        self.training_summary: TrainingSummary | None = (
            _parse_attribute(str(attrs["digest"]), TrainingSummary) if "digest" in attrs else None
        )
        self.design: Design = self.spec.design
        self.backend, self.effect_scale = self.spec.backend, self.spec.effect_scale
        self.posterior = _restore_axes(self.groups["posterior"])
        self.shape = self.posterior.sizes["chain"], self.posterior.sizes["draw"]
        self.draw_count = self.shape[0] * self.shape[1]
        if not self.draw_count:
            raise DataError("The fit has no draws left. Check what fit.sel(...) selected.")
        self.coefficient_labels = [label for term in self.design.linear for label in term.labels]

    def _get_variable(self, name: str) -> xr.DataArray:
        for group in ("posterior", "latent", "sample_stats"):
            if group in self.groups and name in self.groups[group]:
                dataset = (
                    self.posterior if group == "posterior" else _restore_axes(self.groups[group])
                )
                posterior_coords = {dim: self.posterior[dim] for dim in ("chain", "draw")}
                if all(
                    np.array_equal(dataset[dim], labels) for dim, labels in posterior_coords.items()
                ):
                    return dataset[name]
                try:  # only the posterior was subsetted
                    return dataset[name].sel(posterior_coords)
                except KeyError, ValueError, pd.errors.InvalidIndexError:
                    raise DataError(
                        f"The draws of {name!r} do not match those of the posterior. {_SUBSET_HINT}"
                    ) from None
        cause = (
            "is corrupt or was subsetted" if "latent" in self.groups else "has no group 'latent'"
        )
        raise DataError(f"The fit {cause}: it has no variable {name!r}. {_SUBSET_HINT}")

    def _flatten_draws(self, variable: xr.DataArray) -> NDArray[Any]:
        values = load_values(variable)
        if variable.dims[:2] != ("chain", "draw") or values.dtype.kind not in "fiub":
            raise DataError(f"The fit is corrupt: {variable.name!r} does not hold draws.")
        if variable.name in self.layout and values.size and np.isnan(values.min()):
            raise DataError(f"The fit is corrupt: some draws of {variable.name!r} are missing.")
        return values.reshape(self.draw_count, *values.shape[2:])

    def read_draws(self, name: str) -> NDArray[Any]:
        """Return a full variable of `posterior`, `latent` or `sample_stats` as (draws, ...)."""
        variable = self._get_variable(name)
        expected_labels = {"coef": self.coefficient_labels, "stratum": list(self.design.strata)}
        is_complete = list(variable.shape[2:]) == self.layout.get(name, list(variable.shape[2:]))
        if not is_complete or any(
            variable[dim].to_numpy().tolist() != labels
            for dim, labels in expected_labels.items()
            if labels and dim in variable.dims
        ):
            raise DataError(
                f"This function requires all of {name!r} in its original order, but it was "
                f"subsetted or reordered. {_SUBSET_HINT}"
            )
        return self._flatten_draws(variable)

    def read_entries(self, name: str, labels: list[str]) -> NDArray[Any]:
        """Return the entries `labels` of the variable `name`, as (draws, labels)."""
        variable = self._get_variable(name)
        stored_labels = pd.Index(variable[variable.dims[-1]].to_numpy())
        if (
            not stored_labels.is_unique
            or ((indices := stored_labels.get_indexer(pd.Index(labels))) < 0).any()
        ):
            raise DataError(
                f"Required entries of {name!r} are missing from the fit. {_SUBSET_HINT}"
            )
        values = self._flatten_draws(variable)
        return (
            values if np.array_equal(indices, np.arange(len(stored_labels))) else values[:, indices]
        )

    @cached_property
    def beta(self) -> FloatArray:
        """The (draws, coefficients) linear coefficients; no columns without a linear term."""
        return (
            self.read_entries("beta", self.coefficient_labels)
            if self.coefficient_labels
            else np.zeros((self.draw_count, 0))
        )

    @cached_property
    def selected_indices(self) -> IntArray:
        """The indices in `coefficient_labels` that remain after `fit.sel(coef=...)`."""
        if not self.coefficient_labels:
            return np.zeros(0, np.int64)
        variable = self._get_variable("beta")
        indices = pd.Index(self.coefficient_labels).get_indexer(
            pd.Index(variable[variable.dims[-1]].to_numpy())
        )
        if (indices < 0).any():
            raise DataError("The fit is corrupt: its coefficients do not match its model.")
        return np.asarray(indices, np.int64)

    @property
    def selected_beta(self) -> FloatArray:
        return (
            self.read_entries("beta", [self.coefficient_labels[j] for j in self.selected_indices])
            if self.coefficient_labels
            else self.beta
        )

    def read_weights(self, smooth_index: int) -> FloatArray:
        """Return the (draws, weight_count) basis weights of `design.smooths[smooth_index]`."""
        return self.read_draws(f"weights_{smooth_index}")

    def build_model(self, sparse_beta: FloatArray | None = None) -> PosteriorModel:
        """Return the model with its draws. `sparse_beta`, if given, replaces those of beta."""
        labels = [self.posterior[dim].to_numpy() for dim in ("chain", "draw")]
        valid_flags = [x.dtype.kind in "iu" and x.min() >= 0 and x.max() < 10**7 for x in labels]
        indices = (
            x if is_valid else np.arange(len(x))
            for x, is_valid in zip(labels, valid_flags, strict=True)
        )
        chain, draw = (x.ravel() for x in np.meshgrid(*indices, indexing="ij"))
        return PosteriorModel(
            self.spec,
            lambda name: self.beta if name == "beta" else self.read_draws(name),
            lambda label: self.read_entries("tau2", [label])[:, 0],
            RandomStreams(self.run.seed, chain, draw),
            lambda: self.training,
            self.training_summary,
            sparse_beta,
        )

    @cached_property
    def effective_df(self) -> FloatArray:
        """The effective degrees of freedom of each smooth term; NaN for draws from the prior."""
        if self.training_summary is not None:
            return np.array(self.training_summary.effective_df)
        if not self.design.smooths or self.run.prior_only:
            return np.full(len(self.design.smooths), np.nan)
        weights = (
            get_row_weights(self.training)
            if self.run.design_effect is None
            else compute_tempered_weights(self.training, self.run.design_effect)
        )
        return compute_effective_df(self.build_model(), weights)

    @property
    def has_training_data(self) -> bool:
        return "constant_data" in self.groups

    @cached_property
    def counts(self) -> RowCounts:
        return (
            count_rows(self.training)
            if self.training_summary is None
            else self.training_summary.counts
        )

    @cached_property
    def follow_up(self) -> FloatArray:
        """Each stratum's first entry and last observed time."""
        return (
            compute_follow_up(self.training)
            if self.training_summary is None
            else np.array(self.training_summary.follow_up)
        )

    @property
    def training_frame(self) -> pd.DataFrame:
        """The training rows in the form of `newdata`, with their original index labels."""
        return self.training.frame.drop(columns=ROW_COLUMN).set_axis(self.training.row_labels)

    @cached_property
    def training(self) -> TrainingData:
        if not self.has_training_data:
            raise DataError(
                "This function requires the training rows, but an exported fit has none."
                if self.training_summary is not None
                else "The fit has no group 'constant_data'. To share a fit without its rows, "
                "use export(fit)."
            )
        dataset = self.groups["constant_data"]
        try:
            metadata = json.loads(dataset.attrs["columns"])
            numeric_values = load_values(dataset["numbers"])
            if len(numeric_values) != metadata["rows"]:
                raise DataError(f"This function requires all training rows. {_SUBSET_HINT}")
            frame = pd.DataFrame(numeric_values, columns=metadata["numbers"], copy=False)
            factors = {
                name: pd.Categorical.from_codes(load_values(dataset["codes"])[:, k], levels)
                for k, (name, levels) in enumerate(metadata["factors"].items())
            }
            frame = frame.join(pd.DataFrame(factors)) if factors else frame
            return self.design.build_training_data(frame)
        except DataError:
            raise
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise DataError(f"The fit is corrupt: its rows cannot be read ({error!r}).") from None


def load_values(variable: xr.DataArray) -> NDArray[Any]:
    """Return the values of `variable`. A lazily loaded file may fail at this first access."""
    try:
        return variable.to_numpy()
    except (OSError, RuntimeError, KeyError) as error:
        raise DataError(
            f"The fit's file is corrupt or missing: {variable.name!r} cannot be read ({error})."
        ) from None


def _restore_axes(group: xr.Dataset) -> xr.Dataset:
    """Restore the axes that a scalar selection dropped, and put chain and draw first."""
    labelled_dims = ("coef", "nmig_coef", "smooth", "penalty")
    variable_by_dim = dict(
        zip(labelled_dims, ("beta", "included", "tau2", "shrinkage"), strict=True)
    )
    for dim, name in variable_by_dim.items():
        if dim in group.coords and dim not in group.dims and name in group:
            values = group[name].expand_dims(dim, -1)
            group = group.drop_vars([dim, name]).assign({name: values})
    if "sample" in group.dims and "draw" not in group.dims:
        raise DataError(f"The fit's chains and draws were stacked. {_SUBSET_HINT}")
    dropped_dims = [dim for dim in ("chain", "draw") if dim not in group.dims]
    return (group.expand_dims(dropped_dims) if dropped_dims else group).transpose(
        "chain", "draw", ...
    )
