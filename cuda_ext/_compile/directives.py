"""Finds the places in a C++ text that may name a header, with no attempt to skip comments.

Whatever looks like a directive counts as one. A false one costs a look at a file; a reader that
follows comments and quotes can lose its place, and miss a real one.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator
from typing import NamedTuple

_COMMENT = r"/\*(?:[^*]|\*(?!/)){0,500}\*/"
_GAP = rf"(?:[ \t\f\v]|{_COMMENT})*"
_NAME = r'"[^"\n]+"|<[^>\n]{1,4096}>'  # no path is longer
# A logical line. A comment that ends before the `#` counts as a space.
_LINE = re.compile(rf"(?:^|(?<=\*/))[ \t\f\v]*(?:\#|%:){_GAP}(?:[^\n\\]+|\\[ \t]*\n|\\)*", re.M)
_SPLICE = re.compile(r"\\[ \t]*\n")
_PARTS = re.compile(rf"[ \t\f\v]*(?:\#|%:){_GAP}(?P<word>\w*){_GAP}(?P<rest>.*)", re.DOTALL)
_OPERAND = re.compile(rf"(?P<name>{_NAME})|(?P<macro>\w*)")
_DEFINITION = re.compile(rf"(?P<macro>\w+){_GAP}(?P<value>(?:{_NAME})(?=\s*(?:$|/[/*])))?")
_TEST = re.compile(
    rf"(?P<defined>\bdefined[ \t(]*)?\b(?P<word>\w*has_include(?:_next)?)\b{_GAP}"
    rf"(?:(?P<call>\(){_GAP}(?:(?P<name>{_NAME})|(?P<macro>\w*)))?",
    re.IGNORECASE,
)
_RAW_STRING = re.compile(r'R"([^\s()\\]{0,16})\(.*?(?:\)\1"|\Z)', re.DOTALL)
_CLOCK = re.compile(r"__(?:DATE|TIME|TIMESTAMP)__")

UNKNOWN = ""  # stands for a macro whose value cannot be read off the text


class Use(NamedTuple):
    """A header's name in a directive, with its quotes or brackets, or the macro that gives it."""

    name: str
    start: int  # in the directive's text
    later: bool  # the search goes on after the folder of the present file
    is_test: bool  # `__has_include`

    @property
    def is_literal(self) -> bool:
        return self.name.startswith(('"', "<"))


class Directive(NamedTuple):
    start: int
    end: int
    text: str  # as one line
    uses: list[Use]
    in_raw_string: bool  # or so it seems; then its text must not change


class Scan(NamedTuple):
    directives: list[Directive]  # those with uses
    definitions: list[tuple[str, str]]  # each macro, with the header's name that it is or UNKNOWN
    reads_clock: bool


def _tests(line: str) -> Iterator[Use]:
    for test in _TEST.finditer(line):
        builtin, later = test["word"].startswith("__has"), test["word"].endswith("_next")
        if builtin and test["call"]:
            group = "name" if test["name"] else "macro"
            yield Use(test[group], test.start(group), later, True)
        elif not test["defined"] and (builtin or test["call"]):  # it goes through a macro
            yield Use(UNKNOWN, test.start(), later, True)


def _uses(line: str, word: str, at: int) -> list[Use]:
    if word in ("include", "include_next", "import"):
        operand = _OPERAND.match(line, at)
        assert operand
        return [Use(operand[0], at, word == "include_next", False)]
    if word not in ("if", "elif", "define") or "has_include" not in line.lower():
        return []
    # Old compilers get a stand-in for it, which is no use of it.
    return [] if word == "define" and line.startswith("__has_", at) else list(_tests(line))


def scan(code: str) -> Scan:
    raw_edges = [edge for match in _RAW_STRING.finditer(code) for edge in match.span()]
    directives, definitions = [], []
    for match in _LINE.finditer(code):
        line = _SPLICE.sub("", match[0])
        parts = _PARTS.match(line)
        assert parts
        if parts["word"] == "define" and (definition := _DEFINITION.match(parts["rest"])):
            definitions.append((definition["macro"], definition["value"] or UNKNOWN))
        if uses := _uses(line, parts["word"], parts.start("rest")):
            in_raw_string = bisect.bisect(raw_edges, match.start()) % 2 == 1
            directives.append(Directive(*match.span(), line, uses, in_raw_string))
    return Scan(directives, definitions, bool(_CLOCK.search(code)))


def line_directive(name: str, number: int = 1) -> str:
    escaped = name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
    return f'#line {number} "{escaped}"\n'
