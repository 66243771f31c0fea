"""Learns a source's types from the DWARF of a throw-away debug build.

DWARF has no alignments, and leaves out the layout of a struct that the code never looks into. A
probe supplies both: a kernel, added to that build alone, that uses a box holding the type.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from cuda_ext import _image
from cuda_ext._compile import merging
from cuda_ext._compile.dtypes import TypeGraph
from cuda_ext._compile.names import is_from_library
from cuda_ext._compile.unit import Recipe
from cuda_ext._schema import Description, Type

# Waits for a debug build: its PTX, or else why there is none.
Finish = Callable[[], tuple[bytes, str]]
# Starts one, with the probes after the source. It may take shortcuts only the first time.
Start = Callable[[str], Finish]

# These steer only the back end, and some of them fail with -G or drop its types.
_BACK_END_OPTION = re.compile(
    r"--?(Xptxas|ptxas-options|dopt|Ofc|Ofast-compile|maxrregcount|lineinfo|generate-line-info|G|"
    r"device-debug|split-compile|time|fdevice-time-trace|opt-info|optimization-info|"
    r"(create-|use-)?pch[\w-]*)(=.*)?"
)
_BOX = """
#line 1 "<probes>"
template <class __cx_T, class = void> struct __cx_box { char __cx_align[1]; };
template <bool> struct __cx_if {};
template <> struct __cx_if<true> { typedef void __cx_void; };
template <class __cx_T, bool = __is_abstract(__cx_T)> struct __cx_concrete : __cx_if<true> {};
template <class __cx_T> struct __cx_concrete<__cx_T, true> {};
template <class __cx_T, decltype(sizeof 0)> struct __cx_sized : __cx_concrete<__cx_T> {};
template <class __cx_T>
struct __cx_box<__cx_T, typename __cx_sized<__cx_T, sizeof(__cx_T)>::__cx_void> {
    char __cx_align[alignof(__cx_T)];
    __cx_T __cx_value;
};
template <class __cx_T> __device__ __cx_T *__cx_address(const volatile __cx_T &);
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
_DEFINED_STRUCT = re.compile(
    r"(>\s*|\benum\s+)?\b(?:struct|class|union)\s+(?:\w+\s*\([^{};]*\)\s*)?(\w+)\s*(?:final\s*)?"
    r"(?:\{|:(?!:))|\btypedef\s+struct\b[^{};]*\{[^{}]*\}\s*(\w+)\s*;"
)
_POINTED_TO = re.compile(r"\b(\w+)\s*(?:const\s*)?[*&]")
_POINTER_NAME = re.compile(r"\*\s*(\w+)\s*[;=]")  # a variable hides the struct of its name
_DEVICE_CODE = re.compile("__(global|device|constant)__")
_LONG_HEADER = 50_000
_MAX_GUESSES = 64
_MAX_SINGLE_PROBES = 16

# Two ways to write a type. DWARF's name for it may lack its namespace, so the first goes through
# the kernel or variable that uses it, which fails only for overloads and private members.
_Spellings = tuple[str, str]


def _probes(names: Sequence[str]) -> str:
    kernels = (
        f'extern "C" __global__ void {_PROBE_PREFIX}{number}(__cx_box< {name} > *__cx_p) '
        "{ __cx_p->__cx_align[0] = 0; }\n"
        for number, name in enumerate(names)
    )
    return _BOX + "".join(kernels) if names else ""


def _guessed_probes(code: str) -> str:
    """Probes for the structs that seem to be pointed to, which saves most sources a second pass.

    A guess may not name anything at file scope. Qualified lookup then falls back on the namespace
    here, where the name is an incomplete type.
    """
    found = _DEFINED_STRUCT.findall(code)
    defined = {name or alias for prefix, name, alias in found if not prefix}
    defined.update(re.findall(r"curandState\w*", code))
    defined = defined and defined.difference(_POINTER_NAME.findall(code))
    names = sorted(defined and defined.intersection(_POINTED_TO.findall(code)))[:_MAX_GUESSES]
    if not names:
        return ""
    stand_ins = "".join(f"struct {name}; " for name in names)
    return f"namespace __cx_absent {{ {stand_ins}}}\nusing namespace __cx_absent;\n" + _probes(
        [f"::{name}" for name in names]
    )


def debug_options(options: Sequence[str]) -> list[str]:
    return [*(each for each in options if not _BACK_END_OPTION.fullmatch(each)), "-G", "-w"]


