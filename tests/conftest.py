"""Markers and fixtures for the whole suite. It runs on the device that CUDA_EXT_DRIVER picks."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

import _cuda_ext_pytest
import cuda_ext as cx
from _cuda_ext_pytest.device import driver
from cuda_ext._compile.nvcc import candidates as nvcc_candidates

try:
    from hypothesis import HealthCheck, settings
except ImportError:  # the tests that need it skip themselves
    pass
else:
    settings.register_profile(
        "suite", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
    )
    settings.load_profile("suite")


def pytest_addoption(pluginmanager):
    # A build in place has no entry point, unless it is also installed.
    if not pluginmanager.is_registered(_cuda_ext_pytest):
        pluginmanager.register(_cuda_ext_pytest, "cuda_ext")


def pytest_configure(config):
    config.addinivalue_line("markers", "cpu_device: needs the CPU device")
    config.addinivalue_line("markers", "nvcc: needs cuda_ext to find nvcc")
    cache = tempfile.TemporaryDirectory(prefix="cuda_ext-tests-")
    config.add_cleanup(cache.cleanup)
    os.environ["CUDA_EXT_CACHE_DIR"] = cache.name
    if "LD_PRELOAD" in os.environ and (program := shutil.which("nvcc")):
        # A sanitizer's runtime is for the interpreter alone, and crashes nvcc.
        wrapper = Path(cache.name, "bin", "nvcc")
        wrapper.parent.mkdir()
        wrapper.write_text(f'#!/bin/sh\nunset LD_PRELOAD\nexec {shlex.quote(program)} "$@"\n')
        wrapper.chmod(0o700)
        os.environ["PATH"] = f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}"
    # New interpreters import the same copy of the package, wherever they start.
    paths = [str(Path(cx.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def pytest_runtest_setup(item):
    if item.get_closest_marker("nvcc") and not any(map(os.path.isfile, nvcc_candidates())):
        pytest.skip("needs nvcc")
    if item.get_closest_marker("cpu_device") and driver() != "cpu":
        pytest.skip("needs CUDA_EXT_DRIVER=cpu")


@pytest.fixture
def python(tmp_path):
    """Runs a script in a new interpreter, on this suite's device, with `np` and `cx` imported.

    Returns the finished process. `env` adds variables, or with None removes them. With `check`,
    the script must exit with 0.
    """

    def run(code, *args, env=None, check=False, timeout=120, prelude=True):
        script = tmp_path / "script.py"
        imports = "import numpy as np, cuda_ext as cx\n" if prelude else ""
        script.write_text(imports + textwrap.dedent(code), encoding="utf-8")
        variables = {**os.environ, **(env or {})}
        if "CUDA_EXT_DRIVER" not in (env or {}) and hasattr(cx, "driver"):
            variables["CUDA_EXT_DRIVER"] = driver()
        done = subprocess.run(
            [sys.executable, script, *map(str, args)],
            capture_output=True,
            text=True,
            timeout=timeout,
            cwd=tmp_path,
            env={name: str(value) for name, value in variables.items() if value is not None},
            check=False,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def hopper():
    if driver() != "cuda" or cx.current_device().compute_capability < (9, 0):
        pytest.skip("needs an sm_90 GPU")


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture
def reused_memory():
    """Freed memory goes to the next buffer of its size, on the CPU device too."""
    cx.current_device()
    before = cx._core._keep_spare_blocks(True)
    yield
    cx._core._keep_spare_blocks(before)
    cx.current_device().trim()


@pytest.fixture
def misses(monkeypatch):
    """The requests that the cache could not answer."""
    from cuda_ext._compile import compiling

    seen, real = [], compiling.compile_request
    monkeypatch.setattr(compiling, "compile_request", lambda *a: seen.append(a) or real(*a))
    return seen


@pytest.fixture(params=["nvrtc", pytest.param("nvcc", marks=pytest.mark.nvcc)])
def compiler(request):
    return request.param


@pytest.fixture(scope="session")
def nvcc(tmp_path_factory):
    """Builds a source with nvcc, once for the session, and returns the output's path.

    The target is the current device, unless `arch` ("sm_80") or a flag names one.
    """
    program = shutil.which("nvcc")
    if program is None:
        pytest.skip("needs nvcc")
    built = {}

    def build(source, name, *flags, arch=None):
        if not any(str(flag).startswith(("-arch", "-gencode")) for flag in flags):
            arch = arch or "sm_{}{}".format(*cx.current_device().compute_capability)
            flags = (f"-arch={arch}", *flags)
        key = (source, name, flags)
        if key not in built:
            folder = tmp_path_factory.mktemp("nvcc")
            (folder / "in.cu").write_text(source, encoding="utf-8")
            subprocess.run([program, *flags, "in.cu", "-o", name], check=True, cwd=folder)
            built[key] = folder / name
        return built[key]

    return build
