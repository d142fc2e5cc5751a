"""Tables of coefficients, smooth terms and variable selection."""
