"""Builds the C parts; everything else is in pyproject.toml."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from setuptools import Extension, setup

FLAGS = ["-std=c11", "-O2", "-Wall", "-Wextra", "-fvisibility=hidden", "-pthread"]


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path("csrc").glob(pattern))


def extension(name: str, *patterns: str, flags: tuple[str, ...] = ()) -> Extension:
    cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    return Extension(
        f"cuda_ext.{name}",
        sources=files(*patterns),
        depends=files("**/*.h"),
        include_dirs=["csrc", np.get_include(), str(cuda)],
        define_macros=[("_GNU_SOURCE", "1")],
        extra_compile_args=[*FLAGS, *flags],
        libraries=["dl", "m", "pthread"],
    )


EXTENSIONS = [
    extension("_core", "driver/driver.c", "transfer/*.c", "runtime/*.c", "python/core/*.c"),
    extension("_image", "image/*.c", "python/image/*.c"),
    extension("_compiler", "driver/nvrtc*.c", "driver/nvjitlink*.c", "python/compiler/*.c"),
    # Not a Python module: a driver, which _core opens with dlopen.
    extension("_cpu_driver", "cpu/**/*.c", "image/*.c", flags=("-O3", "-ffp-contract=off")),
]

setup(ext_modules=[each for each in EXTENSIONS if each.sources])
