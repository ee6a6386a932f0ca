# Each target sets up all that it needs, in .venv and build/.

PYTHON ?= python3

BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
export CMAKE_CXX_COMPILER_LAUNCHER ?= $(shell command -v ccache)

SOURCES = $(shell find benchmarks csrc examples tests -name '*.cpp' -o -name '*.mm' -o -name '*.[ch]')
CROSS_TOOLS = $(and $(shell command -v aarch64-linux-gnu-g++),$(shell command -v qemu-aarch64))

IS_MAC = $(filter Darwin,$(shell uname))
# Elsewhere, Metal's tests run against a stand-in, which needs Clang and GNUstep.
METAL_TESTS ?= $(if $(IS_MAC)$(wildcard /usr/include/GNUstep/Foundation),ON,OFF)
STAND_IN = $(if $(IS_MAC)$(filter OFF,$(METAL_TESTS)),,METAL_STAND_IN=build/native/tests/metal/libmetal_stand_in.so)

# $(call install,EXTRA,STRICT) builds alnico and installs it with one of its extras. A strict build
# has the C++ tests and treats warnings as errors.
install = $(BIN)/pip install --quiet --no-build-isolation ".[$(1)]" \
	--config-settings=build-dir=build/native \
	--config-settings=cmake.define.ALNICO_WERROR=$(2) \
	--config-settings=cmake.define.ALNICO_TESTS=$(2) \
	--config-settings=cmake.define.ALNICO_METAL_TESTS=$(if $(filter ON,$(2)),$(METAL_TESTS),OFF)

.PHONY: demo test bench install-for-tests lint test-native test-aarch64 test-macos test-models test-installs docs soak sanitize fuzz clean
.NOTPARALLEL:

demo: .venv/build-tools
	@echo "Building alnico. The first build takes a few minutes."
	$(call install,examples,OFF)
	$(BIN)/python examples/search.py

# It rewrites the chart and the CPU's tables in docs/performance.md, and prints the GPU's.
bench: .venv/build-tools
	$(call install,bench,OFF)
	$(BIN)/pip install --quiet --no-deps openvino # Its other requirement, besides NumPy, is telemetry.
	for name in models zoo scaling training recurrent eager embedding; do \
		$(BIN)/python benchmarks/$$name.py --publish || exit; done
	$(BIN)/python benchmarks/gpu.py

docs: install-for-tests
	$(BIN)/python docs/reference.py

# The cross builds use the core that is idle while pip installs.
test: .venv/zig
	$(MAKE) test-aarch64 test-macos & cross=$$!; \
		$(MAKE) lint test-native; native=$$?; wait $$cross && exit $$native

install-for-tests: .venv/build-tools
	$(call install,test,ON)

lint: install-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(SOURCES)
	$(if $(shell command -v actionlint),actionlint)

test-native: install-for-tests
	$(BIN)/ctest --test-dir build/native --output-on-failure --no-tests=error
	$(STAND_IN) $(BIN)/pytest -q -n 2 --dist worksteal

# Published models against ONNX Runtime. The first run downloads and exports them.
test-models: install-for-tests
	$(BIN)/pytest -q -m models

# The last commit as a wheel, an sdist and a git URL, on the oldest and the newest Python.
PYTHONS ?= python3.11 python3.15
test-installs: .venv/build-tools
	$(BIN)/python tests/product/installs.py $(PYTHONS)

# The NEON kernels, under emulation.
test-aarch64: .venv/build-tools
ifneq ($(CROSS_TOOLS)$(REQUIRE_AARCH64),)
	$(BIN)/cmake -S . -B build/aarch64 -G Ninja --toolchain cmake/aarch64-linux.cmake \
		-DALNICO_TESTS=ON -DALNICO_WERROR=ON
	$(BIN)/cmake --build build/aarch64 --target kernel_tests
	$(BIN)/ctest --test-dir build/aarch64 --output-on-failure --no-tests=error
else
	@echo "Skipping the aarch64 kernel tests, which need aarch64-linux-gnu-g++ and qemu-aarch64."
endif

# The library's sources, Metal's too, compiled for a Mac.
test-macos: .venv/zig
ifeq ($(IS_MAC),)
	$(BIN)/cmake -S . -B build/macos -G Ninja --toolchain cmake/aarch64-macos.cmake \
		-DCMAKE_BUILD_TYPE=Check -DALNICO_WERROR=ON
	$(BIN)/cmake --build build/macos --target alnico_objects -- --quiet
endif

# The long forms of the endurance tests, which need 12 GB of memory, and many random graphs.
GRAPHS ?= 100000
soak: install-for-tests
	$(BIN)/pytest -q -m soak
	$(BIN)/python tests/support/random_graphs.py 0 $(GRAPHS)

# The next two need Clang on Linux, with its run-time libraries.
CLANG ?= clang

sanitize: install-for-tests
	CLANG=$(CLANG) tests/sanitize address
	CLANG=$(CLANG) tests/sanitize thread

# The loader, starting from saved files.
FUZZ_SECONDS ?= 1200
fuzz: install-for-tests
	CLANG=$(CLANG) tests/sanitize address --build-only
	PYTHONPATH=tests/fuzz $(BIN)/pytest -q -p seeds --seeds build/corpus
	cd build && address/tests/fuzz/fuzz_load corpus -max_total_time=$(FUZZ_SECONDS) -timeout=20

.venv/build-tools: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet cmake ninja $$($(BIN)/python -c "import tomllib; \
		print(*tomllib.load(open('pyproject.toml', 'rb'))['build-system']['requires'])")
	touch $@

.venv/zig: .venv/build-tools
	$(if $(IS_MAC),,$(BIN)/pip install --quiet --no-compile ziglang==0.17.1)
	touch $@

clean:
	rm -rf .venv build
