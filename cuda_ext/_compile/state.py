"""A program as plain data for a pickle, and its units made fit for the device that receives it."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence

from cuda_ext._compile import cached, images
from cuda_ext._compile.unit import PARTS, Recipe, Unit, from_parts, originals, to_json, to_parts
from cuda_ext._core import ImageError, NotSupportedError
from cuda_ext._specs import Target

_VERSION = 3

# The version; the link options as JSON; then the parts of each unit.
State = tuple[int | bytes, ...]


def dump(units: Sequence[Unit], link_options: Sequence[str] | None) -> State:
    parts = (part for unit in originals(units) for part in to_parts(unit))
    return (_VERSION, to_json(link_options), *parts)


def _unit_from_format_1(fields: bytes, data: bytes, ptx: bytes, recipe: bytes) -> list[bytes]:
    """It knew only NVRTC, and not which kernels are static."""
    name, kind, description, *rest = json.loads(fields)
    for kernel in description["kernels"] if description else ():
        kernel["static"] = False
    if recipe:
        added = {"compiler": "nvrtc", "path": "", "prelude": "", "heavy": ""}
        recipe = to_json({**added, **json.loads(recipe)})
    return [
        to_json([name, kind, description, *rest, "nvrtc" if recipe else None]),
        data,
        ptx,
        recipe,
    ]


def _unit_from_format_2(fields: bytes, *others: bytes) -> list[bytes]:
    """It knew neither where bit-fields start nor the types of functions, and it misplaced what
    follows a long double."""
    name, kind, description, *rest = json.loads(fields)
    for node in description["types"] if description else ():
        for member in node["members"]:
            member["shift"] = None if member["bits"] else 0
        if node["name"] == "<function>":
            node["kind"] = "function"
        elif node["kind"] == "float" and node["size"] == 16:
            node["kind"] = "incomplete"
    return [to_json([name, kind, description, *rest]), *others]


def _upgraded(version: int, parts: tuple[bytes, ...]) -> tuple[bytes, ...]:
    units: list[Sequence[bytes]] = [parts[at : at + PARTS] for at in range(1, len(parts), PARTS)]
    try:
        if version == 1:
            units = [_unit_from_format_1(*unit) for unit in units]
        units = [_unit_from_format_2(*unit) for unit in units]
    except (ValueError, TypeError, KeyError) as error:
        raise ImageError(f"the pickled module is damaged: {error}") from None
    return (parts[0], *(part for unit in units for part in unit))


def check(state: object) -> tuple[bytes, ...]:
    """All of the state but its version, in today's format."""
    if not isinstance(state, tuple) or not state or not isinstance(state[0], int):
        raise ImageError("this is not the state of a pickled module")
    if state[0] not in range(1, _VERSION + 1):
        raise ImageError(
            f"this module was pickled in format {state[0]}, and this cuda_ext reads formats up to "
            f"{_VERSION}: upgrade cuda_ext"
        )
    parts = state[1:]
    if len(parts) <= 1 or len(parts) % PARTS != 1 or not all(type(each) is bytes for each in parts):
        raise ImageError("the pickled module is damaged")
    return parts if state[0] == _VERSION else _upgraded(state[0], parts)


def load(target: Target, parts: tuple[bytes, ...]) -> tuple[list[Unit], list[str] | None]:
    try:
        link_options = json.loads(parts[0])
        units = [from_parts(parts[at : at + PARTS]) for at in range(1, len(parts), PARTS)]
    except (ValueError, TypeError) as error:
        raise ImageError(f"the pickled module is damaged: {error}") from None
    return [_fit(target, unit) for unit in units], link_options


def _as_built(target: Target, unit: Unit) -> tuple[Unit | None, bool]:
    """Its machine code if the device runs that, else its PTX; and whether the driver is too old
    to compile or link that."""
    ptx = unit.ptx or unit.data
    description = images.describe(target, unit.name, ptx)
    newer = images.is_newer_than_driver(target, ptx, description)
    if not images.knows_version(target, description):
        return None, True
    if unit.kind == "cubin":
        cubin = images.describe(target, unit.name, unit.data)  # the driver would read past a cut
        if images.runs_cubin(target, cubin):
            return unit, newer and cubin["relocatable"]
    if not images.runs_ptx(target, description):
        return None, newer
    keep_lto = unit.kind == "ltoir" and target.runs_machine_code
    return unit if keep_lto else unit._replace(kind="ptx", data=ptx, ptx=b""), newer


def _fit(target: Target, unit: Unit) -> Unit:
    """As it was built if the driver takes that, else a new build of the source."""
    if not unit.recipe:
        return images.read_unit(target, unit.name, unit.data)
    built, newer = _as_built(target, unit)
    if built and not newer:
        return built
    recipe: Recipe = json.loads(unit.recipe)
    if built:
        # This machine's nvJitLink may be too old as well, but its own compiler cannot be.
        with contextlib.suppress(NotSupportedError):
            return cached.compile_recipe(target, recipe) if recipe["complete"] else built
        return built
    if not recipe["complete"]:
        raise ImageError(
            f"{unit.name} was compiled for sm_{recipe['arch']}, which this device cannot run, and "
            "its headers are not all in the pickle: compile it on this machine"
        )
    return cached.compile_recipe(target, {**recipe, "arch": ""})
