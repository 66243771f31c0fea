"""Long or odd texts, on which a reader could take minutes, or fail in a way of its own."""

import time

import numpy as np
import pytest

import cuda_ext as cx
from cuda_ext._checks import ptx_lines
from cuda_ext._checks.statements import Statements
from cuda_ext._compile import preprocessing

KERNEL = "__global__ void k(int *x) { *x = 7; }\n"


@pytest.fixture(autouse=True)
def _soon():
    start = time.thread_time()
    yield
    assert time.thread_time() - start < 10


def result(module):
    x = np.zeros(1, "i4")
    module.kernels["k"](x, block=1)
    return x[0]


@pytest.mark.parametrize(
    ("start", "run"), [("", "struct a("), ("", "typedef struct "), ("#if ", "__has_include(<")]
)
def test_a_repetitive_comment(start, run):
    assert result(cx.compile(f"/*\n{start}{run * 30_000}\n*/\n{KERNEL}")) == 7


def test_many_options():
    assert result(cx.compile(KERNEL, options=["-Werror"] * 2000)) == 7


def test_a_repetitive_name():
    with pytest.raises(cx.NotFoundError, match="Its kernels are: k"):
        cx.compile(KERNEL).get_function("const " * 50_000)


def test_functions_that_each_take_the_one_before():
    types = "".join(f"typedef void (*F{n + 1})(F{n}, F{n});\n" for n in range(22))
    source = f"""typedef void (*F0)(int);\n{types}
        __device__ F1 other;
        extern "C" __global__ void k(F22 f, int *x) {{ *x = f ? 0 : 7; }}"""
    module, x = cx.compile(source), np.zeros(1, "i4")
    module.kernels["k"](None, x, block=1)
    assert x[0] == 7
    with pytest.raises(TypeError):
        module.kernels["k"](module.symbols["other"], x, block=1)


@pytest.mark.parametrize("run", ["/* ", 'R"x(', '"a\\', "'\\", "__device__ ", "{ __device__ "])
def test_coverage_reads_past_what_never_ends(run):
    source = "__device__ int f() {\n    return 1;\n};\n" + run * 30_000
    assert Statements(source).executable(set()) == {2}


def test_coverage_takes_a_label_in_one_way():
    assert Statements("case:" * 40 + "x;").executable({1}) == {1}


def test_odd_line_information():
    ptx = b'\t.file\t1 "\\x\\8\\t\\303\\251"\n\t.file\t%s "b"\n' % (b"1" * 5000)
    assert ptx_lines.with_code(ptx) == {"x8\té": set()}


def test_what_only_looks_like_a_raw_string():
    output = b'p = "R";f();' * 100_000 + b'\n#include "a.h"\nR"(\n#include "b.h"\n)"'
    assert preprocessing._read(output, "", 0).includes == {("", '"a.h"', False)}
