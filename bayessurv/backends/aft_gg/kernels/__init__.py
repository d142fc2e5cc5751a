"""Compiled kernels for the gamma mixture with a normalized generalized gamma process prior."""
