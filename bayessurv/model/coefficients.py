"""The sampler's coefficient vector: how it enters the predictor, and its prior."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bayessurv.arrays import FloatArray, IntArray
from bayessurv.priors.base import HierarchicalPrior
from bayessurv.terms.interactions import InteractionCentring


class Block(NamedTuple):
    """Consecutive coefficients theta, which give the weights `transform @ theta + shift`.

    The block adds `(basis - centre) @ transform @ theta` to the likelihood's input.

    Attributes
    ----------
    output_name
        The name under which the weights are reported. Blocks with the same name are summed.
    input_start
        The index of the first entry of the likelihood's input that the block adds to.
    row_indices
        For a block that acts on the data rows, the row of `basis` for each episode.
    shift
        Changes only the reported weights. The same constant must be in the slot's offset.
    log_unit_output
        If not None, the weights are in units of the exponential of the output with this name.
    basis_factors
        An optional factorisation of a sparse `basis` into a sparser matrix and a small matrix.
    """

    output_name: str
    basis: FloatArray | csr_array
    input_start: int = 0
    row_indices: IntArray | None = None
    transform: FloatArray | csr_array | None = None
    centre: FloatArray | None = None
    shift: FloatArray | float = 0.0
    log_unit_output: str | None = None
    basis_factors: tuple[csr_array, csr_array] | None = None

    @property
    def coefficient_count(self) -> int:
        return int((self.basis if self.transform is None else self.transform).shape[1])


class Penalty(NamedTuple):
    """A hierarchical prior, with resolved defaults, on the coefficients `coefficient_slice`.

    Coefficient j has precision base_precision[j] / variance. `variance_group` gives the index of
    each coefficient's local variance. With `is_shared`, another penalty acts on the same
    coefficients.
    """

    label: str
    coefficient_slice: slice
    prior: HierarchicalPrior
    base_precision: FloatArray
    variance_group: IntArray | None = None
    is_shared: bool = False


@dataclass
class Coefficients:
    """The blocks and priors of the coefficient vector.

    Linear terms come first and in order, so that `beta` is a prefix of the vector.
    `fixed_precisions` holds each block's constant prior precision, and `prior_descriptions` pairs
    each term's name with a description of its prior. A coefficient in `log_gamma_indices` is
    instead the log of a gamma variable whose shape and rate both equal its fixed precision.
    `constant_outputs` holds the values, by output name, of parameters that a model does not sample.
    The blocks of an output in `centrings` give centred coefficients, which that map converts.
    """

    blocks: list[Block] = field(default_factory=list)
    block_slices: list[slice] = field(default_factory=list)
    fixed_precisions: list[FloatArray] = field(default_factory=list)
    penalties: list[Penalty] = field(default_factory=list)
    log_gamma_indices: list[int] = field(default_factory=list)
    prior_descriptions: list[tuple[str, str]] = field(default_factory=list)
    constant_outputs: dict[str, FloatArray] = field(default_factory=dict)
    centrings: dict[str, InteractionCentring] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.block_slices[-1].stop if self.block_slices else 0

    def centre_beta(self, beta: FloatArray) -> FloatArray:
        """Return the weights of the linear blocks for each row of `beta`. NaN stays local."""
        if (centring := self.centrings.get("beta")) is None:
            return beta
        return np.asarray(beta + np.nan_to_num(beta) @ centring.to_centred.T)

    def add_block(self, block: Block, precision: FloatArray | float = 0.0) -> slice:
        """Append `block` with a fixed prior `precision`, and return its slice of the vector."""
        block_slice = slice(self.size, self.size + block.coefficient_count)
        self.blocks.append(block)
        self.block_slices.append(block_slice)
        self.fixed_precisions.append(
            np.broadcast_to(precision, block.coefficient_count).astype(float)
        )
        return block_slice
