"""The device code in objects, libraries and executables: one fatbin for each source file."""

from __future__ import annotations

import itertools
import operator
import re
from typing import NamedTuple

from cuda_ext import _image
from cuda_ext._compile import images
from cuda_ext._compile.architectures import device_arch
from cuda_ext._compile.unit import Unit
from cuda_ext._core import CudaError, ImageError, NotSupportedError, _warn
from cuda_ext._schema import Entry
from cuda_ext._specs import Target

_LINKER_SIGNATURE = re.compile(rb"\0(?:nvlink|\.nv\.rel\.action)\0")


class Fatbin(NamedTuple):
    data: bytes
    entries: list[Entry]

    @property
    def for_linker(self) -> bool:
        return self.entries[0]["for_linker"]

    def holds(self, kind: str) -> bool:
        return any(each["kind"] == kind for each in self.entries)


def fatbins(data: bytes) -> list[Fatbin]:
    found = []
    for _, group in itertools.groupby(_image.entries(data), operator.itemgetter("unit")):
        entries = list(group)
        start = entries[0]["unit_offset"]
        found.append(Fatbin(data[start : start + entries[0]["unit_size"]], entries))
    return found


def built_for_others(target: Target, name: str, fatbin: Fatbin) -> CudaError:
    built = ", ".join(sorted({f"sm_{entry['arch']}" for entry in fatbin.entries}))
    arch = device_arch(target)
    if not target.runs_machine_code:
        return NotSupportedError(
            f"{name} holds only a cubin or LTO-IR, for {built}, and the CPU device takes PTX: "
            f"build it with -arch=sm_{arch}, which keeps the PTX too"
        )
    return ImageError(
        f"{name} was built for {built}, but the device is sm_{arch}: build it with -arch=sm_{arch}"
    )


def _runs(target: Target, fatbin: Fatbin) -> bool:
    arch = device_arch(target) if target.runs_machine_code else 0
    chosen = _image.choose(fatbin.data, arch, target.runs_machine_code)
    return chosen is not None or (fatbin.holds("ltoir") and target.runs_machine_code)


def is_empty(fatbin: Fatbin) -> bool:
    """As what nvcc adds to every program, with machine code alone."""
    if _image.choose(fatbin.data, 0, True) is None:
        return False
    description = _image.describe(fatbin.data)
    return (
        description["readable"]
        and not description["kernels"]
        and all(each["internal"] for each in description["variables"])
    )


def _is_linker_output(fatbin: Fatbin) -> bool:
    """nvlink signs what it makes, and leaves no PTX."""
    if fatbin.for_linker or fatbin.holds("ptx"):
        return False
    chosen = _image.choose(fatbin.data, 0, True)
    code = None if chosen is None else _image.extract(fatbin.data, chosen)
    return _LINKER_SIGNATURE.search(code or b"") is not None


def _usable(target: Target, name: str, every: list[Fatbin]) -> list[Fatbin]:
    if any(each.for_linker for each in every):
        # A linked program holds its relocatable code twice, and only the original has PTX and
        # keeps the kernels that the program does not launch.
        every = [each for each in every if not _is_linker_output(each)]
    usable: list[Fatbin] = []
    others: list[Fatbin] = []
    for each in every:
        if _runs(target, each):
            usable.append(each)
        elif not is_empty(each):
            others.append(each)
    if others and all(map(is_empty, usable)):
        raise built_for_others(target, name, others[0])
    if others:
        _warn(
            f"{name} lacks the kernels of {len(others)} of its source files: "
            f"{built_for_others(target, 'one', others[0])}",
            RuntimeWarning,
        )
    return usable


def source_files(target: Target, unit: Unit) -> list[Unit]:
    """A unit for each of them that runs on the device. Relocatable code is marked so."""
    try:
        every = fatbins(unit.data)
        usable = _usable(target, unit.name, every)
    except ValueError as error:
        raise ImageError(f"{unit.name} cannot be loaded: {error}") from None
    if not usable:
        raise ImageError(
            f"{unit.name} holds no device code: nvcc puts that in what it builds from .cu files"
        )
    units = []
    for fatbin in usable:
        units.append(images.read_unit(target, unit.name, fatbin.data))
        if description := units[-1].description:
            if not description["readable"]:
                raise images.needs_decompressor(unit.name)
            description["relocatable"] |= fatbin.for_linker
    return units
