# Every target sets up what it needs, given Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
CORE := $(VENV)/.core
# PyTorch is left out: which build is right depends on the machine, and the default one takes gigabytes.
LOCKED_EXTRAS := spark quality onnx redis
MAKEFLAGS += --no-print-directory

.PHONY: install demo test quick lint bench lock

install: $(INSTALLED)

demo: $(CORE)
	$(BIN)/skewless demo --out out/demo

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

quick: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not slow" $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

# A plain list of versions: uv.lock would tie the project to the index that it was resolved against.
lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml $(LOCKED_EXTRAS:%=--extra %) --group dev -o requirements.lock

$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/uv
	UV_COMPILE_BYTECODE=1 $(BIN)/uv pip install --quiet -p $(VENV) -r requirements.lock -e .
	@touch $@

# The demo needs none of the extras and test tools, which are most of the download.
$(CORE): pyproject.toml requirements.lock | $(BIN)/uv
	UV_COMPILE_BYTECODE=1 $(BIN)/uv pip install --quiet -p $(VENV) -c requirements.lock -e .
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Skewless needs Python 3.11 or later; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
