"""Conversion of the user's table, and evaluation of formula expressions on it."""
