"""Rewrites a compiler's PTX so that some of its variables are those of a module already loaded.

The driver cannot link against a loaded module. So each such variable becomes a register of the
same name that holds its address. Constant memory is then read as the global memory that it also is.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

_WORD = re.compile(r"(?<![\w$%.])[A-Za-z_$][\w$]*")
# Directives at the top level start in the first column, and a body in a line of its own.
_TOP_LEVEL = re.compile(
    r"^(?:\.(?:visible|weak|extern|common) +)*"
    r"(?:(?P<variable>\.(?:global|const)\b[^=;\n]*)|(?P<function>\.(?:entry|func)\b[^{;]*\{\n)|\.section\b|\.func\b|\.entry\b)",
    re.MULTILINE,
)
_DECLARED_NAME = re.compile(r"([\w$]+)(?:\[\d*\])*\s*$")
_CONSTANT_SPACE = re.compile(r'"[^"\n]*"|\.const\b')


def _with_registers(header: str, body: str, addresses: Mapping[str, int]) -> str:
    used = addresses.keys() & _WORD.findall(body)
    lines = (
        f"\t.reg .b64 {name};\n\tmov.u64 {name}, {addresses[name]};\n" for name in sorted(used)
    )
    return header + "".join(lines) + body


def _with_numbers(text: str, addresses: Mapping[str, int]) -> str:
    text = re.sub(r"generic\(([\w$]+)\)", lambda m: m[1] if m[1] in addresses else m[0], text)
    return _WORD.sub(lambda word: str(addresses.get(word[0], word[0])), text)


def rebind(ptx: str, addresses: Mapping[str, int], constants_too: bool) -> str:
    starts = list(_TOP_LEVEL.finditer(ptx))
    pieces = [ptx[: starts[0].start()]]
    for start, end in zip(starts, [*(each.start() for each in starts[1:]), len(ptx)], strict=True):
        rest = ptx[start.end() : end]
        declared = start["variable"] and _DECLARED_NAME.search(start["variable"])
        if start["function"]:
            pieces.append(_with_registers(start[0], rest, addresses))
        elif declared and declared[1] in addresses:
            pieces.append(rest.partition(";")[2])
        else:
            data, end_of_data, after = rest.partition(";" if declared else "}")
            pieces += [
                start[0],
                _with_numbers(data, addresses) if declared or ".section" in start[0] else data,
                end_of_data,
                after,
            ]
    rebound = "".join(pieces)
    if not constants_too:
        return rebound
    rebound = re.sub(r"(?<=\s)ld\.const\.", "ld.global.nc.", rebound)
    return _CONSTANT_SPACE.sub(
        lambda match: ".global" if match[0] == ".const" else match[0], rebound
    )
