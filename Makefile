# Short names for the usual CMake commands.
JOBS ?= $(shell nproc)
BUILD = cmake --build $(1) --parallel $(JOBS)
CTEST = ctest --test-dir $(1) --parallel $(JOBS) --output-on-failure --no-tests=error
MAKEFLAGS += --no-print-directory

# The compute capabilities of this machine's GPUs, such as "90", or nothing.
GPUS := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | \
                grep -E '^[0-9]+\.[0-9]$$' | tr -d . | sort -u)
# A first build compiles CUDA only for a GPU that is present. A later one keeps what it has.
FIRST_FLAGS = $(if $(GPUS),-DSOLKERN_GPUS='$(GPUS)',-DSOLKERN_CUDA=OFF)
SIMULATOR_FLAGS = -DSOLKERN_CUDA=ON -DSOLKERN_SIMULATOR=ON -DSOLKERN_GPUS='80 90 100 $(GPUS)'
SOURCES = git ls-files -co --exclude-standard '*.cc' '*.h' '*.cu' '*.cuh' '*.inc'
VENV = build/venv
TEST_FLAGS = -DSOLKERN_BUILD_TESTS=ON $(SIMULATOR_FLAGS) -DSOLKERN_PYTHON=ON \
             -DPython_EXECUTABLE='$(CURDIR)/$(VENV)/bin/python'
# The bundle's wheel uses the stable ABI of Python 3.12, so that or a later one must build it.
WHEEL_PYTHON ?= python3.12

.PHONY: all bench sim test test-slow test-sanitize test-neon gpu-bundle lint format clean

all:
	cmake -S . -B build $(if $(wildcard build/CMakeCache.txt),,$(FIRST_FLAGS)) $(CMAKE_FLAGS)
	$(call BUILD,build) --target solkern solkern_command

bench: all
	build/solkern bench

sim:
	cmake -S . -B build $(SIMULATOR_FLAGS) $(CMAKE_FLAGS)
	$(call BUILD,build) --target solkern-sim

$(VENV)/ready: requirements-dev.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet uv
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/bin/python --requirement $<
	touch $@

test: $(VENV)/ready
	cmake -S . -B build $(TEST_FLAGS) $(CMAKE_FLAGS)
	$(call BUILD,build)
	$(call CTEST,build) --label-exclude slow
	PYTHONPATH='$(CURDIR)/build/python' $(VENV)/bin/pytest

test-slow: test
	$(call CTEST,build) --label-regex slow --no-tests=ignore
	build/solkern check --all
	tests/installed_wheel $(VENV)/bin/uv

test-sanitize:
	cmake -S . -B build-sanitize -DSOLKERN_BUILD_TESTS=ON -DSOLKERN_SANITIZE=address,undefined \
	    -DCMAKE_CXX_FLAGS_RELEASE='-O1 -g1' -DSOLKERN_DEPENDENCY_DIR='$(CURDIR)/build/dependencies' \
	    -DSOLKERN_CUDA=OFF $(CMAKE_FLAGS)
	$(call BUILD,build-sanitize) --target solkern_tests
	$(call CTEST,build-sanitize)

test-neon:
	cmake -S . -B build-neon --toolchain cmake/aarch64-linux-gnu.cmake -DSOLKERN_BUILD_TESTS=ON \
	    -DSOLKERN_CUDA=OFF $(CMAKE_FLAGS)
	$(call BUILD,build-neon) --target solkern_tests
	$(call CTEST,build-neon) --tests-regex /neon

# The wheel's build tools are kept, so that a later bundle compiles only what has changed.
build/wheel-venv/ready:
	$(WHEEL_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet nanobind scikit-build-core
	touch $@

gpu-bundle: build/wheel-venv/ready
	rm -rf build-gpu/wheels
	$(<D)/bin/pip wheel . --no-deps --no-build-isolation --wheel-dir build-gpu/wheels \
	    -Cbuild-dir=build-gpu -Ccmake.define.SOLKERN_BUILD_TESTS=ON \
	    -Cbuild.targets='_core;solkern_tests'
	$(<D)/bin/pip download --quiet --no-deps --dest build-gpu/wheels fla-core einops
	tools/gpu_bundle/assemble build-gpu/solkern build-gpu/tests/solkern_tests build/gpu-bundle \
	    build-gpu/wheels/*.whl

lint: $(VENV)/ready
	cmake -S . -B build $(TEST_FLAGS) $(CMAKE_FLAGS)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(SOURCES) | xargs clang-format --dry-run --Werror
	JOBS=$(JOBS) $(VENV)/bin/python tools/tidy.py build

format: $(VENV)/ready
	$(VENV)/bin/ruff format
	$(SOURCES) | xargs clang-format -i

clean:
	rm -rf build build-*
