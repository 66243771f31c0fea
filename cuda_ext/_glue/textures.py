"""Which textures a kernel's fetches can read, and what is said of one that they cannot."""

from __future__ import annotations

import functools
import struct
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cuda_ext._glue.parameters import kernel_text, parameter_subject

if TYPE_CHECKING:
    from cuda_ext._core import Module
    from cuda_ext._schema import Fetch
    from cuda_ext._specs import KernelSpec

_SOURCE = struct.Struct("qQQqII")  # as in csrc/python/types/texture_check.c
_IN_MODULE, _UNTRACED = -1, -2
# As the READS_ constants of csrc/runtime/runtime.h. The kinds are in the order of TextureKind.
_RESULTS = {"floats": 0, "integers": 6, "surface": 12}
_KINDS = {"array": 0, "buffer": 3, "layered": 4}
_GEOMETRIES = {
    "1d": "1D",
    "2d": "2D",
    "3d": "3D",
    "a1d": "1DLayered",
    "a2d": "2DLayered",
    "cube": "Cubemap",
    "acube": "CubemapLayered",
    "2dms": "2DMultisample",
    "a2dms": "2DMultisampleLayered",
}


class _Reading(NamedTuple):
    """One way in which an instruction uses a handle."""

    function: str  # as CUDA C++ names it
    result: str  # one of _RESULTS
    kind: str  # one of _KINDS
    ranks: range  # that it can read, not counting layers; empty if cuda_ext makes none of its kind

    @property
    def bits(self) -> int:
        first = _RESULTS[self.result] + _KINDS[self.kind]
        return sum(1 << (first + rank - 1) for rank in self.ranks)


class _Given(NamedTuple):
    """The texture or surface that a launch got."""

    kind: str
    result: str
    dtype: np.dtype[np.generic]
    rank: int  # not counting layers

    def __str__(self) -> str:
        name = "Surface" if self.result == "surface" else "Texture"
        kind = "" if self.kind == "array" else f"{self.kind} "
        scaled = " as floats" * (self.result == "floats" and self.dtype.kind != "f")
        return f"{self.rank}-D {kind}{name} of {self.dtype}{scaled}"


class Source(NamedTuple):
    """A place that a kernel takes handles from. If it holds textures, one must suit `bits`."""

    parameter: int
    start: int
    end: int
    past_pointer: int
    is_behind_pointer: bool
    bits: int
    root: int | str  # the parameter's position, or the variable's entry
    readings: set[_Reading]


def _reading(fetch: Fetch) -> _Reading:
    opcode, *modifiers = fetch["mnemonic"].split(".")
    geometry = next((each for each in modifiers if each in _GEOMETRIES), "")
    name = _GEOMETRIES.get(geometry, "")
    kind = "layered" if geometry in ("a1d", "a2d") else "array"
    rank = {"1d": 1, "2d": 2, "3d": 3, "a1d": 1, "a2d": 2}.get(geometry, 0)
    # Only tex2D can do without an axis, if its coordinate stays in the first row.
    is_tex2d = geometry == "2d" and not opcode.startswith("su")
    fewest = min(fetch["varying_axes"], rank) if is_tex2d else rank
    ranks = range(fewest, rank + 1) if rank else range(0)
    if opcode.startswith("su"):
        function = f"surf{name}{'read' if opcode == 'suld' else 'write'}"
        return _Reading(function, "surface", kind, ranks if kind == "array" else range(0))
    result_type, coordinate_type = ["", "", *modifiers][-2:]
    result = "floats" if result_type.startswith("f") else "integers"
    if geometry == "1d" and coordinate_type == "s32":
        return _Reading("tex1Dfetch", result, "buffer", ranks)
    return _Reading(f"tex{name}{'gather' * (opcode == 'tld4')}", result, kind, ranks)


def _extent(module: Module, spec: KernelSpec, root: int | str) -> tuple[int, int, int] | None:
    """A parameter or variable as a Source counts it; None if it cannot be told which that is."""
    program, params = module._program, spec.params or ()
    if isinstance(root, int):
        is_declared = root < len(params) == program.parameter_count(spec.name)
        return (root, 0, params[root].size) if is_declared else None
    if sum(each["entry"] == root for each in program.description["variables"]) != 1:
        return None
    symbol = module.get_global(root)
    return _IN_MODULE, symbol._address, symbol._address + symbol.nbytes


