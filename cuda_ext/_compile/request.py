"""Checks the arguments of `compile`, and sorts its options by who must act on them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cuda_ext._compile import text
from cuda_ext._compile.options import classify

DEFAULT_NAME = "source.cu"

_COMPILERS = ("auto", "nvrtc", "nvcc")
_RELOCATABLE = {"-dc", "--device-c", "-rdc=true", "--relocatable-device-code=true"}
_WHOLE_PROGRAM = {"-dw", "--device-w", "-rdc=false", "--relocatable-device-code=false"}
_LTO = {"-dlto", "--dlink-time-opt"}
_ARCH = r"(?:sm|compute|lto)_(\d{2,3}[af]?)"
_ANY_ARCH = ("native", "all", "all-major")


class Request(NamedTuple):
    """All that the caller said about one compile. Its `repr` is the cache's key."""

    source: str
    name: str
    path: str  # of the source's file; "" for a text
    # Macros and forced includes, as lines to put ahead of the source. A compiler would apply its
    # own -D to its built-in header as well, which `T=float` breaks.
    prelude: str
    options: tuple[str, ...]
    nvcc_options: tuple[str, ...]
    include_dirs: tuple[str, ...]
    headers: tuple[tuple[str, str], ...]
    instantiate: tuple[str, ...]
    archs: tuple[str, ...]  # as in "90a"; none for the device's
    virtual_arch: bool
    relocatable: bool
    lto: bool
    compiler: str


def items(value: Any, what: str) -> tuple[Any, ...]:
    """The items of an argument, where a lone string, path or image counts as one."""
    if value is None:
        return ()
    if isinstance(value, (str, bytes, bytearray, memoryview, os.PathLike)):
        return (value,)
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise TypeError(f"{what} must be a list, not {type(value).__name__}")
    return tuple(value)


def _line(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    if "\0" in value or "\n" in value or "\r" in value:
        raise ValueError(f"{what} must be one line with no NUL, not {value!r}")
    return str(value)


def lines(value: Any, what: str) -> tuple[str, ...]:
    joined = (
        each.replace("\\\n", " ") if isinstance(each, str) else each for each in items(value, what)
    )
    stripped = (_line(item, f"each of {what}").strip() for item in joined)
    return tuple(filter(None, stripped))


def _code(value: object, what: str) -> str:
    if isinstance(value, os.PathLike):
        raise TypeError(f"{what} must be text, not a path; use Module.from_file or include_dirs")
    if isinstance(value, (bytes, bytearray, memoryview)):
        code = text.decode(bytes(value))
    elif isinstance(value, str):
        code = text.tidy(value)
    else:
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    if code is None or "\0" in code:
        raise ValueError(f"{what} holds a NUL, so it is not C++ text; images go to Module()")
    return code


def _pairs(value: Any, what: str) -> Iterator[tuple[str, Any]]:
    if value is None:
        return
    if not isinstance(value, Mapping):
        raise TypeError(f"{what} must be a dict, not {type(value).__name__}")
    for name, item in value.items():
        yield (
            _line(os.fspath(name) if isinstance(name, os.PathLike) else name, f"a key of {what}"),
            item,
        )


def _macro_value(name: str, value: object) -> str:
    if value is None:
        return "1"  # as -DNAME
    if isinstance(value, (int, np.integer, np.bool_)):
        return str(int(value))
    if isinstance(value, (float, np.floating)):
        number = float(value)
        special = {"nan": "__NAN__", "inf": "__INFINITY__", "-inf": "(-__INFINITY__)"}
        return special.get(repr(number), repr(number))
    if not isinstance(value, str):
        raise TypeError(
            f"defines[{name!r}] must be a str, a number or None, not {type(value).__name__}"
        )
    return _line(text.tidy(value).replace("\\\n", ""), f"defines[{name!r}]")


def _define(name: str, value: str) -> str:
    if not re.fullmatch(r"(?!\d)[\w$]+(\([\w\s,.]*\))?", name):
        raise ValueError(f"{name!r} is not a macro name; write defines={{'NAME': value}}")
    if value.rstrip().endswith("\\"):
        raise ValueError(f"the value of the macro {name} ends in a backslash")
    return f"#define {name} {value}\n"


def _folder(path: Any) -> str:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"each of include_dirs must be a path, not {type(path).__name__}")
    folder = os.fsdecode(path)
    if "\0" in folder:
        raise ValueError(f"the include folder {folder!r} holds a NUL")
    return folder if os.path.isabs(folder) else os.path.join(os.getcwd(), folder)


