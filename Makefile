# Every target sets up what it needs. `make help` lists them.
PYTHON ?= python3
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
SETUP ?= yes
FUZZ_SECONDS ?= 1200
TESTS ?=

VENV := .venv
NEWEST := .venv-newest
WITH_BUILD := PYTHONPATH=$(CURDIR)/build/python
CXX_FILES = $(shell find include src tests benchmarks -name '*.cc' -o -name '*.h' -o -name '*.hpp')
# $(call install,extra Debian packages)
install = $(if $(filter yes,$(SETUP)),scripts/setup.sh $(1))

.PHONY: help setup package build aarch64 demo test test-newest-jax test-examples test-triton test-wheel test-large \
        test-aarch64 test-full sanitize sanitize-short fuzz lint format wheel benchmark clean

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 18

setup: ## Install the system packages, after which `pip install .` works
	@$(call install)

# Each stamp stands for one of the dependency groups in pyproject.toml.
$(VENV)/%.stamp: pyproject.toml | setup
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet 'pip>=25.1'
	$(VENV)/bin/pip install --quiet --group $*
	touch $@

build/build.ninja: | setup
	cmake -B build -G Ninja $(CMAKE_FLAGS)

package: build/build.ninja ## Build the Python package and the command in build/python
	ninja -C build -j $(JOBS) treadle_package

build: build/build.ninja ## Build those and the C++ tests
	ninja -C build -j $(JOBS)

aarch64: package ## Add the runtime that libraries exported for AArch64 need to the package
	@$(call install,libstdc++-12-dev-arm64-cross)
	cmake -B build-aarch64 -G Ninja --toolchain cmake/AArch64.cmake $(CMAKE_FLAGS)
	ninja -C build-aarch64 -j $(JOBS)
	cp build-aarch64/python/treadle/treadle-export-aarch64.o build/python/treadle

demo: package $(VENV)/jax.stamp ## Run a JAX program on Treadle and on XLA
	$(WITH_BUILD) $(VENV)/bin/python examples/demo.py

test: build $(VENV)/test.stamp ## Run the C++ and Python tests
	ctest --test-dir build --output-on-failure -j $(JOBS)
	$(WITH_BUILD) $(VENV)/bin/python -m pytest -q

test-newest-jax: package ## Run the Python tests, or those in TESTS, with the newest JAX
	scripts/newest_jax_env.sh $(NEWEST)
	$(WITH_BUILD) $(NEWEST)/bin/python -m pytest -q $(TESTS)

test-examples: package $(VENV)/examples.stamp ## Compare the examples that use other libraries with XLA
	$(WITH_BUILD) $(VENV)/bin/python -m pytest -q examples

test-triton: package $(VENV)/triton.stamp ## Install Triton, and run the tests that need it; `make test` then has them too
	$(WITH_BUILD) $(VENV)/bin/python -m pytest -q tests/python/test_triton.py tests/python/test_docs.py -k "triton or kernels"

test-wheel: wheel ## Install the wheel in a new environment and use it
	PYTHON=$(PYTHON) scripts/check_wheel.sh dist/treadle-*.whl

test-large: package $(VENV)/test.stamp ## Run the tests that need several gigabytes, minutes or a browser
	@$(call install,chromium)
	TREADLE_LARGE_TESTS=1 $(WITH_BUILD) $(VENV)/bin/python -m pytest -q tests/python/test_scale.py \
	    tests/python/test_reliability.py tests/python/test_reports.py

test-aarch64: aarch64 $(VENV)/test.stamp ## Check libraries exported for AArch64 under qemu-user
	@$(call install,qemu-user)
	$(WITH_BUILD) $(VENV)/bin/python -m pytest -q tests/aarch64

test-full: test test-aarch64 test-large test-wheel test-newest-jax test-examples test-triton ## Run all of the tests above

# $(call sanitized,folder,sanitizer,targets,extra CMake flags)
define sanitized
@$(call install,libclang-rt-22-dev)
cmake -B $(1) -G Ninja $(CMAKE_FLAGS) -DTREADLE_SANITIZER=$(2) $(4)
ninja -C $(1) -j $(JOBS) $(3)
endef

sanitize: ## Run all C++ tests under ThreadSanitizer, then under the address and undefined-behaviour sanitizers
	$(call sanitized,build-tsan,thread,tests/all)
	TREADLE_TEST_ROUNDS=50 TREADLE_TEST_PROGRAMS=40 ctest --test-dir build-tsan --output-on-failure -j $(JOBS)
	$(call sanitized,build-asan,address,tests/all)
	TREADLE_TEST_ROUNDS=50 TREADLE_TEST_FENCES=1 ctest --test-dir build-asan --output-on-failure -j $(JOBS)

sanitize-short: package ## Run the concurrency test under ThreadSanitizer, rebuilding only the code that has threads
	$(call sanitized,build-tsan-short,thread,concurrency_test,-DTREADLE_PLAIN_BUILD=$(CURDIR)/build)
	ctest --test-dir build-tsan-short --output-on-failure -R concurrency

fuzz: package $(VENV)/jax.stamp ## Fuzz each reader for FUZZ_SECONDS
	$(call sanitized,build-asan,address,reader_fuzzer)
	$(WITH_BUILD) $(VENV)/bin/python scripts/fuzz.py build-asan --seconds $(FUZZ_SECONDS)

# clang-tidy reads the build's precompiled headers.
lint: build $(VENV)/lint.stamp ## Check formatting, and run clang-tidy, ruff and mypy
	@$(call install,clang-format-22 clang-tidy-22)
	@clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check --quiet
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	@printf '%s\n' $(filter %.cc,$(CXX_FILES)) | xargs -P $(JOBS) -n 4 clang-tidy-22 -p build --quiet

format: $(VENV)/lint.stamp ## Format all code
	@$(call install,clang-format-22)
	@clang-format-22 -i $(CXX_FILES)
	$(VENV)/bin/ruff format

# auditwheel finds the oldest manylinux tag that is true. MPI is optional, and stays the system's.
wheel: package $(VENV)/wheel.stamp ## Build dist/treadle-*.whl from the objects in build/
	rm -rf dist
	$(VENV)/bin/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist/untagged . \
	    -C build-dir=build -C cmake.define.TREADLE_TESTS=true
	PATH=$(CURDIR)/$(VENV)/bin:$$PATH auditwheel repair --exclude 'libmpi*' --wheel-dir dist dist/untagged/*.whl
	rm -r dist/untagged

benchmark: package $(VENV)/jax.stamp ## Compare compile time, run time and memory with XLA
	$(WITH_BUILD) $(VENV)/bin/python benchmarks/compare.py --rounds 3

clean: ## Remove everything that make has made in this folder
	rm -rf build build-aarch64 build-tsan build-tsan-short build-asan dist $(VENV) $(NEWEST)
