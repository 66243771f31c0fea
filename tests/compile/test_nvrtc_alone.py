"""What people who write for nvcc take for granted, through NVRTC."""

import numpy as np
import pytest
from numpy.testing import assert_allclose as close

import cuda_ext as cx

X = np.float32([-2.5, 0.5, 4, 9])
Z = np.complex64([1 + 2j, -3j, 0.5 - 0.25j])


def compiled(source, **keywords):
    return cx.compile(source, compiler="nvrtc", **keywords)


def mapped(head, expression, **keywords):
    """`expression` of each v in X."""
    kernel = f"""__global__ void k(float *x) {{
        float v = x[threadIdx.x];
        x[threadIdx.x] = {expression};
    }}"""
    module, out = compiled(f"{head}\n{kernel}", **keywords), X.copy()
    module.kernels["k"](out, block=len(out))
    assert "shims" not in module.log and "<built-in>" not in module.log
    return out


@pytest.mark.parametrize(
    "head, expression, want",
    [
        ("", "ushort(v * v) + sizeof(ulong) + sizeof(uint8_t)", np.trunc(X * X) + 9),
        ("", "v < 0 ? -FLT_MAX : v * M_SQRT2", np.where(X < 0, np.finfo("f4").min, X * 2**0.5)),
        ("", "SIZE_MAX + INT_MIN < SIZE_MAX && isnan(NAN)", 1),
        ("#if INT_MAX > 32767\n#define V 1\n#endif", "V", 1),
        ("", "std::sqrt(std::abs(v)) + std::uint8_t(1)", np.sqrt(abs(X)) + 1),
        ("#include <cmath>", "std::sqrt(4) + std::pow(4.f, 0.5) + std::pow(v, 2)", X**2 + 4),
        ("#if __BYTE_ORDER__ != __ORDER_BIG_ENDIAN__\n#define V 1\n#endif", "V", 1),
        ("#include <limits.h>", "v + (INT_MAX > UCHAR_MAX)", X + 1),
        ("#include <cuda/std/limits>", "v + (INT_MAX > 0) + FLT_EPSILON", X + 1),
        ("typedef char uint;", "sizeof(uint) + sizeof(ushort)", 3),
        (
            "enum { NAN = 5 }; struct int32_t { char c; };",
            "NAN + sizeof(int32_t) + M_PI",
            6 + np.pi,
        ),
        ("#ifndef M_PI\n#define M_PI 3\n#endif\n#include <math.h>", "M_PI + M_E", 3 + np.e),
        ("typedef long int64_t;", "int64_t(v) + uint(1)", np.trunc(X) + 1),
    ],
)
def test_names_with_no_include(head, expression, want):
    close(mapped(head, expression), want, rtol=1e-6)


def test_the_cpp_headers_together():
    headers = "algorithm array cmath complex iostream limits type_traits utility vector unistd.h"
    head = "".join(f"#include <{name}>\n" for name in [*headers.split(), "cublas_v2.h"])
    head += """using namespace std;
        template <class T, enable_if_t<is_floating_point_v<T>, int> = 0> __device__ T f(T v) {
            array<T, 3> sorted{-1, 1, 5};
            auto [low, high] = std::make_pair(sorted[2], sorted.front());
            swap(low, high);
            T rank = std::lower_bound(sorted.begin(), sorted.end(), v) - sorted.begin();
            T inf = numeric_limits<T>::infinity();
            return std::clamp(v, low, high) + 10 * rank + std::min({inf, T(100), T(200)}) +
                   sqrt(max(v, 0.f)) + pow(v, 2) + abs(complex<T>(3, 4));
        }"""
    want = np.clip(X, -1, 5) + 10 * np.searchsorted([-1, 1, 5], X) + 105 + X.clip(0) ** 0.5 + X**2
    close(mapped(head, "f(v)"), want, rtol=1e-6)


