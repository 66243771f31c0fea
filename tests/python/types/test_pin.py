"""cx.pin: buffers over the memory of arrays."""

import array as stdlib_array
import gc
import mmap
import pickle
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SOURCE = """
__global__ void add(int *x, int n) { x[threadIdx.x] += n; }
__global__ void total(const int *x, int n, int *sum) { while (n--) *sum += x[n]; }
__global__ void cheat(const int *x) { *const_cast<int *>(x) = 1; }
__global__ void race(int *x) { x[70] = threadIdx.x; }
__global__ void widen(int4 *x) { x[threadIdx.x] = {1, 2, 3, int(threadIdx.x)}; }
"""


@pytest.fixture(scope="module")
def kernels():
    return cx.compile(SOURCE).kernels


def is_pinned(array):
    """As the driver has it."""
    try:
        return cx.asbuffer(array.ctypes.data, shape=1, dtype="u1").memory == "pinned"
    except ValueError:
        return False


def round_trip(array):
    """Through a pin in both directions, on a stream of its own."""
    before, stream = array.copy(), cx.Stream()
    with cx.pin(array) as pinned:
        assert (pinned.shape, pinned.dtype, pinned.strides) == (
            array.shape,
            array.dtype,
            array.strides,
        )
        uploaded = cx.to_device(pinned, stream=stream)
        cx.zeros_like(array, stream=stream).copy_to(pinned, stream=stream)
    assert not array.any()
    equal(uploaded.to_numpy(), before)


@pytest.mark.parametrize("offset", [0, 1, 3, 12, 4095, 4096])
@pytest.mark.parametrize("count", [1, 1000, 700_001])
def test_any_offset(offset, count):
    whole = np.full(offset + 4 * count + 9, 7, "u1")
    array = whole[offset : offset + 4 * count].view("i4")
    array[:] = np.arange(1, count + 1)
    round_trip(array)
    assert (whole[:offset] == 7).all() and (whole[-9:] == 7).all()


@pytest.mark.parametrize("key", [np.s_[::-1], np.s_[1:, 3], np.s_[::2, ::-3], np.s_[2, 2, ...]])
def test_any_strides(key):
    whole = np.arange(1.0, 61).reshape(6, 10)
    want = whole.copy()
    want[key] = 0
    round_trip(whole[key])
    equal(whole, want)


def test_a_kernel_works_on_the_array_itself(kernels):
    array = np.arange(8, dtype="i4")
    with cx.pin(array[3:]) as pinned:
        assert (pinned.memory, pinned.readonly) == ("pinned", False)
        assert pinned.ptr == array[3:].ctypes.data
        array[3] = 50
        kernels["add"](pinned, 100, block=5, stream=cx.Stream())
    equal(array, [0, 1, 2, 150, 104, 105, 106, 107])


def test_neighbours_on_one_page_come_and_go_apart(kernels):
    whole = np.zeros(300, "i4")
    parts = [whole[i : i + 100] for i in (0, 100, 200)]
    pins = [cx.pin(part) for part in parts]
    pins[1].close()
    assert list(map(is_pinned, parts)) == [True, False, True]
    kernels["add"](pins[0], 1, block=100)
    pins[0].close()
    kernels["add"](pins[2], 3, block=100)
    kernels["add"](parts[1], 2, block=100)
    pins[2].close()
    equal(whole, np.repeat([1, 2, 3], 100))


@pytest.mark.parametrize("count", [300, 5000, 100_000, 20_000_000])
@pytest.mark.parametrize("part", [np.s_[:40], np.s_[100:-40], np.s_[-40:]])
def test_an_array_that_is_pinned_in_part_copies_whole(count, part):
    whole, stream = np.arange(count, dtype="i4"), cx.Stream()
    with cx.pin(whole[part]) as pinned:
        pinned.fill(-1, stream=stream)
        buffer = cx.to_device(whole)
        want = np.arange(count, dtype="i4")
        want[part] = -1
        assert np.array_equal(buffer.to_numpy(), want)
        whole[:] = 0
        buffer.copy_to(whole)
        assert np.array_equal(whole, want)


def test_the_same_memory_can_be_pinned_again(kernels):
    array = np.zeros(64, "i4")
    outer, inner, again = cx.pin(array), cx.pin(array[8:16]), cx.pin(array)
    outer.close()
    again.close()
    assert is_pinned(array)
    kernels["add"](inner, 1, block=8, stream=cx.Stream())
    inner.close()
    assert array.sum() == 8
    cx.synchronize()
    assert not is_pinned(array)


def test_memory_that_was_allocated_as_pinned():
    allocated = cx.zeros(16, "i4", memory="pinned")
    with cx.pin(np.asarray(allocated)[4:8]) as pinned:
        pinned.fill(2)
    assert allocated.to_numpy().sum() == 8


@pytest.mark.parametrize("other", [np.s_[:15], np.s_[15:], np.s_[:]])
def test_a_pin_cannot_be_extended_while_it_is_open(other):
    array = np.ones(40, "i4")
    with cx.pin(array[10:20]), pytest.raises(ValueError, match="pinned already.*slice"):
        cx.pin(array[other])
    round_trip(array[other])


def test_a_dropped_pin_keeps_the_array_until_its_work_is_done(kernels):
    array, result = np.arange(1000, dtype="i4"), cx.zeros(1, "i4")
    alive = weakref.ref(array)
    kernels["total"](cx.pin(array), 1000, result, block=1, stream=cx.Stream())
    del array
    gc.collect()
    assert result[0] == 499500
    cx.synchronize()
    assert alive() is None


