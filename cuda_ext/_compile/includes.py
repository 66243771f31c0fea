"""Reads the user's headers that a source may reach, searching for each as nvcc does.

Conditions are not evaluated: every header that might be read counts.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from cuda_ext._compile import directives, text
from cuda_ext._compile.dependencies import Dependencies
from cuda_ext._compile.directives import UNKNOWN, Scan, Use
from cuda_ext._compile.request import Request

# The folder of what exists only in memory. Nobody can make it, so nothing is found beside them.
NOWHERE = "/proc/cuda_ext"


class File(NamedTuple):
    path: str  # as it was found; under NOWHERE for a text
    shown: str
    code: str
    scan: Scan
    # For each name in it, and whether it is sought `later`: a user's file or an installed path.
    found: dict[tuple[str, bool], File | str | None]


class Headers:
    """The source and the user's headers, each read once, with what that depends on."""

    def __init__(self, request: Request, user_dirs: Sequence[str], installed_dirs: Sequence[str]):
        self.dependencies = Dependencies()
        self.files: dict[str, File] = {}  # by real path, so that `#pragma once` holds
        self.paths: dict[str, File] = {}  # the same, by every path that led to one
        self.installed: list[str] = []  # that they include
        self.needs_decoding = False  # a compiler could not read one of them from the disk
        self._given = {given_path(name): (name, code) for name, code in request.headers}
        self._installed_dirs = installed_dirs
        self.own_dirs = [NOWHERE] * bool(self._given) + list(user_dirs)
        # nvcc does not look beside the source for <names>, so that comes last.
        beside = [os.path.dirname(request.path)] if request.path else []
        self._search = list(dict.fromkeys([*self.own_dirs, *installed_dirs, *beside]))
        self._pending: list[File] = []
        self._macros: dict[str, set[str]] = {}
        self._computed: list[tuple[File, Use]] = []
        self.prelude = self._add(f"{NOWHERE}/<options>", "<options>", request.prelude)
        self.source = self._add(request.path or f"{NOWHERE}/<source>", request.name, request.source)
        self.follow()

    def _add(self, path: str, shown: str, code: str) -> File:
        self._pending.append(File(path, shown, code, directives.scan(code), {}))
        return self._pending[-1]

    def all_files(self) -> list[File]:
        return [self.prelude, self.source, *self.files.values()]

    def names(self, use: Use) -> set[str]:
        """All that the use may name, with UNKNOWN among them if that cannot be told."""
        return {use.name} if use.is_literal else self._macros.get(use.name, {UNKNOWN})

    def hook(self, name: str) -> set[str]:
        """The same for an installed header's `#include`, whose macro the user may not define."""
        if name.startswith(('"', "<")):
            return {name}
        if name in self._macros:
            self._computed.append((self.prelude, Use(name, 0, False, False)))
        return self._macros.get(name, set()) - {UNKNOWN}

    @property
    def complete(self) -> bool:
        """False if a macro computes the name of a header, so that one may have been missed."""
        return all(UNKNOWN not in self.names(use) for _, use in self._computed)

    @property
    def reads_clock(self) -> bool:
        return any(each.scan.reads_clock for each in self.all_files())

    def follow(self) -> None:
        while self._pending:
            while self._pending:
                file = self._pending.pop()
                for macro, value in file.scan.definitions:
                    self._macros.setdefault(macro, set()).add(value)
                for use in (use for each in file.scan.directives for use in each.uses):
                    if use.is_literal:
                        self._resolve(file, use)
                    else:
                        self._computed.append((file, use))
            for file, use in self._computed:
                self._resolve(file, use)

    def _resolve(self, includer: File, use: Use) -> None:
        for name in sorted(self.names(use) - {UNKNOWN}):
            if (name, use.later) not in includer.found:
                includer.found[name, use.later] = self._find(name, includer.path, use.later)

    def _find(self, name: str, includer: str, later: bool) -> File | str | None:
        folders = self._search
        holders = [i for i, each in enumerate(folders) if later and includer.startswith(f"{each}/")]
        if holders:
            folders = folders[holders[0] + 1 :]
        elif name.startswith('"') and not later:
            folders = [os.path.dirname(includer), *folders]
        bare = name[1:-1].replace("\\", "/")
        if name.startswith('"') and includer == self.source.path and self._given:
            folders = [NOWHERE, *folders]  # a given text stands in for the file beside the source
        for folder in folders:
            path = os.path.join(folder, bare)
            if folder not in self._installed_dirs or os.path.isabs(bare):
                if file := self.own_header(path):
                    return file
            elif self.dependencies.note(path):
                self.installed.append(path)
                return path
        return None

    def own_header(self, path: str) -> File | None:
        """Call `follow` afterwards for what it includes."""
        if path in self.paths:
            return self.paths[path]
        if given := self._given.get(os.path.normpath(path)):
            identity = path = os.path.normpath(path)
        elif path.startswith(NOWHERE):
            return None
        elif not os.path.isfile(path):
            self.dependencies.note_absent(path)
            return None
        else:
            identity = os.path.realpath(path)
            given = os.path.normpath(path), self._read(path)
        if identity not in self.files:
            self.files[identity] = self._add(path, *given)
        self.paths[path] = self.files[identity]
        return self.files[identity]

    def _read(self, path: str) -> str:
        """A header that cannot be used is an error only if the compiler comes to it."""
        try:
            data = self.dependencies.read(path)
        except OSError as error:
            self.dependencies.note(path)
            return f"#error this header cannot be read: {error.strerror}"
        code = text.decode(data)
        self.needs_decoding |= code is None or not text.is_plain(data, code)
        return "#error this header is not text" if code is None else code

    def given_files(self) -> dict[str, File]:
        files = {name: self.own_header(path) for path, (name, _) in self._given.items()}
        self.follow()
        return {name: file for name, file in files.items() if file}


def given_path(name: str) -> str:
    return os.path.normpath(os.path.join(NOWHERE, name))


def is_library(path: str) -> bool:
    """Installed headers, such as PyTorch's, are too many to copy, and nobody edits them."""
    return re.search(r"^/usr/include\b|/(site|dist)-packages/|/include/python3", path) is not None


def without_toolkit(folders: Sequence[str]) -> list[str]:
    """Makefiles often name CUDA's own folders, which hold none of the user's headers."""

    def is_toolkits(folder: str) -> bool:
        root = os.path.normpath(folder).removesuffix("/cccl")
        return os.path.isfile(f"{root}/cuda_runtime.h")

    return [folder for folder in folders if not is_toolkits(folder)]
