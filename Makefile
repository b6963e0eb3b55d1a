# Every target sets up what it needs in a virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
BUILD := build/release
PIP := $(BIN)/python -m pip install --quiet
export PATH := $(BIN):$(PATH)
export ORT_DISABLE_TELEMETRY := 1

# DEVICES is cpu, opencl, sycl, cuda, or all for OpenCL and SYCL. Each driver that it names is
# installed, and must work. With no NVIDIA GPU, cuda is a stand-in that runs its kernels on the host.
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
STAND_IN := build/cuda-stand-in
ifneq ($(filter cuda,$(DRIVERS)),)
ifeq ($(shell nvidia-smi -L 2>/dev/null | grep ^GPU),)
$(info There is no NVIDIA GPU, so CUDA is tested on the stand-in.)
CUDA := $(STAND_IN)/libcuda.so.1
export LD_LIBRARY_PATH := $(abspath $(STAND_IN))$(addprefix :,$(LD_LIBRARY_PATH))
else
CUDA := $(VENV)/.cuda
endif
endif
COMMA := ,
export OPKILN_TEST_DEVICES := cpu$(subst $() ,,$(addprefix $(COMMA),$(DRIVERS)))

PYTEST := -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal
CPP_FILES = $(shell find cpp tests benchmarks -name '*.cc' -o -name '*.c' -o -name '*.h' -o -name '*.inc')

.PHONY: demo install test test-long test-asan test-arm test-avx512 test-oldest test-newest test-free-threaded wheels
.PHONY: sanitize sanitize-address sanitize-thread asan-module lint format bench peers opencl sycl cuda clean
.PHONY: check-gpu-compilers check-gpu-builds check-mesa docs site

demo: install $(VENV)/.demo
	$(BIN)/python examples/demo.py

install: $(VENV)/.dev $(DRIVERS)
	$(PIP) --no-build-isolation --no-deps -Cbuild-dir=$(BUILD) -Ccmake.define.OPKILN_TESTS=ON .

test: install
	$(BIN)/cmake --build $(BUILD) --target opkiln_tests
	$(BUILD)/opkiln_tests --gtest_brief=1
	$(BIN)/python $(PYTEST)

