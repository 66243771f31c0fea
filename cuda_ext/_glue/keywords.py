"""A kernel's arguments by name: which names can be used, and what is said of a wrong call."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from cuda_ext._glue.parameters import kernel_text
from cuda_ext._specs import KernelSpec

# In the order of the GIVEN_ constants in csrc/python/types/launch.h.
LAUNCH_KEYWORDS = ("grid", "block", "stream", "shared", "threads", "cooperative", "cluster", "pdl")
_MAX_LISTED = 8
# What other libraries and CUDA's own texts call them, in lower case and with no underscores.
_OTHER_NAMES = {
    "grid= is the number of blocks, and block= the threads in each": (
        r"(n|num)?blocks(pergrid)?|grid(dim|size)s?"
    ),
    "block= is the number of threads in each block": r"(n|num)?threadsperblock|block(dim|size)s?",
    "the kernel's arguments come first, as in kernel(*args, grid=, block=)": r"args",
    "shared= is the bytes of dynamic shared memory": r"(dynamic)?(s|sh|shared)mem\w*",
}


def _names(spec: KernelSpec) -> list[str]:
    return [each.name for each in spec.params or ()]


def positions(names: Sequence[str]) -> dict[str, int]:
    """Of the parameters that a keyword can stand for. Those of a C++ pack share one name."""
    counts = Counter([*names, *LAUNCH_KEYWORDS])
    return {name: position for position, name in enumerate(names) if counts[name] == 1}


def keyword_slots(spec: KernelSpec) -> dict[str, int]:
    """The launch's own keywords count from 0, and the parameters follow them."""
    slots = {name: len(LAUNCH_KEYWORDS) + each for name, each in positions(_names(spec)).items()}
    return slots | {name: slot for slot, name in enumerate(LAUNCH_KEYWORDS)}


def _unknown(keyword: str, names: Sequence[str]) -> str:
    import difflib

    if keyword in names:
        return f"several parameters are named {keyword!r}, so they go by position"
    known = {each.lower(): each for each in [*positions(names), *LAUNCH_KEYWORDS]}
    problem = f"it got an unexpected keyword argument {keyword!r}"
    if names and all(name == f"arg{position}" for position, name in enumerate(names)):
        problem += " (its parameters have no names: get_function(name, signature=...) gives some)"
    plain = keyword[:200].lower().replace("_", "")
    if all(plain != each.replace("_", "") for each in known):
        for meaning, pattern in _OTHER_NAMES.items():
            if re.fullmatch(pattern, plain):
                return f"{problem}; {meaning}"
    near = difflib.get_close_matches(keyword[:200].lower(), known, 1)
    return f"{problem}; did you mean {known[near[0]]!r}?" if near else problem


def _by_position(name: str) -> str:
    return f"{name}= is the launch's own keyword, so the parameter {name!r} goes by position"


def call_problem(names: Sequence[str], count: int, keywords: Sequence[str], bound: bool) -> str:
    """What is wrong with `count` arguments by position and these by name; "" if nothing is.

    A `bound` launch has its sizes in brackets.
    """
    known, seen = positions(names), set()
    for keyword in keywords:
        if bound and keyword in LAUNCH_KEYWORDS and keyword not in ("stream", "pdl"):
            if keyword in names:
                return _by_position(keyword)
            return f"with its sizes in brackets it got an unexpected keyword argument {keyword!r}"
        if keyword not in known and keyword not in LAUNCH_KEYWORDS:
            return _unknown(keyword, names)
        if keyword in seen or known.get(keyword, count) < count:
            return f"it got two values for {keyword!r}"
        seen.add(keyword)
    if count == 3 != len(names) and not keywords and not bound:
        return (
            f"it takes {len(names)} argument{'s' * (len(names) != 1)}, and got 3. For a launch of "
            "the form kernel(grid, block, args), write kernel[grid, block](*args)"
        )
    named = seen & known.keys()
    missing = [name for name in names[count:] if name not in named]
    if count <= len(names) and not missing:
        return ""
    problem = f"it takes {len(names)} argument{'s' * (len(names) != 1)}, and got "
    problem += str(count + len(named))
    if missing:
        listed = [*map(repr, missing[:_MAX_LISTED]), *["..."] * (len(missing) > _MAX_LISTED)]
        problem += f"; {', '.join(listed)} {'are' if missing[1:] else 'is'} missing"
    taken = next((name for name in missing if name in LAUNCH_KEYWORDS), None)
    return f"{problem}: {_by_position(taken)}, with all before it" if taken else problem


def refuse_call(spec: KernelSpec, count: int, keywords: tuple[str, ...], bound: bool) -> None:
    raise TypeError(f"{kernel_text(spec)}: {call_problem(_names(spec), count, keywords, bound)}")
