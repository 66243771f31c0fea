"""A DLPack producer in ctypes, every field of which a test can set, and a reader of capsules."""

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

    def __dlpack__(self, **_):
        device_type, device_id = self.__dlpack_device__()
        fields = {"data": self.buffer.ptr, "device_type": device_type, "device_id": device_id}
        fields |= {"code": 2, "bits": 32, "lanes": 1, "deleter": self.deleter, "major": 1}
        fields |= {"shape": self.buffer.shape, "strides": None, **self.fields}
        fields.setdefault("ndim", len(fields["shape"] or ()))
        fields |= {name: integers(fields[name]) for name in ("shape", "strides")}
        structure = (Versioned if self.versioned else Unversioned)(**fields)
        self.structures.append(structure)
        self.capsules.append(new_capsule(ctypes.addressof(structure), structure.NAME, None))
        return self.capsules[-1]
