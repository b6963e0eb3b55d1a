# Every target sets up what it needs in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
BUILD := build/release
PIP := $(BIN)/python -m pip install --quiet
export PATH := $(BIN):$(PATH)
export ORT_DISABLE_TELEMETRY := 1

# DEVICES is cpu, opencl, sycl or all. Each driver that it names is installed, and must work.
DEVICES ?= cpu
DRIVERS := $(filter-out cpu,$(subst all,sycl opencl,$(DEVICES)))
ifneq ($(filter sycl,$(DRIVERS)),)
ifeq ($(and $(filter x86_64,$(shell uname -m)),$(shell grep -m1 -o sse4_2 /proc/cpuinfo)),)
$(info DPC++ does not support this processor, so SYCL is neither built nor tested.)
DRIVERS := $(filter-out sycl,$(DRIVERS))
else
DPCPP ?= build/dpcpp
OPKILN_ICPX ?= $(abspath $(DPCPP))/bin/icpx
export OPKILN_ICPX
endif
endif
COMMA := ,
export OPKILN_TEST_DEVICES := cpu$(subst $() ,,$(addprefix $(COMMA),$(DRIVERS)))

CPP_FILES = $(shell find cpp tests -name '*.cc' -o -name '*.c' -o -name '*.h' -o -name '*.inc')

.PHONY: demo install test test-long sanitize lint format bench peers opencl sycl clean

demo: install
	$(BIN)/python examples/demo.py

install: $(VENV)/.dev $(DRIVERS)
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

OPENCL_PACKAGES := pocl-opencl-icd ocl-icd-libopencl1 oclgrind opencl-c-headers
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
opencl:
	dpkg -s $(OPENCL_PACKAGES) >/dev/null 2>&1 || \
		{ $(AS_ROOT) apt-get -qq update && $(AS_ROOT) apt-get -qq -y install $(OPENCL_PACKAGES); }

sycl: $(OPKILN_ICPX) $(VENV)/.sycl

%/bin/icpx:
	micromamba create --quiet --yes --prefix $* --channel conda-forge dpcpp_impl_linux-64=2025.3.2

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.dev $(VENV)/.lint $(VENV)/.sycl: $(VENV)/.%: requirements-%.txt | $(BIN)/python
	$(PIP) -r $< && touch $@

$(VENV)/.peers: requirements-long.txt benchmarks/requirements.txt examples/requirements.txt | $(BIN)/python
	$(PIP) -r $< && touch $@

clean:
	rm -rf build dist $(VENV)