def test_a_dropped_pin_is_waited_for_and_gives_way():
    array, stream = np.zeros(1 << 16, "i4"), cx.Stream()
    for value in (1, 2):
        cx.pin(array[5:]).fill(value, stream=stream)
        assert cx.to_device(array)[-1] == value
    cx.pin(array[5:]).fill(3, stream=stream)
    with cx.pin(array) as pinned:
        assert pinned[-1] == 3
    assert not is_pinned(array[5:])


def test_a_graph_reads_the_array_at_each_replay(kernels):
    array, buffer = np.zeros(4, "i4"), cx.empty(4, "i4")
    with cx.pin(array) as pinned, cx.Graph() as graph:
        buffer.copy_from(pinned)
        with pytest.raises(ValueError, match="capture"):
            cx.pin(np.zeros(4))
    for value in (1, 2):
        array[:] = value
        graph.launch()
        equal(buffer.to_numpy(), array)


def test_an_export_delays_closing():
    array = np.arange(4)
    pinned = cx.pin(array)
    view = np.from_dlpack(pinned)
    assert np.shares_memory(view, array)
    with pytest.raises(BufferError):
        pinned.close()
    del view
    equal(pickle.loads(pickle.dumps(pinned)).to_numpy(), array)
    for _ in range(2):
        pinned.close()
    assert not is_pinned(array)


@pytest.mark.parametrize("mode", ["r", "c", "r+"])
def test_a_map_of_a_file(tmp_path, kernels, mode):
    path, result = tmp_path / "numbers", cx.zeros(1, "i4")
    np.arange(5000, dtype="i4").tofile(path)
    mapped = np.memmap(path, "i4", mode, offset=4 * 1001)
    try:
        pinned = cx.pin(mapped)
    except cx.NotSupportedError as error:
        assert (cx.driver(), mode) == ("cuda", "r+") and "mode 'r' or 'c'" in str(error)
        return
    with pinned:
        assert pinned.readonly == (mode == "r")
        equal(cx.to_device(pinned).to_numpy(), np.arange(1001, 5000))
        equal(cx.to_device(mapped).to_numpy(), np.arange(1001, 5000))
        kernels["total"](pinned, 2, result, block=1)
        assert result[0] == 2003
        if mode == "r":
            for write in (lambda: pinned.fill(0), lambda: kernels["add"](pinned, 1, block=1)):
                with pytest.raises(ValueError, match="read-only"):
                    write()
        else:
            pinned.fill(9)
            assert mapped[-1] == 9


@pytest.mark.parametrize("view", [lambda m: m, lambda m: np.ndarray(len(m), "u1", m)[9:]])
def test_a_map_can_be_closed_only_after_its_pin(view):
    mapped = mmap.mmap(-1, 10_000)
    with cx.pin(view(mapped)) as pinned:
        pinned.fill(65, stream=cx.Stream())
        with pytest.raises(BufferError):
            mapped.close()
    assert mapped[-3:] == b"AAA"
    mapped.close()


@pytest.mark.parametrize(
    "source", [b"abc" * 50, bytearray(b"abc"), stdlib_array.array("d", [1, 2]), np.empty((0, 3))]
)
def test_other_sources(source):
    with cx.pin(source) as pinned:
        equal(cx.to_device(pinned).to_numpy(), np.asarray(memoryview(source)), strict=True)
        assert pinned.readonly == isinstance(source, bytes)


def test_a_read_only_view_sees_later_writes():
    array = np.zeros(1 << 20, "i4")
    view = array.view()
    view.flags.writeable = False
    with cx.pin(view) as pinned:
        array[500_000] = 3
        assert cx.to_device(pinned)[500_000] == 3


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: [1, 2], TypeError, "got list.*memory='pinned'"),
        (lambda: np.float32(1), TypeError, "got float32"),
        (lambda: cx.zeros(4, "f4"), TypeError, "got Buffer"),
        (lambda: np.array([None]), TypeError, "Python objects"),
        (lambda: np.ma.masked_equal([1, 2], 1), TypeError, "mask"),
        (lambda: np.zeros(4, ">f4"), ValueError, "byte order"),
        (lambda: np.asarray(cx.zeros(4, "f4", memory="managed")), ValueError, "managed"),
    ],
)
def test_what_cannot_be_pinned(make, error, words):
    with pytest.raises(error, match=words):
        cx.pin(make())


def test_threads_pin_one_array():
    array, sums = np.ones(5000, "i4"), []

    def work():
        for _ in range(30):
            with cx.pin(array) as pinned:
                sums.append(cx.to_device(pinned).to_numpy().sum())

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == [5000] * 120


@pytest.mark.cpu_device
def test_a_kernel_that_strays_faults(tmp_path, kernels):
    (tmp_path / "file").write_bytes(bytes(64))
    with pytest.raises(cx.KernelFault, match="read-only"):
        with cx.pin(np.memmap(tmp_path / "file", "i4", "r")) as pinned:
            kernels["cheat"](pinned, block=1)
    array = np.zeros(8, "i4")
    with pytest.raises(cx.KernelFault, match="out of bounds"), cx.pin(array[:4]) as pinned:
        kernels["add"](pinned, 1, block=5)
    assert array[4] == 0 and not is_pinned(array)


@pytest.mark.cpu_device
def test_checks_see_an_array_at_any_offset(kernels):
    array = np.zeros(1000, "i4")
    start = -array.ctypes.data % 256 // 4 + 3
    with cx.pin(array[start:]) as pinned:
        with cx.check():
            kernels["widen"](pinned[1:801], block=200)
            pinned[::2].copy_from(cx.empty(len(pinned[::2]), "i4"))
        with pytest.raises(cx.HazardError, match=r"x\[70\]"), cx.check():
            kernels["race"](pinned, block=64)
    equal(array[start + 1 : start + 801 : 4], [1] * 200)
