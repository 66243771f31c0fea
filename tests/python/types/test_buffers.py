"""Buffers: making them, views, indexing, copies and closing. NumPy is the oracle."""

import gc
import operator
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

MEMORIES = ["device", "pinned", "managed"]
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
POINT = np.dtype([("tag", "i1"), ("weight", "f8"), ("ids", "i4", 3)], align=True)

every_memory = pytest.mark.parametrize("memory", MEMORIES)


def cube():
    return np.arange(120, dtype="i4").reshape(4, 5, 6)


def points():
    return np.array([(n, n / 2, [n, n + 1, n + 2]) for n in range(5)], POINT)


def same(buffer, host):
    assert (buffer.shape, buffer.dtype) == (host.shape, host.dtype)
    equal(buffer.to_numpy(), host)


def layout(array):
    return array.shape, array.dtype, array.ndim, array.size, array.itemsize, array.nbytes


class TestMaking:
    @every_memory
    @pytest.mark.parametrize("dtype", DTYPES)
    def test_round_trip(self, dtype, memory):
        host = cube().astype(dtype)
        buffer = cx.to_device(host, memory=memory)
        assert isinstance(buffer, cx.Buffer)
        assert (layout(buffer), buffer.strides, len(buffer)) == (layout(host), host.strides, 4)
        assert (buffer.memory, buffer.readonly) == (memory, False)
        assert buffer.device == cx.current_device()
        assert type(buffer.ptr) is int and buffer.ptr % 16 == 0 and buffer.ptr
        same(buffer, host)

    @every_memory
    @pytest.mark.parametrize("shape", [(), 0, 1, (0, 3), (3, 0, 2), [2, 3], np.int64(5), (1,) * 32])
    def test_empty_and_zeros(self, shape, memory):
        host = np.zeros(shape, "f4")
        assert layout(cx.empty(shape, "f4", memory=memory)) == layout(host)
        same(cx.zeros(shape, "f4", memory=memory), host)
        same(cx.zeros(shape=shape, dtype=np.float32, memory=memory).copy(), host)
        same(cx.to_device(host, memory=memory), host)

    @every_memory
    def test_zeros_clears_reused_memory(self, memory):
        for _ in range(3):
            cx.empty(1001, "u1", memory=memory).fill(255)
            assert not cx.zeros(1001, "u1", memory=memory).to_numpy().any()

    @pytest.mark.parametrize("make", [cx.empty_like, cx.zeros_like])
    @pytest.mark.parametrize("wrap", [np.asarray, cx.to_device])
    def test_like_is_contiguous(self, make, wrap):
        model = wrap(cube()).T
        made = make(model)
        assert (made.shape, made.dtype, made.strides) == ((6, 5, 4), np.int32, (80, 16, 4))
        other = make(model, dtype="f8", memory="pinned")
        assert (other.shape, other.dtype, other.memory) == ((6, 5, 4), np.float64, "pinned")

    def test_the_result_is_contiguous_and_native(self):
        host = cube().astype(">i4").T
        for buffer in (cx.to_device(host), cx.empty_like(host), cx.zeros(host.shape, ">i4")):
            assert buffer.dtype.isnative and buffer.strides == (80, 16, 4)
        equal(cx.to_device(host).to_numpy(), host)
        swapped = points().astype(POINT.newbyteorder())
        same(cx.to_device(swapped), points())

    @pytest.mark.parametrize("value", [3, 2.5, True, 1j, [1, 2], [[1.0], [2.0]], (), np.int8(4)])
    def test_python_values_get_numpys_dtype(self, value):
        same(cx.to_device(value), np.asarray(value))

    @pytest.mark.parametrize("dtype", ["i1", "u2", "f2", "?", "c8"])
    def test_an_explicit_dtype_converts_like_astype(self, dtype):
        for host in (np.array([0, 1.75, 100.5]), np.array([0, 1, 300])):
            same(cx.to_device(host, dtype), host.astype(dtype))
            same(cx.to_device(host, dtype=dtype), host.astype(dtype))

    def test_to_device_copies(self):
        host = cube()
        first = cx.to_device(host)
        second = cx.to_device(first[::-1])
        host[...] = first[...] = 0
        same(second, cube()[::-1])

    def test_a_subarray_dtype_adds_axes(self):
        same(cx.zeros(2, ("f4", (3,))), np.zeros(2, ("f4", (3,))))

    @pytest.mark.parametrize(
        ("shape", "dtype", "error"),
        [
            (-1, "f4", ValueError),
            ((2, -3), "f4", ValueError),
            (2.0, "f4", TypeError),
            ("2", "f4", TypeError),
            ((2, None), "f4", TypeError),
            ((1,) * 100, "f4", ValueError),
            (2, "no such type", TypeError),
            (2, object, TypeError),
            (2, [("a", object)], TypeError),
            (2, "S", TypeError),
            (2, [], TypeError),
        ],
    )
    def test_bad_requests(self, shape, dtype, error):
        for make in (cx.empty, cx.zeros):
            with pytest.raises(error):
                make(shape, dtype)

    @pytest.mark.parametrize(
        "shape", [(2**32, 2**32), (2**62,), (2**31, 2**31, 4), 2**64, (2**61 + 1, 8), (3,) * 32]
    )
    def test_a_size_that_overflows(self, shape):
        with pytest.raises((ValueError, OverflowError, cx.OutOfMemoryError)):
            cx.empty(shape, "f8")

    def test_an_unknown_memory_lists_the_kinds(self):
        with pytest.raises(ValueError, match="pinned"):
            cx.empty(1, "f4", memory="host")

    def test_a_raw_address(self):
        owner = cx.to_device(cube())
        wrapped = cx.asbuffer(owner.ptr + 120, shape=(5, 6), dtype="i4", owner=owner)
        assert wrapped.ptr == owner.ptr + 120
        wrapped[0, 0] = -1
        assert owner[1, 0, 0] == -1
        del owner
        churn = [cx.zeros_like(cube()) for _ in range(8)]
        equal(wrapped[1:].to_numpy(), cube()[1, 1:])
        assert churn

    def test_a_raw_address_needs_shape_and_dtype(self):
        owner = cx.zeros(4, "i4")
        for given in ({}, {"shape": 4}, {"dtype": "i4"}):
            with pytest.raises(TypeError):
                cx.asbuffer(owner.ptr, **given)

    @pytest.mark.parametrize("value", [np.zeros(3), [1, 2], "text", None])
    def test_asbuffer_refuses_host_values(self, value):
        with pytest.raises(TypeError):
            cx.asbuffer(value)

    @every_memory
    def test_buffers_pickle_by_value(self, memory):
        buffer = cx.to_device(cube(), memory=memory)
        clone = pickle.loads(pickle.dumps(buffer[::-1, 2]))
        buffer.fill(0)
        same(clone, cube()[::-1, 2])


