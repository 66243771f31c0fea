"""The C library's `stdout` is replaced only while a kernel may print, and no C output is lost."""

import textwrap
from pathlib import Path

import pytest

PRELUDE = r'''
import contextlib, ctypes, io, os, sys

libc = ctypes.CDLL(None)
c_stdout = ctypes.c_void_p.in_dll(libc, "stdout")
real_stdout = c_stdout.value
kernels = cx.compile(r"""
    #include <stdio.h>
    __global__ void hello() { printf("kernel\n"); }
    __global__ void crash(int *p) { printf("kernel\n"); __trap(); }
""")
hello, crash = map(kernels.get_function, ["hello", "crash"])
notebook = sys.stdout = io.StringIO()
'''


@pytest.fixture
def in_notebook(python):
    """Runs code with `sys.stdout` replaced, and returns the lines of the real standard output."""
    return lambda code: python(PRELUDE + textwrap.dedent(code), check=True).stdout.splitlines()


def test_a_wait_ends_the_capture(in_notebook):
    assert in_notebook(r"""
        libc.puts(b"before")
        hello(block=1)
        libc.puts(b"during")
        cx.synchronize()
        assert c_stdout.value == real_stdout
        assert sorted(notebook.getvalue().split()) == ["during", "kernel"]
        libc.puts(b"after")
    """) == ["before", "after"]


def test_a_fault_ends_the_capture(in_notebook):
    assert in_notebook(r"""
        with contextlib.suppress(cx.KernelFault):
            crash(cx.zeros(1, "i4"), block=1)
            cx.synchronize()
        assert c_stdout.value == real_stdout
        libc.puts(b"after")
    """) == ["after"]


def test_what_is_still_captured_at_exit_is_written(in_notebook):
    assert "last words" in in_notebook(r"""
        hello(block=1)
        libc.puts(b"last words")
        sys.stdout = sys.__stdout__
    """)


def test_a_library_that_kept_the_replacement_can_still_write(in_notebook):
    assert in_notebook(r"""
        hello(block=1)
        kept = ctypes.c_void_p(c_stdout.value)
        cx.synchronize()
        libc.fputs(b"logger\n", kept)
        libc.fflush(kept)
        os._exit(0)
    """) == ["logger"]


def test_a_forked_child_is_not_captured_and_repeats_nothing(in_notebook):
    assert in_notebook(r"""
        hello(block=1)
        libc.puts(b"parent")
        if os.fork() == 0:
            libc.puts(b"child")
            libc.exit(c_stdout.value != real_stdout)
        assert os.wait()[1] == 0
        cx.synchronize()
        assert sorted(notebook.getvalue().split()) == ["kernel", "parent"]
    """) == ["child"]


def test_a_refused_launch_leaves_stdout_alone(in_notebook):
    assert in_notebook(r"""
        with contextlib.suppress(ValueError, cx.CudaError):
            hello(block=2048)
        assert c_stdout.value == real_stdout
        libc.puts(b"after")
    """) == ["after"]


@pytest.mark.cpu_device
def test_a_launch_that_fails_in_the_driver_leaves_stdout_alone(in_notebook):
    tests = str(Path(__file__).parents[1])
    assert in_notebook(rf"""
        sys.path.append({tests!r})
        import cpu_driver, itertools

        hello(block=1)
        for nth in itertools.count(1):  # each call up to the launch itself fails in turn
            cx.synchronize()
            cpu_driver.fail_call(nth)
            with contextlib.suppress(cx.CudaError):
                hello(block=1)
            failed = cpu_driver.failed_call()
            cpu_driver.fail_call(0)
            assert failed, "the launch was never reached"
            if failed.startswith("cuLaunchKernel"):
                break
        assert c_stdout.value == real_stdout
        libc.puts(b"after")
        libc.fflush(None)
        os._exit(0)
    """) == ["after"]
