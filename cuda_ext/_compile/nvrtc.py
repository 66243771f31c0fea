"""Runs NVRTC on a `Recipe`, on a thread or in a process of its own."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cuda_ext import _compiler
from cuda_ext._compile import precompiled, text
from cuda_ext._compile.includes import NOWHERE
from cuda_ext._compile.names import address_of
from cuda_ext._compile.toolchain import SHIM_DIRS, SHIMS, Toolchain
from cuda_ext._compile.unit import Recipe

_Strings = tuple[bytes, ...]
_Arguments = tuple[bytes, bytes, bytes, _Strings, _Strings, _Strings, _Strings]
_Answer = tuple[str, bytes, bytes, bytes, bytes, tuple[str, ...]]
Job = Callable[[], _Answer]  # waits for it


class Output(NamedTuple):
    error: str  # "" after a success
    log: str
    ptx: bytes
    cubin: bytes
    ltoir: bytes
    entries: tuple[str, ...]  # one for each item of `instantiate`


def _arguments(toolchain: Toolchain, recipe: Recipe, options: Sequence[str]) -> _Arguments:
    folders = (*recipe["include_dirs"], *SHIM_DIRS, *toolchain.include_dirs)
    # Unless told not to, NVRTC raises the stack limit of the process and calls cuInit.
    ours = ["-modify-stack-limit=false", *["-no-cache"] * (toolchain.version >= (12, 9))]
    ours += ["-rdc=true"] * recipe["relocatable"] + [f"-I{folder}" for folder in folders]
    folder = "" if recipe["complete"] else os.path.dirname(recipe["path"])
    return (
        os.fsencode(toolchain.library),
        text.encode(recipe["source"]),
        text.encode(f"{folder or NOWHERE}/{text.plain_file_name(recipe['name'])}"),
        tuple(map(text.encode, recipe["headers"])),
        tuple(map(text.encode, recipe["headers"].values())),
        tuple(map(text.encode, (*ours, *options))),
        tuple(text.encode(address_of(name)) for name in recipe["instantiate"]),
    )


def _start_distant(toolchain: Toolchain, recipe: Recipe, options: Sequence[str]) -> Job:
    """Done here after all, and from scratch, if that process fails."""
    from cuda_ext._compile.worker import Worker

    header = precompiled.plan(toolchain, recipe, options)
    arguments = _arguments(toolchain, header.recipe if header else recipe, options)
    worker = Worker("compile", *arguments, (os.fsencode(header.option),) if header else ())

    def wait() -> _Answer:
        answer: _Answer | None = worker.wait()[0]
        if header and not header.settle(answer and (answer[0], text.log_text(answer[1]))):
            answer = None
        return answer or _compiler.Job(*_arguments(toolchain, recipe, options)).wait()

    return wait


def start(
    toolchain: Toolchain,
    recipe: Recipe,
    options: Sequence[str],
    epilogue: str = "",
    *,
    distant: bool = False,
) -> Job:
    """NVRTC parses one source at a time in a process. A `distant` compile has another process."""
    if epilogue:
        recipe = {**recipe, "source": f"{recipe['source']}\n\n{epilogue}"}
    if distant:
        with contextlib.suppress(OSError):
            return _start_distant(toolchain, recipe, options)
    return _compiler.Job(*_arguments(toolchain, recipe, options)).wait


def _is_noise(message: str) -> bool:
    """CUDA's headers and our standard ones define some of the same macros."""
    ours = "#47-D" in message and (f"{SHIMS}/" in message or "of <built-in>" in message)
    return ours or message.startswith("Remark: The warnings can") or precompiled.is_remark(message)


def _tidy_log(log: bytes) -> str:
    whole = precompiled.without_notices(text.log_text(log)).replace(f"{NOWHERE}/", "")
    return "\n\n".join(each for each in whole.split("\n\n") if not _is_noise(each)).strip()


def finish(job: Job) -> Output:
    error, log, ptx, cubin, ltoir, entries = job()
    return Output(error, _tidy_log(log), ptx, cubin, ltoir, entries)
