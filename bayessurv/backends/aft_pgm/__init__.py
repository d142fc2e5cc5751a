"""The accelerated failure time model with a normal or Gaussian mixture error."""
