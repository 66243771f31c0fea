"""Links units with the driver's linker, or with nvJitLink where there is LTO-IR."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cuda_ext import _core, _image
from cuda_ext._compile import binaries, images, link_options, merging, prototypes
from cuda_ext._compile.architectures import device_arch, newest_cuda
from cuda_ext._compile.diagnostics import compile_error
from cuda_ext._compile.toolchain import find_device_runtime
from cuda_ext._compile.unit import CONTAINERS, Part, Unit, image_unit
from cuda_ext._core import CompileError, ImageError, NotSupportedError
from cuda_ext._schema import Description
from cuda_ext._specs import Target

_DEVICE_RUNTIME = "libcudadevrt.a"
_DEVICE_RUNTIME_CALL = r"_*cuda[A-Z]\w*"


class _Member(NamedTuple):
    """One source file's code in an input."""

    description: Description | None
    has_ltoir: bool
    is_newer: bool  # than the driver


def _member(target: Target, name: str, fatbin: binaries.Fatbin) -> _Member | None:
    arch, has_ltoir = device_arch(target), fatbin.holds("ltoir")
    chosen = _image.choose(fatbin.data, arch, True)
    if chosen is None and not has_ltoir:
        raise binaries.built_for_others(target, name, fatbin)
    if chosen is None:
        return _Member(None, True, False)
    code = _image.extract(fatbin.data, chosen)
    if not code:
        return None
    description = images.describe(target, name, code)
    newer = images.is_newer_than_driver(target, code, description)
    return _Member(description, has_ltoir, newer or fatbin.entries[chosen]["concatenated"])


def _members(target: Target, unit: Unit) -> Iterator[_Member]:
    if unit.kind not in CONTAINERS:
        # What we compiled is as new as the PTX that came with it.
        code, description = unit.ptx or unit.data, unit.description
        newer = description is not None and images.is_newer_than_driver(target, code, description)
        yield _Member(description, unit.kind == "ltoir", newer)
        return
    fatbins = binaries.fatbins(unit.data)
    if not fatbins:
        raise ImageError(f"{unit.name} holds no relocatable device code: build it with `nvcc -dc`")
    for member in filter(None, (_member(target, unit.name, each) for each in fatbins)):
        yield member._replace(description=unit.description or member.description)


def _as_ptx(target: Target, units: Sequence[Unit]) -> list[Unit]:
    """For the CPU device, which cannot take from a library only what is needed."""
    found = []
    for unit in units:
        if unit.kind == "archive":
            raise images.only_on_a_gpu(unit.name, images.NOUNS[unit.kind])
        found += [unit] if unit.description else binaries.source_files(target, unit)
    return [images.unwrapped(target, unit) for unit in found]


def _device_runtime_calls(descriptions: Sequence[Description]) -> list[str]:
    defined = {each["entry"] for d in descriptions for each in d["functions"] if each["defined"]}
    used = {name for description in descriptions for name in description["undefined"]}
    return sorted(name for name in used - defined if re.fullmatch(_DEVICE_RUNTIME_CALL, name))


def _device_runtime(target: Target) -> Unit:
    with open(find_device_runtime(newest_cuda(target)), "rb") as file:
        return image_unit(_DEVICE_RUNTIME, "archive", file.read(), None)


def _is_device_runtime(unit: Unit) -> bool:
    return unit.name.endswith(_DEVICE_RUNTIME)


def _hide(description: Description, library: Iterable[Description | None]) -> None:
    """Leaves out the kernels and variables that came from the device runtime."""
    theirs = {
        each["entry"]
        for member in filter(None, library)
        for records in (member["kernels"], member["variables"])
        for each in records
    }
    description["kernels"] = [k for k in description["kernels"] if k["entry"] not in theirs]
    description["variables"] = [v for v in description["variables"] if v["entry"] not in theirs]


def _link(
    target: Target, units: Sequence[Unit], options: Sequence[str], lto: bool, newer: bool
) -> tuple[bytes, str]:
    driver_options = link_options.for_driver(options)
    if not target.runs_machine_code or (driver_options is not None and not lto and not newer):
        kinds = {"archive": "library"}
        inputs = [
            (kinds.get(each.kind, each.kind), ascii(each.name)[1:-1], each.data) for each in units
        ]
        return _core._link(inputs, driver_options or {})
    from cuda_ext._compile import jitlink

    return jitlink.link(target, units, link_options.for_nvjitlink(options, lto))


def _refusal(name: str, log: str) -> CompileError:
    advice = ""
    if re.search(r"Undefined|Unresolved|not defined", log, re.IGNORECASE):
        advice = (
            "Add the file that defines it, built with -dc or -rdc=true. Both sides must agree on "
            'extern "C" and on the types of the parameters.'
        )
    return compile_error(f"{name} does not link", log, advice)


def _link_checked(
    target: Target, name: str, inputs: list[Unit], options: Sequence[str], lto: bool, newer: bool
) -> tuple[bytes, str]:
    """Adds the device runtime to `inputs` if only the linker can tell that they call it."""
    try:
        image, log = _link(target, inputs, options, lto, newer)
    except CompileError as error:
        log = error.log or str(error)
        calls_runtime = re.search(rf"'{_DEVICE_RUNTIME_CALL}'", log)
        if not lto or not calls_runtime or any(map(_is_device_runtime, inputs)):
            raise _refusal(name, log) from None
        inputs.append(_device_runtime(target))
        return _link_checked(target, name, inputs, options, lto, newer)
    if prototypes.LINKER_COMPLAINT in log:
        raise _refusal(name, log)
    return image, log.strip()


def link_part(target: Target, units: Sequence[Unit], options: Sequence[str]) -> Part:
    name = " + ".join(dict.fromkeys(unit.name for unit in units))
    inputs = list(units) if target.runs_machine_code else _as_ptx(target, units)
    try:
        members = [(unit, member) for unit in inputs for member in _members(target, unit)]
    except ValueError as error:
        raise ImageError(f"an input of {name} is damaged: {error}") from None
    described = [(unit, each.description) for unit, each in members if each.description]
    # A library's members are taken only on need, so what the other inputs say has the last word.
    certain = [(unit.name, each) for unit, each in described if unit.kind != "archive"]
    descriptions = [each for unit, each in described if unit.kind == "archive"]
    descriptions += [each for _, each in certain]
    if mismatches := prototypes.mismatches(certain):
        raise _refusal(name, "\n".join(mismatches))
    runtime_members: list[_Member] = []
    if runtime_calls := _device_runtime_calls(descriptions):
        if not target.runs_machine_code:
            raise NotSupportedError(
                f"{name} needs the device runtime (cudadevrt) for {runtime_calls[0]}: the CPU "
                "device has no dynamic parallelism"
            )
        if not any(map(_is_device_runtime, inputs)):
            inputs.append(_device_runtime(target))
            runtime_members += _members(target, inputs[-1])
    lto = any(
        each.has_ltoir
        and (link_options.LTO in options or not each.description or unit.kind == "ltoir")
        for unit, each in members
    )
    newer = any(each.is_newer for each in (*runtime_members, *(each for _, each in members)))
    image, log = _link_checked(target, name, inputs, options, lto, newer)
    if not target.runs_machine_code:
        return Part(image, merging.combine(descriptions), log)
    description = images.describe(target, name, image)
    for runtime in filter(_is_device_runtime, inputs):
        library = runtime_members or _members(target, runtime)
        _hide(description, (each.description for each in library))
    merging.adopt_types(description, descriptions)
    return Part(image, description, log)
