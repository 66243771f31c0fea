"""One source file's worth of device code, and the form in which it is stored."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypedDict

from cuda_ext._schema import Description, ImageKind

Compiler = Literal["nvrtc", "nvcc"]


class Recipe(TypedDict):
    """All that it takes to compile a source again, on any machine."""

    compiler: Compiler
    name: str
    path: str  # of the source's file, or ""
    prelude: str  # for nvcc; NVRTC's is part of `source`
    source: str
    headers: dict[str, str]  # NVRTC's by the names that `source` was given; nvcc's by their paths
    options: list[str]
    instantiate: list[str]
    arch: str
    relocatable: bool
    complete: bool  # false if NVRTC looked for headers by itself, in `include_dirs`
    include_dirs: list[str]
    # A digest of the stamps of CUDA's headers, if NVRTC has so much to parse that it pays to
    # precompile them; else "".
    heavy: str


class Unit(NamedTuple):
    name: str
    kind: ImageKind
    description: Description | None  # None for LTO-IR from elsewhere, objects and libraries
    aliases: dict[str, str]  # from each item of `instantiate` to its entry
    log: str
    warning: str  # why it has no types though it came from source
    compiler: Compiler | None
    data: bytes
    ptx: bytes  # the same code for other devices, where `data` is not PTX itself
    recipe: bytes  # as JSON; empty unless it came from source
    original: Unit | None = None  # what a debug build stands in for. It is never stored.


class Part(NamedTuple):
    """One of the images that the driver is given for a module."""

    image: bytes
    description: Description
    log: str = ""


CONTAINERS = ("fatbin", "object", "archive")  # the kinds that hold fatbins
PARTS = 4
_PLAIN_FIELDS = 7


def to_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def to_parts(unit: Unit) -> list[bytes]:
    return [to_json(unit[:_PLAIN_FIELDS]), unit.data, unit.ptx, unit.recipe]


def from_parts(parts: Sequence[bytes]) -> Unit:
    return Unit._make([*json.loads(parts[0]), *parts[1:], None])


def originals(units: Sequence[Unit]) -> list[Unit]:
    """As the user had them built."""
    return [unit.original or unit for unit in units]


def image_unit(name: str, kind: ImageKind, data: bytes, description: Description | None) -> Unit:
    return Unit(name, kind, description, {}, "", "", None, data, b"", b"")


def recipes_of(units: Iterable[Unit]) -> list[Recipe]:
    """Of those that were compiled from source."""
    return [json.loads(unit.recipe) for unit in units if unit.recipe]
