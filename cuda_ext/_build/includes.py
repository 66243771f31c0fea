"""Follows `#include` lines, since NVRTC does not say which files it read.

The user's headers are read once, here, and reach NVRTC from memory, with each `#include` of one
rewritten to its full name. So they may be in any encoding, the working directory shadows nothing,
and a later probe or a rebuild from a pickle sees the same text. Conditions are not evaluated: every
header that might be read counts.
"""

from __future__ import annotations

import functools
import os
import re

from cuda_ext._build import text
from cuda_ext._build.dependencies import Dependencies, is_absent, is_file, stamp
from cuda_ext._build.request import Request
from cuda_ext._build.toolchain import SHIMS, Toolchain

# The folder of what exists only in memory. Nobody can make it, so nothing is found beside them.
NOWHERE = "/proc/cuda_ext"

_GAP = r"(?:[ \t\f\v]|\\\n|/\*(?:[^*]|\*(?!/))*\*/)*"
_NAME = r'"[^"\n]+"|<[^>\n]+>'
_TOKENS = re.compile(
    rf"""
      (?:\#|%:){_GAP}(?P<directive>include_next|include|import)\b{_GAP}(?P<name>{_NAME}|\w*)
    | __has_include(?P<next>_next)?{_GAP}\({_GAP}(?P<tested>{_NAME}|\w*)
    | \#{_GAP}define\b{_GAP}(?P<macro>\w+){_GAP}(?P<value>{_NAME})?
    | (?P<clock>__DATE__|__TIME__|__TIMESTAMP__)
    | \#[ \t]*(?:error|warning)\b[^\n]*
    | //(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z)
    | R"(?P<fence>[^\s()\\]{{0,16}})\(.*?\)(?P=fence)"
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])'
    """,
    re.VERBOSE | re.DOTALL,
)
# Installed headers are many and tidy, so a quicker pattern serves. Their comments hold examples.
_INSTALLED_INCLUDE = re.compile(rb'\n[ \t]*#[ \t]*include[ \t]*("[^"\n]+"|<[^>\n]+>)')
_INSTALLED_TEST = re.compile(rb'_(?:include|INCLUDE)\(("[^"\n]+"|<[^>\n]+>)')


