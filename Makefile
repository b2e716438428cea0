# Needs only Python 3.11 or newer. Everything is installed into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
STORE := results/compare_techniques.zarr
UNTIMED := tests/store tests/npi tests/designs tests/studies tests/surveys tests/test_docs.py tests/engine/test_growth.py \
  tests/engine/test_randomness.py tests/executors/test_object_stores.py

.PHONY: benchmarks demo test test-slow lint

demo: $(VENV)/installed
	$(BIN)/mcengine run experiments/compare_techniques.toml
	$(BIN)/mcengine show $(STORE) --var rp,rp_lower,rp_upper,privacy --rows p,n,technique --sel epsilon=0.1 --sel n_o=10000
	$(BIN)/mcengine plot $(STORE) --sel n_o=10000

test: $(VENV)/installed
	$(BIN)/python -m compileall -q mcengine  # once, rather than in each of the tests' many processes
	$(BIN)/python -m pytest -n 2

test-slow: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[test-slow]"
	$(BIN)/python -m pytest -m slow -rs -n 3 --dist worksteal $(UNTIMED)
	$(BIN)/python -m pytest -m slow -rs $(addprefix --ignore=,$(UNTIMED))  # alone, since many keep time

benchmarks: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[benchmarks]"
	$(BIN)/python benchmarks

lint: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[lint]"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@
