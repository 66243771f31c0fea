"""Recognises a source that nvcc should get first: NVRTC would refuse it, or read it otherwise."""

from __future__ import annotations

import re

from cuda_ext._compile.includes import Headers, without_toolkit
from cuda_ext._compile.options import is_nvrtc_only
from cuda_ext._compile.request import Request

_TOKENS = re.compile(
    r"""
      //[^\n]* | /\*.*?(?:\*/|\Z) | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])'
    | ^[ \t]*\#[ \t]*(?P<directive>\w*)(?:\\\n|[^\n])*
    | (?P<device>\b__(?:global|device)__\b)
    | (?P<host><<<|\bint\s+main\s*\(|\bcuda(?:Malloc|Memcpy|Free)\w*\s*\()
    | [{};]
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
# Tests of what only the host's compiler and headers define, and types that they define otherwise.
_DEPENDS_ON_HOST = re.compile(
    r"^[ \t]*#[ \t]*(?:el)?if.*\b(?:__NVCC__|__GNUC__|__linux__|__unix__|__x86_64__|__aarch64__|"
    r"__LP64__|_OPENMP|_POSIX_\w+|CU(?:BLAS|FFT|SPARSE|SOLVER|RAND|DNN)_(?:VER|MAJOR)\w*|"
    r"__has_include *\(<(?:sys/\w+\.h|unistd\.h|[a-z_]+)>)|\bu?int_fast(?:16|32)_t\b",
    re.MULTILINE,
)


def _has_host_code(source: str) -> bool:
    """Whether it has a `main`, a launch or a call of the runtime outside device code and `#if`."""
    conditions, device_depth, declared_for_device = 0, 0, False
    for token in _TOKENS.finditer(source):
        if token["directive"] is not None:
            conditions += token["directive"].startswith("if") - (token["directive"] == "endif")
        elif token["device"]:
            declared_for_device = True
        elif token["host"]:
            if not conditions and not device_depth:
                return True
        elif token[0] in ("{", "}", ";"):
            if device_depth or declared_for_device:
                device_depth = max(0, device_depth + (token[0] == "{") - (token[0] == "}"))
            declared_for_device = False
    return False


def is_for_nvcc(request: Request) -> bool:
    if any(map(is_nvrtc_only, request.options)):
        return False
    if _has_host_code(request.source):
        return True
    if request.relocatable:  # the other inputs may be for NVRTC alone
        return False
    read = Headers(request, without_toolkit(request.include_dirs), ())
    texts = [each.code for each in read.all_files()]
    knows_nvrtc = any("__CUDACC_RTC__" in each for each in texts)
    return not knows_nvrtc and any(map(_DEPENDS_ON_HOST.search, texts))
