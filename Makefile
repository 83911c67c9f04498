# Short names for the presets of CMakePresets.json.
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory
CONFIGURE = cmake --preset $(1) $(CMAKE_FLAGS)
BUILD = cmake --build --preset $(1) --parallel $(JOBS)
CTEST = ctest --preset $(1) --parallel $(JOBS)

SOURCES = git ls-files -co --exclude-standard '*.cc' '*.h' '*.cu' '*.cuh' '*.inc'
VENV = build/venv
# Without cached bytecode, each process that a test starts compiles torch again.
PYTEST = PYTHONPATH='$(CURDIR)/build/$(1)' PYTHONPYCACHEPREFIX='$(CURDIR)/build/pycache' \
         PYTHONDONTWRITEBYTECODE= $(VENV)/bin/pytest
# The bundle's wheel uses the stable ABI of Python 3.12, so that or a later one must build it.
WHEEL_PYTHON ?= python3.12

.PHONY: all bench sim test test-sim test-slow test-sanitize test-neon gpu-bundle lint format clean

all:
	$(call CONFIGURE,default)
	$(call BUILD,default)

bench: all
	build/solkern bench

$(VENV)/ready: requirements-dev.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet uv
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/bin/python --requirement $<
	touch $@

test: $(VENV)/ready
	$(call CONFIGURE,test)
	$(call BUILD,test)
	$(call CTEST,test)
	$(call PYTEST,python)

sim: $(VENV)/ready
	$(call CONFIGURE,sim)
	$(call BUILD,sim)

test-sim: $(VENV)/ready
	$(call CONFIGURE,sim)
	$(call BUILD,test-sim)
	$(call CTEST,test-sim)
	PTXSIM_ARCH=$${PTXSIM_ARCH:-sm_90a} $(call PYTEST,python-sim) \
	    $(addprefix tests/python/,test_functions.py test_modules.py test_runtime.py)

test-slow: test-sim
	$(call CTEST,slow)
	build/solkern check --all
	$(call PYTEST,python) -m slow
	tests/cmake/installed_wheel $(VENV)/bin/uv

test-sanitize test-neon: test-%:
	$(call CONFIGURE,$*)
	$(call BUILD,$*)
	$(call CTEST,$*)

# The wheel's build tools are kept, so that a later bundle compiles only what has changed.
build/wheel-venv/ready:
	$(WHEEL_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet nanobind scikit-build-core
	touch $@

gpu-bundle: build/wheel-venv/ready
	rm -rf build-gpu/wheels
	$(<D)/bin/pip wheel . --no-deps --no-build-isolation --wheel-dir build-gpu/wheels \
	    -Cbuild-dir=build-gpu -Ccmake.define.SOLKERN_BUILD_TESTS=ON -Ccmake.define.SOLKERN_GPUS=all \
	    -Cbuild.targets='_core;solkern_command;solkern_tests'
	$(<D)/bin/pip download --quiet --no-deps --dest build-gpu/wheels fla-core einops packaging
	tools/gpu_bundle/assemble build-gpu/solkern build-gpu/tests/solkern_tests build/gpu-bundle \
	    build-gpu/wheels/*.whl

lint: $(VENV)/ready
	$(call CONFIGURE,sim)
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
