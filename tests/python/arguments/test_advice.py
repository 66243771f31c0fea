"""Each piece of advice is followed: the words are found in the message, and then run as code."""

import ctypes
import re

import numpy as np
import pytest

import cuda_ext as cx

pytestmark = pytest.mark.filterwarnings("error", "ignore::cuda_ext.NoGpuWarning")

SOURCE = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <cuda/std/mdspan>
#include <cuda/std/span>
namespace s = cuda::std;
namespace geometry { struct Point { float x, y; }; }
struct Mixed { char c; float y; };
struct Flags { int x : 4, y : 4; };
union Charge { int whole; float part; };
struct Body { float3 at; float2 turns[2]; Charge charge; };
struct Sized { size_t n; };
struct Whole { int y; };
struct Byte { __nv_fp8_e4m3 y[2]; };
template <class L> using Matrix = s::mdspan<const float, s::dextents<int, 2>, L>;
using Pairs = s::mdspan<const float2, s::dextents<int, 2>, s::layout_left>;
#define K(name, parameter, read) __global__ void name(parameter, double *o) { *o = (double)(read); }
K(floats, const float *v, v[1])
K(ints, const int *v, v[1])
K(halves, const __nv_bfloat16 *v, (float)v[1])
K(fp8, const __nv_fp8_e4m3 *v, (float)v[1])
K(fp8_pairs, const __nv_fp8x2_e4m3 *v, float2(v[0]).y)
K(vectors, const float2 *v, v->y)
K(rows, const float v[][2], v[0][1])
K(pixels, const uchar4 *v, v->y)
K(points, const geometry::Point *v, v->y)
K(mixed, const Mixed *v, v->y)
K(flags, const Flags *v, v->y)
K(table, const float *const *v, v[0][1])
K(text, const char *v, v[1] - '0')
K(written, float *v, v[1] += 1)
K(written_span, s::span<float> v, v[1] += 1)
K(bodies, const Body *v, v->at.y * v->turns[1].y * v->charge.whole)
K(integer, int v, v)
K(real, float v, v)
K(sized, Sized v, v.n)
K(whole, Whole v, v.y)
K(byte, Byte v, (float)v.y[1])
K(right, Matrix<s::layout_right> v, v(0, 1))
K(left, Matrix<s::layout_left> v, v(0, 1))
K(left_pairs, Pairs v, v(0, 1).x)
K(spanned_table, s::span<const float *const> v, v[0][1])
K(raw, const unsigned char *v, ((const float *)v)[1])
K(stride, Matrix<s::layout_stride> v, v(0, 1))
"""
GRID = np.float32([[1, 2], [3, 4]])
RECORDS = np.array([(2, 1)], [("y", "f8"), ("x", "f8")])


def bodies(turns_dtype, turns):
    """As people mirror a Body: its vectors and its union as arrays."""
    dtype = [("at", "f8", 3), ("turns", *turns_dtype), ("charge", "u1", 4)]
    return np.array([([0, 0.5, 0], turns, [1, 0, 0, 0])], dtype)


@pytest.fixture(scope="module")
def module():
    with cx.compile(SOURCE) as module:
        yield module


def run(module, kernel, value):
    out = np.zeros(1)
    module.kernels[kernel](value, out, block=1)
    return out[0]


def follow(module, kernel, array, advice, code=None, wrap=lambda value: value):
    """What the kernel reads once `array` has been through the code that the message gives."""
    with pytest.raises((TypeError, ValueError, cx.ArgumentWarning)) as caught:
        run(module, kernel, wrap(array))
    found = re.search(advice, str(caught.value))
    assert found, caught.value
    names = {**vars(cx), "np": np, "ctypes": ctypes, "module": module, "array": array}
    return run(module, kernel, wrap(eval(found.expand(code or r"\g<0>"), names)))


CONVERT = r"to_device\(array, .*?\)+|array\.astype\(.*?\)"
VIEW = r"(array|asbuffer\(array\))\.view\(.*\)"


@pytest.mark.parametrize("place", [np.asarray, cx.to_device], ids=["host", "device"])
@pytest.mark.parametrize(
    "kernel, array, advice, code",
    [
        ("floats", np.float64([1, 2]), CONVERT, None),
        ("floats", np.int32([1, 2]), CONVERT, None),
        ("ints", np.float32([1, 2.5]), CONVERT, None),
        ("halves", np.float32([1, 2]), CONVERT, None),
        ("fp8", np.float32([1, 2]), CONVERT, None),
        ("fp8_pairs", np.float32([1, 2]), CONVERT, None),
        ("vectors", np.float64([1, 2]), CONVERT, None),
        ("rows", np.float64(GRID), CONVERT, None),
        ("floats", np.complex64([1 + 2j]), r"its (view\(.*\))", r"array.\1"),
        ("points", GRID, VIEW, None),
        ("points", GRID.view("V8"), VIEW, None),
        ("points", GRID.view("u1"), VIEW, None),
        ("raw", GRID, r"its (view\(.*\))", r"array.\1"),
        ("points", RECORDS, CONVERT, None),
        ("vectors", RECORDS, CONVERT, None),
        ("bodies", bodies(("f4", (2, 2)), [[0, 0], [0, 4]]), CONVERT, None),
        ("bodies", bodies(("c16", 2), [0, 4j]), CONVERT, None),
        ("flags", RECORDS.astype([("y", "i4"), ("x", "i4")]), CONVERT, None),
        ("mixed", GRID, r"to_device\(values, (.*)\),", r"to_device([{'c': 1, 'y': 2}], \1)"),
        ("flags", GRID, r"to_device\(values, (.*)\),", r"to_device([{'x': 1, 'y': 2}], \1)"),
        ("table", GRID, "a list of arrays", "list(array)"),
        ("pixels", np.arange(1, 13, dtype="u1").reshape(4, 3), r"reshape\(-1\)", r"array.\g<0>"),
        ("integer", np.array(2), r"its (item\(\))", r"array.\1"),
    ],
)
def test_elements(module, place, kernel, array, advice, code):
    assert follow(module, kernel, place(array), advice, code) == 2


@pytest.mark.parametrize(
    "kernel, make, advice, code",
    [
        ("floats", lambda: cx.to_device(GRID.T).T, r"to_device\(array\)", None),
        ("floats", lambda: cx.to_device(GRID).T, r"asbuffer\(array\)\.pointer\(\)", None),
        ("vectors", lambda: cx.to_device(np.float32([0, 1, 2]))[1:], r"to_device\(array\)", None),
        ("right", lambda: cx.to_device(GRID.T).T, r"to_device\(array\)", None),
        ("left", lambda: cx.to_device(GRID), r"to_device\(array, order='F'\)", None),
        ("left_pairs", lambda: cx.to_device(GRID[..., None].repeat(2, 2)), "to_device.*", None),
        (
            "spanned_table",
            lambda: [cx.to_device(GRID)],
            r"to_device\(list(.*)",
            r"to_device(array\1",
        ),
        ("stride", lambda: cx.to_device(GRID[::-1])[::-1], r"to_device\(array\)", None),
        ("floats", lambda: [1, 2], r"to_device\(value, dtype\)", "to_device(array, 'f4')"),
        ("floats", GRID.tobytes, r"np\.frombuffer", r"\g<0>(array, 'f4')"),
        ("floats", lambda: np.ma.array(GRID), r"its (filled\(\))", r"array.\1"),
        ("floats", lambda: GRID.astype(object), CONVERT, None),
        (
            "points",
            lambda: GRID.astype(">f4").view([("x", ">f4"), ("y", ">f4")]),
            r"array\.astype.*",
            None,
        ),
        ("text", lambda: "12", r"text(\.encode\(\))", r"array\1"),
        ("written", lambda: np.broadcast_to(np.float32(1), 2), r"np\.array\(array\)", None),
        ("integer", lambda: 2.0, r"int\(\)", "int(array)"),
        ("real", lambda: 2 + 0j, "its real part", "array.real"),
    ],
)
def test_layouts_and_other_values(module, kernel, make, advice, code):
    assert follow(module, kernel, make(), advice, code) == 2


@pytest.mark.parametrize(
    "kernel, make, advice, code",
    [
        ("sized", lambda: cx.to_device(np.uint64(2)), r"array\.item\(\)", None),
        ("whole", lambda: cx.to_device(np.int32(2)), r"asbuffer\(array\)\.to_numpy\(\)", None),
        ("whole", lambda: np.array(1.9), r"np\.rint\(array\)\.astype\(int\)", None),
        ("byte", lambda: np.uint8([0, 0x40]), r"array\.view\(\[.*\]\)", None),
        ("byte", lambda: np.uint8([0, 2]), r"array\.astype\(float\)", None),
    ],
)
def test_fields(module, kernel, make, advice, code):
    assert follow(module, kernel, make(), advice, code, wrap=lambda value: (value,)) == 2


@pytest.mark.parametrize("place", [np.asarray, cx.to_device], ids=["host", "device"])
def test_pairs_of_the_other_8_bit_format(module, place):
    pairs = np.uint8([0x3C, 0x40]).view(module.dtype("__nv_fp8x2_e5m2"))
    assert follow(module, "fp8_pairs", place(pairs), "to_device.*") == 2


@pytest.mark.parametrize("place", [cx.Buffer.to_numpy, cx.Buffer.copy], ids=["host", "device"])
@pytest.mark.parametrize("kernel", ["ints", "floats"])
def test_8_bit_floats_for_other_numbers(module, place, kernel):
    array = place(cx.to_device([1, 2], module.dtype("__nv_fp8_e4m3")))
    assert follow(module, kernel, array, r"to_device\(.*'\)") == 2


@pytest.mark.parametrize("kernel", ["floats", "written", "written_span"])
@pytest.mark.parametrize("make", [lambda: np.ones(2), lambda: cx.zeros(4, "f4")[::2]])
def test_a_copy_of_an_output_must_be_kept(module, kernel, make):
    with pytest.raises((TypeError, ValueError)) as caught:
        run(module, kernel, make())
    assert ("keep the copy" in str(caught.value)) == (kernel != "floats")


def test_a_column_major_buffer_as_its_pointer(module):
    assert run(module, "left", cx.to_device(GRID, order="F").pointer()) == 2


def test_a_raw_address(module):
    buffer = cx.to_device(GRID)
    assert follow(module, "floats", buffer.ptr, r"(ctypes\.c_void_p)\(address\)", r"\1(array)") == 2


@pytest.mark.parametrize(
    "mistake, advice, remedy",
    [
        (
            "cx.zeros(4, 'f8').copy_from(b)",
            "to_device(source, dtype)",
            "cx.zeros(4, 'f8').copy_from(cx.to_device(b, 'f8'))",
        ),
        ("b.fill([1, 2])", "copy_from()", "b[0].copy_from([1, 2])"),
        ("b.copy_from([1, 2])", "[...] =", "b.__setitem__(..., [1, 2])"),
        ("b.T.reshape(4)", "copy().reshape()", "b.T.copy().reshape(4)"),
        ("b[0, 0, ...].view('u1')", "reshape(1).view()", "b[0, 0, ...].reshape(1).view('u1')"),
        ("b.T.view('u1')", "copy().view()", "b.T.copy().view('u1')"),
        ("b[[0, 1]]", "to_numpy()", "b.to_numpy()[[0, 1]]"),
        ("b.copy_to(bytes(16))", "bytearray", "b.copy_to(bytearray(16))"),
        (
            "memoryview(cx.zeros(1, 'bfloat16'))",
            "view('uint8')",
            "memoryview(cx.zeros(1, 'bfloat16').view('uint8'))",
        ),
        ("np.ndarray(4, 'f4', buffer=b)", "to_numpy()", "np.ndarray(4, 'f4', buffer=b.to_numpy())"),
    ],
)
def test_buffers(mistake, advice, remedy):
    names = {"cx": cx, "np": np, "b": cx.to_device(GRID)}
    with pytest.raises((TypeError, ValueError, IndexError, BufferError), match=re.escape(advice)):
        eval(mistake, names)
    eval(remedy, names)
