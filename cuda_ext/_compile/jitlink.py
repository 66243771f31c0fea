"""Links with nvJitLink. It can crash on bad input, so each link has a process of its own."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence

from cuda_ext._compile import architectures, binaries, cache, prototypes, text
from cuda_ext._compile.dependencies import Dependencies
from cuda_ext._compile.diagnostics import compile_error
from cuda_ext._compile.link_options import LTO
from cuda_ext._compile.toolchain import find_libraries
from cuda_ext._compile.unit import CONTAINERS, Unit
from cuda_ext._compile.worker import Worker
from cuda_ext._core import CompileError, NotSupportedError
from cuda_ext._specs import Target

_TOO_NEW = re.compile(
    r"Unsupported \.version|newer than|(bad|unsupported|incompatible) \w* ?version", re.I
)
# nvJitLinkInputType
_INPUT_TYPES = {"cubin": 1, "ptx": 2, "ltoir": 3, "fatbin": 4, "object": 5, "archive": 6}


def _run(library: str, units: Sequence[Unit], options: Sequence[str]) -> tuple[bytes, str]:
    inputs = tuple(
        (_INPUT_TYPES[unit.kind], text.encode(unit.name), unit.data + b"\0" * (unit.kind == "ptx"))
        for unit in units
    )
    try:
        worker = Worker(
            "link",
            os.fsencode(library),
            tuple(map(text.encode, options)),
            inputs,
            "-ptx" in options,
        )
    except OSError as error:
        raise NotSupportedError(f"nvJitLink needs a Python process of its own: {error}") from None
    answer, printed = worker.wait()
    code, image, errors, notes = answer or (-1, b"", b"error: nvJitLink crashed", b"")
    lines = text.log_text(b"\n".join((errors, printed, notes))).splitlines()
    log = "\n".join(line for line in lines if line and not line.startswith(("INFO:", "Info:")))
    # It reports success after some errors, and writes some of them only to stderr.
    if code or not image or re.search(r"^(\w+ )?(error|fatal)\b", log, re.MULTILINE):
        raise compile_error("", log or f"error: nvJitLink failed with code {code}")
    return image, log


def _has_ltoir(unit: Unit) -> bool:
    if unit.kind in CONTAINERS:
        return all(each.holds("ltoir") for each in binaries.fatbins(unit.data))
    return unit.kind == "ltoir"


def _check_calls_within_lto(library: str, units: Sequence[Unit], arch: str) -> None:
    optimised = [unit for unit in units if _has_ltoir(unit)]
    if len(optimised) > 1 or any(unit.kind == "archive" for unit in optimised):
        # The optimiser can take such a call for dead code, and delete the kernel's body.
        ptx, _ = _run(library, optimised, [arch, LTO, "-ptx", "-O0"])
        if complaints := prototypes.mismatches_after_lto(ptx):
            raise compile_error("", "\n".join(complaints))


def link(target: Target, units: Sequence[Unit], options: Sequence[str]) -> tuple[bytes, str]:
    """The cubin and the log. A CompileError carries only the log."""
    specific = any(unit.description and unit.description["arch_suffix"] == "a" for unit in units)
    arch = f"-arch=sm_{architectures.device_arch(target)}{'a' * specific}"
    contents = [(unit.name, hashlib.sha256(unit.data).digest()) for unit in units]
    key = cache.make_key("link", target.driver_version // 1000, arch, list(options), contents)
    if parts := cache.load(key, 2):
        return parts[0], text.log_text(parts[1])
    libraries = find_libraries("nvJitLink", architectures.newest_cuda(target))
    made_from = Dependencies()
    for library in libraries:
        made_from.note(library)
        try:
            image, log = _run(library, units, [arch, *options])
            break
        except CompileError as error:
            if library == libraries[-1] or not _TOO_NEW.search(error.log):
                raise
    if LTO in options:
        _check_calls_within_lto(library, units, arch)
    cache.store(key, [image, text.encode(log)], made_from)
    return image, log
