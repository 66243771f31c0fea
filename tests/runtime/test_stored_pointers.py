"""A pointer keeps its target alive and ordered wherever it is moved, and under any second name."""

import copy
import ctypes
import gc
import pickle
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import cpu_driver
import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

pytestmark = [
    pytest.mark.filterwarnings("error::cuda_ext.ArgumentWarning"),
    pytest.mark.usefixtures("reused_memory"),
]

SOURCE = r"""
struct Config { int gain; int *w; };
struct Sampler { cudaTextureObject_t image; float gain; };
struct Flagged { unsigned on : 1; int *w; };
union Either { long long n; int *w; };
struct Rows { const int *const *rows; };
__constant__ Config config;
__constant__ Sampler sampler;
__constant__ Rows nested;
__device__ const int *constants[1];
__device__ size_t n;
__device__ unsigned long long *counter;
__device__ void spin() {
    for (long long start = clock64(); clock64() - start < SPIN;) {}
}
__global__ void scaled(int *o) { *o = *config.w * config.gain; }
__global__ void sampled(float *o) { *o = tex1D<float>(sampler.image, 0.5f) * sampler.gain; }
__global__ void fetch(const cudaTextureObject_t *t, float *o) {
    o[threadIdx.x] = tex1D<float>(t[threadIdx.x], 0.5f);
}
__global__ void gather(const int *const *rows, int *o) { o[threadIdx.x] = *rows[threadIdx.x]; }
__global__ void ignore(int **rows) {}
__global__ void bump(int *p) { spin(); ++*p; }
__global__ void bump_row(int **rows) { spin(); ++*rows[0]; }
__global__ void bump_value(Config c) { spin(); ++*c.w; }
__global__ void bump_flagged(Flagged c) { spin(); ++*c.w; }
__global__ void bump_either(Either c) { spin(); ++*c.w; }
__global__ void bump_records(const Config *c) { spin(); ++*c->w; }
__global__ void bump_last(const Config *unused, int *p) { spin(); ++*p; }
"""


@pytest.fixture
def module():
    return cx.compile(SOURCE, defines={"SPIN": 2_000_000 if cx.driver() == "cuda" else 0})


def row(value):
    return cx.to_device(np.full(4, value, "i4"))


def table_of(*values, memory="device"):
    return cx.to_device([row(value) for value in values], np.uintp, memory=memory)


def churn():
    """New buffers, which take over any memory that nothing keeps."""
    cx.synchronize()
    return [row(-1) for _ in range(8)], cx.Texture(np.float32([-1]))


def result(kernel, *arguments, count=1, dtype="i4"):
    others, out = churn(), np.zeros(count, dtype)
    kernel(*arguments, out, block=count)
    del others
    return out.tolist()


def gathered(module, table):
    return result(module.kernels["gather"], table, count=len(table))


def in_use():
    gc.collect()
    return cx.current_device().memory_in_use


def copied_to(source):
    array = np.empty(source.shape, source.dtype)
    source.copy_to(array[...])
    return array


READS = {
    "to_numpy": lambda source: source.to_numpy(),
    "asarray": np.asarray,
    "index": lambda source: source[()],
    "item": lambda source: source.item(),
    "copy_to": copied_to,
    "bytes": bytes,
    "copy": lambda source: copy.copy(source[...]),
    "deepcopy": lambda source: copy.deepcopy(source[...]),
}
# These know nothing of the value that they were made from.
PLAIN_COPIES = {
    "array": lambda source: source.to_numpy().copy(),
    "tuple": lambda source: tuple(source[()]),
    "dict": lambda source: dict(zip(source.dtype.names, source[()], strict=True)),
    "bytearray": lambda source: bytearray(bytes(source)),
}


