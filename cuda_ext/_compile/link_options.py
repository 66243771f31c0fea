"""Sorts the options of `link` between the linkers and the compiler."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from cuda_ext._compile.request import Request
from cuda_ext._compile.unit import Unit

LTO = "-lto"
_SYNONYMS = {
    "-dlto": LTO,
    "--dlink-time-opt": LTO,
    "-G": "-g",
    "--device-debug": "-g",
    "--generate-line-info": "-lineinfo",
    "--maxrregcount": "-maxrregcount",
}
# For the options that both take: NVRTC's spelling.
_FOR_COMPILER = {LTO: "-dlto", "-g": "-G", "-lineinfo": "-lineinfo"}
_FOR_BOTH = r"-(maxrregcount=\d+|Xptxas=.+)"
_ARITHMETIC = r"--?(ftz|prec-div|prec-sqrt|fmad?)=(0|1|true|false)"
_FOR_LINKER = (
    r"-(O[0-4]|time|verbose|optimize-unused-variables|"
    r"(kernels-used|variables-used|split-compile(-extended)?|jump-table-density)=.+)"
)
# CUjit_option values.
_MAX_REGISTERS, _OPTIMIZATION_LEVEL, _DEBUG_INFO, _VERBOSE, _LINE_INFO = 0, 7, 11, 12, 13


class Split(NamedTuple):
    linker: list[str]  # as nvJitLink spells them
    compiler: list[str]
    compiler_only: list[str]


def split(options: Sequence[str]) -> Split:
    result = Split([], [], [])
    for given in options:
        flag, equals, value = given.partition("=")
        option = _SYNONYMS.get(flag, flag) + equals + value
        if option in _FOR_COMPILER or re.fullmatch(_FOR_BOTH, option):
            result.linker.append(option)
            result.compiler.append(_FOR_COMPILER.get(option, option))
        elif match := re.fullmatch(_ARITHMETIC, option):
            setting, on = match[1].removesuffix("d"), match[2] in ("1", "true")
            result.linker.append(f"-{setting}={on:d}")
            result.compiler.append(f"-{setting.replace('fma', 'fmad')}={str(on).lower()}")
        elif re.fullmatch(_FOR_LINKER, option):
            result.linker.append(option)
        else:
            result.compiler.append(given)
            result.compiler_only.append(given)
    return result


def implied_by_compile(request: Request) -> list[str]:
    return split(request.options).linker + [LTO] * request.lto


def for_assembling(unit: Unit) -> list[str]:
    """Those of a source's options that act on its PTX."""
    options = split(json.loads(unit.recipe)["options"]).linker if unit.recipe else []
    return [each for each in options if not re.fullmatch(_ARITHMETIC, each)]


def for_driver(options: Sequence[str]) -> dict[int, int] | None:
    """The options for cuLink, or None if one of them needs nvJitLink."""
    switches = {"-g": _DEBUG_INFO, "-verbose": _VERBOSE, "-lineinfo": _LINE_INFO}
    values = {}
    for option in options:
        if option in switches:
            values[switches[option]] = 1
        elif option.startswith("-maxrregcount="):
            values[_MAX_REGISTERS] = min(int(option.partition("=")[2]), 255)
        elif option.startswith("-O"):
            values[_OPTIMIZATION_LEVEL] = int(option[2:])
        elif option != LTO and not re.fullmatch(_ARITHMETIC, option):  # these concern only LTO-IR
            return None
    return values


def for_nvjitlink(options: Sequence[str], lto: bool) -> list[str]:
    """Naming what is used drops all the rest: kernels vanish, and variables fold into the code."""
    kept = [option for option in options if option != LTO] + [LTO] * lto
    if any(each.startswith(("-kernels-used", "-variables-used", "-optimize-un")) for each in kept):
        kept.append("-variables-used=*")
        if not any(option.startswith("-kernels-used") for option in kept):
            kept.append("-kernels-used=*")
    return kept
