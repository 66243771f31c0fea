"""Threads share the compiler extension, with or without a GIL."""

import sysconfig

import pytest

import cuda_ext as cx
from cuda_ext import _compiler
from cuda_ext._compile.toolchain import open_toolchain

# The extension by itself, as the process that compiles at a distance loads it.
PRELUDE = """
import importlib.util, os, sys, threading
from concurrent.futures import ThreadPoolExecutor

spec = importlib.util.spec_from_file_location("cuda_ext._compiler", sys.argv[1])
compiler = importlib.util.module_from_spec(spec)
spec.loader.exec_module(compiler)
library, *options = map(os.fsencode, sys.argv[2:])

def start(name):
    source = b'extern "C" __global__ void %s() {}' % name
    return compiler.Job(library, source, b"a.cu", (), (), tuple(options), ())

def at_once(function, count=4):
    barrier = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda i: (barrier.wait(), function(i))[1], range(count)))
"""


@pytest.fixture
def run(python):
    toolchain = open_toolchain(cx._core._driver_version())
    options = ["-no-cache"] * (toolchain.version >= (12, 9))  # or NVRTC starts the driver
    return lambda code: python(
        PRELUDE + code, _compiler.__file__, toolchain.library, *options, prelude=False, check=True
    ).stdout.strip()


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_importing_leaves_the_gil_off(run):
    assert run("print(sys._is_gil_enabled())") == "False"


def test_threads_load_nvrtc_at_once(run):
    code = "print(at_once(lambda i: b'.entry k%d(' % i in start(b'k%d' % i).wait()[2]))"
    assert run(code) == str([True] * 4)


def test_threads_wait_for_one_job(run):
    code = """
job = start(b"shared")
(answer,) = set(at_once(lambda _: job.wait()))
print(b".entry shared(" in answer[2])"""
    assert run(code) == "True"


def test_a_fork_while_threads_start_jobs_leaves_a_working_child(run):
    code = """
def fork_or_compile(i):
    if i:
        return start(b"parent").wait()[0]
    if (child := os.fork()) == 0:
        os._exit(b".entry child(" not in start(b"child").wait()[2])
    return os.waitpid(child, 0)[1]
print(at_once(fork_or_compile))"""
    assert run(code) == str([0, "", "", ""])
