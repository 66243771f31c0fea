"""cx.TensorMap: its rules and lifetime on any device, and what a Hopper GPU copies through it."""

import gc
import itertools
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

PLACES = r"""
#include <cuda.h>
struct Job { int n; CUtensorMap maps[2]; };
struct Lookalike { float x[32]; };
__constant__ CUtensorMap stored;
__device__ Job job;
// On every device so far, a map starts with its array's address.
__device__ int first(const CUtensorMap &map) { return *(const int *)map.opaque[0]; }
__global__ void by_value(const __grid_constant__ CUtensorMap map, int *out) { *out = first(map); }
__global__ void in_struct(const __grid_constant__ Job j, int *out) { *out = first(j.maps[j.n]); }
__global__ void in_symbols(int *out) { *out = 100 * first(stored) + first(job.maps[job.n]); }
__global__ void in_memory(const CUtensorMap *maps, int *out) { *out = first(maps[1]); }
__global__ void others(Lookalike a, int b, float *c) {}
"""
TMA = r"""
#include <cuda.h>
struct At { int x[5]; };  // the last axis first
#define C1 "%3"
#define C2 C1 ", %4"
#define C3 C2 ", %5"
#define C4 C3 ", %6"
#define C5 C4 ", %7"
#define COPY(n, text, b) if (rank == n) asm volatile(text :: "r"(t), "l"(map), "r"(b), "r"(at.x[0]), \
    "r"(at.x[1]), "r"(at.x[2]), "r"(at.x[3]), "r"(at.x[4]) : "memory");
#define LOAD(n) COPY(n, "cp.async.bulk.tensor." #n "d.shared::cluster.global." \
    "mbarrier::complete_tx::bytes [%0], [%1, {" C##n "}], [%2];", b)
#define ADD(n) COPY(n, "cp.reduce.async.bulk.tensor." #n "d.global.shared::cta.add.bulk_group " \
    "[%1, {" C##n "}], [%0];", 0)
__shared__ alignas(1024) unsigned char tile[16384];

__device__ void load_tile(const CUtensorMap *map, int rank, At at, int nbytes, unsigned char *out) {
    __shared__ alignas(8) unsigned long long barrier;
    unsigned t = __cvta_generic_to_shared(tile), b = __cvta_generic_to_shared(&barrier), done = 0;
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(b) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(b), "r"(nbytes) : "memory");
    LOAD(1) LOAD(2) LOAD(3) LOAD(4) LOAD(5)
    for (int i = 0; i < 1000 && !done; i++)
        asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}"
                     : "=r"(done) : "r"(b) : "memory");
    for (int i = 0; i < nbytes; i++) out[i] = tile[i];
}
__global__ void load(const __grid_constant__ CUtensorMap map, int rank, At at, int nbytes, void *out) {
    load_tile(&map, rank, at, nbytes, (unsigned char *)out);
}
__constant__ CUtensorMap stored;
__global__ void load_stored(int rank, At at, int nbytes, void *out) {
    load_tile(&stored, rank, at, nbytes, (unsigned char *)out);
}
__global__ void add(const __grid_constant__ CUtensorMap given, int rank, At at, int nbytes, const void *in) {
    const CUtensorMap *map = &given;
    unsigned t = __cvta_generic_to_shared(tile);
    for (int i = 0; i < nbytes; i++) tile[i] = ((const unsigned char *)in)[i];
    asm volatile("fence.proxy.async;" ::: "memory");
    ADD(1) ADD(2)
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}
"""  # noqa: E501
DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
DTYPES += ["bfloat16", "float8_e4m3fn"]


@pytest.fixture
def module():
    if cx.driver() == "cuda" and cx.current_device().compute_capability < (9, 0):
        pytest.skip("needs an sm_90 GPU, or the CPU device")
    return cx.compile(PLACES)


@pytest.fixture(scope="module")
def tma(hopper):
    return cx.compile(TMA)


def dtype_named(name):
    return np.dtype(getattr(pytest.importorskip("ml_dtypes"), name) if len(name) > 2 else name)


def map_of(value):
    return cx.TensorMap(cx.to_device(np.full(64, value, "i4")), 4)


