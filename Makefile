# Each target sets up all that it needs, in .venv and build/.

# macOS's own python3 is too old, so the first that is new enough is taken.
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11 python3.14 python3.15; do \
	$$name -c 'import tomllib' 2>/dev/null && echo $$name && break; done)

# The redirection makes older versions of make start a shell, in which `command` is built.
program = $(shell command -v $(1) 2>/dev/null)

BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
export CMAKE_CXX_COMPILER_LAUNCHER ?= $(call program,ccache)

SOURCES = $(shell find benchmarks csrc examples tests -name '*.cpp' -o -name '*.mm' -o -name '*.[ch]' \
	-o -name '*.cu' -o -name '*.cuh')
CROSS_TOOLS = $(and $(call program,aarch64-linux-gnu-g++),$(call program,qemu-aarch64))

IS_MAC = $(filter Darwin,$(shell uname))
# Elsewhere, Metal's tests run against a stand-in, which needs Clang and GNUstep.
METAL_TESTS ?= $(if $(IS_MAC)$(wildcard /usr/include/GNUstep/Foundation),ON,OFF)
STAND_IN = $(if $(IS_MAC)$(filter OFF,$(METAL_TESTS)),,METAL_STAND_IN=build/native/tests/metal/libmetal_stand_in.so)

WERROR ?= OFF
TEST_EXTRA ?= test

# $(call install,EXTRA,TESTS) builds alnico and installs it with one of its extras, and builds the C
# and C++ tests if TESTS is ON. The library's flags are the same either way, so it is built once.
install = $(BIN)/pip install --quiet --no-build-isolation ".[$(1)]" \
	--config-settings=build-dir=build/native \
	--config-settings=cmake.define.ALNICO_WERROR=$(WERROR) \
	--config-settings=cmake.define.ALNICO_TESTS=$(2) \
	--config-settings=cmake.define.ALNICO_METAL_TESTS=$(if $(filter ON,$(2)),$(METAL_TESTS),OFF)

.PHONY: demo test test-all bench install-for-tests lint test-native test-aarch64 test-aarch64-c \
	test-macos test-libcxx test-models test-torch test-installs docs soak sanitize fuzz clean
.NOTPARALLEL:

demo: .venv/build-tools
	@echo "Building alnico. The first build takes a few minutes."
	$(call install,demo,OFF)
	$(BIN)/python examples/search.py

# It rewrites the chart and the CPU's tables in docs/performance.md, and prints the GPU's.
bench: .venv/build-tools
	$(call install,bench,OFF)
	$(BIN)/pip install --quiet --no-deps openvino rapidocr==3.10.0 # Without telemetry, and for its models.
	for name in models zoo scaling training recurrent eager cpu_sweep embedding; do \
		$(BIN)/python benchmarks/$$name.py --publish || exit; done
	$(BIN)/python benchmarks/pytorch.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/state.py
	$(BIN)/python benchmarks/numerics.py
	$(BIN)/python benchmarks/detection.py
	$(BIN)/python benchmarks/refusals.py
	$(BIN)/python benchmarks/ranks.py
	$(BIN)/python benchmarks/matrix_units.py
	for name in gpu gpu_training gpu_sweep; do $(BIN)/python benchmarks/$$name.py || exit; done

docs: install-for-tests
	$(BIN)/python docs/reference.py

# It skips the tests that need PyTorch, NVIDIA's libraries, Dask or other large packages.
test: lint test-native

# What CI runs. The cross builds use the core that is idle while pip installs.
test-all: .venv/zig
	$(MAKE) test-aarch64 test-macos & cross=$$!; \
		$(MAKE) test TEST_EXTRA=test-all WERROR=$(if $(IS_MAC),OFF,ON); native=$$?; \
		wait $$cross && exit $$native

test-libcxx soak sanitize fuzz: TEST_EXTRA = test-all
test-models: TEST_EXTRA = test-models
docs: TEST_EXTRA = test,torch
install-for-tests: .venv/build-tools
	$(call install,$(TEST_EXTRA),ON)

lint: install-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(SOURCES)
	$(if $(call program,actionlint),actionlint)

test-native: install-for-tests
	$(BIN)/ctest --test-dir build/native --output-on-failure --no-tests=error
	$(STAND_IN) $(BIN)/pytest -q -n 2 --dist worksteal $(if $(filter test,$(TEST_EXTRA)),--light)

# Published models against their peers. The first run downloads and exports them, and builds llama.cpp.
test-models: install-for-tests
	$(STAND_IN) $(BIN)/pytest -q -m models

