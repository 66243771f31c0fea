"""The buffer protocol, from both sides: what buffers export, and the objects that they take."""

import array
import ctypes
import gc
import hashlib
import io
import mmap
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SHARED = ["pinned", "managed"]
MEMORIES = ["device", *SHARED]
PADDED = np.dtype([("a", "f8"), ("b", "i1")], align=True)
NESTED = np.dtype([("c", "?"), ("inner", PADDED, (2, 2)), ("raw", "V3"), ("z", "c8")], align=True)

# The request flags of the C API.
SIMPLE, WRITABLE, FORMAT, ND, STRIDES = 0, 1, 4, 8, 0x18
C_ORDER, F_ORDER = 0x38, 0x58


class PyBuffer(ctypes.Structure):
    _fields_ = [
        ("buf", ctypes.c_void_p),
        ("obj", ctypes.c_void_p),
        ("len", ctypes.c_ssize_t),
        ("itemsize", ctypes.c_ssize_t),
        ("readonly", ctypes.c_int),
        ("ndim", ctypes.c_int),
        ("format", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_ssize_t)),
        ("strides", ctypes.POINTER(ctypes.c_ssize_t)),
        ("suboffsets", ctypes.c_void_p),
        ("internal", ctypes.c_void_p),
    ]


class Padded(ctypes.Structure):
    _fields_ = [("a", ctypes.c_double), ("b", ctypes.c_int8)]


def request(obj, flags):
    """What a C consumer gets: the bytes as they lie, the format, the shape and the strides."""
    view = PyBuffer()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(obj), ctypes.byref(view), flags)
    try:
        sizes = [tuple(each[: view.ndim]) if each else None for each in (view.shape, view.strides)]
        return ctypes.string_at(view.buf, view.len), view.format, *sizes
    finally:
        ctypes.pythonapi.PyBuffer_Release(ctypes.byref(view))


def grid():
    return np.arange(12, dtype="i4").reshape(3, 4)


