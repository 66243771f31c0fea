"""DLPack and __cuda_array_interface__ without another GPU library, and producers that are odd."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest
from dlpack_producer import IS_COPIED, READ_ONLY, Deleter, Producer, Unversioned, Versioned, read
from interop_helpers import OnlyDLPack, OnlyOldDLPack
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

REFUSALS = (TypeError, ValueError, OverflowError, BufferError)
V1 = {"max_version": (1, 0)}


@pytest.fixture(scope="module")
def module():
    return cx.compile("""
        __device__ const float table[2] = {1, 2};
        __global__ void twice(float *x) { x[threadIdx.x] *= 2; }
        __global__ void copy(const float *x, float *y) { y[threadIdx.x] = x[threadIdx.x]; }""")


@pytest.fixture
def six():
    with cx.to_device(np.arange(6, dtype="f4")) as buffer:
        yield buffer


def interface(buffer, **changes):
    fields = {"version": 3, "shape": (6,), "typestr": "<f4", "data": (buffer.ptr, False), **changes}
    fields = {name: value for name, value in fields.items() if value is not ...}
    return SimpleNamespace(__cuda_array_interface__=fields)


@pytest.mark.cpu_device
@pytest.mark.parametrize("memory", ["device", "pinned", "managed", "ipc"])
def test_the_cpu_device_never_claims_cuda_memory(memory):
    buffer = cx.zeros(3, "f4", memory=memory)
    assert not hasattr(buffer, "__cuda_array_interface__")
    assert buffer.__dlpack_device__() == (1, 0)
    capsule = buffer.__dlpack__()
    assert read(capsule).device_type == 1
    with pytest.raises(BufferError):
        buffer.__dlpack__(dl_device=(2, 0), **V1)


@pytest.mark.cpu_device
def test_numpy_shares_memory_after_queued_work(module):
    buffer = cx.to_device(np.arange(6, dtype="f4"))
    module.kernels["twice"](buffer, block=6)
    array = np.from_dlpack(buffer[::-2])
    assert array.ctypes.data == buffer[5:].ptr
    with pytest.raises(BufferError):
        buffer.close()
    del buffer
    equal(array, [10, 6, 2])


@pytest.mark.cpu_device
@pytest.mark.parametrize("code", "bBhHiIlLefdFD")
def test_numpy_gets_each_dtype(code):
    values = np.arange(6).astype(code).reshape(2, 3)
    equal(np.from_dlpack(cx.to_device(values).T), values.T, strict=True)


@pytest.mark.parametrize(
    ("max_version", "kind"),
    [(None, Unversioned), ((0, 8), Unversioned), ((1, 0), Versioned), ((7, 3), Versioned)],
)
def test_the_capsule_has_the_version_asked_for(six, max_version, kind):
    view = six.reshape(2, 3).T[1:]
    capsule = view.__dlpack__(max_version=max_version)
    tensor = read(capsule)
    assert type(tensor) is kind
    assert kind is Unversioned or (tensor.major, tensor.flags) == (1, 0)
    assert tensor.data + tensor.byte_offset == view.ptr
    assert (tensor.ndim, tensor.shape[:2], tensor.strides[:2]) == (2, [2, 2], [1, 3])
    assert (tensor.code, tensor.bits, tensor.lanes) == (2, 32, 1)


def test_a_capsule_holds_the_memory_until_it_is_dropped():
    buffer = cx.zeros(4, "f4")
    capsule = buffer.__dlpack__()
    with pytest.raises(BufferError):
        buffer.close()
    del capsule
    buffer.close()
    with pytest.raises(ValueError, match="closed"):
        buffer.__dlpack__()


def test_only_a_versioned_capsule_can_carry_what_is_read_only(module):
    table = module.get_global("table")
    capsule = table.__dlpack__(**V1)
    assert read(capsule).flags == READ_ONLY
    with pytest.raises(BufferError, match="read-only"):
        table.__dlpack__()


def test_a_copy_is_made_on_request(six):
    capsule = six.__dlpack__(copy=True, **V1)
    assert read(capsule).flags == IS_COPIED
    assert read(capsule).data != six.ptr


def test_what_dlpack_cannot_describe_is_refused():
    records = cx.zeros(3, [("tag", "u1"), ("mass", "f4")])
    for view in (records, records["mass"]):
        with pytest.raises(BufferError):
            view.__dlpack__()


@pytest.mark.parametrize(
    "options",
    [{"stream": "1"}, {"stream": -2}, {"max_version": 1}, {"max_version": ()}, {"dl_device": 2}],
    ids=str,
)
def test_odd_requests_are_refused(six, options):
    with pytest.raises(REFUSALS):
        six.__dlpack__(**options)


@pytest.mark.parametrize("wrap", [OnlyDLPack, OnlyOldDLPack])
def test_a_round_trip_shares_memory(module, wrap):
    buffer = cx.to_device(np.arange(6, dtype="f4"))
    back = cx.asbuffer(wrap(buffer[1::2]))
    module.kernels["twice"](wrap(buffer), block=6)
    assert (back.ptr, back.strides) == (buffer.ptr + 4, (8,))
    equal(back.to_numpy(), [2, 6, 10])


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"shape": (2, 3)}, [[0, 1, 2], [3, 4, 5]]),
        ({"shape": (2,), "byte_offset": 8}, [2, 3]),
        ({"shape": (3,), "strides": (-2,), "byte_offset": 20}, [5, 3, 1]),
        ({"shape": (2, 2), "strides": (0, 1)}, [[0, 1], [0, 1]]),
        ({"shape": (1, 2), "strides": (12345, 1)}, [[0, 1]]),
        ({"shape": None, "byte_offset": 4}, 1),
        ({"shape": (0,), "data": None}, []),
        ({"shape": (1,), "deleter": Deleter()}, [0]),
    ],
    ids=lambda each: str(each)[:36],
)
def test_layouts_come_in(six, versioned, fields, expected):
    buffer = cx.asbuffer(Producer(six, versioned=versioned, **fields))
    equal(buffer.to_numpy(), np.array(expected, "f4"), strict=True)


@pytest.mark.parametrize("versioned", [False, True])
def test_the_deleter_runs_once_after_the_last_use(module, six, versioned):
    producer = Producer(six, versioned=versioned)
    view = cx.asbuffer(producer)[3:]
    module.kernels["twice"](view, block=3)
    cx.synchronize()
    assert producer.deleted == 0
    del view
    module.kernels["twice"](producer, block=6)
    cx.synchronize()
    assert producer.deleted == producer.taken == 2
    equal(six.to_numpy(), [0, 2, 4, 12, 16, 20])


def test_read_only_comes_in(module, six):
    result = cx.zeros(6, "f4")
    for frozen in (Producer(six, flags=READ_ONLY), interface(six, data=(six.ptr, True))):
        assert cx.asbuffer(frozen).readonly
        with pytest.raises(ValueError, match="read-only"):
            module.kernels["twice"](frozen, block=6)
        with pytest.raises(ValueError, match="read-only"):
            result.copy_to(frozen)
        module.kernels["copy"](frozen, result, block=6)
        equal(result.to_numpy(), np.arange(6))


def test_a_write_to_the_producers_copy_is_not_lost_silently(module, six):
    with pytest.raises(REFUSALS):
        module.kernels["twice"](Producer(six, flags=IS_COPIED), block=6)


@pytest.mark.parametrize(
    "fields",
    [
        {"major": 2},
        {"ndim": -1},
        {"ndim": 1000, "shape": (1,) * 1000},
        {"ndim": 1, "shape": None},
        {"shape": (-1,)},
        {"shape": (2**62, 2**62)},
        {"shape": (2**62,)},
        {"strides": (2**62,)},
        {"strides": (-(2**63),)},
        {"byte_offset": 2**64 - 4},
        {"data": None},
        {"lanes": 0},
        {"lanes": 4},
        {"bits": 0},
        {"bits": 24},
        {"code": 3},
        {"code": 200},
        {"device_type": 4},
        {"device_type": 10},
        {"device_type": 2, "device_id": 99},
        {"device_type": 2, "device_id": -1},
    ],
    ids=lambda fields: str(fields)[:40],
)
def test_a_malformed_tensor_is_refused_and_released(module, six, fields):
    producer = Producer(six, **fields)
    with pytest.raises(REFUSALS):
        cx.asbuffer(producer)
    with pytest.raises(REFUSALS):
        module.kernels["twice"](producer, block=1)
    cx.synchronize()
    assert producer.deleted == producer.taken


@pytest.mark.parametrize("answer", [None, 5, "capsule"], ids=repr)
def test_only_a_capsule_will_do(six, answer):
    producer = SimpleNamespace(
        __dlpack__=lambda **_: answer, __dlpack_device__=six.__dlpack_device__
    )
    with pytest.raises(REFUSALS):
        cx.asbuffer(producer)


def test_a_capsule_serves_once(six):
    capsule = six.__dlpack__()
    producer = SimpleNamespace(
        __dlpack__=lambda **_: capsule, __dlpack_device__=six.__dlpack_device__
    )
    first = cx.asbuffer(producer)
    with pytest.raises(REFUSALS):
        cx.asbuffer(producer)
    equal(first.to_numpy(), np.arange(6))
    first.close()


def test_a_producers_own_error_is_shown(module, six):
    class Broken(OnlyDLPack):
        def __dlpack__(self, **_):
            raise ZeroDivisionError("its own")

    with pytest.raises(ZeroDivisionError, match="its own"):
        module.kernels["twice"](Broken(six), block=1)


def test_a_producer_that_closes_another_argument(module, six):
    source = cx.to_device(np.full(6, 9, "f4"))

    class Closing(Producer):
        def __dlpack__(self, **options):
            source.close()
            gc.collect()
            return super().__dlpack__(**options)

    try:
        module.kernels["copy"](source, Closing(six), block=6)
    except ValueError:
        equal(six.to_numpy(), np.arange(6))
    else:
        cx.synchronize()
        equal(six.to_numpy(), [9] * 6)


def test_host_memory_is_not_taken_for_the_devices():
    for host in (np.ones(6, "f4"), OnlyDLPack(np.ones(6, "f4"))):
        with pytest.raises(REFUSALS):
            cx.asbuffer(host)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"version": 2}, range(6)),
        ({"strides": None, "mask": None, "stream": None}, range(6)),
        ({"stream": 1, "descr": [("", "<f4")]}, range(6)),
        ({"shape": [np.int64(2), 2], "strides": [4, 8]}, [[0, 2], [1, 3]]),
        ({"shape": ()}, 0),
        ({"shape": (0,), "data": (0, False)}, []),
    ],
    ids=str,
)
def test_interfaces_come_in(six, changes, expected):
    equal(cx.asbuffer(interface(six, **changes)).to_numpy(), np.array(expected, "f4"), strict=True)


@pytest.mark.parametrize(
    "changes",
    [
        {"shape": ...},
        {"typestr": ...},
        {"data": ...},
        {"shape": (-1,)},
        {"shape": (1.5,)},
        {"shape": (2**70,)},
        {"shape": (2**40, 2**40)},
        {"shape": (1,) * 100},
        {"strides": (4, 4)},
        {"strides": (2**62,)},
        {"typestr": "|O"},
        {"typestr": ">f4"},
        {"typestr": "junk"},
        {"data": (0, False)},
        {"data": (-8, False)},
        {"data": "x"},
        {"data": ()},
        {"mask": object},
        {"stream": "main"},
    ],
    ids=lambda changes: str(changes)[:40],
)
def test_a_malformed_interface_is_refused(module, six, changes):
    with pytest.raises(REFUSALS):
        cx.asbuffer(interface(six, **changes))
    with pytest.raises(REFUSALS):
        module.kernels["twice"](interface(six, **changes), block=1)
