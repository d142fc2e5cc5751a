"""Parsers for R-style formulas and BayesX model strings. They do not access data."""
