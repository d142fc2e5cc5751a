"""The compiled MCMC engine, on arrays only. docs/architecture.md describes one iteration."""
