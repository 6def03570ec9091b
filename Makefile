# The Python of .python-version where the machine has it, and otherwise python3.
PREFERRED_PYTHON := python$(shell cat .python-version)
PYTHON ?= $(shell $(PREFERRED_PYTHON) -c '' 2>/dev/null && echo $(PREFERRED_PYTHON) || echo python3)
BIN := .venv/bin
# Exits with 0 if the interpreter is at least the version of .python-version.
VERSION_CHECK := -c 'import sys; sys.exit(sys.version_info < ($(shell tr . , < .python-version)))'

.PHONY: install demo test lint soak models papers bench gpu check-python

install: .venv/extra-train

# The recipe leaves a usable .venv untouched, so nothing that depends on it is installed again.
.venv/pyvenv.cfg: check-python
	@$(BIN)/python $(VERSION_CHECK) 2>/dev/null || { \
		$(PYTHON) $(VERSION_CHECK) || { \
			echo "monitor needs Python $$(cat .python-version) or later; PYTHON=$(PYTHON) is $$($(PYTHON) -V 2>&1)." \
				"Install it, or run make PYTHON=PATH." >&2; \
			exit 2; \
		}; \
		echo "Creating .venv with $$($(PYTHON) -V)"; \
		$(PYTHON) -m venv --clear .venv; \
	}

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/extra-%: .venv/installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

demo: .venv/installed
	$(BIN)/monitor demo

lint: .venv/extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	tests/install-programs.sh
	$(BIN)/monitor models fetch
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# 100,000 posts under 200 random faults (docs/promises.md).
soak: .venv/extra-dev
	tests/install-programs.sh
	$(BIN)/python tests/soak.py

# make models DATA=folder: train the shipped models again, or resume doing so (docs/training.md).
models: install
	@test -d "$(DATA)" || { echo "Name the folder of data sets: make models DATA=folder" >&2; exit 2; }
	for language in en zh; do \
		test -d build/models/$$language || \
			$(BIN)/monitor models train --lang $$language --data "$(DATA)" --output build/models/$$language || exit; \
	done
	cp -R build/models/en build/models/zh monitor/models/shipped
	rm -r build/models

# make papers DATA=folder: the published architectures beside baselines (docs/architectures.md).
papers: install
	@test -d "$(DATA)" || { echo "Name the folder of data sets: make papers DATA=folder" >&2; exit 2; }
	$(BIN)/python -m benchmarks.papers "$(DATA)" build/papers $(ONLY)

# make bench POSTS=folder [ONLY=name]: every figure of docs/performance.md.
bench: .venv/extra-bench
	@test -d "$(POSTS)" || { echo "Name a folder of posts: make bench POSTS=folder" >&2; exit 2; }
	tests/install-programs.sh
	$(BIN)/python -m benchmarks "$(POSTS)" $(ONLY)

# make gpu POSTS=folder: the tests and the benchmark that need a GPU, and torch's CUDA build.
gpu: .venv/extra-dev .venv/extra-bench
	@test -d "$(POSTS)" || { echo "Name a folder of posts: make gpu POSTS=folder" >&2; exit 2; }
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch sees no GPU.')"
	tests/install-programs.sh
	$(BIN)/pytest tests/gpu
	$(BIN)/python -m benchmarks.scoring "$(POSTS)" cuda
