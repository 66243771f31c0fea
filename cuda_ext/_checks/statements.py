"""Corrects the compiler's list of lines with code, from the text of the file.

The compiler gives code to closing braces, and none to a static, inline or template function that
nothing uses.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator

_COMMENT_OR_LITERAL = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)
    |\b(?:u8|[uUL])?R"([^\s()\\]{0,16})\(.*?(?:\)\1"|\Z)
    |"(?:\\.|[^"\\\n])*"?|(?<![0-9A-Fa-f])'(?:\\.|[^'\\\n]){1,16}'""",
    re.DOTALL | re.VERBOSE,
)
_PRAGMA = re.compile(r"/[/*].*\bpragma[:\s]\s*no\s*cover", re.IGNORECASE)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)(?:\\\n|.)*", re.MULTILINE)
_GUARD = re.compile(r"\s*#\s*if(?:ndef\s+|\s*!\s*defined[\s(]*)(\w+)[\s)]*#\s*define\s+\1\b")
_DEVICE_MACRO = re.compile(r"#[ \t]*define[ \t]+(\w+)[ \t][\w \t]*__(?:device|global)__")
_PUNCTUATION = re.compile(r"[(){};]")
_MORE_INITIALIZERS = re.compile(r"\s*[,{]")
_LABEL = r"(?:case\b(?:[^;:]|::)*|(?!case\b)\w+\s*)(?<!:):(?!:)"
# A label has the code that falls through to it, and none that jumps to it.
_ONLY_STRUCTURE = re.compile(rf"(?:[\s{{}}();]|else\b|{_LABEL})*")
_BEFORE_STATEMENT = re.compile(rf"(?:\s|else\b|do\b|{_LABEL})*")
_CONTROL = re.compile(r"(?:if|for|while|switch)\b[^(]*\(")
_ACTION = re.compile(r"[(=]|\+\+|--|\b(?:return|break|continue|goto)\b")
_DECLARATION = re.compile(r"(?:using|typedef|static_assert|static|constexpr|extern|__shared__)\b")
_MOST_UNBALANCED = 16  # each of them is read to the end of the file


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _ends(code: str, start: int) -> Iterator[tuple[int, str, int]]:
    """The braces and semicolons outside parentheses: the offset, which one, and the depth after."""
    parentheses = depth = 0
    for match in _PUNCTUATION.finditer(code, start):
        parentheses = max(0, parentheses + (match[0] == "(") - (match[0] == ")"))
        if not parentheses and match[0] != ")":
            depth += (match[0] == "{") - (match[0] == "}")
            yield match.start(), match[0], depth


def _unconditional(code: str) -> str:
    """Without directives, and without what any `#if` but an include guard might leave out."""
    pieces, done = [], 0
    conditions: list[bool] = []
    for match in _DIRECTIVE.finditer(code):
        before = code[done : match.start()]
        pieces += [_blank(before) if any(conditions) else before, _blank(match[0])]
        done = match.end()
        if match[1].startswith("if"):
            conditions.append(not _GUARD.match(code, match.start()))
        elif match[1].startswith("el") and conditions:
            conditions[-1] = True
        elif match[1] == "endif" and conditions:
            conditions.pop()
    return "".join([*pieces, code[done:]])


def _last_braces(code: str, start: int) -> tuple[int, int] | None:
    """Of the declaration at `start`. With no braces, its end twice; with no end, None."""
    opening = None
    for at, mark, depth in _ends(code, start):
        if mark == "{" and depth == 1:
            opening = at
        elif depth <= 0 and not (mark == "}" and _MORE_INITIALIZERS.match(code, at + 1)):
            return opening or at, at
    return None


def _definitions(code: str, markers: list[str]) -> Iterator[tuple[int, int, int]]:
    """For each function with a marker and a body, the offsets of the marker and of the braces."""
    done = unbalanced = 0
    for marker in re.finditer(rf"\b(?:{'|'.join(markers)})\b", code):
        if marker.start() < done:
            continue
        if braces := _last_braces(code, marker.start()):
            done, closing = braces
            if done < closing and "(" in code[marker.start() : done]:
                yield marker.start(), done, closing
        elif (unbalanced := unbalanced + 1) > _MOST_UNBALANCED:
            return


def _after_parentheses(code: str, start: int) -> int:
    """`start` is inside the first."""
    depth = 1
    for match in _PUNCTUATION.finditer(code, start):
        depth += (match[0] == "(") - (match[0] == ")")
        if not depth:
            return match.end()
    return len(code)


def _statements(code: str) -> Iterator[int]:
    """The offsets of those that do something."""
    start = 0
    for end, _, _ in _ends(code, 0):
        while (skipped := _BEFORE_STATEMENT.match(code, start, end)) and (
            control := _CONTROL.match(code, skipped.end(), end)
        ):
            yield control.start()
            start = _after_parentheses(code, control.end())
        first = skipped.end() if skipped else end
        if _ACTION.search(code, first, end) and not _DECLARATION.match(code, first):
            yield first
        start = end + 1


class Statements:
    def __init__(self, source: str) -> None:
        self._source = source
        self._code = _COMMENT_OR_LITERAL.sub(lambda match: _blank(match[0]), source)
        self._lines = self._code.split("\n")
        self._starts = [0, *(match.end() for match in re.finditer("\n", source))]

    def _line_at(self, offset: int) -> int:
        return bisect.bisect(self._starts, offset)

    def executable(self, with_code: set[int]) -> set[int]:
        return {
            number
            for number in with_code.union(self._of_dropped_functions(with_code))
            if not _ONLY_STRUCTURE.fullmatch(self._lines[number - 1])
        }

    def _of_dropped_functions(self, with_code: set[int]) -> Iterator[int]:
        code = _unconditional(self._code)
        markers = sorted({"__device__", "__global__", *_DEVICE_MACRO.findall(self._code)})
        for marker, opening, closing in _definitions(code, markers):
            head = code[max(code.rfind(each, 0, marker) for each in ";{}") + 1 : opening]
            span = range(self._line_at(marker), self._line_at(closing) + 1)
            # A constexpr function may have done its work in the compiler.
            if with_code.isdisjoint(span) and not re.search(r"\bconst(expr|eval)\b", head):
                body = code[opening + 1 : closing]
                yield from (self._line_at(opening + 1 + at) for at in _statements(body))

    def excluded(self) -> set[int]:
        """Each line with `// pragma: no cover`, and the rest of the statement that it begins."""
        numbers: set[int] = set()
        for comment in _COMMENT_OR_LITERAL.finditer(self._source):
            first = self._line_at(comment.start())
            if _PRAGMA.match(comment[0]) and self._lines[first - 1].strip():
                numbers.update(range(first, max(first, self._last_of_statement(first)) + 1))
        return numbers

    def _last_of_statement(self, number: int) -> int:
        line, start = self._lines[number - 1], self._starts[number - 1]
        last_token = start + len(line.rstrip()) - 1
        start += len(line) - len(line.lstrip("} \t"))  # as in `} else {`
        if start > last_token or line.lstrip().startswith("#"):
            return number
        for at, _, depth in _ends(self._code, start):
            if depth <= 0 and at >= last_token:
                last = self._line_at(at)
                goes_on = re.match(r"\s*}\s*else\b", self._lines[last - 1])
                return last - bool(goes_on)
        return number
