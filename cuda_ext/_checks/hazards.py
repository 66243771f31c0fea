"""Puts the CPU device's report of a hazard into words. csrc/cpu/checks/findings.c writes it."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

from cuda_ext._checks import watching
from cuda_ext._checks.elements import Launch, name_element
from cuda_ext._checks.sources import Sources
from cuda_ext._core import CudaError, HazardError, NotSupportedError, OutOfMemoryError

_Json = dict[str, Any]

_WARP_SIZE = 32
_LONGEST_TEXT = 200
_VERBS = {
    "read": "reads it",
    "write": "writes it",
    "atomic": "updates it atomically",
    "block read": "reads it with the scope of its block",
    "block atomic": "updates it with the scope of its block",
    "copy": "copies into it asynchronously",
}
_FENCES = (
    "To pass data with a flag or a lock, put __threadfence() between the data and the flag on both "
    "sides: before the flag is set, and after it is seen."
)


def _coordinates(number: int, extents: list[int]) -> str:
    x, y, z = extents
    place = (number % x, number // x % y, number // (x * y))
    return str(place) if z > 1 else str(place[:2]) if y > 1 else str(number)


def _shortened(path: str) -> str:
    with contextlib.suppress(OSError):  # the working directory may be gone
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    return path


class _Party:
    """One of the accesses."""

    def __init__(self, facts: _Json) -> None:
        self.action: str = facts["action"]
        self.block, self.thread = facts.get("block"), facts.get("thread")
        self.lacks_fence = bool(facts.get("lacks_fence"))
        self._facts, self._work = facts, facts["work"]
        program = self._work and watching.program_with(self._work["program"])
        self._sources = Sources(program)
        self._stack = watching.as_stack(facts["stack"])
        self.line = self._sources.own_line(self._stack)
        self.launch = self._work and Launch(
            program,
            self._work["kernel"],
            self._work["parameters"],
            self.line.number if self.line else 0,
        )

    @property
    def kernel(self) -> str:
        program, entry = self.launch.program, self.launch.entry
        kernels = program.description["kernels"] if program else []
        return next((str(each["name"]) for each in kernels if each["entry"] == entry), entry)

    def _who(self) -> str:
        if not self._work:
            return "a copy" if self.action == "read" else "a copy or a fill"
        if self.thread is None or self.block is None:
            return f"kernel {self.kernel}"
        thread = _coordinates(self.thread, self._work["block"])
        return f"thread {thread} of block {_coordinates(self.block, self._work['grid'])}"

    def _where(self) -> str:
        if not self.line:
            number = self._facts.get("ptx_line")
            return f" at line {number} of the PTX" if number else ""
        path, number = self._stack[0]
        inside = (
            "" if self._sources.is_users(path) else f" (inside {path.rpartition('/')[2]}:{number})"
        )
        text = self.line.text.strip()
        text = text[:_LONGEST_TEXT] + "..." * (len(text) > _LONGEST_TEXT)
        return f" at {_shortened(self.line.file)}:{self.line.number}{inside}" + (
            text and f"\n      {text}"
        )

    def describe(self, prefix: str = "") -> str:
        return f"  {prefix}{self._who()} {_VERBS[self.action]}{self._where()}"


def _cure_for_race(report: _Json, first: _Party, second: _Party) -> str:
    actions = {first.action, second.action}
    is_one_line = first.line == second.line
    if first.action == "copy":
        return (
            "Wait for the copy first, with its pipeline or barrier, or with cp.async.wait_group. "
            "Other threads need a __syncthreads() after that wait."
        )
    if first.block != second.block and actions & {"block atomic", "block read"}:
        return "An atomic with the scope of a block does not protect against other blocks."
    if second.lacks_fence:
        return (
            "The first thread has released its access through a flag or a counter, but the second "
            "has not acquired it. Put __threadfence() after the atomic or the load that sees the "
            "flag."
        )
    advice = []
    if is_one_line and actions == {"read", "write"}:
        advice.append(
            "If many threads update this element, use an atomic such as atomicAdd(). If each reads "
            "its neighbours, write the results to another array."
        )
    elif "atomic" in actions and first.block == second.block:
        advice.append("If both may come in either order, make both atomic.")
    lead = "Otherwise put" if advice else "Put"
    if first.block != second.block:
        advice.append(
            "Nothing orders two blocks, not even __syncthreads(). Give each block its own element, "
            "make both accesses atomic, or do the second in a later launch."
        )
    elif actions == {"write"} and is_one_line:
        advice.append("Give each thread its own element, or let only one of them write.")
    elif (first.thread or 0) // _WARP_SIZE == (second.thread or 0) // _WARP_SIZE:
        advice.append(
            f"{lead} __syncthreads() between the two. The threads of a warp do not run in step "
            "either; __syncwarp() is enough if no other warp takes part."
        )
    else:
        advice.append(
            f"{lead} __syncthreads() between the two, where every thread of the block passes."
        )
    if report["has_flags"] and "atomic" not in actions:
        advice.append(_FENCES)
    return " ".join(advice)


def _cure_for_uninitialized(space: str) -> str:
    if space == "shared":
        return (
            "Shared memory starts with garbage in each block. Write every element that is read, "
            "at the edges of the data too, and call __syncthreads() before the read."
        )
    if space == "heap":
        return "malloc() and new do not clear memory. Write it first."
    return (
        "cx.empty() does not clear memory. Use cx.zeros(), or write the element first. Work that "
        "is queued later, on any stream, comes too late."
    )


def _limit_error(report: _Json) -> CudaError:
    if report["limit"] == "memory":
        return OutOfMemoryError(
            f"checking this work takes more than {report['value']} bytes of memory. Check a "
            "smaller problem, or raise CUDA_EXT_CHECK_BYTES."
        )
    return NotSupportedError(
        f"in a grid this large, a warp can be checked through {report['value']} barriers and "
        "fences, and one has passed more. Check a smaller grid."
    )


def error_for(text: bytes) -> CudaError:
    report: _Json = json.loads(text.decode(errors="surrogateescape"))
    kind = report["kind"]
    if kind == "limit":
        return _limit_error(report)
    memory, parties = report["memory"], [_Party(each) for each in report["parties"]]
    first, last = parties[0], parties[-1]
    launches = [each.launch for each in reversed(parties) if each.launch]
    element = name_element(memory, launches, report.get("size", 1))
    space = " in shared memory" * (memory["space"] == "shared" and bool(memory["name"]))
    if kind == "race":
        head = f"kernel {last.kernel} has a data race on {element}{space}"
        cure = _cure_for_race(report, first, last)
    elif kind == "uninitialized":
        head = f"kernel {last.kernel} reads {element}{space}, which is uninitialized"
        cure = _cure_for_uninitialized(memory["space"])
    else:
        head = f"two streams use {element}, and neither waits for the other"
        cure = "Call second.wait(first) on the second stream before its work, or use one stream."
        if memory["symbol"]:
            cure += " A module has one copy of each variable, which all streams share."
    prefixes = ("on the first, ", "on the second, ") if kind == "stream" else ("", "")
    accesses = (each.describe(prefix) for each, prefix in zip(parties, prefixes, strict=False))
    error = HazardError("\n".join([f"{head}:", *accesses, cure]))
    error.kind = kind
    error.lines = tuple((each.line.file, each.line.number) for each in parties if each.line)
    return error
