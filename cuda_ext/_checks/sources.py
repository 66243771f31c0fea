"""The text behind the paths and numbers in a program's line information."""

from __future__ import annotations

import functools
import json
import linecache
import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cuda_ext._compile.directives import line_directive
from cuda_ext._compile.includes import NOWHERE, is_library
from cuda_ext._compile.text import decode
from cuda_ext._compile.toolchain import SHIMS

if TYPE_CHECKING:
    from cuda_ext._compile.program import Program
    from cuda_ext._compile.unit import Recipe

_LINE_DIRECTIVE = re.compile(
    r'[ \t]*#[ \t]*(?:line[ \t]+)?(\d{1,10})(?:[ \t]+"((?:[^"\\]|\\.)*)")?'
)
_REWRITTEN_HEADER = re.compile(rf'"{NOWHERE}/([^"\n]+)"')
_OURS = ("<built-in>", "<options>", "<instantiate>")
# Known by their names, since an image may come from a machine that had other toolkits.
_INSTALLED = re.compile(
    r"^/usr/(local/cuda|lib/)|/targets/\w+-linux/include/|/include/(c\+\+|cccl)/|/sysroot/usr/"
    r"|/__nv_nvrtc_builtin_header\.h$"
)
_TOOLKIT_MARKERS = ("cuda_runtime.h", "cub/version.cuh", "crt/host_defines.h")
_LAST_LINE = 1 << 20  # `#line` can name any number


class Line(NamedTuple):
    file: str
    number: int
    text: str


class _File(NamedTuple):
    name: str
    disk_path: str | None
    is_users: bool
    lines: dict[int, str]


def _key(path: str) -> str:
    """Compilers differ in how they spell a path, and nvcc cannot be given a double quote."""
    return os.path.normpath(path).replace('"', "'")


def _split(code: str) -> list[str]:
    """Unlike `splitlines`, a compiler does not end a line at a form feed."""
    return code.removesuffix("\n").split("\n")


def _directive(line: str) -> tuple[int, str | None] | None:
    match = _LINE_DIRECTIVE.match(line)
    return match and (int(match[1]), match[2] and re.sub(r"\\(.)", r"\1", match[2]))


@functools.lru_cache(maxsize=1024)
def _is_in_toolkit(folder: str) -> bool:
    parent = os.path.dirname(folder)
    if parent == folder:
        return False
    is_root = any(os.path.isfile(os.path.join(folder, each)) for each in _TOOLKIT_MARKERS)
    return is_root or _is_in_toolkit(parent)


def _is_installed(path: str) -> bool:
    return os.path.isabs(path) and (
        path.startswith((f"{SHIMS}/", f"{NOWHERE}/"))
        or is_library(path)
        or _INSTALLED.search(path) is not None
        or _is_in_toolkit(os.path.dirname(path))
    )


def _nvrtc_texts(recipe: Recipe) -> Iterator[tuple[str, str]]:
    """Undoes what `Snapshot` did, though an `#include` cannot get its own spelling back."""
    names, codes = {}, [recipe["source"].partition(line_directive(recipe["name"]))[2]]
    for key, header in recipe["headers"].items():
        first, _, code = header.partition("\n")
        if (directive := _directive(first)) and directive[1]:
            names[key] = directive[1]
            codes.append(code.removesuffix("\n"))

    def restored(match: re.Match[str]) -> str:
        name = names.get(match[0][1:-1])
        return f'"{name}"' if name else f"<{match[1]}>"

    for name, code in zip([recipe["name"], *names.values()], codes, strict=True):
        yield name, _REWRITTEN_HEADER.sub(restored, code)


def _nvcc_texts(recipe: Recipe) -> Iterator[tuple[str, str]]:
    yield recipe["name"], recipe["source"]
    for path, code in recipe["headers"].items():
        yield os.path.normpath(path).removeprefix(f"{NOWHERE}/"), code


def _read(path: str) -> list[str] | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            code = decode(file.read())
    except OSError:
        return None
    return None if code is None else _split(code)


def _cell(name: str) -> list[str] | None:
    """IPython keeps its cells in `linecache`, and they may hold Numba's kernels."""
    return _split("".join(linecache.getlines(name))) if name in linecache.cache else None


