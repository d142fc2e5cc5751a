"""The pipeline that every fitting function runs, and the functions that refit a model."""
