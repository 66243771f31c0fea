"""Checks the arguments of `compile`, and sorts its options by who must act on them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cuda_ext._build import text

DEFAULT_NAME = "source.cu"

_VALUED = {
    "-I": "include",
    "--include-path": "include",
    "-D": "define",
    "--define-macro": "define",
    "-U": "undefine",
    "--undefine-macro": "undefine",
    "-include": "pre-include",
    "--pre-include": "pre-include",
    "-arch": "arch",
    "--gpu-architecture": "arch",
}
# Joined to their values, so that each option is one string.
_OTHER_VALUED = {
    *("-Xptxas", "--ptxas-options", "-dopt", "--dopt", "-std", "--std"),
    *("-maxrregcount", "--maxrregcount", "-rdc", "--relocatable-device-code"),
}
_RELOCATABLE = {"-dc", "--device-c", "-rdc=true", "--relocatable-device-code=true"}
_WHOLE_PROGRAM = {"-dw", "--device-w", "-rdc=false", "--relocatable-device-code=false"}
_LTO = {"-dlto", "--dlink-time-opt"}
_NO_SOURCE_INCLUDE = {"-no-source-include", "--no-source-include"}


class Request(NamedTuple):
    """All that the caller said about one compile. Its `repr` is the cache's key."""

    source: str
    name: str
    # Macros and forced includes, as lines to put ahead of the source. NVRTC would apply its own
    # -D to its built-in header as well, which `T=float` breaks.
    prelude: str
    options: tuple[str, ...]
    include_dirs: tuple[str, ...]
    headers: tuple[tuple[str, str], ...]
    instantiate: tuple[str, ...]
    arch: str  # as in "90a"; "" for the device's
    virtual_arch: bool
    relocatable: bool
    lto: bool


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
    stripped = (_line(item, f"each of {what}").strip() for item in items(value, what))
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


def _classify(options: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """(kind, value) for each option, where the kind "" is one that is passed on as it is."""
    remaining = iter(options)
    for option in remaining:
        flag, value = (*re.split(r"\s*=|\s+", option, maxsplit=1), "")[:2]
        if flag not in _VALUED and option[:2] in _VALUED:
            flag, value = option[:2], option[2:]
        if flag not in _VALUED and flag not in _OTHER_VALUED:
            yield "", option
            continue
        value = value.strip() or next(remaining, "")
        if not value:
            raise ValueError(f"the option {flag} needs a value")
        yield (_VALUED[flag], value) if flag in _VALUED else ("", f"{flag}={value}")


def _folder(path: Any) -> str:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"each of include_dirs must be a path, not {type(path).__name__}")
    folder = os.fsdecode(path)
    if "\0" in folder:
        raise ValueError(f"the include folder {folder!r} holds a NUL")
    return folder if os.path.isabs(folder) else os.path.join(os.getcwd(), folder)


def make_request(
    source: object,
    *,
    options: Any = (),
    defines: Any = None,
    include_dirs: Any = (),
    headers: Any = None,
    instantiate: Any = (),
    name: Any = None,
    relocatable: bool = False,
) -> Request:
    macros = [_define(key, _macro_value(key, value)) for key, value in _pairs(defines, "defines")]
    folders = [_folder(path) for path in items(include_dirs, "include_dirs")]
    forced, passed, arch = [], [], ""
    for kind, value in _classify(lines(options, "options")):
        if kind == "include":
            folders.append(_folder(value))
        elif kind == "define":
            macro, equals, body = value.partition("=")
            macros.append(_define(macro, body if equals else "1"))
        elif kind == "undefine":
            macros.append(f"#undef {value}\n")
        elif kind == "pre-include":
            forced.append(f'#include "{_folder(value) if os.path.isfile(value) else value}"\n')
        elif kind == "arch":
            arch = "" if value == "native" else value
        else:
            passed.append(value)
    if arch and not re.fullmatch(r"(sm|compute)_\d{2,3}[af]?", arch):
        raise ValueError(f"-arch={arch} is not an architecture such as sm_90 or compute_80")
    if isinstance(name, os.PathLike):
        name = os.fsdecode(name)
    lto = not _LTO.isdisjoint(passed)
    handled = _RELOCATABLE | _WHOLE_PROGRAM | _LTO | _NO_SOURCE_INCLUDE
    return Request(
        source=_code(source, "source"),
        name=DEFAULT_NAME if name in (None, "") else _line(name, "name"),
        prelude="".join(macros + forced),
        options=tuple(option for option in passed if option not in handled),
        include_dirs=tuple(dict.fromkeys(folders)),
        headers=tuple(
            (key, _code(value, f"headers[{key!r}]")) for key, value in _pairs(headers, "headers")
        ),
        instantiate=tuple(dict.fromkeys(lines(instantiate, "instantiate"))),
        arch=arch.partition("_")[2],
        virtual_arch=arch.startswith("compute"),
        relocatable=relocatable or lto or not _RELOCATABLE.isdisjoint(passed),
        lto=lto,
    )
