"""Recognises and validates images that were built elsewhere."""

from __future__ import annotations

import re
from typing import Any

from cuda_ext import _image
from cuda_ext._compile import merging, text
from cuda_ext._compile.architectures import device_arch
from cuda_ext._compile.unit import Unit, image_unit
from cuda_ext._core import ImageError, NotSupportedError
from cuda_ext._schema import Description, ImageKind
from cuda_ext._specs import Target

NOUNS: dict[ImageKind, str] = {
    "cubin": "a cubin",
    "fatbin": "a fatbin",
    "object": "an object file, a shared library or an executable",
    "archive": "a static library",
    "ltoir": "LTO-IR",
}
_CUDA_AHEAD_OF_PTX = 4  # CUDA 12 brought PTX 8, and CUDA 13 PTX 9
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d+)\.(\d+)")


def as_bytes(image: Any) -> bytes | None:
    """A copy that nothing can change between validating and loading; None if not bytes-like."""
    if isinstance(image, str):
        return image.encode("utf-8", "replace")
    if type(image) is bytes:
        return image
    try:
        with memoryview(image) as view:
            return view.tobytes()
    except TypeError:
        return None


def recognise(data: bytes) -> tuple[ImageKind, bytes]:
    """The kind of the data, with PTX in the form that the driver takes: ASCII and Unix lines."""
    kind = _image.kind(data)
    if kind not in ("ptx", "unknown"):
        return kind, data
    decoded = text.decode(data)
    if decoded is None:
        return kind, data
    plain = decoded.replace("\xa0", " ").encode("ascii", "replace")
    return ("ptx", plain) if _image.kind(plain) == "ptx" else ("unknown", data)


def describe(target: Target, name: str, data: bytes) -> Description:
    try:
        return _image.describe(data, device_arch(target), target.runs_machine_code)
    except ValueError as error:
        raise ImageError(f"{name} cannot be loaded: {error}") from None


def knows_version(target: Target, ptx: Description) -> bool:
    """Whether the driver is of the major version that the PTX needs; it checks the minor itself."""
    return ptx["ptx_version"] // 10 + _CUDA_AHEAD_OF_PTX <= target.driver_version // 1000


def _newest_ptx(driver_version: int) -> int:
    major, minor = divmod(driver_version // 10, 100)
    return 10 * (major - _CUDA_AHEAD_OF_PTX) + minor - (major == 12 and minor > 5)  # 12.6 had none


def is_newer_than_driver(target: Target, code: bytes, description: Description) -> bool:
    """Of a later minor version. The driver runs such a cubin, but compiles and links nothing."""
    if not target.runs_machine_code:
        return False
    if description["ptx_version"]:
        return description["ptx_version"] > _newest_ptx(target.driver_version)
    release = _RELEASE.search(code)
    return bool(release and 1000 * int(release[1]) + 10 * int(release[2]) > target.driver_version)


def runs_ptx(target: Target, ptx: Description) -> bool:
    if ptx["arch_suffix"]:
        return runs_cubin(target, ptx)
    return ptx["arch"] <= device_arch(target)


def runs_cubin(target: Target, cubin: Description) -> bool:
    is_native = _image.is_native(cubin["arch"], cubin["arch_suffix"], device_arch(target))
    return target.runs_machine_code and is_native


def only_on_a_gpu(name: str, what: str) -> NotSupportedError:
    return NotSupportedError(
        f"{name} is {what}, which the CPU device cannot run: it takes PTX (from `nvcc -ptx`) and "
        "CUDA C++ source"
    )


def _describe_fatbin(target: Target, name: str, data: bytes) -> Description | None:
    """None if it holds only LTO-IR."""
    entries = _image.entries(data)
    chosen = _image.choose(data, device_arch(target), target.runs_machine_code)
    if chosen is None and not target.runs_machine_code:
        chosen = _image.choose(data, 0, False)  # the CPU device goes by instructions, not targets
        if chosen is None:
            raise only_on_a_gpu(name, "a fatbin with no PTX, only a cubin or LTO-IR")
        return _image.describe(data, 0, False)
    if chosen is None and any(entry["kind"] == "ltoir" for entry in entries):
        return None
    description = describe(target, name, data)
    untyped = any(kernel["origin"] == "none" for kernel in description["kernels"])
    if untyped and description["kind"] == "cubin" and _image.choose(data, 0, False) is not None:
        # PTX at least tells integers from floating point.
        merging.adopt_types(description, [_image.describe(data, 0, False)])
    return description


def is_one_fatbin(data: bytes) -> bool:
    """And not those of several source files in a row."""
    return _image.kind(data) == "fatbin" and not any(each["unit"] for each in _image.entries(data))


def read_unit(target: Target, name: str, data: bytes) -> Unit:
    """Validates an image of any kind that can be loaded or linked on the device."""
    kind, data = recognise(data)
    description = None
    if kind == "unknown":
        raise _not_an_image(name, data)
    try:
        if kind in ("ptx", "cubin"):
            description = describe(target, name, data)
        elif is_one_fatbin(data):
            description = _describe_fatbin(target, name, data)
        elif kind != "ltoir":
            _image.entries(data)
    except ValueError as error:
        raise ImageError(f"{name} cannot be loaded: {error}") from None
    if kind in ("cubin", "ltoir") and not target.runs_machine_code:
        raise only_on_a_gpu(name, NOUNS[kind])
    if description and not knows_version(target, description):
        version = "{}.{}".format(*divmod(description["ptx_version"], 10))
        raise ImageError(
            f"{name} is PTX {version}, which is newer than this driver (CUDA "
            f"{target.driver_version // 1000}): use an older toolkit, or update the driver"
        )
    if description and kind == "cubin" and not runs_cubin(target, description):
        raise ImageError(
            f"{name} is a cubin for sm_{description['arch']}{description['arch_suffix']}, but the "
            f"device is sm_{device_arch(target)}: build it with -arch=sm_{device_arch(target)}"
        )
    return image_unit(name, kind, data, description)


def _not_an_image(name: str, data: bytes) -> ImageError:
    decoded = text.decode(data[: 1 << 16]) or ""
    advice = ""
    if not data:
        advice = ": it is empty"
    elif "__global__" in decoded or "__device__" in decoded or "__constant__" in decoded:
        advice = ": it looks like CUDA C++, which compile() takes"
    elif decoded and len(decoded) < 4096 and "\n" not in decoded:
        advice = f": if {decoded!r} is a path, use Module.from_file"
    return ImageError(f"{name} is not PTX, a cubin or a fatbin{advice}")


def unwrapped(target: Target, unit: Unit) -> Unit:
    """A fatbin's entry in its place, where the driver could not take it from the fatbin."""
    description = unit.description
    if unit.kind != "fatbin" or not description:
        return unit
    too_new = description["kind"] == "ptx" and is_newer_than_driver(target, b"", description)
    concatenated = any(each["concatenated"] for each in _image.entries(unit.data))
    if target.runs_machine_code and not too_new and not concatenated:
        return unit
    try:
        code = _image.extract(unit.data, description["entry"] or 0)
    except ValueError as error:
        raise ImageError(f"{unit.name} cannot be loaded: {error}") from None
    if code is None:
        raise needs_decompressor(unit.name)
    return unit._replace(kind=description["kind"], data=code)


def needs_decompressor(name: str) -> NotSupportedError:
    return NotSupportedError(
        f"the code in {name} is compressed: install libzstd and liblz4, or build it with "
        "`nvcc --no-compress`"
    )
