"""Finds `__device__` functions in a source, since those that were inlined leave no other trace."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from cuda_ext._compile.unit import Recipe, Unit

_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
# From `__device__` to a body, an initialiser or the end of the declaration.
_HEAD = re.compile(r"\b__device__\b([^;{}=]*)")
_DECLARATOR = re.compile(r"\b(\w+)\s*\(")


def names_in(units: Iterable[Unit]) -> set[str]:
    """Good enough for advice: it expands no macros."""
    recipes: list[Recipe] = [json.loads(unit.recipe) for unit in units if unit.recipe]
    return {
        name
        for recipe in recipes
        for code in (recipe["source"], *recipe["headers"].values())
        for head in _HEAD.findall(_COMMENT.sub(" ", code))
        for name in _DECLARATOR.findall(head)
    }
