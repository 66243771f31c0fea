"""Builds the C parts. The project's metadata is in pyproject.toml.

CUDA_EXT_SANITIZE=address,undefined (or thread) with `setup.py build` makes an instrumented copy
of the package in build/address-undefined (or build/thread). CUDA_EXT_BUILD_JOBS caps the
number of compilers.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

FLAGS = ["-std=c11", "-O2", "-Wall", "-Wextra", "-fvisibility=hidden", "-pthread", "-D_GNU_SOURCE"]
FLAGS += ["-fsigned-char"]  # as on x86-64, where the tests and the fuzzers run
SANITIZE = os.environ.get("CUDA_EXT_SANITIZE", "")
SANITIZER_FLAGS = [
    f"-fsanitize={SANITIZE}",
    "-fno-sanitize-recover=all",
    "-fno-omit-frame-pointer",
    "-fno-wrapv",
    "-UNDEBUG",
    "-O1",
    "-g1",
]
TSAN_HOOKS = "tests/tsan_interpreter.c"

# A launch crosses a dozen small files, and the driver evicts their code between launches.
WHOLE_PROGRAM = ["-flto=auto", "-fno-plt", "-O3"]
# Their .incbin needs the include path.
EMBEDS_FILES = ("csrc/runtime/batch/moves.c", "csrc/runtime/transfer/device_copy.c")

HEADER_WHEEL = "nvidia-cuda-runtime==13.0.*"  # has cuda.h, for a machine with no toolkit


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path("csrc").glob(pattern))


def extension(name: str, *patterns: str, flags: tuple[str, ...] = ()) -> Extension:
    return Extension(
        f"cuda_ext.{name}",
        sources=files(*patterns, "base/*.c", "os/*.c"),
        extra_compile_args=[*FLAGS, *flags],
        libraries=["dl", "m", "pthread"],
    )


EXTENSIONS = [
    extension(
        "_core",
        "driver/driver.c",
        "runtime/**/*.c",
        "python/*.c",
        "python/types/*.c",
        "python/arguments/*.c",
        "python/interop/*.c",
    ),
    extension("_image", "ptx/*.c", "image/*.c", "python/image/*.c"),
    extension("_compiler", "driver/nvrtc*.c", "driver/nvjitlink*.c", "python/compiler/*.c"),
    # Not a Python module: a driver, which _core opens with dlopen.
    extension(
        "_cpu_driver",
        "ptx/*.c",
        "cpu/**/*.c",
        flags=("-O3", "-ffp-contract=off", "-fno-math-errno"),
    ),
]


def cuda_headers() -> Path | None:
    """The include folder of a toolkit, or else of NVIDIA's wheel, for CUDA 12 or later."""
    nvcc = shutil.which("nvcc")
    roots: list[str | Path | None] = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    roots += [nvcc and Path(nvcc).resolve().parents[1], "/usr/local/cuda"]
    roots += [Path(entry, "nvidia", "cu13") for entry in sys.path]
    for root in map(Path, filter(None, roots)):
        for folder in (root / "include", *root.glob("targets/*/include")):
            if (folder / "cudaTypedefs.h").is_file():
                text = (folder / "cuda.h").read_text(errors="replace")
                version = re.search(r"#define CUDA_VERSION (\d+)", text)
                if version and int(version[1]) >= 12000:
                    return folder
    return None


def is_stale(target: Path, inputs: list[str]) -> bool:
    try:
        return max(os.stat(each).st_mtime_ns for each in inputs) >= target.stat().st_mtime_ns
    except FileNotFoundError:
        return True


def folder_for(command: list[str]) -> Path:
    return Path("build/objects", hashlib.sha256(repr(command).encode()).hexdigest()[:12])


def compile_if_stale(target: Path, command: list[str]) -> None:
    rule = target.with_suffix(".d")
    if rule.exists():
        inputs = shlex.split(rule.read_text().replace("\\\n", " ").partition(": ")[2])
        if inputs and not is_stale(target, inputs):
            return
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        subprocess.run([*command, "-MD", "-MF", str(rule), "-o", str(target)], check=True)
    except FileNotFoundError:
        raise CompileError(f"there is no {command[0]}; install a C compiler or set CC") from None
    except subprocess.CalledProcessError:
        raise CompileError(f"could not compile {command[-1]}") from None


