PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# numba-cuda is large and holds NumPy back, so it has an environment of its own.
CUDA_VENV := $(VENV)-cuda
INSTALL := -m pip install --quiet --disable-pip-version-check

# Threads for linear algebra would only compete with the other processes.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
NARROW := NUMBA_CPU_NAME=znver3 NUMBA_CPU_FEATURES=+avx2,+fma,+bmi2
# Static checks cannot follow engine/_kernels.py, so they read the source laid out as in the wheel.
LAID_OUT := build/lint

# Compiling is most of the cost. Each process takes its own stretch of the tests, so that two
# seldom compile the same kernel; more than four gain little.
PYTEST := -m pytest -n auto --maxprocesses 4 --dist worksteal
SCRIPT_TESTS := tests/docs/test_notebooks.py tests/benchmarks
KERNEL_TESTS := tests/contract/test_contract.py tests/kernels/test_neighbors.py
FAST_TESTS := tests/data tests/readers tests/theory tests/test_distributions.py \
	tests/support/test_arguments.py tests/meeting/test_confidence.py tests/meeting/test_tv_bound.py \
	tests/meeting/test_simulation.py tests/chains/test_hypercube.py tests/kernels/test_streams.py \
	tests/docs/test_mathematics.py

.PHONY: demo paper test test-scripts test-fast test-bounds test-cuda lint bench bench-table bench-plot compare ranges setup

demo: $(VENV)/.product
	$(BIN)/mixing bound hypercube 64 --runs 1e7

paper: $(VENV)/.product
	$(BIN)/mixing study studies/conjecture.toml --out build/conjecture

test: $(VENV)/.group-test
	$(ONE_THREAD) $(BIN)/python $(PYTEST) --ignore tests/cuda $(addprefix --ignore ,$(SCRIPT_TESTS))

# Every notebook prints what is stored in it, and every benchmark runs at a small size.
test-scripts: $(VENV)/.group-test $(VENV)/.group-notebooks
	$(ONE_THREAD) $(BIN)/python $(PYTEST) $(SCRIPT_TESTS)

# Run the notebooks and store their output. ONLY='notebooks/NAME.ipynb ...' picks some.
.PHONY: notebooks
notebooks: $(VENV)/.group-test $(VENV)/.group-notebooks
	$(ONE_THREAD) $(BIN)/python tests/docs/test_notebooks.py $(ONLY)

# The tests that compile little.
test-fast: $(VENV)/.group-test
	$(ONE_THREAD) $(BIN)/python $(PYTEST) $(FAST_TESTS)

# The contract suite and each class of graph, on kernels compiled afresh to check every index.
test-bounds: $(VENV)/.group-test
	cache=$$(mktemp -d); trap 'rm -rf "$$cache"' EXIT; NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$$cache \
	$(ONE_THREAD) $(BIN)/python $(PYTEST) $(KERNEL_TESTS)

# Without numba-cuda the tests would skip, so the import comes first.
test-cuda: $(CUDA_VENV)/.cuda
	$(CUDA_VENV)/bin/python -c 'import numba_cuda'
	$(ONE_THREAD) $(CUDA_VENV)/bin/python $(PYTEST) tests/cuda

lint: $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(LAID_OUT)/engine && mkdir -p $(LAID_OUT) && cp -pR engine pyproject.toml $(LAID_OUT)
	rm $(LAID_OUT)/engine/_kernels.py && cp -pR kernels $(LAID_OUT)/engine/_kernels
	cd $(LAID_OUT) && $(abspath $(BIN))/lint-imports --no-logo --no-cache && $(abspath $(BIN))/mypy

# The pages link to files outside docs/, so the site is built from a copy that holds those too.
.PHONY: docs
docs: $(VENV)/.group-docs
	rm -rf build/pages && mkdir -p build/pages
	cp -pR README.md CHANGELOG.md LICENSE docs notebooks $(wildcard studies) build/pages
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build --strict

# ONLY='WORD ...' keeps the benchmarks whose name holds one of the words.
bench: $(VENV)/.group-test
	$(BIN)/python -m pytest benchmarks/test_suite.py -q --benchmark-autosave --benchmark-quiet \
		-k '$(subst $() , or ,$(strip $(ONLY)))'

# AVX2=1 compiles the kernels as for a processor that has no AVX-512.
bench-table: $(VENV)/.product
	@$(if $(AVX2),$(NARROW)) $(BIN)/python -m benchmarks.targets $(ONLY)

bench-plot: $(VENV)/.product
	$(BIN)/python -m benchmarks.plot $(ONLY)

compare: $(VENV)/.product
	$(BIN)/python -m benchmarks.compare '$(or $(REV),HEAD)' $(ONLY)

# RECORD=1 writes the new figures into benchmarks/ranges.csv.
ranges: $(VENV)/.product
	$(BIN)/python -m benchmarks.ranges $(if $(RECORD),--record) $(ONLY)

setup: $(VENV)/.group-test $(VENV)/.group-notebooks $(VENV)/.group-lint

# Each empty file below records that something is installed. Two installs must not overlap.
.NOTPARALLEL:

$(BIN)/pip $(CUDA_VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(@:/bin/pip=)

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/python $(INSTALL) --editable .
	touch $@

# Dependency groups came with pip 25.1.
$(VENV)/.group-%: $(VENV)/.product
	$(BIN)/python $(INSTALL) 'pip>=25.1'
	$(BIN)/python $(INSTALL) --group $*
	touch $@

$(CUDA_VENV)/.cuda: pyproject.toml | $(CUDA_VENV)/bin/pip
	$(CUDA_VENV)/bin/python $(INSTALL) 'pip>=25.1'
	$(CUDA_VENV)/bin/python $(INSTALL) --editable '.[cuda]' --group pytest
	touch $@
