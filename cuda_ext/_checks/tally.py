"""Adds up the CPU device's counts by source line."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from cuda_ext._checks.watching import Count

if TYPE_CHECKING:
    from cuda_ext._checks.sources import Sources
    from cuda_ext._compile.program import Program


class ProfiledLine(NamedTuple):
    """What ran at one line. Number 0 stands for code with no line information."""

    file: str
    number: int
    text: str
    requests: int
    sectors: int
    bank_conflicts: int
    instructions: int
    active_lanes: int


class ProfiledFile(NamedTuple):
    name: str
    text: tuple[str, ...]
    lines: list[ProfiledLine]  # those that ran, in order


COUNTS = ProfiledLine._fields[3:]


def total(lines: Iterable[ProfiledLine]) -> ProfiledLine:
    rows: list[tuple[int, ...]] = [line[3:] for line in lines] or [(0,) * len(COUNTS)]
    return ProfiledLine("", 0, "", *map(sum, zip(*rows, strict=True)))


class Tally:
    """It keeps the texts and not the programs, so a report holds little."""

    def __init__(self) -> None:
        # Files are told apart by their texts too, since every source string has the same name.
        self._files: dict[tuple[str, tuple[str, ...]], dict[int, ProfiledLine]] = {}

    def add(self, counts: list[Count]) -> None:
        from cuda_ext._checks.sources import Sources

        by_program: dict[Program | None, list[Count]] = {}
        for count in counts:
            if count.instructions:
                by_program.setdefault(count.program, []).append(count)
        for program, own in by_program.items():
            self._add_program(program.name if program else "<unknown>", Sources(program), own)

    def _add_program(self, name: str, sources: Sources, counts: list[Count]) -> None:
        files: dict[str, dict[int, ProfiledLine]] = {}
        for count in counts:
            path, number = sources.own_place(count.stack) or ("", 0)
            place = sources.line(path, number) if path else (name, 0, "")
            if path not in files:
                text = tuple(sources.text(path) or ()) if path else ()
                files[path] = self._files.setdefault((place[0], text), {})
            line = ProfiledLine(*place, *(getattr(count, each) for each in COUNTS))
            if earlier := files[path].get(line.number):
                line = ProfiledLine(*place, *total([earlier, line])[3:])
            files[path][line.number] = line

    def files(self) -> list[ProfiledFile]:
        return [
            ProfiledFile(name, text, sorted(lines.values()))
            for (name, text), lines in sorted(self._files.items())
        ]
