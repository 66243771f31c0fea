"""Reads the PTX that a compiler has just made."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from cuda_ext import _image
from cuda_ext._compile import diagnostics, text
from cuda_ext._compile.unit import Recipe
from cuda_ext._core import ImageError
from cuda_ext._schema import Description, Statement
from cuda_ext._specs import Target

DEBUG_OPTIONS = {"-G", "--device-debug"}
_LINE_OPTIONS = {*DEBUG_OPTIONS, "-lineinfo", "--generate-line-info"}
_Result = TypeVar("_Result")


def line_option(target: Target, recipe: Recipe) -> list[str]:
    """On the CPU device, a fault names its line."""
    wanted = not target.runs_machine_code and _LINE_OPTIONS.isdisjoint(recipe["options"])
    return ["-lineinfo"] * wanted


def without_folder(ptx: bytes, folder: str, name: str) -> bytes:
    """A compiler takes the name of the source for a path in its working directory."""
    head, directive, files = ptx.partition(b"\n\t.file\t")
    prefix = text.encode(f'"{folder.rstrip("/")}/{name}')
    return head + directive + files.replace(prefix, text.encode(f'"{name}'))


def _read(reader: Callable[[bytes], _Result], ptx: bytes, recipe: Recipe) -> _Result:
    try:
        return reader(ptx)
    except ValueError as error:
        raise ImageError(f"the PTX compiled from {recipe['name']} is not valid: {error}") from None


def outline(ptx: bytes, recipe: Recipe) -> list[Statement]:
    return _read(_image.outline, ptx, recipe)


def describe(ptx: bytes, recipe: Recipe) -> Description:
    description = _read(_image.describe, ptx, recipe)
    if description["undefined"] and not recipe["relocatable"]:
        names = ", ".join(map(_image.demangle, description["undefined"]))
        raise diagnostics.compile_error(
            f"{recipe['name']} does not compile",
            f"{recipe['name']}: error: used but not defined: {names}",
            "Define each, or give the file that does in `link`.",
        )
    description["relocatable"] = recipe["relocatable"]
    return description
