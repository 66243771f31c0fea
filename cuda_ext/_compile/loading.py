"""From units to the images that the driver is given, linked or assembled where that is needed."""

from __future__ import annotations

from collections.abc import Sequence

from cuda_ext import _image
from cuda_ext._compile import images
from cuda_ext._compile.unit import Part, Unit
from cuda_ext._core import CompileError, ImageError, NotSupportedError
from cuda_ext._schema import Description
from cuda_ext._specs import Target


def _assembled(target: Target, unit: Unit, description: Description) -> bytes:
    from cuda_ext._compile import jitlink, link_options

    version = "{}.{}".format(*divmod(description["ptx_version"], 10))
    try:
        return jitlink.link(target, [unit], link_options.for_assembling(unit))[0]
    except (CompileError, NotSupportedError) as error:
        raise ImageError(
            f"{unit.name} is PTX {version}, which is newer than this driver, and nvJitLink could "
            "not take its place: install one that is as new as the compiler, or update the "
            f"driver.\n{getattr(error, 'log', '') or error}"
        ) from None


def whole_part(target: Target, unit: Unit) -> Part:
    description = unit.description
    if description is None or description["relocatable"]:
        what = images.NOUNS[unit.kind] + (" of relocatable code" if description else "")
        raise ImageError(f"{unit.name} is {what}, which must be linked first: pass it to link()")
    if description["undefined"]:
        missing = ", ".join(map(_image.demangle, description["undefined"]))
        raise ImageError(
            f"{unit.name} uses what it does not define ({missing}): pass it to link() with the "
            "files that do"
        )
    unit = images.unwrapped(target, unit)
    if unit.kind == "ptx" and images.is_newer_than_driver(target, unit.data, description):
        return Part(_assembled(target, unit, description), description)
    return Part(unit.data, description)


def _linked_part(target: Target, units: Sequence[Unit], options: Sequence[str]) -> Part:
    from cuda_ext._compile.linking import link_part

    return link_part(target, units, options)


def _without_repeats(parts: Sequence[Part]) -> list[Part]:
    """Each file that launches a template has its own copy of the instance. One will do."""
    seen: set[str] = set()
    for part in parts:
        kernels = [
            each
            for each in part.description["kernels"]
            if each["static"] or each["entry"] not in seen
        ]
        part.description["kernels"] = kernels
        seen.update(each["entry"] for each in kernels if not each["static"])
    return list(parts)


def _parts_of_binary(target: Target, binary: Unit) -> list[Part]:
    from cuda_ext._compile import binaries

    whole: list[Unit] = []
    relocatable: list[Unit] = []
    for unit in binaries.source_files(target, binary):
        (whole if unit.description and not unit.description["relocatable"] else relocatable).append(
            unit
        )
    parts = [whole_part(target, unit) for unit in whole]
    if relocatable:
        parts.append(_linked_part(target, relocatable, ()))
    used = [part for part in parts if part.description["kernels"] or part.description["variables"]]
    return _without_repeats(used or parts[:1])


def parts_of(
    target: Target, units: Sequence[Unit], link_options: Sequence[str] | None
) -> list[Part]:
    first = units[0]
    if link_options is not None:
        return [_linked_part(target, units, link_options)]
    if first.description is None and first.kind != "ltoir" and not images.is_one_fatbin(first.data):
        return _parts_of_binary(target, first)
    return [whole_part(target, first)]
