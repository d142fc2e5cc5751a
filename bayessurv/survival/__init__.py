"""Event-time distributions by posterior draw, risk sets and nonparametric estimators."""