def churn():
    """Whatever was freed is given away and overwritten."""
    gc.collect()
    return [cx.to_device(np.full(64, -1, "i4")) for _ in range(8)]


def place(corner):
    return {"x": [*corner[::-1], *[0] * (5 - len(corner))]}


def loaded(tma, tiles, corner):
    out = np.zeros(tiles.box, tiles.array.dtype)
    tma.kernels["load"](tiles, len(corner), place(corner), out.nbytes, out, block=1)
    return out


@pytest.mark.parametrize(("name", "rank"), list(itertools.product(DTYPES, range(1, 6))))
def test_every_rank_and_dtype(tma, name, rank):
    dtype, rng = dtype_named(name), np.random.default_rng(rank)
    lanes = 16 // dtype.itemsize
    values = rng.integers(0, 100, (*range(7, 3, -1)[: rank - 1], 6 * lanes)).astype(dtype)
    box, corner = (*(3, 2, 3, 2)[: rank - 1], 2 * lanes), (*(2, 1, 0, 1)[: rank - 1], lanes)
    tile = tuple(slice(start, start + n) for start, n in zip(corner, box, strict=True))
    view = np.s_[..., lanes:]
    tiles = cx.TensorMap(cx.to_device(values)[view], box)
    assert loaded(tma, tiles, corner).tobytes() == values[view][tile].tobytes()


@pytest.mark.parametrize("name", ["u4", "i4", "u8", "f2", "f4", "bfloat16"])
def test_a_reduction_adds_in_the_dtype(tma, name):
    values = np.arange(64).reshape(2, 32).astype(dtype_named(name))
    buffer = cx.to_device(values)
    tma.kernels["add"](
        cx.TensorMap(buffer, (2, 32)), 2, place((0, 0)), values.nbytes, values, block=1
    )
    assert buffer.to_numpy().tobytes() == (values + values).tobytes()


