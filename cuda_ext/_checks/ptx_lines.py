"""The line information in the PTX of a debug build."""

from __future__ import annotations

import re

from cuda_ext._compile.text import unescaped_path

Lines = dict[str, set[int]]  # by path

_FILE = re.compile(rb'^\t\.file\s+(\d{1,10})\s+"((?:[^"\\\n]|\\.)*)"', re.M)
# Column 0 marks the head of a function. Labels may come between a `.loc` and its instruction.
_LOC = re.compile(
    rb"^\t\.loc\s+(\d{1,10}) ([1-9]\d{0,9}) [1-9].*\n(?=(?:[\w$]+:\n|\n)*\t(?!\.loc))", re.M
)
_LOC_OR_BLOCK = re.compile(rb"^\t\.loc\s+(\d{1,10})( \d+ \d+)|^\$L__BB\w+:$", re.M)


def with_code(ptx: bytes) -> Lines:
    paths = {number: unescaped_path(quoted) for number, quoted in _FILE.findall(ptx)}
    lines: Lines = {path: set() for path in paths.values()}
    for file, number in _LOC.findall(ptx):
        if file in paths:  # inline assembly may hold any `.loc`
            lines[paths[file]].add(int(number))
    return lines


def with_inherited_lines_apart(ptx: bytes) -> bytes:
    """A block with no `.loc` has the line of the text above it, which need not have run: where an
    `if` ends, that of its last branch. Such blocks get another spelling of the path, so that their
    counts stand apart and a fault in one still names a line."""
    last = max((int(number) for number, _ in _FILE.findall(ptx)), default=0)
    inherited = b""

    def after_label(match: re.Match[bytes]) -> bytes:
        nonlocal inherited
        if not match[1]:
            return match[0] + inherited
        inherited = b"\n\t.loc\t%d%s" % (last + int(match[1]), match[2])
        return match[0]

    def twice(match: re.Match[bytes]) -> bytes:
        folder, slash, name = match[2].rpartition(b"/")
        return b'\t.file\t%d "%s./%s"\n%s' % (last + int(match[1]), folder + slash, name, match[0])

    return _FILE.sub(twice, _LOC_OR_BLOCK.sub(after_label, ptx))
