"""Checks for improper posteriors, priors that cannot be sampled, and influential default priors."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from bayessurv.arrays import FloatArray
from bayessurv.errors import DataError, FormulaError, PriorWarning, warn
from bayessurv.model.coefficients import Block
from bayessurv.model.compiler import CompiledModel
from bayessurv.priors.base import CoefficientPrior
from bayessurv.priors.weakly_informative import WEAKLY_INFORMATIVE_SD
from bayessurv.sampler.variance_updates import INVERSE_GAMMA, PackedPriors
from bayessurv.terms.base import LinearTerm

_MIN_INVERSE_GAMMA_SHAPE = 0.1
_MAX_ETA_SD = 20.0  # of a row's linear predictor, in effect units
_MAX_PRIOR_PRECISION_FRACTION = 0.2  # of the posterior precision
_MAX_PRIOR_SHIFT = 0.5  # of the posterior mean, in posterior sds


def _find_terms(
    compiled: CompiledModel, predicate: Callable[[CoefficientPrior], bool]
) -> Iterator[tuple[LinearTerm, Block, slice]]:
    """Yield each linear term whose prior satisfies `predicate`, with its block and span."""
    blocks, spans = compiled.coefficients.blocks, compiled.coefficients.block_slices
    triples = zip(compiled.spec.design.linear, blocks, spans, strict=False)
    return (triple for triple in triples if predicate(triple[0].prior))


def validate_prior_sampling(compiled: CompiledModel, priors: PackedPriors) -> None:
    """Raise `FormulaError` if a prior is improper or too vague for `prior_only=True`."""
    for term, _, _ in _find_terms(compiled, lambda prior: prior.is_improper):
        raise FormulaError(f"prior_only=True cannot draw from {term.name}, whose prior is flat.")
    for term, penalty in zip(priors.terms, compiled.coefficients.penalties, strict=True):
        shape = term["a"] if term["scale_prior"] == INVERSE_GAMMA else term["group_a"] or np.inf
        if shape < _MIN_INVERSE_GAMMA_SHAPE:
            raise FormulaError(
                f"prior_only=True cannot draw from the vague prior of {penalty.label}: with "
                f"a={shape:g}, many of its draws overflow. Set a and b, such as a=2, b=0.1."
            )


def validate_bounded_coefficients(compiled: CompiledModel, theta: FloatArray) -> None:
    """Raise `DataError` if the last draws in `theta` show an unbounded coefficient.

    Under a flat prior, the draws of a coefficient that the likelihood does not bound diverge.
    """
    for term, block, span in _find_terms(compiled, lambda prior: prior.is_improper):
        assert block.transform is not None
        draws = theta[:, -10:, span].reshape(-1, block.coefficient_count)
        beta = block.transform @ (draws - draws.mean(axis=0)).T
        eta_sds = np.ptp(np.asarray(block.basis), axis=0) * beta.std(axis=1) / compiled.effect_unit
        if eta_sds.sum() < _MAX_ETA_SD:
            continue
        if np.ptp(block.basis @ beta, axis=0).mean() > _MAX_ETA_SD * compiled.effect_unit:
            raise DataError(
                f"{term.name} gives an improper posterior: the likelihood does not bound the "
                f"coefficient of {term.labels[eta_sds.argmax()]!r}, which separates events from "
                "censored rows. Remove flat() to use the default prior, which is weakly "
                "informative and proper."
            )


def warn_if_default_prior_is_influential(compiled: CompiledModel, beta: FloatArray) -> None:
    """Warn if the default prior noticeably narrows or shifts the posterior of a coefficient."""
    for term, block, span in _find_terms(compiled, lambda prior: prior.is_default):
        assert block.transform is not None
        thinned = beta[:, :: max(beta.shape[1] // 1000, 1)]
        draws = np.vstack([compiled.coefficients.centre_beta(chain)[:, span] for chain in thinned])
        if len(draws) < 100:
            return
        standardised = splu(csc_array(block.transform)).solve(draws.T) / (
            WEAKLY_INFORMATIVE_SD * compiled.effect_unit
        )
        mean, sd = standardised.mean(axis=1), standardised.std(axis=1)
        affected_indices = np.flatnonzero(
            (sd**2 > _MAX_PRIOR_PRECISION_FRACTION) | (abs(mean) * sd > _MAX_PRIOR_SHIFT)
        )
        if len(affected_indices):
            names = ", ".join(repr(term.labels[j]) for j in affected_indices[:5])
            warn(
                f"The default prior matters for {names}"
                f"{' and others' * (len(affected_indices) > 5)}: the data contain little "
                "information, or only the prior bounds the coefficient (separation, or a level "
                "with no events). Interpret only the sign of such an estimate, or specify a prior "
                "with normal().",
                PriorWarning,
            )
