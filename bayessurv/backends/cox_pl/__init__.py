"""The Cox model with the partial likelihood."""
