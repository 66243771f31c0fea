"""pytest --cov --cuda-cov. A comment in a source says what the report must have for its line."""

import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from pytest_runs import Run

pytest.importorskip("pytest_cov")

COVERAGE = ["-p", "pytest_cov", "--cuda-cov", "--cov-report=json"]
NO_CHOICE = {"CUDA_EXT_DRIVER": ""}
HEADER = """#ifndef HELPERS
#define HELPERS
#define HD __host__ __device__
__device__ __forceinline__ float clip(float v) {
    if (v > 100)  // ran
        return 100;  // missed
    return v;  // ran
}
template <class T> HD T never_instantiated(T v) {
    T twice;
    twice = v +  // missed
        v;
    return twice;  // missed
}
constexpr __device__ int width() { return 4; }
#endif
"""
KERNELS = """#include "helpers.cuh"
#include <cuda_fp16.h>
#ifdef __CUDACC_DEBUG__
#error coverage must not change what is compiled
#endif
static __device__ int dropped(int n) {
    for (int i = 0; i < n; i++)  // missed
        if (i == '}')  // missed
            break;  // missed
    return n;  // missed
}
#if 0
__device__ int hidden() { return 1; }
#endif
__global__ void step(float *x)
{
    __shared__ float tile[width()];
    float v;
    v = x[threadIdx.x];  // ran
    if (v < 0) {  // ran
        v = 0;  // ran
    } else if (v == 7) {  // ran
        v = 8;  // missed
    } else if (v == 9) {  // pragma: no cover
        v = 10;
    } else if (v == 11)  // ran
        v = 12;  // missed
    for (int i = 0; i < 3; i++) {  // ran
        if (i == 0)  // ran
            continue;  // ran
        break;  // ran
    }
    switch (blockIdx.x) {  // ran
    case 1:
        v = 1;  // missed
    case 0:
        v += 2;  // ran
    }
#if FAST
    tile[threadIdx.x] = __half2float(__float2half(v));  // ran
#else
    tile[threadIdx.x] = clip(v);  // ran
#endif
    x[threadIdx.x] = tile[threadIdx.x];  // ran
}
__global__ void never_launched(int *x) {
    *x = 1;  // missed
}
template <class T> __global__ void fill(T *x) {
    if (sizeof(T) == 8)  // ran
        *x = 8;  // missed
    else
        *x = 4;  // ran
}
"""
LOAD = """
        def load(name="package/kernels.cu", **keywords):
            return cx.Module.from_file(name, **keywords)
        def step(**keywords):
            load(**keywords).kernels["step"](cx.to_device([-1, 5], "f4"), block=2)
"""
SUITE = (
    LOAD
    + """
        import package
        def test_slow(): step()
        def test_crash(): crash()
        def test_fast(monkeypatch):
            monkeypatch.chdir("package")
            step(name="kernels.cu", defines={"FAST": 1})
        def test_instance(): load().instantiate("fill", "int")(cx.zeros(1, "i4"), block=1)
        @pytest.mark.no_cover
        def test_exempt(): load().kernels["never_launched"](cx.zeros(1, "i4"), block=1)
        def test_others():
            for name in ("outside.cu", "package/omitted.cu"):
                load(name).kernels["k"](block=1)
            cx.compile("__global__ void k() {}", name="package/text.cu").kernels["k"](block=1)
        """
)


def write_project(folder, settings=""):
    (folder / "package").mkdir()
    for name, text in {
        ".coveragerc": f"[run]\nomit = */omitted.cu\n{settings}",
        "package/__init__.py": "",
        "package/helpers.cuh": HEADER,
        "package/kernels.cu": KERNELS,
        "package/omitted.cu": "__global__ void k() {}",
        "outside.cu": "__global__ void k() {}",
    }.items():
        (folder / name).write_text(text)
    return folder


def marked(source, mark):
    return [n for n, line in enumerate(source.splitlines(), 1) if line.endswith(f"// {mark}")]


def expected(source):
    return marked(source, "ran"), marked(source, "missed")


def files_of(folder):
    return json.loads((folder / "coverage.json").read_text())["files"]


def device_lines(folder):
    return {
        name: (each["executed_lines"], each["missing_lines"])
        for name, each in files_of(folder).items()
        if not name.endswith(".py")
    }


def coverage(folder, *arguments):
    command = [sys.executable, "-m", "coverage", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


EXPECTED = {"package/kernels.cu": expected(KERNELS), "package/helpers.cuh": expected(HEADER)}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("plain"), "relative_files = true")
    reports = [f"--cov-report={each}" for each in ("term-missing", "html", "xml", "lcov")]
    options = [*COVERAGE, *reports, "--cov=package", "--cov-fail-under=90"]
    return Run(folder, SUITE, *options, env=NO_CHOICE)


def test_the_lines_are_those_of_the_source(plain):
    assert device_lines(plain.folder) == EXPECTED, plain.output
    assert "Warning" not in plain.output


