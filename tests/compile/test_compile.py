"""`cx.compile`: its arguments, the headers that resolve, and its errors."""

import warnings

import numpy as np
import pytest

import cuda_ext as cx
from cuda_ext._compile import nvrtc

STANDARD = ["stdint", "stddef", "stdio", "stdlib", "string", "math", "float", "limits", "assert"]


def value(source, name="v", **keywords):
    return cx.compile(source, **keywords).get_global(name).to_numpy().tolist()


def test_every_compile_has_fresh_symbols():
    first, second = (cx.compile("__device__ int v = 3;").get_global("v") for _ in range(2))
    first.copy_from(9)
    assert (first.item(), second.item()) == (9, 3)


def test_defines_take_python_values():
    defines = {
        "T": "unsigned short",  # NVRTC's own -DT breaks its built-in header
        "N": np.int64(2),
        "ON": True,
        "BARE": None,
        "TWICE(x)": "(2 * (x))",
        "HALF": 0.5,
        "LOW": -np.inf,
    }
    module = cx.compile(
        "__device__ T v[N] = {ON + BARE, TWICE(4)}; __device__ double d[] = {HALF, LOW};",
        defines=defines,
    )
    assert module.get_global("v").dtype == np.uint16
    assert module.get_global("v").to_numpy().tolist() == [2, 8]
    assert module.get_global("d").to_numpy().tolist() == [0.5, -np.inf]


@pytest.mark.parametrize(
    "options",
    ["-DV=3", ["-D", "V=3"], ["--define-macro=V=3"], ["-D V=1+2"], ["-DV=1", "-UV", "-DV=3"]],
)
def test_macros_in_options(options):
    assert value("__device__ int v = V;", options=options) == 3


def test_options_reach_the_compiler_and_the_type_pass():
    source = "template <class T> concept Any = true; __device__ float v = 1;"
    with pytest.raises(cx.CompileError):
        cx.compile(source)
    options = ["-std=c++20", "--use_fast_math", "-Xptxas", "-O3", "-maxrregcount=32", "-lineinfo"]
    assert cx.compile(source, options=options).get_global("v").dtype == np.float32


def test_a_debug_build_describes_itself():
    source = """
        #ifdef __CUDACC_DEBUG__
        __device__ float v;
        #else
        __device__ int v;
        #endif"""
    assert cx.compile(source).get_global("v").dtype == np.int32
    assert cx.compile(source, options="-G").get_global("v").dtype == np.float32


def test_headers_from_memory_include_each_other():
    headers = {
        "lib/a.h": '#pragma once\n#include "b.h"\n#include "../c.h"\nstruct A {};',
        "lib/b.h": "#define B 1",
        "b.h": "#define B 100",
        "c.h": "#pragma once\nconstexpr int c = 2;",
    }
    source = '#include <lib/a.h>\n#include "./lib/a.h"\n#include "c.h"\n__device__ int v = B + c;'
    assert value(source, headers=headers) == 3


def test_headers_on_disk_resolve_as_in_c(tmp_path, monkeypatch):
    files = {
        "first/x.h": "#include_next <x.h>\n#define X (NEXT + 1)",
        "first/sub/y.h": '#pragma once\n#include "near.h"\nstruct Y {};',
        "first/sub/near.h": "#define NEAR 100",
        "second/x.h": "#define NEXT 10",
        "second/near.h": "#error the includer's folder comes first",
        "x.h": "#error the working directory is not searched",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "second/alias.h").symlink_to(tmp_path / "first/sub/y.h")
    monkeypatch.chdir(tmp_path)
    source = """#include "x.h"
        # /* oddly spelled */ include \\
          <sub/y.h>
        #include "alias.h"
        #if 0
        #include "absent.h"
        #endif
        __device__ int v = X + NEAR;"""
    assert value(source, include_dirs="first", options=["-I", "second"]) == 111


def test_a_forced_include(tmp_path):
    (tmp_path / "forced.h").write_text("#define V (N + 1)")
    options = [f"--pre-include={tmp_path / 'forced.h'}", "-DN=4"]
    assert value("__device__ int v = V;", options=options) == 5


def test_an_include_in_a_string_stays_text():
    source = '__device__ char v[] = R"(\n#include "a.h")";'
    assert bytes(value(source, headers={"a.h": ""})) == b'\n#include "a.h"\0'


