# Each target sets up what it needs, in .venv. Only a C compiler and Python 3.10 or later are assumed.

PYTHON ?= python3
VENV ?= .venv
PYTEST_ARGS ?=
BIN := $(VENV)/bin
JOBS := $(shell nproc)

# NVRTC comes from the toolkit, or else from NVIDIA's wheels for the driver's CUDA version.
CUDA_HOME ?= /usr/local/cuda
TOOLKIT := $(wildcard $(CUDA_HOME)/lib*/libnvrtc.so.1[23])
CUDA ?= $(if $(TOOLKIT),,$(if $(shell nvidia-smi 2>/dev/null | grep 'CUDA Version: 12'),cu12,cu13))
comma := ,

C_SOURCES = $(shell find $(wildcard csrc tests fuzz benchmarks) -name '*.c')
C_HEADERS = $(shell find $(wildcard csrc tests fuzz benchmarks) -name '*.h')

.PHONY: demo test build lint lint-architecture lint-python lint-c sanitize sanitize-threads clean

demo: build
	$(BIN)/python -m cuda_ext demo

test: build $(VENV)/extra-test
	$(BIN)/pytest $(PYTEST_ARGS)

build: $(VENV)/installed
	$(BIN)/python setup.py -q build_ext --inplace

lint: lint-architecture lint-python lint-c

lint-architecture: build
	$(BIN)/python .ci/architecture.py

lint-python: build $(VENV)/extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --concise --mypy-config-file pyproject.toml \
		--allowlist .ci/stubtest-allowlist cuda_ext._core cuda_ext._compiler cuda_ext._image

lint-c: build
	clang-format --dry-run -Werror $(C_SOURCES) $(C_HEADERS)
	printf '%s\n' $(C_SOURCES) | xargs -P $(JOBS) -n 4 clang-tidy --quiet -p build

# The interpreter is not instrumented, so the sanitizer's runtime is preloaded. The C++ library
# comes with it, since NVRTC throws exceptions. Leaks have tests of their own.
sanitize: build $(VENV)/extra-test
	CUDA_EXT_SANITIZE=address,undefined $(BIN)/python setup.py -q build
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:protect_shadow_gap=0 \
		UBSAN_OPTIONS=print_stacktrace=1 PYTHONMALLOC=malloc \
		PYTHONPATH=$(CURDIR)/build/address-undefined $(BIN)/pytest --capture=sys $(PYTEST_ARGS)

sanitize-threads: build $(VENV)/extra-test
	CUDA_EXT_SANITIZE=thread $(BIN)/python setup.py -q build
	PYTHONPATH=$(CURDIR)/build/thread CUDA_EXT_DRIVER=cpu OPENBLAS_NUM_THREADS=1 \
		TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1 \
		setarch -R env LD_PRELOAD="$$($(CC) -print-file-name=libtsan.so)" \
		$(BIN)/pytest --capture=sys tests/runtime/test_threads.py

clean:
	rm -rf build dist *.egg-info cuda_ext/*.so $(VENV)

# Prints what a build needs beyond pyproject.toml: NVIDIA's headers, where there is no toolkit.
BUILD_NEEDS := from setuptools.build_meta import get_requires_for_build_editable as needs; \
	print(*needs(), sep='\n', file=open('$(VENV)/build-needs.txt', 'w'))

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q 'setuptools>=77' 'numpy>=2'
	$(BIN)/python -c "$(BUILD_NEEDS)" > /dev/null
	xargs -r -a $(VENV)/build-needs.txt $(BIN)/pip install -q
	$(BIN)/pip install -q --no-build-isolation -e '.$(if $(CUDA),[$(CUDA)])'
	touch $@

$(VENV)/extra-%: $(VENV)/installed
	$(BIN)/pip install -q --no-build-isolation -e '.[$*$(if $(CUDA),$(comma)$(CUDA))]' \
		$(if $(CUDA),'numba-cuda[$(CUDA)]')
	touch $@
