"""CuPy, on a GPU."""

import contextlib
import gc
import time

import numpy as np
import pytest
from interop_helpers import DELAY, OnlyDLPack, OnlyInterface, OnlyOldDLPack, as_is, kernels, late
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cuda_device")]

EVERY_PROTOCOL = [as_is, OnlyDLPack, OnlyOldDLPack, OnlyInterface]
SPIN = """extern "C" __global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}"""


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def fill_late(cupy):
    """Fills an array on CuPy's current stream, after a delay."""
    spin = cupy.RawKernel(SPIN, "spin")

    def fill(array, value, cycles=DELAY):
        cupy.cuda.runtime.deviceSynchronize()
        spin((1,), (1,), (np.int64(cycles),))
        array.fill(value)

    # The first launch of a kernel waits for the device, which would hide a missing order.
    warm = cupy.zeros(4, "f4")
    fill(warm, 1, cycles=1)
    kernels().amplify(warm, block=4)
    return fill


def take(cupy, buffer, wrap):
    """CuPy's array over a buffer, by the protocol that `wrap` leaves."""
    convert = cupy.asarray if wrap in (as_is, OnlyInterface) else cupy.from_dlpack
    return convert(wrap(buffer))


@pytest.mark.parametrize("wrap", [OnlyDLPack, OnlyInterface])
def test_dtypes_go_both_ways(cupy, wrap):
    for code in "?bBhHiIlLefdFD":
        values = np.arange(6).astype(code)
        array = take(cupy, cx.to_device(values), wrap)
        equal(array.get(), values, strict=True)
        equal(cx.asbuffer(wrap(array)).to_numpy(), values, strict=True)


@pytest.mark.parametrize("wrap", EVERY_PROTOCOL)
def test_strided_views_come_in_without_a_copy(cupy, wrap):
    values = np.arange(24, dtype="f4").reshape(4, 6)
    array = cupy.asarray(values)
    view = array[1:, 2::2].T
    buffer = cx.asbuffer(wrap(view))
    assert (buffer.ptr, buffer.shape, buffer.strides) == (view.data.ptr, (2, 3), (8, 24))
    buffer.fill(-1)
    values[1:, 2::2] = -1
    equal(array.get(), values)


@pytest.mark.parametrize("wrap", EVERY_PROTOCOL)
def test_strided_views_go_out_without_a_copy(cupy, wrap):
    values = np.arange(24, dtype="f4").reshape(4, 6)
    view = cx.to_device(values)[1:, 2::2].T
    array = take(cupy, view, wrap)
    assert (array.data.ptr, array.strides) == (view.ptr, (8, 24))
    array += 100
    equal(view.to_numpy(), values[1:, 2::2].T + 100)


@pytest.mark.parametrize("wrap", EVERY_PROTOCOL)
def test_reversed_views_come_in(cupy, wrap):
    equal(cx.asbuffer(wrap(cupy.arange(6, dtype="f4")[::-2])).to_numpy(), [5, 3, 1])


@pytest.mark.parametrize("wrap", [OnlyDLPack, OnlyInterface])
def test_reversed_views_go_out(cupy, wrap):
    equal(take(cupy, cx.to_device(np.arange(6.0))[::-2], wrap).get(), [5, 3, 1])


@pytest.mark.parametrize("wrap", [OnlyDLPack, OnlyInterface])
def test_scalar_and_empty_shapes(cupy, wrap):
    for shape in [(), (0,), (3, 0)]:
        assert cx.asbuffer(wrap(cupy.ones(shape))).to_numpy().shape == shape
        assert take(cupy, cx.zeros(shape, "f4"), wrap).get().shape == shape


def test_the_interface_is_version_3():
    buffer = cx.zeros((2, 3), "i2")
    interface = buffer.__cuda_array_interface__
    assert (interface["version"], interface["shape"], interface["typestr"]) == (3, (2, 3), "<i2")
    assert interface["data"] == (buffer.ptr, False)
    assert interface.get("strides") in (None, (6, 2))
    assert interface.get("stream") != 0
    assert buffer.T.__cuda_array_interface__["strides"] == (2, 6)
    assert buffer[:0].__cuda_array_interface__["data"][0] == 0
    assert buffer.__dlpack_device__() == (2, 0)