def test_standard_headers():
    includes = "".join(f"#include <{name}.h>\n#include <c{name}>\n" for name in STANDARD)
    module = cx.compile(f"""{includes}
        #include <cuda.h>
        #include <cuda_runtime.h>
        struct Padded {{ char c; double d; }};
        __device__ double reals[] = {{M_PI, M_E, FLT_MAX, FLT_EPSILON, DBL_MIN, INFINITY, NAN}};
        __device__ std::int64_t low[] = {{INT64_MIN, INT_MIN, SHRT_MIN, offsetof(Padded, d)}};
        __device__ uint64_t high[] = {{SIZE_MAX, UINT_MAX, UINT64_C(1) << 40}};
        __global__ void root(float *x) {{ assert(*x > 0); *x = std::sqrt(*x); }}""")
    single, double = np.finfo("f4"), np.finfo("f8")
    expected = [np.pi, np.e, single.max, single.eps, double.tiny, np.inf, np.nan]
    np.testing.assert_array_equal(module.get_global("reals").to_numpy(), expected)
    assert module.get_global("low").to_numpy().tolist() == [-(2**63), -(2**31), -(2**15), 8]
    assert module.get_global("high").to_numpy().tolist() == [2**64 - 1, 2**32 - 1, 2**40]
    x = np.float32([9])
    module.get_function("root")(x, block=1)
    assert x[0] == 3 and module.log == ""


def test_cudas_headers_beside_the_standard_ones():
    module = cx.compile("""
        #include <limits.h>
        #include <stdint.h>
        #include <cooperative_groups.h>
        #include <cub/cub.cuh>
        #include <cuda_bf16.h>
        #include <mma.h>
        __global__ void total(int64_t *x) {
            using Reduce = cub::BlockReduce<int64_t, 64>;
            __shared__ Reduce::TempStorage storage;
            auto rank = cooperative_groups::this_thread_block().thread_rank();
            int64_t sum = Reduce(storage).Sum(x[rank]);
            if (rank == 0) x[0] = sum;
        }""")
    assert (list(module.kernels), list(module.symbols)) == (["total"], [])
    assert "shims" not in module.log  # CUB 2.8 warns about its own code
    x = np.arange(64, dtype="i8")
    module.get_function("total")(x, block=64)
    assert x[0] == 2016


def test_warnings_are_in_the_log_on_a_hit_too():
    for _ in range(2):
        log = cx.compile("\n__global__ void k() { int idle; }", name="my file.cu").log
        assert "my file.cu(2)" in log and "idle" in log


def test_errors_point_at_the_users_file_and_line(tmp_path):
    (tmp_path / "disk.h").write_text("\n\n__device__ int a = on_disk;")
    source = '#include "disk.h"\n#include "given.h"\n\n\n__device__ int c = in_source;'
    with pytest.raises(cx.CompileError) as caught:
        cx.compile(
            source,
            name='a "b".cu',
            defines={"A": 1, "B": 2},
            include_dirs=[tmp_path],
            headers={"given.h": "\n__device__ int b = given;"},
        )
    places = [line.partition(":")[0] for line in caught.value.log.splitlines() if ": error" in line]
    assert places == [f"{tmp_path}/disk.h(3)", "given.h(2)", 'a "b".cu(5)']


@pytest.mark.parametrize(
    "source, keywords, message",
    [
        ("int main() { return 0; }", {"compiler": "nvrtc"}, "device code alone.*__device__"),
        ("float table[4];", {"compiler": "nvrtc"}, "device code alone"),
        ("#include <vector>\nstd::vector<int> *v;", {"compiler": "nvrtc"}, "needs nvcc"),
        ("texture<float, 2> image;", {}, "texture object"),
        ('#include "absent.h"', {}, "absent.h.*include_dirs"),
        ("__device__ int f(int); __global__ void k(int *p) { *p = f(1); }", {}, r"f\(int\).*link"),
        ("", {"instantiate": "absent<int>"}, "absent.*instantiate"),
        ("", {"options": "--no-such-option"}, "no-such-option"),
    ],
)
def test_errors_say_what_to_do(source, keywords, message):
    with pytest.raises(cx.CompileError, match=f"(?s){message}"):
        cx.compile(source, **keywords)


