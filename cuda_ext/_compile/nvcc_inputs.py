"""What a build by nvcc depends on: the files that it read, and where it found none."""

from __future__ import annotations

import os

from cuda_ext._compile import directives, nvcc, text
from cuda_ext._compile.dependencies import Dependencies, changed_ns, is_file, stamp
from cuda_ext._compile.includes import is_library, without_toolkit
from cuda_ext._compile.preprocessing import Preprocessed
from cuda_ext._compile.unit import Recipe


def _installed_dirs(preprocessed: Preprocessed) -> list[str]:
    """The search path of nvcc and the host compiler, as far as it was used."""
    names = {name[1:-1] for _, name, _ in preprocessed.includes if name[0] == "<"} | {
        "cuda_runtime.h"
    }
    folders = {
        os.path.dirname(path)
        for path, system in preprocessed.files.items()
        if os.path.basename(path) in names and (system or path.endswith("/cuda_runtime.h"))
    }
    return sorted({*folders, "/usr/local/include"})


class Inputs:
    def __init__(self, recipe: Recipe, preprocessed: Preprocessed, made_from: Dependencies) -> None:
        self.headers: dict[str, str] = {}  # the user's own
        self.made_from = made_from
        self.repeatable = True  # false if the same files could give another result
        self._folders = [
            *recipe["include_dirs"],
            *nvcc.search_path("CPATH"),
            *nvcc.search_path("CPLUS_INCLUDE_PATH"),
        ]
        self._installed = _installed_dirs(preprocessed)
        self._sought: dict[str, bool] = {}  # and whether it is a file
        self._read_files(recipe, preprocessed)
        own_dirs = {path: os.path.dirname(path) for path in (*self.headers, recipe["path"]) if path}
        for includer, name, later in preprocessed.includes:
            near = own_dirs.get(includer) if name[0] == '"' else None
            self._seek(name, [*filter(None, [near]), *self._folders], later)
        for path, code in {recipe["path"]: recipe["source"], **self.headers}.items():
            self._seek_tested(code, own_dirs.get(path))
        stamps = (stamp(path) for path in (*preprocessed.files, *self._sought))
        self.repeatable &= all(changed_ns(each) <= preprocessed.started_ns for each in stamps)

    def _read_files(self, recipe: Recipe, preprocessed: Preprocessed) -> None:
        toolkits = {
            os.path.dirname(path) for path in preprocessed.files if path.endswith("/cuda_runtime.h")
        }
        toolkits |= set(self._folders).difference(without_toolkit(self._folders))
        prefixes = tuple(os.path.join(folder, "") for folder in toolkits)
        for path, system in preprocessed.files.items():
            if system or path.startswith(prefixes) or is_library(path):
                self.repeatable &= self.made_from.note(path)
                continue
            try:
                code = text.decode(self.made_from.read(path)) or ""
            except OSError:
                self.repeatable = False
                continue
            if path == recipe["path"]:
                self.repeatable &= code == recipe["source"]
            else:
                self.headers[path] = code

    def _seek(self, name: str, folders: list[str], later: bool) -> None:
        """A file that comes to one of these places, or leaves it, may change the result."""
        for path in (os.path.join(folder, name[1:-1]) for folder in folders):
            if path not in self._sought:
                self._sought[path] = is_file(stamp(path))
                if not self._sought[path]:
                    self.made_from.note_absent(path)
                elif path not in self.headers:
                    self.made_from.note(path)
            # The host compiler moves its own folders to the end of the search.
            if self._sought[path] and not later and not path.startswith("/usr/"):
                return

    def _seek_tested(self, code: str, near: str | None) -> None:
        """The preprocessor does not report what `__has_include` asked for."""
        scan = directives.scan(code)
        self.repeatable &= not scan.reads_clock
        for use in (use for each in scan.directives for use in each.uses if use.is_test):
            self.repeatable &= use.is_literal
            self._seek(
                use.name, [*filter(None, [near]), *self._folders, *self._installed], use.later
            )
