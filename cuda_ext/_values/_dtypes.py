"""Dtypes: from what users call them, and to the formats of the buffer protocol."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np

from cuda_ext._core import _declaration, _declare
from cuda_ext._interop import ml_dtypes
from cuda_ext._specs import HANDLE_KEY, Declaration, Form, Member

DType = np.dtype[Any]
Array = np.ndarray[Any, DType]

_BFLOAT16_STAND_IN = np.dtype([("bfloat16", "<u2")])
FLOAT8_FORMS: dict[Form, str] = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}

CTYPES_RECORDS = (ctypes.Structure, ctypes.Union)
CTYPES_VALUES = (*CTYPES_RECORDS, ctypes.Array, ctypes._SimpleCData, ctypes._Pointer)

# At standard sizes ("="), so that no reader adds padding of its own.
_FORMATS = {
    "b1": "=?", "i1": "=b", "i2": "=h", "i4": "=i", "i8": "=q", "u1": "=B", "u2": "=H", "u4": "=I",
    "u8": "=Q", "f2": "=e", "f4": "=f", "f8": "=d", "f16": "^g", "c8": "=Zf", "c16": "=Zd",
    "c32": "^Zg",
}  # fmt: skip


def _ml_dtype(name: str) -> DType | None:
    scalar = ml_dtypes.scalar_type(name)
    return None if scalar is None else np.dtype(scalar)


@functools.cache
def bfloat16_dtype() -> DType:
    """The dtype of ml_dtypes where that is installed, else a stand-in that holds the bits."""
    dtype = _ml_dtype("bfloat16")
    return _BFLOAT16_STAND_IN if dtype is None else dtype


def float8_dtype(form: Form) -> DType:
    """CUDA's struct around the bits. It is a number to us, though not to NumPy."""
    return _declare(np.dtype([("__x", "u1")]), Declaration(form, form))


def form_of(dtype: DType) -> Form:
    declaration = _declaration(dtype)
    return declaration.form if declaration else "plain"


def handle_kind(dtype: DType) -> str:
    """ "pointer", "function", "texture", "surface" or ""."""
    return str(dtype.metadata.get(HANDLE_KEY, "")) if dtype.metadata else ""


def members_of(dtype: DType) -> tuple[Member, ...]:
    """What is given by name or by position for a struct, a union or a tuple."""
    declaration = _declaration(dtype)
    if declaration and declaration.form in ("bit-fields", "union", "tuple"):
        members: tuple[Member, ...] = declaration.detail
        return members
    return tuple(Member(*field) for field in fields_of(dtype))


def is_bfloat16(dtype: DType) -> bool:
    if dtype.names is None:
        return bool(dtype.type.__name__ == "bfloat16")
    return dtype == _BFLOAT16_STAND_IN


def is_struct(dtype: DType) -> bool:
    is_number = is_bfloat16(dtype) or form_of(dtype) in FLOAT8_FORMS
    return dtype.names is not None and not is_number


def is_opaque(dtype: DType) -> bool:
    return dtype.type is np.void and dtype.names is None


def fields_of(dtype: DType) -> list[tuple[str, DType, int]]:
    """The name, dtype and offset of each field."""
    fields: Any = dtype.fields
    return [(name, fields[name][0], fields[name][1]) for name in dtype.names or ()]


def split_shape(dtype: DType) -> tuple[DType, tuple[int, ...]]:
    """The element and shape of an array type; () for any other."""
    shape: tuple[int, ...] = ()
    while dtype.subdtype:
        dtype, inner = dtype.subdtype
        shape += inner
    return dtype, shape


def is_tensor_map(dtype: DType) -> bool:
    return dtype.names == ("opaque",) and dtype.itemsize == 128


def describe(dtype: DType) -> str:
    form = form_of(dtype)
    if is_tensor_map(dtype):
        return "a CUtensorMap"
    if form in ("array", "span"):
        return "a span" if form == "span" else f"an array of {dtype_text(dtype[0])}"
    if is_struct(dtype):
        return f"a struct of ({', '.join(member.name for member in members_of(dtype))})"
    if form in ("bit-fields", "union"):
        names = ", ".join(member.name for member in members_of(dtype))
        return f"a {'union' if form == 'union' else 'struct'} of ({names})"
    if is_opaque(dtype):
        return f"{dtype.itemsize} opaque bytes"
    if form in FLOAT8_FORMS:
        return FLOAT8_FORMS[form]
    return "bfloat16" if is_bfloat16(dtype) else str(dtype.newbyteorder("="))


