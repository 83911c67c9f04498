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

.PHONY: all bench sim test test-slow test-sanitize gpu-bundle lint format clean

all:
	cmake -S . -B build $(if $(wildcard build/CMakeCache.txt),,$(FIRST_FLAGS)) $(CMAKE_FLAGS)
	$(call BUILD,build) --target solkern solkern_command

bench: all
	build/solkern bench

sim:
	cmake -S . -B build $(SIMULATOR_FLAGS) $(CMAKE_FLAGS)
	$(call BUILD,build) --target solkern-sim

test:
	cmake -S . -B build -DSOLKERN_BUILD_TESTS=ON $(SIMULATOR_FLAGS) $(CMAKE_FLAGS)
	$(call BUILD,build)
	$(call CTEST,build) --label-exclude slow

test-slow: test
	$(call CTEST,build) --label-regex slow --no-tests=ignore
	build/solkern check --all

test-sanitize:
	cmake -S . -B build-sanitize -DSOLKERN_BUILD_TESTS=ON -DSOLKERN_SANITIZE=address,undefined \
	    -DCMAKE_CXX_FLAGS_RELEASE='-O1 -g1' -DSOLKERN_DEPENDENCY_DIR='$(CURDIR)/build/dependencies' \
	    -DSOLKERN_CUDA=OFF $(CMAKE_FLAGS)
	$(call BUILD,build-sanitize) --target solkern_tests
	$(call CTEST,build-sanitize)

gpu-bundle:
	cmake -S . -B build-gpu -DSOLKERN_BUILD_TESTS=ON \
	    -DSOLKERN_DEPENDENCY_DIR='$(CURDIR)/build/dependencies' $(CMAKE_FLAGS)
	$(call BUILD,build-gpu) --target solkern_tests
	tools/gpu_bundle/assemble build-gpu/solkern build-gpu/tests/solkern_tests build/gpu-bundle

lint:
	cmake -S . -B build -DSOLKERN_BUILD_TESTS=ON $(SIMULATOR_FLAGS) $(CMAKE_FLAGS)
	JOBS=$(JOBS) tools/lint build

format:
	git ls-files -co --exclude-standard '*.cc' '*.h' '*.cu' '*.cuh' | xargs clang-format -i

clean:
	rm -rf build build-*
