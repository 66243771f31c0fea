"""Links units with the driver's linker, or with nvJitLink where there is LTO-IR."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from cuda_ext import _core, _image
from cuda_ext._build import images, link_options, merging, prototypes
from cuda_ext._build.nvrtc import compile_error
from cuda_ext._build.program import Program
from cuda_ext._build.toolchain import find_device_runtime
from cuda_ext._build.unit import Unit, image_unit
from cuda_ext._core import CompileError, ImageError, NotSupportedError
from cuda_ext._schema import Description
from cuda_ext._specs import Target

_DEVICE_RUNTIME = "libcudadevrt.a"
_DEVICE_RUNTIME_CALL = r"_*cuda[A-Z]\w*"


def _members(target: Target, unit: Unit) -> Iterator[tuple[Description | None, bool]]:
    """For each source file in an input: its description, and whether it comes as LTO-IR too."""
    if unit.kind not in ("fatbin", "object", "archive"):
        yield unit.description, unit.kind == "ltoir"
        return
    entries = _image.entries(unit.data)
    if not entries:
        raise ImageError(f"{unit.name} holds no relocatable device code: build it with `nvcc -dc`")
    if unit.kind == "fatbin":
        yield unit.description, any(entry["kind"] == "ltoir" for entry in entries)
        return
    arch = images.device_arch(target)
    for member in sorted({entry["unit"] for entry in entries}):
        own = [entry for entry in entries if entry["unit"] == member]
        has_ltoir = any(entry["kind"] == "ltoir" for entry in own)
        chosen = _image.choose(unit.data, arch, True, member)
        if chosen is None and not has_ltoir:
            built = ", ".join(sorted({f"sm_{entry['arch']}" for entry in own}))
            raise ImageError(
                f"{unit.name} was built for {built}, but the device is sm_{arch}: build it with "
                f"-arch=sm_{arch}"
            )
        if chosen is None:
            yield None, True
        elif data := _image.extract(unit.data, chosen):
            yield images.describe(target, unit.name, data), has_ltoir


def _device_runtime_calls(descriptions: Sequence[Description]) -> list[str]:
    defined = {each["entry"] for d in descriptions for each in d["functions"] if each["defined"]}
    used = {name for description in descriptions for name in description["undefined"]}
    return sorted(name for name in used - defined if re.fullmatch(_DEVICE_RUNTIME_CALL, name))


def _device_runtime(target: Target) -> Unit:
    with open(find_device_runtime(target.driver_version), "rb") as file:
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


def _link_with_driver(
    target: Target, units: Sequence[Unit], options: dict[int, int]
) -> tuple[bytes, str]:
    kinds = {"archive": "library", "fatbin": "fatbin" if target.runs_machine_code else "ptx"}
    inputs = [
        (kinds.get(unit.kind, unit.kind), ascii(unit.name)[1:-1], images.code_for(target, unit))
        for unit in units
    ]
    return _core._link(inputs, options)


def _link(
    target: Target, units: Sequence[Unit], options: Sequence[str], lto: bool
) -> tuple[bytes, str]:
    driver_options = link_options.for_driver(options)
    if not target.runs_machine_code or (driver_options is not None and not lto):
        return _link_with_driver(target, units, driver_options or {})
    from cuda_ext._build import jitlink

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
    target: Target, name: str, inputs: list[Unit], options: Sequence[str], lto: bool
) -> tuple[bytes, str]:
    """Adds the device runtime to `inputs` if only the linker can tell that they call it."""
    try:
        image, log = _link(target, inputs, options, lto)
    except CompileError as error:
        log = error.log or str(error)
        calls_runtime = re.search(rf"'{_DEVICE_RUNTIME_CALL}'", log)
        if not lto or not calls_runtime or any(map(_is_device_runtime, inputs)):
            raise _refusal(name, log) from None
        inputs.append(_device_runtime(target))
        return _link_checked(target, name, inputs, options, lto)
    if prototypes.LINKER_COMPLAINT in log:
        raise _refusal(name, log)
    return image, log.strip()


def link_units(target: Target, units: Sequence[Unit], options: Sequence[str]) -> Program:
    name = " + ".join(unit.name for unit in units)
    try:
        members = [(unit, *member) for unit in units for member in _members(target, unit)]
    except ValueError as error:
        raise ImageError(f"an input of {name} is damaged: {error}") from None
    # A library's members are taken only on need, so what the other inputs say has the last word.
    certain = [(unit.name, each) for unit, each, _ in members if each and unit.kind != "archive"]
    descriptions = [each for unit, each, _ in members if each and unit.kind == "archive"]
    descriptions += [each for _, each in certain]
    if mismatches := prototypes.mismatches(certain):
        raise _refusal(name, "\n".join(mismatches))
    inputs = list(units)
    if runtime_calls := _device_runtime_calls(descriptions):
        if not target.runs_machine_code:
            raise NotSupportedError(
                f"{name} needs the device runtime (cudadevrt) for {runtime_calls[0]}: the CPU "
                "device has no dynamic parallelism"
            )
        if not any(map(_is_device_runtime, inputs)):
            inputs.append(_device_runtime(target))
    lto = any(
        has_ltoir and (link_options.LTO in options or not description or unit.kind == "ltoir")
        for unit, description, has_ltoir in members
    )
    image, log = _link_checked(target, name, inputs, options, lto)
    if target.runs_machine_code:
        description = images.describe(target, name, image)
        for runtime in filter(_is_device_runtime, inputs):
            _hide(description, (member for member, _ in _members(target, runtime)))
        merging.adopt_types(description, descriptions)
    else:
        description = merging.combine(descriptions)
    return Program(target, units, image, description, list(options), log)