@pytest.mark.parametrize(
    "keywords, error",
    [
        ({"source": None}, TypeError),
        ({"source": "int a;\0int b;"}, ValueError),
        ({"options": [3]}, TypeError),
        ({"options": ["-I"]}, ValueError),
        ({"options": ["-arch=fast"]}, ValueError),
        ({"defines": ["A"]}, TypeError),
        ({"defines": {"A": [1]}}, TypeError),
        ({"defines": {"A B": 1}}, ValueError),
        ({"defines": {"A": "1\n#error"}}, ValueError),
        ({"headers": {"a.h": 1}}, TypeError),
        ({"include_dirs": [1]}, TypeError),
        ({"instantiate": [float]}, TypeError),
        ({"link": [1]}, TypeError),
        ({"name": 1}, TypeError),
        ({"compiler": "clang"}, ValueError),
        ({"compiler": None}, TypeError),
        ({"options": ["-optf", "more"]}, ValueError),
    ],
)
def test_bad_arguments(keywords, error):
    keywords = dict(keywords)
    with pytest.raises(error):
        cx.compile(keywords.pop("source", ""), **keywords)


def test_a_failed_type_pass_warns_and_leaves_sizes(monkeypatch):
    start = nvrtc.start

    def failing_with_debug(toolchain, recipe, options, epilogue="", distant=False):
        return start(toolchain, recipe, options, "#error no types" if "-G" in options else "")

    monkeypatch.setattr(nvrtc, "start", failing_with_debug)
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="(?s)types are missing.*no types"):
            module = cx.compile("__device__ int left_untyped = 3;")
        assert not module.get_global("left_untyped").typed


def test_macros_cannot_disturb_the_type_pass():
    source = """struct __align__(16) S { int a; }; __global__ void k(S *s) {}
        struct Outer { struct k { int b; } *inner; };  // a guess at `k` finds the kernel
        #define T float
        #define value 1"""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        kernel = cx.compile(source).get_function("k")
    with pytest.raises(TypeError):
        kernel(cx.zeros(4, "i4"), block=1)


def test_exit_during_a_compile(python):
    done = python("""
        import itertools, threading, time
        def work(thread):
            for n in itertools.count():
                cx.compile(f"__global__ void k{thread}_{n}(float *x) {{ *x = sinf(*x); }}")
                started.set()
        started = threading.Event()
        for thread in range(2):
            threading.Thread(target=work, args=(thread,), daemon=True).start()
        started.wait()
        time.sleep(0.01)""")
    assert (done.returncode, done.stderr) == (0, "")


def test_fork_during_a_compile(python):
    # The device is never touched, so each child may compile too.
    done = python("""
        import itertools, os, signal, threading, time, warnings
        from cuda_ext._compile.routes import compile_program
        from cuda_ext._specs import Target
        warnings.simplefilter("ignore")
        def build(name):
            source = f"__global__ void {name}(float *x) {{ *x = sinf(*x); }}"
            return compile_program(Target((8, 0), False, 13000), source).kernel_names()
        build("first")
        work = lambda: [build(f"busy{n}") for n in itertools.count()]
        threading.Thread(target=work, daemon=True).start()
        for n in range(3):
            time.sleep(0.007)
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(build(f"child{n}") != [f"child{n}"])
            print(os.wait()[1])""")
    assert (done.returncode, done.stdout.split()) == (0, ["0"] * 3), done.stderr


def test_ctrl_c_ends_a_compile(python):
    done = python("""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        cx.compile("__global__ void warm_up() {}")
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            cx.compile("#include <cuda/std/complex>\\n__global__ void slow() {}")
        except KeyboardInterrupt:
            print(*cx.compile("__global__ void after_ctrl_c() {}").kernels)""")
    assert (done.returncode, done.stdout) == (0, "after_ctrl_c\n"), done.stderr


def test_a_missing_nvrtc_names_the_extra(python):
    done = python("""
        from cuda import pathfinder
        def absent(name):
            raise pathfinder.DynamicLibNotFoundError(name)
        pathfinder.load_nvidia_dynamic_lib = absent
        try:
            cx.compile("__global__ void no_compiler() {}", compiler="nvrtc")
        except cx.NotSupportedError as error:
            print(error)""")
    assert 'pip install "cuda-toolkit[' in done.stdout, done.stderr
