"""Adds the terms of one predictor to the coefficient vector, with their resolved priors."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, diags_array

from bayessurv.arrays import FloatArray
from bayessurv.data.training_data import TrainingData, count_events, get_row_weights
from bayessurv.design.design import Design
from bayessurv.design.episodes import Episodes
from bayessurv.model.coefficients import Block, Coefficients, Penalty
from bayessurv.model.collinearity import UnpenalisedColumns, validate_flat_priors
from bayessurv.priors.base import Shrinkage, UnpenalisedPrior
from bayessurv.priors.dense_variance import build_dense_variance
from bayessurv.priors.weakly_informative import WEAKLY_INFORMATIVE_SD
from bayessurv.terms.base import LinearTerm, PenaltyStructure, SmoothTerm, TimeVaryingTerm
from bayessurv.terms.interactions import build_interaction_centring
from bayessurv.terms.splines import diagonalise_information


class TermCompiler:
    """Adds a block to `coefficients` for each term of `design`.

    The blocks write to the likelihood's input from index `input_start`. If `scaled_start` is not
    None, penalised terms write from that index instead, in units of the error scale. `effect_unit`
    is the effect size that default priors treat as 1. `suffix` is as in `PredictorSpec`.
    """

    def __init__(
        self,
        design: Design,
        training: TrainingData,
        episodes: Episodes,
        coefficients: Coefficients,
        effect_unit: float,
        input_start: int,
        scaled_start: int | None,
        suffix: str,
    ) -> None:
        self.training, self.episodes, self.coefficients = training, episodes, coefficients
        self.effect_unit, self.episode_count = effect_unit, len(episodes.row)
        self._input_start = input_start
        self._scaled_start = scaled_start
        self._suffix = suffix
        self._weights = get_row_weights(training)
        is_event = ~training.response.is_right_censored
        self.event_count = count_events(training)
        # An approximation of each row's information, used only to choose a basis.
        self._information = self._weights * (is_event + self.event_count / self._weights.sum()) / 2
        self._penalised_effect_unit = effect_unit if scaled_start is None else 1.0
        self._offset = training.offset.copy()
        self.unpenalised = UnpenalisedColumns(training)
        self.centres = tuple(self._add_linear_terms(design.linear).tolist())
        self.time_varying_centres = tuple(
            self._add_smooth_term(i, term) for i, term in enumerate(design.smooths)
        )
        self.offset_centre = float(self._compute_mean(training.offset))
        self.offset = (self._offset - self.offset_centre)[episodes.row]
        validate_flat_priors(design, training)

    def _compute_mean(self, values: FloatArray) -> FloatArray:
        return np.asarray(self._weights @ values / self._weights.sum())

    def _apply_error_scale(self, block: Block) -> Block:
        """Redirect a penalised `block` to the scaled slot, if there is one."""
        return (
            block
            if self._scaled_start is None
            else block._replace(input_start=self._scaled_start, log_unit_output="log_scale")
        )

    def _add_linear_terms(self, terms: tuple[LinearTerm, ...]) -> FloatArray:
        """Add the blocks and priors of `terms`, and return their column means."""
        frame = self.training.frame
        matrices = [term.build_matrix(frame) for term in terms]
        spans = [
            slice(*bounds)
            for bounds in pairwise(np.cumsum([0, *(len(term.labels) for term in terms)]))
        ]
        centring = build_interaction_centring(terms, frame, self._weights)
        if centring is not None:
            self.coefficients.centrings["beta" + self._suffix] = centring
        centres = []
        for term, matrix, span in zip(terms, matrices, spans, strict=True):
            block = self._build_linear_block(term, matrix)
            assert block.centre is not None
            centres.append(block.centre)
            if isinstance(term.prior, UnpenalisedPrior):
                self.unpenalised.add_block(term.labels, block)
            if centring is not None and (shift := centring.from_centred[:, span]).nnz:
                shifts = (
                    x @ shift[rows]
                    for x, rows in zip(matrices, spans, strict=True)
                    if shift[rows].nnz
                )
                block = self._build_linear_block(term, sum(shifts, matrix))
            self._add_linear_block(term, block)
        return np.concatenate([[], *centres])

    def _build_linear_block(self, term: LinearTerm, matrix: FloatArray) -> Block:
        return Block(
            "beta" + self._suffix,
            matrix,
            self._input_start,
            self.episodes.row,
            term.build_standardising_transform(self.training.frame, matrix),
            self._compute_mean(matrix),
        )

    def _add_linear_block(self, term: LinearTerm, block: Block) -> None:
        prior = term.prior
        if isinstance(prior, Shrinkage):
            description = self._add_shrinkage_block(term, prior, block)
        else:
            assert isinstance(prior, UnpenalisedPrior)
            if not prior.is_standardised:
                assert block.centre is not None
                self._offset += (block.basis - block.centre).sum(axis=1) * prior.get_mean()
                block = block._replace(transform=None, shift=prior.get_mean())
            self.coefficients.add_block(block, prior.compute_precision(self.effect_unit))
            description = prior.describe_prior(self.effect_unit)
        self.coefficients.prior_descriptions.append((term.name + self._suffix, description))

    def _add_shrinkage_block(self, term: LinearTerm, prior: Shrinkage, block: Block) -> str:
        """Add `block` and its penalty, and return the description of the resolved `prior`."""
        layout = prior.build_layout(term.name, term.argument_indices, term.variable_indices)
        has_dense_component, label = prior.has_dense_component(layout), term.name + self._suffix
        prior = prior.resolve_defaults(layout, self._penalised_effect_unit, self.event_count)
        base_precision = prior.compute_base_precision(layout)
        fixed_precision = prior.compute_fixed_precision(base_precision)
        block_slice = self.coefficients.add_block(self._apply_error_scale(block), fixed_precision)
        self.coefficients.penalties.append(
            Penalty(label, block_slice, prior, base_precision, layout.group_indices)
        )
        if not has_dense_component:
            return prior.describe_prior()
        dense_prior = build_dense_variance(
            layout.selectable_count, self._penalised_effect_unit, self.event_count
        )
        self.coefficients.penalties.append(Penalty(label, block_slice, dense_prior, base_precision))
        return f"{prior.describe_prior()}, {dense_prior.describe_prior()}"

    def _add_smooth_term(self, smooth_index: int, term: SmoothTerm) -> float:
        """Add the block and penalties of `term`; return its covariate's mean if time-varying."""
        frame, episodes, centre = self.training.frame, self.episodes, 0.0
        block = Block(
            f"weights_{smooth_index}{self._suffix}",
            csr_array((0, 0)),
            self._input_start,
            episodes.row,
        )
        if isinstance(term, TimeVaryingTerm):
            # Without centring, the curve would be confounded with the baseline hazard.
            covariate = term.evaluate_covariate(frame)
            centre = float(self._compute_mean(covariate))
            bin_basis, rows = term.build_bin_basis(), np.arange(self.episode_count)
            entries = covariate[episodes.row] - centre, (rows, episodes.bin)
            binned_covariate = csr_array(entries, (self.episode_count, bin_basis.shape[0]))
            block = block._replace(
                basis=binned_covariate @ bin_basis,
                row_indices=rows,
                basis_factors=(binned_covariate, bin_basis),
            )
            information = (self._information / np.bincount(episodes.row))[episodes.row]
        else:
            block, information = block._replace(basis=term.build_matrix(frame)), self._information
        structure = term.build_penalty_structure(frame)
        null_dimension, penalty = 0, np.ones((term.weight_count, 1))
        if structure is not None:
            null_dimension, penalty = structure.null_basis.shape[1], structure.penalty
            self.unpenalised.add_smooth(term, block, structure.null_basis)
            block = block._replace(
                transform=_build_rotated_transform(structure, block, information)
            )
        fixed_precision = np.zeros(block.coefficient_count)
        fixed_precision[:null_dimension] = (
            WEAKLY_INFORMATIVE_SD * self._penalised_effect_unit
        ) ** -2
        block_slice = self.coefficients.add_block(self._apply_error_scale(block), fixed_precision)
        prior = term.prior.resolve_defaults(self._penalised_effect_unit)
        is_shared, penalised_start = _is_shared(penalty), block_slice.start + null_dimension
        for label, base_precision in zip(term.variance_labels, penalty.T, strict=True):
            indices = (
                np.arange(len(base_precision)) if is_shared else np.flatnonzero(base_precision)
            )
            penalised_slice = slice(
                penalised_start + int(indices[0]), penalised_start + int(indices[-1]) + 1
            )
            self.coefficients.penalties.append(
                Penalty(
                    label + self._suffix,
                    penalised_slice,
                    prior,
                    base_precision[indices],
                    None,
                    is_shared,
                )
            )
        self.coefficients.prior_descriptions.append(
            (term.name + self._suffix, prior.describe_prior())
        )
        return centre


def _is_shared(penalty: FloatArray) -> bool:
    """Whether some direction has more than one variance."""
    return bool((np.count_nonzero(penalty, axis=1) > 1).any())


def _build_rotated_transform(
    structure: PenaltyStructure, block: Block, information: FloatArray
) -> FloatArray:
    """Return the transform to weights, with diagonal information unless penalties overlap."""
    if _is_shared(structure.penalty):
        return np.column_stack([structure.null_basis, structure.penalised_basis])
    gram = csr_array(block.basis.T @ (diags_array(information) @ block.basis)).toarray()
    nuisance_basis = np.column_stack([np.ones(len(gram)), structure.null_basis])
    bases = (
        structure.penalised_basis[:, base_precision > 0] for base_precision in structure.penalty.T
    )
    return np.column_stack(
        [
            structure.null_basis,
            *(diagonalise_information(basis, gram, nuisance_basis) for basis in bases),
        ]
    )
