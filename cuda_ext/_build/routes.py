"""The ways to a `Program`: compiling, linking, loading and unpickling."""

from __future__ import annotations

import contextlib
import functools
import os
import warnings
from collections.abc import Sequence
from typing import Any

from cuda_ext import _image
from cuda_ext._build import cache, images, state, text, unit
from cuda_ext._build.program import Program
from cuda_ext._build.request import Request, items, lines, make_request
from cuda_ext._build.unit import Unit
from cuda_ext._core import ImageError
from cuda_ext._specs import Target

_DEVICE_RUNTIME = "cudadevrt"


def _compile(target: Target, request: Request) -> Unit:
    capability, machine_code, driver_version = target
    key = cache.make_key(capability, machine_code, driver_version // 1000, request)
    parts = cache.load(key, unit.PARTS)
    if parts:
        with contextlib.suppress(ValueError, TypeError):
            return unit.from_parts(parts)
    from cuda_ext._build.compiling import compile_request

    compiled, made_from = compile_request(target, request)
    if made_from:
        cache.store(key, unit.to_parts(compiled), made_from)
    return compiled


def _program(target: Target, units: Sequence[Unit], link_options: Sequence[str] | None) -> Program:
    for each in units:
        if each.warning:
            warnings.warn(each.warning, RuntimeWarning, stacklevel=3)
    first = units[0]
    description = first.description
    if link_options is not None or (first.recipe and description and description["relocatable"]):
        from cuda_ext._build.linking import link_units

        return link_units(target, units, link_options or ())
    if description is None or description["relocatable"]:
        what = images.NOUNS[first.kind] + (" of relocatable code" if description else "")
        raise ImageError(f"{first.name} is {what}, which must be linked first: pass it to link()")
    if description["undefined"]:
        missing = ", ".join(map(_image.demangle, description["undefined"]))
        raise ImageError(
            f"{first.name} uses what it does not define ({missing}): pass it to link() with the "
            "files that do"
        )
    return Program(target, units, images.code_for(target, first), description)


def _read_file(path: Any) -> tuple[str, bytes]:
    with open(os.fspath(path), "rb") as file:  # fspath refuses an int, which open would take
        return os.fsdecode(path), file.read()


def _source_or_image(target: Target, name: str, data: bytes, **how_to_compile: Any) -> Unit:
    source = text.decode(data) if images.recognise(data)[0] == "unknown" else None
    if not source or source.startswith(("\x7f", "PíU")):  # the start of a cubin or fatbin
        return images.read_unit(target, name, data)
    shown = " ".join(name.splitlines())
    return _compile(target, make_request(source, name=shown, **how_to_compile))


def _link_inputs(target: Target, inputs: Sequence[Any], **how_to_compile: Any) -> list[Unit]:
    units = []
    for number, item in enumerate(inputs, 1):
        name, data, folders = f"input {number}", images.as_bytes(item), []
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
            folders = [os.path.dirname(name)]
        if data is None:
            raise TypeError(
                f"{name} to link must be a path, bytes or PTX text, not {type(item).__name__}"
            )
        folders += how_to_compile.get("include_dirs", ())
        settings = {**how_to_compile, "include_dirs": folders, "relocatable": True}
        units.append(_source_or_image(target, name, data, **settings))
    return units


def compile_program(
    target: Target,
    source: str,
    *,
    options: Any = (),
    defines: Any = None,
    include_dirs: Any = (),
    headers: Any = None,
    instantiate: Any = (),
    link: Any = (),
    name: Any = None,
) -> Program:
    inputs = items(link, "link")
    shared: dict[str, Any] = {  # these also apply to the sources among the inputs
        "options": lines(options, "options"),
        "defines": defines,
        "include_dirs": items(include_dirs, "include_dirs"),
        "headers": headers,
    }
    request = make_request(
        source, instantiate=instantiate, name=name, relocatable=bool(inputs), **shared
    )
    units = [_compile(target, request), *_link_inputs(target, inputs, **shared)]
    if not request.relocatable:
        return _program(target, units, None)
    from cuda_ext._build.link_options import implied_by_compile

    return _program(target, units, implied_by_compile(request))


def link_program(target: Target, *inputs: Any, options: Any = ()) -> Program:
    from cuda_ext._build.link_options import split

    if len(inputs) == 1 and isinstance(inputs[0], (list, tuple)):
        inputs = tuple(inputs[0])
    split_options = split(lines(options, "options"))
    units = _link_inputs(target, inputs, options=split_options.compiler)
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


def program_from_file(target: Target, path: Any) -> Program:
    name, data = _read_file(path)
    loaded = _source_or_image(target, name, data, include_dirs=[os.path.dirname(name)])
    return _program(target, [loaded], None)


@functools.lru_cache(maxsize=32)
def _unpickled(target: Target, parts: tuple[bytes, ...]) -> Program:
    return _program(target, *state.load(target, parts))


def program_from_state(target: Target, pickled: object) -> Program:
    return _unpickled(target, state.check(pickled))
