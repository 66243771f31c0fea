"""What a newcomer guesses names the call that works, and the report points at their own line."""

import copy
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest

import cuda_ext as cx

SOURCE = """
#include "more.cuh"
// __device__ float in_a_comment(float x);
__constant__ float gain;
__device__ float inlined(float x) { return 2 * x; }
static __host__ __device__ __forceinline__ int
unused(int x = 3) { return x; }
namespace ns { template <class T> __device__ T twice(T x) { return x + x; } }
__global__ void add(float *x, int nBlocks) { *x += inlined(gain); }
"""
BROKEN = "__global__ void k() { undefined; }"


@pytest.fixture(scope="module")
def module():
    return cx.compile(SOURCE, headers={"more.cuh": "__device__ inline void in_header() {}"})


@pytest.mark.parametrize("name", ["k.cu", "my kernels/größe.CU\n", "k.ptx", "no_suffix"])
def test_compiling_a_file_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("no_suffix").touch()
    with pytest.raises(cx.CompileError) as raised:
        cx.compile(name)
    assert f"Module.from_file({name.strip()!r})" in str(raised.value)


def test_compiling_ptx(module):
    with pytest.raises(cx.CompileError, match=r"PTX: use Module\("):
        cx.compile(module.ptx)


def test_source_that_ends_like_a_file_name_compiles():
    assert list(cx.compile("__global__ void k() {} // from k.cu").kernels) == ["k"]
    assert list(cx.compile("// k.cu").kernels) == []


@pytest.mark.parametrize(
    ("keyword", "meant"),
    [
        *[(each, "grid= is") for each in ("blocks", "num_blocks", "blockspergrid", "gridDim")],
        *[(each, "block= is") for each in ("threads_per_block", "blockDim", "block_size")],
        *[(each, "shared= is") for each in ("shared_mem", "smem", "shmem_size")],
        ("n_blocks", "did you mean 'nBlocks'"),
    ],
)
def test_launch_keywords_of_other_libraries(module, keyword, meant):
    with pytest.raises(TypeError, match=f"'{keyword}'; {meant}"):
        module.kernels["add"](None, 1, threads=32, **{keyword: 4})


@pytest.mark.parametrize("name", ["inlined", "unused", "in_header", "ns::twice<float>", "twice"])
def test_a_device_function_as_a_kernel(module, name):
    with pytest.raises(cx.NotFoundError, match="__device__ function.*__global__ kernel that calls"):
        module.get_function(name)


def test_a_device_function_as_a_template_instance(module):
    with pytest.raises(cx.CompileError, match="__device__ function"):
        module.instantiate("ns::twice", "float")


@pytest.mark.parametrize("name", ["in_a_comment", "x", "missing"])
def test_other_names_are_no_device_functions(module, name):
    with pytest.raises(cx.NotFoundError) as raised:
        module.get_function(name)
    assert "__device__ function" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("add", "get_function('add')"),
        ("gain", "get_global('gain')"),
        ("inlined", "__device__ function"),
        ("get_kernel", "get_function(name)"),
    ],
)
def test_attributes_of_a_module(module, name, advice):
    with pytest.raises(AttributeError) as raised:
        getattr(module, name)
    assert advice in str(raised.value)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        *[(each, "to_numpy()") for each in ("get", "numpy", "cpu", "copy_to_host")],
        ("set", "copy_from()"),
        ("data_ptr", "`ptr`"),
        ("sort", "copy_from()"),
        ("ravel", "reshape()"),
        ("tolist", "to_numpy().tolist"),
    ],
)
def test_attributes_of_a_buffer_or_symbol(module, name, advice):
    for buffer in (cx.zeros(2, "f4"), module.symbols["gain"]):
        with pytest.raises(AttributeError) as raised:
            getattr(buffer, name)
        assert advice in str(raised.value)
        assert not hasattr(buffer, name) and name not in dir(buffer)


@pytest.mark.parametrize("name", ["nothing", "_private", "", "a b(", "\0", "\ud800"])
def test_other_attributes_are_plainly_missing(module, name):
    closed = copy.deepcopy(module)
    closed.close()
    for obj in (module, closed, cx.zeros(1, "u1")):
        with pytest.raises(AttributeError) as raised:
            getattr(obj, name)
        assert ";" not in str(raised.value)


