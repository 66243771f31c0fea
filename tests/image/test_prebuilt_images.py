"""What `Module` knows about images that nvcc built, and how it refuses damaged ones."""

import os

import image_builders as build
import numpy as np
import pytest
from host_abi import PLAIN_CHAR
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SOURCE = r"""
struct Base { char tag; };
namespace geo {
struct Shift : Base { double by; short lanes[3]; };
__constant__ float taps[2][2];
}
static __device__ int counter;
const __constant__ int fixed[2] = {7, 8};
__managed__ int total;

template <class T> __global__ void scale(T a, const T *x, T *y) {
    y[threadIdx.x] = a * x[threadIdx.x] + geo::taps[1][0];
}
template __global__ void scale<float>(float, const float *, float *);

extern "C" __global__ void shift(geo::Shift s, double *out) {
    *out = s.tag + s.by + s.lanes[2] + fixed[counter++ & 1];
}
extern "C" __global__ void plain(float a, int n, float *out) { *out = a * n; }
"""
PTX_ONLY = "-arch=compute_75"
SEVERAL = ("-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_75,code=compute_75")
X = np.arange(4, dtype="f4")


def on_gpu(*flags):
    return pytest.param(flags, marks=pytest.mark.gpu)


def load(nvcc, *flags):
    return cx.Module(nvcc(SOURCE, "image", *flags).read_bytes())


@pytest.mark.parametrize(
    "flags",
    [
        ("-ptx",),
        ("-fatbin",),
        ("-fatbin", "--no-compress", PTX_ONLY),
        ("-fatbin", "--compress-mode=speed", PTX_ONLY),
        ("-fatbin", *SEVERAL),
        on_gpu("-cubin"),
    ],
    ids=" ".join,
)
def test_names_and_mangled_types(nvcc, flags):
    module = load(nvcc, *flags)
    assert set(module.kernels) == {"scale<float>", "shift", "plain"}
    assert {name: each.space for name, each in module.symbols.items()} == {
        "geo::taps": "constant",
        "counter": "global",
        "fixed": "constant",
        "total": "managed",
    }
    taps = module.get_global("taps")
    assert not taps.typed and taps.nbytes == 16
    module.get_global("taps", "f4", (2, 2)).copy_from([[0, 0], [100, 0]])

    scale, y = module.get_function("scale<float>"), np.zeros(4, "f4")
    assert [param.ctype for param in scale.params] == ["float", "const float *", "float *"]
    scale(2, X, y, block=4)
    equal(y, 2 * X + 100)
    with pytest.raises(TypeError, match="float64"):
        scale(2, X.astype("f8"), y, block=4)


@pytest.mark.parametrize(
    "flags", [("-G", "-ptx"), ("-G", "-fatbin"), on_gpu("-G", "-cubin")], ids=" ".join
)
def test_a_debug_build_has_every_type(nvcc, flags):
    module = load(nvcc, *flags)
    taps = module.get_global("geo::taps")
    assert (taps.dtype, taps.shape) == ("f4", (2, 2)) and module.get_global("fixed").readonly
    layout = np.dtype([("tag", PLAIN_CHAR), ("by", "f8"), ("lanes", "i2", 3)], align=True)
    assert module.dtype("Shift") == layout

    shift, out = module.get_function("shift"), np.zeros(1)
    assert [param.name for param in shift.params] == ["s", "out"]
    shift({"tag": 1, "by": 0.5, "lanes": [0, 0, 20]}, out, block=1)
    assert out[0] == 1 + 0.5 + 20 + 7


@pytest.mark.parametrize("flag", ["-ptx", "-fatbin"])
def test_ptx_declarations_tell_integers_from_floats(nvcc, flag):
    plain, out = load(nvcc, flag).get_function("plain"), np.zeros(1, "f4")
    plain(3, -2, out, block=1)
    assert out[0] == -6
    with pytest.raises(TypeError):
        plain(3, 2.5, out, block=1)


@pytest.mark.gpu
def test_a_cubin_gives_only_sizes(nvcc):
    plain, out = load(nvcc, "-cubin").get_function("plain"), np.zeros(1, "f4")
    with pytest.raises(TypeError, match="signature"):
        plain(3.0, 2, out, block=1)
    plain(np.float32(3), np.int32(2), out, block=1)
    assert out[0] == 6


@pytest.mark.parametrize("flags", [("-ptx",), on_gpu("-cubin")], ids=" ".join)
def test_a_signature_adds_types_and_is_checked(nvcc, flags):
    module, out = load(nvcc, *flags), np.zeros(1, "f4")
    plain = module.get_function("plain", "(f32 a, /* times */ int32_t n, float *__restrict__ out)")
    plain(1.5, 4, out, block=1)
    assert out[0] == 6
    with pytest.raises(TypeError, match="out"):
        plain(1.5, 4, np.zeros(1), block=1)
    for wrong, reason in [
        ("float a, int n", "3 parameters"),
        ("double a, int n, float *out", "8 bytes"),
        ("float a int n, float *out", "expected ','"),
    ]:
        with pytest.raises((TypeError, ValueError), match=reason):
            module.get_function("plain", wrong)


def test_a_signature_may_name_a_struct_that_the_image_does_not_describe(nvcc):
    shift = load(nvcc, "-ptx").get_function("shift", "geo::Shift s, double *out")
    layout = np.dtype([("tag", "i1"), ("by", "f8"), ("lanes", "i2", 3)], align=True)
    out = np.zeros(1)
    shift(np.array((1, 0.5, [0, 0, 20]), layout)[()], out, block=1)
    assert out[0] == 1 + 0.5 + 20 + 7
    with pytest.raises(TypeError):
        shift(bytes(16), out, block=1)


@pytest.mark.parametrize("flags", [("-fatbin",), on_gpu("-cubin")], ids=" ".join)
def test_every_truncation_is_refused(nvcc, flags):
    data = memoryview(nvcc(SOURCE, "image", *flags).read_bytes())
    for length in range(len(data)):
        with pytest.raises(cx.ImageError):
            cx.Module(data[:length])


def test_damaged_ptx_is_refused(nvcc):
    ptx = nvcc(SOURCE, "image", "-ptx").read_text()
    with pytest.raises(cx.ImageError, match="truncated"):
        cx.Module(ptx[: ptx.rindex("ret;")])
    with pytest.raises(cx.ImageError):
        cx.Module(ptx.replace(".visible", "\0.visible"))


def test_a_fatbin_with_no_code_for_the_device_says_what_it_holds():
    data = build.fatbin(build.fatbin_entry(build.FATBIN_CUBIN, 35, build.cubin(35)))
    with pytest.raises((cx.ImageError, cx.NotSupportedError), match="sm_35|no PTX"):
        cx.Module(data)


@pytest.mark.gpu
def test_exact_names_work_without_libzstd(nvcc, python, tmp_path):
    (tmp_path / "libzstd.so.1").symlink_to(cx._image.__file__)  # a library with none of its names
    script = """
        import sys
        module = cx.Module.from_file(sys.argv[1])
        assert not module.kernels and module.get_global("fixed", "i4", 2)[1] == 8
        out = np.zeros(1, "f4")
        module.get_function("plain", "float a, int n, float *out")(1.5, 4, out, block=1)
        assert out[0] == 6
    """
    hidden = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    path = nvcc(SOURCE, "image", "-fatbin", PTX_ONLY)
    python(script, path, env={"LD_LIBRARY_PATH": hidden}, check=True)