def test_every_report_has_them(plain):
    assert re.search(r"package/helpers.cuh +5 +3 +40% +6, 11-13\n", plain.output), plain.output
    assert "FAIL Required test coverage of 90% not reached" in plain.output
    lines = ElementTree.parse(plain.folder / "coverage.xml").iterfind(
        ".//class[@name='helpers.cuh']//line[@hits='0']"
    )
    assert [int(each.get("number")) for each in lines] == marked(HEADER, "missed")
    assert (
        "SF:package/helpers.cuh\nDA:5,1\nDA:6,0\n" in (plain.folder / "coverage.lcov").read_text()
    )
    (page,) = (plain.folder / "htmlcov").glob("*helpers_cuh.html")
    assert len(re.findall('<p class="mis', page.read_text())) == len(marked(HEADER, "missed"))


def test_a_later_report_needs_only_the_data_file(plain, tmp_path):
    write_project(tmp_path, "relative_files = true\nplugins = cuda_ext.coverage")
    shutil.copy(plain.folder / ".coverage", tmp_path / ".coverage.from_afar")
    coverage(tmp_path, "combine")
    output = coverage(tmp_path, "json")
    assert device_lines(tmp_path) == EXPECTED, output
    (tmp_path / "package/helpers.cuh").write_text(f"\n{HEADER}")
    assert "helpers.cuh' has changed since" in coverage(tmp_path, "report")


def test_workers_successors_branches_and_contexts(tmp_path):
    pytest.importorskip("xdist")
    write_project(tmp_path, "source_pkgs = package\n[json]\nshow_contexts = true")
    options = ["--cov", "--cov-branch", "--cov-context=test", "--cuda-isolate", "--cuda-check"]
    run = Run(tmp_path, SUITE, *COVERAGE, *options, "-p", "xdist.plugin", "-n2", env=NO_CHOICE)
    assert "1 failed, 5 passed" in run.output
    assert device_lines(tmp_path) == EXPECTED, run.output
    contexts = files_of(tmp_path)["package/helpers.cuh"]["contexts"]
    assert contexts == {str(n): ["test_suite.py::test_slow|run"] for n in marked(HEADER, "ran")}
    assert [each.name for each in tmp_path.glob(".coverage.*")] == []


def test_appending_what_a_conftest_and_a_pickle_ran(plain, tmp_path):
    write_project(tmp_path, "relative_files = true")
    shutil.copy(plain.folder / ".coverage", tmp_path)
    conftest = """
        import cuda_ext as cx
        module = cx.Module.from_file("package/kernels.cu")
        module.kernels["never_launched"](cx.zeros(1, "i4"), block=1)
        """
    tests = """
        import pickle, conftest
        def test_pickle():
            conftest.module.instantiate("fill", "double")
            pickled = pickle.dumps(conftest.module)
            assert b", debug" not in pickled and ", debug" not in conftest.module.ptx
            pickle.loads(pickled).instantiate("fill", "double")(cx.zeros(1, "f8"), block=1)
        """
    options = [*COVERAGE, "--cov=package", "--cov-append"]
    run = Run(tmp_path, tests, *options, conftest=conftest, env=NO_CHOICE)
    assert run.status == 0, run.output
    now_ran = re.sub(r"(\*x = [18];  //) missed", r"\1 ran", KERNELS)
    assert device_lines(tmp_path) == EXPECTED | {"package/kernels.cu": expected(now_ran)}


@pytest.mark.nvcc
def test_host_code_and_linked_files(tmp_path):
    sources = {
        "main.cu": """#include <vector>
            __device__ int sign(int v);
            __global__ void k(int *x) {
                *x = sign(*x);  // ran
            }
            int main() {
                std::vector<int> all(3);
                return all[0];
            }""",
        "café.cu": """__device__ int sign(int v) {
                if (v < 0)  // ran
                    return -1;  // missed
                return v > 0;  // ran
            }""",
    }
    for name, source in sources.items():
        (tmp_path / name).write_text(source, encoding="utf-8")
    tests = """
        def test():
            module = cx.Module.from_file("main.cu", link="caf\\xe9.cu")
            assert module.compiler == "nvcc"
            module.kernels["k"](cx.zeros(1, "i4"), block=1)
        """
    run = Run(tmp_path, tests, *COVERAGE, "--cov", env=NO_CHOICE)
    assert run.status == 0, run.output
    assert device_lines(tmp_path) == {name: expected(text) for name, text in sources.items()}


def test_a_file_with_no_debug_build_is_left_out_with_a_warning(tmp_path):
    (tmp_path / "fast.cu").write_text("""
        __device__ int undefined(int);
        __device__ inline int width() { return 4; }
        __global__ void k(int *x) { *x = width() == 4 ? 4 : undefined(1); }
        """)
    tests = """
        def test():
            x = cx.zeros(1, "i4")
            cx.Module.from_file("fast.cu").kernels["k"](x, block=1)
            assert x[0] == 4
        """
    run = Run(tmp_path, tests, *COVERAGE, "--cov=.", env=NO_CHOICE)
    assert run.status == 0, run.output
    assert "coverage leaves out fast.cu, since the debug build (-G)" in run.output
    assert device_lines(tmp_path) == {}


def test_it_needs_cov(tmp_path):
    run = Run(tmp_path, "", *COVERAGE, env=NO_CHOICE)
    assert run.status == pytest.ExitCode.USAGE_ERROR
    assert "--cuda-cov adds to the report of --cov" in run.output