@pytest.mark.parametrize("memory", MEMORIES)
class TestEveryMemory:
    @pytest.mark.parametrize(
        "dtype", ["?", "i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "S3", PADDED, NESTED]
    )
    def test_the_dtype_survives(self, dtype, memory):
        raw = np.arange(6 * np.dtype(dtype).itemsize, dtype="u1") % 2
        host = raw.view(dtype).reshape(2, 3)
        buffer = cx.to_device(host, memory=memory)
        for seen in (np.asarray(buffer), np.asarray(memoryview(buffer))):
            assert seen.dtype == host.dtype
            equal(seen, host)

    @pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u4", "i8", "u8", "f4", "f8"])
    def test_memoryview_can_read_it(self, dtype, memory):
        host = grid().astype(dtype)
        view = memoryview(cx.to_device(host, memory=memory))
        assert (view.tolist(), view.readonly) == (host.tolist(), memory == "device")
        assert struct.calcsize(view.format) == view.itemsize == host.itemsize

    @pytest.mark.parametrize("index", [np.s_[::-1, 1::2], np.s_[:0], np.s_[1, 2, ...], np.s_[:, 1]])
    def test_views(self, index, memory):
        view = cx.to_device(grid(), memory=memory)[index]
        assert np.asarray(view).shape == grid()[index].shape
        equal(np.asarray(view), grid()[index])
        assert bytes(view) == grid()[index].tobytes()

    def test_consumers(self, memory, tmp_path):
        buffer, data = cx.to_device(grid(), memory=memory), grid().tobytes()
        assert bytes(buffer) == bytearray(buffer) == data
        assert hashlib.sha256(buffer).digest() == hashlib.sha256(data).digest()
        assert struct.unpack_from("i", buffer, 8) == (2,)
        equal(np.frombuffer(buffer, "i4"), grid().ravel())
        np.testing.assert_allclose(buffer, grid())
        equal(np.array(buffer, dtype="f8"), grid())
        with open(tmp_path / "out", "wb") as file:
            assert file.write(buffer) == 48
        assert (tmp_path / "out").read_bytes() == data

    def test_bytes_of_one_integer_is_not_a_count(self, memory):
        assert bytes(cx.to_device(np.int32(7), memory=memory)) == struct.pack("i", 7)

    def test_flags(self, memory):
        buffer, data = cx.to_device(grid(), memory=memory), grid().tobytes()
        assert request(buffer, SIMPLE) == (data, None, None, None)
        assert request(buffer, ND) == (data, None, (3, 4), None)
        assert request(buffer, STRIDES | FORMAT) == (data, b"i", (3, 4), (16, 4))
        assert request(buffer, C_ORDER) == (data, None, (3, 4), (16, 4))

    @pytest.mark.parametrize(("flags", "order"), [(SIMPLE, "C"), (C_ORDER, "C"), (F_ORDER, "F")])
    def test_an_order_is_given_or_refused(self, flags, order, memory):
        buffer = cx.to_device(grid(), memory=memory)
        for view, host in [(buffer, grid()), (buffer.T, grid().T), (buffer[::2], grid()[::2])]:
            try:
                data = request(view, flags)[0]
            except BufferError:
                assert not host.flags[order] or (memory, order) == ("device", "F")
            else:
                assert data == host.tobytes(order)

    def test_it_waits_for_queued_work(self, memory):
        buffer = cx.zeros(1000, "i4", memory=memory)
        buffer.fill(3, stream=cx.Stream())
        assert memoryview(buffer)[999] == 3

    def test_an_export_keeps_its_memory(self, memory):
        seen = np.asarray(cx.to_device(grid(), memory=memory)[1:])
        gc.collect(0)
        churn = [cx.zeros_like(grid(), memory=memory) for _ in range(8)]
        equal(seen, grid()[1:])
        assert churn

    def test_a_dtype_with_no_format_still_reaches_numpy(self, memory):
        host = np.array(["2001-02-03"], "M8[D]")
        equal(np.asarray(cx.to_device(host, memory=memory)), host)


class TestSnapshots:
    def test_each_export_is_a_snapshot_of_its_time(self):
        buffer = cx.to_device(grid())
        before = np.asarray(buffer)
        buffer.fill(9)
        equal(np.asarray(buffer), np.full((3, 4), 9))
        equal(before, grid())

    def test_a_write_is_never_lost(self):
        buffer = cx.to_device(grid())
        with pytest.raises(BufferError):
            request(buffer, WRITABLE)
        with pytest.raises(ValueError, match="read-only"):
            np.asarray(buffer)[0] = 1
        with pytest.raises(ValueError, match="read-only"):
            buffer.__array__()[0] = 1
        with pytest.raises((BufferError, TypeError)):
            io.BytesIO(bytes(48)).readinto(buffer)
        with pytest.raises((BufferError, TypeError)):
            (ctypes.c_int * 12).from_buffer(buffer)
        equal(buffer.to_numpy(), grid())

    def test_np_array_is_a_writable_copy(self):
        assert np.array(cx.zeros(3, "f4")).flags.writeable

    def test_a_consumer_that_drops_the_export_cannot_dangle(self):
        with pytest.raises((BufferError, TypeError)):
            np.ndarray(12, "i4", buffer=cx.to_device(grid()))


@pytest.mark.parametrize("memory", SHARED)
class TestSharedMemory:
    def test_no_copy(self, memory):
        buffer = cx.to_device(grid(), memory=memory)
        view = buffer[::-1, 1::2]
        seen = np.asarray(view)
        assert (seen.ctypes.data, seen.strides) == (view.ptr, view.strides)
        seen[0, 0] = -1
        assert buffer[2, 1] == -1
        assert io.BytesIO(bytes(16)).readinto(buffer[0]) == 16
        equal(buffer.copy()[0].to_numpy(), [0] * 4)

    @pytest.mark.parametrize("export", [np.asarray, memoryview, lambda b: np.asarray(b[1:])[::2]])
    def test_close_is_refused_while_exported(self, export, memory):
        buffer = cx.to_device(grid(), memory=memory)
        first, second = export(buffer), export(buffer)
        del first
        with pytest.raises(BufferError):
            buffer.close()
        equal(buffer.to_numpy(), grid())
        del second
        buffer.close()

    def test_a_refused_request_is_not_an_export(self, memory):
        buffer = cx.to_device(grid(), memory=memory)
        with pytest.raises(BufferError):
            request(buffer[:, ::2], C_ORDER)
        buffer.close()

    def test_a_copy_between_buffers_has_arrived(self, memory):
        buffer = cx.zeros((3, 4), "i4", memory=memory)
        seen = np.asarray(buffer)
        buffer.copy_from(cx.to_device(grid()))
        equal(seen, grid())
        device = cx.empty_like(buffer)
        device.copy_from(buffer)
        seen[...] = 0
        equal(device.to_numpy(), grid())


def mapped(data):
    memory = mmap.mmap(-1, len(data))
    memory.write(data)
    return memory


RAW = [
    bytearray,
    mapped,
    lambda data: memoryview(bytearray(data)),
    lambda data: array.array("B", data),
    lambda data: ctypes.create_string_buffer(data, len(data)),
    lambda data: io.BytesIO(data).getbuffer(),
]


class TestOtherExporters:
    @pytest.mark.parametrize("wrap", [bytes, *RAW])
    def test_bytes_are_raw(self, wrap):
        buffer = cx.zeros((4, 3), "i4")
        buffer.T.copy_from(wrap(grid().tobytes()))
        equal(buffer.to_numpy(), grid().T)
        for size in (12, 47, 49):
            with pytest.raises(ValueError, match="48"):
                buffer.copy_from(wrap(bytes(size)))

    @pytest.mark.parametrize("wrap", RAW)
    def test_copy_to_bytes(self, wrap):
        buffer, target = cx.to_device(grid()), wrap(bytes(48))
        buffer.T.copy_to(target)
        assert bytes(target) == grid().T.tobytes()
        with pytest.raises(ValueError, match="48"):
            buffer.copy_to(wrap(bytes(47)))

    def test_strided_bytes(self):
        buffer, data = cx.zeros(2, "u2"), bytearray(range(8))
        buffer.copy_from(memoryview(data)[::2])
        buffer.copy_to(memoryview(data)[::-2])
        assert (bytes(buffer), list(data)) == (b"\0\2\4\6", [0, 6, 2, 4, 4, 2, 6, 0])

    def test_a_numpy_array_of_bytes_is_not_raw(self):
        buffer = cx.zeros(4, "i4")
        buffer.copy_from(np.uint8([1, 2, 3, 4]))
        equal(buffer.to_numpy(), [1, 2, 3, 4])
        with pytest.raises(ValueError):
            buffer.copy_from(np.zeros(16, "u1"))

    def test_the_export_is_released(self):
        data, buffer = bytearray(4), cx.zeros(1, "i4")
        buffer.copy_from(data)
        buffer.copy_to(data)
        with pytest.raises(ValueError):
            buffer[:0].copy_from(data)
        data.clear()

    @pytest.mark.parametrize(
        "make",
        [
            lambda values: array.array("h", values),
            lambda values: array.array("l", values),
            lambda values: array.array("q", values),
            lambda values: (ctypes.c_int * 4)(*values),
            lambda values: (ctypes.c_int.__ctype_be__ * 4)(*values),
            lambda values: memoryview(array.array("i", values[::-1]))[::-1],
            lambda values: memoryview(bytearray(struct.pack("4n", *values))).cast("n"),
            lambda values: memoryview(np.array(values, ">i2").reshape(2, 2)),
        ],
    )
    def test_typed_buffers_convert_by_value(self, make):
        buffer, other = cx.zeros(4, "i8"), make([1, -2, 3, 4])
        buffer.copy_from(other)
        equal(buffer.to_numpy(), [1, -2, 3, 4])
        equal(cx.to_device(other).to_numpy().ravel(), [1, -2, 3, 4])
        target = make([0] * 4)
        buffer.copy_to(target)
        assert memoryview(target).tobytes() == memoryview(other).tobytes()

    def test_typed_buffers_are_not_reinterpreted(self):
        with pytest.raises(TypeError):
            cx.zeros(2, "i4").copy_from(array.array("f", [1, 2]))
        with pytest.raises(ValueError):
            cx.zeros(2, "f4").copy_from(array.array("d", [1]))

    @pytest.mark.parametrize("wrap", [lambda each: each, memoryview])
    def test_structs_with_tail_padding(self, wrap):
        host = np.array([(1.5, 2), (3.5, 4)], PADDED)
        for source in (host, host.repeat(2)[::2], (Padded * 2)((1.5, 2), (3.5, 4))):
            buffer = cx.zeros(2, PADDED)
            buffer.copy_from(wrap(source))
            equal(buffer.to_numpy(), host)
        target = (Padded * 2)()
        buffer.copy_to(wrap(target))
        assert (target[1].a, target[1].b) == (3.5, 4)

    def test_a_buffers_own_export(self):
        host = np.array([(1.5, 2), (3.5, 4)], PADDED)
        buffer = cx.zeros(2, PADDED)
        buffer.copy_from(memoryview(cx.to_device(host)))
        equal(buffer.to_numpy(), host)

    def test_pointers_to_python_objects_are_refused(self):
        for source in ((ctypes.py_object * 1)(1), memoryview(np.array([1], object))):
            for copy in (cx.zeros(1, "u8").copy_from, cx.zeros(1, "u8").copy_to):
                with pytest.raises(TypeError):
                    copy(source)
