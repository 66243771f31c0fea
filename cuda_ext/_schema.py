"""What `_image` returns: plain data that survives a round trip through JSON.

Every key is always present. A type is named by its index in the `types` list beside it.
"""

from __future__ import annotations

from typing import Literal, TypedDict

ImageKind = Literal["ptx", "cubin", "fatbin", "object", "archive", "ltoir", "unknown"]

# "none": sizes, and in PTX the declarations, are all there is.
TypeOrigin = Literal["dwarf", "mangled", "none"]

TypeKind = Literal[
    "void",
    "bool",
    "int",  # signed; plain `char` is an "int" of size 1 named "char", or on aarch64 a "uint"
    "uint",
    "float",
    "enum",  # `target` is an "int" or "uint" of the same size
    "typedef",
    "const",  # `volatile` and `__restrict__` are dropped
    "pointer",
    "reference",
    "slice",  # Rust's `&[target]`; only from `parse_signature`
    "array",  # `count` elements of `target`; `T[2][3]` is an array of 2 arrays of 3
    "struct",  # classes too
    "union",
    "incomplete",  # only the name is known: a struct, union or enum that is not defined here
    "function",  # its `members`, where they are known, are the result and then the parameters
    "other",  # `nullptr_t` and the like
]


class Member(TypedDict):
    """A data member or a base class. Static members and methods are left out."""

    name: str  # "" for a base class, and for an anonymous struct or union
    type: int
    offset: int  # in bytes
    bits: int  # the width of a bit-field, else 0
    shift: int | None  # where a bit-field starts in that byte; None if an old pickle does not say
    base: bool


class Enumerator(TypedDict):
    name: str
    value: int


class Type(TypedDict):
    """One node of the type graph. Cycles pass only through pointers and references.

    Without DWARF, CUDA's own types are still complete, and look as DWARF shows them: `float4` is
    a struct of x, y, z and w; `__half` and `__nv_bfloat16` are structs of one `__x`; `cuComplex`
    is a typedef of `float2`; `cudaTextureObject_t` is a typedef of `unsigned long long`;
    `complex<float>` is a struct of two floats, under the name it was given.
    """

    kind: TypeKind
    name: str  # as C++ spells it: "const float *", "phys::Vec<float, 3>"; "" if anonymous
    size: int  # 0 if unknown
    align: int  # 0 if unknown, as for every struct and union from nvcc's DWARF
    target: int | None  # what it points to, holds, renames or qualifies
    count: int  # an array's length; 0 if unknown
    members: list[Member]
    enumerators: list[Enumerator]


class Param(TypedDict):
    name: str  # "" if unknown
    type: int | None  # None if unknown
    size: int  # from the image itself; in a signature the type's, so 0 if that is incomplete
    align: int  # 0 if unknown, as in a cubin
    offset: int  # in the parameter block; 0 in a signature
    ptx_type: str  # "u64", "f32"; "b8[]" for an aggregate; "" outside PTX
    ptr: bool  # the image marks it as an address (`.ptr`)


class Kernel(TypedDict):
    entry: str  # as in the image
    name: str  # as in the source: "ns::scale<float>"; overloads share it
    demangled: str  # "void ns::scale<float>(float*)"; the entry if it is not mangled
    params: list[Param]
    origin: TypeOrigin
    static: bool  # so another source file may have another kernel with this entry


class Variable(TypedDict):
    """A variable that the image defines in constant or global memory."""

    entry: str
    name: str  # "phys::G"; without anonymous namespaces and the prefixes given to statics
    space: Literal["constant", "global", "managed"]
    size: int
    align: int  # 0 if unknown
    type: int | None  # from DWARF alone
    ptx_type: str  # "f32", "b8[]"; "" outside PTX
    const: bool  # known from DWARF alone
    referenced: bool  # named by code or by another's initial value; always true in a cubin
    internal: bool  # made by the compiler: string literals, virtual tables, ...


class Function(TypedDict):
    """A device function that is defined (`defined`) or that must come from another image."""

    entry: str
    name: str
    defined: bool
    linkage: Literal["global", "weak", "local"]
    params: list[Param] | None  # None in a cubin
    results: list[Param] | None


class Description(TypedDict):
    kind: Literal["ptx", "cubin"]  # of what was read: for a fatbin, of the entry chosen
    entry: int | None  # for a fatbin, the index of that entry
    readable: bool  # false if the entry is compressed and the library for that is missing
    arch: int  # 90 for sm_90
    arch_suffix: str  # "", "a" or "f"
    ptx_version: int  # 87 for `.version 8.7`; 0 for a cubin
    relocatable: bool  # a cubin from `-dc`, which must be linked first
    prints: bool  # it may call vprintf, or fail an assertion
    has_dwarf: bool
    dwarf_error: str  # why DWARF that is there was not used, else ""
    kernels: list[Kernel]
    variables: list[Variable]
    functions: list[Function]
    undefined: list[str]  # functions and variables it uses, that neither it nor the driver defines
    types: list[Type]  # those that kernels and variables reach


class Piece(TypedDict):
    """A part of PTX, and the offsets of its bytes."""

    name: str
    start: int
    end: int


class Statement(Piece):
    """A statement that concerns a function, or a global or constant variable.

    An instruction is listed if it names one, accesses constant memory or is a call; its `name` is
    the opcode. A "definition" of a function ends with the brace that opens the body, and a
    "prototype" is a `.callprototype`.
    """

    kind: Literal["variable", "declaration", "definition", "prototype", "instruction", "section"]
    keyword: Piece  # ".const" of a variable, "ld.const.u32" of an instruction; else empty
    operands: list[Piece]  # the names among them, or in an initial value; each spans `generic()`
    params: list[int]  # the sizes, of a function or prototype
    results: list[int]


class Fetch(TypedDict):
    """A kind of texture or surface instruction, and one place that its handle comes from."""

    mnemonic: str  # "tex.2d.v4.f32.f32"
    varying_axes: int  # any coordinates after these are constants within the first row
    # "elsewhere": in a function that the kernel could reach only by a call through a pointer
    origin: Literal["parameter", "variable", "untraced", "elsewhere"]
    parameter: int
    variable: str
    behind_pointer: bool  # what lies in that is not the handle, but a pointer that leads to it
    # As far as they are constant: where in that, and then how far the handle is from the pointer.
    offsets: list[int]


class Entry(TypedDict):
    """One image inside a fatbin, an object, a library or an executable."""

    kind: Literal["ptx", "cubin", "ltoir", "unknown"]
    arch: int
    arch_suffix: str
    compression: Literal["none", "lz4", "zstd"]
    size: int  # once decompressed
    unit: int  # entries with the same number are builds of the same source file
    unit_offset: int  # where the fatbin that holds them lies in the file
    unit_size: int
    concatenated: bool  # compressed along with others, which older drivers cannot read
    for_linker: bool  # relocatable code in a host file


class Signature(TypedDict):
    params: list[Param]
    types: list[Type]