# Each part that passes leaves a stamp, so an interrupted run goes on where it stopped. A change to
# the code or the tests outdates all the stamps.
PACKAGED := $(shell find cpp python third_party -type f -not -name '*.pyc') CMakeLists.txt pyproject.toml
TESTED := $(PACKAGED) $(shell find tests benchmarks examples tools -type f -not -name '*.pyc') Makefile
SUITES := $(notdir $(patsubst %/,%,$(sort $(dir $(wildcard tests/python/*/test_*.py)))))
LONG_PARTS := $(addprefix test-long-,$(SUITES)) sanitize-address test-asan sanitize-thread test-arm \
	test-avx512 test-oldest test-newest test-free-threaded check-gpu-builds check-mesa
PASSED := build/passed/$(OPKILN_TEST_DEVICES)

test-long: $(addprefix $(PASSED)/,$(LONG_PARTS))

$(PASSED)/%: $(TESTED)
	mkdir -p $(@D) && touch $@.started
	$(MAKE) $*
	mv $@.started $@

$(addprefix test-long-,$(SUITES)): test-long-%: install peers
	HYPOTHESIS_PROFILE=long $(BIN)/python $(PYTEST) -m "" tests/python/$* $(ARGS)

sanitize: sanitize-address sanitize-thread

# The builds below are for the CPU alone, whatever DEVICES says.
CPU_ONLY := OPKILN_ICPX= OPKILN_TEST_DEVICES=cpu
# $(call gtests,FOLDER,CMAKE_OPTIONS) builds the C++ tests without the module.
gtests = $(BIN)/cmake -S . -B $1 -G Ninja --log-level=WARNING -DOPKILN_PYTHON=OFF -DOPKILN_TESTS=ON $2 \
	&& $(BIN)/cmake --build $1 --target opkiln_tests

ASAN := build/address-undefined
asan-module: $(VENV)/.dev
	$(CPU_ONLY) $(PIP) --no-build-isolation --no-deps --upgrade --target $(ASAN)/site -Cbuild-dir=$(ASAN) \
		-Ccmake.build-type=None -Ccmake.define.CMAKE_CXX_FLAGS=-O1 -Ccmake.define.OPKILN_PYTHON=ON \
		-Ccmake.define.OPKILN_TESTS=ON -Ccmake.define.OPKILN_SANITIZE=address,undefined .

sanitize-address: asan-module
	$(BIN)/cmake --build $(ASAN) --target opkiln_tests
	setarch -R $(ASAN)/opkiln_tests --gtest_brief=1

# ThreadSanitizer cannot start with the address randomisation of newer kernels, hence setarch.
sanitize-thread: $(VENV)/.dev
	$(call gtests,build/thread,-DCMAKE_CXX_FLAGS=-O1 -DOPKILN_SANITIZE=thread)
	setarch -R build/thread/opkiln_tests --gtest_brief=1

BRIEF := $(CPU_ONLY) HYPOTHESIS_PROFILE=brief

# Python is not built with ASan, so the runtime is preloaded, with the library whose `throw` it
# wraps. Python frees little at exit, so leaks are left to gtest and the tests of memory.
test-asan: asan-module
	$(BRIEF) PYTHONPATH=$(abspath $(ASAN))/site PYTHONMALLOC=malloc OPKILN_TEST_MUTATIONS=30000 \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0 \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		setarch -R $(BIN)/python $(PYTEST) --capture=sys -m 'not long and not no_asan' $(ARGS)

# qemu cannot fork a process that has threads, nor start the child of a death test.
test-arm: $(VENV)/.dev
	$(call apt_install,g++-aarch64-linux-gnu qemu-user)
	$(call gtests,build/arm,-DCMAKE_CXX_FLAGS=-O1 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
		-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64)
	qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu build/arm/opkiln_tests --gtest_brief=1 \
		--gtest_filter='-*Fork*:GuardedBuffer.TouchesAnInaccessiblePage'
	qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu build/arm/opkiln_tests --gtest_brief=1 \
		--gtest_filter='IntegerConv.*:BFloat16Conv.*'  # With the dot product instructions.

# qemu lacks AVX-512. Bochs has it, with VNNI and bfloat16. Debian's build of it needs a display.
BOCHS := build/bochs

test-avx512: install $(BOCHS)/source/bochs
	$(BIN)/cmake --build $(BUILD) --target opkiln_tests
	tests/on_bochs.sh $(BOCHS) $(BUILD)/opkiln_tests --gtest_brief=1 $(ARGS)

$(BOCHS)/source/bochs:
	SOURCE=bochs tests/unpack_debian.sh $(BOCHS) trixie bochsbios vgabios busybox-static \
		linux-image-cloud-amd64 isolinux syslinux-common xorriso
	cd $(@D) && ./configure --quiet --with-nogui --enable-x86-64 --enable-avx --enable-evex --enable-pci \
		--enable-all-optimizations --disable-docbook --disable-stats CXXFLAGS='-O2 -w'
	$(MAKE) --silent -C $(@D) -j$$(nproc) bochs

# What can be checked of GPUs without one: their makers' compilers, and Mesa's OpenCL.
GPU_TOOLS := build/gpu-compilers
GPU_TESTS := tests/gpu_compilers

check-gpu-compilers: check-gpu-builds check-mesa

check-gpu-builds: install $(GPU_TOOLS)/nvidia/versions $(GPU_TOOLS)/amd/run $(GPU_TOOLS)/intel/run
	$(BIN)/python $(PYTEST) $(GPU_TESTS) $(ARGS)

# docs/development.md says why these are left out.
NOT_ON_MESA := (within_4_ulp and gelu-) or test_memory_is_linear
MESA_TESTS ?= tests/python/ops tests/python/devices/test_device_kernels.py

check-mesa: install $(GPU_TOOLS)/mesa/run
	$(GPU_TESTS)/on_mesa.sh $(GPU_TOOLS)/mesa $(BIN)/python -m pytest -q $(GPU_TESTS)/mesa_scratch.py
	HYPOTHESIS_PROFILE=brief $(GPU_TESTS)/on_mesa.sh $(GPU_TOOLS)/mesa $(BIN)/python $(PYTEST) \
		-k 'opencl:0 and not ($(NOT_ON_MESA))' $(MESA_TESTS) $(ARGS)

$(GPU_TOOLS)/nvidia/versions: requirements-gpu-compilers.txt requirements-cuda.txt | $(BIN)/python
	rm -rf $(@D)
	$(PIP) --target $(@D) -r $< && cat $^ >$@

$(GPU_TOOLS)/amd/run: DEBIAN := bookworm clang-15 rocm-device-libs
$(GPU_TOOLS)/intel/run: DEBIAN := sid intel-ocloc libigc2 libigdfcl2
$(GPU_TOOLS)/mesa/run: DEBIAN := trixie mesa-opencl-icd
$(GPU_TOOLS)/%/run:
	tests/unpack_debian.sh $(@D) $(DEBIAN)

# The ends of the range that pyproject.toml claims.
OLDEST := 3.10
NEWEST := 3.15
FREE := 3.14t

wheels: dist/$(OLDEST) dist/$(NEWEST)

build/python-$(OLDEST)/bin/python build/python-$(NEWEST)/bin/python: build/python-%/bin/python:
	micromamba create --quiet --yes --prefix $(abspath build/python-$*) --channel conda-forge python=$* pip

build/python-$(FREE)/bin/python:
	micromamba create --quiet --yes --prefix $(abspath build/python-$(FREE)) --channel conda-forge \
		python-freethreading=$(FREE:t=) pip

dist/sdist: $(PACKAGED) | $(VENV)/.dev $(VENV)/.peers
	rm -rf $@ build/sdist && mkdir -p build/sdist
	$(BIN)/python -m build --sdist --no-isolation --outdir $@ . >/dev/null
	tar --touch -xf $@/*.tar.gz --strip-components=1 -C build/sdist

# Each wheel is built from the sdist in isolation, as a user's pip would, and repaired. The paths
# stay the same, so that ccache compiles the library once for all.
dist/$(OLDEST) dist/$(NEWEST) dist/$(FREE): dist/%: dist/sdist | build/python-%/bin/python
	$(call apt_install,ccache)
	rm -rf $@ build/wheel/raw
	$(CPU_ONLY) CCACHE_DIR=$(abspath build/ccache) CMAKE_CXX_COMPILER_LAUNCHER=ccache \
		build/python-$*/bin/python -m pip wheel --quiet --no-deps --wheel-dir build/wheel/raw \
		-Cbuild-dir=$(abspath build/wheel) ./build/sdist
	$(BIN)/auditwheel repair --wheel-dir $@ build/wheel/raw/*.whl

# $(call test_wheel,PYTHON_VERSION,NUMPY) runs the suite on that Python's wheel.
define test_wheel
	build/python-$1/bin/python -m pip install --quiet --upgrade '$2' -r requirements-test.txt
	build/python-$1/bin/python -m pip install --quiet --no-deps --force-reinstall dist/$1/*.whl
	$(BRIEF) build/python-$1/bin/python $(PYTEST) $(ARGS)
endef

test-oldest: dist/$(OLDEST)
	$(call test_wheel,$(OLDEST),numpy==2.0.0)

test-newest: dist/$(NEWEST)
	$(call test_wheel,$(NEWEST),numpy)

test-free-threaded: dist/$(FREE)
	$(call test_wheel,$(FREE),numpy)

lint: install site $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	$(BIN)/python .ci/tidy.py $(BUILD)

docs: install
	$(BIN)/python -m tools.manual
	$(MAKE) site

# The pages keep the repository's layout, so that one link serves the site and a git host.
site: $(VENV)/.docs
	rm -rf build/manual && mkdir -p build/manual
	cp -r README.md LICENSE NOTICE docs examples build/manual
	$(BIN)/zensical build --strict --clean

format: $(VENV)/.lint
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	$(BIN)/clang-format -i $(CPP_FILES)

bench: install peers
	$(BIN)/python -m benchmarks $(ARGS)

peers: $(VENV)/.peers

AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
apt_install = dpkg -s $1 >/dev/null 2>&1 || \
	{ $(AS_ROOT) apt-get -qq update && $(AS_ROOT) apt-get -qq -y install $1; }

opencl:
	$(call apt_install,pocl-opencl-icd ocl-icd-libopencl1 oclgrind opencl-c-headers)

sycl: $(OPKILN_ICPX) $(VENV)/.sycl

cuda: $(CUDA)

$(STAND_IN)/libcuda.so.1: $(wildcard tests/cuda/*) cpp/backends/cuda/api.h
	CXX=$(CXX) tests/cuda/build.sh $(STAND_IN)

%/bin/icpx:
	micromamba create --quiet --yes --prefix $* --channel conda-forge dpcpp_impl_linux-64=2025.3.2

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.cuda $(VENV)/.demo $(VENV)/.dev $(VENV)/.docs $(VENV)/.lint $(VENV)/.sycl: $(VENV)/.%: requirements-%.txt | $(BIN)/python
	$(PIP) -r $< && touch $@

$(VENV)/.dev: requirements-test.txt

$(VENV)/.peers: requirements-long.txt benchmarks/requirements.txt benchmarks/requirements-no-deps.txt \
		examples/requirements.txt | $(BIN)/python
	$(PIP) -r $< && $(PIP) --no-deps -r benchmarks/requirements-no-deps.txt && touch $@

clean:
	rm -rf build dist .cache $(VENV)
