"""Sources with host code, which nvcc builds."""

import contextlib
import os
import pickle
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx
from cuda_ext._compile import nvcc
from cuda_ext._compile.toolchain import open_toolchain

pytestmark = pytest.mark.nvcc

PROGRAM = """
#include <cstdio>
#include <vector>

struct __align__(16) Point { float x, y; };
struct Shift { bool on; double by; };
namespace { __constant__ Shift shift; }

template <class T> static __global__ void move(const Point *points, T *out) {
    out[threadIdx.x] = points[threadIdx.x].y + (shift.on ? shift.by : 0);
}
template <class T> __global__ void clear(T *x) { *x = 0; }

int main() {
    std::vector<Point> points(2);
    move<<<1, 2>>>(points.data(), (double *)nullptr);
    std::puts("the host's code ran");
}"""


def check(module):
    points, out = np.zeros(2, module.dtype("Point")), np.zeros(2)
    points["y"] = [1, 2]
    module.symbols["shift"].copy_from({"on": True, "by": 0.5})
    module.kernels["move<double>"](points, out, block=2)
    equal(out, [1.5, 2.5])
    with pytest.raises(TypeError, match="'points'"):
        module.kernels["move<double>"](np.zeros(4), out, block=2)


def test_a_program_is_optimised_typed_and_cached(misses, capfd):
    for _ in range(2):
        module = cx.compile(PROGRAM, name="cached.cu")
        check(module)
    assert (module.compiler, len(misses), capfd.readouterr()) == ("nvcc", 1, ("", ""))
    assert ".debug_info" not in module.ptx and b".text._Z4move" in module.cubin
    check(pickle.loads(pickle.dumps(module)))


@pytest.mark.parametrize("options", [(), "-G", "-rdc=true"])
def test_instances_beside_those_that_the_host_launches(options):
    module, x = cx.compile(PROGRAM, instantiate="clear<short>", options=options), np.int16([1])
    assert (sorted(module.kernels), list(module.symbols)) == (
        ["clear<short>", "move<double>"],
        ["shift"],
    )
    module.kernels["clear<short>"](x, block=1)
    assert x[0] == 0
    check(module)


@pytest.mark.parametrize(
    "source, expected",
    [
        ("__global__ void k() {}", "nvrtc"),
        ("__global__ void k() {}\n#ifndef __CUDACC_RTC__\nint main() {}\n#endif", "nvrtc"),
        ("__global__ void k() {} // int main() { k<<<1, 1>>>(); }", "nvrtc"),
        ("#ifdef __NVCC__\n__global__ void k() {}\n#endif", "nvcc"),
        ("#if defined(__CUDACC_RTC__) || __GNUC__\n__global__ void k() {}\n#endif", "nvrtc"),
        ("__global__ void k() {}\nint helper() { return 1; }", "nvcc"),
        ("#include <tuple>\n__global__ void k() { std::get<0>(std::make_tuple(1)); }", "nvcc"),
    ],
)
def test_nvrtc_where_it_can(source, expected):
    module = cx.compile(source)
    assert (module.compiler, list(module.kernels)) == (expected, ["k"])


def test_a_launch_that_only_a_host_template_makes_is_not_lost():
    source = """template <int N> __global__ void k() {}
        constexpr int four() { return 4; }
        #define LAUNCH(n) k<n><<<1, 1>>>()
        void run() { LAUNCH(four()); }"""
    assert list(cx.compile(source, options="--expt-relaxed-constexpr").kernels) == ["k<4>"]


def test_the_host_compilers_options_reach_its_preprocessor():
    source = "__device__ int v = N + (_OPENMP > 0);\nint main() {}"
    assert cx.compile(source, options="-Xcompiler -fopenmp,-Wall,-DN=4").symbols["v"].item() == 5


TWICE = "#include <stdint.h>\n__device__ int64_t twice(int64_t x)"


def test_host_code_after_many_constexpr_functions_stays_on_the_host():
    helpers = "".join(f"constexpr int f{n}() {{ return 1; }}\n" for n in range(120))
    assert not cx.compile(helpers + "float table[4];").symbols


def test_cudas_own_folder_is_not_taken_for_the_users():
    folders = open_toolchain(cx._core._driver_version()).include_dirs
    module = cx.compile("#include <cuda_fp16.h>\n" + PROGRAM, include_dirs=folders)
    check(module)
    assert len(pickle.dumps(module)) < 100_000


def test_a_complex_member():
    source = "#include <complex>\nstruct S { float a; std::complex<float> z; };\nint main() {}"
    assert cx.compile(source).dtype("S") == np.dtype([("a", "f4"), ("z", "c8")])