def line_directive(name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
    return f'#line 1 "{escaped}"\n'


@functools.lru_cache(maxsize=8192)
def _includes_of_installed(path: str, _stamp: bytes) -> tuple[str, ...]:
    try:
        with open(path, "rb") as file:
            code = b"\n" + file.read()
    except OSError:
        return ()
    names = _INSTALLED_INCLUDE.findall(code) + _INSTALLED_TEST.findall(code)
    return tuple(map(os.fsdecode, names))


class Snapshot:
    """The source with all of the user's headers, and what that depends on."""

    def __init__(self, request: Request, toolchain: Toolchain) -> None:
        self.headers: dict[str, str] = {}
        self.dependencies = Dependencies()
        self.dependencies.stamps.update(toolchain.stamps)
        self.complete = True  # false if a macro computes the name of a header
        self.reads_clock = False
        self.installed_headers = 0
        self._installed_dirs = (SHIMS, *toolchain.include_dirs)
        self.user_dirs = [
            folder
            for folder in request.include_dirs
            if os.path.realpath(folder) not in self._installed_dirs
        ]
        self._given = {_given_path(name): (name, code) for name, code in request.headers}
        self._own_dirs = [NOWHERE] * bool(self._given) + self.user_dirs
        self._keys: dict[str, str] = {}  # by real path, so that `#pragma once` holds
        self._own_keys: set[str] = set()
        self._pending: list[tuple[str, str, str, str]] = []  # key, path, name to show, text
        self._pending_installed: list[str] = []
        self._searched: set[str] = set()
        self._macros: dict[str, set[str]] = {}
        self._computed: set[tuple[str, str]] = set()  # a macro, and the file that includes it

        main = f"{NOWHERE}/<source>"
        prelude = request.prelude and line_directive("<options>") + request.prelude
        self.source = self._rewrite(prelude, main) + line_directive(request.name)
        self.source += self._rewrite(request.source, main)
        self._follow()

    def _follow(self) -> None:
        while True:
            while self._pending:
                key, path, shown, code = self._pending.pop()
                self.headers[key] = line_directive(shown) + self._rewrite(code, path) + "\n"
            while self._pending_installed:
                self._follow_installed(self._pending_installed.pop())
            for macro, includer in self._computed:
                for name in filter(None, self._macros.get(macro, ())):
                    self._alias(name, self._resolve(name, includer))
            if not self._pending and not self._pending_installed:
                break
        self.complete = all("" not in self._macros.get(macro, {""}) for macro, _ in self._computed)
        if not self.complete:
            for path, (name, _) in self._given.items():
                self._alias(f'"{name}"', self._own_header(path))
            if self._pending:
                self._follow()

    def _rewrite(self, code: str, path: str) -> str:
        def replace(match: re.Match[str]) -> str:
            group = "name" if match["directive"] else "tested"
            name, whole = match[group], match[0]
            if match["macro"]:
                self._macros.setdefault(match["macro"], set()).add(match["value"] or "")
            self.reads_clock |= bool(match["clock"])
            if name is None:
                return whole
            if not name.startswith(("<", '"')):
                self._computed.add((name, path))
                return whole
            later = match["directive"] == "include_next" or bool(match["next"])
            key = self._resolve(name, path, later)
            if key is None or not (later or key in self._own_keys):
                return whole
            start = whole[: match.start(group) - match.start()]
            return f'{start.replace("include_next", "include")}"{key}"'

        return _TOKENS.sub(replace, code)

    def _resolve(self, name: str, includer: str, later: bool = False) -> str | None:
        """The name under which NVRTC will find the header: its key, or an installed file's path."""
        folders = [*self._own_dirs, *self._installed_dirs]
        if later:
            holders = [i for i, each in enumerate(folders) if includer.startswith(f"{each}/")]
            folders = folders[holders[0] + 1 :] if holders else folders
        elif name.startswith('"'):
            folders.insert(0, os.path.dirname(includer))
        for folder in folders:
            path = os.path.join(folder, name[1:-1].replace("\\", "/"))
            if folder in self._installed_dirs:
                key = self._installed_header(path)
                if key is None:
                    self._note_absent(path)
            else:
                key = self._own_header(path)
            if key:
                return key
        return None

    def _own_header(self, path: str) -> str | None:
        given = self._given.get(os.path.normpath(path))
        if given:
            identity = path = os.path.normpath(path)
            shown, code = given
        elif path.startswith(NOWHERE):
            return None
        elif not os.path.isfile(path):
            self._note_absent(path)
            return None
        else:
            identity, shown = os.path.realpath(path), os.path.normpath(path)
            code = self._read(path)
        if identity not in self._keys:
            awkward = '"' in identity or "\n" in identity
            self._keys[identity] = f"{NOWHERE}/<{len(self._keys)}>" if awkward else identity
            self._own_keys.add(self._keys[identity])
            self._pending.append((self._keys[identity], path, shown, code))
        return self._keys[identity]

    def _read(self, path: str) -> str:
        """A header that cannot be used is an error only if the compiler comes to it."""
        try:
            code = text.decode(self.dependencies.read(path))
        except OSError as error:
            self.dependencies.stamps[path] = stamp(path)
            return f"#error this header cannot be read: {error.strerror}"
        return "#error this header is not text" if code is None else code

    def _note_absent(self, path: str) -> None:
        """One absent folder stands for every path below it."""
        while (parent := os.path.dirname(path)) != path and is_absent(stamp(parent)):
            path = parent
        path_stamp = stamp(path)
        # A file that came in the meantime was not read, so this stamp must never match.
        self.dependencies.stamps[path] = (
            bytes(len(path_stamp)) if is_file(path_stamp) else path_stamp
        )

    def _installed_header(self, path: str) -> str | None:
        if "/." in path:
            path = os.path.normpath(path)
        known = self.dependencies.stamps.get(path)
        path_stamp = known or stamp(path)
        if not is_file(path_stamp):
            return None
        if not known:
            self.dependencies.stamps[path] = path_stamp
            self._pending_installed.append(path)
            self.installed_headers += 1
        return path

    def _follow_installed(self, path: str) -> None:
        for name in _includes_of_installed(path, self.dependencies.stamps[path]):
            bare = name[1:-1]
            if name[0] == '"' and self._installed_header(f"{os.path.dirname(path)}/{bare}"):
                continue
            if bare in self._searched or "\0" in bare:
                continue
            self._searched.add(bare)
            own = (self._own_header(f"{folder}/{bare}") for folder in self._own_dirs)
            shadow = next(filter(None, own), None)
            if shadow:
                self._alias(name, shadow)
            else:
                any(self._installed_header(f"{folder}/{bare}") for folder in self._installed_dirs)

    def _alias(self, name: str, key: str | None) -> None:
        """For an `#include` that cannot be rewritten: NVRTC matches names as they are spelled."""
        if key is None or key not in self._own_keys or key == name[1:-1]:
            return
        line = f'#include "{key}"\n'
        if self.headers.setdefault(name[1:-1], line) != line:
            self._computed.add(("", ""))  # one name for two files: only NVRTC can tell them apart


def _given_path(name: str) -> str:
    return os.path.normpath(os.path.join(NOWHERE, name))
