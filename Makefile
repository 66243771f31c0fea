# Each target sets up what it needs, in .venv. Only a C compiler and Python 3.10 or later are assumed.

PYTHON ?= python3
VENV ?= .venv
PYTEST_ARGS ?=
# For test-free-threaded and sanitize-threads.
FREE_THREADED_PYTHON ?= python3.14t
FREE_THREADED_VENV ?= $(VENV)-free-threaded
# For test-torch.
TORCH_ENV ?= build/torch
TORCH ?= pytorch=*=cpu_generic*
BIN := $(VENV)/bin
TEST_TOOLS := $(VENV)/extra-test
JOBS := $(shell nproc)

# NVRTC comes from the toolkit, or else from NVIDIA's wheels for the driver's CUDA version.
CUDA_HOME ?= /usr/local/cuda
TOOLKIT := $(wildcard $(CUDA_HOME)/lib*/libnvrtc.so.1[23])
CUDA ?= $(if $(TOOLKIT),,$(if $(shell nvidia-smi 2>/dev/null | grep 'CUDA Version: 12'),cu12,cu13))
comma := ,

# A suppression needs the earlier access's stack, which a short history loses.
SUPPRESSIONS := suppressions=$(CURDIR)/tests/tsan.supp history_size=7
THREAD_TESTS = $(wildcard tests/*/test_*thread*.py) \
	tests/runtime/test_batches.py::test_threads_with_and_without_batches
C_SOURCES = $(shell find $(wildcard csrc tests fuzz benchmarks) -name '*.c')
C_HEADERS = $(shell find $(wildcard csrc tests fuzz benchmarks) -name '*.h')

.PHONY: demo test test-torch test-free-threaded build lint lint-architecture lint-python lint-c
.PHONY: lint-sdist docs wheels sanitize sanitize-threads run-tsan install-test-wheels clean
.PHONY: prepare-free-threaded

demo: build
	$(BIN)/python -m cuda_ext demo

test: build $(TEST_TOOLS)
	$(BIN)/pytest $(PYTEST_ARGS)

# PyTorch's wheels bring gigabytes of CUDA, and an NVRTC that the other tests would then load. So
# conda-forge's CPU build has an environment of its own, on the Python that the extension is built for.
test-torch: build $(TORCH_ENV)/installed
	CUDA_EXT_DRIVER=cpu PYTHONPATH=$(CURDIR) $(TORCH_ENV)/bin/python -m pytest $(PYTEST_ARGS) \
		-k torch tests/interop/test_torch_*.py tests/package/test_docs.py

# PYTHON_GIL=0 stops another package from turning the GIL on, which would hide races. That our own
# extensions leave it off has a test.
FREE_THREADED = PYTHON_GIL=0 $(MAKE) PYTHON=$(FREE_THREADED_PYTHON) VENV=$(FREE_THREADED_VENV) \
	TEST_TOOLS=$(FREE_THREADED_VENV)/test-wheels

test-free-threaded:
	+$(FREE_THREADED) test

prepare-free-threaded:
	+$(FREE_THREADED) build $(FREE_THREADED_VENV)/test-wheels

build: $(VENV)/installed
	$(BIN)/python setup.py -q build_ext --inplace

# The manual, as a site in build/site.
docs: $(VENV)/extra-docs
	$(BIN)/mkdocs build --strict

# The sdist and the manylinux wheels, in dist. TARGETS picks some, such as aarch64 or cp312-x86_64.
wheels:
	.ci/wheels $(TARGETS)

lint: lint-architecture lint-python lint-c lint-sdist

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

# Names the tracked files that MANIFEST.in leaves out.
lint-sdist: $(VENV)/installed
	rm -rf build/sdist && mkdir -p build/sdist
	$(BIN)/python setup.py -q egg_info --egg-base build/sdist
	git ls-files | grep -vxFf build/sdist/cuda_ext.egg-info/SOURCES.txt; test $$? = 1

# The interpreter is not instrumented, so the sanitizer's runtime is preloaded. The C++ library
# comes with it, since NVRTC throws exceptions. Leaks have tests of their own. Its allocator can
# stay locked in a child that is forked beside busy threads.
sanitize: build $(TEST_TOOLS)
	CUDA_EXT_SANITIZE=address,undefined $(BIN)/python setup.py -q build
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:protect_shadow_gap=0 \
		UBSAN_OPTIONS=print_stacktrace=1 PYTHONMALLOC=malloc \
		PYTHONPATH=$(CURDIR)/build/address-undefined $(BIN)/pytest --capture=sys \
		-k "not (fork_during or fork_while)" $(PYTEST_ARGS)

sanitize-threads:
	+$(FREE_THREADED) run-tsan

# The sanitizer ends a forked child that starts a thread.
run-tsan: $(TEST_TOOLS)
	CUDA_EXT_SANITIZE=thread $(BIN)/python setup.py -q build
	PYTHONPATH=$(CURDIR)/build/thread CUDA_EXT_DRIVER=cpu OPENBLAS_NUM_THREADS=1 \
		TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1 $(SUPPRESSIONS)" \
		setarch -R env LD_PRELOAD="$$($(CC) -print-file-name=libtsan.so)" \
		$(BIN)/pytest --capture=sys -k "not fork" $(PYTEST_ARGS) $(THREAD_TESTS)

clean:
	rm -rf build dist *.egg-info cuda_ext/*.so $(VENV) $(FREE_THREADED_VENV)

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

$(TORCH_ENV)/installed: | $(VENV)/installed
	micromamba create -y -q -p $(abspath $(TORCH_ENV)) -c conda-forge '$(TORCH)' numpy pip \
		python=$$($(BIN)/python -c "import sysconfig; print(sysconfig.get_python_version())")
	$(TORCH_ENV)/bin/python -m pip install -q cuda-pathfinder pytest
	touch $@

$(VENV)/extra-%: $(VENV)/installed
	$(BIN)/pip install -q --no-build-isolation -e '.[$*$(if $(CUDA),$(comma)$(CUDA))]' \
		$(if $(CUDA),'numba-cuda[$(CUDA)]')
	touch $@ $(if $(filter dev,$*),$(VENV)/extra-test)

TEST_NEEDS := import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
	print(*project['optional-dependencies']['test'], sep='\n')

# As much of the test extra as has wheels for this Python, and matches the pattern TEST_WHEELS if
# that is set. The tests of the rest skip themselves.
install-test-wheels:
	$(BIN)/python -c "$(TEST_NEEDS)" | grep -E '$(TEST_WHEELS)' | while read -r need; do \
		$(BIN)/pip install -q --only-binary :all: "$$need" 2> /dev/null || echo "without $$need"; \
	done
	$(BIN)/pytest --version

$(VENV)/test-wheels: $(VENV)/installed
	$(MAKE) install-test-wheels
	touch $@
