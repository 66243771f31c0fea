"""Finding kernels, symbols and types by their names in the source."""

import numpy as np
import pytest

import cuda_ext as cx

SOURCE = r"""
#include <cuComplex.h>
#include <cuda_fp16.h>
namespace a { __device__ int same = 1; struct P { int i; }; namespace deep { __device__ P only; } }
namespace b { __device__ int same = 2; struct alignas(32) Wide { float f; }; }
namespace { __constant__ short hidden[2][3]; }
struct P { double d; };
struct Base { double d; char c; __device__ Base() {} };
struct Derived : Base { char e; int d; struct { int inner; }; union { int i; float f; }; };
struct Bits { int low : 3; int rest; };
class Private { struct Part { int n; } *part; b::Wide *wide; };
enum class Mode : unsigned char { off, on };
typedef struct { __half h; cuComplex z; Mode mode; bool flag; float3 v[2]; } Mixed;
template <class T> struct Pair { T first, second; };
template <class T> __device__ T zero = 0;
struct Opaque;
__device__ Private guarded;
__device__ __noinline__ int helper(int x) { return x + hidden[0][0]; }

__global__ void put(int *x) { *x = helper(1); printf("%s", ""); }
__global__ void put(const float *x, float *y) { *y = *x; }
extern "C" __global__ void pointed(b::Wide *wide, Pair<short> *pair, Opaque *opaque) {}
template <class T, unsigned N = 2> __global__ void scale(T *x) { *x *= N; }
namespace a { template <class T> __global__ void lone(T *x) { *x = 7; } }
"""
INSTANCES = ["scale<float>", "scale<long long, 3>", "a::lone<size_t>", "zero<int>"]


@pytest.fixture(scope="module")
def module():
    return cx.compile(SOURCE, instantiate=INSTANCES)


def test_the_lists_hold_source_names_that_work(module):
    overloads = {"put(int*)", "put(float const*, float*)"}
    assert set(module.kernels) == {"pointed", *overloads, *INSTANCES[:3]}
    assert set(module.symbols) == {
        *("a::same", "b::same", "a::deep::only", "hidden", "guarded", "zero<int>")
    }
    assert all(module.get_function(name).name == name for name in module.kernels)
    assert all(module.get_global(name).name == name for name in module.symbols)


@pytest.mark.parametrize(
    "spelling, name",
    [
        ("scale<float, 2>", "scale<float>"),
        (" scale < long long int,3u > ", "scale<long long, 3>"),
        ("lone<unsigned long>", "a::lone<size_t>"),
        ("::a::lone<size_t>", "a::lone<size_t>"),
        ("lone", "a::lone<size_t>"),
        ("put(const float *, float *)", "put(float const*, float*)"),
        ("_Z3putPi", "put(int*)"),
    ],
)
def test_other_spellings_of_kernels(module, spelling, name):
    assert module.get_function(spelling).name == name


def test_each_name_reaches_its_own_code(module):
    x = np.array([5], "i8")
    module.get_function("scale<long long,3>")(x, block=1)
    assert x[0] == 15
    assert [module.get_global(name).item() for name in ("a::same", "_ZN1b4sameE")] == [1, 2]
    assert module.get_global("deep::only").name == module.get_global("only").name


@pytest.mark.parametrize(
    "getter, name, message",
    [
        ("get_global", "same", "ambiguous.*a::same, b::same"),
        ("get_function", "put", r"ambiguous.*put\(int\*\)"),
        ("get_function", "scale", "ambiguous.*scale<float>"),
        ("get_function", "scale<double>", "scale<float>.*instantiate"),
        ("get_function", "Pointd", "Did you mean pointed"),
        ("get_function", "hidden", "get_global"),
        ("get_function", "helper", "__global__"),
        ("get_global", "pointed", "get_function"),
        ("get_global", "", "hidden"),
        ("dtype", "Privat", "Did you mean Private"),
        ("dtype", "Opaque", "complete"),
        ("dtype", "int> *p) {} void f(X<int", "no type"),
    ],
)
def test_a_failed_lookup_helps(module, getter, name, message):
    with pytest.raises(cx.NotFoundError, match=message):
        getattr(module, getter)(name)


