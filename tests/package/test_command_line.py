"""`python -m cuda_ext`: info, inspect, demo and cache."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cuda_ext as cx
from cuda_ext.__main__ import _main
from cuda_ext._cli import demo

KERNELS = Path(__file__).parents[2] / "kernels"


@pytest.fixture
def command(capsys):
    """Runs a command in this process, and returns its status, output and errors."""

    def run(*args):
        cx.driver()
        return _main([*map(str, args)]), *capsys.readouterr()

    return run


def rows(report):
    """Each label with its text, the lines that continue it included."""
    return dict(re.findall(r"^(\S+(?: \d)?) +(.*(?:\n .*)*)", report, re.MULTILINE))


def test_demo_runs_from_any_folder_and_matches_numpy(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "cuda_ext", "demo"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert cx.current_device().name in done.stdout
    assert "matches NumPy" in done.stdout
    steps = re.findall(r"(\w+) +[\d.]+ ms", done.stdout)
    assert steps == ["compile", "upload", "kernel", "download", "NumPy"]
    assert all(line.startswith("note: ") for line in done.stderr.splitlines())
    assert ("not a GPU's" in done.stdout) == (cx.driver() == "cpu")
    assert not list(tmp_path.iterdir())


def test_demo_writes_a_picture(command, monkeypatch, tmp_path):
    image = pytest.importorskip("PIL.Image")
    monkeypatch.setitem(demo._SHAPES, cx.driver(), (45, 80))
    path = tmp_path / "vorher & nachher.PNG"
    status, out, _ = command("demo", "--picture", path)
    assert (status, str(path) in out) == (0, True)
    with image.open(path) as picture:
        pixels = np.asarray(picture, float)
    before, after = pixels[:, :80], pixels[:, -80:]
    assert abs(before.mean() - after.mean()) < 3
    assert np.abs(np.diff(after)).mean() < np.abs(np.diff(before)).mean() / 2


@pytest.mark.parametrize(
    ("name", "cause"), [("blur", "suffix"), ("blur.txt", "suffix"), ("no/blur.png", "no folder")]
)
def test_demo_refuses_a_picture_that_it_cannot_write(command, monkeypatch, tmp_path, name, cause):
    pytest.importorskip("PIL")
    monkeypatch.setitem(demo._SHAPES, cx.driver(), (9, 33))
    status, _, errors = command("demo", "--picture", tmp_path / name)
    assert (status, cause in errors, list(tmp_path.iterdir())) == (1, True, [])


def test_a_picture_says_what_it_needs_before_any_work(command, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "PIL", None)
    status, out, errors = command("demo", "--picture", tmp_path / "blur.png")
    assert (status, out, "pip install pillow" in errors) == (1, "", True)


def test_version(command, capsys):
    with pytest.raises(SystemExit) as ending:
        command("--version")
    assert (ending.value.code, capsys.readouterr().out) == (0, f"cuda_ext {cx.__version__}\n")


def test_cache_is_shown_and_cleared_and_other_files_stay(command, monkeypatch, tmp_path):
    folder = tmp_path / "cache"
    monkeypatch.setenv("CUDA_EXT_CACHE_DIR", str(folder))
    assert command("cache", "--clear")[:2] == (0, f"Cleared {folder}: 0 entries, 0.0 of 2048 MiB\n")
    assert not folder.exists()
    cx.compile("__global__ void shown() {}")
    (folder / "notes.entry").write_text("mine")
    assert command("cache")[1].startswith(f"{folder}: 1 entry, ")
    assert command("cache", "--clear")[1].startswith(f"Cleared {folder}: 1 entry, ")
    assert [each.name for each in folder.iterdir()] == ["notes.entry"]
    cx.compile("__global__ void shown_again() {}")
    assert ": 1 entry, " in command("cache")[1]


def test_cache_reports_a_folder_that_is_a_file(command, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CUDA_EXT_CACHE_DIR", str(tmp_path / "file"))
    status, _, errors = command("cache", "--clear")
    assert (status, "Not a directory" in errors) == (1, True)


@pytest.mark.parametrize("wrong", ["sum + 1e-3f", "__int_as_float(-1)"])
def test_demo_fails_on_a_wrong_result(command, monkeypatch, tmp_path, wrong):
    source = tmp_path / "blur.cu"
    source.write_text((KERNELS / "blur.cu").read_text().replace("= sum;", f"= {wrong};"))
    monkeypatch.setattr(demo, "_source", lambda: source)
    monkeypatch.setitem(demo._SHAPES, cx.driver(), (9, 33))
    status, out, _ = command("demo")
    assert status == 1
    assert "DIFFERS" in out


def test_info_describes_a_working_installation(command, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_EXT_CACHE_DIR", str(tmp_path))
    cx.compile("__global__ void counted() {}")
    status, out, _ = command("info")
    found = rows(out)
    assert status == 0
    assert ("CPU device" in found["driver"]) == (cx.driver() == "cpu")
    assert cx.Device(0).name in found["device 0"]
    assert Path(found["NVRTC"].partition(", in ")[2]).is_file()
    assert Path(found["headers"].split("\n")[0], "cuda_runtime.h").is_file()
    assert found["cache"].startswith(f"{tmp_path}: 1 entry")


def test_info_says_how_to_fix_the_cache(command, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CUDA_EXT_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert "fix: export CUDA_EXT_CACHE_DIR=" in rows(command("info")[1])["cache"]
    monkeypatch.setenv("CUDA_EXT_CACHE_BYTES", "lots")
    assert "fix: unset CUDA_EXT_CACHE_BYTES" in rows(command("info")[1])["cache"]


NO_NVRTC = """
from cuda import pathfinder
def not_found(name):
    raise pathfinder.DynamicLibNotFoundError(name)
