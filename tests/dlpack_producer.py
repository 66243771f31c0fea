"""DLPack producers in ctypes, every field of which a test can set, and a reader of capsules."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from ctypes import c_void_p as address

READ_ONLY, IS_COPIED = 1, 2
Deleter = ctypes.CFUNCTYPE(None, address)
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, address, c_char_p, address)(
    ("PyCapsule_New", ctypes.pythonapi)
)
capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(address, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

TENSOR = [
    ("data", address),
    ("device_type", c_int32),
    ("device_id", c_int32),
    ("ndim", c_int32),
    ("code", c_uint8),
    ("bits", c_uint8),
    ("lanes", c_uint16),
    ("shape", POINTER(c_int64)),
    ("strides", POINTER(c_int64)),
    ("byte_offset", c_uint64),
]
OWNER = [("context", address), ("deleter", Deleter)]


class Tensor(ctypes.Structure):
    _fields_ = TENSOR


class Unversioned(ctypes.Structure):
    NAME = b"dltensor"
    _fields_ = [*TENSOR, *OWNER]


class Versioned(ctypes.Structure):
    NAME = b"dltensor_versioned"
    _fields_ = [("major", c_uint32), ("minor", c_uint32), *OWNER, ("flags", c_uint64), *TENSOR]


def read(capsule):
    """The structure in a capsule, which must outlive it."""
    kind = Versioned if capsule_name(capsule) == Versioned.NAME else Unversioned
    return kind.from_address(capsule_pointer(capsule, kind.NAME))


def integers(values):
    return None if values is None else (c_int64 * len(values))(*values)


class Producer:
    """Describes the memory of a 1-D float32 buffer, except as the fields say otherwise."""

    everyone = []  # a consumer may call a deleter long after its test

    def __init__(self, buffer, *, versioned=True, **fields):
        self.buffer, self.versioned, self.fields = buffer, versioned, fields
        self.capsules, self.structures, self.deleted = [], [], 0
        self.deleter = Deleter(self.delete)
        self.everyone.append(self)

    def delete(self, _):
        self.deleted += 1

    @property
    def taken(self):
        return sum(capsule_name(capsule).startswith(b"used_") for capsule in self.capsules)

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()

    def structure(self):
        device_type, device_id = self.buffer.__dlpack_device__()
        fields = {"data": self.buffer.ptr, "device_type": device_type, "device_id": device_id}
        fields |= {"code": 2, "bits": 32, "lanes": 1, "deleter": self.deleter, "major": 1}
        fields |= {"shape": self.buffer.shape, "strides": None, **self.fields}
        fields.setdefault("ndim", len(fields["shape"] or ()))
        fields |= {name: integers(fields[name]) for name in ("shape", "strides")}
        structure = (Versioned if self.versioned else Unversioned)(**fields)
        self.structures.append(structure)
        return structure

    def __dlpack__(self, **_):
        structure = self.structure()
        self.capsules.append(new_capsule(ctypes.addressof(structure), structure.NAME, None))
        return self.capsules[-1]


ToManaged = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object, POINTER(address))
Describe = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object, POINTER(Tensor))
CurrentStream = ctypes.CFUNCTYPE(ctypes.c_int, c_int32, c_int32, POINTER(address))


class ExchangeTable(ctypes.Structure):
    NAME = b"dlpack_exchange_api"
    _fields_ = [
        ("major", c_uint32),
        ("minor", c_uint32),
        ("previous_version", address),
        ("allocate", address),
        ("to_managed", ToManaged),
        ("from_managed", address),
        ("describe", Describe),
        ("current_stream", CurrentStream),
    ]


def exchange_producer():
    """A new class of producers with DLPack's C exchange table and no other protocol.

    Its `calls` lists the table's functions as they are called, and `stream` is its current one.
    """

    class Array:
        calls, stream = [], None

        def __init__(self, buffer, **fields):
            self.buffer, self.producer = buffer, Producer(buffer, **fields)

    @ToManaged
    def to_managed(array, result):
        Array.calls.append("to_managed")
        result[0] = ctypes.addressof(array.producer.structure())
        return 0

    @Describe
    def describe(array, result):
        Array.calls.append("describe")
        result[0] = Tensor.from_buffer(array.producer.structure(), Versioned.data.offset)
        return 0

    @CurrentStream
    def current_stream(_device_type, _device_id, result):
        Array.calls.append("current_stream")
        result[0] = Array.stream and Array.stream.handle
        return 0

    table = ExchangeTable(1, 2, None, None, to_managed, None, describe, current_stream)
    Array.table = table
    Array.__dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(table), table.NAME, None)
    return Array
