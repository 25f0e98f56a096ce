# Each target sets up what it needs, in .venv. It takes Python 3.11 or later, g++ and make.
PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(wildcard collector/*/*.* collector/os/linux/* sampler/* src/gputime/*/*.cpp) CMakeLists.txt
CXX_SOURCES := $(shell find collector sampler src tests benchmarks examples \
	-name '*.c' -o -name '*.cpp' -o -name '*.hpp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test lint format wheels

demo: .venv/installed
	$(BIN)/gputime demo

test: .venv/installed-dev
	$(BIN)/pytest tests/gpu
	$(BIN)/pytest -n auto --dist loadgroup --ignore tests/gpu

# Linting takes Node too.
lint: .venv/installed-dev node_modules/installed
	npx tsc
	npx biome ci
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: .venv/installed-dev node_modules/installed
	npx biome check --write
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/clang-format -i $(CXX_SOURCES)

# An sdist and both wheels, in dist/. docs/contributing.md says where to get the two compilers.
OLD_GLIBC_CXX ?= x86_64-conda-linux-gnu-g++
WINDOWS_CXX ?= x86_64-w64-mingw32-g++-posix
wheels: .venv/installed-dev
	rm -rf dist
	CXX=$(OLD_GLIBC_CXX) $(BIN)/python -m build --quiet --no-isolation
	PATH=$(abspath $(BIN)):$$PATH auditwheel repair -w dist --only-plat \
		--plat manylinux_2_28_x86_64 dist/*-linux_x86_64.whl
	rm dist/*-linux_x86_64.whl
	$(BIN)/python -m build --quiet --no-isolation --wheel -C build-dir=build/windows \
		-C cmake.define.CMAKE_SYSTEM_NAME=Windows -C cmake.define.CMAKE_CXX_COMPILER=$(WINDOWS_CXX) \
		-C cmake.define.GPUTIME_FLAGS=-Werror
	$(BIN)/wheel tags --remove --platform-tag win_amd64 dist/*-linux_x86_64.whl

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
