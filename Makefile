# Every target sets up what it needs, given Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
CORE := $(VENV)/.core
# PyTorch is left out: which build is right depends on the machine, and the default one takes gigabytes.
LOCKED_EXTRAS := spark quality onnx redis avro lake sql
# Flink holds PyArrow at 16.1, so it has an environment of its own, where the core meets its oldest versions.
FLINK_VENV := $(VENV)-flink
FEAST_VENV := $(VENV)-feast
ON_OLDEST := tests/cases tests/offline/io/test_reading.py tests/offline/io/test_writing.py \
	tests/offline/samples/test_build.py tests/pipelines/intake
ON_SPARK := tests/cases tests/properties tests/offline/samples tests/offline/engines tests/consistency \
	tests/examples/test_ranklens_on_spark.py
MAKEFLAGS += --no-print-directory

.PHONY: install demo docs test test-flink test-install test-spark quick lint fuzz bench lock

install: $(INSTALLED)

demo: $(CORE)
	$(BIN)/skewless demo --out out/demo

docs: $(INSTALLED)
	$(BIN)/mkdocs build

test: $(INSTALLED) $(if $(ARGS),,test-flink)
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

test-flink: $(FLINK_VENV)/.installed
	$(FLINK_VENV)/bin/python -m pytest -n 2 --dist worksteal $(or $(ARGS),tests/flink $(ON_OLDEST))

test-install: $(INSTALLED)
	tests/installation/check.sh $(BIN)

# Too slow for CI: every case and property test on Spark as well.
test-spark: $(INSTALLED)
	SKEWLESS_TEST_SPARK=1 $(BIN)/python -m pytest $(or $(ARGS),$(ON_SPARK))

quick: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not slow" $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Atheris has wheels for Linux only, so it is no part of the lock file.
fuzz: $(INSTALLED)
	$(BIN)/uv pip install --quiet -p $(VENV) --group fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: $(INSTALLED) $(FLINK_VENV)/.installed $(FEAST_VENV)/.installed
	$(BIN)/python -m benchmarks $(ARGS)

# A plain list of versions: uv.lock would tie the project to the index that it was resolved against.
lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml $(LOCKED_EXTRAS:%=--extra %) --group dev -o requirements.lock
	$(BIN)/uv pip compile --quiet --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --extra all --group test -o requirements-flink.lock

$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/uv
	UV_COMPILE_BYTECODE=1 $(BIN)/uv pip install --quiet -p $(VENV) -r requirements.lock -e .
	@touch $@

$(FLINK_VENV)/.installed: pyproject.toml requirements-flink.lock | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(BIN)/python $(FLINK_VENV)
	UV_COMPILE_BYTECODE=1 $(BIN)/uv pip install --quiet -p $(FLINK_VENV) -r requirements-flink.lock -e .
	@touch $@

# Feast pins versions of its own, and only the benchmarks need it.
$(FEAST_VENV)/.installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing -p $(BIN)/python $(FEAST_VENV)
	UV_COMPILE_BYTECODE=1 $(BIN)/uv pip install --quiet -p $(FEAST_VENV) 'feast[duckdb,redis]==0.68.0'
	@touch $@

# The demo needs none of the extras and test tools, which are most of the download.
$(CORE): pyproject.toml requirements.lock | $(BIN)/uv
	UV_COMPILE_BYTECODE=1 $(BIN)/uv pip install --quiet -p $(VENV) -c requirements.lock -e .
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Skewless needs Python 3.11 or later; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
