"""The C++ types of a description, and what their declarations say of them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from cuda_ext._schema import Type
from cuda_ext._spelling import readable

_HANDLES = {
    "cudaTextureObject_t": "texture",
    "CUtexObject": "texture",
    "cudaSurfaceObject_t": "surface",
    "CUsurfObject": "surface",
}
VECTOR = r"(u?(char|short|int|long|longlong)|float|double)[1-4](_(?P<align>16|32)a)?"
HALF_VECTORS = {"__half2", "__nv_bfloat162"}
BFLOAT16 = "__nv_bfloat16"
RECORDS = ("struct", "union", "incomplete")


class TypeGraph:
    """Answers questions about the types, each named by its index."""

    def __init__(self, types: list[Type]) -> None:
        self.types = types
        self._alignments: dict[int, int] = {}
        self._pointees: dict[int, frozenset[int]] = {}

    def name(self, index: int) -> str:
        return self.types[index]["name"]

    def spelling(self, index: int) -> str:
        """Its name as people write it."""
        name = self.name(index)
        while self.types[index]["kind"] in ("const", "pointer", "reference", "array"):
            index = self.types[index]["target"] or 0
        if self.types[index]["kind"] == "function" and self.types[index]["members"]:
            result, *params = (
                readable(self.name(each["type"])) for each in self.types[index]["members"]
            )
            return f"{result} ({name.partition('<function>')[2].strip()})({', '.join(params)})"
        return readable(name)

    def chain(self, index: int) -> Iterator[Type]:
        """The type, then what each typedef or `const` stands for."""
        node = self.types[index]
        yield node
        while node["kind"] in ("typedef", "const") and node["target"] is not None:
            node = self.types[node["target"]]
            yield node

    def resolve(self, index: int) -> Type:
        *_, node = self.chain(index)
        return node

    def target(self, index: int) -> int:
        """What a pointer points to, an array holds or an enum is stored as."""
        target = self.resolve(index)["target"]
        if target is None:
            raise ValueError(f"the image does not say what {self.name(index)} refers to")
        return target

    def pointees(self, index: int) -> frozenset[int]:
        """The types of the data that the pointers in a value of this type lead to."""
        if index not in self._pointees:
            node = self.resolve(index)
            kind, target, found = node["kind"], node["target"], frozenset[int]()
            if kind in ("struct", "union"):
                found = found.union(*(self.pointees(each["type"]) for each in node["members"]))
            elif kind == "array" and target is not None:
                found = self.pointees(target)
            elif kind in ("pointer", "reference") and target is not None:
                found = found if self.resolve(target)["kind"] == "function" else frozenset([target])
            self._pointees[index] = found
        return self._pointees[index]

    def leads_to_pointer(self, index: int) -> bool:
        return any(map(self.pointees, self.pointees(index)))

    def is_const(self, index: int) -> bool:
        if any(node["kind"] == "const" for node in self.chain(index)):
            return True
        return self.resolve(index)["kind"] == "array" and self.is_const(self.target(index))

    def is_bfloat16(self, index: int) -> bool:
        return self.resolve(index)["name"] == BFLOAT16

    def is_builtin(self, index: int) -> bool:
        """Whether it is one of CUDA's number or vector types, whose alignment is known."""
        return bool(self._builtin_alignment(self.resolve(index)))

    def handle(self, index: int) -> str | None:
        """ "texture", "surface", "pointer", "function" or None."""
        for node in self.chain(index):
            if node["kind"] == "typedef" and node["name"] in _HANDLES:
                return _HANDLES[node["name"]]
        if self.resolve(index)["kind"] not in ("pointer", "reference"):
            return None
        return "function" if self.resolve(self.target(index))["kind"] == "function" else "pointer"

    def _builtin_alignment(self, node: Type) -> int:
        name, size = node["name"], node["size"]
        if node["kind"] != "struct" or not size:
            return 0
        if vector := re.fullmatch(VECTOR, name):
            return int(vector["align"] or min(size & -size, 16))
        members = [member["name"] for member in node["members"]]
        whole = name in (*HALF_VECTORS, "__half", BFLOAT16) or members == ["__re_", "__im_"]
        return size if whole else 0

    def alignment(self, index: int) -> int:
        """The compiler's where it is known, else the most that the layout proves."""
        if index not in self._alignments:
            node = self.resolve(index)
            alignment = node["align"] or self._builtin_alignment(node)
            if node["kind"] == "array" and not alignment:
                alignment = self.alignment(self.target(index))
            elif node["kind"] in RECORDS and not alignment:
                placed = [
                    (self.alignment(each["type"]), each["offset"]) for each in node["members"]
                ]
                alignment = max((needed for needed, _ in placed), default=1)
                if node["size"] % alignment or any(at % needed for needed, at in placed):
                    alignment = 1  # packed
            self._alignments[index] = alignment or math.gcd(node["size"] or 1, 16)
        return self._alignments[index]
