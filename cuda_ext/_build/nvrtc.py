"""Runs NVRTC on a `Recipe`, and turns its refusals into errors that say what to do."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from cuda_ext import _compiler, _image
from cuda_ext._build import text
from cuda_ext._build.includes import NOWHERE
from cuda_ext._build.toolchain import SHIMS, Toolchain, install_command
from cuda_ext._build.unit import Recipe
from cuda_ext._core import CompileError, NotSupportedError
from cuda_ext._specs import Target

_MESSAGE_LINES = 60
_HOST_HEADERS = (
    r"iostream|[fsio]stream|vector|string|map|set|unordered_\w+|memory|algorithm|numeric|chrono|"
    r"random|thread|mutex|functional|utility|type_traits|limits|array|tuple|complex|iomanip|"
    r"stdexcept|c?time(\.h)?|unistd\.h|sys/\w+\.h"
)
_ADVICE = (
    (
        r"host (functions|variables) are not allowed|__host__ function is not allowed",
        "The source must be device code alone. Remove host code such as main() and launch the "
        "kernels from Python, or put it under `#ifndef __CUDACC_RTC__`. Mark helper functions "
        "`__device__`, and variables `__device__` or `__constant__`.",
    ),
    (
        rf'open source file "({_HOST_HEADERS})"',
        "That is a header for host code, and the source must be device code alone. Remove it, or "
        "use its counterpart for devices if it has one, such as <cuda/std/type_traits>.",
    ),
    (
        r"open source file",
        "Give the header's folder in `include_dirs`, or its text in `headers`. The working "
        "directory is not searched.",
    ),
    (
        r"Unresolved extern function",
        "Define the function, or give the file that does in `link`.",
    ),
    (
        r"__nv_name_map|name expression",
        "Each item of `instantiate` must name a kernel or variable with its template arguments, "
        'as in "scale<float>".',
    ),
    (r"unrecognized option", "`options` takes NVRTC's options, one to a string."),
)


_Strings = tuple[bytes, ...]
_Arguments = tuple[bytes, bytes, _Strings, _Strings, _Strings, _Strings]
_Answer = tuple[str, bytes, bytes, bytes, bytes, tuple[str, ...]]


class Output(NamedTuple):
    error: str  # "" after a success
    log: str
    ptx: bytes
    cubin: bytes
    ltoir: bytes
    entries: tuple[str, ...]  # one for each item of `instantiate`


def choose_arch(toolchain: Toolchain, target: Target) -> tuple[str, bool]:
    """The architecture to build for, and whether NVRTC can make the device's machine code."""
    major, minor = target.compute_capability
    wanted = 10 * major + minor
    usable = [arch for arch in toolchain.architectures if arch <= wanted]
    if not usable:
        raise NotSupportedError(
            "NVRTC {}.{} no longer builds for compute capability ".format(*toolchain.version)
            + f"{major}.{minor}: use CUDA 12's instead, with `{install_command(12000)}`"
        )
    return str(max(usable)), max(usable) // 10 == major


def _expression(name: str) -> str:
    return name if name.startswith(("&", "(", "static_cast")) else f"&{name}"


class _DistantJob:
    """A compile in another process, done here after all if that process fails."""

    def __init__(self, library: str, arguments: _Arguments) -> None:
        from cuda_ext._build.worker import Worker

        self._worker, self._arguments = Worker("compile", library, *arguments), arguments

    def wait(self) -> _Answer:
        answer: _Answer | None = self._worker.wait()[0]
        return answer or _compiler.Job(*self._arguments).wait()


Job = _compiler.Job | _DistantJob


def start(
    toolchain: Toolchain,
    recipe: Recipe,
    options: Sequence[str],
    epilogue: str = "",
    *,
    distant: bool = False,
) -> Job:
    """NVRTC parses one source at a time in a process. A `distant` compile has another process."""
    folders = (*recipe["include_dirs"], SHIMS, *toolchain.include_dirs)
    # Unless told not to, NVRTC raises the stack limit of the process and calls cuInit.
    ours = ["-modify-stack-limit=false", *["-no-cache"] * (toolchain.version >= (12, 9))]
    ours += ["-rdc=true"] * recipe["relocatable"] + [f"-I{folder}" for folder in folders]
    # The names of variables in anonymous namespaces are made from this.
    file_name = re.sub(r"[^\w.]", "_", os.path.basename(recipe["name"]), flags=re.ASCII)
    arguments = (
        text.encode(f"{recipe['source']}\n\n{epilogue}" if epilogue else recipe["source"]),
        text.encode(f"{NOWHERE}/{file_name[-100:]}"),
        tuple(map(text.encode, recipe["headers"])),
        tuple(map(text.encode, recipe["headers"].values())),
        tuple(map(text.encode, (*ours, *options))),
        tuple(text.encode(_expression(name)) for name in recipe["instantiate"]),
    )
    if distant:
        with contextlib.suppress(OSError):
            return _DistantJob(toolchain.library, arguments)
    return _compiler.Job(*arguments)


def _tidy_log(log: bytes) -> str:
    """Without the warnings that CUDA's headers redefine the macros of our standard headers."""
    blocks = text.log_text(log).replace(f"{NOWHERE}/", "").split("\n\n")
    kept = [each for each in blocks if not ("#47-D" in each and f"of {SHIMS}/" in each)]
    return "\n\n".join(each for each in kept if not each.startswith("Remark: The warnings can"))


def finish(job: Job) -> Output:
    error, log, ptx, cubin, ltoir, entries = job.wait()
    return Output(error, _tidy_log(log), ptx, cubin, ltoir, entries)


def compile_error(summary: str, log: str, advice: str = "") -> CompileError:
    shown = re.sub(r"\b_Z\w+", lambda match: _image.demangle(match[0]), log).splitlines()
    if len(shown) > _MESSAGE_LINES:
        first_error = next((i for i, line in enumerate(shown) if "error" in line), 0)
        shown = [*shown[first_error:][:_MESSAGE_LINES], "(the whole log is in this error's .log)"]
    error = CompileError("\n".join([f"{summary}:", *shown, advice]).strip())
    error.log = log
    return error


def refusal(name: str, output: Output, toolchain: Toolchain) -> CompileError:
    log = output.log or output.error
    advice = next((advice for pattern, advice in _ADVICE if re.search(pattern, log)), "")
    if re.search(r'open source file "(cuda|cub/|crt/|nv/|mma\.h|cooperative_groups)', log):
        command = install_command(1000 * toolchain.version[0])
        advice += f" If it is one of CUDA's headers, run `{command}`."
    return compile_error(f"{name} does not compile", log, advice)
