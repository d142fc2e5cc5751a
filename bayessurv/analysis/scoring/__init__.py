"""Predictive accuracy: Brier score, AUC, concordance and calibration."""