@pytest.mark.parametrize("span", [32, 64, 128])
def test_swizzles(tma, span):
    values = np.arange(16 * 64, dtype="i4").reshape(16, 64)
    plain = values[:, : span // 4].reshape(-1, 4)  # in chunks of 16 bytes
    chunk = np.arange(len(plain))
    for swizzle in (span, f"{span}B"):
        tiles = cx.TensorMap(cx.to_device(values), (16, span // 4), swizzle=swizzle)
        equal(loaded(tma, tiles, (0, 0)).reshape(-1, 4), plain[chunk ^ chunk // 8 % (span // 16)])


@pytest.mark.parametrize(("fill", "outside"), [("zero", 0), ("nan", np.nan)])
def test_what_lies_outside(tma, fill, outside):
    values, want = np.arange(1, 49, dtype="f4").reshape(6, 8), np.full((4, 8), outside, "f4")
    want[:2, :5] = values[2::2, :5]
    equal(loaded(tma, cx.TensorMap(cx.to_device(values)[::2, :5], (4, 8), fill=fill), (1, 0)), want)


def test_axes_in_any_order_and_of_length_1(tma):
    values = np.arange(4 * 8, dtype="f4").reshape(4, 8)
    equal(loaded(tma, cx.TensorMap(cx.to_device(values[:1, :5]), (1, 4)), (0, 0)), values[:1, :4])
    torch = pytest.importorskip("torch")
    tensor = torch.arange(96.0, device="cuda").reshape(3, 4, 8)
    for view in (tensor.transpose(0, 1), tensor[:1].expand(3, 4, 8)):
        equal(loaded(tma, cx.TensorMap(view, (2, 2, 8)), (1, 1, 0)), view[1:3, 1:3].cpu())


def test_a_map_in_a_symbol_and_of_pinned_memory(tma):
    values, out = np.arange(32, dtype="i4"), np.zeros(8, "i4")
    for memory in ("device", "pinned", "managed"):
        tma.symbols["stored"].copy_from(cx.TensorMap(cx.to_device(values, memory=memory), 8))
        tma.kernels["load_stored"](1, place((4,)), 32, out, block=1)
        equal(out, values[4:12])
        values += 1


def test_a_tensor_is_used_on_its_current_stream(tma):
    torch = pytest.importorskip("torch")
    tensor, ones = torch.zeros(8, device="cuda"), cx.to_device(np.ones(8, "f4"))
    tiles, add = cx.TensorMap(tensor, 8), tma.kernels["add"]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        tensor.fill_(3)
        add(tiles, 1, place((0,)), 32, ones, block=1)
        assert (2 * tensor).tolist() == [8] * 8
    tensor.data = torch.zeros(8, device="cuda")
    add(tiles, 1, place((0,)), 32, ones, block=1)
    assert (tiles.array[0], tensor[0]) == (5, 0)


def test_a_parameter_keeps_its_array(module, reused_memory):
    tiles, out = map_of(7), np.zeros(1, "i4")
    churn()
    module.kernels["by_value"](tiles, out, block=1)
    assert out[0] == 7
    module.kernels["in_struct"]({"n": 1, "maps": [map_of(8), map_of(9)]}, out, block=1)
    assert out[0] == 9


def test_another_librarys_array_is_kept_and_may_refer_to_its_map(module):
    class Exporter:
        def __init__(self, buffer):
            self.__dlpack__, self.__dlpack_device__ = buffer.__dlpack__, buffer.__dlpack_device__

    array, out = Exporter(cx.to_device(np.full(64, 4, "i4"))), np.zeros(1, "i4")
    array.views = [cx.TensorMap(array, 4), cx.Texture(array, kind="buffer")]
    module.kernels["by_value"](array.views[0], out, block=1)
    alive = weakref.ref(array)
    del array
    gc.collect()
    assert (out[0], alive()) == (4, None)


def test_a_parameter_of_which_only_the_size_is_known(module):
    entry = module.kernels["by_value"]._origin[0].entry
    out = cx.zeros(1, "i4")
    cx.Module(module.ptx.replace(entry, "k")).kernels["k"](map_of(5), out, block=1)
    assert out[0] == 5


def test_memory_keeps_the_arrays_of_its_maps(module, reused_memory):
    out, before = np.zeros(1, "i4"), cx.current_device().memory_in_use
    module.symbols["stored"].copy_from(map_of(1))
    module.symbols["job"].copy_from({"n": 0, "maps": (map_of(9), map_of(9))})
    module.symbols["job"]["maps"][0] = map_of(2)
    table = cx.to_device([map_of(3), map_of(4)], module.dtype("CUtensorMap"))
    table.copy_from(table.to_numpy()[::-1])
    churn()
    module.kernels["in_symbols"](out, block=1)
    assert out[0] == 102
    module.kernels["in_memory"](table, out, block=1)
    assert out[0] == 3
    with pytest.warns(cx.ArgumentWarning, match="pointers"):
        pickle.dumps(table)
    module.close()
    del table
    cx.synchronize()
    assert cx.current_device().memory_in_use == before


def test_a_launch_is_ordered_with_work_on_the_array(module):
    array, out, stream = cx.zeros(64, "i4"), cx.zeros(1, "i4"), cx.Stream()
    tiles = cx.TensorMap(array, 4)
    with cx.Graph() as graph:
        module.kernels["by_value"](tiles, out, block=1)
    array.fill(6, stream=stream)
    module.kernels["by_value"](tiles, out, block=1)
    assert out[0] == 6
    array.fill(7, stream=stream)
    del array, tiles
    graph.launch()
    assert out[0] == 7


def test_a_map_goes_only_where_one_is_declared(module):
    tiles, out, lookalike = map_of(1), np.zeros(1, "i4"), {"x": [0] * 32}
    for call, words in [
        (lambda: module.kernels["others"](tiles, 1, None, block=1), "not a CUtensorMap"),
        (lambda: module.kernels["others"](lookalike, tiles, None, block=1), "TensorMap"),
        (lambda: module.kernels["in_memory"](tiles, out, block=1), "__grid_constant__"),
        (lambda: module.kernels["by_value"](tiles.array, out, block=1), r"TensorMap\(array"),
        (lambda: cx.zeros(32, "f4").copy_from(tiles), "not a CUtensorMap"),
        (lambda: cx.to_device([tiles]), r"module.dtype\('CUtensorMap"),
        (lambda: pickle.dumps(tiles), "pickle"),
    ]:
        with pytest.raises(TypeError, match=words):
            call()
    tiles.array.close()
    with pytest.raises(ValueError, match="closed"):
        module.kernels["by_value"](tiles, out, block=1)


def test_what_it_shows(module):
    array = cx.zeros((16, 32), "f2")
    tiles = cx.TensorMap(array, [np.int8(4), 16], swizzle=32, fill="nan")
    assert (tiles.array is array, tiles.box) == (True, (4, 16))
    assert repr(tiles).endswith("of float16[16, 32], box (4, 16), swizzle 32B, fill nan>")


@pytest.mark.parametrize(
    ("shape", "dtype", "key", "box", "keywords", "rule"),
    [
        ((), "f4", ..., (), {}, "1 to 5 axes, and has 0"),
        ((1,) * 5 + (4,), "f4", ..., (1,) * 5 + (4,), {}, "1 to 5 axes, and has 6"),
        ((0, 4), "f4", ..., (1, 4), {}, "axis 0 has 0"),
        ((4, 33), "f4", ..., (1, 4), {}, "multiple of 16 bytes, and that of axis 0 is 132"),
        ((4, 32), "f4", np.s_[::-1], (1, 4), {}, "axis 0 is -128"),
        ((4, 32), "f4", np.s_[:, ::2], (1, 4), {}, "last axis must be contiguous"),
        ((4, 32), "f4", np.s_[:, 1:], (1, 4), {}, "start at a multiple of 16 bytes.* 4 past"),
        ((4, 32), "f4", ..., 4, {}, "each of the array's 2 axes, and has 1"),
        ((4, 32), "f4", ..., (0, 4), {}, "1 to 256 elements, and axis 0 has 0"),
        ((4, 32), "f4", ..., (1, 260), {}, "1 to 256 elements, and axis 1 has 260"),
        ((4, 32), "f4", ..., (4, 6), {}, "multiple of 16 bytes, and its 6 elements are 24"),
        ((4, 32), "f4", ..., (229, 256), {}, "fit in the .* bytes of shared memory"),
        ((4, 32), "f4", ..., (4, 12), {"swizzle": 32}, "swizzle's 32 bytes"),
        ((4, 32), "f8", ..., (4, 18), {"swizzle": "128B_atom_32B"}, "swizzle's 128 bytes"),
        ((4, 32), "f4", ..., (4, 4), {"swizzle": 16}, "32, 64 or 128"),
        ((4, 32), "f4", ..., (4, 4), {"swizzle": "wide"}, "128B"),
        ((4, 32), "i4", ..., (4, 4), {"fill": "nan"}, "floating-point"),
        ((4, 32), "f4", ..., (4, 4), {"fill": "one"}, "zero"),
        ((4, 32), "c8", ..., (4, 4), {}, r"complex64; pass a view\(\)"),
    ],
)
def test_a_broken_rule_is_stated(shape, dtype, key, box, keywords, rule):
    with pytest.raises(ValueError, match=rule):
        cx.TensorMap(cx.zeros(shape, dtype)[key], box, **keywords)


def test_a_host_array_is_refused():
    with pytest.raises(TypeError, match="ndarray.*to_device"):
        cx.TensorMap(np.zeros(4, "f4"), 4)


def test_the_driver_takes_all_that_the_rules_allow(tma):
    rng, made = np.random.default_rng(0), 0
    whole = cx.empty((4, 4, 4, 4, 256), "u1")
    for _ in range(3000):
        array = whole[(0,) * rng.integers(5)].view(rng.choice(["u1", "f2", "i4", "f8"]))
        array = array[..., rng.choice([0, 0, 2, 16]) :][: rng.choice([1, 3, 256])]
        box = rng.choice([1, 2, 4, 8, 16, 32, 228, 256], array.ndim)
        try:
            cx.TensorMap(array, box, swizzle=rng.choice([0, 0, 32, 64, 128]))
            made += 1
        except ValueError:
            pass
    assert made > 300