def test_read_only_goes_both_ways(cupy):
    table = cx.compile("__device__ const float table[2] = {1, 2};").get_global("table")
    assert table.__cuda_array_interface__["data"] == (table.ptr, True)
    assert cx.asbuffer(OnlyDLPack(table)).readonly
    array, result = cupy.ones(2, "f4"), cupy.zeros(2, "f4")
    frozen = OnlyInterface(array, data=(array.data.ptr, True))
    with pytest.raises(ValueError, match="read-only"):
        kernels().amplify(frozen, block=2)
    with pytest.raises(ValueError, match="read-only"):
        cx.asbuffer(frozen).fill(0)
    kernels().copy(frozen, result, block=2)
    equal(result.get(), [1, 1])


@pytest.mark.parametrize("wrap", EVERY_PROTOCOL)
def test_an_array_keeps_its_buffer(cupy, wrap):
    array = take(cupy, cx.to_device(np.arange(6, dtype="f4")), wrap)
    gc.collect()
    cx.zeros(6, "f4")
    equal(array.get(), np.arange(6))


def test_closing_does_not_pull_memory_from_an_array(cupy):
    buffer = cx.to_device(np.arange(6, dtype="f4"))
    array = cupy.asarray(buffer)
    with contextlib.suppress(BufferError):
        buffer.close()
    cx.zeros(6, "f4")
    equal(array.get(), np.arange(6))


@pytest.mark.parametrize("wrap", EVERY_PROTOCOL)
def test_a_buffer_keeps_its_array(cupy, wrap):
    buffer = cx.asbuffer(wrap(cupy.asarray(np.arange(6, dtype="f4"))))
    cupy.zeros(6, "f4")
    equal(buffer.to_numpy(), np.arange(6))


def test_managed_memory_goes_both_ways(cupy):
    buffer = cx.to_device(np.arange(4, dtype="f4"), memory="managed")
    array = cupy.asarray(buffer)
    assert array.data.ptr == buffer.ptr
    assert cx.asbuffer(array).memory == "managed"
    equal(cx.asbuffer(array).to_numpy(), np.arange(4))


@pytest.mark.parametrize("wrap", EVERY_PROTOCOL)
def test_arrays_get_the_checks_of_buffers(cupy, wrap):
    array = cupy.ones(8, "f4")
    with pytest.raises(TypeError, match="int32"):
        kernels().amplify(wrap(array.view("i4")), block=8)
    with pytest.raises(ValueError, match="contiguous"):
        kernels().amplify(wrap(array[::2]), block=4)
    kernels().amplify(wrap(array[6:]), block=2)
    equal(array.get(), [1] * 6 + [2] * 2)


def test_an_array_is_what_its_interface_says(cupy):
    class Shifted(cupy.ndarray):
        @property
        def __cuda_array_interface__(self):
            return base[1:].__cuda_array_interface__

    base = cupy.arange(24, dtype="f4").reshape(4, 6)
    arrays = [
        base,
        base.T,
        base[1:2, ::-2],
        base[2:2],
        base[1, 2],
        base[:, None],
        base.view(Shifted),
    ]
    arrays += [cupy.zeros(3, code) for code in "?bBhHiIlLqQefdFD"]
    for array in arrays:
        direct, told = cx.asbuffer(array), cx.asbuffer(OnlyInterface(array))
        for name in ("ptr", "shape", "strides", "dtype", "memory", "readonly"):
            assert getattr(direct, name) == getattr(told, name)


def test_a_launch_follows_the_current_stream(cupy, fill_late):
    array = cupy.zeros(4, "f4")
    with cupy.cuda.Stream(non_blocking=True):
        fill_late(array, 3)
        kernels().amplify(array, block=4)
        equal(array.get(), [6] * 4)


