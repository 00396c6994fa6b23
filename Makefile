PYTHON ?= python3
BIN := .venv/bin
KERNEL_TESTS := tests/contract/test_contract.py tests/chains/test_*.py tests/kernels/test_neighbors.py
READY := .venv/.installed

.PHONY: demo test test-bounds lint bench bench-table bench-plot compare setup

demo: $(READY)
	$(BIN)/mixing bound hypercube 64 --runs 1e7

# Every test process compiles the kernels it uses, so more than four gain little.
test: $(READY)
	$(BIN)/python -m pytest -n auto --maxprocesses 4

# The contract suite, on kernels compiled afresh to check every index.
test-bounds: $(READY)
	cache=$$(mktemp -d); trap 'rm -rf "$$cache"' EXIT; NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$$cache \
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(KERNEL_TESTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ONLY='WORD ...' keeps the benchmarks whose name holds one of the words.
bench: $(READY)
	$(BIN)/python -m pytest benchmarks/test_suite.py -q --benchmark-autosave --benchmark-quiet \
		-k '$(subst $() , or ,$(strip $(ONLY)))'

bench-table: $(READY)
	@$(BIN)/python -m benchmarks.targets $(ONLY)

bench-plot: $(READY)
	$(BIN)/python -m benchmarks.plot $(ONLY)

compare: $(READY)
	$(BIN)/python -m benchmarks.compare '$(or $(REV),HEAD)' $(ONLY)

setup: $(READY)

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