class TestWritingBack:
    @pytest.mark.parametrize("read", READS)
    def test_a_value_keeps_its_targets_until_it_is_dropped(self, module, read):
        config, before = module.symbols["config"], in_use()
        config.copy_from((2, row(7)[1:]))
        value = READS[read](config)
        config.copy_from((0, None))
        others = churn()
        config.copy_from(value)
        del value, others
        assert result(module.kernels["scaled"]) == [14]
        config.copy_from((0, None))
        assert in_use() == before

    @pytest.mark.parametrize("read", PLAIN_COPIES)
    def test_a_plain_copy(self, module, read):
        config = module.symbols["config"]
        config.copy_from((2, row(7)))
        value = PLAIN_COPIES[read](config)
        config.copy_from((3, row(1)))
        others = [row(-1) for _ in range(4)]
        config.copy_from(value)
        assert (result(module.kernels["scaled"]), len(others)) == ([14], 4)

    @pytest.mark.parametrize("read", [*READS, *PLAIN_COPIES])
    def test_a_texture(self, module, read):
        sampler = module.symbols["sampler"]
        sampler.copy_from((cx.Texture(np.float32([7])), 2))
        value = {**READS, **PLAIN_COPIES}[read](sampler)
        sampler.copy_from((None, 0))
        sampler.copy_from(value)
        del value
        assert result(module.kernels["sampled"], dtype="f4") == [14]

    def test_a_plain_table_of_textures(self, module):
        table = cx.to_device([cx.Texture(np.float32([x])) for x in (1, 2)], np.uintp)
        table[0], table[1] = table[1], table[0]
        assert result(module.kernels["fetch"], table, count=2, dtype="f4") == [2, 1]

    @pytest.mark.parametrize("memory", ["device", "pinned", "managed"])
    def test_reordering_a_table(self, module, memory):
        table, model = table_of(*range(6), memory=memory), list(range(6))
        for each in (table, model):
            each[0], each[1] = each[1], each[0]
            each[2], each[3] = int(each[3]), int(each[2])
            random.Random(0).shuffle(each)
        assert gathered(module, table) == model
        for dtype in ("u8", "i8", ">u8"):
            table.copy_from(table.to_numpy().astype(dtype)[::-1])
            model.reverse()
            assert gathered(module, table) == model
        table.copy_from(np.asarray(table).tolist())
        table[::2] = table[1]
        model[::2] = [model[1]] * 3
        assert gathered(module, table) == model

    @pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "V8"])
    def test_through_a_view_of_another_dtype(self, module, dtype):
        table = table_of(1, 2)
        view = table.view(dtype)
        view.copy_from(np.roll(view.to_numpy(), len(view) // 2))
        assert gathered(module, table) == [2, 1]

    def test_a_long_table_that_starts_empty(self, module):
        table = cx.zeros(20_000, np.uintp)
        table[-1] = row(7)[1:]
        table = cx.to_device(table.to_numpy())
        assert gathered(module, table[-1:]) == [7]

    def test_a_table_of_bare_addresses(self, module):
        rows = [row(1), row(2)]
        table = cx.to_device(np.array([each.ptr for each in rows], np.uintp))
        del rows
        assert gathered(module, table) == [1, 2]

    def test_in_a_graph(self, module):
        table, before = table_of(1, 2), in_use()
        reverse = table.to_numpy()[::-1]
        with cx.Graph() as graph:
            table.copy_from(reverse)
        del reverse
        table.fill(0)
        churn()
        graph.launch()
        del graph
        assert (gathered(module, table), in_use()) == ([2, 1], before)

    def test_a_copy_of_memory_that_points_into_itself(self, module):
        before, memory = in_use(), cx.to_device(np.uint64([0, 7]))
        memory[0] = memory[1:].view("i4")
        table = memory.copy()[:1]
        del memory
        others = [cx.zeros(2, "u8") for _ in range(4)]
        assert gathered(module, table) == [7]
        del table, others
        assert in_use() == before

    def test_a_pointer_to_a_symbol_keeps_its_module(self, module):
        other = cx.compile("__device__ int seven = 7;")
        table = cx.to_device([other.symbols["seven"].pointer()], np.uintp)
        table = cx.to_device(table.to_numpy())
        other.close()
        assert gathered(module, table) == [7]

    def test_the_owner_of_a_wrapper(self, module):
        owner = row(7)
        table = cx.to_device([cx.asbuffer(owner.ptr, shape=4, dtype="i4", owner=owner)], np.uintp)
        alive = weakref.ref(owner)
        del owner
        table.copy_from(table.to_numpy())
        assert gathered(module, table) == [7] and alive() is not None
        table.fill(0)
        cx.synchronize()
        assert alive() is None

    def test_a_loop_does_not_grow(self, module):
        table, host, alive = cx.zeros(1, np.uintp), np.zeros(1, np.uintp), weakref.WeakSet()
        for step in range(300):
            owner = row(step)
            alive.add(owner)
            table[0] = cx.asbuffer(owner.ptr, shape=4, dtype="i4", owner=owner)
            table.copy_to(host)
            assert table[0] == table.item(0) == owner.ptr
        assert len(alive) < 5

    def test_threads_that_swap_their_own_entries(self, module, frequent_switches):
        table = table_of(*range(8))

        def swap(i):
            for _ in range(101):
                table[i], table[i + 4] = table[i + 4], table[i]
                cx.synchronize()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(swap, range(4)))
        assert gathered(module, table) == [4, 5, 6, 7, 0, 1, 2, 3]

    def test_values_that_were_read_act_as_plain_ones(self):
        table = table_of(1)
        for value, plain in [(table[0], np.uint64), (table.item(0), int), (bytes(table), bytes)]:
            carried = pickle.loads(pickle.dumps(value))
            assert isinstance(value, plain) and type(carried) is plain
            assert copy.deepcopy(value) == carried == value
            assert (repr(value), str(value), hash(value)) == (
                repr(carried),
                str(carried),
                hash(carried),
            )

    def test_a_pointer_to_freed_memory_warns(self, module):
        config = module.symbols["config"]
        config.copy_from((2, row(7)))
        record = config.to_numpy().copy()
        config.copy_from((0, None))
        cx.synchronize()
        with pytest.warns(cx.ArgumentWarning, match="'config'.*freed"):
            config.copy_from(record)
        with pytest.raises(ValueError, match="freed|not in any memory"):
            cx.asbuffer(record["w"][()], shape=1, dtype="i4")

    def test_a_pointer_past_the_end_is_quiet(self, module):
        config, before, data = module.symbols["config"], in_use(), row(1)
        config.copy_from((0, np.uintp(data.ptr + data.nbytes)))
        del data
        assert in_use() == before + 16


class TestCopies:
    def test_a_deep_copy_of_a_symbol_is_of_a_new_module(self, module):
        config = module.symbols["config"]
        config.copy_from((2, row(7)))
        other, symbol = copy.deepcopy((module, config))
        assert symbol.module is other is not module and copy.copy(config).module is module
        symbol.copy_from(config.to_numpy())
        module.close()
        assert result(other.kernels["scaled"]) == [14]

    def test_a_table_of_plain_integers_is_pickled_with_a_warning(self):
        table = table_of(1, 2)
        table[1] = None
        with pytest.warns(cx.ArgumentWarning, match="holds pointers") as caught:
            equal(pickle.loads(pickle.dumps(table)).to_numpy(), table.to_numpy())
        assert caught[0].filename == __file__
        equal(pickle.loads(pickle.dumps(table[1:])).to_numpy(), [0])

    def test_numbers_are_not_taken_for_handles(self, module):
        sampler = module.symbols["sampler"]
        sampler.copy_from((cx.Texture(np.float32([7])), 2))
        numbers = np.uint64([sampler[()]["image"], 1, 2])
        equal(pickle.loads(pickle.dumps(cx.to_device(numbers))).to_numpy(), numbers)


class TestEntries:
    MOVES = (lambda t: t, lambda t: t.copy(), lambda t: t[1:], lambda t: cx.to_device(t.to_numpy()))

    @pytest.mark.parametrize("move", MOVES)
    def test_another_dtype_warns(self, module, move):
        table = table_of(1, 2)
        table[1] = cx.zeros(4, "f8")
        table = move(table)
        with pytest.warns(cx.ArgumentWarning, match="'rows'.*float64"):
            module.kernels["ignore"](table, block=1)
        with pytest.warns(cx.ArgumentWarning, match="rows.*float64"):
            module.symbols["nested"].copy_from({"rows": table})
        with pytest.warns(cx.ArgumentWarning, match="'constants'.*int, .*float64"):
            module.symbols["constants"].copy_from(table[-1:])
        table[-1] = cx.to_device(np.uint32([3]))[:1].pointer()
        assert gathered(module, table)[-1] == 3

    def test_only_the_view_counts(self, module):
        table = cx.to_device([row(1), cx.zeros(4, "f8")], np.uintp)
        assert gathered(module, table[:1]) == [1]

    def test_read_only_entries(self, module):
        fixed = cx.compile("extern __device__ const int seven = 7;").symbols["seven"]
        table = module.symbols["constants"]
        table[0] = fixed
        assert gathered(module, table) == [7]
        with pytest.warns(cx.ArgumentWarning, match="read-only"):
            module.kernels["ignore"](table, block=1)


class TestValueOrAddress:
    @pytest.mark.parametrize("dtype", ["u8", "i4"])
    def test_an_array_of_one_integer_warns(self, dtype):
        table, one = cx.zeros(1, np.uintp), cx.to_device([5], dtype)
        with pytest.warns(cx.ArgumentWarning, match=r"pointer\(\).*to_numpy\(\)"):
            table[0] = one
        assert table[0] == (5 if dtype == "u8" else one.ptr)
        table[0] = one.pointer()
        assert table[0] == one.ptr
        table[0] = one.to_numpy()
        assert table[0] == 5

    def test_what_is_plainly_a_value(self, module):
        table, other, n = cx.zeros(2, np.uintp), table_of(7), module.symbols["n"]
        table[0], table[1] = other, cx.to_device(np.uint64(5))
        equal(table.to_numpy(), [other[0], 5])
        n.copy_from(cx.to_device(np.uint64([4])))
        for value in (np.int32(3), np.int32([3])):
            with pytest.raises(TypeError, match="int32"):
                n.copy_from(cx.to_device(value))
        assert n.item() == 4

    def test_a_pointer_to_one_integer(self, module):
        counter, n = module.symbols["counter"], module.symbols["n"]
        counter.copy_from(n)
        assert counter.item() == n.ptr
        with pytest.warns(cx.ArgumentWarning, match="value was stored"):
            counter.copy_from(cx.zeros((), "u8"))


class Foreign:
    """Another library's array, which knows only an address."""

    def __init__(self, address):
        self.__cuda_array_interface__ = {"data": (address, False), "shape": (1,), "typestr": "<i4"}


def wrapper(address, count=1):
    return cx.asbuffer(address, shape=count, dtype="i4")


def driver_call(name, *arguments):
    if cx.driver() == "cpu":
        cpu_driver.call(name.removesuffix("_v2"), *arguments)
    else:
        assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0


@pytest.fixture
def foreign_address():
    """Of four zeros, in memory that the driver gave to someone else."""
    context, former, address = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()
    cx.synchronize()
    driver_call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    driver_call("cuCtxGetCurrent", ctypes.byref(former))
    driver_call("cuCtxSetCurrent", context)
    driver_call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(16))
    wrapper(address.value, 4).fill(0)
    cx.synchronize()
    yield address.value
    cx.synchronize()
    driver_call("cuMemFree_v2", address)
    driver_call("cuCtxSetCurrent", former)


