"""The listing of `python -m cuda_ext inspect`. It needs no device."""

import image_builders as build
import numpy as np
import pytest

import cuda_ext as cx
from cuda_ext._cli.inspect import report

SOURCE = r"""
namespace phys { const __constant__ double G[2][3] = {}; }
__managed__ float *cursor;
__device__ int elsewhere(int);
__global__ void step(const float (*rows)[3], int n) {
    *cursor = rows[elsewhere(n)][0] * phys::G[n][0];
}
extern "C" __global__ void plain(float a) { printf("%f", a); }
"""


def test_source_is_listed_with_its_declarations(tmp_path):
    (tmp_path / "step.cuh").write_text(SOURCE)
    path = tmp_path / "main.cu"
    path.write_text('#include "step.cuh"\n', encoding="utf-16")
    assert report(path).splitlines() == [
        f"{path}: CUDA C++ source",
        "kernels:",
        "  plain(float a)",
        "  step(const float (*rows)[3], int n)",
        "symbols:",
        "  constant  const double phys::G[2][3]  (48 bytes)",
        "  managed   float *cursor  (8 bytes)",
        "undefined:",
        "  elsewhere(int)",
    ]


def test_an_object_is_listed_as_far_as_it_has_types(nvcc):
    lines = report(
        nvcc("#include <stdio.h>\n" + SOURCE, "step.o", "-dc", arch="sm_80")
    ).splitlines()
    assert "built for sm_80, compute_80" in lines
    assert {"  plain(.f32)", "  step(const float (*)[3], int)"} <= set(lines)
    assert "  managed   cursor  (8 bytes)" in lines and "signature=" in lines[-1]


def test_ptx_of_source_with_options_and_of_an_object(tmp_path, nvcc, python):
    (tmp_path / "k.cu").write_text('extern "C" __global__ void NAME(int *x) { *x = 7; }')
    script = """
        import runpy
        runpy.run_module("cuda_ext", run_name="__main__")"""
    ptx = python(script, "inspect", "--ptx", "k.cu", "-DNAME=seven", check=True).stdout
    x = np.zeros(1, "i4")
    cx.Module(ptx.replace("sm_90", "sm_75")).get_function("seven", "int *")(x, block=1)
    assert x[0] == 7
    assert ".entry _Z1kv" in report(nvcc("__global__ void k() {}", "k.o", "-c"), ptx=True)
    with pytest.raises(cx.ImageError, match="no PTX"):
        report(nvcc("__global__ void k() {}", "k.cubin", "-cubin"), ptx=True)


def test_a_cubin_for_any_device_is_listed_without_a_driver(tmp_path, python):
    (tmp_path / "old").write_bytes(build.cubin(arch=35).replace(b"\0table", b"\0t\x1b[2J"))
    script = "from cuda_ext._cli.inspect import report; print(report('old'))"
    listing = python(script, env={"CUDA_EXT_DRIVER": "no such driver"}, check=True).stdout
    assert listing.splitlines()[:5] == [
        "old: a cubin for sm_35",
        "kernels:",
        "  kernel(8 bytes, 4 bytes)",
        "symbols:",
        "  constant  t\\x1b[2J  (12 bytes)",
    ]


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (build.cubin()[:-1], cx.ImageError, "truncated"),
        (b"\x89PNG\0\0\0\1\xff", cx.ImageError, "neither"),
        (b"", cx.ImageError, "neither"),
        (b"__global__ void k() { nonsense; }", cx.CompileError, "nonsense"),
    ],
    ids=["truncated", "binary", "empty", "bad source"],
)
def test_what_cannot_be_read_is_named(tmp_path, data, error, message):
    (tmp_path / "input").write_bytes(data)
    with pytest.raises(error, match=f"(?s)input.*{message}"):
        report(tmp_path / "input")