pathfinder.load_nvidia_dynamic_lib = not_found
"""
GET_NVRTC = 'pip install "cuda-toolkit[cccl,crt,cudart,curand,nvjitlink,nvrtc]==13.*"'
NO_PATHFINDER = "sys.modules['cuda'] = None"


@pytest.mark.parametrize(
    ("breakage", "driver", "driver_fix", "compiler_fix"),
    [
        (NO_NVRTC, "auto", "nvidia-smi", GET_NVRTC),
        (NO_NVRTC, "cuda", "unset CUDA_VISIBLE_DEVICES", GET_NVRTC),
        (NO_PATHFINDER, "gpu", "unset CUDA_EXT_DRIVER", "pip install cuda-pathfinder"),
    ],
    ids=["no GPU", "GPU required", "no pathfinder"],
)
def test_info_with_nothing_installed(python, breakage, driver, driver_fix, compiler_fix):
    done = python(
        f"import runpy, sys\n{breakage}\nrunpy.run_module('cuda_ext', run_name='__main__')",
        "info",
        env={"CUDA_EXT_DRIVER": driver, "CUDA_VISIBLE_DEVICES": ""},
        check=True,
    )
    found = rows(done.stdout)
    assert driver_fix in found["driver"].partition("fix:")[2]
    assert f"fix: {compiler_fix}" in found["NVRTC"]
    assert f"fix: {compiler_fix}" in found["nvJitLink"]
    assert not done.stderr


def test_info_names_the_setting_that_is_wrong(python):
    settings = {"CUDA_EXT_DRIVER": "cpu", "CUDA_EXT_CPU_MEMORY": "1G"}
    done = python(
        "import runpy; runpy.run_module('cuda_ext', run_name='__main__')", "info", env=settings
    )
    assert rows(done.stdout)["driver"].endswith("fix: unset CUDA_EXT_CPU_MEMORY")


def test_inspect_lists_source_and_ptx(command):
    status, out, _ = command("inspect", KERNELS / "blur.cu")
    assert status == 0
    assert "blur(const float *image, float *blurred, int width, int height)" in out
    assert re.search(r"constant +float taps\[7\]\[7\] +\(196 bytes\)", out)
    assert "COEFFICIENTS  (16 bytes)" in command("inspect", KERNELS / "rust/statics.ptx")[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"\x7fELF\0\0", "bad.bin"), (b"__global__ void k( {", "error")],
)
def test_inspect_reports_a_bad_file(command, tmp_path, content, cause):
    if content:
        (tmp_path / "bad.bin").write_bytes(content)
    status, out, errors = command("inspect", tmp_path / "bad.bin")
    assert (status, out) == (1, "")
    assert errors.startswith("python -m cuda_ext: ")
    assert cause in errors


def test_inspect_needs_no_driver_and_prints_any_name(tmp_path):
    path = tmp_path / "größe.ptx"
    path.write_bytes((KERNELS / "rust/heap.ptx").read_bytes())
    env = {"CUDA_EXT_DRIVER": "cuda", "CUDA_VISIBLE_DEVICES": "", "PYTHONIOENCODING": "ascii"}
    out = subprocess.check_output(
        [sys.executable, "-m", "cuda_ext", "inspect", path],
        env={**os.environ, **env},
        text=True,
        cwd=tmp_path,
    )
    assert "count_primes(16 bytes, void *)" in out


def test_no_command_shows_the_commands(command):
    status, out, _ = command()
    assert status == 0
    assert all(name in out for name in ("info", "inspect", "demo", "cache"))