class BuildObjects(build_ext):
    """Compiles in parallel, and builds again only what has changed, in its inputs or flags."""

    def finalize_options(self) -> None:
        super().finalize_options()
        if SANITIZE and self.inplace:
            raise CompileError("a sanitizer build has its own folder: run `setup.py build`")

    def run(self) -> None:
        self.for_development = bool(self.inplace)  # which the base class clears while it builds
        super().run()

    def commands_for(self, ext: Extension, headers: Path) -> dict[Path, list[str]]:
        # conda's Python hands down its own flags for link-time optimisation, which double the work.
        command = [word for word in self.compiler.compiler_so if not re.match(r"-f.*lto", word)]
        command += [*ext.extra_compile_args, "-Icsrc"]
        command += ["-isystem" if headers != Path("/usr/include") else "-I", str(headers)]
        command += SANITIZER_FLAGS if SANITIZE else ["-g" if self.for_development else "-g0"]
        command += ext.extra_link_args
        with_python = command.copy()
        for folder in (*self.compiler.include_dirs, np.get_include()):
            with_python += ["-isystem", str(folder)]
        commands = {}
        for source in ext.sources:
            # The other objects serve the wheels of every Python. In development all have its
            # headers, since clang-tidy borrows their commands for the files that are not built.
            needs_python = self.for_development or source.startswith(("csrc/python/", TSAN_HOOKS))
            chosen = with_python if needs_python else command
            target = folder_for(chosen) / Path(source).with_suffix(".o")
            commands[target] = [*chosen, *["-fno-lto"] * (source in EMBEDS_FILES), "-c", source]
        return commands

    def can_link_with(self, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("int probe;\n")
            command = [*self.compiler.linker_so, *flags, source, "-o", Path(folder, "probe.so")]
            try:
                return subprocess.run(command, capture_output=True, check=False).returncode == 0
            except OSError:
                return False

    def build_extensions(self) -> None:
        headers = cuda_headers()
        if headers is None:
            raise CompileError(f"no CUDA 12 or 13 headers: set CUDA_HOME or install {HEADER_WHEEL}")
        if not SANITIZE and self.can_link_with(WHOLE_PROGRAM):
            for ext in self.extensions:
                ext.extra_link_args = WHOLE_PROGRAM if ext.name == "cuda_ext._core" else []
        if SANITIZE == "thread":
            core = next(ext for ext in self.extensions if ext.name == "cuda_ext._core")
            core.sources.append(TSAN_HOOKS)
            wrapped = re.findall(r"__wrap_(\w+)\(", Path(TSAN_HOOKS).read_text())
            core.extra_link_args = [f"-Wl,--wrap={name}" for name in wrapped]
        plans = [self.commands_for(ext, headers) for ext in self.extensions]
        commands = {target: command for plan in plans for target, command in plan.items()}
        if self.force:
            for target in commands:
                target.unlink(missing_ok=True)
        jobs = int(os.environ.get("CUDA_EXT_BUILD_JOBS", "0")) or len(os.sched_getaffinity(0))
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(compile_if_stale, commands, commands.values()))
        for ext, plan in zip(self.extensions, plans, strict=True):
            self.link(ext, list(map(str, plan)))
        if self.for_development:  # for clang-tidy, editors and .ci/architecture.py
            entries = [
                {
                    "directory": os.getcwd(),
                    "file": command[-1],
                    "output": str(target),
                    "arguments": [word for word in command if word != "-DNDEBUG"],
                }
                for target, command in commands.items()
            ]
            Path("build/compile_commands.json").write_text(json.dumps(entries, indent=1))

    def link(self, ext: Extension, objects: list[str]) -> None:
        # The interpreter's own library folder means nothing on the machines that get the wheel.
        linker = [word for word in self.compiler.linker_so if not word.startswith("-Wl,-rpath")]
        flags = [f"-fsanitize={SANITIZE}"] if SANITIZE else [] if self.for_development else ["-s"]
        libraries = [f"-l{name}" for name in ext.libraries]
        command = [*linker, *objects, *flags, *ext.extra_link_args, *libraries]
        linked, target = folder_for(command) / "linked.so", Path(self.get_ext_fullpath(ext.name))
        if is_stale(linked, objects):
            linked.parent.mkdir(exist_ok=True)
            partial = linked.with_suffix(".partial")
            if subprocess.run([*command, "-o", partial], check=False).returncode:
                raise CompileError(f"could not link {ext.name}")
            partial.replace(linked)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)  # a running process may have it mapped
        shutil.copy(linked, target)


setup(
    packages=[
        "_cuda_ext_pytest",
        *find_namespace_packages(include=["cuda_ext", "cuda_ext.*"]),
        *(f"cuda_ext.{name}" for name in find_namespace_packages(include=["kernels", "kernels.*"])),
    ],
    package_dir={"cuda_ext.kernels": "kernels"},
    ext_modules=[each for each in EXTENSIONS if each.sources],
    cmdclass={"build_ext": BuildObjects},
    setup_requires=[] if cuda_headers() else [HEADER_WHEEL],
    options={"build": {"build_lib": f"build/{SANITIZE.replace(',', '-')}"}} if SANITIZE else {},
)
