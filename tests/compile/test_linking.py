"""`cx.link` and `link=`, with inputs from the real nvcc."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

PLUS = """__constant__ int offset = 100;
    extern "C" __device__ int plus(int a, int b) { return a + b + offset; }"""
WRONG = 'extern "C" __device__ int plus(int a) { return a; }'
CALLER = """extern "C" __device__ int plus(int, int);
    __constant__ int step = 2;
    extern "C" __global__ void apply(int *x) { x[threadIdx.x] = plus(x[threadIdx.x], step); }"""

PORTABLE = {"ptx": ("-ptx", "-rdc=true"), "fatbin": ("-fatbin", "-rdc=true"), "object": ("-dc",)}
GPU_ONLY = {
    "cubin": ("-cubin", "-rdc=true"),
    "library": ("-lib", "-rdc=true"),
    "ltoir": ("-ltoir", "-dlto", "-rdc=true"),
}
FLAGS = {**PORTABLE, **GPU_ONLY}
KINDS = [*PORTABLE, *(pytest.param(kind, marks=pytest.mark.gpu) for kind in GPU_ONLY)]


def build(nvcc, source, kind):
    return nvcc(source, "input.a" if kind == "library" else "input", *FLAGS[kind])


def check(module, signature=None):
    """Both sides' symbols are still there, and the code still reads them."""
    module.get_global("step", np.int32).copy_from(3)
    module.get_global("offset", np.int32).copy_from(10)
    x = np.arange(4, dtype="i4")
    module.get_function("apply", signature)(x, block=4)
    equal(x, [13, 14, 15, 16])


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_input(nvcc, kind):
    path = build(nvcc, PLUS, kind)
    module = cx.compile(CALLER, link=path)
    assert (set(module.kernels), set(module.symbols)) == ({"apply"}, {"step", "offset"})
    assert module.get_global("step").typed
    with pytest.raises(TypeError, match="float32"):
        module.get_function("apply")(np.zeros(4, "f4"), block=4)
    check(module)
    check(pickle.loads(pickle.dumps(module)))
    check(cx.link(path.read_bytes(), CALLER.encode()) if kind != "library" else module)


@pytest.mark.parametrize("kind", ["ptx", *KINDS[2:]])
def test_a_mismatched_prototype_is_named(nvcc, kind):
    with pytest.raises(cx.CompileError, match="plus"):
        cx.compile(CALLER, link=[build(nvcc, WRONG, kind)])


def test_source_files_keep_their_types_headers_and_options(tmp_path):
    (tmp_path / "shared.h").write_text("struct Gain { float scale; int shift; };")
    (tmp_path / "lib.cu").write_text("""#include "shared.h"
        __constant__ Gain gain = {SCALE, 1};
        __device__ float amplify(float x) { return x * gain.scale + gain.shift; }""")
    (tmp_path / "main.cu").write_text("""__device__ float amplify(float);
        __global__ void run(float *x) { *x = amplify(*x); }""")
    linked = cx.link(tmp_path / "main.cu", str(tmp_path / "lib.cu"), options=["-DSCALE=2", "-O3"])
    compiled = cx.compile(
        (tmp_path / "main.cu").read_text(), link=tmp_path / "lib.cu", defines={"SCALE": 2}
    )
    for module in (linked, compiled):
        assert module.get_global("gain").dtype == module.dtype("Gain")
        x = np.float32([5])
        module.get_function("run")(x, block=1)
        assert x[0] == 11


def test_ptx_as_text_and_a_variable_defined_elsewhere():
    ptx = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .global .align 4 .u32 v = 3;"
    source = "extern __device__ int v; __global__ void get(int *x) { *x = v; }"
    module, x = cx.compile(source, link=ptx), np.zeros(1, "i4")
    module.get_global("v", np.int32).copy_from(8)
    module.get_function("get")(x, block=1)
    assert x[0] == 8


