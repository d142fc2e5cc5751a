"""Real survival data sets. Each is distributed under its own licence, not the package's."""

from bayessurv.datasets.bundled import catalogue, load

__all__ = ["catalogue", "load"]
