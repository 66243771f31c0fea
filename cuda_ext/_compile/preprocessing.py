"""Preprocesses a source with nvcc, once for all of its builds, and learns which files that read."""

from __future__ import annotations

import bisect
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cuda_ext._compile import diagnostics, text
from cuda_ext._compile.directives import line_directive
from cuda_ext._compile.includes import NOWHERE, is_library
from cuda_ext._compile.names import address_of
from cuda_ext._compile.nvcc import Workspace
from cuda_ext._compile.toolchain import LIBRARY_SHIMS
from cuda_ext._compile.unit import Recipe

INSTANCE_PREFIX = "__cx_instance_"
_COPIES = "copies"  # the folder that stands for `/`
# These configure the system's headers, which nvcc includes ahead of the source.
_EARLY_MACRO = re.compile(r"#(define|undef) (_|CUDA)")
_LINE = re.compile(
    rb'\n#(?: \d+ "(?P<file>(?:[^"\\\n]|\\.)*)" (?P<flags>[12].*)'
    rb'|(?:include(?P<later>_next)?|import) (?P<name>"[^"\n]*"|<[^>\n]*>).*)'
)
_RAW_OPENING = re.compile(rb'R"(?<![A-KM-TV-Za-tv-z0-79_]R")([^\s()\\"]{0,16})\(')
# ptxas cannot read such a name in the line information.
_MARKER_WITH_QUOTE = re.compile(rb'\n# \d+ "[^"\n]*\\"[^\n]*(?=")')


class Preprocessed(NamedTuple):
    code: bytes
    log: str
    files: dict[str, bool]  # each one read from the disk, and whether it is a system header
    includes: set[tuple[str, str, bool]]  # the includer, the "name" or <name>, and `include_next`
    started_ns: int  # by the file system's clock


def _raw_edges(output: bytes) -> list[int]:
    """Where raw strings start and end. What has no end only looks like one, as `"R";f(` does."""
    edges: list[int] = []
    absent = set()
    for opening in _RAW_OPENING.finditer(output):
        closing = b')%s"' % opening[1]
        if closing in absent or (edges and opening.start() < edges[-1]):
            continue
        if (at := output.find(closing, opening.end())) < 0:
            absent.add(closing)
        else:
            edges += opening.start(), at + len(closing)
    return edges


def _read(output: bytes, log: str, started_ns: int) -> Preprocessed:
    """With -dI the output shows each `#include` that took effect, which must then be cut."""
    raw_edges = _raw_edges(output)
    files, includes, open_files, pieces, done = {}, set(), [""], [], 0
    for match in _LINE.finditer(output):
        if bisect.bisect(raw_edges, match.start()) % 2:
            continue
        if match["name"]:
            includes.add((open_files[-1], os.fsdecode(match["name"]), bool(match["later"])))
            pieces.append(output[done : match.start() + 1])
            done = match.end()
        elif match["flags"].startswith(b"1"):
            open_files.append(text.unescaped_path(match["file"]))
            files[open_files[-1]] = b"3" in match["flags"]
        elif len(open_files) > 1:
            open_files.pop()
    code = b"".join([*pieces, output[done:]])
    code = _MARKER_WITH_QUOTE.sub(lambda match: match[0].replace(b'\\"', b"'"), code)
    on_disk = {path: system for path, system in files.items() if os.path.isabs(path)}
    return Preprocessed(text.as_utf8(code), log, on_disk, includes, started_ns)


def _copy_of(path: str) -> str:
    return _COPIES + os.path.normpath(path)


def _folders(recipe: Recipe, copied: bool, on_disk: bool) -> Iterator[str]:
    """The host compiler's options for them: the copies first, then the real ones where needed."""

    def versions(folder: str) -> list[str]:
        inside = os.path.normpath(folder).rstrip("/") + "/"
        has_copies = copied and any(path.startswith(inside) for path in recipe["headers"])
        return [_copy_of(folder)] * copied + [folder] * (
            on_disk or not has_copies or is_library(folder)
        )

    yield f"-I{_copy_of(NOWHERE)}"
    for folder in recipe["include_dirs"]:
        yield from (f"-I{each}" for each in versions(folder))
    last = versions(os.path.dirname(recipe["path"])) if recipe["path"] else []
    for folder in (*last, LIBRARY_SHIMS):
        yield from ("-idirafter", folder)


def _instances(names: Sequence[str]) -> str:
    """Each address makes the compiler build the instance, and shows its entry in the PTX."""
    return line_directive("<instantiate>") + "".join(
        f"__device__ const volatile void *{INSTANCE_PREFIX}{number} = "
        f"(const volatile void *)({address_of(name)});\n"
        for number, name in enumerate(names)
    )


def _inputs(recipe: Recipe, copied: bool, on_disk: bool) -> dict[str, bytes]:
    texts = {
        _copy_of(path): line_directive(os.path.normpath(path).removeprefix(f"{NOWHERE}/")) + code
        for path, code in recipe["headers"].items()
        if copied or path.startswith(f"{NOWHERE}/")
    }
    source = recipe["path"]
    if copied or not source:
        source = _copy_of(source or f"{NOWHERE}/.source")
        texts[source] = line_directive(recipe["name"]) + recipe["source"]
    prelude = [f"{line}\n" for line in recipe["prelude"].split("\n")]
    if copied:
        forced = {
            f'#include "{path}"\n': f'#include "../{_copy_of(path)}"\n'
            for path in recipe["headers"]
        }
        prelude = [forced.get(line, line) for line in prelude]
    texts["ours/early.h"] = "".join(filter(_EARLY_MACRO.match, prelude))
    late = itertools.filterfalse(_EARLY_MACRO.match, prelude)
    texts["ours/late.h"] = line_directive("<options>") + "".join(late)
    texts["ours/main.cu"] = _instances(recipe["instantiate"])
    texts["ours/before"] = _response(
        ["-dI", "-include", "ours/early.h", *_folders(recipe, copied, on_disk)]
    )
    texts["ours/after"] = _response(["-include", "ours/late.h", "-include", source])
    return {name: text.encode(code) for name, code in texts.items()}


def _response(words: Sequence[str]) -> str:
    """A file of options for gcc or clang."""
    return "".join('"{}"\n'.format(re.sub(r'["\\]', r"\\\g<0>", word)) for word in words)


def _tidy_log(log: str) -> str:
    ours = r"(?m)^(In file included| +) from (<command-line>|(\./)?ours/[\w.]+)[:\d]*[,:]\n"
    return re.sub(ours, "", log).replace(f"{_COPIES}{NOWHERE}/", "")


def preprocess(
    space: Workspace, recipe: Recipe, options: Sequence[str], *, copied: bool, on_disk: bool
) -> Preprocessed:
    """From `copied` texts of the recipe, the user's files `on_disk`, or both in that order."""
    arguments = ["-E", *options, "-Xcompiler=@ours/before,-include,cuda_runtime.h,@ours/after"]
    run = space.start(_inputs(recipe, copied, on_disk), [*arguments, "ours/main.cu", "-o", "out"])
    started_ns = os.stat(f"{run.folder}/ours/main.cu").st_ctime_ns
    succeeded, log = run.wait()
    if not succeeded:
        raise diagnostics.refusal(recipe["name"], _tidy_log(log))
    return _read(run.read("out"), _tidy_log(log), started_ns)
