"""Precompiled headers, and the progress of a build that takes long."""

import io
import time

import pytest

import cuda_ext as cx
from cuda_ext._compile import nvrtc_build, progress
from cuda_ext._compile.toolchain import open_toolchain

HEAVY = """// A comment
#include <cooperative_groups.h>
#include "base.h"

__device__ int v[] = {BASE + %s, __LINE__};"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    if open_toolchain(cx._core._driver_version()).version < (12, 8):
        pytest.skip("needs NVRTC 12.8")
    monkeypatch.setattr(nvrtc_build, "_HEAVY_HEADERS", 10)
    monkeypatch.setenv("CUDA_EXT_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    for path in (tmp_path / "cache").glob("*.pch"):
        path.unlink()


def values(edit, base=0, name="heavy.cu"):
    module = cx.compile(
        HEAVY % edit, headers={"base.h": f"#define BASE {base}"}, name=name, compiler="nvrtc"
    )
    assert module.log == ""
    return module.symbols["v"].to_numpy().tolist()


def precompiled(cache):
    return {path: path.stat().st_mtime_ns for path in cache.glob("*.pch")}


def test_edits_below_the_includes_reuse_them_and_edits_to_them_do_not(cache):
    assert values(1) == [1, 5]
    made = precompiled(cache)
    assert len(made) == 2 and values(2) == [2, 5] and precompiled(cache) == made
    with pytest.raises(
        cx.CompileError, match=r'compile:\nheavy\.cu\(5\): error: identifier "oops"'
    ):
        values("oops")
    assert precompiled(cache) == made and values(2, base=10) == [12, 5]
    assert not list(cache.glob("*.partial"))


def test_cub_fits(cache):
    cx.compile("#include <cub/cub.cuh>\n__global__ void k() {}", compiler="nvrtc")
    assert len(precompiled(cache)) == 2


def test_a_damaged_one_costs_only_time(cache):
    values(1, name="damaged.cu")
    for path in precompiled(cache):
        with open(path, "r+b") as file:
            file.seek(1 << 20)
            file.write(b"\xff" * (1 << 20))
    assert values(2, name="damaged.cu") == [2, 5]


def test_a_sweep_stops_writing_them(cache):
    assert [values(0, base, "sweep.cu")[0] for base in range(4)] == [0, 1, 2, 3]
    assert len(precompiled(cache)) == 4


def test_a_small_cache_has_none(cache, monkeypatch):
    monkeypatch.setenv("CUDA_EXT_CACHE_BYTES", str(64 << 20))
    assert values(1) == [1, 5] and not precompiled(cache)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_and_is_erased(monkeypatch, terminal):
    stderr, build = io.StringIO(), nvrtc_build.build_request
    stderr.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stderr)
    monkeypatch.setattr(progress, "_AFTER_S", 0)
    monkeypatch.setattr(nvrtc_build, "build_request", lambda *a: time.sleep(0.2) or build(*a))
    cx.compile(f"// {terminal}", name="slow\x1b.cu")
    shown = stderr.getvalue()
    assert shown.startswith("\rcuda_ext: compiling slow.cu, ") == terminal
    assert shown.endswith("\r\x1b[K") if terminal else shown == ""