class Sources:
    """Every `path` is as the PTX has it."""

    def __init__(self, program: Program | None) -> None:
        self._compiled: dict[str, _File] = {}
        self._found: dict[str, _File] = {}
        self._texts: dict[str, list[str] | None] = {}
        # A later template instance is built from the same texts.
        for unit in program.units if program else ():
            if unit.recipe:
                self._add_recipe(json.loads(unit.recipe))

    def _add_recipe(self, recipe: Recipe) -> None:
        texts = _nvrtc_texts(recipe) if recipe["compiler"] == "nvrtc" else _nvcc_texts(recipe)
        name, code = next(texts)
        path = os.path.normpath(recipe["path"]) if recipe["path"] else None
        source = self._add_text(_File(name, path, True, {}), code)
        if path:
            self._compiled.setdefault(_key(path), source)
        # The user's own package may be installed too.
        beside = (os.path.join(os.path.dirname(path), ""),) if path else ()
        for name, code in texts:
            is_installed = _is_installed(name) and not (
                is_library(name) and name.startswith(beside)
            )
            is_users = name not in _OURS and not is_installed
            on_disk = is_users and os.path.isabs(name)
            self._add_text(_File(name, name if on_disk else None, is_users, {}), code)

    def _add_text(self, new: _File, code: str) -> _File:
        first = file = self._compiled.setdefault(_key(new.name), new)
        number = 1
        for line in _split(code):
            if directive := _directive(line):
                number, name = directive
                if name:
                    named = _File(name, None, new.is_users and not _is_installed(name), {})
                    file = self._compiled.setdefault(_key(name), named)
                continue
            # Where two texts claim one line, as linked sources of one name do, neither is shown.
            if 0 < number <= _LAST_LINE and file.lines.setdefault(number, line) != line:
                file.lines[number] = ""
            number += 1
        return first

    def _search(self, path: str) -> _File:
        key = _key(path)
        if key in self._compiled:
            return self._compiled[key]
        if not _is_installed(key) and os.path.isabs(key):
            # NVRTC puts its working directory, which may not be ours, before a relative name.
            names = [each for each in self._compiled if key.endswith("/" + each.lstrip("./"))]
            if names:
                return self._compiled[max(names, key=len)]
        name = os.path.normpath(path)
        if re.fullmatch("<.*>", os.path.basename(name)):  # no file, as in <ipython-input-1>
            name = os.path.basename(name)
        is_users = name not in _OURS and not _is_installed(name)
        on_disk = is_users and os.path.isfile(path)
        return _File(name, os.path.abspath(path) if on_disk else None, is_users, {})

    def _file(self, path: str) -> _File:
        if path not in self._found:
            self._found[path] = self._search(path)
        return self._found[path]

    def name(self, path: str) -> str:
        """What the user calls the file, whichever compiler built it."""
        return self._file(path).name

    def text(self, path: str) -> list[str] | None:
        """The lines as they were compiled, or as they are on the disk if no recipe has them."""
        if path not in self._texts:
            file = self._file(path)
            lines = [file.lines.get(each + 1, "") for each in range(max(file.lines, default=0))]
            self._texts[path] = lines or _read(path) or _cell(file.name)
        return self._texts[path]

    def is_users(self, path: str) -> bool:
        return self._file(path).is_users

    def disk_path(self, path: str) -> str | None:
        """Where a user's file was read from. None for a text, and for an installed header."""
        return self._file(path).disk_path

    def own_place(self, stack: Sequence[tuple[str, int]]) -> tuple[str, int] | None:
        """The innermost of the stack that is the user's, or else the outermost."""
        own = (place for place in stack if self.is_users(place[0]))
        return next(own, stack[-1]) if stack else None

    def line(self, path: str, number: int) -> Line:
        lines = self.text(path) or []
        return Line(self.name(path), number, lines[number - 1] if 0 < number <= len(lines) else "")

    def own_line(self, stack: Sequence[tuple[str, int]]) -> Line | None:
        place = self.own_place(stack)
        return place and self.line(*place)
