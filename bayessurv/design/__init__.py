"""Construction of a formula's response and terms from the training data."""