INDEXES = [
    1, -1, np.int64(2), (1, 2), (), ..., slice(None), slice(1, 3), slice(None, None, -1),
    slice(3, 1), slice(-100, 100), slice(None, None, 2**62), slice(10**30, None, -(10**30)),
    (..., 0), (0, ..., slice(None, None, -2)), (None, 1, None), (1, 2, 3, ...), (1, 2, 3, None),
    (slice(None), slice(5, None)), (slice(None, None, -3), slice(1, 4), slice(4, 0, -2)),
]  # fmt: skip


class TestViews:
    @pytest.mark.parametrize("index", INDEXES, ids=str)
    def test_basic_indexing(self, index):
        host = cube()
        buffer = cx.to_device(host)
        view, expected = buffer[index], host[index]
        same(view, expected)
        if expected.size:
            assert view.ptr - buffer.ptr == expected.ctypes.data - host.ctypes.data
        if min(expected.shape, default=2) > 1:
            assert view.strides == expected.strides
        view.fill(-1)
        expected.fill(-1)
        same(buffer, host)

    @pytest.mark.parametrize(
        "index", [4, -5, (0, 5), (0, 0, 0, 0), (..., ...), 2**63, -(2**70), (None,) * 70], ids=str
    )
    def test_an_index_out_of_range(self, index):
        buffer = cx.to_device(cube())
        with pytest.raises(IndexError):
            buffer[index]
        with pytest.raises(IndexError):
            buffer[index] = 0
        same(buffer, cube())

    @pytest.mark.parametrize(
        "index", [1.0, [0, 1], np.array([0, 1]), np.array([1]), True, np.True_, np.ones(4, "?")]
    )
    def test_other_indexing_is_refused(self, index):
        with pytest.raises((IndexError, TypeError)):
            cx.to_device(cube())[index]

    def test_a_zero_step(self):
        with pytest.raises(ValueError):
            cx.to_device(cube())[::0]

    @pytest.mark.parametrize("dtype", DTYPES)
    def test_a_full_index_gives_a_numpy_scalar(self, dtype):
        host = cube().astype(dtype)
        value = cx.to_device(host)[3, -1, 0]
        assert type(value) is type(host[3, -1, 0]) and value == host[3, -1, 0]
        assert type(cx.to_device(host[0, 0, 1])[()]) is type(value)

    def test_a_structured_scalar_is_read_only(self):
        value = cx.to_device(points())[3]
        assert isinstance(value, np.void) and value == points()[3]
        with pytest.raises((ValueError, RuntimeError)):
            value["tag"] = 9
        with pytest.raises(ValueError):
            value["ids"][0] = 9

    def test_fields(self):
        host = points()
        buffer = cx.to_device(host)
        for name in POINT.names:
            same(buffer[name], host[name])
            assert buffer[name].strides == host[name].strides
        buffer["ids"][1:, 2] = host["ids"][1:, 2] = -4
        buffer["weight"] = host["weight"] = 0.25
        same(buffer, host)
        with pytest.raises((ValueError, KeyError, IndexError), match="wieght"):
            buffer["wieght"]
        with pytest.raises((ValueError, IndexError, TypeError)):
            cx.zeros(3, "f4")["x"]

    def test_iteration(self):
        assert list(cx.to_device(np.arange(3))) == [0, 1, 2]
        equal([row.to_numpy() for row in cx.to_device(cube())], cube())
        for use in (len, list):
            with pytest.raises(TypeError):
                use(cx.zeros((), "f4"))

    def test_transpose(self):
        buffer = cx.to_device(cube())
        same(buffer.T, cube().T)
        assert (buffer.T.ptr, buffer.T.strides) == (buffer.ptr, cube().T.strides)

    @pytest.mark.parametrize(
        "shape", [(120,), (-1,), ((2, -1),), (2, 3, 20), ([20, 6],), (1, 120, 1)], ids=str
    )
    def test_reshape(self, shape):
        buffer = cx.to_device(cube())
        same(buffer.reshape(*shape), cube().reshape(*shape))
        assert buffer.reshape(*shape).ptr == buffer.ptr

    @pytest.mark.parametrize("index", [..., np.s_[::2], np.s_[..., ::2], np.s_[::-1, :, 1:5]])
    def test_reshape_works_wherever_numpy_needs_no_copy(self, index):
        base = cube()
        host, view = base[index], cx.to_device(base)[index]
        a, b, c = host.shape
        for shape in [(-1,), (a * b, c), (a, b * c), (2, a // 2, b, c), (a, 1, b, c, 1), (c, -1)]:
            expected = host.reshape(shape)
            if np.shares_memory(expected, base):
                same(view.reshape(shape), expected)
            else:
                with pytest.raises(ValueError, match="copy"):
                    view.reshape(shape)

    @pytest.mark.parametrize("shape", [(7,), (-1, -1), (-1, 7), (0, -1), (-2, -60), (2**63 - 1, 2)])
    def test_a_bad_reshape(self, shape):
        with pytest.raises(ValueError):
            cx.to_device(cube()).reshape(shape)

    def test_reshape_of_empty_and_scalar_buffers(self):
        assert cx.zeros((0, 4), "f4").reshape(2, 0, 7).shape == (2, 0, 7)
        assert cx.zeros((0, 4), "f4").reshape(-1, 2).shape == (0, 2)
        assert cx.zeros((), "f4").reshape(1, 1).reshape(()).shape == ()
        with pytest.raises(ValueError):
            cx.zeros(0, "f4").reshape(2**32, 2**32)

    @pytest.mark.parametrize("dtype", ["f4", "u1", "i2", "i8", [("a", "i4"), ("b", "f4")]])
    def test_view_as_another_dtype(self, dtype):
        buffer = cx.to_device(cube())
        same(buffer.view(dtype), cube().view(dtype))
        same(buffer[::-2].view(dtype), cube()[::-2].view(dtype))

    def test_views_that_cannot_be(self):
        buffer = cx.to_device(cube())
        same(buffer.T.view("u4"), cube().T.view("u4"))
        for view, dtype in [(buffer.T, "u1"), (buffer, "c16"), (buffer[0, 0, 0, ...], "u1")]:
            with pytest.raises(ValueError):
                view.view(dtype)
        with pytest.raises(TypeError):
            buffer.view(object)

    def test_a_swapped_view_is_right_or_refused(self):
        try:
            view = cx.to_device(cube()).view(">i4")
        except (TypeError, ValueError) as error:
            assert "byte" in str(error)
        else:
            equal(view.to_numpy(), cube().view(">i4"))

    @every_memory
    def test_a_view_keeps_the_memory(self, memory):
        view = cx.to_device(cube(), memory=memory)[2].T
        gc.collect(0)
        churn = [cx.zeros_like(cube(), memory=memory) for _ in range(8)]
        same(view, cube()[2].T)
        assert churn and view.memory == memory


class TestAsAValue:
    @pytest.mark.parametrize(
        "host", [np.float32(2.5), np.int8(-3), np.uint64(2**64 - 1), np.False_]
    )
    def test_scalar_conversions(self, host):
        buffer = cx.to_device(host)
        for convert in (int, float, bool, operator.methodcaller("item")):
            assert convert(buffer) == convert(host)
            assert type(convert(buffer)) is type(convert(host))

    def test_item_takes_an_index(self):
        buffer = cx.to_device(cube())
        assert (buffer[1:2, 2:3, 3].item(), buffer.item(7), buffer.item(1, 2, 3)) == (45, 7, 45)

    def test_many_elements_are_not_a_scalar(self):
        buffer = cx.zeros(2, "i4")
        for convert, error in [(int, TypeError), (float, TypeError), (bool, ValueError)]:
            with pytest.raises(error):
                convert(buffer)
        with pytest.raises(ValueError):
            buffer.item()

    @pytest.mark.parametrize("name", ["eq", "ne", "lt", "add", "sub", "mul", "truediv", "iadd"])
    def test_no_comparison_or_arithmetic(self, name):
        buffer, function = cx.zeros(2, "f4"), getattr(operator, name)
        for left, right in [(buffer, buffer), (buffer, 1), (1, buffer), (buffer, np.ones(2))]:
            with pytest.raises(TypeError):
                function(left, right)

    def test_repr(self):
        buffer = cx.zeros((2, 3), "f4", memory="pinned")
        assert all(word in repr(buffer) for word in ("float32", "2, 3", "pinned"))
        buffer.close()
        assert "closed" in repr(buffer)

    def test_attributes_are_read_only(self):
        buffer = cx.zeros(4, "f4")
        for name in ("shape", "dtype", "strides", "ptr", "readonly", "memory"):
            with pytest.raises(AttributeError):
                setattr(buffer, name, getattr(buffer, name))
        with pytest.raises((TypeError, ValueError)):
            del buffer[0]

    def test_weak_references(self):
        buffer = cx.zeros(4, "f4")
        reference = weakref.ref(buffer)
        assert reference() is buffer
        del buffer
        assert reference() is None


class TestAssignment:
    @every_memory
    @pytest.mark.parametrize("wrap", [np.asarray, cx.to_device, np.ndarray.tolist])
    @pytest.mark.parametrize("shape", [(), (1,), (6,), (5, 1), (4, 1, 6), (4, 5, 6), (1, 1, 5, 6)])
    def test_broadcasting(self, shape, wrap, memory):
        host = cube()
        value = -np.arange(np.prod(shape, dtype=int), dtype="i4").reshape(shape) - np.int32(1)
        buffer = cx.to_device(host, memory=memory)
        buffer[::-1] = wrap(np.asarray(value))
        host[::-1] = value
        same(buffer, host)

    @pytest.mark.parametrize("wrap", [np.asarray, cx.to_device])
    @pytest.mark.parametrize("shape", [(5,), (120,), (6, 5, 4), (2, 4, 5, 6), (0,)])
    def test_shapes_that_do_not_broadcast(self, shape, wrap):
        buffer = cx.to_device(cube())
        with pytest.raises(ValueError):
            buffer[...] = wrap(np.zeros(shape, "i4"))
        same(buffer, cube())

    @pytest.mark.parametrize(("value", "error"), [(1.5, TypeError), (2**31, OverflowError)])
    def test_the_dtype_rules_are_those_of_copies(self, value, error):
        buffer = cx.to_device(cube())
        for index in [(0, 0, 0), 1, ..., np.s_[:0]]:
            with pytest.raises(error):
                buffer[index] = value
        with pytest.raises(error):
            buffer.fill(value)
        same(buffer, cube())

    def test_a_source_that_overlaps(self):
        host = cube()
        buffer = cx.to_device(host)
        buffer[...], host[...] = buffer[1, ::-1], host[1, ::-1]
        same(buffer, host)

    @every_memory
    @pytest.mark.parametrize("dtype", DTYPES)
    def test_fill(self, dtype, memory):
        host = np.zeros((3, 7), dtype)
        buffer = cx.to_device(host, memory=memory)
        value = {"b": True, "i": -3, "u": 200, "f": -1.5, "c": 1 - 2j}[host.dtype.kind]
        for index in (np.s_[1, 1:], np.s_[::2, ::-3], ...):
            buffer[index].fill(value)
            host[index].fill(value)
            same(buffer, host)

    def test_fill_keeps_the_sign_of_zero(self):
        buffer = cx.zeros(3, "f8")
        buffer.fill(-0.0)
        assert np.signbit(buffer.to_numpy()).all()

    def test_fill_with_a_struct(self):
        buffer = cx.zeros(5, POINT)
        buffer.fill({"tag": 2, "weight": 1, "ids": [2, 3, 4]})
        equal(buffer.to_numpy(), points()[[2] * 5])

    def test_fill_takes_one_value(self):
        with pytest.raises((ValueError, TypeError)):
            cx.zeros(2, "i4").fill([1, 2])


class TestCopies:
    @pytest.mark.parametrize("source", MEMORIES)
    @pytest.mark.parametrize("target", MEMORIES)
    def test_between_buffers(self, source, target):
        a, b = cx.to_device(cube(), memory=source), cx.zeros((6, 5, 4), "i4", memory=target)
        b.T.copy_from(a)
        same(b, cube().T)
        b[::-1].T.copy_to(a)
        same(a, cube()[..., ::-1])

    @pytest.mark.parametrize("wrap", [np.asarray, cx.to_device])
    @pytest.mark.parametrize(
        ("first", "second"), [((6,), (2, 3)), ((), (1, 1)), ((), (1,)), ((0,), (3, 0))]
    )
    def test_equal_counts_with_a_flat_side(self, first, second, wrap):
        for source, target in [(first, second), (second, first)]:
            host = np.asarray(np.arange(np.prod(source)).reshape(source) + 1.0)
            buffer, back = cx.zeros(target, "f8"), wrap(np.zeros(source))
            buffer.copy_from(wrap(host))
            same(buffer, host.reshape(target))
            buffer.copy_to(back)
            equal(back, host)

    @pytest.mark.parametrize("wrap", [np.asarray, cx.to_device])
    def test_flat_copies_go_in_logical_order(self, wrap):
        flat, strided = cx.zeros(240, "i4")[::-2], wrap(cube()).T
        flat.copy_from(strided)
        equal(flat.to_numpy(), cube().T.ravel())
        target = cx.zeros((4, 5, 6), "i4").T
        target.copy_from(wrap(np.arange(240, dtype="i4"))[::2])
        equal(target.to_numpy().ravel(), np.arange(0, 240, 2))

    @pytest.mark.parametrize("wrap", [np.asarray, cx.to_device])
    @pytest.mark.parametrize("shape", [(), (1,), (3,), (3, 2), (1, 2, 3), (7,), (0,)])
    def test_nothing_is_broadcast(self, shape, wrap):
        buffer, other = cx.zeros((2, 3), "f8"), wrap(np.ones(shape))
        for copy in (buffer.copy_from, buffer.copy_to):
            with pytest.raises(ValueError, match=r"2, 3"):
                copy(other)
        assert not buffer.to_numpy().any() and np.all(np.asarray(other))

    @pytest.mark.parametrize("dtype", ["u4", "f4", "i8", "i2"])
    def test_gpu_buffers_need_equal_dtypes(self, dtype):
        a, b = cx.zeros(4, "i4"), cx.to_device(np.ones(4, dtype))
        for copy in (a.copy_from, a.copy_to, lambda other: a.__setitem__(..., other)):
            with pytest.raises(TypeError, match=np.dtype(dtype).name):
                copy(b)
        assert not a.to_numpy().any()

    def test_both_spellings_of_int64_are_one_dtype(self):
        buffer = cx.zeros(2, "l")
        buffer.copy_from(cx.to_device(np.array([1, 2], "q")))
        equal(buffer.to_numpy(), [1, 2])

    @every_memory
    @pytest.mark.parametrize(
        ("target", "source"),
        [(np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:]), (..., np.s_[::-1]), (..., ...)],
    )
    def test_overlap(self, target, source, memory):
        host = np.arange(5000, dtype="i4")
        buffer = cx.to_device(host, memory=memory)
        buffer[target].copy_from(buffer[source])
        host[target] = host[source]
        same(buffer, host)

    @pytest.mark.parametrize("memory", MEMORIES[1:])
    def test_overlap_with_the_exported_array(self, memory):
        buffer = cx.to_device(np.arange(5000), memory=memory)
        buffer[1:].copy_from(np.asarray(buffer)[:-1])
        equal(buffer.to_numpy()[1:], np.arange(4999))
        buffer[1:].copy_to(np.asarray(buffer)[:0:-1])
        equal(buffer.to_numpy()[1:], np.arange(4999)[::-1])

    def test_copy_to_converts_by_the_same_rules(self):
        buffer = cx.to_device(np.float32([1.5, 1e6]))
        wide = np.zeros(2, ">f8")
        buffer.copy_to(wide)
        equal(wide, [1.5, 1e6])
        for dtype, error in [("i4", TypeError), ("f2", OverflowError), (object, TypeError)]:
            target = np.zeros(2, dtype)
            with pytest.raises(error):
                buffer.copy_to(target)
            assert not target.any()

    def test_copy_to_matches_fields_by_name(self):
        target = np.zeros(5, [("ids", "i8", 3), ("weight", "f4"), ("tag", "i2")])
        cx.to_device(points()).copy_to(target)
        for name in POINT.names:
            equal(target[name], points()[name])

    def test_copy_to_leaves_other_fields_alone(self):
        whole = points()
        some = whole[["tag", "ids"]]
        cx.zeros(5, some.dtype).copy_to(some)
        equal(whole["weight"], points()["weight"])
        assert not whole["ids"].any()

    @pytest.mark.parametrize(
        "target",
        [[0, 0], (0, 0), 5, None, bytes(16), np.broadcast_to(0, 2), np.ma.zeros(2, int)],
        ids=lambda target: type(target).__name__,
    )
    def test_copy_to_needs_somewhere_to_write(self, target):
        with pytest.raises((TypeError, ValueError, BufferError)):
            cx.to_device(np.array([1, 2])).copy_to(target)

    @every_memory
    def test_to_numpy_and_copy_are_independent(self, memory):
        buffer = cx.to_device(cube(), memory=memory)
        array, clone = buffer.T.to_numpy(), buffer.T.copy()
        assert type(array) is np.ndarray and array.flags.writeable and array.flags.c_contiguous
        array[...] = 7
        same(buffer, cube())
        buffer.fill(0)
        same(clone, cube().T)
        assert (array == 7).all() and clone.strides == (80, 16, 4)

    @every_memory
    def test_a_write_is_done_with_its_source(self, memory):
        host, buffer = np.empty(100), cx.empty((20, 100), "f8", memory=memory)
        with cx.Stream():
            for row in range(20):
                host[:] = row
                buffer[row].copy_from(host)
                host[:] = -1
        equal(buffer.to_numpy(), np.arange(20.0)[:, None].repeat(100, 1))

    @pytest.mark.gpu
    def test_either_side_of_two_and_four_gib(self):
        buffer = cx.zeros(2**32 + 64, "u1")
        marks = [2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**32 + 63]
        for value, at in enumerate(marks, 1):
            buffer[at] = value
        clone = buffer.copy()
        assert [clone[at] for at in marks] == [1, 2, 3, 4, 5]
        equal(clone[:: 2**31].to_numpy(), [0, 2, 4])
        equal(clone[::-1].copy()[63:66].to_numpy(), [4, 3, 0])
        host = clone.to_numpy()
        assert np.count_nonzero(host) == 5 and host[marks].tolist() == [1, 2, 3, 4, 5]
        buffer[1:].copy_from(host[:-1])
        assert [buffer[at + 1] for at in marks[:-1]] == [1, 2, 3, 4]
        buffer.view("u2").fill(0x0102)
        equal(buffer[-2:].to_numpy(), [2, 1])


USES = {
    "to_numpy": lambda buffer: buffer.to_numpy(),
    "copy": lambda buffer: buffer.copy(),
    "fill": lambda buffer: buffer.fill(1),
    "copy_from": lambda buffer: buffer.copy_from(np.zeros(buffer.shape, "i4")),
    "copy_to": lambda buffer: buffer.copy_to(np.zeros(buffer.shape, "i4")),
    "source": lambda buffer: cx.empty(buffer.shape, "i4").copy_from(buffer),
    "target": lambda buffer: cx.empty(buffer.shape, "i4").copy_to(buffer),
    "index": lambda buffer: buffer[0],
    "slice": lambda buffer: buffer[:1],
    "assign": lambda buffer: buffer.__setitem__(0, 1),
    "ptr": lambda buffer: buffer.ptr,
    "pointer": lambda buffer: buffer.pointer(),
    "memoryview": memoryview,
    "asarray": np.asarray,
    "to_device": cx.to_device,
    "dlpack": lambda buffer: buffer.__dlpack__(),
    "pickle": pickle.dumps,
}


class TestClose:
    @every_memory
    @pytest.mark.parametrize("use", USES)
    def test_a_closed_buffer_and_its_views_raise(self, use, memory):
        buffer = cx.zeros(4, "i4", memory=memory)
        view = buffer[1:3]
        buffer.close()
        buffer.close()
        for each in (buffer, view):
            with pytest.raises(ValueError, match="closed"):
                USES[use](each)

    def test_with_closes(self):
        made = cx.zeros(4, "i4")
        with pytest.raises(KeyError), made as buffer:
            assert buffer is made
            raise KeyError
        with pytest.raises(ValueError):
            made.to_numpy()

    def test_close_releases_the_memory_despite_views(self):
        device = cx.current_device()
        gc.collect()
        cx.synchronize()
        before = device.memory_in_use
        buffer = cx.empty(1 << 20, "u1")
        view = buffer[::2]
        assert device.memory_in_use - before == 1 << 20
        buffer.close()
        assert device.memory_in_use == before and view.shape == (1 << 19,)