class _Build:
    """A finished debug build: its description, or why there is none."""

    def __init__(self, finish: Finish) -> None:
        self.description: Description | None = None
        self.probed: dict[int, int] = {}  # from the number of a probe to its type
        ptx, self.problem = finish()
        if self.problem:
            return
        try:
            description = _image.describe(ptx)
        except ValueError as error:
            self.problem = str(error)
            return
        self.problem = description["dwarf_error"]
        if not self.problem:
            self.description = description
            self._read_probes(description)

    def _read_probes(self, description: Description) -> None:
        graph = TypeGraph(description["types"])
        for kernel in description["kernels"]:
            if not kernel["entry"].startswith(_PROBE_PREFIX):
                continue
            pointer = kernel["params"][0]["type"]
            if pointer is None:
                continue
            members = graph.resolve(graph.target(pointer))["members"]
            box = {member["name"]: member["type"] for member in members}
            if "__cx_value" in box:
                value = box["__cx_value"]
                graph.resolve(value)["align"] = graph.resolve(box["__cx_align"])["count"]
                self.probed[int(kernel["entry"].removeprefix(_PROBE_PREFIX))] = value


class TypePass:
    """Starts when it is made, so that it runs beside the real compile."""

    def __init__(self, recipe: Recipe, start: Start) -> None:
        self._name, self._start = recipe["name"], start
        texts = [recipe["source"], *recipe["headers"].values()]
        self._code = "\n".join(texts)
        # A long header with no device code, such as OpenGL's, is slow to search and rarely matters.
        likely = (each for each in texts if len(each) < _LONG_HEADER or _DEVICE_CODE.search(each))
        self._finish = start(_guessed_probes("\n".join(likely)))

    def _run(self, probes: str) -> _Build:
        return _Build(self._start(probes))

    def _pointees(self, debug: Description) -> dict[_Spellings, bool]:
        """The structs that are pointed to, and whether each needs a probe."""
        graph = TypeGraph(debug["types"])
        variables = [each for each in debug["variables"] if not is_from_library(each["name"])]
        roots = [(each["type"], f"::{each['name']}") for each in variables]
        for kernel in debug["kernels"]:
            if not kernel["entry"].startswith(_PROBE_PREFIX) and not is_from_library(
                kernel["name"]
            ):
                for position, param in enumerate(kernel["params"]):
                    roots.append((param["type"], f"__cx_param<{position}>(&::{kernel['name']})"))
        sets_alignment = bool(re.search(r"align|pack", self._code, re.IGNORECASE))
        pointees = {}
        typed_roots = ((index, value) for index, value in roots if index is not None)
        for index, value in graph.pointed_to(typed_roots).items():
            node = graph.resolve(index)
            unsure = sets_alignment and not node["align"] and not graph.is_builtin(index)
            spellings = (
                f"__cx_pointee<decltype(__cx_address({value}))>::__cx_type",
                graph.name(index).removeprefix("const ").replace("(anonymous namespace)::", ""),
            )
            pointees[spellings] = unsure or not node["size"]
        return pointees

    def _complete(self, build: _Build) -> _Build:
        """Builds again with more probes, if a struct that is pointed to is still unknown."""
        pointees = self._pointees(build.description) if build.description else {}
        if not any(pointees.values()):
            return build
        for spellings in zip(*pointees, strict=True):
            attempt = self._run(_probes(spellings))
            if attempt.description:
                return attempt
        # A private or local type cannot be named, and must not spoil it for the others.
        working: list[str] = []
        for spellings in sorted(pointees, key=lambda each: not pointees[each])[:_MAX_SINGLE_PROBES]:
            for spelling in spellings:
                attempt = self._run(_probes([*working, spelling]))
                if attempt.description:
                    build = attempt
                    working.append(spelling)
                    break
        return build

    def apply_to(self, description: Description) -> str:
        """Gives the real build's description its types. Returns a warning, or ""."""
        build = _Build(self._finish)
        if not build.description:
            build = self._run("")
        build = self._complete(build)
        if build.description:
            differing = merging.adopt_types(description, [build.description])
            merging.drop_library_constants(description)
            merging.drop_unused_types(description)
            if not differing:
                return ""
            build.problem = f"it differs from the real build in {', '.join(differing)}"
        return (
            f"types are missing from {self._name}, so fewer mistakes can be caught; "
            f"give signature= and dtype=. The debug build that finds them failed: {build.problem}"
        )


def probe(start: Start, name: str) -> tuple[list[Type], int] | None:
    """A type that the compiled code does not use, or None if the source has no such type."""
    build = _Build(start(_probes([name])))
    if not build.description or not build.probed:
        return None
    return build.description["types"], build.probed[0]
