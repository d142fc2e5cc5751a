"""Time and memory benchmarks of bayessurv and other samplers. Run `python -m benchmarks`."""
