"""Lists the kernels and symbols in a file of device code, with no driver."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cuda_ext import _image
from cuda_ext._compile import binaries, cached, images, listings, text
from cuda_ext._compile.request import make_request
from cuda_ext._compile.type_graph import TypeGraph
from cuda_ext._compile.unit import Unit, image_unit
from cuda_ext._core import CompileError, ImageError
from cuda_ext._schema import Description, Entry, Kernel, Param, Type, Variable
from cuda_ext._specs import Target
from cuda_ext._spelling import declaration

# Source is compiled to PTX for this device, since there may be no real one to ask.
_TARGET = Target(compute_capability=(9, 0), runs_machine_code=False, driver_version=13000)
_ARCH_PREFIXES = {"cubin": "sm", "ptx": "compute", "ltoir": "lto", "unknown": "unknown"}


def _declaration(types: list[Type], index: int, name: str) -> str:
    return declaration(TypeGraph(types).spelling(index), name)


def _parameter(types: list[Type], param: Param) -> str:
    if param["type"] is not None:
        return _declaration(types, param["type"], param["name"])
    if param["ptr"]:
        return "void *"
    if param["ptx_type"] and not param["ptx_type"].endswith("[]"):
        return f".{param['ptx_type']}"
    return _size(param["size"])


def _size(size: int) -> str:
    return "1 byte" if size == 1 else f"{size} bytes"


def _kernel(types: list[Type], kernel: Kernel) -> str:
    return f"{kernel['name']}({', '.join(_parameter(types, each) for each in kernel['params'])})"


def _symbol(types: list[Type], variable: Variable) -> str:
    index, name = variable["type"], variable["name"]
    declared = name if index is None else _declaration(types, index, name)
    return f"{variable['space']:8}  {declared}  ({_size(variable['size'])})"


def _section(title: str, lines: list[str]) -> Iterator[str]:
    yield f"{title}:" if lines else f"{title}: none"
    yield from (f"  {line}" for line in sorted(lines))


def _contents(description: Description) -> Iterator[str]:
    if not description["readable"]:
        yield "It is compressed: install libzstd and liblz4 to read it."
        return
    types, kernels = description["types"], description["kernels"]
    variables = [each for each in description["variables"] if not each["internal"]]
    yield from _section("kernels", [_kernel(types, each) for each in kernels])
    yield from _section("symbols", [_symbol(types, each) for each in variables])
    exported = [
        _image.demangle(each["entry"])
        for each in description["functions"]
        if each["defined"] and each["linkage"] == "global"
    ]
    if exported:
        yield from _section("device functions", exported)
    if description["undefined"]:
        yield from _section("undefined", list(map(_image.demangle, description["undefined"])))
    if description["dwarf_error"]:
        yield f"Types are missing: {description['dwarf_error']}."
    elif any(each["origin"] == "none" and each["params"] for each in kernels) or any(
        each["type"] is None for each in variables
    ):
        yield "Some types are unknown: give signature= and dtype=, or build with -G."


def _arch(entry: Entry) -> str:
    return f"{_ARCH_PREFIXES[entry['kind']]}_{entry['arch']}{entry['arch_suffix']}"


def _container(data: bytes) -> Iterator[str]:
    fatbins = [
        each for each in binaries.fatbins(data) if each.for_linker or not binaries.is_empty(each)
    ]
    if not fatbins:
        yield "It holds no device code."
    for fatbin in fatbins:
        yield ""
        yield "built for " + ", ".join(map(_arch, fatbin.entries))
        # PTX says more about parameters than a cubin does.
        readable = [
            (entry["kind"] == "ptx", entry["arch"], index)
            for index, entry in enumerate(fatbin.entries)
            if entry["kind"] in ("ptx", "cubin")
        ]
        if not readable:
            yield "Only the linker can read it."
        elif (code := _image.extract(fatbin.data, max(readable)[-1])) is None:
            yield "It is compressed: install libzstd and liblz4 to read it."
        else:
            yield from _contents(_image.describe(code))


def _compiled(name: str, data: bytes, options: Sequence[str], relocatable: bool) -> Unit:
    source = text.decode(data)
    if not source:
        raise ImageError(f"{name} is neither CUDA C++ nor compiled device code")
    shown = text.one_line(name)
    request = make_request(source, name=shown, path=name, options=options, relocatable=relocatable)
    return cached.compile_request(_TARGET, request)


def _ptx(name: str, data: bytes, options: Sequence[str]) -> Iterator[str]:
    kind, data = images.recognise(data)
    unit = image_unit(name, kind, data, None)
    if kind == "unknown":
        try:
            unit = _compiled(name, data, options, relocatable=False)
        except CompileError:
            unit = _compiled(name, data, options, relocatable=True)
    ptx = listings.ptx(_TARGET, [unit])
    if ptx is None:
        raise ImageError(f"{name} holds no PTX")
    yield from ptx.expandtabs().splitlines()


def _source(name: str, data: bytes, options: Sequence[str]) -> Iterator[str]:
    unit = _compiled(name, data, options, relocatable=True)  # it may call what another file defines
    yield f"{name}: CUDA C++ source"
    if unit.description:
        yield from _contents(unit.description)
    yield from unit.warning.splitlines()


def _lines(name: str, data: bytes, options: Sequence[str]) -> Iterator[str]:
    kind, data = images.recognise(data)
    if kind == "unknown":
        yield from _source(name, data, options)
    elif kind == "ltoir":
        yield f"{name}: LTO-IR, which only the linker can read"
    elif kind in ("ptx", "cubin"):
        description = _image.describe(data)
        version = "PTX {}.{}".format(*divmod(description["ptx_version"], 10))
        what = "a relocatable cubin" if description["relocatable"] else "a cubin"
        arch = f"sm_{description['arch']}{description['arch_suffix']}"
        yield f"{name}: {version if kind == 'ptx' else what} for {arch}"
        yield from _contents(description)
    else:
        yield f"{name}: {images.NOUNS[kind]}"
        yield from _container(data)


def _printable(line: str) -> str:
    """A name in a file must not be able to steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def report(path: str | os.PathLike[str], options: Sequence[str] = (), ptx: bool = False) -> str:
    """Raises OSError, ImageError, or for source also CompileError and NotSupportedError."""
    name = os.fsdecode(path)
    with open(name, "rb") as file:
        data = file.read()
    try:
        return "\n".join(map(_printable, (_ptx if ptx else _lines)(name, data, options)))
    except ValueError as error:
        raise ImageError(f"{name} cannot be read: {error}") from None
