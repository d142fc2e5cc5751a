"""Numba compilation, and numerical routines that are independent of survival models."""
