"""Compilation of the Cox model with the partial likelihood."""

from bayessurv.backends.cox_pl.backend import CoxPartialBackend
from bayessurv.data.training_data import TrainingData
from bayessurv.design.design import Design
from bayessurv.errors import FormulaError
from bayessurv.model.compiler import CompiledModel, Compiler


def compile_cox_partial(design: Design, training: TrainingData, ties: str) -> CompiledModel:
    """Compile the model, whose only parameters are those of its linear predictor."""
    if ties not in ("efron", "breslow"):
        raise FormulaError(f"ties={ties!r} is unknown; use 'efron' or 'breslow'.")
    compiler = Compiler(CoxPartialBackend, design, training)
    compiler.add_predictor("hazard", design)
    return compiler.build_model(CoxPartialBackend(ties))
