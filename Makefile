# Every target sets up what it needs in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
BUILD := build/release
PIP := $(BIN)/python -m pip install --quiet
export PATH := $(BIN):$(PATH)
export ORT_DISABLE_TELEMETRY := 1

CPP_FILES = $(shell find cpp tests/cpp -name '*.cc' -o -name '*.h')

.PHONY: demo install test test-long sanitize lint format bench peers clean

demo: install
	$(BIN)/python examples/demo.py

install: $(VENV)/.dev
	$(PIP) --no-build-isolation --no-deps -Cbuild-dir=$(BUILD) -Ccmake.define.OPKILN_TESTS=ON .

test: install
	$(BIN)/cmake --build $(BUILD) --target opkiln_tests
	$(BUILD)/opkiln_tests --gtest_brief=1
	$(BIN)/python -m pytest -q

test-long: install peers sanitize
	HYPOTHESIS_PROFILE=long $(BIN)/python -m pytest -q -m ""

sanitize: sanitize-address,undefined sanitize-thread

# ThreadSanitizer cannot start with the address randomisation of newer kernels, hence setarch.
# With it, gcc 12 crashes in its scalar replacement pass.
sanitize-%: $(VENV)/.dev
	$(BIN)/cmake -S . -B build/$(subst $(COMMA),-,$*) -G Ninja -DCMAKE_CXX_FLAGS='-O1 -fno-tree-sra' \
		-DOPKILN_PYTHON=OFF -DOPKILN_TESTS=ON -DOPKILN_SANITIZE=$* --log-level=WARNING
	$(BIN)/cmake --build build/$(subst $(COMMA),-,$*) --target opkiln_tests
	setarch -R build/$(subst $(COMMA),-,$*)/opkiln_tests --gtest_brief=1
COMMA := ,

lint: install $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	$(BIN)/python .ci/tidy.py $(BUILD)

format: $(VENV)/.lint
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(CPP_FILES)

bench: install peers
	$(BIN)/python -m benchmarks $(ARGS)

peers: $(VENV)/.peers

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.dev: requirements-dev.txt | $(BIN)/python
	$(PIP) -r $< && touch $@

$(VENV)/.lint: requirements-lint.txt | $(BIN)/python
	$(PIP) -r $< && touch $@

$(VENV)/.peers: requirements-long.txt benchmarks/requirements.txt examples/requirements.txt | $(BIN)/python
	$(PIP) -r $< && touch $@

clean:
	rm -rf build dist $(VENV)
