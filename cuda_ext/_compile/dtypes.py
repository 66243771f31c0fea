"""The NumPy dtypes of C++ types."""

from __future__ import annotations

import re
from typing import Any, cast

import numpy as np

from cuda_ext._compile import containers
from cuda_ext._compile.type_graph import BFLOAT16, HALF_VECTORS, RECORDS, VECTOR, TypeGraph
from cuda_ext._core import _declare
from cuda_ext._schema import Type
from cuda_ext._specs import HANDLE_KEY, POINTEE_KEY, Declaration, Form, Member, Pointee
from cuda_ext._spelling import readable
from cuda_ext._values._dtypes import FLOAT8_FORMS, bfloat16_dtype, float8_dtype, split_shape

DType = np.dtype[Any]

_ADDRESSES = ("uintptr_t", "CUdeviceptr", "CUdeviceptr_v2")
_NARROW_FLOAT = r"__nv_fp\d(?P<lanes>x\d)?_(?P<format>e\dm\d)"
_COMPLEX_TYPEDEFS = {"cuComplex", "cuFloatComplex", "cuDoubleComplex"}
_COMPLEX_CLASS = r"((cuda|std|thrust)::(\w+::)*)?complex<(float|double) ?>"


def _opaque(size: int) -> DType:
    return np.dtype((np.void, size))


def _by_members(form: Form, members: tuple[Member, ...], name: str) -> Declaration:
    """Such types are all bytes to NumPy, so their members must tell them apart."""
    identity = [(each.name, each.dtype.str, *each[2:]) for each in members]
    return Declaration(form, repr(identity), members, name)


def _lie_apart(members: tuple[Member, ...], size: int) -> bool:
    end = 0
    for start, bits in sorted(
        (8 * each.offset + each.shift, each.bits or 8 * each.dtype.itemsize) for each in members
    ):
        if start < end:
            return False
        end = start + bits
    return end <= 8 * size


