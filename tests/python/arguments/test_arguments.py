"""What each kind of kernel parameter takes, and what it refuses."""

import ctypes
import enum
import math
import struct

import numpy as np
import pytest
from host_abi import PLAIN_CHAR
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

INTEGERS = {
    "signed char": "i1",
    "unsigned char": "u1",
    "short": "i2",
    "unsigned short": "u2",
    "int": "i4",
    "unsigned": "u4",
    "long long": "i8",
    "size_t": "u8",
    "Mode": "u1",
}
OTHERS = ["bool", "float", "double", "__half", "__nv_bfloat16", "cuComplex", "cuDoubleComplex"]
STRUCTS = ["float4", "int2", "Light", "Big", "complex<float>"]
POINTEES = ["int", "float", "char", "void", "float4", "float2", "cuComplex", "complex<float>"]
POINTEES += ["__half", "Light", "const float", "bool", "float *"]
TYPES = [*INTEGERS, *OTHERS, *STRUCTS, *(f"{pointee} *" for pointee in POINTEES)]
TYPES += ["cudaTextureObject_t", "cudaSurfaceObject_t"]

SOURCE = r"""
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda/std/complex>
using cuda::std::complex;
enum class Mode : unsigned char { slow, fast };
struct Light { char on; double power; int ids[3]; };
struct Big { int values[1000]; };
struct Span { const float *from; float *to; int n; };
__device__ int variable[4];

__global__ void move(Span s) { for (int i = 0; i < s.n; i++) s.to[i] = s.from[i]; }
__global__ void add(const int *a, const int *b, int *out) {
    out[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
}
__global__ void twice(int *a, int *b) { a[threadIdx.x] += 1; b[threadIdx.x] += 10; }
__global__ void cheat(const int *a) { *const_cast<int *>(a) = 99; }
__global__ void mixed(char a, double b, short c, float4 d, bool e, double *out) {
    *out = a + b + c + d.w + e;
}
""" + "".join(
    f"__global__ void echo{number}({ctype} value, unsigned char *out) "
    "{ memcpy(out, &value, sizeof value); }\n"
    for number, ctype in enumerate(TYPES)
)


def ptx_echo(name, declaration, size):
    load = "".join(
        f"ld.param.b{8 * min(size, 4)} %v, [value+{at}]; st.b{8 * min(size, 4)} [%p+{at}], %v;\n"
        for at in range(0, size, 4)
    )
    return (
        f".visible .entry {name}(.param {declaration}, .param .u64 out) {{\n"
        f".reg .b64 %p; .reg .b32 %v; ld.param.u64 %p, [out];\n{load}ret; }}\n"
    )


PTX = ".version 7.0\n.target sm_75\n.address_size 64\n" + "".join(
    ptx_echo(*each)
    for each in [
        ("f32", ".f32 value", 4),
        ("f64", ".f64 value", 8),
        ("u16", ".u16 value", 2),
        ("u32", ".u32 value", 4),
        ("u64", ".u64 value", 8),
        ("ptr", ".u64 .ptr .global .align 4 value", 8),
        ("four", ".align 4 .b8 value[4]", 4),
        ("eight", ".align 8 .b8 value[8]", 8),
        ("sixteen", ".align 8 .b8 value[16]", 16),
    ]
)


class Light(ctypes.Structure):
    _fields_ = [("on", ctypes.c_char), ("power", ctypes.c_double), ("ids", ctypes.c_int * 3)]


class SmallLight(ctypes.Structure):
    _fields_ = [("on", ctypes.c_char), ("power", ctypes.c_float), ("ids", ctypes.c_int * 3)]


class Mode(enum.IntEnum):
    FAST = 1


