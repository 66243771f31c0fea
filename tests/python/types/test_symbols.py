"""Symbols: buffers over a module's variables."""

import ctypes
import gc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SOURCE = r"""
struct Light { char on; double power; int ids[3]; };
struct Field { const float *data; int *out; };
__constant__ float table[2][3] = {{1, 2, 3}, {4, 5, 6}};
__constant__ Light lights[2];
__constant__ Field fields[2];
__constant__ const float *rows[2];
__device__ float *cursor;
__device__ float4 corners[2];
__device__ long long counter = 5;
__managed__ int shared[4] = {1, 2, 3, 4};
const __constant__ int fixed[2] = {7, 8};
namespace phys { __constant__ double G; }

__global__ void total(double *out) {
    *out = table[1][2] + lights[1].power + lights[1].ids[2] + phys::G + shared[3] + corners[1].w;
    counter += 1;
    shared[0] += 10;
}
__global__ void follow(int i) { *fields[i].out = *fields[i].data; }
__global__ void gather(float *out) { out[threadIdx.x] = rows[threadIdx.x][1]; }
__global__ void store(float value) { *cursor = value; }
__global__ void peek(const int *p, int *out) { *out = p[1]; }
__global__ void poke(int *p) { *p = 0; }
"""

# An array of bytes is all that PTX says about most variables.
PTX = """
.version 7.0
.target sm_75
.address_size 64
.visible .const .align 4 .b8 table[16] = {1, 0, 0, 0, 2};
.visible .global .align 4 .b8 ignored[4];
.visible .entry last(.param .u64 out) {
    .reg .b64 %p; .reg .b32 %v;
    ld.param.u64 %p, [out];
    ld.const.u32 %v, [table+12];
    st.u32 [%p], %v;
    ret;
}
"""


@pytest.fixture
def module():
    return cx.compile(SOURCE)


def total(module):
    out = np.zeros(1)
    module.get_function("total")(out, block=1)
    return out[0]


def bytes_in_use():
    cx.synchronize()
    return cx.current_device().memory_in_use


@pytest.mark.parametrize(
    ("name", "space", "dtype", "shape"),
    [
        ("table", "constant", "f4", (2, 3)),
        ("counter", "global", "i8", ()),
        ("shared", "managed", "i4", (4,)),
        ("phys::G", "constant", "f8", ()),
        ("rows", "constant", np.uintp, (2,)),
    ],
)
def test_a_symbol_is_its_declaration(module, name, space, dtype, shape):
    symbol = module.get_global(name)
    assert isinstance(symbol, cx.Symbol) and isinstance(symbol, cx.Buffer)
    assert (symbol.name, symbol.space, symbol.dtype, symbol.shape) == (name, space, dtype, shape)
    assert symbol.module is module and symbol.typed and not symbol.readonly
    assert symbol.device == module.device and name in repr(symbol)
    assert module.symbols[name].ptr == module.get_global(name, dtype, shape).ptr == symbol.ptr


def test_initial_values_and_fresh_modules(module):
    module.get_global("counter").copy_from(100)
    fresh = cx.compile(SOURCE)
    equal(fresh.get_global("table").to_numpy(), [[1, 2, 3], [4, 5, 6]])
    assert (fresh.get_global("counter").item(), module.get_global("counter").item()) == (5, 100)


def test_kernels_see_writes_and_reads_see_kernels(module):
    module.get_global("table")[1, 2] = 1
    module.get_global("lights")[1] = {"on": 1, "power": 20, "ids": [0, 0, 300]}
    module.get_global("G").copy_from(4000)
    module.get_global("shared").fill(50000)
    module.get_global("corners").copy_from(np.full((2, 4), 600000))
    assert total(module) == 654321
    module.get_function("total")(cx.empty(1, "f8"), block=1, stream=cx.Stream())
    assert (int(module.get_global("counter")), module.get_global("shared")[0]) == (7, 50020)


def test_copies_with_buffers_and_symbols(module):
    table, other = module.get_global("table"), cx.compile(SOURCE).get_global("table")
    other[::-1].copy_from(table)
    table.copy_from(cx.zeros(6, "f4"))
    other[0].copy_to(table[1])
    equal(table.to_numpy(), [[0, 0, 0], [4, 5, 6]])
    clone = table.copy()
    table.fill(9)
    assert type(clone) is cx.Buffer and clone[1, 0] == 4