def test_linking_with_a_file_that_has_host_code(tmp_path):
    (tmp_path / "lib.cu").write_text(f"{TWICE} {{ return 2 * x; }}\nint main() {{}}")
    caller = TWICE + "; __global__ void k(int *x) { *x = twice(*x); }"
    x = np.int32([4])
    cx.compile(caller, link=tmp_path / "lib.cu").kernels["k"](x, block=1)
    assert x[0] == 8


@pytest.mark.parametrize(
    "source",
    [
        "#include <string>\n__global__ void k() { oops; }\nint main() { std::string s; }",
        "#include <string>\n__global__ void k() { oops; }\nstd::string name() { return {}; }",
        "typedef short uint;\n__global__ void k(uint n) { oops; }",
    ],
    ids=["main", "host function", "for NVRTC alone"],
)
def test_a_mistake_gets_one_log_about_itself(source):
    with pytest.raises(cx.CompileError, match=r'mine\.cu\(2\): error: identifier "oops"') as caught:
        cx.compile(source, name="mine.cu")
    assert caught.value.log.count("error:") == 1 and "nvcc" not in str(caught.value)


def test_a_file_under_another_name(tmp_path):
    (tmp_path / "app.cu").write_text("int main() { oops; }")
    with pytest.raises(cx.CompileError, match=r"compile:\nshown\.cu\(1\)"):
        cx.Module.from_file(tmp_path / "app.cu", name="shown.cu")


def test_a_missing_header_names_its_includer():
    with pytest.raises(
        cx.CompileError, match=r"(?s)compile:\s+mine\.cu\D2\D.*absent\.h.*include_dirs"
    ):
        cx.compile('\n#include "absent.h"\nint main() {}', name="mine.cu")


def test_paths_and_macros_never_reach_a_shell(tmp_path, monkeypatch):
    folder = tmp_path / "a, 'b' \"c\" \\ `touch one` $(touch two); é"
    (folder / "inc").mkdir(parents=True)
    (folder / "inc/a.h").write_text("__device__ char text[] = TEXT, file[] = __FILE__;")
    (folder / "-k $(touch three).cu").write_text(
        "#include <a.h>\n__global__ void k() { *text = *file; }"
    )
    monkeypatch.chdir(folder)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    text = f"x, `touch {tmp_path}/four` $HOME"
    keywords = {"include_dirs": "inc", "defines": {"TEXT": f'"{text}"'}, "compiler": "nvcc"}
    symbols = cx.Module.from_file("-k $(touch three).cu", **keywords).symbols
    assert bytes(symbols["text"]).decode() == text + "\0"
    assert bytes(symbols["file"]).decode() == f"{folder}/inc/a.h\0"
    with pytest.raises(ValueError, match="shell"):
        cx.compile("", options=f"-Xptxas=$(touch${{IFS}}{tmp_path}/five)", compiler="nvcc")
    assert sorted(path.name for path in tmp_path.rglob("*")) == sorted(
        [folder.name, "inc", "a.h", "-k $(touch three).cu"]
    )


def test_a_quote_in_a_name_costs_no_types():
    options = ["-arch=sm_90", "-lineinfo"] if cx.driver() == "cpu" else ["-lineinfo"]
    check(cx.compile(PROGRAM, name='a "b".cu', options=options))


def test_with_no_nvcc_the_error_has_the_command(monkeypatch):
    monkeypatch.setattr(nvcc, "candidates", list)
    with pytest.raises(cx.CompileError, match=r'pip install .*"cuda-toolkit\[nvcc,'):
        cx.compile("int main() {}")
    with pytest.raises(cx.NotSupportedError, match=r'pip install .*"cuda-toolkit\[nvcc,'):
        cx.compile("", compiler="nvcc")
    with pytest.raises(cx.CompileError) as caught:
        cx.compile("__global__ void k() { oops; }")
    assert "nvcc" not in str(caught.value)


def test_a_missing_library_names_its_package():
    with pytest.raises(cx.CompileError, match=r"cuda-toolkit\[npp\]"):
        cx.compile("#include <nppi_absent.h>\nint main() {}")


def test_with_no_host_compiler_the_error_has_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(cx.CompileError, match=r"apt install g\+\+"):
        cx.compile("int main() {}")


def test_ctrl_c_stops_nvcc_and_leaves_nothing(python, tmp_path):
    (tmp_path / "temp").mkdir()
    script = """
        import glob, os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt():
            while not glob.glob("temp/*/2/log"):  # both builds have started
                time.sleep(0.01)
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt, daemon=True).start()
        try:
            cx.compile("#include <thrust/sort.h>\\nint main() {}")
        except KeyboardInterrupt:
            print("stopped")"""
    assert python(script, env={"TMPDIR": tmp_path / "temp"}, check=True).stdout == "stopped\n"
    time.sleep(0.1)
    for process in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            assert not os.readlink(f"/proc/{process}/cwd").startswith(str(tmp_path))
    assert not os.listdir(tmp_path / "temp")
