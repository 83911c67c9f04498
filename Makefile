# Short names for the usual CMake commands.
JOBS ?= $(shell nproc)
BUILD = cmake --build $(1) --parallel $(JOBS)
CTEST = ctest --test-dir $(1) --parallel $(JOBS) --output-on-failure --no-tests=error
MAKEFLAGS += --no-print-directory

.PHONY: all bench test test-slow test-sanitize lint format clean

all:
	cmake -S . -B build $(CMAKE_FLAGS)
	$(call BUILD,build) --target solkern solkern_command

bench: all
	build/solkern bench

test:
	cmake -S . -B build -DSOLKERN_BUILD_TESTS=ON $(CMAKE_FLAGS)
	$(call BUILD,build)
	$(call CTEST,build)

test-slow: test
	build/solkern check --all

test-sanitize:
	cmake -S . -B build-sanitize -DSOLKERN_BUILD_TESTS=ON -DSOLKERN_SANITIZE=address,undefined \
	    -DCMAKE_CXX_FLAGS_RELEASE='-O1 -g1' -DSOLKERN_DEPENDENCY_DIR='$(CURDIR)/build/dependencies' \
	    -DSOLKERN_CUDA=OFF $(CMAKE_FLAGS)
	$(call BUILD,build-sanitize) --target solkern_tests
	$(call CTEST,build-sanitize)

lint:
	cmake -S . -B build -DSOLKERN_BUILD_TESTS=ON $(CMAKE_FLAGS)
	JOBS=$(JOBS) tools/lint build

format:
	git ls-files -co --exclude-standard '*.cc' '*.h' '*.cu' '*.cuh' | xargs clang-format -i

clean:
	rm -rf build build-*
