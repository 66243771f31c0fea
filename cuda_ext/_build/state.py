"""A program as plain data for a pickle, and its units made fit for the device that receives it."""

from __future__ import annotations

import json
from collections.abc import Sequence

from cuda_ext._build import images
from cuda_ext._build.unit import PARTS, Unit, from_parts, to_json, to_parts
from cuda_ext._core import ImageError
from cuda_ext._specs import Target

_VERSION = 1

# The version; the link options as JSON; then the parts of each unit.
State = tuple[int | bytes, ...]


def dump(units: Sequence[Unit], link_options: Sequence[str] | None) -> State:
    return (_VERSION, to_json(link_options), *(part for unit in units for part in to_parts(unit)))


def check(state: object) -> tuple[bytes, ...]:
    """All of the state but its version."""
    if not isinstance(state, tuple) or not state or not isinstance(state[0], int):
        raise ImageError("this is not the state of a pickled module")
    if state[0] != _VERSION:
        raise ImageError(
            f"this module was pickled in format {state[0]}, and this cuda_ext reads format "
            f"{_VERSION}: install the same version of cuda_ext on both sides"
        )
    parts = state[1:]
    if len(parts) <= 1 or len(parts) % PARTS != 1 or not all(type(each) is bytes for each in parts):
        raise ImageError("the pickled module is damaged")
    return parts


def load(target: Target, parts: tuple[bytes, ...]) -> tuple[list[Unit], list[str] | None]:
    try:
        link_options = json.loads(parts[0])
        units = [from_parts(parts[at : at + PARTS]) for at in range(1, len(parts), PARTS)]
    except (ValueError, TypeError) as error:
        raise ImageError(f"the pickled module is damaged: {error}") from None
    return [_fit(target, unit) for unit in units], link_options


def _fit(target: Target, unit: Unit) -> Unit:
    """The machine code if the device runs it, else the PTX, else a new build of the source."""
    if not unit.recipe:
        return images.read_unit(target, unit.name, unit.data)
    ptx = unit.ptx or unit.data
    description = images.describe(target, unit.name, ptx)
    if images.knows_version(target, description):
        if unit.kind == "cubin" and images.runs_cubin(target, description):
            images.describe(target, unit.name, unit.data)  # the driver would read past a cut
            return unit
        if images.runs_ptx(target, description):
            keep_lto = unit.kind == "ltoir" and target.runs_machine_code
            return unit if keep_lto else unit._replace(kind="ptx", data=ptx, ptx=b"")
    recipe = json.loads(unit.recipe)
    if not recipe["complete"]:
        raise ImageError(
            f"{unit.name} was compiled for sm_{recipe['arch']}, which this device cannot run, and "
            "its headers are not all in the pickle: compile it on this machine"
        )
    from cuda_ext._build.compiling import rebuild

    return rebuild(target, recipe)
