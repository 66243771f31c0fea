"""The compile cache is never stale, never trusted blindly, and never in the way."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cuda_ext as cx
from cuda_ext._compile import nvrtc_build

INCLUDER = '#include "value.h"\n__device__ int v = VALUE;'


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_EXT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def value(source="__device__ int v = 3;", **keywords):
    return cx.compile(source, **keywords).get_global("v").item()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_a_hit_does_not_open_nvrtc(python):
    script = """
        import sys
        module = cx.compile("#include <stdint.h>\\nstruct Idle {int a;}; __device__ int8_t v = 3;")
        print(module.get_global("v").dtype, module.dtype("Idle").itemsize,
              "libnvrtc" in open("/proc/self/maps").read(), "cuda.pathfinder" in sys.modules)"""
    assert python(script, check=True).stdout.split() == ["int8", "4", "True", "True"]
    assert python(script, check=True).stdout.split() == ["int8", "4", "False", "False"]


def test_every_argument_is_in_the_key(misses):
    source = '#include "a.h"\n#ifndef B\n#define B 0\n#endif\n__device__ int v = A + B;'
    cases = [
        (1, {"headers": {"a.h": "#define A 1"}}),
        (2, {"headers": {"a.h": "#define A 2"}}),
        (12, {"headers": {"a.h": "#define A 2"}, "defines": {"B": 10}}),
        (22, {"headers": {"a.h": "#define A 2"}, "options": "-DB=20"}),
    ]
    for expected, keywords in cases * 2:
        assert value(source, **keywords) == expected
    assert len(misses) == len(cases)


def test_an_edit_that_keeps_size_and_time(tmp_path, misses):
    write(tmp_path / "value.h", '#include "deep/inner.h"')
    inner = tmp_path / "deep/inner.h"
    for number in (1, 2, 2):
        write(inner, f"#define VALUE {number}")
        os.utime(inner, ns=(0, 0))
        assert value(INCLUDER, include_dirs=[tmp_path]) == number
    assert len(misses) == 2


def test_a_header_that_comes_to_shadow_another_and_goes(tmp_path):
    folders = [tmp_path / "not/yet", tmp_path / "old"]
    write(folders[1] / "value.h", "#define VALUE 1")
    assert value(INCLUDER, include_dirs=folders) == 1
    write(folders[0] / "value.h", "#define VALUE 2")
    assert value(INCLUDER, include_dirs=folders) == 2
    (folders[0] / "value.h").unlink()
    assert value(INCLUDER, include_dirs=folders) == 1
    (folders[1] / "value.h").unlink()
    with pytest.raises(cx.CompileError, match="value.h"):
        value(INCLUDER, include_dirs=folders)


def test_a_header_that_comes_to_shadow_an_installed_one(tmp_path):
    # <cstdio> is ours, and includes <stdio.h>.
    source = "#include <cstdio>\n#ifndef VALUE\n#define VALUE 1\n#endif\n__device__ int v = VALUE;"
    assert value(source, include_dirs=[tmp_path]) == 1
    for number in (2, 3):
        write(tmp_path / "stdio.h", f"#define VALUE {number}")
        assert value(source, include_dirs=[tmp_path]) == number


def test_has_include(tmp_path):
    source = '#if __has_include("a.h")\n__device__ int v = 1;\n#else\n__device__ int v = 0;\n#endif'
    assert value(source, include_dirs=[tmp_path]) == 0
    write(tmp_path / "a.h", "")
    assert value(source, include_dirs=[tmp_path]) == 1


@pytest.mark.parametrize(
    "macro", ['#define NAME "value.h"', "#define QUOTE(x) #x\n#define NAME QUOTE(value.h)"]
)
def test_an_include_through_a_macro(tmp_path, macro):
    source = f"{macro}\n#include NAME\n__device__ int v = VALUE;"
    for number in (1, 2):
        write(tmp_path / "value.h", f"#define VALUE {number}")
        assert value(source, include_dirs=[tmp_path]) == number
    assert value(source, headers={"value.h": "#define VALUE 3"}) == 3


def test_a_relative_folder_follows_the_working_directory(tmp_path, monkeypatch):
    for number in (1, 2):
        write(tmp_path / f"{number}/inc/value.h", f"#define VALUE {number}")
        monkeypatch.chdir(tmp_path / str(number))
        assert value(INCLUDER, include_dirs=["inc"]) == number


def test_a_source_that_reads_the_clock_is_not_cached(misses):
    for _ in range(2):
        value("__device__ int v = __TIME__[7];")
    assert len(misses) == 2


def test_types_come_from_the_headers_as_they_were_compiled(tmp_path):
    write(tmp_path / "types.h", "struct Idle { int a; };")
    old = cx.compile('#include "types.h"', include_dirs=[tmp_path])
    write(tmp_path / "types.h", "struct Idle { double b; };")
    new = cx.compile('#include "types.h"', include_dirs=[tmp_path])
    assert (new.dtype("Idle").names, old.dtype("Idle").names) == (("b",), ("a",))


def test_a_changed_nvrtc_or_cuda_header(tmp_path, monkeypatch, misses):
    library, header = tmp_path / "libnvrtc.so", tmp_path / "include/value.h"
    write(library, "one release")
    write(header, "#define VALUE 1")
    real = nvrtc_build.open_toolchain

    def installed(driver_version):
        from cuda_ext._compile.dependencies import stamp

        stamps = {str(library): stamp(str(library))}
        return real(driver_version)._replace(stamps=stamps, include_dirs=(str(header.parent),))

    monkeypatch.setattr(nvrtc_build, "open_toolchain", installed)
    assert (value(INCLUDER), value(INCLUDER), len(misses)) == (1, 1, 1)
    write(library, "the next release")
    assert (value(INCLUDER), len(misses)) == (1, 2)
    write(header, "#define VALUE 20")
    assert value(INCLUDER) == 20


def test_entries_are_private(cache, misses):
    value()
    (entry,) = cache.glob("*.entry")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache, entry)] == [0o700, 0o600]
    entry.chmod(0o666)
    assert (value(), len(misses)) == (3, 2)


def test_damaged_entries_are_replaced(cache, misses):
    value("__device__ int v = 4;")
    (other,) = cache.glob("*.entry")
    value()
    (entry,) = set(cache.glob("*.entry")) - {other}
    good = entry.read_bytes()
    damaged = [b"", good[:20], good[:-1], good + b"x", good.replace(b"= 3", b"= 4")]
    damaged += [other.read_bytes(), good[:8] + b"\x63" + good[9:]]
    for data in damaged:
        entry.write_bytes(data)
        assert (value(), value()) == (3, 3)
    assert len(misses) == 2 + len(damaged)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("/dev/zero", path)])
def test_something_else_in_an_entrys_place(cache, make):
    value()
    (entry,) = cache.glob("*.entry")
    entry.unlink()
    make(entry)
    assert value() == 3


def test_a_folder_that_cannot_be_written_or_goes_away(cache, monkeypatch):
    value()
    shutil.rmtree(cache)
    assert value() == 3
    monkeypatch.setenv("CUDA_EXT_CACHE_DIR", "/proc/no/such/folder")
    assert value() == 3


def test_a_full_disk_and_a_killed_writer(python, cache):
    script = """
        import os, resource, signal, sys
        cx.driver()
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        if sys.argv[1] == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        else:
            os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL)
        print(cx.compile("__device__ int v = 3;").get_global("v").item())"""
    assert python(script, "full", check=True).stdout == "3\n"
    assert not [*cache.glob("*.entry"), *cache.glob("*.partial")]
    assert python(script, "killed").returncode == -9
    (partial,) = cache.glob("*.partial")
    os.utime(partial, (0, 0))
    (cache / "cuda_ext.usage").unlink()  # the next write then takes stock
    assert value() == 3
    assert not partial.exists()


def test_concurrent_writers(cache):
    sources = [f"__device__ int v = {n % 2};" for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(value, sources)) == [0, 1] * 4
    assert len(list(cache.glob("*.entry"))) == 2 and not list(cache.glob("*.partial"))


def test_the_size_is_capped_and_other_files_are_left(cache, monkeypatch, misses):
    write(cache / "notes.txt", "mine")
    value()
    (first,) = cache.glob("*.entry")
    limit = 4 * 4096 * -(-first.stat().st_size // 4096)
    monkeypatch.setenv("CUDA_EXT_CACHE_BYTES", str(limit))
    for n in range(4, 10):
        value(f"__device__ int v = {n};")
        value()
        assert sum(map(os.path.getsize, cache.glob("*.entry"))) <= limit
    assert len(misses) == 7, "the entry in use was evicted"
    assert Path(cache / "notes.txt").read_text() == "mine"
