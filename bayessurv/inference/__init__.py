"""Runs the sampler on a compiled model: initialisation, warm-up and convergence checks."""
