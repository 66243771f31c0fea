"""Asks the compiler what its DWARF leaves out.

That is alignments, the layout of a struct that the code never looks into, the sign of an enum, and
the true name of an mdspan inside a struct. A probe supplies them all: a kernel, added to the debug
build alone, that uses a box holding the type.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from cuda_ext._compile import containers
from cuda_ext._compile.names import is_from_library
from cuda_ext._compile.type_graph import RECORDS, TypeGraph
from cuda_ext._schema import Description, Type

# An enum that states no type passes for the int that it is promoted to.
_BOX = """
#line 1 "<probes>"
template <class __cx_T, class = void> struct __cx_box { char __cx_align[1]; };
template <bool> struct __cx_if {};
template <> struct __cx_if<true> { typedef void __cx_void; };
template <class __cx_T, bool = __is_abstract(__cx_T)> struct __cx_concrete : __cx_if<true> {};
template <class __cx_T> struct __cx_concrete<__cx_T, true> {};
template <class __cx_T, decltype(sizeof 0)> struct __cx_sized : __cx_concrete<__cx_T> {};
template <class __cx_T, bool = __is_enum(__cx_T)> struct __cx_signed { enum { __cx_is = 0 }; };
template <class __cx_T>
__device__ auto __cx_promote(__cx_T __cx_v, int) -> decltype(true ? __cx_v : 0);
template <class __cx_T> __device__ __underlying_type(__cx_T) __cx_promote(__cx_T, long);
template <class __cx_T> struct __cx_signed<__cx_T, true> {
    typedef __underlying_type(__cx_T) __cx_own;
    typedef decltype(__cx_promote(__cx_T(), 0)) __cx_wide;
    enum { __cx_is = sizeof(__cx_T) < sizeof(int) ? __cx_own(-1) < 0 : __cx_wide(-1) < 0 };
};
template <class __cx_T>
struct __cx_box<__cx_T, typename __cx_sized<__cx_T, sizeof(__cx_T)>::__cx_void> {
    char __cx_align[alignof(__cx_T)];
    __cx_T __cx_value;
    char __cx_sign[1 + __cx_signed<__cx_T>::__cx_is];
};
template <class __cx_T> __device__ __cx_T *__cx_address(const volatile __cx_T &);
template <class __cx_T> __device__ __cx_T *__cx_copy(__cx_T);
template <class __cx_T> struct __cx_pointee;
template <class __cx_T> struct __cx_pointee<__cx_T *> { typedef __cx_T __cx_type; };
template <int __cx_n, class __cx_T, class... __cx_Ts>
struct __cx_nth : __cx_nth<__cx_n - 1, __cx_Ts...> {};
template <class __cx_T, class... __cx_Ts>
struct __cx_nth<0, __cx_T, __cx_Ts...> { typedef __cx_T __cx_type; };
template <int __cx_n, class... __cx_Ts>
__device__ typename __cx_nth<__cx_n, __cx_Ts...>::__cx_type &__cx_param(void (*)(__cx_Ts...));
"""
_PROBE_PREFIX = "__cx_probe_"
_NAMER_PREFIX = "__cx_name_"  # its mangled name spells the type with no aliases
_DEFINED_STRUCT = re.compile(
    r"(>\s*|\benum\s+)?\b(?:struct|class|union)\s+(?:\w+\s*\([^{};]{0,200}\)\s*)?(\w+)\s*"
    r"(?:final\s*)?(?:\{|:(?!:))|\btypedef\s+struct\b[^{};]{0,200}\{[^{}]*\}\s*(\w+)\s*;"
)
_POINTED_TO = re.compile(r"\b(\w+)\s*(?:const\s*)?[*&]")
_POINTER_NAME = re.compile(r"\*\s*(\w+)\s*[;=]")  # a variable hides the struct of its name
_ENUM_WITH_TYPE = re.compile(r"\benum\b[^{};,]{0,200}?(?<!:):(?!:)")
_DEFINED_ENUM = re.compile(r"\benum\s+(?:(?:class|struct)\s+)?(\w+)\s*(?:\{|:(?!:))")
_MAX_GUESSES = 64

# Two ways to write a type. DWARF's name for it may lack its namespace, so the first goes through
# the kernel or variable that uses it, which fails only for overloads and private members.
Spellings = tuple[str, str]


def text(names: Sequence[str]) -> str:
    kernels = (
        f'extern "C" __global__ void {_PROBE_PREFIX}{number}(__cx_box< {name} > *__cx_p) '
        "{ __cx_p->__cx_align[0] = 0; }\n"
        f"__global__ void {_NAMER_PREFIX}{number}(__cx_box< {name} > *) {{}}\n"
        for number, name in enumerate(names)
    )
    return _BOX + "".join(kernels) if names else ""


def guessed(code: str) -> str:
    """Probes for enums and for structs that seem to be pointed to. Most then need no second pass.

    A guess may not name anything at file scope. Qualified lookup then falls back on the namespace
    here, where the name is an incomplete type.
    """
    found = _DEFINED_STRUCT.findall(code)
    defined = {name or alias for prefix, name, alias in found if not prefix}
    defined.update(re.findall(r"curandState\w*", code))
    defined = defined and defined.difference(_POINTER_NAME.findall(code))
    defined = defined and defined.intersection(_POINTED_TO.findall(code))
    if _ENUM_WITH_TYPE.search(code):
        defined.update(_DEFINED_ENUM.findall(code))
    names = sorted(defined)[:_MAX_GUESSES]
    if not names:
        return ""
    stand_ins = "".join(f"struct {name}; " for name in names)
    return f"namespace __cx_absent {{ {stand_ins}}}\nusing namespace __cx_absent;\n" + text(
        [f"::{name}" for name in names]
    )


def roots(description: Description) -> list[tuple[int, str]]:
    """The type of each variable and parameter, and a C++ expression for it."""
    variables = [each for each in description["variables"] if not is_from_library(each["name"])]
    found = [(each["type"], f"::{each['name']}") for each in variables]
    for kernel in description["kernels"]:
        if not kernel["name"].startswith("__cx_") and not is_from_library(kernel["name"]):
            for position, param in enumerate(kernel["params"]):
                found.append((param["type"], f"__cx_param<{position}>(&::{kernel['name']})"))
    return [(index, value) for index, value in found if index is not None]


def _reachable(
    graph: TypeGraph, values: Iterable[tuple[int, str]]
) -> Iterator[tuple[int, str, bool]]:
    """Each type in the values or behind their pointers, an expression for it, and whether an array
    that is given for one of their pointers is checked against it."""
    seen = set()
    # With whether it is inside a struct that is pointed to, and whether it is pointed to itself.
    pending = [(index, value, False, False) for index, value in values]
    while pending:
        index, value, is_far, is_pointee = pending.pop()
        if (index, is_far, is_pointee) in seen:
            continue
        seen.add((index, is_far, is_pointee))
        yield index, value, is_pointee and not is_far
        node = graph.resolve(index)
        if node["kind"] in ("pointer", "reference"):
            inner = f"(*{value})" if node["kind"] == "pointer" else value
            pending.append((graph.target(index), inner, is_far, True))
        elif node["kind"] == "array":
            pending.append((graph.target(index), f"{value}[0]", is_far, is_pointee))
        elif node["kind"] in RECORDS:
            parts = containers.parts(graph, index, value) or [
                (member["type"], f"{value}.{member['name']}" if member["name"] else value)
                for member in node["members"]
            ]
            pending += [(*part, is_far or is_pointee, False) for part in parts]


def wanted(
    graph: TypeGraph, values: Iterable[tuple[int, str]], code: str, probed: Iterable[int]
) -> dict[Spellings, bool]:
    """The types in the values that a probe has a say in, and whether each still needs one."""
    sets_alignment = bool(re.search(r"align|pack", code, re.IGNORECASE))
    sets_enum_types = bool(_ENUM_WITH_TYPE.search(code))
    answered = {id(graph.resolve(index)) for index in probed}
    found: dict[int, tuple[Spellings, bool]] = {}
    for index, value, is_pointee in _reachable(graph, values):
        node = graph.resolve(index)
        is_open, function = id(node) not in answered, "__cx_address"
        if node["kind"] == "enum":
            if (
                not (sets_enum_types or node["size"] != 4)
                or node["name"].rpartition("::")[2] == "byte"
            ):
                continue
            function = "__cx_copy"  # a bit-field has no address
        elif is_pointee and node["kind"] in RECORDS:
            unsure = sets_alignment and not node["align"] and not graph.is_builtin(index)
            is_open = unsure or not node["size"] or containers.hides_layout(graph, index)
        elif containers.kind_of(graph, index) != "mdspan" or (
            is_open and not containers.hides_layout(graph, index)
        ):
            continue
        spellings = (
            f"__cx_pointee<decltype({function}({value}))>::__cx_type",
            graph.name(index).removeprefix("const ").replace("(anonymous namespace)::", ""),
        )
        found.setdefault(id(node), (spellings, is_open))
    return dict(found.values())


def _set_sign(types: list[Type], enum: Type, is_signed: bool) -> None:
    integer = types[enum["target"] or 0]
    if (integer["kind"] == "int") != is_signed:
        name = integer["name"].removeprefix("unsigned ").removeprefix("signed ")
        name = f"{'signed' if is_signed else 'unsigned'} {name}"
        enum["target"] = len(types)
        types.append({**integer, "kind": "int" if is_signed else "uint", "name": name})
    span = 1 << 8 * enum["size"]
    lowest = -span // 2 if is_signed else 0
    for each in enum["enumerators"]:
        each["value"] = (each["value"] - lowest) % span + lowest


def read(description: Description) -> dict[int, int]:
    """Completes the types by what the probes say. Returns the type of each, by its number."""
    graph, probed = TypeGraph(description["types"]), {}
    demangled = {kernel["name"]: kernel["demangled"] for kernel in description["kernels"]}
    for kernel in description["kernels"]:
        pointer = kernel["params"][0]["type"] if kernel["entry"].startswith(_PROBE_PREFIX) else None
        if pointer is None:
            continue
        box = graph.resolve(graph.target(pointer))
        members = {member["name"]: member["type"] for member in box["members"]}
        if "__cx_value" not in members:
            continue
        value = members["__cx_value"]
        node = graph.resolve(value)
        # A long double leaves a struct smaller than its alignment supposes.
        node["align"] = math.gcd(graph.resolve(members["__cx_align"])["count"], node["size"])
        if node["kind"] == "enum":
            _set_sign(graph.types, node, graph.resolve(members["__cx_sign"])["count"] == 2)
        number = int(kernel["entry"].removeprefix(_PROBE_PREFIX))
        named = re.search(
            r"__cx_box<(.*), void>\*\)$", demangled.get(f"{_NAMER_PREFIX}{number}", "")
        )
        if named and containers.hides_layout(graph, value):
            node["name"] = named[1]
        probed[number] = value
    return probed
