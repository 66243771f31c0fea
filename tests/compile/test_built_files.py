"""The kernels in objects, libraries and executables."""

import ctypes.util
import pickle
import sys

import image_builders as build
import numpy as np
import pytest

import cuda_ext as cx

SHARED = """
static __constant__ int own = OWN;
static __global__ void which(int *x) { *x = own; }
template <class T> __global__ void twice(T *x) { *x *= 2; }
"""
FIRST = f"""#include <cstdio>
#define OWN 1
{SHARED}
static struct Start {{ Start() {{ puts("host code ran"); }} }} start;
__constant__ int offset = 3;
__global__ void add(int *x) {{ *x += offset; }}
int main() {{ which<<<1, 1>>>(0); twice<<<1, 1>>>((int *)0); }}"""
SECOND = f"""#define OWN 2
{SHARED}
__device__ int factor = 10;
__global__ void times(int *x) {{ *x *= factor; }}
void launch() {{ which<<<1, 1>>>(0); twice<<<1, 1>>>((int *)0); }}"""
PIC = "-Xcompiler=-fPIC"


def apply(module, *names, start=1):
    x = np.int32([start])
    for name in names:
        module.kernels[name](x, block=1)
    return x[0]


def both(nvcc, name, *flags):
    return nvcc(FIRST, name, *flags, nvcc(SECOND, "second.o", "-c", PIC))


@pytest.mark.parametrize(
    "name, flags", [("app", []), ("lib.so", ["-shared", PIC]), ("lib.a", ["-lib"])]
)
def test_every_source_file_of_a_binary(nvcc, name, flags, capfd):
    original = cx.Module.from_file(both(nvcc, name, *flags))
    for module in (original, pickle.loads(pickle.dumps(original))):
        assert sorted(module.kernels) == ["add", "times", "twice<int>", "which@1", "which@2"]
        assert sorted(module.symbols) == ["factor", "offset", "own@1", "own@2"]
        module.get_global("offset", "i4").copy_from(4)
        module.get_global("factor", "i4").copy_from(100)
        assert apply(module, "add", "times", "twice<int>") == 1000
        assert {apply(module, "which@1"), apply(module, "which@2")} == {1, 2}
        module.get_global("own@2", "i4").copy_from(7)
        assert apply(module, "which@2") == 7
    with pytest.raises(cx.NotFoundError, match="which@1, which@2"):
        original.get_function("which")
    assert "ran" not in capfd.readouterr().out
    assert (original.compiler, original.cubin) == (None, None) and ".entry _Z5times" in original.ptx


@pytest.mark.parametrize("flags", [["-c"], ["-dc"], ["-c", "-G"], ["-rdc=true"], []], ids=str)
def test_one_source_file(nvcc, flags):
    module = cx.Module(nvcc(FIRST, "built", *flags).read_bytes())
    assert sorted(module.kernels) == ["add", "twice<int>", "which"]
    assert apply(module, "add", "twice<int>") == 8
    assert module.symbols["offset"].typed == ("-G" in flags)


def test_a_program_whose_files_call_each_other(nvcc):
    callee = nvcc(
        "__device__ int factor = 10; __device__ int f(int x) { return x * factor; }", "f.o", "-dc"
    )
    caller = "__device__ int f(int); __global__ void k(int *x) { *x = f(*x); } int main() {}"
    module = cx.Module.from_file(
        nvcc(
            caller,
            "app",
            "-rdc=true",
            callee,
            nvcc(SECOND.replace("factor", "by"), "whole.o", "-c"),
        )
    )
    module.get_global("factor", "i4").copy_from(3)
    assert apply(module, "k", "times") == 30
    with pytest.raises(cx.CompileError, match=r"f\(int\)"):
        cx.Module.from_file(nvcc(caller, "k.o", "-dc"))


def test_files_with_nothing_for_this_device(nvcc):
    elsewhere = "-gencode=arch=compute_75,code=sm_75"
    if cx.current_device().compute_capability == (7, 5):
        pytest.skip("needs another GPU than sm_75")
    with pytest.raises((cx.ImageError, cx.NotSupportedError), match="sm_75.*-arch="):
        cx.Module.from_file(nvcc(FIRST, "app", elsewhere))
    with pytest.warns(RuntimeWarning, match="1 of its source files"):
        module = cx.Module.from_file(nvcc(FIRST, "app", nvcc(SECOND, "old.o", "-c", elsewhere)))
    assert apply(module, "add") == 4 and "times" not in module.kernels
    with pytest.raises(cx.ImageError, match="no device code"):
        cx.Module.from_file(sys.executable)


def test_what_does_not_apply_or_is_cut_short(nvcc):
    path = nvcc(FIRST, "built", "-c")
    with pytest.raises(TypeError, match="already built.*defines"):
        cx.Module.from_file(path, defines={"A": 1})
    with pytest.raises(TypeError, match="include_dir'.*include_dirs"):
        cx.Module.from_file(path, include_dir=".")
    with pytest.raises(cx.ImageError, match="truncated"):
        cx.Module(path.read_bytes()[:-100])


def test_a_texture_for_a_mangled_parameter(nvcc):
    source = """__global__ void fetch(cudaTextureObject_t t, unsigned long long n, float *x) {
        *x = tex1D<float>(t, n + 0.5f); }"""
    fetch, x = cx.Module.from_file(nvcc(source, "k.o", "-c")).kernels["fetch"], np.zeros(1, "f4")
    texture = cx.Texture(np.float32([5, 6, 7]))
    fetch(texture, 2, x, block=1)
    assert x[0] == 7
    with pytest.raises(OverflowError):
        fetch(texture, -1, x, block=1)
    with pytest.raises(TypeError, match="Texture"):
        fetch(cx.zeros(3, "f4"), 2, x, block=1)


def test_the_code_that_an_image_has(nvcc):
    ptx = nvcc(SECOND, "k.ptx", "-ptx").read_text()
    assert (cx.Module(ptx).ptx, cx.Module(ptx).cubin) == (ptx, None)
    module = cx.Module.from_file(nvcc(SECOND, "k.o", "-c"))
    assert apply(cx.Module(module.ptx), "times") == 10 and b".text._Z5times" in module.cubin


@pytest.mark.cpu_device
@pytest.mark.parametrize("listing", ["ptx", "cubin"])
def test_damage_in_an_entry_that_the_device_does_not_need(listing):
    if not ctypes.util.find_library("zstd"):
        pytest.skip("needs libzstd")
    ptx = build.fatbin_entry(build.FATBIN_PTX, 75, f"{build.PTX_HEADER}.global .u32 x;".encode())
    damaged = build.fatbin_entry(build.FATBIN_CUBIN, 52, b"not zstd", build.ZSTD, 64)
    module = cx.Module(build.fatbin(ptx, damaged))
    with pytest.raises(cx.ImageError, match="does not decompress"):
        getattr(module, listing)