def test_undefined_and_duplicate_functions_are_named(nvcc):
    with pytest.raises(cx.CompileError, match="(?s)plus.*-rdc") as caught:
        cx.link(CALLER.encode())
    assert "plus" in caught.value.log
    with pytest.raises(cx.CompileError, match="plus|offset"):
        cx.link(CALLER.encode(), PLUS.encode(), PLUS.encode())
    with pytest.raises(cx.ImageError, match="plus.*link"):
        cx.Module.from_file(build(nvcc, CALLER, "ptx"))


def test_statics_of_one_name_are_not_confused():
    sources = [
        f"static __device__ int n = {n}; __global__ void get{n}(int *x) {{ *x = n++; }}".encode()
        for n in (1, 2)
    ]
    module, x = cx.link(*sources), np.zeros(2, "i4")
    module.get_function("get1")(x[:1], block=1)
    module.get_function("get2")(x[1:], block=1)
    equal(x, [1, 2])
    with pytest.raises(cx.NotFoundError, match="ambiguous"):
        module.get_global("n")


def test_bad_inputs(nvcc, tmp_path):
    with pytest.raises(TypeError, match="at least one"):
        cx.link()
    with pytest.raises(FileNotFoundError):
        cx.link(tmp_path / "absent.o")
    with pytest.raises(cx.ImageError, match="bytes"):
        cx.link(CALLER)
    with pytest.raises(cx.ImageError, match="input 1"):
        cx.link(build(nvcc, PLUS, "fatbin").read_bytes()[:-9])
    with pytest.raises(ValueError, match="-fast"):
        cx.link(build(nvcc, PLUS, "ptx"), options="-fast")


@pytest.mark.parametrize("options", [["-lto"], ["-lto", "-optimize-unused-variables"]])
def test_symbols_survive_lto(options):
    check(cx.link(CALLER.encode(), PLUS.encode(), options=options))


@pytest.mark.gpu
def test_lto_between_inputs_from_nvcc(nvcc):
    caller = build(nvcc, CALLER, "ltoir")
    check(cx.link(caller, build(nvcc, PLUS, "ltoir")), "int *x")
    with pytest.raises(cx.CompileError, match="plus"):
        cx.link(caller, build(nvcc, WRONG, "ltoir"))
    with pytest.raises(cx.CompileError, match="plus"):
        cx.link(caller)
    with pytest.raises(cx.CompileError):
        cx.link(caller.read_bytes()[:300])


LAUNCHER = """__global__ void child(int *x) { x[threadIdx.x] = threadIdx.x; }
    __global__ void parent(int *x) { child<<<1, 4>>>(x); }"""


@pytest.mark.gpu
@pytest.mark.parametrize("keywords", [{}, {"link": "cudadevrt"}, {"options": "-dlto"}])
def test_dynamic_parallelism(keywords):
    module, x = cx.compile(LAUNCHER, **keywords), np.zeros(4, "i4")
    assert (set(module.kernels), set(module.symbols)) == ({"parent", "child"}, set())
    module.get_function("parent")(x, block=1)
    equal(x, [0, 1, 2, 3])


@pytest.mark.cpu_device
def test_the_cpu_device_refuses_by_name(nvcc):
    with pytest.raises(cx.NotSupportedError, match="dynamic parallelism"):
        cx.compile(LAUNCHER)
    for kind, noun in (("cubin", "cubin"), ("library", "library"), ("ltoir", "LTO-IR")):
        with pytest.raises(cx.NotSupportedError, match=noun):
            cx.compile(CALLER, link=[build(nvcc, PLUS, kind)])


@pytest.mark.cpu_device
def test_nvjitlink_needs_no_gpu(nvcc):
    """The checks around nvJitLink, which a machine with no GPU reaches only from inside."""
    from cuda_ext._compile.routes import link_program
    from cuda_ext._specs import Target

    gpu = Target(tuple(cx.current_device().compute_capability), True, 13000)
    plus = build(nvcc, PLUS, "ltoir")
    program = link_program(gpu, CALLER.encode(), plus, options="-optimize-unused-variables")
    assert (program.kernel_names(), set(program.symbol_names())) == (["apply"], {"step", "offset"})
    for options in ((), "-lto"):
        with pytest.raises(cx.CompileError, match="plus"):
            link_program(
                gpu, CALLER.replace("int, int", "int, double").encode(), plus, options=options
            )
