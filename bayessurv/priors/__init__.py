"""Priors as frozen records: the interface in `base`, one module each, call names in `registry`."""