NAMES = {
    "owner": lambda part: cx.asbuffer(part.ptr, shape=1, dtype="i4", owner=part),
    "address": lambda part: wrapper(part.ptr),
    "foreign": lambda part: Foreign(part.ptr),
    "wrapped foreign": lambda part: cx.asbuffer(Foreign(part.ptr)),
    "void pointer": lambda part: ctypes.c_void_p(part.ptr),
}


class TestSecondNames:
    @pytest.mark.parametrize("memory", ["device", "pinned", "symbol"])
    @pytest.mark.parametrize("name", NAMES)
    def test_work_on_it_is_work_on_the_buffer(self, module, name, memory):
        buffer = cx.zeros(4, "i4", memory=memory) if memory != "symbol" else None
        if buffer is None:
            buffer = cx.compile("__device__ int cells[4];").symbols["cells"]
        second = NAMES[name](buffer[2:])
        cx.synchronize()
        module.kernels["bump"](second, block=1, stream=cx.Stream())
        assert buffer[2] == 1

    @pytest.mark.parametrize("memory", ["device", "pinned"])
    def test_and_the_other_way(self, module, memory):
        buffer, target = cx.zeros(4, "i4", memory=memory), cx.zeros(1, "i4")
        second = wrapper(buffer.ptr)
        cx.synchronize()
        module.kernels["bump"](buffer, block=1, stream=cx.Stream())
        assert second[0] == 1
        module.kernels["bump"](buffer, block=1, stream=cx.Stream())
        target.copy_from(Foreign(buffer.ptr))
        assert target[0] == 2

    def test_it_keeps_the_memory(self):
        before, buffer = in_use(), row(7)
        second = wrapper(buffer.ptr + 4)
        buffer.close()
        others = churn()
        assert second[0] == 7
        del second, others
        assert in_use() == before

    def test_pointers_are_stored_in_the_memory_under_any_name(self, module):
        table, target = cx.zeros(1, np.uintp), row(0)
        cx.asbuffer(table.ptr, shape=1, dtype=np.uintp)[0] = target
        cx.synchronize()
        module.kernels["bump_row"](table, block=1, stream=cx.Stream())
        assert target[0] == 1

    @pytest.mark.parametrize("when", ["before", "after"])
    def test_two_wrappers_of_foreign_memory(self, module, foreign_address, when):
        whole = wrapper(foreign_address, 4) if when == "before" else None
        module.kernels["bump"](wrapper(foreign_address + 8), block=1, stream=cx.Stream())
        assert (wrapper(foreign_address, 4) if whole is None else whole)[2] == 1

    def test_a_foreign_target_is_found_again(self, module, foreign_address):
        array = Foreign(foreign_address)
        table, alive = cx.to_device([array], np.uintp), weakref.ref(array)
        del array
        table = cx.to_device(table.to_numpy())
        cx.synchronize()
        module.kernels["bump_row"](table, block=1, stream=cx.Stream())
        assert alive() and wrapper(foreign_address)[0] == 1

    def test_a_record_that_is_passed_to_a_kernel(self, module):
        config, target, kernels = module.symbols["config"], row(0), module.kernels
        config.copy_from((1, target))
        record, records, table = config[()], config.to_numpy(), np.uintp([target.ptr + 4])
        config.copy_from((0, None))
        cx.synchronize()
        kernels["bump_value"](record, block=1, stream=cx.Stream())
        assert target[0] == 1
        records.flags.writeable = False
        kernels["bump_records"](records, block=1, stream=cx.Stream())
        assert target[0] == 2
        kernels["bump_row"](table, block=1, stream=cx.Stream())
        assert target[1] == 1
        other = row(0)
        kernels["bump_last"](records, ctypes.c_void_p(other.ptr), block=1, stream=cx.Stream())
        assert other[0] == 1

    @pytest.mark.gpu
    def test_a_tensor_over_our_memory(self, module):
        torch = pytest.importorskip("torch")
        buffer = row(0)
        tensor = torch.from_dlpack(buffer)
        second = cx.asbuffer(tensor)
        module.kernels["bump"](buffer, block=1, stream=cx.Stream())
        module.kernels["bump"](tensor, block=1)
        assert tensor[0].item() == 2
        module.kernels["bump"](second, block=1, stream=cx.Stream())
        assert buffer[0] == 3