class DtypeGraph(TypeGraph):
    """Also gives each type its dtype, with a Declaration for what that leaves unsaid."""

    def __init__(self, types: list[Type], home: int = 0) -> None:
        """`home` stands for the code whose functions the pointers to functions lead to."""
        super().__init__(types)
        self._home = home
        self._dtypes: dict[tuple[int, bool], DType | None] = {}
        # Hashes, since the text could double with each function that takes the one before.
        self._signatures: dict[int, str] = {}

    def dtype(self, index: int, handles: bool = True) -> DType | None:
        """None where the layout is unknown. With `handles`, pointers carry their metadata."""
        if (index, handles) not in self._dtypes:
            self._dtypes[index, handles] = self._make_dtype(index, handles)
        return self._dtypes[index, handles]

    def _make_dtype(self, index: int, handles: bool) -> DType | None:
        node = self.resolve(index)
        kind, size = node["kind"], node["size"]
        if handle := self.handle(index):
            return self._handle_dtype(index, handle, handles)
        if kind == "array":
            element = self.dtype(self.target(index), handles)
            if element is None or element.itemsize * node["count"] >= 2**31:  # NumPy's limit
                return None
            element, shape = split_shape(element)
            dtype: DType = np.dtype((element, (node["count"], *shape)))
            is_text = handles and self.resolve(self.target(index))["name"] == "char"
            return _declare(dtype, Declaration("text")) if is_text else dtype
        if kind in ("void", "incomplete") or not 0 < size < 2**31:
            return None
        if self._is_complex(index):
            return np.dtype(f"c{size}")
        if kind == "enum":
            integer = self.dtype(self.target(index))
            return None if integer is None else self._enum_dtype(node, integer)
        if kind in ("struct", "union"):
            return (
                self._struct_dtype(index, handles)
                if kind == "struct"
                else self._union_dtype(index, handles)
            )
        if (kind, size) == ("uint", 8) and handles and not self._is_address(index):
            return _declare(np.dtype(np.uint64), Declaration("integer"))
        code = {"bool": "b", "int": "i", "uint": "u", "float": "f"}.get(kind)
        sizes = {"bool": (1,), "float": (2, 4, 8)}.get(kind, (1, 2, 4, 8))
        return np.dtype(f"{code}{size}") if code and size in sizes else _opaque(size)

    def array(self, index: int) -> tuple[DType, tuple[int, ...]] | None:
        """The element and shape of a variable, which may be larger than any dtype."""
        shape = []
        while self.resolve(index)["kind"] == "array":
            shape.append(self.resolve(index)["count"])
            index = self.target(index)
        element = self.dtype(index)
        return None if element is None else (element, tuple(shape))

    def _is_address(self, index: int) -> bool:
        return any(node["name"].endswith(_ADDRESSES) for node in self.chain(index))

    def _is_complex(self, index: int) -> bool:
        node = self.resolve(index)
        if node["size"] not in (8, 16) or node["kind"] != "struct":
            return False
        if any(each["name"] in _COMPLEX_TYPEDEFS for each in self.chain(index)):
            return node["name"] in ("float2", "double2")
        match = re.fullmatch(_COMPLEX_CLASS, node["name"])
        if not match or node["size"] != (8 if match[4] == "float" else 16):
            return False
        # A class of the user's own may have the imaginary part first.
        first = node["members"][0]["name"] if node["members"] else ""
        return (
            bool(match[1]) or re.match(r"(m?_+)?(r|x$|data$|m_value$)", first.lower()) is not None
        )

    def _identity(self, index: int) -> str:
        """The same for types that a call cannot tell apart. Typedefs and namespaces may differ."""
        node = self.resolve(index)
        if node["kind"] == "function":
            if id(node) not in self._signatures:
                parts = tuple(self._identity(each["type"]) for each in node["members"])
                self._signatures[id(node)] = f"({hash(parts)})"
            return self._signatures[id(node)]
        if node["kind"] in ("pointer", "reference", "array"):
            return f"{self._identity(self.target(index))}*"
        return f"{node['kind']}{node['size']}" if node["kind"] not in RECORDS else "struct"

    def _handle_dtype(self, index: int, handle: str, handles: bool) -> DType:
        metadata: dict[str, Any] = {HANDLE_KEY: handle}
        if handles and handle == "pointer":
            metadata[POINTEE_KEY] = tuple(self.pointee(index))
        dtype = np.dtype(np.uintp, metadata=metadata) if handles else np.dtype(np.uintp)
        if handle not in ("pointer", "function"):
            return dtype
        target = self.resolve(self.target(index))
        identity = ""
        if handle == "function" and target["members"]:
            identity = self._identity(self.target(index))
        elif target["kind"] in ("int", "uint", "float") and target["size"] > 1:
            identity = f"{target['kind'].lstrip('u')}{8 * target['size']} *"
        return _declare(dtype, Declaration("plain", identity, self._home)) if identity else dtype

    def _enum_dtype(self, node: Type, integer: DType) -> DType:
        scope = node["name"].rpartition("::")[2]
        values = {each["name"]: each["value"] for each in node["enumerators"]}
        values |= {f"{scope}::{name}": value for name, value in values.items() if scope}
        return _declare(
            np.dtype(integer.str), Declaration("enum", detail=values, name=node["name"])
        )

    def _struct_dtype(self, index: int, handles: bool) -> DType:
        node = self.resolve(index)
        if node["name"] == "__half":
            return np.dtype(np.float16)
        if node["name"] == BFLOAT16:
            return bfloat16_dtype()
        narrow = re.fullmatch(_NARROW_FLOAT, node["name"])
        if narrow and not narrow["lanes"] and narrow["format"] in FLOAT8_FORMS:
            return float8_dtype(cast(Form, narrow["format"]))
        members = self._members(node, handles)
        if members is None or not _lie_apart(members, node["size"]):
            dtype = _opaque(node["size"])
        elif any(member.bits for member in members):
            return _declare(
                _opaque(node["size"]), _by_members("bit-fields", members, self._record_name(index))
            )
        else:
            columns = {
                key: [member[position] for member in members]
                for position, key in enumerate(("names", "formats", "offsets"))
            }
            layout: Any = {**columns, "itemsize": node["size"]}
            dtype = np.dtype(layout)
        if narrow:
            return _declare(dtype, Declaration("plain", narrow["format"]))
        declaration = handles and containers.declaration(self, index, self.dtype)
        if not declaration and handles and dtype.names:
            declaration = Declaration("plain", name=self._record_name(index))
        return _declare(dtype, declaration) if declaration else dtype

    def _record_name(self, index: int) -> str:
        """Its typedef's, if it has none of its own."""
        named = [node["name"] for node in self.chain(index) if node["kind"] != "const"]
        return readable(next(filter(None, reversed(named)), ""))

    def _union_dtype(self, index: int, handles: bool) -> DType:
        node = self.resolve(index)
        members, opaque = self._members(node, handles), _opaque(node["size"])
        return (
            _declare(opaque, _by_members("union", members, self._record_name(index)))
            if members
            else opaque
        )

    def _bit_field_dtype(self, index: int) -> DType | None:
        """An enum that passes for an int is unsigned in a bit-field, unless it must be signed."""
        node, dtype = self.resolve(index), self.dtype(index)
        values = [each["value"] for each in node["enumerators"]]
        return (
            self._enum_dtype(node, np.dtype("u4"))
            if dtype == "i4" and min(values, default=-1) >= 0
            else dtype
        )

    def _members(self, node: Type, handles: bool) -> tuple[Member, ...] | None:
        """With the bases and anonymous structs of a struct flattened. None if one is unknown."""
        members: list[Member] = []
        taken = {member["name"] for member in node["members"]}
        for position, member in enumerate(node["members"]):
            name, offset, inner = member["name"], member["offset"], self.resolve(member["type"])
            if member["shift"] is None or name.startswith(("__vptr", "_vptr", "__v_")):
                return None
            found: tuple[Member, ...] | None
            if member["bits"]:
                dtype = self._bit_field_dtype(member["type"])
                if dtype is None or dtype.kind not in "biu" or member["bits"] > 8 * dtype.itemsize:
                    return None
                found = (Member(name, dtype, 0, member["shift"], member["bits"]),) if name else ()
            elif not name and inner["kind"] == node["kind"] == "struct":
                found = self._members(inner, handles)
            else:
                dtype = self.dtype(member["type"], handles)
                stand_in = f"{inner['kind']}_{offset if node['kind'] == 'struct' else position}"
                found = None if dtype is None else (Member(name or stand_in, dtype, 0),)
            if found is None:
                return None
            for each in found:
                unique = each.name
                while not name and unique in taken:  # hidden by a member of the same name
                    unique = re.sub(r"^_\d+", "", f"{inner['name']}::{unique}")  # "_4Base"
                taken.add(unique)
                members.append(each._replace(name=unique, offset=offset + each.offset))
        return tuple(members) if len({each.name for each in members}) == len(members) else None

    def _lanes(self, index: int) -> tuple[DType, ...]:
        node = self.resolve(index)
        if node["kind"] == "array":
            element = self.dtype(self.target(index), handles=False)
            own = () if element is None or element.subdtype else (element,)
            return own + self._lanes(self.target(index))
        narrow = re.fullmatch(_NARROW_FLOAT, node["name"])  # a struct around its bits
        packed = node["name"] in HALF_VECTORS or narrow
        if self._is_complex(index) or not node["members"]:
            return ()
        if not packed and not re.fullmatch(VECTOR, node["name"]):
            return ()
        lane = self.dtype(node["members"][0]["type"], handles=False)
        pair = (np.dtype(f"c{node['size']}"),) if node["name"] in ("float2", "double2") else ()
        if narrow and narrow["format"] in FLOAT8_FORMS:
            pair = (float8_dtype(cast(Form, narrow["format"])),)
        return () if lane is None else (lane, *pair)

    def pointee(self, pointer: int) -> Pointee:
        index = self.target(pointer)
        dtype = self.dtype(index, handles=False)
        known = dtype is not None and dtype.itemsize > 0
        return Pointee(
            ctype=self.spelling(index),
            dtype=dtype if known else None,
            const=self.is_const(index),
            alignment=self.alignment(index) if known else 1,
            lanes=self._lanes(index) if known else (),
            any_byte=self.resolve(index)["name"] == "char",
            entry=self.dtype(index) if self.handle(index) else None,
        )