def dtype_text(dtype: DType) -> str:
    if not is_struct(dtype):
        return describe(dtype.base) + (str(list(dtype.shape)) if dtype.shape else "")
    fields = ", ".join(f"{name}: {dtype_text(dtype[name])}" for name in dtype.names or ())
    return f"{{{fields}}}"


def ctypes_members(ctype: Any) -> list[tuple[Any, tuple[Any, ...]]]:
    """The descriptor and the entry in `_fields_` of each, those of base classes first."""
    return [
        (vars(base)[declared[0]], declared)
        for base in reversed(ctype.__mro__)
        for declared in vars(base).get("_fields_", ())
    ]


def from_ctype(ctype: Any) -> DType:
    """Unlike np.dtype, this knows base classes and pointers. Unions and bit-fields are opaque."""
    size = ctypes.sizeof(ctype)
    if issubclass(ctype, ctypes.Array):
        element = from_ctype(ctype._type_)
        return np.dtype((element.base, (ctype._length_, *element.shape)))
    if issubclass(ctype, CTYPES_RECORDS):
        members = [(field.offset, *declared) for field, declared in ctypes_members(ctype)]
        if issubclass(ctype, ctypes.Union) or any(len(member) > 3 for member in members):
            return np.dtype((np.void, size))
        return np.dtype(
            {
                "offsets": [member[0] for member in members],
                "names": [member[1] for member in members],
                "formats": [from_ctype(member[2]) for member in members],
                "itemsize": size,
            }
        )
    if not issubclass(ctype, ctypes._SimpleCData):
        return np.dtype(np.uintp)
    special = {"P": "P", "z": "P", "Z": "P", "c": "i1", "u": "U1"}
    dtype: DType = np.dtype(special.get(ctype._type_, ctype))
    return dtype


def _lookup(obj: Any) -> DType:
    if isinstance(obj, type) and issubclass(obj, CTYPES_VALUES):
        return from_ctype(obj)
    if isinstance(obj, str) and obj == "bfloat16":
        return bfloat16_dtype()
    try:
        dtype: DType = np.dtype(obj)
    except TypeError:
        if isinstance(obj, str):
            extra = _ml_dtype(obj)
            if extra is not None:
                return extra
            for form, name in FLOAT8_FORMS.items():
                if name == obj:
                    return float8_dtype(form)
        elif "dtype" in type(obj).__name__.lower():  # another library's, such as torch.float32
            return _lookup(str(getattr(obj, "name", obj)).rpartition(".")[2])
        raise
    return dtype


def as_dtype(obj: object) -> DType:
    """The dtype, in native byte order, of a buffer that is asked to hold `obj`."""
    dtype = _lookup(obj)
    if dtype.hasobject:
        raise TypeError(f"GPU memory cannot hold Python objects (dtype {dtype}); use numbers")
    if dtype.itemsize == 0:
        raise TypeError(f"dtype {dtype} has no size; give one that has, such as 'float32' or 'S8'")
    native = dtype.newbyteorder("=")
    return dtype if native == dtype else native


def buffer_format(dtype: DType) -> str:
    """The PEP 3118 format of a native dtype. NumPy's own leaves out a struct's tail padding."""
    if dtype.subdtype is not None:
        base, shape = dtype.subdtype
        return f"({','.join(map(str, shape))}){buffer_format(base)}"
    if is_struct(dtype) or form_of(dtype) in FLOAT8_FORMS:
        parts, end = [], 0
        for name, field, offset in fields_of(dtype):
            if offset < end or not name or ":" in name or "\0" in name:
                raise ValueError(f"no buffer format can describe the field {name!r} of {dtype}")
            parts.append(f"{_padding(offset - end)}{buffer_format(field)}:{name}:")
            end = offset + field.itemsize
        return f"=T{{{''.join(parts)}{_padding(dtype.itemsize - end)}}}"
    if is_opaque(dtype):
        return f"={dtype.itemsize}x"
    if dtype.kind == "S":
        return f"={dtype.itemsize}s"
    if dtype.kind == "U":
        return f"={dtype.itemsize // 4}w"
    code = _FORMATS.get(f"{dtype.kind}{dtype.itemsize}")
    if code is None or dtype.isbuiltin == 2 or not dtype.isnative:
        raise ValueError(f"no buffer format can describe {describe(dtype)}")
    return code


def _padding(size: int) -> str:
    return f"{size}x" if size else ""
