"""The ways to a `Program`: compiling, linking, loading and unpickling."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Sequence
from typing import Any

from cuda_ext._compile import cached, debug_builds, diagnostics, images, loading, state, text
from cuda_ext._compile.program import Program
from cuda_ext._compile.request import Request, items, lines, make_request
from cuda_ext._compile.unit import Unit
from cuda_ext._core import CompileError, ImageError, _warn
from cuda_ext._specs import Target

_DEVICE_RUNTIME = "cudadevrt"
_SUFFIXES = (".cu", ".cuh", ".cpp", ".h", ".ptx", ".cubin", ".fatbin", ".o", ".so")
_LONGEST_PATH = 4096
_SOURCE_KEYWORDS = (
    "options",
    "defines",
    "include_dirs",
    "headers",
    "instantiate",
    "link",
    "name",
    "compiler",
)


def _program(target: Target, units: Sequence[Unit], link_options: Sequence[str] | None) -> Program:
    for each in units:
        if each.warning:
            _warn(each.warning, RuntimeWarning)
    units = [debug_builds.to_load(target, each) for each in units]
    first = units[0]
    if (
        link_options is None
        and first.recipe
        and first.description
        and first.description["relocatable"]
    ):
        link_options = ()
    parts = loading.parts_of(target, units, link_options)
    return Program(target, units, parts, None if link_options is None else list(link_options))


def _read_file(path: Any) -> tuple[str, bytes]:
    with open(os.fspath(path), "rb") as file:  # fspath refuses an int, which open would take
        return os.fsdecode(path), file.read()


def _source_text(data: bytes) -> str | None:
    source = text.decode(data) if images.recognise(data)[0] == "unknown" else None
    is_stump = source and source.startswith(("\x7f", "PíU"))  # of a cubin or a fatbin
    return None if is_stump else source


def _link_inputs(
    target: Target, inputs: Sequence[Any], **how_to_compile: Any
) -> list[Unit | Request]:
    units: list[Unit | Request] = []
    for number, item in enumerate(inputs, 1):
        name, data, path = f"input {number}", images.as_bytes(item), ""
        if isinstance(item, str) and item == _DEVICE_RUNTIME:
            continue  # it is added wherever it is needed
        is_text = isinstance(item, str) and data and images.recognise(data)[0] == "ptx"
        if isinstance(item, (str, os.PathLike)) and not is_text:
            if isinstance(item, str) and ("\n" in item or "__device__" in item):
                raise ImageError(
                    f"{name} is a str that is neither PTX nor a path; give CUDA C++ as bytes, as a "
                    "file, or to compile()"
                )
            name, data = _read_file(item)
            path = name
        if data is None:
            raise TypeError(
                f"{name} to link must be a path, bytes or PTX text, not {type(item).__name__}"
            )
        if source := _source_text(data):
            request = make_request(
                source, name=text.one_line(name), path=path, relocatable=True, **how_to_compile
            )
            units.append(request)
        else:
            units.append(images.read_unit(target, name, data))
    return units


def _built(target: Target, inputs: Sequence[Unit | Request]) -> list[Unit]:
    """The compilers disagree on `int64_t`, so if one source needs nvcc, all that can follow it."""
    units = [
        cached.compile_request(target, each) if isinstance(each, Request) else each
        for each in inputs
    ]
    if any(unit.compiler == "nvcc" for unit in units):
        for position, each in enumerate(inputs):
            if isinstance(each, Request) and units[position].compiler != "nvcc":
                with contextlib.suppress(CompileError):
                    units[position] = cached.compile_request(target, each._replace(compiler="nvcc"))
    return units


def _check_is_source(request: Request) -> None:
    """Neither of these could compile, and the compiler's errors would not say why."""
    source = request.source.strip()
    is_one_line = len(source) < _LONGEST_PATH and not re.search(r"[\n;{}#]|//|/\*", source)
    if is_one_line and (source.lower().endswith(_SUFFIXES) or os.path.isfile(source)):
        path = os.path.expanduser(source)
        problem = f"{source!r} is the name of a file: use Module.from_file({path!r})"
    elif images.recognise(text.encode(source[:_LONGEST_PATH]))[0] == "ptx":
        problem = "this is PTX: use Module(text)"
    else:
        return
    raise diagnostics.compile_error("compile() takes the text of CUDA C++", problem)


def compile_program(
    target: Target,
    source: str,
    *,
    instantiate: Any = (),
    link: Any = (),
    name: Any = None,
    path: str = "",
    **shared: Any,
) -> Program:
    """`shared` has the other keywords of `make_request`, which apply to linked sources too."""
    inputs = items(link, "link")
    # An iterator can be read only once.
    shared["options"] = lines(shared.get("options", ()), "options")
    shared["include_dirs"] = items(shared.get("include_dirs", ()), "include_dirs")
    request = make_request(
        source, instantiate=instantiate, name=name, path=path, relocatable=bool(inputs), **shared
    )
    if not path:
        _check_is_source(request)
    units = _built(target, [request, *_link_inputs(target, inputs, **shared)])
    if not request.relocatable:
        return _program(target, units, None)
    from cuda_ext._compile.link_options import implied_by_compile

    return _program(target, units, implied_by_compile(request))


def link_program(target: Target, *inputs: Any, options: Any = ()) -> Program:
    from cuda_ext._compile.link_options import split

    if len(inputs) == 1 and isinstance(inputs[0], (list, tuple)):
        inputs = tuple(inputs[0])
    split_options = split(lines(options, "options"))
    units = _built(target, _link_inputs(target, inputs, options=split_options.compiler))
    if not units:
        raise TypeError("link() needs at least one input: PTX, a cubin, an object or a .cu file")
    if split_options.compiler_only and not any(each.recipe for each in units):
        raise ValueError(
            f"the linker has no option {split_options.compiler_only[0]}, and no input is source "
            "that it could apply to"
        )
    return _program(target, units, split_options.linker)


def program_from_image(target: Target, image: Any) -> Program:
    data = images.as_bytes(image)
    if data is None:
        advice = "; for a path use Module.from_file" if isinstance(image, os.PathLike) else ""
        raise TypeError(f"an image must be a str or bytes-like, not {type(image).__name__}{advice}")
    return _program(target, [images.read_unit(target, "the image", data)], None)


def program_from_file(target: Target, path: Any, **keywords: Any) -> Program:
    if unknown := keywords.keys() - _SOURCE_KEYWORDS:
        raise TypeError(
            f"from_file() has no keyword {min(unknown)!r}; it takes {', '.join(_SOURCE_KEYWORDS)}"
        )
    name, data = _read_file(path)
    if source := _source_text(data):
        keywords["name"] = keywords.get("name") or text.one_line(name)
        return compile_program(target, source, path=name, **keywords)
    unit = images.read_unit(target, name, data)
    if given := [
        key for key, value in keywords.items() if value and (key, value) != ("compiler", "auto")
    ]:
        raise TypeError(f"{name} is already built, and {given[0]}= applies only to CUDA C++ source")
    return _program(target, [unit], None)


@functools.lru_cache(maxsize=32)
def _unpickled(target: Target, parts: tuple[bytes, ...]) -> Program:
    return _program(target, *state.load(target, parts))


def program_from_state(target: Target, pickled: object) -> Program:
    return _unpickled(target, state.check(pickled))
