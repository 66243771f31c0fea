"""The names that nvcc supplies with no `#include`, such as `uint`, `M_PI` and `std::sqrt`.

NVRTC gets only those that the source needs, so that a source may also define them itself.
"""

from __future__ import annotations

import functools
import os
import re

from cuda_ext._compile.toolchain import SHIMS

_C_HEADERS = ("sys/types.h", "stdint.h", "stddef.h", "stdlib.h", "limits.h", "float.h", "math.h")
_CPP_HEADERS = (
    *("cmath", "cstdlib", "cstddef", "cstdint", "cstdio", "cstring"),
    *("algorithm", "type_traits", "limits", "utility", "array"),
)
_DECLARATION = re.compile(r"^(?:#define (?P<macro>\w+).*|typedef .* (?P<type>\w+);)$", re.MULTILINE)
_MEMBER = re.compile(
    r"using (?:::|cuda::std::)(\w+);|^(?:CUDA_EXT_FUNCTION|typedef) [^(;]*?(\w+)[(;]", re.M
)
# NVRTC declares these from sm_90 on, which the CPU device is not.
_FUNCTIONS = {
    name: f'inline __device__ void {name}() {{ asm volatile("griddepcontrol.{step};" ::: "memory"); }}'  # noqa: E501
    for name, step in (
        ("cudaGridDependencySynchronize", "wait"),
        ("cudaTriggerProgrammaticLaunchCompletion", "launch_dependents"),
    )
}
_UNDEFINED = re.compile(
    r'identifier "(\w+)" is undefined|namespace "std" has no member (?:class )?"(\w+)"|'
    r"error: (\w+) is not a template"
)


def _shim(name: str) -> str:
    with open(os.path.join(SHIMS, name), encoding="utf-8") as file:
        return file.read()


@functools.cache
def _declarations() -> dict[str, str]:
    """In an order in which each may use those before it."""
    found = (match for header in _C_HEADERS for match in _DECLARATION.finditer(_shim(header)))
    return {match["macro"] or match["type"]: match[0] for match in found} | _FUNCTIONS


@functools.cache
def _headers_of_std() -> dict[str, str]:
    return {
        f"std::{used or defined}": header
        for header in reversed(_CPP_HEADERS)
        for used, defined in _MEMBER.findall(_shim(header))
    }


def _words(code: str) -> set[str]:
    return set(re.findall(r"\w+", code))


class ImplicitNames:
    """Starts from the names that the source mentions, and learns from the compiler's errors."""

    def __init__(self, code: str) -> None:
        defined = set(re.findall(r"#\s*define\s+(\w+)", code))
        self._guessed = _words(code).intersection(_declarations()) - defined - _FUNCTIONS.keys()
        self._needed: set[str] = set()
        self._uses_std = bool(re.search(r"using\s+namespace\s+std\b", code))

    def text(self) -> str:
        declarations, names = _declarations(), self._guessed | self._needed
        while (
            more := _words(" ".join(declarations.get(name, "") for name in names))
            .intersection(declarations)
            .difference(names)
        ):
            names |= more
        lines = [line for name, line in declarations.items() if name in names]
        headers = {_headers_of_std().get(name) for name in names}
        lines += [f"#include <{header}>" for header in _CPP_HEADERS if header in headers]
        return "".join(f"{line}\n" for line in lines)

    def learn(self, log: str) -> bool:
        """Whether another attempt may go better."""
        missing = set()
        for name, member, template in _UNDEFINED.findall(log):
            if name in _declarations():
                missing.add(name)
            elif member or self._uses_std:
                missing.add(f"std::{member or name or template}")
        missing &= _declarations().keys() | _headers_of_std().keys()
        # The source's own `uint` clashes with ours, in an error that shows the line.
        others = (
            each for each in log.split("\n\n") if "error" in each and not _UNDEFINED.search(each)
        )
        clashing = self._guessed & _words(" ".join(others))
        progress = bool(clashing or missing - self._needed)
        self._guessed -= clashing
        self._needed |= missing
        return progress
