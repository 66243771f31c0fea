"""Finds `__device__` functions in a source, since those that were inlined leave no other trace."""

from __future__ import annotations

import re
from collections.abc import Iterable

from cuda_ext._compile.unit import Unit, recipes_of

_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
# From `__device__` to a body, an initialiser or the end of the declaration.
_HEAD = re.compile(r"\b__device__\b([^;{}=]*)")
_DECLARATOR = re.compile(r"\b(\w+)\s*\(")


def code_of(units: Iterable[Unit]) -> list[str]:
    """Their sources and the user's headers, with no comments."""
    recipes = recipes_of(units)
    texts = (text for recipe in recipes for text in (recipe["source"], *recipe["headers"].values()))
    return [_COMMENT.sub(" ", text) for text in texts]


def names_in(units: Iterable[Unit]) -> set[str]:
    """Good enough for advice: it expands no macros."""
    return {
        name
        for code in code_of(units)
        for head in _HEAD.findall(code)
        for name in _DECLARATOR.findall(head)
    }
