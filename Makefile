# Each target sets up what it needs, in .venv. It takes Python 3.11 or later, g++ and make.
PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(wildcard collector/*) $(wildcard src/gputime/*/*.cpp) CMakeLists.txt
CXX_SOURCES := $(shell find collector src tests benchmarks examples \
	-name '*.c' -o -name '*.cpp' -o -name '*.hpp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test lint format

demo: .venv/installed
	$(BIN)/gputime demo

test: .venv/installed-dev
	$(BIN)/pytest tests/gpu
	$(BIN)/pytest -n auto --ignore tests/gpu

# Linting takes Node too.
lint: .venv/installed-dev node_modules/installed
	npx tsc
	npx biome ci
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: .venv/installed-dev node_modules/installed
	npx biome check --write
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(CXX_SOURCES)

node_modules/installed: package.json
	npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]' \
		--config-settings cmake.define.GPUTIME_FLAGS=-Werror
	touch $@ .venv/installed