@pytest.mark.parametrize("wrap", EVERY_PROTOCOL)
def test_an_import_follows_queued_work(cupy, fill_late, wrap):
    array = cupy.zeros(4, "f4")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        fill_late(array, 3)
        buffer = cx.asbuffer(wrap(array))
    equal(buffer.copy().to_numpy(), [3] * 4)
    stream.synchronize()


@pytest.mark.parametrize("wrap", [OnlyDLPack, OnlyOldDLPack, OnlyInterface])
@pytest.mark.parametrize("ours", [False, True], ids=["default stream", "own stream"])
def test_an_export_follows_queued_work(cupy, wrap, ours):
    buffer = late([1, 2, 3], cx.Stream() if ours else None)
    with cupy.cuda.Stream(non_blocking=True):
        equal(take(cupy, buffer, wrap).get(), [1, 2, 3])


def test_their_stream_as_an_argument(cupy, fill_late):
    array = cupy.zeros(4, "f4")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        fill_late(array, 3)
    kernels().amplify(array, block=4, stream=stream)
    stream.synchronize()
    equal(array.get(), [6] * 4)


@pytest.mark.parametrize("named", [False, True])
def test_their_stream_may_be_destroyed_with_our_work_on_it(cupy, named):
    source, result = cupy.asarray(np.ones(4, "f4")), cx.zeros(4, "f4")
    cx.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        kernels().copy_late(source, result, DELAY, block=4, stream=stream if named else None)
    del stream
    gc.collect()
    equal(result.to_numpy(), [1] * 4)
    cx.synchronize()


def test_the_per_thread_stream(cupy, fill_late):
    array, result = cupy.zeros(4, "f4"), cx.zeros(4, "f4")
    with cupy.cuda.Stream.ptds:
        fill_late(array, 3)
        kernels().copy(array, result, block=4)
    equal(result.to_numpy(), [3] * 4)


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("dies", ["large", "many", "exported", "arguments"])
def test_what_dies_does_not_break_their_capture(cupy, blocking, dies):
    x, stream = cupy.zeros(4, "f4"), cupy.cuda.Stream(non_blocking=not blocking)
    x += 1
    doomed = [cx.empty(300 << 20, "u1")]
    if dies == "many":
        doomed = [cx.empty(size, "u1") for size in range(1, 40)]
    elif dies == "exported":
        doomed = [cupy.asarray(doomed[0])]
    elif dies == "arguments":
        doomed = [cx.asbuffer(cupy.empty(1 << 24, "f4"))]
        kernels().amplify(doomed[0], block=4)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        try:
            doomed.clear()
            time.sleep(0.15)
            x += 1
        finally:
            graph = stream.end_capture()
    graph.launch(stream)
    stream.synchronize()
    assert x.tolist() == [2] * 4


def test_their_capture_replays_their_calls_and_ours(cupy):
    x, stream = cupy.ones(4, "f4"), cupy.cuda.Stream(non_blocking=True)
    x += 1
    kernels().amplify(x, block=4)
    cx.synchronize()
    with stream:
        stream.begin_capture()
        x += 1
        kernels().amplify(x, block=4, stream=stream)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert x.tolist() == [22] * 4


def test_the_interface_describes_any_struct_in_plain_terms():
    pointer = np.dtype("u8", metadata={"of": "ours"})
    union = np.dtype({"names": ["i", "f"], "formats": ["i4", "f4"], "offsets": [0, 0]})
    inner = np.dtype([("flag", "u1"), ("rows", pointer, (2,))], align=True)
    dtype = np.dtype([("p", pointer), ("inner", inner, (3,)), ("either", union)], align=True)
    assert cx.empty(1, dtype).__cuda_array_interface__["descr"] == [
        ("p", "<u8"),
        ("inner", [("flag", "|u1"), ("", "|V7"), ("rows", "<u8", (2,))], (3,)),
        ("either", "|V4"),
        ("", "|V4"),
    ]
    assert cx.empty(1, pointer).__cuda_array_interface__["descr"] == [("", "<u8")]
    spans = cx.zeros(2, kernels().number.module.dtype("Span"))
    assert cx.asbuffer(OnlyInterface(spans)).dtype.names == ("data", "size")
