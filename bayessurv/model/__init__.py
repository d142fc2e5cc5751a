"""The backend interface, the model compiler, and a model with its posterior draws."""