def _sources(module: Module, spec: KernelSpec) -> list[Source]:
    extent_of = functools.cache(functools.partial(_extent, module, spec))
    # A path is (parameter or variable, whether behind a pointer, *offsets), as far as it is known.
    # It stands for all longer ones that start with it.
    read_at: dict[tuple[Any, ...], set[_Reading]] = defaultdict(set)
    bits_at: dict[tuple[Any, ...], int] = defaultdict(int)
    bits_within: dict[tuple[Any, ...], int] = defaultdict(int)
    for fetch in module._program.fetches(spec):
        reading, origin = _reading(fetch), fetch["origin"]
        root = fetch["parameter"] if origin == "parameter" else fetch["variable"]
        is_traced = origin in ("parameter", "variable") and extent_of(root)
        # Only an argument's pointer has a value that the host knows.
        offsets = fetch["offsets"][: 1 + (origin == "parameter")]
        path: tuple[Any, ...] = (root, fetch["behind_pointer"], *offsets) if is_traced else ()
        if is_traced or origin == "untraced":
            read_at[path].add(reading)
        bits_at[path] |= reading.bits
        for length in range(len(path) + 1):
            bits_within[path[:length]] |= reading.bits
    sources = []
    for path, readings in read_at.items():
        bits = bits_within[path]
        for length in range(len(path)):
            bits |= bits_at[path[:length]]
        extent = extent_of(path[0]) if path else None
        if extent is None:
            sources.append(Source(_UNTRACED, 0, 0, -1, False, bits, "", readings))
            continue
        parameter, start, end = extent
        if path[2:]:
            start, end = start + path[2], min(start + path[2] + 1, end)
        past_pointer = path[3] if path[3:] else -1
        sources.append(
            Source(parameter, start, end, past_pointer, path[1], bits, path[0], readings)
        )
    return sources


def packed_sources(module: Module, spec: KernelSpec) -> bytes:
    return b"".join(_SOURCE.pack(*each[:-2]) for each in _sources(module, spec))


def _subject(module: Module, spec: KernelSpec, source: Source) -> str:
    if source.parameter >= 0:
        return parameter_subject(spec, source.parameter)
    if source.parameter == _UNTRACED:
        return kernel_text(spec)
    return f"symbol {module.get_global(str(source.root)).name!r}, for {kernel_text(spec)}"


def _making(reading: _Reading, given: _Given) -> str:
    """How to make what the kernel can read, from the array that `given` was made from."""
    if reading.result == "surface":
        return "cx.Surface(array)"
    arguments = ["array"]
    has_floats = given.dtype.kind == "f"
    if reading.result == given.result == "floats" and not has_floats:
        arguments.append("as_float=True")
    elif (reading.result == "floats") != has_floats:
        arguments = [f"cx.to_device(array, {'int32' if has_floats else 'float32'!r})"]
    if reading.kind != "array":
        arguments.insert(1, f"kind={reading.kind!r}")
    return f"cx.Texture({', '.join(arguments)})"


def _advice(reading: _Reading, given: _Given) -> str:
    if not reading.ranks:
        return (
            "cuda_ext makes none of that kind: make the layer or face the first axis of a plain "
            "3-D one, and the kernel's last coordinate"
        )
    advice = f"make it with {_making(reading, given)}"
    layers = reading.kind == "layered"
    ndim = given.rank + (given.kind == "layered")
    if reading.kind != "buffer" and (given.kind == "buffer" or ndim - layers not in reading.ranks):
        advice += f" from a {reading.ranks[-1] + layers}-D array, not counting an axis of channels="
    if (reading.result, given.result) == ("floats", "integers") and given.dtype.itemsize < 4:
        advice += ", or have the integers scaled with as_float=True"
    if (reading.kind, reading.result, 1) == ("buffer", given.result, ndim):
        return f"use tex1D<T>(texture, i + 0.5f), or {advice}"
    is_other_type = (reading.result == "surface") != (given.result == "surface")
    return advice if is_other_type else f"{advice}, or change the kernel"


def refuse(
    module: Module,
    spec: KernelSpec,
    index: int,
    texture: tuple[bool, int, str, int, bool, tuple[int, ...]],
) -> None:
    is_surface, kind_number, channel_kind, itemsize, gives_floats, sizes = texture
    kind = list(_KINDS)[kind_number]
    given = _Given(
        kind,
        "surface" if is_surface else "floats" if gives_floats else "integers",
        np.dtype(f"{channel_kind}{itemsize}"),
        sum(map(bool, sizes)) - (kind == "layered"),
    )
    source = _sources(module, spec)[index]
    # First comes the one that takes the least to satisfy.
    readings = sorted(
        source.readings,
        key=lambda each: (
            not each.ranks,
            each.kind != kind,
            given.rank not in each.ranks,
            each[:2],
        ),
    )
    uses = dict.fromkeys(
        each.function if each.result == "surface" else f"{each.function} of {each.result}"
        for each in readings
    )
    raise TypeError(
        f"{_subject(module, spec, source)}: got a {given}, and the kernel uses "
        f"{' or '.join(uses)}, which would give junk; {_advice(readings[0], given)}"
    )
