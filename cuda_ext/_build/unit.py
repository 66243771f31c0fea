"""One source file's worth of device code, and the form in which it is stored."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from cuda_ext._schema import Description, ImageKind


class Recipe(TypedDict):
    """All that it takes to compile a source again, on any machine."""

    name: str
    source: str
    headers: dict[str, str]
    options: list[str]
    instantiate: list[str]
    arch: str
    relocatable: bool
    complete: bool  # false if NVRTC looked for headers by itself, in `include_dirs`
    include_dirs: list[str]


class Unit(NamedTuple):
    name: str
    kind: ImageKind
    description: Description | None  # None for LTO-IR from elsewhere, objects and libraries
    aliases: dict[str, str]  # from each item of `instantiate` to its entry
    log: str
    warning: str  # why it has no types though it came from source
    data: bytes
    ptx: bytes  # the same code for other devices, where `data` is not PTX itself
    recipe: bytes  # as JSON; empty unless it came from source


PARTS = 4
_PLAIN_FIELDS = 6


def to_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def to_parts(unit: Unit) -> list[bytes]:
    return [to_json(unit[:_PLAIN_FIELDS]), unit.data, unit.ptx, unit.recipe]


def from_parts(parts: Sequence[bytes]) -> Unit:
    return Unit._make([*json.loads(parts[0]), *parts[1:]])


def image_unit(name: str, kind: ImageKind, data: bytes, description: Description | None) -> Unit:
    return Unit(name, kind, description, {}, "", "", data, b"", b"")
