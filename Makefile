# Every target installs its dependencies in $(VENV). ARGS is passed on, as in
#   make bench ARGS="sampling --workloads pbc-lasso-pl"
# For another Python version, use another environment:
#   make test PYTHON=python3.15 VENV=.venv-3.15
PYTHON ?= python3
VENV ?= .venv
PY := $(VENV)/bin/python

.PHONY: demo test lint bench validate vignettes docs

demo: $(VENV)/.has-core
	$(PY) examples/demo.py $(ARGS)

# Compile once, so that the workers do not each compile the same kernels.
test: $(VENV)/.has-test
	$(PY) scripts/warm_cache.py
	$(PY) -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(VENV)/.has-lint
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy

bench: $(VENV)/.has-bench
	$(PY) -m benchmarks $(ARGS)

validate: $(VENV)/.has-validate
	$(PY) -m validation $(ARGS)

vignettes: $(VENV)/.has-docs
	$(PY) scripts/render_vignettes.py $(ARGS)

# The source directory is the repository root: see docs/conf.py. The environment is rebuilt each
# time, because Sphinx does not repeat the warnings of cached pages.
docs: $(VENV)/.has-docs
	$(VENV)/bin/sphinx-build -W --fresh-env --conf-dir docs . build/docs $(ARGS)

$(PY):
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-core: pyproject.toml | $(PY)
	$(PY) -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(PY)
	$(PY) -m pip install --quiet --editable ".[$*]"
	touch $@
