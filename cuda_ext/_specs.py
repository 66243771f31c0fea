"""What the compiler side tells the extension. The extension reads the tuples by position."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

# Keys in the metadata of a uintp dtype that stands for a pointer, texture or surface.
HANDLE_KEY = "cuda_ext"  # "pointer", "function", "texture" or "surface"
POINTEE_KEY = (
    "pointee"  # for a pointer: its Pointee as a plain tuple, whose dtypes have no metadata
)

ParamKind = Literal[
    "integer",  # integers, bool and enums: `dtype` gives the range
    "integer or handle",  # a mangled `unsigned long long`, which may be a texture or surface
    "float",  # `dtype` is an 8-bit float, float16, float32 or float64
    "bfloat16",
    "complex",  # `dtype` is complex64 or complex128
    "pointer",  # described by `pointee`
    "slice",  # a Rust slice of `pointee`: the address, then the count
    "struct",  # by value, vector types included: `dtype` is structured
    "function",  # a pointer to one
    "texture",
    "surface",
    "bits",  # an integer of `size` bytes and unknown sign
    "word",  # a plain .u64: an integer of either sign, or what `void *` takes
    "opaque",  # only the size is known, unless `dtype` declares members
]


class Target(NamedTuple):
    """The device that a program is built for."""

    compute_capability: tuple[int, int]
    runs_machine_code: bool  # false on the CPU device, which takes PTX alone
    driver_version: int  # 13000 for CUDA 13.0


class Pointee(NamedTuple):
    """What a `T *` accepts."""

    ctype: str  # T as the source spells it
    dtype: np.dtype[Any] | None  # None: anything (void, an incomplete type)
    const: bool
    alignment: int
    # Other dtypes that are accepted in whole Ts: float32 for float4, complex64 for float2.
    lanes: tuple[np.dtype[Any], ...]
    any_byte: bool  # char: every 1-byte dtype
    entry: np.dtype[Any] | None = None  # T with its metadata, if it is a pointer or a texture too


Form = Literal[
    "plain",  # for a pointer to a function, `detail` stands for its module's code
    "integer",  # unsigned and of 8 bytes, and not meant for an address
    "text",  # an array of char
    "enum",  # `detail` maps the enumerators' names to their values
    "e4m3",
    "e5m2",
    "bit-fields",  # a struct that has some; `detail` is its Members, as for the next and a tuple
    "union",
    "array",  # std::array
    "tuple",  # std::tuple and std::pair
    "span",  # std::span and std::mdspan; `detail` is a SpanSpec
]


class Declaration(NamedTuple):
    """What C++ says of a type and its dtype cannot. `_core._declare` puts it on the dtype."""

    form: Form
    identity: str = ""  # dtypes whose identities differ are not equal, whatever NumPy says
    detail: Any = None
    name: str = ""  # of a struct, a union or an enum, for display


class Member(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    offset: int
    shift: int = 0  # of a bit-field: where it starts in the byte at `offset`
    bits: int = 0


class SpanSpec(NamedTuple):
    layout: Literal["flat", "right", "left", "stride"]  # a span is flat: it takes any rank
    extents: tuple[int, ...]  # -1 for a dynamic one
    pointer: np.dtype[Any]
    index_dtype: np.dtype[Any]
    pointer_offset: int
    extents_offset: int  # of the dynamic ones
    strides_offset: int


class ParamSpec(NamedTuple):
    name: str
    ctype: str
    size: int
    kind: ParamKind
    dtype: np.dtype[Any] | None
    pointee: Pointee | None


class KernelSpec(NamedTuple):
    name: str  # as in the source: "scale<float>"
    entry: str  # as in the image
    params: tuple[ParamSpec, ...] | None  # None: the image cannot be read, so the driver is asked
    part: int = 0  # which of the module's images holds it
    finds_pointers: bool = False  # in memory, where a kernel may have stored any address


class VariableSpec(NamedTuple):
    name: str  # as in the source: "phys::G"
    entry: str  # as in the image
    space: Literal["constant", "global", "managed"]
    ctype: str  # "" if unknown
    dtype: np.dtype[Any] | None  # None: the image has no types
    shape: tuple[int, ...]
    const: bool
    unused: bool  # a write should warn: the module came as PTX and no code refers to it
    part: int = 0
