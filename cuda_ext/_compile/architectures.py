"""Chooses what to build for, from the device, the options, and what the compiler can do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cuda_ext import _image
from cuda_ext._specs import Target

_OLDEST_OF_CUDA_13 = 75


class Choice(NamedTuple):
    arch: str  # as in "90a"
    native: bool  # its machine code runs on the device


def device_arch(target: Target) -> int:
    major, minor = target.compute_capability
    return 10 * major + minor


def newest_cuda(target: Target) -> int:
    """The newest version of CUDA whose compilers serve the device and its driver."""
    too_old = device_arch(target) < _OLDEST_OF_CUDA_13
    return min(target.driver_version, 12090) if too_old else target.driver_version


def number(arch: str) -> int:
    return int(arch.rstrip("af"))


def choose(target: Target, supported: Sequence[int], named: Sequence[str]) -> Choice | None:
    """The newest named one that runs, else the device's. None if the compiler is too new for it."""
    device = device_arch(target)

    def is_native(arch: str) -> bool:
        return _image.is_native(number(arch), arch.lstrip("0123456789"), device)

    older = [arch for arch in named if number(arch) <= device]
    if named and not older:  # the CPU device may run it, and a GPU says why it does not
        return Choice(min(named, key=number), True)
    usable = [
        arch
        for arch in older
        if number(arch) in supported and (arch.isdecimal() or is_native(arch))
    ]
    usable = usable or [str(arch) for arch in supported if arch <= device]
    best = max(usable, key=lambda arch: (is_native(arch), number(arch), len(arch)), default=None)
    return Choice(best, is_native(best)) if best else None