def test_the_export_is_a_snapshot(module):
    table = module.get_global("table")
    seen = np.asarray(table)
    table.fill(0)
    assert not seen.flags.writeable and seen[1, 2] == 6 and bytes(table) == bytes(24)


@pytest.mark.parametrize(
    "given", [{"dtype": "f8"}, {"dtype": "i4"}, {"shape": (3, 2)}, {"dtype": "f4", "shape": 7}]
)
def test_a_contradicting_type(module, given):
    with pytest.raises(TypeError, match="table"):
        module.get_global("table", **given)


def test_view_reinterprets(module):
    assert module.get_global("table").view("u4")[0, 0] == 0x3F800000


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (np.ones(5), ValueError),
        (np.ones((3, 2)), ValueError),
        (1.0, ValueError),
        (b"abc", ValueError),
        (np.ones(6, "c8"), TypeError),
        ([0, 0, 0, 0, 0, 1e300], OverflowError),
    ],
)
def test_a_refused_write_names_the_symbol(module, value, error):
    table = module.get_global("table")
    with pytest.raises(error, match="table"):
        table.copy_from(value)
    equal(table.to_numpy(), [[1, 2, 3], [4, 5, 6]])


def test_const_is_read_only(module):
    fixed, out = module.get_global("fixed"), np.zeros(1, "i4")
    assert fixed.readonly and fixed[:1].readonly and fixed.view("u1").readonly
    assert not fixed.copy().readonly
    for write in (
        lambda: fixed.copy_from([1, 2]),
        lambda: fixed.copy_from(bytes(8)),
        lambda: fixed.fill(0),
        lambda: fixed.__setitem__(0, 1),
        lambda: fixed[::-1].view("u4").fill(0),
        lambda: cx.zeros(2, "i4").copy_to(fixed),
    ):
        with pytest.raises(ValueError, match="const"):
            write()
    for argument in (fixed, fixed.pointer()):
        with pytest.raises(ValueError, match="read-only|const"):
            module.get_function("poke")(argument, block=1)
    module.get_function("peek")(module.get_global("shared"), out, block=1)
    assert out[0] == 2
    equal(fixed.to_numpy(), [7, 8])


def test_a_symbol_never_frees_its_memory(module):
    gc.collect()  # what earlier tests left
    before = bytes_in_use()
    module.get_global("table").fill(3)
    gc.collect(0)
    assert module.get_global("table")[0, 0] == 3 and bytes_in_use() == before


def test_closing_a_symbol_leaves_the_module_working(module):
    expected = total(module)
    try:
        module.get_global("table").close()
    except (TypeError, ValueError) as error:
        assert "module" in str(error)
    assert total(module) == expected and module.get_global("table")[1, 2] == 6


def test_a_view_keeps_the_module_until_it_is_closed():
    table = cx.compile(SOURCE).get_global("table")
    row = cx.compile(SOURCE).get_global("table")[1]
    gc.collect()
    equal(row.to_numpy(), [4, 5, 6])
    view = table[0]
    table.module.close()
    for use in (table.to_numpy, view.to_numpy, lambda: view.fill(0), lambda: bytes(table)):
        with pytest.raises(ValueError, match="closed"):
            use()
    assert "closed" in repr(table)