@pytest.mark.parametrize(
    ("guess", "advice"),
    [
        (lambda k: cx.asarray, "to_device(array)"),
        (lambda k: cx.RawKernel, "compile(source)"),
        (lambda k: cx.Event(), "current_stream().record()"),
        (lambda k: cx.Stream().record().elapsed_time, "elapsed_ms"),
        (lambda k: cx.Stream().wait_event, "wait()"),
        (lambda k: cx.Graph().replay, "launch()"),
        (lambda k: cx.Device(0).use, "`with device:`"),
        (lambda k: k.forall, "threads=n"),
        (lambda k: k((1,), (8,), (None, 8)), "kernel[grid, block](*args)"),
        (lambda k: k((1,), (8,)), "kernel[grid, block](*args)"),
        (lambda k: k[1, 8, 32](None, 8), "[grid, block, stream, shared]"),
        (lambda k: k(cx.zeros(2, "f4")[1], 8, block=1), "x[i:]"),
        (lambda k: cx.memcpy_htod, "copy_from()"),
        (lambda k: cx.zeros(1, [("dt", "f4")]).dt, "['dt']"),
        (lambda k: k(grid=1, block=8, args=(None, 8)), "kernel(*args, grid=, block=)"),
    ],
)
def test_other_guesses(module, guess, advice):
    with pytest.raises((AttributeError, TypeError, ValueError)) as raised:
        guess(module.kernels["add"])
    assert advice in str(raised.value)


def test_a_source_with_no_templates_gets_no_advice_on_them():
    with pytest.raises(cx.NotFoundError, match="Did you mean add.*declared __global__.$"):
        cx.compile("__global__ void add() {}").get_function("addd")


def test_a_picture_from_a_buffer():
    image = pytest.importorskip("PIL.Image")
    with pytest.raises(AttributeError, match=r"Image.fromarray, pass its to_numpy\(\)"):
        image.fromarray(cx.zeros((4, 4), "u1"))


def from_file(path):
    (path / "k.cu").write_text(BROKEN)
    cx.Module.from_file(path / "k.cu")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda module, path: cx.compile(BROKEN),
        lambda module, path: cx.compile(BROKEN, compiler="nvrtc"),
        lambda module, path: cx.link(BROKEN.encode()),
        lambda module, path: from_file(path),
        lambda module, path: module.instantiate("missing", "float"),
        lambda module, path: cx.Module.from_file(path / "missing.cu"),
        lambda module, path: cx.Module(b"not an image"),
        lambda module, path: module.get_function("missing"),
        lambda module, path: module.kernels["add"](block=1),
    ],
)
def test_an_error_follows_the_users_frames(module, tmp_path, mistake):
    with pytest.raises((cx.CudaError, TypeError, OSError)) as raised:
        mistake(module, tmp_path)
    report = "".join(traceback.format_exception(raised.value))
    assert report.count(f'File "{Path(cx.__file__).parent}') <= 1, report
    assert report.count("Traceback") == 1, report


def test_frames_of_the_users_own_code_stay(module):
    class Odd:
        def __fspath__(self):
            raise cx.CudaError("mine")

    with pytest.raises(cx.CudaError) as raised:
        cx.Module.from_file(Odd())
    assert raised.traceback[-1].name == "__fspath__"


@pytest.mark.parametrize(
    "call",
    ["cx.compile('')", "cx.Module.from_file(__file__)", "cx.check().__enter__()", "cx.timeit(int)"],
)
def test_no_gpu_warning_points_at_the_users_line(python, call):
    done = python(call, env={"CUDA_EXT_DRIVER": "auto", "CUDA_VISIBLE_DEVICES": ""})
    assert "script.py:2: NoGpuWarning" in done.stderr


def test_other_warnings_do_too():
    table = cx.to_device([cx.zeros(1, "u1")], np.uintp)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table.__reduce__()
    assert [each.filename for each in caught] == [__file__]