def test_types_of_one_name_are_told_apart(module):
    assert (module.dtype("P").names, module.dtype("a::P").names) == (("d",), ("i",))
    assert module.get_global("only").dtype == module.dtype("a::P")


def test_library_types_and_unused_ones(module):
    float3 = np.dtype([(axis, "f4") for axis in "xyz"])
    assert module.dtype("float3") == float3
    assert module.dtype("Pair<double>") == np.dtype([("first", "f8"), ("second", "f8")])
    assert module.dtype("Mixed") == np.dtype(
        {
            "names": ["h", "z", "mode", "flag", "v"],
            "formats": ["f2", "c8", "u1", "?", (float3, 2)],
            "offsets": [0, 8, 16, 17, 20],
            "itemsize": 48,
        }
    )


def test_bases_are_flattened_and_the_rest_is_opaque(module):
    derived = module.dtype("Derived")
    offsets = {name: offset for name, (_, offset) in derived.fields.items()}
    assert offsets == {"Base::d": 0, "c": 8, "e": 9, "d": 12, "inner": 16, "union_20": 20}
    assert (derived["union_20"], module.dtype("Bits")) == (np.dtype("V4"), np.dtype("V8"))


def test_structs_that_are_only_pointed_to_are_checked(module):
    pointed = module.get_function("pointed")[1, 1]
    wide, pair = cx.zeros(2, module.dtype("Wide")), cx.zeros(1, module.dtype("Pair<short>"))
    pointed(wide, pair, wide)
    with pytest.raises(TypeError, match="pair"):
        pointed(wide, wide, None)
    with pytest.raises(ValueError, match="align"):
        pointed(wide.view("u1")[16:48].view(wide.dtype), pair, None)
    with pytest.raises(TypeError):
        module.get_global("guarded").copy_from({"part": None, "wide": pair})


def test_a_declared_type_cannot_be_contradicted(module):
    assert module.get_global("hidden", np.int16, (2, 3)).shape == (2, 3)
    for keywords in ({"dtype": "u2"}, {"dtype": "f2"}, {"shape": (6,)}):
        with pytest.raises(TypeError, match=r"short\[2\]\[3\].*view"):
            module.get_global("hidden", **keywords)
    with pytest.raises(TypeError, match="int"):
        module.get_function("put(int*)", "float *x")


BARE = """
struct Pair { int a, b; };
__device__ float table[6];
extern "C" __global__ void bare(float a, int n, float *out) { *out = a * n + table[5]; }
__global__ void mangled(double a, const short *in, double *out) { *out = a * *in; }
"""


@pytest.mark.parametrize("flag", ["-ptx", "-fatbin"])
def test_an_image_without_types(nvcc, flag):
    module, out = cx.Module.from_file(nvcc(BARE, "bare", flag)), np.zeros(1, "f4")
    module.get_global("table", "f4", (2, 3)).copy_from(np.arange(6))
    module.get_function("bare")(0.5, 4, out, block=1)
    assert out[0] == 7
    with pytest.raises(TypeError, match="short"):
        module.get_function("mangled")(1.0, out, out, block=1)
    for dtype, shape in (("f4", (5,)), ("c16", None)):
        with pytest.raises(ValueError, match="24 bytes"):
            module.get_global("table", dtype, shape)
    for signature, error in [
        ("float a, int n", ValueError),
        ("double a, int n, float *out", ValueError),
        ("int a, int n, float *out", TypeError),
        ("float a, int n, flaot *out", ValueError),
        ("float a,, int", ValueError),
    ]:
        with pytest.raises(error, match="bare"):
            module.get_function("bare", signature)
    with pytest.raises(cx.NotFoundError, match="-G"):
        module.dtype("Pair")
    assert module.dtype("float2").names == ("x", "y")


def test_a_users_own_namespace_cuda_is_listed_but_not_the_librarys():
    module = cx.compile("""#include <cuda/std/utility>
        namespace cuda { __device__ bool flag; __global__ void blur() {} }
        namespace nv { __constant__ float gain; __global__ void sharpen() {} }""")
    assert sorted(module.kernels) == ["cuda::blur", "nv::sharpen"]
    assert sorted(module.symbols) == ["cuda::flag", "nv::gain"]
