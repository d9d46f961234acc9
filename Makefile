PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e

.PHONY: demo test lint wheel-check bench

demo: .venv/.has-library
	$(BIN)/gym-mdp compare GridWorld-v0

test: .venv/.has-dev
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel-check: .venv/.has-dev
	$(BIN)/python .ci/check_wheel.py

bench: .venv/.has-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.has-library: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@ .venv/.has-library
