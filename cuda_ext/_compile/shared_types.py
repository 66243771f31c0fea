"""Learns the types of shared variables, which DWARF leaves out, from a build with probes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from cuda_ext._compile import cached
from cuda_ext._compile.type_graph import TypeGraph
from cuda_ext._compile.unit import Recipe, Unit
from cuda_ext._specs import Target

_PROBE = "cuda_ext_shared"
_PRELUDE = (
    f"template <class T, int LINE> __device__ T *{_PROBE};"
    f"template <class T, int LINE> __device__ auto {_PROBE}_probe()"
    f"{{ return {_PROBE}<T, LINE>; }}\n"
)


class Declaration(NamedTuple):
    line: int
    graph: TypeGraph
    type: int


def declarations(target: Target, unit: Unit, name: str) -> Iterator[Declaration]:
    """Those of the shared variables of that name, for each instance of their templates."""
    # Both a function and a namespace can hold a static_assert, and it adds no line.
    declared = re.compile(
        rf"\b__shared__\b[^;{{}}#]{{0,500}}?\b{re.escape(name)}\b[^;{{}}#]{{0,500}};"
    )
    probe = rf'\g<0> static_assert(sizeof({_PROBE}_probe<decltype({name}), __LINE__>()), "");'
    recipe: Recipe = json.loads(unit.recipe)
    headers = {key: declared.sub(probe, text) for key, text in recipe["headers"].items()}
    source = declared.sub(probe, recipe["source"])
    if (source, headers) == (recipe["source"], recipe["headers"]):
        return
    recipe["source"], recipe["headers"] = source, headers
    if recipe["compiler"] == "nvcc":
        recipe["prelude"] = _PRELUDE + recipe["prelude"]
    else:
        recipe["source"] = _PRELUDE + source
    description = cached.compile_recipe(target, recipe).description
    assert description
    graph = TypeGraph(description["types"])
    for variable in description["variables"]:
        line = re.fullmatch(rf"{_PROBE}<.*, (\d+)>", variable["name"])
        if line and variable["type"] is not None:
            yield Declaration(int(line[1]), graph, graph.target(variable["type"]))
