PYTHON ?= python3
VENV ?= .venv
# Most tests wait on other processes, so more of them run at once than there are cores.
JOBS ?= 4
BIN := $(VENV)/bin
CYTHON := $(shell find src -name '*.pyx' -o -name '*.pxd')

.PHONY: setup demo test soak chaos sanitize bench smoke docs reference dist clean
.PHONY: lint ruff cython-lint types stubs layers format

# Every process that a test or a benchmark starts would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

# Installing compiles too. setup.py keeps what it compiled, and compiles only what has changed.
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
REBUILD = $(BIN)/python setup.py --quiet build_ext --inplace
# A module whose .pyx is gone would hide a .py of the same name.
REMOVE_MODULES = find src -name '*.so' -delete

setup: $(VENV)/.built

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml setup.py $(CYTHON) | $(BIN)/python
	$(REMOVE_MODULES)
	$(if $(filter pyproject.toml,$?),$(INSTALL) ".[dev]",$(REBUILD))
	touch $@ $(VENV)/.core

# wheelcron alone, without its extras or the tools for developing it.
$(VENV)/.core: pyproject.toml setup.py $(CYTHON) | $(BIN)/python
	$(REMOVE_MODULES)
	$(INSTALL) .
	touch $@

demo: $(VENV)/.core
	$(BIN)/python examples/demo.py

test: setup
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadgroup

# DURATION=60 and ENTRIES=100000 make it smaller.
soak: setup
	PYTHONPATH=tests $(BIN)/python tests/stress/soak.py --seconds $(or $(DURATION),600) \
		--entries $(or $(ENTRIES),1000000)

# Ten million occurrences. DURATION and ENTRIES work here too, and SEED repeats an order of faults.
chaos: setup
	PYTHONPATH=tests $(BIN)/python tests/store/postgres/chaos.py --seconds $(or $(DURATION),300) \
		--entries $(or $(ENTRIES),34000) $(if $(SEED),--seed $(SEED))

# The suite on an AddressSanitizer and UBSan build, kept apart from the usual one. It needs GCC on
# Linux. Reports go to files, since a test may hide what a process prints. GCC's UBSan cannot write
# there, so it traps, and undefined behaviour shows as ILL. TESTS=tests/engine picks tests.
SANITIZED := $(CURDIR)/build/sanitize
sanitize: setup
	rm -rf $(SANITIZED)/lib $(SANITIZED)/report.*
	CFLAGS="-O1 -g -fsanitize=address,undefined -fsanitize-undefined-trap-on-error -fno-wrapv" \
		$(BIN)/python setup.py --quiet build --build-base $(SANITIZED) --build-lib $(SANITIZED)/lib
	PYTHONPATH=$(SANITIZED)/lib PYTHONMALLOC=malloc LD_PRELOAD=$$($(CC) -print-file-name=libasan.so) \
		ASAN_OPTIONS=detect_leaks=0:handle_segv=0:handle_sigill=1:quarantine_size_mb=8:log_path=$(SANITIZED)/report \
		$(BIN)/python -m pytest $(or $(TESTS),--ignore tests/packaging); \
		status=$$?; ! cat $(SANITIZED)/report.* 2>/dev/null && exit $$status

lint: ruff cython-lint types stubs layers

ruff: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# FILES picks files, here and for stubs. cython-lint looks for pycodestyle on the PATH.
cython-lint: setup
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(or $(FILES),$(CYTHON))

types: setup
	$(BIN)/mypy --strict

# Compares each compiled module with its stub, which may leave out what only Cython uses.
stubs: setup
	$(BIN)/python -m mypy.stubtest --concise --ignore-missing-stub --ignore-disjoint-bases \
		$(subst /,.,$(patsubst src/%.pyi,%,$(or $(FILES),$(shell find src -name '*.pyi'))))

layers: setup
	$(BIN)/python .ci/layers.py

format: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Only the full benchmarks need these peers. Without them, `smoke` skips their rows.
$(VENV)/.peers: pyproject.toml | $(VENV)/.built
	$(INSTALL) ".[bench]"
	touch $@

# ONLY=burst picks benchmarks by name. SCALE=0.01 shrinks them, and leaves the docs as they are.
bench: setup $(VENV)/.peers
	$(BIN)/python -m pytest benchmarks -k "$(ONLY)" --scale $(or $(SCALE),1) --publish \
		--benchmark-columns min,median,rounds

# Checks only that the benchmarks run. So small, they mostly wait, and several files run at once.
smoke: setup
	ls benchmarks/test_*.py | xargs -n 1 -P $(JOBS) sh -c \
		'output=$$($(BIN)/python -m pytest --quiet --scale 0.001 $$0 2>&1); \
		status=$$?; echo "$$0"; echo "$$output"; exit $$status'

# The manual as a site. A warning, such as a broken link, fails it, as does a stale reference.
docs: setup
	$(BIN)/python docs/write_reference.py --check
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs \
		--doctree-dir build/doctrees . build/site
	cp build/site/README.html build/site/index.html

reference: setup
	$(BIN)/python docs/write_reference.py

dist: setup
	$(BIN)/python -m build

clean:
	rm -rf $(VENV) build dist src/*.egg-info
	$(REMOVE_MODULES)
