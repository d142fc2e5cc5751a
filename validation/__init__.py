"""Long studies that check the package against published results and against itself.

A study is a module here with a docstring, a `DEFAULT_SIZE` and a function `run_study(size)`, which
prints its results and returns False if a check fails.
"""