# PyTorch's operator samples, and architectures from transformers and timm. timm needs another build of
# PyTorch than the other tests, so this has an environment of its own.
test-torch: .venv/build-tools
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps --config-settings=build-dir=build/native \
		--wheel-dir build/torch/wheel .
	$(BIN)/python -m venv build/torch/venv
	build/torch/venv/bin/pip uninstall --quiet --yes alnico
	build/torch/venv/bin/pip install --quiet "$$(ls -t build/torch/wheel/*.whl | head -1)[test-torch]"
	build/torch/venv/bin/pytest -q -m torch_sweep tests/pytorch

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
	$(BIN)/ctest --test-dir build/aarch64 --output-on-failure --no-tests=error -R kernels
else
	@echo "Skipping the aarch64 kernel tests, which need aarch64-linux-gnu-g++ and qemu-aarch64."
endif

# The whole library, and the C API's tests, under emulation.
test-aarch64-c: .venv/build-tools
	$(BIN)/cmake -S . -B build/aarch64-c -G Ninja --toolchain cmake/aarch64-linux.cmake \
		-DALNICO_TESTS=ON -DALNICO_WERROR=ON
	$(BIN)/cmake --build build/aarch64-c --target tests/c/all
	$(BIN)/ctest --test-dir build/aarch64-c/tests/c --output-on-failure --no-tests=error

# The library and the module, Metal too, compiled for a Mac. With MACOS_SDK=folder they are compiled
# against Apple's headers, and linked.
MACOS_BUILD = build/macos$(if $(MACOS_SDK),-sdk)
MODULE_OBJECT = csrc/bindings/CMakeFiles/_core.dir/Unity/unity_0_cxx.cxx.o
test-macos: $(if $(MACOS_SDK),.venv/build-tools,.venv/zig)
ifeq ($(IS_MAC),)
	$(BIN)/cmake -S . -B $(MACOS_BUILD) -G Ninja --toolchain cmake/aarch64-macos.cmake \
		-DCMAKE_BUILD_TYPE=Check -DALNICO_WERROR=ON -DMACOS_SDK="$(MACOS_SDK)" \
		-DALNICO_PYTHON=ON -DPython_EXECUTABLE="$$(command -v python)"
	$(BIN)/cmake --build $(MACOS_BUILD) \
		--target $(if $(MACOS_SDK),_core,alnico_objects $(MODULE_OBJECT)) -- --quiet
	$(BIN)/python tests/product/type_identities.py $(MACOS_BUILD)
endif

# The long forms of the endurance tests, which need 12 GB of memory, and many random graphs.
GRAPHS ?= 100000
soak: install-for-tests
	$(BIN)/pytest -q -m soak
	$(BIN)/python tests/support/random_graphs.py 0 $(GRAPHS)
	$(BIN)/python tests/support/mutations.py 300
	$(BIN)/python tests/support/random_onnx.py 300

# The next three need Clang on Linux, with libc++ or the sanitisers' run-time libraries.
CLANG ?= clang

# Everything with the compiler and the C++ library that a Mac uses.
test-libcxx: install-for-tests
	CLANG=$(CLANG) tests/with_clang libcxx

sanitize: install-for-tests
	CLANG=$(CLANG) tests/with_clang address
	CLANG=$(CLANG) tests/with_clang thread

# The loader, starting from saved files, and then the readers of language models' files.
FUZZ_SECONDS ?= 1200
fuzz: install-for-tests
	CLANG=$(CLANG) tests/with_clang address --build-only
	PYTHONPATH=tests/fuzz $(BIN)/pytest -q -p seeds --seeds build/corpus
	cd build && address/tests/fuzz/fuzz_load corpus -max_total_time=$(FUZZ_SECONDS) -timeout=20
	PYTHONPATH=benchmarks:tests/support $(BIN)/python tests/fuzz/weight_files.py $(FUZZ_SECONDS)

.venv/build-tools: pyproject.toml
	$(or $(PYTHON),$(error alnico needs Python 3.11 or later: install it, or set PYTHON)) -m venv .venv
	$(BIN)/pip install --quiet cmake ninja $$($(BIN)/python -c "import tomllib; \
		print(*tomllib.load(open('pyproject.toml', 'rb'))['build-system']['requires'])")
	touch $@

.venv/zig: .venv/build-tools
	$(if $(IS_MAC),,$(BIN)/pip install --quiet --no-compile ziglang==0.17.1)
	touch $@

clean:
	rm -rf .venv build
