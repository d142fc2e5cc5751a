import sys

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.fixtures.designs", "tests.fixtures.trial", "tests.fixtures.veteran"]

matplotlib.use("Agg")

# Generate the same examples on every run, and disable checks that depend on the CPU load.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
