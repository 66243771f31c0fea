"""Measures which lines of the user's files have device code, and which of those have run."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from cuda_ext._checks import ptx_lines, watching
from cuda_ext._checks.ptx_lines import Lines
from cuda_ext._checks.sources import Sources
from cuda_ext._compile import debug_builds, text
from cuda_ext._compile.program import Program
from cuda_ext._compile.unit import Part, Unit
from cuda_ext._core import CudaError, _warn
from cuda_ext._specs import Target


def read_source(path: str) -> str:
    return text.decode(Path(path).read_bytes()) or ""


def version_of(path: str, source: str) -> str:
    """Names one state of a file, in whichever folder it lies."""
    return hashlib.sha256(text.encode(f"{os.path.basename(path)}/{source}")).hexdigest()[:16]


def _lines_with_code(unit: Unit) -> Lines:
    """By the paths of the PTX. The source itself is among them even if it gave no code."""
    return {unit.name: set(), **ptx_lines.with_code(unit.data)}


def _leave_out(name: str, reason: object) -> None:
    _warn(f"coverage leaves out {name}, since {reason}", RuntimeWarning)


class LineCoverage:
    def __init__(self) -> None:
        # By the real path and the version of a file, over all of its builds.
        self.with_code: dict[tuple[str, str], set[int]] = collections.defaultdict(set)
        self._executed: Lines = collections.defaultdict(set)
        # For the recipe of each debug build, the real paths behind those of its PTX.
        self._paths: dict[bytes, dict[str, str]] = collections.defaultdict(dict)
        self._lock = threading.RLock()
        self._counting: contextlib.ExitStack | None = None

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        """Covers the modules that are loaded in the block. It does not start the driver."""
        earlier, debug_builds.choose = debug_builds.choose, self._choose
        try:
            yield
        finally:
            debug_builds.choose = earlier
            if self._counting:
                self._counting.close()

    def start_counting(self) -> None:
        """The first debug build does this too, but the wait for the device may not suit there."""
        with self._lock:
            if self._counting is None:
                counting = contextlib.ExitStack()
                counting.enter_context(watching.counting("Coverage", self._receive))
                self._counting = counting

    def take_executed(self) -> Lines:
        """By real path, what has run since the last time. Does not wait."""
        if self._counting:
            watching.hand_out_counts()
        with self._lock:
            taken, self._executed = self._executed, collections.defaultdict(set)
        return taken

    def _choose(self, target: Target, unit: Unit) -> Unit:
        assert unit.description
        sources = Sources(Program(target, [unit], [Part(unit.data, unit.description)]))
        if not any(map(sources.disk_path, _lines_with_code(unit))):
            return unit
        self.start_counting()
        try:
            built = debug_builds.build(target, unit)
        except CudaError as error:
            _leave_out(unit.name, f"the debug build (-G) that tells its lines failed: {error}")
            return unit
        for path, numbers in _lines_with_code(built).items():
            self._add_file(unit.recipe, sources, path, numbers)
        return built._replace(data=ptx_lines.with_inherited_lines_apart(built.data))

    def _add_file(self, recipe: bytes, sources: Sources, path: str, numbers: set[int]) -> None:
        disk_path = sources.disk_path(path)
        if disk_path is None or not os.path.isfile(disk_path):
            return
        real_path, source = os.path.realpath(disk_path), read_source(disk_path)
        on_disk = dict(enumerate(source.split("\n"), 1))
        if any(sources.line(path, number).text != on_disk.get(number) for number in numbers):
            _leave_out(f"a build of {disk_path}", "the lines that were compiled are not the file's")
            return
        with self._lock:
            self._paths[recipe][path] = real_path
            self.with_code[real_path, version_of(real_path, source)] |= numbers

    def _receive(self, counts: list[watching.Count]) -> None:
        with self._lock:
            for count in counts:
                units = (*count.program.units, *count.program.instances) if count.program else ()
                for paths in (self._paths[unit.recipe] for unit in units if unit.original):
                    for path, number in count.stack:
                        if path in paths:
                            self._executed[paths[path]].add(number)
