"""The accelerated failure time (AFT) model with a normalized generalized gamma mixture error."""
