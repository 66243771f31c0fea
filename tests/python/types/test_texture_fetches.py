"""A launch refuses a texture that the kernel's fetches would misread, and no other."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cuda_ext as cx

SOURCE = r"""
typedef cudaTextureObject_t Tex;
struct Pair { float gain; Tex real, whole; };
struct Indirect { const Tex *table; };
__constant__ Tex real, whole;
__device__ Pair pairs[2];
__device__ const Tex *table;
__device__ Tex kept;

#define X (threadIdx.x + .5f)
#define Y (threadIdx.y + .5f)
#define Z (threadIdx.z + .5f)
#define BOTH(a, b) *out = tex1D<float>(a, X) + tex1D<int>(b, X)
__device__ __noinline__ float read_real(Tex t) { return tex1D<float>(t, X); }
__device__ __noinline__ int read_whole(Tex t) { return tex1D<int>(t, X); }
template <class T> __global__ void later(Tex t, float *out) { *out = tex1D<T>(t, X); }
template <class T> __global__ void later_symbol(float *out) { *out = tex1D<T>(real, X); }

extern "C" {
__global__ void floats(Tex t, float *out) { *out = tex1D<float>(t, X); }
__global__ void ints(Tex t, float *out) { *out = tex1D<int>(t, X); }
__global__ void bytes(Tex t, float *out) { *out = tex1D<unsigned char>(t, X); }
__global__ void plane(Tex t, float *out) { *out = tex2D<float>(t, X, Y); }
__global__ void first_row(Tex t, float *out) { *out = tex2D<float>(t, X, .5f); }
__global__ void volume(Tex t, float *out) { *out = tex3D<float>(t, X, Y, Z); }
__global__ void level(Tex t, float *out) { *out = tex2DLod<float>(t, X, Y, 0); }
__global__ void gather(Tex t, float *out) { *out = tex2Dgather<float4>(t, X, Y).x; }
__global__ void by_index(Tex t, float *out) { *out = tex1Dfetch<float>(t, threadIdx.x); }
__global__ void load(cudaSurfaceObject_t s, float *out) { *out = surf2Dread<float>(s, 0, Y); }
__global__ void store(cudaSurfaceObject_t s, float *out) { surf1Dwrite(*out = 2.f, s, 0); }

__global__ void two(Tex a, Tex b, float *out) { BOTH(a, b); }
__global__ void called(Tex a, Tex b, float *out) { *out = read_real(a) + read_whole(b); }
__global__ void fields(Pair p, float *out) { BOTH(p.real, p.whole); }
__global__ void symbols(float *out) { BOTH(real, whole); }
__global__ void elements(float *out) { BOTH(pairs[1].real, pairs[1].whole); }
__global__ void pointed(const Pair *p, float *out) { BOTH(p->real, p->whole); }
__global__ void indexed(const Tex *t, int i, float *out) { *out = tex1D<float>(t[i], X); }
__global__ void through_symbol(int i, float *out) { *out = tex1D<float>(table[i], X); }
__global__ void through_field(Indirect s, int i, float *out) { *out = tex1D<float>(s.table[i], X); }
__global__ void shared(Tex t, float *out) {
    __shared__ volatile Tex s[2];
    s[threadIdx.x] = t;
    *out = tex1D<float>(s[threadIdx.y], X);
}

__global__ void ignores(Tex a, Tex b, float *out) { *out = read_real(a); printf("%s", ""); }
__global__ void one_field(Pair p, float *out) { *out = tex1D<float>(p.real, X); }
__global__ void passes_on(Tex t) { kept = t; }
__global__ void reads_kept(Tex t, float *out) { *out = tex1D<float>(kept, X); }
__global__ void either(Tex a, Tex b, bool is_real, float *out) {
    *out = is_real ? tex1D<float>(a, X) : tex1D<int>(b, X);
}
}
"""
PLAIN = "__global__ void k(cudaTextureObject_t t, float *out) { *out = tex1D<float>(t, .5f); }"


@pytest.fixture(params=[(), ("-G",)], ids=["optimised", "debug"])
def options(request):
    return request.param


@pytest.fixture
def module(options):
    return cx.compile(SOURCE, options=options)


def texture(dtype="f4", shape=2, value=2):
    return cx.Texture(np.full(shape, value, dtype))


def run(kernel, *args):
    out = np.zeros(1, "f4")
    kernel(*args, out, block=1)
    return out[0]


def refusal(kernel, *args):
    out = cx.zeros(1, "f4")
    with pytest.raises(TypeError, match="junk") as caught:
        kernel(*args, out, block=1)
    assert out[0] == 0
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("floats", "f2", 2),
        ("floats", "f4", (1, 2)),
        ("ints", "u4", 2),
        ("ints", "i1", 2),
        ("bytes", "i4", 2),
        ("plane", "f4", (2, 2)),
        ("level", "f4", (2, 2)),
        ("gather", "f4", (2, 2)),
        ("volume", "f4", (2, 2, 2)),
    ],
)
def test_a_texture_that_suits_is_read(module, name, dtype, shape):
    assert run(module.kernels[name], texture(dtype, shape)) == 2


def test_a_struct_with_no_texture_that_suits(module):
    assert "floats" in refusal(module.kernels["one_field"], (1, texture("i4"), texture("i4")))


def test_a_constant_row_needs_no_axis(module):
    assert run(module.kernels["first_row"], texture()) == 2


def test_a_surface_needs_its_axes_but_for_a_single_slice(module):
    assert run(module.kernels["load"], cx.Surface(np.full((1, 2, 2), 2, "f4"))) == 2
    source = PLAIN.replace("Texture", "Surface").replace("tex1D", "surf2Dread")
    first_row = cx.compile(source.replace(".5f", "0, 0")).kernels["k"]
    assert "1-D Surface" in refusal(first_row, cx.Surface(np.ones(2, "f4")))


@pytest.mark.parametrize("where", [np.asarray, cx.to_device])
@pytest.mark.parametrize(
    ("name", "make", "dtype", "shape", "said"),
    [
        ("floats", cx.Texture, "u1", 2, "1-D Texture of uint8.*tex1D of floats"),
        ("ints", cx.Texture, "f2", 2, "float16.*tex1D of integers"),
        ("floats", cx.Texture, "f4", (2, 2), "2-D Texture.*tex1D"),
        ("plane", cx.Texture, "i4", 4, "1-D Texture.*tex2D"),
        ("level", cx.Texture, "f4", (2, 2, 4), "3-D Texture.*tex2D.*channels="),
        ("gather", cx.Texture, "i2", (2, 2), "tex2Dgather of floats"),
        ("volume", cx.Texture, "f4", (2, 2), "tex3D"),
        ("load", cx.Surface, "f4", 4, "1-D Surface.*surf2Dread"),
        ("store", cx.Surface, "f4", (2, 2), "surf1Dwrite"),
        ("store", cx.Surface, "f4", (1, 2), "surf1Dwrite"),
    ],
)
def test_a_misreading_is_refused_and_the_advice_works(
    module, where, name, make, dtype, shape, said
):
    array = where(np.full(shape, 2, dtype))
    message = refusal(module.kernels[name], make(array))
    assert re.search(said, message)
    if rank := re.search(r"from a (\d)-D array", message):
        array = array.reshape(*(2, 2)[: int(rank[1]) - 1], -1)
    advice = re.search(r"make it with (cx\..*\))", message)[1]
    assert run(module.kernels[name], eval(advice, {"cx": cx, "array": array})) == 2


def test_tex1dfetch_and_its_advice(module):
    assert "tex1D<T>(texture, i + 0.5f)" in refusal(module.kernels["by_index"], texture())
    assert run(module.kernels["floats"], texture()) == 2


@pytest.mark.parametrize(
    "fetch", ["tex2DLayered<float>(t, 0, 0, 1)", "texCubemap<float>(t, 1, 0, 0)"]
)
def test_a_volume_has_no_layers_or_faces(fetch):
    kernel = kernel_with(fetch)
    layers = cx.Texture(np.arange(24, dtype="f4").reshape(6, 2, 2))
    assert fetch.partition("<")[0] in refusal(kernel, layers)
    advised = cx.compile(PLAIN.replace("tex1D<float>(t, .5f)", "tex3D<float>(t, 0, 0, 1)"))
    assert run(advised.kernels["k"], layers) == 4


KINDS = {
    "tex1Dfetch<T>(t, threadIdx.x)": ("buffer", (2,)),
    "tex1D<T>(t, X)": ("array", (2,)),
    "tex2D<T>(t, X, Y)": ("array", (2, 2)),
    "tex3D<T>(t, X, Y, Z)": ("array", (2, 2, 2)),
    "tex1DLayered<T>(t, X, threadIdx.z)": ("layered", (2, 2)),
    "tex2DLayered<T>(t, X, Y, threadIdx.z)": ("layered", (2, 2, 2)),
}


def kernel_with(fetch, options=()):
    macros = "".join(re.findall(r"#define [XYZ] .*\n", SOURCE))
    source = macros + PLAIN.replace("tex1D<float>(t, .5f)", fetch)
    return cx.compile(source, options=options).kernels["k"]


@pytest.mark.parametrize("result", ["float", "int"])
@pytest.mark.parametrize("fetch", KINDS)
def test_each_kind_suits_only_its_own_fetch_and_the_advice_works(options, fetch, result):
    kernel = kernel_with(fetch.replace("<T>", f"<{result}>"), options)
    for kind, shape in KINDS.values():
        for dtype, as_float in [("f4", False), ("u1", False), ("u1", True)]:
            array = np.full(shape, 255, dtype)
            given = cx.Texture(array, kind=kind, as_float=as_float)
            gives_floats = as_float or dtype == "f4"
            if (kind, shape) != KINDS[fetch] or gives_floats != (result == "float"):
                message = refusal(kernel, given)
                if rank := re.search(r"from a (\d)-D array", message):
                    array = np.full((2,) * int(rank[1]), 255, dtype)
                given = eval(re.search(r"make it with (cx\..*\))", message)[1])
            assert run(kernel, given) == (1 if as_float and result == "float" else 255)


@pytest.mark.parametrize(
    ("fetch", "kind", "shape"),
    [
        ("tex1DLayered<float>(t, X, 1)", "layered", (2, 1, 2)),
        ("tex2DLayered<float>(t, X, .5f, 0)", "layered", (2, 2)),
        ("tex3D<float>(t, X, Y, .5f)", "array", (2, 2)),
        ("tex2D<float>(t, X, Y)", "array", (1, 2, 2)),
    ],
)
def test_layers_and_volumes_need_all_their_axes(fetch, kind, shape):
    kernel, given = kernel_with(fetch), cx.Texture(np.ones(shape, "f4"), kind=kind)
    assert fetch.partition("<")[0] in refusal(kernel, given)
    if cx.driver() == "cpu":  # a bare handle gets past the launch
        bare = cx.Module(kernel.module.ptx.encode()).kernels["k"]
        with pytest.raises(cx.KernelFault, match="cannot read this texture"):
            run(bare, np.uint64(int(cx.to_device([given], "u8")[0])))


def test_stored_textures_of_the_wrong_kind(module):
    linear = cx.Texture(np.float32([2]), kind="buffer")
    module.symbols["real"].copy_from(linear)
    module.symbols["whole"].copy_from(texture("i4"))
    assert re.search("symbol 'real'.*buffer Texture", refusal(module.kernels["symbols"]))
    table = cx.to_device([linear], module.dtype("Tex"))
    assert "buffer Texture" in refusal(module.kernels["indexed"], table, 0)


@pytest.mark.parametrize("name", ["two", "called"])
def test_swapped_parameters(module, name):
    real, whole = texture(), texture("i4", value=3)
    assert run(module.kernels[name], real, whole) == 5
    assert "parameter '" in refusal(module.kernels[name], whole, real)
    assert "parameter 'b'" in refusal(module.kernels[name], real, texture())


def test_swapped_fields_and_stored_textures(module, options):
    kernels, symbols = module.kernels, module.symbols
    right = {"gain": 1, "real": texture(), "whole": texture("i4", value=3)}
    swapped = {"gain": 1, "real": right["whole"], "whole": right["real"]}
    pairs = cx.to_device([swapped, right], module.dtype("Pair"))
    for pair, view, check in [(right, pairs[1:], run), (swapped, pairs, refusal)] * 2:
        symbols["real"].copy_from(pair["real"])
        symbols["whole"].copy_from(pair["whole"])
        symbols["pairs"].copy_from([swapped if pair is right else right, pair])
        results = [check(kernels["symbols"]), check(kernels["elements"])]
        results.append(check(kernels["pointed"], view))
        if pair is right or not options:  # a debug build reads its own copy of a struct
            results.append(check(kernels["fields"], pair))
        assert results == [5] * 4 if pair is right else "symbol 'pairs'" in results[1]


def test_tables_need_one_texture_that_suits(module, options):
    kernels, dtype = module.kernels, module.dtype("Tex")
    for entries, check in [([texture("i4"), texture()], run), ([texture("i4")] * 2, refusal)]:
        table = cx.to_device(entries, dtype)
        module.symbols["table"].copy_from(table.pointer())
        results = [check(kernels["indexed"], table, 1), check(kernels["through_symbol"], 1)]
        if check is run or not options:
            results.append(check(kernels["through_field"], (table,), 1))
        assert check is refusal or results == [2] * 3


def test_a_handle_that_cannot_be_traced(module):
    assert run(module.kernels["shared"], texture()) == 2
    assert refusal(module.kernels["shared"], texture("i4")).startswith("shared(")


def test_textures_that_are_not_fetched_may_be_anything(module):
    kernels, real, whole = module.kernels, texture(), texture("i4", (2, 2))
    module.symbols["real"].copy_from(whole)
    assert run(kernels["ignores"], real, whole) == 2
    assert run(kernels["one_field"], (1, real, whole)) == 2
    kernels["passes_on"](real, block=1)
    assert run(kernels["reads_kept"], whole) == 2
    assert run(kernels["either"], real, real, True) == 2


def test_a_graph_may_change_what_a_symbol_holds(module):
    module.symbols["real"].copy_from(texture("i4"))
    module.symbols["whole"].copy_from(texture("i4"))
    real, whole, out = texture(), texture("i4"), cx.zeros(1, "f4")
    with cx.Graph() as graph:
        module.symbols["real"].copy_from(real)
        module.kernels["symbols"](out, block=1)
        with pytest.raises(TypeError, match="junk"):
            module.kernels["floats"](whole, out, block=1)
    graph.launch()
    assert out[0] == 4


def test_later_instances():
    module = cx.compile(SOURCE)
    module.symbols["real"].copy_from(texture())
    assert run(module.instantiate("later", "float"), texture()) == 2
    assert run(module.instantiate("later_symbol", "float")) == 2
    assert "integers" in refusal(module.instantiate("later", "int"), texture())
    assert "symbol 'real'" in refusal(module.instantiate("later_symbol", "int"))


def test_a_call_through_a_pointer_may_read_anything_that_a_function_can():
    module = cx.compile("""
    __device__ float whole(cudaTextureObject_t t) { return tex1D<int>(t, .5f); }
    __device__ float (*reader)(cudaTextureObject_t) = whole;
    __global__ void k(cudaTextureObject_t t, bool direct, float *out) {
        *out = direct ? tex1D<float>(t, .5f) : reader(t);
    }""")
    assert run(module.kernels["k"], texture("i4"), False) == 2
    assert "2-D" in refusal(module.kernels["k"], texture("i4", (2, 2)), False)


def test_images_with_no_types():
    kernel = cx.Module(cx.compile(PLAIN).ptx.encode()).kernels["k"]
    assert run(kernel, texture()) == 2
    assert "'arg0'" in refusal(kernel, texture("i4"))
    assert "cx.Texture(array)" in refusal(kernel, cx.Surface(np.zeros(2, "f4")))


def test_a_fetch_in_a_linked_file(nvcc):
    reader = "__device__ float read(cudaTextureObject_t t) { return tex1D<float>(t, .5f); }"
    source = f"{reader.partition(' {')[0]};\n{PLAIN.replace('tex1D<float>(t, .5f)', 'read(t)')}"
    kernel = cx.compile(source, link=[nvcc(reader, "read.o", "-dc")]).kernels["k"]
    assert run(kernel, texture()) == 2
    assert "parameter 't'" in refusal(kernel, texture("i4"))


@pytest.mark.cpu_device
def test_the_cpu_device_names_what_a_launch_cannot_see(module):
    table = cx.to_device([texture("i4"), texture()], module.dtype("Tex"))
    with pytest.raises(cx.KernelFault, match="integers was read as floats"):
        run(module.kernels["indexed"], table, 0)
    whole = texture()
    module.kernels["passes_on"](whole, block=1)
    kernel = cx.compile(PLAIN.replace("tex1D<float>(t, .5f)", "tex1Dfetch<float>(t, 0)"))
    raw = cx.Module(kernel.ptx.encode()).kernels["k"]
    with pytest.raises(cx.KernelFault, match="use tex1D"):
        run(raw, module.symbols["kept"].item())


@pytest.mark.parametrize("where", [np.asarray, cx.to_device])
@pytest.mark.parametrize(
    ("dtype", "settings"), [("f8", {}), ("i8", {}), ("?", {}), ("u1", {"filter": "linear"})]
)
def test_the_advice_for_a_dtype_works(where, dtype, settings):
    array = where(np.array([1, 0], dtype))
    with pytest.raises((TypeError, ValueError)) as caught:
        cx.Texture(array, **settings)
    converted = eval(re.search(r"cx\.to_device\(.*?\)", str(caught.value))[0])
    kernel = cx.compile(SOURCE).kernels["floats" if converted.dtype == "f4" else "ints"]
    assert run(kernel, cx.Texture(converted, **settings)) == 1


@pytest.mark.parametrize("where", [np.asarray, cx.to_device])
@pytest.mark.parametrize("dtype", ["c8", "f4,f4"])
def test_the_advice_for_a_pair_works(where, dtype):
    parts = np.float32([[1, 2], [3, 4]])
    array = where(parts.view(dtype)[:, 0])
    with pytest.raises(TypeError, match=r"view.*channels="):
        cx.Surface(array)
    surface = cx.Surface(array[..., None].view("f4"), channels=2)
    assert_array_equal(surface.to_numpy(), parts)
