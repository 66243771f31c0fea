"""Carries types from one description to another: from a debug build, or across a link."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from cuda_ext._compile.names import is_from_library
from cuda_ext._schema import Description, Kernel, Param, Type, Variable

_Record = TypeVar("_Record", Kernel, Variable)


def _renumbered(node: Type, new: Callable[[int], int]) -> Type:
    return {
        **node,
        "target": None if node["target"] is None else new(node["target"]),
        "members": [{**member, "type": new(member["type"])} for member in node["members"]],
    }


def _shift(index: int | None, by: int) -> int | None:
    return None if index is None else index + by


def shifted_types(types: list[Type], by: int) -> list[Type]:
    """Copies of the types, for appending to a list that already holds `by` others."""
    return [_renumbered(node, lambda index: index + by) for node in types]


def drop_library_constants(description: Description) -> None:
    """CUDA's C++ library leaves hundreds of them, which would make a cache entry slow to read."""
    variables = description["variables"]
    description["variables"] = [
        each for each in variables if not (each["const"] and is_from_library(each["name"]))
    ]


def drop_unused_types(description: Description) -> None:
    users: list[Param | Variable] = [*description["variables"]]
    users += [param for kernel in description["kernels"] for param in kernel["params"]]
    numbers: dict[int, int] = {}
    pending = [user["type"] for user in users]
    while pending:
        index = pending.pop()
        if index is not None and index not in numbers:
            numbers[index] = len(numbers)
            node = description["types"][index]
            pending += [node["target"], *(member["type"] for member in node["members"])]
    types = description["types"]
    description["types"] = [_renumbered(types[index], numbers.__getitem__) for index in numbers]
    for user in users:
        user["type"] = None if user["type"] is None else numbers[user["type"]]


def _gather(into: list[Type], donors: Iterable[Description]) -> tuple[list[Kernel], list[Variable]]:
    """Appends the donors' types, and returns copies of their records that refer to them there."""
    kernels: list[Kernel] = []
    variables: list[Variable] = []
    for donor in donors:
        by = len(into)
        into += shifted_types(donor["types"], by)
        for kernel in donor["kernels"]:
            kernels.append(kernel.copy())
            kernels[-1]["params"] = [
                {**param, "type": _shift(param["type"], by)} for param in kernel["params"]
            ]
        variables += [{**each, "type": _shift(each["type"], by)} for each in donor["variables"]]
    return kernels, variables


def pair(records: list[_Record], offered: list[_Record]) -> list[tuple[_Record, _Record]]:
    """Matches by entry, else by a unique name: the entries of statics vary between builds."""
    by_entry = {each["entry"]: each for each in offered}
    counts = Counter(each["name"] for each in offered)
    own_counts = Counter(each["name"] for each in records)
    by_name = {each["name"]: each for each in offered if counts[each["name"]] == 1}
    pairs = []
    for record in records:
        match = by_entry.get(record["entry"])
        if match is None and own_counts[record["name"]] == 1:
            match = by_name.get(record["name"])
        if match is not None:
            pairs.append((record, match))
    return pairs


def adopt_types(description: Description, donors: Sequence[Description]) -> list[str]:
    """Types the kernels and variables in place. Returns the names of those whose sizes differ."""
    kernels, variables = _gather(description["types"], donors)
    differing = []
    for kernel, typed_kernel in pair(description["kernels"], kernels):
        sizes = [[param["size"] for param in each["params"]] for each in (kernel, typed_kernel)]
        if sizes[0] != sizes[1]:
            differing.append(kernel["name"])
        elif kernel["origin"] != "dwarf" or typed_kernel["origin"] == "dwarf":
            kernel["params"], kernel["origin"] = typed_kernel["params"], typed_kernel["origin"]
    for variable, typed in pair(description["variables"], variables):
        if variable["size"] != typed["size"]:
            if not variable["internal"]:
                differing.append(variable["name"])
        elif typed["type"] is not None:
            variable["type"], variable["const"] = typed["type"], typed["const"]
    return differing


def side_by_side(descriptions: Sequence[Description]) -> Description:
    """All of their kernels and variables, in order."""
    combined = descriptions[0].copy()
    combined["types"] = []
    combined["kernels"], combined["variables"] = _gather(combined["types"], descriptions)
    combined["functions"] = [
        each for description in descriptions for each in description["functions"]
    ]
    combined["prints"] = any(each["prints"] for each in descriptions)
    return combined


def combine(descriptions: Sequence[Description]) -> Description:
    """What linking the images gives, for a linker whose output cannot be read."""
    combined = side_by_side(descriptions)
    variables = combined["variables"]
    combined["kernels"] = list({kernel["entry"]: kernel for kernel in combined["kernels"]}.values())
    # Templates and inline variables are merged. Statics that share a name stay apart.
    merged = {each["entry"]: each for each in variables if each["entry"].startswith("_Z")}
    combined["variables"] = [each for each in variables if merged.get(each["entry"], each) is each]
    combined["functions"], combined["undefined"], combined["relocatable"] = [], [], False
    return combined
