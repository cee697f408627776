# Each target makes .venv and installs what it needs, at the versions in constraints.txt.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: train test benchmark

train: .venv/has-core
	$(BIN)/python train.py $(ARGS)

test: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

benchmark: .venv/has-test .venv-peers/has-benchmark
	.venv-peers/bin/python benchmarks/gpu.py --pytest-python $(BIN)/python $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# Box2D is built from source, and its build does not declare that it needs SWIG.
.venv/has-test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) setuptools swig
	PATH="$(CURDIR)/$(BIN):$$PATH" $(INSTALL) --no-build-isolation box2d-py
	$(INSTALL) --editable ".[test]"
	touch $@

# Tianshou needs older versions of filelock and pandas than the tested ones, so the peers have their own venv.
.venv-peers/has-benchmark: pyproject.toml benchmarks/constraints.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --constraint benchmarks/constraints.txt --editable ".[benchmark]"
	touch $@
