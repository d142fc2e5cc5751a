"""Posterior analysis of a fit. Every function also accepts a fit that was loaded from a file."""
