"""Keeps what NVRTC made of the `#include` lines at the top of a heavy source, for its next edit.

NVRTC does not notice when a header in memory changes, so the key holds all of them.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence

from cuda_ext._compile import cache
from cuda_ext._compile.directives import line_directive
from cuda_ext._compile.includes import NOWHERE
from cuda_ext._compile.toolchain import Toolchain
from cuda_ext._compile.unit import Recipe

_FIRST_VERSION = (12, 8)
_LEAST_CACHE_BYTES = 1 << 30  # CUB takes up to 300 MiB for each of a source's two builds
_TOP = f"{NOWHERE}/<top>"
# Only what cannot be misread: the top ends at a quote or comment that is left open.
_LEADING_LINE = re.compile(
    r"""(?:[ \t]|/\*(?:[^*]|\*(?!/))*\*/)*
    (?:\#[ \t]*(?P<word>\w+)\b(?:\\[ \t]*\n|(?<!R)"(?:\\.|[^"\\\n])*"|/(?![/*])|[^\n"/\\]|
        /\*(?:[^*]|\*(?!/))*\*/)*)?
    (?://[^\n\\]*)?\n""",
    re.VERBOSE,
)
_NOTICE = re.compile(r'^"[^\n]*": (?:creating|using) precompiled header file "[^\n]*\n?', re.M)
_COMPLAINT = re.compile(r"precompiled header|\bPCH\b(?! creation disabled because #line)")

# For each set of headers and options, the keys that this process has met.
_met: dict[tuple[str, ...], set[bytes]] = {}


def can_be_used(toolchain: Toolchain, recipe: Recipe) -> bool:
    roomy = cache.size_limit() >= _LEAST_CACHE_BYTES
    own = any("pch" in option for option in recipe["options"])
    repeatable = recipe["complete"] and not os.environ.get("NVRTC_APPEND_FLAGS")
    return toolchain.version >= _FIRST_VERSION and roomy and repeatable and not own


def without_notices(log: str) -> str:
    return _NOTICE.sub("", log)


def is_remark(message: str) -> bool:
    return re.match(r".*[Ww]arning #[\w-]+: .*(PCH|precompiled header)", message) is not None


def _split(source: str, name: str) -> tuple[str, str] | None:
    """After the last `#include` that only directives and comments come before."""
    at = end = depth = 0
    while match := _LEADING_LINE.match(source, at):
        at, word = match.end(), match["word"] or ""
        depth += word.startswith("if") - (word == "endif")
        if not depth and word in ("include", "endif"):
            end = at
    _, own_start, own = source[:end].rpartition(line_directive(name))
    if not own_start or "#include" not in own or re.search(r"#[ \t]*(line|\d)|__(DATE|TIME)", own):
        return None
    return source[:end], line_directive(name, own.count("\n") + 1) + source[end:]


class Header:
    """One compile's use or making of a precompiled header."""

    def __init__(self, recipe: Recipe, key: bytes, existing: str | None) -> None:
        self.recipe, self._key = recipe, key
        self._partial = None if existing else cache.partial_path(key)
        self.option = f"-use-pch={existing}" if existing else f"-create-pch={self._partial}"

    def settle(self, outcome: tuple[str, str] | None) -> bool:
        """Takes the error and the log, or None after a crash. Returns whether they stand."""
        sound = outcome is not None and not _COMPLAINT.search(without_notices(outcome[1]))
        if sound and self._partial:
            cache.keep_precompiled(self._key, self._partial)
        elif not sound:
            with contextlib.suppress(OSError):
                os.unlink(cache.path_of(self._key, "pch"))
        return outcome is not None and (sound or not outcome[0])

    def __del__(self) -> None:
        if self._partial:
            with contextlib.suppress(OSError):
                os.unlink(self._partial)


def plan(toolchain: Toolchain, recipe: Recipe, options: Sequence[str]) -> Header | None:
    parts = _split(recipe["source"], recipe["name"]) if can_be_used(toolchain, recipe) else None
    if parts is None:
        return None
    top, rest = parts
    headers = {**recipe["headers"], _TOP: top}
    settings = (recipe["heavy"], recipe["name"], str(recipe["relocatable"]), *options)
    key = cache.make_key("precompiled", toolchain.stamps, settings, headers)
    existing, met = cache.precompiled(key), _met.setdefault(settings, set())
    # A sweep over the values of macros would write one for each, and read none.
    sweeping = len(met) >= 2 and key not in met
    met.add(key)
    if sweeping and not existing:
        return None
    os.makedirs(cache.directory(), mode=0o700, exist_ok=True)
    source = f'#include "{_TOP}"\n#pragma nv_hdrstop\n{rest}'
    return Header({**recipe, "source": source, "headers": headers}, key, existing)
