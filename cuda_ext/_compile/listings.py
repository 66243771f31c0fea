"""A module's generated code, for people to read or keep."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from cuda_ext import _image
from cuda_ext._compile import binaries, jitlink, link_options
from cuda_ext._compile.architectures import device_arch
from cuda_ext._compile.unit import CONTAINERS, Part, Unit
from cuda_ext._core import ImageError
from cuda_ext._schema import Fetch
from cuda_ext._specs import Target

_FETCH_OPCODES = (b"tex.", b"tld4.", b"suld.", b"sust.", b"sured.")


@contextlib.contextmanager
def _reading(unit: Unit) -> Iterator[None]:
    """Loading has read only the entries that the device needs, so the others may be damaged."""
    try:
        yield
    except ValueError as error:
        raise ImageError(f"{unit.name} cannot be read: {error}") from None


def _from_fatbin(data: bytes, arch: int, kind: str) -> bytes | None:
    chosen = _image.choose(data, arch, kind == "cubin")
    if chosen is None and kind == "ptx":
        chosen = _image.choose(data, 0, False)
    if chosen is None or _image.entries(data)[chosen]["kind"] != kind:
        return None
    return _image.extract(data, chosen)


def _codes(target: Target, unit: Unit, kind: str, every: bool = False) -> list[bytes]:
    """The PTX or the cubin of each source file in the unit that has one.

    Unless `every`, it must also have a kernel or a variable.
    """
    if unit.kind not in CONTAINERS:
        return [unit.data] if unit.kind == kind else [unit.ptx] * bool(kind == "ptx" and unit.ptx)
    fatbins = (each for each in binaries.fatbins(unit.data) if every or not binaries.is_empty(each))
    return list(
        filter(None, (_from_fatbin(each.data, device_arch(target), kind) for each in fatbins))
    )


def fetches(target: Target, units: Sequence[Unit], entry: str) -> list[Fetch]:
    """Empty also where the PTX cannot be read."""
    try:
        files = tuple(code for unit in units for code in _codes(target, unit, "ptx", every=True))
        has_any = any(opcode in each for each in files for opcode in _FETCH_OPCODES)
        return _image.fetches(files, entry) if has_any else []
    except ValueError:
        return []


def ptx(target: Target, units: Sequence[Unit]) -> str | None:
    """That of several source files comes one after the other."""
    codes = []
    for unit in units:
        with _reading(unit):
            codes += _codes(target, unit, "ptx")
    return b"\n".join(codes).decode("utf-8", "replace") if codes else None


def cubin(
    target: Target, units: Sequence[Unit], parts: Sequence[Part], options: Sequence[str] | None
) -> bytes | None:
    if len(parts) > 1:
        return None
    if _image.kind(parts[0].image) == "cubin":
        return parts[0].image
    if options is None and not units[0].recipe:
        with _reading(units[0]):
            cubins = _codes(target, units[0], "cubin")
            return next((each for each in cubins if not _image.describe(each)["relocatable"]), None)
    # The device took PTX, so the machine code is made only now.
    arch = max(
        device_arch(target), *(each.description["arch"] for each in units if each.description), 0
    )
    gpu = target._replace(compute_capability=divmod(arch, 10), runs_machine_code=True)
    if options is None:
        return jitlink.link(gpu, units, link_options.for_assembling(units[0]))[0]
    return jitlink.link(gpu, units, link_options.for_nvjitlink(options, lto=False))[0]
