"""Predicted curves, contrasts and cumulative incidence."""