class TestPointers:
    def test_fields_are_followed(self, module):
        out = cx.zeros(2, "i4")
        module.get_global("fields").copy_from(
            [{"data": cx.to_device(np.float32([i + 3])), "out": out[i:]} for i in range(2)]
        )
        churn = [cx.zeros(1, "f4") for _ in range(8)]
        for i in range(2):
            module.get_function("follow")(i, block=1)
        equal(out.to_numpy(), [3, 4])
        assert churn and module.get_global("fields")["out"][1] == out.ptr + 4

    def test_elements_are_followed(self, module):
        rows, out = module.get_global("rows"), np.zeros(2, "f4")
        rows[0] = cx.to_device(np.float32([1, 2]))
        rows[1] = module.get_global("table")[1]
        module.get_function("gather")(out, block=2)
        equal(out, [2, 5])

    def test_a_pointer_variable_takes_the_address(self, module):
        target = cx.zeros(1, "f4")
        module.get_global("cursor").copy_from(target)
        module.get_function("store")(2.5, block=1, stream=cx.Stream())
        assert target[0] == 2.5

    def test_what_was_read_can_be_written_back(self, module):
        rows, data = module.get_global("rows"), cx.zeros(2, "f4")
        rows.copy_from([data, None])
        rows.copy_from(rows.to_numpy()[::-1])
        assert rows.to_numpy().tolist() == [0, data.ptr]
        rows[0] = ctypes.c_void_p(data.ptr)
        assert rows[0] == data.ptr

    def test_pointers_are_checked_like_arguments(self, module):
        fields, good = module.get_global("fields"), cx.zeros(4, "f4")
        for data, out, error in [
            (cx.zeros(4, "f8"), None, TypeError),
            (np.zeros(4, "f4"), None, TypeError),
            (good.ptr, None, TypeError),
            (good[::2], None, ValueError),
            (good, module.get_global("fixed"), ValueError),
        ]:
            with pytest.raises(error, match="fields"):
                fields[0] = {"data": data, "out": out}
        assert bytes(fields) == bytes(32)

    @pytest.mark.parametrize(
        "overwrite",
        [
            lambda rows: rows.__setitem__(0, None),
            lambda rows: rows.fill(None),
            lambda rows: rows.copy_from(bytes(16)),
            lambda rows: rows.copy_from(np.zeros(2, np.uintp)),
            lambda rows: rows[::-1].view("u8").fill(np.uint64(0)),
            lambda rows: rows.module.close(),
        ],
    )
    def test_a_target_lives_until_it_is_overwritten(self, module, overwrite):
        gc.collect()
        before = bytes_in_use()
        module.get_global("rows")[0] = cx.zeros(1024, "f4")
        module.get_global("rows")[1] = None
        assert bytes_in_use() == before + 4096
        overwrite(module.get_global("rows"))
        assert bytes_in_use() == before

    def test_a_copied_table_keeps_the_targets(self, module):
        table, out = cx.empty(2, np.uintp), np.zeros(2, "f4")
        table.copy_from([cx.to_device(np.float32([0, i + 1])) for i in range(2)])
        module.get_global("rows").copy_from(table[::-1])
        table.close()
        churn = [cx.zeros(2, "f4") for _ in range(8)]
        module.get_function("gather")(out, block=2)
        equal(out, [2, 1])
        assert churn


class TestWithoutTypes:
    def test_it_is_bytes(self):
        table = cx.Module(PTX).get_global("table")
        assert (table.typed, table.dtype, table.shape) == (False, np.uint8, (16,))
        assert bytes(table) == b"\1\0\0\0\2" + bytes(11)
        for value in (bytes(range(16)), np.arange(16, dtype="u1")[::-1]):
            table.copy_from(value)
            assert bytes(table) == bytes(value)

    @pytest.mark.parametrize(
        "value", [np.ones(4, "f4"), np.ones(16, "i4"), np.ones(16, "i1"), [1] * 16, 1.5]
    )
    def test_other_values_show_the_way(self, value):
        table = cx.Module(PTX).get_global("table")
        for write in (table.copy_from, lambda value: table.__setitem__(..., value)):
            with pytest.raises(TypeError, match=r"get_global\(.table., "):
                write(value)

    def test_reading_into_another_dtype_shows_the_way(self):
        with pytest.raises(TypeError, match="get_global"):
            cx.Module(PTX).get_global("table").copy_to(np.zeros(16, "f4"))

    def test_giving_it_a_type(self):
        module, out = cx.Module(PTX), cx.zeros(1, "i4")
        flat, square = module.get_global("table", "i4"), module.get_global("table", "i4", (2, 2))
        assert (flat.typed, flat.shape, square.shape) == (True, (4,), (2, 2))
        square[1] = [3, 4]
        equal(flat.to_numpy(), [1, 2, 3, 4])
        module.get_function("last")(out, block=1)
        assert out[0] == 4 and not module.get_global("table").typed

    @pytest.mark.parametrize(
        ("dtype", "shape"), [("i4", 3), ("i4", ()), ("V3", None), ("V32", None)]
    )
    def test_sizes_must_agree(self, dtype, shape):
        with pytest.raises(ValueError, match="16"):
            cx.Module(PTX).get_global("table", dtype, shape)

    def test_a_write_that_no_code_can_see_warns(self):
        module = cx.Module(PTX)
        ignored = module.get_global("ignored", "i4")
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            module.get_global("table").copy_from(bytes(16))
            with pytest.raises(cx.UnusedSymbolWarning):
                ignored.copy_from([9])
            assert ignored[0] == 0
        with pytest.warns(cx.UnusedSymbolWarning, match="ignored"):
            cx.Module(PTX).get_global("ignored", "i4").fill(1)