@pytest.mark.parametrize("name, others", [("Flagged", {"on": 1}), ("Either", {})])
class TestInsideOpaqueBytes:
    def test_an_element_keeps_its_target(self, module, name, others):
        saved = cx.to_device([{"w": row(7), **others}], module.dtype(name))[0]
        kept = churn()
        module.kernels[f"bump_{name.lower()}"](saved, block=1)
        assert cx.asbuffer(int(np.frombuffer(saved, "u8")[-1]), shape=1, dtype="i4")[0] == 8
        assert all(each[0] == -1 for each in kept[0])

    def test_bare_bytes_are_ordered(self, module, name, others):
        target, stream = row(7), cx.Stream()
        cx.synchronize()
        words = np.uint64([*others.values(), target.ptr])
        module.kernels[f"bump_{name.lower()}"](words.tobytes(), block=1, stream=stream)
        assert target[0] == 8


@pytest.mark.parametrize("memory", ["pinned", "managed"])
class TestNumPyOverOurMemory:
    @pytest.fixture
    def busy(self, module, memory):
        """An array over a buffer that a kernel is about to change from 0 to 1."""
        buffer = cx.zeros(1, "i4", memory=memory)
        array = np.asarray(buffer)
        module.kernels["bump"](buffer, block=1, stream=cx.Stream())
        return array

    def test_as_an_argument(self, module, busy):
        module.kernels["bump"](busy, block=1)
        cx.synchronize()
        assert busy[0] == 2

    @pytest.mark.parametrize("dtype", ["i4", "f8"])
    def test_as_a_source(self, busy, dtype):
        assert cx.to_device(busy, dtype)[0] == 1

    def test_as_an_item(self, busy):
        assert cx.to_device([busy], "f4").item() == 1

    @pytest.mark.parametrize("dtype", ["i4", "i2"])
    def test_as_a_destination(self, busy, dtype):
        cx.to_device([5], dtype).copy_to(busy)
        cx.synchronize()
        assert busy[0] == 5

    def test_beside_its_buffer_in_a_field(self, memory):
        both = cx.compile(
            "struct S { int *p; }; __global__ void k(S s, int *q) { s.p[0] = q[1] = 1; }"
        ).kernels["k"]
        buffer = cx.zeros(2, "i4", memory=memory)
        with pytest.raises(cx.ArgumentWarning, match="the buffer for both"):
            both((buffer,), np.asarray(buffer), block=1)
        both((buffer,), buffer, block=1)
        equal(buffer, [1, 1])