@pytest.mark.parametrize(
    "header, space",
    [
        ("complex", "std::"),
        ("thrust/complex.h", "thrust::"),
        ("cupy/complex.cuh", ""),
        ("pycuda-complex.hpp", "pycuda::"),
    ],
)
def test_complex_numbers(header, space):
    module = compiled(f"""#include <{header}>
        __global__ void k({space}complex<float> *z, {space}complex<float> c) {{
            auto v = z[threadIdx.x];
            z[threadIdx.x] = {space}exp(v) * conj(v) + pow(v, 2.f) / c + {space}abs(v) + sqrt(v);
        }}""")
    out = Z.copy()
    module.kernels["k"](out, 2j, block=len(Z))
    close(out, np.exp(Z) * Z.conj() + Z**2 / 2j + abs(Z) + np.sqrt(Z), rtol=1e-5)
    with pytest.raises(TypeError, match="complex128"):
        module.kernels["k"](Z.astype("c16"), 1, block=1)


def test_curand():
    module, out = (
        compiled("""#include <curand.h>
        #include <curand_kernel.h>
        __global__ void k(float *x) {
            curandStatePhilox4_32_10_t state;
            curand_init(1, threadIdx.x, 0, &state);
            x[threadIdx.x] = curand_uniform(&state);
        }"""),
        np.zeros(1024, "f4"),
    )
    module.kernels["k"](out, block=1024)
    assert abs(out.mean() - 0.5) < 0.05 and len(set(out)) > 1000 and not module.symbols


@pytest.mark.parametrize(
    "options",
    [
        "-O3 -march=native \\\n -std=c++17 -DN=3 -Xcompiler '-Wall -fPIC' -lcublas -o app -m64",
        "-DN=3 -gencode arch=compute_52,code=sm_52 -gencode=arch=compute_75,code=[sm_75]",
        ["-Xcompiler", "-fopenmp,-DN=3", "-g", "-Werror", "all-warnings", "-ccbin", "g++"],
        ["-DN=4 - 1", "-arch=sm_35", "--expt-extended-lambda", "--default-stream", "per-thread"],
        [
            "-DN=3",
            "-arch",
            "all-major",
            "--ptxas-options=-O3,-v",
            "-ftz",
            "true",
            "-Wno-deprecated-gpu-targets",
        ],
    ],
    ids=range(5),
)
def test_options_from_a_makefile(options):
    close(mapped("", "v * (N)", options=options), X * 3)


@pytest.mark.parametrize(
    "options",
    [
        "-arch=sm_75",
        "-arch=compute_75 -code=sm_75",
        "-gencode arch=compute_75,code=sm_75 -gencode arch=compute_120,code=sm_120",
    ],
)
def test_an_older_architecture_is_built_for_and_runs(options, compiler):
    source = "__global__ void k(int *x) { *x = __CUDA_ARCH__; }"
    module, x = cx.compile(source, options=options, compiler=compiler), np.zeros(1, "i4")
    module.kernels["k"](x, block=1)
    assert x[0] == 750 and b".text._Z1k" in module.cubin


def test_unmarked_constexpr_functions_but_no_others():
    cube = "constexpr float cube(float v) { return v * v * v; }"
    close(mapped(cube, "cube(v)", options="--expt-relaxed-constexpr"), X**3)
    with pytest.raises(cx.CompileError, match="needs nvcc"):
        mapped(f"{cube}\nfloat host;", "cube(v)", options="--expt-relaxed-constexpr")


@pytest.mark.parametrize(
    "head, keywords, evaluated",
    [
        ("", {}, 1),
        ("", {"options": "-DNDEBUG"}, 0),
        ("#include <assert.h>", {"defines": {"NDEBUG": None}}, 0),
        ("#define NDEBUG\n#include <cassert>", {}, 0),
        ("#undef NDEBUG\n#include <cassert>", {"options": "-DNDEBUG"}, 1),
    ],
)
def test_ndebug(head, keywords, evaluated, compiler):
    source, count = head + "\n__global__ void k(int *n) { assert(++*n); }", np.zeros(1, "i4")
    source = source.replace(
        "\n__global__", "\n#ifndef assert\n#include <assert.h>\n#endif\n__global__"
    )
    cx.compile(source, compiler=compiler, **keywords).kernels["k"](count, block=1)
    assert count[0] == evaluated
