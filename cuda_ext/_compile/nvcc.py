"""Finds nvcc, and runs it in a folder of its own.

nvcc pastes its arguments and its working directory into shell commands. So it is given only names
that we chose and options of harmless characters; the user's paths go to the host compiler in a
file, and macros in the source.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cuda_ext._compile import architectures, text
from cuda_ext._compile.dependencies import stamp, wheel_roots
from cuda_ext._core import NotSupportedError
from cuda_ext._interop import install
from cuda_ext._specs import Target

_OLDEST_MAJOR = 12
_HARMLESS = re.compile(r"-[\w=,.+:/-]+|-ccbin=[\w.+:/@ -]+", re.ASCII)
# What steers nvcc or the host's preprocessor, beyond where they are found.
_VARIABLES = (
    *("NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CPATH", "CPLUS_INCLUDE_PATH"),
    *("GCC_EXEC_PREFIX", "COMPILER_PATH"),
)
_NO_HOST_COMPILER = re.compile(
    r"Failed to preprocess host compiler properties|"
    r"cc1plus'?: (execvp: )?No such|cannot execute .cc1plus"
)


class Nvcc(NamedTuple):
    path: str
    version: tuple[int, int]
    architectures: tuple[int, ...]


def candidates() -> list[str]:
    """Every place where it is sought, in order."""
    roots = [f"{root}/cu13" for root in wheel_roots()]
    roots += filter(None, map(os.environ.get, ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH")))
    roots += [sys.prefix, "/usr/local/cuda", *sorted(glob.glob("/usr/local/cuda-1[2-9]*"))[::-1]]
    paths = [shutil.which("nvcc"), *(f"{root}/bin/nvcc" for root in roots)]
    return list(dict.fromkeys(map(os.path.abspath, filter(None, paths))))


def environment() -> tuple[object, ...]:
    """For the cache's key: changes with all that decides which nvcc runs, and how."""
    programs = [*candidates(), *filter(None, map(shutil.which, ("gcc", "g++")))]
    return (*map(os.environ.get, _VARIABLES), *((path, stamp(path)) for path in programs))


def _variables() -> dict[str, str]:
    # A sanitizer's preloaded runtime crashes it, and logs are read in English.
    variables = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    for name in ("CPATH", "CPLUS_INCLUDE_PATH"):
        if name in variables:
            variables[name] = ":".join(search_path(name))
    return {**variables, "TMPDIR": ".", "LC_ALL": "C"}


def search_path(variable: str) -> list[str]:
    setting = os.environ.get(variable, "")
    return list(map(os.path.abspath, setting.split(":"))) if setting else []


@functools.cache
def _identify(path: str, _stamp: bytes) -> Nvcc | None:
    def ask(option: str) -> str:
        return subprocess.run(
            [path, option], capture_output=True, env=_variables(), check=False
        ).stdout.decode("ascii", "replace")

    try:
        release = re.search(r"release (\d+)\.(\d+)", ask("--version"))
        listed = re.findall(r"compute_(\d+)", ask("--list-gpu-arch"))
    except OSError:
        return None
    return release and Nvcc(path, (int(release[1]), int(release[2])), tuple(map(int, listed)))


def find(target: Target) -> Nvcc:
    """The first whose code the driver loads and the device runs."""
    newest, unfit = architectures.newest_cuda(target), []
    for path in candidates():
        if os.path.isfile(path) and (nvcc := _identify(path, stamp(path))):
            if _OLDEST_MAJOR <= nvcc.version[0] <= newest // 1000 and nvcc.architectures:
                return nvcc
            unfit.append(nvcc)
    problem = "nvcc was not found"
    if unfit:
        problem = (
            f"{unfit[0].path} is from CUDA {unfit[0].version[0]}, which does not suit this GPU"
        )
    raise NotSupportedError(
        f"{problem}: run `{install.nvcc(newest)}`, or install the CUDA Toolkit and put its "
        "bin folder on PATH"
    )


def check_options(options: Sequence[str]) -> None:
    for option in options:
        if not _HARMLESS.fullmatch(option):
            raise ValueError(
                f"{option!r} is not an option, or not one that nvcc could hand to a shell"
            )


class Run:
    """One run of nvcc, started when it is made."""

    def __init__(self, nvcc: Nvcc, folder: str, arguments: Sequence[str]) -> None:
        self.folder = folder
        # A file, since nobody reads a pipe while another run is waited for.
        with open(f"{folder}/log", "wb") as log:
            self._process = subprocess.Popen(
                [nvcc.path, "-Wno-deprecated-gpu-targets", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=folder,
                env=_variables(),
                start_new_session=True,  # so that all of its children can be stopped
            )

    def read(self, name: str) -> bytes:
        with open(f"{self.folder}/{name}", "rb") as file:
            return file.read()

    def wait(self) -> tuple[bool, str]:
        """Whether it succeeded, and its log."""
        status, log = self._process.wait(), text.log_text(self.read("log"))
        if status and _NO_HOST_COMPILER.search(log):
            raise NotSupportedError(
                "nvcc cannot run the host's C++ compiler: run `sudo apt install g++` (or `conda "
                f"install -c conda-forge gxx`), or name it with the option -ccbin. It said:\n{log}"
            )
        return status == 0, log or f"nvcc ended with status {status}" * bool(status)

    def stop(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class Workspace:
    def __init__(self, nvcc: Nvcc, root: str) -> None:
        self.nvcc, self.root = nvcc, root
        self.runs: list[Run] = []

    def start(self, files: dict[str, bytes], arguments: Sequence[str]) -> Run:
        """In a new folder that holds the files."""
        folder = f"{self.root}/{len(self.runs)}"
        os.mkdir(folder)
        for name, data in files.items():
            os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
            with open(f"{folder}/{name}", "wb") as file:
                file.write(data)
            os.utime(f"{folder}/{name}", ns=(0, 0))  # gcc's `#pragma once` compares it
        self.runs.append(Run(self.nvcc, folder, arguments))
        return self.runs[-1]


@contextlib.contextmanager
def workspace(nvcc: Nvcc) -> Iterator[Workspace]:
    """Leaving it, by Ctrl-C too, stops what still runs."""
    with tempfile.TemporaryDirectory(prefix="cuda_ext-", ignore_cleanup_errors=True) as root:
        space = Workspace(nvcc, os.path.realpath(root))
        try:
            yield space
        finally:
            for run in space.runs:
                run.stop()
