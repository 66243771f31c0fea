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
_RESULTS = ("floats", "integers", "surface")  # as the READS_ constants of csrc/runtime/runtime.h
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
    ranks: range  # of the arrays that it can read; empty if cuda_ext makes none of its kind

    @property
    def bits(self) -> int:
        return sum(1 << (3 * _RESULTS.index(self.result) + rank - 1) for rank in self.ranks)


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
    rank = int(geometry[0]) if geometry in ("1d", "2d", "3d") else 0
    # Coordinates that stay in the first row do not need their axes.
    ranks = range(min(fetch["varying_axes"], rank), rank + 1) if rank else range(0)
    if opcode.startswith("su"):
        return _Reading(f"surf{name}{'read' if opcode == 'suld' else 'write'}", "surface", ranks)
    result_type, coordinate_type = ["", "", *modifiers][-2:]
    result = "floats" if result_type.startswith("f") else "integers"
    if rank == 1 and coordinate_type == "s32":
        return _Reading("tex1Dfetch", result, range(0))
    return _Reading(f"tex{name}{'gather' * (opcode == 'tld4')}", result, ranks)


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


def _advice(reading: _Reading, is_surface: bool, dtype: np.dtype[np.generic], rank: int) -> str:
    if reading.function == "tex1Dfetch":
        return (
            "that needs linear memory, and a Texture is over a CUDA array: use "
            "tex1D<T>(texture, i + 0.5f), or pass a buffer for a pointer"
        )
    if not reading.ranks:
        return (
            "cuda_ext makes only plain 1-D to 3-D ones: make the layer or face the first axis of "
            "the array, and the kernel's last coordinate"
        )
    needs_surface = reading.result == "surface"
    array = "array"
    if not needs_surface and (reading.result == "floats") != (dtype.kind == "f"):
        wanted = "float32" if reading.result == "floats" else "int32"
        array = f"cx.to_device(array, {wanted!r})"
    advice = f"make it with cx.{'Surface' if needs_surface else 'Texture'}({array})"
    if rank not in reading.ranks:
        advice += f" from a {reading.ranks[-1]}-D array, not counting an axis of channels="
    return advice if is_surface != needs_surface else f"{advice}, or change the kernel"


def refuse(
    module: Module, spec: KernelSpec, index: int, texture: tuple[bool, str, int, tuple[int, ...]]
) -> None:
    is_surface, kind, itemsize, sizes = texture
    source = _sources(module, spec)[index]
    dtype, rank = np.dtype(f"{kind}{itemsize}"), sum(map(bool, sizes))
    # First comes the one that takes the least to satisfy.
    readings = sorted(
        source.readings, key=lambda each: (not each.ranks, rank not in each.ranks, each[:2])
    )
    uses = dict.fromkeys(
        each.function if each.result == "surface" else f"{each.function} of {each.result}"
        for each in readings
    )
    raise TypeError(
        f"{_subject(module, spec, source)}: got a {rank}-D "
        f"{'Surface' if is_surface else 'Texture'} of {dtype}, and the kernel uses "
        f"{' or '.join(uses)}, which would give junk; "
        f"{_advice(readings[0], is_surface, dtype, rank)}"
    )