class Echo:
    """A kernel that returns the bytes of its first argument."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.out = cx.zeros(kernel.params[0].size, "u1")

    def __call__(self, value):
        self.kernel(value, self.out, block=1)
        return bytes(self.out)

    def address(self, value):
        return int.from_bytes(self(value), "little")

    def refuses(self, value, error=TypeError, match=None):
        self.out.fill(0xEE)
        with pytest.raises(error, match=match) as caught:
            self(value)
        assert self.kernel.name in str(caught.value)
        assert set(bytes(self.out)) == {0xEE}


@pytest.fixture(scope="module")
def module():
    with cx.compile(SOURCE) as module:
        yield module


@pytest.fixture
def echo(module):
    return lambda ctype: Echo(module.get_function(f"echo{TYPES.index(ctype)}"))


@pytest.fixture
def bare():
    module = cx.Module(PTX)
    return lambda name, signature=None: Echo(module.get_function(name, signature))


def raw(value, dtype):
    return np.array(value, dtype).tobytes()


class TestNumbers:
    @pytest.mark.parametrize("ctype", INTEGERS)
    def test_integers(self, echo, ctype):
        kernel, dtype = echo(ctype), INTEGERS[ctype]
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        for value in (low, high, np.int64(low), np.uint64(high), np.int8(5), True, np.True_):
            assert kernel(value) == raw(int(value), dtype)
        assert kernel(Mode.FAST) == raw(1, dtype)
        for value in (low - 1, high + 1):
            kernel.refuses(value, OverflowError, str(value))
        kernel.refuses(10**5000, OverflowError)
        kernel.refuses(np.int8(-1) if low == 0 else np.uint64(2**63), OverflowError)
        for value in (1.0, np.float32(1), 1j, "1", None, [1], np.ones(1, dtype), b"\1" * 4):
            kernel.refuses(value, match="value")
        kernel.refuses(cx.zeros((), dtype))

    def test_bool(self, echo):
        kernel = echo("bool")
        assert [kernel(v) for v in (True, 0, np.True_, np.int64(1))] == [b"\1", b"\0", b"\1", b"\1"]
        kernel.refuses(2, OverflowError)
        kernel.refuses(-1, OverflowError)
        kernel.refuses(1.0)
        kernel.refuses(None)

    @pytest.mark.parametrize(
        ("ctype", "dtype"), [("float", "f4"), ("double", "f8"), ("__half", "f2")]
    )
    def test_floats(self, echo, ctype, dtype):
        kernel = echo(ctype)
        for value in (0.1, -0.0, 3, True, math.inf, 1e-300, np.float16(0.1), np.float64(0.1)):
            assert kernel(value) == raw(value, dtype)
        for value in (np.float32(0.1), np.int8(-3), np.uint64(9), np.longdouble(0.5), np.True_):
            assert kernel(value) == raw(value, dtype)
        assert np.isnan(np.frombuffer(kernel(math.nan), dtype)[0])
        for value in (1j, np.complex64(1), np.complex128(1), np.ones(1, dtype), [1.0], "1", None):
            kernel.refuses(value)
        kernel.refuses(cx.zeros((), dtype))
        kernel.refuses(10**400, OverflowError)

    @pytest.mark.parametrize(
        ("ctype", "value"),
        [
            ("float", 1e39),
            ("float", -(2**128)),
            ("__half", 65520),
            ("__half", np.float32(1e5)),
            ("__nv_bfloat16", 3.4e38),
            ("cuComplex", 1e39j),
        ],
    )
    def test_finite_never_becomes_infinite(self, echo, ctype, value):
        echo(ctype).refuses(value, OverflowError)

    def test_rounding_happens_once(self, echo):
        assert echo("__half")(1 + 2**-11 + 2**-40) == raw(1 + 2**-10, "f2")
        assert echo("__half")(2**-25 + 2**-60) == b"\1\0"
        assert echo("__nv_bfloat16")(1 + 2**-8 + 2**-40) == b"\x81\x3f"
        assert echo("__nv_bfloat16")(1 + 2**-8) == b"\x80\x3f"
        assert echo("float")(2**60 + 2**36 + 1) == raw(2.0**60 + 2.0**37, "f4")

    def test_bfloat16_scalars(self, echo):
        value = pytest.importorskip("ml_dtypes").bfloat16(-1.5)
        assert echo("__nv_bfloat16")(value) == value.tobytes()
        assert echo("float")(value) == raw(-1.5, "f4")
        echo("short").refuses(value)

    @pytest.mark.parametrize(
        ("ctype", "dtype"),
        [("cuComplex", "c8"), ("cuDoubleComplex", "c16"), ("complex<float>", "c8")],
    )
    def test_complex(self, echo, ctype, dtype):
        kernel = echo(ctype)
        for value in (1 - 0.1j, 2, 0.5, np.complex64(1j), np.complex128(0.1j), np.int8(3)):
            assert kernel(value) == raw(value, dtype)
        for value in ("1j", None, np.ones(1, dtype)):
            kernel.refuses(value)

    def test_mixed_sizes_are_each_aligned(self, module):
        out = np.zeros(1)
        module.get_function("mixed")(1, 20, 300, (0, 0, 0, 4000), True, out, block=1)
        assert out[0] == 4322


class TestPointers:
    @pytest.mark.parametrize(
        ("pointee", "taken", "refused"),
        [
            ("int", ["i4", "u4"], ["i8", "i2", "f4", "u1"]),
            ("float", ["f4"], ["f8", "i4", "c8", "f2"]),
            ("__half", ["f2"], ["u2", "bfloat16"]),
            ("bool", ["?"], ["i4"]),
            ("char", ["i1", "u1", "?", "S1"], ["i2"]),
            ("void", ["i1", "f8", "c16", "i4,f4"], []),
            ("float4", ["f4"], ["i4", "f8", "c16"]),
            ("float2", ["f4", "c8"], ["f8", "c16"]),
            ("cuComplex", ["c8"], ["c16", "f8"]),
            ("complex<float>", ["c8"], ["c16", "f8"]),
            ("float *", [np.uintp], ["f4", "f8"]),
            ("Light", [], ["u1", "V32", "f8,f8,f8,f8"]),
        ],
    )
    def test_dtypes(self, echo, pointee, taken, refused):
        kernel = echo(f"{pointee} *")
        for dtype in taken:
            buffer = cx.zeros(8, dtype)
            assert kernel.address(buffer) == buffer.ptr
            assert kernel.address(np.zeros(8, buffer.dtype))
        for dtype in refused:
            buffer = cx.zeros(8, dtype)
            kernel.refuses(buffer, match="value")
            kernel.refuses(buffer.pointer())
            kernel.refuses(np.zeros(8, buffer.dtype))

    def test_structs_need_the_compilers_layout(self, echo, module):
        light, kernel = module.dtype("Light"), echo("Light *")
        by_hand = np.dtype([("on", PLAIN_CHAR), ("power", "f8"), ("ids", "i4", 3)], align=True)
        for dtype in (light, by_hand):
            buffer = cx.zeros(2, dtype)
            assert kernel.address(buffer) == buffer.ptr
        kernel.refuses(cx.zeros(2, [("on", PLAIN_CHAR), ("power", "f8"), ("ids", "i4", 3)]))

    def test_the_message_says_what_came_and_what_to_do(self, echo):
        with pytest.raises(TypeError) as caught:
            echo("const float *")(cx.zeros(1, "f8"))
        for part in ("const float *value", "float32", "float64"):
            assert part in str(caught.value)

    @pytest.mark.parametrize("memory", ["device", "pinned", "managed"])
    def test_views_pass_their_own_address(self, echo, memory):
        buffer, kernel = cx.zeros((4, 6), "i4", memory=memory), echo("int *")
        for view in (buffer, buffer[1:], buffer[2, 3:], buffer[1:2, 2:4], buffer[1, 2, ...]):
            assert kernel.address(view) == view.ptr
        kernel(buffer[:0, ::2])

    def test_other_things_that_are_addresses(self, echo, module):
        kernel, symbol = echo("int *"), module.get_global("variable")
        assert kernel.address(symbol) == symbol.ptr
        assert kernel.address(ctypes.c_void_p(4096)) == 4096
        assert kernel.address(None) == kernel.address(ctypes.c_void_p()) == 0

    @pytest.mark.parametrize(
        "value", [0, 4096, np.uint64(4096), 1.0, [1, 2], "text", b"1234", np.int32(1), True]
    )
    def test_things_that_are_not(self, echo, value):
        echo("int *").refuses(value)
        echo("void *").refuses(value)

    @pytest.mark.parametrize("index", [np.s_[::2], np.s_[::-1], np.s_[:, 1], np.s_[1:3, 1:3]])
    def test_only_pointer_passes_a_strided_view(self, echo, index):
        view = cx.zeros((4, 6), "i4")[index]
        for kernel in (echo("int *"), echo("void *")):
            kernel.refuses(view, ValueError, "contiguous")
            assert kernel.address(view.pointer()) == view.ptr

    def test_fortran_order_is_not_contiguous(self, echo):
        echo("int *").refuses(cx.zeros((4, 6), "i4").T, ValueError)

    def test_alignment(self, echo):
        floats = cx.zeros(12, "f4")
        assert echo("float4 *").address(floats[4:]) == floats.ptr + 16
        for argument in (floats[1:5], floats[2:6].pointer()):
            echo("float4 *").refuses(argument, ValueError, "align")
        echo("int *").refuses(cx.zeros(9, "u1")[1:].view("i4"), ValueError, "align")

    def test_whole_vectors(self, echo):
        for argument in (cx.zeros(6, "f4"), np.zeros(6, "f4")):
            echo("float4 *").refuses(argument, (TypeError, ValueError))

    def test_a_closed_buffer(self, echo):
        buffer = cx.zeros(4, "i4")
        arguments = [buffer, buffer[1:], buffer.pointer()]
        buffer.close()
        for argument in arguments:
            echo("int *").refuses(argument, ValueError, "closed")


class TestNumpyArrays:
    @pytest.mark.parametrize(
        "vary",
        [
            lambda a: a[:12],
            lambda a: a[::-2],
            lambda a: a.reshape(4, 6)[:, :3].T,
            lambda a: a.view("u1")[1:49].view("i4"),
            lambda a: a.view(">i4")[:12],
        ],
    )
    def test_any_layout_is_copied_both_ways(self, module, vary):
        base, expected = np.zeros(24, "i4"), np.zeros(24, "i4")
        a, out = vary(np.zeros(24, "i4")), vary(base)
        a[...] = np.arange(12).reshape(a.shape)
        module.get_function("add")(a, np.arange(12, dtype="i4") * 100, out, block=12)
        vary(expected)[...] = np.arange(12).reshape(a.shape) * 101
        equal(base, expected)

    def test_elements_that_the_kernel_skips_are_kept(self, module):
        a, b = np.arange(8, dtype="i4"), np.array(5, "i4")
        module.get_function("twice")(a, b, block=1, stream=cx.Stream())
        assert (a.tolist(), b) == ([1, *range(1, 8)], 15)

    def test_const_is_not_copied_back(self, module):
        a = np.zeros(1, "i4")
        module.get_function("cheat")(a, block=1)
        assert a[0] == 0

    def test_read_only_is_not_copied_back(self, module):
        a, b = np.broadcast_to(np.int32(0), 4), np.zeros(4, "i4")
        with pytest.warns(cx.ArgumentWarning, match="read-only"):
            module.get_function("twice")(a, b, block=4)
        assert not a.any() and (b == 10).all()

    def test_the_same_view_twice_is_one_buffer(self, module):
        a = np.zeros(8, "i4")
        module.get_function("twice")(a, a, block=8)
        module.get_function("twice")(a[::2], a[::2], block=4)
        equal(a, [22, 11] * 4)
        module.get_function("add")(a, a, a, block=8)
        equal(a, [44, 22] * 4)

    def test_other_overlaps(self, module):
        a, out = np.arange(8, dtype="i4"), np.zeros(4, "i4")
        for arguments in [(a[:4], out, a[1:5]), (out, a[::-1], a), (a[:4], out, a)]:
            with pytest.raises(ValueError, match="overlap"):
                module.get_function("add")(*arguments, block=4)
        module.get_function("add")(a[:4], a[1:5], out, block=4)
        equal(out, [1, 3, 5, 7])
        equal(a, np.arange(8))

    def test_interleaved_views_do_not_overlap(self, module):
        a = np.zeros((4, 2), "i4")
        module.get_function("twice")(a[:, 0], a[:, 1], block=4)
        equal(a, [[1, 10]] * 4)

    def test_a_refused_launch_leaves_arrays_alone(self, module):
        a = np.ones(4, "i4")
        with pytest.raises(TypeError):
            module.get_function("twice")(a, 1.5, block=4)
        with pytest.raises(cx.LaunchError):
            module.get_function("twice")(a, a, block=4096)
        assert (a == 1).all()

    def test_masked_and_object_arrays(self, echo):
        echo("int *").refuses(np.ma.zeros(4, "i4"))
        echo("void *").refuses(np.zeros(4, object))

    def test_an_empty_array(self, echo):
        assert len(echo("int *")(np.zeros((0, 3), "i4"))) == 8


class TestStructs:
    def test_forms(self, echo, module):
        light = module.dtype("Light")
        expected = np.array((1, 2.5, [3, 4, 5]), light)
        for value in (
            {"power": 2.5, "ids": [3, 4, 5], "on": 1},
            (1, 2.5, (3, 4, 5)),
            expected[()],
            cx.to_device(expected)[()],
            np.array(([3, 4, 5], 2.5, 1), [("ids", "i8", 3), ("power", "f4"), ("on", "?")])[()],
            expected.astype(light.newbyteorder())[()],
            Light(b"\1", 2.5, (3, 4, 5)),
        ):
            assert np.frombuffer(echo("Light")(value), light)[0] == expected

    def test_mistakes(self, echo, module):
        kernel = echo("Light")
        kernel.refuses({"on": 1, "ids": [3, 4, 5]}, match="power")
        kernel.refuses({"on": 1, "power": 1, "ids": [3, 4, 5], "hue": 1}, match="hue")
        kernel.refuses((1, 2.5))
        kernel.refuses((300, 2.5, [3, 4, 5]), OverflowError, "on")
        kernel.refuses((1, 2.5, [3, 4]), (TypeError, ValueError), "ids")
        kernel.refuses((1, 2.5, range(100_000)), ValueError, "ids")
        kernel.refuses(SmallLight(), match="32")
        kernel.refuses(np.zeros((), "f8,f8,f8,f8")[()])
        for value in (None, 0, bytes(31), cx.zeros((), module.dtype("Light"))):
            kernel.refuses(value)
        kernel.refuses(np.zeros(2, module.dtype("Light")), (TypeError, ValueError))

    def test_vectors(self, echo):
        for value in ((1, 2, 3, 4), {"w": 4, "x": 1, "y": 2, "z": 3}, np.arange(1, 5)):
            assert echo("float4")(value) == raw([1, 2, 3, 4], "f4")
        assert echo("int2")((-1, 2)) == raw([-1, 2], "i4")
        echo("float4").refuses((1, 2, 3))
        echo("float4").refuses(1.0)
        echo("int2").refuses((1.5, 2))

    def test_a_large_struct(self, echo):
        assert echo("Big")({"values": range(1000)}) == raw(range(1000), "i4")

    def test_pointer_fields(self, module):
        move, to = module.get_function("move"), cx.zeros(3, "f4")
        move((cx.to_device(np.float32([1, 2, 3])), to, 3), block=1, stream=cx.Stream())
        churn = [cx.zeros(3, "f4") for _ in range(8)]
        equal(to.to_numpy(), [1, 2, 3])
        move({"from": None, "to": None, "n": 0}, block=1)
        for source in (cx.zeros(3, "f8"), to.ptr):
            with pytest.raises(TypeError, match="from"):
                move((source, to, 3), block=1)
        assert churn

    def test_a_buffer_that_is_closed_by_a_later_field(self, module):
        class Closes:
            def __index__(self):
                to.close()
                return 0

        to = cx.zeros(3, "f4")
        with pytest.raises(ValueError, match="closed"):
            module.get_function("move")((None, to, Closes()), block=1)


def test_texture_and_surface_parameters_take_only_their_own(echo):
    image = np.zeros((2, 2), "f4")
    texture, surface = cx.Texture(image), cx.Surface(image)
    for ctype, own, other in [("Texture", texture, surface), ("Surface", surface, texture)]:
        kernel = echo(f"cuda{ctype}Object_t")
        assert kernel.address(own)
        for value in (other, 1, image, cx.to_device(image)):
            kernel.refuses(value)
    echo("float *").refuses(texture)


class TestFromPtxAlone:
    def test_floats(self, bare):
        assert bare("f32")(2) + bare("f64")(0.1) == raw(2, "f4") + raw(0.1, "f8")
        bare("f32").refuses(1j)

    @pytest.mark.parametrize("bits", [16, 32, 64])
    def test_integers_of_either_sign(self, bare, bits):
        kernel = bare(f"u{bits}")
        assert kernel(-1) == kernel(2**bits - 1) == kernel(np.int8(-1)) == b"\xff" * (bits // 8)
        kernel.refuses(2**bits, OverflowError)
        kernel.refuses(-(2 ** (bits - 1)) - 1, OverflowError)
        kernel.refuses(1.0)

    @pytest.mark.parametrize("name", ["ptr", "u64", "eight"])
    def test_pointers(self, bare, name):
        kernel, buffer = bare(name), cx.zeros(4, "f8")
        assert (kernel.address(buffer), kernel.address(None)) == (buffer.ptr, 0)
        assert kernel.address(ctypes.c_void_p(64)) == 64 and kernel.address(np.zeros(3))
        kernel.refuses(buffer[::2], ValueError)

    def test_integers_and_pointers_stay_apart(self, bare):
        bare("ptr").refuses(4096)
        bare("u32").refuses(cx.zeros(1, "u4"))
        bare("four").refuses(cx.zeros(1, "u4"))

    def test_only_the_size(self, bare):
        kernel = bare("four")
        for value in (np.float32(1.5), ctypes.c_float(1.5), raw(1.5, "f4")):
            assert kernel(value) == raw(1.5, "f4")
        for value in (np.float64(1), np.int16(1), ctypes.c_double(1), b"abc", None):
            kernel.refuses(value)
        for value in (1, 1.5, True):
            kernel.refuses(value, match="signature=")
        assert bare("eight")(np.float64(1.5)) == raw(1.5, "f8")
        bare("eight").refuses(1.5, match="signature=")
        assert bare("sixteen")(np.array((1, 2), "i8,f8")[()]) == struct.pack("qd", 1, 2)

    def test_a_signature_adds_the_checks(self, bare):
        kernel = bare("u64", "const float *x, unsigned char *out")
        kernel.refuses(cx.zeros(1, "f8"), match=r"\bx\b")
        kernel.refuses(4096)
        bare("u32", "int n, void *out").refuses(2**31, OverflowError)
        assert bare("four", "float a, void *out")(1.5) == raw(1.5, "f4")

    def test_a_rust_slice(self, bare):
        kernel, buffer = bare("sixteen", "slice<float> xs, void *out"), cx.zeros((2, 3), "f4")
        assert kernel(buffer) == struct.pack("QQ", buffer.ptr, 6)
        kernel.refuses(cx.zeros(3, "i4"))
        kernel.refuses(buffer.T, ValueError)
