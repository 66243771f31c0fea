"""A profile as annotated source: which lines show, with what figures, and the plain-text form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cuda_ext._checks.tally import ProfiledFile, ProfiledLine, total

TITLES = ("instructions", "avg lanes", "requests", "sectors", "sectors/req", "conflicts")
NOTHING_RAN = "No kernel ran."
_LONGEST_FILLED_GAP = 4


class Row(NamedTuple):
    label: str  # the line's number
    text: str
    line: ProfiledLine | None  # None for a line that only gives context


def printable(text: str) -> str:
    """With no control characters, nor the surrogates that stand for a file name's odd bytes."""
    return "".join(each if each.isprintable() else " " for each in text.expandtabs(4)).rstrip()


def figures(line: ProfiledLine | None) -> tuple[str, ...]:
    """One for each title. Zeros are left out, so that the others stand out."""
    if line is None:
        return ("",) * len(TITLES)
    return (
        f"{line.instructions:,}",
        f"{line.active_lanes / line.instructions:.1f}",
        f"{line.requests:,}" if line.requests else "",
        f"{line.sectors:,}" if line.requests else "",
        f"{line.sectors / line.requests:.1f}" if line.requests else "",
        f"{line.bank_conflicts:,}" if line.bank_conflicts else "",
    )


def rows(file: ProfiledFile, context: bool = True) -> Iterator[Row]:
    """The lines that ran, with the short gaps between them filled."""
    last = None
    for line in file.lines:
        skipped = range(last + 1, line.number) if last else range(0)
        if context and len(skipped) <= _LONGEST_FILLED_GAP and line.number <= len(file.text):
            yield from (Row(str(each), printable(file.text[each - 1]), None) for each in skipped)
        elif skipped:
            yield Row("...", "", None)
        if line.number:
            yield Row(str(line.number), printable(line.text), line)
        else:
            yield Row("", "(code with no line information)", line)
        last = line.number


def total_row(files: Sequence[ProfiledFile]) -> Row:
    return Row("", "total", total(line for file in files for line in file.lines))


def as_text(files: Sequence[ProfiledFile]) -> str:
    if not files:
        return NOTHING_RAN
    table: list[tuple[str, ...]] = []
    for file in files:
        table.append((*TITLES, "", printable(file.name)))
        table += [(*figures(row.line), row.label, row.text) for row in rows(file)]
        table.append(())
    last = total_row(files)
    table.append((*figures(last.line), last.label, last.text))
    widths = [max(map(len, column)) for column in zip(*filter(None, table), strict=True)]
    widths[-1] = 0  # the source is not padded
    return "\n".join("  ".join(map(str.rjust, cells, widths)).rstrip() for cells in table)
