"""Finds calls that do not fit the function they reach, which linkers may let through."""

from __future__ import annotations

from collections.abc import Sequence

from cuda_ext import _image
from cuda_ext._schema import Description, Function

LINKER_COMPLAINT = "Prototype doesn't match"

# The sizes of the parameters and of the results.
_Shape = tuple[list[int], list[int]]


def _shape(function: Function) -> _Shape | None:
    if function["params"] is None or function["results"] is None:
        return None
    return [each["size"] for each in function["params"]], [
        each["size"] for each in function["results"]
    ]


def _spell(shape: _Shape) -> str:
    sizes, results = shape
    takes = f"parameters of {', '.join(map(str, sizes))} bytes" if sizes else "no parameters"
    return f"{takes} and {f'a result of {sum(results)} bytes' if results else 'no result'}"


def _complaint(entry: str, caller: str, called: _Shape, owner: str, defined: _Shape) -> str:
    return (
        f"error: the prototypes of {entry} differ: {caller} calls it with {_spell(called)}, but "
        f"{owner} defines it with {_spell(defined)}"
    )


def mismatches(inputs: Sequence[tuple[str, Description]]) -> list[str]:
    """Compares the declarations in named PTX inputs with the definitions in the others."""
    shaped = [
        (name, function, shape)
        for name, description in inputs
        for function in description["functions"]
        if (shape := _shape(function))
    ]
    definitions = {
        function["entry"]: (name, shape)
        for name, function, shape in shaped
        if function["defined"] and function["linkage"] == "global"
    }
    return [
        _complaint(function["entry"], name, shape, *found)
        for name, function, shape in shaped
        if not function["defined"] and (found := definitions.get(function["entry"]))
        if found[1] != shape
    ]


def mismatches_after_lto(ptx: bytes) -> list[str]:
    """LTO lets a call that does not fit pass, but makes it through the function's address."""
    shapes: dict[str, _Shape] = {}  # of functions and of prototypes
    addresses: dict[str, str] = {}  # the function that each register holds
    complaints = []
    for statement in _image.outline(ptx):
        kind, names = statement["kind"], [each["name"] for each in statement["operands"]]
        if kind == "definition":
            addresses.clear()
        if kind in ("definition", "declaration", "prototype"):
            shapes[statement["name"]] = statement["params"], statement["results"]
        elif kind != "instruction" or len(names) < 2 or names[-1] not in shapes:
            continue
        elif statement["name"] == "mov":
            addresses[names[0]] = names[-1]
        elif statement["name"] == "call":
            called = shapes[names[-1]]
            entry = addresses.get(names[bool(called[1])])  # it follows any result
            if entry and shapes[entry] != called:
                complaints.append(_complaint(entry, "one input", called, "another", shapes[entry]))
    return list(dict.fromkeys(complaints))
