"""Information criteria, residuals and goodness-of-fit checks."""