def _prelude(defines: Any, options: list[tuple[str, str]]) -> str:
    macros = [_define(key, _macro_value(key, value)) for key, value in _pairs(defines, "defines")]
    forced = []
    for kind, value in options:
        if kind == "define":
            macro, equals, body = value.partition("=")
            macros.append(_define(macro, body if equals else "1"))
        elif kind == "undefine":
            macros.append(f"#undef {value}\n")
        elif kind == "pre_include":
            forced.append(f'#include "{_folder(value) if os.path.isfile(value) else value}"\n')
    if any(each.startswith("#define NDEBUG ") for each in macros):
        macros.append("#include <assert.h>\n")  # the built-in header has defined `assert` already
    return "".join(macros + forced)


def _archs(named: list[str]) -> tuple[str, ...]:
    found = []
    for each in named:
        if match := re.fullmatch(_ARCH, each):
            found.append(match[1])
        elif each not in _ANY_ARCH:
            raise ValueError(f"-arch={each} is not an architecture such as sm_90 or compute_80")
    return tuple(found)


def make_request(
    source: object,
    *,
    options: Any = (),
    defines: Any = None,
    include_dirs: Any = (),
    headers: Any = None,
    instantiate: Any = (),
    name: Any = None,
    compiler: Any = "auto",
    path: str = "",
    relocatable: bool = False,
) -> Request:
    if not isinstance(compiler, str) or compiler not in _COMPILERS:
        mistake = ValueError if isinstance(compiler, str) else TypeError
        raise mistake(f"compiler must be 'auto', 'nvrtc' or 'nvcc', not {compiler!r}")
    classified = list(classify(lines(options, "options")))

    def of(kind: str) -> list[str]:
        return [value for each, value in classified if each == kind]

    system_dirs = list(map(_folder, of("system_include")))
    folders = map(_folder, [*items(include_dirs, "include_dirs"), *of("include")])
    passed, archs = of("device"), of("arch")[-1:] + of("gencode")
    host_compiler = [_folder(each) if "/" in each else each for each in of("host_compiler")[-1:]]
    if isinstance(name, os.PathLike):
        name = os.fsdecode(name)
    lto = not _LTO.isdisjoint(passed)
    return Request(
        source=_code(source, "source"),
        name=DEFAULT_NAME if name in (None, "") else _line(name, "name"),
        path=path and _folder(path),
        prelude=_prelude(defines, classified),
        options=tuple(each for each in passed if each not in _RELOCATABLE | _WHOLE_PROGRAM | _LTO),
        nvcc_options=(*of("nvcc"), *(f"-ccbin={each}" for each in host_compiler)),
        include_dirs=tuple(
            dict.fromkeys([*(each for each in folders if each not in system_dirs), *system_dirs])
        ),
        headers=tuple(
            (key, _code(value, f"headers[{key!r}]")) for key, value in _pairs(headers, "headers")
        ),
        instantiate=tuple(dict.fromkeys(lines(instantiate, "instantiate"))),
        archs=_archs(archs),
        virtual_arch=len(archs) == 1 and archs[0].startswith("compute"),
        relocatable=relocatable or lto or not _RELOCATABLE.isdisjoint(passed),
        lto=lto,
        compiler=str(compiler),
    )
