"""Hands the user's headers to NVRTC from memory, since it does not say which files it read.

NVRTC is given none of the user's folders, and the headers lie in a folder that cannot exist. So it
reads only what we did, and a header that we missed is an error, never a stale result. The
exception is a source whose macros compute the name of a header: NVRTC then searches by itself,
and the result is not cached.
"""

from __future__ import annotations

import functools
import os
import re

from cuda_ext._compile.directives import UNKNOWN, Directive, line_directive
from cuda_ext._compile.host_headers import stand_in
from cuda_ext._compile.includes import NOWHERE, File, Headers
from cuda_ext._compile.request import Request
from cuda_ext._compile.toolchain import SHIM_DIRS, Toolchain

# Installed headers are many and tidy, so a quicker pattern serves. Their comments hold examples.
_INSTALLED_INCLUDE = re.compile(rb'\n[ \t]*#[ \t]*include(?:_next)?[ \t]*("[^"\n]+"|<[^>\n]+>)')
_INSTALLED_TEST = re.compile(rb'_(?:include|INCLUDE)\(("[^"\n]+"|<[^>\n]+>)')
_INSTALLED_COMPUTED = re.compile(rb"\n[ \t]*#[ \t]*include[ \t]+(\w+)")


@functools.lru_cache(maxsize=8192)
def _includes_of_installed(path: str, _stamp: bytes) -> tuple[str, ...]:
    try:
        with open(path, "rb") as file:
            code = b"\n" + file.read()
    except OSError:
        return ()
    patterns = (_INSTALLED_INCLUDE, _INSTALLED_TEST, _INSTALLED_COMPUTED)
    return tuple(os.fsdecode(name) for pattern in patterns for name in pattern.findall(code))


class Snapshot:
    """The source and its headers as NVRTC gets them, and what they depend on."""

    def __init__(self, request: Request, toolchain: Toolchain) -> None:
        self._installed_dirs = (*SHIM_DIRS, *toolchain.include_dirs)
        user_dirs = [
            folder
            for folder in request.include_dirs
            if os.path.realpath(folder) not in self._installed_dirs
        ]
        self._read = Headers(request, user_dirs, self._installed_dirs)
        self.dependencies = self._read.dependencies
        self.dependencies.stamps.update(toolchain.stamps)
        self.installed: set[str] = set()
        # NVRTC matches an `#include` that we cannot rewrite by its spelling alone.
        self._spelled: dict[str, list[File | None]] = {}
        self._follow_installed()
        self._note_spellings()
        self.complete = self._read.complete and all(
            each is files[0] for files in self._spelled.values() for each in files
        )
        self.reads_clock = self._read.reads_clock
        beside = [os.path.dirname(request.path)] if request.path else []
        self.include_dirs = [] if self.complete else user_dirs + beside
        self.headers: dict[str, str] = {}
        self._write_headers()
        prelude = self._rewritten(self._read.prelude) if request.prelude else ""
        self.source = prelude + self._rewritten(self._read.source)

    def _follow_installed(self) -> None:
        read, searched = self._read, set()
        while read.installed:
            path = os.path.normpath(read.installed.pop())
            if path in self.installed or not self.dependencies.note(path):
                continue
            self.installed.add(path)
            for name in _includes_of_installed(path, self.dependencies.stamps[path]):
                near = f"{os.path.dirname(path)}/{name[1:-1]}"
                if name[0] == '"' and os.path.isfile(near):
                    read.installed.append(near)
                elif name not in searched and "\0" not in name:
                    searched.add(name)
                    self._search_for_installed(name)

    def _search_for_installed(self, name: str) -> None:
        """The user's folders come first, and a macro of the user's may name a header of theirs."""
        read = self._read
        for bare in (each[1:-1] for each in sorted(read.hook(name))):
            own = (read.own_header(os.path.join(folder, bare)) for folder in read.own_dirs)
            if shadow := next(filter(None, own), None):
                self._spelled.setdefault(bare, []).append(shadow)
                read.follow()
            else:
                paths = (f"{folder}/{bare}" for folder in self._installed_dirs)
                read.installed += filter(os.path.isfile, paths)
                self._spelled.setdefault(bare, []).append(None)

    def _note_spellings(self) -> None:
        for file in self._read.all_files():
            for directive in file.scan.directives:
                for use in directive.uses:
                    for name in self._read.names(use) - {UNKNOWN}:
                        found = file.found[name, use.later]
                        if directive.in_raw_string or not use.is_literal or found is None:
                            own = found if isinstance(found, File) else None
                            self._spelled.setdefault(name[1:-1], []).append(own)

    def _write_headers(self) -> None:
        aliases = {name: files[0] for name, files in self._spelled.items() if files[0]}
        if not self.complete:
            aliases = self._read.given_files()
        self._keys: dict[int, str] = {}
        for number, (identity, file) in enumerate(self._read.files.items()):
            # Where NVRTC searches by itself, it must know a file when it meets it again.
            real = not self.complete and not re.search('["\n]', identity)
            self._keys[id(file)] = identity if real else f"{NOWHERE}/<{number}>"
        for file in self._read.files.values():
            self.headers[self._keys[id(file)]] = self._rewritten(file) + "\n"
        for name, file in aliases.items():
            self.headers.setdefault(name, f'#include "{self._keys[id(file)]}"\n')

    def _rewritten(self, file: File) -> str:
        pieces, done = [line_directive(file.shown)], 0
        for directive in file.scan.directives:
            if not directive.in_raw_string:
                line = self._rewritten_line(file, directive)
                lost = file.code.count("\n", directive.start, directive.end) - line.count("\n")
                pieces += [file.code[done : directive.start], line, "\n" * lost]
                done = directive.end
        return "".join([*pieces, file.code[done:]])

    def _rewritten_line(self, file: File, directive: Directive) -> str:
        line = directive.text
        for use in reversed([each for each in directive.uses if each.is_literal]):
            found, key = file.found[use.name, use.later], None
            if isinstance(found, File):
                key = self._keys[id(found)]
            elif not use.is_test and (code := stand_in(use.name[1:-1], found)) is not None:
                key = f"{NOWHERE}/{use.name[1:-1]}"
                self.headers[key] = code
            elif use.later:
                key = found
            if key:
                head, word, gap = line[: use.start].rpartition(
                    "include_next" if use.later else "\0"
                )
                start = f"{head}include{gap}" if word else gap
                line = f'{start}"{key}"{line[use.start + len(use.name) :]}'
        return line
