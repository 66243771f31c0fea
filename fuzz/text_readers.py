"""The Python readers of text, in groups by kind of input, each with its seeds.

A reader here raises only if something is wrong: it absorbs the errors that its callers expect.
"""

from __future__ import annotations

import contextlib
import re
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from cuda_ext import _spelling
from cuda_ext._checks import ptx_lines, sources
from cuda_ext._checks.statements import Statements
from cuda_ext._compile import (
    diagnostics,
    directives,
    host_code,
    link_options,
    names,
    precompiled,
    preprocessing,
    probes,
    text,
)
from cuda_ext._compile.implicit_names import ImplicitNames
from cuda_ext._compile.request import lines, make_request
from cuda_ext._compile.snapshot import Snapshot

SEEDS = Path(__file__).with_name("seeds")
NO_TOOLKIT: Any = types.SimpleNamespace(include_dirs=(), stamps={})


class Group(NamedTuple):
    readers: list[Callable[[str], object]]
    seed_file: str

    def seeds(self) -> list[str]:
        return (SEEDS / self.seed_file).read_text().split("\n\n")


def includes(code: str) -> None:
    """The text is also its own header. It may name none of this machine's files."""
    if re.search(r'["<][/\\]|\.\.|\0', code):
        return
    request = make_request(code, headers={"a.h": code})
    snapshot = Snapshot(request, NO_TOOLKIT)
    assert snapshot.source.count("\n") == request.source.count("\n") + 1, "a line was lost"
    recipe = {"compiler": "nvrtc", "name": request.name, "path": ""}
    recipe |= {"source": snapshot.source, "headers": snapshot.headers}
    sources.Sources(None)._add_recipe(recipe)


def whole_programs(code: str) -> None:
    host_code._has_host_code(code)
    host_code._DEPENDS_ON_HOST.search(code)


def leading_includes(code: str) -> None:
    precompiled._split(f"{directives.line_directive('k.cu')}{code}\n", "k.cu")


def statements(code: str) -> None:
    read, count = Statements(code), code.count("\n") + 1
    for found in (read.executable(set()), read.executable({1, count}), read.excluded()):
        assert all(1 <= number <= count for number in found)


def implicit_names(code: str) -> None:
    known = ImplicitNames(code)
    known.learn(code)
    known.text()


def preprocessed(output: str) -> None:
    read = preprocessing._read(text.encode(output), "", 0)
    assert read.code.count(b"\n") == output.count("\n"), "a line was lost"


def line_information(ptx: str) -> None:
    ptx_lines.with_code(text.encode(ptx))
    ptx_lines.with_inherited_lines_apart(text.encode(ptx))


def log(message: str) -> None:
    diagnostics.refusal("k.cu", preprocessing._tidy_log(precompiled.without_notices(message)))
    diagnostics.shows_host_code(message)
    diagnostics.count_errors(message)
    precompiled.is_remark(message)


def options(given: str) -> None:
    with contextlib.suppress(ValueError):
        make_request("", options=given.split("\n"))
    with contextlib.suppress(ValueError):
        for_linker = link_options.split(lines(given.split("\n"), "options")).linker
        link_options.for_nvjitlink(for_linker, lto=True)
        link_options.for_driver(for_linker)


def cpp_names(given: str) -> None:
    name, _, wanted = given.partition("\n")
    record = names.Named("entry", name, names.parameter_list(name), False, 0)
    index = names.Index("kernel", [record], {})
    assert index.matches(name) == [0]
    index.matches(wanted)
    _spelling.declaration(_spelling.readable(name), "x")


GROUPS = {
    "source": Group(
        [
            directives.scan,
            includes,
            whole_programs,
            leading_includes,
            statements,
            implicit_names,
            probes.guessed,
        ],
        "source.txt",
    ),
    # What goes to the compilers, and what comes from them.
    "tools": Group(
        [options, cpp_names, preprocessed, line_information, log, implicit_names], "tools.txt"
    ),
}
