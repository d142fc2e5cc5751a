"""python -m benchmarks [suite] [options]. Without a suite, all run; each takes --help."""

import sys
from importlib import import_module

SUITES = ["sampling", "gg", "latency", "scaling", "genes", "cores", "sweep"]

selected_suites = [sys.argv.pop(1)] if sys.argv[1:] else SUITES
if selected_suites[0] not in SUITES:
    sys.exit(f"The first argument must be a suite, one of: {', '.join(SUITES)}.")
sys.exit(max(import_module(f"benchmarks.{suite}").main() or 0 for suite in selected_suites))
